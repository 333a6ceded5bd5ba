"""Time and peak memory of a default audit of a forest on the raw adult table, page included.

Usage: python -m benchmarks.studies.audit.cost [--pipeline] [--html PAGE]

The unit is one fit of scikit-learn's forest on all cores, to rows that are one-hot coded already.
"""

import argparse
import resource
import sys
import time
import timeit

import pandas as pd
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets import DATA_DIR
from fastml.audit import audit_model
from fastml.ensemble import RandomForestClassifier
from fastml.model_selection import train_test_split

N_ROWS = 34_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", action="store_true", help="audit scikit-learn's forest")
    parser.add_argument("--html", help="where to write the page")
    options = parser.parse_args()
    X = pd.read_csv(DATA_DIR / "adult.csv.gz")
    y = X.pop("income")
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=N_ROWS, random_state=0)
    text = OneHotEncoder(handle_unknown="ignore"), list(X.select_dtypes(exclude="number"))
    encoder = make_column_transformer(text, remainder="passthrough", sparse_threshold=0)
    theirs = ensemble.RandomForestClassifier(n_jobs=-1, random_state=0)
    ours = RandomForestClassifier(random_state=0)
    model = (make_pipeline(encoder, theirs) if options.pipeline else ours).fit(X_train, y_train)

    start = time.perf_counter()
    report = audit_model(model, X_train, y_train, X_test, y_test, random_state=0, verbose=0)
    report.to_html(options.html)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    coded, labels = encoder.fit_transform(X_train), y_train.factorize()[0]
    unit = min(timeit.repeat(lambda: theirs.fit(coded, labels), number=1, repeat=2))
    print(report)
    print(
        f"\n{N_ROWS:,} training rows: {seconds:.1f} s, or {seconds / unit:.1f} of scikit-learn's "
        f"fits of {unit:.2f} s; peak memory {megabytes:.0f} MB"
    )


if __name__ == "__main__":
    main()
