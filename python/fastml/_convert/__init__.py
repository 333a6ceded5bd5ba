"""Fitted models of other libraries, as ours.

Each module here has ``CONVERTERS``, which maps a scikit-learn class to a function. The class must
match exactly, since a subclass may predict differently.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from sklearn.utils.validation import check_is_fitted

from fastml._base.estimator import Estimator


@functools.cache
def _converters() -> dict[type, Callable[[Any], Estimator]]:
    """The converter for each scikit-learn class that has one."""
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    tables = (getattr(importlib.import_module(name), "CONVERTERS", {}) for name in modules)
    return {kind: convert for table in tables for kind, convert in table.items()}


def as_ours(estimator: Any) -> Any:
    """The converted estimator or, if its class or a setting has no counterpart, itself."""
    if (convert := _converters().get(type(estimator))) is None:
        return estimator
    try:
        return convert(estimator)
    except (TypeError, ValueError):
        return estimator


def from_sklearn(model: Any) -> Estimator:
    """Convert a fitted scikit-learn model to the fastml model that predicts the same.

    Parameters
    ----------
    model : estimator
        A fitted linear model, SVM, tree, forest, bag, AdaBoost, nearest-neighbour model, MLP,
        Gaussian naive Bayes or linear discriminant. It is left unchanged, and a fastml model is
        returned as it is.

    Returns
    -------
    estimator
        A fitted fastml estimator of the same name; extra trees become ordinary ones. Among
        equally distant neighbours it takes the first, where scikit-learn may take another.

    Raises
    ------
    TypeError
        If the class has no counterpart. The message lists those that do.
    ValueError
        If a setting cannot be carried over, such as a callable kernel.
    """
    if isinstance(model, Estimator):
        return model
    if (convert := _converters().get(type(model))) is None:
        known = ", ".join(sorted(kind.__name__ for kind in _converters()))
        raise TypeError(f"Cannot convert {type(model).__name__}. from_sklearn takes: {known}.")
    check_is_fitted(model)
    return convert(model)
