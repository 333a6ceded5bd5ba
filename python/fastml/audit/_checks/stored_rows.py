"""Stored rows: what of the training rows can simply be read from the model."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.kernel_approximation import Nystroem

from fastml._base.parts import parts_of
from fastml._base.table import Columns
from fastml._base.types import Data
from fastml._base.validation import is_frame
from fastml._convert import library_of
from fastml._threat import ModelView
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._checks.check import Check
from fastml.audit._findings import Finding, Setback, Thresholds
from fastml.audit._intervals import Estimate
from fastml.audit._standards import cite
from fastml.audit._words import count, listing

_THRESHOLDS = Thresholds("rows or identifiers inside the model", medium=3, high=10, unit="count")
# Where estimators of both libraries keep rows, in whatever form reaches them.
_ROW_STORES = ("support_vectors_", "_fit_X", "X_fit_", "X_train_", "X_")
# Any other array holds rows if at least this many distinct ones, and this share, match the data.
_FEWEST_MATCHES, _MATCHING_SHARE = 5, 0.9
# In a small table, an ordinary category may have nearly as many levels as there are rows.
_MOST_ORDINARY_LEVELS = 32
_IDENTIFIERS = {
    "phone or account numbers": re.compile(r"(?<![\d.])(?:\d{7,}|\d{3}[-. ]\d{2,4}[-. ]\d{4})\w*"),
    "email addresses": re.compile(r"[\w.+-]{1,64}@[\w-]{1,64}\.[\w.-]{2,64}"),
    "long codes": re.compile(r"\b(?=(?:[a-f]*\d){4})[\da-f]{16,}\b", re.IGNORECASE),
}


def _run(finding: Finding, case: Case, _: Allowance | Setback, __: None) -> None:
    stores, columns, words = _row_stores(case), _identifying_columns(case), _identifiers(case)
    n_rows = min(max(stores.values(), default=0), len(case.train.y))
    n_names, n_words = max(columns.values(), default=0), sum(map(len, words.values()))
    sentences, advice = [], []
    if stores:
        holder = max(stores, key=stores.__getitem__)
        view = ModelView(case.model)
        is_derived = view.steps or holder is not type(view.learner)
        sentences.append(
            f"{holder.__name__} holds {n_rows:,} of the {len(case.train.y):,} training rows "
            f"outright{', in the form in which they reach it' if is_derived else ''}."
        )
        advice.append("use a model that keeps no rows")
    if columns:
        sentences.append(
            f"The model lists every value of {listing(list(columns))} that it saw. There are so "
            "many that a value can identify a training row."
        )
        advice.append("drop names and ids before you fit")
    if words:
        kinds = [f"{len(found):,} like {kind}" for kind, found in words.items()]
        sentences.append(
            f"Its vocabulary holds {count(n_words, 'identifier')} from the training rows: "
            f"{listing(kinds)}."
        )
        advice.append("mask identifiers before the vectoriser, or hash the words")
        if case.settings.include_values:
            finding.examples = [f"{kind}: {listing(sorted(words[kind]))}." for kind in words]
    n_found = max(n_rows, n_names, n_words)
    finding.summary = (
        " ".join([*sentences, "Whoever has the model or its file can read them."])
        if n_found
        else "No training row or identifier was found inside the model."
    )
    caveat = "its fitted values may still reveal some"
    finding.judge(Estimate(n_found, (n_found, n_found)), _THRESHOLDS, None, caveat=caveat)
    if n_found:
        finding.advice = f"Guard the model as you guard the data, or {' and '.join(advice)}."
    if any(hasattr(part, "vocabulary_") for part in parts_of(case.model)):
        finding.limits.append(
            "In a vocabulary, names, other rare words and pieces of identifiers are not recognised."
        )
    if type(learner := case.view.learner).__module__.partition(".")[0] not in ("fastml", "sklearn"):
        finding.limits.append(
            f"Only the Python attributes of {type(learner).__name__} were searched."
        )
    finding.attacker = "has the model object or its file."
    finding.method = (
        "The model's parts were searched for neighbour indexes, support vectors, arrays that equal "
        "training rows, long lists of categories, and words shaped like identifiers."
    )
    finding.figures = {
        "n_rows": n_rows,
        "held_by": sorted(kind.__name__ for kind in stores),
        "identifying_columns": list(columns),
        "identifiers": {kind: len(found) for kind, found in words.items()},
    }


def _row_stores(case: Case) -> dict[type, int]:
    """The most training rows that each kind of part holds."""
    forms = [case.train.X, case.view.transform(case.train.X)] if case.view.steps else [case.train.X]
    keys: dict[int, set[Hashable]] = {}

    def n_matches(value: Data) -> int:
        best = 0
        for at, form in enumerate(forms):
            if (
                getattr(form, "shape", ())[1:] == value.shape[1:]
                and value.shape[0] >= _FEWEST_MATCHES
            ):
                if at not in keys:
                    keys[at] = set(_row_keys(form))
                matches = [key for key in _row_keys(value) if key in keys[at]]
                is_store = len(matches) >= _MATCHING_SHARE * value.shape[0]
                if is_store and len(set(matches)) >= _FEWEST_MATCHES:
                    best = max(best, len(matches))
        return best

    stores: dict[type, int] = {}
    for part in parts_of(case.model):
        names = ("components_",) if isinstance(part, Nystroem) else _ROW_STORES
        shapes: Iterator[Any] = (getattr(vars(part).get(name), "shape", ()) for name in names)
        n_rows = max((shape[0] for shape in shapes if len(shape) == 2), default=0)
        if callable(vars(part).get("kernel")) and hasattr(part, "shape_fit_"):
            # Such an SVM keeps all the rows that it was given, in place of support vectors.
            n_rows = part.shape_fit_[0]
        if n_rows := n_rows or max(map(n_matches, _arrays_in(vars(part))), default=0):
            stores[type(part)] = max(n_rows, stores.get(type(part), 0))
    return stores


def _arrays_in(value: Any, depth: int = 3) -> Iterator[Data]:
    """The arrays, frames and lists of text in a value, other than those of its estimators."""
    if isinstance(value, type):
        return
    if is_frame(value) or scipy.sparse.issparse(value) or getattr(value, "ndim", 0):
        yield value
    elif isinstance(value, list | tuple) and value and isinstance(value[0], str):
        yield np.fromiter(value, object)
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item, depth - 1)


def _row_keys(X: Data) -> Iterator[Hashable]:
    """What equal rows share, whether dense or sparse and in either precision."""
    if not scipy.sparse.issparse(X):
        X = np.asarray(X)
        X = X.reshape(len(X), -1)
        if X.dtype.kind not in "biuf":
            yield from map(repr, X.tolist())
            return
    with np.errstate(over="ignore"):
        rows = scipy.sparse.csr_array(X.astype(np.float32))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    columns = rows.indices.astype(np.int64)
    for start, end in zip(rows.indptr[:-1], rows.indptr[1:], strict=True):
        yield hash(columns[start:end].tobytes() + rows.data[start:end].tobytes())


def _identifying_columns(case: Case) -> dict[str, int]:
    """The columns whose stored categories have under two rows each, with how many those are."""
    found, view = {}, ModelView(case.model)
    # Another library's booster keeps its categories out of Python's sight.
    imported = view.predictor if library_of(view.learner) else None
    for part in parts_of([case.model, imported]):
        if isinstance(part, Columns):
            names, categories = part.names, part.categories
        else:
            # scikit-learn's encoders
            categories = vars(part).get("categories_", ())
            positions = [f"column {at} of {type(part).__name__}" for at in range(len(categories))]
            names = tuple(vars(part).get("feature_names_in_", positions))
        for name, levels in zip(names, categories, strict=False):
            if len(levels) > max(_MOST_ORDINARY_LEVELS, len(case.train.y) / 2):
                found[str(name)] = len(levels)
    return found


def _identifiers(case: Case) -> dict[str, set[str]]:
    """The distinct identifiers of each kind in the model's vocabularies."""
    terms = [term for part in parts_of(case.model) for term in vars(part).get("vocabulary_", ())]
    text, found = "\n".join(map(str, terms)), {}
    for kind, pattern in reversed(_IDENTIFIERS.items()):
        found[kind], text = set(pattern.findall(text)), pattern.sub("\n", text)
    return {kind: found[kind] for kind in _IDENTIFIERS if found[kind]}


CHECK = Check(
    "stored_rows",
    "privacy",
    "Stored rows",
    _run,
    question="Can someone who has the model's file read training data from it?",
    standards=cite("NISTAML.032", "AML.T0035"),
)
