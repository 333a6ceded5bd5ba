"""Boosting on the worst leaves. ``cpp/boosting/robust/terms.hpp`` gives the algorithm."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fastml._base.estimator import fit_method
from fastml._base.params import (
    CLASS_WEIGHT,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    Rules,
    fraction,
    integer,
    real,
)
from fastml._base.random import draw_seed
from fastml._base.sparse import to_dense
from fastml._base.table import check_table, fit_table
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Data, IntArray, Matrix, RandomState
from fastml._base.weights import check_sample_weight, class_weights
from fastml._boosting import Bins, BoostedClassifier, BoostingLoss, Objective, Part
from fastml._core import robust_boosting as kernels
from fastml._threat import THREAT, ThreatModel, with_keywords
from fastml._trees import Tree
from fastml.evasion._boosting._bins import choose_bins
from fastml.evasion._boosting._reach import Reach

_DEFAULT_EPS = 0.1
# Nodes of a wide table try no more columns than this by default.
_MOST_COLUMNS = 200
# The default least Hessian of a leaf, and its limit as a share of the rarest class's own.
_CHILD_WEIGHT, _CHILD_SHARE = 2.0, 0.02


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The estimator's parameters as the kernel takes them."""

    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int
    min_child_weight: float
    l2_regularization: float
    max_features: float
    # The index of the class that the attacker wants, or -1.
    target: int
    seed: int


