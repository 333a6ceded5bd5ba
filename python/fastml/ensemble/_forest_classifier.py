"""The random forest for classes."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import accuracy_score

from fastml._base import params
from fastml._base.types import Array, Data, FloatArray, RandomState
from fastml._trees import CLASS_CRITERIA, Targets, TreeClassifier
from fastml.ensemble._forest import RandomForest
from fastml.tree import DecisionTreeClassifier


class RandomForestClassifier(TreeClassifier, RandomForest):
    """The mean class shares of many exact trees, each grown on a sample of rows and columns.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are both information gain.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for ``DecisionTreeClassifier``.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many columns each node draws.
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst
        As for ``DecisionTreeClassifier``.
    categorical_features, id_threshold
        As for ``DecisionTreeClassifier``.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, or sees all.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it: by accuracy, or by
        ``oob_score(y, predictions)``.
    n_jobs : int, optional
        The most threads to use. By default, all cores.
    random_state : int, RandomState or Generator, optional
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether ``fit`` keeps the trees that there are, and adds more up to ``n_estimators``.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Multiplies the weights of each class's rows. The last balances each tree's own sample.
    max_samples : int or float, optional
        The rows that each tree draws; a float is a share of the total weight.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
    estimators_samples_ : list of ndarray
    estimator_ : DecisionTreeClassifier
    n_features_in_, n_outputs_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    feature_importances_ : ndarray of shape (n_features,)
    is_categorical_ : ndarray of bool of shape (n_features,), or None
        The columns that ``categorical_features`` chose.
    oob_score_ : float
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        Only with ``oob_score``, like ``oob_score_``.
    classes_ : ndarray of shape (n_classes,), or a list of those for several outputs
    n_classes_ : int, or one per output

    See Also
    --------
    ExtraTreesClassifier : Draws the thresholds at random too.
    HistGradientBoostingClassifier : Often more accurate on large tables.

    References
    ----------
    Breiman (2001). "Random forests".

    Examples
    --------
    Text columns and missing cells need no preparation.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from fastml.ensemble import RandomForestClassifier
    >>> X = pd.DataFrame({"job": ["cook", "nurse", "pilot"] * 8, "age": [25, 60, None, 35] * 6})
    >>> y = np.where(X["job"] == "nurse", "night", "day")
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict(X[:3]).tolist()
    ['day', 'night', 'day']
    """

    _rules: ClassVar[params.Rules] = {
        **RandomForest._rules,
        "criterion": CLASS_CRITERIA,
        "class_weight": (
            params.one_of("balanced", "balanced_subsample")
            | params.instance_of(dict, list)
            | params.NONE
        ),
    }
    _tree_class = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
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
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.id_threshold = id_threshold

    def predict(self, X: Data) -> Array:
        """The class of highest mean share over the trees.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._labels(X)

    def predict_proba(self, X: Data) -> Any:
        """The mean over the trees of the class shares in each row's leaf.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of those for several outputs
        """
        return self._probabilities(X)

    def _weigh(
        self, targets: Targets, weights: FloatArray | None
    ) -> tuple[FloatArray | None, bool]:
        if not isinstance(self.class_weight, str):
            return targets.weigh(self.class_weight, weights), False
        if self.warm_start:
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start, because each fit balances only its own rows. Give a dict of weights.",
                stacklevel=5,
            )
        if self.class_weight == "balanced_subsample" and self.bootstrap:
            return weights, True
        return targets.weigh("balanced", weights, balance_weights=True), False

    def _record_out_of_bag(self, targets: Targets, values: FloatArray) -> None:
        if self.n_outputs_ > 1 and set(self.n_classes_) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "each must have two classes."
            )
        shares = values if self.n_outputs_ == 1 else np.stack(self._per_output(values), axis=2)
        self.oob_decision_function_ = shares
        codes = targets.y - targets.starts[:-1]
        self._score_out_of_bag(accuracy_score, codes, shares.argmax(axis=1))
