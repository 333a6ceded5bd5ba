"""Single trees, and the ensembles that scikit-learn keeps as lists of estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml import ensemble, tree
from fastml._convert import _sklearn_state
from fastml._convert._copying import parameters_of
from fastml._convert._export._twins import require_numbers, unfitted, with_blank_fit, with_fitted

_SCHEMA = ("classes_", "n_classes_", "n_outputs_")
_OUT_OF_BAG = ("oob_score_", "oob_prediction_", "oob_decision_function_")
_HISTORY = ("train_score_", "oob_improvement_", "oob_scores_", "n_estimators_", "max_features_")


def _two_rows(model: Any) -> tuple[Any, Any]:
    return np.repeat([[0.0], [1.0]], model.n_features_in_, axis=1), [0, 1]


def _single(model: Any) -> Any:
    require_numbers(model)
    theirs = with_blank_fit(unfitted(model), *_two_rows(model))
    theirs.tree_ = _sklearn_state.new_tree(theirs.tree_, model.tree_)
    return with_fitted(theirs, model, [*_SCHEMA, "max_features_"])


def _members(model: Any, blank: Any) -> list[Any]:
    """The trees of a forest or booster, each in a copy of one that scikit-learn grew."""
    members, trees = [], np.ravel(np.array(model.estimators_, object))
    settings = parameters_of(unfitted(trees[0]))
    for ours in trees:
        member = type(blank)()
        vars(member).update(vars(blank), **settings | {"random_state": ours.random_state})
        member.tree_ = _sklearn_state.new_tree(blank.tree_, ours.tree_)
        members.append(with_fitted(member, ours, [*_SCHEMA, "max_features_"]))
    return members


def _forest(model: Any) -> Any:
    require_numbers(model)
    theirs = with_blank_fit(unfitted(model), *_two_rows(model), n_estimators=1, bootstrap=False)
    theirs.estimators_ = _members(model, theirs.estimators_[0])
    _sklearn_state.forget_draws(theirs)
    return with_fitted(theirs, model, [*_SCHEMA, *_OUT_OF_BAG])


def _booster(model: Any) -> Any:
    from fastml._convert._export._api import export_unchecked

    require_numbers(model)
    theirs = unfitted(model)
    y = np.arange(len(model.classes_) if is_classifier(model) else 2)
    settings = {"loss": model.loss, "n_estimators": 1, "alpha": getattr(model, "alpha", None)}
    X = np.repeat(y[:, None], model.n_features_in_, axis=1)
    with_blank_fit(theirs, X, y, **{k: v for k, v in settings.items() if v is not None})
    members = np.array(_members(model, theirs.estimators_[0, 0]), object)
    theirs.estimators_, theirs.init_ = (
        members.reshape(model.estimators_.shape),
        export_unchecked(model.init_),
    )
    return with_fitted(theirs, model, [*_SCHEMA, *_OUT_OF_BAG, *_HISTORY])


def _of_any_estimator(model: Any) -> Any:
    from fastml._convert._export._api import export_unchecked

    require_numbers(model)
    theirs = unfitted(model)
    own = ["estimators_features_", "estimator_weights_", "estimator_errors_"]
    theirs.estimator_, theirs.estimators_ = export_unchecked(
        (model.estimator_, list(model.estimators_))
    )
    return with_fitted(theirs, model, [*_SCHEMA, *_OUT_OF_BAG, *own])


EXPORTERS: dict[type, Callable[[Any], Any]] = {
    tree.DecisionTreeClassifier: _single,
    tree.DecisionTreeRegressor: _single,
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    ensemble.GradientBoostingClassifier: _booster,
    ensemble.GradientBoostingRegressor: _booster,
    ensemble.AdaBoostClassifier: _of_any_estimator,
    ensemble.AdaBoostRegressor: _of_any_estimator,
    ensemble.BaggingClassifier: _of_any_estimator,
    ensemble.BaggingRegressor: _of_any_estimator,
}
