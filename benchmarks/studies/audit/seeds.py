"""How much the severities and the advice for three real models change with the audit's seed.

Usage: python -m benchmarks.studies.audit.seeds
"""

import itertools
from collections import Counter

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.studies.audit.cases import Audit, encoded, fitted, real
from fastml.audit import audit_model
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import LogisticRegression, Ridge

SEEDS = range(100, 107)


def models() -> dict[str, Audit]:
    random = np.random.default_rng(SEEDS.start)
    X, y = real("adult", random, 6000)
    kept = np.flatnonzero(~y | (random.random(len(y)) < 0.1))[:4000]
    weighted = encoded(X, LogisticRegression(class_weight="balanced"))
    ridge, forest = make_pipeline(StandardScaler(), Ridge()), RandomForestClassifier(30)
    return {
        "ridge, california_housing": fitted(ridge, *real("california_housing", random, 3000)),
        "forest, spambase": fitted(
            forest.set_params(random_state=0), *real("spambase", random, 2400)
        ),
        "weighted logistic, adult with 3% positives": fitted(weighted, X.take(kept), y[kept]),
    }


def main() -> None:
    for name, arguments in models().items():
        reports = [
            audit_model(**arguments, effort="quick", random_state=seed, verbose=0) for seed in SEEDS
        ]
        pairs = list(itertools.combinations(reports, 2))
        n_changed = sum(bool(later.compare(earlier)) for earlier, later in pairs)
        print(f"{name}: compare() sees a change in {n_changed} of {len(pairs)} pairs")
        contents = [each.to_dict() | each.to_dict()["privacy"] for each in reports]
        for check in ("evasion", "poisoning", "membership"):
            figures = [content[check]["figure"] for content in contents]
            counts = (
                dict(Counter(content[check][key] for content in contents))
                for key in ("severity", "advised")
            )
            print(f"  {check:11}{min(figures):.3f} to {max(figures):.3f}", *counts, flush=True)


if __name__ == "__main__":
    main()
