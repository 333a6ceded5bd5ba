"""Which estimators can be fitted over chunks, and by what."""

from collections.abc import Callable
from typing import Any, TypeVar

from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastml import linear_model, naive_bayes, neighbors
from fastml._base.estimator import Estimator
from fastml._base.types import Data
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.distributed._boosters import fit_booster
from fastml.distributed._dataset import Dataset
from fastml.distributed._forests import fit_forest
from fastml.distributed._kmeans import fit_kmeans
from fastml.distributed._logistic import fit_logistic
from fastml.distributed._neighbors import fit_neighbors
from fastml.distributed._partitions import check_collection
from fastml.distributed._row_order import warn_of_lost_order
from fastml.distributed._summarised import fit_least_squares, fit_summarised
from fastml.distributed._trim import fit_trim
from fastml.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.poisoning import TRIMRegressor

_Model = TypeVar("_Model", bound=Estimator)

# By exact class, because a subclass may fit in a way of its own.
_FITS: dict[type, Callable[[Any, Dataset], None]] = {
    linear_model.LinearRegression: fit_least_squares,
    linear_model.Ridge: fit_least_squares,
    linear_model.Lasso: fit_least_squares,
    linear_model.ElasticNet: fit_least_squares,
    linear_model.RidgeClassifier: fit_summarised,
    linear_model.LogisticRegression: fit_logistic,
    LinearDiscriminantAnalysis: fit_summarised,
    naive_bayes.GaussianNB: fit_summarised,
    naive_bayes.MultinomialNB: fit_summarised,
    naive_bayes.BernoulliNB: fit_summarised,
    naive_bayes.CategoricalNB: fit_summarised,
    naive_bayes.MixedNB: fit_summarised,
    PCA: fit_summarised,
    KMeans: fit_kmeans,
    TRIMRegressor: fit_trim,
    neighbors.KNeighborsClassifier: fit_neighbors,
    neighbors.KNeighborsRegressor: fit_neighbors,
    neighbors.NearestNeighbors: fit_neighbors,
    RandomForestClassifier: fit_forest,
    RandomForestRegressor: fit_forest,
    ExtraTreesClassifier: fit_forest,
    ExtraTreesRegressor: fit_forest,
    HistGradientBoostingClassifier: fit_booster,
    HistGradientBoostingRegressor: fit_booster,
}
_TAKE_TABLES = (
    naive_bayes.MixedNB,
    *(kind for kind in _FITS if _FITS[kind] in (fit_forest, fit_booster)),
)
_PER_ROW_RESULTS: dict[type, str] = {
    KMeans: "labels_",
    TRIMRegressor: "inlier_mask_ and outlier_scores_",
    neighbors.NearestNeighbors: "the indices of neighbours",
}


def fit(estimator: _Model, X: Data, y: Data = None, *, sample_weight: Data = None) -> _Model:
    """Fit an estimator on rows that stay on Dask's workers.

    The current ``dask.distributed.Client`` does the work or, without one, Dask's local threads.

    Parameters
    ----------
    estimator : estimator
        A fastml least-squares, ridge, lasso, elastic net, logistic, LDA, naive Bayes, PCA, k-means,
        TRIM regression, nearest-neighbour, forest or histogram boosting estimator.
    X : dask.array.Array or dask.dataframe.DataFrame of shape (n_samples, n_features)
        Training rows. Each pass reads them again, so persist them if they fit in the cluster.
    y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_targets), optional
        Targets: columns of the frame that X comes from, or else matched to X by position and
        chunked in any way. A classifier takes one column.
    sample_weight : Dask collection or array-like of shape (n_samples,), optional
        For estimators whose own ``fit`` takes it.

    Returns
    -------
    estimator
        The one given, now fitted. If the fit fails, it is unchanged.

    Raises
    ------
    TypeError
        For any other estimator, with the list of those supported.
    ValueError
        If the rows cannot be shown to match, as for arrays made one by one from a merged frame.

    See Also
    --------
    predict : Applies the fitted model to such rows.

    Examples
    --------
    The rows are in four chunks, which are never gathered in one place.

    >>> import dask.array as da
    >>> from fastml import distributed
    >>> from fastml.linear_model import LinearRegression
    >>> X = da.random.default_rng(0).normal(size=(4000, 2), chunks=(1000, 2))
    >>> model = distributed.fit(LinearRegression(), X, 3 * X[:, 0] - X[:, 1])
    >>> model.coef_.round(2).tolist()
    [3.0, -1.0]
    """
    kind = type(estimator)
    if kind not in _FITS:
        raise TypeError(
            f"{kind.__module__}.{kind.__name__} cannot be fitted over chunks. These fastml "
            f"estimators can: {', '.join(sorted(known.__name__ for known in _FITS))}."
        )
    estimator._check_params()
    check_collection(X)
    if not get_tags(estimator).target_tags.required:
        y = None
    elif y is None:
        raise ValueError(f"{kind.__name__} requires y to be passed, but the target y is None.")
    if sample_weight is not None and not has_fit_parameter(estimator, "sample_weight"):
        raise TypeError(f"{kind.__name__} takes no sample_weight.")

    model = clone(estimator)
    resumes = getattr(estimator, "warm_start", False)
    vars(model).update(vars(estimator) if resumes else estimator.get_params(deep=False))
    data = Dataset(model, X, y, sample_weight, takes_tables=kind in _TAKE_TABLES)
    _FITS[kind](model, data)
    if kind in _PER_ROW_RESULTS and not data.has_fixed_order:
        warn_of_lost_order(_PER_ROW_RESULTS[kind], stacklevel=2)
    estimator.__dict__ = model.__dict__
    return estimator
