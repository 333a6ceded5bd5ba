"""Whether a protected column can be recovered from the others, and what a model adds to that.

The model is asked about each row with each possible value put in (Fredrikson et al. 2014). It is
credited only with what an attacker without it would miss (Jayaraman and Evans 2022).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.stats
from sklearn.base import is_classifier

from fastml._base.params import NONE, RANDOM_STATE, check_arguments, integer
from fastml._base.parts import leaving_rows_alone
from fastml._base.random import make_generator
from fastml._base.rows import count_rows, take_rows
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray, RandomState
from fastml._threat import ThreatModel, read_table, with_keywords
from fastml.ensemble import RandomForestClassifier
from fastml.privacy._evidence import check_targets, observe
from fastml.privacy._secret import allowed_queries, quantile_bands, secret_codes, with_cells_of

_FOLDS = 3
_MIN_ROWS = 30
# Enough that every row is out of some tree's bag.
_TREES = 64
_LEAF_ROWS = 3
# About one vote of a default forest.
_SMOOTHING = 0.01
_PROXY_BANDS = 16


@dataclass(frozen=True, eq=False)
class AttributeResult:
    """The shares of rows whose protected value is guessed right, as the attacker learns more.

    Every share is measured on rows that the attacker's own forest was not trained on.

    Attributes
    ----------
    baseline : float
        By always guessing the most common value.
    from_columns : float
        From the other columns alone.
    with_label : float
        From those and the row's target.
    with_model : float
        From those and any queries to the model.
    with_output : float
        From those and the model's answer for the true row, as when a person's score is shown.
    model_gain : float
        ``with_model - with_label``: how much more the model gives away.
    model_gain_interval : tuple of float
        A 95% interval for it.
    proxies : dict
        Maps each other column, strongest first, to the share of the squared error in guessing that
        it removes alone: 0 for an unrelated column, near 1 for a copy.
    n_values : int
        The number of values, or bands of values, that the attacker chooses between.
    n_rows : int
        The number of rows that were used.

    See Also
    --------
    attribute_inference : Returns it.

    Examples
    --------
    Another column repeats the secret, so an attacker has no need of the model.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.privacy import attribute_inference
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"smoker": rng.integers(0, 2, 400), "age": rng.uniform(20, 70, 400)})
    >>> X["buys tobacco"] = X["smoker"]
    >>> model = LinearRegression().fit(X, X["age"])
    >>> result = attribute_inference(model, X, X["age"], column="smoker", random_state=0)
    >>> list(result.proxies), round(result.baseline, 1), result.from_columns
    (['buys tobacco', 'age'], 0.6, 1.0)
    """

    baseline: float
    from_columns: float
    with_label: float
    with_model: float
    with_output: float
    model_gain: float
    model_gain_interval: tuple[float, float]
    proxies: dict[Any, float]
    n_values: int
    n_rows: int


def attribute_inference(
    model: Any,
    X: Data,
    y: Data,
    *,
    column: Any,
    threat: ThreatModel | None = None,
    max_rows: int | None = 10_000,
    random_state: RandomState = None,
) -> AttributeResult:
    """Measure how well a protected column can be recovered, without the model and with it.

    The attacker knows a person's other columns, and wants the secret one.

    Parameters
    ----------
    model : classifier, regressor or pipeline
        Fitted to rows with the columns of X. It is only queried.
    X, y : array-like or frame of shape (n_samples, n_features), and targets
        Usually the training rows. Those whose protected cell is missing are left out.
    column : name, position or list of those
        The protected column; a list is taken as one, as for a one-hot group. Numbers with more
        than 12 distinct values are guessed to the quartile. Of more than 12 categories, the
        rarest count as one.
    threat : ThreatModel, optional
        Limits the queries. The attacker can put in only values that ``mutable``, ``bounds``,
        ``levels`` and ``rules`` allow, and a ``one_hot`` group is hidden whole. Budgets and
        one-way columns do not apply, since the attacker has no true value to start from.
    max_rows : int or None, default=10000
        More rows than this are sampled.
    random_state : int, RandomState or Generator, optional
        Seeds the sample, the folds and the attacker's forests.

    Returns
    -------
    AttributeResult
        The recovery rates and the proxies.

    See Also
    --------
    membership_inference : Measures whether the training rows can be recognised.

    References
    ----------
    Fredrikson et al. (2014). "Privacy in pharmacogenetics: an end-to-end case study of personalized
    warfarin dosing".

    Examples
    --------
    Age says nothing of who smokes, but the premium that the model quotes gives it away.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from fastml.linear_model import LinearRegression
    >>> from fastml.privacy import attribute_inference
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"smoker": rng.integers(0, 2, 400), "age": rng.uniform(20, 70, 400)})
    >>> y = 100 * X["smoker"] + X["age"]
    >>> model = LinearRegression().fit(X, y)
    >>> result = attribute_inference(model, X, y, column="smoker", random_state=0)
    >>> result.from_columns < 0.6, round(result.with_output, 1)
    (True, 1.0)
    """
    check_arguments(
        "attribute_inference",
        max_rows=(max_rows, integer(_MIN_ROWS) | NONE),
        random_state=(random_state, RANDOM_STATE),
    )
    random, y = make_generator(random_state), check_targets(model, y, count_rows(X))
    if max_rows is not None and len(y) > max_rows:
        sample = np.sort(random.choice(len(y), max_rows, replace=False))
        X, y = take_rows(X, sample), y[sample]
    table = read_table(with_keywords(threat), X)
    cells, places = table.cells, table.positions(column, "column")
    for group in table.groups:
        if np.isin(group, places).any():
            places = sorted({*places, *group.tolist()})
    if cells.shape[1:] != table.shape:
        raise ValueError(
            f"X must be a table, with two dimensions. Got rows of shape {table.shape}."
        )
    rest = [at for at in range(table.width) if at not in places]
    rows = np.flatnonzero(~np.isnan(cells[:, places]).any(axis=1))
    if not (places and rest):
        raise ValueError("column must name at least one column of X, and leave at least one.")
    if len(rows) < _MIN_ROWS:
        raise ValueError(
            f"Too few rows: {len(rows)} have a value in column {column!r}, and {_MIN_ROWS} must."
        )
    is_ordered = len(places) == 1 and not table.n_levels[places[0]]
    secret, donors = secret_codes(cells[rows][:, places], is_ordered)
    if len(donors) < 2:
        raise ValueError(f"Column {column!r} holds one value only, so there is nothing to recover.")

    model = leaving_rows_alone(model)
    may_ask = np.ones((len(rows), len(donors)), bool)
    if threat is not None:
        may_ask = allowed_queries(threat, table, rows[donors], places)[rows]
    versions = (with_cells_of(table, donor, places) for donor in rows[donors])
    answers = np.stack([observe(model, each, y).statistic(_SMOOTHING) for each in versions], axis=1)
    shown = observe(model, X, y).statistic(_SMOOTHING)
    folds = random.permutation(len(rows)) % _FOLDS
    known = cells[rows][:, rest]
    # What the rules themselves tell of the value is not the model's doing.
    background = np.column_stack([known, may_ask[:, (may_ask != may_ask[0]).any(axis=0)]])
    labels = np.unique(y, return_inverse=True)[1] if is_classifier(model) else y
    clues = _clues(answers[rows], may_ask, shown[rows], has_classes=is_classifier(model))
    is_right = np.empty((4, len(rows)), dtype=bool)
    for fold in range(_FOLDS):
        test = folds == fold
        guesses = _guess(background, labels[rows], clues, secret, test, random)
        is_right[:, test] = guesses == secret[test]

    from_columns, with_label, with_model, with_output = is_right.mean(axis=1).tolist()
    gain = with_model - with_label
    margin = float(scipy.stats.norm.ppf(0.975) * scipy.stats.sem(1.0 * is_right[2] - is_right[1]))
    strengths = {
        (table.names[at] if table.names else at): _proxy_strength(
            values, at in table.levels, secret, folds
        )
        for at, values in zip(rest, known.T, strict=True)
    }
    return AttributeResult(
        baseline=float(np.bincount(secret).max() / len(rows)),
        from_columns=from_columns,
        with_label=with_label,
        with_model=with_model,
        with_output=with_output,
        model_gain=gain,
        model_gain_interval=(gain - margin, gain + margin),
        proxies=dict(sorted(strengths.items(), key=lambda item: -item[1])),
        n_values=len(donors),
        n_rows=len(rows),
    )


def _clues(
    answers: FloatArray, may_ask: BoolArray, shown: FloatArray, *, has_classes: bool
) -> list[FloatArray]:
    """What queries tell of each value, and what the answer for the true row tells besides.

    ``answers`` has the shape (rows, values, outputs). A query that may not be asked gives NaN.
    """
    answers = np.where(may_ask[:, :, None], answers, np.nan)
    fit = (answers if has_classes else -np.abs(answers)).sum(axis=2)
    best = np.fmax.reduce(fit, axis=1, keepdims=True)
    queried = np.column_stack([fit - best, best])
    miss = np.abs(answers - shown[:, None]).sum(axis=2)
    compared = [queried, miss - np.fmin.reduce(miss, axis=1, keepdims=True)]
    # With no answer to compare it to, the shown one still says something by itself.
    return [queried, np.column_stack(compared if may_ask.all() else [*compared, shown])]


def _guess(
    known: FloatArray,
    labels: Array,
    clues: list[FloatArray],
    secret: IntArray,
    test: BoolArray,
    random: np.random.Generator,
) -> IntArray:
    """The four attackers' guesses for the test rows, having learnt from the other rows."""
    seed = int(random.integers(2**32))

    def forest(features: FloatArray, **options: Any) -> Any:
        return RandomForestClassifier(_TREES, random_state=seed, **options).fit(
            features[~test], secret[~test]
        )

    labelled = np.column_stack([known, labels])
    alone = forest(known, min_samples_leaf=_LEAF_ROWS, max_features=1 / 3)
    informed = forest(labelled, min_samples_leaf=_LEAF_ROWS, max_features=1 / 3, oob_score=True)
    guesses = [alone.predict(known[test]), informed.predict(labelled[test])]
    # Among many columns a forest would overlook the clues, so they meet only the belief so far.
    belief = np.empty((len(secret), len(informed.classes_)))
    belief[~test] = informed.oob_decision_function_
    belief[test] = informed.predict_proba(labelled[test])
    for clue in clues:
        features = np.column_stack([belief, clue])
        guesses.append(forest(features, min_samples_leaf=3 * _LEAF_ROWS).predict(features[test]))
    return np.array(guesses)


def _proxy_strength(
    values: FloatArray, is_category: bool, secret: IntArray, folds: IntArray
) -> float:
    """The cross-validated Brier skill of a table of the secret against one column."""
    bands = quantile_bands(values, len(values) if is_category else _PROXY_BANDS)
    shape = (_FOLDS, int(bands.max()) + 1, int(secret.max()) + 1)
    cell = np.ravel_multi_index((folds, bands, secret), shape)
    held_out = np.bincount(cell, minlength=np.prod(shape)).reshape(shape)
    seen, prior = held_out.sum(axis=0) - held_out, np.bincount(secret) / len(secret)
    belief = (seen + prior) / (seen.sum(axis=2, keepdims=True) + 1)
    errors = 1 - 2 * belief + np.square(belief).sum(axis=2, keepdims=True)
    return max(0.0, float(1 - (held_out * errors).sum() / len(secret) / (1 - prior @ prior)))
