"""Every way of searching a node finds the split that brute force finds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from fastml._trees import TrainingSet
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.trees import reference
from tests.trees.reference import CLASS_CRITERIA, VALUE_CRITERIA

STRATEGIES = ("automatic", "buckets", "small_sort", "radix_sort")
# The criterion, the number of classes or None, and the number of outputs.
TASKS = [
    *((name, k, outputs) for name in CLASS_CRITERIA for k, outputs in [(2, 1), (4, 1), (3, 2)]),
    *((name, None, outputs) for name in VALUE_CRITERIA for outputs in (1, 2)),
]


@pytest.fixture
def force(monkeypatch):
    rules = TrainingSet.rules

    def force(strategy):
        monkeypatch.setattr(TrainingSet, "rules", lambda *a: replace(rules(*a), strategy=strategy))

    return force


def make_tree(criterion, **params):
    kind = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **params)


def random_targets(rng, n, classes, outputs):
    if classes:
        return rng.integers(classes, size=(n, outputs))
    return rng.exponential(size=(n, outputs)).round(1) * (rng.random((n, outputs)) < 0.9)


def random_weights(rng, n, seed):
    return [np.ones(n), rng.integers(4, size=n).astype(float), rng.exponential(size=n)][seed % 3]


def mixed_columns(rng, n):
    gaps = np.where(rng.random(n) < 0.25, np.nan, 1)
    columns = [
        rng.normal(size=n),
        rng.integers(4, size=n),
        rng.random(n) < 0.3,
        rng.random(n) < 0.8,
        rng.integers(5, size=n) * gaps,
        gaps[::-1],
        np.full(n, 0.1),
    ]
    return np.column_stack(columns)


def assert_every_node_is_optimal(model, X, encoded, y, w, splits_of=reference.numeric_splits):
    nodes, criterion = model.tree_, model.criterion
    members = model.decision_path(X).toarray().astype(bool) & (w > 0)[:, None]
    depths = nodes.compute_node_depths()
    for node, rows in enumerate(members.T):
        own = reference.cost(criterion, y[rows], w[rows])
        assert nodes.n_node_samples[node] == rows.sum()
        assert nodes.impurity[node] * w[rows].sum() == pytest.approx(own, abs=1e-9)
        if model.max_depth and depths[node] > model.max_depth:
            continue
        splits = (left for column in encoded[rows].T for left in splits_of(column))
        best = reference.least_cost(criterion, splits, y[rows], w[rows], model.min_samples_leaf)
        if nodes.children_left[node] < 0:
            assert best == np.inf or own < 1e-12
        else:
            children = members[:, [nodes.children_left[node], nodes.children_right[node]]].T
            found = sum(reference.cost(criterion, y[child], w[child]) for child in children)
            assert found == pytest.approx(best, abs=1e-11 * w[rows].sum())


@pytest.mark.parametrize(("criterion", "classes", "outputs"), TASKS)
@pytest.mark.parametrize("seed", range(3))
def test_each_strategy_finds_the_best_split(force, criterion, classes, outputs, seed):
    rng = np.random.default_rng([seed, outputs, classes or 0])
    X, y = mixed_columns(rng, 30), random_targets(rng, 30, classes, outputs)
    w = random_weights(rng, 30, seed)
    checked = None
    for strategy in STRATEGIES:
        force(strategy)
        model = make_tree(criterion, min_samples_leaf=[3, 1, 1][seed]).fit(X, y, w)
        splits = (model.tree_.feature.tolist(), model.apply(X).tolist())
        if splits != checked:
            assert_every_node_is_optimal(model, X, X, y, w)
        checked = splits


@pytest.mark.parametrize("classes", [None, 2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_very_unequal_weights_find_the_best_split(classes, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(12, size=(30, 9)).astype(float), random_targets(rng, 30, classes, 1)
    w = 10 ** rng.uniform(-20, 0, 30)
    model = make_tree("gini" if classes else "squared_error", max_depth=4).fit(X, y, w)
    assert_every_node_is_optimal(model, X, X, y, w)


@pytest.mark.parametrize(("criterion", "classes", "outputs"), TASKS)
def test_sparse_columns_find_the_best_split(criterion, classes, outputs):
    rng = np.random.default_rng(outputs)
    X = rng.integers(-3, 4, size=(60, 10)) * (rng.random((60, 10)) < [0.08] * 8 + [0.5, 1])
    X, y = X.astype(float), random_targets(rng, 60, classes, outputs)
    w = rng.integers(4, size=60).astype(float)
    model = make_tree(criterion, max_depth=5).fit(scipy.sparse.csr_array(X), y, w)
    assert_every_node_is_optimal(model, scipy.sparse.csr_array(X), X, y, w)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_categories_split_into_the_best_sets(force, strategy, criterion):
    rng = np.random.default_rng(STRATEGIES.index(strategy))
    codes = rng.integers(-1, [5, 3], size=(60, 2))
    X = pd.DataFrame({j: pd.Categorical.from_codes(codes[:, j], list("abcde")) for j in (0, 1)})
    y = rng.integers(2, size=(60, 1)) if criterion in CLASS_CRITERIA else rng.random((60, 1))
    w = rng.exponential(size=60)
    force(strategy)
    model = make_tree(criterion).fit(X, y, w)
    assert_every_node_is_optimal(model, X, codes.astype(float), y, w, reference.set_splits)


@pytest.mark.parametrize(
    "task", [("gini", 2), ("gini", 5), ("entropy", 3), ("squared_error", None)]
)
def test_strategies_grow_one_tree_on_wide_codes(force, simd, task):
    rng = np.random.default_rng(0)
    X = np.column_stack([mixed_columns(rng, 1500), rng.random((1500, 70)) < 0.2])
    y = random_targets(rng, 1500, task[1], 1)
    trees = []
    for strategy in STRATEGIES:
        force(strategy)
        nodes = make_tree(task[0], max_depth=14).fit(X, y).tree_
        trees.append((nodes.feature, nodes.threshold, nodes.missing_go_to_left))
    for tree in trees[1:]:
        np.testing.assert_equal(tree, trees[0])


@pytest.mark.parametrize("classes", [None, 2, 7, 40])
@pytest.mark.parametrize(
    "limits", [{}, {"min_samples_leaf": 4}, {"min_weight_fraction_leaf": 0.003, "max_features": 20}]
)
def test_columns_searched_together_and_one_by_one_grow_one_tree(force, simd, classes, limits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 14)).round(2)
    X[:, :9] *= np.where(rng.random((1100, 9)) < 0.2, np.nan, 1)
    X = np.column_stack([X, mixed_columns(rng, 1100), rng.random((1100, 40)) < 0.1])
    y = random_targets(rng, 1100, classes, 1)
    model = make_tree("gini" if classes else "squared_error", **limits)
    for seed in range(3):
        weights, trees = random_weights(rng, 1100, seed), []
        for strategy in ("automatic", "radix_sort"):
            force(strategy)
            nodes = model.fit(X, y, weights).tree_
            trees.append((nodes.feature, nodes.threshold, nodes.missing_go_to_left))
        np.testing.assert_equal(*trees)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(("criterion", "classes", "outputs"), [TASKS[1], ("poisson", None, 2)])
def test_subtrees_grow_alike_on_a_copy_of_their_rows(criterion, classes, outputs, splitter):
    # Depth-first growth copies the rows of a table this long; best-first growth never does.
    rng = np.random.default_rng(0)
    X = np.column_stack([mixed_columns(rng, 40_000), rng.integers(900, size=(40_000, 12))])
    y, w = random_targets(rng, 40_000, classes, outputs), random_weights(rng, 40_000, 1)
    copied, in_place = (
        make_tree(criterion, splitter=splitter, max_depth=12, max_features=3, max_leaf_nodes=limit)
        .fit(X, y, w)
        .tree_
        for limit in (None, 2**12)
    )
    np.testing.assert_equal(np.sort(copied.threshold), np.sort(in_place.threshold))
    np.testing.assert_equal(np.sort(copied.value, axis=0), np.sort(in_place.value, axis=0))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", [*CLASS_CRITERIA, *VALUE_CRITERIA])
@pytest.mark.parametrize("max_features", [None, 5])
def test_sparse_and_dense_input_grow_one_tree(criterion, splitter, max_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 30)).round(1) * (rng.random((600, 30)) < np.geomspace(0.005, 0.5, 30))
    y = rng.integers(1, 4, size=600)
    model = make_tree(criterion, splitter=splitter, max_features=max_features)
    dense, expected = model.fit(X, y).tree_, model.predict(X)
    model.fit(scipy.sparse.csc_array(X), y)
    np.testing.assert_equal(model.tree_.feature, dense.feature)
    np.testing.assert_equal(model.tree_.threshold, dense.threshold)
    np.testing.assert_equal(model.predict(scipy.sparse.csr_array(X)), expected)


def test_more_distinct_values_than_sixteen_bits_hold():
    x = np.random.default_rng(0).permutation(70_000).astype(np.float32) - 30_000
    model = DecisionTreeClassifier().fit(x[:, None], x > 38_000)
    assert model.tree_.threshold.tolist() == [38_000.5, -2, -2]


def test_tied_columns_follow_the_seed():
    X, y = np.repeat(np.arange(6.0)[:, None], 4, axis=1), [0, 0, 0, 1, 1, 1]
    roots = {DecisionTreeClassifier(random_state=s).fit(X, y).tree_.feature[0] for s in range(40)}
    assert roots == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "limits",
    [
        {"max_features": 2},
        {"max_features": 3, "min_samples_leaf": 4},
        {"min_weight_fraction_leaf": 0.002},
        {"max_features": 3, "splitter": "random"},
    ],
)
@pytest.mark.parametrize("signal", [0, 2])
def test_tallies_grow_the_tree_that_sorting_grows(force, simd, limits, signal):
    rng, n = np.random.default_rng(signal), 9000
    X = pd.DataFrame(mixed_columns(rng, n)).add_prefix("x")
    X["mostly_zero"] = rng.normal(size=n) * (rng.random(n) < 0.2)
    X["gaps"] = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    for levels in (5, 60, 400):
        X[f"of_{levels}"] = pd.Categorical(rng.integers(levels, size=n))
    effects = X["x0"] + X["gaps"].isna() + X["of_60"].cat.codes % 2
    y, w = signal * effects + rng.normal(size=n) > signal, rng.poisson(1, n)
    trees = []
    for strategy in ("automatic", "radix_sort"):
        force(strategy)
        nodes = make_tree("gini", **limits).fit(X, y, w).tree_
        trees.append([nodes.feature, nodes.threshold, nodes.missing_go_to_left, nodes.value])
    np.testing.assert_equal(*trees)


@pytest.mark.parametrize("weight", [255, 256])
def test_nodes_too_heavy_for_tallies_split_alike(weight):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 2)), rng.integers(2, size=20_000)
    heavy = make_tree("gini", max_depth=5).fit(X, y, np.full(len(y), weight)).tree_
    light = make_tree("gini", max_depth=5).fit(X, y).tree_
    np.testing.assert_array_equal(heavy.threshold, light.threshold)
    np.testing.assert_array_equal(heavy.weighted_n_node_samples, weight * light.n_node_samples)


def test_values_that_differ_only_in_their_last_bits_keep_their_order():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.r_[-1e300, -0.0, 1 + np.arange(300) * 2.0**-52, 1e300])
    x = np.r_[x, x[:50], 0.0]
    ranks = np.unique(x, return_inverse=True)[1]
    model = make_tree("squared_error").fit(x[:, None], ranks)
    np.testing.assert_array_equal(model.predict(x[:, None]), ranks)
    assert model.get_n_leaves() == ranks.max() + 1
