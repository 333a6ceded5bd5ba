"""Robust boosting on Fashion-MNIST at L-infinity 0.1, with the default settings.

Name the parts to run, or none for both: two, ten.
"""

import sys
import time

import numpy as np

from benchmarks.datasets import load_split
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.evasion import RobustBoostingClassifier, robustness_curve

EPS = 0.1


def images(classes):
    X, y, X_test, y_test = load_split("fashion_mnist", standardise=False)
    kept, kept_test = np.isin(y, classes), np.isin(y_test, classes)
    X, X_test = (each.reshape(len(each), -1) / 255 for each in (X[kept], X_test[kept_test]))
    return X, y[kept], X_test, y_test[kept_test]


def fitted(model, X, y):
    start, cpu = time.perf_counter(), time.process_time()
    model.fit(X, y)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(f"{type(model).__name__}: {seconds:.1f} s, {cpu:.1f} s of CPU", flush=True)
    return model


def errors(classes):
    """The error on the test rows, and the certified error."""
    X, y, X_test, y_test = images(classes)
    model = fitted(RobustBoostingClassifier(eps=EPS, bounds=(0, 1), random_state=0), X, y)
    curve = robustness_curve(
        model, X_test, y_test, budgets=[EPS], bounds=(0, 1), max_queries=100, random_state=0
    )
    return 1 - curve.clean_accuracy, 1 - curve.certified_accuracy[0]


def two():
    fitted(HistGradientBoostingClassifier(early_stopping=False), *images([5, 7])[:2])
    print("Classes 5 and 7: error {:.2%}, certified error {:.2%}".format(*errors([5, 7])))


def ten():
    print("All classes: error {:.2%}, certified error {:.2%}".format(*errors(range(10))))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (two, ten)}
    for name in sys.argv[1:] or parts:
        parts[name]()
