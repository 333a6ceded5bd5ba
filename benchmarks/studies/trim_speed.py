"""TRIM on 1,000,000 x 50 with 20% poison: beside the same iteration in NumPy, and one ridge fit."""

import time
from collections.abc import Callable

import numpy as np
from sklearn.linear_model import Ridge

from fastml.poisoning import TRIMRegressor

ALPHA = 0.1
TOL = 1e-6
RUNS = 3
# Long enough for the idle threads of one pool to stop spinning before the other is timed.
PAUSE = 0.2


def poisoned_rows(n_rows: int = 1_000_000, n_columns: int = 50) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, n_columns))
    y = X @ rng.standard_normal(n_columns) + 0.1 * rng.standard_normal(n_rows)
    is_poison = rng.random(n_rows) < 0.2
    y[is_poison] = np.where(y[is_poison] > np.median(y), y.min(), y.max())
    return X, y, is_poison


def numpy_trim(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, int]:
    """The coefficients, and the number of fits."""
    n_kept = len(y) * 3 // 4
    kept = np.random.default_rng(0).permutation(len(y)) < n_kept
    previous, n_fits = np.inf, 0
    while True:
        rows, targets = X[kept], y[kept]
        mean, y_mean = rows.mean(axis=0), targets.mean()
        gram = rows.T @ rows - n_kept * np.outer(mean, mean) + ALPHA * np.eye(len(mean))
        coef = np.linalg.solve(gram, (targets - y_mean) @ rows)
        n_fits += 1
        losses = (X @ coef + (y_mean - mean @ coef) - y) ** 2
        kept = np.zeros(len(y), dtype=bool)
        kept[np.argpartition(losses, n_kept - 1)[:n_kept]] = True
        loss = losses[kept].sum() + ALPHA * coef @ coef
        if loss >= (1 - TOL) * previous:
            return coef, n_fits
        previous = loss


def best_time(run: Callable[[], object], runs: int = RUNS) -> tuple[float, object]:
    time.sleep(PAUSE)
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


if __name__ == "__main__":
    X, y, is_poison = poisoned_rows()
    textbook = TRIMRegressor(ALPHA, method="textbook", tol=TOL, random_state=0)
    ours, _ = best_time(lambda: textbook.fit(X, y))
    theirs, (coef, n_fits) = best_time(lambda: numpy_trim(X, y))
    print(
        f"textbook: {ours:.3f} s for {textbook.n_iter_ + 1} fits; NumPy: {theirs:.3f} s for "
        f"{n_fits}; lead {theirs / ours:.1f}; coefficients differ by "
        f"{np.abs(coef - textbook.coef_).max():.1e}"
    )
    default, model = best_time(lambda: TRIMRegressor(ALPHA, random_state=0).fit(X, y))
    ridge, _ = best_time(lambda: Ridge(ALPHA).fit(X, y))
    print(
        f"default: {default:.3f} s; scikit-learn's Ridge: {ridge:.3f} s; ratio "
        f"{default / ridge:.1f}; rows misjudged: {(model.inlier_mask_ == is_poison).sum()}"
    )
