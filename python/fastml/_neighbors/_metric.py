"""Metrics: their names, and which of them the compiled searches know."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric, pairwise_distances

from fastml._base.params import CALLABLE, instance_of, one_of, real
from fastml._base.types import FloatArray, Matrix
from fastml._base.validation import plain_array
from fastml._pairwise import SCIPY_METRICS, scipy_distances

# Distances that are not computed by the compiled core come in blocks of this many.
DISTANCES_PER_CHUNK = 1 << 22

_ALIASES = {
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
}
_NORMS = {"manhattan": 1.0, "euclidean": 2.0, "chebyshev": math.inf}
_NORM_NAMES = {p: name for name, p in _NORMS.items()}
_DENSE_ONLY = ("braycurtis", "canberra")
_COMPILED = (*_NORMS, "minkowski", "sqeuclidean", "cosine", *_DENSE_ONLY)
_BY_FORMULA_FOR_DENSITIES = (
    *("dice", "hamming", "haversine", "jaccard", "mahalanobis"),
    *("rogerstanimoto", "russellrao", "seuclidean", "sokalsneath"),
)
_BY_FORMULA = (*_BY_FORMULA_FOR_DENSITIES, "correlation", "nan_euclidean", "yule")

DENSITY_METRIC = one_of(*_NORMS, "minkowski", *_DENSE_ONLY, *_ALIASES, *_BY_FORMULA_FOR_DENSITIES)
METRIC = (
    one_of(*_COMPILED, *_ALIASES, *_BY_FORMULA, "precomputed")
    | CALLABLE
    | instance_of(DistanceMetric)
)
POWER = real(0.0, math.inf, "(]")


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """The metric and its arguments, with Minkowski's under a name of its own where it has one."""
    params = dict(metric_params or {})
    if metric != "minkowski":
        return metric, params
    p, w = params.pop("p", p), params.pop("w", None)
    POWER.check("p", p, "the Minkowski metric")
    if w is None and p in _NORM_NAMES:
        return _NORM_NAMES[p], params
    return metric, {**params, "p": p, "w": w}


@dataclass(frozen=True)
class Metric:
    """A metric under its usual name."""

    name: Any
    params: dict[str, Any]

    @classmethod
    def of(cls, metric: Any, params: dict[str, Any] | None) -> "Metric":
        """From any of a metric's names, a function or a ``DistanceMetric``."""
        name = _ALIASES.get(metric, metric) if isinstance(metric, str) else metric
        name, params = effective_metric(name, 2, params)
        if name == "minkowski" and params["w"] is None:
            del params["w"]
        return cls(name, params)

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled searches compute it themselves."""
        known = {"p"} if self.name == "minkowski" else set()
        return self.name in _COMPILED and self.params.keys() <= known

    @property
    def takes_sparse_rows(self) -> bool:
        """Functions and ``DistanceMetric`` objects are left to answer for themselves."""
        return not isinstance(self.name, str) or (self.is_compiled and self.name not in _DENSE_ONLY)

    @property
    def p(self) -> float | None:
        """The norm that it takes of a difference, if it is one."""
        if not self.is_compiled:
            return None
        return float(self.params["p"]) if self.name == "minkowski" else _NORMS.get(self.name)

    def between(self, queries: Matrix, rows: Matrix) -> FloatArray:
        """All distances, for a metric that is not compiled."""
        if isinstance(self.name, DistanceMetric):
            distances = self.name.pairwise(queries, rows)
        elif self.name in SCIPY_METRICS:
            distances = scipy_distances(self.name, queries, rows, **self.params)
        else:
            distances = pairwise_distances(queries, rows, metric=self.name, **self.params)
        return plain_array(distances, np.float64)
