"""The classes that a file may name: fastml's estimators and the frozen records that they hold.

A name is a package and a class, such as ``svm.SVC``, so modules can move within a package.
"""

import dataclasses
import functools
import importlib
import sys

from fastml._base.estimator import Estimator

# Values within values; a Pipeline around a bagged network takes about 12.
MAX_NESTING = 48
# A range takes a few bytes of a file, however long a loop over it would run.
MAX_RANGE_LENGTH = 2**20

_PACKAGES = (
    "_base",
    "cluster",
    "decomposition",
    "discriminant_analysis",
    "ensemble",
    "evasion",
    "feature_selection",
    "linear_model",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "poisoning",
    "privacy",
    "svm",
    "tree",
)


@functools.cache
def field_names(kind: type) -> tuple[str, ...] | None:
    """The fields of a frozen dataclass or named tuple, and None for other classes."""
    if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        return tuple(field.name for field in dataclasses.fields(kind) if field.init)
    return getattr(kind, "_fields", None) if issubclass(kind, tuple) else None


def _is_storable(kind: type) -> bool:
    return field_names(kind) is not None or issubclass(kind, Estimator)


def _package_of(kind: type) -> str | None:
    library, _, rest = kind.__module__.partition(".")
    package = rest.partition(".")[0]
    return package if library == "fastml" and package in _PACKAGES else None


@functools.cache
def class_named(name: str) -> type:
    """The class that a file means by ``name``."""
    package, _, class_name = name.partition(".")
    if package in _PACKAGES:
        importlib.import_module("fastml._base.table" if package == "_base" else f"fastml.{package}")
        for module_name, module in list(sys.modules.items()):
            if module_name.split(".")[:2] == ["fastml", package]:
                kind = vars(module).get(class_name)
                if isinstance(kind, type) and _package_of(kind) == package and _is_storable(kind):
                    return kind
    raise ValueError(f"{name!r} is not a class that this release of fastml knows")


def name_of(kind: type) -> str | None:
    """The name of a class in a file, or None if it cannot be in one."""
    package = _package_of(kind)
    if package is None or not _is_storable(kind):
        return None
    name = f"{package}.{kind.__name__}"
    assert class_named(name) is kind, f"two classes would both be saved as {name}"
    return name
