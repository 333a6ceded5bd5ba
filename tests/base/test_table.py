import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastml._base.estimator import Estimator
from fastml._base.table import Columns, check_table, fit_table

NAN = np.nan
DAY = 86_400.0
CELLS = {
    "age": [30, None, 50],
    "income": [1.7e9 + 0.25, 1e-9, None],
    "member": [True, None, False],
    "city": ["Oslo", "Lima", None],
    "joined": [dt.datetime(1970, 1, 2), None, dt.datetime(1969, 12, 31, 12)],
    "born": [dt.date(1970, 1, 3), dt.date(1970, 1, 1), None],
    "waited": [dt.timedelta(seconds=1.5), None, dt.timedelta(days=1)],
}
MATRIX = np.array(
    [
        [30, 1.7e9 + 0.25, 1, 1, DAY, 2 * DAY, 1.5],
        [NAN, 1e-9, NAN, 0, NAN, 0, NAN],
        [50, NAN, 0, NAN, -DAY / 2, NAN, DAY],
    ]
)
LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas-nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "pandas-objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


@pytest.fixture(params=LIBRARIES)
def make_frame(request):
    return LIBRARIES[request.param]


def fitted_on(frame):
    estimator = Estimator()
    fit_table(estimator, frame)
    return estimator


def test_every_library_gives_the_same_matrix(make_frame):
    estimator = Estimator()
    np.testing.assert_array_equal(fit_table(estimator, make_frame(CELLS)), MATRIX)
    assert list(estimator.feature_names_in_) == list(CELLS)
    assert estimator._columns.cardinalities.tolist() == [0, 0, 0, 2, 0, 0, 0]
    np.testing.assert_array_equal(check_table(estimator, pl.DataFrame(CELLS)), MATRIX)


def test_one_row_whose_gaps_have_no_type(make_frame):
    estimator = fitted_on(make_frame(CELLS))
    for row in range(3):
        alone = make_frame({name: [cells[row]] for name, cells in CELLS.items()})
        np.testing.assert_array_equal(check_table(estimator, alone), MATRIX[[row]])


def test_an_unseen_category_is_missing(make_frame):
    estimator = fitted_on(make_frame({"city": ["Oslo", "Lima"]}))
    encoded = check_table(estimator, make_frame({"city": ["Rome", "Oslo"]}))
    np.testing.assert_array_equal(encoded, [[NAN], [1]])


def test_categories_match_by_value_and_not_by_code_or_type():
    estimator = fitted_on(pd.DataFrame({"zip": pd.Categorical([30, 4, 30], [30, 7, 4])}))
    for column in (pd.Categorical([4, 30, 7]), [4.0, 30.0, NAN], ["4", "30", "x"]):
        encoded = check_table(estimator, pd.DataFrame({"zip": column}))
        np.testing.assert_array_equal(encoded, [[0], [1], [NAN]])


def test_unusual_columns():
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 9], [0, 5, 10]),
            "mixed": [1, "a"],
            "price": [decimal.Decimal("1.5"), None],
            "zoned": pd.to_datetime(["1970-01-01 01:00+01:00", "1970-01-02 01:00+01:00"]),
        }
    )
    np.testing.assert_array_equal(fit_table(Estimator(), frame), [[0, 0, 1.5, 0], [1, 1, NAN, DAY]])


def test_float32_frames_stay_float32():
    assert fit_table(Estimator(), pd.DataFrame(np.ones((2, 2), np.float32))).dtype == np.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[["income", "age", *list(CELLS)[2:]]], r"\['income', 'age'\]"),
        (lambda frame: frame.drop(columns="city"), "now missing:\n- city"),
        (lambda frame: frame.assign(age="old"), "'age' held number values"),
        (lambda frame: frame.assign(income=np.inf), "infinity in column 'income'"),
        (lambda frame: frame.assign(city=[[1], [2], [3]]), "Column 'city' holds"),
        (lambda frame: frame.iloc[:0], "0 sample"),
        (lambda frame: MATRIX, "must be a frame too"),
    ],
)
def test_errors_name_the_column(change, message):
    frame = pd.DataFrame(CELLS)
    with pytest.raises((TypeError, ValueError), match=message):
        check_table(fitted_on(frame), change(frame))


def test_decoding_inverts_encoding(make_frame):
    frame = make_frame(CELLS)
    columns = Columns.of(frame)
    wanted = MATRIX[[2, 0, 1]]
    decoded = columns.decode(wanted, frame)
    assert type(decoded) is type(frame)
    np.testing.assert_array_equal(columns.encode(decoded), wanted)
    np.testing.assert_array_equal(columns.encode(frame), MATRIX)


def test_decoding_keeps_index_types_and_untouched_cells():
    columns = Columns.of(pd.DataFrame({"n": [1, 2], "m": [1, 2], "k": [1, 2], "city": ["a", "b"]}))
    small = np.array([1, 2], np.int8)
    frame = pd.DataFrame({"n": small, "m": small, "k": small, "city": ["new", "b"]}, index=[7, 3])
    decoded = columns.decode(np.array([[5, 1.5, 300, NAN], [2, 2, 2, 0]]), frame)
    expected = {"n": np.int8([5, 2]), "m": [1.5, 2], "k": [300, 2], "city": ["new", "a"]}
    pd.testing.assert_frame_equal(decoded, pd.DataFrame(expected, index=[7, 3]))


def test_decoding_keeps_nullable_types_and_unused_categories():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int16"),
            "flag": pd.array([True, None, False], "boolean"),
            "town": pd.Categorical(["Ely", None, "Rye"], ["Rye", "Ayr", "Ely"]),
        }
    )
    columns = Columns.of(frame)
    values = columns.encode(frame)
    values[0] = values[2]
    expected = frame.iloc[[2, 1, 2]].reset_index(drop=True)
    pd.testing.assert_frame_equal(columns.decode(values, frame), expected)
    counts = pl.DataFrame({"count": [1, None, 3]})
    assert Columns.of(counts).decode(values[:, :1], counts).schema == counts.schema


def test_a_column_of_128_bit_integers_keeps_its_type():
    frame = pl.DataFrame({"count": pl.Series([1, 2], dtype=pl.Int128)})
    changed = Columns.of(frame).decode(np.array([[1.0], [5.0]]), frame)
    assert (changed.schema, changed["count"].to_list()) == (frame.schema, [1, 5])


@pytest.mark.parametrize("library", ["pandas", "pandas-nullable", "polars", "arrow"])
def test_numbers_and_booleans_are_converted_together(library, monkeypatch):
    monkeypatch.delattr("fastml._base.cells.encode_ordered")
    X = LIBRARIES[library]({"n": [3, -1], "flag": [True, False], "city": ["b", "a"], "x": [0.1, 2]})
    columns = Columns.of(X)
    assert columns.kinds == ("number", "boolean", "category", "number")
    assert columns.encode(X).tolist() == [[3, 1, 1, 0.1], [-1, 0, 0, 2]]
