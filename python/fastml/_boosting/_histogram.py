"""The fit that the histogram classifier and regressor share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags, check_random_state

from fastml._base import caution, params
from fastml._base.estimator import fit_method
from fastml._base.progress import progress
from fastml._base.random import draw_seed
from fastml._base.table import check_table
from fastml._base.types import BoolArray, Data, FloatArray, IntArray, Matrix
from fastml._base.weights import check_sample_weight
from fastml._boosting import _stopping
from fastml._boosting._bins import Bins, Part
from fastml._boosting._constraints import read_directions, read_interactions
from fastml._boosting._losses import BoostingLoss
from fastml._boosting._models import BoostedTrees
from fastml._boosting._rounds import Objective, Rounds, Settings
from fastml._trees import (
    CATEGORICAL_FEATURES,
    Schema,
    Tree,
    allows_nan,
    declared_in,
    fit_tree_table,
)

# With more rows than this, early_stopping="auto" stops early.
_MANY_ROWS = 10_000


class HistogramBooster(BoostedTrees):
    """Gradient boosting on binned columns. A subclass reads the targets and names the loss."""

    _rules: ClassVar[params.Rules] = {
        "learning_rate": params.POSITIVE,
        "max_iter": params.integer(1),
        "max_leaf_nodes": params.integer(2) | params.NONE,
        "max_depth": params.integer(1) | params.NONE,
        "min_samples_leaf": params.integer(1),
        "l2_regularization": params.NON_NEGATIVE,
        "max_features": params.fraction("(]"),
        "max_bins": params.integer(2, 255),
        "categorical_features": CATEGORICAL_FEATURES,
        "monotonic_cst": params.ARRAY_LIKE | params.NONE,
        "interaction_cst": (
            params.instance_of(list, tuple)
            | params.one_of("pairwise", "no_interactions")
            | params.NONE
        ),
        "warm_start": params.BOOLEAN,
        "early_stopping": params.one_of("auto") | params.BOOLEAN,
        "scoring": params.instance_of(str) | params.CALLABLE | params.NONE,
        "validation_fraction": params.fraction("()") | params.integer(1) | params.NONE,
        "n_iter_no_change": params.integer(1),
        "tol": params.NON_NEGATIVE,
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
        "subsample": params.real(0.0, 1.0, "(]"),
        "n_jobs": params.N_JOBS,
    }

    _stored: ClassVar = {
        "_seed": "seed",
        "_gains": "gains",
        "_gain_exponent": "gain_exponent",
    }

    _seed: int
    # Each column's total gain, divided by two to the power of the exponent.
    _gains: FloatArray
    _gain_exponent: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def get_metadata_routing(self) -> Any:
        """The metadata that ``fit`` takes. Since scikit-learn 1.10 it asks for validation rows.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    @property
    def feature_importances_(self) -> FloatArray:
        """Each column's share of the gain of all splits."""
        self._check_fitted()
        total = self._gains.sum()
        return self._gains / total if total > 0 else np.zeros_like(self._gains)

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return {
            **caution.larger_leaves(self.min_samples_leaf, n_rows),
            caution.SUBSAMPLING: {"subsample": caution.SUBSAMPLE_SHARE * self.subsample},
            # The penalty is added to a leaf's Hessian, beside which less than 1 does nothing.
            **caution.larger_penalty("l2_regularization", max(float(self.l2_regularization), 1.0)),
        }

    def _encode_targets(self, y: Data, n_rows: int, *, reset: bool) -> FloatArray:
        """Check y, and turn labels into their indices. ``reset`` learns the classes."""
        raise NotImplementedError

    def _make_loss(self) -> BoostingLoss:
        raise NotImplementedError

    def _training_weights(
        self, targets: FloatArray, weights: FloatArray | None
    ) -> FloatArray | None:
        return weights

    # As in scikit-learn, dense rows may hold infinities too.
    def _check_rows(self, X: Data) -> Matrix:
        return check_table(self, X, sparse=True, allow_nan=False, check_finite=not allows_nan(X))

    def _check_training_rows(self, X: Data) -> Matrix:
        return fit_tree_table(
            self, X, self.categorical_features, check_finite=not allows_nan(X), any_order=False
        )

    def _record_categorical(self) -> None:
        is_categorical = self._cardinalities() > 0
        if (declared := declared_in(self._columns)) is not None:
            is_categorical |= declared
        self.is_categorical_: BoolArray | None = is_categorical if is_categorical.any() else None

    def _cardinalities(self) -> IntArray:
        if self._columns is None:
            return np.zeros(self.n_features_in_, dtype=np.int32)
        return self._columns.cardinalities

    @fit_method
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
    ) -> Self:
        """Grow the trees, or more of them if ``warm_start``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            A frame may hold text, categories, dates and missing cells.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 0 is left out.
        X_val, y_val, sample_weight_val : array-like, optional
            The rows by which to stop early, in place of a share of the training rows.

        Returns
        -------
        self
        """
        continues = self.warm_start and "_ensemble" in self.__dict__
        if continues and self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={self.n_iter_} "
                "when warm_start==True"
            )
        rows = self._check_rows(X) if continues else self._check_training_rows(X)
        n_rows = rows.shape[0]
        targets = self._encode_targets(y, n_rows, reset=not continues)
        weights = check_sample_weight(sample_weight, n_rows)
        validation = self._given_validation(X_val, y_val, sample_weight_val)
        parts, loss = self._plan_fit(rows, targets, weights, *validation, continues=continues)
        self._boost(self._make_rounds(parts, loss), parts)
        return self

    def _plan_fit(
        self,
        rows: Matrix,
        targets: FloatArray,
        weights: FloatArray | None,
        *validation: Part,
        continues: bool = False,
    ) -> tuple[list[Part], BoostingLoss]:
        """All that comes before the rounds. It reads no cell of the rows."""
        weights = self._training_weights(targets, weights)
        parts = [Part(rows, np.arange(len(targets)), targets, weights), *validation]
        if not continues:
            self._seed = self._draw_seed()
        parts = self._plan_stopping(parts)

        loss = self._make_loss()
        for part in parts:
            loss.check_targets(part.targets)
        if not continues:
            self._start(loss.base_score(parts[0].targets, parts[0].weights), loss)
        elif (loss.link, loss.n_scores) != (self._ensemble.link, self.n_trees_per_iteration_):
            raise ValueError("A warm start cannot change to a loss with another link.")
        return parts, loss

    def _set_fitted(
        self,
        schema: Schema,
        base_score: FloatArray,
        trees: list[Tree],
        *,
        gains: FloatArray,
        seed: int,
    ) -> Self:
        """Become the model of these parts. ``gains`` has each column's total gain."""
        schema.record_features(self)
        if schema.classes is not None:
            self.classes_ = schema.classes[0]
        self._start(base_score, self._make_loss())
        self._add_trees(trees)
        self._gains, self._seed, self.do_early_stopping_ = gains, seed, False
        return self

    def _given_validation(self, X: Data, y: Data, sample_weight: Data) -> list[Part]:
        if X is None and y is None:
            return []
        if X is None or y is None:
            given, lacking = ("X_val", "y_val") if y is None else ("y_val", "X_val")
            raise ValueError(f"{given} is provided, but {lacking} was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )
        rows = self._check_rows(X)
        n_rows = rows.shape[0]
        targets = self._encode_targets(y, n_rows, reset=False)
        return [Part(rows, np.arange(n_rows), targets, check_sample_weight(sample_weight, n_rows))]

    def _draw_seed(self) -> int:
        """The seed that scikit-learn's booster draws, so that both hold out the same rows."""
        state = self.random_state
        if isinstance(state, np.random.Generator):
            state = draw_seed(state) % 2**32
        return int(check_random_state(state).randint(2**32 - 1, dtype=np.uint64))

    def _plan_stopping(self, parts: list[Part]) -> list[Part]:
        """The training rows and any validation rows, without those of weight 0."""
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = len(parts) > 1 or len(parts[0]) > _MANY_ROWS
        if self.do_early_stopping_ and len(parts) == 1 and self.validation_fraction is not None:
            parts = _stopping.hold_out(
                parts[0], self.validation_fraction, self._seed, stratified=is_classifier(self)
            )
        parts = [p if p.weights is None else p.take(np.flatnonzero(p.weights)) for p in parts]
        if not all(parts):
            raise ValueError(
                f"All {'validation' if parts[0] else 'training'} rows have a weight of zero. Check "
                "sample_weight and class_weight, or set early_stopping=False."
            )
        return parts

    def _start(self, base_score: FloatArray, loss: BoostingLoss) -> None:
        """Become a model without trees."""
        self._record_categorical()
        self._set_trees((), base_score, loss.link)
        self.n_trees_per_iteration_, self.n_iter_ = loss.n_scores, 0
        self.train_score_, self.validation_score_ = np.empty(0), np.empty(0)
        self._gains, self._gain_exponent = np.zeros(self.n_features_in_), 0

    def _settings(self) -> Settings:
        if self.monotonic_cst is not None and self.n_trees_per_iteration_ > 1:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        names, owner = self.__dict__.get("feature_names_in_"), type(self).__name__
        return Settings(
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.max_leaf_nodes,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            l2_regularization=self.l2_regularization,
            max_features=self.max_features,
            subsample=self.subsample,
            directions=read_directions(self.monotonic_cst, names, self._cardinalities(), owner),
            interactions=read_interactions(self.interaction_cst, self.n_features_in_),
            seed=self._seed,
        )

    def _make_rounds(self, parts: list[Part], loss: BoostingLoss) -> Rounds:
        settings, training = self._settings(), parts[0]
        sample = training.take(Bins.sample(len(training), self._seed))
        bins = Bins.of(sample, self._cardinalities(), self.max_bins)
        scores = np.empty((loss.n_scores, sum(map(len, parts))))
        if self.n_iter_:
            scores.T[:] = np.vstack([self._ensemble.raw_scores(p.X)[p.rows] for p in parts])
        else:
            scores.T[:] = self._ensemble.base_score
        return Rounds(parts, bins, Objective.of(loss, parts, scores), settings)

    def _judges(self, rounds: Rounds, parts: list[Part]) -> list[Callable[[], float]]:
        """What scores the training rows, and then any validation rows, after each round."""
        if not self.do_early_stopping_:
            return []
        if self.scoring == "loss":
            return [_stopping.judge_by_loss(rounds, *part) for part in enumerate(parts)]
        return [_stopping.judge_by_scorer(rounds, *p, self, self._seed) for p in enumerate(parts)]

    def _add_trees(self, trees: list[Tree]) -> None:
        ensemble = self._ensemble
        assert ensemble.base_score is not None
        self._set_trees((*ensemble.trees, *trees), ensemble.base_score, ensemble.link)
        self.n_iter_ += len(trees) // self.n_trees_per_iteration_

    def _boost(self, rounds: Rounds, parts: list[Part]) -> None:
        if self.n_iter_:
            rounds.gains += np.ldexp(self._gains, self._gain_exponent - rounds.gain_exponent)
        wanted, judges = range(self.n_iter_, self.max_iter), self._judges(rounds, parts)
        if judges or self.verbose:
            self._boost_watched(rounds, wanted, judges)
        else:
            self._add_trees(rounds.grow(wanted))
        self._gains, self._gain_exponent = rounds.gains, rounds.gain_exponent

    def _boost_watched(
        self, rounds: Rounds, wanted: range, judges: list[Callable[[], float]]
    ) -> None:
        histories = [self.train_score_.tolist(), self.validation_score_.tolist()]
        watched = list(zip(judges, histories, strict=False))
        for judge, history in watched:
            history[:] = history or [judge()]
        status: dict[str, float] = {}
        label = ("training", "validation")[len(judges) > 1]
        for at in progress(wanted, "Boosting", self.verbose, status=status):
            self._add_trees(rounds.grow(range(at, at + 1)))
            for judge, history in watched:
                history.append(judge())
            if watched:
                status[f"{label} score"] = history[-1]
                if _stopping.has_stalled(history, self.n_iter_no_change, self.tol):
                    break
        self.train_score_, self.validation_score_ = map(np.array, histories)
