"""scikit-learn's objects, as skops archives."""

import importlib
import io
import json
import zipfile
from types import ModuleType
from typing import Any

# Beyond what skops trusts by itself: plain data, calibrators, splitters and scorers, which act on
# nothing but the arrays that they are given.
_TRUSTED = (
    "numpy.dtype",
    "sklearn.utils._bunch.Bunch",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.compose._column_transformer.make_column_selector",
)
_PACKAGES_OF_SCORES = ("sklearn.feature_selection", "sklearn.metrics", "fastml.feature_selection")


def _skops() -> ModuleType:
    try:
        return importlib.import_module("skops.io")
    except ImportError as error:
        raise ImportError(
            "Models with steps from scikit-learn need skops. Install fastml's 'skops' extra."
        ) from error


def _trusted_names() -> list[str]:
    from sklearn import model_selection

    objects = [
        kind
        for kind in vars(model_selection).values()
        if isinstance(kind, type) and hasattr(kind, "get_n_splits")
    ]
    for name in _PACKAGES_OF_SCORES:
        package = importlib.import_module(name)
        objects += [
            getattr(package, function)
            for function in package.__all__
            if function.endswith(("_classif", "_regression", "chi2", "_score", "_error", "_loss"))
        ]
    return [*_TRUSTED, *(f"{each.__module__}.{each.__name__}" for each in objects)]


def _untrusted(archive: bytes) -> tuple[list[str], list[str]]:
    """The names that skops asks about: those that we vouch for, and the rest."""
    asked = _skops().get_untrusted_types(data=archive)
    known = _trusted_names() if asked else []
    return [name for name in asked if name in known], [name for name in asked if name not in known]


def dump(value: Any, where: str) -> bytes:
    """An archive that ``load`` will accept."""
    try:
        archive: bytes = _skops().dumps(value)
    except (TypeError, AttributeError, RecursionError) as error:
        raise TypeError(f"Cannot save {where}, a {type(value).__name__}: {error}") from error
    if refused := _untrusted(archive)[1]:
        raise TypeError(
            f"Cannot save {where}, a {type(value).__name__}: it holds {', '.join(refused)}, which "
            "cannot be loaded safely. Use a built-in option in its place, or convert a "
            "scikit-learn model with fastml.from_sklearn."
        )
    return archive


def _count_values(node: Any, counts: dict[Any, int]) -> int:
    """The values in a skops schema. It writes a shared object out in full each time.

    skops reads only the first, so a stub with an earlier id could double the work at each level.
    """
    if not isinstance(node, list | dict):
        return 1
    children = node if isinstance(node, list) else node.values()
    count = 1 + sum(_count_values(child, counts) for child in children)
    key = node.get("__id__") if isinstance(node, dict) else None
    if isinstance(key, int | float | str) and counts.setdefault(key, count) != count:
        raise ValueError("a scikit-learn step describes one object in two ways")
    return count


def load(archive: bytes) -> Any:
    """The object in an archive."""
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        if sum(member.file_size for member in members.infolist()) > len(archive):
            raise ValueError("a scikit-learn step unpacks to more than its stored size")
        schema = json.loads(members.read("schema.json"))
    _count_values(schema, {})
    trusted, refused = _untrusted(archive)
    if refused:
        raise ValueError(f"a scikit-learn step holds untrusted types: {', '.join(refused)}")
    return _skops().loads(archive, trusted=trusted)
