"""The fit that the two gradient boosters over every threshold share."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags, check_random_state

from fastml._base import caution, params
from fastml._base.estimator import fit_method
from fastml._base.progress import progress
from fastml._base.random import draw_seed
from fastml._base.runtime import thread_limit
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray, Matrix
from fastml._base.weights import check_sample_weight
from fastml._boosting import BoostedTrees, fit_initial, is_constant_estimator
from fastml._trees import (
    Schema,
    Targets,
    TrainingSet,
    Tree,
    TreeEnsemble,
    TreeLearner,
    declared_in,
    fit_tree_table,
    resolve_max_features,
)
from fastml.ensemble._gradient_rounds import Rounds, ScoredRows
from fastml.ensemble._gradient_steps import StepLoss
from fastml.tree import DecisionTreeRegressor

Monitor: TypeAlias = Callable[[int, Any, dict[str, Any]], Any]
# Checked rows, their targets and their weights.
_Rows: TypeAlias = tuple[Matrix, FloatArray, FloatArray | None]

_TREE_RULES = {
    name: rule
    for name, rule in TreeLearner._rules.items()
    if name not in ("monotonic_cst", "random_state")
}


class GradientBoosting(BoostedTrees):
    """Friedman's gradient boosting. A subclass reads the targets and names the loss."""

    _rules: ClassVar[params.Rules] = {
        **_TREE_RULES,
        "learning_rate": params.NON_NEGATIVE,
        "n_estimators": params.integer(1),
        "criterion": params.one_of("deprecated", "squared_error", "friedman_mse"),
        "subsample": params.real(0.0, 1.0, "(]"),
        "random_state": params.RANDOM_STATE,
        "verbose": params.VERBOSE,
        "warm_start": params.BOOLEAN,
        "validation_fraction": params.real(0.0, 1.0),
        "n_iter_no_change": params.integer(1) | params.NONE,
        "tol": params.NON_NEGATIVE,
        "n_jobs": params.N_JOBS,
    }

    _stored: ClassVar = {"_steps": "steps", "_init": "init", "_random": "random"}

    # The leaf values of all trees in turn, before the learning rate.
    _steps: FloatArray
    # The fitted ``init`` if its scores depend on the row. Any other is the ensemble's base score.
    _init: Any
    # The state of the random stream, from which a warm start goes on.
    _random: tuple[IntArray, int] | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, at: Any) -> Any:
        return self.estimators_[at]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.estimators_)

    def _encode_targets(self, y: Data, n_rows: int, *, reset: bool) -> FloatArray:
        """Check y, and turn labels into their indices. ``reset`` learns the classes."""
        raise NotImplementedError

    def _make_loss(self) -> StepLoss:
        raise NotImplementedError

    def _check_training_targets(self, targets: FloatArray, weights: FloatArray | None) -> None:
        """Raise if these, which are left after any validation split, cannot be learnt."""

    def _constant_estimator(self, base_score: FloatArray) -> Any:
        """A fitted dummy estimator that gives these scores."""
        raise NotImplementedError

    @fit_method
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, monitor: Monitor | None = None
    ) -> Self:
        """Grow the trees, or more of them if ``warm_start``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            A frame may hold text, categories, dates and missing cells.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Rows of weight 0 take no part.
        monitor : callable, optional
            Called after each round as ``monitor(i, self, state)``; the fit stops if it returns
            True. ``state`` has the keys ``i``, ``X``, ``y``, ``sample_weight``, ``sample_mask``,
            ``raw_predictions``, ``X_val``, ``y_val`` and ``sample_weight_val``.

        Returns
        -------
        self
        """
        if self.criterion != "deprecated":
            warnings.warn(
                "The parameter `criterion` is deprecated in scikit-learn, and has no effect.",
                FutureWarning,
                stacklevel=3,
            )
        continues = self.warm_start and "_ensemble" in self.__dict__
        if continues and self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"estimators_.shape[0]={self.n_estimators_} when warm_start==True"
            )
        X = self._check_rows(X) if continues else fit_tree_table(self, X, self.categorical_features)
        targets = self._encode_targets(y, X.shape[0], reset=not continues)
        parts = self._hold_out(X, targets, check_sample_weight(sample_weight, X.shape[0]))
        self._check_training_targets(*parts[0][1:])
        loss = self._make_loss()
        if not continues:
            self._start(parts[0], loss)
        elif loss.link != self._ensemble.link:
            raise ValueError("A warm start cannot change to a loss with another link.")
        # As in scikit-learn, a new learning rate also applies to the earlier trees.
        self._set_steps(self._step_trees())
        self._boost(self._make_rounds(parts, loss), monitor)
        return self

    def _random_state(self) -> np.random.RandomState:
        state = self.random_state
        is_generator = isinstance(state, np.random.Generator)
        random: np.random.RandomState = check_random_state(
            draw_seed(state) % 2**32 if is_generator else state
        )
        return random

    def _hold_out(self, X: Matrix, targets: FloatArray, weights: FloatArray | None) -> list[_Rows]:
        """The training rows, and then any validation rows, as scikit-learn draws them."""
        if self.n_iter_no_change is None:
            return [(X, targets, weights)]
        halves = train_test_split(
            np.arange(len(targets)),
            test_size=self.validation_fraction,
            stratify=targets if is_classifier(self) else None,
            random_state=self._random_state(),
        )
        if weights is not None and not all(weights[half].any() for half in halves):
            raise ValueError(
                "All rows on one side of the early stopping split have a weight of zero. Check "
                "sample_weight, or set n_iter_no_change=None."
            )
        return [(X[at], targets[at], None if weights is None else weights[at]) for at in halves]

    def _start(self, training: _Rows, loss: StepLoss) -> None:
        """Become a model without trees."""
        X, targets, weights = training
        if self.init is None:
            start = loss.base_score(targets, weights)
        elif isinstance(self.init, str):
            start = np.zeros(loss.n_scores)
        else:
            start = fit_initial(clone(self.init, safe=False), X, targets, weights)
        self._set_fitted(Schema.of(self), start, [])
        self.train_score_ = np.empty(0)
        for name in ("oob_improvement_", "oob_scores_", "oob_score_"):
            self.__dict__.pop(name, None)

    def _set_fitted(
        self,
        schema: Schema,
        start: Any,
        trees: Sequence[Tree],
        random: np.random.RandomState | None = None,
    ) -> Self:
        """Become the model of these parts.

        ``start`` is the base scores or a fitted estimator. The trees come round by round, and
        their leaves hold steps. ``random`` is the stream that they have drawn from.
        """
        schema.record_features(self)
        if schema.classes is not None:
            self.classes_, self.n_classes_ = schema.classes[0], len(schema.classes[0])
        loss = self._make_loss()
        if is_constant_estimator(start):
            start = self._scores_from(start, np.zeros((1, schema.n_features)))[0]
        self._init = None if isinstance(start, np.ndarray) else start
        self._set_trees((), start if self._init is None else np.zeros(loss.n_scores), loss.link)
        self._random = _state_of(random)
        self.n_trees_per_iteration_ = loss.n_scores
        self.max_features_ = resolve_max_features(self.max_features, schema.n_features)
        self._set_steps(trees)
        return self

    def _set_steps(self, trees: Sequence[Tree]) -> None:
        base_score, link = self._ensemble.base_score, self._ensemble.link
        assert base_score is not None
        scaled = (tree.with_leaf_values(self.learning_rate * tree.leaf_values) for tree in trees)
        self._set_trees(scaled, base_score, link)
        self._steps = np.concatenate([np.empty((0, 1)), *(tree.leaf_values for tree in trees)])
        self.n_estimators_: int = len(trees) // self.n_trees_per_iteration_

    def _step_trees(self) -> list[Tree]:
        trees = self._ensemble.trees
        steps = np.split(self._steps, np.cumsum([len(t.leaf_values) for t in trees], dtype=int))
        return [tree.with_leaf_values(own) for tree, own in zip(trees, steps, strict=False)]

    def _tree_template(self) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in _TREE_RULES})

    def _make_rounds(self, parts: list[_Rows], loss: StepLoss) -> Rounds:
        scored = [ScoredRows(*part, self._scores_of(part[0]).T.copy()) for part in parts]
        X, targets, weights = parts[0]
        data = TrainingSet(
            X,
            Targets.of_values(targets, len(targets)),
            self._columns,
            id_threshold=self.id_threshold,
            weights=weights,
        )
        rules = data.rules(self._tree_template())
        data.require_room(rules, loss.n_scores)
        if self._random:
            random = np.random.RandomState(0)
            random.set_state(
                ("MT19937", self._random[0].astype(np.uint32), self._random[1], 0, 0.0)
            )
        else:
            random = self._random_state()
        return Rounds(
            training=scored[0],
            validation=scored[1] if len(scored) > 1 else None,
            data=data,
            rules=rules,
            loss=loss,
            learning_rate=self.learning_rate,
            subsample=float(self.subsample),
            random=random,
        )

    def _boost(self, rounds: Rounds, monitor: Monitor | None) -> None:
        trees, first = self._step_trees(), self.n_estimators_
        # By round: the loss on the drawn rows, that on the others, and the fall of the latter.
        history: list[Sequence[float]] = list(
            itertools.zip_longest(
                self.train_score_,
                self.__dict__.get("oob_scores_", ()),
                self.__dict__.get("oob_improvement_", ()),
                fillvalue=0.0,
            )
        )
        # Early stopping goes on while the validation loss beats the worst of these.
        recent = np.full(min(self.n_iter_no_change or 0, self.n_estimators), math.inf)
        training, validation = rounds.training, rounds.validation
        status: dict[str, float] = {}
        for at in progress(
            range(first, self.n_estimators), "Boosting", self.verbose, status=status
        ):
            in_bag = rounds.draw_rows()
            before = history[-1][1] if history else 0.0
            if in_bag is not None and at == first and "oob_scores_" not in self.__dict__:
                loss = rounds.loss.for_round(training.scores, training.targets, training.weights)
                before = training.loss(loss, ~in_bag)
            trees += rounds.grow(in_bag)
            status["training loss"] = training.loss(rounds.loss, in_bag)
            after = 0.0 if in_bag is None else training.loss(rounds.loss, ~in_bag)
            history.append(
                (status["training loss"], after, 0 if in_bag is None else before - after)
            )
            if monitor is not None:
                self._record(trees, history)
                if monitor(at, self, _monitored(at, rounds, in_bag)):
                    break
            if validation is not None:
                status["validation loss"] = latest = validation.loss(rounds.loss)
                if not latest + self.tol < recent.max():
                    break
                recent[at % len(recent)] = latest
        self._record(trees, history)
        self._random = _state_of(rounds.random)

    def _record(self, trees: list[Tree], history: list[Sequence[float]]) -> None:
        self._set_steps(trees)
        self.train_score_, out_of_bag, improvements = np.array(history).T.copy()
        if self.subsample < 1 or "oob_scores_" in self.__dict__:
            self.oob_scores_, self.oob_improvement_ = out_of_bag, improvements
            self.oob_score_ = float(out_of_bag[-1])

    def _scores_from(self, estimator: Any, X: Matrix) -> FloatArray:
        """The scores, of shape (rows, n_scores), that a fitted ``init`` gives."""
        if is_classifier(self):
            return self._make_loss().scores_of_probabilities(np.asarray(estimator.predict_proba(X)))
        return np.asarray(estimator.predict(X), np.float64).reshape(X.shape[0], 1)

    def _scores_of(self, X: Matrix) -> FloatArray:
        ensemble = self._ensemble
        if ensemble.trees:
            scores = ensemble.raw_scores(X)
        else:
            assert ensemble.base_score is not None
            scores = np.tile(ensemble.base_score, (X.shape[0], 1))
        return scores if self._init is None else scores + self._scores_from(self._init, X)

    def _raw_scores(self, X: Data) -> FloatArray:
        rows = self._check_rows(X)
        with thread_limit(self.n_jobs):
            return self._scores_of(rows)

    def _staged_raw_scores(self, X: Data) -> Iterator[FloatArray]:
        rows = self._check_rows(X)
        start = 0.0 if self._init is None else self._scores_from(self._init, rows)
        stages = self._ensemble.staged_raw_scores(rows, self.n_trees_per_iteration_)
        return (scores + start for scores in stages)

    def _tree_ensemble(self) -> TreeEnsemble | None:
        self._check_fitted()
        return self._ensemble if self._init is None else None

    @property
    def init_(self) -> Any:
        """The fitted estimator that gives the first scores, or ``"zero"``."""
        self._check_fitted()
        if self._init is not None:
            return self._init
        base_score = self._ensemble.base_score
        assert base_score is not None
        return self.init if isinstance(self.init, str) else self._constant_estimator(base_score)

    @property
    def estimators_(self) -> Array:
        """The trees, of shape (rounds, scores). Their leaves are without the learning rate."""
        self._check_fitted()

        def build() -> Array:
            template = self._tree_template()
            schema = replace(Schema.of(self), classes=None).for_member()
            members = np.empty(len(self._ensemble.trees), object)
            members[:] = [template._as_member(schema, tree, None) for tree in self._step_trees()]
            return members.reshape(-1, self.n_trees_per_iteration_)

        return self._ensemble.derived("members", build)

    @property
    def feature_importances_(self) -> FloatArray:
        """Each column's share of the residuals' variance that the splits remove."""
        self._check_fitted()
        totals = np.zeros(self.n_features_in_)
        for member in self.estimators_.flat:
            totals += member.tree_.compute_feature_importances(normalize=False)
        return totals / totals.sum() if totals.any() else totals

    @property
    def is_categorical_(self) -> BoolArray | None:
        """Which columns ``categorical_features`` chose; None if it chose none."""
        self._check_fitted()
        return declared_in(self._columns)

    def _apply(self, X: Data) -> FloatArray:
        """Each row's node in each tree, of shape (rows, rounds, scores)."""
        rows = self._check_rows(X)
        with thread_limit(self.n_jobs):
            leaves: IntArray = self._ensemble.leaves(rows)
        nodes = np.empty(leaves.shape)
        for at, member in enumerate(self.estimators_.flat):
            nodes[:, at] = member.tree_.leaf_nodes[leaves[:, at]]
        return nodes.reshape(len(nodes), *self.estimators_.shape)

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return {
            **caution.larger_leaves(self.min_samples_leaf, n_rows),
            caution.SUBSAMPLING: {"subsample": caution.SUBSAMPLE_SHARE * self.subsample},
        }


def _state_of(random: np.random.RandomState | None) -> tuple[IntArray, int] | None:
    """The state of a Mersenne twister as plain data. Any other stream starts anew."""
    found = {} if random is None else random.get_state(legacy=False)["state"]
    return (found["key"], int(found["pos"])) if found.keys() == {"key", "pos"} else None


def _monitored(at: int, rounds: Rounds, in_bag: BoolArray | None) -> dict[str, Any]:
    """What monitors read among scikit-learn's local variables."""
    state = {"i": at, "X_val": None, "y_val": None, "sample_weight_val": None}
    for suffix, rows in (("", rounds.training), ("_val", rounds.validation)):
        if rows is not None:
            named = {"X": rows.X, "y": rows.targets, "sample_weight": rows.all_weights}
            state |= {name + suffix: values for name, values in named.items()}
    mask = np.ones(len(rounds.training.targets), bool) if in_bag is None else in_bag
    return state | {"sample_mask": mask, "raw_predictions": rounds.training.scores.T}
