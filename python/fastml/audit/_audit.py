"""The audit, from the user's arguments to the report."""

import dataclasses
import datetime
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastml._base import params
from fastml._base.bounds import read_bounds
from fastml._base.progress import progress
from fastml._base.random import make_generator
from fastml._base.types import Data, RandomState
from fastml._convert import as_estimator
from fastml._threat import ThreatModel, UnknownLevelWarning, with_keywords
from fastml.audit import _record
from fastml.audit._allowance import Allowance
from fastml.audit._case import EFFORTS, Case, Settings
from fastml.audit._checks import CHECKS, Check
from fastml.audit._doubts import doubts_about
from fastml.audit._findings import LEFT_OUT, SEVERITIES, STATUSES, Finding, NotApplicable, Setback
from fastml.audit._intervals import ERROR_RATE
from fastml.audit._report import AuditReport
from fastml.audit._rows import read_rows

_SCORING = params.NONE | params.Rule(
    "the name of a scorer, or a function of (model, X, y)",
    lambda value: isinstance(value, str) or callable(value),
)
_NEVER_TESTED = (
    "Poison aimed at single rows: the audit has no check for it.",
    "Theft of the model through its answers, and reconstruction of rows from its fitted values: "
    "the audit has no check for them.",
    "Fairness, drift, and the software around the model: they are outside this audit's scope.",
)
# That these find nothing says nothing of what an attack could do.
_NO_ATTACKS = ("stored_rows", "suspect_rows")
_IGNORED_WEIGHTS = (
    "Refits used no sample weights: the learner takes none, or a sampler stands before it."
)


