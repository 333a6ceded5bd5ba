"""Distances and kernels between all pairs of rows, for metrics, SVMs, neighbours and linkage."""

from fastml._pairwise._formula import Formula, alike_rows, allocate_matrix, termwise_matrix
from fastml._pairwise._input import (
    call_on_pairs,
    check_pair,
    check_precomputed,
    require_dense,
    result_dtype,
)
from fastml._pairwise._kernel import Kernel, resolve_gamma, symmetric_part
from fastml._pairwise._scipy_distances import (
    SCIPY_METRICS,
    condensed_scipy_distances,
    scipy_distances,
)
from fastml._pairwise._sphere import on_sphere

__all__ = [
    "SCIPY_METRICS",
    "Formula",
    "Kernel",
    "alike_rows",
    "allocate_matrix",
    "call_on_pairs",
    "check_pair",
    "check_precomputed",
    "condensed_scipy_distances",
    "on_sphere",
    "require_dense",
    "resolve_gamma",
    "result_dtype",
    "scipy_distances",
    "symmetric_part",
    "termwise_matrix",
]
