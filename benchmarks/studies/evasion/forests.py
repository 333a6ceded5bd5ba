"""The search over leaf boxes beside the Adversarial Robustness Toolbox's HopSkipJump.

Both attack a 100-tree scikit-learn forest, fitted on 2,000 Fashion-MNIST images of classes 7 and 9,
under L-infinity. HopSkipJump has its default settings and starts from a training row of the other
class. It is slow, so it gets only the first few rows: the argument says how many. Each row is
seeded by itself, so its result does not depend on the others.
Times are CPU seconds, so that our use of several cores does not count.
"""

import sys
import time

import numpy as np
from art.attacks.evasion import HopSkipJump
from art.estimators.classification import SklearnClassifier
from sklearn.ensemble import RandomForestClassifier

from benchmarks.datasets import load_split
from fastml.evasion import minimal_perturbation

ROWS = 100


def shoes(X: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.flatnonzero(np.isin(y, (7, 9)))[:count]
    return X[chosen].astype(np.float32) / 255, (y[chosen] == 9).astype(int)


def ours(forest: RandomForestClassifier, rows: np.ndarray) -> tuple[float, float]:
    start = time.process_time()
    result = minimal_perturbation(forest, rows, bounds=(0, 1), random_state=0)
    seconds = (time.process_time() - start) / len(rows)
    print(
        f"fastml, {len(rows)} rows: {result.success.sum()} fooled, {seconds:.4f} CPU s a row, mean "
        f"distance {result.distance.mean():.4f}, mean lower bound {result.lower_bound.mean():.4f}, "
        f"{(result.lower_bound > result.distance).sum()} bounds above their distance"
    )
    return seconds, result.distance.mean()


def hop_skip_jump(
    forest: RandomForestClassifier, rows: np.ndarray, X: np.ndarray
) -> tuple[float, float]:
    labels, known = forest.predict(rows), forest.predict(X)
    starts = X[(known != labels[:, None]).argmax(axis=1)]
    attack = HopSkipJump(SklearnClassifier(forest, clip_values=(0, 1)), norm=np.inf, verbose=False)
    start = time.process_time()
    moved = np.empty_like(rows)
    for at in range(len(rows)):
        np.random.seed(0)  # noqa: NPY002 - the toolbox draws from the global generator
        moved[at] = attack.generate(rows[[at]], x_adv_init=starts[[at]])[0]
    seconds = (time.process_time() - start) / len(rows)
    distance = np.abs(moved - rows).max(axis=1).mean()
    print(
        f"HopSkipJump, {len(rows)} rows: {(forest.predict(moved) != labels).sum()} fooled, "
        f"{seconds:.2f} CPU s a row, mean distance {distance:.4f}"
    )
    return seconds, distance


def main() -> None:
    shared = int(sys.argv[1]) if len(sys.argv) > 1 else 15
    split = load_split("fashion_mnist", dtype=np.uint8, standardise=False)
    X, y = shoes(split.X_train, split.y_train, 2000)
    rows, _ = shoes(split.X_test, split.y_test, ROWS)
    forest = RandomForestClassifier(100, random_state=0).fit(X, y)
    ours(forest, rows)
    seconds, distance = ours(forest, rows[:shared])
    their_seconds, their_distance = hop_skip_jump(forest, rows[:shared], X)
    print(
        f"On the same rows: {their_seconds / seconds:.0f} times as fast, at "
        f"{distance / their_distance:.2f} of the distance"
    )


if __name__ == "__main__":
    main()
