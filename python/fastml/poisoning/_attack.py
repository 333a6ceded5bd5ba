"""What the attacks on regressors and on classifiers share."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml._base import params
from fastml._base.bounds import read_bounds
from fastml._base.memory import require_memory
from fastml._base.parts import leaving_rows_alone
from fastml._base.random import make_generator
from fastml._base.types import Array, Data, FloatArray, IntArray, RandomState
from fastml._threat import (
    ModelView,
    Recipe,
    ThreatModel,
    as_rows,
    match_columns,
    stack_rows,
    take_rows,
    with_keywords,
)
from fastml.poisoning._rates import RATE, count_poison
from fastml.poisoning._search._design import Design, holds_documents
from fastml.poisoning._search._features import Features
from fastml.poisoning._search._limits import Limits

ESTIMATOR = params.has_methods("fit", "predict", "get_params")
# The ascent holds about this many copies of the poison.
_WORKING_COPIES = 8
_DOCUMENTS = "X holds documents, which have no columns to limit and can only be flipped."


@dataclass(frozen=True, eq=False)
class Poison:
    """Rows to add to a training set.

    Attributes
    ----------
    X : ndarray, frame or sparse matrix of shape (n_poison, n_features)
        The poison rows alone, in the form of the clean ones.
    y : ndarray of shape (n_poison,)
        Their targets or labels.
    notes : tuple of str
        Why a weaker method took over, and what else qualifies the attack.

    See Also
    --------
    poison_classifier, poison_regression : The attacks that return it.

    Examples
    --------
    Ten rows make a fifth of the poisoned set. Stack them under the clean rows to train on both.

    >>> import numpy as np
    >>> from fastml.linear_model import Ridge
    >>> from fastml.poisoning import poison_regression
    >>> X, y = np.arange(40.0).reshape(-1, 1), np.arange(40.0)
    >>> poison = poison_regression(Ridge(), X, y, rate=0.2, random_state=0)
    >>> poison.X.shape, np.vstack([X, poison.X]).shape
    ((10, 1), (50, 1))
    """

    X: Data
    y: Array
    notes: tuple[str, ...] = ()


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
    X = match_columns(as_rows(X), X_train, f"X_{suffix}")
    if not X.shape[0]:
        raise ValueError(f"X_{suffix} has no rows.")
    return X, check_target(y, X.shape[0])


def finite_bounds(bounds: Any, argument: str) -> None:
    """Refuse a keyword's pair of bounds with an infinite end."""
    if isinstance(bounds, tuple | list) and any(
        np.asarray(end).dtype.kind == "f" and np.isinf(end).any() for end in bounds
    ):
        raise ValueError(f"{argument} must be finite: unbounded poison does unbounded harm.")


def target_bounds(y_bounds: Any, y: FloatArray) -> tuple[float, float]:
    """The limits on a regression's target; by default its range."""
    finite_bounds(y_bounds, "y_bounds")
    (low,), (high,) = read_bounds(y_bounds, (1,), argument="y_bounds")
    low = low if np.isfinite(low) else min(y.min(), high)
    return float(low), float(high if np.isfinite(high) else max(y.max(), low))


def recipe_for(estimator: Any) -> Recipe:
    """How to refit the whole model, which must leave the rows that it is asked about alone."""
    recipe = ModelView(estimator).recipe()
    return replace(recipe, estimator=leaving_rows_alone(recipe.estimator))


def fit_poisoned(estimator: Any, X: Data, y: Array, poison: Poison, seed: int) -> Any:
    """A copy of the estimator fitted to all rows, shuffled so that their order tells nothing."""
    recipe = estimator if isinstance(estimator, Recipe) else recipe_for(estimator)
    order = np.random.default_rng(seed).permutation(len(y) + len(poison.y))
    if len(poison.y):
        X, y = stack_rows(X, poison.X), np.concatenate([y, poison.y])
    # Without a seed, the differences between two fits would be partly chance.
    return recipe.fit(take_rows(X, order), y[order], seed=seed, keep_seeds=True)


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
        threat: ThreatModel | None,
        keep_valid: bool,
        random_state: RandomState,
    ) -> None:
        finite_bounds(bounds, "bounds")
        # The keywords alone let a frame's integer columns hold fractions.
        self.threat = with_keywords(threat, bounds=bounds, integer=None if threat else False)
        self.X = as_rows(train[0])
        self._design = self._limits = None
        if not holds_documents(self.X):
            self._design = Design(self.X, self.threat)
            self._limits = Limits(self._design, self.X, self.threat, keep_valid=keep_valid)
        elif replace(self.threat, integer=None, target=None) != ThreatModel():
            raise ValueError(_DOCUMENTS)
        n_clean = self.X.shape[0]
        self.y = check_target(train[1], n_clean)
        self.X_val, self.y_val = self.X, self.y
        if validation[0] is not None or validation[1] is not None:
            self.X_val, self.y_val = check_held_out(self.X, *validation, check_target, "val")
        self.n_poison = count_poison(n_clean, rate)
        require_memory(
            8.0
            * _WORKING_COPIES
            * self.n_poison
            * (self._design.values.shape[1] if self._design else 1),
            f"Making {self.n_poison} poison rows",
            "Lower the rate.",
        )
        # The clean rows from which poison may be made.
        self.sources: IntArray = self._limits.sources if self._limits else np.arange(n_clean)
        self.generator = make_generator(random_state)
        self._refit_seed = int(self.generator.integers(2**32))
        self._recipe = recipe_for(estimator)
        self._notes: list[str] = []

    @property
    def design(self) -> Design:
        """The clean rows as numbers."""
        if self._design is None:
            raise ValueError(_DOCUMENTS)
        return self._design

    @property
    def limits(self) -> Limits:
        """Where the poison may lie."""
        if self._limits is None:
            raise ValueError(_DOCUMENTS)
        return self._limits

    def features(self) -> Features:
        """The clean rows as the learner sees them."""
        if ModelView(self._recipe.estimator).has_sampler:
            self._notes.append("The gradient is that of a fit without the pipeline's sampler.")
        return Features(self._recipe.estimator, self._design, self.X, self.y)

    def warn(self, text: str) -> None:
        """Warn the caller of the attack, and have the result say the same."""
        self._notes.append(text)
        warnings.warn(text, stacklevel=3)

    def random_rows(self) -> IntArray:
        """Indices of ``n_poison`` clean rows, repeated if there are too few."""
        return np.resize(self.generator.permutation(self.sources), self.n_poison)

    def copies(self, rows: IntArray) -> Data:
        """Clean rows, moved only as far as the threat model demands."""
        return self._limits.copies(rows) if self._limits else take_rows(self.X, rows)

    def poison(self, X: Data, y: Array) -> Poison:
        """The result, with any notes."""
        return Poison(X, y, tuple(self._notes))

    def refit(self, poison: Poison) -> Any:
        """The victim after training on the poison."""
        return fit_poisoned(self._recipe, self.X, self.y, poison, self._refit_seed)

    def validation_features(self, features: Features) -> FloatArray:
        """The validation rows as the learner sees them."""
        return features.clean if self.X_val is self.X else features.of_rows(self.X_val, "X_val")
