"""The methods that take the place of scikit-learn's."""

import functools
import importlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from sklearn.utils.validation import check_array, check_is_fitted

from fastml._convert import (
    NotConvertibleError,
    accepts_parameters,
    defaults_of,
    export_unchecked,
    has_callbacks,
    neighbor_rows_in_place,
    parameters_of,
)
from fastml._patch._report import REPORT
from fastml.neighbors import NearestNeighbors

_PACKAGES = (
    *("cluster", "decomposition", "discriminant_analysis", "ensemble", "linear_model"),
    *("naive_bayes", "neighbors", "neural_network", "svm", "tree"),
)
# How fastml says that it does not take a parameter, an input or a model.
_REFUSALS = (ValueError, TypeError, NotImplementedError, NotConvertibleError)
_SEARCH_PARAMETERS = ("n_neighbors", "metric", "p", "metric_params", "n_jobs")
# The attribute that lists those which our fit left on a model. It is pickled with them.
_OUR_STATE = "_attributes_from_fastml"

# Our model, for those of scikit-learn's that cannot hold all of it.
_kept: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
# Exporting fits tiny models of scikit-learn's, which must not come back here.
_thread = threading.local()


@functools.cache
def _drop_ins() -> dict[type, type]:
    """Our class for each of scikit-learn's."""
    pairs = {}
    for package in _PACKAGES:
        ours, theirs = (
            importlib.import_module(f"{top}.{package}") for top in ("fastml", "sklearn")
        )
        for name in set(ours.__all__) & set(theirs.__all__):
            if hasattr(getattr(ours, name), "fit"):
                pairs[getattr(theirs, name)] = getattr(ours, name)
    return pairs


def replacements() -> Iterator[tuple[type, str, Any]]:
    """Each class, the name of an attribute, and its new value."""
    for kind in _drop_ins():
        if hasattr(kind, "kneighbors"):
            # Their fit only keeps the rows.
            yield kind, "kneighbors", _preferring(_kneighbors, kind, "kneighbors")
        elif not hasattr(kind, "sample"):
            yield kind, "fit", _preferring(_fit, kind, "fit")
        if hasattr(kind, "get_covariance"):
            # PCA's does not call fit.
            yield kind, "fit_transform", _preferring(_fit_transform, kind, "fit_transform")
        if hasattr(kind, "estimators_samples_"):
            yield kind, "estimators_samples_", _drawn_rows(kind.estimators_samples_)


def _preferring(attempt: Callable[..., Any], kind: type, name: str) -> Callable[..., Any]:
    """The method that makes this attempt, and turns to scikit-learn's if it is refused."""
    original = getattr(kind, name)
    # A wrapper copies the name of the module, but not its globals.
    is_wrapped = not getattr(original, "__globals__", {}).get("__name__", "").startswith("sklearn.")

    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # A subclass may fit otherwise.
        if type(self) is kind and not getattr(_thread, "is_busy", False):
            _thread.is_busy = True
            try:
                if is_wrapped:
                    raise ValueError("Another library wraps this method. Patch before it does.")
                answer = attempt(self, *arguments, **keywords)
            except _REFUSALS as error:
                REPORT.add(self, name, error)
            else:
                REPORT.add(self, name)
                return answer
            finally:
                _thread.is_busy = False
            _kept.pop(self, None)
            if not _can_continue(self):
                _forget_our_fit(self)
        return original(self, *arguments, **keywords)

    return method


def _can_continue(model: Any) -> bool:
    """Whether a warm start may build on our fit.

    scikit-learn would draw each tree's out-of-bag rows anew from its seed, and would read a
    histogram booster's thresholds as its own bins.
    """
    needs_own_state = getattr(model, "oob_score", False) or hasattr(model, "max_bins")
    return getattr(model, "warm_start", False) and not needs_own_state


def _forget_our_fit(model: Any) -> None:
    for name in vars(model).pop(_OUR_STATE, ()):
        vars(model).pop(name, None)


