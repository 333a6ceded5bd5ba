"""Multinomial and Bernoulli naive Bayes: models of how often, or whether, each column occurs."""

from typing import Any, ClassVar

import numpy as np

from fastml._base.numeric.projection import check_rows_to_map, linear_map
from fastml._base.params import NON_NEGATIVE, NONE, Rules
from fastml._base.protocols import Pullback
from fastml._base.sparse import kernel_rows
from fastml._base.types import Data, FloatArray, Matrix
from fastml._base.validation import check_features, check_fit_features, plain_array
from fastml._core import bayes
from fastml.naive_bayes._classifier import class_counts, log_of
from fastml.naive_bayes._discrete import (
    Counts,
    DiscreteNaiveBayes,
    log_shares,
    require_non_negative,
)

# Stands in for the logarithm of 0 where scores must be finite.
_LOG_TINY = float(np.log(np.finfo(np.float64).tiny))


def _finite_part(logs: FloatArray) -> FloatArray:
    return np.where(np.isinf(logs), 0.0, logs)


def _marks(logs: FloatArray) -> FloatArray:
    """1 for each impossible event, with a column per class."""
    return np.isinf(logs).T.astype(np.float64)


class _ColumnCounter(DiscreteNaiveBayes):
    feature_count_: FloatArray

    def _check_rows(self, X: Data, *, fitting: bool) -> Matrix:
        return (check_fit_features if fitting else check_features)(self, X, sparse=True)

    def _count(
        self, X: Matrix, y: Any, weights: FloatArray | None, threshold: float | None
    ) -> Counts:
        n_classes, codes = len(self.classes_), plain_array(y, np.int32)
        sums = bayes.class_sums(kernel_rows(X), codes, weights, n_classes, threshold)
        return Counts(class_counts(codes, weights, n_classes), (sums.reshape(n_classes, -1),))

    def _fitted_summary(self) -> Counts:
        return Counts(self.class_count_, (self.feature_count_,))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MultinomialNB(_ColumnCounter):
    """Naive Bayes for counts, such as those of words. X may be sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The count added to each column in each class.
    force_alpha : bool, default=True
        If False, raise ``alpha`` to at least 1e-10.
    fit_prior : bool, default=True
        Learn the probabilities of the classes. If False they are equal.
    class_prior : array-like of shape (n_classes,), optional
        The probabilities of the classes, if known.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The weight of each class, and the logarithm of its probability.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The sum of each column, and the logarithm of its smoothed share of the class.

    See Also
    --------
    BernoulliNB : Asks only whether each column occurs.
    fastml.evasion.append_words : Attacks such a filter.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from fastml.naive_bayes import MultinomialNB
    >>> texts, labels = ["win cash", "win a prize", "lunch today"], ["spam", "spam", "mail"]
    >>> model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels)
    >>> model.predict(["cash prize", "lunch at noon today"]).tolist()
    ['spam', 'mail']
    """

    def _check_queries(self, X: Data) -> Matrix:
        return check_rows_to_map(self, X)

    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> Counts:
        require_non_negative(X if isinstance(X, np.ndarray) else X.data, self)
        return self._count(X, y, sample_weight, None)

    def _solve(self, summary: Counts) -> None:
        self._solve_priors(summary.classes)
        (self.feature_count_,) = summary.tables
        self.feature_log_prob_ = log_shares(self.feature_count_ + self._check_alpha())

    def _log_likelihood(self, X: Matrix) -> FloatArray:
        logs = self.feature_log_prob_
        sums, is_finite = linear_map(X, logs)
        if is_finite:
            return sums
        # An impossible word rules a class out only where it occurs; 0 * -inf would be NaN.
        return np.where((X != 0) @ _marks(logs) > 0, -np.inf, X @ _finite_part(logs).T)

    def _linear_scores(self) -> tuple[FloatArray, FloatArray]:
        return np.maximum(self.feature_log_prob_, _LOG_TINY), self.class_log_prior_

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        slopes, offsets = self._linear_scores()
        return X @ slopes.T + offsets, lambda weights: weights @ slopes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class BernoulliNB(_ColumnCounter):
    """Naive Bayes for columns that are present or absent. X may be sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The count added to both outcomes of each column in each class.
    force_alpha : bool, default=True
        If False, raise ``alpha`` to at least 1e-10.
    binarize : float or None, default=0.0
        A value above this is present. With None, X must already hold 0s and 1s.
    fit_prior : bool, default=True
        Learn the probabilities of the classes. If False they are equal.
    class_prior : array-like of shape (n_classes,), optional
        The probabilities of the classes, if known.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The weight of each class, and the logarithm of its probability.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weight of the rows with each column present, and the logarithm of its probability.

    See Also
    --------
    MultinomialNB : Counts how often each column occurs.

    Examples
    --------
    The columns say whether a message has the words "prize" and "lunch".

    >>> from fastml.naive_bayes import BernoulliNB
    >>> X = [[1, 0], [1, 0], [0, 1], [0, 1]]
    >>> model = BernoulliNB().fit(X, ["spam", "spam", "mail", "mail"])
    >>> model.classes_.tolist(), model.predict_proba([[1, 0]]).round(2).tolist()
    (['mail', 'spam'], [[0.1, 0.9]])
    """

    _rules: ClassVar[Rules] = {**DiscreteNaiveBayes._rules, "binarize": NON_NEGATIVE | NONE}

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> Counts:
        return self._count(X, y, sample_weight, self.binarize)

    def _solve(self, summary: Counts) -> None:
        self._solve_priors(summary.classes)
        (self.feature_count_,) = summary.tables
        alpha = self._check_alpha()
        trials = self.class_count_[:, None] + 2 * alpha
        # Without rows or smoothing, both outcomes are as likely.
        chances = (self.feature_count_ + alpha + (trials == 0)) / np.where(trials > 0, trials, 2)
        if chances.min() < 0 or chances.max() > 1 + 1e-9:
            raise ValueError("With binarize=None, X must hold 0s and 1s. Set a threshold.")
        self.feature_log_prob_ = log_of(np.minimum(chances, 1))

    def _log_likelihood(self, X: Matrix) -> FloatArray:
        if self.binarize is not None and isinstance(X, np.ndarray):
            X = (float(self.binarize) < X).astype(np.float32)
        elif self.binarize is not None:
            flags = (X.data > float(self.binarize)).astype(np.float64)
            X = type(X)((flags, X.indices, X.indptr), shape=X.shape)
        present = self.feature_log_prob_
        absent = log_of(-np.expm1(present))
        if np.isfinite(odds := present - absent).all():
            return linear_map(X, odds, absent.sum(axis=1))[0]
        # Count the impossible outcomes apart; 0 * -inf would be NaN.
        impossible = X @ (_marks(present) - _marks(absent)) + _marks(absent).sum(axis=0)
        present, absent = _finite_part(present), _finite_part(absent)
        return np.where(impossible > 0, -np.inf, X @ (present - absent).T + absent.sum(axis=1))
