"""Conversion of a model whose fitted attributes mean the same in both libraries."""

import copy
import inspect
from typing import Any, TypeVar

from fastml._base.estimator import Estimator

_Model = TypeVar("_Model", bound=Estimator)


def with_same_state(kind: type[_Model], model: Any) -> _Model:
    """A ``kind`` with copies of the model's parameters and public fitted attributes."""
    known = inspect.signature(kind).parameters
    options = {name: value for name, value in model.get_params(deep=False).items() if name in known}
    ours = kind(**copy.deepcopy(options))
    for name, value in vars(model).items():
        if name.endswith("_") and not name.startswith("_"):
            setattr(ours, name, copy.deepcopy(value))
    return ours
