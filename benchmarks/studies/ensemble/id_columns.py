"""What ``id_threshold`` does on tables that have a column of very many categories.

`python -m benchmarks.studies.ensemble.id_columns` prints the mean test score of five random splits:
accuracy for classes, and R² for numbers.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit, cross_val_score

from benchmarks.datasets import DATA_DIR
from fastml import ensemble, tree

THRESHOLDS = (None, 16, 32, 64, 128)
SPLITS = ShuffleSplit(5, train_size=2000, test_size=4000, random_state=0)


def _frame(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A stored matrix, with each one-hot group as one column of text."""
    data = np.load(DATA_DIR / f"{name}.npz")
    X = pd.DataFrame(data["X"][:: len(data["X"]) // 20_000 + 1], columns=data["feature_names"])
    for group in dict.fromkeys(column.split(":")[0] for column in X if ":" in column):
        flags = X.filter(regex=f"^{group}:")
        X = X.drop(columns=flags.columns).assign(**{group: flags.idxmax(axis=1)})
    return X, data["y"][:: len(data["y"]) // 20_000 + 1]


def tables():
    adult = pd.read_csv(DATA_DIR / "adult.csv.gz")
    income = adult.pop("income")
    yield "adult, census weight as text", adult.astype({"fnlwgt": str}), income, "Classifier"
    loans, rates = _frame("lending_club")
    yield "lending_club, with states", loans.drop(columns="sub_grade"), rates, "Regressor"
    flights, delays = _frame("flights")
    routes = flights.astype({"distance": str}).drop(columns="dep_delay")
    yield "flights, distance as text", routes, delays > 15, "Classifier"
    houses, values = _frame("california_housing")
    square = houses.pop("Latitude").round(1).astype(str) + houses.pop("Longitude").round(1).astype(
        str
    )
    yield "california, map square as text", houses.assign(square=square), values, "Regressor"


def models(task: str, threshold: int | None):
    options = {"id_threshold": threshold, "random_state": 0}
    single = getattr(tree, f"DecisionTree{task}")
    weak = single(max_depth=1 if task == "Classifier" else 3, **options)
    yield "tree", single(min_samples_leaf=10, **options)
    yield "forest", getattr(ensemble, f"RandomForest{task}")(50, **options)
    yield "AdaBoost", getattr(ensemble, f"AdaBoost{task}")(weak, random_state=0)


if __name__ == "__main__":
    for name, X, y, task in tables():
        scores = {
            str(threshold): {
                label: cross_val_score(model, X, y, cv=SPLITS).mean()
                for label, model in models(task, threshold)
            }
            for threshold in THRESHOLDS
        }
        print(name, pd.DataFrame(scores).round(3), sep="\n", flush=True)
