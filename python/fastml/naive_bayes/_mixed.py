"""Naive Bayes for frames as they are."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastml._base import caution
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.params import ARRAY_LIKE, NON_NEGATIVE, NONE, Rules
from fastml._base.table import check_table, fit_table
from fastml._base.types import Data, FloatArray, IntArray, Matrix
from fastml.naive_bayes._categorical import add_category_logs, count_categories
from fastml.naive_bayes._classifier import NaiveBayes, check_priors, class_counts, log_of
from fastml.naive_bayes._discrete import Counts, log_shares, widened
from fastml.naive_bayes._normals import Normals


@dataclass(frozen=True)
class _TableSummary:
    counts: Counts
    # None if every column is categorical.
    moments: ClassMoments | None

    def merge(self, other: "_TableSummary") -> "_TableSummary":
        moments = self.moments and other.moments and self.moments.merge(other.moments)
        return _TableSummary(self.counts.merge(other.counts), moments)


def _split(X: FloatArray, sizes: IntArray) -> tuple[FloatArray, FloatArray]:
    """The numeric columns, and the others with their missing cells as one more category."""
    numbers = X.compress(sizes == 0, axis=1) if sizes.any() else X
    return numbers, np.fmin(X.compress(sizes > 0, axis=1), sizes[sizes > 0])


class MixedNB(NaiveBayes):
    """Naive Bayes for a frame of numbers, text, categories, booleans and dates, with missing cells.

    Numbers and dates are normal within a class, and the other columns categorical. A missing cell,
    or a category that training did not show, is left out of its row's evidence. An array is all
    numbers.

    Parameters
    ----------
    alpha : float, default=1.0
        The count added to each category in each class.
    var_smoothing : float, default=1e-9
        The share of each numeric column's own variance that is added to its variance in each class.
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default its share of the training rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_, class_prior_ : ndarray of shape (n_classes,)
        The weight and the probability of each class.
    is_categorical_ : ndarray of shape (n_features,)
        Which columns are modelled as categories.
    theta_, var_ : ndarray of shape (n_classes, n_numeric)
        Means and smoothed variances of the other columns. A class without any value in a column
        gets those of the whole column.
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each categorical column, the logarithm of each category's probability.

    See Also
    --------
    GaussianNB, CategoricalNB : The models of its two kinds of column.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastml.naive_bayes import MixedNB
    >>> X = pd.DataFrame({"sky": ["sun", "sun", "rain", "rain"], "km": [1, 2, 8, 9]})
    >>> model = MixedNB().fit(X, ["walk", "walk", "bus", "bus"])
    >>> model.predict(pd.DataFrame({"sky": ["rain", "fog"], "km": [None, 1.5]})).tolist()
    ['bus', 'walk']
    """

    _rules: ClassVar[Rules] = {
        "alpha": NON_NEGATIVE,
        "var_smoothing": NON_NEGATIVE,
        "priors": ARRAY_LIKE | NONE,
    }

    def __init__(
        self, *, alpha: float = 1.0, var_smoothing: float = 1e-9, priors: Data = None
    ) -> None:
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.priors = priors

    def _check_rows(self, X: Data, *, fitting: bool) -> Matrix:
        return (fit_table if fitting else check_table)(self, X)

    def _sizes(self) -> IntArray:
        """The number of categories in each column; 0 for numbers."""
        if (columns := self.__dict__.get("_columns")) is None:
            return np.zeros(self.n_features_in_, dtype=np.int32)
        return np.where(np.array(columns.kinds) == "boolean", 2, columns.cardinalities)

    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> _TableSummary:
        n_classes, sizes = len(self.classes_), self._sizes()
        numbers, categories = _split(X, sizes)
        tables = tuple(
            count_categories(column, size + 1, y, sample_weight, n_classes)[:, :size]
            for column, size in zip(categories.T, sizes[sizes > 0].tolist(), strict=True)
        )
        counts = Counts(class_counts(y, sample_weight, n_classes), tables)
        if sizes.all():
            return _TableSummary(counts, None)
        moments = ClassMoments.of(numbers, y, sample_weight, n_classes, allow_nan=True)
        return _TableSummary(counts, moments)

    def _solve(self, summary: _TableSummary) -> None:
        self.is_categorical_ = self._sizes() > 0
        self.class_count_ = counts = summary.counts.classes
        if self.priors is None:
            self.class_prior_ = counts / counts.sum()
        else:
            self.class_prior_ = check_priors(self.priors, len(counts), sum_to_one=True)
        self.feature_log_prob_ = [log_shares(table + self.alpha) for table in summary.counts.tables]
        self.theta_ = self.var_ = np.empty((len(counts), 0))
        if (moments := summary.moments) is not None:
            if moments.underflows.any():
                raise ValueError("The variance of a column of X underflows float64. Scale it up.")
            pooled, is_seen = moments.pooled(), moments.weights > 0
            self.theta_ = np.where(is_seen, moments.means, pooled.means)
            self.var_ = np.where(is_seen, moments.variances, pooled.variances)
            self.var_ += self.var_smoothing * pooled.variances

    def _log_prior(self) -> FloatArray:
        return log_of(self.class_prior_)

    def _log_likelihood(self, X: Matrix) -> FloatArray:
        numbers, categories = _split(X, self._sizes())
        total = Normals.of(self.theta_, self.var_).log_density(numbers, skip_missing=True)
        tables = (widened(table, table.shape[1] + 1) for table in self.feature_log_prob_)
        if not add_category_logs(total, categories, tables):
            raise ValueError("A boolean column of X holds a negative number. Pass 0, 1 or NaN.")
        return total

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        smoothing = max(10 * self.var_smoothing, 0.01)
        return caution.larger_penalty("alpha", self.alpha, var_smoothing=smoothing)
