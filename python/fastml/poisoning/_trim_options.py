"""The parameters and the warning that TRIM's regressor and classifier share."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from fastml._base import params
from fastml.poisoning._rates import MAX_POISON

TRIM_RULES: params.Rules = {
    "max_poison": MAX_POISON,
    "fit_intercept": params.BOOLEAN,
    "method": params.one_of("adaptive", "textbook"),
    "n_starts": params.integer(0),
    "max_iter": params.integer(1),
    "tol": params.real(0.0, 1.0, "[)"),
    "random_state": params.RANDOM_STATE,
    "n_jobs": params.N_JOBS,
}


def warn_still_falling(max_iter: int) -> None:
    """Warn that concentration ran out of steps."""
    warnings.warn(
        f"The trimmed loss was still falling after {max_iter} steps. Raise max_iter.",
        ConvergenceWarning,
        stacklevel=5,
    )
