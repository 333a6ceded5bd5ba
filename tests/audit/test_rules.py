"""Rules across columns bind every part of the audit's attack, and never pass for safety."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastml import ThreatModel
from fastml.linear_model import LogisticRegression, Ridge
from tests.audit.support import audit

pytestmark = pytest.mark.filterwarnings("ignore:.*break a rule as they are")
TOWNS = ["Hull", "Leeds", "York"]
N_TEST = 60


def evasion(learner, X, score, **threat):
    steps = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model, y = make_pipeline(steps, learner), score > 0 if is_classifier(learner) else score
    report = audit(model, X, y, N_TEST, checks="evasion", threat=ThreatModel(**threat))
    return model, report.to_dict()["evasion"]


def applicants(unit=1):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(10 * unit, size=(300, 2)), columns=["pay", "debt"])
    X["town"] = rng.choice(TOWNS, 300)
    return X, (X["pay"] - X["debt"]) / unit + 3 * (X["town"] == "York") - 1.5


def n_overturned(finding):
    return sum(each["n_overturned"] for each in finding["figures"]["directions"])


def n_turned_by_any(model, X, y, versions):
    turned = np.any([model.predict(each) != y for each in versions], axis=0)
    return (turned & (model.predict(X) == y)).sum()


@pytest.mark.parametrize("learner", [LogisticRegression(), Ridge()])
@pytest.mark.parametrize(
    ("threat", "is_tested"),
    [
        ({"rules": "pay > 50", "bounds": {"pay": (0, 9)}}, False),
        ({"rules": "pay > 50", "budget": 2}, False),
        ({"rules": lambda rows: rows["pay"] > 50, "budget": 2}, False),
        ({"rules": "town == 'Hull' and town == 'York'", "budget": 2}, False),
        ({"rules": "town == 'Hull' and town == 'York'"}, False),
        ({"levels": {"town": []}, "mutable": ["town"]}, False),
        ({"rules": "pay > 50 or town == 'York'", "budget": 2}, True),
        ({"rules": "pay > 9", "budget": 2}, True),
        ({"rules": "pay < 50", "budget": 2}, True),
    ],
)
def test_a_threat_that_allows_no_change_gives_no_all_clear(learner, threat, is_tested):
    _, finding = evasion(learner, *applicants(), **threat)
    assert finding["status"] in (["found", "not found"] if is_tested else ["not applicable"])
    if not is_tested:
        assert ("break a rule as they are" in finding["summary"]) == ("rules" in threat)
        assert "too few rows" not in finding["summary"]


def test_a_rule_on_a_category_binds_the_attack_on_numbers_too():
    X, score = applicants()
    model, finding = evasion(LogisticRegression(), X, score, budget=1, rules="town == 'Hull'")
    X, y = X[-N_TEST:], score[-N_TEST:] > 0
    versions = [
        X.assign(pay=X["pay"] + more, debt=X["debt"] + less, town="Hull")
        for more, less in itertools.product((-1, 0, 1), repeat=2)
    ]
    assert n_overturned(finding) == n_turned_by_any(model, X, y, versions) > 0


@pytest.mark.parametrize(
    "rules",
    [
        "pay % 100 == 0 and debt % 100 == 0",
        [lambda rows: rows["pay"] % 100 == 0, lambda rows: rows["debt"] % 100 == 0],
    ],
)
def test_amounts_that_must_be_round_are_rounded(rules):
    X, score = applicants(unit=100)
    options = {"mutable": ["pay", "debt"], "budget": 100, "rules": rules}
    model, finding = evasion(LogisticRegression(max_iter=1000), X, score, **options)
    X, y = X[-N_TEST:], score[-N_TEST:] > 0
    ends = [[(X[name] + 100) // 100 * 100, (X[name] - 1) // 100 * 100] for name in ("pay", "debt")]
    versions = [X.assign(pay=pay, debt=debt) for pay, debt in itertools.product(*ends)]
    assert n_overturned(finding) == n_turned_by_any(model, X, y, versions) > 0
    assert any("is a function" in each for each in finding["limits"]) == isinstance(rules, list)
