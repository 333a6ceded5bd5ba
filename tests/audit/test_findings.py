"""What the audit finds, against what is known to be there."""

import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression as TheirLogistic
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastml import ThreatModel
from fastml.audit import audit_model
from fastml.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from fastml.evasion import RobustBoostingClassifier
from fastml.linear_model import LogisticRegression, Ridge
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.neighbors import KNeighborsClassifier
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier
from tests.audit.support import HOSTILE, QUICK, audit, defence, numbers, people

WITHOUT_AIMED_POISON = ["evasion", "poisoning", "privacy"]


@pytest.fixture(scope="module")
def report():
    model = RandomForestClassifier(10, random_state=0)
    return audit(model, *people(), protected=["group", "town"], mutable=["pay", HOSTILE])


def test_evasion_of_a_linear_model_matches_the_closed_form():
    X, score = numbers()
    model, y = LogisticRegression(), score > 0
    evasion = audit(model, X, y, bounds=(-99, 99), mutable=[0, 2], checks="evasion").to_dict()[
        "evasion"
    ]
    reach = 0.25 * np.abs(model.coef_[0] * X.std(axis=0))[[0, 2]].sum()
    margins = model.decision_function(X[-100:]) * np.where(y[-100:], 1, -1)
    assert evasion["figures"]["attacked_accuracy"] == pytest.approx(np.mean(margins > reach))
    assert evasion["figures"]["fixed"] == ["column 1"]
    assert defence(evasion, "Adversarial training")["test_score"] > 0.8


def test_trim_rescues_a_regression_and_private_training_needs_both_bounds():
    X, y = numbers()
    content = audit(model := Ridge(), X, y, bounds=(-9, 9), checks=WITHOUT_AIMED_POISON).to_dict()
    reach = 0.25 * np.abs(model.coef_) @ X.std(axis=0)
    assert content["evasion"]["figures"]["mean_shift"] == pytest.approx(reach)
    poisoning, trim = content["poisoning"], defence(content["poisoning"], "TRIM")
    assert (poisoning["status"], trim["verdict"]) == ("found", "helps")
    assert trim["value"] < 0.5 < 1 < poisoning["figures"]["poisoned_score"]
    assert trim["cost"] == pytest.approx(trim["test_score"] - content["model"]["test_score"])
    assert "y_bounds" in defence(content["privacy"]["membership"], "Private training")["reason"]
    content = audit(model, X, y, bounds=(-4, 4), y_bounds=(-12, 12), checks="privacy").to_dict()
    assert defence(content["privacy"]["membership"], "Private training")["cost"] > 0


def test_a_tree_that_memorises_leaks_and_larger_leaves_help():
    X, _ = numbers(900)
    y = np.random.default_rng(1).integers(10, size=900)
    report = audit(DecisionTreeClassifier(), X, y, 400, checks="membership")
    membership = report.to_dict()["privacy"]["membership"]
    assert membership["status"] == "found"
    assert defence(membership, "Larger leaves")["gain"] > 0


def test_a_failed_attack_is_never_called_safe():
    X, score = numbers()
    content = audit(DummyClassifier(), X, score > -4).to_dict()
    for finding in (content["evasion"], content["poisoning"], content["privacy"]["membership"]):
        assert finding["status"] == "not found"
        assert "no proof of safety" in finding["summary"]


def test_stored_rows_are_counted():
    X, score = numbers(80)
    neighbours = make_pipeline(StandardScaler(), KNeighborsClassifier())
    landmarks = make_pipeline(Nystroem(n_components=7), GaussianNB())
    models = [neighbours, machine := SVC(), GaussianNB(), landmarks]
    reports = [audit(each, X, score > 0, 20, checks="stored_rows") for each in models]
    found = [report.to_dict()["privacy"]["stored_rows"] for report in reports]
    assert [each["figures"]["n_rows"] for each in found] == [60, len(machine.support_), 0, 7]


