"""The files' rows as the model takes them, with every column checked against the model's."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastml._base.table import Columns
from fastml._base.types import Array, Data
from fastml._cli._cells import Column
from fastml._cli._files import LAYOUT_ADVICE, Dialect, read_file
from fastml._convert import ImportedColumns, library_of
from fastml._threat import ModelView

_NAMES_SHOWN = 8
# A calibrated model's encoders may each have missed a few training rows.
_UNKNOWN_IN_TRAINING = 0.01
# Test rows may bring new levels. But where each training level has this many rows, few can be new.
_ROWS_PER_LEVEL, _UNKNOWN_IN_TEST = 10, 0.2


class Rows(NamedTuple):
    """The contents of one file."""

    X: Data
    y: Array
    weights: Array | None


def read_rows(
    model: Any, paths: Sequence[Path], dialect: Dialect, *, label: str, weight: str | None
) -> tuple[Rows, Rows]:
    """The training and the test rows. Only the training file must have the ``weight`` column."""
    check_is_fitted(model)
    reader = _Reader(model, dialect, label, weight)
    train, test = reader.read(paths[0]), reader.read(paths[1])
    # A model that takes missing cells would not notice that a whole column was lost.
    empty = [np.atleast_1d(np.asarray(pd.isna(rows.X)).all(axis=0)) for rows in (train, test)]
    if (lost := np.flatnonzero(empty[0] != empty[1])).size:
        path, name = paths[int(empty[1][lost[0]])], reader.names[lost[0]]
        raise ValueError(f"Column {name!r} is empty in {path}, and not in the other file.")
    return train, test


def _listed(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(repr(str(name)[:60]) for name in names[:_NAMES_SHOWN]) + more


class _Reader:
    """Reads the training file, and then the test file."""

    def __init__(self, model: Any, dialect: Dialect, label: str, weight: str | None) -> None:
        view = ModelView(model)
        self._model, self._dialect, self._label, self._weight = model, dialect, label, weight
        self._has_names = view.feature_names is not None
        # XGBoost and LightGBM take categories only in a categorical type.
        self._types_categories = library_of(view.learner) in ("xgboost", "lightgbm")
        self.names = view.feature_names or []
        # None for a model of documents.
        self._width = getattr([*view.steps, view.learner][0], "n_features_in_", None)
        self._levels, self._blanks = view.levels, view.blanks
        self._kinds: Sequence[str] = ()
        self._garbled: ImportedColumns | None = None
        if not view.steps:
            table: Columns | None = getattr(view.predictor, "_columns", None)
            if isinstance(table, ImportedColumns) and table.refuses_unknown:
                self._garbled, self._types_categories = table if table.doubtful else None, True
            self._kinds = table.kinds if table else ["number"] * (self._width or 0)
            known = enumerate(table.categories if table else ())
            self._levels = {at: levels for at, levels in known if len(levels)}
        self._n_train: int | None = None
        if label in self.names:
            raise ValueError(f"--label {label!r} is a column that the model reads, not its target.")

    def read(self, path: Path) -> Rows:
        columns = self._columns(path)
        features = [columns[name.strip()] for name in self.names]
        X = self._features(features)
        y = self._targets(columns[self._label.strip()])
        weights = columns.get(self._weight.strip()) if self._weight else None
        self._n_train = self._n_train or len(y)
        return Rows(X, y, self._complete(weights, weights.numbers()) if weights else None)

    def _columns(self, path: Path) -> dict[str, Column]:
        """The file's columns by name, among them all that are needed."""
        frame = read_file(path, self._dialect).rename(columns=str.strip)
        found, is_training = list(frame.columns), self._n_train is None
        own = [name.strip() for name in (self._label, self._weight) if name]
        if is_training:
            self.names = ModelView(self._model, found).feature_names or []
        if not self.names:
            self.names = [name for name in found if name not in own]
        needed = [name.strip() for name in (*self.names, *own[: 1 + is_training])]
        if absent := [name for name in needed if name not in found]:
            advice = f" {LAYOUT_ADVICE}" if len(absent) > len(needed) / 2 or len(found) < 2 else ""
            raise ValueError(
                f"{path} has no column {_listed(absent)}. Its header is {_listed(found)}.{advice}"
            )
        unread = [name for name in found if name not in (*needed, *own)]
        # pandas calls the second column of one name "name.1".
        if twice := [name for name in needed if f"{name}.1" in unread or found.count(name) > 1]:
            raise ValueError(f"{path} has more than one column {_listed(twice)}.")
        if not self._has_names and len(self.names) != (self._width or 1):
            raise ValueError(
                f"The model takes {self._width or 1} columns, by position since it has no names. "
                f"Beside the label, {path} has {len(self.names)}: {_listed(self.names)}."
            )
        if frame.empty:
            raise ValueError(f"{path} has no rows.")
        if (
            path.suffix.lower() not in (".parquet", ".pq")
            and (short := frame.isna().any(axis=1)).any()
        ):
            raise ValueError(f"{path}, row {short.idxmax()}, has fewer cells than the header.")
        if unread and is_training:
            warnings.warn(f"The model does not read {_listed(unread)}.", stacklevel=1)
        return {
            name: Column(frame[name], path, self._dialect) for name in found if name not in unread
        }

    def _features(self, columns: list[Column]) -> Data:
        if self._width is None and not self._has_names:
            return columns[0].cells.fillna("").to_numpy(object)
        features = (
            self._with_blanks(at, self._feature(at, each)) for at, each in enumerate(columns)
        )
        frame = pd.concat(list(features), axis=1)
        X = frame.set_axis(self.names, axis=1).reset_index(drop=True)
        # A model that was fitted to text without names may still need a frame, numbered from 0.
        if not self._has_names:
            X = (
                X.set_axis(range(X.shape[1]), axis=1)
                if self._kinds and self._levels
                else X.to_numpy()
            )
        try:
            self._model.predict(X.copy())
        except (ValueError, TypeError) as error:
            # Behind a pipeline, only the model itself can tell that a column must hold numbers.
            for at, column in enumerate(columns):
                if at not in self._levels and column.is_text and _is_like_numbers(column):
                    column.numbers()
            raise ValueError(f"The model refuses the rows of {columns[0].path}: {error}") from None
        return X

    def _feature(self, at: int, column: Column) -> pd.Series:
        if self._garbled and at in self._garbled.doubtful and self._n_train is None:
            self._levels[at] = self._garbled.whole_labels(at, sorted(set(column.text().dropna())))
        if (levels := self._levels.get(at)) is not None:
            values = column.categories(levels)
            self._check_known(column, values, levels)
            if self._types_categories and self._kinds:
                return values.where(values.isin(levels)).astype(pd.CategoricalDtype(levels))
            return values
        kind = self._kinds[at] if self._kinds else None
        if kind in ("date", "duration"):
            return column.times(kind)
        return column.numbers() if kind in ("number", "boolean") else column.values()

    def _with_blanks(self, at: int, values: pd.Series) -> pd.Series:
        """A file has one kind of blank. To an encoder, NaN in place of None is a new category."""
        blanks = self._blanks.get(at)
        if not blanks or not values.isna().any():
            return values
        if len(blanks) > 1:
            raise ValueError(
                f"The model tells None from NaN in column {self.names[at]!r}, and a file cannot. "
                "Fill that column's blanks with one value, and fit again."
            )
        if isinstance(blanks[0], float) and values.dtype != object:
            return values
        return values.astype(object).where(values.notna(), blanks[0])

    def _check_known(self, column: Column, values: pd.Series, levels: Array) -> None:
        """A model takes an unknown level in silence, so a misread column would pass unseen."""
        unknown = values.notna() & ~values.isin(levels)
        if not unknown.any():
            return
        known = _listed(levels.tolist())
        why = f"not among the model's levels, {known} (see --missing and --encoding)"
        is_training = self._n_train is None
        is_repeated = len(levels) * _ROWS_PER_LEVEL <= (self._n_train or len(values))
        folded = [str(level).strip().casefold() for level in levels]
        misspelt = unknown & values.astype(str).str.casefold().isin(folded)
        if is_repeated and misspelt.any():
            raise column.complaint(misspelt, why)
        if is_training or is_repeated:
            if unknown.mean() > (_UNKNOWN_IN_TRAINING if is_training else _UNKNOWN_IN_TEST):
                raise column.complaint(unknown, why)
            warnings.warn(str(column.complaint(unknown, why)), stacklevel=1)

    def _targets(self, column: Column) -> Array:
        if not is_classifier(self._model):
            return self._complete(column, column.numbers())
        classes = np.asarray(self._model.classes_)
        if classes.dtype.kind in "OU" and not column.is_text:
            column = Column(column.cells.astype(str), column.path, column.dialect)
        values = column.categories(classes)
        labels = self._complete(column, values)
        if (unknown := ~values.isin(classes)).any():
            why = f"not among the model's classes, {_listed(classes.tolist())}"
            raise column.complaint(unknown, why)
        return labels.astype(classes.dtype)

    def _complete(self, column: Column, values: pd.Series) -> Array:
        if values.isna().any():
            raise column.complaint(
                values.isna(), "missing, and this column needs a value in each row"
            )
        return np.asarray(values)


def _is_like_numbers(column: Column) -> bool:
    """Whether most cells have digits and no letters, as 1,5 and 20% do."""
    return bool(column.text().dropna().str.fullmatch(r"\W*\d[\d\W]*").mean() > 0.5)
