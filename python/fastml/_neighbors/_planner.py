"""Chooses the fastest way to search a matrix. Every way gives the same neighbours."""

import numpy as np

from fastml._base.sparse import engine_rows
from fastml._base.types import FloatArray, Matrix
from fastml._core.neighbors import NO_OWN_ROWS, Searcher
from fastml._neighbors._metric import Metric
from fastml._neighbors._shortcuts import Shortcuts, choose_shortcuts

# Preparing a search pays once the queries would have cost as much without it.
_QUERIES_FOR_SCREEN = 6
_QUERIES_FOR_TREE = 400
# Past this many columns a tree is dear to build and likely to be thrown away, so it waits longer.
_DOUBTFUL_COLUMNS = 20
_QUERIES_PER_DOUBTFUL_COLUMN = 100
_QUERIES_FOR_SHORTCUTS = 600
_PAIRS_FOR_SHORTCUTS = 2e7
# A call with one query must still read all rows, which costs as much as this many queries.
_QUERIES_PER_CALL = 50

_FEWEST_TREE_ROWS = 128
# Up to the first, a tree always wins. Past the second it seldom does, and shortcuts start to.
_FEW_COLUMNS = 5
_MOST_TREE_COLUMNS = 64
_PROBES = 64
# A tree spends this many times longer on a row than a Euclidean scan does.
_TREE_ROW_COST = 4.0
# A scan meets rows in no useful order, so it checks several for each neighbour that it keeps.
# That costs as much as scanning this many values.
_SCAN_VALUES_PER_NEIGHBOR = 12_000
# A tree finds rows out of order, which costs more than a scan if they are over this share of all.
_MOST_TREE_HITS = 0.02


def evenly_spaced(X: Matrix, count: int) -> Matrix:
    """At most ``count`` rows from all over X."""
    return X[np.linspace(0, X.shape[0] - 1, min(count, X.shape[0]), dtype=np.intp)]


class Planner:
    """Builds searches as the queries come to repay them. Threads that race only repeat work."""

    def __init__(self, rows: Matrix, metric: Metric, algorithm: str) -> None:
        self._rows = rows
        self._metric = metric
        self._algorithm = algorithm if metric.params.get("p", 2) >= 1 else "brute"
        self._queries_seen = 0
        self._screen: Searcher | None = None
        self._final: Searcher | None = None
        self._chose_tree = False

    def searcher(self, queries: Matrix, k: int, n_queries: int) -> Searcher:
        """The search for the first of ``n_queries`` queries, each of which wants about k rows."""
        if self._final is not None:
            return self._final
        demand = self._queries_seen + n_queries
        self._queries_seen += max(queries.shape[0], _QUERIES_PER_CALL)
        if not isinstance(self._rows, np.ndarray):
            self._final = self._build("screen")
        elif self._algorithm in ("kd_tree", "ball_tree"):
            self._final = self._build("tree")
        elif demand < _QUERIES_FOR_SCREEN:
            return self._build("direct")
        elif demand >= self._queries_for_tuning():
            if queries.shape[0] < _PROBES:
                queries, k = self._rows, k + 1
            self._final = self._tuned(evenly_spaced(queries, _PROBES), min(k, len(self._rows)))
        else:
            self._screen = screen = self._screen or self._build("screen")
            return screen
        self._screen = None
        return self._final

    def scan_for(self, n_hits: float) -> Searcher | None:
        """A scan, if that beats the chosen tree for queries that each list this many rows."""
        if not self._chose_tree or n_hits <= _MOST_TREE_HITS * self._rows.shape[0]:
            return None
        self._screen = screen = self._screen or self._build("screen")
        return screen

    def _build(self, method: str, shortcuts: Shortcuts | None = None) -> Searcher:
        p = self._metric.params.get("p", 2)
        return Searcher(engine_rows(self._rows), method, self._metric.name, p, *(shortcuts or ()))

    def _queries_for_tuning(self) -> float:
        n_rows, n_columns = self._rows.shape
        if n_columns <= _DOUBTFUL_COLUMNS:
            return _QUERIES_FOR_TREE
        if n_columns <= _MOST_TREE_COLUMNS:
            return float(_QUERIES_PER_DOUBTFUL_COLUMN * n_columns)
        return float(max(_QUERIES_FOR_SHORTCUTS, _PAIRS_FOR_SHORTCUTS / n_rows))

    def _tuned(self, probes: FloatArray, k: int) -> Searcher:
        n_rows, n_columns = self._rows.shape
        if n_columns > _MOST_TREE_COLUMNS:
            if self._metric.name in ("euclidean", "sqeuclidean", "cosine"):
                shortcuts = choose_shortcuts(self._rows, probes, k, self._metric.name == "cosine")
                if shortcuts is not None:
                    return self._build("screen", shortcuts)
        elif self._algorithm == "auto" and n_rows >= _FEWEST_TREE_ROWS:
            tree = self._build("tree")
            if n_columns <= _FEW_COLUMNS or self._prunes_enough(tree, probes, k):
                self._chose_tree = True
                return tree
            del tree
        return self._screen or self._build("screen")

    def _prunes_enough(self, tree: Searcher, probes: FloatArray, k: int) -> bool:
        shape = (len(probes), k)
        measured = tree.nearest(probes, NO_OWN_ROWS, np.empty(shape), np.empty(shape, np.int64))
        # Other scans take two operations a column, as the tree does.
        row_cost = _TREE_ROW_COST / (2 if self._metric.name in ("manhattan", "chebyshev") else 1)
        n_rows, n_columns = self._rows.shape
        scan_cost = n_rows + k * _SCAN_VALUES_PER_NEIGHBOR / n_columns
        return bool(measured * row_cost < len(probes) * scan_cost)