def test_names_among_the_categories_count_as_stored(report):
    assert report.to_dict()["privacy"]["stored_rows"]["status"] == "not found"
    X, y = people(60)
    X = X[["town"]].assign(name=[f"secret-{at}" for at in range(60)])
    encoded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), MultinomialNB())
    for model in (DecisionTreeClassifier(), encoded):
        found = audit(model, X, y, 9, checks="stored_rows").to_dict()["privacy"]["stored_rows"]
        assert (found["status"], found["figures"]["identifying_columns"]) == ("found", ["name"])
        assert "secret" not in json.dumps(found)


def test_a_copy_of_a_protected_column_is_its_proxy(report):
    group, town = report.to_dict()["privacy"]["attributes"]
    assert (group["status"], group["figures"]["from_columns"]) == ("not found", 1)
    assert group["figures"]["proxies"][0]["column"] == HOSTILE
    assert town["figures"]["from_columns"] < 0.65


def key_paths(value, path=()):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(key_paths(item, (*path, key)) for key, item in items))


def test_every_released_key_stays(report):
    released = pickle.loads(Path(__file__).with_name("report-5914ddf.pickle").read_bytes())
    content = report.to_dict()
    # Every defence against evasion suits this model, and an empty list shows no keys.
    assert content["evasion"]["defences"]["not_tried"] == []
    content["evasion"]["defences"]["not_tried"] = content["poisoning"]["defences"]["not_tried"]
    assert key_paths(released.to_dict()) - key_paths(content) == set()


def test_no_values_unless_asked(report):
    values = r"secret-|(?<![.\w+/])7\d{6}\b"
    for text in (str(report), report.to_html(), json.dumps(report.to_dict(), allow_nan=False)):
        assert not re.search(values, text)
    asked = audit(RandomForestClassifier(10), *people(), include_values=True, checks="evasion")
    assert re.search(values, asked.to_html())


def test_a_seed_repeats_the_report_and_polars_gives_the_same(report):
    X, y = people()
    X = pl.from_pandas(X)
    model = RandomForestClassifier(10, random_state=0)
    again = audit(model, X, y, protected=["group", "town"], mutable=["pay", HOSTILE])
    first, second = again.to_dict(), report.to_dict()
    assert first.pop("record")["train_sha256"] == second.pop("record")["train_sha256"]
    assert first == second


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_scikit_learn_pipeline_on_a_raw_frame_with_a_rare_category():
    X, y = people()
    X.loc[0, "group"] = "rare"
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["pay", "height"]),
        (OneHotEncoder(), ["group", "town"]),
    )
    bounds = {"pay": (7e6, 8e6), "height": (-4, 4)}
    model = make_pipeline(prepare, TheirLogistic())
    content = audit(model, X, y, bounds=bounds, checks=WITHOUT_AIMED_POISON).to_dict()
    assert content["evasion"]["figures"]["search"] == "linear"
    assert "levels" in defence(content["privacy"]["membership"], "Private training")["reason"]
    levels = {name: X[name].dropna().unique().tolist() for name in ("group", HOSTILE, "town")}
    threat = ThreatModel(bounds=bounds, levels=levels)
    content = audit(model, X, y, threat=threat, checks="membership").to_dict()
    change = defence(content["privacy"]["membership"], "Private training")["change"]
    assert change.startswith("Private")
    assert change.endswith("the list of classes as public")

    forest = make_pipeline(prepare, RandomForestClassifier(10, random_state=0))
    content = audit(forest, X, y, threat=threat, checks="membership").to_dict()
    tried = defence(content["privacy"]["membership"], "Private training")
    assert tried["change"].startswith("PrivateBoostingClassifier")
    assert tried["severity"] == "none" != content["privacy"]["membership"]["severity"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", [list, pd.Series])
def test_documents_are_evaded_poisoned_and_probed(form):
    rng, y = np.random.default_rng(0), np.arange(150) % 2
    texts = [" ".join(f"word{at}" for at in rng.integers(30, size=8) + 15 * label) for label in y]
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    report = audit(model, form(texts), y, 50)
    content = report.to_dict()
    assert (content["evasion"]["severity"], content["evasion"]["figure"]) == ("high", 1)
    assert "word0" not in str(content)
    assert content["poisoning"]["figures"]["n_poison"] == 11
    assert "appending up to 20 words to a document" in report.to_html()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("width", "is_evaded"), [(20, True), (6000, False)])
