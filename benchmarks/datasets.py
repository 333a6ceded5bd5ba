"""The real data sets, split and scaled the same way for tests and benchmarks."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_sample_image

DATA_DIR = Path(os.environ.get("FASTML_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def load_split(
    name: str, rows: int | None = None, dtype: type = np.float64, standardise: bool = True
) -> Split:
    """The official split, else a seeded 80/20, cut to the first ``rows`` training rows.

    Columns, and the target of a regression, are standardised by the training rows.
    """
    with np.load(DATA_DIR / f"{name}.npz", allow_pickle=False) as file:
        is_regression = "class_names" not in file
        if "X_train" in file:
            X_train, y_train, X_test, y_test = (file[key] for key in Split._fields)
        else:
            X, y = file["X"], file["y"]
            train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
            X_train, y_train, X_test, y_test = X[train], y[train], X[test], y[test]

    X_train, X_test = (np.array(X, dtype=dtype, order="C") for X in (X_train[:rows], X_test))
    y_train, y_test = (y.astype(float if is_regression else int) for y in (y_train[:rows], y_test))
    if standardise:
        _standardise(X_train, X_test)
        if is_regression:
            _standardise(y_train, y_test)
    return Split(X_train, y_train, X_test, y_test)


def housing_above_median(rows: int) -> Split:
    """California's districts, with whether their houses cost more than the median."""
    X_train, y_train, X_test, y_test = load_split("california_housing", rows)
    median = np.median(y_train)
    return Split(X_train, (y_train > median) * 1, X_test, (y_test > median) * 1)


def pixels(rows: int = 200_000, n_test: int = 50_000) -> Split:
    """The colours of a photograph, many of them equal, with whether each is in its upper half."""
    image = load_sample_image("china.jpg")
    X = image.reshape(-1, 3).astype(float)
    order = np.random.default_rng(0).permutation(len(X))
    train, test = order[:rows], order[rows : rows + n_test]
    return Split(X[train], (train < len(X) // 2) * 1, X[test], (test < len(X) // 2) * 1)


def blue_of_pixels() -> Split:
    """Whether a pixel's blue is above the median, from its red, its green and its half."""
    X_train, y_train, X_test, y_test = pixels()
    median = np.median(X_train[:, 2])
    train, test = np.c_[X_train[:, :2], y_train], np.c_[X_test[:, :2], y_test]
    _standardise(train, test)
    return Split(train, (X_train[:, 2] > median) * 1, test, (X_test[:, 2] > median) * 1)


def poisoned_regression(n_rows: int = 1_000_000, n_test: int = 10_000) -> Split:
    """A noisy plane over 50 columns, with a fifth of the training targets flipped to a bound."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows + n_test, 50))
    y = X @ rng.standard_normal(50) + 0.1 * rng.standard_normal(len(X))
    poison = np.flatnonzero(rng.random(n_rows) < 0.2)
    y[poison] = np.where(y[poison] > np.median(y), y.min(), y.max())
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def _standardise(train: np.ndarray, test: np.ndarray) -> None:
    mean = train.mean(axis=0, dtype=np.float64)
    spread = np.where(np.ptp(train, axis=0) > 0, train.std(axis=0, dtype=np.float64), 1.0)
    for values in (train, test):
        values -= mean
        values /= spread
