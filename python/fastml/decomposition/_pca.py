"""Principal component analysis."""

import numbers
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._base import params
from fastml._base.blas import blas_threads_for
from fastml._base.estimator import Estimator, fit_method
from fastml._base.moments import Moments, summarise
from fastml._base.numeric.precision import fits_single
from fastml._base.numeric.projection import check_rows_to_map, project, with_fixed_signs
from fastml._base.protocols import InaccurateSummaryError
from fastml._base.random import make_generator
from fastml._base.sparse import densified
from fastml._base.types import Array, Data, FloatArray, Matrix, RandomState
from fastml._base.validation import check_features, check_fit_features, check_matrix
from fastml._solvers import Triangle, factorise, is_graded
from fastml.decomposition._dimension import most_likely_dimension
from fastml.decomposition._spectrum import (
    LEAST_SHARE,
    Centred,
    Spectrum,
    from_moments,
    from_passes,
    from_triangle,
    residual_tolerance,
)

_SPARSE_SOLVERS = ("auto", "arpack", "covariance_eigh")
# Products in float32 are trusted for variances down to this share of the largest.
_LEAST_SHARE_FLOAT32 = 1e-4
# Lanczos iteration beats sums of products when the shorter side of X is at least this long, and
# this many times the number of components.
_LANCZOS_DENSE = (2000, 50)
_LANCZOS_SPARSE = (100, 4)
# With fewer rows per column, a centred copy in float32 is smaller than sums in float64.
_NEAR_SQUARE = 3