def audit_model(
    model: Any,
    X_train: Data,
    y_train: Data,
    X_test: Data,
    y_test: Data,
    *,
    threat: ThreatModel | None = None,
    scoring: str | Callable[..., float] | None = None,
    sample_weight: Any = None,
    checks: str | Iterable[str] | None = None,
    mutable: Any = None,
    protected: Any = None,
    effort: str = "standard",
    bounds: Any = None,
    y_bounds: Any = None,
    include_values: bool = False,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: int = 1,
) -> AuditReport:
    """Check what an attacker can do to your model, and what helps.

    In *evasion*, an attacker edits a row to get another prediction. In *poisoning*, they plant
    training rows that spoil the model, and with a *backdoor* those rows teach it a secret trigger.
    The *privacy* checks ask what the model gives away about its training rows.

    It runs the evasion, poisoning, backdoor and privacy checks that suit the model, and scans the
    training rows. It then refits with the matching defences and attacks each anew, to show what
    it gains and what it costs.

    Parameters
    ----------
    model : classifier, regressor or pipeline
        Fitted; fastml's, scikit-learn's, XGBoost's, LightGBM's or CatBoost's. It is not changed.
    X_train, y_train : array-like, frame, sparse matrix or documents, and targets
        The rows that the model was fitted to, as it takes them.
    X_test, y_test : likewise
        Rows from the same source that it has not seen.
    threat : ThreatModel, optional
        What an attacker can change in a row. Without a budget, every number may move by a quarter
        of a standard deviation, and one category may change besides.
    scoring : str or callable, optional
        A scikit-learn scorer, by which harm and cost are measured. By default the root mean
        squared error, accuracy or, with a rare class, balanced accuracy.
    sample_weight : array-like, or a pair of them, optional
        The weights that the model was fitted with, which refits use too. A pair gives those, and
        weights for scoring the test rows; either may be None.
    checks : str or list of str, optional
        Any of "evasion", "poisoning", "backdoor", "suspect_rows", "membership", "stored_rows" and
        "attributes", or "privacy" for the last three. By default all.
    mutable : list of names or positions, or a mask, optional
        Short for the threat's ``mutable``. By default all columns but dates and free text.
    protected : name, position or list of those, optional
        Columns that should stay secret. Each is checked for how well it can be recovered. A list
        within the list is taken as one column, as for a one-hot group.
    effort : {"quick", "standard", "thorough"}, default="standard"
        How many rows, queries and refits the checks use. More effort may find more.
    bounds : (low, high) or dict, optional
        Limits of the numeric columns that are known without the data: numbers, one for each
        column, or a pair by column name. Short for the threat's ``bounds``. Attacks keep within
        them, and by default within the data's range. Private training needs them all.
    y_bounds : (low, high), optional
        The same for a regressor's target. Poison keeps within them; private training needs them.
    include_values : bool, default=False
        Whether the report may quote labels, the most exposed rows, and examples of attacks.
    n_jobs : int, optional
        Poisoned refits and shadow models that run side by side. By default small forests do, and
        others take turns with all cores. The report does not depend on it.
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
        If a check or a defence stopped with an error, a weaker attack took over, or refits are
        unlike the model. The report says so too.

    See Also
    --------
    fastml.ThreatModel : States what the attacker can change.
    AuditReport.advised_model : The defended model, ready to fit.
    AuditReport.compare : What changed since an earlier audit.

    Examples
    --------
    The model relies on a column that an applicant can easily change. The audit finds that, and
    advises a model that does not.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from fastml import ThreatModel
    >>> from fastml.audit import audit_model
    >>> from fastml.ensemble import HistGradientBoostingClassifier
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(0, 2, 1000)
    >>> X = pd.DataFrame({"claimed": rng.normal(y, 0.1), "verified": rng.normal(5 * y, 1)})
    >>> rows = X[:600], y[:600], X[600:], y[600:]
    >>> model = HistGradientBoostingClassifier(max_iter=20).fit(*rows[:2])
    >>> threat = ThreatModel(mutable=["claimed"], budget=1)
    >>> report = audit_model(
    ...     model, *rows, threat=threat, checks="evasion", effort="quick", random_state=0, verbose=0
    ... )
    >>> report.to_dict()["evasion"]["severity"]
    'high'
    >>> type(report.advised_model("evasion")).__name__
    'RobustBoostingClassifier'
    """
    model = as_estimator(model)
    params.check_arguments(
        "audit_model",
        model=(model, params.has_methods("fit", "predict", "get_params")),
        scoring=(scoring, _SCORING),
        effort=(effort, params.one_of(*EFFORTS)),
        include_values=(include_values, params.BOOLEAN),
        n_jobs=(n_jobs, params.N_JOBS),
        random_state=(random_state, params.RANDOM_STATE),
        verbose=(verbose, params.VERBOSE),
    )
    selected = _selected(checks)
    settings = Settings(
        threat=with_keywords(threat, mutable=mutable, bounds=bounds),
        scoring=scoring,
        protected=protected,
        y_bounds=_target_bounds(y_bounds),
        effort=EFFORTS[effort],
        include_values=bool(include_values),
        n_jobs=n_jobs,
        seed=int(make_generator(random_state).integers(2**32)),
    )
    train, test = read_rows(model, (X_train, y_train), (X_test, y_test), sample_weight)
    check_is_fitted(model)
    hashed = {"model": model, "train": train, "test": test}
    record = {f"{name}_sha256": _record.hash_of(value) for name, value in hashed.items()}
    with warnings.catch_warnings():
        # Every refit would repeat the warnings of the user's own fit.
        warnings.simplefilter("ignore", UserWarning)
        case = Case(model, train, test, settings)
        _require_known_target(case)
        allowance, unknown = _allowance_of(case)
        description = _record.describe_model(case)
        findings = _run_checks(case, allowance, selected, verbose)
    ignored = [_IGNORED_WEIGHTS] if train.weights is not None and not case.uses_weights else []
    for message in dict.fromkeys(
        [*map(str, unknown), *ignored, *case.cautions, *case.guard.failures]
    ):
        warnings.warn(message, stacklevel=2)

    content = {
        **_verdict(findings),
        "doubts": list(doubts_about(case, description, record, unknown)),
        **_by_group(findings),
        "not_tested": [*_not_tested(findings), *ignored, *_NEVER_TESTED],
        "model": description,
        "threat": _record.describe_threat(case, allowance),
        "settings": {
            "effort": effort,
            **dataclasses.asdict(case.effort),
            "checks": selected,
            "scoring": case.scoring.measure.name,
            "scoring_is_default": scoring is None,
            "weighted_refits": case.uses_weights,
            "weighted_test_rows": test.weights is not None,
            "y_bounds": settings.y_bounds,
            "error_rate": ERROR_RATE,
            "random_state": random_state if isinstance(random_state, Integral) else None,
            "include_values": bool(include_values),
        },
        "record": {"date": datetime.datetime.now(datetime.UTC).date().isoformat(), **record},
        "versions": _record.versions(),
    }
    return AuditReport(content, case.advised)


