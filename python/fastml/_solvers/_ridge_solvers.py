"""Ways to minimise ``|y - Xw|^2 + alpha |w|^2``. Each takes an alpha per target."""

import numpy as np

from fastml._base.moments import Moments, centred_products
from fastml._base.numeric.precision import fits_single
from fastml._base.types import FloatArray
from fastml._solvers._cholesky import Cholesky
from fastml._solvers._descent import SquaredLoss
from fastml._solvers._dual import (
    coef_from_dual,
    dual_targets,
    row_products,
    set_intercept_eigenvalue,
)
from fastml._solvers._least_norm import ridge_from_triangle
from fastml._solvers._penalty import Penalty
from fastml._solvers._refinement import solve_refined, suits_float32_products
from fastml._solvers._regression import Means, Regression
from fastml._solvers._sparse_ridge import ridge_by_gradients

# Beyond this condition number of the scaled system, a solution keeps fewer than about six digits.
MAX_SOLVE_CONDITION = 1e10
# Conjugate gradients read sparse rows some tens of times, at the cost of many products in X'X.
_PRODUCTS_PER_ENTRY = 1000


def _solve_shifted(
    matrix: FloatArray, targets: FloatArray, alphas: FloatArray
) -> FloatArray | None:
    """Solve ``(matrix + alpha I) w = target`` for each column; ``None`` if that is inaccurate."""
    solutions = np.empty(targets.shape)
    for alpha in set(alphas.tolist()):
        cholesky = Cholesky(matrix, alpha)
        if cholesky.condition > MAX_SOLVE_CONDITION or not cholesky.roots.all():
            return None
        solutions[:, alphas == alpha] = cholesky.solve(targets[:, alphas == alpha])
    return solutions


def _refine_on_columns(problem: Regression, alpha: float) -> tuple[FloatArray, Means] | None:
    summary = problem.moments(float32=True)
    x_mean, y_mean, weights = summary.x_mean, summary.y_mean.copy(), problem.row_weights()

    def residuals(coef: FloatArray) -> FloatArray:
        # The means too are from float32 sums, so the line is raised to balance its errors.
        if len(y_mean) == 1:
            _, gradient, rise = problem.residuals(coef[:, 0], (x_mean, y_mean))
            y_mean[:] += rise
            return np.asarray(-gradient[:, None] - alpha * coef)
        weighted = problem.errors(coef.T, (x_mean, y_mean)) * weights[:, None]
        y_mean[:] += problem.fit_intercept * weighted.sum(axis=0) / summary.weight
        return centred_products(problem.X, x_mean, weighted) - alpha * coef

    coef = solve_refined(summary.xx, alpha, summary.xy, residuals, problem.X)
    return None if coef is None else (coef.T, (x_mean, y_mean))


def _refine_on_rows(problem: Regression, alpha: float) -> tuple[FloatArray, Means] | None:
    means, roots = problem.means(), np.sqrt(problem.row_weights())[:, None]
    with np.errstate(all="ignore"):
        products = row_products(problem, means[0], float32=True)
    usual = float(products.diagonal().mean())
    if not (alpha > 0 and fits_single(usual)):
        return None
    set_intercept_eigenvalue(problem, products, usual)

    def residuals(dual: FloatArray) -> FloatArray:
        return roots * problem.errors(coef_from_dual(problem, means[0], dual), means) - alpha * dual

    dual = solve_refined(products, alpha, dual_targets(problem, means), residuals, problem.X)
    return None if dual is None else (coef_from_dual(problem, means[0], dual), means)


def ridge_from_moments(summary: Moments, alphas: FloatArray) -> FloatArray | None:
    """A row of coefficients per target, or ``None`` if the sums have lost too many digits."""
    coef = _solve_shifted(summary.xx, summary.xy, alphas)
    return None if coef is None else coef.T


def positive_ridge(
    loss: SquaredLoss, alphas: FloatArray, tol: float, max_iter: int | None
) -> FloatArray:
    """A row of non-negative coefficients per target."""
    coef = np.empty(loss.xy.T.shape)
    for at, alpha in enumerate(alphas):
        path = loss.of_target(at).descend(
            Penalty(0.0, alpha), positive=True, tol=tol**2, max_iter=max_iter or 15000
        )
        coef[at] = path.coefs[0, 0]
    return coef


def solve_ridge(
    problem: Regression, alphas: FloatArray, tol: float, max_iter: int | None
) -> tuple[FloatArray, Means, int]:
    """By the fastest accurate way: a row of coefficients per target, the means, and the steps."""
    by_columns = problem.suits_summary(_PRODUCTS_PER_ENTRY if problem.is_sparse else np.inf)
    if suits_float32_products(problem.X, len(alphas)) and (alphas == alphas[0]).all():
        refine = _refine_on_columns if by_columns else _refine_on_rows
        if found := refine(problem, float(alphas[0])):
            return *found, 1
    if by_columns:
        summary = problem.moments()
        if (coef := ridge_from_moments(summary, alphas)) is not None:
            return coef, (summary.x_mean, summary.y_mean), 1
    elif problem.is_sparse:
        means = problem.means()
        if not (problem.suits_triangle() and problem.is_badly_scaled()):
            coef, steps = ridge_by_gradients(problem, means, alphas, tol, max_iter)
            return coef, means, steps
    else:
        means = problem.means()
        targets = dual_targets(problem, means)
        with np.errstate(all="ignore"):
            dual = _solve_shifted(row_products(problem, means[0]), targets, alphas)
        if dual is not None:
            return coef_from_dual(problem, means[0], dual), means, 1
    triangle = problem.triangle()
    return ridge_from_triangle(triangle, alphas), triangle.means, 1
