"""Rules written as text, such as ``previous > 0 or outcome == 'none'``.

The text is parsed with ``ast`` and never compiled. Its tree is walked here, over whole columns and
in float64, so no rule can run code, or build a huge number or string.
"""

import ast
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastml._base.types import Array, BoolArray, FloatArray
from fastml._threat._table import level_text

# Gives a column by name: floats, with NaN where missing, or text as objects, with None.
Lookup: TypeAlias = Callable[[str], Array]

_MAX_LENGTH = 10_000
_MAX_DEPTH = 100
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# Quoted text, which is left alone, or a column name: in backticks, or a plain word.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`([^`]+)`|(?<![\w.])([^\W\d]\w*)""")
_KEYWORDS = ("and", "or", "not", "in", "is", "if", "else", "for", "True", "False", "None")
_ALLOWED = (
    "A rule holds only column names, numbers, quoted text, arithmetic, comparisons, 'in' a list of "
    "constants, 'and', 'or' and 'not'. Put a name with spaces or dots in `backticks`."
)


@dataclass(frozen=True, eq=False)
class Expression:
    """A checked condition. The names in its tree are the names of columns."""

    text: str
    tree: ast.expr

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return sorted({node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)})

    @property
    def moduli(self) -> list[float]:
        """The constants by which it takes a remainder or a whole quotient."""
        found = (
            node.right.value
            for node in ast.walk(self.tree)
            if isinstance(node, ast.BinOp)
            and isinstance(node.op, ast.Mod | ast.FloorDiv)
            and isinstance(node.right, ast.Constant)
        )
        return sorted({float(each) for each in found if isinstance(each, int | float) and each})

    def conditions(self) -> list["Expression"]:
        """The parts that must all hold: those joined by ``and``, or chained as in a < b < c."""
        tree = self.tree
        if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
            return [part for node in tree.values for part in self._of(node).conditions()]
        if isinstance(tree, ast.Compare):
            return [self._of(ast.Compare(a, [op], [b])) for a, op, b in _links(tree)]
        return [self]

    def _of(self, tree: ast.expr) -> "Expression":
        return Expression(self.text, tree)

    def holds(self, lookup: Lookup) -> BoolArray:
        """For each row. As in pandas, a comparison with a missing cell is false, but for ``!=``."""
        with np.errstate(all="ignore"):
            return self._truth(self.tree, lookup)

    def differences(self, lookup: Lookup) -> list[FloatArray]:
        """Left side minus right side, for each comparison of numbers in it."""
        found = []
        with np.errstate(all="ignore"):
            for left, right in self._compared():
                sides = self._value(left, lookup), self._value(right, lookup)
                if all(side.dtype != object for side in sides):
                    found.append(sides[0] - sides[1])
        return found

    def compared_text(self) -> list[tuple[str, str]]:
        """Each column that is compared with a quoted text, and that text."""
        return [
            (name.id, constant.value)
            for pair in self._compared()
            for name, constant in itertools.permutations(pair)
            if isinstance(name, ast.Name)
            and isinstance(constant, ast.Constant)
            and isinstance(constant.value, str)
        ]

    def _compared(self) -> Iterator[tuple[ast.expr, ast.expr]]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Compare):
                for left, _, right in _links(node):
                    yield from ((left, each) for each in getattr(right, "elts", [right]))

    def _refuse(self, complaint: str) -> ValueError:
        return ValueError(f"The rule {self.text[:200]!r} {complaint}")

    def _truth(self, node: ast.expr, lookup: Lookup) -> BoolArray:
        value = self._number(node, lookup)
        return np.asarray((value != 0) & ~np.isnan(value))

    def _number(self, node: ast.expr, lookup: Lookup) -> FloatArray:
        if (value := self._value(node, lookup)).dtype == object:
            raise self._refuse(
                f"uses {ast.unparse(node)}, which is text, as a number. Text can only be compared "
                "with text, by ==, != and 'in'."
            )
        return value

    def _value(self, node: ast.expr, lookup: Lookup) -> Array:
        result: Any
        match node:
            case ast.Name():
                return lookup(node.id)
            case ast.Constant(value=str()):
                return np.array(node.value, dtype=object)
            case ast.Constant():
                result = node.value
            case ast.UnaryOp(op=ast.Not()):
                result = ~self._truth(node.operand, lookup)
            case ast.UnaryOp():
                result = _ARITHMETIC[type(node.op)](self._number(node.operand, lookup))
            case ast.BinOp():
                sides = (self._number(side, lookup) for side in (node.left, node.right))
                result = _ARITHMETIC[type(node.op)](*sides)
            case ast.BoolOp():
                join = np.logical_and if isinstance(node.op, ast.And) else np.logical_or
                result = functools.reduce(join, (self._truth(v, lookup) for v in node.values))
            case ast.Compare():
                links = (self._compare(*link, lookup) for link in _links(node))
                result = functools.reduce(np.logical_and, links)
        return np.asarray(result, dtype=np.float64)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, lookup: Lookup) -> BoolArray:
        if isinstance(right, ast.List | ast.Tuple | ast.Set):
            matches = (self._compare(left, ast.Eq(), each, lookup) for each in right.elts)
            return np.asarray(functools.reduce(np.logical_or, matches) == isinstance(op, ast.In))
        sides = [self._value(side, lookup) for side in (left, right)]
        is_text = [side.dtype == object for side in sides]
        if any(is_text) and isinstance(op, ast.Eq | ast.NotEq):
            # A column of text may hold numbers too, such as 1, 2 and "many".
            sides = [s if s.ndim else np.array(level_text(s.item()), dtype=object) for s in sides]
            if all(side.dtype == object for side in sides):
                same = np.equal(*sides) & np.not_equal(sides[0], None)  # type: ignore[call-overload]
                return np.asarray(same == isinstance(op, ast.Eq))
        if any(is_text):
            self._number(left if is_text[0] else right, lookup)
        return np.asarray(_COMPARISONS[type(op)](*sides))

    def _check(self, node: ast.expr, depth: int) -> None:
        """Refuse anything that ``_value`` does not know, and constants that overflow."""
        if depth > _MAX_DEPTH:
            raise self._refuse(f"is nested more than {_MAX_DEPTH} deep. Split it.")
        parts: list[ast.expr] = []
        match node:
            case ast.Name() | ast.Constant(value=str()):
                return
            case ast.Constant(value=int() | float() as number):
                if not abs(number) <= float(np.finfo(np.float64).max):
                    raise self._refuse("holds a number that is too large.")
            case ast.UnaryOp(op=ast.Not() | ast.USub() | ast.UAdd()):
                parts = [node.operand]
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                parts = [node.left, node.right]
            case ast.BoolOp():
                parts = node.values
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[listed]) if getattr(
                listed, "elts", None
            ):
                parts = [node.left, *getattr(listed, "elts", ())]
            case ast.Compare() if all(type(op) in _COMPARISONS for op in node.ops):
                parts = [node.left, *node.comparators]
            case _:
                raise self._refuse(f"holds {_kind(node)}, which is not allowed. {_ALLOWED}")
        for part in parts:
            self._check(part, depth + 1)
        if isinstance(node, ast.BinOp):
            with np.errstate(all="ignore"):
                value = self._value(node, lambda name: np.ones(1))
            if not value.ndim and not math.isfinite(value):
                raise self._refuse(f"holds {ast.unparse(node)}, which is too large or undefined.")


