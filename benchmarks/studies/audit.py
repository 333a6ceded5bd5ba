"""Time and peak memory of a default audit of a forest on the raw adult table, page included."""

import resource
import sys
import time

import pandas as pd

from benchmarks.datasets import DATA_DIR
from fastml.audit import audit_model
from fastml.ensemble import RandomForestClassifier
from fastml.model_selection import train_test_split


def main() -> None:
    X = pd.read_csv(DATA_DIR / "adult.csv.gz")
    y = X.pop("income")
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    model = RandomForestClassifier(random_state=0).fit(X_train, y_train)

    start = time.perf_counter()
    report = audit_model(model, X_train, y_train, X_test, y_test, random_state=0)
    report.to_html(*sys.argv[1:])
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(report)
    print(f"\n{len(X_train):,} training rows: {seconds:.1f} s, peak memory {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
