"""The privacy attacks under a threat model."""

import numpy as np
import pandas as pd
import pytest

from fastml import ThreatModel
from fastml.linear_model import LogisticRegression
from fastml.privacy import attribute_inference, membership_inference, model_inversion
from fastml.tree import DecisionTreeClassifier

START = np.zeros((1, 2))


@pytest.fixture(scope="module")
def line():
    """The log odds of True are 3 x0 + 4 x1."""
    model = LogisticRegression().fit([[-1, -1], [1, 1]], [False, True])
    model.coef_, model.intercept_ = np.array([[3.0, 4.0]]), np.zeros(1)
    return model


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [1, 1]),
        ({"mutable": [0]}, [1, 0]),
        ({"decrease_only": [0]}, [0, 1]),
        ({"budget": 0.25, "scale": [1, 2]}, [0.25, 0.5]),
        ({"rules": "x0 + x1 <= 1"}, [0, 1]),
        ({"rules": lambda X: X.sum(axis=1) <= 1}, [0, 1]),
    ],
)
def test_inversion_finds_the_best_input_that_is_allowed(line, fields, expected):
    threat = ThreatModel(bounds=(-1, 1), target=True, **fields)
    found = model_inversion(line, threat=threat, start=START, alpha=0, random_state=0)
    np.testing.assert_allclose(found[0], expected, atol=1e-4)


@pytest.mark.parametrize(("norm", "expected"), [(2, [0.3, 0.4]), (1, [0, 0.5])])
def test_inversion_spends_a_budget_where_it_buys_most(line, norm, expected):
    threat = ThreatModel(norm=norm, budget=0.5)
    found = model_inversion(line, True, bounds=(-1, 1), threat=threat, alpha=0, random_state=0)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.linalg.norm(found, norm) <= 0.5


def test_inversion_refuses_two_different_classes(line):
    with pytest.raises(ValueError, match="conflicts"):
        model_inversion(line, False, threat=ThreatModel(bounds=(0, 1), target=True))


@pytest.fixture(scope="module")
def memoriser():
    """A tree that answers a row's own label only if it is asked with the row's own secret."""
    random = np.random.default_rng(0)
    secret = random.random(300) < 0.5
    X = pd.DataFrame({"is_a": 1 * secret, "is_b": 1 * ~secret, "id": random.permutation(300)})
    y = random.random(300) < 0.5
    # Each row is also learnt with the other secret and the other label.
    twins = X.assign(is_a=X.is_b, is_b=X.is_a)
    return DecisionTreeClassifier(random_state=0).fit(pd.concat([X, twins]), [*y, *~y]), X, y


def recovered(memoriser, **fields):
    threat = ThreatModel(one_hot=[["is_a", "is_b"]], **fields)
    return attribute_inference(*memoriser, column="is_a", threat=threat, random_state=0)


def test_a_group_is_hidden_whole_and_queries_recover_it(memoriser):
    result = recovered(memoriser)
    assert list(result.proxies) == ["id"]
    assert result.with_label < 0.62
    assert result.with_model == 1


@pytest.mark.parametrize(
    "fields", [{"mutable": ["id"]}, {"levels": {"is_a": [None]}}, {"rules": "is_a + is_b == 0"}]
)
def test_an_attacker_who_cannot_ask_gains_nothing(memoriser, fields):
    assert abs(recovered(memoriser, **fields).model_gain) < 0.1


def test_what_the_rules_tell_is_not_blamed_on_the_model():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.random(300), "b": random.random(300)})
    X["secret"] = 1 * (X.a * 1000 % 2 > 1)
    y = random.random(300) < 0.5
    model = DecisionTreeClassifier(max_depth=1).fit(X, X.b > 0.5)
    threat = ThreatModel(rules=lambda rows: rows.secret == (rows.a * 1000 % 2 > 1))
    result = attribute_inference(model, X, y, column="secret", threat=threat, random_state=0)
    assert result.with_label > 0.97
    assert abs(result.model_gain) < 0.03


def test_membership_needs_no_change_to_a_row(memoriser):
    _, X, y = memoriser
    model = DecisionTreeClassifier(random_state=0).fit(X[:150], y[:150])
    groups = model, X[:150], y[:150], X[150:], y[150:]
    options = {"n_shadows": 4, "fprs": [0.1], "random_state": 0}
    powerless = membership_inference(*groups, threat=ThreatModel(mutable=[]), **options)
    np.testing.assert_array_equal(powerless.scores, membership_inference(*groups, **options).scores)
    with pytest.raises(ValueError, match="'idd'"):
        membership_inference(*groups, threat=ThreatModel(mutable=["idd"]), **options)
