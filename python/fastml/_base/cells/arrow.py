"""Arrow columns, in a PyArrow table or inside pandas. PyArrow is imported only if there is one."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastml._base.types import Data, FloatArray, IntArray


def type_of(native: Data) -> Any:
    """The Arrow type of a native column, or None if it is not held by Arrow."""
    if nw.dependencies.is_pyarrow_chunked_array(native):
        return native.type
    return getattr(getattr(native, "dtype", None), "pyarrow_dtype", None)


def _unwrapped(native: Data) -> Any:
    import pyarrow as pa

    column = native if nw.dependencies.is_pyarrow_chunked_array(native) else pa.array(native)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _wrapped(column: Any, like: Data) -> Data:
    if nw.dependencies.is_pyarrow_chunked_array(like):
        return column
    import pandas as pd

    return pd.Series(pd.arrays.ArrowExtensionArray(column), name=like.name)


def _in_plain_layout(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_run_end_encoded(column.type):
        return _in_plain_layout(pc.run_end_decode(column))
    if pa.types.is_dictionary(column.type):
        levels = [pa.chunked_array([chunk.dictionary]) for chunk in column.chunks]
        if any(each.null_count or _in_plain_layout(each) is not each for each in levels):
            pairs = zip(levels, column.chunks, strict=True)
            cells = [_in_plain_layout(each).take(chunk.indices).chunk(0) for each, chunk in pairs]
            return pa.chunked_array(cells).dictionary_encode()
    plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return column.cast(plain[str(column.type)]) if str(column.type) in plain else column


def with_plain_layouts(X: Data) -> Data:
    """X without the layouts that Arrow cannot filter or take rows from, or that hide missing cells.

    Those are views of text, run-end encoding, and dictionaries that hold views or a null.
    """
    if nw.dependencies.is_pyarrow_table(X):
        for at, column in enumerate(X.columns):
            if (plain := _in_plain_layout(column)) is not column:
                X = X.set_column(at, X.column_names[at], plain)
    elif nw.dependencies.is_pandas_dataframe(X):
        held = [at for at, dtype in enumerate(X.dtypes.tolist()) if hasattr(dtype, "pyarrow_dtype")]
        for at in held:
            column = _unwrapped(native := X.iloc[:, at])
            if (plain := _in_plain_layout(column)) is not column:
                X = X.copy(deep=False)
                X.isetitem(at, _wrapped(plain, native).array)
    return X


def factorised(native: Data) -> tuple[IntArray, list[Any]]:
    """For a pandas column that Arrow holds: indices, -1 if missing, into its distinct values."""
    coded = _unwrapped(native.array).dictionary_encode().combine_chunks()
    return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()


def as_floats(native: Data) -> FloatArray:
    """Numbers, booleans, or durations in microseconds. Arrow's default refuses to round."""
    import pyarrow as pa

    column = _unwrapped(native)
    if pa.types.is_duration(column.type):
        column = column.cast(pa.duration("us"), safe=False).cast(pa.int64())
    return np.asarray(column.cast(pa.float64(), safe=False))


def column_like(like: Data, cells: list[Any], *, as_float64: bool) -> Data:
    """A native column of these cells in the container of ``like``, and by default in its type."""
    import pyarrow as pa

    kind = pa.float64() if as_float64 else type_of(like)
    if not pa.types.is_dictionary(kind):
        return _wrapped(pa.chunked_array([pa.array(cells, kind)]), like)
    if any(isinstance(cell, str) for cell in cells):
        # Levels other than numbers are known by their text.
        cells = [cell if cell is None or isinstance(cell, bytes) else str(cell) for cell in cells]
    levels = pa.array(cells).cast(kind.value_type)
    return _wrapped(pa.chunked_array([levels.dictionary_encode().cast(kind)]), like)
