"""Targeted poison: the fewest rows that turn some given predictions.

Each target row has a *decoy*: the valid row most like it, with the wanted label. A *plan* lists
decoys, which may repeat. It grows by decoys of rows that still resist, and is then pruned.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fastml._base import params
from fastml._base.types import Array, BoolArray, Data, IntArray, RandomState
from fastml._threat import ThreatModel, as_rows, match_columns, take_rows
from fastml.poisoning._aimed._goal import Goal
from fastml.poisoning._aimed._triggers import editable_table
from fastml.poisoning._attack import check_options
from fastml.poisoning._partition._hashing import hash_rows
from fastml.poisoning._rates import RATE, count_poison

_GROWTH = 0.5
# A row this many times as far from the centre has more leverage on a linear model.
_STRETCH = 3.0
_MAX_SOURCES = 2000
_MAX_PRUNING_REFITS = 20


@dataclass(frozen=True, eq=False)
class TargetedPoison:
    """Rows that turn some predictions, and what they do to the others.

    Attributes
    ----------
    X, y
        The poison rows alone, in the form of the clean ones, and their labels.
    success : bool
        Whether enough predictions turned. If not, this is the poison that turned the most.
    turned : ndarray of bool of shape (n_targets,)
        Which rows get the target from a fit to the clean rows followed by the poison.
    harm : float
        The fall in accuracy, or in R², on held-out rows of X that are not in ``X_target``.

    See Also
    --------
    poison_targeted : Returns it.
    fastml.plot.aimed_poison : Draws it.

    Examples
    --------
    A fully grown tree believes a single planted row.

    >>> from fastml.poisoning import poison_targeted
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y = [[income] for income in range(40)], ["refuse"] * 20 + ["approve"] * 20
    >>> tree = DecisionTreeClassifier()
    >>> poison = poison_targeted(tree, X, y, [[4.5]], target="approve", random_state=0)
    >>> poison.X.tolist(), poison.y.tolist(), poison.turned.tolist()
    ([[4.5]], ['approve'], [True])
    """

    X: Data
    y: Array
    success: bool
    turned: BoolArray
    harm: float


def poison_targeted(
    estimator: Any,
    X: Data,
    y: Data,
    X_target: Data,
    *,
    target: Any = None,
    share: float = 1.0,
    max_rate: float = 0.1,
    threat: ThreatModel | None = None,
    random_state: RandomState = None,
) -> TargetedPoison:
    """Find few rows that, added to the training set, make a model give some rows ``target``.

    The count is the least that a search of some dozens of refits finds, not the least there is.
    It leaves no margin, so a fit with another seed or order of rows may need a few more.

    Parameters
    ----------
    estimator : classifier or regressor
        Any estimator or pipeline, fitted or not; it is never changed.
    X : array-like, frame, sparse matrix or sequence of documents
        The clean training rows.
    y : array-like of shape (n_samples,)
        Their labels or targets.
    X_target : rows in the form of X
        The rows to turn, or a sample of the subgroup to turn.
    target : label or float
        The class that the attacker wants; by default that of ``threat``. For a regressor, a value
        inside the range of y, which each prediction must reach or pass from where it is without
        poison. The poison's targets are then the ends of that range.
    share : float, default=1.0
        The share of ``X_target`` that must get it. For a subgroup, a lower one takes far less.
    max_rate : float, default=0.1
        The most poison, as poison / (clean + poison).
    threat : ThreatModel, optional
        With one, each poison row is a clean row, changed only as it allows. Without, copies of
        ``X_target`` may be planted.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the search, and the refits of an estimator that has no seed of its own.

    Returns
    -------
    TargetedPoison

    See Also
    --------
    PartitionEnsemble : Proves a least number of rows that this takes.

    References
    ----------
    Jagielski et al. (2021). "Subpopulation data poisoning attacks".

    Examples
    --------
    Three planted rows outvote the other two of a row's five neighbours.

    >>> import numpy as np
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> from fastml.poisoning import poison_targeted
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = np.where(X[:, 0] > 0, "yes", "no")
    >>> model = KNeighborsClassifier(5)
    >>> poison = poison_targeted(model, X, y, [[-1.5, 0.0]], target="yes", random_state=0)
    >>> poison.success, len(poison.y)
    (True, 3)
    """
    check_options("poison_targeted", estimator=estimator, random_state=random_state)
    params.check_arguments(
        "poison_targeted", share=(share, params.real(0.0, 1.0, "(]")), max_rate=(max_rate, RATE)
    )
    goal = Goal(estimator, (X, y), target, threat, random_state)
    X_target = match_columns(as_rows(X_target), goal.X, "X_target")
    if not X_target.shape or not X_target.shape[0]:
        raise ValueError("X_target has no rows.")
    needed = math.ceil(share * X_target.shape[0] * (1 - 1e-12))
    limit, searches = count_poison(len(goal.y), max_rate), []
    clean = goal.refit()
    labels = _poison_labels(goal, clean, X_target)
    for decoys in _decoys(goal, X_target):
        searches.append(search := _Search(goal, X_target, (decoys, labels), needed))
        search.grow(clean, limit)
        limit = min(limit, len(search.plan)) if search.succeeds else limit
    best = min(searches, key=lambda each: (-min(each.turned.sum(), needed), len(each.plan)))
    best.prune()
    poison = best.poison(best.plan)
    return TargetedPoison(*poison, best.succeeds, best.turned, _harm(goal, X_target, poison))


def _poison_labels(goal: Goal, clean: Any, X_target: Data) -> Array:
    """The label of each row's decoy. A number pulls as hard as the range of y allows."""
    if goal.classifies:
        return goal.labels(X_target.shape[0])
    low, high = goal.y.min(), goal.y.max()
    if not low < goal.target < high:
        raise ValueError(
            f"target must lie inside the range of y, {low:g} to {high:g}. Got {goal.target:g}."
        )
    return np.asarray(np.where(np.ravel(clean.predict(X_target)) <= goal.target, high, low))


