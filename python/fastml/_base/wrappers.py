"""What estimators share that train a clone of another, and keep it as ``estimator_``."""

from collections.abc import Callable
from typing import Any

from fastml._base.estimator import Estimator


def inner_has(parameter: str, method: str) -> Callable[[Any], bool]:
    """For ``available_if``: whether ``estimator_`` or, before a fit, the parameter has a method."""
    return lambda self: hasattr(getattr(self, "estimator_", getattr(self, parameter)), method)


def keep_inner(wrapper: Estimator, fitted: Any) -> None:
    """Set ``estimator_``, and show its classes and columns as the wrapper's own."""
    wrapper.estimator_ = fitted
    for name in ("classes_", "n_features_in_", "feature_names_in_"):
        wrapper.__dict__.pop(name, None)
        if hasattr(fitted, name):
            setattr(wrapper, name, getattr(fitted, name))
