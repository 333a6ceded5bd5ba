"""A few directions that tell far rows from near ones, so that a scan can skip the other columns.

The directions affect speed alone: the search bounds their error itself.
"""

import numpy as np

from fastml._base.types import FloatArray

# Half of the sample finds the directions, and the other half judges them.
_SAMPLE_ROWS = 4096
_MOST_DIRECTIONS = 256
# A whole number of vectors.
_DIRECTION_STEP = 16
_POWER_ITERATIONS = 2
# Fetching a byte of a row for its exact distance costs as much as this many steps of a scan,
# and handling the candidate as much again as the second number.
_COST_PER_BYTE = 8
_COST_PER_CANDIDATE = 4000
# The estimate is rough, so a basis must promise a clear gain.
_LARGEST_COST_SHARE = 0.7


def screening_basis(
    rows: FloatArray, probes: FloatArray, k: int, unit_length: bool
) -> FloatArray | None:
    """The float32 directions that make a search for k neighbours cheapest, if any help."""
    n_rows, n_columns = rows.shape
    if n_rows < _SAMPLE_ROWS:
        return None
    generator = np.random.default_rng(0)
    sample = rows[generator.choice(n_rows, _SAMPLE_ROWS, replace=False)]
    with np.errstate(all="ignore"):
        points = _standardised(np.concatenate([sample, probes]), unit_length)
    if not np.isfinite(points).all():
        return None
    learning, judging, probes = np.split(points, [_SAMPLE_ROWS // 2, _SAMPLE_ROWS])
    basis = _principal_directions(learning, min(_MOST_DIRECTIONS, n_columns * 2 // 3), generator)

    # The k-th neighbour among all rows is about as far as this one among the judging rows.
    wanted = k * len(judging) / n_rows
    rank = min(int(wanted), len(judging) - 2)
    distances = _squared_distances(probes, judging)
    # A probe may be one of the judging rows itself.
    distances[distances < 1e-4 * distances.mean()] = np.inf
    radii = np.partition(distances, rank, axis=1)[:, rank, None]
    # A radius that is too wide for lack of rows lets more through, though less than in proportion.
    correction = min(1.0, wanted / (rank + 1)) ** 0.5

    projected_probes, projected_rows = probes @ basis.T, judging @ basis.T
    candidate_cost = _COST_PER_CANDIDATE + _COST_PER_BYTE * n_columns * rows.itemsize
    best_size, best_cost = 0, _LARGEST_COST_SHARE * n_columns
    bounds = np.zeros_like(distances)
    for size in range(_DIRECTION_STEP, len(basis) + _DIRECTION_STEP, _DIRECTION_STEP):
        added = slice(size - _DIRECTION_STEP, size)
        bounds += _squared_distances(projected_probes[:, added], projected_rows[:, added])
        cost = size + np.count_nonzero(bounds <= radii) / bounds.size * correction * candidate_cost
        if cost < best_cost:
            best_size, best_cost = size, cost
    return np.ascontiguousarray(basis[:best_size]) if best_size else None


def _standardised(points: FloatArray, unit_length: bool) -> FloatArray:
    """Centred float32 points of magnitude 1 at most. Overwrites its argument."""
    if unit_length:
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        points /= np.where(lengths > 0, lengths, 1)
    points -= points.mean(axis=0)
    points /= max(points.max(), -points.min())
    return points.astype(np.float32, copy=False)


def _principal_directions(
    points: FloatArray, count: int, generator: np.random.Generator
) -> FloatArray:
    """Orthonormal rows, the strongest first, by subspace iteration (Halko et al. 2011)."""
    span = points[generator.choice(len(points), count, replace=False)]
    for _ in range(_POWER_ITERATIONS):
        span = _orthonormal((span @ points.T) @ points)
    return span


def _orthonormal(span: FloatArray) -> FloatArray:
    """The right singular vectors of a wide matrix, without those that rounding has drowned."""
    span = span.astype(np.float64)
    values, vectors = np.linalg.eigh(span @ span.T)
    kept = np.flatnonzero(values > 1e-11 * values[-1:])[::-1]
    directions: FloatArray = (vectors[:, kept] / np.sqrt(values[kept])).T @ span
    return directions.astype(np.float32)


def _squared_distances(a: FloatArray, b: FloatArray) -> FloatArray:
    distances: FloatArray = a @ b.T
    distances *= -2
    distances += np.einsum("ij,ij->i", a, a)[:, None]
    distances += np.einsum("ij,ij->i", b, b)
    return distances
