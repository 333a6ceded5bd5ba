"""Gradient boosting over every threshold, for values."""

from typing import Any, ClassVar

from sklearn.dummy import DummyRegressor

from fastml._base import params
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray, RandomState
from fastml._boosting import BoostedRegressor
from fastml._core.loss import Loss
from fastml.ensemble._gradient_boosting import GradientBoosting
from fastml.ensemble._gradient_steps import StepLoss


class GradientBoostingRegressor(BoostedRegressor, GradientBoosting):
    """Gradient-boosted trees that consider every threshold, for values.

    It takes arrays with missing values, sparse matrices, and frames with text and dates. The model
    is the same on any number of threads.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile"}, default="squared_error"
        "huber" is squared for small errors and absolute for large ones.
    learning_rate : float, default=0.1
        What each tree's values are multiplied by.
    n_estimators : int, default=100
        The most rounds. Each grows one tree.
    subsample : float, default=1.0
        The share of the rows, drawn anew without replacement, that each round learns from.
    criterion : str, default="deprecated"
        Ignored, as in scikit-learn.
    min_samples_split : int or float, default=2
        The fewest rows, or the least share of them, that a node needs to be split.
    min_samples_leaf : int or float, default=1
        The same for a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_depth : int or None, default=3
        The most splits from the root to a leaf.
    min_impurity_decrease : float, default=0.0
        How much of the residuals' variance a split must remove.
    init : estimator or "zero", optional
        What predicts before the first round; by default the mean, median or quantile of y.
        A copy is fitted, on the rows as numbers. Unless its answer is constant, the model is no
        sum of trees, and attacks prove nothing about it.
    random_state : int, RandomState or Generator, optional
        Seeds the validation split, ``subsample``, ``max_features``, and ties between columns.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns each node draws. By default it tries all.
    alpha : float, default=0.9
        The quantile that ``loss="quantile"`` predicts, or the share of errors that "huber" squares.
    verbose : int, default=0
        Whether to show a progress bar, with the training and validation loss.
    max_leaf_nodes : int, optional
        The most leaves of a tree. With it, the leaf that gains most is split first.
    warm_start : bool, default=False
        Whether ``fit`` keeps the trees that the model has, and adds to them.
    validation_fraction : float, default=0.1
        The share of the rows that early stopping holds out.
    n_iter_no_change : int, optional
        Stop when the validation loss is not ``tol`` below that of any of this many rounds before.
    tol : float, default=1e-4
        The least fall of that loss that counts.
    ccp_alpha : float, default=0.0
        The cost of a leaf, by which each tree is pruned.
    categorical_features : array-like of bool, int or str, or "from_dtype", optional
        Columns to treat as categories, whatever they hold. A frame's text and categorical columns
        always are.
    id_threshold : int or None, default=32
        Any other column of more categories than this may hold names or ids. There, a category
        with one row counts as missing, and a split must explain more than chance would.
    n_jobs : int, optional
        The most threads. By default all are used. The model does not depend on it.

    Attributes
    ----------
    n_estimators_ : int
        The rounds that were run.
    n_trees_per_iteration_, max_features_, n_features_in_ : int
    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
        Read-only views of the trees, whose leaves are without the learning rate.
    init_ : estimator or "zero"
    train_score_ : ndarray of shape (n_estimators_,)
        The loss after each round, on the rows that it drew.
    oob_scores_, oob_improvement_ : ndarray of shape (n_estimators_,)
        Only with ``subsample``: the loss on the other rows, and its fall since the round before.
    oob_score_ : float
        The last of ``oob_scores_``.
    feature_importances_ : ndarray of shape (n_features,)
    is_categorical_ : ndarray of bool of shape (n_features,), or None
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the training columns had names.

    See Also
    --------
    GradientBoostingClassifier : The same for classes.
    HistGradientBoostingRegressor : Bins the columns first, which is faster on many rows.

    References
    ----------
    Friedman (2001). "Greedy function approximation: a gradient boosting machine".

    Friedman (2002). "Stochastic gradient boosting".

    Examples
    --------
    >>> from fastml.ensemble import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([[0], [1], [2], [3]], [1, 1, 5, 5])
    >>> model.predict([[0.4], [2.6]]).round(2)
    array([1., 5.])
    """

    _rules: ClassVar[params.Rules] = {
        **GradientBoosting._rules,
        "loss": params.one_of("squared_error", "absolute_error", "huber", "quantile"),
        "init": params.has_methods("fit", "predict") | params.one_of("zero") | params.NONE,
        "alpha": params.real(0.0, 1.0),
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: RandomState = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Data = None,
        id_threshold: int | None = 32,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.criterion = criterion
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_depth = max_depth
        self.min_impurity_decrease = min_impurity_decrease
        self.init = init
        self.random_state = random_state
        self.max_features = max_features
        self.alpha = alpha
        self.verbose = verbose
        self.max_leaf_nodes = max_leaf_nodes
        self.warm_start = warm_start
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features
        self.id_threshold = id_threshold
        self.n_jobs = n_jobs

    def _encode_targets(self, y: Data, n_rows: int, *, reset: bool) -> FloatArray:
        return check_values(y, n_rows)

    def _make_loss(self) -> StepLoss:
        return StepLoss(Loss[self.loss], parameter=self.alpha, alpha=self.alpha)

    def _constant_estimator(self, base_score: FloatArray) -> DummyRegressor:
        share = {"squared_error": None, "quantile": self.alpha}.get(self.loss, 0.5)
        dummy = DummyRegressor(strategy="mean" if share is None else "quantile", quantile=share)
        return dummy.fit([[0] * self.n_features_in_], base_score)

    def apply(self, X: Data) -> FloatArray:
        """The leaf that each row reaches in each tree, as an index into its ``tree_``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators_)
            Whole numbers as floats, as in scikit-learn.
        """
        return self._apply(X)[:, :, 0]
