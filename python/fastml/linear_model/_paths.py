"""Regularisation paths: the coefficients at each of many penalties."""

import numbers
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray, RandomState
from fastml._base.validation import check_matrix
from fastml._base.weights import check_sample_weight
from fastml._solvers import Penalty, Regression, SquaredLoss, decompose

ALPHAS = params.integer(1) | params.ARRAY_LIKE
L1_RATIO = params.real(0.0, 1.0, "[]")
SELECTION = params.one_of("cyclic", "random")


def check_alphas(alphas: Data, *, allow_zero: bool = True) -> FloatArray:
    """A vector of finite penalties."""
    values = np.atleast_1d(np.asarray(alphas, dtype=object))
    if values.ndim != 1 or len(values) == 0:
        raise ValueError(f"alphas must be a list of at least one number. Got {alphas!r}.")
    for at, value in enumerate(values):
        if not isinstance(value, numbers.Real):
            kind = type(value).__name__
            raise TypeError(f"alphas[{at}] must be an instance of float, not {kind}.")
        if not (0 < float(value) < np.inf or (allow_zero and value == 0)):
            bound = ">=" if allow_zero else ">"
            raise ValueError(f"alphas[{at}] == {value}, must be {bound} 0.0 and finite.")
    return values.astype(np.float64)


def alpha_grid(
    loss: SquaredLoss, alphas: Any, l1_ratio: float, eps: float, positive: bool
) -> FloatArray:
    """The given alphas in falling order, or so many down from the least that leaves all zero."""
    if not isinstance(alphas, numbers.Integral):
        return np.sort(check_alphas(alphas))[::-1].copy()
    if l1_ratio == 0:
        raise ValueError(
            "Automatic alpha grid generation is not supported for l1_ratio=0, because no penalty "
            "then makes all coefficients zero. Pass a list as alphas."
        )
    largest = (loss.xy if positive else np.abs(loss.xy)).max() / (loss.weight * l1_ratio)
    if largest <= 0:
        return np.full(int(alphas), np.finfo(np.float64).resolution)
    return np.asarray(largest * eps ** np.linspace(0, 1, int(alphas)))


def elastic_net_penalty(alpha: float, l1_ratio: float, total_weight: float) -> Penalty:
    """``ElasticNet``'s penalty, on the scale of half the weighted sum of squared residuals."""
    return Penalty(total_weight * alpha * l1_ratio, total_weight * alpha * (1 - l1_ratio))


def _check_rows(X: Data, y: Data, sample_weight: Data, multi_output: bool) -> Regression:
    X = check_matrix(X, sparse=True, check_finite=False)
    y = check_values(y, X.shape[0], multi_output=True)
    if y.ndim > 1 and not multi_output:
        raise ValueError("The multi-task lasso is not offered. Pass one column of y, as a vector.")
    weights = check_sample_weight(sample_weight, len(y))
    return Regression(X, y.reshape(len(y), -1), weights, fit_intercept=False)


