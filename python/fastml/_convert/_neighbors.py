"""scikit-learn's fitted neighbour models, as ours.

They offer their training rows under no public name, so ``_fit_X`` and ``_y`` are read.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import sklearn.neighbors

from fastml import neighbors
from fastml._base.estimator import Estimator

_Model = TypeVar("_Model", bound=Estimator)


def _with_names(converted: _Model, model: Any) -> _Model:
    if hasattr(model, "feature_names_in_"):
        converted.feature_names_in_ = model.feature_names_in_.copy()
    return converted


def _refitted(ours: type[Estimator], model: Any, y: Any = None) -> Estimator:
    converted: Estimator = ours(**model.get_params(deep=False)).fit(model._fit_X.copy(), y)
    return _with_names(converted, model)


def _nearest_neighbors(model: Any) -> Estimator:
    return _refitted(neighbors.NearestNeighbors, model)


def _classifier(model: Any) -> Estimator:
    converted = _refitted(neighbors.KNeighborsClassifier, model, model._y)
    classes = model.classes_
    converted.classes_ = [c.copy() for c in classes] if model.outputs_2d_ else classes.copy()
    return converted


def _regressor(model: Any) -> Estimator:
    return _refitted(neighbors.KNeighborsRegressor, model, model._y.copy())


def _kernel_density(model: Any) -> Estimator:
    tree = model.tree_
    weights = None if tree.sample_weight is None else np.asarray(tree.sample_weight)
    converted = neighbors.KernelDensity(**model.get_params())
    return _with_names(converted.fit(np.array(tree.data), sample_weight=weights), model)


CONVERTERS: dict[type, Callable[[Any], Estimator]] = {
    sklearn.neighbors.NearestNeighbors: _nearest_neighbors,
    sklearn.neighbors.KNeighborsClassifier: _classifier,
    sklearn.neighbors.KNeighborsRegressor: _regressor,
    sklearn.neighbors.KernelDensity: _kernel_density,
}
