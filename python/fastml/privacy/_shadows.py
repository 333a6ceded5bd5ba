"""Shadow models: refits of the user's estimator, each on a known part of the rows."""

import contextlib
from collections.abc import Iterator

import numpy as np

from fastml._base.rows import take_rows
from fastml._base.types import Array, BoolArray, Data, FloatArray, IntArray
from fastml._threat import Recipe
from fastml.privacy._evidence import Evidence, observe_uncalibrated

# Where a shadow cannot be fitted, its classes are filled up to each of these sizes in turn.
_LEAST_CLASS_SIZES = (0, 1, 2, 5, 20, 100)


def plan_shadows(
    strata: IntArray, member_share: float, n_shadows: int, random: np.random.Generator
) -> tuple[BoolArray, int]:
    """Which rows each shadow trains on, and how many consecutive shadows make a round.

    A shadow gets one, two or three quarters of each stratum, whichever is nearest to what the
    model got. Every round uses all rows equally often. Who is a member plays no part.
    """
    quarters = int(np.clip(round(4 * member_share), 1, 3))
    taken, period = (1, 2) if quarters == 2 or n_shadows < 8 else (quarters, 4)
    trains_on = np.empty((n_shadows, len(strata)), dtype=bool)
    for shadow in range(n_shadows):
        if shadow % period == 0:
            order = np.lexsort((random.random(len(strata)), strata))
        trains_on[shadow, order] = (np.arange(len(strata)) + shadow) % period < taken
    return trains_on, period


def shadow_evidence(
    recipe: Recipe, X: Data, y: Array, weights: FloatArray | None, trains_on: BoolArray, seed: int
) -> tuple[Evidence, bool]:
    """Fit one shadow. Return what it says of all rows, and whether its classes had to be mended."""

    def ask(rows: IntArray, labelled_as: IntArray) -> Evidence:
        own = None if weights is None else weights[labelled_as]
        shadow = recipe.fit(take_rows(X, rows), y[labelled_as], sample_weight=own, seed=seed)
        return observe_uncalibrated(shadow, X, y)

    rows = np.flatnonzero(trains_on)
    try:
        return ask(rows, rows), False
    except ValueError as error:
        # Learners have no common error for a class that is too rare, so the cure is the test.
        for mended in _with_rare_classes(recipe.classes, y, rows, seed):
            with contextlib.suppress(ValueError):
                return ask(*mended), True
        error.add_note(f"This came from a shadow model, on {len(rows)} of the {len(y)} rows.")
        raise


def _with_rare_classes(
    classes: Array | None, y: Array, rows: IntArray, seed: int
) -> Iterator[tuple[IntArray, IntArray]]:
    """Training sets with the model's classes alone, and more and more rows of the rare ones.

    Each is the rows of X, and those of y that label them. The added rows are copies of the shadow's
    own under another label: real ones would no longer be unseen, and they are the most exposed.
    """
    if classes is None or y.ndim > 1 or not len(kept := rows[np.isin(y[rows], classes)]):
        return
    random, tried = np.random.default_rng(seed), 0 if len(kept) == len(rows) else -1
    groups = (np.flatnonzero(y == label) for label in classes)
    splits = [(np.isin(group, kept).sum(), np.setdiff1d(group, kept)) for group in groups]
    for least in _LEAST_CLASS_SIZES:
        added = np.concatenate([out[: max(least - n_in, 0)] for n_in, out in splits])
        if len(added) > tried:
            tried = len(added)
            yield np.append(kept, random.choice(kept, tried)), np.append(kept, added)
