"""A tree as text."""

from typing import Any

from fastml._base import params
from fastml._base.types import Data
from fastml._trees import NO_CHILD, DecisionTree, class_names_of, conditions, feature_names_of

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

    See Also
    --------
    fastml.plot.tree : The same as a picture.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[20], [30], [60]], ["no", "no", "yes"])
    >>> print(export_text(model, feature_names=["age"]), end="")
    |--- age <= 45.00
    |   |--- class: no
    |--- age >  45.00
    |   |--- class: yes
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
