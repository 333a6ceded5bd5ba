import numpy as np
import pytest

from fastml._core import trim
from fastml._trim import find_cut
from tests.support import assert_same_bits_on_any_threads


def losses_of(kind, size):
    rng = np.random.default_rng(size)
    return {
        "spread": rng.standard_normal(size) ** 2,
        "ties": rng.integers(0, 4, size).astype(float),
        "equal": np.full(size, 0.1),
        "close": 1 + rng.integers(0, 50, size) * 2.0**-52,
        "extreme": rng.choice([0.0, 5e-324, 1e-300, 1.0, 1e308, np.inf], size),
    }[kind]


KINDS = ["spread", "ties", "equal", "close", "extreme"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1, 7, 4097, 70_001])
def test_selection_matches_a_stable_sort(kind, size):
    losses = losses_of(kind, size)
    order = np.argsort(losses, kind="stable")
    for count in {0, 1, size // 2, size * 3 // 4, size}:
        mask, total = trim.select_smallest(losses, count)
        np.testing.assert_array_equal(np.flatnonzero(mask), np.sort(order[:count]))
        with np.errstate(over="ignore"):
            assert total == pytest.approx(losses[mask].sum(), rel=1e-11)


def test_selection_ignores_signs_and_ranks_nan_last():
    mask, total = trim.select_smallest(np.array([np.nan, -3.0, 2.0, -1.0, 4.0]), 3)
    assert (mask.tolist(), total) == ([False, True, True, True, False], 6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_cut_can_be_found_over_chunks(kind):
    losses = losses_of(kind, 1000)
    chunks = np.split(losses, [0, 10, 700])
    for count in (1, 750, 1000):
        cut, ties = find_cut(lambda *at: sum(trim.count_digits(c, *at) for c in chunks), count)
        assert cut == np.sort(losses)[count - 1]
        assert (losses < cut).sum() + ties == count


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (53, 8), (101, 37)])
def test_row_kernels_match_numpy_far_from_the_origin(simd, dtype, shape):
    rng = np.random.default_rng(0)
    X = (1e6 + rng.standard_normal(shape)).astype(dtype)
    centre, y = np.full(shape[1], 1e6), rng.standard_normal(shape[0])
    weights, basis = rng.standard_normal(shape[1]), rng.standard_normal((shape[1], 5))
    expected = y - 0.5 - (X - centre) @ weights
    for power in (1, 2):
        actual = trim.residuals(X, y, centre, weights, 0.5, power == 2)
        np.testing.assert_allclose(actual, expected**power, atol=1e-12)
    lengths = (((X - centre) @ basis) ** 2).sum(axis=1)
    np.testing.assert_allclose(trim.squared_lengths(X, centre, basis), lengths, rtol=1e-12)
    low, high = centre - 1, centre + 0.5
    outside = ((low > X) | (high < X)).sum(axis=1)
    np.testing.assert_array_equal(trim.count_outside(X, low, high), outside)


def test_selection_has_the_same_bits_on_any_threads():
    losses = losses_of("spread", 300_000)
    assert_same_bits_on_any_threads(lambda: trim.select_smallest(losses, 200_000))


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="count"):
        trim.select_smallest(np.zeros(3), 4)
    with pytest.raises(ValueError, match="weights"):
        trim.residuals(np.zeros((3, 2)), np.zeros(3), np.zeros(2), np.zeros(1), 0.0, False)
    with pytest.raises(ValueError, match="prefix"):
        trim.count_digits(np.zeros(3), 0, 63)
