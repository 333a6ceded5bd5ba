"""A ``ThreatModel`` checked against a table, as the ``Region`` of valid changes to its rows."""

import itertools
import numbers
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._threat._columns import UnknownLevelWarning, suggestion
from fastml._threat._model import LimitedThreat, ThreatModel, rules_of
from fastml._threat._region import Region, to_float32
from fastml._threat._rules import Rules
from fastml._threat._table import Table, level_text


def read_table(
    threat: ThreatModel,
    X: Data,
    *,
    levels: Mapping[int, Array] | None = None,
    order: Sequence[Hashable] | None = None,
) -> Table:
    """X as a ``Table`` with the threat model's levels and one-hot groups."""
    table = with_stated_levels(threat, Table(X, levels=levels, order=order))
    return with_stated_groups(threat, table)


def with_stated_groups(threat: ThreatModel, table: Table, *, may_be_empty: bool = False) -> Table:
    """The table with the threat model's groups. Where it lists a group's levels, those decide."""
    groups = _stated_groups(threat, table)
    listed = [table.position(column, "levels") for column in threat.levels or ()]
    return table.grouped(groups, [may_be_empty or np.isin(g, listed).any().item() for g in groups])


def _stated_groups(threat: ThreatModel, table: Table) -> list[IntArray]:
    given = [] if threat.one_hot is None else threat.one_hot
    groups = [np.flatnonzero(table.select(group, "one_hot")) for group in given]
    members = [*itertools.chain(*groups), *table.levels]
    if len(set(members)) < len(members) or not all(map(len, groups)):
        raise ValueError("one_hot groups must not be empty, overlap or hold categories.")
    return list(groups)


def with_stated_levels(threat: ThreatModel, table: Table) -> Table:
    """The table, which has no groups yet, with each level that the threat model allows."""
    if not threat.levels:
        return table
    dummies, levels = set(itertools.chain(*_stated_groups(threat, table))), {}
    for column, stated in threat.levels.items():
        if (at := table.position(column, "levels")) in dummies:
            continue
        if table.timed[at]:
            raise ValueError(f"levels names {column!r}, which holds dates or durations.")
        if at in table.levels:
            known = table.levels[at].tolist()
        else:
            present = np.unique(table.values[~table.missing[:, at], at])
            kind = bool if table.boolean[at] else int if table.whole[at] else float
            known = list(map(kind, present))
            if not all(isinstance(level, numbers.Real | np.bool_) for level in stated):
                raise ValueError(f"levels gives text for {column!r}, which holds numbers.")
            stated = [kind(level) if kind(level) == level else level for level in stated]
        texts = set(map(level_text, known))
        added = list({level_text(v): v for v in stated if level_text(v) not in texts}.values())
        is_fixed = at in table.levels and not table.levels_from_rows[at]
        if is_fixed and added:
            _warn_of_new_levels(column, added, known, table.given_cells(at))
        # The model's own levels keep their codes. Others are sorted, so as not to depend on X.
        is_numeric = all(isinstance(level, numbers.Real) for level in known + added)
        merged = known + added
        if not is_fixed:
            merged.sort(key=None if is_numeric else level_text)
        levels[at] = np.array(merged, dtype=None if is_numeric else object)
    return table.with_levels(levels)


def _warn_of_new_levels(column: Any, added: list[Any], known: list[Any], cells: list[Any]) -> None:
    """A level that some row holds is no misspelling."""
    held = set(map(str, cells))
    for level in added:
        statement = f"levels allows {level!r} in {column!r}, a category that the model never saw."
        hint = suggestion(level, known) if isinstance(level, str) and level not in held else ""
        warnings.warn(UnknownLevelWarning(statement, hint), stacklevel=3)


def allowed_levels(threat: ThreatModel, table: Table) -> BoolArray:
    """For each level of each category in turn, whether the attacker can choose it."""
    allowed = {at: np.ones(n, bool) for at, n in enumerate(table.n_levels) if n}
    groups = {at: group for group in table.groups for at in group}
    for column, stated in (threat.levels or {}).items():
        at = table.position(column, "levels")
        if (group := groups.get(at)) is None:
            texts = set(map(level_text, stated))
            is_number = table.levels[at].dtype.kind in "biuf"
            allowed[at][:] = [
                level_text(level) in texts or (is_number and level in list(stated))
                for level in table.levels[at].tolist()
            ]
            continue
        hot = [table.position(each, "levels") for each in stated if each is not None]
        if strangers := set(hot).difference(group):
            raise ValueError(
                f"levels lists {table.label(min(strangers))} for the one-hot group of {column!r}, "
                "which does not hold that column."
            )
        allowed[group[0]] = np.append(np.isin(group, hot), any(each is None for each in stated))
    for column in threat.bounds if isinstance(threat.bounds, Mapping) else ():
        known = table.levels.get(at := table.position(column, "bounds"), ())
        if len(known) and all(isinstance(level, numbers.Real) for level in known):
            low, high = table.read_bounds({column: threat.bounds[column]})
            codes = np.asarray(known, dtype=np.float64)
            allowed[at] &= (low[at] <= codes) & (codes <= high[at])
            if not allowed[at].any():
                raise ValueError(f"The bounds of {column!r} leave none of its categories.")
    return np.concatenate([np.zeros(0, bool), *allowed.values()])


def stated_bounds(threat: ThreatModel, table: Table) -> tuple[FloatArray, FloatArray]:
    """Each column's bounds; infinite where none is stated."""
    from_data = isinstance(threat.bounds, str) and threat.bounds == "data"
    return table.extremes() if from_data else table.read_bounds(threat.bounds)


