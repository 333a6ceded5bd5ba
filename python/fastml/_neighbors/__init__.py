"""Exact searches among stored rows, for the neighbour estimators, densities and Dask."""

from fastml._neighbors._embedding import make_index
from fastml._neighbors._index import Hits, NeighborIndex
from fastml._neighbors._kernel_sums import KernelSums
from fastml._neighbors._metric import DENSITY_METRIC, METRIC, POWER, Metric, effective_metric

__all__ = [
    "DENSITY_METRIC",
    "METRIC",
    "POWER",
    "Hits",
    "KernelSums",
    "Metric",
    "NeighborIndex",
    "effective_metric",
    "make_index",
]