class RobustBoostingClassifier(BoostedClassifier):
    """Boosted trees that minimise an upper bound of the loss under attack.

    In every tree, each training row counts in the worst leaf that the attacker can move it to. The
    result is an ordinary sum of trees, so `robustness_curve` proves what accuracy is left. Rows
    that stay wrong lose weight, so probabilities are not calibrated.

    Parameters
    ----------
    eps : float, optional
        The largest distance by which a row may change. By default the threat model's budget, or
        0.1 if it has none.
    bounds : (low, high) or dict, optional
        The range of each number. A training row outside it is an error.
    threat : ThreatModel, optional
        What the attacker can do. Under L1 or L2, each column is taken to move by the whole budget,
        and rules across columns are ignored; both make the model more cautious than it need be.
        With a ``target``, rows of that class are not attacked.
    n_estimators : int, default=100
        The number of rounds. Each adds a tree, or one for each class if there are more than two.
    learning_rate : float, default=0.2
        The share of its Newton step that a leaf takes.
    max_leaf_nodes : int, default=64
        The most leaves of a tree.
    min_child_weight : float, optional
        The least sum of Hessians in a leaf. A row has a Hessian of at most a quarter of its weight.
        By default 2, or less if the rows of the rarest class could not fill such a leaf.
    l2_regularization : float, default=2.0
        Added to each leaf's sum of Hessians.
    max_features : float or None, default=None
        The share of the columns that each node tries. By default all, or 200 if there are more.
    max_bins : int, default=127
        Thresholds are chosen between at most this many bins of each column.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows.
    random_state : int, RandomState or Generator, optional
        Seeds the choice of columns, and of the rows by which splits are chosen.
    n_jobs : int or None, default=None
        The most threads to use. By default all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    certified_train_score_ : float
        The weighted share of the training rows that are right even in every tree's worst leaf.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.

    See Also
    --------
    AdversarialTraining : The defence for linear models and networks.
    fastml.ensemble.HistGradientBoostingClassifier : Boosting without an attacker.

    References
    ----------
    Andriushchenko and Hein (2019). "Provably robust boosted decision stumps and trees against
    adversarial attacks".

    Examples
    --------
    The first column separates the classes perfectly, but by less than the attacker can move it. The
    model uses the second, which is right for 90% of the rows whatever the attacker does.

    >>> import numpy as np
    >>> from fastml.evasion import RobustBoostingClassifier, robustness_curve
    >>> y = np.arange(200) % 2
    >>> X = np.column_stack([0.01 * y, np.where(np.arange(200) < 20, 1 - y, y)])
    >>> model = RobustBoostingClassifier(eps=0.1, random_state=0).fit(X, y)
    >>> robustness_curve(model, X, y, budgets=[0.1]).certified_accuracy.tolist()
    [0.9]
    """

    _rules: ClassVar[Rules] = {
        "eps": NON_NEGATIVE | NONE,
        "threat": THREAT,
        "n_estimators": integer(1),
        "learning_rate": real(0.0, 1.0, "(]"),
        "max_leaf_nodes": integer(2, 2**16),
        "min_child_weight": POSITIVE | NONE,
        "l2_regularization": POSITIVE,
        "max_features": fraction() | NONE,
        "max_bins": integer(2, 255),
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        eps: float | None = None,
        bounds: Any = None,
        threat: ThreatModel | None = None,
        n_estimators: int = 100,
        learning_rate: float = 0.2,
        max_leaf_nodes: int = 64,
        min_child_weight: float | None = None,
        l2_regularization: float = 2.0,
        max_features: float | None = None,
        max_bins: int = 127,
        class_weight: Any = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.bounds = bounds
        self.threat = threat
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.min_child_weight = min_child_weight
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
            A frame may hold text, categories, dates and missing cells. Sparse rows are made dense.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 0 is left out.

        Returns
        -------
        self
        """
        rows = fit_table(self, X, sparse=True)
        self.classes_, codes = encode_labels(check_labels(y, rows.shape[0]))
        threat = with_keywords(self.threat, eps=self.eps, bounds=self.bounds)
        budget = _DEFAULT_EPS if threat.budget is None else threat.budget
        reach = Reach.of(threat, budget, X, self._columns)
        part = self._training_part(rows, codes, sample_weight)

        seed, loss = draw_seed(self.random_state), BoostingLoss.of_classes(len(self.classes_))
        width, columns = rows.shape[1], self._columns
        cardinalities = np.zeros(width, np.int32) if columns is None else columns.cardinalities
        sample = part.take(Bins.sample(len(part), seed))
        bins = choose_bins(sample, cardinalities, reach, self.max_bins)
        base_score = loss.base_score(part.targets, part.weights)
        objective = Objective.of(loss, [part], np.repeat(base_score[:, None], len(part), axis=1))
        settings = self._settings(threat, part, seed, objective.hessian_exponent)
        grown = kernels.grow(to_dense(part.X), part.rows, bins, objective, reach, settings)
        self._set_trees((Tree(**fields) for fields in grown), base_score, loss.link)

        is_right = self._labels(objective.scores.T) == self.classes_[part.targets.astype(np.intp)]
        self.certified_train_score_ = float(np.average(is_right, weights=part.weights))
        return self

    def _check_rows(self, X: Data) -> Matrix:
        """Sparse rows may hold NaN, as in the XGBoost and LightGBM pipelines that this joins."""
        return check_table(self, X, sparse=True, any_order=True)

    def _training_part(self, rows: Matrix, codes: IntArray, sample_weight: Data) -> Part:
        """The rows that have some weight, as dense float64."""
        weights = check_sample_weight(sample_weight, len(codes))
        if self.class_weight is not None:
            by_class = class_weights(self.class_weight, self.classes_, codes, weights)[codes]
            weights = check_sample_weight(
                by_class if weights is None else by_class * weights, len(codes)
            )
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            rows, codes, weights = rows[kept], codes[kept], weights[kept]
        dense = np.ascontiguousarray(to_dense(rows), np.float64)
        return Part(dense, np.arange(len(codes)), codes.astype(np.float64), weights)

    def _settings(
        self, threat: ThreatModel, part: Part, seed: int, hessian_exponent: int
    ) -> Settings:
        labels = self.classes_.tolist()
        if threat.target is not None and threat.target not in labels:
            raise ValueError(f"The target {threat.target!r} is not among the classes {labels}.")
        totals = np.bincount(part.targets.astype(np.intp), part.weights)
        rarest = totals[totals > 0].min()
        # At the start, a row's Hessian for a rare class is about that class's share.
        fitting = min(_CHILD_WEIGHT, _CHILD_SHARE * rarest * (rarest / totals.sum()))
        return Settings(
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.max_leaf_nodes,
            min_child_weight=math.ldexp(self.min_child_weight or fitting, -hessian_exponent),
            l2_regularization=math.ldexp(self.l2_regularization, -hessian_exponent),
            max_features=self.max_features or min(1.0, _MOST_COLUMNS / self.n_features_in_),
            target=-1 if threat.target is None else labels.index(threat.target),
            seed=seed,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
