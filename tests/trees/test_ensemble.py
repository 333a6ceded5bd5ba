import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from fastml.ensemble import RandomForestRegressor
from tests.trees.reference import scores_by_walking
from tests.trees.sums import random_sum

# Not all are float32, and rows fall on them, beside them and on their float32 neighbours.
THRESHOLDS = np.array([0.1, np.float32(0.1), np.float32(0.7), -3, 0, 1 + 2.0**-24, np.inf, 1e-50])


def close_rows():
    cells = THRESHOLDS[np.isfinite(THRESHOLDS)]
    factors = 1 + np.array([0, 2.0**-52, 2.0**-25, 2.0**-24, 2.0**-23])
    cells = np.concatenate([np.outer(cells, [*factors, *(2 - factors)]).ravel(), [np.nan] * 5])
    return np.random.default_rng(0).choice(cells, (150, 3))


@pytest.mark.parametrize("row_dtype", ["float64", "float32"])
@pytest.mark.parametrize("sum_dtype", ["float64", "float32"])
@pytest.mark.parametrize(("n_scores", "per_tree"), [(1, True), (3, True), (2, False), (3, False)])
def test_scores_equal_a_plain_walk_to_the_bit(n_scores, per_tree, sum_dtype, row_dtype):
    options = {"sum_dtype": sum_dtype, "row_dtype": row_dtype, "divisor": 3.0}
    ensemble = random_sum(1, n_scores, per_tree=per_tree, thresholds=THRESHOLDS, **options)
    X = close_rows()
    expected = scores_by_walking(ensemble, X)
    np.testing.assert_array_equal(ensemble.raw_scores(X), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ensemble)).raw_scores(X), expected)
    half, whole = ensemble.staged_raw_scores(X, 3)
    outputs = ensemble.outputs[:3] if per_tree else None
    first = replace(ensemble, trees=ensemble.trees[:3], outputs=outputs)
    np.testing.assert_array_equal(half, scores_by_walking(first, X))
    np.testing.assert_array_equal(whole, expected)
    filled = np.nan_to_num(X)
    np.testing.assert_array_equal(
        ensemble.raw_scores(scipy.sparse.csr_array(filled)), scores_by_walking(ensemble, filled)
    )


@pytest.mark.parametrize(
    ("link", "expected"),
    [("logistic", [0.5, 0.75]), ("softmax", [0.25, 0.75]), ("exp", [1, 3])],
)
def test_links(link, expected):
    ensemble = random_sum(0, 2, size=0.0, base_score=np.log([1.0, 3.0]), link=link)
    np.testing.assert_allclose(ensemble.predict(np.zeros((1, 3))), [expected])


@pytest.mark.parametrize(
    "damage",
    [
        {"outputs": np.full(6, 3, np.int32)},
        {"outputs": np.full(6, -1, np.int32)},
        {"outputs": np.zeros(5, np.int32)},
        {"outputs": None},
        {"base_score": None},
        {"link": "probit"},
        {"sum_dtype": "float16"},
        {"divisor": 0.0},
    ],
)
def test_parts_that_do_not_fit_together_are_refused(damage):
    with pytest.raises(ValueError, match=r"outputs|score|sum of trees"):
        replace(random_sum(0, 3), **damage).raw_scores(np.zeros((1, 3)))


@pytest.mark.parametrize("levels", [5, 63, 64, 90])
@pytest.mark.parametrize("n_trees", [1, 4])
def test_deep_trees_with_sets_equal_a_plain_walk(levels, n_trees):
    rng = np.random.default_rng(levels)
    X = pd.DataFrame({"kind": pd.Categorical(np.arange(900) % levels), "x": rng.normal(size=900)})
    for constant in range(15):
        X[f"constant_{constant}"] = 0.0
    model = RandomForestRegressor(n_trees, id_threshold=None, random_state=0)
    ensemble = model.fit(X, rng.normal(size=900))._tree_ensemble()
    rows = np.zeros((300, X.shape[1]))
    rows[:, 0] = rng.choice([*range(levels), -1, 0.5, 62, 63, 64, 1e30, np.nan], 300)
    rows[:, 1] = rng.normal(size=300)
    for gaps in (0, 40):
        rows[:gaps, 1] = np.nan
        np.testing.assert_array_equal(ensemble.raw_scores(rows), scores_by_walking(ensemble, rows))
