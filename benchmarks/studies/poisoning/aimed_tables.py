"""The tables on which aimed poison is planted and looked for."""

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA_DIR

DEVELOPED_ON = ("adult", "spambase", "letter", "flights", "diamonds", "shuttle", "lending_club")
# No rule and no constant was chosen with these.
HELD_OUT = ("california_housing", "poison_pharm")
TABLES = DEVELOPED_ON + HELD_OUT
# Two classes from a quantity: over 15 minutes late, worth over $250,000, a rate over 15%, or a
# high dose.
_CUTS = {"flights": 15, "california_housing": 2.5, "lending_club": 15, "poison_pharm": 0.13}


def load(name: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Some shuffled rows, and their classes as codes."""
    if name in ("adult", "diamonds"):
        X = pd.read_csv(DATA_DIR / f"{name}.csv.gz")
        y = X.pop("income" if name == "adult" else "cut").to_numpy()
    else:
        with np.load(DATA_DIR / f"{name}.npz") as file:
            part = "" if "X" in file else "_train"
            X, y = pd.DataFrame(file[f"X{part}"], columns=file["feature_names"]), file[f"y{part}"]
        y = y > _CUTS[name] if name in _CUTS else y
    rows = np.random.default_rng(seed).permutation(len(y))[:n_rows]
    return X.iloc[rows].reset_index(drop=True), np.unique(y[rows], return_inverse=True)[1]
