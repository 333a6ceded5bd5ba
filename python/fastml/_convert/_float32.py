"""Thresholds for scikit-learn's trees, which round each row to float32 before they compare it.

All numbers that round to one float32 go the same way there, so those around a threshold are kept
together where our tree parts them. That is rare on continuous columns. But on a column of evenly
spaced values a threshold is often a value itself: 0.2, between 0.1 and 0.3.
"""

import warnings
from typing import Any

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray

# Decimals of this many digits round to different float32, but for a few just under a power of ten.
_DIGITS = 7
# The relative error that float64 leaves in a midpoint, with room for terms that cancel.
_NOISE = 1e-12
# The share of a column's range in which rounding may put a row on the other side of a split.
_BLURRED = 0.02
# A grid is looked for in this many triples of thresholds, each up to this many half steps wide.
_N_TRIPLES = 2000
_MAX_STEPS = 100


def for_float32_rows(thresholds: FloatArray) -> FloatArray:
    """Thresholds that send a short decimal, once rounded, where the given ones send it unrounded.

    A midpoint of decimals may lie an ulp under the decimal that it stands for, which then goes
    right. Other thresholds stay, and so are exact for rows that are float32 already.
    """
    with np.errstate(all="ignore"):
        decimals = _decimals(thresholds, _DIGITS)
        rounded = _rounded(decimals)
        moved = np.where(
            decimals <= thresholds,
            np.maximum(thresholds, rounded),
            np.minimum(thresholds, np.nextafter(rounded, -np.inf)),
        )
        # Half way between two float32, both may be training values.
        mirrored = 2 * thresholds - rounded
        is_decimal = _are_near(thresholds, decimals) & (_rounded(mirrored) != mirrored)
    return np.where(is_decimal, moved, thresholds)


def warn_of_rounding(model: Any, columns: IntArray, thresholds: FloatArray) -> None:
    """Warn if these splits of the model show that no thresholds can serve rounded rows."""
    # A split of missing cells from all others has an infinite threshold.
    in_range = np.abs(thresholds) < np.finfo(np.float32).max
    columns, thresholds = columns[in_range], thresholds[in_range]
    order = np.lexsort((thresholds, columns))
    columns, thresholds = columns[order], thresholds[order]
    # Midpoints of decimals can differ in their last bits alone.
    is_new = np.ones(len(columns), bool)
    is_new[1:] = (np.diff(columns) > 0) | ~_are_near(thresholds[1:], thresholds[:-1])
    columns, thresholds = columns[is_new], thresholds[is_new]

    if len(found := _finer_than_float32(columns, thresholds)):
        cause, advice = "more finely than float32, as timestamps need", "Subtract an offset"
    elif len(found := _on_a_grid(columns, thresholds)):
        cause = "at evenly spaced values that are not short decimals, as after a scaler"
        advice = "Leave the column unscaled or cast it to float32"
    else:
        return
    names = getattr(model, "feature_names_in_", np.arange(model.n_features_in_)).tolist()
    warnings.warn(
        f"This {type(model).__name__} splits column {names[found[0]]!r} {cause}. scikit-learn "
        f"rounds each row to float32, so the copy may predict otherwise for many rows. {advice} "
        "before the fit, or use HistGradientBoosting.",
        stacklevel=6,
    )


def _finer_than_float32(columns: IntArray, thresholds: FloatArray) -> IntArray:
    """The columns in which much of the range rounds to a threshold. Both arrays are sorted."""
    used, first, counts = np.unique(columns, return_index=True, return_counts=True)
    spans = thresholds[first + counts - 1] - thresholds[first]
    blurred = np.bincount(columns, np.spacing(np.abs(thresholds).astype(np.float32)))[used]
    found: IntArray = used[(spans > 0) & (blurred > _BLURRED * spans)]
    return found


def _on_a_grid(columns: IntArray, thresholds: FloatArray) -> IntArray:
    """The columns whose thresholds are mostly long numbers, with gaps in small integer ratios."""
    fractions = np.frexp(thresholds)[0]
    # Midpoints of short decimals and of float32 have a few more digits, and are served exactly.
    is_long = ~_are_near(thresholds, _decimals(thresholds, _DIGITS + 1))
    is_long &= ~_are_near(fractions, np.rint(fractions * 2**32) / 2**32)
    share_long = np.bincount(columns, is_long) / np.maximum(np.bincount(columns), 1)
    is_kept = is_long & (share_long[columns] > 0.5)
    columns, thresholds = columns[is_kept], thresholds[is_kept]

    at = np.flatnonzero(columns[:-2] == columns[2:])
    at = at[:: len(at) // _N_TRIPLES + 1]
    low, middle, high = thresholds[at], thresholds[at + 1], thresholds[at + 2]
    steps = np.outer((middle - low) / (high - low), np.arange(2, _MAX_STEPS + 1))
    is_even = (np.abs(steps - np.rint(steps)) < 1e-10).any(axis=1)
    # The midpoints between an imputed mean and decimals are evenly spaced too, but no row is there.
    is_shifted = _are_near(high, low + _decimals(high - low, _DIGITS))
    found: IntArray = columns[at[is_even & ~(is_shifted & (share_long[columns[at]] < 0.9))]]
    return found


def _decimals(values: FloatArray, digits: int) -> FloatArray:
    """The values rounded to significant digits, as reading them from text would give them."""
    places = digits - 1 - np.floor(np.log10(np.abs(values), where=values != 0, out=values * 0))
    # Powers of ten are exact, up to 1e22, and their inverses are not.
    up, down = 10 ** np.clip([places, -places], 0, 300)
    decimals: FloatArray = np.rint(values * up / down) * down / up
    return decimals


def _rounded(values: FloatArray) -> FloatArray:
    return values.astype(np.float32).astype(np.float64)


def _are_near(values: FloatArray, others: FloatArray) -> BoolArray:
    near: BoolArray = np.abs(values - others) <= _NOISE * np.abs(values)
    return near
