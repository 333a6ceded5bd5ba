"""Two groups of the user's rows as one, in the kind of container that their model takes."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import scipy.sparse
import xxhash

from fastml._base.batches import batches
from fastml._base.table import Columns
from fastml._base.types import Array, BoolArray, Data
from fastml._base.validation import is_frame
from fastml._threat import stack_rows

_HASHED_ROWS = 256


def pool_rows(members: Data, others: Data) -> Data:
    """The members' rows, then the others'. Documents and uneven sequences stay a list."""
    is_list = isinstance(members, list | tuple) and not is_frame(others)
    if is_list and (isinstance(members[0], str | dict) or _differ_in_length(members, others)):
        return [*members, *others]
    return stack_rows(members, others, "X_others")


def _differ_in_length(members: Data, others: Data) -> bool:
    """Whether these are sequences that no one array can hold."""
    lengths = [{np.shape(item)[:1] for item in part} for part in (members, others)]
    # Flat rows of one width in each group are tables, and a difference is a mistake.
    is_table = np.ndim(members[0]) < 2 and len(lengths[0]) == len(lengths[1]) == 1
    return not is_table and len(lengths[0] | lengths[1]) > 1


def occurs_in_both(X: Data, y: Array, n_members: int) -> BoolArray:
    """Which of the stacked rows have an equal, target included, in the other group."""
    keys = list(_row_keys(X))
    in_both = _is_shared(keys, n_members)
    if len(rows := np.flatnonzero(in_both)):
        pairs = list(zip(map(keys.__getitem__, rows), _row_keys(y[rows]), strict=True))
        in_both[rows] = _is_shared(pairs, int(rows.searchsorted(n_members)))
    return in_both


def _is_shared(keys: Sequence[Hashable], n_members: int) -> BoolArray:
    shared = set(keys[:n_members]).intersection(keys[n_members:])
    return np.fromiter(map(shared.__contains__, keys), bool, len(keys))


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
    blocks = (np.add(cells[some], 0, order="C") for some in batches(len(cells), _HASHED_ROWS))
    return (key for block in blocks for key in map(xxhash.xxh3_128_intdigest, block))


def _item_key(item: object) -> Hashable:
    # The repr of an array rounds it and leaves out its middle.
    return repr(item.tolist() if isinstance(item, np.ndarray) else item)


def _digest(values: Array) -> int:
    return xxhash.xxh3_128_intdigest(values.tobytes())
