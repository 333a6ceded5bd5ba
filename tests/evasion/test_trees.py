import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from fastml import ThreatModel
from fastml.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.evasion import minimal_perturbation, perturbation_within, shift_prediction
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.support import assert_interruptible, assert_same_bits_on_any_threads

NORMS = [np.inf, 2, 1]
SCALE = np.array([1.0, 0.7, 2.3])
GRID = np.array(list(itertools.product(range(8), repeat=3)), dtype=float)
CLASSIFIERS = {
    "tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "forest": RandomForestClassifier(6, random_state=0),
    "impure forest": RandomForestClassifier(4, min_samples_leaf=3, random_state=0),
    "bag": BaggingClassifier(n_estimators=4, max_features=2, random_state=0),
    "boosted": AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8),
    "their tree": sklearn.tree.DecisionTreeClassifier(random_state=0),
    "their forest": sklearn.ensemble.ExtraTreesClassifier(4, random_state=0),
    "scaled": make_pipeline(
        StandardScaler(), sklearn.ensemble.RandomForestClassifier(4, random_state=0)
    ),
    "partly scaled": make_pipeline(
        make_column_transformer((StandardScaler(), [1]), remainder="passthrough"),
        sklearn.ensemble.RandomForestClassifier(4, random_state=0),
    ),
    "ours scaled": make_pipeline(MinMaxScaler(), RandomForestClassifier(4, random_state=0)),
}


def grid_data():
    random = np.random.default_rng(0)
    X = GRID[random.choice(len(GRID), 60)]
    return X, np.digitize(X @ [1, -1, 0.5] + random.normal(size=60), [0, 3.5])


def nearest(costs, wins, norm):
    """Brute force: ``costs`` is (rows, candidates, columns), ``wins`` (rows, candidates)."""
    return np.where(wins, np.linalg.norm(costs, norm, axis=2), np.inf).min(axis=1)


def assert_optimal(result, expected):
    assert result.method == "trees"
    np.testing.assert_allclose(result.distance, expected, rtol=1e-12)
    np.testing.assert_allclose(result.lower_bound, expected, rtol=1e-12)
    assert (result.lower_bound <= result.distance).all()


