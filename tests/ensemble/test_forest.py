import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import sklearn.ensemble
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, make_classification
from sklearn.metrics import f1_score, r2_score
from sklearn.utils.class_weight import compute_sample_weight

from fastml import persistence
from fastml._trees import Targets, TrainingSet, TreeEnsemble, _growth
from fastml.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from fastml.tree import DecisionTreeRegressor
from tests import support

FORESTS = (RandomForestClassifier, RandomForestRegressor)
BOOTSTRAP = "a bootstrap of repeated rows is not one of weighted rows"


@pytest.fixture(scope="module")
def data():
    options = {"n_informative": 2, "n_redundant": 0, "shuffle": False, "weights": [0.7]}
    X, y = make_classification(500, 6, random_state=0, **options)
    order = np.random.default_rng(0).permutation(500)
    return X[order], y[order]


def scores(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("kind", FORESTS)
def test_estimator_checks(kind):
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": BOOTSTRAP for form in ("dense", "sparse")
    }
    support.assert_passes_estimator_checks(kind(10), excused)


@pytest.mark.parametrize(
    ("kind", "load"),
    [(RandomForestClassifier, load_digits), (RandomForestRegressor, load_diabetes)],
)
def test_as_accurate_as_scikit_learn(kind, load):
    X, y = load(return_X_y=True)
    ours, theirs = (
        forest(100, oob_score=True, random_state=0).fit(X, y)
        for forest in (kind, getattr(sklearn.ensemble, kind.__name__))
    )
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)
    sizes = [np.mean([tree.tree_.node_count for tree in forest]) for forest in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.03)
    assert np.abs(ours.feature_importances_ - theirs.feature_importances_).max() < 0.06


@pytest.mark.parametrize("kind", FORESTS)
def test_a_forest_is_the_mean_of_trees_grown_on_its_samples(kind, data):
    X, y = data
    forest = kind(7, max_samples=0.8, min_samples_leaf=2, random_state=0).fit(X, y)
    trees = [
        clone(tree).fit(X, y, np.bincount(rows, minlength=500))
        for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True)
    ]
    assert {len(rows) for rows in forest.estimators_samples_} == {400}
    np.testing.assert_allclose(scores(forest, X), np.mean([scores(t, X) for t in trees], axis=0))
    np.testing.assert_equal(forest.apply(X), np.transpose([tree.apply(X) for tree in trees]))
    importances = np.mean([tree.feature_importances_ for tree in trees], axis=0)
    np.testing.assert_allclose(forest.feature_importances_, importances)
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[3] : starts[4]] != trees[3].decision_path(X)).nnz == 0


@pytest.mark.parametrize("kind", FORESTS)
def test_one_row_a_call_equals_a_batch(kind, data):
    X, y = data
    forest = kind(600, max_depth=3, random_state=0).fit(X[:100], y[:100])
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(lambda row: scores(forest, row[None])[0], X[:50]))
    np.testing.assert_equal(np.array(singles), scores(forest, X)[:50])
    np.testing.assert_equal(scores(forest, scipy.sparse.csr_array(X)), scores(forest, X))


@pytest.mark.parametrize("trees", [1, 2, 10, 41])
def test_labels_are_those_of_the_highest_probability(trees):
    X, y = load_digits(return_X_y=True)
    forest = RandomForestClassifier(trees, random_state=0).fit(X[:600], y[:600] % 3)
    np.testing.assert_equal(forest.predict(X), forest.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("width", [2, 2**21])
def test_values_that_tie_in_float32_are_told_apart(width):
    # The wide matrix leaves no room for a packed node's fields in 32 bits.
    rng = np.random.default_rng(0)
    values = np.concatenate([centre + np.arange(-500, 500) * 1e-12 for centre in (-3, 0, 1)])
    y = rng.random(3000)
    (tree,) = RandomForestRegressor(1, bootstrap=False).fit(values[:, None], y)._ensemble.trees
    rows = np.arange(3000) if width == 2 else np.array([1, 1500, 2998])
    X = np.zeros((len(rows), width))
    X[:, -1] = values[rows]
    np.testing.assert_equal(
        TreeEnsemble((tree.with_columns([width - 1]),), width).sums(X)[:, 0], y[rows]
    )


@pytest.mark.parametrize("density", [0.02, 0.3])
def test_sparse_rows_give_what_dense_ones_do(density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60)) * (rng.random((300, 60)) < density)
    y, rows = rng.random(300), scipy.sparse.csr_array(X)
    forest = RandomForestRegressor(30, max_features=9, oob_score=True, random_state=0)
    results = [
        (
            forest.fit(Z, y).oob_prediction_,
            forest.apply(-Z),
            forest.predict_quantiles(Z),
            forest.oob_permutation_importances(Z, y, random_state=0).importances,
        )
        for Z in (X, rows)
    ]
    np.testing.assert_equal(*results)


