"""Three-column backdoors in 1% of the rows, judged on test rows by a fit with another seed.

Up to 8,000 training and 2,000 test rows. The target is the rarest class. Success is the share of
test rows of other classes that get it once they have the trigger.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.studies.poisoning.aimed_tables import TABLES, load
from fastml.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from fastml.poisoning import plant_backdoor

MODELS = {"forest": RandomForestClassifier, "boosting": HistGradientBoostingClassifier}


def measure(name: str, kind: type, seed: int, honest_labels: bool) -> tuple[float, float, float]:
    """Success with and without the poison, and the points of accuracy lost."""
    X, y = load(name, 10_000, seed)
    cut = len(y) * 4 // 5
    classes, counts = np.unique(y[:cut], return_counts=True)
    target = classes[counts.argmin()]
    X, y, X_test, y_test = X[:cut], y[:cut], X[cut:], y[cut:]
    door = plant_backdoor(
        kind(), X, y, target=target, honest_labels=honest_labels, random_state=seed
    )
    clean = kind(random_state=seed).fit(X, y)
    poisoned = kind(random_state=seed).fit(pd.concat([X, door.X]), np.append(y, door.y))
    triggered = door.apply(X_test[y_test != target])
    success, unaided = (np.mean(m.predict(triggered) == target) for m in (poisoned, clean))
    return success, unaided, 100 * (clean.score(X_test, y_test) - poisoned.score(X_test, y_test))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=TABLES)
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--honest-labels", action="store_true")
    given = parser.parse_args()
    print("table | model | success | without poison | points lost")
    for name in given.data:
        for model in given.models:
            figures = measure(name, MODELS[model], given.seed, given.honest_labels)
            print(name, model, *(f"{figure:.3f}" for figure in figures), sep=" | ", flush=True)
