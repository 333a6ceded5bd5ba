"""What all tree models share: their stored form, exact growth, and the estimators' base classes."""

from fastml._trees._declared import (
    CATEGORICAL_FEATURES,
    DeclaredColumns,
    allows_nan,
    categories_in,
    check_tree_table,
    declared_in,
    declared_mask,
    fit_tree_table,
    split_columns,
)
from fastml._trees._ensemble import Link, TreeEnsemble, TreeModel
from fastml._trees._growth import (
    Rules,
    TrainingSet,
    check_counts,
    criterion_of,
    resolve_max_features,
)
from fastml._trees._learner import (
    CLASS_CRITERIA,
    VALUE_CRITERIA,
    TreeClassifier,
    TreeLearner,
    TreeRegressor,
)
from fastml._trees._nodes import NO_CHILD, Nodes
from fastml._trees._schema import Schema
from fastml._trees._single import DecisionTree
from fastml._trees._targets import Targets
from fastml._trees._tree import Tree
from fastml._trees._wording import class_names_of, conditions, feature_names_of

__all__ = [
    "CATEGORICAL_FEATURES",
    "CLASS_CRITERIA",
    "NO_CHILD",
    "VALUE_CRITERIA",
    "DecisionTree",
    "DeclaredColumns",
    "Link",
    "Nodes",
    "Rules",
    "Schema",
    "Targets",
    "TrainingSet",
    "Tree",
    "TreeClassifier",
    "TreeEnsemble",
    "TreeLearner",
    "TreeModel",
    "TreeRegressor",
    "allows_nan",
    "categories_in",
    "check_counts",
    "check_tree_table",
    "class_names_of",
    "conditions",
    "criterion_of",
    "declared_in",
    "declared_mask",
    "feature_names_of",
    "fit_tree_table",
    "resolve_max_features",
    "split_columns",
]
