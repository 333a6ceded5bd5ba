import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.linear_model import LinearRegression

from fastml.ensemble import RandomForestClassifier
from fastml.privacy import attribute_inference
from fastml.tree import DecisionTreeRegressor


def people(n_rows=900):
    """The club agrees with the group in 80% of the rows, and nothing else tells of it."""
    rng = np.random.default_rng(0)
    group = rng.random(n_rows) < 0.5
    club = np.where(group ^ (rng.random(n_rows) < 0.2), "chess", "golf")
    age = np.where(rng.random(n_rows) < 0.1, np.nan, rng.uniform(20, 70, n_rows))
    columns = {"group": np.where(group, "x", "y"), "club": club, "age": age}
    return pd.DataFrame(columns).assign(luck=rng.random(n_rows)), rng.normal(size=n_rows)


def test_recovery_and_proxies_match_how_the_rows_were_made():
    X, y = people()
    model = DecisionTreeRegressor(max_depth=1).fit(X, X.luck)
    result = attribute_inference(model, X, y, column="group", random_state=0)
    assert result.baseline == pytest.approx(0.5, abs=0.04)
    assert result.from_columns == pytest.approx(0.8, abs=0.05)
    assert next(iter(result.proxies)) == "club"
    assert result.proxies == pytest.approx({"club": 0.36, "age": 0, "luck": 0}, abs=0.06)
    assert abs(result.model_gain) < 0.04
    assert result.with_output < 0.84
    same = attribute_inference(model, pl.from_pandas(X), list(y), column=0, random_state=0)
    assert vars(same) == vars(result)


def test_a_model_that_memorises_gives_more_away():
    X, y = people()
    model = RandomForestClassifier(30, max_features=1, bootstrap=False, random_state=0)
    result = attribute_inference(model.fit(X, y > 0), X, y > 0, column="group", random_state=0)
    assert result.model_gain_interval[0] > 0.05
    assert result.model_gain == result.with_model - result.with_label


def test_the_model_is_not_blamed_for_what_the_label_tells():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=600), rng.normal(size=600)])
    y = 10 * X[:, 0] + rng.normal(size=600)
    result = attribute_inference(LinearRegression().fit(X, y), X, y, column=0, random_state=0)
    assert result.from_columns < 0.6
    assert result.with_label > 0.99
    assert abs(result.model_gain) < 0.01


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("column", "n_values"), [(0, 4), ([1, 2, 3], 3), (-1, 2)])
def test_numbers_and_one_hot_groups_show_in_a_linear_output(form, column, n_values):
    rng = np.random.default_rng(0)
    hot, mostly_largest = np.eye(3)[rng.integers(3, size=500)], np.minimum(rng.random(500), 0.2)
    X, y = np.column_stack([rng.random(500), hot, mostly_largest]), rng.normal(size=500)
    model = LinearRegression().fit(X, y)
    result = attribute_inference(model, form(X), y, column=column, max_rows=400, random_state=0)
    assert (result.n_values, result.n_rows) == (n_values, 400)
    assert result.with_output > 0.9 > result.with_model


def test_gaps_are_left_out_and_rare_categories_merge():
    X, y = people(300)
    X["town"] = [f"town {at % 40}" for at in range(300)]
    model = DecisionTreeRegressor().fit(X, y)
    assert attribute_inference(model, X, y, column="age").n_rows == X.age.count()
    assert attribute_inference(model, X, y, column="town").n_values == 12


def test_bad_input_is_named():
    X, y = people(100)
    model = DecisionTreeRegressor().fit(X, y)
    for rows, column, message in [
        (X, "sex", "'sex' is not in X"),
        (X, list(X), "leave at least one"),
        (X[:10], "group", "Too few rows"),
        (X.assign(group="x"), "group", "one value only"),
    ]:
        with pytest.raises(ValueError, match=message):
            attribute_inference(model, rows, y[: len(rows)], column=column)


@pytest.mark.parametrize("column", ["group", "born", "member", "visits"])
def test_columns_of_any_type(column):
    X, y = people(200)
    X = X.astype({"group": "category"}).assign(
        born=pd.date_range("1990-01-01", periods=200),
        member=X.luck > 0.5,
        visits=pd.array([None, 1, 2, 3] * 50, dtype="Int64"),
    )
    model = DecisionTreeRegressor(random_state=0).fit(X.set_axis([7] * 200), y)
    result = attribute_inference(model, X.set_axis([7] * 200), y, column=column, random_state=0)
    assert result.n_rows == X[column].count()
    assert set(result.proxies) == set(X) - {column}
