"""Loading a 100-tree forest from a model file, beside loading its pickle."""

import pickle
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
        for load, path in ((fastml.load, ours), (unpickle, pickled)):
            runs = timeit.repeat(lambda: load(path), number=1, repeat=15)  # noqa: B023
            print(
                f"{path.name}: {path.stat().st_size / 1e6:.1f} MB; best {1000 * min(runs):.1f} ms, "
                f"first {1000 * runs[0]:.1f} ms"
            )
