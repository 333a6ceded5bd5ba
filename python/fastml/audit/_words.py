"""Numbers and lists as the report words them."""

from collections.abc import Sequence
from typing import Any


def percent(share: float) -> str:
    """A share, which reads as 0% or 100% only if it is that."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:z,.{0 if abs(share) >= 10 else 1}f}".removesuffix(".0") + "%"


def number(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def count(amount: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Sequence[Any], most: int = 5) -> str:
    """Such as "a, b and c"."""
    # "1 more" would be no shorter than the item.
    most += len(items) == most + 1
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def points(difference: float) -> str:
    """A difference of shares, such as "3 points"."""
    size = f"{100 * difference:z,.1f}".removesuffix(".0")
    return f"{size} point{'' if size == '1' else 's'}"
