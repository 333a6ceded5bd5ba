"""The quality of a fitted model, judged the same way for every contender. Higher is better."""

from typing import Any

import numpy as np

from benchmarks.datasets import Split


def accuracy(model: Any, data: Split) -> float:
    return float(np.mean(model.predict(data.X_test) == data.y_test))


def r2(model: Any, data: Split) -> float:
    return float(1 - np.mean((model.predict(data.X_test) - data.y_test) ** 2) / data.y_test.var())


def variance_between_clusters(model: Any, data: Split) -> float:
    clusters = (data.X_train[model.labels_ == label] for label in np.unique(model.labels_))
    within = sum(len(rows) * _total_variance(rows) for rows in clusters)
    return 1 - within / len(data.X_train) / _total_variance(data.X_train)


def variance_kept(model: Any, data: Split) -> float:
    return _total_variance(model.transform(data.X_test)) / _total_variance(data.X_test)


def _total_variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0, dtype=np.float64).sum())
