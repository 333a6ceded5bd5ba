"""From the arguments that every attack takes to a ``Threat``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._base.bounds import in_column_order, per_column
from fastml._base.params import one_of
from fastml._base.types import BoolArray, FloatArray
from fastml.evasion._rows import Rows
from fastml.evasion._threat import Threat, to_single

NORM = one_of("inf", np.inf, 2, 1)


@dataclass(frozen=True)
class Options:
    """The threat model as the user gave it; ``pgd`` documents each field."""

    norm: Any = "inf"
    bounds: Any = None
    mutable: Any = None
    scale: Any = None
    integer: Any = None
    one_hot: Any = None


def make_threat(rows: Rows, options: Options) -> Threat:
    """Check the options against the rows."""
    numeric = rows.n_levels == 0
    for group in rows.groups:
        numeric[group] = False
    whole = rows.whole if options.integer is None else rows.select(options.integer, "integer")
    whole = whole | rows.boolean | ~numeric
    _require(rows, (rows.values % 1 == 0) if whole.any() else True, whole, "is not an integer")

    mutable = _mutable(rows, options.mutable)
    low, high = _bounds(rows, options.bounds, numeric & ~rows.timed)
    typed = whole & numeric
    low = np.where(typed, np.maximum(low, rows.least), low)
    high = np.where(typed, np.minimum(high, rows.most), high)
    low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
    low = np.where(rows.boolean | ~numeric, np.maximum(low, 0), low)
    high = np.where(rows.boolean, np.minimum(high, 1), high)
    high = np.where(numeric, high, rows.n_levels - 1)
    single = rows.single & numeric
    low = np.where(single & np.isfinite(low), to_single(low, np.inf), low)
    high = np.where(single & np.isfinite(high), to_single(high, -np.inf), high)

    free = mutable & ~rows.gaps
    return Threat(
        origin=rows.values,
        lower=np.where(free, np.minimum(low, rows.values), rows.values),
        upper=np.where(free, np.maximum(high, rows.values), rows.values),
        norm=float(options.norm),
        scale=_scale(rows, options.scale, numeric & ~rows.boolean),
        n_levels=rows.n_levels,
        whole=whole,
        single=single,
    )


def _require(rows: Rows, holds: Any, columns: BoolArray, complaint: str) -> None:
    if (wrong := np.logical_not(holds) & columns & ~rows.gaps).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(
            f"X holds {rows.values[row, column]} in column {rows.label(int(column))}, which "
            f"{complaint}."
        )


def _mutable(rows: Rows, mutable: Any) -> BoolArray:
    chosen = ~rows.timed if mutable is None else rows.select(mutable, "mutable")
    if (timed := chosen & rows.timed).any():
        raise ValueError(
            f"mutable names {rows.label(int(timed.argmax()))}, but attacks leave dates and "
            "durations as they are. Give the model that column as a number."
        )
    for group in rows.groups:
        if chosen[group].any() != chosen[group].all():
            raise ValueError(
                f"mutable names part of the one-hot group that starts at column "
                f"{rows.label(group[0])}. Name all of it, or give other groups in one_hot."
            )
        chosen[group[1:]] = False
    return chosen


def _bounds(rows: Rows, bounds: Any, bounded: BoolArray) -> tuple[FloatArray, FloatArray]:
    from_data = isinstance(bounds, str) and bounds == "data"
    low, high = rows.extremes() if from_data else rows.read_bounds(bounds)
    low, high = np.where(bounded, low, -np.inf), np.where(bounded, high, np.inf)
    with np.errstate(over="ignore"):
        # The float32 nearest to a bound counts as inside it.
        least = np.where(rows.single, np.minimum(low, low.astype(np.float32)), low)
        most = np.where(rows.single, np.maximum(high, high.astype(np.float32)), high)
    inside = (least <= rows.values) & (rows.values <= most)
    _require(rows, inside, bounded, "is outside the bounds. Widen bounds, or clip X")
    return low, high


def _scale(rows: Rows, scale: Any, measured: BoolArray) -> FloatArray:
    if isinstance(scale, str):
        if scale not in ("std", "range"):
            raise ValueError(f"scale must be 'std', 'range', numbers or a dict. Got {scale!r}.")
        low, high = rows.extremes()
        spread = high - low if scale == "range" else rows.deviations()
        return np.where(measured & (high > low), spread, 1.0)
    if isinstance(scale, Mapping):
        units = per_column(None, rows.shape, 1, "scale")
        for column, unit in scale.items():
            units[rows.position(column, "scale")] = per_column(unit, (1,), 1, "scale")[0]
    else:
        units = per_column(in_column_order(rows.names, scale), rows.shape, 1, "scale")
    if (wrong := ~np.isfinite(units) | (units <= 0)).any():
        raise ValueError(
            f"scale must be positive and finite, but is {units[wrong][0]:g} for column "
            f"{rows.label(int(wrong.argmax()))}. To fix a column, leave it out of mutable."
        )
    return units
