"""AdaBoost for any number of classes: SAMME (Zhu, Zou, Rosset and Hastie 2009)."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import has_fit_parameter

from fastml._base.refits import seeded_clone
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix, RandomState
from fastml._core import exact_boosting as kernels
from fastml._trees import Targets, Tree, TreeEnsemble
from fastml.ensemble._adaboost import AdaBoost, Round, Task
from fastml.tree import DecisionTreeClassifier


class AdaBoostClassifier(ClassifierMixin, AdaBoost):
    """A weighted vote of classifiers, each fitted with more weight on the rows missed so far.

    Parameters
    ----------
    estimator : classifier, optional
        Its ``fit`` must take ``sample_weight``. By default, a tree with one split.
    n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    random_state : int, RandomState or Generator, optional
        Seeds the members.

    Attributes
    ----------
    estimator_ : classifier
        The unfitted estimator that the members are copies of.
    estimators_ : list of classifiers
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each member's vote and weighted error; 0 and 1 for rounds that did not take place.
    classes_ : ndarray of shape (n_classes,)
    n_classes_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    feature_importances_ : ndarray of shape (n_features,)
        Only if the members have it.

    See Also
    --------
    HistGradientBoostingClassifier : Boosting that is usually faster and more accurate.

    References
    ----------
    Zhu, Zou, Rosset and Hastie (2009). "Multi-class AdaBoost".

    Examples
    --------
    One split cannot pick out the middle of a range, but a vote of several can.

    >>> from fastml.ensemble import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out", "out"]
    >>> AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y).predict(X).tolist()
    ['out', 'out', 'in', 'in', 'out', 'out']
    """

    _tree_class = DecisionTreeClassifier
    _default_depth = 1
    _metric = staticmethod(accuracy_score)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _task(self, X: Data, y: Data, in_use: Array) -> Task:
        labels = check_labels(y, X.shape[0])
        self.classes_, codes = encode_labels(labels, min_classes=1)
        self.n_classes_ = len(self.classes_)
        chance_error = 1 - 1 / self.n_classes_
        if self._has_trees:
            return Task(self._tree_round(X, codes, in_use), chance_error)
        if not has_fit_parameter(self.estimator_, "sample_weight"):
            raise ValueError(
                f"{type(self.estimator_).__name__} doesn't support sample_weight, which boosting "
                "needs. Choose an estimator whose fit takes it."
            )

        def fit_member(weights: FloatArray, seed: int) -> tuple[Any, Array]:
            member = seeded_clone(self.estimator_, seed)
            member.fit(X, labels, sample_weight=weights)
            return member, np.asarray(member.predict(X) != labels)

        return Task(fit_member, chance_error)

    def _tree_round(self, X: Matrix, codes: IntArray, in_use: Array) -> Round:
        data = self._training_set(X, Targets(codes[:, None], (self.classes_,)), in_use)
        rules = data.rules(self.estimator_)
        data.require_room(rules, 1)

        def fit_member(weights: FloatArray, seed: int) -> tuple[Any, Array]:
            weighed = data.targets.weigh(self.estimator_.class_weight, weights)
            (tree,) = data.grow(rules, [seed], weights=weighed)
            leaves = TreeEnsemble((tree,), X.shape[1]).leaves(X)[:, 0]
            wrong = kernels.misses(tree.leaf_values.argmax(axis=1).astype(np.int32), leaves, codes)
            return self._member_holding(tree, seed, data), wrong

        return fit_member

    def _accept_useless(self, member: Any) -> None:
        raise ValueError(
            f"The first {type(member).__name__} is worse than random, or no better, so there is "
            "nothing to boost. Use a stronger estimator, such as a deeper tree."
        )

    def _ballots(self, chosen: IntArray, estimator_weight: float) -> FloatArray:
        """Rows of scores that add up to 0, with ``estimator_weight`` for the chosen class."""
        is_chosen = chosen[:, None] == np.arange(self.n_classes_)
        return np.where(
            is_chosen, estimator_weight, -estimator_weight / max(self.n_classes_ - 1, 1)
        )

    def _voting_trees(self) -> TreeEnsemble:
        def trees() -> Iterator[Tree]:
            for member, estimator_weight in zip(
                self.estimators_, self._member_weights(), strict=True
            ):
                (tree,) = member._ensemble.trees
                yield tree.with_leaf_values(
                    self._ballots(tree.leaf_values.argmax(axis=1), estimator_weight)
                )

        return self._joined(
            trees, divisor=self._member_weights().sum(), settings=self._member_weights().tobytes()
        )

    def _tree_ensemble(self) -> TreeEnsemble | None:
        self._check_fitted()
        return self._voting_trees() if self._has_trees else None

    def _running_votes(self, rows: Data) -> Iterator[FloatArray]:
        """The sum of the ballots after each round, in one array that is updated."""
        votes = np.zeros((rows.shape[0], self.n_classes_))
        for member, estimator_weight in zip(self.estimators_, self._member_weights(), strict=True):
            if self._has_trees:
                chosen = member._ensemble.sums(rows).argmax(axis=1)
            else:
                chosen = self.classes_.searchsorted(member.predict(rows))
            votes += self._ballots(chosen, estimator_weight)
            yield votes

    def _decisions_of(self, votes: FloatArray, total_weight: float) -> FloatArray:
        if self.n_classes_ == 1:
            return np.zeros_like(votes)
        shares = votes / total_weight
        return shares[:, 1] - shares[:, 0] if self.n_classes_ == 2 else shares

    def _labels_of(self, decisions: FloatArray) -> Array:
        chosen = decisions > 0 if decisions.ndim == 1 else decisions.argmax(axis=1)
        return self.classes_.take(chosen)

    def _probabilities_of(self, decisions: FloatArray) -> FloatArray:
        if decisions.ndim == 1:
            decisions = np.column_stack([-decisions, decisions]) / 2
        shares: FloatArray = scipy.special.softmax(decisions / max(self.n_classes_ - 1, 1), axis=1)
        return shares

    def decision_function(self, X: Data) -> FloatArray:
        """The weighted mean of the votes: 1 for a member's class, -1 shared among the others.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            For two classes, the second's score less the first's, of shape (n_samples,).
        """
        rows = self._check_rows(X)
        if self._has_trees:
            votes = self._voting_trees().sums(rows)
        else:
            (votes,) = deque(self._running_votes(rows), maxlen=1)
        return self._decisions_of(votes, self._member_weights().sum())

    def staged_decision_function(self, X: Data) -> Iterator[FloatArray]:
        """What ``decision_function`` would give for X after each round."""
        stages = self._running_votes(self._check_rows(X))
        for votes, total_weight in zip(stages, self._member_weights().cumsum(), strict=True):
            yield self._decisions_of(votes, total_weight)

    def predict(self, X: Data) -> Array:
        """The class that wins the weighted vote.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._labels_of(self.decision_function(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """What ``predict`` would give for X after each round."""
        yield from map(self._labels_of, self.staged_decision_function(X))

    def predict_proba(self, X: Data) -> FloatArray:
        """A softmax of the votes. It ranks rows well, but is not calibrated.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities_of(self.decision_function(X))

    def staged_predict_proba(self, X: Data) -> Iterator[FloatArray]:
        """What ``predict_proba`` would give for X after each round."""
        yield from map(self._probabilities_of, self.staged_decision_function(X))

    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))
