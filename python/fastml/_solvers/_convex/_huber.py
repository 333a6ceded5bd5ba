"""Regression on Huber's loss with a concomitant scale (Huber 1981; Owen 2007).

    minimise  sum_i s_i (sigma + sigma H(r_i / sigma)) + alpha |w|^2,

where H(z) is z^2 up to |z| = epsilon and continues as a line. That is convex in w, b and sigma.
L-BFGS on whitened columns is the fastest way on ordinary data. Where it fails, or huge cells put
its result in doubt, the interior-point method takes over.
"""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.sparse

from fastml._base.moments import summarise
from fastml._base.types import FloatArray, Matrix
from fastml._core.loss import Loss
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._convex._column_sizes import robust_centre
from fastml._solvers._convex._costs import CALL_COST, interior_point_cost, pass_cost
from fastml._solvers._convex._data_fit import Extent, RowFit
from fastml._solvers._convex._huber_path import HuberPath
from fastml._solvers._convex._interior_point import follow
from fastml._solvers._convex._newton import MAX_PROPORTION, PATIENCE
from fastml._solvers._convex._systems import MAX_FACTORISED

# Up to this width, the scatter matrix costs less than the steps that whitening saves.
_MAX_WHITENED_COLUMNS = 512
_MAX_WHITENED_SPARSE_COLUMNS = 64
# On scaled columns, eigenvalues are raised by this, so that rounding noise is never scaled up.
_SMALLEST_EIGENVALUE = 1e-10
# In units of the targets' spread. An exact fit would drive the scale to 0.
_SMALLEST_SCALE = 1e-14
_FAR = 1e4
# A line search on the objective's values cannot bring the slopes far below this.
_LEAST_SLOPE = 1e-7
# L-BFGS may never finish, so it gets only this share of what the interior-point method would cost.
_FIRST_ORDER_SHARE = 0.1


@dataclass(frozen=True)
class HuberSettings:
    """The parameters of ``HuberRegressor`` that the solver reads."""

    epsilon: float
    alpha: float
    fit_intercept: bool
    tol: float
    max_iter: int


@dataclass(frozen=True)
class HuberLine:
    """A fit, in the data's units."""

    coef: FloatArray
    intercept: float
    scale: float


class _Objective:
    """The mean loss in units of the targets' spread, over whitened coefficients, offset and scale.

    In these variables every direction has about the same curvature, whatever the data's units.
    """

    def __init__(self, settings: HuberSettings, X: Matrix, y: FloatArray, weights: FloatArray):
        self._X, self._epsilon, self._fit_intercept = X, settings.epsilon, settings.fit_intercept
        self._settings, total = settings, weights.sum()
        self._shares = weights / total
        self._y_centre = self._median(y) if settings.fit_intercept else 0.0
        deviations = np.abs(y - self._y_centre)
        self._unit = self._median(deviations) or float(self._shares @ deviations) or 1.0
        self._y = (y - self._y_centre) / self._unit
        # The loss leaves out a constant for each gross outlier, which would drown the rest.
        self._far_pulls = settings.epsilon * np.sign(self._y) * (np.abs(self._y) > _FAR)
        self._alpha = settings.alpha * self._unit / total
        self._x_centre, self._scales, self._axes = self._whitening()

    def _median(self, values: FloatArray) -> float:
        return float(np.quantile(values, 0.5, weights=self._shares, method="inverted_cdf"))

    def _whitening(self) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        X, shares = self._X, self._shares
        widest = _MAX_WHITENED_SPARSE_COLUMNS if scipy.sparse.issparse(X) else _MAX_WHITENED_COLUMNS
        if X.shape[1] > widest:
            centre = (shares @ X) * self._fit_intercept
            if scipy.sparse.issparse(X):
                squares = shares @ X.power(2)
            else:
                squares = np.einsum("i,ij,ij->j", shares, X, X)
            variances = np.maximum(squares - centre**2, _SMALLEST_EIGENVALUE * squares)
            return centre, _inverse_roots(variances + self._alpha), None
        summary = summarise(X, weights=shares)
        summary = summary if self._fit_intercept else summary.about_origin()
        factor = Cholesky.nudged(summary.xx, self._alpha, _SMALLEST_EIGENVALUE)
        scales = np.where(factor.roots > 0, factor.scales, 1.0)
        return summary.x_mean, scales, factor.inverse_root() / scales[:, None]

    def _coef(self, point: FloatArray) -> FloatArray:
        return self._scales * (point[:-2] if self._axes is None else self._axes @ point[:-2])

    def _loss(
        self, coef: FloatArray, predicted: FloatArray, scale: float
    ) -> tuple[float, FloatArray, float]:
        """The objective, each row's pull on its prediction, and the slope by the scale."""
        clipped = np.clip((self._y - predicted) / scale, -self._epsilon, self._epsilon)
        pulls = self._shares * clipped
        for_scale = 1 - pulls @ clipped
        terms = (clipped - self._far_pulls) * self._y - clipped * predicted
        loss = scale * for_scale + 2 * self._shares @ terms + self._alpha * coef @ coef
        return loss, pulls, for_scale

    def __call__(self, point: FloatArray) -> tuple[float, FloatArray]:
        coef, (offset, scale) = self._coef(point), point[-2:]
        predicted = self._X @ coef + (offset - self._x_centre @ coef)
        loss, pulls, for_scale = self._loss(coef, predicted, scale)
        total_pull = pulls.sum()
        for_coef = self._alpha * coef - pulls @ self._X + total_pull * self._x_centre
        for_coef *= 2 * self._scales
        if self._axes is not None:
            for_coef = for_coef @ self._axes
        return loss, np.append(for_coef, [-2 * total_pull * self._fit_intercept, for_scale])

    def encode(self, line: HuberLine) -> FloatArray:
        """The variables that stand for a model."""
        whitened = line.coef / self._unit / self._scales
        if self._axes is not None:
            whitened = np.linalg.lstsq(self._axes, whitened)[0]
        offset = (
            line.intercept + self._x_centre @ line.coef - self._y_centre
        ) * self._fit_intercept
        return np.append(whitened, [offset / self._unit, line.scale / self._unit])

    def decode(self, point: FloatArray) -> HuberLine:
        """The model that the variables stand for."""
        coef = self._unit * self._coef(point)
        intercept = self._y_centre + self._unit * point[-2] - self._x_centre @ coef
        return HuberLine(coef, intercept, self._unit * point[-1])

    def excess(self, first: HuberLine, second: HuberLine) -> float:
        """How much higher the objective is at the first than at the second."""
        values = []
        for line in (first, second):
            coef, scale = line.coef / self._unit, line.scale / self._unit
            predicted = self._X @ coef + (line.intercept - self._y_centre) / self._unit
            values.append(self._loss(coef, predicted, scale)[0])
        return values[0] - values[1]

    def by_interior_point(
        self, centre: FloatArray, disproportion: float
    ) -> tuple[HuberLine, int, bool]:
        """As ``minimise_huber``."""
        settings, width = self._settings, len(centre)
        path = HuberPath(
            self._X - centre if centre.any() else self._X,
            self._y,
            self._shares,
            epsilon=settings.epsilon,
            alpha=self._alpha,
            fit_intercept=settings.fit_intercept,
            first_slack=max(disproportion, np.abs(self._y[self._shares > 0]).max(), 1.0),
        )
        solution = follow(path, tol=settings.tol, max_iter=settings.max_iter)
        coef, (scale, *offset) = np.split(self._unit * solution.coef[0], [width])
        line = HuberLine(coef, self._y_centre + sum(offset) - centre @ coef, scale)
        return line, solution.n_iter, solution.converged


