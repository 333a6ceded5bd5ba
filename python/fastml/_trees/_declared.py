"""``categorical_features``: columns that hold categories because the user says so."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base import cells, params
from fastml._base.cells.arrow import with_plain_layouts
from fastml._base.estimator import Estimator
from fastml._base.table import Columns, check_table, fit_table, warn_of_misread_text
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray, Matrix
from fastml._base.validation import check_matrix, is_frame, record_features

CATEGORICAL_FEATURES = params.ARRAY_LIKE | params.one_of("from_dtype") | params.NONE


@dataclass(frozen=True, eq=False)
class DeclaredColumns(Columns):
    """The columns of a frame or an array, of which some were declared to hold categories."""

    takes_arrays: ClassVar[bool] = True

    declared: BoolArray
    # scikit-learn tells None from NaN. In these columns of a converted model, None is one more
    # category, after the others.
    none_is_category: BoolArray

    @classmethod
    def declare(cls, X: Data, declared: BoolArray) -> Self:
        """Describe training rows."""
        columns = split_columns(X)
        if is_frame(X):
            found = Columns.of(X)
        else:
            names = tuple(f"feature_{at}" for at in range(len(columns)))
            found = Columns(names, tuple("number" for _ in names), (np.empty(0),) * len(names))
        kinds, categories = list(found.kinds), list(found.categories)
        for at, column in enumerate(columns):
            if declared[at]:
                kinds[at], categories[at] = "category", categories_in(column)
            elif kinds[at] == "category" and categories[at].dtype != object:
                # Numbers in a categorical dtype that the user left out.
                kinds[at], categories[at] = "number", np.empty(0)
        return cls(found.names, tuple(kinds), tuple(categories), declared, np.zeros_like(declared))

    @classmethod
    def with_categories(cls, names: list[str], known: dict[int, set[Any]]) -> Self:
        """Columns of numbers, but for those whose distinct values are known."""
        values = [known.get(at, set()) for at in range(len(names))]
        return cls(
            tuple(names),
            tuple("category" if at in known else "number" for at in range(len(names))),
            tuple(cells.sorted_categories(own - {None}) if own else np.empty(0) for own in values),
            np.isin(np.arange(len(names)), list(known)),
            np.array([None in own for own in values]),
        )

    @staticmethod
    def present(values: Iterable[Any]) -> set[Any]:
        """The distinct values that are not missing."""
        return {value for value in set(values) if not cells.is_missing(value)}

    @property
    def cardinalities(self) -> IntArray:
        """The number of categories in each column, as int32; 0 for the ordered ones."""
        return np.asarray(super().cardinalities + self.none_is_category, np.int32)

    def warn_of_misread_text(self, X: Data) -> None:
        """Warn of text that looks like numbers or dates, unless it was declared categorical."""
        found = zip(self.categories, self.declared, strict=True)
        undeclared = tuple(levels[:0] if is_declared else levels for levels, is_declared in found)
        warn_of_misread_text(replace(self, categories=undeclared), X)

    def select(self, positions: IntArray) -> Self:
        """These columns, in this order."""
        masks = {name: getattr(self, name)[positions] for name in ("declared", "none_is_category")}
        return replace(super().select(positions), **masks)

    def encode(self, X: Data) -> FloatArray:
        """The float64 matrix of a frame or an array that has these columns in this order."""
        columns = split_columns(X)
        if len(columns) != len(self.names):
            raise ValueError(f"X has {len(columns)} features, but {len(self.names)} are expected.")
        by_column = np.array([self.encode_column(at, column) for at, column in enumerate(columns)])
        return np.ascontiguousarray(by_column.T)

    def encode_column(self, at: int, column: Any) -> FloatArray:
        """One column of that matrix, from a series or an array."""
        kind, categories, is_array = self.kinds[at], self.categories[at], type(column) is np.ndarray
        if kind == "category":
            codes = (_codes_of if is_array else cells.encode_categories)(column, categories)
            if self.none_is_category[at]:
                values = column if is_array else np.asarray(column.to_native(), object)
                codes[[value is None for value in values]] = len(categories)
            return codes
        if not is_array and (kind != "number" or cells.kind_of(column) != "category"):
            return cells.encode_ordered(column, kind)
        try:
            return np.asarray(column if is_array else column.to_list(), np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {self.names[at]!r} is not in categorical_features, so it must hold "
                f"numbers: {error}"
            ) from None


def fit_tree_table(
    estimator: Estimator, X: Data, categorical_features: Data, **options: Any
) -> Matrix:
    """``fit_table`` for trees: rows may be sparse, and some columns declared categorical.

    An array keeps its order, unless ``any_order=False``.
    """
    options.setdefault("any_order", True)
    if (declared := declared_mask(categorical_features, X)) is None:
        return fit_table(estimator, X, sparse=True, allow_nan=allows_nan(X), **options)
    estimator._columns = columns = DeclaredColumns.declare(X, declared)
    if is_frame(X):
        columns.warn_of_misread_text(X)
    checked = check_matrix(columns.encode(X), estimator=estimator, allow_nan=True, **options)
    record_features(estimator, X, checked.shape[1])
    return checked


def check_tree_table(estimator: Estimator, X: Data) -> Matrix:
    """``check_table`` for trees, which read an array in either order."""
    return check_table(estimator, X, sparse=True, allow_nan=allows_nan(X), any_order=True)


def declared_in(columns: Columns | None) -> BoolArray | None:
    """``is_categorical_`` for a model with these columns."""
    return columns.declared.copy() if isinstance(columns, DeclaredColumns) else None


def allows_nan(X: Data) -> bool:
    """Trees take NaN in dense rows only."""
    return type(X) is np.ndarray or not scipy.sparse.issparse(X)


def split_columns(X: Data) -> list[Any]:
    """A frame's series, or an array's columns as numbers or objects."""
    if is_frame(X):
        return list(nw.from_native(with_plain_layouts(X), eager_only=True).iter_columns())
    if scipy.sparse.issparse(X):
        raise NotImplementedError("Categorical features not supported with sparse inputs.")
    values = np.asarray(X)
    if values.dtype.kind not in "biuf":
        values = np.asarray(X, object)
    if np.ma.is_masked(X):
        values = np.where(X.mask, np.nan, values)
    if values.ndim != 2:
        raise ValueError(f"Expected 2D array, got {values.ndim}D array instead. Reshape your data.")
    return list(values.T)


def categories_in(column: Any) -> Array:
    """The sorted distinct values of a series or an array."""
    if type(column) is not np.ndarray:
        return cells.categories_of(column)
    if column.dtype != object:
        return np.unique(column[~np.isnan(column)])
    return cells.sorted_categories(DeclaredColumns.present(column))


def _codes_of(column: Array, categories: Array) -> FloatArray:
    if object in (column.dtype, categories.dtype) or not len(categories):
        values = column.tolist()
        code_of = cells.codes_by_value(DeclaredColumns.present(values), categories)
        return np.array([code_of.get(value, np.nan) for value in values], np.float64)
    codes = np.searchsorted(categories[:-1], column)
    return np.where(categories[codes] == column, codes, np.nan)


def declared_mask(categorical_features: Data, X: Data) -> BoolArray | None:
    """The columns that the parameter lists, names or masks; None if there are none."""
    if categorical_features is None:
        return None
    schema = nw.from_native(with_plain_layouts(X), eager_only=True).schema if is_frame(X) else None
    if isinstance(categorical_features, str):
        dtypes = [] if schema is None else schema.dtypes()
        mask = np.array([dtype in (nw.Categorical, nw.Enum) for dtype in dtypes], bool)
        return mask if mask.any() else None
    chosen = np.asarray(categorical_features)
    if chosen.size == 0:
        return None
    types = {type(entry).__name__ for entry in chosen.ravel().tolist()}
    if chosen.ndim != 1 or types not in ({"bool"}, {"int"}, {"str"}):
        found = ", ".join(sorted(types)) if chosen.dtype == object else chosen.dtype.name
        raise ValueError(
            f"categorical_features must be an array-like of bool, int or str, got: {found}."
        )
    width = X.shape[1] if scipy.sparse.issparse(X) else len(split_columns(X))
    if types == {"bool"}:
        if len(chosen) != width:
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), got: "
                f"{chosen.shape}"
            )
        return chosen.astype(bool) if chosen.any() else None
    if types == {"str"}:
        return _mask_of_names(chosen.tolist(), None if schema is None else schema.names())
    if chosen.min() < 0 or chosen.max() >= width:
        raise ValueError(
            "categorical_features set as integer indices must be in [0, n_features - 1]"
        )
    return np.isin(np.arange(width), chosen.astype(np.intp))


def _mask_of_names(wanted: list[str], names: list[str] | None) -> BoolArray:
    if names is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    for name in wanted:
        if name not in names:
            raise ValueError(
                f"categorical_features has an item value '{name}' which is not a valid feature "
                f"name of the training data. Observed feature names: {names}"
            )
    return np.array([name in wanted for name in names])
