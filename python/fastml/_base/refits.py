"""Independent fits of a user's estimator, spread by joblib so that any of its backends works."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
import sklearn
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from fastml._base.progress import progress
from fastml._base.runtime import thread_limit
from fastml._core import runtime

_Result = TypeVar("_Result")


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every ``random_state``, nested ones too, is ``seed``."""
    copy = clone(estimator)
    names = [name for name in copy.get_params() if name.rpartition("__")[2] == "random_state"]
    return copy.set_params(**dict.fromkeys(names, int(seed) % 2**32))


def map_refits(
    function: Callable[..., _Result],
    arguments: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None = None,
    are_small: bool = False,
    description: str = "Refits",
    verbose: int = 0,
) -> list[_Result]:
    """``function(*each)`` for each of the arguments, in order.

    By default the calls take turns and each has all cores. ``n_jobs``, or a surrounding
    ``joblib.parallel_config``, runs them side by side. So does ``are_small``, on threads that share
    the cores: it is for kernels of ours that are so short that Python's part of a call counts.
    """
    is_free = n_jobs is None and joblib.effective_n_jobs(None) == 1
    if are_small and is_free and min(runtime.max_threads(), len(arguments)) > 1:
        results = _on_threads(function, arguments)
    else:
        results = Parallel(n_jobs, return_as="generator")(
            delayed(function)(*each) for each in arguments
        )
    return list(progress(results, description, verbose, len(arguments)))


def _on_threads(
    function: Callable[..., _Result], arguments: Sequence[tuple[Any, ...]]
) -> Iterator[_Result]:
    n_cores, config = runtime.max_threads(), sklearn.get_config()
    n_workers = min(n_cores, len(arguments))

    def call(each: tuple[Any, ...]) -> _Result:
        with thread_limit(n_cores // n_workers), sklearn.config_context(**config):
            return function(*each)

    # Threads share the filters of warnings, and may put back each other's.
    with warnings.catch_warnings(), ThreadPoolExecutor(n_workers) as pool:
        yield from pool.map(call, arguments)
