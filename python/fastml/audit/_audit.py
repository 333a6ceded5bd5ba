"""The audit, from the user's arguments to the report."""

import importlib.metadata
import platform
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastml._base import params
from fastml._base.bounds import read_bounds
from fastml._base.progress import progress
from fastml._base.random import make_generator
from fastml._base.types import Data, RandomState
from fastml._base.validation import is_frame
from fastml.audit import _privacy
from fastml.audit._case import EFFORTS, Case
from fastml.audit._columns import Columns
from fastml.audit._defences import defences_for
from fastml.audit._evasion import Misclassification, Shift
from fastml.audit._findings import Contest, Finding, Guard, NotApplicable, Setback, Status
from fastml.audit._poisoning import Poisoning
from fastml.audit._report import AuditReport
from fastml.audit._stored_rows import stored_rows
from fastml.audit._trials import Trials

# The status of several checks is the first of these that any has.
_PRECEDENCE = ("found", "failed", "not found", "not applicable")


def audit_model(
    model: Any,
    X_train: Data,
    y_train: Data,
    X_test: Data,
    y_test: Data,
    *,
    mutable: Any = None,
    protected: Any = None,
    effort: str = "standard",
    bounds: Any = None,
    y_bounds: Any = None,
    include_values: bool = False,
    random_state: RandomState = None,
    verbose: int = 1,
) -> AuditReport:
    """Check what an attacker can do to your model, and what helps.

    It runs the evasion, poisoning and privacy checks that suit the model. It then refits with the
    matching defences and attacks each anew, to show what it gains and what it costs.

    Parameters
    ----------
    model : classifier, regressor or pipeline
        Fitted; fastml's or scikit-learn's. It is not changed.
    X_train, y_train : array-like, frame, sparse matrix or documents, and targets
        The rows that the model was fitted to, as it takes them.
    X_test, y_test : likewise
        Rows from the same source that it has not seen.
    mutable : list of names or positions, or a mask, optional
        The columns that an attacker can change in a row. By default all but dates and free text.
    protected : name, position or list of those, optional
        Columns that should stay secret. Each is checked for how well it can be recovered. A list
        within the list is taken as one column, as for a one-hot group.
    effort : {"quick", "standard", "thorough"}, default="standard"
        How many rows, queries and refits the checks use. More effort may find more.
    bounds : (low, high) or dict, optional
        Limits of the numeric columns that are known without the data: numbers, one for each
        column, or a pair by column name. Evasion keeps within them, and by default within the
        data's range. With limits for every numeric column, private training is tried.
    y_bounds : (low, high), optional
        The same for a regressor's target, which private training needs too.
    include_values : bool, default=False
        Whether the report may quote rows: the most exposed training rows, and examples of attacks.
    random_state : int, RandomState or Generator, optional
        Seeds the samples, the attacks and the refits.
    verbose : int, default=1
        Whether to show progress.

    Returns
    -------
    AuditReport
        Print it, show it in a notebook, or call ``to_html`` or ``to_dict``.

    Warns
    -----
    UserWarning
        If a check or a defence stopped with an error. The report marks it as failed.
    """
    params.check_arguments(
        "audit_model",
        model=(model, params.has_methods("fit", "predict", "get_params")),
        effort=(effort, params.one_of(*EFFORTS)),
        include_values=(include_values, params.BOOLEAN),
        random_state=(random_state, params.RANDOM_STATE),
        verbose=(verbose, params.VERBOSE),
    )
    if y_bounds is not None and not _is_interval(y_bounds):
        raise ValueError(f"y_bounds must be two finite numbers, low then high. Got {y_bounds!r}.")
    seed, guard = int(make_generator(random_state).integers(2**32)), Guard(bool(include_values))
    with warnings.catch_warnings():
        # Every refit would repeat the warnings of the user's own fit.
        warnings.simplefilter("ignore", UserWarning)
        train, test = (X_train, y_train), (X_test, y_test)
        case = Case(model, train, test, EFFORTS[effort], seed, bool(include_values))
        secrets = _protected_columns(case.train.X, protected)
        columns: Columns | Setback
        try:
            columns = Columns(case, mutable, bounds)
        except NotApplicable as reason:
            columns = Setback("not applicable", str(reason))
        trials = Trials(case, list(defences_for(case, columns, y_bounds)), guard)
        checks = _checks(case, columns, secrets, trials)
        findings = [
            _finding(title, check, guard) for title, check in progress(checks, "Audit", verbose)
        ]
    for failure in guard.failures:
        warnings.warn(failure, stacklevel=2)

    evasion, poisoning, membership, stored, *attributes = findings
    return AuditReport(
        {
            "model": _describe(case),
            "evasion": evasion,
            "poisoning": poisoning,
            "privacy": {
                "status": _privacy_status([membership, *attributes], stored),
                "membership": membership,
                "stored_rows": stored,
                "attributes": attributes,
            },
            "settings": {
                "effort": effort,
                **asdict(case.effort),
                "random_state": random_state if isinstance(random_state, Integral) else None,
                "include_values": bool(include_values),
            },
            "versions": _versions(),
        }
    )


