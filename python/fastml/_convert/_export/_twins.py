"""Each estimator's counterpart in scikit-learn, and what the two keep under the same names."""

import functools
import importlib
import importlib.util
import inspect
import pickle
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.linear_model
import sklearn.naive_bayes
from sklearn.base import is_classifier

from fastml._base.objectives import log_loss_of
from fastml._boosting import BoostedTrees
from fastml._convert._copying import fitted_names, parameters_of, with_attributes
from fastml._convert._errors import UnknownClassError, UnsupportedSettingError
from fastml._convert._sklearn_state import accepts_parameters
from fastml._linear import LinearRegressor, LogisticClassifier
from fastml.linear_model import LogisticRegression


def twin_of(model: Any) -> type | None:
    """scikit-learn's class of the same name and package, if the model is a drop-in."""
    kind = next(base for base in type(model).__mro__ if base.__module__.startswith("fastml."))
    package = f"sklearn.{kind.__module__.split('.')[1]}"
    if importlib.util.find_spec(package) is None:
        return None
    return getattr(importlib.import_module(package), kind.__name__, None)


def _stand_in(model: Any) -> Any:
    """The ordinary model, unfitted, that predicts as a defence does."""
    if isinstance(model, BoostedTrees):
        if is_classifier(model):
            return sklearn.ensemble.HistGradientBoostingClassifier()
        return sklearn.ensemble.HistGradientBoostingRegressor()
    if isinstance(model, LogisticClassifier):
        return sklearn.linear_model.LogisticRegression()
    if isinstance(model, LinearRegressor) or hasattr(model, "y_bounds"):
        return sklearn.linear_model.LinearRegression()
    if hasattr(model, "bounds") and hasattr(model, "theta_"):
        return sklearn.naive_bayes.GaussianNB()
    raise UnknownClassError(
        f"scikit-learn has no model like {type(model).__name__}. Keep it with fastml.save, and "
        "give other tools its predict method."
    )


def unfitted(model: Any) -> Any:
    """The counterpart, with those of a drop-in's parameters that scikit-learn takes."""
    # The two modules need each other: estimators hold estimators.
    from fastml._convert._export._api import export_unchecked

    if (kind := twin_of(model)) is None:
        return _stand_in(model)
    theirs, given = kind(), model.get_params(deep=False)
    if given.get("probability") is False:
        # scikit-learn warns of any value but its own default.
        del given["probability"]
    if isinstance(model, LogisticRegression):
        given |= _penalty(model, theirs)
    shared = export_unchecked(
        {name: value for name, value in given.items() if name in vars(theirs)}
    )
    if not accepts_parameters(kind, shared):
        shared = {k: v for k, v in shared.items() if accepts_parameters(kind, {k: v})}
    vars(theirs).update(shared)
    return theirs


def _penalty(model: LogisticRegression, theirs: Any) -> dict[str, Any]:
    """The penalty in the parameters that this version of scikit-learn prefers."""
    objective, defaults = log_loss_of(model), parameters_of(theirs)
    retired = {name: value for name, value in defaults.items() if value == "deprecated"}
    strength = 1 / objective.alpha if objective.alpha else np.inf
    return {"alpha": objective.alpha, "C": strength, "l1_ratio": objective.l1_ratio} | retired


def with_fitted(theirs: Any, model: Any, names: Iterable[str] | None = None) -> Any:
    """``theirs`` with copies of these of the model's attributes; by default the fitted ones."""
    wanted = {
        *(fitted_names(model) if names is None else names),
        "n_features_in_",
        "feature_names_in_",
    }
    derived = {
        name for name in wanted if inspect.isdatadescriptor(getattr(type(theirs), name, None))
    }
    return with_attributes(theirs, model, wanted - derived)


def with_blank_fit(theirs: Any, X: Any, y: Any, **settings: Any) -> Any:
    """``theirs`` with the state of a tiny fit, which has all private fields of this version."""
    state = pickle.loads(_blank_state(pickle.dumps((type(theirs), X, y, settings))))
    vars(theirs).update({k: v for k, v in state.items() if k not in vars(theirs)})
    return theirs


@functools.lru_cache(maxsize=16)
def _blank_state(job: bytes) -> bytes:
    """Such a fit takes longer than a small one of ours. Each caller unpickles a copy of its own."""
    kind, X, y, settings = pickle.loads(job)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pickle.dumps(vars(kind(**settings).fit(X, y)))


def require_numbers(model: Any, allowed: tuple[str, ...] = ()) -> None:
    """Refuse a model that reads text or times."""
    if (columns := getattr(model, "_columns", None)) is None:
        return
    for name, kind in zip(columns.names, columns.kinds, strict=True):
        if kind not in ("number", "boolean", *allowed):
            raise UnsupportedSettingError(
                f"This {type(model).__name__} reads the {kind} column {name!r}, which does not "
                "carry over to scikit-learn. Turn it into numbers in a pipeline, as with "
                "OneHotEncoder, and fit again."
            )
