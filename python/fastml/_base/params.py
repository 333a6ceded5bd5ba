"""Rules for the values that a parameter may take."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. As in scikit-learn, it is both kinds of error."""


@dataclass(frozen=True)
class Rule:
    """A test of a value, and how to say what passes. Join alternatives with ``|``."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: object, owner: str) -> None:
        """Raise ``ParameterError`` unless the value passes."""
        if not self.accepts(value):
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. "
                f"Got {value!r} instead."
            )


Rules: TypeAlias = Mapping[str, Rule]


def integer(low: int, high: int = 2**63 - 1) -> Rule:
    """An integer from ``low`` to ``high``, both included."""
    return Rule(
        f"an int in the range [{low}, {'inf)' if high == 2**63 - 1 else f'{high}]'}",
        lambda value: isinstance(value, numbers.Integral) and low <= int(value) <= high,
    )


def real(low: float = -math.inf, high: float = math.inf, ends: str = "()") -> Rule:
    """A number in an interval whose ``ends`` are written as in mathematics, such as ``"[)"``."""

    def accepts(value: Any) -> bool:
        return isinstance(value, numbers.Real) and (
            low < float(value) < high
            or (ends[0] == "[" and value == low)
            or (ends[1] == "]" and value == high)
        )

    return Rule(f"a float in the range {ends[0]}{low}, {high}{ends[1]}", accepts)


def fraction(ends: str = "(]") -> Rule:
    """A share between 0 and 1 that is not an integer, for parameters that also take a count."""
    share = real(0.0, 1.0, ends)
    return Rule(
        share.description,
        lambda value: not isinstance(value, numbers.Integral) and share.accepts(value),
    )


def one_of(*options: str | float) -> Rule:
    """One of a few strings or numbers."""
    return Rule(
        f"one of {', '.join(map(repr, options))}",
        lambda value: isinstance(value, str | numbers.Real) and value in options,
    )


def instance_of(*types: type) -> Rule:
    """An instance of one of the types."""
    return Rule(
        f"an instance of {' or '.join(kind.__name__ for kind in types)}",
        lambda value: isinstance(value, types),
    )


def has_methods(*names: str) -> Rule:
    """An object, usually an estimator, with all of these methods."""
    return Rule(
        f"an object implementing {' and '.join(map(repr, names))}",
        lambda value: all(callable(getattr(value, name, None)) for name in names),
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("a bool", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
ARRAY_LIKE = Rule(
    "an array-like",
    lambda value: (
        (hasattr(value, "__len__") or hasattr(value, "__array__")) and not np.isscalar(value)
    ),
)
POSITIVE = real(0.0)
NON_NEGATIVE = real(0.0, ends="[)")
VERBOSE = integer(0) | BOOLEAN
N_JOBS = (
    Rule("a non-zero int", lambda value: isinstance(value, numbers.Integral) and value != 0) | NONE
)
RANDOM_STATE = (
    integer(0, 2**32 - 1) | instance_of(np.random.RandomState, np.random.Generator) | NONE
)
CLASS_WEIGHT = instance_of(dict) | one_of("balanced") | NONE


def check_arguments(function: str, **arguments: tuple[object, Rule]) -> None:
    """Check the arguments of a function, each given as ``name=(value, rule)``."""
    for name, (value, rule) in arguments.items():
        rule.check(name, value, function)
