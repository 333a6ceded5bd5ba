"""ROC area and confusion matrix on a million rows, beside scikit-learn."""

import functools
import timeit

import numpy as np
import sklearn.metrics

import fastml.metrics

ROWS = 1_000_000
RUNS = 3


def main() -> None:
    rng = np.random.default_rng(0)
    y, classes = rng.integers(0, 2, ROWS), rng.integers(0, 10, (2, ROWS))
    scores = rng.normal(size=ROWS) + y
    cases = [
        ("roc_auc_score", "distinct scores", y, scores),
        ("roc_auc_score", "tied scores", y, scores.round(2)),
        ("confusion_matrix", "2 classes", y, (scores > 0.5).astype(int)),
        ("confusion_matrix", "10 classes", *classes),
    ]
    for name, data, *arguments in cases:
        calls = [
            functools.partial(getattr(module, name), *arguments)
            for module in (fastml.metrics, sklearn.metrics)
        ]
        np.testing.assert_allclose(calls[0](), calls[1](), rtol=1e-12)
        ours, theirs = (min(timeit.repeat(call, number=1, repeat=RUNS)) for call in calls)
        print(f"{name}, {data}: {ours:.4f} s against {theirs:.4f} s, lead {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
