"""What an attacker can do, as the user states it."""

import copy
import dataclasses
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from fastml._base.params import NON_NEGATIVE, NONE, Rule, instance_of, one_of
from fastml._base.types import Data
from fastml._threat._columns import suggestion
from fastml._threat._expression import parse_expression

# One column or several, by name or position; or a mask; or True for all.
ColumnSelection: TypeAlias = Any
RowRule: TypeAlias = str | Callable[[Data], Data]

NORM = one_of("inf", np.inf, 2, 1)


class _Unstated(str):
    """A keyword's default, which can be told from the same value given by the caller."""

    __slots__ = ()


DEFAULT_NORM: str = _Unstated("inf")


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping)


def _is_rule(value: object) -> bool:
    return isinstance(value, str) or callable(value)


_COLUMNS = Rule("a column, a list of columns or a mask", lambda v: not isinstance(v, float))
_FIELD_RULES = {
    "mutable": _COLUMNS,
    "norm": NORM | NONE,
    "budget": NON_NEGATIVE | NONE,
    "integer": _COLUMNS,
    "one_hot": NONE
    | Rule(
        "a list of groups, each a list of columns",
        lambda value: _is_list(value) and all(map(_is_list, value)),
    ),
    "increase_only": _COLUMNS,
    "decrease_only": _COLUMNS,
    "levels": NONE
    | Rule(
        "a dict with a list of levels for each column",
        lambda value: isinstance(value, Mapping) and all(map(_is_list, value.values())),
    ),
    "rules": NONE
    | Rule(
        "an expression, a function of rows, or a list of those",
        lambda value: _is_rule(value) or (_is_list(value) and all(map(_is_rule, value))),
    ),
}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ThreatModel:
    """What an attacker can change in a row, at what cost, and to what end.

    Attacks and the audit take it as ``threat=``. Columns are given by name or by position. Whatever
    is left at None keeps the attack's default.

    Parameters
    ----------
    mutable : list of columns or mask, optional
        The columns that the attacker controls. By default all.
    norm : {"inf", 2, 1}, optional
        How the costs of a row's columns add up to its distance. By default "inf".
    budget : float, optional
        The largest distance by which a row may change.
    scale : array-like, dict, "std" or "range", optional
        Each column's unit: moving a number by t costs ``|t| / scale``, and changing a category
        costs ``1 / scale``. By default 1. "std" and "range" measure the numbers in X.
    bounds : (low, high), dict or "data", optional
        The range of each number. Each end is None, a number or one per column. A dict maps
        columns to such pairs, and "data" takes the range of X.
    integer : list of columns, mask or bool, optional
        The columns that hold whole numbers. By default a frame's integer columns.
    one_hot : list of lists of columns, optional
        Groups of 0/1 columns that each stand for one category, whose scale is that of the first.
    increase_only, decrease_only : list of columns, optional
        Numbers that can move one way only, such as an age.
    levels : dict, optional
        For a column, the categories that the attacker can choose; a row may also keep its own.
        For the first column of a one-hot group, the columns that may become hot, with None for
        "none of them".
    rules : str, callable or list of those, optional
        Conditions across columns, which every changed row obeys. A function takes rows in the form
        of X and returns a bool for each. An expression holds column names (in backticks if they
        have spaces; ``x0``, ``x1`` for an array), constants, arithmetic, comparisons, ``in``,
        ``and``, ``or`` and ``not``.
    target : label, optional
        The class that the attacker wants. By default any wrong one.

    See Also
    --------
    fastml.evasion.minimal_perturbation : The smallest such change that alters a prediction.
    fastml.poisoning.poison_classifier : Such rows, made to spoil training.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastml import ThreatModel
    >>> from fastml.evasion import minimal_perturbation
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"age": [20, 20, 40, 40], "years employed": [1, 2, 3, 9]})
    >>> model = DecisionTreeClassifier().fit(X, ["no", "no", "no", "yes"])
    >>> threat = ThreatModel(increase_only=["age"], rules=["`years employed` <= age - 16"], norm=1)
    >>> minimal_perturbation(model, X[:1], threat=threat).X.to_numpy().tolist()
    [[23, 7]]
    """

    mutable: ColumnSelection = None
    norm: str | float | None = None
    budget: float | None = None
    scale: Any = None
    bounds: Any = None
    integer: ColumnSelection = None
    one_hot: Sequence[ColumnSelection] | None = None
    increase_only: ColumnSelection = None
    decrease_only: ColumnSelection = None
    levels: Mapping[Any, Sequence[Any]] | None = None
    rules: RowRule | Sequence[RowRule] | None = None
    target: Any = None

    def __post_init__(self) -> None:
        for name, rule in _FIELD_RULES.items():
            value = getattr(self, name)
            if _is_list(value) and not hasattr(value, "__len__"):
                # An iterator could be read only once.
                object.__setattr__(self, name, value := list(value))
            rule.check(name, value, "ThreatModel")
        for each in rules_of(self):
            if isinstance(each, str):
                parse_expression(each)

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> Self:
        """Read a threat model from a TOML file, whose keys are the parameters of this class.

        Reading runs no code: rules are expressions. Write ``inf`` for an open end of a bound.
        Column names are checked when an attack meets the rows.

        Parameters
        ----------
        path : str or path-like
            A file in UTF-8.

        Returns
        -------
        ThreatModel

        Examples
        --------
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "threat.toml")
        ...     _ = path.write_text("bounds = { income = [0, inf] }")
        ...     ThreatModel.from_toml(path)
        ThreatModel(bounds={'income': [0, inf]})
        """
        keys = [field.name for field in dataclasses.fields(cls)]
        try:
            settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            if not settings:
                raise ValueError("The file states nothing. Give at least one key, such as budget.")
            for key, value in settings.items():
                if key not in keys:
                    raise ValueError(
                        f"{key!r} is not a key of a threat model.{suggestion(key, keys)} The keys "
                        f"are {', '.join(keys)}."
                    )
                if isinstance(value, dict):
                    if key not in ("scale", "bounds", "levels"):
                        raise ValueError(f"{key} must not be a table.")
                    settings[key] = dict(_with_dotted_names(value))
            return cls(**settings)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from None

    def _stated(self) -> dict[str, Any]:
        pairs = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {name: value for name, value in pairs if value is not None}

    def __repr__(self) -> str:
        return f"ThreatModel({', '.join(f'{k}={v!r}' for k, v in self._stated().items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ThreatModel) and _plain(self._stated()) == _plain(other._stated())

    def __hash__(self) -> int:
        return hash(tuple(self._stated()))

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LimitedThreat(ThreatModel):
    """A threat model in which no number moves by more than its column's ``reach``.

    A row outside its bounds is no error, and can move no further out. ``held`` are columns that
    the attacker could change but this attack leaves alone, so they excuse no row from a rule.
    """

    reach: Any = None
    held: Any = None


