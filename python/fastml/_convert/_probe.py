"""Compares a converted model with its original on a few rows.

The training rows are not at hand, so the rows are made from the model: the rows that it stores, or
values at and beside its thresholds. Agreement is no proof, but a misread state rarely survives it.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from fastml._base.sparse import to_dense
from fastml._base.types import Array, BoolArray, FloatArray, IntArray
from fastml._boosting import BoostedTrees
from fastml._convert import _sklearn_state
from fastml._convert._errors import UnsupportedSettingError
from fastml._convert._float32 import for_float32_rows, warn_of_rounding
from fastml._convert._libraries import ImportedBooster, is_bare_booster, library_of
from fastml._trees import DeclaredColumns

_N_ROWS = 48
# Very wide models, such as those of hashed text, get fewer rows.
_MAX_CELLS = 2**20
# Of the largest output. Either model may compute in float32.
_TOLERANCE = 1e-3
_MISSING_SHARE = 0.1


def check_conversion(original: Any, converted: Any) -> None:
    """Raise ``UnsupportedSettingError`` if the two answer differently."""
    members = getattr(original, "estimators_", [])
    if len(members) and hasattr(members[0], "kneighbors"):
        # Votes may rightly differ among tied neighbours, which only a member can show.
        check_conversion(members[0], converted.estimators_[0])
        return
    if _sklearn_state.takes_codes(original):
        return
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # The rows have no column names, and may lie far from the data.
        warnings.simplefilter("ignore")
        method = _first_difference(original, converted, _probe_rows(original, converted))
    if method is not None:
        raise UnsupportedSettingError(
            f"This {type(original).__name__} does not carry over: after conversion, {method} "
            "gives other answers than the original. Was it edited, or made by another version of "
            "scikit-learn?"
        )


def check_export(ours: Any, theirs: Any) -> None:
    """The same for an exported model that rests on scikit-learn's private state."""
    rounded = np.empty(0, np.float32)
    is_of_trees = hasattr(theirs, "get_n_leaves") or hasattr(theirs, "estimators_")
    if is_of_trees and (splits := list(_splits(ours, np.arange(ours.n_features_in_), None))):
        columns, thresholds = map(np.concatenate, zip(*splits, strict=True))
        warn_of_rounding(ours, columns, thresholds)
        rounded = thresholds[for_float32_rows(thresholds) != thresholds].astype(np.float32)
    members = np.ravel(np.array(getattr(theirs, "estimators_", [theirs]), object))
    has_trees = hasattr(members[0], "get_n_leaves") or isinstance(ours, BoostedTrees)
    is_numeric = getattr(ours, "_columns", None) is None or ours._columns.is_numeric
    if not (is_numeric and (has_trees or hasattr(theirs, "support_"))):
        return
    if get_tags(theirs).input_tags.pairwise:
        return
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        X = _probe_rows(theirs, ours).astype(np.float32).astype(np.float64)
        # In the copy these stand for decimals, which may lie on the other side of a threshold.
        X[np.isin(X, rounded)] = 0
        method = _first_difference(theirs, ours, X)
    if method is not None:
        raise UnsupportedSettingError(
            f"This {type(ours).__name__} does not carry over: in scikit-learn, {method} gives "
            "other answers. Keep it with fastml.save."
        )


