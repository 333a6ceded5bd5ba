"""The scan that predicts many rows of small trees must give the bits of a walk down each tree."""

import numpy as np
import pytest

from fastml._trees import Tree, TreeEnsemble

THRESHOLDS = np.concatenate([np.linspace(-3, 3, 700), [-np.inf, np.inf, 0.1, -0.0]])


def random_tree(rng, splits):
    """Column 0 has more thresholds than a byte holds; 2 and 3 have categories, and 3 both."""
    children, open_places = np.zeros((splits, 2), np.int32), []
    for split in range(splits):
        if split:
            children.flat[open_places.pop(rng.integers(len(open_places)))] = split
        open_places += [2 * split, 2 * split + 1]
    children.flat[open_places] = ~rng.permutation(len(open_places))
    features = rng.integers(0, 4, splits, np.int32)
    is_set = (features == 2) | ((features == 3) & (rng.random(splits) < 0.5))
    listed = [np.flatnonzero(rng.random(700) < 0.4) if own else [] for own in is_set]
    return Tree(
        features=features,
        thresholds=np.where(is_set, np.nan, rng.choice(THRESHOLDS, splits)),
        children=children,
        missing_left=rng.random(splits) < 0.5,
        leaf_values=rng.normal(size=(splits + 1, 1)),
        category_starts=np.cumsum([0, *map(len, listed)]) if is_set.any() else None,
        categories=np.concatenate(listed).astype(np.int32) if is_set.any() else None,
    )


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_batch_has_the_scores_of_its_rows_alone(dtype, simd):
    rng = np.random.default_rng(0)
    trees = tuple(random_tree(rng, splits) for splits in [0, 1, 7, 31, 32, 100, 255] * 4)
    outputs = np.arange(len(trees), dtype=np.int32) % 3
    ensemble = TreeEnsemble(trees, 4, outputs=outputs, base_score=np.arange(3.0), sum_dtype=dtype)
    numbers = np.concatenate([THRESHOLDS, THRESHOLDS + 1e-12, [np.nan] * 200])
    codes = np.concatenate([np.arange(-2, 800), [np.nan, 0.5, 1e10] * 30])
    X = np.hstack([rng.choice(numbers, (600, 2)), rng.choice(codes, (600, 2))]).astype(dtype)
    alone = np.vstack([ensemble.raw_scores(row) for row in X[:, None]])
    np.testing.assert_array_equal(ensemble.raw_scores(X), alone)