def enet_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Data = None,
    copy_X: bool = True,
    coef_init: Data = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Data = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    random_state: RandomState = None,
    selection: str = "cyclic",
) -> tuple[Any, ...]:
    """The elastic net's coefficients along a falling penalty. No intercept is fitted.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        The target.
    l1_ratio : float, default=0.5
        The share of the penalty that is L1.
    eps : float, default=1e-3
        The ratio of the last alpha to the first, in an automatic grid.
    n_alphas : int, default=None
        The length of an automatic grid, if ``alphas`` is not given; 100 if neither is.
    alphas : int or array-like, default=None
        The length of an automatic grid, or the penalties.
    precompute, Xy, copy_X, verbose, check_input, random_state, selection
        Ignored: they cannot change the result.
    coef_init : array-like of shape (n_features,), default=None
        Where the descent starts.
    return_n_iter : bool, default=False
        Whether to return the rounds of descent too.
    positive : bool, default=False
        Whether to keep the coefficients non-negative.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    tol, max_iter
        As in ``ElasticNet``.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The penalties, largest first.
    coefs : ndarray of shape (n_features, n_alphas)
        The coefficients.
    dual_gaps : ndarray of shape (n_alphas,)
        How far each objective may be above its minimum.
    n_iters : list of int
        The rounds taken, if ``return_n_iter``.

    See Also
    --------
    ElasticNet : Fits at one penalty.
    fastml.plot.regularization_path : Draws the result.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010). "Regularization paths for generalized linear models via
    coordinate descent".

    Examples
    --------
    More columns enter as the penalty falls.

    >>> import numpy as np
    >>> from fastml.linear_model import enet_path
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> y = 3 * X[:, 0] + X[:, 1]
    >>> alphas, coefs, _ = enet_path(X, y, alphas=[10, 4, 0.5])
    >>> np.count_nonzero(coefs, axis=0).tolist()
    [0, 1, 2]
    """
    params.check_arguments(
        "enet_path",
        l1_ratio=(l1_ratio, L1_RATIO),
        eps=(eps, params.POSITIVE),
        n_alphas=(n_alphas, params.integer(1) | params.NONE),
        alphas=(alphas, ALPHAS | params.NONE),
        positive=(positive, params.BOOLEAN),
        tol=(tol, params.NON_NEGATIVE),
        max_iter=(max_iter, params.integer(1)),
        selection=(selection, SELECTION),
    )
    problem = _check_rows(X, y, sample_weight, multi_output=False)
    alphas = (n_alphas or 100) if alphas is None else alphas
    loss = SquaredLoss.of_rows(problem, int(alphas) if np.ndim(alphas) == 0 else len(alphas))
    grid = alpha_grid(loss, alphas, l1_ratio, eps, positive)
    start = None if coef_init is None else check_matrix([coef_init], "coef_init")
    penalty = elastic_net_penalty(1.0, l1_ratio, loss.weight)
    path = loss.descend(penalty, grid, start=start, positive=positive, tol=tol, max_iter=max_iter)
    result = (grid, path.coefs[0].T.astype(problem.X.dtype, copy=False), path.gaps[0])
    return (*result, path.rounds[0].tolist()) if return_n_iter else result


def lasso_path(X: Data, y: Data, **options: Any) -> tuple[Any, ...]:
    """The lasso's coefficients along a falling penalty. No intercept is fitted.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        The target.
    **options
        Those of ``enet_path``, but for ``l1_ratio``.

    Returns
    -------
    tuple
        ``alphas``, ``coefs`` and ``dual_gaps``, as from ``enet_path``.

    See Also
    --------
    LassoCV : Chooses a penalty on the path.
    fastml.plot.regularization_path : Draws the result.

    References
    ----------
    Friedman, Hastie and Tibshirani (2010). "Regularization paths for generalized linear models via
    coordinate descent".

    Examples
    --------
    More columns enter as the penalty falls.

    >>> import numpy as np
    >>> from fastml.linear_model import lasso_path
    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> y = 3 * X[:, 0] + X[:, 1]
    >>> alphas, coefs, _ = lasso_path(X, y, alphas=[5, 2, 0.1])
    >>> np.count_nonzero(coefs, axis=0).tolist()
    [0, 1, 2]
    """
    return enet_path(X, y, l1_ratio=1.0, **options)


def ridge_path(
    X: Data, y: Data, *, alphas: Data, sample_weight: Data = None
) -> tuple[FloatArray, FloatArray]:
    """Ridge coefficients at each penalty, from one decomposition. No intercept is fitted.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The target.
    alphas : array-like of shape (n_alphas,)
        Positive penalties, as in ``Ridge``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The penalties, largest first.
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
        The coefficients.

    See Also
    --------
    RidgeCV : Chooses a penalty.
    fastml.plot.regularization_path : Draws the result.

    Examples
    --------
    >>> from fastml.linear_model import ridge_path
    >>> alphas, coefs = ridge_path([[-1], [0], [1]], [-2, 0, 2], alphas=[0.1, 2, 18])
    >>> alphas.tolist(), coefs.round(2).tolist()
    ([18.0, 2.0, 0.1], [[0.2, 1.0, 1.9]])
    """
    grid = np.sort(check_alphas(alphas, allow_zero=False))[::-1].copy()
    problem = _check_rows(X, y, sample_weight, multi_output=True)
    spectrum = decompose(problem, grid)
    each_target = np.ones(problem.y.shape[1])
    coefs = np.stack([spectrum.coef(alpha * each_target) for alpha in grid], axis=-1)
    return grid, coefs[0] if np.asarray(y).ndim == 1 else coefs
