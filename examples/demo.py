"""fastml beside scikit-learn, and the audit of a booster on a raw table. All data is made up."""

import importlib
import time

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

import fastml
from fastml.audit import audit_model
from fastml.ensemble import HistGradientBoostingClassifier

# Each has enough rows to keep scikit-learn busy for a second or more.
RACES = [
    ("ensemble", "HistGradientBoostingClassifier", 200_000, {"early_stopping": False}),
    ("ensemble", "RandomForestClassifier", 20_000, {"n_jobs": -1, "random_state": 0}),
    ("svm", "SVC", 20_000, {}),
    ("neighbors", "KNeighborsClassifier", 100_000, {"n_jobs": -1}),
]
N_TEST_ROWS = 10_000


def time_and_score(model, X_train, X_test, y_train, y_test):
    """The seconds of one fit and prediction, and the accuracy."""
    model.fit(X_train[:500], y_train[:500]).predict(X_test[:10])  # loads code and starts threads
    start = time.perf_counter()
    accuracy = model.fit(X_train, y_train).score(X_test, y_test)
    return time.perf_counter() - start, accuracy


def race_scikit_learn():
    print(f"\nFit to 20 columns and predict {N_TEST_ROWS:,} rows, once, on all cores")
    print(f"{'':39}{'Seconds':>18}{'Accuracy':>18}")
    print(f"{'':31}{'Rows':>8}" + f"{'fastml':>9}{'sklearn':>9}" * 2)
    for module, name, n_rows, parameters in RACES:
        X, y = make_classification(n_rows + N_TEST_ROWS, n_informative=12, random_state=0)
        split = train_test_split(X, y, test_size=N_TEST_ROWS, random_state=0)
        kinds = (
            getattr(importlib.import_module(f"{library}.{module}"), name)
            for library in ("fastml", "sklearn")
        )
        ours, theirs = (time_and_score(kind(**parameters), *split) for kind in kinds)
        seconds, scores = f"{ours[0]:9.2f}{theirs[0]:9.2f}", f"{ours[1]:9.3f}{theirs[1]:9.3f}"
        print(f"{name:31}{n_rows:8,}{seconds}{scores}", flush=True)


def make_loans(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n_rows),
            "income": rng.normal(50_000, 12_000, n_rows).round(),
            "debt": rng.uniform(0, 30_000, n_rows).round(),
            "home": rng.choice(["owns", "rents"], n_rows),
        }
    )
    merit = X.income - X.debt + 300 * X.age + 15_000 * (X.home == "owns")
    X["debt"] = X.debt.mask(rng.random(n_rows) < 0.05)
    return X, np.where(merit + rng.normal(0, 8_000, n_rows) > 55_000, "granted", "refused")


def audit_a_booster():
    X_train, X_test, y_train, y_test = train_test_split(*make_loans(4000), random_state=0)
    print(f"\nLoan applications, with text and missing cells:\n{X_train.head(3)}")
    print("\nAn applicant may misstate income and debt by 1,000 each.\n", flush=True)
    threat = fastml.ThreatModel(mutable=["income", "debt"], budget=1000, target="granted")
    model = HistGradientBoostingClassifier(random_state=0).fit(X_train, y_train)
    rows = X_train, y_train, X_test, y_test
    report = audit_model(model, *rows, threat=threat, include_values=True, random_state=0)
    report.to_html("audit.html")
    print(report, "The full report is in audit.html.", sep="\n\n")


if __name__ == "__main__":
    fastml.show_config()
    race_scikit_learn()
    audit_a_booster()
