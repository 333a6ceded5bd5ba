"""Loading a 100-tree forest from a model file, beside loading its pickle."""

import pickle
import statistics
import tempfile
import timeit
from pathlib import Path

import fastml
from benchmarks.datasets import load_split
from fastml.ensemble import RandomForestClassifier


def unpickle(path: Path) -> object:
    with path.open("rb") as file:
        return pickle.load(file)


if __name__ == "__main__":
    data = load_split("adult")
    forest = RandomForestClassifier(random_state=0).fit(data.X_train, data.y_train)
    with tempfile.TemporaryDirectory() as folder:
        ours, pickled = Path(folder, "model"), Path(folder, "pickle")
        fastml.save(forest, ours)
        pickled.write_bytes(pickle.dumps(forest))
        loads = {ours: lambda: fastml.load(ours), pickled: lambda: unpickle(pickled)}
        rounds = [[timeit.timeit(load, number=1) for load in loads.values()] for _ in range(40)]
        for path, runs in zip(loads, zip(*rounds, strict=True), strict=True):
            print(
                f"{path.name}: {path.stat().st_size / 1e6:.1f} MB; best {1000 * min(runs):.1f} ms, "
                f"median {1000 * statistics.median(runs):.1f} ms"
            )