def _float32_spectrum(X: FloatArray, count: int) -> Spectrum | None:
    """From products in float32, unless those would leave its range."""
    if len(X) >= _NEAR_SQUARE * X.shape[1]:
        return from_moments(summarise(X, float32=True), count, np.float32)
    centred = Centred.of(X, np.float32)
    with blas_threads_for(*X.shape):
        return centred.by_products(count) if fits_single(centred.total) else None


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Project rows onto the orthogonal directions along which they vary most.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        How many directions to keep: a count, enough to exceed a share of the variance, or the
        number that Minka's criterion favours. By default all.
    copy : bool, default=True
        Ignored: X is never changed.
    whiten : bool, default=False
        Scale each output to unit variance. One that has no variance is left as it is.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        ``"auto"`` chooses among the exact methods. Only ``"randomized"`` approximates.
    tol : float, default=0.0
        The tolerance of ``"arpack"``; 0 is rounding error.
    iterated_power : int or "auto", default="auto"
        The rounds of ``"randomized"``.
    n_oversamples : int, default=10
        The extra directions that ``"randomized"`` follows.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Ignored: every round is normalised.
    random_state : int, RandomState or Generator, optional
        Seeds ``"randomized"`` and ``"arpack"``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The directions, by falling variance. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        The variance along each, its share of the total, and the root of its sum of squares.
    mean_ : ndarray of shape (n_features,)
        The mean of the training rows.
    noise_variance_ : float
        The mean variance along the directions that were left out.
    n_components_, n_samples_ : int
        The numbers of directions and of training rows.

    See Also
    --------
    fastml.discriminant_analysis.LinearDiscriminantAnalysis : Finds directions that part classes.
    fastml.neural_network.Autoencoder : A compression that need not be linear.

    References
    ----------
    Minka (2000). "Automatic choice of dimensionality for PCA".

    Examples
    --------
    Two directions hold nearly all the variance of four measurements.

    >>> from sklearn.datasets import load_iris
    >>> from fastml.decomposition import PCA
    >>> X, _ = load_iris(return_X_y=True)
    >>> pca = PCA(2).fit(X)
    >>> pca.explained_variance_ratio_.round(2).tolist(), pca.transform(X).shape
    ([0.92, 0.05], (150, 2))
    """

    _rules: ClassVar[params.Rules] = {
        "n_components": params.integer(0)
        | params.fraction("()")
        | params.one_of("mle")
        | params.NONE,
        "copy": params.BOOLEAN,
        "whiten": params.BOOLEAN,
        "svd_solver": params.one_of("full", "randomized", *_SPARSE_SOLVERS),
        "tol": params.NON_NEGATIVE,
        "iterated_power": params.one_of("auto") | params.integer(0),
        "n_oversamples": params.integer(1),
        "power_iteration_normalizer": params.one_of("auto", "QR", "LU", "none"),
        "random_state": params.RANDOM_STATE,
    }

    def __init__(
        self,
        n_components: float | Literal["mle"] | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: Literal["auto", "full", "covariance_eigh", "arpack", "randomized"] = "auto",
        tol: float = 0.0,
        iterated_power: int | Literal["auto"] = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: Literal["auto", "QR", "LU", "none"] = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the principal directions.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows.
        y : ignored

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, sparse=True, check_finite=False, min_rows=2)
        is_dense = isinstance(X, np.ndarray)
        if not is_dense and self.svd_solver not in _SPARSE_SOLVERS:
            raise TypeError(
                'PCA only support sparse inputs with the "arpack" and "covariance_eigh" solvers, '
                f'while "{self.svd_solver}" was passed.'
            )
        count = self._directions_needed(*X.shape)
        if self.n_components is None and not is_dense and self.svd_solver == "auto":
            count = max(1, count - 1)
        self._keep(self._find_spectrum(X, count), count, X.dtype)
        return self

    def _summarise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Moments:
        if sample_weight is not None:
            raise ValueError("PCA takes no sample_weight.")
        return summarise(X)

    def _factorise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Triangle:
        return factorise(X)

    def _solve(self, summary: Moments | Triangle) -> None:
        if summary.n_rows < 2:
            raise ValueError(f"PCA needs at least 2 rows, and got {summary.n_rows}.")
        count = self._directions_needed(summary.n_rows, summary.n_features)
        if isinstance(summary, Triangle):
            spectrum = from_triangle(summary)
        elif not self._is_resolved(spectrum := from_moments(summary, count), count, LEAST_SHARE):
            raise InaccurateSummaryError
        self._keep(spectrum, count, np.float64)

    def _directions_needed(self, n_rows: int, n_features: int) -> int:
        wanted, solver, most = self.n_components, self.svd_solver, min(n_rows, n_features)
        is_truncated = solver in ("arpack", "randomized")
        if wanted is None:
            wanted = most - (solver == "arpack")
        if isinstance(wanted, str):
            if is_truncated:
                raise ValueError(
                    f"n_components='mle' cannot be a string with svd_solver={solver!r}"
                )
            if n_rows < n_features:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
            return most
        method = "full" if solver == "auto" else solver
        limit = f"min(n_samples, n_features)={most} with svd_solver={method!r}"
        if not is_truncated <= wanted <= most:
            raise ValueError(f"n_components={wanted} must be between {is_truncated:d} and {limit}")
        if solver == "arpack" and wanted == most:
            raise ValueError(f"n_components={wanted} must be strictly less than {limit}")
        return max(1, int(wanted)) if isinstance(wanted, numbers.Integral) else most

    def _find_spectrum(self, X: Matrix, count: int) -> Spectrum:
        is_dense, shorter = isinstance(X, np.ndarray), min(X.shape)
        if self.svd_solver == "randomized":
            rounds = self.iterated_power
            if rounds == "auto":
                rounds = 7 if 10 * count < shorter else 4
            generator, width = make_generator(self.random_state), count + self.n_oversamples
            spectrum = Centred.of(X, X.dtype).by_sketch(width, rounds, generator)
            least_share = _LEAST_SHARE_FLOAT32 if X.dtype == np.float32 else LEAST_SHARE
            if self._is_resolved(spectrum, count, least_share):
                return spectrum
        if self.svd_solver == "arpack":
            return Centred.of(X).by_lanczos(count, self.tol, make_generator(self.random_state))
        if self.svd_solver in ("auto", "randomized"):
            found = from_passes(X, count) if is_dense else None
            if found and self._is_resolved(found, count, LEAST_SHARE):
                return found
            least_side, least_ratio = _LANCZOS_DENSE if is_dense else _LANCZOS_SPARSE
            is_wide_and_sparse = not is_dense and count < shorter < X.shape[1]
            if is_wide_and_sparse or shorter >= max(least_side, least_ratio * count):
                # The result does not depend on the start, so neither should its last bits.
                # ARPACK is given the square of the tolerance.
                tol = residual_tolerance(X.dtype) ** 0.5
                return Centred.of(X).by_lanczos(count, tol, make_generator(0))
        if is_dense and self._may_use_float32(X):
            found = _float32_spectrum(X, count)
            if found and self._is_resolved(found, count, _LEAST_SHARE_FLOAT32):
                return found
        if X.shape[0] < X.shape[1]:
            return self._wide_spectrum(densified(X), count)
        return self._tall_spectrum(X, count)

    def _may_use_float32(self, X: FloatArray) -> bool:
        """Whether to try products in float32, which resolve only the large variances."""
        wanted = self.n_components
        keeps_few = isinstance(wanted, numbers.Real) and wanted < min(X.shape) / 4
        return X.dtype == np.float32 and keeps_few and self.svd_solver != "full"

    def _wide_spectrum(self, X: FloatArray, count: int) -> Spectrum:
        with blas_threads_for(*X.shape):
            centred = Centred.of(X)
            spectrum = centred.by_products(count)
            if self._is_resolved(spectrum, count, LEAST_SHARE):
                return spectrum
            return centred.by_svd()

    def _tall_spectrum(self, X: Matrix, count: int) -> Spectrum:
        moments = summarise(X)
        spectrum = from_moments(moments, count)
        if self._is_resolved(spectrum, count, LEAST_SHARE):
            return spectrum
        # Exactly dependent columns, such as one-hot ones, do not call for a factorisation.
        may_be_exact = not is_graded(moments.x_squares, 1 / LEAST_SHARE)
        with blas_threads_for(*X.shape, summarised=True):
            if self.svd_solver != "full" and may_be_exact and spectrum.spans(X):
                return replace(spectrum, rest=0.0)
            return from_triangle(factorise(X, summary=moments))

    def _is_resolved(self, spectrum: Spectrum, count: int, least_share: float) -> bool:
        return spectrum.resolves(self._count_kept(spectrum, count), least_share)

    def _count_kept(self, spectrum: Spectrum, count: int) -> int:
        if self.n_components is None:
            return count
        if isinstance(self.n_components, str):
            return most_likely_dimension(spectrum.squares, spectrum.n_rows)
        if isinstance(self.n_components, numbers.Integral):
            return int(self.n_components)
        shares = np.cumsum(spectrum.squares / (spectrum.total or 1))
        return min(count, int(np.count_nonzero(shares <= self.n_components)) + 1)

    def _keep(self, spectrum: Spectrum, count: int, dtype: Any) -> None:
        kept = self._count_kept(spectrum, count)
        squares, freedom = spectrum.squares[:kept], spectrum.n_rows - 1
        if spectrum.total / freedom > np.finfo(dtype).max:
            raise ValueError(f"The variance of X overflows {np.dtype(dtype)}. Scale the data down.")
        self.n_samples_, self.n_components_ = spectrum.n_rows, kept
        self.mean_ = spectrum.mean.astype(dtype)
        self.components_ = with_fixed_signs(spectrum.directions[:kept]).astype(dtype, order="C")
        self.explained_variance_ = (squares / freedom).astype(dtype)
        self.explained_variance_ratio_ = (squares / (spectrum.total or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(squares).astype(dtype)
        n_left = min(spectrum.n_rows, len(self.mean_)) - kept
        rest = spectrum.squares[kept:].sum() + spectrum.rest
        self.noise_variance_ = float(rest / freedom / n_left) if n_left else 0.0

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _output_units(self) -> FloatArray:
        spread = self.singular_values_ / float(np.sqrt(self.n_samples_ - 1))
        return np.where(spread > 0, spread, 1)

    def transform(self, X: Data) -> FloatArray:
        """The coordinates of each row along the components."""
        coordinates = project(check_rows_to_map(self, X), self.mean_, self.components_)
        if self.whiten:
            coordinates /= self._output_units()
        return coordinates

    def inverse_transform(self, X: Data) -> FloatArray:
        """The rows, in the original columns, that have these coordinates."""
        self._check_fitted()
        X = check_matrix(X)
        if X.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {X.shape[1]} columns, but this PCA has {self.n_components_} components."
            )
        rows: FloatArray = (X * self._output_units() if self.whiten else X) @ self.components_
        rows += self.mean_
        return rows

    def _model_variances(self) -> tuple[FloatArray, float]:
        """Those of probabilistic PCA along the components, and across them; never quite 0."""
        self._check_fitted()
        variances = self.explained_variance_.astype(np.float64)
        excess = np.maximum(variances - self.noise_variance_, 0)
        # As in scikit-learn, whitening enters the model.
        along = (excess * variances if self.whiten else excess) + self.noise_variance_
        least = (along.max(initial=self.noise_variance_) or 1) * np.finfo(np.float64).eps ** 2
        is_complete = self.n_components_ == len(self.mean_)
        across = np.inf if is_complete else max(self.noise_variance_, least)
        return np.maximum(along, least), float(across)

    def _matrix_with(self, along: FloatArray, across: float) -> FloatArray:
        matrix = self.components_.T * (along - across) @ self.components_
        matrix[np.diag_indices_from(matrix)] += across
        return np.asarray(matrix, dtype=self.components_.dtype)

    def get_covariance(self) -> FloatArray:
        """The covariance of the probabilistic model: the components, plus equal noise."""
        return self._matrix_with(self._model_variances()[0], self.noise_variance_)

    def get_precision(self) -> FloatArray:
        """The inverse of ``get_covariance()``."""
        along, across = self._model_variances()
        return self._matrix_with(1 / along, 1 / across)

    def score_samples(self, X: Data) -> FloatArray:
        """The log-density of each row under probabilistic PCA (Tipping and Bishop 1999)."""
        centred = check_features(self, X) - self.mean_
        along, across = self._model_variances()
        coordinates = centred @ self.components_.T
        cost = coordinates**2 @ (1 / along) + np.log(2 * np.pi * along).sum()
        if n_left := len(self.mean_) - self.n_components_:
            centred -= coordinates @ self.components_
            cost += np.einsum("ij,ij->i", centred, centred, dtype=np.float64) / across
            cost += n_left * np.log(2 * np.pi * across)
        return np.asarray(-cost / 2, dtype=centred.dtype)

    def score(self, X: Data, y: Data = None) -> float:
        """The mean of ``score_samples``."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = self.svd_solver in _SPARSE_SOLVERS
        return tags
