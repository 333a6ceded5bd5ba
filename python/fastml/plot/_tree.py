"""The top of a decision tree."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from fastml._base.params import check_arguments, instance_of, integer
from fastml._base.types import Data
from fastml._convert import from_sklearn
from fastml._trees import DecisionTree, class_names_of, conditions, feature_names_of
from fastml.plot._canvas import axes_or_new, literal, wrapped

_BOX_CHARACTERS = 18
# The width of a box and the space beside it, in units of the font size.
_BOX_EMS = 0.58 * _BOX_CHARACTERS


def tree(
    model: Any,
    *,
    max_depth: int = 3,
    feature_names: Data = None,
    class_names: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a decision tree. Rows that meet a box's condition go left.

    Parameters
    ----------
    model : DecisionTreeClassifier or DecisionTreeRegressor
        Fitted, by fastml or by scikit-learn.
    max_depth : int, default=3
        The deepest level to draw, at most 10. A branch that goes on is dashed.
    feature_names : array-like of shape (n_features,), optional
        By default the names seen in training.
    class_names : array-like of shape (n_classes,), optional
        Names for ``classes_``.
    ax : Axes, optional
        Where to draw. By default a new figure, wide enough for the boxes.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.tree.export_text : The same as text.

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[20], [30], [60], [70]], ["no", "no", "yes", "yes"])
    >>> ax = plot.tree(model, feature_names=["age"])
    >>> [box.get_text().splitlines()[0] for box in ax.texts if box.get_text()]
    ['age <= 45', '2 rows', '2 rows']
    """
    model = from_sklearn(model)
    check_arguments(
        "tree", model=(model, instance_of(DecisionTree)), max_depth=(max_depth, integer(0, 10))
    )
    check_is_fitted(model)
    if feature_names is None:
        feature_names = getattr(model, "feature_names_in_", None)
    names = feature_names_of(model, feature_names)
    classes = class_names_of(model, class_names)
    nodes = model.tree_
    places = _places(nodes, max_depth)
    columns, levels = np.max(list(places.values()), axis=0) + 1
    if ax is None:
        ax = axes_or_new(None)
        ax.get_figure(root=True).set_size_inches(max(4, 1.4 * columns), 1.1 * levels)  # type: ignore[union-attr]
    points_per_column = ax.bbox.width * 72 / ax.figure.dpi / columns
    size = min(10, points_per_column / _BOX_EMS)

    for node, (x, depth) in places.items():
        children = nodes.children_left[node], nodes.children_right[node]
        count = nodes.n_node_samples[node]
        lines = [
            f"{count:,} row{'' if count == 1 else 's'}",
            _prediction(nodes.value[node], classes),
        ]
        if children[0] in places:
            condition = f"{names[nodes.feature[node]]} {conditions(model, node, '.4g')[0]}"
            lines.insert(0, wrapped(condition, _BOX_CHARACTERS, 3))
            for child in children:
                ax.plot([x, places[child][0]], [-depth, -depth - 1], color="0.5", linewidth=0.8)
        box = {
            "boxstyle": "round",
            "facecolor": _fill(nodes.value[node, 0]) if classes else "0.95",
            "edgecolor": "0.3",
            "linestyle": "--" if children[0] >= 0 and children[0] not in places else "-",
        }
        ax.text(x, -depth, "\n".join(lines), ha="center", va="center", fontsize=size, bbox=box)
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(0.5 - levels, 0.5))
    ax.set_axis_off()
    return ax


def _places(nodes: Any, max_depth: int) -> dict[int, tuple[float, int]]:
    """The position and depth of each node to draw: leaves side by side, parents between them."""
    depths, pending = {}, [(0, 0)]
    while pending:
        node, depth = pending.pop()
        depths[node] = depth
        if nodes.children_left[node] >= 0 and depth < max_depth:
            pending += [
                (side[node], depth + 1) for side in (nodes.children_right, nodes.children_left)
            ]
    ends = [node for node in depths if nodes.children_left[node] not in depths]
    xs: dict[int, float] = {node: at for at, node in enumerate(ends)}
    for node in reversed(depths):
        if node not in xs:
            xs[node] = (xs[nodes.children_left[node]] + xs[nodes.children_right[node]]) / 2
    return {node: (xs[node], depth) for node, depth in depths.items()}


def _prediction(value: Any, classes: list[list[Any]] | None) -> str:
    if classes is None:
        return literal(", ".join(f"{mean:.4g}" for mean in value[:, 0]), _BOX_CHARACTERS)
    top = value[0].argmax()
    return f"{literal(classes[0][top], _BOX_CHARACTERS - 7)} ({value[0, top]:.0%})"


def _fill(shares: Any) -> Any:
    """The colour of the largest class, paler as its margin shrinks."""
    second, first = np.sort(np.append(shares, 0))[-2:]
    colour = np.array(matplotlib.colormaps["tab10"](shares.argmax() % 10)[:3])
    return tuple(1 - 0.5 * (first - second) * (1 - colour))