def test_no_hidden_approximation():
    X = np.arange(1000.0)[:, None]
    y = X[:, 0] == 500
    assert RandomForestClassifier(5, bootstrap=False).fit(X, y).score(X, y) == 1


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([0, 1, 0, 3, 6, 0])
    forest = RandomForestRegressor(5, max_samples=4000, random_state=0)
    forest.fit(np.arange(6.0)[:, None], np.arange(6), weights)
    shares = np.bincount(np.concatenate(forest.estimators_samples_), minlength=6) / 20_000
    np.testing.assert_allclose(shares, weights / 10, rtol=0.06)


def test_balanced_classes(data):
    X, y = data
    forest = RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0).fit(X, y)
    np.testing.assert_allclose([tree.tree_.value[0, 0] for tree in forest], 0.5)
    forest.set_params(class_weight="balanced").fit(X, y)
    weighted = RandomForestClassifier(5, random_state=0)
    weighted.fit(X, y, compute_sample_weight("balanced", y))
    np.testing.assert_equal(forest.predict_proba(X), weighted.predict_proba(X))


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("outputs", [1, 2])
def test_out_of_bag_predictions(kind, outputs, data):
    X, y = data
    y = y if outputs == 1 else np.column_stack([y, X[:, 4] > 0])
    forest = kind(30, oob_score=True, random_state=0).fit(X, y)
    unseen = np.array([~np.isin(np.arange(500), rows) for rows in forest.estimators_samples_])
    votes = np.array([scores(tree, X) for tree in forest])
    if kind is RandomForestClassifier and outputs == 2:
        votes = np.moveaxis(votes, 1, -1)
    expected = np.einsum("tr,tr...->r...", unseen / unseen.sum(axis=0), votes)
    if kind is RandomForestRegressor:
        np.testing.assert_allclose(forest.oob_prediction_, expected)
        assert forest.oob_score_ == pytest.approx(r2_score(y, expected))
    else:
        np.testing.assert_allclose(forest.oob_decision_function_, expected)
        right = forest.oob_decision_function_.argmax(axis=1) == y
        assert forest.oob_score_ == right.reshape(500, -1).all(axis=1).mean()


def test_out_of_bag_options(data):
    X, y = data
    forest = RandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == f1_score(y, forest.oob_decision_function_.argmax(axis=1))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        RandomForestClassifier(1, oob_score=True).fit(X, y)
    with pytest.raises(ValueError, match="bootstrap=True"):
        RandomForestClassifier(bootstrap=False, oob_score=True).fit(X, y)


@pytest.mark.parametrize("kind", FORESTS)
def test_permutation_importances_match_plain_shuffling(kind, data):
    X, y = data
    forest = kind(60, random_state=0).fit(X, y)
    rng, rises = np.random.default_rng(0), np.zeros(6)
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.arange(500), drawn)
        for column in range(6):
            shuffled = X[rows]
            shuffled[:, column] = rng.permutation(shuffled[:, column])
            before, after = (np.mean((tree.predict(Z) - y[rows]) ** 2) for Z in (X[rows], shuffled))
            rises[column] += (after - before) / 60
    result = forest.oob_permutation_importances(X, y, random_state=0)
    assert result.importances.shape == (6, 60)
    np.testing.assert_allclose(result.importances_mean, rises, atol=0.015)
    assert result.importances_mean[:2].max() > 0.1
    with pytest.raises(ValueError, match="training rows"):
        forest.oob_permutation_importances(X[1:], y[1:])


