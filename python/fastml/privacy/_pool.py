"""Two groups of the user's rows as one, in the kind of container that their model takes."""

from collections.abc import Hashable, Iterable

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
import xxhash

from fastml._base.table import Columns
from fastml._base.types import Array, BoolArray, Data
from fastml._base.validation import is_frame


def stack_rows(members: Data, others: Data) -> Data:
    """The members' rows, then the others'."""
    if is_frame(members) != is_frame(others):
        raise TypeError("X_members and X_others must both be frames, or neither.")
    if is_frame(members):
        return _stack_frames(members, others)
    if scipy.sparse.issparse(members) or scipy.sparse.issparse(others):
        _require_same("shape of a row", np.shape(members)[1:], np.shape(others)[1:])
        parts = [scipy.sparse.csr_matrix(part) for part in (members, others)]
        return scipy.sparse.vstack(parts, format="csr")
    if isinstance(members, list | tuple) and isinstance(members[0], str | dict):
        return [*members, *others]
    first, second = np.asarray(members), np.asarray(others)
    _require_same("shape of a row", first.shape[1:], second.shape[1:])
    return np.concatenate([first, second])


def _require_same(what: str, first: object, second: object) -> None:
    if first != second:
        raise ValueError(f"X_members and X_others differ in the {what}: {first} and {second}.")


def _stack_frames(members: Data, others: Data) -> Data:
    frames = [nw.from_native(part, eager_only=True) for part in (members, others)]
    _require_same("columns", frames[0].columns, frames[1].columns)
    # A reader makes floats of whole numbers in the group that has a gap.
    mixed = [
        name
        for (name, first), second in zip(
            frames[0].schema.items(), frames[1].schema.dtypes(), strict=True
        )
        if first != second and first.is_numeric() and second.is_numeric()
    ]
    frames = [
        part.with_columns(part.get_column(c).cast(nw.Float64) for c in mixed) for part in frames
    ]
    return nw.maybe_reset_index(nw.concat(frames)).to_native()


def occurs_in_both(X: Data, y: Array, n_members: int) -> BoolArray:
    """Which of the stacked rows have an equal, target included, in the other group."""
    keys = list(zip(_row_keys(X), _row_keys(y), strict=True))
    shared = set(keys[:n_members]).intersection(keys[n_members:])
    return np.array([key in shared for key in keys])


def _row_keys(X: Data) -> Iterable[Hashable]:
    if scipy.sparse.issparse(X):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
        cuts = X.indptr[1:-1]
        indices, values = (map(_digest, np.split(part, cuts)) for part in (X.indices, X.data))
        return zip(indices, values, strict=True)
    if isinstance(X, list):
        return map(repr, X)
    cells = Columns.of(X).encode(X) if is_frame(X) else X.reshape(len(X), -1)
    if cells.dtype.kind not in "biuf":
        return map(repr, cells.tolist())
    # Adding zero makes the two zeros one.
    return (_digest(row + 0) for row in cells)


def _digest(values: Array) -> int:
    return xxhash.xxh3_128_intdigest(values.tobytes())
