"""The rows that an evasion attack changed, before and after."""

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes

from fastml._base.params import check_arguments, integer
from fastml._base.sparse import to_dense
from fastml._base.types import Data, IntArray
from fastml._base.validation import is_frame
from fastml.plot._canvas import axes_or_new, literal

if TYPE_CHECKING:
    from fastml.evasion import AttackResult, ShiftResult

_CHANGES_LISTED = 4
_CAPTION_CHARACTERS = 16
_ARROW = " \N{RIGHTWARDS ARROW} "
# The room between pictures, as a share of their size.
_GUTTER = 0.1


def adversarial_examples(
    X: Data,
    result: "AttackResult | ShiftResult",
    *,
    max_examples: int = 6,
    image_shape: tuple[int, ...] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show the first rows that an attack changed with success, before and after.

    Images are drawn with their change, at full contrast. For a table, each row lists the changes
    that are largest beside their column's range in X.

    Parameters
    ----------
    X : array-like or frame of shape (n_samples, ...)
        The rows that were attacked.
    result : AttackResult or ShiftResult
        What the attack returned.
    max_examples : int, default=6
        The most rows to show, up to 20.
    image_shape : tuple, optional
        ``(height, width)`` or ``(height, width, channels)``, if X holds flattened images.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.evasion.minimal_perturbation, fastml.evasion.pgd : Attacks whose results it draws.

    Examples
    --------
    Three digits, each beside the nearest image that the model reads as another.

    >>> from sklearn.datasets import load_digits
    >>> from fastml import plot
    >>> from fastml.evasion import minimal_perturbation
    >>> from fastml.linear_model import RidgeClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> result = minimal_perturbation(RidgeClassifier().fit(X, y), X[:3], bounds=(0, 16))
    >>> ax = plot.adversarial_examples(X[:3], result, image_shape=(8, 8))
    >>> result.original_predictions.tolist(), result.predictions.tolist()
    ([0, 1, 2], [3, 4, 1])
    """
    check_arguments("adversarial_examples", max_examples=(max_examples, integer(1, 20)))
    X = X if is_frame(X) else np.asarray(to_dense(X), float)
    if X.shape != result.X.shape:
        raise ValueError(f"X has shape {X.shape}, but the attacked rows have {result.X.shape}.")
    rows = np.flatnonzero(result.success & (result.distance > 0))[:max_examples]
    is_new, ax = ax is None, axes_or_new(ax)
    if not len(rows):
        ax.text(0.5, 0.5, "The attack changed no prediction.", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    if image_shape is not None or len(X.shape) > 2:
        size = _draw_images(ax, X, result, rows, tuple(image_shape or X.shape[1:]))
    else:
        size = _list_changes(ax, X, result, rows)
    if is_new:
        ax.get_figure(root=True).set_size_inches(size)  # type: ignore[union-attr]
    return ax


def _short(value: Any, digits: int = 4) -> str:
    if not isinstance(value, float | np.floating):
        return literal(value, 18)
    return f"{value:,.0f}" if 10**digits <= abs(float(value)) < 1e12 else f"{value:,.{digits}g}"


def _pair(before: Any, after: Any) -> str:
    """A change, with enough digits to show it."""
    digits = next((n for n in range(4, 17) if _short(before, n) != _short(after, n)), 4)
    return _short(before, digits) + _ARROW + _short(after, digits)


def _outcome(result: Any, row: int) -> str:
    if result.predictions.ndim > 1:
        return f"shift {result.shift[row]:+.4g}"
    return _pair(result.original_predictions[row], result.predictions[row])


def _draw_images(
    ax: Axes, X: Data, result: Any, rows: IntArray, shape: tuple[int, ...]
) -> tuple[float, float]:
    before, after = (np.asarray(images, float)[rows] for images in (X, result.X))
    if np.prod(shape) != before[0].size or len(shape) not in (2, 3):
        raise ValueError(f"Rows of shape {before.shape[1:]} are not images of shape {shape}.")
    before, after = (images.reshape(len(rows), *shape[:2], -1) for images in (before, after))
    if before.shape[-1] > 4 and before.shape[1] in (1, 3):
        before, after = (np.moveaxis(images, 1, -1) for images in (before, after))
    low, span = min(before.min(), after.min()), np.ptp([before, after])
    for column, (old, new) in enumerate(zip(before, after, strict=True)):
        change = 0.5 + (new - old) / (2 * np.abs(new - old).max())
        for line, picture in enumerate([(old - low) / span, (new - low) / span, change]):
            half = (1 - _GUTTER) / 2
            ax.imshow(
                picture if picture.shape[-1] == 3 else picture.mean(axis=-1),
                cmap="RdBu_r" if line == 2 else "gray",
                vmin=0,
                vmax=1,
                extent=(column - half, column + half, line + half, line - half),
                interpolation="nearest",
            )
    outcomes = [_outcome(result, row) for row in rows]
    if max(map(len, outcomes)) > _CAPTION_CHARACTERS:
        outcomes = [outcome.replace(_ARROW, f"{_ARROW}\n") for outcome in outcomes]
    captions = map("{}\ndistance {:.3g}".format, outcomes, result.distance[rows])
    ax.set(xlim=(-0.5, len(rows) - 0.5), ylim=(2.5, -0.5), frame_on=False)
    ax.set_xticks(range(len(rows)), captions, fontsize="small")
    ax.set_yticks(range(3), ["Before", "After", "Change"])
    ax.tick_params(length=0)
    return 1 + 1.25 * len(rows), 4.5


def _list_changes(ax: Axes, X: Data, result: Any, rows: IntArray) -> tuple[float, float]:
    if is_frame(X):
        before, after = (nw.from_native(table, eager_only=True) for table in (X, result.X))
        names, ranges = before.columns, [_range(series) for series in before.iter_columns()]
        pairs = [(before.row(row), after.row(row)) for row in rows.tolist()]
    else:
        names, ranges = [f"x{at}" for at in range(X.shape[1])], list(map(_range, X.T))
        pairs = [(X[row].astype(result.X.dtype), result.X[row]) for row in rows]

    line = 0.0
    for row, (old, new) in zip(rows, pairs, strict=True):
        changed = [at for at in range(len(names)) if str(old[at]) != str(new[at])]
        sizes = [abs(new[at] - old[at]) / ranges[at] if ranges[at] else 1 for at in changed]
        listed = [changed[at] for at in np.argsort(np.negative(sizes), kind="stable")]
        texts = [f"{literal(names[at], 22)}: {_pair(old[at], new[at])}" for at in listed]
        if len(texts) > _CHANGES_LISTED + 1:
            texts[_CHANGES_LISTED:] = [f"and {len(texts) - _CHANGES_LISTED} more columns"]
        ax.axhline(line, color="0.8", linewidth=0.8)
        ax.text(0, line + 0.8, _outcome(result, row), weight="bold", va="center")
        ax.text(0, line + 1.8, f"row {row}, distance {result.distance[row]:.3g}", va="center")
        for at, text in enumerate(texts):
            ax.text(0.4, line + 0.8 + at, text, va="center")
        line += max(len(texts), 2) + 0.6
    ax.set(xlim=(0, 1), ylim=(line, -0.1))
    ax.set_axis_off()
    return 8.5, 0.2 + 0.22 * line


def _range(column: Any) -> float:
    """The spread of a column of numbers; 0 for any other."""
    if isinstance(column, nw.Series):
        if not column.dtype.is_numeric():
            return 0.0
        column = column.cast(nw.Float64).to_numpy()
    return float(np.nan_to_num(np.fmax.reduce(column) - np.fmin.reduce(column)))
