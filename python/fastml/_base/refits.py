"""Independent fits of a user's estimator, spread by joblib so that any of its backends works."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from fastml._base.progress import progress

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
