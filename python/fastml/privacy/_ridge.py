"""Ridge regression from noisy sums of products (Dwork et al. 2014; Wang 2018)."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from fastml._base.bounds import read_bounds
from fastml._base.estimator import fit_method
from fastml._base.memory import require_memory
from fastml._base.params import NON_NEGATIVE, Rules
from fastml._base.protocols import Pullback
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray, RandomState
from fastml._base.validation import check_features, check_fit_features
from fastml._core import moments
from fastml.privacy._box import Box, NoisyMoments
from fastml.privacy._design import MOMENTS_SHARE, NEGLIGIBLE_NOISE, Design
from fastml.privacy._mechanism import Budget, PrivateEstimator

# The shares of the budget for the target's mean, and for each of X'X and X'y.
_TARGET_SHARE = 0.02
_PRODUCTS_SHARE = (1 - MOMENTS_SHARE - _TARGET_SHARE) / 2


class PrivateRidge(RegressorMixin, PrivateEstimator):
    """Ridge regression with (epsilon, delta)-differential privacy for each row.

    Noise in the fit hides each row: the model would be about as likely to come out the same without
    it. That limits what any attack can learn of one person.

    Parameters
    ----------
    epsilon : float, default=1.0
        The privacy budget of one fit. Less is more private.
    delta : float, default=1e-6
        The chance that the bound fails. Keep it well below one over the number of rows.
    bounds : (low, high) or dict
        Required: numbers, one per column, or a pair for each column's name. They must not come
        from the data. Training values outside them are clipped.
    y_bounds : (low, high)
        Required: the same for the target. Predictions are clipped to them too.
    alpha : float, default=1.0
        The L2 penalty, as in ``Ridge``. More is added in proportion to the noise.
    random_state : int, RandomState or Generator, optional
        For tests only, since the seed gives the noise away. By default the operating system seeds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights, in the units of X.
    intercept_ : float
        The offset.
    y_bounds_ : ndarray of shape (2,)
        The lowest and the highest prediction.
    epsilon_spent_, delta_spent_ : float
        The guarantee of this fit.
    noise_multiplier_ : float
        That of the one Gaussian release to which the whole fit is equivalent.

    See Also
    --------
    PrivateBoostingRegressor : Follows curves, but needs more rows.
    fastml.linear_model.Ridge : The same model without noise.

    References
    ----------
    Wang (2018). "Revisiting differentially private linear regression: optimal and adaptive
    prediction & estimation in unbounded domain".

    Examples
    --------
    The noise differs from fit to fit, but with many rows it hardly moves the slopes.

    >>> import numpy as np
    >>> from fastml.privacy import PrivateRidge
    >>> X = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    >>> model = PrivateRidge(epsilon=1, bounds=(-1, 1), y_bounds=(-5, 5)).fit(X, X @ [3, -2])
    >>> model.coef_.round().tolist()
    [3.0, -2.0]
    """

    _rules: ClassVar[Rules] = {**PrivateEstimator._rules, "alpha": NON_NEGATIVE}

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Any = None,
        y_bounds: Any = None,
        alpha: float = 1.0,
        random_state: RandomState = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.y_bounds = y_bounds
        self.alpha = alpha
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Spend the budget on a fit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their targets.

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, sparse=True)
        box, y_box = (
            Box.of(self.bounds, X.shape[1], self),
            Box.of(self.y_bounds, 1, self, "y_bounds"),
        )
        targets = y_box.to_unit(check_values(y, X.shape[0])[:, None])
        require_memory(40 * X.shape[1] ** 2, "Solving for the weights", "Use fewer columns.")
        budget = self._open_budget(self._noise_source())
        design = Design.release(X, box, budget, MOMENTS_SHARE)
        one_class = np.zeros(len(targets), np.int32)
        mean = NoisyMoments.release(targets, one_class, 1, budget, _TARGET_SHARE).means.item()
        coef = self._solve_noisily(design, targets - mean, 1 + abs(mean), budget)
        self.coef_, intercept = design.in_user_units(coef * y_box.half)
        self.intercept_ = float(intercept + (y_box.middle + y_box.half * mean).item())
        self.y_bounds_ = np.concatenate(read_bounds(self.y_bounds, (1,)))
        return self

    def predict(self, X: Data) -> FloatArray:
        """``X @ coef_ + intercept_``, clipped to ``y_bounds_``."""
        X = check_features(self, X, sparse=True)
        # The fit discounts far rows, so the plane can be wildly wrong for them.
        return np.asarray(np.clip(X @ self.coef_ + self.intercept_, *self.y_bounds_))

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        plane = (X @ self.coef_ + self.intercept_)[:, None]
        scores = np.clip(plane, *self.y_bounds_)
        is_inside = scores == plane
        return scores, lambda weights: weights * is_inside * self.coef_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _solve_noisily(
        self, design: Design, targets: FloatArray, largest_target: float, budget: Budget
    ) -> FloatArray:
        width = design.rows.shape[1] + 1
        # About the largest eigenvalue of the noise in X'X, for rows of length 1.
        noise = budget.deviation(1.0, _PRODUCTS_SHARE) * math.sqrt(2 * width)
        radius = design.radius(math.sqrt(NEGLIGIBLE_NOISE * design.count / noise))
        # With these, a row moves X'X by at most radius², and X'y by radius * largest_target.
        weights = np.minimum(1.0, radius**2 / design.squared_lengths)
        gram, products = _sum_products(design.rows, targets, weights)
        gram = budget.release(gram, radius**2, _PRODUCTS_SHARE)
        products = budget.release(products, radius * largest_target, _PRODUCTS_SHARE)

        values, vectors = np.linalg.eigh((gram + gram.T) / 2)
        # Eigenvalues that the noise could have made are raised, so that it is not magnified.
        system = (vectors * np.maximum(values, noise * radius**2)) @ vectors.T
        system[np.diag_indices(width - 1)] += self.alpha * design.factor**2
        return np.asarray(np.linalg.solve(system, products))


def _sum_products(
    rows: FloatArray, targets: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """X'WX and X'Wy, for X with a last column of ones."""
    width = rows.shape[1]
    _, sums = moments.sum_products(rows, targets, weights, None, np.zeros(width + 1), float32=False)
    columns = [*range(width), width + 1]
    return sums[np.ix_(columns, columns)], sums[columns, width]
