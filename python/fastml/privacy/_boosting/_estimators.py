"""Gradient boosting with differential privacy (Maddock et al. 2022; Peinemann et al. 2024)."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base.estimator import fit_method
from fastml._base.params import ARRAY_LIKE, NONE, Rules, instance_of, integer, real
from fastml._base.targets import check_labels, check_values, index_labels
from fastml._base.types import Data, RandomState
from fastml._boosting import BoostedClassifier, BoostedRegressor
from fastml._trees import Tree, TreeEnsemble
from fastml.privacy._boosting._leaves import ClassLeaves, NoisyLeaves, ValueLeaves
from fastml.privacy._boosting._splits import RandomSplits
from fastml.privacy._boosting._table import DeclaredTable
from fastml.privacy._box import Box
from fastml.privacy._mechanism import Budget, PrivateEstimator, check_classes

# The shares of the budget for the base score and for the columns' histograms.
_BASE_SHARE, _HISTOGRAM_SHARE = 0.02, 0.08
_MAX_DEPTH = 12


class _PrivateBooster(PrivateEstimator):
    _rules: ClassVar[Rules] = {
        **PrivateEstimator._rules,
        "levels": instance_of(Mapping) | NONE,
        "n_estimators": integer(1),
        "max_depth": integer(1, _MAX_DEPTH),
        "learning_rate": real(0.0, 1.0, "(]"),
    }

    bounds: Any
    levels: Mapping[Any, Any] | None
    n_estimators: int
    max_depth: int
    learning_rate: float

    def _boost(
        self, table: DeclaredTable, targets: NoisyLeaves, budget: Budget, unit: float = 1.0
    ) -> Iterator[Tree]:
        """Each round's trees, which share their splits. Leaves are in multiples of ``unit``."""
        splits = RandomSplits.release(table, budget, _HISTOGRAM_SHARE)
        share = (1 - _BASE_SHARE - _HISTOGRAM_SHARE) / self.n_estimators
        scores = np.tile(targets.base_score, (table.rows.shape[0], 1))
        for tree in splits.trees(self.n_estimators, self.max_depth, budget.public_random()):
            leaves = TreeEnsemble((tree,), table.rows.shape[1]).leaves(table.rows)[:, 0]
            steps = self.learning_rate * targets.steps(scores, leaves, len(tree.leaf_values), share)
            scores += steps[leaves]
            yield from (tree.with_leaf_values(unit * column[:, None]) for column in steps.T)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class PrivateBoostingClassifier(BoostedClassifier, _PrivateBooster):
    """Boosted trees with (epsilon, delta)-differential privacy for each row.

    Noise in the fit hides each row: the model would be about as likely to come out the same without
    it. That limits what any attack can learn of one person.

    Splits are drawn at random, and each leaf takes a Newton step from noisy sums over its rows.

    Parameters
    ----------
    epsilon : float, default=1.0
        The privacy budget of one fit. Less is more private.
    delta : float, default=1e-6
        The chance that the bound fails. Keep it well below one over the number of rows.
    bounds : (low, high) or dict
        Required for the columns of numbers: numbers, one per such column, or a pair for each one's
        name. They must not come from the data. Values outside them count as the nearer bound.
    levels : dict, optional
        Required for the columns of text: from a column's name or position to its possible
        categories, which must not come from the data. Any other category counts as missing.
    classes : array-like
        Required: every possible label.
    n_estimators : int, default=200
        The number of rounds. They share the budget equally.
    max_depth : int, default=5
        The depth of the trees, at most 12.
    learning_rate : float, default=0.5
        The share of each Newton step that is taken. Steps also shrink as the noise grows.
    random_state : int, RandomState or Generator, optional
        For tests only, since the seed gives the noise away. By default the operating system seeds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted ``classes``.
    epsilon_spent_, delta_spent_ : float
        The guarantee of this fit.
    noise_multiplier_ : float
        That of the one Gaussian release to which the whole fit is equivalent.

    See Also
    --------
    PrivateBoostingRegressor : The same for a number.
    PrivateLogisticRegression : A linear model, which needs fewer rows.

    References
    ----------
    Maddock et al. (2022). "Federated boosted decision trees with differential privacy".

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.privacy import PrivateBoostingClassifier
    >>> X = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    >>> y = np.hypot(*X.T) < 0.8
    >>> model = PrivateBoostingClassifier(epsilon=1, bounds=(-1, 1), classes=[False, True])
    >>> model.fit(X, y).predict([[0, 0], [0.9, 0.9]])
    array([ True, False])
    """

    _rules: ClassVar[Rules] = {**_PrivateBooster._rules, "classes": ARRAY_LIKE | NONE}

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Any = None,
        levels: Mapping[Any, Any] | None = None,
        classes: Data = None,
        n_estimators: int = 200,
        max_depth: int = 5,
        learning_rate: float = 0.5,
        random_state: RandomState = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.levels = levels
        self.classes = classes
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Spend the budget on a fit.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows. Cells may be missing.
        y : array-like of shape (n_samples,)
            Their labels, all among ``classes``.

        Returns
        -------
        self
        """
        table = DeclaredTable.fit(self, X, self.bounds, self.levels)
        self.classes_ = check_classes(self.classes, type(self).__name__)
        codes = index_labels(check_labels(y, table.rows.shape[0]), self.classes_)
        budget = self._open_budget(self._noise_source())
        targets = ClassLeaves(codes, len(self.classes_), budget, _BASE_SHARE)
        self._set_trees(self._boost(table, targets, budget), targets.base_score, targets.loss.link)
        return self


class PrivateBoostingRegressor(BoostedRegressor, _PrivateBooster):
    """Boosted trees for a number, with (epsilon, delta)-differential privacy for each row.

    Noise in the fit hides each row: the model would be about as likely to come out the same without
    it. That limits what any attack can learn of one person.

    Splits are drawn at random, and each leaf takes a step from its noisy sum of clipped residuals.

    Parameters
    ----------
    epsilon, delta, bounds, levels
        As in ``PrivateBoostingClassifier``.
    y_bounds : (low, high)
        Required: public limits of the target. Training targets are clipped to them; predictions
        are not.
    n_estimators, max_depth, learning_rate, random_state
        As in ``PrivateBoostingClassifier``.

    Attributes
    ----------
    epsilon_spent_, delta_spent_ : float
        The guarantee of this fit.
    noise_multiplier_ : float
        That of the one Gaussian release to which the whole fit is equivalent.

    See Also
    --------
    PrivateBoostingClassifier : The same for classes.
    PrivateRidge : A linear model, which needs fewer rows.

    References
    ----------
    Maddock et al. (2022). "Federated boosted decision trees with differential privacy".

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.privacy import PrivateBoostingRegressor
    >>> X = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    >>> y = np.abs(X[:, 0])
    >>> model = PrivateBoostingRegressor(epsilon=1, bounds=(-1, 1), y_bounds=(0, 1))
    >>> model.fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Any = None,
        levels: Mapping[Any, Any] | None = None,
        y_bounds: Any = None,
        n_estimators: int = 200,
        max_depth: int = 5,
        learning_rate: float = 0.5,
        random_state: RandomState = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.levels = levels
        self.y_bounds = y_bounds
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.random_state = random_state

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Spend the budget on a fit.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            The rows. Cells may be missing.
        y : array-like of shape (n_samples,)
            Their targets.

        Returns
        -------
        self
        """
        table = DeclaredTable.fit(self, X, self.bounds, self.levels)
        y_box = Box.of(self.y_bounds, 1, self, "y_bounds")
        values = y_box.to_unit(check_values(y, table.rows.shape[0])[:, None])
        budget = self._open_budget(self._noise_source())
        targets = ValueLeaves(values, budget, _BASE_SHARE)
        trees = self._boost(table, targets, budget, y_box.half.item())
        self._set_trees(trees, y_box.middle + y_box.half * targets.base_score, "identity")
        return self
