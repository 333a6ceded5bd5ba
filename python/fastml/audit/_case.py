"""The model and the rows under audit, and how much work to spend on them."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from fastml._base.parts import leaving_rows_alone
from fastml._base.types import IntArray
from fastml._convert import as_ours
from fastml._threat import ModelView, Recipe, ThreatModel, column_names
from fastml.audit._coding import CodedRecipe, Coder
from fastml.audit._findings import Finding, Guard, NotApplicable
from fastml.audit._rows import Labelled
from fastml.audit._score import Score, Scoring
from fastml.audit._words import percent
from fastml.poisoning import SuspectRows

# A sample keeps this many rows of each class, so that a shadow model sees every class.
_ROWS_PER_CLASS = 4
# A refit is unlike the model if a class of this many test rows differs so much in recall.
_ROWS_FOR_RECALL, _RECALL_GAP = 20, 0.2


@dataclass(frozen=True)
class Effort:
    """The size of each check."""

    attacked_rows: int
    queries: int
    refit_rows: int
    poison_rates: tuple[float, ...]
    ascent_steps: int
    shadows: int
    # Shadows of the user's own model must be about as large as it is.
    shadow_rows: int


EFFORTS = {
    "quick": Effort(100, 300, 2_000, (0.1,), 3, 8, 10_000),
    "standard": Effort(300, 1_000, 8_000, (0.03, 0.1, 0.2), 10, 16, 100_000),
    "thorough": Effort(1_000, 5_000, 50_000, (0.01, 0.03, 0.05, 0.1, 0.2), 30, 64, 1_000_000),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The user's checked options."""

    threat: ThreatModel
    scoring: Any
    protected: Any
    y_bounds: Any
    effort: Effort
    include_values: bool
    n_jobs: int | None
    seed: int


@dataclass(frozen=True, eq=False)
class Refit:
    """The model, or a defended version of it, fitted to the case's sample."""

    recipe: Recipe
    model: Any
    score: Score


