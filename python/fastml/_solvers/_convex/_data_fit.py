"""A classifier's loss on its training rows, as the solver sees it."""

import copy
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from fastml._base.numeric.precision import fits_single
from fastml._base.sparse import kernel_rows
from fastml._base.types import Array, FloatArray, IntArray, Matrix
from fastml._base.validation import require_finite
from fastml._core import lbfgs, linear, moments
from fastml._core.loss import Loss
from fastml._solvers._convex._column_sizes import cell_sizes, largest_proportion
from fastml._solvers._convex._duals import Duals, Form, SoftmaxForm
from fastml._solvers._descent import ColumnHessian, transposed


@dataclass(frozen=True)
class Extent:
    """The size of a problem, from which the solver chooses its way."""

    n_rows: int
    n_stored: int
    weight: float
    n_scores: int
    width: int  # the columns of X, and one more for an intercept

    @property
    def is_dense(self) -> bool:
        """Whether every cell is stored."""
        return self.n_stored >= self.n_rows * (self.width - 1)


@dataclass(frozen=True)
class Solution:
    """Coefficients with a row per score, and how they were reached."""

    coef: FloatArray
    n_iter: int
    converged: bool
    in_float32: bool = False  # whether the last scores were taken from rounded coefficients


class RowsWithDuals(Protocol):
    """Chunks of rows, each of which keeps its dual variables where it is held."""

    def update(self, change: Callable[["RowFit", Any], Duals]) -> None:
        """Replace each chunk's dual variables, which are None at first."""

    def ask(self, question: Callable[["RowFit", Duals], Any], merge: Callable[..., Any]) -> Any:
        """The chunks' answers, merged in pairs."""


class LocalDuals:
    """The ``RowsWithDuals`` of one chunk in memory."""

    def __init__(self, fit: "RowFit") -> None:
        self.fit = fit
        self.duals: Any = None

    def update(self, change: Callable[["RowFit", Any], Duals]) -> None:
        """See ``RowsWithDuals``."""
        self.duals = change(self.fit, self.duals)

    def ask(self, question: Callable[["RowFit", Duals], Any], merge: Callable[..., Any]) -> Any:
        """See ``RowsWithDuals``."""
        return question(self.fit, self.duals)


class DataFit(Protocol):
    """A weighted sum of losses. Coefficients have a row per score, with the intercept last.

    Every result is a sum over rows, so chunks held elsewhere can stand behind this too.
    Second derivatives are those at the coefficients last evaluated.
    """

    extent: Extent

    def evaluate(self, coef: FloatArray) -> tuple[float, FloatArray]:
        """The loss and its gradient."""

    def hessian(self, *, float32: bool = False) -> FloatArray:
        """The Hessian of the flattened coefficients, to six digits if ``float32``."""

    def hessian_times(self, vector: FloatArray, *, float32: bool = False) -> FloatArray:
        """The Hessian's product with an array shaped like the coefficients; likewise."""

    def hessian_diagonal(self) -> FloatArray:
        """Its diagonal, shaped like the coefficients."""

    def hessian_block(self, scores: slice) -> FloatArray:
        """An estimate of the mean of its diagonal blocks for these scores."""

    def hessian_by_columns(self) -> FloatArray | ColumnHessian:
        """The Hessian in any form that coordinate descent takes, when it is too large to form."""

    def disproportion(self) -> float:
        """The largest ratio of a column's root mean square about the centre to its usual spread.

        It is near 1, unless a few cells are huge or a column that is far from 0 has no centre.
        """

    def with_duals(self) -> RowsWithDuals:
        """The same rows, for the interior-point method."""


