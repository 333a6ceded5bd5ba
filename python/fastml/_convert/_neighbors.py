"""scikit-learn's fitted neighbour models, as ours.

They offer their training rows under no public name, so ``_fit_X`` and ``_y`` are read.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.neighbors

from fastml import neighbors
from fastml._base.estimator import Estimator
from fastml._convert._state import with_attributes

_NAMES = ("feature_names_in_",)


def _refitted(ours: type[Estimator], model: Any, y: Any = None) -> Estimator:
    converted: Estimator = ours(**model.get_params(deep=False)).fit(model._fit_X.copy(), y)
    return with_attributes(converted, model, _NAMES)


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
    converted.fit(np.array(tree.data), sample_weight=weights)
    return with_attributes(converted, model, _NAMES)


CONVERTERS: dict[type, Callable[[Any], Estimator]] = {
    sklearn.neighbors.NearestNeighbors: _nearest_neighbors,
    sklearn.neighbors.KNeighborsClassifier: _classifier,
    sklearn.neighbors.KNeighborsRegressor: _regressor,
    sklearn.neighbors.KernelDensity: _kernel_density,
}
