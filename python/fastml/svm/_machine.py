"""What the kernel classifier and the kernel regressor share."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.utils import Tags

from fastml._base import caution, params
from fastml._base.estimator import Estimator
from fastml._base.memory import memory_limit
from fastml._base.numeric.projection import linear_map
from fastml._base.rows import count_rows
from fastml._base.sparse import csr_type, engine_rows, to_dense
from fastml._base.types import Data, FloatArray, IntArray, Matrix
from fastml._base.validation import check_features, check_fit_features, check_matrix
from fastml._pairwise import Kernel, resolve_gamma, symmetric_part
from fastml.svm._expansion import Expansion, row_chunks
from fastml.svm._training import Machines, Training

# Of the memory that the process may use; several fits may run side by side.
_AUTO_CACHE_SHARE = 1 / 16
# Without max_iter, a hopeless problem still ends: after this many steps, and more for each row.
_STEP_LIMIT, _STEP_LIMIT_PER_ROW = 100_000_000, 1_000
# The share of tol that float32 products may spend.
_ROUNDING_SHARE = 0.1
# Rows that lie this many times their spread from the origin are centred for a linear kernel.
_FAR_FROM_ORIGIN = 100
_SPREAD_SAMPLE = 64
# Sparse rows are trained on as dense ones if those have at most this many values.
_SMALL_MATRIX = 1 << 17


def _solver_rows(X: Matrix) -> Matrix:
    """Dense rows where they take little more room, since they are faster."""
    return to_dense(X) if X.shape[0] * X.shape[1] <= max(_SMALL_MATRIX, 2 * X.size) else X


class KernelMachine(Estimator):
    """A model whose decisions are weighted sums of a kernel over support vectors."""

    _stored: ClassVar = {"_coef": "coef", "_kernel": "kernel", "_training_rows": "training_rows"}
    _rules: ClassVar[params.Rules] = {
        "C": params.real(0.0, ends="(]"),
        "kernel": params.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
        | params.CALLABLE,
        "degree": params.integer(0),
        "gamma": params.one_of("scale", "auto") | params.NON_NEGATIVE,
        "coef0": params.real(),
        "shrinking": params.BOOLEAN,
        "tol": params.POSITIVE,
        "cache_size": params.POSITIVE | params.one_of("auto"),
        "verbose": params.VERBOSE,
        "max_iter": params.integer(-1),
    }

    C: float
    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: str | float
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float | str
    verbose: int
    max_iter: int

    # None if the kernel is precomputed or a callable.
    _kernel: Kernel | None
    # The weights of a linear kernel, and the rows that a callable kernel was trained on.
    _coef: Matrix | None
    _training_rows: Data | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def coef_(self) -> Matrix:
        """The weights of the columns, one row for each machine; for the linear kernel only."""
        self._check_fitted()
        if self._coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._coef.copy()
        (coef.data if scipy.sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _adopt(self, kernel: Kernel | None, coef: Matrix | None) -> None:
        """Complete a model whose public attributes were fitted elsewhere. ``coef`` is ``coef_``."""
        self._kernel, self._coef, self._training_rows = kernel, coef, None

    def _check_training_rows(self, X: Data) -> Matrix:
        """The checked rows or, if the user supplies the kernel, its matrix. Settles the kernel."""
        self._kernel = self._training_rows = None
        if callable(self.kernel):
            for stale in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(stale, None)
            self._training_rows = X
            self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
            return self._call_kernel(X)
        if self.kernel == "precomputed" and scipy.sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
        X = check_fit_features(self, X, sparse=True)
        self.shape_fit_ = X.shape
        if self.kernel != "precomputed":
            gamma = 0.0 if self.kernel == "linear" else resolve_gamma(self.gamma, _solver_rows(X))
            self._kernel = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))
        elif X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return X

    def _check_rows(self, X: Data) -> Matrix:
        """The checked rows to predict for, or their kernel with all training rows."""
        self._check_fitted()
        if self._training_rows is not None:
            return self._call_kernel(X)
        return check_features(self, X, sparse=self._kernel is not None)

    def _call_kernel(self, X: Data) -> Matrix:
        if not callable(self.kernel):
            raise ValueError("This model was fitted with a callable kernel. Call 'fit' again.")
        values = check_matrix(to_dense(self.kernel(X, self._training_rows)), "kernel(X, Y)")
        expected = (count_rows(X), self.shape_fit_[0])
        if values.shape != expected:
            raise ValueError(
                f"kernel(X, Y) must return one value for each pair of rows, shape {expected}, "
                f"not {values.shape}."
            )
        return values

    def _origin(self, X: Matrix) -> FloatArray | None:
        """A point to centre the rows on. That changes only the intercept of a linear machine."""
        if self.kernel != "linear" or not isinstance(X, np.ndarray):
            return None
        sample = X[:: len(X) // _SPREAD_SAMPLE + 1]
        low, high = sample.min(axis=0).astype(np.float64), sample.max(axis=0).astype(np.float64)
        origin: FloatArray = low / 2 + high / 2
        return origin if np.abs(origin).max() / _FAR_FROM_ORIGIN > (high - origin).max() else None

    def _training(self, X: Matrix, weights: FloatArray | None) -> Training:
        """The solver's input, for rows that ``_check_training_rows`` has returned."""
        X = symmetric_part(X) if self._kernel is None else _solver_rows(X)
        n_rows = X.shape[0]
        if weights is None:
            costs = np.full(n_rows, float(self.C))
        else:
            costs = np.multiply(weights, float(self.C), out=np.zeros(n_rows), where=weights > 0)
        kernel = self._kernel
        float32 = kernel is not None and kernel.allows_float32(
            X, costs.max(), _ROUNDING_SHARE * self.tol
        )
        origin = self._origin(X)
        step_limit = _STEP_LIMIT + _STEP_LIMIT_PER_ROW * n_rows
        cache = self.cache_size
        return Training(
            X=engine_rows(X if origin is None else X - origin),
            formula=None if kernel is None else kernel.formula,
            float32_products=float32,
            costs=costs,
            tolerance=float(self.tol),
            max_steps=step_limit if self.max_iter == -1 else int(self.max_iter),
            shrinking=bool(self.shrinking),
            cache_bytes=(
                memory_limit() * _AUTO_CACHE_SHARE if isinstance(cache, str) else cache * 2.0**20
            ),
        )

    def _keep(self, X: Matrix, machines: Machines, sign: float = 1.0) -> None:
        """Set the fitted attributes. ``sign`` turns all decisions round."""
        self.support_: IntArray = machines.support.astype(np.int32)
        self.n_support_: IntArray = machines.n_support.astype(np.int32)
        self.support_vectors_: Matrix = (
            np.empty((0, 0)) if self._kernel is None else X[self.support_]
        )
        self.dual_coef_: Matrix = sign * machines.coefficients
        self.intercept_: FloatArray = sign * machines.intercepts
        self.fit_status_ = int(not machines.converged)
        self._coef = None
        if self.kernel == "linear":
            self._keep_weights(_solver_rows(X))
        if scipy.sparse.issparse(X):
            self.support_vectors_ = csr_type()(self.support_vectors_)
            self.dual_coef_ = csr_type()(self.dual_coef_)
            self._coef = None if self._coef is None else csr_type()(self._coef)

    def _keep_weights(self, X: Matrix) -> None:
        """Collapse the support vectors of a linear kernel, and undo any centring."""
        if scipy.sparse.issparse(X):
            self._coef = self._expansion().by_machine() @ self.support_vectors_
        elif (origin := self._origin(X)) is not None:
            self._coef = self._expansion().combine(X[self.support_] - origin)
            self.intercept_ -= self._coef @ origin
        else:
            self._coef = self._expansion().combine(X[self.support_])

    def _expansion(self) -> Expansion:
        return Expansion(np.ascontiguousarray(to_dense(self.dual_coef_)), self.n_support_)

    def _decisions(self, X: Matrix) -> FloatArray:
        """One column for each machine, with the signs of ``dual_coef_``, for checked rows."""
        if isinstance(self._coef, np.ndarray):
            sums = linear_map(X, self._coef)[0]
        elif self._coef is not None:
            sums = to_dense(X @ self._coef.T)
        elif self._kernel is not None:
            sums = self._expansion().kernel_sums(self._kernel, self.support_vectors_, X)
        else:
            combine = self._expansion().combine
            chunks = row_chunks(len(X), len(self.support_))
            sums = np.vstack([combine(X[rows][:, self.support_].T).T for rows in chunks])
        decisions: FloatArray = np.ascontiguousarray(sums + self.intercept_)
        if not np.isfinite(decisions).all():
            raise ValueError(
                "Kernel values of X overflow. Scale its columns as those of the training rows."
            )
        return decisions

    def _decision_gradient(self, X: FloatArray, weights: FloatArray) -> FloatArray:
        """The gradient at X of ``sum(weights * self._decisions(X))``."""
        if self._coef is not None:
            return np.asarray(weights @ self._coef)
        vectors = to_dense(self.support_vectors_)
        return self._expansion().gradient(self._built_in_kernel(), vectors, X, weights)

    def _built_in_kernel(self) -> Kernel:
        """The fitted kernel, for callers that need its gradient."""
        if self._kernel is None:
            raise ValueError(
                "A precomputed or callable kernel has no gradient with respect to the rows. "
                "Use the kernel 'linear', 'poly', 'rbf' or 'sigmoid'."
            )
        return self._kernel

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.smaller_c(self.C)