def _inverse_roots(values: FloatArray) -> FloatArray:
    if not np.isfinite(values).all():
        raise ValueError("The squares of X or y overflow float64. Scale the data down.")
    return 1 / np.sqrt(np.where(values > 0, values, 1.0))


def _most_steps(X: Matrix, max_iter: int) -> int:
    """For L-BFGS: more than ``max_iter`` where a far dearer method would go on from there."""
    extent = Extent(X.shape[0], X.size, X.shape[0], 1, X.shape[1] + 2)
    if max_iter < PATIENCE or extent.width > MAX_FACTORISED:
        return max_iter
    affordable = _FIRST_ORDER_SHARE * interior_point_cost(extent) / (CALL_COST + pass_cost(extent))
    return max(max_iter, int(affordable))


def minimise_huber(
    X: Matrix,
    y: FloatArray,
    weights: FloatArray,
    settings: HuberSettings,
    start: HuberLine | None,
) -> tuple[HuberLine, int, bool]:
    """The fit, its steps, and whether it converged. X is float64."""
    objective, width = _Objective(settings, X, y, weights), X.shape[1]
    most_steps = _most_steps(X, settings.max_iter)
    result = scipy.optimize.minimize(
        objective,
        np.append(np.zeros(width + 1), 1.0) if start is None else objective.encode(start),
        method="L-BFGS-B",
        jac=True,
        bounds=scipy.optimize.Bounds(np.append(np.full(width + 1, -np.inf), _SMALLEST_SCALE)),
        # Outliers can make up most of the loss, so a small relative gain proves nothing.
        options={"maxiter": most_steps, "gtol": settings.tol, "ftol": 1e-14, "maxls": 50},
    )
    if not np.isfinite(result.fun):
        raise ValueError("The Huber loss overflows float64. Scale the data down.")
    line, n_iter = objective.decode(result.x), min(result.nit, settings.max_iter)
    is_out_of_steps = result.status == 1
    if is_out_of_steps and settings.max_iter < PATIENCE:
        return line, n_iter, False
    centre = np.zeros(width)
    if settings.fit_intercept and isinstance(X, np.ndarray):
        centre = robust_centre(X, weights)
    disproportion = RowFit(X, y, weights, Loss.squared_error, centre=centre).disproportion()
    is_flat = bool(np.abs(result.jac).max() <= max(settings.tol, _LEAST_SLOPE))
    if disproportion <= MAX_PROPORTION and (is_flat or width + 2 > MAX_FACTORISED):
        return line, n_iter, is_flat
    second, second_steps, converged = objective.by_interior_point(centre, disproportion)
    if objective.excess(second, line) < 0:
        return second, second_steps, converged
    return line, second_steps if converged else n_iter, converged
