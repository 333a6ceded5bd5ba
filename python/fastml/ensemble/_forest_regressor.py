"""The random forest for numbers."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from sklearn.metrics import r2_score

from fastml._base import params
from fastml._base.runtime import thread_limit
from fastml._base.types import Data, FloatArray, RandomState
from fastml._trees import VALUE_CRITERIA, Targets, TreeRegressor
from fastml.ensemble._forest import RandomForest
from fastml.tree import DecisionTreeRegressor


class RandomForestRegressor(TreeRegressor, RandomForest):
    """The mean of many exact regression trees, each grown on a sample of rows and columns.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The error that splits reduce. Under absolute error a leaf predicts its median.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for ``DecisionTreeRegressor``.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        How many columns each node draws.
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst
        As for ``DecisionTreeRegressor``.
    categorical_features, id_threshold
        As for ``DecisionTreeRegressor``.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, or sees all.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it: by R², or by
        ``oob_score(y, predictions)``.
    n_jobs : int, optional
        The most threads to use. By default, all cores.
    random_state : int, RandomState or Generator, optional
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether ``fit`` keeps the trees that there are, and adds more up to ``n_estimators``.
    max_samples : int or float, optional
        The rows that each tree draws; a float is a share of the total weight.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
    estimators_samples_ : list of ndarray
    estimator_ : DecisionTreeRegressor
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    feature_importances_ : ndarray of shape (n_features,)
    is_categorical_ : ndarray of bool of shape (n_features,), or None
        The columns that ``categorical_features`` chose.
    oob_score_ : float
    oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
        Only with ``oob_score``, like ``oob_score_``.

    See Also
    --------
    ExtraTreesRegressor : Draws the thresholds at random too.
    HistGradientBoostingRegressor : Often more accurate on large tables.

    References
    ----------
    Breiman (2001). "Random forests".

    Examples
    --------
    Only the first column matters, and the forest finds that out.

    >>> import numpy as np
    >>> from fastml.ensemble import RandomForestRegressor
    >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    >>> model = RandomForestRegressor(30, random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.feature_importances_.round(1).tolist()
    [1.0, 0.0, 0.0]
    """

    _rules: ClassVar[params.Rules] = {**RandomForest._rules, "criterion": VALUE_CRITERIA}
    _tree_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
        id_threshold: int | None = 32,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.id_threshold = id_threshold

    def predict(self, X: Data) -> FloatArray:
        """The mean over the trees of the value of each row's leaf.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._predictions_of(self._mean_values(X))

    def predict_quantiles(self, X: Data, quantiles: Data = (0.05, 0.5, 0.95)) -> FloatArray:
        """Quantiles of the target for each row, as in Meinshausen's quantile regression forests.

        Each tree spreads one vote over the training targets in the row's leaf. A quantile is the
        least target with at least that share of all votes at or below it. Intervals are better
        calibrated with ``min_samples_leaf`` of 5 or more.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        quantiles : float or array-like of shape (n_quantiles,), default=(0.05, 0.5, 0.95)
            Each from 0 to 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles[, n_outputs])
            A single float leaves out the axis of quantiles.
        """
        X = self._check_rows(X)
        levels = np.asarray(quantiles, np.float64)
        if levels.ndim > 1 or levels.size == 0 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be one or more numbers from 0 to 1, not {quantiles}.")
        if self._ensemble.derived("lacks_targets", self._lacks_targets):
            raise ValueError(
                "These trees were grown by another model, which did not keep the targets of their "
                "leaves. Fit the forest again to predict quantiles."
            )
        with thread_limit(self.n_jobs):
            values = self._predictions_of(self._ensemble.quantiles(X, levels.flatten()))
        return values[:, 0] if levels.ndim == 0 else values

    def _lacks_targets(self) -> bool:
        return any(
            tree.targets is None and tree.leaf_impurities is not None and tree.leaf_impurities.any()
            for tree in self._ensemble.trees
        )

    def _record_out_of_bag(self, targets: Targets, values: FloatArray) -> None:
        self.oob_prediction_ = self._predictions_of(values)
        self._score_out_of_bag(r2_score, targets.y, self.oob_prediction_)