def _as_ours(value: Any) -> Any:
    """An unfitted drop-in with the same parameters; anything else as it is."""
    if (kind := _drop_ins().get(type(value))) is None:
        return value
    given, defaults, known = parameters_of(value), defaults_of(type(value)), defaults_of(kind)
    parameters = {}
    for name, setting in given.items():
        is_default = setting is defaults[name]
        if name in known and not (
            is_default and isinstance(setting, str) and setting == "deprecated"
        ):
            parameters[name] = _as_ours(setting)
        elif not is_default:
            raise ValueError(f"fastml has no parameter {name}.")
    return kind(**parameters)


def _require_plain_use(model: Any) -> None:
    if not accepts_parameters(type(model), parameters_of(model)):
        raise ValueError("A parameter is not valid in scikit-learn.")
    if sklearn.get_config()["array_api_dispatch"] or has_callbacks(model):
        raise ValueError("fastml has neither callbacks nor the array API.")
    if isinstance(getattr(model, "cv", None), Iterator):
        raise ValueError("An iterator of splits can be read only once.")
    if getattr(model, "probability", None) is True:
        raise ValueError("The probabilities of fastml's SVC do not carry over.")
    for name in ("warm_start", "average"):
        if getattr(model, name, False):
            raise ValueError(f"With {name}, a later fit needs scikit-learn's own state.")


def _rounds_rows(model: Any) -> bool:
    """Whether the model is made of scikit-learn's trees, which see rows as float32."""
    if (member := getattr(model, "estimator", None)) is not None:
        return _rounds_rows(member)
    return hasattr(model, "get_n_leaves") or hasattr(model, "n_estimators")


def _rounded(X: Any) -> Any:
    """X in float32, so that no split parts two values which prediction cannot tell apart."""
    if not nw.dependencies.is_into_dataframe(X):
        return check_array(X, accept_sparse=True, dtype=np.float32, ensure_all_finite="allow-nan")
    frame = nw.from_native(X, eager_only=True)
    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise ValueError(f"The column {name!r} does not have a numeric type.")
    return frame.with_columns(nw.selectors.numeric().cast(nw.Float32)).to_native()


def _fit(model: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
    _require_plain_use(model)
    ours = _as_ours(model).fit(_rounded(X) if _rounds_rows(model) else X, *arguments, **keywords)
    parameters, state = parameters_of(model), vars(export_unchecked(ours))
    for name in [name for name in vars(model) if name.endswith("_") and name not in parameters]:
        delattr(model, name)
    vars(model).update({name: value for name, value in state.items() if name not in parameters})
    setattr(model, _OUR_STATE, sorted(state.keys() - vars(type(model)()).keys()))
    if hasattr(type(model), "estimators_samples_"):
        _kept[model] = ours
    return model


def _fit_transform(model: Any, X: Any, y: Any = None) -> Any:
    return _fit(model, X, y).transform(X)


def _drawn_rows(original: Any) -> property:
    def drawn(model: Any) -> Any:
        return _kept[model].estimators_samples_ if model in _kept else original.fget(model)

    return property(drawn, doc=original.__doc__)


def _kneighbors(model: Any, *arguments: Any, **keywords: Any) -> Any:
    check_is_fitted(model)
    _require_plain_use(model)
    # Each fit makes this dict anew, whereas it may keep the same array of rows.
    fit, (indexed, search) = model.effective_metric_params_, _kept.get(model, (None, None))
    parameters = {name: getattr(model, name) for name in _SEARCH_PARAMETERS}
    if indexed is not fit:
        search = NearestNeighbors(**parameters).fit(neighbor_rows_in_place(model))
        if hasattr(model, "feature_names_in_"):
            search.feature_names_in_ = model.feature_names_in_
        _kept[model] = fit, search
    return search.set_params(n_neighbors=model.n_neighbors).kneighbors(*arguments, **keywords)
