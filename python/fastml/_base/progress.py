"""Progress bars."""

from collections.abc import Iterable
from typing import TypeVar

_Item = TypeVar("_Item")


def progress(
    items: Iterable[_Item], description: str, verbose: int, total: int | None = None
) -> Iterable[_Item]:
    """The items, under a progress bar if ``verbose``."""
    if not verbose:
        return items
    from tqdm.auto import tqdm

    bar: Iterable[_Item] = tqdm(items, desc=description, total=total)
    return bar
