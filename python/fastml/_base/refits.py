"""Independent fits of a user's estimator, spread by joblib so that any of its backends works."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import scipy.sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from fastml._base.progress import progress
from fastml._base.types import Data, IntArray
from fastml._base.validation import is_frame

_Result = TypeVar("_Result")


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every ``random_state``, nested ones too, is ``seed``."""
    copy = clone(estimator)
    names = [name for name in copy.get_params() if name.rpartition("__")[2] == "random_state"]
    return copy.set_params(**dict.fromkeys(names, int(seed) % 2**32))


def count_rows(X: Data) -> int:
    """The number of rows of an array, a frame, a sparse matrix or a list."""
    return int(X.shape[0]) if is_frame(X) or hasattr(X, "shape") else len(X)


def take_rows(X: Data, rows: IntArray) -> Data:
    """These rows, in the kind of container that X is."""
    is_csc = scipy.sparse.issparse(X) and X.format == "csc"
    return _safe_indexing(X if is_csc else indexable(X)[0], rows)


def map_refits(
    function: Callable[..., _Result],
    arguments: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None = None,
    description: str = "Refits",
    verbose: int = 0,
) -> list[_Result]:
    """``function(*each)`` for each of the arguments, in order.

    By default the calls take turns and each has all cores. ``n_jobs``, or a surrounding
    ``joblib.parallel_config``, runs them side by side.
    """
    calls = (delayed(function)(*each) for each in arguments)
    results = Parallel(n_jobs, return_as="generator")(calls)
    return list(progress(results, description, verbose, len(arguments)))
