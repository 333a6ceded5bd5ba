"""How much the search over trees proves: beside Veritas, and as a share of the attack's distance.

Veritas bisects the L-infinity radius in ten steps within a time limit, and its ``lower`` is proven.
Both get the same XGBoost model and the same rows, without bounds on the columns, which Veritas's
search does not take. The argument is the number of rows. Times are CPU seconds on one thread,
without either library's conversion of the model.
"""

import sys
import time
from typing import Any

import numpy as np
import veritas
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.datasets import Split, load_split
from fastml import convert
from fastml.evasion import AttackResult, minimal_perturbation

VERITAS_SECONDS = 2.0
NORMS = (np.inf, 2, 1)


def images(classes: tuple[int, int], count: int) -> Split:
    split = load_split("fashion_mnist", dtype=np.uint8, standardise=False)
    parts = []
    for X, y in (split[:2], split[2:]):
        chosen = np.flatnonzero(np.isin(y, classes))[:count]
        parts += [X[chosen].astype(np.float32) / 255, (y[chosen] == classes[1]).astype(int)]
    return Split(*parts)


def table(split: Split, columns: int | None = None) -> Split:
    """At most 20,000 rows, in units of each column's standard deviation."""
    X, rows = split.X_train[:20_000, :columns], split.X_test[:, :columns]
    X, rows = (((part - X.mean(axis=0)) / X.std(axis=0)).astype(np.float32) for part in (X, rows))
    return Split(X, split.y_train[:20_000], rows, split.y_test)


def late_flights() -> Split:
    X_train, y_train, X_test, y_test = load_split("flights", standardise=False)
    return Split(X_train, (y_train > 15).astype(int), X_test, (y_test > 15).astype(int))


def boosted(split: Split, trees: int = 100, depth: int = 6) -> XGBClassifier:
    return XGBClassifier(n_estimators=trees, max_depth=depth).fit(split.X_train, split.y_train)


def ours(name: str, model: Any, rows: np.ndarray, **threat: Any) -> tuple[AttackResult, float]:
    start = time.process_time()
    result = minimal_perturbation(model, rows, random_state=0, **threat)
    seconds = (time.process_time() - start) / len(rows)
    bound, distance = result.lower_bound.mean(), result.distance.mean()
    optimal = np.isclose(result.lower_bound, result.distance, rtol=1e-9, atol=0).mean()
    print(
        f"{name}, norm {threat.get('norm', np.inf)}: {1000 * seconds:.2f} ms a row, mean bound "
        f"{bound:.5f}, {bound / distance:.3f} of the distance {distance:.5f}, {optimal:.1%} optimal"
    )
    return result, seconds


def race(name: str, model: XGBClassifier, rows: np.ndarray) -> None:
    converted = convert(model)
    # The first call loads code.
    minimal_perturbation(converted, rows[:1])
    result, seconds = ours(name, converted, rows)
    trees = veritas.get_addtree(model, silent=True)
    # Veritas needs a radius to start from, and gains from a close one.
    radius, lower = float(result.distance.max()), np.empty(len(rows))
    start = time.process_time()
    for at, label in enumerate(result.original_predictions):
        sides = (trees, None) if label else (None, trees)
        _, lower[at], _ = veritas.VeritasRobustnessSearch(
            rows[at].astype(float), radius, *sides, max_time=VERITAS_SECONDS, silent=True
        ).search()
    theirs = (time.process_time() - start) / len(rows)
    print(
        f"  Veritas: {1000 * theirs:.1f} ms a row ({theirs / seconds:.1f} times ours), mean bound "
        f"{lower.mean():.5f}, above ours on {(lower > result.lower_bound * (1 + 1e-5)).sum()} rows"
    )


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    shoes = images((7, 9), 4000)
    splits = {
        "flights": table(late_flights()),
        "spam": table(load_split("spambase")),
        "shoes": shoes,
        "shirts": images((0, 6), 4000),
    }
    models = {}
    with threadpool_limits(1):
        for name, split in splits.items():
            models[name] = boosted(split)
            race(f"100 trees of depth 6, {name}", models[name], split.X_test[:count])
        narrow = table(load_split("spambase"), 10)
        small = boosted(narrow, 60, 4)
        forest = RandomForestClassifier(100, random_state=0).fit(*images((7, 9), 2000)[:2])
        for norm in NORMS:
            ours("60 trees of depth 4, ten columns", small, narrow.X_test[:200], norm=norm)
            for name, model in (("Boosted", models["shoes"]), ("Forest", forest)):
                ours(f"{name}, shoes", model, shoes.X_test[:count], norm=norm, bounds=(0, 1))


if __name__ == "__main__":
    main()
