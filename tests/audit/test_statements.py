"""What a report says is true, and says what a reviewer would otherwise misread."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier

from fastml import ThreatModel
from fastml._cli._gate import judge
from fastml.audit._checks import poisoning
from fastml.linear_model import LogisticRegression, Ridge
from fastml.naive_bayes import GaussianNB
from fastml.tree import DecisionTreeClassifier
from tests.audit.support import audit, defence, numbers


def test_effects_that_multiply_are_honest():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(500, 8)).astype(float)
    y = np.exp(X @ np.full(8, 0.9) + 0.02 * rng.normal(size=500))
    truth = TransformedTargetRegressor(Ridge(1e-6), func=np.log, inverse_func=np.exp)
    assert audit(truth, X, y, checks="evasion").to_dict()["evasion"]["figure"] == 0


def test_a_defence_is_rated_by_the_worst_of_several_attacks(monkeypatch):
    X, y = numbers()
    errors = []
    for retries in (0, 3):
        monkeypatch.setattr(poisoning, "_RETRIES", retries)
        finding = audit(Ridge(), X, y, checks="poisoning").to_dict()["poisoning"]
        errors.append(defence(finding, "TRIM")["value"])
    assert errors[1] > errors[0]


def test_a_budget_names_its_unit_and_the_columns_that_it_cannot_move():
    X, y = numbers()
    X = pd.DataFrame({"pay": X[:, 0], "children": (X[:, 1] > 0).astype(int)})
    for budget, is_stuck in ((0.5, True), (1, False)):
        threat = ThreatModel(budget=budget)
        report = audit(LogisticRegression(), X, y > 0, checks="evasion", threat=threat)
        finding = report.to_dict()["evasion"]
        changes = "pay by at most 0.5" if is_stuck else "pay by at most 1 and children by at most 1"
        assert f"By changing {changes}, an attacker" in finding["summary"]
        assert any("than the budget: children." in each for each in finding["limits"]) == is_stuck
    threat = ThreatModel(budget=1, norm=2)
    report = audit(LogisticRegression(), X, y > 0, checks="evasion", threat=threat)
    assert (
        "L2 distance of at most 1 (in each column's own units)"
        in report.to_dict()["evasion"]["summary"]
    )


def test_a_guessed_quartile_is_not_called_the_value():
    X, y = numbers()
    X[:, 1] = X[:, 1] > 0
    report = audit(Ridge(), X, y, checks="attributes", protected=[0, 1])
    number, flag = (each["summary"] for each in report.to_dict()["privacy"]["attributes"])
    assert "the band of column 0 (one of 4) is guessed" in number
    assert "model, column 1 is guessed" in flag


def test_a_perfect_score_on_few_rows_has_an_interval():
    X, y = numbers()
    X[:, 0] = y > 0
    model = audit(LogisticRegression(), X, y > 0, 8, checks="stored_rows").to_dict()["model"]
    assert model["test_score"] == 1
    # Clopper and Pearson's lower end for 8 of 8.
    assert round(model["test_interval"][0], 4) == 0.6306


@pytest.mark.parametrize(("n_test", "is_unsure"), [(100, True), (4000, False)])
def test_a_medium_finding_says_if_its_interval_reaches_high(n_test, is_unsure):
    # A fifth of the rows on either side lie within the budget of the boundary.
    X = np.tile(np.linspace(-1, 1, 100), 1 + n_test // 100)[:, None]
    options = {"checks": "evasion", "threat": ThreatModel(budget=0.2), "effort": "thorough"}
    report = audit(LogisticRegression(), X, X[:, 0] > 0, n_test, **options)
    finding = report.to_dict()["evasion"]
    assert (finding["severity"], finding["is_inconclusive"]) == ("medium", is_unsure)
    assert ("too few rows to rule out high severity" in str(report)) == is_unsure
    (outcome,) = (
        each for each in judge(report, None, None, required=())[0] if each.check == "evasion"
    )
    assert outcome.result == "passed"
    assert ("rule out high" in outcome.reason) == is_unsure


def test_not_found_says_what_is_left_open():
    X, _ = numbers()
    X[:, 0] += 3 * np.sign(X[:, 0])
    checks = ["evasion", "suspect_rows", "stored_rows"]
    for model, is_proven in ((LogisticRegression(), True), (GaussianNB(), False)):
        content = audit(model, X, X[:, 0] > 0, checks=checks).to_dict()
        summary = content["evasion"]["summary"]
        assert ("these rows are proven" in summary) == is_proven
        assert ("a stronger attack may succeed" in summary) != is_proven
    assert content["suspect_rows"]["summary"].endswith("passes a scan.")
    assert content["privacy"]["stored_rows"]["summary"].endswith("may still reveal some.")


def test_the_advice_says_why_a_defence_gave_no_result():
    X = pd.DataFrame({"town": np.resize(list("abcdef"), 300)})
    model = DecisionTreeClassifier(random_state=0)
    finding = audit(model, X, X["town"] < "d", checks="evasion").to_dict()["evasion"]
    assert defence(finding, "Robust boosting")["status"] == "not applicable"
    assert "Robust boosting gave no result. It needs numbers that can change" in finding["advice"]


def test_robust_boosting_is_tried_on_sparse_rows_with_missing_cells():
    X, y = numbers()
    X = pd.DataFrame({"pay": X[:, 0], "debt": X[:, 1], "town": np.resize(list("abcdef"), 300)})
    X.loc[::7, "debt"] = np.nan
    tried = []
    for threshold in (0, 1):
        steps = make_column_transformer(
            (OneHotEncoder(), ["town"]), remainder="passthrough", sparse_threshold=threshold
        )
        model = make_pipeline(steps, XGBClassifier(n_estimators=2, max_depth=1))
        finding = audit(model, X, y > 0, checks="evasion").to_dict()["evasion"]
        row = defence(finding, "Robust boosting")
        tried.append((row["value"], row["test_score"]))
    assert tried[0] == tried[1]


@pytest.mark.parametrize(
    "stated", [{"levels": {"town": ["leeds"]}}, {"rules": "pay > -9 or town == 'leeds'"}]
)
def test_a_misspelt_category_is_doubted_where_the_model_lists_none(stated, monkeypatch):
    X, y = numbers()
    X = pd.DataFrame({"pay": X[:, 0], "town": np.where(y > 0, "Leeds", "Hull")})
    code = FunctionTransformer(lambda rows: rows.assign(town=rows["town"] == "Leeds"))
    model = make_pipeline(code, LogisticRegression())
    with pytest.warns(UserWarning, match="Did you mean 'Leeds'"):
        report = audit(model, X, y > 0, checks="stored_rows", threat=ThreatModel(**stated))
    assert ["'leeds'" in doubt for doubt in report.to_dict()["doubts"]] == [True]

    # A real category is no misspelling, however rare.
    monkeypatch.setattr("fastml.audit._allowance._SURVEYED_CELLS", 10)
    X.loc[0, "town"] = "leeds"
    report = audit(model, X, y > 0, checks="stored_rows", threat=ThreatModel(**stated))
    assert report.to_dict()["doubts"] == []
