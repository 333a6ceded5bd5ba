"""Dask arrays and frames as lists of lazy chunks of whole rows."""

import itertools
from functools import partial
from typing import Any

import dask
import dask.array as da
import narwhals.stable.v2 as nw
import numpy as np
from distributed.client import futures_of

from fastml._base.rows import count_rows
from fastml._base.table import Columns
from fastml._base.types import Array, Data, IntArray
from fastml.distributed._tasks import Lazy, compute, held, task


def is_dask_frame(X: Data) -> bool:
    """Whether X is a Dask ``DataFrame``."""
    return bool(nw.dependencies.is_dask_dataframe(X))


def check_collection(X: Data) -> None:
    """Raise unless X is a Dask array or frame with a known number of columns."""
    if not (isinstance(X, da.Array) or is_dask_frame(X)):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}. For rows in memory, "
            "call the estimator's own method."
        )
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(
            "X must have two dimensions and a known, positive number of columns. Reshape it, or "
            "call X.compute_chunk_sizes()."
        )


def split_rows(values: Data) -> tuple[list[Lazy], list[float]]:
    """The chunks of a Dask collection, and their lengths: NaN where Dask does not know them."""
    # An optimised graph lets go of persisted chunks, which the cluster may then forget.
    optimise = not futures_of(values)
    if not isinstance(values, da.Array):
        return values.to_delayed(optimize_graph=optimise), [np.nan] * values.npartitions
    if values.npartitions > values.numblocks[0]:
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return values.to_delayed(optimize_graph=optimise).ravel().tolist(), list(values.chunks[0])


def filled_chunks(values: Data) -> tuple[list[Lazy], IntArray]:
    """The chunks that have rows, and the row at which each starts, followed by the total."""
    parts, lengths = split_rows(values)
    if np.isnan(lengths).any():
        lengths = compute([task(count_rows, part) for part in parts])
    starts = np.cumsum([0, *filter(None, lengths)], dtype=np.int64)
    return list(itertools.compress(parts, lengths)), starts


def _cut(first: int, end: int, *parts: Data) -> Array:
    arrays = [part if isinstance(part, np.ndarray) else part.to_numpy() for part in parts]
    return (arrays[0] if len(arrays) == 1 else np.concatenate(arrays))[first:end]


def aligned(values: Data, name: str, starts: IntArray) -> list[Lazy]:
    """One value or row for each row of X, as arrays that are cut where the chunks of X are."""
    if not dask.is_dask_collection(values):
        values = np.asanyarray(values)
        values = np.full(starts[-1], values) if values.ndim == 0 else values
        values = da.from_array(values, chunks=(int(np.diff(starts).max()), *values.shape[1:]))
    parts, own = filled_chunks(values)
    if own[-1] != starts[-1]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {starts[-1]} rows "
            f"and {name} has {own[-1]}."
        )
    pieces = []
    for first, end in itertools.pairwise(starts):
        low, high = np.searchsorted(own, first, side="right") - 1, np.searchsorted(own, end)
        pieces.append(task(partial(_cut, first - own[low], end - own[low]), *parts[low:high]))
    # They are small beside X, and may be costly to derive or to send for every pass.
    return held(pieces)


def float_type(X: Data) -> Any:
    """The type in which all chunks of X are read."""
    dtypes = list(X.dtypes) if is_dask_frame(X) else [X.dtype]
    return np.float32 if all(dtype == np.float32 for dtype in dtypes) else np.float64


def _distinct_cells(frame: Data) -> list[Any]:
    """For each column, enough cells to tell its kind and its categories."""
    return [
        series.iloc[:1].copy() if series.dtype.kind in "biufmM" else series.drop_duplicates()
        for _, series in frame.items()
    ]


def describe_columns(X: Data, parts: list[Lazy]) -> Columns:
    """``Columns.of`` all the chunks of a Dask frame."""
    import pandas as pd

    cells = zip(*compute([task(_distinct_cells, part) for part in parts]), strict=True)
    columns = []
    for pieces, dtype in zip(cells, X.dtypes, strict=True):
        series = pd.concat(pieces, ignore_index=True)
        # Chunks with different categories lose their type when they are joined.
        is_categorical = isinstance(dtype, pd.CategoricalDtype)
        columns.append(
            Columns.of((series.astype("category") if is_categorical else series).to_frame())
        )
    return Columns(
        tuple(column.names[0] for column in columns),
        tuple(column.kinds[0] for column in columns),
        tuple(column.categories[0] for column in columns),
    )
