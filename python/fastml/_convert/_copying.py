"""Parameters and fitted attributes that mean the same in both libraries."""

import copy
import functools
import inspect
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from fastml._base.estimator import Estimator

_Model = TypeVar("_Model", bound=Estimator)


def defaults_of(kind: type) -> Mapping[str, Any]:
    """Each parameter's default. Reading a signature takes as long as a small fit."""
    return _defaults_of(kind)


@functools.lru_cache(maxsize=256)
def _defaults_of(kind: type) -> Mapping[str, Any]:
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def parameters_of(model: Any) -> dict[str, Any]:
    """A quick ``get_params(deep=False)``, for scikit-learn's and fastml's own classes."""
    return {name: getattr(model, name) for name in defaults_of(type(model))}


def with_same_parameters(kind: type[_Model], model: Any, **replaced: Any) -> _Model:
    """An unfitted ``kind`` with the model's parameters. Warns of any that it cannot take."""
    given, known = model.get_params(deep=False), defaults_of(kind)
    if lost := [f"{name}={value!r}" for name, value in given.items() if name not in known]:
        warnings.warn(
            f"fastml's {kind.__name__} does not know {', '.join(lost)}, so the converted model "
            "goes without. Refits will ignore it, as will predictions if it acts on them.",
            stacklevel=2,
        )
    kept = {name: value for name, value in given.items() if name in known and name not in replaced}
    return kind(**copy.deepcopy(kept), **replaced)


def with_same_state(kind: type[_Model], model: Any, **replaced: Any) -> _Model:
    """A ``kind`` with copies of the model's parameters and public fitted attributes."""
    ours = with_same_parameters(kind, model, **replaced)
    return with_attributes(ours, model, fitted_names(model))


def fitted_names(model: Any) -> list[str]:
    """The model's public fitted attributes."""
    return [name for name in vars(model) if name.endswith("_") and not name.startswith("_")]


def with_attributes(ours: _Model, model: Any, names: Iterable[str]) -> _Model:
    """``ours``, given a copy of each of these attributes that the model has."""
    for name in names:
        if hasattr(model, name):
            setattr(ours, name, copy.deepcopy(getattr(model, name)))
    return ours