def check_import(original: Any, imported: ImportedBooster) -> None:
    """The same for a model of XGBoost, LightGBM or CatBoost."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        X = _rows_of_codes(imported)
        if not is_bare_booster(original):
            method = _first_difference(original, imported, X)
        else:
            ours = imported._raw_scores(X) * imported._decision_scale
            theirs = np.asarray(_raw_scores_of_booster(original, X))
            is_same = ours.size == theirs.size and _are_close(ours.ravel(), theirs.ravel()).all()
            method = None if is_same else "predict"
    if method is not None:
        raise UnsupportedSettingError(
            f"This {type(original).__name__} does not carry over: after conversion, {method} "
            f"gives other answers than the original. Is it from a newer {imported.library_}?"
        )


def _raw_scores_of_booster(booster: Any, X: Array) -> Any:
    if library_of(booster) == "xgboost":
        return booster.inplace_predict(X, predict_type="margin", validate_features=False)
    return booster.predict(X, **({"raw_score": True} if library_of(booster) == "lightgbm" else {}))


def _rows_of_codes(imported: ImportedBooster) -> Array:
    """Rows as an array, in which the libraries take a category by its code."""
    rng, trees = np.random.default_rng(0), imported._ensemble.trees
    n_rows = min(_N_ROWS, max(2, _MAX_CELLS // imported.n_features_in_))
    X = rng.normal(size=(n_rows, imported.n_features_in_))
    columns = np.concatenate([tree.features for tree in trees])
    thresholds = np.concatenate([tree.thresholds for tree in trees])
    is_usable = np.abs(thresholds) < np.finfo(np.float32).max
    _put_beside_thresholds(X, columns[is_usable], thresholds[is_usable], rng)
    coding = imported._columns
    for at, other in coding.other_codes.items() if coding else ():
        X[:, at] = rng.integers(other + 1, size=n_rows)
    X[: n_rows // 2][rng.random(X[: n_rows // 2].shape) < _MISSING_SHARE] = np.nan
    if coding is None or not coding.hashes:
        return X
    # CatBoost keeps no labels, so only a guess can meet one of its categories.
    rows = X.astype(object)
    rows[:, list(coding.hashes)] = rng.integers(4, size=(n_rows, len(coding.hashes))).astype(str)
    return rows


def _first_difference(original: Any, converted: Any, X: Array) -> str | None:
    """The name of a method whose answers differ, if there is one."""
    comparable = np.ones(len(X), bool)
    if hasattr(original, "kneighbors"):
        k = min(original.n_neighbors, original.n_samples_fit_)
        (theirs, their_rows), (ours, our_rows) = (m.kneighbors(X, k) for m in (original, converted))
        # scikit-learn rounds the distance of a row to itself to about 1e-8 of its length.
        if not _are_close(ours, theirs, np.abs(X).max())[~np.isnan(theirs)].all():
            return "kneighbors"
        if k < original.n_neighbors or getattr(original, "weights", "uniform") != "uniform":
            return None
        comparable = (np.sort(their_rows) == np.sort(our_rows)).all(axis=1)
    if hasattr(original, "bandwidth_"):
        # Each library has its own normalising constant, and scikit-learn may approximate.
        shift = converted.score_samples(X) - original.score_samples(X)
        is_exact = original.atol == original.rtol == 0 and np.isfinite(shift).all()
        return "score_samples" if is_exact and np.ptp(shift) > _TOLERANCE else None
    for method in ("decision_function", "predict_proba"):
        if hasattr(original, method) and hasattr(converted, method):
            theirs, ours = (_as_columns(getattr(m, method)(X)) for m in (original, converted))
            comparable &= np.isfinite(theirs).all(axis=1)
            if ours.shape != theirs.shape or not _are_close(ours, theirs)[comparable].all():
                return method
            comparable &= _is_clear(theirs)
    if not hasattr(original, "predict"):
        return None
    theirs, ours = (to_dense(model.predict(X)) for model in (original, converted))
    if ours.size != theirs.size:
        return "predict"
    ours = ours.reshape(theirs.shape)
    agree = ours == theirs if hasattr(converted, "classes_") else _are_close(ours, theirs)
    return None if agree[comparable].all() else "predict"


def _as_columns(scores: Array | list[Array]) -> FloatArray:
    return np.column_stack(scores if isinstance(scores, list) else [scores])


def _largest(values: FloatArray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _are_close(ours: FloatArray, theirs: FloatArray, scale: float = 0) -> BoolArray:
    slack = _TOLERANCE * max(_largest(theirs), scale)
    return np.isclose(ours, theirs, rtol=0, atol=slack, equal_nan=True)


def _is_clear(scores: FloatArray) -> BoolArray:
    """The rows whose label rounding cannot change: no score is near 0 or 1/2, or near another."""
    slack = 2 * _TOLERANCE * _largest(scores)
    if scores.shape[1] == 1:
        return np.asarray(np.abs(scores[:, 0]) > slack)
    ordered = np.sort(scores, axis=1)
    is_on_edge = (np.abs(scores - 0.5) <= slack) | ((np.abs(scores) <= slack) & (scores != 0))
    return np.asarray((ordered[:, -1] - ordered[:, -2] > slack) & ~is_on_edge.any(axis=1))


def _probe_rows(original: Any, converted: Any) -> Array:
    rng = np.random.default_rng(0)
    n_columns = original.n_features_in_
    n_rows = min(_N_ROWS, max(2, _MAX_CELLS // n_columns))
    if (stored := _stored_rows(original)) is not None:
        rows = stored[rng.integers(stored.shape[0], size=n_rows)]
        return np.asarray(rows) if get_tags(original).input_tags.pairwise else to_dense(rows)
    X = rng.normal(size=(n_rows, n_columns))
    if splits := list(_splits(original, np.arange(n_columns))):
        columns, thresholds = map(np.concatenate, zip(*splits, strict=True))
        _put_beside_thresholds(X, columns, thresholds, rng)
    if all(get_tags(model).input_tags.allow_nan for model in (original, converted)):
        X[: n_rows // 2][rng.random((n_rows // 2, n_columns)) < _MISSING_SHARE] = np.nan
    declared = _declared_columns(converted)
    return X if declared is None else _with_categories(X, declared, rng)


def _declared_columns(model: Any) -> DeclaredColumns | None:
    """Those of a tree model, or of an ensemble's first member if that reads all columns."""
    if isinstance(columns := getattr(model, "_columns", None), DeclaredColumns):
        return columns
    members = vars(model).get("estimators_", ())
    if len(members) and members[0].n_features_in_ == model.n_features_in_:
        return _declared_columns(members[0])
    return None


