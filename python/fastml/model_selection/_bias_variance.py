"""The bootstrap decomposition of a model's expected loss, in Domingos's unified form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length

from fastml._base import params
from fastml._base.parts import leaving_rows_alone
from fastml._base.random import make_generator
from fastml._base.refits import map_refits, seeded_clone
from fastml._base.rows import count_rows, take_rows
from fastml._base.targets import check_labels, check_values
from fastml._base.types import Array, Data, RandomState


@dataclass(frozen=True)
class BiasVariance:
    """Means over the test rows, with ``loss == bias + net_variance``.

    The main prediction of a row is the mean of its predictions under squared loss, and the most
    frequent one under 0-1 loss.

    Attributes
    ----------
    loss : float
        The loss of a model fitted to one bootstrap sample.
    bias : float
        The loss of the main prediction. It includes the noise in the targets.
    variance : float
        The loss of the predictions against the main prediction.
    net_variance : float
        What the variance adds to the loss. Under squared loss that is all of it. Under 0-1 loss it
        is less, and may be negative: where the main prediction is wrong, straying from it can help.

    See Also
    --------
    bias_variance : Returns it.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import bias_variance
    >>> X, y = make_regression(60, 5, noise=3, random_state=0)
    >>> parts = bias_variance(Ridge(), X[:30], y[:30], X[30:], y[30:], n_rounds=20, random_state=0)
    >>> round(parts.loss), round(parts.bias), round(parts.net_variance)
    (26, 18, 8)
    """

    loss: float
    bias: float
    variance: float
    net_variance: float


def bias_variance(
    estimator: Any,
    X: Data,
    y: Data,
    X_test: Data,
    y_test: Data,
    *,
    loss: str = "auto",
    n_rounds: int = 100,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> BiasVariance:
    """Split an estimator's test loss into bias and variance, by refitting on bootstrap samples.

    Parameters
    ----------
    estimator : estimator
        Any classifier, regressor or pipeline. It is cloned, and each clone gets its own seed.
    X, y : array-like, frame or sparse matrix
        The training rows. A classifier's samples keep at least one row of every class.
    X_test, y_test : array-like, frame or sparse matrix
        The rows on which the loss is taken.
    loss : {"auto", "squared", "0-1"}, default="auto"
        By default 0-1 for a classifier, and squared otherwise.
    n_rounds : int, default=100
        The number of bootstrap samples.
    n_jobs : int, optional
        How many fits joblib runs at once. By default one, on all cores.
    random_state : int, Generator or RandomState, optional
        Seeds the samples and the clones.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    BiasVariance
        ``loss``, ``bias``, ``variance`` and ``net_variance``.

    See Also
    --------
    fastml.plot.bias_variance : Draws it for a series of models.

    References
    ----------
    Domingos (2000). "A unified bias-variance decomposition and its applications".

    Examples
    --------
    A tree of one split is too simple for a wave, so its error is mostly bias. A full tree has more
    variance, as it follows the noise.

    >>> import numpy as np
    >>> from fastml.model_selection import bias_variance
    >>> from fastml.tree import DecisionTreeRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 12, (400, 1))
    >>> y = 2 * np.sin(X[:, 0]) + rng.normal(0, 1, 400)
    >>> for depth in 1, None:
    ...     tree = DecisionTreeRegressor(max_depth=depth)
    ...     parts = bias_variance(tree, X[:200], y[:200], X[200:], y[200:], random_state=0)
    ...     print(f"depth {depth}: bias {parts.bias:.1f}, variance {parts.variance:.1f}")
    depth 1: bias 2.1, variance 0.2
    depth None: bias 1.5, variance 0.6
    """
    params.check_arguments(
        "bias_variance",
        estimator=(estimator, params.has_methods("fit", "predict")),
        loss=(loss, params.one_of("auto", "squared", "0-1")),
        n_rounds=(n_rounds, params.integer(2)),
        n_jobs=(n_jobs, params.N_JOBS),
        random_state=(random_state, params.RANDOM_STATE),
    )
    check_consistent_length(X, y)
    classifies = is_classifier(estimator)
    is_squared = loss == "squared" or (loss == "auto" and not classifies)
    check_truth = check_values if is_squared else check_labels
    truth = check_truth(y_test, count_rows(X_test), multi_output=is_squared)
    labels = check_labels(y, count_rows(X)) if classifies else None

    seeds = make_generator(random_state).integers(2**32, size=n_rounds)
    estimator = leaving_rows_alone(estimator)
    rounds = [(estimator, X, y, labels, X_test, seed) for seed in seeds]
    predictions = np.stack(
        map_refits(_one_round, rounds, n_jobs=n_jobs, description="Samples", verbose=verbose)
    )
    if predictions[0].size != truth.size:
        raise ValueError(
            f"y_test has shape {truth.shape}, but the predictions have {predictions.shape[1:]}."
        )
    decompose = _squared if is_squared else _zero_one
    return decompose(predictions.reshape(n_rounds, -1), truth.ravel())


def _one_round(
    estimator: Any, X: Data, y: Data, labels: Array | None, X_test: Data, seed: int
) -> Array:
    generator, n_rows = np.random.default_rng(seed), count_rows(X)
    rows = generator.integers(n_rows, size=n_rows)
    if labels is not None:
        absent = np.setdiff1d(labels, labels[rows])
        rows = np.append(rows, [generator.choice(np.flatnonzero(labels == c)) for c in absent])
        rows = rows.astype(np.intp)
    model = seeded_clone(estimator, seed).fit(take_rows(X, rows), take_rows(y, rows))
    return np.asarray(model.predict(X_test))


def _squared(predictions: Array, truth: Array) -> BiasVariance:
    errors = predictions - truth
    bias, variance = float(np.mean(errors.mean(axis=0) ** 2)), float(errors.var(axis=0).mean())
    return BiasVariance(bias + variance, bias, variance, variance)


def _zero_one(predictions: Array, truth: Array) -> BiasVariance:
    classes = np.unique(predictions)
    votes = np.stack([(predictions == label).sum(axis=0) for label in classes])
    main = classes[votes.argmax(axis=0)]
    loss, bias = float(np.mean(predictions != truth)), float(np.mean(main != truth))
    return BiasVariance(loss, bias, float(np.mean(predictions != main)), loss - bias)
