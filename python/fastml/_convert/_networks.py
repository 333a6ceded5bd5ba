"""scikit-learn's multi-layer perceptrons."""

import copy
from collections.abc import Callable
from typing import Any

from sklearn import neural_network

from fastml._base.estimator import Estimator
from fastml.neural_network import MLPClassifier, MLPRegressor

_ATTRIBUTES = (
    "classes_",
    "coefs_",
    "intercepts_",
    "n_layers_",
    "n_outputs_",
    "out_activation_",
    "n_features_in_",
    "feature_names_in_",
    "n_iter_",
    "t_",
)


def _convert(kind: type[Estimator], model: Any) -> Estimator:
    converted = kind(**model.get_params())
    for name in _ATTRIBUTES:
        if hasattr(model, name):
            setattr(converted, name, copy.deepcopy(getattr(model, name)))
    return converted


CONVERTERS: dict[type, Callable[[Any], Estimator]] = {
    neural_network.MLPClassifier: lambda model: _convert(MLPClassifier, model),
    neural_network.MLPRegressor: lambda model: _convert(MLPRegressor, model),
}
