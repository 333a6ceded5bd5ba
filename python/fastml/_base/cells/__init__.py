"""One column of a frame as float64 numbers, and back. A missing cell is NaN."""

import ast
import datetime
import decimal
import numbers
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from fastml._base.cells import arrow
from fastml._base.types import Array, BoolArray, FloatArray, IntArray

Kind: TypeAlias = Literal["number", "boolean", "category", "date", "duration"]
Series: TypeAlias = nw.Series[Any]

_MICROSECONDS = 1e6
_TIME_TYPES = {"date": "datetime64[us]", "duration": "timedelta64[us]"}
_KIND_OF_OBJECTS: tuple[tuple[Kind, Any], ...] = (
    ("boolean", bool | np.bool_),
    ("number", numbers.Real | decimal.Decimal),
    ("date", datetime.date),
    ("duration", datetime.timedelta),
)


def _has_numpy_numbers(native: Any) -> bool:
    """Such a column needs none of narwhals' calls, which take longer than a small frame's cells."""
    dtype = getattr(native, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _holds_objects(series: Series) -> bool:
    if series.dtype == nw.String and series.implementation.is_pandas():
        # narwhals takes objects for text if the first of them are missing.
        native = series.to_native()
        return bool(native.dtype == object and native.iloc[:1].isna().any() and native.count())
    return series.dtype in (nw.Object, nw.Unknown)


def _present(series: Series) -> tuple[BoolArray, list[Any]]:
    """Which cells are filled, and their values."""
    missing = series.is_null()
    if series.dtype.is_float():
        missing = missing | series.is_nan().fill_null(value=True)
    return ~missing.to_numpy(), series.filter(~missing).to_list()


def kind_of(series: Series) -> Kind:
    """What a column holds. A column of mixed objects holds categories."""
    if _has_numpy_numbers(series.to_native()):
        return "number"
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(f"Column {series.name!r} holds {dtype}. Expand it into columns or drop it.")
    if _holds_objects(series):
        types = set(map(type, _present(series)[1]))
        matching = (k for k, base in _KIND_OF_OBJECTS if all(issubclass(t, base) for t in types))
        return next(matching, "category")
    if dtype.is_numeric():
        return "number"
    if dtype == nw.Boolean:
        return "boolean"
    if dtype == nw.Duration:
        return "duration"
    return "date" if dtype in (nw.Date, nw.Datetime) else "category"


def is_missing(value: Any) -> bool:
    """Whether one cell is None, NaN, NaT or NA."""
    # pandas' NA is neither equal nor unequal to itself.
    return value is None or str(value == value) != "True"


def text_of(value: Any) -> str:
    """What categories are matched by, since a CSV reader may turn one cell into 3, 3.0 or "3"."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def _distinct(series: Series, values: list[Any]) -> set[Any]:
    try:
        return set(values)
    except TypeError as error:
        raise TypeError(
            f"Column {series.name!r} holds an {error}. Expand it into columns or drop it."
        ) from None


def _factorised(series: Series) -> tuple[IntArray, list[Any]] | None:
    """Indices into the distinct values, -1 if missing, where pandas needs no object for a cell."""
    if series.implementation.is_pandas():
        native = series.to_native()
        is_arrow = getattr(native.dtype, "storage", "").startswith("pyarrow")
        if is_arrow and (native.dtype.name in ("str", "string") or series.dtype == nw.String):
            return arrow.factorised(native)
        if native.dtype.name == "category":
            places, values = native.factorize()
            return places, values.tolist()
    return None


def categories_of(series: Series) -> Array:
    """The sorted distinct values: numbers if all are, and otherwise text."""
    _, values = _factorised(series) or _present(series)
    return sorted_categories(_distinct(series, values))


def sorted_categories(values: set[Any]) -> Array:
    """``categories_of`` a column with these distinct values."""
    if values and all(isinstance(value, numbers.Real) for value in values):
        return np.array(sorted(values))
    return np.array(sorted(set(map(text_of, values))), dtype=object)


def codes_by_value(values: set[Any], categories: Array) -> dict[Any, float]:
    """Each value's index in ``categories``, or NaN."""
    index: dict[Any, int] = {text_of(own): code for code, own in enumerate(categories.tolist())}
    if categories.dtype.kind in "biuf":
        # True and 1 are one number, though their texts differ.
        index.update({category: code for code, category in enumerate(categories.tolist())})
    return {value: index.get(text_of(value), index.get(value, np.nan)) for value in values}


def encode_categories(series: Series, categories: Array) -> FloatArray:
    """Each cell's index in ``categories``; one that is not among them counts as missing."""
    if factors := _factorised(series):
        places, values = factors
        code_of = codes_by_value(set(values), categories)
        return np.array([*map(code_of.__getitem__, values), np.nan])[places]
    present, values = _present(series)
    code_of = codes_by_value(_distinct(series, values), categories)
    codes = np.full(len(series), np.nan)
    codes[present] = np.fromiter(map(code_of.__getitem__, values), np.float64, len(values))
    return codes


def _in_utc(time: Any) -> Any:
    """NumPy warns of a time zone."""
    is_zoned = getattr(time, "tzinfo", None) is not None
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if is_zoned else time


def encode_ordered(series: Series, kind: Kind) -> FloatArray:
    """Numbers as they are, booleans as 0 and 1, and times in seconds (since 1970, for dates)."""
    native = series.to_native()
    if kind == "number" and _has_numpy_numbers(native):
        return np.array(native.to_numpy(), np.float64)
    encoded = np.full(len(series), np.nan)
    if series.null_count() == len(series):
        return encoded
    found = kind_of(series)
    if found != kind and {found, kind} != {"number", "boolean"}:
        raise ValueError(
            f"Column {series.name!r} held {kind} values in training, and now holds {found} "
            "values. Convert it."
        )
    if _holds_objects(series):
        present, values = _present(series)
        if kind == "date":
            values = list(map(_in_utc, values))
        converted = np.array(values, dtype=_TIME_TYPES.get(kind, np.float64))
        encoded[present] = converted.astype(np.float64)
    else:
        series = series.dt.timestamp("us") if kind == "date" else series
        if arrow.type_of(series.to_native()) is not None:
            encoded[:] = arrow.as_floats(series.to_native())
        else:
            series = series.dt.total_microseconds() if kind == "duration" else series
            encoded[:] = series.cast(nw.Float64).to_numpy()
    return encoded / _MICROSECONDS if kind in _TIME_TYPES else encoded


def _typed_levels(levels: list[Any], like: Series) -> list[Any]:
    """Categories as the column holds them, since all but numbers are known by their text."""
    if like.dtype == nw.String and not _holds_objects(like):
        return levels
    held = {text_of(cell): cell for cell in _distinct(like, _present(like)[1])}
    types = set(map(type, held.values()))
    parse: Any = str
    if like.dtype == nw.Time or types == {datetime.time}:
        parse = datetime.time.fromisoformat
    elif like.dtype == nw.Binary or types == {bytes}:
        parse = ast.literal_eval
    texts = {level for level in levels if isinstance(level, str)}
    typed = {text: held[text] if text in held else parse(text) for text in texts}
    return [typed.get(level, level) for level in levels]


def _integer_limits(dtype: Any) -> "np.iinfo[Any]":
    return np.iinfo(str(dtype).lower().replace("128", "64"))


def _decoded_cells(values: FloatArray, kind: Kind, categories: Array, like: Series) -> list[Any]:
    if kind == "category":
        return _typed_levels(categories[values.astype(np.intp)].tolist(), like)
    if kind == "boolean":
        return list((values >= 0.5).tolist())
    if kind == "number":
        if not (like.dtype.is_integer() and np.array_equal(values, np.round(values))):
            return list(values.tolist())
        # The largest 64-bit integers round up, to a float that their type cannot hold.
        most = _integer_limits(like.dtype).max
        return [most if value == float(most) else int(value) for value in values]
    times = np.round(values * _MICROSECONDS).astype(np.int64).astype(_TIME_TYPES[kind])
    if getattr(like.dtype, "time_zone", None):
        return [time.replace(tzinfo=datetime.UTC) for time in times.tolist()]
    return list((times.astype("datetime64[D]") if like.dtype == nw.Date else times).tolist())


def with_changed_cells(
    like: Series, rows: Array, values: FloatArray, kind: Kind, categories: Array
) -> Series:
    """The column with encoded ``values`` put in at ``rows``, in its own type if that fits them."""
    cells = np.full(len(like), None, dtype=object)
    present, originals = _present(like)
    cells[present] = originals
    cells[rows] = None
    filled = ~np.isnan(values)
    cells[rows[filled]] = _decoded_cells(values[filled], kind, categories, like)

    dtype: Any = like.dtype
    native = like.to_native()
    is_pandas = like.implementation.is_pandas()
    is_numpy = is_pandas and isinstance(native.dtype, np.dtype)
    if kind == "number" and not _holds_objects(like):
        encoded = np.array(cells, dtype=np.float64)
        dtype = _number_type(dtype, encoded if is_numpy else encoded[~np.isnan(encoded)])
        if dtype.is_float():
            cells = np.where(np.equal(cells, None), None, encoded)  # type: ignore[call-overload]
    elif _holds_objects(like) or (kind == "boolean" and None in cells):
        dtype = None
    # The type of a column without values says nothing of what it may hold.
    is_untyped = not present.any() and kind_of(like) != kind
    if arrow.type_of(native) is not None and not is_untyped:
        as_float64 = kind == "number" and dtype != like.dtype
        column = arrow.column_like(native, cells.tolist(), as_float64=as_float64)
    elif is_numpy and native.dtype == object and kind == "category":
        column = type(native)(cells, name=like.name, dtype=object)
    elif is_pandas and not is_numpy and kind not in _TIME_TYPES and not is_untyped:
        return _in_extension_type(like, cells, dtype)
    else:
        dtype = None if is_untyped else dtype
        return nw.new_series(like.name, cells.tolist(), dtype, backend=like.implementation)
    series: Series = nw.from_native(column, series_only=True)
    return series.alias(like.name)


def _number_type(dtype: Any, values: FloatArray) -> Any:
    """The column's own type if it holds these values, and otherwise a wider one."""
    if dtype.is_integer() and np.array_equal(values, np.round(values)):
        for candidate in (dtype, nw.Int64()):
            limits = _integer_limits(candidate)
            if ((limits.min <= values) & (values <= limits.max)).all():
                return candidate
    return dtype if dtype == nw.Float32 else nw.Float64()


def _in_extension_type(like: Series, cells: Array, dtype: Any) -> Series:
    """A pandas column that, unlike a new one, stays nullable and keeps its unused categories."""
    native = like.to_native()
    kept = native.dtype if dtype in (None, like.dtype) else str(dtype)
    if like.dtype in (nw.Categorical, nw.Enum):
        added = set(cells).difference(native.cat.categories, [None])
        kept = native.cat.add_categories(sorted(added)).dtype if added else kept
    column = type(native)(cells.tolist(), name=like.name, dtype=kept)
    series: Series = nw.from_native(column, series_only=True)
    return series
