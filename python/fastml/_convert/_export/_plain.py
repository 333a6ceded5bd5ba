"""Models whose fitted attributes are nearly all public: all but trees and their ensembles."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import LabelBinarizer

from fastml import (
    cluster,
    decomposition,
    discriminant_analysis,
    linear_model,
    neighbors,
    neural_network,
    svm,
)
from fastml._base.sparse import to_dense
from fastml._convert._errors import UnsupportedSettingError
from fastml._convert._export._twins import unfitted, with_blank_fit, with_fitted
from fastml._convert._sklearn_state import set_private
from fastml._convert._svm import SHARED_ATTRIBUTES


def export(model: Any) -> Any:
    """The counterpart with the same public attributes."""
    theirs = with_fitted(unfitted(model), model)
    if (bounds := getattr(model, "y_bounds_", None)) is None:
        return theirs
    # A private regressor clips its predictions.
    clip = functools.partial(np.clip, a_min=bounds[0], a_max=bounds[1])
    clipped = TransformedTargetRegressor(func=np.asarray, inverse_func=clip, check_inverse=False)
    clipped.fit([[0], [1]], bounds).regressor_ = theirs
    return clipped


def _refuse(model: Any, setting: str, way_round: str) -> UnsupportedSettingError:
    return UnsupportedSettingError(
        f"scikit-learn's {type(model).__name__} cannot represent {setting}. {way_round}."
    )


def _binarizer(model: Any, *, is_multilabel: bool, neg_label: int = 0) -> Any:
    labels = np.eye(len(model.classes_)) if is_multilabel else model.classes_
    return LabelBinarizer(neg_label=neg_label).fit(labels)


def _ridge_classifier(model: Any) -> Any:
    binarizer = _binarizer(model, is_multilabel=model._is_multilabel, neg_label=-1)
    return set_private(export(model), label_binarizer=binarizer)


def _network(model: Any) -> Any:
    """With what ``partial_fit`` and a warm start read."""
    theirs = export(model)
    return set_private(
        theirs,
        no_improvement_count=0,
        best_coefs=copy.deepcopy(theirs.coefs_),
        best_intercepts=copy.deepcopy(theirs.intercepts_),
    )


def _network_classifier(model: Any) -> Any:
    is_multilabel = model.out_activation_ == "logistic" and model.n_outputs_ > 1
    return set_private(
        _network(model), label_binarizer=_binarizer(model, is_multilabel=is_multilabel)
    )


def _ransac(model: Any) -> Any:
    from fastml._convert._export._api import export_unchecked

    theirs = export(model)
    theirs.estimator_ = export_unchecked(model.estimator_)
    return theirs


def _kmeans(model: Any) -> Any:
    if model.metric != "euclidean":
        raise _refuse(model, f"metric={model.metric!r}", "Put a Normalizer before a Euclidean one")
    return set_private(export(model), n_threads=1, n_features_out=len(model.cluster_centers_))


def _discriminant(model: Any) -> Any:
    theirs = export(model)
    if hasattr(model, "scalings_"):
        width = len(model.get_feature_names_out())
        set_private(theirs, max_components=width, n_features_out=width)
    return theirs


def _pca(model: Any) -> Any:
    theirs = export(model)
    if isinstance(model.n_components, str | float):
        # scikit-learn's is a NumPy integer where the fit chose it.
        theirs.n_components_ = np.intp(theirs.n_components_)
    return theirs


def _neighbours(model: Any) -> Any:
    theirs = unfitted(model).fit(
        model._training_rows().copy(), copy.copy(getattr(model, "_y", None))
    )
    return with_fitted(theirs, model, ["classes_"])


def _density(model: Any) -> Any:
    if model.metric not in ("euclidean", "l2") or model.kernel == "cosine":
        raise _refuse(
            model,
            "this density, as it normalises the cosine kernel and other metrics differently",
            "Use the Euclidean metric and another kernel",
        )
    theirs = unfitted(model).set_params(bandwidth=model.bandwidth_)
    theirs.fit(to_dense(model._fit_X).copy(), sample_weight=model._sample_weight)
    return with_fitted(theirs, model, [])


def _kernel_machine(model: Any) -> Any:
    if callable(model.kernel):
        raise _refuse(model, "a callable kernel's fit", "Use kernel='precomputed'")
    if hasattr(model, "predict_proba"):
        raise _refuse(model, "these probabilities", "Fit it without, in a CalibratedClassifierCV")
    theirs = with_blank_fit(unfitted(model), [[0], [1]], [0, 1])
    theirs = with_fitted(theirs, model, SHARED_ATTRIBUTES)
    weights = to_dense(model.dual_coef_).astype(np.float64)
    theirs.support_vectors_, theirs.dual_coef_ = model.support_vectors_.astype(np.float64), weights
    if is_sparse := scipy.sparse.issparse(model.support_vectors_):
        # LIBSVM reads the weights' data as a full matrix, so the zeros must be stored too.
        theirs.dual_coef_ = scipy.sparse.csr_array(np.ones(weights.shape))
        theirs.dual_coef_.data[:] = weights.ravel()
    # With two classes, LIBSVM's own signs are the opposite of the public ones.
    sign = -1 if len(getattr(model, "classes_", ())) == 2 else 1
    counts = model.n_support_ if hasattr(model, "classes_") else np.repeat(model.n_support_, 2)
    return set_private(
        theirs,
        sparse=is_sparse,
        gamma=0.0 if model._kernel is None else model._kernel.gamma,
        dual_coef_=sign * theirs.dual_coef_,
        intercept_=sign * theirs.intercept_,
        n_support=counts.astype(np.int32),
    )


EXPORTERS: dict[type, Callable[[Any], Any]] = {
    cluster.KMeans: _kmeans,
    decomposition.PCA: _pca,
    discriminant_analysis.LinearDiscriminantAnalysis: _discriminant,
    linear_model.RANSACRegressor: _ransac,
    linear_model.RidgeClassifier: _ridge_classifier,
    neighbors.KernelDensity: _density,
    neighbors.KNeighborsClassifier: _neighbours,
    neighbors.KNeighborsRegressor: _neighbours,
    neighbors.NearestNeighbors: _neighbours,
    neural_network.MLPClassifier: _network_classifier,
    neural_network.MLPRegressor: _network,
    svm.SVC: _kernel_machine,
    svm.SVR: _kernel_machine,
}
