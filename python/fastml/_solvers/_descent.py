"""Penalised least squares by coordinate descent, from a summary or from the columns of X."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from fastml._base.batches import batches
from fastml._base.moments import Moments, centred_products
from fastml._base.protocols import InaccurateSummaryError
from fastml._base.sparse import Csr, kernel_rows
from fastml._base.types import FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array
from fastml._core import linear
from fastml._solvers._active_set import finish_by_active_set
from fastml._solvers._cholesky import plain_square
from fastml._solvers._conjugate_gradient import inner
from fastml._solvers._penalty import Penalty
from fastml._solvers._refinement import suits_float32_products
from fastml._solvers._regression import Regression
from fastml._solvers._sparse_columns import recentred
from fastml._solvers._triangle import Triangle

# One descent reads the columns some tens of times, each entry at the cost of many products in X'X.
_PRODUCTS_PER_ENTRY = 1500
# The rounding of float32 products seldom leaves a gap above this.
_FLOAT32_FROM_TOL = 1e-5
# A close fit needs a second descent, on the summary as the first one's residuals correct it.
_FLOAT32_DESCENTS = 2
# A descent that has not converged in so many rounds has stalled, and was not merely cut short.
_STALLED_AFTER = 100
# Rounding below this share of the target's sum of squares casts no doubt on a gap.
_LEAST_DOUBT = 1e-8
_EPS = float(np.finfo(np.float64).eps)
# Rows and columns transposed at a time, which stay in cache.
_TILE = (256, 256)


@dataclass(frozen=True)
class ColumnHessian:
    """``(X - means)' diag(weights) (X - means)`` or, given ``chances``, that of the softmax."""

    columns: FloatArray | Csr  # X transposed, in float64
    weights: FloatArray
    means: FloatArray
    chances: FloatArray | None = None  # a row per class


def transposed(X: Matrix, centre: FloatArray, *, ones: bool = False) -> Matrix:
    """The columns of X as rows, less ``centre`` if dense, and then a row of ones if asked."""
    n_rows, width = X.shape
    if scipy.sparse.issparse(X):
        columns = scipy.sparse.csr_array(X.T, dtype=np.float64)
        if not ones:
            return columns
        return scipy.sparse.vstack([columns, scipy.sparse.csr_array(np.ones((1, n_rows)))], "csr")
    columns = np.empty((width + ones, n_rows))
    columns[width:] = 1
    for rows, some in itertools.product(*map(batches, X.shape, _TILE)):
        np.subtract(
            plain_array(X[rows, some].T), centre[some, None], out=columns[:width][some, rows]
        )
    return columns


@dataclass(frozen=True)
class Path:
    """Solutions along a path of penalties. Each array is indexed by target, and then by level."""

    coefs: FloatArray
    gaps: FloatArray
    rounds: IntArray


