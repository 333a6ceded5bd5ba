"""How well a classifier does."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.multiclass import unique_labels

from fastml import metrics
from fastml._base.types import Data
from fastml.plot._canvas import axes_or_new, literal

# With more classes, a number no longer fits in a cell.
_MAX_NUMBERED_CLASSES = 15


def roc(
    y: Data,
    scores: Data,
    *,
    max_fpr: float | None = None,
    pos_label: Any = None,
    log: bool = False,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve, and its operating point.

    Parameters
    ----------
    y, scores : array-like of shape (n_samples,)
        True labels, and scores that are higher for the positive class.
    max_fpr : float, optional
        Marks the threshold that finds the most positives within this false-positive rate.
    pos_label : label, optional
        The positive class. Needed unless the labels are 0 and 1, or -1 and 1.
    log : bool, default=False
        Whether both axes are logarithmic, which shows the low false-positive rates.
    name : str, optional
        The curve's name in the legend, for several curves on one ``ax``.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.metrics.roc_curve, fastml.metrics.operating_point : The same as numbers.

    Examples
    --------
    >>> from fastml import plot
    >>> ax = plot.roc([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], name="forest")
    >>> [entry.get_text() for entry in ax.get_legend().texts]
    ['chance', 'forest, area 0.750']
    """
    fpr, tpr, _ = metrics.roc_curve(y, scores, pos_label=pos_label)
    area = f"area {metrics.auc(fpr, tpr):.3f}"
    ax = axes_or_new(ax)
    if not ax.lines:
        ax.axline((0.5, 0.5), (1, 1), color="0.6", linestyle=":", label="chance")
    (curve,) = ax.plot(fpr, tpr, label=area if name is None else f"{literal(name)}, {area}")
    if max_fpr is not None:
        point = metrics.operating_point(y, scores, max_fpr=max_fpr, pos_label=pos_label)
        label = f"threshold {point.threshold:.3g}: finds {point.tpr:.1%} at {point.fpr:.2%} false"
        ax.plot(point.fpr, point.tpr, "o", color=curve.get_color(), label=label, clip_on=False)
    limits = (-0.01, 1.01)
    if log:
        ax.set(xscale="log", yscale="log")
        limits = (0.5 / len(scores), 1.01)
    ax.set(xlim=limits, ylim=limits, xlabel="False-positive rate", ylabel="True-positive rate")
    ax.legend(loc="lower right")
    return ax


def confusion_matrix(
    y: Data,
    predicted: Data,
    *,
    normalize: Literal["true", "pred", "all"] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each true class is predicted as each class.

    Parameters
    ----------
    y, predicted : array-like of shape (n_samples,)
        True and predicted labels.
    normalize : {"true", "pred", "all"}, optional
        Shows shares of each row, each column or the total in place of counts.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.metrics.confusion_matrix : The same as an array.

    Examples
    --------
    >>> from fastml import plot
    >>> ax = plot.confusion_matrix(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
    >>> [cell.get_text() for cell in ax.texts]
    ['2', '1', '0', '1']
    """
    matrix = metrics.confusion_matrix(y, predicted, normalize=normalize)
    names = [literal(label, 20) for label in unique_labels(y, predicted)]
    ax = axes_or_new(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    is_slanted = max(map(len, names)) * len(names) > 30
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    ax.set_xticks(range(len(names)), names, **slant)  # type: ignore[arg-type]
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="Predicted class", ylabel="True class")
    if len(names) > _MAX_NUMBERED_CLASSES:
        ax.figure.colorbar(image, ax=ax)
        return ax
    for (row, column), value in np.ndenumerate(matrix):
        ax.text(
            column,
            row,
            f"{value:.2f}" if normalize else str(value),
            color="white" if value > matrix.max() / 2 else "black",
            fontsize="medium" if len(names) <= 6 else "x-small",
            ha="center",
            va="center",
        )
    return ax