def test_sparse_rows(width, is_evaded):
    X = scipy.sparse.random_array((100, width), density=6 / width, format="csr", rng=0)
    content = audit(LogisticRegression(), X, np.arange(100) % 2, 20, checks="evasion").to_dict()
    assert (content["evasion"]["status"] != "not applicable") == is_evaded


def test_checks_that_cannot_run_say_why():
    X, y = numbers(60)
    assert "one target" in str(audit(Ridge(), X, np.c_[y, y], 20))
    content = audit(DecisionTreeClassifier(), X, X > 0, 20).to_dict()
    assert "one target" in defence(content["privacy"]["membership"], "Subsampling")["reason"]
    assert "needs 20 training rows" in str(audit(Ridge(), X[:15], y[:15], 5))
    assert "precomputed" in str(audit(SVC(kernel="precomputed"), X @ X[:40].T, y > 0, 20))


@pytest.mark.parametrize(("model", "status"), [(GaussianNB(), "not applicable"), (SVC(), "found")])
def test_privacy_is_not_cleared_without_an_attack(model, status):
    X, score = numbers(15)
    privacy = audit(model, X, score > 0, 5).to_dict()["privacy"]
    assert (privacy["membership"]["status"], privacy["status"]) == ("not applicable", status)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_secret_that_cannot_be_guessed_at_says_why_and_its_name_is_printed_as_text():
    X, _ = numbers(60)
    frame = pd.DataFrame({"a": X[:, 0], "\x1b[2J": 1, "gaps": np.nan})
    protected = ["\x1b[2J", "gaps", list(frame)]
    report = audit(DecisionTreeClassifier(), frame, np.zeros(60, int), 20, protected=protected)
    content = report.to_dict()
    findings = [content["poisoning"], *content["privacy"]["attributes"]]
    reasons = ["one class", "one value", "there are 0", "no other column"]
    for finding, reason in zip(findings, reasons, strict=True):
        assert finding["status"] == "not applicable"
        assert reason in finding["summary"]
    assert "\x1b" not in str(report)


def test_a_step_that_works_in_place_changes_neither_the_findings_nor_the_rows():
    X, y = numbers(60)
    X = 5 * X + 9
    kept, contents = X.copy(), []
    for copies in (True, False):
        model = make_pipeline(StandardScaler(copy=copies), Ridge()).fit(X[:40].copy(), y[:40])
        report = audit_model(model, X[:40], y[:40], X[40:], y[40:], **QUICK)
        contents.append(report.to_dict() | {"record": None})
    assert contents[0] == contents[1]
    assert model[0].copy is False
    np.testing.assert_array_equal(X, kept)


def test_a_frozen_encoder_is_left_unchanged():
    X, y = people(60)
    X = X[["group"]]
    model = make_pipeline(FrozenEstimator(OneHotEncoder().fit(X)), MultinomialNB()).fit(X, y)
    before = pickle.dumps(model)
    audit_model(model, X, y, X, y, **QUICK)
    assert pickle.dumps(model) == before


def test_bounds_in_a_series_go_by_name_and_the_privacy_extra_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    X, score = numbers(60)
    X = pd.DataFrame(X * [1, 10, 100], columns=["a", "b", "c"])
    by_name, by_place = (
        audit(GaussianNB(), X, score > 0, 20, bounds=bounds).to_dict() | {"threat": None}
        for bounds in [
            (2 * X.min()[::-1], 2 * X.max()[::-1]),
            (list(2 * X.min()), list(2 * X.max())),
        ]
    )
    assert by_name == by_place
    assert "extra" in defence(by_name["privacy"]["membership"], "Private training")["reason"]