def _links(node: ast.Compare) -> Iterator[tuple[ast.expr, ast.cmpop, ast.expr]]:
    return zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)


def _kind(node: ast.expr) -> str:
    if isinstance(node, ast.Constant):
        return repr(node.value)
    part = getattr(node, "op", None) or getattr(node, "ops", [node])[-1]
    return f"Python's {type(part).__name__}"


def parse_expression(text: str) -> Expression:
    """Parse and check a rule."""
    names: list[str] = []

    def rename(match: re.Match[str]) -> str:
        """Stand-ins let a column be called ``class``, and keep Python from normalising names."""
        if (match[1] or match[2]) is None or match[2] in _KEYWORDS:
            return match[0]
        names.append(match[1] or match[2])
        return f" _{len(names) - 1} "

    unparsed = Expression(text, ast.Constant(None))
    if len(text) > _MAX_LENGTH:
        raise unparsed._refuse(f"is longer than {_MAX_LENGTH:,} characters. Split it.")
    try:
        tree = ast.parse(f"({_TOKEN.sub(rename, text)}\n)", mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = names[int(node.id[1:])]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        raise unparsed._refuse(f"is not a valid expression. {_ALLOWED}") from None
    expression = Expression(text, tree)
    expression._check(tree, 0)
    if not expression.names:
        raise expression._refuse("names no column.")
    if isinstance(tree, ast.BinOp):
        raise expression._refuse("is a number, not a condition. Compare it with something.")
    return expression
