"""The merges of an agglomerative clustering."""

import numpy as np
import scipy.cluster.hierarchy
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from fastml._base.params import check_arguments, instance_of, integer
from fastml._base.types import Data
from fastml.cluster import AgglomerativeClustering
from fastml.plot._canvas import axes_or_new, literal


def dendrogram(
    model: AgglomerativeClustering,
    *,
    max_leaves: int = 30,
    labels: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the merges of a clustering, with a line where it is cut.

    Parameters
    ----------
    model : AgglomerativeClustering
        Fitted.
    max_leaves : int, default=30
        Only the last merges are drawn, up to 300. A leaf of several rows shows their number in
        brackets.
    labels : array-like of shape (n_samples,), optional
        A name for each row.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.cluster.AgglomerativeClustering : Makes the merges.

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2).fit([[0.0], [10.0], [1.0], [12.0]])
    >>> ax = plot.dendrogram(model, labels=["ant", "cow", "bee", "horse"])
    >>> [leaf.get_text() for leaf in ax.get_xticklabels()]
    ['ant', 'bee', 'cow', 'horse']
    """
    check_arguments(
        "dendrogram",
        model=(model, instance_of(AgglomerativeClustering)),
        max_leaves=(max_leaves, integer(2, 300)),
    )
    check_is_fitted(model)
    heights = np.r_[0, model.linkage_matrix_[:, 2]]
    merges = len(heights) - model.n_clusters_
    # A single cluster is cut just above its last merge.
    heights = np.append(heights, 1.05 * heights[-1])
    cut = heights[merges : merges + 2].mean()
    ax = axes_or_new(ax)
    scipy.cluster.hierarchy.dendrogram(
        model.linkage_matrix_,
        p=max_leaves,
        truncate_mode="lastp",
        color_threshold=cut,
        above_threshold_color="0.5",
        labels=None if labels is None else [literal(label, 20) for label in labels],
        leaf_rotation=90,
        ax=ax,
    )
    ax.axhline(cut, color="0.3", linestyle=":", label=f"cut into {model.n_clusters_}")
    ax.set_ylabel(f"Distance ({model.linkage} linkage)")
    ax.legend()
    return ax
