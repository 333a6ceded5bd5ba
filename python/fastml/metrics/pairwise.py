"""Kernels and distances between all pairs of rows."""

from fastml.metrics._pairwise_distances import (
    cosine_distances,
    euclidean_distances,
    manhattan_distances,
    pairwise_distances,
)
from fastml.metrics._pairwise_kernels import (
    cosine_similarity,
    laplacian_kernel,
    linear_kernel,
    pairwise_kernels,
    polynomial_kernel,
    rbf_kernel,
    sigmoid_kernel,
)

__all__ = [
    "cosine_distances",
    "cosine_similarity",
    "euclidean_distances",
    "laplacian_kernel",
    "linear_kernel",
    "manhattan_distances",
    "pairwise_distances",
    "pairwise_kernels",
    "polynomial_kernel",
    "rbf_kernel",
    "sigmoid_kernel",
]