def _harm(goal: Goal, X_target: Data, poison: tuple[Data, Array]) -> float:
    is_target = np.isin(hash_rows(take_rows(goal.X, goal.held_out), 0), hash_rows(X_target, 0))
    if not len(rest := goal.held_out[~is_target]):
        return math.nan
    before, after = goal.refit(goal.kept), goal.refit(goal.kept, poison)
    return goal.score(before, rest) - goal.score(after, rest)


def _decoys(goal: Goal, X_target: Data) -> Iterator[Data]:
    """Sets of one decoy for each target row."""
    if not goal.is_limited:
        yield X_target
        if goal.has_documents or scipy.sparse.issparse(goal.X) or len(goal.X.shape) > 2:
            return
    table, region = editable_table(goal.X, goal.threat)
    aims, is_unknown = table.read(X_target, "X_target")
    is_number, deviations = table.is_number, table.deviations()
    units = np.where(is_number & (deviations > 0), deviations, 1.0)
    centre, (low, high) = np.median(table.values, axis=0), table.extremes()
    stretched = np.where(is_number, np.clip(centre + _STRETCH * (aims - centre), low, high), aims)
    sources = goal.generator.permutation(np.flatnonzero(region.obeys(region.origin)))
    if not len(sources):
        raise ValueError("Poison starts from clean rows, and none of X keeps the threat's rules.")
    region, budget = region.take(sources[:_MAX_SOURCES]), goal.threat.budget
    for wanted in [aims, stretched] if goal.is_limited else [stretched]:
        rows, decoys = np.zeros(len(wanted), np.intp), np.zeros_like(wanted)
        for at, aim in enumerate(wanted):
            moved = region.snap(np.where(is_unknown[at], region.origin, aim))
            moved = moved if budget is None else region.enforce(moved, budget)
            moved = np.where(region.admits(moved, budget)[:, None], moved, region.origin)
            gaps = np.where(is_number, np.abs(moved - aim) / units, moved != aim)
            gaps = np.where(is_unknown[at], 0, gaps)
            nearest = (gaps + (table.missing[region.rows] != is_unknown[at])).sum(axis=1).argmin()
            rows[at], decoys[at] = region.rows[nearest], moved[nearest]
        yield table.in_given_form(table.query(rows, decoys))


class _Search:
    """The best plan so far with one set of decoys, and which rows it turns."""

    def __init__(self, goal: Goal, X_target: Data, decoys: tuple[Data, Array], needed: int) -> None:
        self._goal, self._X_target, self._needed = goal, X_target, needed
        self._decoys, self._labels = decoys
        self.plan: IntArray = np.zeros(0, np.intp)
        self.turned: BoolArray = np.zeros(X_target.shape[0], bool)

    @property
    def succeeds(self) -> bool:
        return bool(self.turned.sum() >= self._needed)

    def poison(self, plan: IntArray) -> tuple[Data, Array]:
        return take_rows(self._decoys, plan), self._labels[plan]

    def _turned_by(self, model: Any) -> BoolArray:
        goal = self._goal
        if goal.classifies:
            return goal.is_met(model, self._X_target)
        beyond = np.ravel(model.predict(self._X_target)) - goal.target
        return np.asarray(beyond * np.sign(self._labels - goal.target) >= 0)

    def grow(self, model: Any, limit: int) -> None:
        """From the clean model, add decoys until enough rows turn or the limit is reached."""
        goal, plan = self._goal, self.plan
        while True:
            turned = self._turned_by(model)
            if turned.sum() > self.turned.sum():
                self.plan, self.turned = plan, turned
            if self.succeeds or len(plan) >= limit:
                return
            resisting = np.flatnonzero(~turned)
            nearness = goal.nearness(model, self._X_target)[resisting]
            easiest = resisting[np.argsort(-nearness)[: self._needed - turned.sum()]]
            count = min(max(1, int(_GROWTH * len(plan))), limit - len(plan))
            plan = np.append(plan, np.resize(goal.generator.permutation(easiest), count))
            model = goal.refit(poison=self.poison(plan))

    def prune(self) -> None:
        """Drop random decoys while the plan succeeds: fewer at a time after each failure."""
        count, spared = max(1, len(self.plan) // 4), set[int]()
        for _ in range(_MAX_PRUNING_REFITS if self.succeeds else 0):
            places = np.flatnonzero(~np.isin(self.plan, list(spared)))
            if len(self.plan) < 2 or not len(places):
                return
            dropped = self._goal.generator.permutation(places)[:count]
            plan = np.delete(self.plan, dropped)
            turned = self._turned_by(self._goal.refit(poison=self.poison(plan)))
            if turned.sum() >= self._needed:
                self.plan, self.turned = plan, turned
            elif count == 1:
                spared.add(int(self.plan[dropped[0]]))
            else:
                count = count * 2 // 3
