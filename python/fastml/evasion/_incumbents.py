"""The closest fooling version of each row so far, for searches that try candidates."""

from collections.abc import Callable

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.evasion._threat import Threat

# Radii tried at once on the way to the boundary: fewer calls of the model for a few more rows.
_SECTIONS = np.array([0.25, 0.5, 0.75])


class Incumbents:
    """Keeps the best candidates that ``fools(at, values)`` accepts, within a query budget."""

    def __init__(
        self,
        threat: Threat,
        fools: Callable[[IntArray, FloatArray], BoolArray],
        max_queries: float = np.inf,
    ) -> None:
        self.threat = threat
        self.values = threat.origin.copy()
        self.distance = np.full(len(threat), np.inf)
        self.queries_left = np.full(len(threat), float(max_queries))
        self._fools = fools

    def offer(
        self, at: IntArray, candidates: FloatArray, radius: FloatArray | None = None
    ) -> tuple[FloatArray, BoolArray]:
        """Try candidates of shape (rows, tries, columns), each cut to its ``radius`` if given.

        Returns them as they were tried, and which fooled the model. A row that cannot afford all
        of its tries gets none.
        """
        tries, width = candidates.shape[1:]
        rows = np.repeat(at, tries)
        threat, flat = self.threat.take(rows), candidates.reshape(-1, width)
        flat = threat.snap(flat) if radius is None else threat.limit(flat, radius.ravel())
        affordable = self.queries_left[at] >= tries
        self.queries_left[at[affordable]] -= tries
        fooled, asked = np.zeros(len(rows), bool), np.repeat(affordable, tries)
        if asked.any():
            fooled[asked] = self._fools(rows[asked], flat[asked])
        distances = np.where(fooled, threat.distance(flat), np.inf).reshape(-1, tries)
        best = np.arange(len(at)) * tries + distances.argmin(axis=1)
        self.record(at, flat[best], distances.min(axis=1))
        return flat.reshape(candidates.shape), fooled.reshape(-1, tries)

    def record(self, at: IntArray, values: FloatArray, distance: FloatArray) -> None:
        """Keep those that are no farther than the incumbents; infinity marks a failure."""
        better = (distance <= self.distance[at]) & np.isfinite(distance)
        self.values[at[better]], self.distance[at[better]] = values[better], distance[better]

    def approach(self, at: IntArray, far: FloatArray, calls: int, start: float = 0.0) -> None:
        """Shrink fooling rows to the boundary, between ``start`` times their distance and all."""
        if not len(at):
            return
        high = self.threat.take(at).distance(far)
        low, width = start * high, (1 - start) * high
        candidates = np.repeat(far[:, None], len(_SECTIONS), axis=1)
        for _ in range(calls):
            _, fooled = self.offer(at, candidates, low[:, None] + width[:, None] * _SECTIONS)
            width = width * _SECTIONS[0]
            low = low + width * np.where(fooled.any(axis=1), fooled.argmax(axis=1), len(_SECTIONS))

    def found(self) -> IntArray:
        """The rows that have an incumbent."""
        return np.flatnonzero(np.isfinite(self.distance))
