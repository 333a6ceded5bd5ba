"""Gradient boosting on histograms, for values."""

from collections.abc import Callable, Collection, Sequence
from typing import ClassVar

from fastml._base import params
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray, RandomState
from fastml._boosting import BoostedRegressor, BoostingLoss, HistogramBooster
from fastml._core.loss import Loss


class HistGradientBoostingRegressor(BoostedRegressor, HistogramBooster):
    """Gradient-boosted trees on binned columns, for values.

    It takes arrays with missing values, sparse matrices, and frames with text and dates. The model
    is the same on any number of threads.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "gamma", "poisson", "quantile"}, \
            default="squared_error"
        With "gamma", for positive targets, and "poisson", for counts, the trees add up to the
        logarithm of the prediction.
    quantile : float, optional
        The quantile that ``loss="quantile"`` predicts, between 0 and 1.
    learning_rate : float, default=0.1
        What each tree's values are multiplied by.
    max_iter : int, default=100
        The most rounds. Each grows one tree.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree. The leaf that gains most is split first.
    max_depth : int, optional
        The most splits from the root to a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0.0
        A penalty on the squares of the leaves' values.
    max_features : float, default=1.0
        The share of the columns, drawn anew, that each node may split on.
    max_bins : int, default=255
        The most bins of a numeric column, from 2 to 255. Missing values have one more. A
        categorical column may have any number of categories.
    categorical_features : array-like of bool, int or str, "from_dtype" or None, \
            default="from_dtype"
        Columns to treat as categories, whatever they hold. A frame's text and categorical columns
        always are. A category that training did not see counts as missing.
    monotonic_cst : array-like of shape (n_features,) or dict, optional
        For each column, or by name: 1 if the prediction may only rise with it, -1 if it may only
        fall, and otherwise 0.
    interaction_cst : {"pairwise", "no_interactions"} or list of collections of int, optional
        Sets of columns, such that all splits on the way to a leaf use one set. The columns that no
        set names make one more.
    warm_start : bool, default=False
        Whether ``fit`` keeps the trees that the model has, and adds to them.
    early_stopping : "auto" or bool, default="auto"
        Whether to stop when the score stalls. "auto" does so above 10,000 rows, or with ``X_val``.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer, or for None the model's ``score``.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows that early stopping holds out. With None it watches the
        training rows.
    n_iter_no_change : int, default=10
        Stop after this many rounds none of which beats the round before them by ``tol``.
    tol : float, default=1e-7
        The least rise of the score that counts.
    verbose : int, default=0
        Whether to show a progress bar, with the score that early stopping watches.
    random_state : int, RandomState or Generator, optional
        Seeds the validation split, ``subsample``, ``max_features``, and the sample from which the
        bins of over 200,000 rows are chosen.
    subsample : float, default=1.0
        The chance of each training row to take part in a round.
    n_jobs : int, optional
        The most threads. By default all are used. The model does not depend on it.

    Attributes
    ----------
    n_iter_ : int
        The rounds that were run.
    n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        The score before the first round and after each. Empty without early stopping.
    is_categorical_ : ndarray of shape (n_features,) or None
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the gain of all splits.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the training columns had names.

    See Also
    --------
    HistGradientBoostingClassifier : The same for classes.
    RandomForestRegressor : Independent trees that consider every threshold.

    References
    ----------
    Friedman (2001). "Greedy function approximation: a gradient boosting machine".

    Ke et al. (2017). "LightGBM: a highly efficient gradient boosting decision tree".

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.ensemble import HistGradientBoostingRegressor
    >>> X = np.arange(200.0).reshape(-1, 1)
    >>> model = HistGradientBoostingRegressor().fit(X, 10.0 * (X[:, 0] >= 100))
    >>> model.predict([[20], [180]]).round(2)
    array([ 0., 10.])
    """

    _rules: ClassVar[params.Rules] = {
        **HistogramBooster._rules,
        "loss": params.one_of("squared_error", "absolute_error", "gamma", "poisson", "quantile"),
        "quantile": params.real(0.0, 1.0, "[]") | params.NONE,
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Data = "from_dtype",
        monotonic_cst: Data = None,
        interaction_cst: str | Sequence[Collection[int]] | None = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomState = None,
        subsample: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.subsample = subsample
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        super()._check_params()
        if self.loss == "quantile":
            params.real(0.0, 1.0).check("quantile", self.quantile, type(self).__name__)

    def _encode_targets(self, y: Data, n_rows: int, *, reset: bool) -> FloatArray:
        return check_values(y, n_rows)

    def _make_loss(self) -> BoostingLoss:
        return BoostingLoss(Loss[self.loss], self.quantile or 0.0)