class RowFit:
    """The ``DataFit`` of rows in memory. Scores are ``(X - centre) @ w + b``.

    Sparse X takes no centre. With one score, labels are 1 for the positive class and else 0.
    """

    def __init__(
        self,
        X: Matrix,
        labels: Array,
        weights: FloatArray,
        loss: Loss,
        *,
        n_scores: int = 1,
        fit_intercept: bool = True,
        centre: FloatArray | None = None,
    ) -> None:
        self.extent = Extent(
            X.shape[0], X.size, float(weights.sum()), n_scores, X.shape[1] + bool(fit_intercept)
        )
        self._X, self._rows, self._loss = X, kernel_rows(X), loss
        self._weights, self._centre = weights, np.zeros(X.shape[1]) if centre is None else centre
        self._columns: Matrix = None
        # A row's Hessian is its curvature, times that of the softmax if there are probabilities.
        self._probabilities: FloatArray | None = None
        if loss is Loss.softmax:
            self._labels: Array = labels.astype(np.int32, copy=False)
            self._curvature, self._probabilities = weights, np.empty((X.shape[0], n_scores))
        else:
            self._labels, self._curvature = labels.astype(np.float64), np.empty(X.shape[0])

    def evaluate(self, coef: FloatArray) -> tuple[float, FloatArray]:
        """See ``DataFit``."""
        rows = self._rows, self._centre, coef
        if self._probabilities is None:
            return linear.pointwise_loss_and_gradient(
                *rows, self._loss, self._labels, self._weights, self._curvature
            )
        return linear.softmax_loss_and_gradient(
            *rows, self._labels, self._weights, self._probabilities
        )

    def start_lbfgs(self, coef: FloatArray, ridge: FloatArray, **goal: float) -> lbfgs.Solver:
        """A solver that moves ``coef``, and evaluates the loss there."""
        derivatives = self._curvature if self._probabilities is None else self._probabilities
        rows = self._rows, self._centre, self._loss
        return lbfgs.Solver(*rows, self._labels, self._weights, derivatives, coef, ridge, **goal)

    def hessian_times(self, vector: FloatArray, *, float32: bool = False) -> FloatArray:
        """See ``DataFit``."""
        arguments = self._rows, self._centre, vector, self._curvature, self._probabilities
        is_dense_float32 = isinstance(self._X, np.ndarray) and self._X.dtype == np.float32
        if float32 and is_dense_float32 and self._loss is Loss.softmax:
            product = linear.hessian_times_float32(*arguments)
            if fits_single(np.abs(product[product != 0])) and product.any():
                return product
        return linear.hessian_times(*arguments)

    def hessian_diagonal(self) -> FloatArray:
        """See ``DataFit``."""
        zeros = np.zeros((self.extent.n_scores, self.extent.width))
        return linear.hessian_diagonal(
            self._rows, self._centre, zeros, self._curvature, self._probabilities
        )

    def hessian(self, *, float32: bool = False) -> FloatArray:
        """See ``DataFit``."""
        n_scores, width = self.extent.n_scores, self.extent.width
        if self._probabilities is None:
            return self._products(self._curvature, float32=float32)
        weighted = self._probabilities.T * self._curvature
        # diag(p) - pp' is the sum over pairs of classes of p[k] p[l] (e[k] - e[l]) (e[k] - e[l])'.
        hessian = np.zeros((n_scores, width, n_scores, width))
        for first, second in itertools.combinations(range(n_scores), 2):
            block = self._products(
                weighted[first] * self._probabilities[:, second], float32=float32
            )
            hessian[first, :, first] += block
            hessian[second, :, second] += block
            hessian[first, :, second] = hessian[second, :, first] = -block
        return hessian.reshape(n_scores * width, -1)

    def hessian_block(self, scores: slice) -> FloatArray:
        """See ``DataFit``."""
        weights = self._curvature.copy()
        if self._probabilities is not None:
            chosen = self._probabilities[:, scores]
            weights *= (chosen * (1 - chosen)).mean(axis=1)
        # Rows with little curvature are subsampled; each kept row carries the weight of the
        # skipped ones.
        light = weights < (unit := weights.mean())
        weights[light] = unit * np.diff(np.floor(np.cumsum(weights[light]) / unit), prepend=0)
        return self._products(weights, float32=True)

    def hessian_by_columns(self) -> ColumnHessian:
        """See ``DataFit``."""
        means = np.zeros(self.extent.width)
        by_class = None if self._probabilities is None else self._probabilities.T.copy()
        return ColumnHessian(kernel_rows(self._transposed()), self._curvature, means, by_class)

    def _transposed(self) -> Matrix:
        if self._columns is None:
            ones = self.extent.width > self._X.shape[1]
            self._columns = transposed(self._X, self._centre, ones=ones)
        return self._columns

    def row_products(self, weights: FloatArray) -> FloatArray:
        """``X diag(weights) X'``, with an intercept's column of ones."""
        columns, n_rows = self._transposed(), self.extent.n_rows
        if not isinstance(columns, np.ndarray):
            return np.asarray((columns.T @ columns.multiply(weights[:, None]).tocsr()).toarray())
        no_targets, origin = np.empty((len(weights), 0)), np.zeros(n_rows)
        _, sums = moments.sum_products(columns, no_targets, weights, None, origin, float32=False)
        return sums[:n_rows, :n_rows]

    def disproportion(self) -> float:
        """See ``DataFit``."""
        if not self.extent.weight:
            return 0.0
        zeros, shares = np.zeros((1, len(self._centre))), self._weights / self.extent.weight
        squares = linear.hessian_diagonal(self._rows, self._centre, zeros, shares, None)[0]
        if not np.isfinite(squares).all():
            raise ValueError("The squares of X overflow float64. Scale the data down.")
        return largest_proportion(self._X, self._weights, np.sqrt(squares))

    def cell_sizes(self) -> FloatArray:
        """The usual size of the cells that each coefficient multiplies; 0 for an intercept."""
        return np.append(cell_sizes(self._X, self._weights), 0)[: self.extent.width]

    def with_duals(self) -> LocalDuals:
        """See ``DataFit``."""
        return LocalDuals(self)

    def of_rows(self, rows: IntArray) -> "RowFit":
        """The same loss on some of the rows."""
        return RowFit(
            self._X.take(rows, axis=0) if isinstance(self._X, np.ndarray) else self._X[rows],
            self._labels[rows],
            self._weights[rows],
            self._loss,
            n_scores=self.extent.n_scores,
            fit_intercept=self.extent.width > self._X.shape[1],
            centre=self._centre,
        )

    def of_columns(self, columns: IntArray) -> Self:
        """The same second derivatives for some ascending columns, among them any intercept's."""
        fit, kept = copy.copy(self), columns[columns < self._X.shape[1]]
        fit._X = self._X.take(kept, axis=1) if isinstance(self._X, np.ndarray) else self._X[:, kept]
        fit._rows, fit._centre, fit._columns = kernel_rows(fit._X), self._centre[kept], None
        fit.extent = replace(self.extent, n_stored=fit._X.size, width=len(columns))
        return fit

    def require_finite(self) -> None:
        """Raise ``ValueError`` for a NaN or an infinity in X."""
        require_finite(self._X)

    def with_curvature(self, curvature: FloatArray, probabilities: FloatArray | None) -> Self:
        """The same rows with other second derivatives."""
        fit = copy.copy(self)
        fit._curvature, fit._probabilities = curvature, probabilities
        return fit

    def dual_form(self) -> Form:
        """The loss as a maximum over dual variables."""
        if self._loss is Loss.softmax:
            return SoftmaxForm.of(self._labels, self._weights, self.extent.n_scores)
        against = 1 - 2 * self._labels
        if self._loss is Loss.squared_hinge:
            return Form(self._weights, against[None], offsets=1.0, quadratic=0.5)
        directions = np.stack([against, np.zeros_like(against)])
        if self._loss is Loss.hinge:
            return Form(self._weights, directions, offsets=np.array([[1.0], [0.0]]))
        return Form(self._weights, directions, has_entropy=True)

    @functools.cached_property
    def _centred(self) -> Matrix:
        return self._X - self._centre if self._centre.any() else self._X.astype(float, copy=False)

    def scores(self, coef: FloatArray) -> FloatArray:
        """With a row per score."""
        n_features = len(self._centre)
        intercepts = coef[:, n_features:].sum(axis=1, keepdims=True)
        return np.ascontiguousarray(coef[:, :n_features] @ self._centred.T + intercepts)

    def combine(self, gradients: FloatArray) -> FloatArray:
        """The gradient by the coefficients, from that by each row's scores."""
        sums = np.column_stack([gradients @ self._centred, gradients.sum(axis=1)])
        return sums[:, : self.extent.width]

    def _products(self, weights: FloatArray, *, float32: bool = False) -> FloatArray:
        no_targets, width = np.empty((len(weights), 0)), self.extent.width
        weights = np.ascontiguousarray(weights)
        _, sums = moments.sum_products(self._rows, no_targets, weights, None, self._centre, float32)
        if float32 and not fits_single(sums.diagonal()[sums.any(axis=0)]):
            return self._products(weights)
        return np.ascontiguousarray(sums[:width, :width])
