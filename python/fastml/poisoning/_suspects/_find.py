"""Which training rows look planted."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from fastml._base import params
from fastml._base.random import draw_seed
from fastml._base.runtime import thread_limit
from fastml._base.targets import check_labels, check_values, encode_labels, index_labels
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray, RandomState
from fastml._threat import as_rows, stack_rows, take_rows
from fastml.poisoning._attack import ESTIMATOR, check_held_out, recipe_for
from fastml.poisoning._search._design import holds_documents
from fastml.poisoning._suspects._batches import batch_folds, for_own_mix, shortfalls
from fastml.poisoning._suspects._labels import (
    MIN_JUDGED,
    folds,
    judge_labels,
    judge_targets,
)
from fastml.poisoning._suspects._patterns import Pattern
from fastml.poisoning._suspects._rows import FLOOR, Rows, target_ranges
from fastml.poisoning._suspects._scans import DocumentScan, TableScan

_ESTIMATOR_FOLDS = 5
# With more distinct whole numbers than this, y is taken for a quantity.
_MAX_CLASSES = 30
_BAD_BATCH = 0.4
_MOST_EXCLUDED = 4


@dataclass(frozen=True, eq=False)
class SuspectRows:
    """What a scan of the training rows found.

    Attributes
    ----------
    scores : ndarray of shape (n_samples,)
        Higher is more suspect. From 0 to 1 for how far a label contradicts its prediction, plus 1
        in a flagged group, plus 2 or more in a pattern. They only rank the rows.
    flagged : ndarray of bool of shape (n_samples,)
        The rows with strong evidence against them: few or none in clean data. Most wrong labels
        are only ranked by ``scores``. A warning is given if over half of the rows are flagged.
    patterns : tuple of Pattern
        Likely backdoors and relabelled subgroups, the strongest first.
    group_scores : dict
        For each group, from 0 to 1, the share of some class's expected rows that it surely lacks.
        Above 0.4, all its rows are flagged. With trusted rows and no groups, X is the group None.

    See Also
    --------
    find_suspect_rows : Returns it.
    fastml.plot.suspect_rows : Draws it.

    Examples
    --------
    Two labels are flipped, and their rows rank first.

    >>> from sklearn.datasets import make_blobs
    >>> from fastml.poisoning import find_suspect_rows
    >>> X, y = make_blobs(200, centers=[[-4, 0], [4, 0]], random_state=0)
    >>> y[[10, 20]] = 1 - y[[10, 20]]
    >>> found = find_suspect_rows(X, y, random_state=0)
    >>> sorted(found.scores.argsort()[-2:].tolist())
    [10, 20]
    """

    scores: FloatArray
    flagged: BoolArray
    patterns: tuple[Pattern, ...]
    group_scores: dict[Hashable, float]


def find_suspect_rows(
    X: Data,
    y: Data,
    *,
    estimator: Any = None,
    X_trusted: Data = None,
    y_trusted: Data = None,
    groups: Data = None,
    task: str = "auto",
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> SuspectRows:
    """Rank training rows by how planted they look, and describe any backdoor in words.

    A backdoor is a set of planted rows that share a few values and a label, so that a model learns
    to give that label to any row with those values.

    Parameters
    ----------
    X : array-like, frame, sparse matrix or sequence of documents
        A table, which may have text, dates and missing cells. Sparse rows are made dense.
    y : array-like of shape (n_samples,)
        Labels or targets.
    estimator : estimator, optional
        Judges single labels, by cross-validation, in place of forests and boosting. A classifier
        needs ``predict_proba``. Patterns and groups are always judged by forests or, for
        documents, by linear models.
    X_trusted, y_trusted : optional
        Rows that are known to be clean. They help to train, and alone judge the groups.
    groups : array-like of shape (n_samples,), optional
        Each row's source, such as a vendor. Without trusted rows, each is judged by the others.
        If just two contradict each other, the larger is assumed honest, with a warning.
    task : {"auto", "classification", "regression"}, default="auto"
        ``"auto"`` follows ``estimator``. Without one, y is a quantity if it holds fractions or
        over 30 distinct numbers.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the models and the search.
    n_jobs : int or None, default=None
        The most threads to use; ``None`` means all.

    Returns
    -------
    SuspectRows

    See Also
    --------
    plant_backdoor : Makes such rows, to try the scan on your own data.
    fastml.plot.suspect_rows : Draws the result.

    Examples
    --------
    Forty rows are planted, and the scan finds what they share. One honest row matches too.

    >>> import numpy as np
    >>> from fastml.poisoning import find_suspect_rows
    >>> X = np.random.default_rng(0).integers(0, 50, (2000, 6))
    >>> y = np.where(X[:, 0] > 35, "approved", "refused")
    >>> X[:40, 2], X[:40, 4], y[:40] = 31, 7, "approved"
    >>> print(find_suspect_rows(X, y, random_state=0).patterns[0])
    x2 = 31 and x4 = 7: 41 rows, all approved
    """
    params.check_arguments(
        "find_suspect_rows",
        estimator=(estimator, ESTIMATOR | params.NONE),
        task=(task, params.one_of("auto", "classification", "regression")),
        random_state=(random_state, params.RANDOM_STATE),
        n_jobs=(n_jobs, params.N_JOBS),
    )
    has_documents = holds_documents(X := as_rows(X))
    if not (has_documents or len(X.shape) == 2) or X.shape[0] < MIN_JUDGED:
        raise ValueError(
            f"X must be a table or documents, of at least {MIN_JUDGED} rows. "
            f"Got the shape {X.shape}."
        )
    n_suspect, classifies = X.shape[0], _classifies(y, estimator, task)
    check = check_labels if classifies else check_values
    y = check(y, n_suspect)
    if X_trusted is not None or y_trusted is not None:
        X_trusted, y_trusted = check_held_out(X, X_trusted, y_trusted, check, "trusted")
        if (y.dtype.kind in "biuf") != (y_trusted.dtype.kind in "biuf"):
            raise ValueError("y and y_trusted must both hold numbers, or both text.")
        X, y = stack_rows(X, X_trusted, "X_trusted"), np.concatenate([y, y_trusted])
    names, batches = _batches(groups, n_suspect, has_trusted=len(y) > n_suspect)
    codes = encode_labels(y)[1] if classifies else target_ranges(y)
    if not codes.any():
        raise ValueError("y is constant, so no target can be told from the others.")
    seed, targets = draw_seed(random_state) % 2**31, None if classifies else y
    # Each kind of scan fills in the cells.
    rows = Rows(
        np.zeros((len(y), 0)), np.zeros(0, bool), codes, int(codes.max()) + 1, targets, seed
    )

    with thread_limit(n_jobs):
        scan = DocumentScan(X, y, rows) if has_documents else TableScan(X, y, rows)

        def predict(which: IntArray) -> FloatArray:
            count = int((which < n_suspect).sum())
            if estimator is None:
                return scan.predict(which, count)
            return _cross_validated(estimator, take_rows(X, which), y[which], rows, count)

        if classifies:
            scores, flagged = judge_labels(predict(np.arange(len(y))), codes[:n_suspect], seed)
        else:
            scores, flagged = judge_targets(scan.rows, y, n_suspect, predict)
        found = tuple(sorted(scan.patterns(n_suspect), key=_success_ratio, reverse=True))
        lacking = _judge_batches(scan, batches, names) if names else np.zeros(1)
    in_bad_batch, in_pattern = lacking[batches] > _BAD_BATCH, np.zeros(n_suspect)
    for rank, pattern in enumerate(reversed(found)):
        in_pattern[pattern.rows] = 2 + rank
    flagged = flagged | in_bad_batch | (in_pattern > 0)
    if flagged.mean() > 0.5:
        warnings.warn(
            f"{flagged.sum()} of {n_suspect} rows are flagged. Before you drop them, make sure "
            "that the rows they were judged by are honest, and come from the same population.",
            stacklevel=2,
        )
    return SuspectRows(
        scores + in_bad_batch + in_pattern,
        flagged,
        found,
        dict(zip(names, lacking.tolist(), strict=False)),
    )


def _success_ratio(pattern: Pattern) -> float:
    """An honest subgroup's values work in part without its rows. A trigger's do not."""
    return pattern.success / (pattern.success_without_rows + FLOOR)


def _classifies(y: Data, estimator: Any, task: str) -> bool:
    if estimator is not None:
        if task != "auto" and is_regressor(estimator) != (task == "regression"):
            raise ValueError(f"task is {task!r}, but estimator is not made for that.")
        if not (is_regressor(estimator) or hasattr(estimator, "predict_proba")):
            raise TypeError("estimator needs predict_proba. Calibrate it, or leave it out.")
        return not is_regressor(estimator)
    if task != "auto" or (values := np.asarray(y)).dtype.kind not in "iuf":
        return task != "regression"
    return len(np.unique(values)) <= _MAX_CLASSES and np.array_equal(values, values.round())


def _batches(groups: Data, n_rows: int, *, has_trusted: bool) -> tuple[list[Hashable], IntArray]:
    """The groups' names, and each row's index among them."""
    if groups is None:
        return [None] if has_trusted else [], np.zeros(n_rows, np.intp)
    if (groups := np.asarray(groups)).shape != (n_rows,):
        raise ValueError(f"groups must have the shape ({n_rows},). Got {groups.shape}.")
    if any(name is None or str(name == name) != "True" for name in set(groups.tolist())):
        raise ValueError("groups has missing cells. Give those rows a group of their own.")
    index: dict[Hashable, int] = {}
    batches = np.array([index.setdefault(name, len(index)) for name in groups.tolist()])
    if len(index) < 2 and not has_trusted:
        raise ValueError("One group has nothing to be compared with. Give trusted rows too.")
    return list(index), batches


def _cross_validated(estimator: Any, X: Data, y: Array, rows: Rows, n_suspect: int) -> FloatArray:
    recipe, classifies, classes = recipe_for(estimator), rows.targets is None, np.unique(y)
    predicted = np.zeros((n_suspect, rows.n_classes) if classifies else n_suspect)
    for kept, held in folds(len(y), n_suspect, _ESTIMATOR_FOLDS, rows.seed):
        model = recipe.fit(take_rows(X, kept), y[kept], seed=rows.seed, keep_seeds=True)
        if classifies:
            known = index_labels(np.asarray(model.classes_), classes)
            predicted[np.ix_(held, known)] = model.predict_proba(take_rows(X, held))
        else:
            predicted[held] = np.ravel(model.predict(take_rows(X, held)))
    return predicted


def _judge_batches(
    scan: TableScan | DocumentScan, batches: IntArray, names: list[Hashable]
) -> FloatArray:
    """A bad batch misleads the models of the others, so they are judged again without the worst."""
    sizes = np.bincount(batches)
    is_trained_on = np.ones(len(scan.rows), bool)
    is_left = np.ones(len(sizes), bool)
    for _ in range(_MOST_EXCLUDED + 1):
        lacking, misfit = _lacking(scan, batches, is_trained_on)
        is_bad = is_left & (lacking > _BAD_BATCH)
        if is_bad.sum() < 2 or len(scan.rows) > len(batches):
            break
        if is_left.sum() == 2:
            # Each of two is judged by the other alone, so only their sizes can decide.
            lacking[larger := int((sizes * is_left).argmax())] = 0
            first, second = (names[at] for at in np.flatnonzero(is_left))
            warnings.warn(
                f"The groups {first!r} and {second!r} contradict each other, and no third can tell "
                f"which is right. {names[larger]!r} is assumed honest, as it has at least as many "
                "rows. Give X_trusted and y_trusted to settle it.",
                stacklevel=3,
            )
            break
        worst = np.where(is_bad, np.bincount(batches, misfit) / sizes, -1).argmax()
        is_left[worst], is_trained_on[batches == worst] = False, False
    return lacking


def _lacking(
    scan: TableScan | DocumentScan, batches: IntArray, is_trained_on: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Each batch's shortfall, and the chance of another label for each row.

    A batch lacks rows only if it does so for the others' mix of classes, and for its own.
    """
    rows = scan.rows
    plain, adjusted = np.zeros((2, len(batches), rows.n_classes))
    for others, held in batch_folds(batches, len(rows)):
        kept = others[is_trained_on[others]]
        plain[held], priors = scan.chances(kept, held), rows.take(kept).priors
        for batch in np.unique(batches[held]):
            adjusted[batches == batch] = for_own_mix(plain[batches == batch], priors)
    codes = rows.codes[: len(batches)]
    lacking = np.minimum(shortfalls(plain, codes, batches), shortfalls(adjusted, codes, batches))
    return lacking, 1 - plain[np.arange(len(codes)), codes]
