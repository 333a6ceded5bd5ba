"""AdaBoost for numbers: AdaBoost.R2 (Drucker 1997)."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from fastml._base import params
from fastml._base.batches import batches
from fastml._base.refits import seeded_clone
from fastml._base.rows import take_rows
from fastml._base.targets import check_values
from fastml._base.types import Array, Data, FloatArray, Matrix, RandomState
from fastml._base.validation import plain_array
from fastml._core import exact_boosting
from fastml._core import tree as kernels
from fastml._trees import Targets
from fastml.ensemble._adaboost import AdaBoost, Task
from fastml.tree import DecisionTreeRegressor

_LOSSES: dict[str, Callable[[FloatArray], FloatArray]] = {
    "linear": lambda errors: errors,
    "square": np.square,
    "exponential": lambda errors: -np.expm1(-errors),
}
# Medians are taken over blocks of this many predictions, which bounds the memory of their sort.
_BLOCK_CELLS = 1 << 15

# From a bootstrap and a seed to a member and its predictions for all training rows.
_Fit = Callable[[kernels.Bootstrap, int], tuple[Any, FloatArray]]


def _weighted_medians(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Each row's least value with at least half the weight at or below it."""
    medians = np.empty(len(values))
    for block in batches(len(values), _BLOCK_CELLS // len(weights) + 1):
        order = values[block].argsort(axis=1)
        below = weights[order].cumsum(axis=1)
        places, rows = (below >= below[:, -1:] / 2).argmax(axis=1), np.arange(len(order))
        medians[block] = values[block][rows, order[rows, places]]
    return medians


class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """A weighted median of regressors, each fitted on rows drawn by how badly they fit so far.

    Parameters
    ----------
    estimator : regressor, optional
        By default, a tree of depth 3.
    n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    loss : {"linear", "square", "exponential"}, default="linear"
        What is made of a row's error, as a share of the round's largest.
    random_state : int, RandomState or Generator, optional
        Seeds the draws and the members.

    Attributes
    ----------
    estimator_ : regressor
        The unfitted estimator that the members are copies of.
    estimators_ : list of regressors
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each member's weight and mean loss; 0 and 1 for rounds that did not take place.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    feature_importances_ : ndarray of shape (n_features,)
        Only if the members have it.

    See Also
    --------
    HistGradientBoostingRegressor : Boosting that is usually faster and more accurate.

    References
    ----------
    Drucker (1997). "Improving regressors using boosting techniques".

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.ensemble import AdaBoostRegressor
    >>> X = np.linspace(0, 6, 200).reshape(-1, 1)
    >>> y = np.sin(X[:, 0])
    >>> round(AdaBoostRegressor(n_estimators=20, random_state=0).fit(X, y).score(X, y), 1)
    1.0
    """

    _rules: ClassVar[params.Rules] = {**AdaBoost._rules, "loss": params.one_of(*_LOSSES)}
    _tree_class = DecisionTreeRegressor
    _default_depth = 3
    _metric = staticmethod(r2_score)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state

    def _task(self, X: Data, y: Data, in_use: Array) -> Task:
        values = check_values(y, X.shape[0])

        def fit_copy(bootstrap: kernels.Bootstrap, seed: int) -> tuple[Any, FloatArray]:
            member, rows = seeded_clone(self.estimator_, seed), bootstrap.draw(seed)
            member.fit(take_rows(X, rows), values[rows])
            return member, plain_array(member.predict(X), np.float64)

        fit = self._tree_fit(X, values, in_use) if self._has_trees else fit_copy

        def fit_member(weights: FloatArray, seed: int) -> tuple[Any, Array]:
            member, predicted = fit(kernels.Bootstrap(len(values), len(values), weights), seed)
            errors, largest = exact_boosting.scaled_errors(predicted, values, in_use)
            if not np.isfinite(largest):
                raise ValueError(f"{type(member).__name__} predicted NaN or infinity.")
            return member, _LOSSES[self.loss](errors)

        return Task(fit_member, 0.5, neutral_loss=1.0)

    def _tree_fit(self, X: Matrix, values: FloatArray, in_use: Array) -> _Fit:
        data = self._training_set(X, Targets.of_values(values, len(values)), in_use)
        rules = data.rules(self.estimator_)
        # A weight stands for a row's repeats, unless the tree has limits that count rows.
        counts_rows = rules.min_leaf_rows > 1 or rules.min_rows_to_split > 2

        def fit(bootstrap: kernels.Bootstrap, seed: int) -> tuple[Any, FloatArray]:
            if counts_rows:
                rows = bootstrap.draw(seed)
                drawn = self._training_set(data.X[rows], Targets(data.targets.y[rows]))
                (tree,) = drawn.grow(rules, [seed])
            else:
                (tree,) = data.grow(rules, [seed], bootstrap=bootstrap)
            member = self._member_holding(tree, seed, data)
            return member, member._ensemble.sums(X)[:, 0]

        return fit

    def _accept_useless(self, member: Any) -> None:
        self.estimators_.append(member)

    def _member_predictions(self, X: Data) -> FloatArray:
        rows = self._check_rows(X)
        if not self._has_trees:
            return np.column_stack([member.predict(rows) for member in self.estimators_])
        ensemble = self._joined(lambda: (member._ensemble.trees[0] for member in self.estimators_))
        values, starts = ensemble.derived(
            "leaf_values",
            lambda: (
                np.concatenate([tree.leaf_values[:, 0] for tree in ensemble.trees]),
                np.cumsum([0, *(len(tree.leaf_values) for tree in ensemble.trees[:-1])]),
            ),
        )
        predictions: FloatArray = values[ensemble.leaves(rows) + starts]
        return predictions

    def predict(self, X: Data) -> FloatArray:
        """The weighted median of the members' predictions.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return _weighted_medians(self._member_predictions(X), self._member_weights())

    def staged_predict(self, X: Data) -> Iterator[FloatArray]:
        """What ``predict`` would give for X after each round."""
        predictions, member_weights = self._member_predictions(X), self._member_weights()
        for end in range(1, len(member_weights) + 1):
            yield _weighted_medians(predictions[:, :end], member_weights[:end])
