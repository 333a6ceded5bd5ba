"""Impurities and best splits by brute force, straight from their definitions."""

import itertools

import numpy as np
from scipy.special import xlogy

CLASS_CRITERIA = ("gini", "entropy")
VALUE_CRITERIA = ("squared_error", "absolute_error", "poisson")


def cost(criterion, y, w):
    """Weight times impurity, averaged over the columns of y."""
    return np.mean([_column_cost(criterion, column, w) for column in y.T])


def _column_cost(criterion, y, w):
    if criterion in CLASS_CRITERIA:
        shares = np.bincount(y, w) / w.sum()
        if criterion == "gini":
            return w.sum() * (1 - shares @ shares)
        return -w.sum() * xlogy(shares, shares).sum() / np.log(2)
    if criterion == "absolute_error":
        return (np.abs(y[:, None] - y) @ w).min()
    mean = w @ y / w.sum()
    if criterion == "poisson":
        return w @ xlogy(y, y / mean) if mean > 0 else np.inf
    return w @ (y - mean) ** 2


def numeric_splits(column):
    """Masks of the left child: each threshold, with missing values on either side."""
    missing = np.isnan(column)
    for value in np.unique(column[~missing]):
        yield column <= value
        if missing.any():
            yield (column <= value) | missing


def set_splits(column):
    filled = np.nan_to_num(column, nan=-1)
    levels = np.unique(filled)
    for size in range(1, len(levels)):
        for subset in itertools.combinations(levels[1:], size):
            yield np.isin(filled, subset)


def least_cost(criterion, splits, y, w, min_rows=1):
    """The lowest total cost of two children; infinite if no split is allowed."""
    costs = [
        cost(criterion, y[left], w[left]) + cost(criterion, y[~left], w[~left])
        for left in splits
        if min(left.sum(), (~left).sum()) >= min_rows
    ]
    return min(costs, default=np.inf)


def scores_from_arrays(arrays, X):
    """What a model's TreeArrays say of each row, by the rules in their docstring."""
    scores = np.zeros((len(X), arrays.scores.shape[1]))
    for row, total in zip(X, scores, strict=True):
        for node in arrays.tree_starts[:-1]:
            while arrays.left[node] >= 0:
                x = row[arrays.features[node]]
                start, end = arrays.category_starts[node : node + 2]
                if end > start:
                    left = arrays.missing_left[node] != (x in arrays.categories[start:end])
                else:
                    left = (
                        arrays.missing_left[node] if np.isnan(x) else x <= arrays.thresholds[node]
                    )
                node = arrays.left[node] if left else arrays.right[node]
            total += arrays.scores[node]
    return scores
