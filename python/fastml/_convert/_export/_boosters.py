"""Any other sum of trees, as scikit-learn's histogram booster, which compares in float64."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._convert import _sklearn_state
from fastml._convert._errors import UnknownClassError, UnsupportedSettingError
from fastml._convert._export._twins import require_numbers, unfitted, with_blank_fit, with_fitted
from fastml._convert._libraries import ImportedBooster

_MAX_CATEGORIES = 255
_HISTORY = ("classes_", "train_score_", "validation_score_", "do_early_stopping_")


def export(model: Any) -> Any:
    """A histogram booster with the same trees and categories."""
    if isinstance(model, ImportedBooster):
        raise UnknownClassError(
            f"scikit-learn has no model like this one from {model.library_}. Give other tools the "
            "original model, or keep this one with fastml.save."
        )
    require_numbers(model, allowed=("category",))
    categories, theirs = _categories(model), unfitted(model)
    n_classes = len(model.classes_) if is_classifier(model) else 2
    n_rows = max([2, n_classes, *map(len, categories.values())])
    settings: dict[str, Any] = {"max_iter": 1, "early_stopping": False}
    if not is_classifier(model):
        settings |= {"loss": theirs.loss, "quantile": theirs.quantile}
    theirs.categorical_features = settings["categorical_features"] = list(categories) or None
    X, y = _rows_with_all(model, categories, n_rows), np.arange(n_rows) % n_classes + 1
    with_blank_fit(theirs, X, y, **settings)

    codes = {
        at: np.array(list(map(categories[at].tolist().index, levels.tolist())))
        for at, levels in _sklearn_state.histogram_categories(theirs).items()
    }
    _sklearn_state.set_histogram_trees(theirs, model._ensemble, codes)
    theirs.train_score_, theirs.validation_score_ = np.empty((2, 0))
    return with_fitted(theirs, model, _HISTORY)


def _categories(model: Any) -> dict[int, Any]:
    if (columns := model._columns) is None:
        return {}
    for name, count, levels in zip(
        columns.names, columns.cardinalities, columns.categories, strict=True
    ):
        if count > _MAX_CATEGORIES or count != len(levels):
            raise UnsupportedSettingError(
                f"scikit-learn's booster takes at most {_MAX_CATEGORIES} categories, and None is "
                f"not one of them; {name!r} has {count}. Group them with an OrdinalEncoder in a "
                "pipeline, and fit again."
            )
    return {at: levels for at, levels in enumerate(columns.categories) if len(levels)}


def _rows_with_all(model: Any, categories: dict[int, Any], n_rows: int) -> Any:
    """Rows from which scikit-learn's encoder learns the categories and the columns' names."""
    X = np.zeros((n_rows, model.n_features_in_), object if categories else float)
    for at, levels in categories.items():
        X[:, at] = np.resize(levels, n_rows)
    if not (categories and hasattr(model, "feature_names_in_")):
        # An encoder that was fitted to objects cannot read an array of numbers.
        return np.array(X.tolist()) if all(isinstance(cell, Real) for cell in X.flat) else X
    import pandas as pd

    return pd.DataFrame(X, columns=model.feature_names_in_).infer_objects()
