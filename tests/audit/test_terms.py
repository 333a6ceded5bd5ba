"""An audit speaks in the user's terms: score, weights, threshold and threat model."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml import ThreatModel
from fastml.audit._intervals import Bootstrap, expanded, normal_reach, percentile_estimate
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import Lasso, LogisticRegression, Ridge
from fastml.neighbors import KNeighborsClassifier
from fastml.poisoning import TRIMRegressor
from fastml.tree import DecisionTreeClassifier
from tests.audit.support import audit, audit_fitted, defence, numbers

pytestmark = pytest.mark.filterwarnings("error:The audit could not finish")
X, SCORE = numbers(450)
RARE = SCORE + np.random.default_rng(1).normal(size=450) > 4.5


def profit(model, X, y):
    return float(((model.predict(X) == y) * (100 + X[:, 0])).sum())


@pytest.mark.parametrize("scoring", [None, "accuracy", "roc_auc", "neg_log_loss", profit])
def test_the_score_is_the_users(scoring):
    model = LogisticRegression()
    content = audit(model, X, RARE, 150, scoring=scoring, checks="stored_rows").to_dict()
    expected = get_scorer(scoring or "balanced_accuracy")(model, X[300:], RARE[300:])
    low, high = content["model"]["test_interval"]
    assert low < content["model"]["test_score"] == pytest.approx(abs(expected))
    assert abs(expected) < high
    recall = content["model"]["classes"][1]["recall"]
    assert recall == pytest.approx(model.predict(X[300:])[RARE[300:]].mean())


def test_a_score_that_poison_leaves_undefined_clears_nothing():
    def precision(model, X, y):
        flagged = y[model.predict(X)]
        return flagged.mean() if len(flagged) else np.nan

    tree, y = DecisionTreeClassifier(max_depth=1), X[:, 0] > 1.7
    with pytest.warns(UserWarning, match="score of a refit is NaN"):
        report = audit(tree, X, y, 200, scoring=precision, checks="poisoning")
    assert report.to_dict()["status"] == "failed"


def test_a_scorer_may_read_the_model_and_a_ratio_is_no_share():
    def error(model, X, y):
        return -np.abs(X @ model.coef_ + model.intercept_ - y).mean()

    report = audit(model := Ridge(), X, SCORE, scoring=error, checks="stored_rows")
    described = report.to_dict()["model"]
    assert described["test_score"] == pytest.approx(error(model, X[-100:], SCORE[-100:]))
    assert described["trivial_score"] is None
    assert "Always giving" not in report.to_html()
    options = {"scoring": "positive_likelihood_ratio", "checks": "stored_rows"}
    report = audit(LogisticRegression(), X[:, :1], SCORE > 0, **options)
    assert not report.to_dict()["model"]["measure"]["is_share"]


def test_poison_aims_at_the_score():
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    plain, balanced = (
        audit(tree, X, RARE, 250, scoring=name, checks="poisoning").to_dict()["poisoning"][
            "figures"
        ]
        for name in ("accuracy", "balanced_accuracy")
    )
    assert balanced["poisoned_score"] == pytest.approx(np.mean(balanced["poisoned_recalls"]))
    assert balanced["poisoned_score"] < np.mean(plain["poisoned_recalls"])


@pytest.mark.slow
def test_a_recall_of_zero_is_found_on_few_rows():
    report = audit(LogisticRegression(), X, RARE, 150, scoring="recall", checks="poisoning")
    found = report.to_dict()["poisoning"]
    assert (found["figures"]["poisoned_score"], found["severity"]) == (0, "high")


def test_refits_and_scores_use_the_weights():
    weights = np.where(RARE, 12.0, 1.0)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(X[:300], RARE[:300], logisticregression__sample_weight=weights[:300])
    options = {"checks": "poisoning", "scoring": "accuracy"}
    content = audit_fitted(
        model, X, RARE, 150, sample_weight=(weights[:300], weights[300:]), **options
    ).to_dict()
    expected = np.average(model.predict(X[300:]) == RARE[300:], weights=weights[300:])
    assert content["poisoning"]["figures"]["clean_score"] == pytest.approx(expected)
    assert content["model"]["test_score"] == pytest.approx(expected)
    trim = defence(content["poisoning"], "TRIM")
    assert "no sample weights" in trim["reason"]
    with pytest.warns(UserWarning, match="no sample weights"):
        audit(
            KNeighborsClassifier(), X, RARE, 150, sample_weight=weights[:300], checks="stored_rows"
        )


def test_directions_under_a_stated_threat_and_the_models_own_threshold():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X[:300], RARE[:300])
    inner, y = model.estimator_, RARE[300:]
    margins = (inner.decision_function(X[300:]) - np.log(0.25)) * np.where(y, 1, -1)
    falls = margins < 0.4 * np.linalg.norm(inner.coef_[0, :2])
    shares = [falls[(margins > 0) & (y == label)].mean() for label in (False, True)]
    for target, expected in ((None, max(shares)), (True, shares[0]), (False, shares[1])):
        threat = ThreatModel(mutable=[0, 1], norm=2, budget=0.4, target=target)
        found = audit_fitted(model, X, RARE, 150, threat=threat, checks="evasion").to_dict()
        assert found["evasion"]["figure"] == pytest.approx(expected)
        assert found["evasion"]["figures"]["search"] == "linear"
        assert found["threat"]["stated"]["budget"] == 0.4


def test_a_regressors_attacker_can_want_one_direction():
    threat = ThreatModel(mutable=[0], increase_only=[0], budget=0.5, target="up")
    found = audit(model := Ridge(), X, SCORE, threat=threat, checks="evasion").to_dict()["evasion"]
    (direction,) = found["figures"]["directions"]
    assert (direction["to"], direction["mean_shift"]) == ("up", pytest.approx(model.coef_[0] / 2))


def test_one_way_columns_and_rules_bind_the_default_budget():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    threat = ThreatModel(mutable=["a"], increase_only=["a"])
    found = audit(LogisticRegression(), frame, SCORE > 0, threat=threat, checks="evasion")
    directions = found.to_dict()["evasion"]["figures"]["directions"]
    assert {each["from"]: each["figure"] > 0 for each in directions} == {
        "class #0": True,
        "class #1": False,
    }


def test_the_advised_model_keeps_its_steps_and_does_what_the_report_says():
    model = make_pipeline(StandardScaler(), Ridge())
    report = audit(model, X, SCORE, 150, checks="poisoning")
    advised = report.advised_model("poisoning")
    assert [type(step) for step in advised] == [StandardScaler, TRIMRegressor]
    with pytest.raises(NotFittedError):
        advised.predict(X)
    scope = {"report": report, "X_train": X[:300], "y_train": SCORE[:300]}
    exec(report.to_dict()["poisoning"]["code"], scope)
    errors = [np.std(each.predict(X[300:]) - SCORE[300:]) for each in (scope["advised"], model)]
    assert errors[0] < 1.03 * errors[1]
    assert report.advised_model("evasion") is None
    assert pickle.loads(pickle.dumps(report)).advised_model("poisoning") is not None
    with pytest.raises(ValueError, match="check"):
        report.advised_model("poison")


def test_advice_keeps_class_weights_and_the_threshold():
    rows, score = numbers(1200)
    y = (score > 0) ^ (np.random.default_rng(1).random(1200) < 0.2)
    tree = DecisionTreeClassifier(class_weight={True: 1.1}, random_state=0)
    report = audit(FixedThresholdClassifier(tree, threshold=0.45), rows, y, 600, checks="evasion")
    advised = report.advised_model("evasion")
    assert advised.threshold == 0.45
    assert {True: 1.1} in advised.get_params().values()


def test_the_advised_model_is_the_one_that_was_measured():
    rows, score = numbers(1200)
    y = (score > 0) ^ (np.random.default_rng(1).random(1200) < 0.2)
    report = audit(RandomForestClassifier(3), rows, y, 600, checks="membership")
    finding = report.to_dict()["privacy"]["membership"]
    advised = report.advised_model("privacy").fit(rows[:600], y[:600])
    promised = defence(finding, finding["advised"])["test_score"]
    assert advised.score(rows[600:], y[600:]) == pytest.approx(promised, abs=1e-12)
    again = report.advised_model("privacy").fit(rows[:600], y[:600])
    np.testing.assert_array_equal(again.predict_proba(rows), advised.predict_proba(rows))


def test_an_advised_private_model_has_no_seed(monkeypatch):
    monkeypatch.setattr("fastml.audit._checks.membership.cautious_defences", lambda case: [])
    rows, score = numbers(2000)
    y = (score > 0) ^ (np.random.default_rng(1).random(2000) < 0.25)
    report = audit(KNeighborsClassifier(1), rows, y, 1000, bounds=(-4, 4), checks="membership")
    assert report.to_dict()["privacy"]["membership"]["advised"] == "Private training"
    settings = report.advised_model("privacy").get_params()
    assert {value for name, value in settings.items() if name.endswith("random_state")} == {None}


def test_compare_tells_change_from_chance():
    y = np.random.default_rng(1).integers(4, size=450)

    def report(leaf, seed, checks="membership"):
        model = RandomForestClassifier(10, min_samples_leaf=leaf, random_state=seed)
        return audit(model, X, y, 220, checks=checks, random_state=seed)

    safe, leaky = report(100, 0), report(1, 0)
    assert report(1, 1).compare(leaky) == []
    (change,) = leaky.compare(json.loads(json.dumps(safe.to_dict())))
    assert (change.check, change.kind, change.severity) == ("membership", "worse", "high")
    assert [each.kind for each in safe.compare(leaky)] == ["better"]
    assert {each.kind for each in report(1, 0, "stored_rows").compare(leaky)} == {"not comparable"}
    with pytest.raises(ValueError, match="not the dict of an audit"):
        leaky.compare({})


def test_ruin_in_one_test_row_is_worse_than_a_baseline_without_it():
    rows, y = np.c_[X[:, 0], np.zeros(450)], X[:, 0] + 0.5 * X[:, 1]
    rows[:300, 1] = np.random.default_rng(1).normal(size=300)
    # Any weight that poison gives the idle column ruins this row alone.
    rows[-1, 1] = 1e4
    options = {"checks": "poisoning", "y_bounds": (-1.5, 1.5)}
    steady = audit(Ridge(1e9), rows, y, 150, **options)
    ruined = audit(Lasso(0.05), rows, y, 150, **options)
    assert ruined.to_dict()["poisoning"]["severity"] == "high"
    assert ("poisoning", "worse") in [(each.check, each.kind) for each in ruined.compare(steady)]


def test_hashes_follow_the_model_and_the_rows():
    def record(model, rows=X):
        return audit_fitted(model, rows, RARE, checks="stored_rows").to_dict()["record"]

    model, other = (RandomForestClassifier(3, random_state=s).fit(X, RARE) for s in (0, 1))
    first, edited = record(model), X.copy()
    edited[-1, 0] += 1e-9
    assert record(pickle.loads(pickle.dumps(model)), np.asfortranarray(X)) == first
    for changed, key in ((record(other), "model_sha256"), (record(model, edited), "test_sha256")):
        assert [name for name in first if changed[name] != first[name]] == [key]


def test_checks_that_were_left_out_are_recorded_and_jobs_change_nothing():
    options = {"checks": "poisoning"}
    report = audit(LogisticRegression(), X, RARE, **options)
    assert "Left out of checks: evasion, backdoor," in str(report)
    content = report.to_dict()
    assert "Evasion: It was left out of checks." in content["not_tested"]
    with pytest.importorskip("joblib").parallel_config(backend="threading"):
        assert audit(LogisticRegression(), X, RARE, n_jobs=2, **options).to_dict() == content


@pytest.mark.parametrize("n_resamples", [250, 4000])
def test_intervals_of_a_mean_are_those_of_the_normal_law(n_resamples):
    values = np.random.default_rng(0).normal(size=3000)
    draws = Bootstrap(3000, 0).means(values, np.ones(3000))[: n_resamples + 1]
    low, high = percentile_estimate(draws, 0.998).interval
    assert draws[0] == pytest.approx(values.mean())
    assert high - low == pytest.approx(2 * 3.09 / np.sqrt(3000), rel=0.15)


def test_an_interval_on_few_rows_is_as_wide_as_students():
    # Student's quantile for 14 degrees of freedom is 2.145. Resamples understate the variance too.
    assert normal_reach(expanded(0.95, 15)) == pytest.approx(2.145 * (15 / 14) ** 0.5, abs=1e-3)


def test_one_huge_loss_does_not_widen_an_interval_downwards():
    losses = np.r_[1e6, np.random.default_rng(0).normal(1, 1, size=500)]
    draws = Bootstrap(501, 0).means(losses, np.ones(501))
    assert percentile_estimate(draws, 0.998).interval[0] > 0.7
