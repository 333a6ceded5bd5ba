"""The k-means estimator."""

import functools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from fastml._base import params
from fastml._base.estimator import Estimator, fit_method
from fastml._base.memory import require_memory
from fastml._base.numeric.unit_rows import unit_rows
from fastml._base.random import draw_seed, make_generator
from fastml._base.sparse import to_dense
from fastml._base.types import Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.validation import (
    check_features,
    check_fit_features,
    check_matrix,
    plain_array,
    require_finite,
)
from fastml._base.weights import check_sample_weight
from fastml._kmeans import (
    Bounds,
    Chunk,
    Chunks,
    LocalChunks,
    Run,
    Spread,
    kmeans_plus_plus,
    random_rows,
    run_lloyd,
)

# Squares of values between this and its inverse, and long sums of them, fit in float64.
_LARGEST_VALUE = 1e140
# Starts that n_init="auto" makes when they are not chosen with care.
_BLIND_STARTS = 10
# A later start must win by more than rounding, or the same clusters could come back renumbered.
_REAL_GAIN = 1e-12
# Arrays as large as the centres that are alive during a round.
_CENTRE_COPIES = 4


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """K-means clustering: the result of Lloyd's algorithm, with most distances skipped.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        The first centres: chosen by greedy k-means++, drawn from the rows, given with shape
        (n_clusters, n_features), or returned by ``init(X, n_clusters, random_state)``.
    n_init : "auto" or int, default="auto"
        The number of starts, of which the one with the least inertia is kept. ``"auto"`` is 10
        for ``"random"`` or a callable, and otherwise 1.
    max_iter : int, default=300
        The most rounds of one start.
    tol : float, default=1e-4
        A start ends when the centres' squared steps sum to at most this share of the columns'
        mean variance. With 0 it ends when no centre moves.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Fixes the first centres.
    copy_x : bool, default=True
        Ignored: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Ignored: both have the same result, and the method follows the shape of the data.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With ``"cosine"`` only the direction of a row counts, and centres have length 1.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each training row's nearest centre.
    inertia_ : float
        The weighted sum of squared Euclidean distances, or of cosine distances, to those centres.
    n_iter_ : int
        The rounds that the best start took.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had them.

    See Also
    --------
    AgglomerativeClustering : Builds a hierarchy, and needs no random start.

    References
    ----------
    Arthur and Vassilvitskii (2007). "k-means++: the advantages of careful seeding".

    Examples
    --------
    >>> from fastml.cluster import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> sorted(model.cluster_centers_.tolist()), round(model.inertia_, 2)
    ([[0.0, 1.0], [10.0, 1.0]], 4.0)
    """

    _rules: ClassVar[params.Rules] = {
        "n_clusters": params.integer(1),
        "init": params.one_of("k-means++", "random") | params.CALLABLE | params.ARRAY_LIKE,
        "n_init": params.one_of("auto") | params.integer(1),
        "max_iter": params.integer(1),
        "tol": params.NON_NEGATIVE,
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
        "copy_x": params.BOOLEAN,
        "algorithm": params.one_of("lloyd", "elkan"),
        "metric": params.one_of("euclidean", "cosine"),
    }

    cluster_centers_: FloatArray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Data | Callable[..., Data] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: RandomState = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    @fit_method
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        self
        """
        cosine = self.metric == "cosine"
        X = check_fit_features(self, X, sparse=True, check_finite=cosine or issparse(X))
        width = X.shape[1]
        used = _used_columns(X) if isinstance(self.init, str) else None
        if used is not None:
            X = X[:, used]
        chunk = Chunk(X, check_sample_weight(sample_weight, X.shape[0]), cosine=cosine)
        self.labels_ = chunk.labels(self._fit_chunks(LocalChunks(chunk), X, X.shape[1] / width))
        if used is not None:
            centres = np.zeros((self.n_clusters, width), X.dtype)
            centres[:, used] = self.cluster_centers_
            self.cluster_centers_ = centres
        return self

    def predict(self, X: Data) -> IntArray:
        """The nearest centre of each row, the lowest on a tie.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to assign.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X = self._check_rows(X)
        labels, are_near = self._chunk(X).nearest(self._centres(), _LARGEST_VALUE)
        if not are_near:
            self._check_values(X)
        return labels

    def transform(self, X: Data) -> FloatArray:
        """The distance, by ``metric``, from each row to each centre.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to measure.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        chunk, centres = self._against_centres(X)
        return chunk.distances(centres)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the inertia of these rows, so that higher is better.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
        """
        chunk, centres = self._against_centres(X, sample_weight)
        return -chunk.quality(centres).inertia

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _fit_chunks(self, chunks: Chunks, X: Matrix = None, column_share: float = 1) -> FloatArray:
        """Set all fitted attributes but ``labels_`` and those of the input checks.

        Only a callable ``init`` needs X. The chunks hold ``column_share`` of the columns, and the
        others are zero. Returns the centres in the form that chunks take.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            spread = functools.reduce(Spread.merge, chunks.ask_all(Chunk.spread))
        self._check_problem(spread, sum(chunks.ask_all(Chunk.weight)))
        if spread.has_weightless:
            # A wild row that does not count must not loosen the tolerance.
            parts = filter(None, chunks.ask_all(Chunk.spread_with_weight))
            counted = functools.reduce(Spread.merge, parts)
            spread = replace(counted, is_float32=spread.is_float32, is_sparse=spread.is_sparse)
        best: Run | None = None
        starts = self._starts(chunks, spread, X)
        for _ in range(self._count_starts()):
            # Without a name here, the first centres are freed after the first round.
            run = run_lloyd(
                chunks,
                next(starts),
                spread,
                max_iter=self.max_iter,
                tol=self.tol * column_share,
                cosine=self.metric == "cosine",
                verbose=self.verbose,
            )
            if self._count_starts() > 1:
                chunks.ask_all(Chunk.forget)
            if best is None or run.quality.inertia < best.quality.inertia * (1 - _REAL_GAIN):
                best = run
        assert best is not None
        self._report(best)
        dtype = np.float32 if spread.is_float32 else np.float64
        self.cluster_centers_ = best.centres.astype(dtype, copy=False)
        self.inertia_ = best.quality.inertia
        self.n_iter_ = best.rounds
        return best.centres

    def _check_problem(self, spread: Spread, weight: float) -> None:
        if spread.count < self.n_clusters:
            raise ValueError(f"n_samples={spread.count} should be >= n_clusters={self.n_clusters}.")
        size = np.max(np.abs(spread.means) + np.sqrt(spread.squares))
        if not (size == 0 or 1 / _LARGEST_VALUE < size < _LARGEST_VALUE):
            raise ValueError(
                "The values of X are too large or too small to square: their scale must lie "
                f"between {1 / _LARGEST_VALUE:g} and {_LARGEST_VALUE:g}. Rescale X."
            )
        if weight == 0:
            raise ValueError("metric='cosine' needs a row of X that has weight and is not zero.")
        if not weight * float(size) ** 2 * len(spread.means) < np.finfo(np.float64).max / 4:
            raise ValueError("The inertia would overflow. Rescale X or sample_weight.")
        require_memory(
            8.0 * _CENTRE_COPIES * self.n_clusters * len(spread.means),
            f"KMeans with {self.n_clusters} centres of {len(spread.means)} columns",
            "Use fewer clusters or columns.",
        )

    def _count_starts(self) -> int:
        if not (isinstance(self.init, str) or callable(self.init)):
            return 1
        if self.n_init == "auto":
            return 1 if self.init == "k-means++" else _BLIND_STARTS
        return int(self.n_init)

    def _starts(self, chunks: Chunks, spread: Spread, X: Matrix) -> Iterator[FloatArray]:
        if isinstance(self.init, str):
            generator = make_generator(self.random_state)
            for _ in range(self._count_starts()):
                if self.init == "random":
                    yield random_rows(chunks, self.n_clusters, generator)
                else:
                    yield kmeans_plus_plus(chunks, self.n_clusters, len(spread.means), generator)
        elif callable(self.init):
            source: Any = self.random_state
            if isinstance(source, np.random.Generator):
                source = draw_seed(source) % 2**32
            source = check_random_state(source)
            for _ in range(self._count_starts()):
                yield self._check_centres(
                    self.init(X, self.n_clusters, random_state=source), spread
                )
        else:
            if self.n_init not in ("auto", 1):
                warnings.warn(
                    "Explicit initial center position passed: performing only one init in "
                    f"{type(self).__name__} instead of n_init={self.n_init}.",
                    RuntimeWarning,
                    stacklevel=5,
                )
            yield self._check_centres(self.init, spread)

    def _check_centres(self, given: Data, spread: Spread) -> FloatArray:
        dtype = np.float32 if spread.is_float32 else np.float64
        centres = check_matrix(given, "init", sparse=True, dtype=dtype)
        for size, expected, name in (
            (centres.shape[0], self.n_clusters, "clusters"),
            (centres.shape[1], len(spread.means), "features of the data"),
        ):
            if size != expected:
                raise ValueError(
                    f"The shape of the initial centers {centres.shape} does not match the number "
                    f"of {name} {expected}."
                )
        if self.metric == "cosine":
            centres, is_zero = unit_rows(centres)
            if is_zero.any():
                raise ValueError("With metric='cosine', no row of init may be zero.")
        return np.array(to_dense(centres), np.float64, order="C")

    def _report(self, run: Run) -> None:
        if (found := np.count_nonzero(run.quality.sizes)) < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=5,
            )
        if not run.converged:
            warnings.warn(
                f"The centres were still moving after max_iter={self.max_iter} rounds. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _check_rows(self, X: Data) -> Matrix:
        """Rows to measure. Their values are checked only if they are to be scaled to length 1."""
        self._check_fitted()
        # Rounding float64 centres to the type of float32 rows would change the answer.
        dtypes = (np.float64, self.cluster_centers_.dtype.type)
        return check_features(
            self, X, sparse=True, dtype=dtypes, check_finite=self.metric == "cosine"
        )

    def _check_values(self, X: Matrix) -> None:
        require_finite(X)
        values = X if isinstance(X, np.ndarray) else X.data
        can_overflow = values.dtype == np.float64 and values.size > 0 and self.metric != "cosine"
        if can_overflow and max(values.max(), -values.min()) > _LARGEST_VALUE:
            raise ValueError(f"X holds values beyond {_LARGEST_VALUE:g}. Rescale or clip it.")

    def _chunk(self, X: Matrix, weights: FloatArray | None = None) -> Chunk:
        return Chunk(X, weights, cosine=self.metric == "cosine", bounds=Bounds.ONE)

    def _centres(self) -> FloatArray:
        is_float32 = self.cluster_centers_.dtype == np.float32
        return plain_array(self.cluster_centers_, np.float32 if is_float32 else np.float64)

    def _against_centres(self, X: Data, sample_weight: Data = None) -> tuple[Chunk, FloatArray]:
        X = self._check_rows(X)
        self._check_values(X)
        return self._chunk(X, check_sample_weight(sample_weight, X.shape[0])), self._centres()


def _used_columns(X: Matrix) -> IntArray | None:
    """The columns in which sparse rows hold values, if they are few enough to repay a copy.

    Centres are dense, so with hashed features most of a round would go to columns of zeros.
    """
    if isinstance(X, np.ndarray) or X.nnz > 8 * X.shape[1]:
        return None
    used = np.flatnonzero(np.bincount(X.indices))
    return used if 0 < 2 * len(used) < X.shape[1] else None
