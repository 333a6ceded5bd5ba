"""Sums of trees made at random, and estimators that predict by them as boosters do."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastml._trees import Tree, TreeEnsemble


def random_tree(random, width, thresholds, leaf_value):
    """A full tree of depth 3 over three columns."""
    children = np.arange(1, 15, dtype=np.int32).reshape(7, 2)
    return Tree(
        features=random.integers(3, size=7, dtype=np.int32),
        thresholds=random.choice(thresholds, 7),
        children=np.where(children < 7, children, ~(children - 7)),
        missing_left=random.random(7) < 0.5,
        leaf_values=leaf_value((8, width)),
    )


def random_sum(seed, n_scores, *, per_tree=True, size=1.0, thresholds=None, **options):
    random = np.random.default_rng(seed)
    thresholds = np.arange(7) + 0.5 if thresholds is None else thresholds
    trees = tuple(
        random_tree(
            random, 1 if per_tree else n_scores, thresholds, lambda s: size * random.normal(size=s)
        )
        for _ in range(6)
    )
    options.setdefault("base_score", size * random.normal(size=n_scores))
    outputs = np.arange(6, dtype=np.int32) % n_scores if per_tree else None
    return TreeEnsemble(trees, 3, outputs=outputs, **options)


class Booster(BaseEstimator):
    """Applies the link in the precision of the sum, as XGBoost does."""

    n_features_in_ = 3

    def __init__(self, ensemble):
        self.ensemble = ensemble

    def fit(self, X, y):
        return self

    def __sklearn_is_fitted__(self):
        return True

    def _tree_ensemble(self):
        return self.ensemble

    def values(self, X):
        raw = self.ensemble.raw_scores(np.ascontiguousarray(X, float))
        return self.ensemble.apply_link(raw.astype(self.ensemble.sum_dtype))


class BoostedClassifier(ClassifierMixin, Booster):
    @property
    def classes_(self):
        return np.arange(max(2, self.ensemble.n_scores))

    def decision_function(self, X):
        return self.ensemble.margins(np.ascontiguousarray(X, float))

    def predict(self, X):
        values = self.values(X)
        if values.shape[1] > 1:
            return values.argmax(axis=1)
        return (values[:, 0] > (0.5 if self.ensemble.link == "logistic" else 0)).astype(int)


class BoostedRegressor(RegressorMixin, Booster):
    def predict(self, X):
        return self.values(X)[:, 0]
