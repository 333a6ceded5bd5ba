"""A fitted booster: a sum of trees, its predictions, and those of each earlier round."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin, RegressorMixin

from fastml._base.estimator import Estimator
from fastml._base.runtime import thread_limit
from fastml._base.table import Columns
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._trees import Link, Tree, TreeEnsemble, check_tree_table


class BoostedTrees(Estimator):
    """An estimator whose rounds each add one tree to each of its scores."""

    _stored: ClassVar = {"_ensemble": "ensemble"}

    _ensemble: TreeEnsemble
    _columns: Columns | None

    def _set_trees(self, trees: Iterable[Tree], base_score: FloatArray, link: Link) -> None:
        """Keep the trees, which come round by round, and within a round score by score."""
        trees = tuple(trees)
        outputs = np.arange(len(trees), dtype=np.int32) % np.int32(len(base_score))
        self._ensemble = TreeEnsemble(
            trees, self.n_features_in_, outputs=outputs, base_score=base_score, link=link
        )

    def _check_rows(self, X: Data) -> Matrix:
        return check_tree_table(self, X)

    def _raw_scores(self, X: Data) -> FloatArray:
        rows = self._check_rows(X)
        with thread_limit(self.__dict__.get("n_jobs")):
            return self._ensemble.raw_scores(rows)

    def _staged_raw_scores(self, X: Data) -> Iterator[FloatArray]:
        rows = self._check_rows(X)
        return self._ensemble.staged_raw_scores(rows, self._ensemble.n_scores)

    def _tree_ensemble(self) -> TreeEnsemble | None:
        self._check_fitted()
        return self._ensemble


class BoostedClassifier(ClassifierMixin, BoostedTrees):
    """A booster of log-odds: one score for two classes, and otherwise one for each."""

    classes_: Array

    def _labels(self, scores: FloatArray) -> Array:
        codes = (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_.take(codes)

    def _probabilities(self, scores: FloatArray) -> FloatArray:
        if scores.shape[1] > 1:
            return self._ensemble.apply_link(scores)
        # One minus a probability near 1 would have no digits left.
        both: FloatArray = scipy.special.expit(np.hstack([-scores, scores]))
        return both

    def predict(self, X: Data) -> Array:
        """The likeliest class of each row.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._labels(self._raw_scores(X))

    def predict_proba(self, X: Data) -> FloatArray:
        """The probability of each class.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._probabilities(self._raw_scores(X))

    def decision_function(self, X: Data) -> FloatArray:
        """The sum of the trees: the second class's log-odds, or a score for each class.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, otherwise (n_samples, n_classes)
        """
        return _squeezed(self._raw_scores(X))

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """``predict`` after each round.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        yield from map(self._labels, self._staged_raw_scores(X))

    def staged_predict_proba(self, X: Data) -> Iterator[FloatArray]:
        """``predict_proba`` after each round.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
        """
        yield from map(self._probabilities, self._staged_raw_scores(X))

    def staged_decision_function(self, X: Data) -> Iterator[FloatArray]:
        """``decision_function`` after each round.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,) for two classes, otherwise (n_samples, n_classes)
        """
        yield from map(_squeezed, self._staged_raw_scores(X))


class BoostedRegressor(RegressorMixin, BoostedTrees):
    """A booster of one value."""

    def _values(self, scores: FloatArray) -> FloatArray:
        return self._ensemble.apply_link(scores)[:, 0]

    def predict(self, X: Data) -> FloatArray:
        """The predicted target of each row.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._values(self._raw_scores(X))

    def staged_predict(self, X: Data) -> Iterator[FloatArray]:
        """``predict`` after each round.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        yield from map(self._values, self._staged_raw_scores(X))


def _squeezed(scores: FloatArray) -> FloatArray:
    return scores[:, 0] if scores.shape[1] == 1 else scores
