"""What the attacks on regressors and on classifiers share."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._base import params
from fastml._base.memory import require_memory
from fastml._base.parts import leaving_rows_alone
from fastml._base.random import make_generator
from fastml._base.table import Columns
from fastml._base.types import Array, Data, FloatArray, IntArray, RandomState
from fastml._base.validation import is_frame
from fastml.poisoning._design import Design, Features, as_rows, stack, take
from fastml.poisoning._rates import RATE, count_poison

ESTIMATOR = params.has_methods("fit", "predict", "get_params")
# The ascent holds about this many copies of the poison.
_WORKING_COPIES = 8


@dataclass(frozen=True, eq=False)
class Poison:
    """Rows to add to a training set.

    Attributes
    ----------
    X : ndarray, frame or sparse matrix of shape (n_poison, n_features)
        The poison rows alone, in the form of the clean ones.
    y : ndarray of shape (n_poison,)
        Their targets or labels.
    """

    X: Data
    y: Array


def check_options(function: str, **options: object) -> None:
    """Check those of the common arguments that are given."""
    rules = {
        "estimator": ESTIMATOR,
        "rate": RATE,
        "keep_valid": params.BOOLEAN,
        "max_iter": params.integer(0),
        "tol": params.NON_NEGATIVE,
        "random_state": params.RANDOM_STATE,
    }
    params.check_arguments(function, **{name: (options[name], rules[name]) for name in options})


def check_held_out(
    X_train: Data, X: Data, y: Data, check_target: Callable[[Data, int], Array], suffix: str
) -> tuple[Data, Array]:
    """Validation or test rows, which must have the columns of the training rows."""
    if X is None or y is None:
        raise ValueError(f"X_{suffix} and y_{suffix} must be given together.")
    X = as_rows(X)
    if X.shape[1:] != X_train.shape[1:] or not X.shape[0]:
        raise ValueError(
            f"X_{suffix} has shape {X.shape}, but needs rows of the {X_train.shape[-1]} columns "
            "of X."
        )
    if is_frame(X) and is_frame(X_train) and Columns.of(X).names != Columns.of(X_train).names:
        raise ValueError(f"X_{suffix} must have the column names of X, in the same order.")
    return X, check_target(y, X.shape[0])


def fit_poisoned(estimator: Any, X: Data, y: Array, poison: Poison, seed: int) -> Any:
    """A copy of the estimator fitted to all rows, shuffled so that their order tells nothing."""
    return _fit_shuffled(_repeatable_clone(estimator, seed), X, y, poison, seed)


def _repeatable_clone(estimator: Any, seed: int) -> Any:
    model = leaving_rows_alone(clone(estimator))
    # Otherwise the differences between two fits would be partly chance.
    unseeded = {
        name: seed % 2**32
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return model.set_params(**unseeded)


def _fit_shuffled(model: Any, X: Data, y: Array, poison: Poison, seed: int) -> Any:
    order = np.random.default_rng(seed).permutation(len(y) + len(poison.y))
    if len(poison.y):
        X, y = stack(X, poison.X), np.concatenate([y, poison.y])
    return model.fit(take(X, order), y[order])


class Attack:
    """The checked setting of an attack: what the attacker knows, and may submit."""

    def __init__(
        self,
        estimator: Any,
        train: tuple[Data, Data],
        validation: tuple[Data, Data],
        check_target: Callable[[Data, int], Array],
        *,
        rate: float,
        bounds: Data,
        keep_valid: bool,
        random_state: RandomState,
    ) -> None:
        self.estimator = estimator
        self.design = Design(as_rows(train[0]))
        n_clean, width = self.design.values.shape
        self.X, self.y = self.design.X, check_target(train[1], n_clean)
        self.X_val, self.y_val = self.X, self.y
        if validation[0] is not None or validation[1] is not None:
            self.X_val, self.y_val = check_held_out(self.X, *validation, check_target, "val")
        self.domain = self.design.domain(bounds, keep_valid)
        self.n_poison = count_poison(n_clean, rate)
        require_memory(
            8.0 * _WORKING_COPIES * self.n_poison * width,
            f"Making {self.n_poison} poison rows",
            "Lower the rate.",
        )
        self.generator = make_generator(random_state)
        self._refit_seed = int(self.generator.integers(2**32))
        self._unfitted = _repeatable_clone(estimator, self._refit_seed)

    def fill(self, ranked: IntArray) -> IntArray:
        """The first ``n_poison`` of these rows, repeated if there are too few."""
        return np.resize(ranked, self.n_poison)

    def random_rows(self) -> IntArray:
        """Indices of ``n_poison`` clean rows."""
        return self.fill(self.generator.permutation(len(self.y)))

    def relabelled(self, rows: IntArray, y: Array) -> Poison:
        """Copies of clean rows with other targets."""
        return Poison(self.design.copies(rows, self.domain), y)

    def refit(self, poison: Poison) -> Any:
        """The victim after training on the poison."""
        # Cloning reads signatures, which takes longer than a small fit.
        return _fit_shuffled(deepcopy(self._unfitted), self.X, self.y, poison, self._refit_seed)

    def validation_features(self, features: Features) -> FloatArray:
        """The validation rows as the final model sees them."""
        return features.clean if self.X_val is self.X else features.of_rows(self.X_val, "X_val")
