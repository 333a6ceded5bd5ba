"""Regression on trimmed inner products."""

from typing import ClassVar, Self

import numpy as np

from fastml._base import caution, params
from fastml._base.estimator import fit_method
from fastml._base.memory import require_memory
from fastml._base.moments import Moments
from fastml._base.sparse import densified
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray
from fastml._base.validation import check_fit_features
from fastml._core import trim
from fastml._linear import LinearRegressor
from fastml._solvers import Triangle, is_graded, ridge_from_triangle
from fastml.poisoning._rates import MAX_POISON, count_kept

# Eigenvalues below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-12
# Up to this ratio between the columns' sums of squares, eigenvalues resolve all of them.
_MAX_SQUARES_RATIO = 1e8


def _solve(products: FloatArray, alpha: float) -> FloatArray:
    """Ridge regression from trimmed ``[X'X, X'y]``, which may be indefinite.

    The fit stays along the directions of positive curvature.
    """
    xx, xy, squares = products[:, :-1], products[:, -1], products.diagonal()
    if is_graded(squares, _MAX_SQUARES_RATIO):
        # This takes the directions from scaled columns.
        triangle = Triangle.of_moments(
            Moments(1, 1.0, np.zeros(len(xy) + 1), products, np.zeros(1))
        )
        return np.asarray(ridge_from_triangle(triangle, np.array([alpha]))[0])
    values, vectors = np.linalg.eigh(xx)
    kept = values > _RANK_TOLERANCE * np.abs(values).max()
    return np.asarray(vectors[:, kept] @ (xy @ vectors[:, kept] / (values[kept] + alpha)))


class TrimmedProductRegressor(LinearRegressor):
    """Ridge regression in which every inner product leaves out its largest terms.

    The trimmed products are those of Chen, Caramanis and Mannor (2013). Their guarantees assume
    independent sub-Gaussian columns. On skewed or one-hot columns the trimming removes much of the
    signal, so this is a baseline to compare with; use ``TRIMRegressor`` as a defence.

    Parameters
    ----------
    alpha : float, default=0.1
        Strength of the penalty, as in ``Ridge``.
    max_poison : float, default=0.25
        The share of terms left out of each product. Below 0.5.
    fit_intercept : bool, default=True
        Whether to centre X and y on their medians, and fit an intercept as the median residual.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    See Also
    --------
    TRIMRegressor : The stronger defence.

    References
    ----------
    Chen, Caramanis and Mannor (2013). "Robust sparse regression under adversarial corruption".

    Examples
    --------
    The true slope is 3. Ten extreme rows reverse it for ridge regression, but not here.

    >>> import numpy as np
    >>> from fastml.linear_model import Ridge
    >>> from fastml.poisoning import TrimmedProductRegressor
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> y = 3 * X[:, 0]
    >>> X[:10], y[:10] = 5, -15
    >>> Ridge().fit(X, y).coef_.round(1).tolist()
    [-0.4]
    >>> TrimmedProductRegressor(max_poison=0.05).fit(X, y).coef_.round(1).tolist()
    [3.0]
    """

    _rules: ClassVar[params.Rules] = {
        "alpha": params.NON_NEGATIVE,
        "max_poison": MAX_POISON,
        "fit_intercept": params.BOOLEAN,
    }

    def __init__(
        self, alpha: float = 0.1, *, max_poison: float = 0.25, fit_intercept: bool = True
    ) -> None:
        self.alpha = alpha
        self.max_poison = max_poison
        self.fit_intercept = fit_intercept

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Solve the normal equations made of trimmed products.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Sparse rows are made dense.
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        X = densified(check_fit_features(self, X, sparse=True))
        y = check_values(y, len(X))
        width = X.shape[1] + 1
        require_memory(32.0 * width**2, f"A matrix of {width} by {width}", "Use fewer columns.")
        columns = np.ascontiguousarray(np.vstack([X.T, y]))
        if self.fit_intercept:
            columns -= np.median(columns, axis=1, keepdims=True)
        n_kept = count_kept(len(X), self.max_poison)
        products = np.empty((width, width))
        with np.errstate(over="ignore", invalid="ignore"):
            for i, j in zip(*np.triu_indices(width), strict=True):
                terms = columns[i] * columns[j]
                products[i, j] = products[j, i] = terms[
                    trim.select_smallest(terms, n_kept)[0]
                ].sum()
        if not np.isfinite(products).all():
            raise ValueError("The squares of X or y overflow float64. Scale the data down.")

        self.coef_ = _solve(products[:-1], self.alpha)
        self.intercept_ = float(np.median(y - X @ self.coef_)) if self.fit_intercept else 0.0
        return self

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.larger_penalty("alpha", self.alpha)
