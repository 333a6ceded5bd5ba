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
    if isinstance(members, list | tuple) and (
        isinstance(members[0], str | dict) or _differ_in_length(members, others)
    ):
        return [*members, *others]
    first, second = np.asarray(members), np.asarray(others)
    _require_same("shape of a row", first.shape[1:], second.shape[1:])
    return np.concatenate([first, second])


def _differ_in_length(members: Data, others: Data) -> bool:
    """Whether these are sequences that no one array can hold."""
    lengths = [{np.shape(item)[:1] for item in part} for part in (members, others)]
    # Flat rows of one width in each group are tables, and a difference is a mistake.
    is_table = np.ndim(members[0]) < 2 and len(lengths[0]) == len(lengths[1]) == 1
    return not is_table and len(lengths[0] | lengths[1]) > 1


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
    stacked = nw.maybe_reset_index(nw.concat(frames)).to_native()
    if frames[0].implementation.is_pandas():
        _restore_categories(stacked, members)
    return stacked


def _restore_categories(stacked: Data, members: Data) -> None:
    """Pandas drops the category type where the groups' levels differ. The members' come first."""
    for name, dtype in members.dtypes.items():
        if dtype.name == "category" and stacked[name].dtype.name != "category":
            levels = dtype.categories.union(stacked[name].dropna().unique(), sort=False)
            stacked[name] = stacked[name].astype(type(dtype)(levels, dtype.ordered))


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
        return map(_item_key, X)
    cells = Columns.of(X).encode(X) if is_frame(X) else X.reshape(len(X), -1)
    if cells.dtype.kind not in "biuf":
        return (tuple(map(_item_key, row)) for row in cells.tolist())
    # Adding zero makes the two zeros one.
    return (_digest(row + 0) for row in cells)


def _item_key(item: object) -> Hashable:
    # The repr of an array rounds it and leaves out its middle.
    return repr(item.tolist() if isinstance(item, np.ndarray) else item)


def _digest(values: Array) -> int:
    return xxhash.xxh3_128_intdigest(values.tobytes())
