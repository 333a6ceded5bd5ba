"""The training loop: epochs, the learning rate, and when to stop."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._base.progress import progress
from fastml._base.protocols import MinibatchHook
from fastml._base.types import IntArray
from fastml.neural_network._model import Model
from fastml.neural_network._optimiser import Optimiser

# An epoch whose loss is this many times the untrained network's will not recover.
_DIVERGED_RATIO = 1e8
# The "adaptive" schedule divides the rate by the first until it is below the second.
_ADAPTIVE_DIVISOR = 5.0
_LEAST_RATE = 1e-6

_DIVERGENCE_ADVICE = (
    "Training diverged. Lower learning_rate_init, and standardise X and a regression's y."
)
NON_FINITE_ADVICE = (
    "Solver produced non-finite parameter weights. The input data may contain large values and "
    f"need to be preprocessed. {_DIVERGENCE_ADVICE}"
)


@dataclass(frozen=True)
class Schedule:
    """How long to train, and how fast. Fields are named after the estimators' parameters."""

    max_iter: int
    batch_size: int
    shuffle: bool
    learning_rate: str
    learning_rate_init: float
    power_t: float
    tol: float | None
    n_iter_no_change: float
    early_stopping: bool
    verbose: int

    def invscaling_rate(self, rows_seen: int) -> float:
        """The first rate, over a power of the rows seen."""
        return float(self.learning_rate_init / (rows_seen + 1) ** self.power_t)

    def cosine_rate(self, share_done: float) -> float:
        """Half a cosine, from the first rate down to zero (Loshchilov and Hutter 2017)."""
        return self.learning_rate_init * (1 + math.cos(math.pi * share_done)) / 2


@dataclass
class History:
    """The course of training, which may span several calls."""

    losses: list[float]
    scores: list[float]
    best_loss: float = math.inf
    best_score: float = -math.inf
    epochs_without_gain: int = 0
    rows_seen: int = 0

    def record(self, loss: float, score: float | None, schedule: Schedule) -> bool:
        """Add an epoch, and say whether its validation score is the best so far."""
        tol = schedule.tol or 0.0
        is_best = score is not None and score > self.best_score
        if score is not None and schedule.early_stopping:
            gained = score >= self.best_score + tol if schedule.tol is not None else is_best
        else:
            gained = schedule.tol is None or loss <= self.best_loss - tol
        self.epochs_without_gain = 0 if gained else self.epochs_without_gain + 1
        self.losses.append(loss)
        self.best_loss = min(self.best_loss, loss)
        if score is not None:
            self.scores.append(score)
            self.best_score = max(self.best_score, score)
        return is_best


def _stops(optimiser: Optimiser, schedule: Schedule, history: History) -> bool:
    """Whether training has converged. If not, sets the next epoch's learning rate."""
    if schedule.learning_rate == "invscaling":
        optimiser.set_rate(schedule.invscaling_rate(history.rows_seen))
    if history.epochs_without_gain <= schedule.n_iter_no_change:
        return False
    if schedule.learning_rate != "adaptive" or optimiser.settings.rate <= _LEAST_RATE:
        return True
    optimiser.set_rate(optimiser.settings.rate / _ADAPTIVE_DIVISOR)
    history.epochs_without_gain = 0
    return False


def run_epochs(
    optimiser: Optimiser,
    order: IntArray,
    schedule: Schedule,
    history: History,
    random: np.random.RandomState,
    *,
    validate: Callable[[Model], float] | None,
    hook: MinibatchHook | None,
    warn_unconverged: bool,
) -> Model:
    """Train on the rows in ``order``. Returns the last model, or the best under early stopping."""
    model, targets = optimiser.model, optimiser.targets
    optimiser.require_room(schedule.batch_size)
    best = model.copy() if schedule.early_stopping else model
    batch_sizes = np.diff([*range(0, len(order), schedule.batch_size), len(order)])
    # The squared loss is trained as a sum over outputs and, as in scikit-learn, shown as a mean.
    shown_share = 1 / targets.width if targets.loss == "squared" else 1.0

    for epoch in progress(range(schedule.max_iter), "Epochs", schedule.verbose):
        if schedule.learning_rate == "cosine":
            optimiser.set_rate(schedule.cosine_rate(epoch / schedule.max_iter))
        if schedule.shuffle:
            order = order[random.permutation(len(order))]
        losses = optimiser.run_epoch(order, schedule.batch_size, hook)
        with np.errstate(over="ignore", invalid="ignore"):
            batch_losses = losses[:, 0] * shown_share + losses[:, 1]
            loss = float((batch_losses * batch_sizes).sum() / len(order))
        if epoch == 0:
            limit = _DIVERGED_RATIO * (float(batch_losses[0]) + _typical_loss(optimiser))
        is_finite = math.isfinite(loss) and model.is_finite()
        if not is_finite or loss > limit:
            if not (schedule.early_stopping and history.scores):
                raise ValueError(_DIVERGENCE_ADVICE if is_finite else NON_FINITE_ADVICE)
            history.record(loss, math.nan, schedule)
            optimiser.forget_moments()
            message = f"{_DIVERGENCE_ADVICE} The best weights so far are kept."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            return best

        history.rows_seen += len(order)
        is_best = history.record(loss, validate(model) if validate else None, schedule)
        if is_best and schedule.early_stopping:
            best = model.copy()
        if _stops(optimiser, schedule, history):
            return best

    if warn_unconverged and schedule.tol is not None:
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({schedule.max_iter}) reached and the "
            "optimization hasn't converged yet.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return best


def _typical_loss(optimiser: Optimiser) -> float:
    """A loss that the targets alone can explain, in case the first batch was an easy one."""
    targets = optimiser.targets
    if targets.loss in ("softmax", "logistic"):
        return 1.0
    largest = max(float(targets.values.max()), -float(targets.values.min()))
    return 1.0 + largest * largest * targets.scale