class Fragile(Ridge):
    def fit(self, X, y):
        if len(y) != 40:
            raise RuntimeError("cannot bear secret-value")
        return super().fit(X, y)


def test_a_failing_refit_is_reported_without_its_message():
    with pytest.warns(UserWarning, match="cannot bear secret-value"):
        report = audit(Fragile(), *numbers(60), 20)
    content = report.to_dict()
    assert (content["poisoning"]["status"], content["evasion"]["status"]) == ("failed", "not found")
    assert "secret-value" not in report.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "huge"}, "effort"),
        ({"mutable": ["wage"]}, "mutable names the column 'wage'"),
        ({"protected": "wage"}, "protected names the column 'wage'"),
        ({"bounds": {"wage": (0, 1)}}, "bounds names the column 'wage'"),
        ({"bounds": (1, 0)}, "low end is above"),
        ({"y_bounds": (0, np.inf)}, "y_bounds"),
        ({"y_bounds": 3}, "y_bounds"),
        ({"checks": ["evasion", "theft"]}, "theft"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"sample_weight": [1, 2, 3]}, "weights of X_train"),
        ({"threat": ThreatModel(target="maybe")}, "no class"),
        ({"threat": ThreatModel(mutable=["pay"]), "mutable": ["town"]}, "conflicts"),
        ({"protected": [[]]}, "empty group"),
        ({"protected": [True, False]}, "not a mask"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        audit(DecisionTreeClassifier(), *people(), **options)


def test_bad_models_and_rows_are_refused():
    X, y = numbers()
    with pytest.raises(NotFittedError):
        audit_model(Ridge(), X, y, X, y)
    with pytest.raises(ValueError, match="X_test and y_test"):
        audit_model(Ridge().fit(X, y), X, y, X, y[1:])
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = GaussianNB().fit(frame, y > 0)
    with pytest.raises(ValueError, match="no label in common"):
        audit_model(model, frame, y > 0, frame, np.where(y > 0, "yes", "no"))
    with pytest.raises(ValueError, match="X_train and X_test must have the same columns"):
        audit_model(model, frame, y > 0, frame[["c", "b"]], y > 0)
    swapped = audit_model(model, frame, y > 0, frame[["c", "b", "a"]], y > 0, checks="stored_rows")
    assert swapped.to_dict()["model"]["test_score"] == pytest.approx(model.score(frame, y > 0))
    with pytest.raises(TypeError, match="one library"):
        audit_model(model, frame, y > 0, pl.from_pandas(frame), y > 0)


def test_robust_boosting_is_advised_for_a_booster_that_leans_on_a_fragile_column():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 800)
    X = pd.DataFrame({"fragile": 0.01 * y, "firm": 6 * y + rng.normal(size=800)})
    model, threat = HistGradientBoostingClassifier(max_iter=10), ThreatModel(budget=0.2)
    advised = audit(model, X, y, threat=threat, checks="evasion").advised_model("evasion")
    assert isinstance(advised, RobustBoostingClassifier)
    moved = X.add(0.2 * (1 - 2 * y), axis=0)
    assert advised.fit(X, y).score(moved, y) > 0.98 > 0.1 > model.fit(X, y).score(moved, y)


def test_robust_boosting_is_not_tried_on_text_that_a_step_passes_on_in_an_array():
    X, y = people()
    steps = make_column_transformer(("passthrough", ["town", "height"]))
    model = make_pipeline(
        steps, HistGradientBoostingClassifier(max_iter=5, categorical_features=[0])
    )
    evasion = audit(model, X.dropna(subset="town"), y[X.town.notna()], checks="evasion").to_dict()[
        "evasion"
    ]
    assert "holds text" in defence(evasion, "Robust boosting")["reason"]
