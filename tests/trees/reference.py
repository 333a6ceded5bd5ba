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


def scores_by_walking(ensemble, X):
    """Each row's raw scores, by the rules in the docstrings of Tree and TreeEnsemble."""
    scores = np.zeros((len(X), ensemble.n_scores), ensemble.sum_dtype)
    scores[:] = 0 if ensemble.base_score is None else ensemble.base_score
    for row, total in zip(X.astype(ensemble.row_dtype).astype(float), scores, strict=True):
        for at, tree in enumerate(ensemble.trees):
            node = 0 if len(tree.features) else ~0
            while node >= 0:
                x, missing_left = row[tree.features[node]], tree.missing_left[node]
                if np.isnan(tree.thresholds[node]):
                    start, end = tree.category_starts[node : node + 2]
                    left = missing_left != (x in tree.categories[start:end])
                else:
                    left = missing_left if np.isnan(x) else x <= tree.thresholds[node]
                node = tree.children[node, 0 if left else 1]
            value = tree.leaf_values[~node].astype(ensemble.sum_dtype)
            if ensemble.outputs is None:
                total += value
            else:
                total[ensemble.outputs[at]] += value[0]
    return scores.astype(float) / ensemble.divisor
