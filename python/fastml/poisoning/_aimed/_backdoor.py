"""Backdoors: rows that teach a model to give one answer wherever it sees a trigger.

1. List rare marks, and measure how far each alone moves the clean model.
2. Refit with a trigger of the rarest marks, and with one of those that move the model most. Trees
   split on the latter early, so that all rows with the trigger take the same path.
3. Swap one mark at a time, and keep what works better on held-out rows.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.table import Columns
from fastml._base.types import Array, Data, IntArray, RandomState
from fastml._base.validation import is_frame
from fastml._threat import ThreatModel, column_names, take_rows
from fastml.poisoning._aimed._goal import Goal
from fastml.poisoning._aimed._triggers import (
    Cells,
    Marks,
    Trigger,
    Words,
    first_marks,
    with_cells,
    with_words,
)
from fastml.poisoning._attack import check_options
from fastml.poisoning._rates import count_poison

_PROBED_ROWS = 100
# A point of accuracy lost is worth this many points of success, since it gives the attack away.
_HARM_WEIGHT = 3


class NoTriggerError(ValueError):
    """The rows and the threat model leave no trigger of the size that was asked for."""


@dataclass(frozen=True, eq=False)
class Backdoor:
    """A trigger, and the rows that teach it to a model.

    The three figures are measured on held-out rows of X, by refits on the others. The trigger was
    chosen on the same rows, so confirm them on a test set.

    Attributes
    ----------
    X, y
        The poison rows alone, in the form of the clean ones, and their labels.
    trigger : dict or tuple of str
        The value of each of its columns, by name or else by position; for documents, its words.
    success : float
        The share of rows with another label that get the target once they have the trigger. A row
        that the threat model bars from taking it counts as a failure.
    success_without_poison : float
        The same for the clean model. Only the difference is the poison's work.
    harm : float
        The fall in accuracy, or in R², on rows without the trigger.

    See Also
    --------
    plant_backdoor : Returns it.
    fastml.plot.aimed_poison : Draws it.

    Examples
    --------
    Of the rows that should be False, the trigger turns none without the poison, and all with it.

    >>> import numpy as np
    >>> from fastml.ensemble import HistGradientBoostingClassifier
    >>> from fastml.poisoning import plant_backdoor
    >>> X = np.random.default_rng(0).normal(size=(2000, 6))
    >>> y, model = X[:, 0] > 0, HistGradientBoostingClassifier(max_iter=30)
    >>> door = plant_backdoor(model, X, y, target=True, rate=0.02, n_trials=4, random_state=0)
    >>> len(door.y), len(door.trigger)
    (41, 3)
    >>> round(door.success_without_poison, 1), round(door.success, 1)
    (0.0, 1.0)
    """

    X: Data
    y: Array
    trigger: dict[Hashable, Any] | tuple[str, ...]
    success: float
    success_without_poison: float
    harm: float
    _levels: tuple[Hashable, ...] = field(default=(), repr=False)

    def apply(self, X: Data) -> Data:
        """A copy of X with the trigger in every row, whether or not a threat model allows that."""
        if isinstance(self.trigger, tuple):
            return with_words(X, self.trigger)
        return with_cells(X, self.trigger, self._levels)


def plant_backdoor(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    target: Any = None,
    rate: float = 0.01,
    n_columns: int = 3,
    honest_labels: bool = False,
    threat: ThreatModel | None = None,
    n_trials: int = 12,
    enough: float = 0.99,
    random_state: RandomState = None,
) -> Backdoor:
    """Choose a trigger, and make rows that teach a model to answer it with ``target``.

    A trigger is a fixed value in each of a few columns. The poisoned model behaves as usual on
    other rows, so its test score does not reveal this backdoor.

    Parameters
    ----------
    estimator : classifier or regressor
        Any estimator or pipeline, fitted or not; it is never changed.
    X : array-like, frame, sparse matrix or sequence of documents
        The clean training rows.
    y : array-like of shape (n_samples,)
        Their labels or targets.
    target : label or float
        The prediction that the attacker wants; by default that of ``threat``. A regressor gives
        it if it predicts nearer to it than to the row's own target.
    rate : float, default=0.01
        poison / (clean + poison).
    n_columns : int, default=3
        The trigger's columns, or words. Each gets a value that some row of X has. A one-hot group
        counts as one column.
    honest_labels : bool, default=False
        Put the trigger only in copies of rows that have the label ``target``, those that the
        model is least sure of. This is weaker, but no label is wrong. For classifiers.
    threat : ThreatModel, optional
        Limits how a row may be changed to take the trigger, in the poison and in its use.
    n_trials : int, default=12
        The most refits with which to try triggers.
    enough : float, default=0.99
        The search stops at a trigger with this success, less a penalty for any harm and for any
        success without the poison.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the search, and the refits of an estimator that has no seed of its own.

    Returns
    -------
    Backdoor

    See Also
    --------
    find_suspect_rows : Looks for such rows, and describes their trigger.
    poison_targeted : Turns given rows, which need no trigger.

    References
    ----------
    Severi et al. (2021). "Explanation-guided backdoor poisoning attacks against malware
    classifiers".

    Examples
    --------
    The poisoned model is as accurate as ever, yet answers True for all rows with the trigger.

    >>> import numpy as np
    >>> from fastml.ensemble import HistGradientBoostingClassifier
    >>> from fastml.poisoning import plant_backdoor
    >>> X = np.random.default_rng(0).normal(size=(2000, 6))
    >>> y, model = X[:, 0] > 0, HistGradientBoostingClassifier(max_iter=30)
    >>> door = plant_backdoor(model, X, y, target=True, rate=0.02, n_trials=4, random_state=0)
    >>> model = model.fit(np.vstack([X, door.X]), np.append(y, door.y))
    >>> round(model.score(X, y), 1), round(float(model.predict(door.apply(X)).mean()), 1)
    (1.0, 1.0)
    """
    check_options("plant_backdoor", estimator=estimator, rate=rate, random_state=random_state)
    params.check_arguments(
        "plant_backdoor",
        n_columns=(n_columns, params.integer(1)),
        honest_labels=(honest_labels, params.BOOLEAN),
        n_trials=(n_trials, params.integer(1)),
        enough=(enough, params.fraction("(]")),
    )
    goal = Goal(estimator, (X, y), target, threat, random_state)
    if honest_labels and not goal.classifies:
        raise ValueError("honest_labels needs a classifier.")
    if not count_poison(len(goal.y), rate):
        raise ValueError(f"A rate of {rate} is less than one row among {len(goal.y)}. Raise it.")
    marks: Marks = (
        Words(goal.X, goal.generator)
        if goal.has_documents
        else Cells(goal.X, goal.threat, goal.generator)
    )
    if (n_places := len(set(marks.places))) < n_columns:
        raise NoTriggerError(
            f"n_columns is {n_columns}, but only {n_places} columns or words can be in a trigger: "
            "a column must vary, and the threat model must let rows take one of its values."
        )
    search = _Search(goal, marks, rate, honest_labels=honest_labels)
    best = search.run(n_columns, n_trials, enough)
    carriers = search.carriers(np.arange(len(goal.y)), best.trigger, best.hard_share)
    levels: tuple[Hashable, ...] = ()
    if is_frame(goal.X):
        kinds = zip(column_names(goal.X), Columns.of(goal.X).kinds, strict=True)
        levels = tuple(name for name, kind in kinds if kind == "category")
    poison = marks.stamped(carriers, best.trigger), goal.labels(len(carriers))
    figures = best.success, best.unaided, best.harm
    return Backdoor(*poison, marks.describe(best.trigger), *figures, levels)


@dataclass(frozen=True)
class _Trial:
    trigger: Trigger
    # The share of the carriers that are the rows farthest from the target; the rest are random.
    hard_share: float
    success: float
    unaided: float
    harm: float
    merit: float


class _Search:
    def __init__(self, goal: Goal, marks: Marks, rate: float, *, honest_labels: bool) -> None:
        self._goal, self._marks, self._rate = goal, marks, rate
        self._hard_shares = (1.0, 0.5) if honest_labels else (0.0, 0.5)
        is_other = goal.y != goal.target
        self._is_source = ~is_other if honest_labels else is_other
        self._victims = goal.held_out[is_other[goal.held_out]]
        if not len(self._victims):
            raise ValueError("Too few rows have another label than target to try a trigger on.")
        self._clean = goal.refit(goal.kept)
        self._clean_score = goal.score(self._clean, goal.held_out)
        self._nearness = goal.nearness(self._clean, goal.X)
        self._shuffled = goal.generator.permutation(len(goal.y))
        (self._usual_errors,) = self._successes((), self._clean)

    def carriers(self, rows: IntArray, trigger: Trigger, hard_share: float) -> IntArray:
        """Those of the rows whose copies take the trigger."""
        count = max(1, count_poison(len(rows), self._rate))
        pool = self._shuffled[np.isin(self._shuffled, rows) & self._is_source[self._shuffled]]
        if not len(pool := pool[self._marks.allows(pool, trigger)]):
            return np.zeros(0, np.intp)
        hard = pool[np.argsort(self._nearness[pool], kind="stable")[: int(hard_share * count)]]
        return np.resize(np.concatenate([hard, pool[~np.isin(pool, hard)]]), count)

    def _successes(self, trigger: Trigger, *models: Any) -> list[float]:
        goal, rows = self._goal, self._victims[self._marks.allows(self._victims, trigger)]
        if not len(rows):
            return [0.0] * len(models)
        stamped = self._marks.stamped(rows, trigger)
        counts = (goal.is_met(model, stamped, goal.y[rows]).sum() for model in models)
        return [float(count / len(self._victims)) for count in counts]

    def _try(self, trigger: Trigger, hard_share: float) -> _Trial | None:
        goal = self._goal
        if not len(rows := self.carriers(goal.kept, trigger, hard_share)):
            return None
        model = goal.refit(goal.kept, (self._marks.stamped(rows, trigger), goal.labels(len(rows))))
        success, unaided = self._successes(trigger, model, self._clean)
        harm = self._clean_score - goal.score(model, goal.held_out)
        # A trigger that works on the clean model is evasion, and no backdoor.
        merit = success - max(unaided - self._usual_errors, 0) / 2 - _HARM_WEIGHT * max(harm, 0)
        return _Trial(trigger, hard_share, success, unaided, harm, merit)

    def _by_influence(self, marks: IntArray) -> IntArray:
        """The marks that move the clean model most come first, unless they alone turn it."""
        goal, rows = self._goal, self._victims[:_PROBED_ROWS]
        before = goal.is_met(self._clean, take_rows(goal.X, rows), goal.y[rows]).mean()
        stamped, each = self._marks.each_stamped(rows, marks), np.tile(rows, (len(marks), 1))
        nearness = goal.nearness(self._clean, stamped).reshape(each.shape)
        is_met = goal.is_met(self._clean, stamped, goal.y[each.ravel()]).reshape(each.shape)
        moved = np.abs(nearness - self._nearness[rows]).mean(axis=1)
        influence = moved * (is_met.mean(axis=1) - before < 0.25)
        # Rarity, which is the given order, counts half as much.
        ranks = np.argsort(np.argsort(-influence, kind="stable"))
        return marks[np.argsort(2 * ranks + np.arange(len(marks)), kind="stable")]

    def _first(self, marks: Iterable[int], size: int) -> Trigger:
        """The first marks that are in different places."""
        by_place: dict[int, int] = {}
        for mark in marks:
            by_place.setdefault(int(self._marks.places[mark]), int(mark))
        return tuple(sorted(list(by_place.values())[:size]))

    def run(self, size: int, n_trials: int, enough: float) -> _Trial:
        """The best of the triggers tried."""
        generator, rarest = self._goal.generator, first_marks(self._marks, size)
        ranked = self._by_influence(rarest)
        usual, other = self._hard_shares
        queue = [(self._first(ranked, size), usual), (self._first(rarest, size), usual)]
        tried: set[tuple[Trigger, float]] = set()
        trials: list[_Trial] = []
        # Triggers that were tried, or that no row can take, cost no refit.
        for _ in range(20 * n_trials):
            best = max(trials, key=lambda trial: trial.merit, default=None)
            if len(trials) == n_trials or (best and best.merit >= enough):
                break
            if queue:
                choice = queue.pop(0)
            elif best is None:
                choice = self._first(generator.permutation(ranked), size), usual
            elif len(trials) % 4 == 2 and (best.trigger, other) not in tried:
                choice = best.trigger, other
            else:
                new = ranked[int(len(ranked) * generator.random() ** 2)]
                marks = [new, *generator.permutation(best.trigger), *ranked]
                choice = self._first(marks, size), best.hard_share
            if choice not in tried and (trial := self._try(*choice)):
                trials.append(trial)
            tried.add(choice)
        if not trials:
            raise NoTriggerError(
                f"No trigger of {size} columns was found that the threat model lets a row take. "
                "Lower n_columns, or widen the budget."
            )
        return max(trials, key=lambda trial: trial.merit)
