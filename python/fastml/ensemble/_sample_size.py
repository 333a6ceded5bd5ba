"""What ``max_samples`` means, for forests and bags alike."""

import numbers
import warnings

from fastml._base.types import FloatArray


def count_draws(
    max_samples: float | None, n_rows: int, weights: FloatArray | None, *, stacklevel: int
) -> int:
    """The rows that each member draws. A fraction is one of the total weight."""
    if max_samples is None or isinstance(max_samples, numbers.Integral):
        draws = int(max_samples or n_rows)
    else:
        total = n_rows if weights is None else weights.sum()
        draws = max(1, int(max_samples * total))
        if draws < max(10, n_rows ** (1 / 3)):
            source = "number of samples" if weights is None else "total sum of sample weights"
            warnings.warn(
                f"Using the fractional value max_samples={max_samples} when the {source} "
                f"is {total} results in a low number ({draws}) of bootstrap samples. We "
                "recommend passing `max_samples` as an integer instead.",
                stacklevel=stacklevel,
            )
    if draws >= 2**31:
        raise ValueError(f"max_samples asks for {draws} rows a member; the limit is 2^31 - 1.")
    return draws
