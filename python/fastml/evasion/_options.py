"""From the arguments that every attack takes to a ``Threat``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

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


def per_column(given: Any, shape: tuple[int, ...], default: float, argument: str) -> FloatArray:
    """A flat array from None, a number, or an array that broadcasts to the shape of a row."""
    try:
        array = np.asarray(default if given is None else given, dtype=np.float64)
        spread = np.broadcast_to(array, shape).flatten()
    except (TypeError, ValueError):
        raise ValueError(
            f"{argument} must hold a number, or one for each column (shape {shape}). Got {given!r}."
        ) from None
    if np.isnan(spread).any():
        raise ValueError(f"{argument} contains NaN.")
    return spread


def read_bounds(bounds: Any, shape: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
    """The flat lower and upper bounds, from None or a pair."""
    bounds = (None, None) if bounds is None else bounds
    if isinstance(bounds, str | Mapping) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (low, high). Got {bounds!r}.")
    low = per_column(bounds[0], shape, -np.inf, "bounds")
    high = per_column(bounds[1], shape, np.inf, "bounds")
    if (low > high).any():
        raise ValueError("bounds must be (low, high), but a low end is above its high end.")
    return low, high


def in_column_order(names: Sequence[Any], given: Any) -> Any:
    """A series such as ``X.std()`` is matched to the columns by name."""
    if hasattr(given, "keys") and set(given.keys()) == set(names):
        return [given[name] for name in names]
    return given


def _extremes(rows: Rows) -> tuple[FloatArray, FloatArray]:
    present = ~rows.gaps | rows.gaps.all(axis=0)
    return (
        rows.values.min(axis=0, where=present, initial=np.inf),
        rows.values.max(axis=0, where=present, initial=-np.inf),
    )


def _bounds(rows: Rows, bounds: Any, bounded: BoolArray) -> tuple[FloatArray, FloatArray]:
    if isinstance(bounds, str) and bounds == "data":
        low, high = _extremes(rows)
    elif isinstance(bounds, Mapping):
        low, high = read_bounds(None, rows.shape)
        for column, pair in bounds.items():
            at = rows.position(column, "bounds")
            low[at : at + 1], high[at : at + 1] = read_bounds(pair, (1,))
    else:
        is_pair = isinstance(bounds, tuple | list)
        ends = [in_column_order(rows.names, end) for end in bounds] if is_pair else bounds
        low, high = read_bounds(ends, rows.shape)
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
        low, high = _extremes(rows)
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