class Case:
    """What all checks share.

    Attributes
    ----------
    model
        As the user gave it, or a copy if that one would overwrite its input.
    view
        Of a twin that predicts the same, with fastml's learner in place of scikit-learn's.
    train, sample, test
        All training rows, those that refits use, and the test rows that are scored.
    defended
        The refit with each defence, by name, for all checks to attack.
    scanned
        The positions of some training rows and their scan, once a check has made it.
    advised
        The unfitted model that each group of checks advises.
    cautions
        What weakens a finding so much that the user gets a warning too.
    """

    def __init__(self, model: Any, train: Labelled, held_out: Labelled, settings: Settings) -> None:
        self.model, self.settings = leaving_rows_alone(model), settings
        self.effort, self.seed = settings.effort, settings.seed
        self.guard = Guard(settings.include_values)
        self._own_view = ModelView(self.model, names := column_names(train.X))
        self.view = ModelView(self._own_view.with_learner(self._for_refits), names)
        self.train = train
        self.test_rows = self.choose(held_out.counted, 2 * self.effort.refit_rows)
        self.test = held_out.take(self.test_rows)
        self.scoring = Scoring(settings.scoring, self.model, train, self.test, self.seed)
        self.classifies, self.classes = self.scoring.classifies, self.scoring.classes
        self.sample_rows = self.choose(train.counted, self.effort.refit_rows)
        if len(self.classes):
            self.sample_rows = np.union1d(self.sample_rows, self._some_of_each_class())
        self.sample = train.take(self.sample_rows)
        self.is_sampled = len(self.sample_rows) < len(train.counted)
        self.defended: dict[str, Any] = {}
        self.scanned: tuple[IntArray, SuspectRows] | None = None
        self.advised: dict[str, Any] = {}
        self.cautions: list[str] = []

    def _for_refits(self, learner: Any) -> Any:
        """Fastml fits scikit-learn's learners exactly. Other libraries' it only predicts with."""
        if not type(learner).__module__.startswith("sklearn."):
            return learner
        return self._own_view.predictor if learner is self._own_view.learner else as_ours(learner)

    def view_of(self, model: Any) -> ModelView:
        """For many attacks on one model. The user's own is converted once in the whole audit."""
        return (
            self._own_view if model is self.model else ModelView(model, column_names(self.test.X))
        )

    def choose(self, rows: IntArray, most: int) -> IntArray:
        """A random sample of these rows, ascending."""
        return np.sort(np.random.default_rng([self.seed, len(rows), most]).permutation(rows)[:most])

    def _some_of_each_class(self) -> IntArray:
        rows = self.train.counted
        members = (rows[self.train.y[rows] == label] for label in self.classes)
        return np.concatenate([self.choose(each, _ROWS_PER_CLASS) for each in members])

    @contextlib.contextmanager
    def passing_on_warnings(self, finding: Finding) -> Iterator[None]:
        """Keep the warnings that became limits of the finding. Others repeat the user's own."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        self.cautions += [text for each in caught if (text := str(each.message)) in finding.limits]

    def class_name(self, label: Any, *, by_place: bool = False) -> str:
        """A class by its place among the sorted labels, or by its label if the report may quote."""
        if self.settings.include_values and not by_place:
            return f"class {label}"
        return f"class #{np.flatnonzero(self.classes == label)[0]}"

    @functools.cached_property
    def recipe(self) -> Recipe:
        return self.view.recipe()

    @functools.cached_property
    def uses_weights(self) -> bool:
        """Whether refits get the training rows' weights."""
        return self.train.weights is not None and self.recipe.takes_weights

    def fit(self, recipe: Recipe, rows: Labelled) -> Any:
        """A new model of these rows. It keeps the seeds that the user set."""
        weights = rows.weights if self.uses_weights and recipe.takes_weights else None
        return recipe.fit(rows.X, rows.y, sample_weight=weights, seed=self.seed, keep_seeds=True)

    @functools.cached_property
    def coder(self) -> Coder | None:
        """A scorer of the user's own may look into the steps, so it gets the whole model."""
        if callable(self.settings.scoring):
            return None
        return Coder.of(self.view, len(self.sample.y), self.test.X)

    def quick(self, recipe: Recipe) -> Recipe:
        """The recipe with the model's own fitted steps, where that changes next to nothing."""
        if self.coder is None or type(recipe) is not Recipe:
            return recipe
        return CodedRecipe(ModelView(recipe.estimator).without_steps(), recipe.classes, self.coder)

    def for_workers(self) -> "Case":
        """A copy for fits to the sample, without the rows and refits that they do not need."""
        light = copy.copy(self)
        light.train, light.defended, light.scanned = self.sample, {}, None
        vars(light).pop("undefended", None)
        return light

    def refit(self, recipe: Recipe, rows: Labelled | None = None) -> Refit:
        model = self.fit(recipe, rows or self.sample)
        return Refit(recipe, model, self.scoring.of(model))

    @functools.cached_property
    def undefended(self) -> Refit:
        return self.refit(self.recipe)

    def refit_warnings(self) -> list[str]:
        """A sentence if refits are unlike the model, as when its weights were not given."""
        own, refit = self.scoring.own, self.undefended.score
        for label, first, second in zip(self.classes, own.recalls, refit.recalls, strict=True):
            is_large = np.count_nonzero(self.test.y == label) >= _ROWS_FOR_RECALL
            if is_large and abs(first - second) > _RECALL_GAP:
                self.cautions.append(
                    f"Refits are unlike the model: the recall of {self.class_name(label)} is "
                    f"{percent(second)}, and the model's is {percent(first)}. Give the rows and "
                    "the sample_weight that it was fitted with, or raise the effort."
                )
                return self.cautions[-1:]
        return []

    @functools.cached_property
    def refits_learn(self) -> bool:
        """Whether a refit to other rows and targets answers otherwise, as attacks need."""
        X, y, weights = self.sample
        random = np.random.default_rng(self.seed)
        rows = np.r_[np.arange(len(y)), random.choice(len(y), len(y))]
        # The first target is added many times, so that even a model of the mean must move.
        targets = np.r_[random.permutation(y), np.repeat(y[:1], len(y), axis=0)]
        other = self.fit(self.recipe, Labelled(X, y, weights).take(rows)._replace(y=targets))
        names = ("predict_proba", "decision_function", "predict")
        name = next(name for name in names if hasattr(other, name))
        return not np.array_equal(getattr(other, name)(X), getattr(self.undefended.model, name)(X))

    def require_refits_that_learn(self) -> None:
        is_constant = len(self.classes) == 1 or (self.sample.y == self.sample.y[0]).all()
        if not (is_constant or self.refits_learn):
            raise NotApplicable(
                "A refit gives the same answers whatever its rows, so the attack could not have "
                "worked. If the model wraps one that was fitted before, audit that one."
            )

    def require_own_rows(self) -> None:
        """Rule out a model whose rows mean nothing without the other training rows."""
        if get_tags(self.model).input_tags.pairwise:
            raise NotApplicable(
                "The model takes precomputed kernels or distances, so its rows can be neither "
                "changed nor resampled. Audit a model that takes the columns themselves."
            )

    def require_one_target(self) -> None:
        if self.train.y.ndim > 1:
            raise NotApplicable(
                f"The attack needs one target for each row, and y has {self.train.y.shape[1]}. "
                "Audit a model of each target."
            )
