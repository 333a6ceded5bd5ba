"""Time and memory of each family at a tenth, once and ten times its usual rows, and on one thread.

No real data set is ten times as large as its workload, so every size is drawn from one seeded
mixture. Name some families to run only those.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.memory import added_megabytes, in_fresh_processes
from fastml.cluster import AgglomerativeClustering, KMeans
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.ensemble import AdaBoostClassifier, RandomForestClassifier, RandomForestRegressor
from fastml.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier
from fastml.naive_bayes import GaussianNB
from fastml.neighbors import KNeighborsClassifier
from fastml.neural_network import MLPClassifier
from fastml.poisoning import TRIMRegressor
from fastml.svm import SVC, SVR, LinearSVC
from fastml.tree import DecisionTreeClassifier

COMPONENTS = 20
MAX_LATENT_COLUMNS = 16
BLOCK_ROWS = 10_000
WARM_UP_ROWS = 500
MAX_RUNS = 5
BUDGET_SECONDS = 1.0


class Family(NamedTuple):
    model: Any
    rows: int
    columns: int
    dtype: type = np.float64
    # Rows to predict after the fit, as a share of the training rows.
    queries: float = 0.0


FAMILIES = {
    "svc": Family(SVC(), 16_000, 16),
    "svr": Family(SVR(), 16_000, 8),
    "knn-low-dim": Family(KNeighborsClassifier(), 46_000, 9, queries=0.25),
    "knn-high-dim": Family(KNeighborsClassifier(), 60_000, 784, np.float32, queries=0.02),
    "kmeans": Family(KMeans(256, max_iter=50, tol=0, random_state=0), 260_000, 8),
    "ward": Family(AgglomerativeClustering(), 16_000, 16),
    "tree": Family(DecisionTreeClassifier(random_state=0), 20_000, 100, np.float32),
    "forest": Family(RandomForestClassifier(20, random_state=0), 30_000, 100),
    "forest-regression": Family(RandomForestRegressor(20, random_state=0), 16_000, 8),
    "adaboost": Family(AdaBoostClassifier(random_state=0), 30_000, 100),
    "logistic": Family(LogisticRegression(), 30_000, 100),
    "linear-svc": Family(LinearSVC(), 30_000, 100),
    "sgd": Family(SGDClassifier(max_iter=5, tol=None, random_state=0), 30_000, 100),
    "ridge": Family(Ridge(), 60_000, 784),
    "lasso": Family(Lasso(0.01), 20_000, 784),
    "lda": Family(LinearDiscriminantAnalysis(), 20_000, 784),
    "naive-bayes": Family(GaussianNB(), 60_000, 784, queries=0.2),
    "pca": Family(PCA(50), 60_000, 784, np.float32),
    "mlp": Family(MLPClassifier((256,), max_iter=1, random_state=0), 60_000, 784, np.float32),
    "trim": Family(TRIMRegressor(random_state=0), 1_000_000, 50),
}


def draw(family: Family, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping clusters near a subspace, with a noisy target that is not linear in them."""
    rng = np.random.default_rng(0)
    latent = min(family.columns, MAX_LATENT_COLUMNS)
    centres = rng.standard_normal((COMPONENTS, latent))
    mixing = rng.standard_normal((latent, family.columns)) / np.sqrt(2 * latent)
    X, y = np.empty((n_rows, family.columns), family.dtype), np.empty(n_rows)
    for start in range(0, n_rows, BLOCK_ROWS):
        size = min(BLOCK_ROWS, n_rows - start)
        hidden = centres[rng.integers(COMPONENTS, size=size)] + rng.standard_normal((size, latent))
        noise = rng.random((size, family.columns), np.float32) - 0.5
        X[start : start + size] = hidden @ mixing + noise
        y[start : start + size] = hidden[:, 0] / 2 + np.sin(hidden[:, 1]) + rng.normal(0, 0.2, size)

    return X, (y > np.median(y)).astype(int) if is_classifier(family.model) else y


def _best_seconds(step: Callable[[], object], runs: list[float]) -> float:
    while not runs or (len(runs) < MAX_RUNS and sum(runs) < BUDGET_SECONDS):
        start = time.perf_counter()
        step()
        runs.append(time.perf_counter() - start)
    return min(runs)


def measure(name: str, factor: float) -> tuple[float, float, float | None]:
    """Seconds, megabytes beyond the input and, at the usual size, seconds on one thread."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    family = FAMILIES[name]
    n_rows = round(family.rows * factor)
    X, y = draw(family, n_rows + round(n_rows * family.queries))
    family.model.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])

    def step() -> None:
        family.model.fit(X[:n_rows], y[:n_rows])
        if family.queries:
            family.model.predict(X[n_rows:])

    start = time.perf_counter()
    megabytes = added_megabytes(step)
    seconds = _best_seconds(step, [time.perf_counter() - start])
    if factor != 1:
        return seconds, megabytes, None
    with threadpool_limits(1):
        return seconds, megabytes, _best_seconds(step, [])


def main() -> None:
    print("| Family | Usual size | Seconds: tenth, usual, tenfold | MB beyond the input |", end="")
    print(" One thread over all |\n|---|---|--:|--:|--:|")
    for name in sys.argv[1:] or FAMILIES:
        measured = in_fresh_processes(measure, [name] * 3, [0.1, 1, 10])
        seconds, megabytes, serial = zip(*measured, strict=True)
        cells = [
            name,
            f"{FAMILIES[name].rows:,} x {FAMILIES[name].columns}",
            ", ".join(f"{each:.3g}" for each in seconds),
            ", ".join(f"{each:.0f}" for each in megabytes),
            f"{serial[1] / seconds[1]:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
