"""Checks of the feature matrix X."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array, validate_data

from fastml._base.cells import kind_of
from fastml._base.cells.arrow import with_plain_layouts
from fastml._base.estimator import Estimator
from fastml._base.sparse import canonical_csr, check_compressed
from fastml._base.types import Array, Data, Matrix
from fastml._core import runtime

# Other types become the first.
_FLOATS = (np.float64, np.float32)
_CSR_TYPES = (scipy.sparse.csr_array, scipy.sparse.csr_matrix)


def plain_array(values: Data, dtype: Any = None) -> Array:
    """An aligned C-contiguous ``ndarray``, as kernels need it; copied only if it has to be."""
    array = np.asarray(values, dtype=dtype)
    flags = array.flags
    if flags.c_contiguous and flags.aligned:
        return array
    if flags.f_contiguous and flags.aligned and array.ndim == 2 and array.dtype in _FLOATS:
        return runtime.transposed(array.T)
    return array.copy(order="C")


def require_finite(values: Matrix, name: str = "X", *, allow_nan: bool = False) -> None:
    """Raise ``ValueError``, naming the first such cell, if there is a NaN or an infinity."""
    dense = isinstance(values, np.ndarray)
    stored = values if dense else values.data
    has_nan, has_infinity = runtime.non_finite(stored.ravel("K"))
    if has_nan and not allow_nan:
        problem, remedy, is_bad = "NaN", "Impute or drop missing values", np.isnan(stored)
    elif has_infinity:
        problem = f"infinity or a value too large for {stored.dtype}"
        remedy, is_bad = "Clip or drop such values", np.isinf(stored)
    else:
        return
    first = int(is_bad.argmax())
    if dense:
        cell = np.unravel_index(first, values.shape)
    else:
        cell = tuple(axis[first] for axis in values.tocoo().coords)
    place = ", ".join(f"{axis} {at}" for axis, at in zip(("row", "column"), cell, strict=False))
    raise ValueError(f"Input {name} contains {problem}, first at {place}. {remedy}.")


def is_frame(X: Data) -> bool:
    """Whether X is a pandas, Polars or Arrow table. A lazy one, which has no rows, is refused."""
    if type(X) is np.ndarray:
        return False
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("Got a Polars LazyFrame, which holds no rows yet. Call .collect() on it.")
    return bool(nw.dependencies.is_into_dataframe(X))


def without_int128(values: Data, *, keep_whole: bool = False) -> Data:
    """A Polars frame or column with floats, or int64, for the integers that NumPy cannot hold."""
    is_table = is_frame(values) and nw.dependencies.is_polars_dataframe(values)
    if not (is_table or nw.dependencies.is_polars_series(values)):
        return values
    frame = nw.from_native(values if is_table else values.to_frame(), eager_only=True)
    dtypes = zip(frame.columns, frame.to_native().dtypes, strict=True)
    wide = [frame[name] for name, dtype in dtypes if type(dtype).__name__.endswith("Int128")]
    if not wide:
        return values
    casts = [series.cast(nw.Float64) for series in wide]
    if keep_whole:
        if too_large := [series.name for series in casts if (series.abs() >= 2.0**63).any()]:
            raise ValueError(f"The labels in {too_large} need over 64 bits. Give them as text.")
        casts = [series.cast(nw.Int64) for series in wide]
    narrowed = frame.with_columns(casts).to_native()
    return narrowed if is_table else narrowed.to_series()


def _numpy_dtypes(X: Data) -> set[np.dtype[Any]] | None:
    """The types of a pandas frame's columns, if all are NumPy's numbers or booleans."""
    if _is_nameless(X) or not nw.dependencies.is_pandas_dataframe(X):
        return None
    dtypes = set(X.dtypes.to_numpy().tolist())
    are_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    return dtypes if dtypes and are_plain else None


def _require_numeric_columns(X: Data, name: str) -> None:
    frame = nw.from_native(with_plain_layouts(X), eager_only=True)
    kinds = {series.name: kind_of(series) for series in frame.iter_columns()}
    if others := [column for column, kind in kinds.items() if kind not in ("number", "boolean")]:
        raise ValueError(
            f"Input {name} has columns that do not hold numbers: {others}. Encode them, for "
            "example with OneHotEncoder, or use a tree, a forest or MixedNB, which take them as "
            "they are."
        )


def _is_ready(X: Data, dtypes: tuple[type, ...], min_rows: int) -> bool:
    """Whether X has a fit type and shape; scikit-learn takes 100 microseconds to find that out."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in dtypes
        and X.shape[0] >= min_rows
        and X.shape[1] > 0
    )