def _with_categories(X: FloatArray, columns: DeclaredColumns, rng: np.random.Generator) -> Array:
    """The rows with a category, seen or not, in each categorical cell that is not missing."""
    # An encoder that was fitted on objects fails on floats; one fitted on numbers takes both.
    rows = X.astype(object)
    for at in np.flatnonzero(columns.declared):
        levels = columns.categories[at].tolist()
        last = levels[-1] if levels else 0
        levels.append(f"{last}?" if isinstance(last, str) else last + 1)
        levels += [None] * int(columns.none_is_category[at])
        present = np.flatnonzero(~np.isnan(X[:, at]))
        rows[present, at] = [levels[pick] for pick in rng.integers(len(levels), size=len(present))]
    return rows


def _stored_rows(model: Any) -> Any:
    """Rows that the model holds, near which its answers vary."""
    if hasattr(model, "kneighbors"):
        return _sklearn_state.neighbor_rows(model)
    if hasattr(model, "bandwidth_"):
        return _sklearn_state.density_rows(model)[0]
    for name in ("support_vectors_", "theta_"):
        if hasattr(model, name) and getattr(model, name).shape[0]:
            return getattr(model, name)
    return None


def _splits(
    model: Any, columns: IntArray, max_members: int | None = _N_ROWS
) -> Iterator[tuple[IntArray, FloatArray]]:
    """The columns and thresholds of each tree in a model that reads these columns."""
    if hasattr(model, "tree_"):
        is_split = (model.tree_.feature >= 0) & np.isfinite(model.tree_.threshold)
        yield columns[model.tree_.feature[is_split]], model.tree_.threshold[is_split]
    for tree in _sklearn_state.histogram_trees(model):
        is_numeric = ~tree.is_categorical & np.isfinite(tree.thresholds)
        yield columns[tree.features[is_numeric]], tree.thresholds[is_numeric]
    subsets, members = (
        getattr(model, "estimators_features_", None),
        getattr(model, "estimators_", []),
    )
    # A booster has a row of trees for each round, and its later rounds split elsewhere.
    for at, member in enumerate(
        members.flat if isinstance(members, np.ndarray) else members[:max_members]
    ):
        yield from _splits(
            member, columns if subsets is None else columns[subsets[at]], max_members
        )


def _put_beside_thresholds(
    X: FloatArray, columns: IntArray, thresholds: FloatArray, rng: np.random.Generator
) -> None:
    """Give each cell one of its column's thresholds, or the float32 number on either side."""
    counts = np.bincount(columns, minlength=X.shape[1])
    used = np.flatnonzero(counts)
    picks = (np.cumsum(counts) - counts)[used] + rng.integers(counts[used], size=X[:, used].shape)
    chosen = thresholds[np.argsort(columns, kind="stable")][picks]
    sides = rng.choice(np.array([-np.inf, np.inf], np.float32), size=chosen.shape)
    beside = np.nextafter(chosen.astype(np.float32), sides)
    X[:, used] = np.where((rng.random(chosen.shape) < 2 / 3) & np.isfinite(beside), beside, chosen)