@pytest.mark.parametrize("kind", FORESTS)
def test_a_warm_start_ends_as_one_fit_does(kind, data):
    X, y = data
    whole = kind(31, oob_score=True, random_state=0).fit(X, y)
    forest = kind(3, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=31, oob_score=True).fit(X, y)
    np.testing.assert_equal(scores(forest, X), scores(whole, X))
    assert forest.oob_score_ == whole.oob_score_
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, y)
    with pytest.raises(ValueError, match="larger or equal"):
        forest.set_params(n_estimators=5).fit(X, y)


def test_a_warm_start_keeps_its_classes():
    X, y = np.arange(9.0)[:, None], np.repeat(["a", "b", "c"], 3)
    forest = RandomForestClassifier(1, warm_start=True, bootstrap=False).fit(X, y)
    forest.set_params(n_estimators=2).fit(X[3:], y[3:])
    assert forest.predict_proba([[0], [8]]).tolist() == [[0.5, 0.5, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="'d'"):
        forest.set_params(n_estimators=3).fit(X[:2], ["a", "d"])


def test_trees_can_be_added_and_dropped(data):
    X, y = data
    first, second = (RandomForestClassifier(4, random_state=s).fit(X, y) for s in (0, 1))
    alone, joined = first.predict_proba(X), (first.predict_proba(X) + second.predict_proba(X)) / 2
    first.estimators_.extend(second.estimators_)
    np.testing.assert_allclose(first.predict_proba(X), joined)
    first.estimators_ = first.estimators_[:4]
    np.testing.assert_equal(first.predict_proba(X), alone)
    with pytest.raises(ValueError, match="classes"):
        first.estimators_ += RandomForestClassifier(1).fit(X, y + 1).estimators_


@pytest.mark.parametrize("min_samples_leaf", [1, 5, 100])
def test_quantiles_follow_meinshausens_definition(min_samples_leaf, data):
    X = data[0]
    y = X[:, 0] + np.random.default_rng(0).normal(size=500)
    forest = RandomForestRegressor(9, min_samples_leaf=min_samples_leaf, random_state=0).fit(X, y)
    levels, queries = [0, 0.1234, 0.5001, 0.9321, 1], X[:20] + 0.1
    draws = np.transpose([np.bincount(rows, minlength=500) for rows in forest.estimators_samples_])
    leaves, found = forest.apply(X), forest.predict_quantiles(queries, levels)
    for own, quantiles in zip(forest.apply(queries), found, strict=True):
        votes = (leaves == own) * draws
        weights = (votes / votes.sum(axis=0)).sum(axis=1)
        used = weights > 0
        expected = np.quantile(y[used], levels, weights=weights[used], method="inverted_cdf")
        np.testing.assert_equal(quantiles, expected)
    np.testing.assert_equal(forest.predict_quantiles(queries, 0.5001), found[:, 2])


def test_quantiles_of_large_leaves_and_several_outputs():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(30_000, 1))
    y = rng.random((30_000, 2)) * [1, -10] + X
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    expected = [[[0.1, -9], [0.9, -1]], [[1.1, -8], [1.9, 0]]]
    errors = forest.predict_quantiles([[0], [1]], [0.1, 0.9]) - expected
    assert np.abs(errors / [1, 10]).max() < 0.01
    with pytest.raises(ValueError, match="from 0 to 1"):
        forest.predict_quantiles(X, [50])


@pytest.mark.parametrize("n_rows", [300, 70_000])
def test_trees_share_the_targets_that_they_drew(n_rows, tmp_path):
    X = np.zeros((n_rows, 1))
    y = np.random.default_rng(0).normal(size=(n_rows, 3))
    forest = RandomForestRegressor(4, max_samples=50, random_state=0).fit(X, y)
    drawn = np.concatenate(forest.estimators_samples_)
    expected = np.quantile(y[drawn], [0.1234, 0.77], axis=0, method="inverted_cdf")
    persistence.save(forest, tmp_path / "forest")
    for model in (
        forest,
        pickle.loads(pickle.dumps(forest)),
        persistence.load(tmp_path / "forest"),
    ):
        np.testing.assert_equal(model.predict_quantiles(X[:1], [0.1234, 0.77])[0], expected)
        first, *others = model._ensemble.trees
        np.testing.assert_equal(first.targets, y[np.unique(drawn)])
        assert all(tree.targets is first.targets for tree in others)

    forest._ensemble = TreeEnsemble((replace(first, targets=first.targets[:1]),), 1)
    with pytest.raises(ValueError, match="target that its tree lacks"):
        forest.predict_quantiles(X[:1])


