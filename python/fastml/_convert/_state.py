"""Conversion of a model whose fitted attributes mean the same in both libraries."""

import copy
import inspect
from collections.abc import Iterable
from typing import Any, TypeVar

from fastml._base.estimator import Estimator

_Model = TypeVar("_Model", bound=Estimator)


def with_same_state(kind: type[_Model], model: Any) -> _Model:
    """A ``kind`` with copies of the model's parameters and public fitted attributes."""
    known = inspect.signature(kind).parameters
    options = {name: value for name, value in model.get_params(deep=False).items() if name in known}
    ours = kind(**copy.deepcopy(options))
    fitted = [name for name in vars(model) if name.endswith("_") and not name.startswith("_")]
    return with_attributes(ours, model, fitted)


def with_attributes(ours: _Model, model: Any, names: Iterable[str]) -> _Model:
    """``ours``, given a copy of each of these attributes that the model has."""
    for name in names:
        if hasattr(model, name):
            setattr(ours, name, copy.deepcopy(getattr(model, name)))
    return ours
