"""What a defence is, and those that serve against every threat: more cautious learners."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml._base import caution
from fastml._base.protocols import Cautious, Linear
from fastml._base.rows import take_rows
from fastml._convert import cautious_settings, library_of, stated_class_weight
from fastml._threat import ModelView, Recipe
from fastml._trees import TreeModel
from fastml.audit._case import Case
from fastml.audit._findings import NotApplicable
from fastml.audit._score import Score
from fastml.ensemble import BaggingClassifier, BaggingRegressor
from fastml.linear_model import Ridge
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

_BAGGED_TREES = 30


@dataclass(frozen=True)
class Defence:
    """A change to how the model is fitted.

    Attributes
    ----------
    build
        Gives the change as code, and how to fit it; or raises ``NotApplicable``.
    for_all_rows
        The same for a fit to all training rows, if that differs from one to the sample.
    full_score
        The test score after that fit, if there is a quicker way to it than the fit.
    procedure
        What the user has to do, as code, if the defence is no estimator.
    is_slow
        If so, it is advised only if it lowers the severity, and attacked only while it could be.
    foretaste
        The score of a quick version, by which a hopeless cost shows before the real fit.
    """

    name: str
    build: Callable[[], tuple[str, Recipe]]
    for_all_rows: Callable[[], tuple[str, Recipe]] | None = None
    full_score: Callable[[], Score | None] | None = None
    procedure: str | None = None
    is_slow: bool = False
    foretaste: Callable[[], Score] | None = None


def with_learner(case: Case, learner: Any) -> Recipe:
    """The user's model with another learner, which must keep the weights."""
    recipe = case.view.recipe(learner)
    if case.uses_weights and not recipe.takes_weights:
        raise NotApplicable("It takes no sample weights, and the model was fitted with some.")
    return recipe


def class_weight_of(case: Case) -> Any:
    return stated_class_weight(case.view.learner)


def has_trees(case: Case) -> bool:
    return isinstance(case.view.predictor, TreeModel) or library_of(case.view.learner) is not None


def is_linear(learner: Any) -> bool:
    return isinstance(learner, Linear) or hasattr(learner, "coef_")


def standardised(case: Case, learner: Any) -> Any:
    """The learner after a scaler that suits what the model's steps give it."""
    is_sparse = scipy.sparse.issparse(case.view.transform(take_rows(case.sample.X, np.arange(1))))
    return make_pipeline(StandardScaler(with_mean=not is_sparse), learner)


def cautious_defences(case: Case) -> Iterator[Defence]:
    """The learner's own cautious settings, and stand-ins for those that it lacks."""
    learner = case.view.learner
    is_ours, n_rows = isinstance(learner, Cautious), len(case.sample.y)
    own = learner._cautious_settings(n_rows) if is_ours else cautious_settings(learner, n_rows)
    for name, settings in own.items():
        yield Defence(name, functools.partial(_with_settings, case, settings))
    if isinstance(learner, DecisionTreeClassifier | DecisionTreeRegressor):
        yield Defence(caution.SUBSAMPLING, functools.partial(_bagged, case))
    elif not own:
        yield Defence(caution.REGULARISATION, functools.partial(_ridge, case))


def _with_settings(case: Case, settings: dict[str, Any]) -> tuple[str, Recipe]:
    words = ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in settings.items()
    )
    # The recipe's learner has no frozen parts, and keeps what the fit chose.
    learner = ModelView(case.recipe.estimator).learner
    return words, with_learner(case, clone(learner).set_params(**settings))


def _bagged(case: Case) -> tuple[str, Recipe]:
    if case.train.y.ndim > 1:
        raise NotApplicable("The audit tries it for one target only.")
    bag, share = BaggingClassifier if case.classifies else BaggingRegressor, caution.SUBSAMPLE_SHARE
    model = bag(case.view.learner, n_estimators=_BAGGED_TREES, max_samples=share)
    change = f"{bag.__name__}(tree, n_estimators={_BAGGED_TREES}, max_samples={share})"
    return change, with_learner(case, model)


def _ridge(case: Case) -> tuple[str, Recipe]:
    learner = case.view.learner
    if case.classifies or not is_linear(learner):
        raise NotApplicable(f"The audit knows no cautious settings of {type(learner).__name__}.")
    alpha = len(case.sample.y) / 10
    change = f"Ridge(alpha={alpha:g}) on standardised columns"
    return change, with_learner(case, standardised(case, Ridge(alpha)))
