"""From shares of poison to numbers of rows. A share is always poison / (clean + poison)."""

import math

from fastml._base import params

RATE = params.real(0.0, 1.0, "[)")
# From one half on, nothing tells the poison from the data.
MAX_POISON = params.real(0.0, 0.5, "[)")


def count_poison(n_clean: int, rate: float) -> int:
    """The rows to add so that they make up the share ``rate``, as nearly as whole rows can."""
    return round(n_clean * float(rate) / (1 - float(rate)))


def count_kept(n_rows: int, max_poison: float) -> int:
    """The fewest rows that can be clean."""
    # 100 * 0.29 is just below 29.
    return n_rows - math.floor(n_rows * float(max_poison) * (1 + 1e-12))
