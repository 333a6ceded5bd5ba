"""Poison under a threat model, and for wrapped models."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

from fastml import ThreatModel
from fastml.linear_model import LogisticRegression, Ridge
from fastml.poisoning import poison_classifier, poison_regression, poisoning_curve

random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "key": random.random(120),
        "age": random.integers(20, 60, 120),
        "net income": random.uniform(0, 10, 120),
        "previous": random.integers(1, 3, 120),
        "outcome": random.choice(["none", "won", "vip"], 120),
    }
)
X["debt"] = X["net income"] * random.random(120)
y = (X["net income"] - X.debt + X.age / 10 + 2 * (X.outcome == "won")).to_numpy()
y = y + random.normal(0, 0.3, 120)
THREAT = ThreatModel(
    mutable=X.columns[1:],
    bounds={"net income": (0, 12), "previous": (0, np.inf)},
    increase_only=["age"],
    levels={"outcome": ["none", "won"]},
    rules=["debt <= `net income`", "previous > 0 or outcome == 'none'"],
)


def pipeline(last):
    encoder = make_column_transformer((OneHotEncoder(), ["outcome"]), remainder="passthrough")
    return make_pipeline(encoder, last)


def refit(model, y, poison):
    return clone(model).fit(pd.concat([X, poison.X]), np.append(y, poison.y))


def assert_valid(rows):
    """Returns the clean rows that they were made from."""
    pd.testing.assert_series_equal(rows.dtypes, X.dtypes)
    before = X.set_index("key").loc[rows.key].reset_index()
    assert (rows.age >= before.age).all()
    assert rows["net income"].between(0, 12).all()
    assert rows.previous.between(0, 2).all()
    assert rows.outcome.isin(["none", "won"]).all()
    assert (
        (rows.debt <= rows["net income"]) & ((rows.previous > 0) | (rows.outcome == "none"))
    ).all()
    return before


@pytest.mark.parametrize("method", ["gradient", "statistical", "random_flip", "defence_aware"])
def test_regression_poison_keeps_the_threat_model(method):
    poison = poison_regression(
        pipeline(Ridge()), X, y, threat=THREAT, method=method, random_state=0
    )
    assert len(poison.y) == 13
    assert_valid(poison.X)


def test_the_ascent_under_rules_rivals_the_best_corner_that_they_allow():
    def error(rows, targets):
        table = pd.get_dummies(pd.concat([X, rows])).to_numpy(float)
        model = Ridge().fit(table, np.append(y, targets))
        return np.mean((model.predict(table[: len(X)]) - y) ** 2)

    poison = poison_regression(pipeline(Ridge()), X, y, threat=THREAT, random_state=0)
    sources, most = assert_valid(poison.X), X.debt.max()
    corners = itertools.product(
        [(0, X.debt.min()), (12, X.debt.min()), (12, most), (most, most)],
        [sources.age, X.age.max()],
        [(0, "none"), (2, "none"), (1, "won"), (2, "won")],
        [y.min(), y.max()],
    )
    errors = []
    for (income, debt), age, (previous, outcome), target in corners:
        cells = {"net income": max(income, debt), "debt": debt, "age": age, "previous": previous}
        errors.append(error(sources.assign(outcome=outcome, **cells), [target] * len(sources)))
    assert error(poison.X, poison.y) > 0.9 * max(errors)


@pytest.mark.parametrize("norm", ["inf", 1])
def test_a_budget_limits_the_change_from_a_clean_row(norm):
    threat = replace(THREAT, budget=2, norm=norm)
    rows = poison_regression(pipeline(Ridge()), X, y, threat=threat, random_state=0).X
    before, numbers = assert_valid(rows), X.columns.drop("outcome")
    costs = np.column_stack([rows[numbers] - before[numbers], rows.outcome != before.outcome])
    assert 1.9 < np.linalg.norm(costs, float(norm), axis=1).max() <= 2


@pytest.mark.parametrize("method", ["gradient", "flip", "random_flip"])
def test_classifier_poison_keeps_the_threat_model_and_helps_its_target(method):
    model, labels = pipeline(LogisticRegression()), np.where(y > np.median(y), "yes", "no")
    options = {"threat": replace(THREAT, target="yes"), "method": method, "random_state": 0}
    poison = poison_classifier(model, X, labels, rate=0.2, max_iter=5, **options)
    assert_valid(poison.X)
    assert set(poison.y) == {"yes"}
    assert (refit(model, labels, poison).predict(X[labels == "no"]) == "yes").mean() > 0.2


def test_a_curve_takes_a_threat_model_and_test_columns_by_name():
    options = {"rates": [0.1], "random_state": 0, "max_iter": 3}
    errors = [
        poisoning_curve(pipeline(Ridge()), X, y, test, y, threat=threat, **options).errors.item()
        for test, threat in ((X, THREAT), (X.iloc[:, ::-1], THREAT), (X, replace(THREAT, budget=0)))
    ]
    assert errors[0] == errors[1] > errors[2]
    with pytest.raises(ValueError, match="conflicts"):
        poisoning_curve(pipeline(Ridge()), X, y, X, y, threat=THREAT, bounds=(0, 1))


NUMBERS, LABELS = X.drop(columns="outcome").to_numpy(), y > np.quantile(y, 0.7)


def test_a_frozen_model_is_refitted_whole():
    frozen = FixedThresholdClassifier(FrozenEstimator(LogisticRegression().fit(NUMBERS, LABELS)))
    options = {"rates": [0, 0.2], "random_state": 0, "max_iter": 5}
    curve = poisoning_curve([frozen, LogisticRegression()], *[NUMBERS, LABELS] * 2, **options)
    np.testing.assert_allclose(curve.errors[0], curve.errors[1], atol=0.05)
    assert curve.errors[0, 1] > curve.errors[0, 0] + 0.1


def test_a_pipeline_with_a_sampler_is_poisoned():
    imblearn = pytest.importorskip("imblearn.pipeline")
    from imblearn.over_sampling import SMOTE

    model = imblearn.make_pipeline(SMOTE(random_state=0), LogisticRegression())
    curve = poisoning_curve(
        model, *[NUMBERS, LABELS] * 2, rates=[0, 0.2], max_iter=5, random_state=0
    )
    assert curve.errors[0, 1] > curve.errors[0, 0] + 0.1
    assert "sampler" in curve.notes[0]


def test_flips_in_place_of_the_gradient_are_announced():
    model = make_pipeline(PolynomialFeatures(), LogisticRegression())
    with pytest.warns(UserWarning, match="only flips labels"):
        assert "not affine" in poison_classifier(model, NUMBERS[:, :2], LABELS).notes[0]
