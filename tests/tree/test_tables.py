"""Trees and forests on frames with text, dates and gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastml._base.table import check_table
from fastml._trees import TreeModel
from fastml.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from tests.trees.reference import scores_by_walking


def table(n=600):
    rng = np.random.default_rng(0)
    cells = {
        "colour": rng.choice(np.array(["red", "green", "blue", "grey", None]), n).tolist(),
        "town": [f"t{town}" for town in rng.integers(80, size=n)],
        "member": rng.random(n) < 0.5,
        "day": np.datetime64("2020-01-01", "ms") + rng.integers(400, size=n).astype("m8[D]"),
        "size": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
    }
    X = pd.DataFrame(cells)
    y = X.colour.isin(["red", "blue"]) + 2.0 * X.town.str[-1].isin([*"147"]) + X["size"].isna()
    return cells, X, (y + (X.day > "2020-06-01") * X.member).to_numpy()


def test_pandas_and_polars_give_one_exact_tree():
    cells, X, y = table()
    model = DecisionTreeRegressor(random_state=0).fit(X, y)
    other = DecisionTreeRegressor(random_state=0).fit(pl.DataFrame(cells), y)
    np.testing.assert_equal(model.predict(X), y)
    np.testing.assert_equal(other.apply(X), model.apply(pl.DataFrame(cells)))


def test_an_unseen_category_counts_as_missing():
    _, X, y = table()
    model = RandomForestRegressor(10, random_state=0).fit(X, y)
    missing = model.predict(X.assign(colour=None))
    np.testing.assert_equal(model.predict(X.assign(colour="mauve")), missing)
    assert (missing != model.predict(X.assign(colour="red"))).any()


def test_wrong_columns_are_named():
    _, X, y = table()
    model = DecisionTreeRegressor().fit(X, y)
    with pytest.raises(ValueError, match="town"):
        model.predict(X.drop(columns="town"))
    with pytest.raises(ValueError, match="town"):
        model.predict(X[["town", "colour", "member", "day", "size"]])
    with pytest.raises(ValueError, match="no order"):
        DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y)


def test_numbered_columns_in_another_order_are_refused():
    X = pd.DataFrame({0: [*"xxxx"], 1: [*"aabb"]})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"\['1', '0'\]"):
        model.predict(X[[1, 0]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_bag_may_draw_a_column_of_a_frame_twice(library):
    X, y = library.DataFrame({"a": [*"xy"] * 20, "b": [*"uv"] * 20}), [0, 1] * 20
    bag = BaggingClassifier(RandomForestClassifier(3), bootstrap_features=True, random_state=0)
    assert bag.fit(X, y).score(X, y) == 1
    assert any(first == second for first, second in bag.estimators_features_)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_many_classes_are_separated_by_categories(splitter):
    levels = np.random.default_rng(0).integers(24, size=500)
    X = pd.DataFrame({"level": levels.astype(str)})
    model = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X, levels % 12)
    assert model.score(X, levels % 12) == 1
    assert splitter == "random" or model.get_n_leaves() == 12


@pytest.mark.parametrize("rows_per_id", [1, 2, 10])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_depth=5, random_state=0),
        RandomForestRegressor(20, random_state=0),
        RandomForestClassifier(20, random_state=0),
    ],
)
def test_ids_do_not_ruin_a_model(model, rows_per_id):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(4000, 3)), columns=[*"abc"])
    y = (X.a + X.b + rng.normal(size=4000) > 3).astype(int)
    with_ids = X.assign(id=(rng.permutation(4000) // (2 * rows_per_id - 1)).astype(str))
    plain, noisy = (model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for X in (X, with_ids))
    assert noisy > plain - 0.015


def test_names_do_not_ruin_a_model_of_a_short_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "name": np.arange(300).astype(str)})
    y = X.x + 0.8 * rng.normal(size=300) > 0
    model = DecisionTreeClassifier(random_state=0).fit(X[:30], y[:30])
    assert model.feature_importances_.tolist() == [1, 0]


def test_boosting_does_not_memorise_families():
    rng = np.random.default_rng(0)
    families = rng.integers(300, size=3000)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=[*"abc"])
    y = X.sum(axis=1) + rng.normal(size=300)[families] + 0.5 * rng.normal(size=3000) > 0
    model = AdaBoostClassifier(n_estimators=100, random_state=0)
    plain, named = (
        model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for X in (X, X.assign(family=families.astype(str)))
    )
    assert named > plain - 0.02


def test_many_categories_with_a_real_effect_are_used():
    rng = np.random.default_rng(0)
    shops = rng.integers(300, size=6000)
    X = pd.DataFrame({"shop": shops.astype(str), "noise": rng.random(6000)})
    y = rng.normal(size=300)[shops] + 0.3 * rng.normal(size=6000)
    model = RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.85


def test_export_text_names_sets_dates_and_gaps():
    def first_rule(column):
        model = DecisionTreeClassifier().fit(pd.DataFrame({"x": column}), [1, 0, 0, 1, 0])
        return export_text(model, feature_names=["x"]).splitlines()[0]

    assert first_rule(["a", "b", "c", "d", "c"]) == "|--- x in {'a', 'd'}"
    assert first_rule([None, 1.0, 1.0, None, 2.0]) == "|--- x is not missing"
    days = pd.to_datetime([f"2020-01-0{day}" for day in (1, 3, 3, 1, 5)])
    assert first_rule(days) == "|--- x <= 2020-01-02T00:00:00"
    assert first_rule(days - days[0]) == "|--- x <= 86400.00 seconds"
    zoned = pd.Series(list(days.tz_localize("Asia/Tokyo")), dtype=object)
    assert first_rule(zoned) == "|--- x <= 2020-01-01T15:00:00"


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(), RandomForestRegressor(3), RandomForestClassifier(3, max_depth=6)],
)
def test_tree_ensemble_describe_the_model(model):
    _, X, y = table()
    model.set_params(random_state=0).fit(X[:500], y[:500].astype(int))
    assert isinstance(model, TreeModel)
    expected = getattr(model, "predict_proba", model.predict)(X[400:]).reshape(200, -1)
    scores = scores_by_walking(model._tree_ensemble(), check_table(model, X[400:]))
    np.testing.assert_allclose(scores, expected, atol=1e-12)
