"""The microkernel and the vector functions, on every instruction set."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastml._pairwise._formula import Formula

EPSILON = np.finfo(float).eps


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [1, 7, 40])
def test_tiles_of_every_ragged_shape_are_exact_on_integers(simd, dtype, depth):
    rng = np.random.default_rng(depth)
    X, Y = (rng.integers(-50, 50, (n, depth)).astype(dtype) for n in (13, 70))
    expected = {
        "dot": X @ Y.T,
        "manhattan": cdist(X, Y, "cityblock"),
        "chebyshev": cdist(X, Y, "chebyshev"),
        "squared_distance": cdist(X, Y, "sqeuclidean"),
    }
    if depth > 16:
        # Wide rows are centred first, which rounds.
        del expected["squared_distance"]
    for fold, rows, columns in itertools.product(expected, (1, 2, 5, 6, 7, 13), range(1, 71)):
        values = Formula(fold).matrix(X[:rows], Y[:columns], float32_products=True)
        assert np.array_equal(values, expected[fold][:rows, :columns]), (fold, rows, columns)


def link_of(values, link, **options):
    return Formula("dot", link, 1.0, **options).matrix(np.ones((1, 1)), values[:, None])[0]


def test_tanh_keeps_its_digits_from_tiny_to_huge(simd):
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 601), np.linspace(0, 20, 4001)])
    values = np.concatenate([sizes, -sizes])
    np.testing.assert_allclose(link_of(values, "tanh"), np.tanh(values), rtol=8 * EPSILON)


def test_exp_is_as_accurate_as_its_argument_and_ends_at_zero(simd):
    values = np.linspace(0, 700, 7001)
    errors = np.abs(link_of(values, "decay") / np.exp(-values) - 1)
    assert (errors <= EPSILON * (4 + values)).all()
    assert link_of(np.array([0, 800, 1e18, 1e308]), "decay").tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("degree", [0, 1, 2, 5, 16])
def test_powers(simd, degree):
    values = np.arange(-5.0, 6)
    assert np.array_equal(
        link_of(values, "power", coef0=1.0, degree=degree), (values + 1) ** degree
    )