def resolve(
    threat: ThreatModel,
    table: Table,
    *,
    bounds: tuple[FloatArray, FloatArray] | None = None,
    may_lie_outside: bool = False,
) -> Region:
    """The valid changes to the table's rows. ``bounds`` replaces those of the threat model.

    A row outside the bounds is an error or, with ``may_lie_outside``, can move no further out.
    """
    is_number, values = table.is_number, table.values
    whole = table.whole if threat.integer is None else table.select(threat.integer, "integer")
    whole = whole | table.boolean | ~is_number
    _require(table, (values % 1 == 0) if whole.any() else True, whole, "is not an integer")

    free = mutable_columns(threat, table) & ~table.missing
    low, high = bounds or stated_bounds(threat, table)
    bounded = is_number & ~table.timed
    low, high = np.where(bounded, low, -np.inf), np.where(bounded, high, np.inf)
    if not (may_lie_outside or isinstance(threat, LimitedThreat)):
        _require_inside(table, low, high)
    typed = whole & is_number
    low = np.where(typed, np.maximum(low, table.least), low)
    high = np.where(typed, np.minimum(high, table.most), high)
    low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
    low = np.where(table.boolean | ~is_number, np.maximum(low, 0), low)
    high = np.where(table.boolean, np.minimum(high, 1), high)
    high = np.where(is_number, high, table.n_levels - 1)
    float32 = table.float32 & is_number
    low = np.where(float32 & np.isfinite(low), to_float32(low, np.inf), low)
    high = np.where(float32 & np.isfinite(high), to_float32(high, -np.inf), high)

    rising, falling = one_way_columns(threat, table)
    lower = np.where(free & ~rising, np.minimum(low, values), values)
    upper = np.where(free & ~falling, np.maximum(high, values), values)
    if isinstance(threat, LimitedThreat):
        reach = np.where(is_number, table.per_column(threat.reach, np.inf, "reach"), np.inf)
        reach = np.where(whole, np.floor(reach), reach)
        lower, upper = np.maximum(lower, values - reach), np.minimum(upper, values + reach)
        lower, upper = (np.where(float32, to_float32(end, values), end) for end in (lower, upper))
        if threat.held is not None:
            free = free | table.select(threat.held, "held")
    rules = rules_of(threat)
    return Region(
        origin=values,
        lower=lower,
        upper=upper,
        rows=np.arange(len(table)),
        norm=float(threat.norm or np.inf),
        scale=column_scales(threat, table),
        n_levels=table.n_levels,
        allowed=allowed_levels(threat, table),
        whole=whole,
        float32=float32,
        rules=Rules(rules, table, free) if rules else None,
    )


def _require(table: Table, holds: Any, columns: BoolArray | bool, complaint: str) -> None:
    if (wrong := np.logical_not(holds) & columns & ~table.missing).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(
            f"X holds {table.values[row, column]} in column {table.label(int(column))}, which "
            f"{complaint}."
        )


def _require_inside(table: Table, low: FloatArray, high: FloatArray) -> None:
    with np.errstate(over="ignore"):
        # The float32 nearest to a bound counts as inside it.
        least = np.where(table.float32, np.minimum(low, low.astype(np.float32)), low)
        most = np.where(table.float32, np.maximum(high, high.astype(np.float32)), high)
    inside = (least <= table.values) & (table.values <= most)
    _require(
        table, inside, columns=True, complaint="is outside the bounds. Widen bounds, or clip X"
    )


def mutable_columns(threat: ThreatModel, table: Table) -> BoolArray:
    """The columns of the values that can change."""
    chosen = ~table.timed if threat.mutable is None else table.select(threat.mutable, "mutable")
    if (timed := chosen & table.timed).any():
        raise ValueError(
            f"mutable names {table.label(int(timed.argmax()))}, but attacks leave dates and "
            "durations as they are. Give the model that column as a number."
        )
    for group in table.groups:
        if chosen[group].any() != chosen[group].all():
            raise ValueError(
                f"mutable names part of the one-hot group that starts at column "
                f"{table.label(group[0])}. Name all of it, or give other groups in one_hot."
            )
        chosen[group[1:]] = False
    return chosen


def one_way_columns(threat: ThreatModel, table: Table) -> tuple[BoolArray, BoolArray]:
    """The columns that can only rise, and those that can only fall."""
    masks = []
    for argument in ("increase_only", "decrease_only"):
        columns = getattr(threat, argument)
        masks.append(table.select([] if columns is None else columns, argument))
        if (wrong := masks[-1] & ~table.is_number).any():
            raise ValueError(
                f"{argument} names {table.label(int(wrong.argmax()))}, which is a category and "
                "has no order. Limit it with levels or rules."
            )
    if (both := masks[0] & masks[1]).any():
        raise ValueError(
            f"Both increase_only and decrease_only name {table.label(int(both.argmax()))}. To fix "
            "a column, leave it out of mutable."
        )
    return masks[0], masks[1]


def column_scales(threat: ThreatModel, table: Table) -> FloatArray:
    """The change of each column that costs 1."""
    scale = threat.scale
    if isinstance(scale, str):
        if scale not in ("std", "range"):
            raise ValueError(f"scale must be 'std', 'range', numbers or a dict. Got {scale!r}.")
        low, high = table.extremes()
        spread = high - low if scale == "range" else table.deviations()
        return np.where(table.is_number & ~table.boolean & (high > low), spread, 1.0)
    units = table.per_column(scale, 1, "scale")
    if (wrong := ~np.isfinite(units) | (units <= 0)).any():
        raise ValueError(
            f"scale must be positive and finite, but is {units[wrong][0]:g} for column "
            f"{table.label(int(wrong.argmax()))}. To fix a column, leave it out of mutable."
        )
    return units
