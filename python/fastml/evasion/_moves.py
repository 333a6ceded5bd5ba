"""The best valid change against a linear score, whose slopes are given for each row's terms."""

import numpy as np

from fastml._base.types import FloatArray
from fastml.evasion._terms import level_starts
from fastml.evasion._threat import SLACK, Threat


class Moves:
    """For each cell, the one way to move that raises the score: its gain per step, and its room.

    A category is a whole number with room for one step, which leads to its best level.
    """

    def __init__(self, threat: Threat, slopes: FloatArray) -> None:
        self._threat = threat
        numeric = slopes[:, : len(threat.scale)]
        self._ends = np.where(numeric > 0, threat.upper, threat.lower)
        self.gains = np.abs(numeric)
        self.rooms = np.abs(self._ends - threat.origin)
        starts, rows = level_starts(threat.n_levels), np.arange(len(threat))
        for column in threat.categorical:
            levels = slopes[:, starts[column] : starts[column + 1]]
            own = levels[rows, threat.origin[:, column].astype(np.intp)]
            self._ends[:, column] = levels.argmax(axis=1)
            self.gains[:, column] = levels.max(axis=1) - own
            self.rooms[:, column] = threat.lower[:, column] < threat.upper[:, column]
        self.rooms[self.gains == 0] = 0

    def _values(self, steps: FloatArray) -> FloatArray:
        origin = self._threat.origin
        moved = origin + np.copysign(steps, self._ends - origin)
        return np.where((steps > 0) & (steps >= self.rooms), self._ends, moved)

    def _solve(self, goals: FloatArray, by_cost: bool) -> tuple[FloatArray, FloatArray]:
        from fastml.evasion._knapsack import solve

        threat = self._threat
        steps, bound = solve(
            self.gains, self.rooms, threat.scale, threat.whole, threat.norm, goals, by_cost=by_cost
        )
        return self._values(steps), bound

    def furthest(self, radius: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values that gain most within each radius, and an upper bound on that gain."""
        threat = self._threat
        if threat.norm != np.inf:
            return self._solve(radius, by_cost=True)
        steps = radius[:, None] * threat.scale
        steps = np.minimum(np.where(threat.whole, np.floor(steps * SLACK), steps), self.rooms)
        return self._values(steps), (steps * self.gains).sum(axis=1)

    def cheapest(self, gain: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The nearest values that gain this much, and a lower bound on their distance."""
        return self._solve(gain, by_cost=False)
