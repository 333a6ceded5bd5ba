import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml._solvers import Cholesky
from tests.hard_designs import hard_design, precise, precise_solve
from tests.support import assert_same_bits_on_any_threads


def test_units_change_neither_accuracy_nor_condition():
    design = hard_design("mixed_scales")
    matrix, right = design.X.T @ design.X, design.X.T @ design.y
    factor = Cholesky(matrix, 0.5)
    matrix = matrix + 0.5 * np.eye(7)
    expected = precise_solve(precise(matrix), precise(right)).astype(float)
    assert_allclose(factor.solve(right), expected, rtol=1e-11)
    assert_allclose(factor.upper().T @ factor.upper(), matrix, rtol=1e-11)
    assert_allclose(factor.inverse_root() @ (right @ factor.inverse_root()), expected, rtol=1e-11)
    assert factor.condition < 10


def test_an_empty_column_is_left_out():
    assert_allclose(Cholesky(np.diag([4.0, 0.0])).solve(np.array([2.0, 3.0])), [0.5, 0])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_singular_matrix_is_reported_or_nudged(dtype):
    assert Cholesky(np.ones((2, 2)), dtype=dtype).condition == np.inf
    nudged = Cholesky.nudged(np.ones((2, 2)), 0.0, 1e-13, dtype)
    assert nudged.solve(np.ones(2)).sum() == pytest.approx(1, rel=1e-4)


def definite_matrix(size):
    rows = np.random.default_rng(0).normal(size=(size, 20))
    return rows @ rows.T + np.eye(size)


@pytest.mark.parametrize("size", [1, 7, 96, 203])
@pytest.mark.parametrize(("dtype", "digits"), [(np.float64, 1e-11), (np.float32, 1e-3)])
def test_tiles_give_the_factor_of_lapack(simd, size, dtype, digits):
    matrix = definite_matrix(size)
    factor = Cholesky(matrix, dtype=dtype)
    np.testing.assert_allclose(factor.upper(), np.linalg.cholesky(matrix).T, atol=digits)
    matrix[-1, -1] = 0.5 * matrix[-1, :-1] @ np.linalg.solve(matrix[:-1, :-1], matrix[-1, :-1])
    assert size == 1 or not Cholesky(matrix, dtype=dtype).is_definite


def test_same_bits_on_any_threads():
    matrix = definite_matrix(500)
    assert_same_bits_on_any_threads(lambda: Cholesky(matrix).lower)
