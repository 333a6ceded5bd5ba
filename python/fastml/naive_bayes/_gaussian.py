"""Gaussian naive Bayes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastml._base import caution
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.params import ARRAY_LIKE, NON_NEGATIVE, NONE, Rules
from fastml._base.protocols import Pullback
from fastml._base.types import Data, FloatArray, Matrix
from fastml._base.validation import check_features, check_fit_features
from fastml.naive_bayes._classifier import IncrementalNaiveBayes, check_priors, log_of
from fastml.naive_bayes._normals import Normals


@dataclass(frozen=True)
class _GaussianSummary:
    classes: ClassMoments
    # As in scikit-learn, smoothing does not depend on the sizes of the weights.
    unweighted_columns: ClassMoments

    def merge(self, other: "_GaussianSummary") -> "_GaussianSummary":
        columns = self.unweighted_columns.merge(other.unweighted_columns)
        return _GaussianSummary(self.classes.merge(other.classes), columns)


class GaussianNB(IncrementalNaiveBayes):
    """Naive Bayes for numbers, each normally distributed within a class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default its share of the training rows.
    var_smoothing : float, default=1e-9
        The share of the largest variance of any column that is added to every variance.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_, class_prior_ : ndarray of shape (n_classes,)
        The weight and the probability of each class.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        Means and smoothed variances.
    epsilon_ : float
        What was added to the variances.

    See Also
    --------
    MixedNB : Also takes text columns and missing cells.
    fastml.privacy.PrivateGaussianNB : The same with differential privacy.

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[150], [160], [180], [190]], ["short", "short", "tall", "tall"])
    >>> model.theta_.tolist(), model.predict([[175]]).tolist()
    ([[155.0], [185.0]], ['tall'])
    """

    _stored: ClassVar = {"_column_moments": "column_moments"}
    _rules: ClassVar[Rules] = {"priors": ARRAY_LIKE | NONE, "var_smoothing": NON_NEGATIVE}

    def __init__(self, *, priors: Data = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _check_rows(self, X: Data, *, fitting: bool) -> Matrix:
        if fitting:
            # The summary notices NaN, which saves a pass.
            return check_fit_features(self, X, check_finite=False)
        return check_features(self, X)

    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> _GaussianSummary:
        n_classes = len(self.classes_)
        weighted = unweighted = ClassMoments.of(X, y, sample_weight, n_classes, allow_nan=False)
        if sample_weight is not None:
            unweighted = ClassMoments.of(X, y, np.sign(sample_weight), n_classes, allow_nan=False)
        return _GaussianSummary(weighted, unweighted.pooled())

    def _solve(self, summary: _GaussianSummary) -> None:
        classes, self._column_moments = summary.classes, summary.unweighted_columns
        self.epsilon_ = self.var_smoothing * self._column_moments.variances.max()
        self.theta_, self.var_ = classes.means, classes.variances + self.epsilon_
        if not np.isfinite(self.var_).all():
            raise ValueError("A variance overflows float64. Scale X or the weights down.")
        # Smoothing drowns such a column, unless all are such.
        if self.var_.max() < np.finfo(np.float64).tiny and classes.underflows.any():
            raise ValueError("The variances of X underflow float64. Scale X up.")
        self.class_count_ = classes.weights[:, 0].copy()
        if self.priors is None:
            self.class_prior_ = self.class_count_ / self.class_count_.sum()
        else:
            self.class_prior_ = check_priors(self.priors, len(self.classes_), sum_to_one=True)

    def _fitted_summary(self) -> _GaussianSummary:
        weights = np.broadcast_to(self.class_count_[:, None], self.theta_.shape)
        squares = np.maximum(self.var_ - self.epsilon_, 0) * weights
        classes = ClassMoments(weights, self.theta_, squares)
        # A model converted from scikit-learn has the moments of its classes alone.
        return _GaussianSummary(classes, self.__dict__.get("_column_moments") or classes.pooled())

    def _log_prior(self) -> FloatArray:
        return log_of(self.class_prior_)

    def _log_likelihood(self, X: Matrix) -> FloatArray:
        return Normals.of(self.theta_, self.var_).log_density(X)

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        normals = Normals.of(self.theta_, self.var_)
        scores = normals.log_density(X) + self._log_prior()
        return scores, lambda weights: normals.gradient(X, weights)

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return {caution.REGULARISATION: {"var_smoothing": max(10 * self.var_smoothing, 0.01)}}
