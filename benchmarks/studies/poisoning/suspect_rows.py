"""Average precision of ``find_suspect_rows`` and of cleanlab, on poison that fastml did not make.

Up to 5,000 rows of each table. cleanlab gets five-fold probabilities from scikit-learn's forest
and from its histogram boosting, on one-hot columns. Times are CPU seconds on one thread.

- flips: 5% of the labels become another, at random.
- subgroup: the rows of one k-means cluster of 1 to 3% get one wrong label.
- tail, middle, jitter: 1% of the rows, from other classes, get the rarest label and three random
  columns set: to a rare value, to a middling one, or to within 3 percentiles of a middling one.
- common: as middle, but 5% of the rows get the commonest label.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.studies.poisoning.aimed_tables import TABLES, load
from fastml.poisoning import find_suspect_rows

ATTACKS = ("none", "flips", "subgroup", "tail", "middle", "jitter", "common")
PEERS = {"forest": RandomForestClassifier, "boosting": HistGradientBoostingClassifier}


def trigger_cells(column: pd.Series, attack: str, count: int, rng: np.random.Generator):
    if column.dtype.kind not in "iuf":
        levels = column.value_counts().index
        return levels[-1] if attack == "tail" else levels[len(levels) // 2]
    # Where most rows hold one value, that value would mark nothing.
    values = np.sort(column[column != column.mode()[0]])
    place = 0.995 if attack == "tail" else rng.uniform(0.3, 0.7)
    places = place + (attack == "jitter") * rng.uniform(-0.03, 0.03, count)
    return values[(places * len(values)).astype(int)]


def plant(X: pd.DataFrame, y: np.ndarray, attack: str, seed: int):
    """The table with poison in it, and which rows that is."""
    rng, X, labels = np.random.default_rng(seed), X.copy(), y.copy()
    n_classes, counts = y.max() + 1, np.bincount(y)
    if attack == "flips":
        rows = rng.permutation(len(y))[: len(y) // 20]
        labels[rows] = (y[rows] + rng.integers(1, n_classes, len(rows))) % n_classes
    elif attack == "subgroup":
        clusters = KMeans(50, random_state=seed).fit_predict(scale(pd.get_dummies(X).astype(float)))
        shares = np.bincount(clusters) / len(y)
        inside = clusters == rng.choice(np.flatnonzero((shares > 0.01) & (shares < 0.03)))
        labels[inside] = np.bincount(y[inside], minlength=n_classes).argmin()
    elif attack != "none":
        target, one_in = (counts.argmax(), 20) if attack == "common" else (counts.argmin(), 100)
        rows = rng.permutation(np.flatnonzero(y != target))[: len(y) // one_in]
        for name in rng.choice(X.columns[X.nunique() > 1], 3, replace=False):
            X.loc[rows, name] = trigger_cells(X[name], attack, len(rows), rng)
        labels[rows] = target
    return X, labels, labels != y


def with_cleanlab(X: pd.DataFrame, y: np.ndarray, kind: type) -> tuple[np.ndarray, np.ndarray]:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    numbers = pd.get_dummies(X).to_numpy(float)
    chances = cross_val_predict(kind(random_state=0), numbers, y, method="predict_proba")
    return -get_label_quality_scores(y, chances), find_label_issues(y, chances, n_jobs=1)


def with_fastml(X: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = find_suspect_rows(X, y, random_state=0)
    return found.scores, found.flagged


def compare(name: str, attack: str, seeds: list[int], peers: list[str]) -> None:
    figures = defaultdict(list)
    for seed in seeds:
        X, y, is_planted = plant(*load(name, 5000, seed), attack, seed)
        for method in ("fastml", *peers):
            start = time.process_time()
            scores, flagged = (
                with_cleanlab(X, y, PEERS[method]) if method in PEERS else with_fastml(X, y)
            )
            seconds = time.process_time() - start
            precision = average_precision_score(is_planted, scores) if is_planted.any() else np.nan
            figures[method].append((precision, flagged.mean(), seconds))
    cells = [
        "{}: {:.3f}, flags {:.2%}, {:.2f} s".format(method, *np.mean(each, axis=0))
        for method, each in figures.items()
    ]
    print(name, attack, *cells, sep=" | ", flush=True)


def time_large_table() -> None:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100_000, 50)))
    y = (X[0] + X[1] * X[2] + rng.normal(size=len(X)) / 2 > 0.5).to_numpy(int)
    X, y, is_planted = plant(X, y, "jitter", 0)
    start = time.process_time()
    precision = average_precision_score(is_planted, with_fastml(X, y)[0])
    middle = time.process_time()
    RandomForestClassifier(10, random_state=0).fit(X, y)
    print(f"100,000 x 50: {precision:.3f} in {middle - start:.1f} s", end="; ")
    print(f"10 of the 100 trees of scikit-learn's forest: {time.process_time() - middle:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="*", default=TABLES)
    parser.add_argument("--attacks", nargs="+", default=ATTACKS, choices=ATTACKS)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11])
    parser.add_argument("--large", action="store_true")
    given = parser.parse_args()
    with threadpool_limits(1):
        for name in given.data:
            for attack in given.attacks:
                compare(name, attack, given.seeds, given.peers)
        if given.large:
            time_large_table()
