"""Test error under poisoning, over that of ridge regression on the clean rows.

Columns and target are scaled to [0, 1]; 300 training, 250 validation and 500 test rows; ridge
alpha 0.1; five seeds; the poison is shuffled in. Each cell is the median / 90th percentile over
data sets, seeds and the rates 4, 12 and 20%. Rate 0 is the row "none".

TRIM's constants were chosen on the pooled tables, Lending Club and flights.
``--data adult letter spambase`` runs tables that had no part in that.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import DATA_DIR
from fastml.linear_model import HuberRegressor, RANSACRegressor, Ridge
from fastml.poisoning import (
    Poison,
    TrimmedProductRegressor,
    TRIMRegressor,
    poison_regression,
)

ALPHA = 0.1
RATES = (0.04, 0.12, 0.2)
SEEDS = range(5)
POOLED = ("poison_house", "poison_pharm", "california_housing")
# Files with text columns, each with its separator and target.
CSV_TABLES = {
    "diamonds": ("diamonds.csv.gz", ",", "price"),
    "wine": ("csv/winequality-red.csv", ";", "quality"),
    "adult": ("adult.csv.gz", ",", "age"),
}
ATTACKS = ("none", "random_flip", "mirror", "statistical", "gradient", "valid", "defence_aware")
DEFENCES = {
    "none": Ridge(ALPHA),
    "huber": HuberRegressor(alpha=ALPHA, max_iter=1000),
    "ransac": RANSACRegressor(Ridge(ALPHA), min_samples=50, random_state=0),
    "chen": TrimmedProductRegressor(ALPHA),
    "textbook": TRIMRegressor(ALPHA, method="textbook", random_state=0),
    "trim": TRIMRegressor(ALPHA, random_state=0),
}

Part = tuple[np.ndarray, np.ndarray]


def load_table(name: str) -> np.ndarray:
    """The columns, with text one-hot, and then the target."""
    if name in CSV_TABLES:
        path, separator, target = CSV_TABLES[name]
        frame = pd.read_csv(DATA_DIR / path, sep=separator)
        columns = [pd.get_dummies(frame.drop(columns=target)), frame[target]]
        return pd.concat(columns, axis=1).to_numpy(float)
    with np.load(DATA_DIR / f"{name}.npz") as file:
        X, y = file["X"].astype(float), file["y"]
    # These two have classes, so a column is the target: a letter's position, a mail's capitals.
    if name == "letter":
        return np.roll(X, -1, axis=1)
    if name == "spambase":
        return np.column_stack([X[:, :-1], np.log(X[:, -1])])
    return np.column_stack([X, y])


def splits(name: str) -> Iterator[tuple[int, Part, Part, Part]]:
    """For each seed: the seed, and the training, validation and test rows."""
    table = load_table(name)
    ranges = np.ptp(table, axis=0)
    table = (table - table.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    for seed in SEEDS:
        rows = table[np.random.default_rng(seed).permutation(len(table))[:1050]]
        train, validation, test = (
            (part[:, :-1], part[:, -1]) for part in np.split(rows, [300, 550])
        )
        yield seed, train, validation, test


def make_poison(attack: str, rate: float, seed: int, train: Part, validation: Part) -> Poison:
    """A method of ``poison_regression``; or targets 1 - y; or the gradient on valid rows."""
    method = {"none": "random_flip", "mirror": "random_flip", "valid": "gradient"}
    poison = poison_regression(
        Ridge(ALPHA),
        *train,
        rate=rate,
        X_val=validation[0],
        y_val=validation[1],
        bounds=(0, 1),
        y_bounds=(0, 1),
        method=method.get(attack, attack),
        keep_valid=attack == "valid",
        random_state=seed,
    )
    if attack == "mirror":
        rows = np.random.default_rng(seed).permutation(len(train[1]))[: len(poison.y)]
        return Poison(train[0][rows], 1 - train[1][rows])
    return poison


def error_after(model: object, train: Part, poison: Poison | None, test: Part) -> float:
    X, y = train
    if poison is not None:
        X, y = np.vstack([X, poison.X]), np.append(y, poison.y)
    order = np.random.default_rng(0).permutation(len(y))
    return float(np.mean((model.fit(X[order], y[order]).predict(test[0]) - test[1]) ** 2))


def error_ratios(names: list[str], attack: str, defences: list[str]) -> dict[str, list[float]]:
    ratios = defaultdict(list)
    for name in names:
        for seed, train, validation, test in splits(name):
            clean = error_after(Ridge(ALPHA), train, None, test)
            for rate in (0.0,) if attack == "none" else RATES:
                poison = make_poison(attack, rate, seed, train, validation)
                for defence in defences:
                    ratios[defence].append(
                        error_after(DEFENCES[defence], train, poison, test) / clean
                    )
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=POOLED)
    parser.add_argument("--attacks", nargs="+", default=ATTACKS, choices=ATTACKS)
    parser.add_argument("--defences", nargs="+", default=list(DEFENCES), choices=DEFENCES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    last = arguments.defences[-1]
    unpoisoned = error_ratios(arguments.data, "none", [last])[last]
    print("attack", *arguments.defences, f"{last}, rate 0 too", f"{last}, worst", sep=" | ")
    for attack in arguments.attacks:
        ratios = error_ratios(arguments.data, attack, arguments.defences)
        groups = [*ratios.values(), ratios[last] + unpoisoned]
        cells = ["{:.3f} / {:.3f}".format(*np.quantile(group, [0.5, 0.9])) for group in groups]
        print(attack, *cells, f"{max(ratios[last]):.2f}", sep=" | ", flush=True)
