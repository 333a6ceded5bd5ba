"""Forests beside scikit-learn's: pickles, memory, growth with the rows, and raw tables.

Name some of ``pickles``, ``memory``, ``scaling`` and ``tables`` to run only those.
"""

import importlib
import pickle
import sys
import time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets import DATA_DIR, load_split
from benchmarks.memory import added_megabytes, in_fresh_processes

LIBRARIES = ("fastml", "sklearn")
# The file, its target, the task and the number of 80/20 splits to average.
TABLES = [
    ("adult.csv.gz", "income", "Classifier", 1),
    ("diamonds.csv.gz", "price", "Regressor", 1),
    ("csv/titanic.csv", "Survived", "Classifier", 20),
]


def forest(library: str, task: str, trees: int = 100):
    kind = getattr(importlib.import_module(f"{library}.ensemble"), f"RandomForest{task}")
    return kind(trees, n_jobs=-1, random_state=0)


def pickles() -> None:
    X, y, *_ = load_split("adult")
    ours, theirs = (len(pickle.dumps(forest(lib, "Classifier").fit(X, y))) for lib in LIBRARIES)
    print(f"forest-adult pickled: {ours / 1e6:.1f} MB, {ours / theirs:.3f} of scikit-learn's")


def _peak_of_fit(library: str) -> float:
    X, y, *_ = load_split("flights")
    model = forest(library, "Regressor", 20)
    return added_megabytes(lambda: model.fit(X, y))


def memory() -> None:
    ours, theirs = in_fresh_processes(_peak_of_fit, LIBRARIES)
    print(f"forest-flights beyond its input: {ours:.0f} MB, {ours / theirs:.2f} of scikit-learn's")


def scaling() -> None:
    X, y, *_ = load_split("flights")

    def seconds(rows: int) -> float:
        start = time.perf_counter()
        forest("fastml", "Regressor", 20).fit(X[:rows], y[:rows])
        return time.perf_counter() - start

    tenth, whole = (min(seconds(rows) for _ in range(2)) for rows in (len(X) // 10, len(X)))
    print(f"forest-flights: {whole:.2f} s, {whole / tenth:.1f} times a tenth of the rows")


def tables() -> None:
    one_hot = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
        remainder="passthrough",
    )
    for name, target, task, repeats in TABLES:
        X = pd.read_csv(DATA_DIR / name)
        y, splits = X.pop(target), ShuffleSplit(repeats, test_size=0.2, random_state=0)
        ids = np.random.default_rng(0).permutation(len(X)).astype(str)
        runs = {
            "fastml": (forest("fastml", task), X),
            "fastml with an id column": (forest("fastml", task), X.assign(id=ids)),
            "scikit-learn one-hot": (make_pipeline(one_hot, forest("sklearn", task)), X),
        }
        scores = (
            f"{label} {cross_val_score(model, rows, y, cv=splits).mean():.4f}"
            for label, (model, rows) in runs.items()
        )
        print(f"{name}: {', '.join(scores)}", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (pickles, memory, scaling, tables)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