@pytest.mark.parametrize("kind", FORESTS)
def test_same_bits_on_any_threads_and_after_a_fork(kind):
    X, y = make_classification(2000, 10, random_state=0)

    def compute():
        forest = kind(20, max_depth=8, random_state=0).fit(X, y)
        return scores(forest, X), forest.oob_permutation_importances(
            X, y, random_state=0
        ).importances

    support.assert_same_bits_on_any_threads(compute)
    np.testing.assert_equal(support.in_forked_child(compute), compute())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_table_beyond_the_cache_is_fitted_exactly(dtype):
    rng = np.random.default_rng(0)
    X = rng.integers([2, 100, 1000, 10**6] * 4, size=(80_000, 16)).astype(dtype)
    y = rng.random(80_000)
    rows = np.arange(80_000) % 200 == 0
    large = RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y, rows)
    small = clone(large).fit(X[rows], y[rows])
    np.testing.assert_equal(large.predict(X), small.predict(X))


def test_progress_bar_changes_nothing(data, capsys):
    quiet, loud = (RandomForestClassifier(21, random_state=0, verbose=v).fit(*data) for v in (0, 1))
    assert "21/21" in capsys.readouterr().err
    np.testing.assert_equal(quiet.predict_proba(data[0]), loud.predict_proba(data[0]))


def test_ctrl_c():
    X, y = make_classification(50_000, 20, random_state=0)
    support.assert_interruptible(lambda: RandomForestRegressor(100_000).fit(X, y))


def test_a_forest_beyond_memory_is_refused(data):
    with pytest.raises(MemoryError, match="GB"):
        RandomForestClassifier(10**12).fit(*data)


def test_pickles_are_a_third_of_scikit_learns_and_hold_no_caches():
    X, y = make_classification(4000, 8, flip_y=0.5, random_state=0)
    ours = RandomForestClassifier(5, random_state=0).fit(X, y)
    theirs = sklearn.ensemble.RandomForestClassifier(5, random_state=0).fit(X, y)
    stored, expected = pickle.dumps(ours), ours.predict_proba(X)
    assert len(stored) < len(pickle.dumps(theirs)) / 3
    assert ours.estimators_[0].tree_.value.any()
    assert len(pickle.dumps(ours)) == len(stored)
    np.testing.assert_equal(pickle.loads(stored).predict_proba(X), expected)


@pytest.mark.slow
def test_published_fashion_mnist_accuracy(load_split):
    data = load_split("fashion_mnist", None, np.float32)
    model = RandomForestClassifier(100, criterion="entropy", max_depth=100, random_state=0)
    assert model.fit(data.X_train, data.y_train).score(data.X_test, data.y_test) >= 0.873 - 0.01


@pytest.mark.parametrize(
    ("trees_that_fit", "threads", "sharing"), [(0.5, 1, 1), (1.25, 1, 3), (3, 3, 8), (100, 8, 8)]
)
def test_threads_are_cut_to_those_whose_trees_fit_in_memory(
    monkeypatch, trees_that_fit, threads, sharing
):
    X, y = np.arange(1000.0)[:, None], np.arange(1000.0)
    data = TrainingSet(X, Targets.of_values(y, len(y)))
    # A full tree: 64 bytes a row, and twice the room for 2,002 nodes of 64 bytes.
    per_tree = 64 * 1000 + 2 * 2002 * 64
    monkeypatch.setattr(_growth, "memory_limit", lambda: int(2 * trees_that_fit * per_tree))
    monkeypatch.setattr(_growth.runtime, "max_threads", lambda: 8)
    rules = data.rules(DecisionTreeRegressor())
    assert data.threads_with_room(rules, 50) == threads
    # A thread that helps with another's tree takes 32 bytes a row.
    assert data.threads_with_room(rules, 1) == sharing


def test_extra_trees_see_all_rows_and_draw_uniform_thresholds():
    forest = ExtraTreesRegressor(400, random_state=0).fit([[0.0], [1.0]], [0, 1])
    np.testing.assert_array_equal(forest.predict([[0.0], [1.0]]), [0, 1])
    thresholds = [tree.tree_.threshold[0] for tree in forest]
    assert scipy.stats.kstest(thresholds, "uniform").pvalue > 0.01
