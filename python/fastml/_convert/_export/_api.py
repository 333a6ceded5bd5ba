"""Finds our estimators inside a user's model, and the exporter of each."""

import copy
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastml._base.estimator import Estimator
from fastml._base.parts import parts_of
from fastml._boosting import BoostedTrees
from fastml._convert._errors import UnknownClassError
from fastml._convert._export import _boosters, _plain, _trees
from fastml._convert._export._pipelines import give_dense_rows
from fastml._convert._export._twins import unfitted
from fastml._convert._probe import check_export
from fastml._convert._sklearn_state import warn_of_untested_version

_EXPORTERS: dict[type, Callable[[Any], Any]] = _plain.EXPORTERS | _trees.EXPORTERS


def to_sklearn(model: Any) -> Any:
    """Convert a model to plain scikit-learn, for tools that accept nothing else.

    The result's pickle loads where fastml is not installed. It predicts the same, with one limit:
    scikit-learn's trees, forests and ``GradientBoosting`` round rows to float32. Their thresholds
    are set so that decimals of up to six digits go the same way. Any other value within a part
    in 1e7 of a threshold may go to the other side.

    Parameters
    ----------
    model : estimator
        One of fastml's drop-ins; a TRIM, robust or private model; or a pipeline, search or other
        scikit-learn object that holds these. It is left unchanged.

    Returns
    -------
    estimator
        A copy with scikit-learn's classes in place of fastml's. A defence becomes the ordinary
        model of its kind, so fitting the copy again gives no defence. A pipeline's encoders give
        dense rows where scikit-learn's class takes no sparse ones.

    Raises
    ------
    TypeError
        If scikit-learn has no such model, as for a convolutional network.
    ValueError
        If it cannot represent this one. The message gives the cause and the way round.

    Warns
    -----
    UserWarning
        If the thresholds show that many rows may lie that close, as timestamps and scaled
        decimals do.

    See Also
    --------
    from_sklearn : The other direction.

    Examples
    --------
    >>> import fastml
    >>> from fastml.tree import DecisionTreeClassifier
    >>> from sklearn.tree import export_text
    >>> ours = DecisionTreeClassifier().fit([[0], [1], [2]], ["no", "no", "yes"])
    >>> export_text(fastml.to_sklearn(ours)).splitlines()[:2]
    ['|--- feature_0 <= 1.50', '|   |--- class: no']
    """
    return _copy_with(_checked, model)


def export_unchecked(model: Any) -> Any:
    """``to_sklearn`` without probe rows, as for members of a model that is checked as a whole."""
    return _copy_with(_exported, model)


def _copy_with(export: Callable[[Estimator], Any], model: Any) -> Any:
    # deepcopy takes what it finds here for copies that it has made already.
    copies: dict[int, Any] = {}
    parts = list(parts_of(model, stop_at=Estimator))
    for part in parts:
        if isinstance(part, Estimator):
            copies[id(part)] = export(part)
        elif inspect.isfunction(part):
            module = ".".join(part.__module__.split(".")[:2]).replace("fastml", "sklearn")
            copies[id(part)] = _same_function(part.__name__, module)
        for column in vars(part).get("cv_results_", {}).values():
            if isinstance(column, np.ma.MaskedArray) and column.dtype == object:
                # A masked array would copy itself without copying the candidates in it.
                copies[id(column)] = np.ma.array(
                    _copy_with(export, column.data), mask=column.mask.copy()
                )
    theirs = copy.deepcopy(model, copies)
    for part in parts:
        # A search's masked candidates were copied, and seen to, above.
        if isinstance(part, Pipeline) and id(part) in copies:
            give_dense_rows(part, copies[id(part)])
    return theirs


def _same_function(name: str, module: str) -> Any:
    """Such as the metric of a search's scorer."""
    if module == "sklearn.metrics":
        for place in (module, f"{module}.pairwise"):
            if (function := getattr(importlib.import_module(place), name, None)) is not None:
                return function
    raise UnknownClassError(f"The model holds fastml's {name}, which scikit-learn does not have.")


def _is_fitted(model: Estimator) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _checked(model: Estimator) -> Any:
    theirs = _exported(model)
    if _is_fitted(model):
        warn_of_untested_version(model)
        check_export(model, theirs)
    return theirs


def _exported(model: Estimator) -> Any:
    if not _is_fitted(model):
        return unfitted(model)
    exporter = next((_EXPORTERS[kind] for kind in type(model).__mro__ if kind in _EXPORTERS), None)
    if exporter is None and isinstance(model, BoostedTrees):
        exporter = _boosters.export
    if exporter is None and isinstance(model, MetaEstimatorMixin):
        # A way of training, such as private training, around an ordinary model.
        return _exported(model.estimator_)
    return (exporter or _plain.export)(model)
