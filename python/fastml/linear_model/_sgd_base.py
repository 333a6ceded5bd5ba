"""What the estimators that learn by stochastic gradient descent share."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastml._base import caution, params
from fastml._base.batches import batches
from fastml._base.numeric.projection import linear_map
from fastml._base.progress import progress
from fastml._base.protocols import MinibatchHook
from fastml._base.random import make_generator
from fastml._base.sparse import kernel_rows, to_dense
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix
from fastml._base.validation import plain_array, require_finite
from fastml._core import sgd
from fastml._core.loss import Loss, evaluate
from fastml._linear import SparseCoefMixin
from fastml._solvers import (
    ERROR_LOSSES,
    SCHEDULES,
    Learners,
    Patience,
    Settings,
)

ONLINE_RULES: params.Rules = {
    "penalty": params.one_of("l2", "l1", "elasticnet") | params.NONE,
    "alpha": params.NON_NEGATIVE,
    "l1_ratio": params.real(0.0, 1.0, "[]") | params.NONE,
    "fit_intercept": params.BOOLEAN,
    "max_iter": params.integer(1),
    "tol": params.NON_NEGATIVE | params.NONE,
    "shuffle": params.BOOLEAN,
    "verbose": params.VERBOSE,
    "random_state": params.RANDOM_STATE,
    "eta0": params.POSITIVE,
    "early_stopping": params.BOOLEAN,
    "validation_fraction": params.real(0.0, 1.0),
    "n_iter_no_change": params.integer(1),
    "warm_start": params.BOOLEAN,
}
SGD_RULES: params.Rules = {
    **ONLINE_RULES,
    "epsilon": params.NON_NEGATIVE,
    "learning_rate": params.one_of(*SCHEDULES, "adaptive"),
    "power_t": params.NON_NEGATIVE,
    "average": params.integer(1) | params.BOOLEAN,
    "batch_size": params.integer(1) | params.NONE,
}

# A sparse column moves only at the rows that hold it, and the intercept at every row. Slowing the
# intercept keeps it from swinging.
_SPARSE_INTERCEPT_RATE = 0.01
# A hook costs too much to call for every row, so it gets whole batches of at least this many rows.
_HOOK_ROWS = 64
# Noise keeps an ordinary descent within this many times the objective of a model of zeros.
_THROWN_OFF = 100

# A row of weights for each learner, and their intercepts.
Start = tuple[FloatArray, FloatArray]


@dataclass(frozen=True)
class Lessons:
    """Checked rows. ``sides`` is None for a regression, and otherwise as the kernel takes it."""

    X: Matrix
    targets: Array
    weights: FloatArray
    sides: FloatArray | None = None


def _loss_at_zero(lessons: Lessons, settings: Settings) -> float:
    """The mean loss of a model of zeros. For classes, that of the heaviest."""
    targets, weights = np.ones(1), np.array([lessons.weights.sum()])
    if lessons.sides is None:
        targets, weights = plain_array(lessons.targets, np.float64), lessons.weights
    else:
        weights *= lessons.sides[:, 1:].max()
    total = evaluate(settings.loss, settings.epsilon, np.zeros(len(targets)), targets, weights)[0]
    return total / int(np.count_nonzero(lessons.weights))


def _warn_unless_converged(descent: sgd.Descent, objective: float, loss_at_zero: float) -> None:
    if not descent.has_stopped:
        message = "Maximum number of iteration reached before convergence. Raise max_iter."
    elif objective > _THROWN_OFF * loss_at_zero > 0:
        message = (
            f"The descent stalled far from the optimum: its objective is {objective:.3g}, far "
            "above that of a model of zeros. The steps are too long for some rows. Scale the "
            "columns, replace cells that are far too large, or lower the learning rate."
        )
    else:
        return
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


class DescentModel(SparseCoefMixin):
    """A linear model that learns in epochs. A subclass checks the targets."""

    _stored: ClassVar = {"_last_weights": "last_weights"}

    def _check_params(self) -> None:
        super()._check_params()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError("alpha must be > 0 since learning_rate is 'optimal', which uses it.")
        if self.learning_rate in ("pa1", "pa2") and self.loss not in ("hinge", ERROR_LOSSES[2]):
            raise ValueError(
                f"Learning rate {self.learning_rate!r} only works with loss 'hinge' for classes "
                "and 'epsilon_insensitive' for values."
            )

    def _settings(self, X: Matrix) -> Settings:
        l1_share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty, 0.0)
        alpha = 0.0 if self.penalty is None else self.alpha
        is_slowed = scipy.sparse.issparse(X) and self.batch_size == 1
        return Settings(
            loss=Loss[self.loss],
            epsilon=self.epsilon,
            l1=alpha * l1_share,
            l2=alpha * (1 - l1_share),
            schedule=0 if self.learning_rate == "adaptive" else SCHEDULES.index(self.learning_rate),
            slowdown=self.alpha if self.learning_rate == "optimal" else self.power_t,
            intercept_rate=self.fit_intercept * (_SPARSE_INTERCEPT_RATE if is_slowed else 1.0),
            batch_size=self.batch_size or X.shape[0],
            average_from=int(self.average),
        )

    def _first_rate(self) -> float:
        if self.learning_rate != "optimal":
            return float(self.eta0)
        # Bottou's rule: a first step as long as the weights are expected to become.
        # scikit-learn divides it by the loss's gradient at a score of the wrong sign, but only
        # where that exceeds 1, and it is never positive.
        return math.pow(self.alpha, -0.25)

    def _start(self, count: int, coef_init: Data, intercept_init: Data) -> Start:
        """New arrays of the weights and intercepts from which ``fit`` starts."""
        if self.warm_start and "coef_" in self.__dict__:
            coef_init = self._dense_coef() if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        start = np.zeros((count, self.n_features_in_)), np.zeros(count)
        for name, given, part in (
            ("coef_init", coef_init, start[0]),
            ("intercept_init", intercept_init, start[1]),
        ):
            if given is not None:
                values = np.asarray(given, np.float64)
                if values.squeeze().shape != part.squeeze().shape:
                    raise ValueError(
                        f"Provided {name} does not match dataset: its shape is {values.shape}, "
                        f"not {part.shape}."
                    )
                require_finite(values.ravel(), name)
                part[...] = values.reshape(part.shape)
        return start

    def _learners(self, start: Start | None, settings: Settings) -> Learners:
        """Fresh learners at ``start`` or, without one, those that the last call left."""
        step, last = 1, None
        if start is None:
            step, last = int(self.t_), self.__dict__.get("_last_weights")
            coef = np.array(self._dense_coef(), np.float64, order="C", ndmin=2)
            start = coef, np.zeros(len(coef)) + self.intercept_
        count, width = start[0].shape
        sums = np.zeros((count, 0))
        if settings.average_from:
            sums = np.column_stack(start)
            sums *= max(step - settings.average_from, 0)
        if last is not None:
            start = last[:, :-1].copy(), last[:, -1].copy()
        pulled = np.zeros((count, width + 1 if settings.l1 else 0))
        return Learners(start[0], start[1], sums, pulled, self._first_rate(), step)

    def _publish(
        self, weights: FloatArray, intercepts: FloatArray, dtype: Any, *, is_classifier: bool
    ) -> None:
        coef = plain_array(weights, dtype)
        self.coef_, self.intercept_ = coef if is_classifier else coef[0], intercepts.astype(dtype)

    def _learn(
        self,
        lessons: Lessons,
        start: Start | None,
        *,
        one_epoch: bool = False,
        hook: MinibatchHook | None = None,
    ) -> None:
        if one_epoch and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        generator, settings = make_generator(self.random_state), self._settings(lessons.X)
        learners = self._learners(start, settings)
        rows: IntArray = np.flatnonzero(lessons.weights)
        validate = None
        if self.early_stopping:
            rows, validate = self._hold_out(lessons, rows, learners, generator)
        tol, limit = (None, 1) if one_epoch else (self.tol, self.max_iter)
        patience = Patience(tol, self.n_iter_no_change, self.learning_rate == "adaptive")
        descent = sgd.Descent(
            learners, lessons.sides, settings, patience, generator if self.shuffle else None
        )
        X, targets = kernel_rows(lessons.X), plain_array(lessons.targets, np.float64)
        is_classifier = lessons.sides is not None

        def run_rewritten(hook: MinibatchHook) -> None:
            size = settings.batch_size * math.ceil(_HOOK_ROWS / settings.batch_size)
            for some in (rows[batch] for batch in batches(len(rows), size)):
                line = learners.weights, learners.intercepts
                self._publish(*line, np.float64, is_classifier=is_classifier)
                dense = to_dense(lessons.X[some])
                dense = plain_array(hook(self, dense, lessons.targets[some]), dense.dtype)
                descent.run_pass(dense, np.arange(len(some)), targets[some], lessons.weights[some])

        def watched_epochs() -> Iterator[float]:
            for _ in range(limit):
                descent.shuffle(rows)
                if hook is None:
                    descent.run_pass(X, rows, targets, lessons.weights)
                else:
                    run_rewritten(hook)
                yield descent.end_epoch(None if validate is None else validate())
                if descent.has_stopped:
                    return

        if hook or validate or self.verbose:
            curve = list(progress(watched_epochs(), "Epochs", self.verbose, limit))
        else:
            curve = descent.run_epochs(X, rows, targets, lessons.weights, limit).tolist()
        if tol is not None:
            _warn_unless_converged(descent, curve[-1], _loss_at_zero(lessons, settings))

        line, self._last_weights = (learners.weights, learners.intercepts), None
        if settings.average_from:
            means = learners.averaged(descent.steps, settings.average_from)
            line, self._last_weights = (means[:, :-1], means[:, -1]), learners.lines()
        self._publish(*line, lessons.X.dtype, is_classifier=is_classifier)
        self.loss_curve_ = (self.__dict__.get("loss_curve_", []) if start is None else []) + curve
        self.n_iter_, self.t_ = len(curve), float(descent.steps.max())

    def _hold_out(
        self, lessons: Lessons, rows: IntArray, learners: Learners, generator: np.random.Generator
    ) -> tuple[IntArray, Callable[[], FloatArray]]:
        """The rows left to learn from, and each learner's score on the others."""
        kept, held = train_test_split(
            rows,
            test_size=self.validation_fraction,
            stratify=None if lessons.sides is None else lessons.targets[rows],
            random_state=generator.integers(2**32),
        )
        X, targets, weights = lessons.X[held], lessons.targets[held, None], lessons.weights[held]
        shares = weights / weights.sum()

        def validate() -> FloatArray:
            scores = linear_map(X, learners.weights, learners.intercepts)[0]
            if lessons.sides is not None:
                return np.asarray(shares @ ((scores > 0) == (targets == lessons.sides[:, 0])))
            spread = shares @ (targets - shares @ targets) ** 2
            return np.asarray(1 - shares @ (scores - targets) ** 2 / (spread.item() or 1.0))

        return np.sort(kept), validate

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.larger_penalty("alpha", self.alpha, penalty=self.penalty or "l2")
