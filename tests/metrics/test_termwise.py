import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastml._base.numeric.unit_rows import unit_rows
from fastml.metrics import pairwise_distances, pairwise_kernels
from tests.support import assert_same_bits_on_any_threads

SHAPES = [(1, 1, 1), (70, 37, 5), (3, 50, 1100)]


def counts(n_rows, n_others, n_columns):
    rows = np.random.default_rng(0).poisson(0.7, (n_rows + n_others, n_columns)) * 1.0
    rows[[0, -1]] = 0
    return rows[:n_rows], rows[n_rows:]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_shares_of_columns_equal_scipys(simd, shape, dtype):
    X, Y = (rows.astype(dtype) for rows in counts(*shape))
    np.testing.assert_array_equal(pairwise_distances(X, Y, "hamming"), cdist(X, Y, "hamming"))
    expected = cdist(X > 0, Y > 0, "jaccard")
    np.testing.assert_array_equal(pairwise_distances(X, Y, "jaccard"), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_chi2_by_its_definition(simd, shape, dtype):
    X, Y = counts(*shape)
    expected = -((X[:, None] - Y) ** 2 / np.maximum(X[:, None] + Y, 1)).sum(axis=2)
    found = pairwise_kernels(X.astype(dtype), Y.astype(dtype), "additive_chi2")
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", SHAPES)
def test_distances_with_missing_values_hold_far_from_the_origin(simd, shape):
    X, Y = (np.ma.masked_equal(rows, 0) for rows in counts(*shape))
    squares = np.ma.filled(((X[:, None] - Y) ** 2).mean(axis=2), np.nan)
    found = pairwise_distances(X.filled(np.nan) + 1e12, Y.filled(np.nan) + 1e12, "nan_euclidean")
    np.testing.assert_allclose(found, np.sqrt(squares * shape[2]), rtol=1e-14)


def test_same_bits_on_any_threads():
    X = np.random.default_rng(0).random((400, 90))
    assert_same_bits_on_any_threads(lambda: pairwise_kernels(X, metric="chi2"))


@pytest.mark.parametrize("n_columns", [3, 16, 37])
@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e300), ("f8", 1e-300), ("f4", 1e30)])
def test_unit_rows_of_any_size(n_columns, dtype, scale):
    X = np.random.default_rng(0).normal(size=(300, n_columns))
    expected = X / np.linalg.norm(X, axis=1)[:, None]
    X[7] = expected[7] = 0
    units, is_zero = unit_rows((X * scale).astype(dtype))
    np.testing.assert_allclose(units, expected, rtol=8 * np.finfo(dtype).eps)
    assert np.flatnonzero(is_zero).tolist() == [7]