@dataclass(frozen=True)
class SquaredLoss:
    """Half the weighted sum of squared residuals, with the intercept solved for."""

    # Columns are a copy of X, so they are made for each descent and not kept.
    hessian: FloatArray | Callable[[], ColumnHessian]
    xy: FloatArray  # (features, targets)
    yy: FloatArray  # (targets,)
    weight: float
    means: tuple[FloatArray, FloatArray]
    # Factorises the rows, for when descent stalls; ``None`` if they are gone or too many.
    triangle: Callable[[], Triangle] | None = None

    @classmethod
    def of_moments(cls, summary: Moments) -> "SquaredLoss":
        """From a summary."""
        hessian, means = plain_square(summary.xx), (summary.x_mean, summary.y_mean)
        return cls(hessian, summary.xy, summary.yy, summary.weight, means)

    @classmethod
    def of_chunks(cls, summary: Moments | Triangle) -> "SquaredLoss":
        """From a merged summary. A descent that stalls on sums of products asks for a triangle."""
        if isinstance(summary, Triangle):
            R, targets = summary.R, summary.targets
            yy = (targets**2).sum(axis=0) + summary.unexplained**2
            return cls(R.T @ R, R.T @ targets, yy, summary.weight, summary.means, lambda: summary)

        def refuse() -> Triangle:
            raise InaccurateSummaryError

        return replace(cls.of_moments(summary), triangle=refuse)

    @classmethod
    def of_rows(cls, problem: Regression, n_levels: int = 1) -> "SquaredLoss":
        """From rows, in the form that is faster for a path of this length."""
        triangle = problem.triangle if problem.suits_triangle() else None
        if problem.suits_summary(_PRODUCTS_PER_ENTRY * np.sqrt(n_levels)):
            return replace(cls.of_moments(problem.moments()), triangle=triangle)
        x_mean, y_mean = problem.means()
        weights, y = problem.row_weights(), problem.y - y_mean
        X, left = problem.X, np.zeros_like(x_mean)
        if problem.is_sparse:
            X, left = recentred(X, x_mean)
        weighted = y * weights[:, None]
        if problem.is_sparse:
            xy = X.T @ weighted - np.outer(left, weighted.sum(axis=0))
        else:
            xy = centred_products(X, x_mean, weighted)

        def hessian() -> ColumnHessian:
            return ColumnHessian(kernel_rows(transposed(X, x_mean)), weights, left)

        yy = (y * weighted).sum(axis=0)
        return cls(hessian, xy, yy, weights.sum(), (x_mean, y_mean), triangle)

    @classmethod
    def of_float32_products(cls, problem: Regression, tol: float) -> "SquaredLoss | None":
        """From float32 products, where that is faster and should be good enough for ``tol``."""
        if (
            tol >= _FLOAT32_FROM_TOL
            and problem.y.shape[1] == 1
            and 1.5 * problem.X.shape[1] <= len(problem.y)
            and suits_float32_products(problem.X, 1)
            and problem.suits_summary(2 * _PRODUCTS_PER_ENTRY)
        ):
            return cls.of_moments(problem.moments(float32=True))
        return None

    def of_target(self, at: int) -> "SquaredLoss":
        """The loss of one target."""
        one, whole = replace(self, xy=self.xy[:, [at]], yy=self.yy[[at]]), self.triangle
        return one if whole is None else replace(one, triangle=lambda: whole().of_target(at))

    def descend(
        self,
        penalty: Penalty,
        levels: FloatArray | None = None,
        *,
        start: FloatArray | None = None,
        positive: bool = False,
        tol: float = 1e-4,
        max_iter: int = 1000,
    ) -> Path:
        """Minimise loss plus ``level * penalty`` for each level, each starting from the last.

        Warns unless every duality gap is at most ``tol`` times the target's sum of squares.
        """
        path = self._path(penalty, levels, start, positive, tol, max_iter)
        if not np.isfinite(path.gaps).all():
            raise ValueError("The squares of X or y overflow float64. Scale the data down.")
        tolerances = self._tolerances(tol)
        if isinstance(self.hessian, np.ndarray):
            # A gap taken from sums of products is no more certain than their rounding.
            rounding = _EPS * (np.abs(path.coefs) @ np.sqrt(np.abs(self.hessian.diagonal()))) ** 2
            is_doubtful = rounding > self._tolerances(max(tol, _LEAST_DOUBT))[:, None]
            path.gaps[is_doubtful] += rounding[is_doubtful] / self.weight
        is_open = path.gaps > tolerances[:, None] / self.weight
        if is_open.any() and self.triangle is not None and max_iter >= _STALLED_AFTER:
            triangle = self.triangle()
            for target, at in np.argwhere(is_open):
                level = 1.0 if levels is None else levels[at]
                coef = finish_by_active_set(
                    triangle.R,
                    triangle.targets[:, target],
                    Penalty(level * penalty.l1, level * penalty.l2),
                    path.coefs[target, at],
                    positive=positive,
                    max_steps=max_iter,
                )
                if coef is None:
                    break
                path.coefs[target, at], path.gaps[target, at] = coef, 0.0
        if (path.gaps > tolerances[:, None] / self.weight).any():
            warnings.warn(
                f"Objective did not converge in {max_iter} rounds: the duality gap is "
                f"{path.gaps.max() * self.weight:.3e} and the tolerance {tolerances.max():.3e}. "
                "Raise max_iter or the penalty, or scale the columns.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return path

    def descend_and_check(
        self,
        problem: Regression,
        penalty: Penalty,
        *,
        start: FloatArray | None,
        positive: bool,
        tol: float,
        max_iter: int,
    ) -> tuple[Path, tuple[FloatArray, FloatArray]] | None:
        """Descend on a float32 summary of ``problem``, and take the duality gap from its rows.

        Returns the solution and the means, or ``None`` if the summary was not accurate enough.
        """
        assert isinstance(self.hessian, np.ndarray)
        model, rounds = self, 0
        for _ in range(_FLOAT32_DESCENTS):
            found = model._path(penalty, None, start, positive, tol, max_iter - rounds)
            start, rounds = found.coefs[0], rounds + found.rounds.item()
            coef = start[0]
            loss, gradient, rise = problem.residuals(coef, self.means)
            squares = 2 * loss - self.weight * rise**2
            # The gap depends only on the loss and its gradient at coef, which this model has.
            xy = np.einsum("ij,j->i", self.hessian, coef) - gradient
            yy = squares + inner(coef, xy - gradient)
            model = replace(self, xy=xy[:, None], yy=np.array([yy]))
            checked = model._path(penalty, None, start, positive, tol, 0)
            if checked.gaps.item() * self.weight <= tol * min(squares, self.yy[0]):
                # One more round, on the corrected model, removes most of what the rounding left.
                polished = model._path(penalty, None, start, positive, tol, 1)
                best = min(polished, checked, key=lambda path: path.gaps.item())
                means = self.means[0], self.means[1] + rise
                return replace(best, rounds=np.array([[rounds]])), means
        return None

    def _tolerances(self, tol: float) -> FloatArray:
        # No gap can be told from zero below this.
        return max(tol, 1e-13) * self.yy

    def _path(
        self,
        penalty: Penalty,
        levels: FloatArray | None,
        start: FloatArray | None,
        positive: bool,
        tol: float,
        max_iter: int,
    ) -> Path:
        levels = np.ones(1) if levels is None else np.ascontiguousarray(levels, dtype=np.float64)
        starts = np.zeros(self.xy.T.shape) if start is None else np.array(start, float, order="C")
        if positive:
            starts = np.maximum(starts, 0)
        hessian = self.hessian() if callable(self.hessian) else self.hessian
        solutions = [
            linear.least_squares_path(
                hessian,
                -xy,
                yy / 2,
                first,
                penalty.l1,
                penalty.l2,
                positive,
                levels,
                goal,
                max_iter,
            )
            for xy, yy, first, goal in zip(
                self.xy.T, self.yy, starts, self._tolerances(tol), strict=True
            )
        ]
        del hessian
        coefs, gaps, rounds = (np.array(part) for part in zip(*solutions, strict=True))
        return Path(coefs.reshape(len(starts), len(levels), -1), gaps / self.weight, rounds)
