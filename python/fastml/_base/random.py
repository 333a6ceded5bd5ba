"""From ``random_state`` to seeds and generators."""

import numpy as np
from sklearn.utils import check_random_state

from fastml._base.types import RandomState


def draw_seed(random_state: RandomState) -> int:
    """A 63-bit seed for a kernel. As in scikit-learn, ``None`` draws from NumPy's global state."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63 - 1))
    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))


def make_generator(random_state: RandomState) -> np.random.Generator:
    """A NumPy generator for draws made in Python."""
    return np.random.default_rng(draw_seed(random_state))
