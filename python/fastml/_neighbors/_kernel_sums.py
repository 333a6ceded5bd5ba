"""Sums of kernels over the training rows: through a tree, or over all pairs if most rows count."""

import math

import numpy as np

from fastml._base.batches import batches
from fastml._base.types import FloatArray
from fastml._core import neighbors
from fastml._neighbors._metric import DISTANCES_PER_CHUNK, Metric
from fastml._neighbors._planner import evenly_spaced

_QUERIES_PER_CHUNK = 1 << 15
_SAMPLE_ROWS = 64
# A term costs about this many times more through the tree than in a tile.
_TREE_TERM_COST = 25
# Tiles hold squares, which must stay far from overflow and underflow.
_TILE_BANDWIDTHS = (1e-100, 1e100)


class KernelSums:
    """The way to sum depends on the training rows alone, so a query's sum is always the same."""

    def __init__(self, rows: FloatArray, shares: FloatArray, metric: Metric) -> None:
        self._rows = rows
        self._metric = metric
        with np.errstate(divide="ignore"):
            self._log_shares = np.log(shares)
        self._tree: neighbors.Searcher | None = None
        self._in_tiles: dict[tuple[str, float, float], bool] = {}

    def logs(self, queries: FloatArray, kernel: str, bandwidth: float, rtol: float) -> FloatArray:
        """For each query, log sum(shares * K(distances / bandwidth))."""
        tolerance = min(max(rtol, float(np.finfo(np.float64).eps)), 0.5)
        settings = kernel, bandwidth, tolerance
        if (in_tiles := self._in_tiles.get(settings)) is None:
            in_tiles = self._in_tiles[settings] = self._most_rows_count(*settings)
        terms = (kernel, bandwidth, self._log_shares)
        logs = np.empty(len(queries))
        compiled = self._metric.is_compiled
        size = _QUERIES_PER_CHUNK if compiled else DISTANCES_PER_CHUNK // len(self._rows)
        for span in batches(len(queries), size):
            if not compiled:
                distances = self._metric.between(queries[span], self._rows)
                neighbors.Searcher(len(self._rows)).kernel_sums(
                    distances, *terms, tolerance, logs[span]
                )
            elif in_tiles:
                name = self._metric.name
                neighbors.all_kernel_sums(self._rows, name, queries[span], *terms, logs[span])
            else:
                self._tree = self._tree or self._searcher(self._rows, "tree")
                self._tree.kernel_sums(queries[span], *terms, tolerance, logs[span])
        return logs

    def _searcher(self, rows: FloatArray, method: str) -> neighbors.Searcher:
        p = self._metric.params.get("p", 2)
        return neighbors.Searcher(rows, method, self._metric.name, p)

    def _most_rows_count(self, kernel: str, bandwidth: float, tolerance: float) -> bool:
        if (
            kernel not in ("gaussian", "exponential")
            or self._metric.p not in (1, 2, math.inf)
            or not _TILE_BANDWIDTHS[0] < bandwidth < _TILE_BANDWIDTHS[1]
        ):
            return False
        if len(self._rows) <= _SAMPLE_ROWS * _TREE_TERM_COST:
            return True
        depth = math.log(len(self._rows) / tolerance)
        radius = bandwidth * (math.sqrt(2 * depth) if kernel == "gaussian" else depth)
        sample = evenly_spaced(self._rows, _SAMPLE_ROWS)
        radii = np.full(len(sample), radius)
        distances, _, _ = self._searcher(sample, "direct").within(
            sample, 0, radii, by_distance=False
        )
        return len(distances) * _TREE_TERM_COST > len(sample) ** 2
