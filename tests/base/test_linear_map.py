"""The product behind every linear prediction, in each layout that it reads in place."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fastml._base.numeric.projection import best_classes, linear_map
from fastml._base.validation import plain_array
from fastml._solvers import SparseRows
from fastml.linear_model import Ridge
from tests.support import assert_same_bits_on_any_threads

TYPES = [("f4", "f4"), ("f4", "f8"), ("f8", "f8")]


def shuffled_csr(X):
    """Each cell split in two entries, with the columns in falling order."""
    rows, columns = np.nonzero(X[:, ::-1])
    columns = X.shape[1] - 1 - columns
    starts = 2 * np.searchsorted(rows, np.arange(len(X) + 1))
    parts = np.repeat(X[rows, columns] / 2, 2), np.repeat(columns, 2), starts
    return scipy.sparse.csr_matrix(parts, X.shape)


@pytest.mark.parametrize(("of_x", "of_weights"), TYPES)
def test_every_layout_gives_the_product_and_a_row_its_own_bits(simd, of_x, of_weights):
    rng = np.random.default_rng(0)
    for width, count in [(1, 1), (3, 1), (37, 1), (75, 2), (5, 3), (37, 31)]:
        X = (rng.normal(size=(603, width)) * (rng.random((603, width)) < 0.5)).astype(of_x)
        weights = rng.normal(size=(count, width)).astype(of_weights)
        offsets = rng.normal(size=count)
        for centre in (None, rng.normal(size=width).astype(of_weights)):
            expected = (X.astype(float) - (0 if centre is None else centre)) @ weights.T + offsets

            def mapped(rows, weights=weights, offsets=offsets, centre=centre):
                return linear_map(rows, weights, offsets, centre=centre)[0]

            assert_array_equal(mapped(np.asfortranarray(X)), mapped(X))
            for rows in (X, shuffled_csr(X)):
                found = mapped(rows)
                assert found.dtype == of_weights
                assert_allclose(found, expected, atol=200 * np.finfo(of_weights).eps)
                assert_array_equal(mapped(rows[7:8]), found[7:8])


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("count", [1, 5])
def test_a_bad_cell_is_named_even_where_its_weight_is_zero(layout, count):
    X = np.ones((9, 6))
    X[4, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity.*row 4, column 2"):
        linear_map(layout(X), np.zeros((count, 6)))


@pytest.mark.parametrize(
    ("name", "at", "value"), [("indices", 1, 3), ("indices", 1, -1), ("indptr", 1, 9)]
)
def test_broken_sparse_rows_are_refused(name, at, value):
    X = scipy.sparse.csr_matrix(np.eye(3))
    model = Ridge().fit(X, [1, 2, 3])
    getattr(X, name)[at] = value
    with pytest.raises(ValueError, match=r"sparse matrix|indices must be"):
        model.predict(X)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_rows_edited_out_of_order_are_still_read_right(index_type):
    X = scipy.sparse.csr_matrix(np.arange(1.0, 10).reshape(3, 3))
    model = Ridge().fit(X, [1, 2, 4])
    X.indices, X.indptr = X.indices[::-1].astype(index_type), X.indptr.astype(index_type)
    assert_allclose(model.predict(X), X.toarray() @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("width", [1, 2, 7, 40])
def test_ties_go_to_the_first_class(width):
    scores = np.random.default_rng(0).choice([-np.inf, -1, 0, 2], (3000, width))
    classes = np.arange(width).astype(str)
    assert_array_equal(best_classes(classes, scores), classes[scores.argmax(axis=1)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fortran_order_is_copied_exactly(simd, dtype):
    for shape in [(2, 3), (17, 19), (300, 2), (70, 531), (531, 270)]:
        X = np.asfortranarray(np.random.default_rng(0).normal(size=shape), dtype)
        assert plain_array(X).flags.c_contiguous
        assert_array_equal(plain_array(X), X)


@pytest.mark.parametrize("count", [1, 31])
def test_sparse_rows_multiply_as_their_centred_copy(simd, count):
    rng = np.random.default_rng(0)
    X, shares = rng.poisson(0.5, (3000, 90)).astype(float), rng.dirichlet(np.ones(3000))
    rows, centred = SparseRows(scipy.sparse.csr_array(X), shares), X - shares @ X
    right, left = rng.normal(size=(90, count)), rng.normal(size=(3000, count))
    assert_allclose(rows.times(right), centred @ right, atol=1e-11)
    assert_allclose(rows.transposed_times(left), centred.T @ left, atol=1e-10)
    assert_same_bits_on_any_threads(lambda: rows.transposed_times(left))
