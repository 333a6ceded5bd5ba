"""Where a classifier of two columns predicts each class."""

from typing import Any

import matplotlib
import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from fastml._base.params import check_arguments, integer
from fastml._base.sparse import to_dense
from fastml._base.targets import check_labels
from fastml._base.types import Data
from fastml._base.validation import check_matrix, is_frame
from fastml.plot._canvas import axes_or_new, literal

_MARGIN = 0.08


def decision_regions(
    model: Any, X: Data, y: Data, *, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """Draw the regions of a classifier of two columns, its rows, and any support vectors.

    Parameters
    ----------
    model : classifier
        Fitted to two columns. It may be a pipeline.
    X : array-like of shape (n_samples, 2)
        The rows to show. An SVM's support vectors are ringed if these are its training rows.
    y : array-like of shape (n_samples,)
        Their labels.
    resolution : int, default=300
        The number of grid points along each axis.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from fastml import plot
    >>> from fastml.svm import SVC
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> ax = plot.decision_regions(SVC().fit(X, y), X, y, resolution=100)
    >>> [entry.get_text() for entry in ax.get_legend().texts]
    ['0', '1', 'support vector']
    """
    check_arguments("decision_regions", resolution=(resolution, integer(2, 5000)))
    rows = check_matrix(X, dtype=np.float64)
    if not is_classifier(model) or rows.shape[1] != 2:
        raise ValueError(
            f"decision_regions needs a classifier and X with 2 columns. Got {type(model).__name__} "
            f"and {rows.shape[1]} columns."
        )
    labels = check_labels(y, len(rows))
    margin = _MARGIN * np.where((spread := np.ptp(rows, axis=0)) > 0, spread, 1)
    low, high = rows.min(axis=0) - margin, rows.max(axis=0) + margin
    grid: Data = np.stack(np.meshgrid(*np.linspace(low, high, resolution).T), -1).reshape(-1, 2)
    names = ["x0", "x1"]
    if is_frame(X):
        names = (frame := nw.from_native(X, eager_only=True)).columns
        grid = nw.from_dict(dict(zip(names, grid.T, strict=True)), backend=frame.implementation)
        grid = grid.to_native()
    predicted = model.predict(grid)

    classes = np.union1d(model.classes_, labels)
    palette = matplotlib.colormaps["tab10" if len(classes) <= 10 else "turbo"]
    colours = palette(np.arange(len(classes)) / (10 if len(classes) <= 10 else len(classes) - 1))
    ax = axes_or_new(ax)
    ax.imshow(
        np.searchsorted(classes, predicted).reshape(resolution, resolution),
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.2,
        origin="lower",
        extent=(low[0], high[0], low[1], high[1]),
        aspect="auto",
        interpolation="nearest",
    )
    for label, colour in zip(classes, colours, strict=True):
        own = rows[labels == label]
        ax.scatter(own[:, 0], own[:, 1], s=14, color=colour, label=literal(label, 24))
    if (support := _support_vectors(model, X, rows)) is not None:
        ring: dict[str, Any] = {"s": 60, "facecolors": "none", "edgecolors": "0.15", "lw": 0.7}
        ax.scatter(*support.T, label="support vector", **ring)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def _support_vectors(model: Any, X: Data, rows: Any) -> Any:
    """The support vectors among the rows, or None if there are none."""
    last = model[-1] if isinstance(model, Pipeline) else model
    support = getattr(last, "support_", None)
    if support is None or not hasattr(last, "support_vectors_") or (support >= len(rows)).any():
        return None
    seen = model[:-1].transform(X) if last is not model and len(model) > 1 else rows
    seen, vectors = np.asarray(to_dense(seen))[support], to_dense(last.support_vectors_)
    return rows[support] if seen.shape == vectors.shape and np.allclose(seen, vectors) else None
