"""Shadow models: refits of the user's estimator, each on a known part of the rows."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from fastml._base.refits import seeded_clone
from fastml._base.rows import take_rows
from fastml._base.types import Array, BoolArray, Data, IntArray
from fastml.privacy._evidence import Evidence, observe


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


def shadow_template(model: Any) -> Any:
    """An unfitted copy whose encoders bear the rare categories that a shadow may not see."""
    template = clone(model)
    if template is model:
        raise TypeError(
            f"A {type(model).__name__} cannot be refitted, so it has no shadow models. Pass the "
            "estimator inside it."
        )
    # A clone shares its frozen steps with the user's model.
    template = copy.deepcopy(template)
    for part in template.get_params().values():
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=np.nan)
            if part.encoded_missing_value != -1:
                part.set_params(unknown_value=-1)
    return template


def shadow_evidence(template: Any, X: Data, y: Array, trains_on: BoolArray, seed: int) -> Evidence:
    """Fit one shadow, and return only what it says of all rows."""
    rows = np.flatnonzero(trains_on)
    with warnings.catch_warnings():
        # The user's own fit has given these once already.
        warnings.simplefilter("ignore", UserWarning)
        try:
            shadow = seeded_clone(template, seed).fit(take_rows(X, rows), y[rows])
            return observe(shadow, X, y)
        except ValueError as error:
            error.add_note(f"This came from a shadow model, on {len(rows)} of the {len(y)} rows.")
            raise