@pytest.mark.parametrize("target", [None, 0, 2])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_equals_brute_force_on_integers(name, norm, target):
    X, y = grid_data()
    model, rows = CLASSIFIERS[name].fit(X, y), GRID[::29]
    labels = model.predict(GRID)
    wins = labels != model.predict(rows)[:, None] if target is None else labels[None] == target
    result = minimal_perturbation(
        model, rows, norm=norm, bounds=(0, 7), integer=True, scale=SCALE, target=target
    )
    assert_optimal(result, nearest((GRID - rows[:, None]) / SCALE, wins, norm))


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_fixed_columns_can_make_a_row_provably_safe(name):
    X, y = grid_data()
    model, rows = CLASSIFIERS[name].fit(X, y), GRID[::13]
    change = GRID - rows[:, None]
    wins = (model.predict(GRID) != model.predict(rows)[:, None]) & ~change[..., :2].any(axis=2)
    expected = nearest(change, wins, 2)
    assert np.isinf(expected).any()
    result = minimal_perturbation(model, rows, norm=2, bounds=(0, 7), integer=True, mutable=[2])
    assert_optimal(result, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "name", ["their forest", "forest", "scaled", "partly scaled", "ours scaled"]
)
def test_every_representable_value_is_accounted_for(name, dtype):
    # So far from zero that the grid holds every number of this type within the bounds.
    start = dtype(-1e6 if dtype is np.float32 else 1 + 2.0**-24 - 2.0**-50)
    X, y = grid_data()
    X, grid = ((start + cells * abs(np.spacing(start))).astype(dtype) for cells in (X, GRID))
    model, rows = CLASSIFIERS[name].fit(X, y), grid[::29]
    wins = model.predict(grid) != model.predict(rows)[:, None]
    result = minimal_perturbation(model, rows, norm=1, bounds=(grid.min(), grid.max()))
    assert_optimal(result, nearest(grid.astype(float) - rows[:, None], wins, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("steps", [[], [StandardScaler()], [StandardScaler(), MinMaxScaler()]])
def test_the_last_bit_is_needed_against_a_float32_comparison(steps, dtype):
    random = np.random.default_rng(1)
    X = np.append(random.normal(3, 10, 60), [-1e-3, 1e-3])[:, None].astype(dtype)
    y = np.append(random.integers(2, size=60), [0, 1])
    model = make_pipeline(*steps, sklearn.tree.DecisionTreeClassifier()).fit(X, y)
    result = minimal_perturbation(model, X)
    assert result.success.all()
    np.testing.assert_array_equal(result.lower_bound, result.distance)
    np.testing.assert_array_equal(model.predict(np.nextafter(result.X, X)), y)


def table_models():
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town", "job"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["age"]),
    )
    theirs = sklearn.ensemble.RandomForestClassifier(3, random_state=0)
    return [RandomForestClassifier(3, random_state=0), make_pipeline(encoder, theirs)]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("model", table_models(), ids=["native", "one-hot"])
def test_equals_brute_force_with_categories_and_gaps(model, norm):
    random = np.random.default_rng(2)
    # More towns than one machine word has bits.
    levels = [[f"t{at}" for at in range(70)], ["a", "b", "c"], np.arange(6.0)]
    cells = itertools.product(*([*known, np.nan] for known in levels))
    grid = pd.DataFrame(cells, columns=["town", "job", "age"])
    X = grid.sample(700, random_state=0)
    y = X.age.fillna(4) + 2 * (X.job == "b") + 2 * (X.town > "t5") + random.normal(size=700) > 4
    model.fit(X, y)
    rows = pd.concat([X.iloc[:20], X[X.town.isna()].iloc[:3]])
    differs = [rows[name].to_numpy()[:, None] != grid[name].to_numpy() for name in ("town", "job")]
    ages = np.nan_to_num(rows.age.to_numpy()[:, None] - grid.age.to_numpy())
    gaps = rows.isna().to_numpy()[:, None]
    costs = np.where(gaps, 0, np.stack([*differs, ages], axis=2) / [0.4, 0.8, 1])
    wins = model.predict(grid) != model.predict(rows)[:, None]
    wins &= (gaps == grid.isna().to_numpy()).all(axis=2)
    result = minimal_perturbation(
        model, rows, norm=norm, bounds={"age": (0, 5)}, integer=["age"], scale=[0.4, 0.8, 1]
    )
    assert_optimal(result, nearest(costs, wins, norm))


@pytest.mark.parametrize("eps", [1.01, 2.01])
def test_a_budget_of_few_switches_beside_cheap_numbers_equals_brute_force(eps):
    cells = itertools.product([f"t{at}" for at in range(70)], "abc", range(4), range(5))
    grid = pd.DataFrame(cells, columns=["town", "job", "children", "age"])
    X, rows, scale = grid.sample(900, random_state=0), grid[::301], [1, 1, 1, 500]
    y = X.age + X.children + 2 * (X.job == "b") + np.random.default_rng(0).normal(size=900)
    changes = [rows[name].to_numpy()[:, None] != grid[name].to_numpy() for name in ("town", "job")]
    changes += [rows[name].to_numpy()[:, None] - grid[name].to_numpy() for name in grid.columns[2:]]
    is_near = (np.abs(np.stack(changes, axis=2)) / scale).sum(axis=2) <= eps
    threat = ThreatModel(
        norm=1, budget=eps, scale=scale, bounds={"children": (0, 3), "age": (0, 4)}
    )

    model = RandomForestRegressor(5, random_state=0).fit(X, y)
    best = np.where(is_near, model.predict(grid), -np.inf).max(axis=1) - model.predict(rows)
    result = shift_prediction(model, rows, threat=threat, direction="up")
    np.testing.assert_allclose([result.shift, result.upper_bound], [best, best], atol=1e-9)

    model = RandomForestClassifier(5, random_state=0).fit(X, y > 7)
    falls = (is_near & (model.predict(grid) != model.predict(rows)[:, None])).any(axis=1)
    options = {"max_queries": 2000, "starts": None, "random_state": 0}
    result = perturbation_within(model, rows, threat, np.array([eps]), **options)
    np.testing.assert_array_equal([result.success, result.lower_bound <= eps], [falls, falls])


def test_one_hot_columns_stay_one_hot():
    X, y = grid_data()
    X, grid = (np.hstack([A[:, :2], A[:, 2:] == np.arange(8)]) for A in (X, GRID))
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    change = GRID - GRID[::29, None]
    change[..., 2] = change[..., 2] != 0
    wins = model.predict(grid) != model.predict(grid[::29])[:, None]
    result = minimal_perturbation(
        model, grid[::29], norm=1, bounds=(0, 7), integer=True, one_hot=[range(2, 10)]
    )
    assert_optimal(result, nearest(change, wins, 1))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(random_state=0),
        RandomForestRegressor(5, random_state=0),
        BaggingRegressor(n_estimators=3, random_state=0),
        make_pipeline(StandardScaler(), sklearn.ensemble.RandomForestRegressor(4, random_state=0)),
    ],
)
def test_shift_equals_brute_force(model, norm):
    X, _ = grid_data()
    model, rows = model.fit(X, np.sin(X).sum(axis=1)), GRID[::29]
    within = np.linalg.norm((GRID - rows[:, None]) / SCALE, norm, axis=2) <= 2
    for sign in (1, -1):
        shifts = sign * (model.predict(GRID) - model.predict(rows)[:, None])
        expected = np.where(within, shifts, 0).max(axis=1)
        result = shift_prediction(
            model, rows, eps=2, direction=sign, norm=norm, bounds=(0, 7), integer=True, scale=SCALE
        )
        np.testing.assert_allclose(sign * result.shift, expected, atol=1e-12)
        np.testing.assert_allclose(result.upper_bound, expected, atol=1e-12)
        assert (result.upper_bound >= sign * result.shift).all()


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(3)
    X = random.random((400, 12))
    y = np.digitize(X[:, :6].sum(axis=1) + 0.3 * random.normal(size=400), [2.6, 3.4])
    return RandomForestClassifier(70, random_state=0).fit(X, y), X


