import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from fastml._base.targets import check_labels, check_values, encode_labels
from fastml._base.validation import check_matrix
from fastml._base.weights import check_sample_weight, class_weights

CLEAN = np.arange(12.0).reshape(4, 3)


def read_only_view():
    wide = np.repeat(CLEAN[::-1], 2, axis=1)
    wide.flags.writeable = False
    return wide[::-1, ::2]


@pytest.mark.parametrize(
    "X",
    [
        CLEAN.tolist(),
        CLEAN.astype(np.uint8),
        CLEAN.astype(np.float16),
        CLEAN.astype(">f8"),
        CLEAN.astype(object),
        np.asfortranarray(CLEAN),
        read_only_view(),
        np.frombuffer(b"\0" + CLEAN.tobytes(), offset=1).reshape(4, 3),
        np.ma.masked_array(CLEAN),
        pd.DataFrame(CLEAN).astype("Int64"),
        pl.DataFrame(CLEAN),
    ],
)
def test_any_form_becomes_the_clean_array(X):
    checked = check_matrix(X)
    np.testing.assert_array_equal(checked, CLEAN, strict=True)
    assert type(checked) is np.ndarray
    assert checked.flags.c_contiguous
    assert checked.flags.aligned


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_clean_array_is_not_copied(dtype):
    X = CLEAN.astype(dtype)
    assert check_matrix(X) is X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_cell_is_found_wherever_it_is(simd, dtype, value, name):
    for rows, row in [*((37, row) for row in range(37)), (200_001, 200_000)]:
        X = np.full((rows, 3), np.finfo(dtype).max, dtype)
        X[row, row % 3] = value
        with pytest.raises(ValueError, match=f"{name}.*row {row}, column {row % 3}"):
            check_matrix(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 3)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        (np.ones(3), "Expected 2D"),
        (CLEAN * 1j, "Complex"),
        (np.ma.masked_equal(CLEAN, 4), "NaN, first at row 1, column 1"),
        (pd.DataFrame({"n": [1], "city": ["Oslo"]}), r"do not hold numbers: \['city'\]"),
        (scipy.sparse.csr_array(CLEAN), "dense data is required"),
    ],
)
def test_bad_matrices(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_matrix(X)


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    X = scipy.sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    checked = check_matrix(X, sparse=True)
    assert (checked.indices.tolist(), checked.data.tolist()) == ([0, 2], [2.0, 5.0])
    assert X.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    "y", [[3, 0, 3, 1], [-1, 9, 9, 2], ["b", "a", "b", "c"], [True] * 3 + [False]]
)
def test_labels_are_coded_as_numpy_would(y):
    classes, codes = encode_labels(check_labels(y, 4))
    np.testing.assert_array_equal(classes, np.unique(y), strict=True)
    assert classes[codes].tolist() == y


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check_labels(pd.Series(["a", None]), 2), "NaN"),
        (lambda: check_labels([0.5, 1.5], 2), "continuous"),
        (lambda: check_labels([0, 1], 3), "3 rows and y has 2"),
        (lambda: encode_labels(np.zeros(3, int)), "at least 2 classes"),
        (lambda: check_values([1, np.inf], 2), "y contains infinity"),
        (lambda: check_sample_weight([1, -1], 2), "Negative"),
        (lambda: check_sample_weight([0, 0], 2), "non-zero"),
    ],
)
def test_bad_targets_and_weights(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_balancing_ignores_a_class_without_weight():
    codes = np.array([0, 0, 0, 1, 2])
    weights = class_weights("balanced", np.arange(3), codes, np.array([1.0, 1, 1, 1, 0]))
    np.testing.assert_allclose(weights, [2 / 3, 2, 0])


def test_integers_of_128_bits():
    small, huge = (pl.Series("id", [1, top], pl.Int128) for top in (2**53 + 1, 2**100))
    assert check_matrix(huge.to_frame()).tolist() == [[1], [2.0**100]]
    assert check_values(huge, 2).tolist() == check_sample_weight(huge, 2).tolist() == [1, 2.0**100]
    assert check_labels(small, 2).tolist() == [1, 2**53 + 1]
    with pytest.raises(ValueError, match=r"'id'.*64 bits"):
        check_labels(huge, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
@pytest.mark.parametrize("repeats", [False, True])
def test_unsorted_sparse_rows_of_any_length_come_out_as_scipy_sorts_them(dtype, repeats, simd):
    rng = np.random.default_rng(0)
    lengths = [0, 1024, 1025, *rng.integers(40, size=600), 3]
    columns = np.concatenate([rng.choice(2000, n, replace=repeats) for n in lengths])
    parts = rng.integers(1, 9, len(columns)).astype(dtype), columns, np.cumsum([0, *lengths])
    X = scipy.sparse.csr_matrix(parts, shape=(len(lengths), 2000))
    checked = check_matrix(X, sparse=True)
    assert X.indices.tolist() == columns.tolist()
    expected = scipy.sparse.csr_matrix((parts[0] * 1.0, columns.copy(), parts[2]), X.shape)
    expected.sum_duplicates()
    for name in ("data", "indices", "indptr"):
        assert getattr(checked, name).tolist() == getattr(expected, name).tolist()
