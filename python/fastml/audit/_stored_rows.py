"""Privacy: what of the training rows can simply be read from the model."""

from fastml._base.parts import parts_of
from fastml._base.table import Columns
from fastml.audit._case import Case
from fastml.audit._findings import Finding
from fastml.audit._words import listing

# Where estimators of both libraries keep rows as they got them.
_ROW_STORES = ("support_vectors_", "_fit_X", "X_fit_", "X_train_", "X_")
# Elsewhere this name holds directions, not rows.
_LANDMARKS = {"Nystroem": ("components_",)}
# In a small table, an ordinary category may have nearly as many levels as there are rows.
_MOST_ORDINARY_LEVELS = 32


def stored_rows(case: Case) -> Finding:
    """Whether any part of the model keeps training rows outright."""
    stores = [
        (type(part).__name__, rows.shape[0])
        for part in parts_of(case.model)
        for name in _LANDMARKS.get(type(part).__name__, _ROW_STORES)
        if len(getattr(rows := vars(part).get(name), "shape", ())) == 2 and rows.shape[0]
    ]
    method = (
        "The model's parts were searched for neighbour indexes, support vectors, lists of "
        "categories and the like."
    )
    attacker = "has the model object or its file."
    if not stores and (names := _identifying_columns(case)):
        return Finding(
            "Stored rows",
            "found",
            f"The model lists every value of {listing(list(names))} that it saw. There are so many "
            "that a value can identify a training row. Whoever has the model or its file can "
            "read them.",
            headline=f"{max(names.values()):,}",
            caption="names or ids inside the model",
            attacker=attacker,
            method=method,
            figures={"n_rows": 0, "identifying_columns": list(names)},
            advice="Drop names and ids before you fit, or guard the model as you guard the data.",
        )
    if not stores:
        summary = (
            "No part of the model is of a kind known to keep whole training rows. Its fitted "
            "values may still reveal some."
        )
        return Finding(
            "Stored rows",
            "not found",
            summary,
            attacker=attacker,
            method=method,
            figures={"n_rows": 0},
        )
    holder, n_rows = max(stores, key=lambda store: store[1])
    n_rows = min(n_rows, len(case.train.y))
    is_derived = case.steps or holder != type(case.original_last).__name__
    return Finding(
        "Stored rows",
        "found",
        f"{holder} holds {'at least ' if len(stores) > 1 else ''}{n_rows:,} of the "
        f"{len(case.train.y):,} training rows outright"
        f"{', in the form in which they reach it' if is_derived else ''}. Whoever has the model or "
        "its file can read them.",
        headline=f"{n_rows:,}",
        caption="training rows inside the model",
        attacker=attacker,
        method=method,
        figures={"n_rows": n_rows, "held_by": sorted({name for name, _ in stores})},
        advice="Guard the model as you guard the data, or use a model that keeps no rows.",
    )


def _identifying_columns(case: Case) -> dict[str, int]:
    """The columns whose stored categories have under two rows each, with how many those are."""
    found = {}
    for part in parts_of(case.model):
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