THREAT = instance_of(ThreatModel) | NONE


def _with_dotted_names(table: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """TOML reads the bare key ``emp.rate`` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _with_dotted_names(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _plain(value: Any) -> Any:
    """A value in a form that ``==`` can compare."""
    if hasattr(value, "items"):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    if _is_list(value):
        return list(map(_plain, value))
    return np.inf if isinstance(value, str) and value == "inf" else value


def rules_of(threat: ThreatModel) -> list[RowRule]:
    """The rules as a list."""
    rules = [] if threat.rules is None else threat.rules
    return [rules] if isinstance(rules, str) or callable(rules) else list(rules)


def with_keywords(threat: ThreatModel | None, **keywords: Any) -> ThreatModel:
    """The threat model with an attack's shorthand keywords added. ``eps`` is the budget."""
    THREAT.check("threat", threat, "this attack")
    threat, stated = threat or ThreatModel(), {}
    for keyword, value in keywords.items():
        if value is None or isinstance(value, _Unstated):
            continue
        name = "budget" if keyword == "eps" else keyword
        own = getattr(threat, name)
        if own is not None and _plain(own) != _plain(value):
            raise ValueError(
                f"{keyword}={value!r} conflicts with the threat model's {name}={own!r}. "
                "Give it in one place."
            )
        stated[name] = value
    return dataclasses.replace(threat, **stated)
