"""The threat model of an audit: what the user stated, with defaults for the rest."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._base.validation import is_frame
from fastml._threat import (
    SLACK,
    LimitedThreat,
    ModelView,
    Table,
    ThreatModel,
    column_names,
    guess_one_hot,
    mend,
    read_table,
    resolve,
    stack_rows,
)
from fastml._trees import categories_in, split_columns
from fastml.audit._case import Case
from fastml.audit._findings import NotApplicable
from fastml.audit._words import listing

# Each number may move by this many standard deviations.
EACH_NUMBER = 0.25
# Beside one switch, which costs 1, all numbers together cost half of this.
_SLACK = 0.01
_RUNGS = (1, 4, 16)
# A search of trees needs this much work to combine numbers with a switch. It is cheap work.
_TREE_QUERIES = 3_000
# Attacks are dense.
_MAX_SPARSE_COLUMNS = 5_000
# Ranges and spreads are read from a sample of about this many cells.
_SURVEYED_CELLS = 2_000_000
# A text column holds names or prose if it has this many levels, and one for every other row.
_MANY_LEVELS = 50
_LISTED_COLUMNS = 5
_NORM_NAMES = {1.0: "L1", 2.0: "L2", math.inf: "L-infinity"}


def require_table(X: Data) -> None:
    """Rule out rows that have no columns to change."""
    if is_frame(X):
        return
    if X.ndim == 1:
        raise NotApplicable(
            "The rows are documents or other whole objects, and this check changes the cells of a "
            "table. It says nothing about an attacker who rewrites one."
        )
    if scipy.sparse.issparse(X):
        if X.shape[1] > _MAX_SPARSE_COLUMNS:
            raise NotApplicable(
                f"The check needs dense rows, and these are sparse with {X.shape[1]:,} columns. "
                f"The limit is {_MAX_SPARSE_COLUMNS:,}."
            )
    elif X.dtype.kind in "UST" or (X.dtype == object and str in set(map(type, X.flat))):
        raise NotApplicable("The rows are an array that holds text. Give them as a frame.")


@dataclass(frozen=True)
class Stage:
    """One attack on a part of the allowance, or on all of it."""

    threat: ThreatModel
    budget: float
    moves_numbers: bool
    moves_switches: bool

    def search_options(self, queries: int, earlier: list[Any]) -> dict[str, Any]:
        """How to search, given the results of the earlier stages."""
        if self.moves_switches and any(result.method == "trees" for result in earlier):
            return {"method": "trees", "max_queries": max(queries, _TREE_QUERIES)}
        return {"max_queries": queries}


class Allowance:
    """What the attacker may do to a row.

    A stated budget is used as it is. Otherwise numbers and *switches* have separate allowances:
    every number may move a little, and one switch may change. Switches are categories, and whole
    numbers too coarse to move so little. Which a column is does not depend on ``mutable``, so more
    mutable columns never take power away.
    """

    def __init__(self, case: Case) -> None:
        case.require_own_rows()
        require_table(case.train.X)
        if objection := case.view.objection_to(case.train.X):
            raise NotApplicable(objection)
        self.stated = stated = case.settings.threat
        most = _SURVEYED_CELLS // math.prod(case.train.X.shape[1:]) + 1
        parts = [each.take(case.choose(each.counted, most)).X for each in (case.train, case.test)]
        X = stack_rows(*parts)
        self._levels = _trained_levels(case) | dict(stated.levels or {})
        known = _known_levels(case.view, X)
        if (stated.levels or stated.rules is not None) and Table(X).levels.keys() - known:
            # Where the model lists no categories, all the rows show which stated ones are misspelt.
            known = Table(stack_rows(case.train.X, case.test.X)).levels | known
        table = read_table(
            dataclasses.replace(stated, levels=self._levels or None), X, levels=known
        )
        self.is_stated = stated.budget is not None
        self.guessed_groups = [] if self.is_stated else _guess_groups(stated, table)
        self.table = table = table.grouped(self.guessed_groups)
        self.names = list(map(str, table.names)) or [f"column {at}" for at in range(table.width)]

        least, most_values = table.extremes()
        self.is_category: BoolArray = ~table.is_number | table.boolean
        self.deviations = np.where(self.is_category | (least == most_values), 1, table.deviations())
        from_data = isinstance(stated.bounds, str) and stated.bounds == "data"
        self.declared = table.read_bounds(None if from_data else stated.bounds)
        low, high = self.declared
        self.data_bounds = (
            np.where(np.isfinite(low), low, np.minimum(least, high)),
            np.where(np.isfinite(high), high, np.maximum(most_values, low)),
        )
        self._bounds = self.declared if self.is_stated and not from_data else self.data_bounds
        self.whole = table.whole if self.is_stated else (table.values % 1 == 0).all(axis=0)
        if stated.integer is not None:
            self.whole = table.select(stated.integer, "integer")
        self.whole = self.whole & ~table.timed
        scale = "std" if stated.scale is None and not self.is_stated else stated.scale
        given = {field.name: getattr(stated, field.name) for field in dataclasses.fields(stated)}
        base = dataclasses.replace(LimitedThreat(**given), scale=scale, bounds=None, one_hot=None)
        region = resolve(base, table, bounds=self._bounds)
        self.scale: FloatArray = region.scale

        self.mutable: BoolArray = np.asarray((region.lower < region.upper).any(axis=0))
        if stated.mutable is None:
            self.mutable &= table.n_levels < max(_MANY_LEVELS, len(table) / 2)
        self._is_read = _read_columns(case.view, table)
        for group in table.groups:
            self.mutable[group] = self.mutable[group[0]]
            self._is_read[group] = self._is_read[group].any()
        self.norm = float(stated.norm or math.inf)
        self.is_split = not self.is_stated and self.norm == math.inf
        self.budget = EACH_NUMBER if self.is_split else float(stated.budget or not self.is_stated)
        self.is_switch = self.is_category | (self.whole & (self.scale * EACH_NUMBER < 1))
        self.is_switch &= self.is_split

    def stages(self, X: Data, multiple: float = 1.0) -> list[Stage]:
        """The attacks on these rows, with a multiple of the budget. The last holds the others.

        Searches need not find the best change, so each part of the allowance is also tried alone.
        """
        numbers, switches = self.mutable & ~self.is_switch, self.mutable & self.is_switch
        budget, stages = multiple * self.budget, []
        common: dict[str, Any] = self._fields(X) | {"held": self.mutable}
        # Under a stated budget no category is a switch, and they share it with the numbers.
        plain = numbers & ~self.is_category
        for part in [plain] if (plain == numbers).all() else [plain, numbers]:
            if part.any():
                threat = LimitedThreat(
                    **common, mutable=part, norm=self.norm, scale=self._shaped(self.scale)
                )
                stages.append(Stage(threat, budget, moves_numbers=True, moves_switches=False))
        if switches.any():
            threat = LimitedThreat(**common, mutable=switches, norm=1)
            stages.append(Stage(threat, 1 + _SLACK, moves_numbers=False, moves_switches=True))
        if numbers.any() and switches.any():
            reach = np.where(numbers, budget * self.scale, np.inf)
            scale = np.where(numbers, reach * 2 * numbers.sum() / _SLACK, 1.0)
            threat = LimitedThreat(
                **common, mutable=self.mutable, norm=1, scale=self._shaped(scale), reach=reach
            )
            stages.append(Stage(threat, 1 + _SLACK, moves_numbers=True, moves_switches=True))
        return stages

    def smaller_multiples(self) -> list[float]:
        """Multiples of the budget that give numbers 1, 4 and 16 times the default allowance."""
        numbers = self.mutable & ~self.is_category & ~self.is_switch
        if not numbers.any():
            return []
        size = self.budget * np.median((self.scale / self.deviations)[numbers]) / EACH_NUMBER
        return [float(rung / size) for rung in _RUNGS if rung < size / (1 + _SLACK)]

    def changeable(self, X: Data) -> BoolArray:
        """The rows with a cell that can change, and a known way to obey the rules in the budget."""
        stage = self.stages(X)[-1]
        region = resolve(stage.threat, read_table(stage.threat, X, levels=self.table.levels))
        can_move = (region.lower < region.upper) & self.affordable
        for at in region.categorical:
            choices = np.flatnonzero(region.allowed_in(at))
            can_move[:, at] &= (choices != region.origin[:, [at]]).any(axis=1)

        def cost(at: IntArray, versions: FloatArray) -> FloatArray:
            """Fewer broken rules come first, and then a shorter distance."""
            assert region.rules is not None
            distance = region.take(at).distance(versions)
            n_broken = region.rules.broken(at, versions).sum(axis=1)
            return np.asarray(n_broken + distance / (1 + distance))

        repaired = mend(region, region.origin, cost)
        return np.asarray(can_move.any(axis=1) & region.admits(repaired, stage.budget * SLACK))

    def for_poison(self, X: Data) -> ThreatModel:
        """Which rows are valid. Whoever plants a row writes all of it, and has no budget."""
        fields = self._fields(X, self.data_bounds)
        return ThreatModel(**fields | {"increase_only": None, "decrease_only": None})

    def for_trigger(self, X: Data) -> ThreatModel:
        """What limits a backdoor's trigger. The default budget is for evasion, and does not."""
        fields = self._fields(X, self.declared)
        fields["mutable"] = self.mutable & self._is_read
        if self.is_stated:
            fields |= {"budget": self.budget, "norm": self.norm, "scale": self.scale}
        return LimitedThreat(**fields)

    def _fields(
        self, X: Data, bounds: tuple[FloatArray, FloatArray] | None = None
    ) -> dict[str, Any]:
        stated, (low, high) = self.stated, bounds or self._bounds
        values, _ = self.table.read(X, "X")
        groups = [np.isin(np.arange(self.table.width), group) for group in self.table.groups]
        return {
            "bounds": self._as_stated(low, high),
            "integer": self.whole & (values % 1 == 0).all(axis=0),
            "one_hot": stated.one_hot if self.is_stated else groups,
            "increase_only": stated.increase_only,
            "decrease_only": stated.decrease_only,
            "levels": self._levels or None,
            "rules": stated.rules,
        }

    def _as_stated(self, low: FloatArray, high: FloatArray) -> Any:
        """Bounds for a threat model. Only a dict of them limits numbers that are categories."""
        table, stated = self.table, self.stated.bounds
        given = stated if isinstance(stated, Mapping) else {}
        ends = {at: given[c] for c in given if (at := table.position(c, "bounds")) in table.levels}
        if not ends:
            return self._shaped(low), self._shaped(high)
        ends |= {at: (low[at], high[at]) for at in np.flatnonzero(table.is_number).tolist()}
        return {table.names[at] if table.names else at: pair for at, pair in ends.items()}

    def _shaped(self, values: FloatArray) -> FloatArray:
        return values.reshape(self.table.shape)

    @property
    def rests_on_a_guess(self) -> bool:
        """Whether a one-hot group that the user did not state limits the attacker."""
        return any(self.mutable[group[0]] for group in self.guessed_groups)

    def named(self, mask: BoolArray) -> list[str]:
        return [self.names[at] for at in np.flatnonzero(mask)]

    def in_words(self) -> str:
        """The budget in words that follow "changing"."""
        if self.is_stated and (each := self._each_column_in_words()):
            return each
        if not self.is_split:
            size = f"an {_NORM_NAMES[self.norm]} distance of at most {self.budget:g}"
            return f"a row by {size} ({self._unit_in_words()})"
        unit = "standard deviations" if self.stated.scale is None else "of its scale"
        switches = self.mutable & self.is_switch
        kinds = {
            "one category": (switches & self.is_category).any(),
            "one small count by 1": (switches & ~self.is_category).any(),
        }
        parts = [" or ".join(kind for kind, is_there in kinds.items() if is_there)]
        if (self.mutable & ~self.is_switch).any():
            parts.insert(0, f"each number by at most {self.budget:g} {unit}")
        return " and, besides, ".join(filter(None, parts))

    def _each_column_in_words(self) -> str:
        """Under L-infinity each column has its own limit, and a few of those can be listed."""
        is_measured = isinstance(self.stated.scale, str)
        if self.norm < math.inf or is_measured or self.affordable.sum() > _LISTED_COLUMNS:
            return ""
        return listing(
            [
                self.names[at]
                if self.is_category[at]
                else f"{self.names[at]} by at most {self.budget * self.scale[at]:,g}"
                for at in np.flatnonzero(self.affordable)
            ]
        )

    def _unit_in_words(self) -> str:
        scale = self.stated.scale
        if scale is None and self.is_stated:
            return "in each column's own units"
        if scale is None or isinstance(scale, str):
            return "in ranges" if scale == "range" else "in standard deviations"
        return "in units of each column's stated scale"

    @property
    def too_costly(self) -> BoolArray:
        """The mutable categories and whole numbers whose least change exceeds the budget."""
        is_coarse = (self.is_category | self.whole) & (self.budget * self.scale < 1 - 1e-9)
        return self.mutable & is_coarse & ~self.is_switch

    @property
    def affordable(self) -> BoolArray:
        """The columns that can change within the budget."""
        return self.mutable & ~self.too_costly

    def limits_in_words(self) -> str:
        """What else binds the attacker."""
        stated = self.stated
        has_data_range = self._bounds is self.data_bounds
        return " ".join(
            [
                "Numbers stay within the stated bounds"
                + (", or else the range of the data." if has_data_range else ", if any."),
                "One that starts outside them moves no further out.",
                "Whole numbers stay whole and categories valid. Missing cells and dates are fixed.",
                "The stated rules hold."
                if stated.rules is not None
                else "No rule that ties columns together was stated, so none is enforced.",
            ]
        )


