"""Gradient boosting over every threshold, for classes."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.dummy import DummyClassifier

from fastml._base import params
from fastml._base.targets import check_labels, encode_labels, index_labels
from fastml._base.types import Array, Data, FloatArray, RandomState
from fastml._boosting import BoostedClassifier
from fastml._core.loss import Loss
from fastml.ensemble._gradient_boosting import GradientBoosting
from fastml.ensemble._gradient_steps import StepLoss


class GradientBoostingClassifier(BoostedClassifier, GradientBoosting):
    """Gradient-boosted trees that consider every threshold, for classes.

    It takes arrays with missing values, sparse matrices, and frames with text and dates. The model
    is the same on any number of threads.

    Parameters
    ----------
    loss : {"log_loss", "exponential"}, default="log_loss"
        "exponential" is AdaBoost's loss, for two classes. Its scores are half the log-odds.
    learning_rate : float, default=0.1
        What each tree's values are multiplied by.
    n_estimators : int, default=100
        The most rounds. Each grows one tree for two classes, and otherwise one for each.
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
        What gives probabilities before the first round; by default the classes' shares.
        A copy is fitted, on the rows as numbers. Unless its answer is constant, the model is no
        sum of trees, and attacks prove nothing about it.
    random_state : int, RandomState or Generator, optional
        Seeds the validation split, ``subsample``, ``max_features``, and ties between columns.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns each node draws. By default it tries all.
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
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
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
    GradientBoostingRegressor : The same for values.
    HistGradientBoostingClassifier : Bins the columns first, which is faster on many rows.

    References
    ----------
    Friedman (2001). "Greedy function approximation: a gradient boosting machine".

    Friedman (2002). "Stochastic gradient boosting".

    Examples
    --------
    >>> from fastml.ensemble import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.4], [2.6]]).tolist()
    ['no', 'yes']
    """

    _rules: ClassVar[params.Rules] = {
        **GradientBoosting._rules,
        "loss": params.one_of("log_loss", "exponential"),
        "init": params.has_methods("fit", "predict_proba") | params.one_of("zero") | params.NONE,
    }

    def __init__(
        self,
        *,
        loss: str = "log_loss",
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
        labels = check_labels(y, n_rows)
        if not reset:
            return index_labels(labels, self.classes_).astype(np.float64)
        self.classes_, codes = encode_labels(labels)
        return codes.astype(np.float64)

    def _check_training_targets(self, targets: FloatArray, weights: FloatArray | None) -> None:
        codes = targets.astype(np.intp)
        if self.n_iter_no_change and np.count_nonzero(np.bincount(codes)) < len(self.classes_):
            raise ValueError(
                "The training data after the early stopping split is missing some classes. Try "
                "another random_state, or a smaller validation_fraction."
            )
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while a "
                "minimum of 2 classes are required."
            )

    def _make_loss(self) -> StepLoss:
        if self.loss == "log_loss":
            return StepLoss.of_classes(len(self.classes_))
        if len(self.classes_) > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem, you have "
                f"n_classes={len(self.classes_)}. Please use loss='log_loss' instead."
            )
        return StepLoss(Loss.exponential)

    def _constant_estimator(self, base_score: FloatArray) -> DummyClassifier:
        shares = self._probabilities(base_score[None])[0]
        X, y = np.zeros((len(shares), self.n_features_in_)), np.arange(float(len(shares)))
        return DummyClassifier(strategy="prior").fit(X, y, sample_weight=shares)

    def _labels(self, scores: FloatArray) -> Array:
        if scores.shape[1] > 1:
            return super()._labels(scores)
        # As in scikit-learn, a tie goes to the second class. Proofs count a tie for either class.
        return self.classes_.take((scores[:, 0] >= 0).view(np.uint8))

    def _probabilities(self, scores: FloatArray) -> FloatArray:
        both_sides = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        return self._ensemble.apply_link(both_sides)

    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def staged_decision_function(self, X: Data) -> Iterator[FloatArray]:
        """The scores after each round.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples, n_trees_per_iteration_)
            One column for two classes, as in scikit-learn.
        """
        yield from self._staged_raw_scores(X)

    def apply(self, X: Data) -> FloatArray:
        """The leaf that each row reaches in each tree, as an index into its ``tree_``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators_, n_trees_per_iteration_)
            Whole numbers as floats, as in scikit-learn.
        """
        return self._apply(X)