def _is_ready_csr(X: Data, min_rows: int) -> bool:
    return (
        type(X) in _CSR_TYPES
        and len(shape := X.shape) == 2
        and X.data.dtype.kind in "fiub"
        and X.data.ndim == 1
        and shape[0] >= min_rows
        and shape[1] > 0
    )


def _is_nameless(X: Data) -> bool:
    return type(X) is np.ndarray or type(X) in _CSR_TYPES or scipy.sparse.issparse(X)


def check_matrix(
    X: Data,
    name: str = "X",
    *,
    sparse: bool = False,
    dtype: Any = _FLOATS,
    allow_nan: bool = False,
    check_finite: bool = True,
    any_order: bool = False,
    min_rows: int = 1,
    estimator: Estimator | None = None,
) -> Matrix:
    """Return X as a C-contiguous float array or, if ``sparse``, possibly as canonical CSR.

    The result may be the user's own array: never write into it. A caller that would see a NaN in
    its own sums can save a pass with ``check_finite=False``, and then calls ``require_finite``.
    With ``any_order``, an array in Fortran order stays so.
    """
    dtypes = dtype if isinstance(dtype, tuple) else (np.dtype(dtype).type,)
    if (held := _numpy_dtypes(X)) and len(X) >= min_rows:
        common = np.result_type(*held)
        with np.errstate(over="ignore"):
            X = X.to_numpy(common if common in dtypes else dtypes[0])
    elif sparse and _is_ready_csr(X, min_rows):
        X = canonical_csr(X, dtypes)
    elif not _is_ready(X, dtypes, min_rows):
        X = without_int128(X)
        if np.ma.is_masked(X):
            X = X.astype(dtypes[0]).filled(np.nan)
        elif isinstance(X, np.ndarray) and not X.dtype.isnative:
            X = X.astype(X.dtype.newbyteorder("="))
        elif sparse and scipy.sparse.issparse(X) and hasattr(X, "check_format"):
            # SciPy's own conversions trust the indices.
            check_compressed(X)
        try:
            with np.errstate(over="ignore"):
                X = check_array(
                    X,
                    accept_sparse="csr" if sparse else False,
                    dtype=list(dtypes),
                    order="C",
                    ensure_all_finite=False,
                    ensure_min_samples=min_rows,
                    estimator=estimator,
                    input_name=name,
                )
        except (TypeError, ValueError):
            if is_frame(X):
                _require_numeric_columns(X, name)
            raise
        X = plain_array(X) if isinstance(X, np.ndarray) else canonical_csr(X, dtypes)
    if isinstance(X, np.ndarray) and not (any_order and X.flags.forc and X.flags.aligned):
        X = plain_array(X)
    if check_finite:
        require_finite(X, name, allow_nan=allow_nan)
    return X


def record_features(estimator: Estimator, X: Data, n_features: int) -> None:
    """Set ``n_features_in_`` and, if the training rows X have names, ``feature_names_in_``."""
    if _is_nameless(X):
        estimator.__dict__.pop("feature_names_in_", None)
    else:
        validate_data(estimator, X, "no_validation", skip_check_array=True)
    estimator.n_features_in_ = n_features


def check_fit_features(estimator: Estimator, X: Data, **options: Any) -> Matrix:
    """``check_matrix`` for training rows, which also records their features."""
    checked = check_matrix(X, estimator=estimator, **options)
    record_features(estimator, X, checked.shape[1])
    return checked


def check_feature_names(estimator: Estimator, X: Data) -> None:
    """Raise ``ValueError``, naming the columns, if they are not those seen in training."""
    known = estimator.__dict__.get("feature_names_in_")
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    if known is not None and is_pandas and X.columns.tolist() == known.tolist():
        return
    try:
        validate_data(
            estimator, X, "no_validation", reset=False, skip_check_array=True, ensure_2d=False
        )
    except ValueError as error:
        expected = list(getattr(estimator, "feature_names_in_", ()))
        given = nw.from_native(X, eager_only=True).columns if is_frame(X) else []
        if not given or sorted(given) != sorted(expected):
            raise
        moved = [name for name, wanted in zip(given, expected, strict=True) if name != wanted]
        raise ValueError(
            f"{error}Out of place: {moved}. Reorder the columns as in feature_names_in_."
        ) from None


def check_features(estimator: Estimator, X: Data, **options: Any) -> Matrix:
    """``check_matrix`` for rows given to a fitted estimator, whose columns they must have."""
    estimator._check_fitted()
    if not _is_nameless(X) or "feature_names_in_" in estimator.__dict__:
        # Names come first: a frame with other columns may not even convert.
        check_feature_names(estimator, X)
    checked = check_matrix(X, estimator=estimator, **options)
    if checked.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {checked.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return checked