@pytest.mark.parametrize("target", [None, 2])
@pytest.mark.parametrize("norm", NORMS)
def test_an_unfinished_proof_stays_below_what_a_longer_search_finds(large, norm, target):
    model, X = large
    # The rows that the forest is surest of are the hardest.
    rows = X[np.argsort(model.predict_proba(X)[:, 0], kind="stable")[-4:]]
    options = {"norm": norm, "bounds": (0, 1), "target": target, "method": "trees"}
    short = minimal_perturbation(model, rows, max_queries=100, random_state=0, **options)
    long = minimal_perturbation(model, rows, random_state=1, **options)
    assert long.success.all()
    assert (short.lower_bound > 0).all()
    assert (short.lower_bound < long.lower_bound).any()
    assert (np.maximum(short.lower_bound, long.lower_bound) <= long.distance).all()


def test_a_very_deep_tree():
    X = np.arange(4000.0)[:, None]
    model = DecisionTreeClassifier().fit(X, X[:, 0] % 2)
    assert_optimal(minimal_perturbation(model, X[::500], integer=True), 1)


def test_same_bits_on_any_threads(large):
    model, X = large
    assert_same_bits_on_any_threads(lambda: minimal_perturbation(model, X[:6], random_state=0).X)


def test_interruptible(large):
    model, X = large
    assert_interruptible(lambda: minimal_perturbation(model, X, norm=1, max_queries=10**7))


@pytest.mark.parametrize("size", [2.0**600, 2.0**-600])
def test_squared_distances_neither_overflow_nor_vanish(size):
    X, y = grid_data()
    plain, scaled = (
        minimal_perturbation(DecisionTreeClassifier(random_state=0).fit(rows, y), rows, norm=2)
        for rows in (X + 0.25, (X + 0.25) * size)
    )
    assert_optimal(scaled, plain.distance * size)


def test_a_model_that_reads_categories_as_their_numbers():
    frame = pd.DataFrame(itertools.product([10, 20, 30], range(5)), columns=["code", "x"])
    y = (frame.code == 30) & (frame.x > 3)
    frame["code"] = frame.code.astype("category")
    model = sklearn.tree.DecisionTreeClassifier().fit(frame, y)
    expected = np.where(y, 1, (frame.code != 30) + 4 - frame.x)
    threat = ThreatModel(levels={"code": [10, 20, 30]}, norm=1)
    assert_optimal(minimal_perturbation(model, frame, threat=threat), expected)
