"""A tree as text."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._base import params
from fastml._base.types import Data
from fastml.tree._nodes import NO_CHILD
from fastml.tree._single import DecisionTree

_NAMES = params.ARRAY_LIKE | params.NONE


def export_text(
    decision_tree: Any,
    *,
    feature_names: Data = None,
    class_names: Data = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a fitted tree, one per line.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier or DecisionTreeRegressor
    feature_names : array-like of shape (n_features,), optional
        By default ``feature_0`` and so on, or the column names of a frame that is not all numbers.
    class_names : array-like of shape (n_classes,), optional
        Names for ``classes_``, for a tree with one output.
    max_depth : int or None, default=10
        Deeper branches are summed up in one line.
    spacing : int, default=3
        The width of one level's indent.
    decimals : int, default=2
    show_weights : bool, default=False
        Whether a classifier's leaves show the weight of each class.

    Returns
    -------
    str
    """
    params.check_arguments(
        "export_text",
        decision_tree=(decision_tree, params.instance_of(DecisionTree)),
        feature_names=(feature_names, _NAMES),
        class_names=(class_names, _NAMES),
        max_depth=(max_depth, params.integer(0) | params.NONE),
        spacing=(spacing, params.integer(1)),
        decimals=(decimals, params.integer(0)),
        show_weights=(show_weights, params.BOOLEAN),
    )
    nodes = decision_tree.tree_
    names = feature_names_of(decision_tree, feature_names)
    classes = class_names_of(decision_tree, class_names)
    depths = nodes.compute_node_depths()

    lines = []
    # Each entry is a finished line, or a node with the end of its subtree.
    pending: list[str | tuple[int, int]] = [(0, nodes.node_count)]
    while pending:
        if isinstance(entry := pending.pop(), str):
            lines.append(entry)
            continue
        node, end = entry
        indent = ("|" + " " * spacing) * (depths[node] - 1) + "|" + "-" * spacing
        left, right = nodes.children_left[node], nodes.children_right[node]
        if left == NO_CHILD:
            lines.append(f"{indent} {_leaf(nodes, node, classes, decimals, show_weights)}")
        elif max_depth is not None and depths[node] > max_depth + 1:
            levels = depths[node:end].max() - depths[node] + 1
            lines.append(f"{indent} truncated branch of depth {levels}")
        else:
            name = f"{indent} {names[nodes.feature[node]]}"
            on_left, on_right = conditions(decision_tree, node, f".{decimals}f")
            pending += [(right, end), f"{name} {on_right}", (left, right), f"{name} {on_left}"]
    return "".join(f"{line}\n" for line in lines)


def feature_names_of(model: Any, given: Data) -> list[Any]:
    """The name of each column."""
    if given is None:
        if model._columns is not None and not model._columns.is_numeric:
            return list(model._columns.names)
        return [f"feature_{column}" for column in range(model.n_features_in_)]
    if len(given) != model.n_features_in_:
        raise ValueError(
            f"feature_names must contain {model.n_features_in_} elements, got {len(given)}"
        )
    return list(given)


def class_names_of(model: Any, given: Data) -> list[list[Any]] | None:
    """The names of each output's classes; None for a regressor."""
    if not is_classifier(model):
        return None
    if given is None or model.n_outputs_ > 1:
        return list(map(list, model._classes()))
    if len(given) != model.n_classes_:
        raise ValueError(
            "When `class_names` is an array, it should contain as many items as "
            f"`decision_tree.classes_`. Got {len(given)} while the tree was fitted with "
            f"{model.n_classes_} classes."
        )
    return [list(given)]


def _leaf(
    nodes: Any, node: int, classes: list[list[Any]] | None, decimals: int, show_weights: bool
) -> str:
    def listed(numbers: Data) -> str:
        return f"[{', '.join(f'{number:.{decimals}f}' for number in numbers)}]"

    value = nodes.value[node]
    if classes is None:
        return f"value: {listed(value[:, 0])}"
    parts = []
    for names, shares in zip(classes, value, strict=True):
        weights = shares[: len(names)] * nodes.weighted_n_node_samples[node]
        prefix = f"weights: {listed(weights)} " if show_weights else ""
        parts.append(f"{prefix}class: {names[shares.argmax()]!s}")
    return ", ".join(parts)


def conditions(model: Any, node: int, number_format: str) -> tuple[str, str]:
    """What holds on the left of a split, and on the right."""
    nodes, columns = model.tree_, model._columns
    column, threshold = nodes.feature[node], nodes.threshold[node]
    if len(listed := nodes.listed_categories(node)):
        members = "{" + ", ".join(map(repr, columns.categories[column][listed].tolist())) + "}"
        inside, outside = f"in {members}", f"not in {members}"
        return (outside, inside) if nodes.missing_go_to_left[node] else (inside, outside)
    if np.isinf(threshold):
        return "is not missing", "is missing"
    shown = format(threshold, number_format)
    if columns is not None and columns.kinds[column] == "date":
        shown = str(np.datetime64(int(threshold // 1), "s"))
    elif columns is not None and columns.kinds[column] == "duration":
        shown += " seconds"
    return f"<= {shown}", f">  {shown}"
