"""The cells of one column of a file, as the values that the model was fitted to."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fastml._base.types import Array
from fastml._cli._files import Dialect

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "NULL", "null")
_BOOLEANS = {"true": True, "false": False}
_INTEGER = r"[+-]?[0-9]{1,19}"
_NUMBER = r"[+-]?([0-9]+{0}?[0-9]*|{0}[0-9]+)([eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class Column:
    """Cells indexed by their row's number, and where they are from."""

    cells: pd.Series
    path: Path
    dialect: Dialect

    @property
    def is_text(self) -> bool:
        """Whether the file gives the cells no type of their own."""
        return bool(pd.api.types.infer_dtype(self.cells) == "string")

    def complaint(self, wrong: pd.Series, why: str) -> ValueError:
        """An error that names the first of the wrong cells."""
        row = wrong.idxmax()
        more = f" So are {wrong.sum() - 1:,} more of its cells." if wrong.sum() > 1 else ""
        cell = self.cells.astype(object)[row]
        return ValueError(
            f"{self.path}, row {row}, column {self.cells.name!r}: {cell!r} is {why}.{more}"
        )

    def text(self) -> pd.Series:
        """The cells without the spaces around them, and NaN for a missing one."""
        stripped = self.cells.str.strip()
        return stripped.mask(stripped.isin([*_MISSING, *self.dialect.missing]))

    def not_numbers(self) -> pd.Series:
        """Which cells hold neither a number nor nothing."""
        pattern = _NUMBER.format(f"[{self.dialect.decimal}]")
        return ~self.text().fillna("0").str.fullmatch(pattern).astype(bool)

    def values(self) -> pd.Series:
        """Integers, numbers or booleans if all cells are, and otherwise text."""
        if not self.is_text:
            return self.cells
        text = self.text()
        if not self.not_numbers().any():
            if text.fillna("").str.fullmatch(_INTEGER).all():
                return pd.to_numeric(text)
            # Python's parser gives the nearest float, and that of pandas need not.
            return text.map(lambda cell: float(cell.replace(",", ".")), na_action="ignore").astype(
                float
            )
        lower = text.str.lower()
        if lower.dropna().isin(list(_BOOLEANS)).all():
            return lower.map(_BOOLEANS)
        return text.infer_objects()

    def numbers(self) -> pd.Series:
        """``values``, which must not be text."""
        values = self.values()
        if pd.api.types.infer_dtype(values) == "string":
            advice = "not a number (see --decimal and --missing; remove units and totals)"
            raise self.complaint(self.not_numbers(), advice)
        return values

    def times(self, kind: str) -> pd.Series:
        """Dates or durations. 01/02/2024 can be read in two ways, so dates follow ISO 8601."""
        if not self.is_text:
            return self.cells
        text = self.text()
        if kind == "date":
            times = pd.to_datetime(
                text, format="ISO8601", errors="coerce", utc=True
            ).dt.tz_localize(None)
        else:
            times = pd.to_timedelta(text, errors="coerce")
        if (wrong := times.isna() & text.notna()).any():
            example = "2024-12-31" if kind == "date" else "2 days 03:00:00"
            raise self.complaint(wrong, f"not a {kind} such as {example}")
        return times

    def categories(self, levels: Array) -> pd.Series:
        """The cells as the model spells its levels. Others stay as they are, or are missing."""
        if not all(isinstance(level, str) for level in levels):
            return self.numbers()
        if not self.is_text:
            return self.cells
        spellings = {_plain(level): level for level in levels}
        spelt = self.cells.map(_plain, na_action="ignore").map(spellings).astype(object)
        known = self.cells.astype(object).where(self.cells.isin(levels), spelt)
        values = known.where(known.notna(), self.text())
        # An encoder of text cannot read the floats that a column of blanks would become.
        return values.infer_objects() if values.notna().any() else values


def _plain(text: str) -> str:
    """The text without differences that nobody can see: spaces, and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())
