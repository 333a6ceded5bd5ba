"""Frames as they are: numbers, booleans, text, categories and dates, with missing cells.

A table becomes one float matrix. A category becomes its index among those seen in training, a time
becomes seconds, and a missing cell or an unseen category becomes NaN.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np

from fastml._base import cells
from fastml._base.cells.arrow import with_plain_layouts
from fastml._base.cells.misread import describe_misreading
from fastml._base.estimator import Estimator
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix
from fastml._base.validation import (
    check_feature_names,
    check_features,
    check_fit_features,
    check_matrix,
    is_frame,
    plain_array,
    record_features,
)

_KIND_OF_CODE: dict[str, cells.Kind] = {"f": "number", "i": "number", "u": "number", "b": "boolean"}
_PLAIN_KINDS = frozenset(_KIND_OF_CODE.values())


@dataclass(frozen=True, eq=False)
class Columns:
    """What each column of a training frame holds. Only a category has ``categories``."""

    # Whether ``encode`` takes arrays as well as frames.
    takes_arrays: ClassVar[bool] = False

    names: tuple[str, ...]
    kinds: tuple[cells.Kind, ...]
    categories: tuple[Array, ...]

    @classmethod
    def of(cls, X: Data) -> Self:
        """Describe a frame."""
        frame = nw.from_native(with_plain_layouts(X), eager_only=True)
        names = frame.columns
        kinds = tuple(
            kind or cells.kind_of(frame.get_column(name))
            for name, kind in zip(names, _plain_kinds(X), strict=True)
        )
        categories = tuple(
            cells.categories_of(frame.get_column(name)) if kind == "category" else np.empty(0)
            for name, kind in zip(names, kinds, strict=True)
        )
        return cls(tuple(map(str, names)), kinds, categories)

    @property
    def cardinalities(self) -> IntArray:
        """The number of categories in each column, as int32; 0 for the ordered ones."""
        return np.array([len(levels) for levels in self.categories], dtype=np.int32)

    @property
    def is_numeric(self) -> bool:
        """Whether a plain array could stand in for the frame."""
        return _PLAIN_KINDS.issuperset(self.kinds)

    def select(self, positions: IntArray) -> Self:
        """These columns, in this order."""
        fields: Any = (self.names, self.kinds, self.categories)
        names, kinds, categories = (tuple(field[at] for at in positions) for field in fields)
        return replace(self, names=names, kinds=kinds, categories=categories)

    def encode(self, X: Data) -> FloatArray:
        """The float64 matrix of a frame that has these columns in this order."""
        frame = nw.from_native(with_plain_layouts(X), eager_only=True)
        if frame.shape[1] != len(self.names):
            raise ValueError(
                f"X has {frame.shape[1]} features, but {len(self.names)} are expected: "
                f"{list(self.names)}."
            )
        by_column, names, given = np.empty(frame.shape[::-1]), frame.columns, _plain_kinds(X)
        # Plain columns are converted together, since one alone costs 0.4 ms.
        plain = [at for at, kind in enumerate(self.kinds) if given[at] and kind in _PLAIN_KINDS]
        if plain:
            by_column[plain] = check_matrix(
                frame[:, plain].to_native(), check_finite=False, any_order=True, min_rows=0
            ).T
        for at in sorted({*range(len(names))}.difference(plain)):
            series = frame.get_column(names[at])
            if self.kinds[at] == "category":
                by_column[at] = cells.encode_categories(series, self.categories[at])
            else:
                by_column[at] = cells.encode_ordered(series, self.kinds[at])
        if len(infinite := np.flatnonzero(np.isinf(by_column).any(axis=1))):
            raise ValueError(
                f"Input X contains infinity in column {names[infinite[0]]!r}. "
                "Clip or drop such values."
            )
        return plain_array(by_column.T)

    def decode(self, values: FloatArray, like: Data, before: FloatArray | None = None) -> Data:
        """A frame that is ``like`` but for the cells in which ``values`` differs from its matrix.

        That is ``before``, if it is at hand. Other cells, such as unseen categories, and a pandas
        index stay as they are.
        """
        like = with_plain_layouts(like)
        frame = nw.from_native(like, eager_only=True)
        before = self.encode(like) if before is None else before
        changed = (values != before) & ~(np.isnan(values) & np.isnan(before))
        names, replacements = frame.columns, []
        for at in np.flatnonzero(changed.any(axis=0)).tolist():
            series, rows = frame.get_column(names[at]), np.flatnonzero(changed[:, at])
            replacements.append(
                cells.with_changed_cells(
                    series, rows, values[rows, at], self.kinds[at], self.categories[at]
                )
            )
        return frame.with_columns(replacements).to_native() if replacements else like


def _plain_kinds(X: Data) -> list[cells.Kind | None]:
    """The kind of each column whose type alone says that it holds numbers or booleans."""
    if nw.dependencies.is_pandas_dataframe(X):
        # A sparse type has its values' code, but does not convert as they do.
        dtypes = X.dtypes.tolist()
        return [None if hasattr(d, "fill_value") else _KIND_OF_CODE.get(d.kind) for d in dtypes]
    return list(map(_plain_kind, nw.from_native(X, eager_only=True).schema.dtypes()))


def _plain_kind(dtype: nw.dtypes.DType) -> cells.Kind | None:
    if dtype.is_float() or dtype.is_integer():
        return "number"
    return "boolean" if dtype.is_boolean() else None


def _is_plain(X: Data) -> bool:
    """Whether the ordinary conversion, which keeps float32 and may avoid a copy, can take X."""
    return all(_plain_kinds(X))


def warn_of_misread_text(columns: Columns, X: Data) -> None:
    """One warning for the columns of text that look like numbers, or repeat a level.

    A column whose type in the frame X is categorical is so on purpose.
    """
    if "category" not in columns.kinds:
        return
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    findings = [
        describe_misreading(name, levels.tolist())
        for name, levels, dtype in zip(columns.names, columns.categories, dtypes, strict=True)
        if levels.dtype == object and dtype not in (nw.Categorical, nw.Enum)
    ]
    if any(findings):
        warnings.warn(
            " ".join(filter(None, findings)) + " Clean such cells or, if they are meant, give the "
            "column a categorical type.",
            stacklevel=2,
        )


def _check_unnamed_order(columns: Columns, X: Data) -> None:
    """scikit-learn compares labels only if they are text; ``header=None`` gives numbers."""
    given = tuple(map(str, nw.from_native(X, eager_only=True).columns))
    if given != columns.names:
        raise ValueError(f"X has the columns {list(given)}; {list(columns.names)} are expected.")


def record_columns(estimator: Estimator, columns: Columns | None) -> None:
    """Keep what ``check_table`` needs, for a fit whose rows are not at hand."""
    estimator._columns = columns


def fit_table(estimator: Estimator, X: Data, **options: Any) -> Matrix:
    """``check_fit_features`` for any frame; keeps its ``Columns``, or None, as ``_columns``.

    NaN is allowed unless ``allow_nan=False``.
    """
    options.setdefault("allow_nan", True)
    estimator._columns = Columns.of(X) if is_frame(X) else None
    if estimator._columns is None or _is_plain(X):
        return check_fit_features(estimator, X, **options)
    warn_of_misread_text(estimator._columns, X)
    checked = check_matrix(estimator._columns.encode(X), estimator=estimator, **options)
    record_features(estimator, X, checked.shape[1])
    return checked


def check_table(estimator: Estimator, X: Data, **options: Any) -> Matrix:
    """``check_features`` for an estimator that was fitted through ``fit_table``."""
    options.setdefault("allow_nan", True)
    columns: Columns | None = estimator.__dict__.get("_columns")
    if columns is None or (columns.is_numeric and (not is_frame(X) or _is_plain(X))):
        return check_features(estimator, X, **options)
    if not (is_frame(X) or columns.takes_arrays):
        raise TypeError(
            f"This {type(estimator).__name__} was fitted on a frame with categories or dates, so X "
            f"must be a frame too, with the columns {list(columns.names)}. Got {type(X).__name__}."
        )
    check_feature_names(estimator, X)
    if (
        not (columns.is_numeric or columns.takes_arrays)
        and "feature_names_in_" not in estimator.__dict__
    ):
        _check_unnamed_order(columns, X)
    return check_matrix(columns.encode(X), estimator=estimator, **options)
