"""fastml beside scikit-learn, a poisoned regression rescued by TRIM, and an audit of a forest."""

import importlib
import time

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale

import fastml
from fastml.audit import audit_model
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import Ridge
from fastml.metrics import accuracy_score, mean_squared_error
from fastml.model_selection import train_test_split
from fastml.poisoning import TRIMRegressor, poison_regression

MODELS = [
    ("svm", "SVC", {"C": 10}),
    ("neighbors", "KNeighborsClassifier", {"n_jobs": -1}),
    ("tree", "DecisionTreeClassifier", {"random_state": 0}),
    ("ensemble", "RandomForestClassifier", {"n_jobs": -1, "random_state": 0}),
    ("cluster", "KMeans", {"n_clusters": 10, "n_init": 10, "random_state": 0}),
]


def best_time(model, X_train, y_train, X_test):
    """The fastest of three fits and predictions, in milliseconds, and the predictions."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        predicted = model.fit(X_train, y_train).predict(X_test)
        times.append(1000 * (time.perf_counter() - start))
    return min(times), predicted


def compare_with_scikit_learn():
    X_train, X_test, y_train, y_test = train_test_split(
        *load_digits(return_X_y=True), random_state=0
    )
    print(f"\nHandwritten digits: fit to {len(X_train)} rows, predict {len(X_test)}")
    print(f"{'':24}{'fastml':>20}{'scikit-learn':>20}")
    for module, name, params in MODELS:
        score = adjusted_rand_score if module == "cluster" else accuracy_score
        line = f"{name:24}"
        for library in ("fastml", "sklearn"):
            model = getattr(importlib.import_module(f"{library}.{module}"), name)(**params)
            milliseconds, predicted = best_time(model, X_train, y_train, X_test)
            line += f"{score(y_test, predicted):9.3f}{milliseconds:8.1f} ms"
        print(line)
    print("Scores are accuracies; for KMeans, the adjusted Rand index against the digits.")


def poison_and_rescue():
    X, y = load_diabetes(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        minmax_scale(X), minmax_scale(y), random_state=0
    )
    poison = poison_regression(Ridge(0.1), X_train, y_train, rate=0.2, random_state=0)
    order = np.random.default_rng(0).permutation(len(y_train) + len(poison.y))
    X_mixed, y_mixed = np.r_[X_train, poison.X][order], np.r_[y_train, poison.y][order]

    trim = TRIMRegressor(alpha=0.1, max_poison=0.25, random_state=0)
    print(f"\nDiabetes progression: {len(poison.y)} poisoned rows among {len(y_train)} honest ones")
    print(f"{'':24}{'test error':>12}")
    for name, model, rows, targets in [
        ("Ridge, clean rows", Ridge(0.1), X_train, y_train),
        ("Ridge, poisoned", Ridge(0.1), X_mixed, y_mixed),
        ("TRIM, poisoned", trim, X_mixed, y_mixed),
    ]:
        milliseconds, predicted = best_time(model, rows, targets, X_test)
        print(f"{name:24}{mean_squared_error(y_test, predicted):12.4f}{milliseconds:8.1f} ms")
    distrusted, is_poison = ~trim.inlier_mask_, order >= len(y_train)
    print(
        f"TRIM distrusts {np.sum(distrusted & is_poison)} of the poisoned rows, "
        f"and {np.sum(distrusted & ~is_poison)} of the honest ones."
    )


def audit_a_forest():
    X_train, X_test, y_train, y_test = train_test_split(
        *load_breast_cancer(return_X_y=True), test_size=0.4, random_state=0
    )
    print(f"\nBreast cancer diagnosis: a forest on {len(X_train)} rows, under attack", flush=True)
    model = RandomForestClassifier(random_state=0).fit(X_train, y_train)
    report = audit_model(model, X_train, y_train, X_test, y_test, random_state=0)
    print(report, end="\n\n")
    try:
        report.to_html("audit.html")
    except ImportError as missing_extra:
        print(missing_extra)
    else:
        print("The full report is in audit.html.")


if __name__ == "__main__":
    fastml.show_config()
    compare_with_scikit_learn()
    poison_and_rescue()
    audit_a_forest()