def _selected(checks: str | Iterable[str] | None) -> list[str]:
    known = dict.fromkeys(name for check in CHECKS for name in (check.group, check.name))
    is_list = isinstance(checks, Iterable) and not isinstance(checks, str)
    names: list[Any] = list(known if checks is None else checks if is_list else [checks])
    if not names:
        raise ValueError("checks is empty. Name at least one, or give None for all.")
    for name in names:
        params.one_of(*known).check("checks", name, "audit_model")
    return [check.name for check in CHECKS if check.name in names or check.group in names]


def _target_bounds(pair: Any) -> tuple[float, float] | None:
    if pair is None:
        return None
    complaint = f"y_bounds must be two finite numbers, low then high. Got {pair!r}."
    try:
        low, high = np.ravel(read_bounds(pair, (1,))).tolist()
    except ValueError:
        raise ValueError(complaint) from None
    if not np.isfinite([low, high]).all():
        raise ValueError(complaint)
    return low, high


def _require_known_target(case: Case) -> None:
    target = case.settings.threat.target
    known = case.classes.tolist() if case.classifies else ["up", "down"]
    if target is not None and target not in known:
        raise ValueError(
            f"The threat's target {target!r} is no class of the model. It can be one of {known}."
        )


def _allowance_of(case: Case) -> tuple[Allowance | Setback, list[UnknownLevelWarning]]:
    """What the attacker may do, and the threat model's categories that the model does not know."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnknownLevelWarning)
        try:
            allowance = Allowance(case)
        except NotApplicable as reason:
            return Setback("not applicable", str(reason)), []
    messages = (each.message for each in caught)
    return allowance, [each for each in messages if isinstance(each, UnknownLevelWarning)]


def _run_checks(
    case: Case, allowance: Allowance | Setback, selected: list[str], verbose: int
) -> list[Finding]:
    tasks: list[tuple[Check, str, Any]] = []
    for check in CHECKS:
        subjects = check.subjects(case) if check.subjects else {}
        named = [(check, f"{check.title}: {name}", each) for name, each in subjects.items()]
        tasks += named or [(check, check.title, None)]
    findings = []
    for check, title, subject in progress(tasks, "Audit", verbose):
        finding = Finding(title, check=check.name)
        setback: Setback | None = Setback("not applicable", LEFT_OUT)
        if check.name in selected:
            setback = case.guard.attempt(title, check.run, finding, case, allowance, subject)
        if setback:
            finding = Finding(title, setback.status, setback.reason, check.name)
        finding.question, finding.standards = check.question, check.standards
        findings.append(finding)
    return findings


def _verdict(findings: list[Finding]) -> dict[str, str]:
    counted = (f for f in findings if f.status != "not found" or f.check not in _NO_ATTACKS)
    return {
        "status": min((f.status for f in counted), key=STATUSES.index),
        "severity": max((f.severity for f in findings), key=SEVERITIES.index),
    }


def _by_group(findings: list[Finding]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for check in CHECKS:
        own = [finding for finding in findings if finding.check == check.name]
        if check.name == check.group:
            content[check.name] = own[0]
            continue
        names = [each.name for each in CHECKS if each.group == check.group]
        group = content.setdefault(check.group, _verdict([f for f in findings if f.check in names]))
        group[check.name] = own if check.subjects else own[0]
    return content


def _not_tested(findings: list[Finding]) -> list[str]:
    return [
        f"{finding.title}: {sentence}"
        for finding in findings
        for sentence in (finding.limits if finding.figure is not None else [finding.summary])
    ]
