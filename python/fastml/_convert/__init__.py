"""Fitted models of other libraries, as ours."""

from fastml._convert._api import as_estimator, as_ours, convert, from_sklearn
from fastml._convert._copying import defaults_of, parameters_of
from fastml._convert._errors import CannotRefitError, NotConvertibleError
from fastml._convert._export import export_unchecked, to_sklearn
from fastml._convert._libraries import (
    ImportedBooster,
    ImportedColumns,
    UnknownFileError,
    cautious_settings,
    for_refits,
    label_columns,
    library_of,
    must_stay_sparse,
    names_in_training,
    stated_class_weight,
)
from fastml._convert._sklearn_state import accepts_parameters, has_callbacks, neighbor_rows_in_place

__all__ = [
    "CannotRefitError",
    "ImportedBooster",
    "ImportedColumns",
    "NotConvertibleError",
    "UnknownFileError",
    "accepts_parameters",
    "as_estimator",
    "as_ours",
    "cautious_settings",
    "convert",
    "defaults_of",
    "export_unchecked",
    "for_refits",
    "from_sklearn",
    "has_callbacks",
    "label_columns",
    "library_of",
    "must_stay_sparse",
    "names_in_training",
    "neighbor_rows_in_place",
    "parameters_of",
    "stated_class_weight",
    "to_sklearn",
]
