"""What attacks and audits share: the user's table, the threat model, and the view of a model."""

from fastml._threat._columns import Header, UnknownLevelWarning
from fastml._threat._model import (
    DEFAULT_NORM,
    NORM,
    THREAT,
    LimitedThreat,
    ThreatModel,
    with_keywords,
)
from fastml._threat._one_hot import guess_one_hot, may_be_dummies
from fastml._threat._recipe import Recipe, usual_weights
from fastml._threat._region import SLACK, Region, lengths, to_float32
from fastml._threat._repair import find_repairs, least_for_each, mend
from fastml._threat._resolve import (
    allowed_levels,
    column_scales,
    mutable_columns,
    one_way_columns,
    read_table,
    resolve,
    stated_bounds,
    with_stated_groups,
    with_stated_levels,
)
from fastml._threat._rows import as_rows, column_names, match_columns, stack_rows, take_rows
from fastml._threat._table import Table, frame_or_array, level_text
from fastml._threat._terms import level_starts, term_columns, terms_of
from fastml._threat._threshold import Threshold
from fastml._threat._view import ModelView

__all__ = [
    "DEFAULT_NORM",
    "NORM",
    "SLACK",
    "THREAT",
    "Header",
    "LimitedThreat",
    "ModelView",
    "Recipe",
    "Region",
    "Table",
    "ThreatModel",
    "Threshold",
    "UnknownLevelWarning",
    "allowed_levels",
    "as_rows",
    "column_names",
    "column_scales",
    "find_repairs",
    "frame_or_array",
    "guess_one_hot",
    "least_for_each",
    "lengths",
    "level_starts",
    "level_text",
    "match_columns",
    "may_be_dummies",
    "mend",
    "mutable_columns",
    "one_way_columns",
    "read_table",
    "resolve",
    "stack_rows",
    "stated_bounds",
    "take_rows",
    "term_columns",
    "terms_of",
    "to_float32",
    "usual_weights",
    "with_keywords",
    "with_stated_groups",
    "with_stated_levels",
]