def _trained_levels(case: Case) -> dict[Any, list[Any]]:
    """The categories in the training rows, for the columns in which the model does not tell."""
    X, names, stated = case.train.X, case.view.feature_names, case.settings.threat.levels or {}
    levels = {}
    for at in case.view.unnamed_categories:
        column = names[at] if names and is_frame(X) else at
        if column not in stated and at not in stated:
            given = column_names(X).index(column) if isinstance(column, str) else at
            levels[column] = categories_in(split_columns(X)[given]).tolist()
    return levels


def _known_levels(view: ModelView, X: Data) -> dict[int, Array]:
    """The categories that the model knows, by position in X."""
    view.meet(X)
    levels = view.levels
    trained, given = view.feature_names, column_names(X)
    if not (trained and given):
        return levels
    return {given.index(trained[at]): levels[at] for at in levels if trained[at] in given}


def _read_columns(view: ModelView, table: Table) -> BoolArray:
    """The columns that the model's first step does not drop."""
    if (read := view.read_columns) is None:
        return np.ones(table.width, bool)
    if (trained := view.feature_names) and table.names:
        names = {trained[at] for at in read}
        return np.array([name in names for name in table.names])
    return np.isin(np.arange(table.width), read)


def _guess_groups(stated: ThreatModel, table: Table) -> list[IntArray]:
    """One-hot groups, other than those whose columns the user treats one by one."""
    if stated.one_hot is not None or len(table.shape) > 1:
        return []
    groups = guess_one_hot(table, need_names=bool(table.names))
    if not table.names:
        # Rare flags, such as the pixels of a margin, exclude each other by chance.
        groups = [group for group in groups if (table.values[:, group].sum(axis=1) == 1).all()]
    single = np.zeros(table.width, bool)
    for name in ("increase_only", "decrease_only"):
        if (columns := getattr(stated, name)) is not None:
            single |= table.select(columns, name)
    mutable = table.select(True if stated.mutable is None else stated.mutable, "mutable")
    return [g for g in groups if not single[g].any() and mutable[g].any() == mutable[g].all()]
