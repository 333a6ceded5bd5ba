"""How many test rows a partition ensemble gets right, and proves against planted rows."""

import pandas as pd

from benchmarks.datasets import DATA_DIR, load_split
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.poisoning import PartitionEnsemble


def report(name, model, X_test, y_test):
    is_right, tolerated = model.predict(X_test) == y_test, model.tolerated_rows(X_test)
    proven = [f"{n}: {(is_right & (tolerated >= n)).mean():.3f}" for n in (5, 10, 25, 50)]
    print(name, f"accuracy {is_right.mean():.3f}", *proven, sep=" | ", flush=True)


if __name__ == "__main__":
    X = pd.read_csv(DATA_DIR / "adult.csv.gz")
    y, n_train = X.pop("income").to_numpy(), 32561
    whole = HistGradientBoostingClassifier(random_state=0).fit(X[:n_train], y[:n_train])
    print(f"adult, one boosted model | accuracy {whole.score(X[n_train:], y[n_train:]):.3f}")
    # Chosen on a part of the training rows.
    small = HistGradientBoostingClassifier(
        max_iter=40, max_depth=2, min_samples_leaf=3, learning_rate=0.2
    )
    model = PartitionEnsemble(small, n_partitions=150).fit(X[:n_train], y[:n_train])
    report("adult", model, X[n_train:], y[n_train:])

    X, y, X_test, y_test = load_split("letter")
    whole = LinearDiscriminantAnalysis().fit(X, y)
    print(f"letter, one discriminant | accuracy {whole.score(X_test, y_test):.3f}")
    for voting in ("plurality", "run-off"):
        model = PartitionEnsemble(LinearDiscriminantAnalysis(), voting=voting).fit(X, y)
        report(f"letter, {voting}", model, X_test, y_test)
