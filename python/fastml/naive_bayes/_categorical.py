"""Categorical naive Bayes."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from fastml._base.memory import require_memory
from fastml._base.params import ARRAY_LIKE, NON_NEGATIVE, NONE, Rules, integer
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._base.validation import check_features, check_fit_features, plain_array
from fastml._core import bayes
from fastml.naive_bayes._classifier import class_counts
from fastml.naive_bayes._discrete import (
    Counts,
    DiscreteNaiveBayes,
    log_shares,
    require_non_negative,
    widened,
)


def count_categories(
    column: Array, size: int, codes: Array, weights: FloatArray | None, n_classes: int
) -> FloatArray:
    """The weight of each class (row) in each of a column's ``size`` categories."""
    cells = column.astype(np.intp) * n_classes + codes
    return class_counts(cells, weights, size * n_classes).reshape(size, n_classes).T.copy()


def add_category_logs(total: FloatArray, X: FloatArray, tables: Iterable[FloatArray]) -> bool:
    """Add each row's log-probability under each class. False if a category is not in its table."""
    return bayes.add_category_logs(
        X, tuple(plain_array(each, np.float64) for each in tables), total
    )


def _require_room(sizes: Array, n_classes: int) -> None:
    # The counts, their logarithms and one working copy.
    n_bytes = 3 * 8.0 * n_classes * sizes.sum(dtype=np.float64)
    require_memory(n_bytes, "Counting the categories", "Number each column's categories from 0.")


class CategoricalNB(DiscreteNaiveBayes):
    """Naive Bayes for columns of categories, each numbered from 0.

    Parameters
    ----------
    alpha : float, default=1.0
        The count added to each category in each class.
    force_alpha : bool, default=True
        If False, raise ``alpha`` to at least 1e-10.
    fit_prior : bool, default=True
        Learn the probabilities of the classes. If False they are equal.
    class_prior : array-like of shape (n_classes,), optional
        The probabilities of the classes, if known.
    min_categories : int or array-like of shape (n_features,), optional
        Make room for this many categories, even if training shows fewer.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The weight of each class, and the logarithm of its probability.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each column, the weight of each category and the logarithm of its probability.
    n_categories_ : ndarray of shape (n_features,)
        The number of categories in each column.

    See Also
    --------
    MixedNB : Takes categories as text, and numbers beside them.

    Examples
    --------
    The column is the weather: 0 for sun, 1 for cloud and 2 for rain.

    >>> from fastml.naive_bayes import CategoricalNB
    >>> model = CategoricalNB().fit([[0], [0], [1], [1], [2], [2]], ["walk"] * 3 + ["bus"] * 3)
    >>> model.classes_.tolist(), model.predict_proba([[2]]).round(2).tolist()
    (['bus', 'walk'], [[0.75, 0.25]])
    """

    _rules: ClassVar[Rules] = {
        **DiscreteNaiveBayes._rules,
        "alpha": NON_NEGATIVE,
        "min_categories": integer(1) | ARRAY_LIKE | NONE,
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
        min_categories: Data = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.min_categories = min_categories

    def _check_rows(self, X: Data, *, fitting: bool) -> Matrix:
        return (check_fit_features if fitting else check_features)(self, X)

    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> Counts:
        require_non_negative(X, self)
        n_classes, sizes = len(self.classes_), np.floor(X.max(axis=0, initial=0), dtype=float) + 1
        _require_room(sizes, n_classes)
        tables = tuple(
            count_categories(column, int(size), y, sample_weight, n_classes)
            for column, size in zip(X.T, sizes, strict=True)
        )
        return Counts(class_counts(y, sample_weight, n_classes), tables)

    def _least_sizes(self) -> Array:
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu":
            raise ValueError(f"'min_categories' should have integral type. Got {least.dtype}.")
        if least.shape not in [(), (1,), (self.n_features_in_,)]:
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},) when an array-like "
                f"is provided. Got {least.shape} instead."
            )
        return least.astype(np.int64)

    def _solve(self, summary: Counts) -> None:
        self._solve_priors(summary.classes)
        seen = [table.shape[1] for table in summary.tables]
        self.n_categories_ = np.maximum(seen, self._least_sizes())
        _require_room(self.n_categories_, len(self.classes_))
        self.category_count_ = list(map(widened, summary.tables, self.n_categories_))
        alpha = self._check_alpha()
        self.feature_log_prob_ = [log_shares(table + alpha) for table in self.category_count_]

    def _fitted_summary(self) -> Counts:
        return Counts(self.class_count_, tuple(self.category_count_))

    def _log_likelihood(self, X: Matrix) -> FloatArray:
        total = np.zeros((len(X), len(self.classes_)))
        if not add_category_logs(total, X, self.feature_log_prob_):
            require_non_negative(X, self)
            row, column = np.argwhere(self.n_categories_ <= X)[0]
            raise ValueError(
                f"Column {column} of X holds category {X[row, column]:g}, but the model knows 0 to "
                f"{self.n_categories_[column] - 1}. Set min_categories, or use MixedNB."
            )
        return total

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.positive_only = True
        return tags
