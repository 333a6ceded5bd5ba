"""What a report records, so that a reader knows which model, rows and threat it speaks of."""

import dataclasses
import hashlib
import importlib.metadata
import platform
import types
from collections.abc import Iterator, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base.validation import is_frame
from fastml._convert import ImportedBooster
from fastml._threat import ModelView
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._checks.words import word_attackers
from fastml.audit._findings import Setback
from fastml.audit._intervals import ERROR_RATE, percentile_estimate
from fastml.audit._rows import Labelled

# scikit-learn's vectorisers keep the address of an object here.
_VOLATILE = "_stop_words_id"


def describe_model(case: Case) -> dict[str, Any]:
    """Parameters are left out: a list of categories or a vocabulary is training data."""
    view, scoring, shape = ModelView(case.model), case.scoring, case.train.X.shape[1:]
    own = scoring.own
    scores = zip(case.classes, own.recalls, own.precisions, strict=True)
    name, library = type(view.learner).__name__, type(view.learner).__module__.partition(".")[0]
    if isinstance(view.learner, ImportedBooster):
        # Its class is ours, and means nothing to whoever trained it.
        name = f"{view.learner.library_} {'classifier' if case.classifies else 'regressor'}"
        library = view.learner.library_.lower()
    return {
        "name": name,
        "library": library,
        "steps": [type(step).__name__ for step in view.steps],
        "layers": [type(layer).__name__ for layer in view.layers],
        "refitted_by_fastml": type(case.view.learner) is not type(view.learner),
        "task": "classification" if case.classifies else "regression",
        "n_train": len(case.train.y),
        "n_test": len(case.test.y),
        "n_columns": int(np.prod(shape)) if shape else None,
        "measure": scoring.measure,
        "train_score": scoring.of(case.model, case.sample).value,
        "test_score": own.value,
        "test_interval": _interval_of_score(case),
        "trivial_score": scoring.trivial.value if scoring.trivial else None,
        "classes": [
            {
                "name": case.class_name(label),
                "n_train": np.count_nonzero(case.train.y == label),
                "n_test": np.count_nonzero(case.test.y == label),
                "recall": recall,
                "precision": precision,
            }
            for label, recall, precision in scores
        ],
    }


def _interval_of_score(case: Case) -> tuple[float, float]:
    scoring = case.scoring
    low, high = percentile_estimate(scoring.own.draws, 1 - ERROR_RATE).interval
    if case.classifies and scoring.measure.is_share:
        # Resamples of rows that are all right cannot show an error.
        low = min(low, (ERROR_RATE / 2) ** (1 / len(case.test.y)))
    return low, high


def describe_threat(case: Case, allowance: Allowance | Setback) -> dict[str, Any]:
    """What the user stated, and what was used. The data's ranges would quote rows."""
    stated, writers = case.settings.threat, word_attackers(case)
    given = {field.name: getattr(stated, field.name) for field in dataclasses.fields(stated)}
    record: dict[str, Any] = {"stated": {k: _as_data(v) for k, v in given.items() if v is not None}}
    if isinstance(allowance, Setback):
        used = {"budget": f"text by {writers[0].in_words}"} if writers else None
        return record | {"used": used}
    names, texts = allowance.names, [writer.name for writer in writers]
    budgets = [allowance.in_words(), *(f"text by {writer.in_words}" for writer in writers)]
    record["used"] = {
        "budget": "; or ".join(filter(None, budgets)),
        "limits": allowance.limits_in_words(),
        "mutable": list(dict.fromkeys([*allowance.named(allowance.mutable), *texts])),
        "fixed": [name for name in allowance.named(~allowance.mutable) if name not in texts],
        "switches": allowance.named(allowance.mutable & allowance.is_switch),
        "whole_numbers": allowance.named(allowance.whole & ~allowance.is_category),
        "guessed_one_hot": [[names[at] for at in group] for group in allowance.guessed_groups],
    }
    return record


def _as_data(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "items"):
        return {str(key): _as_data(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _as_data(value.tolist())
    if callable(value):
        return f"function {getattr(value, '__name__', type(value).__name__)}"
    return list(map(_as_data, value)) if hasattr(value, "__iter__") else str(value)


def versions() -> dict[str, str]:
    from fastml import __version__

    others = {name: importlib.metadata.version(name) for name in ("scikit-learn", "numpy", "scipy")}
    return {"fastml": __version__, **others, "Python": platform.python_version()}


def hash_of(value: Any) -> str:
    """The SHA-256 of a model's state or of some rows. Pickles differ among copies."""
    digest = hashlib.sha256()
    for piece in _pieces(tuple(value) if isinstance(value, Labelled) else value, ()):
        data = piece.encode("utf-8", "backslashreplace") if isinstance(piece, str) else piece
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()


def _pieces(value: Any, holders: tuple[int, ...]) -> Iterator[str | bytes]:
    """Text and bytes that spell out a value. ``holders`` are those that it lies in."""
    items: Any
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float | complex | np.dtype):
        yield repr(value)
        return
    if isinstance(value, bytes | bytearray):
        yield bytes(value)
        return
    if id(value) in holders:
        return
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
        items = [value.__name__, getattr(getattr(value, "__code__", None), "co_code", None)]
    elif isinstance(value, np.ndarray):
        items = [value.shape, *_array_items(value)]
    elif scipy.sparse.issparse(value):
        rows = value.tocsr().sorted_indices()
        items = [rows.shape, rows.data, *(a.astype(np.int64) for a in (rows.indices, rows.indptr))]
    elif is_frame(value):
        items = list(map(_column_items, nw.from_native(value, eager_only=True).iter_columns()))
    elif isinstance(value, Mapping):
        pairs = (pair for pair in value.items() if pair[0] != _VOLATILE)
        items = sorted(pairs, key=lambda pair: str(pair[0]))
    elif isinstance(value, set | frozenset):
        items = sorted(value, key=str)
    elif isinstance(value, list | tuple):
        items = value
    else:
        items = _state_of(value)
    yield str(len(items))
    for item in items:
        yield from _pieces(item, (*holders, id(value)))


def _array_items(array: np.ndarray) -> list[Any]:
    if array.dtype.names:
        # The padding between fields holds anything.
        return [array[name] for name in array.dtype.names]
    if array.dtype.kind in "OUT":
        return list(array.ravel().tolist())
    return [array.dtype.str, array.tobytes()]


def _column_items(column: Any) -> list[Any]:
    """A column's name and cells, alike for every library of frames."""
    if column.dtype.is_float():
        cells = np.array(column.cast(nw.Float64).to_numpy(), dtype=np.float64)
        return [column.name, np.where(np.isnan(cells), np.nan, cells)]
    pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return [column.name, repr([None if is_null else str(cell) for cell, is_null in pairs])]


def _state_of(value: Any) -> list[Any]:
    """What pickle would store. Of an object that it refuses, such as a lock, only the type."""
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [type(value), *reduced[1:3], *(list(more or ()) for more in reduced[3:5])]
