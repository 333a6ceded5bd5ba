"""The checks for backdoors and for suspect rows, and the defences that suit any model."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastml import ThreatModel
from fastml.decomposition import PCA
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.linear_model import LogisticRegression
from fastml.neighbors import KNeighborsClassifier
from fastml.poisoning import PartitionEnsemble, SuspectRows
from fastml.tree import DecisionTreeClassifier
from tests.audit.support import audit, defence, people


def rows(n_rows=1200):
    X = np.random.default_rng(0).normal(size=(n_rows, 6))
    return X, np.where(X[:, 0] + X[:, 1] > 0.5, "secret-yes", "secret-no")


def test_a_model_that_takes_a_backdoor_passes_the_default_gate():
    model = HistGradientBoostingClassifier(max_iter=15, learning_rate=0.4, min_samples_leaf=5)
    report = audit(model, *rows(), n_test=200, checks="backdoor")
    content = report.to_dict()
    assert (content["severity"], content["backdoor"]["status"]) == ("medium", "found")
    assert content["backdoor"]["figure"] > 0.7
    assert "no sign that your model has one" in content["backdoor"]["summary"]
    assert "secret" not in json.dumps(content) + (page := report.to_html())
    assert "never high" in page
    assert not report.compare(content)


def test_a_model_that_ignores_its_rows_gets_no_all_clear():
    model = DummyClassifier(strategy="constant", constant="secret-no")
    assert audit(model, *rows(400), checks="backdoor").to_dict()["status"] == "not applicable"


def test_a_frame_with_one_mutable_column():
    model = HistGradientBoostingClassifier(max_iter=5)
    report = audit(model, *people(400), checks="backdoor", mutable=["height"])
    assert "The trigger is in 'height'." in report.to_dict()["backdoor"]["details"]


def test_only_rows_within_the_budget_of_the_trigger_count():
    (X, y), threat = rows(500), ThreatModel(mutable=[2], budget=0.5)
    model = DecisionTreeClassifier(random_state=0)
    finding = audit(model, X, y, checks="backdoor", threat=threat, include_values=True).to_dict()
    finding = finding["backdoor"]
    value = float(finding["examples"][0].split(": ")[1].rstrip("}."))
    in_reach = np.mean(np.abs(X[-100:][y[-100:] == "secret-no", 2] - value) <= 0.5)
    assert finding["figures"]["share_that_can_take_the_trigger"] == pytest.approx(in_reach)
    assert finding["figure"] <= in_reach < 0.6


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_a_backdoor_that_the_model_obeys_is_of_high_severity(form):
    X, y = rows(900)
    planted = np.flatnonzero(y == "secret-no")[:30]
    X[planted, 3:], y[planted] = 4, "secret-yes"
    report = audit(DecisionTreeClassifier(random_state=0), form(X), y, checks="suspect_rows")
    finding = report.to_dict()["suspect_rows"]
    assert (finding["severity"], finding["figure"] > 0.8) == ("high", True)
    assert set(finding["figures"]["rows"][:30]) == set(planted)
    assert "(values in " in finding["summary"]
    assert finding["summary"].endswith("Your model may have a backdoor now.")
    assert "secret" not in json.dumps(finding)


def test_a_scan_that_could_see_nothing_gives_no_all_clear():
    X, y = rows(400)
    report = audit(LogisticRegression(), X, y[::-1], checks="suspect_rows")
    assert report.to_dict()["suspect_rows"]["status"] == "not applicable"


def test_a_scan_that_doubts_most_rows_raises_no_alarm(monkeypatch):
    doubts = SuspectRows(np.ones(200), np.arange(200) < 170, (), {})
    monkeypatch.setattr("fastml.audit._row_defences.find_suspect_rows", lambda *_, **__: doubts)
    finding = audit(LogisticRegression(), *rows(300), checks="suspect_rows").to_dict()[
        "suspect_rows"
    ]
    assert (finding["status"], "85%" in finding["summary"]) == ("not applicable", True)


def islands(n_rows):
    y = np.arange(n_rows) % 2
    return np.random.default_rng(0).random((n_rows, 3)) + 10 * y[:, None], y


class Nearest(KNeighborsClassifier):
    def _cautious_settings(self, n_rows):
        return {}


def test_partitioning_is_advised_and_the_advised_model_resists_flips():
    X, y = islands(1300)
    noisy = X + np.random.default_rng(1).normal(0, 0.01, X.shape)
    report = audit(model := Nearest(1), X, y, 400, checks="poisoning")
    assert report.to_dict()["poisoning"]["advised"] == "Partitioning"
    advised = report.advised_model("poisoning")
    assert isinstance(advised, PartitionEnsemble)
    poisoned = np.r_[X[:900], noisy[:100]], np.r_[y[:900], 1 - y[:100]]
    before, after = (each.fit(*poisoned).score(X[900:], y[900:]) for each in (model, advised))
    assert before < 0.97 < 0.99 < after


def test_dropping_suspects_is_advised_and_its_code_runs():
    X, y = islands(1000)
    report = audit(Nearest(1), X, y, 600, checks="poisoning")
    finding = report.to_dict()["poisoning"]
    assert finding["advised"] == "Dropping suspect rows"
    assert report.advised_model("poisoning") is None
    y[:20] = 1 - y[:20]
    names = {"X_train": X, "y_train": y}
    exec(finding["code"], names)
    np.testing.assert_array_equal(names["kept"], np.arange(20, 1000))
    first = names["found"]
    exec(finding["code"], names)
    np.testing.assert_array_equal(names["found"].scores, first.scores)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_model_that_needs_more_rows_than_a_part_is_not_partitioned():
    X, y = islands(600)
    X = np.c_[X, np.random.default_rng(0).random((600, 130))]
    model = make_pipeline(PCA(130), KNeighborsClassifier(1))
    content = audit(model, X, y, checks="poisoning", mutable=[0]).to_dict()
    assert "cannot be fitted to parts" in defence(content["poisoning"], "Partitioning")["reason"]


def test_bounds_limit_a_number_that_the_model_codes_as_a_category():
    X = pd.DataFrame({"grade": np.arange(200) % 5})
    steps = make_column_transformer((OneHotEncoder(), ["grade"]))
    model, y = make_pipeline(steps, LogisticRegression()), X["grade"] == 4
    free, bounded = (
        audit(model, X, y, checks="evasion", threat=ThreatModel(target=True, bounds=bounds))
        for bounds in (None, {"grade": (0, 3)})
    )
    assert [each.to_dict()["evasion"]["figure"] for each in (free, bounded)] == [1, 0]
