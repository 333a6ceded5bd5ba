"""Work on a long axis, a piece at a time."""

from collections.abc import Iterator


def batches(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices that cover ``range(length)``. A ``size`` below 1 counts as 1.

    Unlike scikit-learn's ``gen_batches``, it is cheap enough for one row a call.
    """
    size = max(size, 1)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