def _privacy_status(attacks: list[Finding], stored: Finding) -> Status:
    # That a model keeps no whole rows says nothing of what its answers give away.
    counted = attacks if stored.status == "not found" else [*attacks, stored]
    return min((finding.status for finding in counted), key=_PRECEDENCE.index)


def _is_interval(pair: Any) -> bool:
    try:
        return bool(np.isfinite(read_bounds(pair, (1,))).all())
    except ValueError:
        return False


def _checks(
    case: Case, columns: Columns | Setback, secrets: list[tuple[Any, str]], trials: Trials
) -> list[tuple[str, Callable[[], Finding]]]:
    def evasion() -> Contest:
        if isinstance(columns, Setback):
            raise NotApplicable(columns.reason)
        return Misclassification(case, columns) if case.classifies else Shift(case, columns)

    def with_defences(threat: str, prepare: Callable[[], Contest]) -> Finding:
        contest = prepare()
        finding, outcome = contest.against_model()
        trials.compare(threat, contest, finding, outcome)
        return finding

    def nothing_protected() -> Finding:
        raise NotApplicable("No column was named as protected. Name some with protected=[...].")

    attributes: list[tuple[str, Callable[[], Finding]]] = [
        (_privacy.attribute_title(name), partial(_privacy.attribute, case, column, name))
        for column, name in secrets
    ]
    membership = partial(_privacy.Membership, case)
    return [
        (Shift.title, partial(with_defences, "evasion", evasion)),
        (Poisoning.title, partial(with_defences, "poisoning", partial(Poisoning, case))),
        (_privacy.Membership.title, partial(with_defences, "privacy", membership)),
        ("Stored rows", partial(stored_rows, case)),
        *(attributes or [("Attribute inference", nothing_protected)]),
    ]


def _finding(title: str, check: Callable[[], Finding], guard: Guard) -> Finding:
    result = guard.attempt(title, check)
    return Finding(title, result.status, result.reason) if isinstance(result, Setback) else result


def _protected_columns(X: Data, protected: Any) -> list[tuple[Any, str]]:
    """Each entry with its name in the report. A misspelt one is refused before the long work."""
    names = nw.from_native(X, eager_only=True).columns if is_frame(X) else []
    width = X.shape[1] if len(X.shape) > 1 else 0

    def listed(given: Any) -> list[Any]:
        return (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        )

    def name_of(column: Any) -> str:
        if isinstance(column, bool | np.bool_):
            raise ValueError("protected takes names or positions, not a mask.")
        if column in names:
            return str(column)
        if params.integer(-width, width - 1).accepts(column):
            return str(names[column]) if names else f"column {column % width}"
        known = f"the columns {names}" if names else f"{width} columns without names"
        raise ValueError(f"protected names the column {column!r}, but X_train has {known}.")

    groups = [] if protected is None else list(map(listed, listed(protected)))
    if not all(groups):
        raise ValueError("protected holds an empty group of columns.")
    return [(group, " / ".join(map(name_of, group))) for group in groups]


def _describe(case: Case) -> dict[str, Any]:
    # Parameters are left out: a list of categories or a vocabulary is training data.
    shape = case.train.X.shape[1:]
    is_converted = type(case.last) is not type(case.original_last)
    return {
        "name": type(case.original_last).__name__,
        "library": type(case.original_last).__module__.partition(".")[0],
        "steps": [type(step).__name__ for step in case.steps],
        "refitted_by_fastml": is_converted,
        "task": "classification" if case.classifies else "regression",
        "n_train": len(case.train.y),
        "n_test": len(case.test.y),
        "n_columns": int(np.prod(shape)) if shape else None,
        "measure": case.measure,
        "train_score": case.train_score.value,
        "test_score": case.test_score.value,
        "trivial_score": case.trivial_score.value,
    }


def _versions() -> dict[str, str]:
    from fastml import __version__

    others = {name: importlib.metadata.version(name) for name in ("scikit-learn", "numpy", "scipy")}
    return {"fastml": __version__, **others, "Python": platform.python_version()}
