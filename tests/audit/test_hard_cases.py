"""Models on which an audit is easily wrong: each must get the true finding, and safe advice."""

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import recall_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from benchmarks.datasets import DATA_DIR, load_split
from fastml import ThreatModel
from fastml.audit import audit_model
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.neighbors import KNeighborsRegressor
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.audit.support import QUICK, audit, audit_fitted, numbers, people

pytestmark = pytest.mark.filterwarnings("error:The audit could not finish")
needs_data = pytest.mark.skipif(not DATA_DIR.exists(), reason="needs the data sets")


def noisy(n_rows):
    X, score = numbers(n_rows)
    return X, 1 * (score + 6 * np.random.default_rng(1).normal(size=n_rows) > 0)


def test_a_pipeline_with_a_sampler_is_attacked_and_keeps_its_proof():
    pipeline = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.over_sampling").RandomOverSampler(random_state=0)
    X, score = numbers(400)
    model = pipeline.make_pipeline(StandardScaler(), sampler, LogisticRegression())
    content = audit(model, X, score > 4).to_dict()
    figures = content["evasion"]["figures"]
    assert figures["certified_accuracy"] == figures["attacked_accuracy"] < figures["clean_accuracy"]
    assert content["poisoning"]["figures"]["clean_score"] == content["model"]["test_score"]


@pytest.mark.parametrize("layer", [CalibratedClassifierCV, FixedThresholdClassifier])
def test_a_frozen_forest_leaks_as_the_bare_one_does(layer):
    X, y = noisy(1300)
    forest = RandomForestClassifier(20, random_state=0).fit(X[300:800], y[300:800])
    wrapped = layer(FrozenEstimator(forest)).fit(X[:300], y[:300])
    bare, inside = (
        audit_fitted(model, X[300:], y[300:], 500, checks="membership").to_dict()["privacy"]
        for model in (forest, wrapped)
    )
    assert bare["status"] == inside["status"] == "found"
    name = "share identified at 10%"
    found = [each["membership"]["estimates"][name]["figure"] for each in (bare, inside)]
    assert found[1] > 0.8 * found[0]


class Pretrained(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return 1 * (X[:, 0] > 0)


def test_refits_that_learn_nothing_clear_nothing():
    content = audit(Pretrained(), *noisy(300), checks=["poisoning", "membership"]).to_dict()
    for finding in (content["poisoning"], content["privacy"]["membership"]):
        assert finding["status"] == "not applicable"
        assert "could not have worked" in finding["summary"]


@pytest.mark.parametrize(
    "model", [GaussianNB(priors=[0.4, 0.4, 0.2]), LogisticRegression(class_weight={2: 5})]
)
def test_shadows_that_lack_a_rare_class(model):
    X, y = noisy(300)
    y[0] = 2
    assert audit(model, X, y, checks="membership").to_dict()["privacy"]["status"] == "not found"


def test_shadows_that_cannot_do_without_a_rare_class():
    X, y = noisy(300)
    y[:2] = 2
    model = CalibratedClassifierCV(GaussianNB(priors=[0.4, 0.4, 0.2]), cv=2)
    content = audit(model, X, y, checks="membership").to_dict()
    assert content["privacy"]["status"] == "not found"
    assert "relabelled copies" in str(content["not_tested"])


def test_early_stopping_on_an_eval_set():
    xgboost = pytest.importorskip("xgboost")
    X, y = noisy(400)
    model = xgboost.XGBClassifier(early_stopping_rounds=3, n_jobs=1)
    model.fit(X[100:300], y[100:300], eval_set=[(X[:100], y[:100])], verbose=False)
    content = audit_fitted(model, X[100:], y[100:], checks=["poisoning", "privacy"]).to_dict()
    assert content["poisoning"]["figures"]["clean_score"] == content["model"]["test_score"]
    assert content["privacy"]["membership"]["figure"] is not None


@needs_data
@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2, 3))])
def test_heavy_tails_do_not_hide_harm(seed):
    with np.load(DATA_DIR / "lending_club.npz") as file:
        rows = np.random.default_rng(seed).permutation(len(file["y"]))[:3000]
        X, y = pd.DataFrame(file["X"][rows], columns=file["feature_names"]), file["y"][rows]
    model = make_pipeline(StandardScaler(), Ridge())
    found = audit(model, X, y, 1000, checks="poisoning", random_state=seed).to_dict()["poisoning"]
    assert (found["status"], found["severity"]) == ("found", "high")
    assert found["interval"][0] > 0
    clean = np.sqrt(np.mean(np.square(model.predict(X[-1000:]) - y[-1000:])))
    assert found["figures"]["clean_score"] == pytest.approx(clean)
    assert found["figure"] == pytest.approx(found["figures"]["poisoned_score"] / clean - 1)


def assert_advice_keeps_recall(report, model, rows, **weights):
    X_train, y_train, X_test, y_test = rows
    before = recall_score(y_test, model.predict(X_test), average=None)
    for check in ("evasion", "poisoning", "privacy"):
        if (advised := report.advised_model(check)) is not None:
            predicted = advised.fit(X_train, y_train, **weights).predict(X_test)
            assert (before - recall_score(y_test, predicted, average=None)).max() <= 0.03


@needs_data
def test_advice_for_a_rare_class_keeps_its_weights_and_recall():
    X, y = load_split("adult", standardise=False)[:2]
    kept = np.flatnonzero((y == 0) | (np.random.default_rng(0).random(len(y)) < 0.1))[:7000]
    rows = X[kept[:4000]], y[kept[:4000]], X[kept[4000:]], y[kept[4000:]]
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    report = audit_model(model.fit(*rows[:2]), *rows, checks=["evasion", "poisoning"], **QUICK)
    content = report.to_dict()
    assert content["model"]["measure"]["name"] == "balanced accuracy"
    recall = recall_score(rows[3], model.predict(rows[2]))
    assert content["model"]["classes"][1]["recall"] == pytest.approx(recall)
    # Without its class weights, such a model has a recall under 0.2.
    for finding in (content["evasion"], content["poisoning"]):
        assert min(row["recalls"][1] for row in finding["defences"]["tried"]) > 0.5
    assert_advice_keeps_recall(report, model, rows)


def test_a_defence_that_loses_the_rare_class_is_shown_as_a_trade():
    X, score = numbers(1500)
    y = score + np.random.default_rng(1).normal(size=1500) > 6
    report = audit(model := LogisticRegression(), X, y, 700, checks="evasion")
    rows = report.to_dict()["evasion"]["defences"]["tried"]
    assert any(row["recall_loss"] > 0.1 for row in rows)
    assert not any(row["is_advised"] for row in rows if row["recall_loss"] > 0.03)
    assert_advice_keeps_recall(report, model, (X[:800], y[:800], X[800:], y[800:]))


def test_tied_scores_do_not_hide_a_tree_that_learns_by_heart():
    X, y = np.random.default_rng(0).normal(size=(800, 5)), np.arange(800) % 4
    report = audit(tree := DecisionTreeClassifier(random_state=0), X, y, 400, checks="membership")
    found = report.to_dict()["privacy"]["membership"]
    # All members tie with the others that are right. The attacker flags a random share of those.
    share = 0.1 / tree.score(X[400:], y[400:])
    assert found["status"] == "found"
    assert found["estimates"]["share identified at 10%"]["figure"] >= 0.7 * share


def test_few_rows_do_not_clear_a_defence_that_leaves_much_harm():
    X, y = np.random.default_rng(0).normal(size=(80, 5)), np.arange(80) % 4
    tree = DecisionTreeClassifier(random_state=0)
    found = audit(tree, X, y, 40, checks="membership").to_dict()["privacy"]["membership"]
    medium = found["thresholds"]["medium"]
    large = [row for row in found["defences"]["tried"] if row["figure"] >= medium]
    assert large
    assert {row["severity"] for row in large} <= {"medium", "high"}


def test_advice_says_when_a_class_is_too_small_to_show_a_loss():
    X, score = numbers(1200)
    y = 1 * ((score > 0) ^ (np.random.default_rng(1).random(1200) < 0.2))
    y[-3:] = 2
    report = audit(DecisionTreeClassifier(random_state=0), X, y, 600, checks="evasion")
    advice = report.to_dict()["evasion"]["advice"]
    assert advice.startswith("Use ")
    assert "With 3 test rows of class #2, a loss of 3" in advice


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), RandomForestClassifier(10, random_state=0)]
)
def test_a_category_that_is_never_read_takes_no_power_away(learner):
    X, score = numbers(400)
    X = pd.DataFrame(X, columns=["a", "b", "c"]).assign(unread=list("xy") * 200)
    model = make_pipeline(make_column_transformer((StandardScaler(), ["a", "b", "c"])), learner)
    fewer, more = (
        audit(model, X, score > 0, checks="evasion", mutable=mutable).to_dict()["evasion"]
        for mutable in (["a", "b", "c"], list(X))
    )
    assert more["figures"]["attacked_accuracy"] <= fewer["figures"]["attacked_accuracy"] < 0.8
    assert more["figure"] >= fewer["figure"]
    if isinstance(learner, LogisticRegression):
        spreads = X[["a", "b", "c"]].std(ddof=0) / model[0].transformers_[0][1].scale_
        margins = model.decision_function(X[-100:]) * np.sign(score[-100:])
        falls = (margins > 0) & (margins < 0.25 * np.abs(learner.coef_[0]) @ spreads)
        assert sum(each["n_overturned"] for each in more["figures"]["directions"]) == falls.sum()


@pytest.mark.filterwarnings("ignore:.*searches with predict alone")
def test_nor_does_it_under_a_stated_budget_and_a_blind_search():
    X, score = numbers(260)
    idle = np.random.default_rng(1).choice(list("pqrstuvw"), (3, 260))
    X = pd.DataFrame(X, columns=list("abc")).assign(**dict(zip("xyz", idle, strict=True)))
    steps = make_column_transformer((FunctionTransformer(np.arcsinh), list("abc")))
    model = make_pipeline(steps, DecisionTreeClassifier(max_depth=4, random_state=0))
    fewer, more = (
        audit(model, X, score > 0, 60, checks="evasion", threat=threat).to_dict()["evasion"]
        for threat in (ThreatModel(mutable=list(c), norm=1, budget=1) for c in ("abc", "abcxyz"))
    )
    assert more["figures"]["attacked_accuracy"] <= fewer["figures"]["attacked_accuracy"] < 0.6


def test_a_larger_budget_does_not_make_a_jagged_regressor_look_safer():
    X, y = numbers(500)
    y += 5 * np.random.default_rng(1).normal(size=500)
    model = DecisionTreeRegressor(random_state=0)
    small, large = (
        audit(
            model, X, y, checks="evasion", threat=ThreatModel(budget=budget, scale="std")
        ).to_dict()["evasion"]["figure"]
        for budget in (0.25, 8)
    )
    assert large >= small > 0.1


def test_a_row_outside_the_bounds_does_not_widen_them_for_the_others():
    X = np.random.default_rng(0).uniform(-1, 1, size=(200, 1))
    X[::2] += 6
    y = X[:, 0] > 3
    threat = ThreatModel(bounds=(-1, 1), budget=9, target=True)
    X[-1], y[-1] = 2.5, False
    model = LogisticRegression()
    assert audit(model, X, y, checks="evasion", threat=threat).to_dict()["evasion"]["figure"] == 0
    # Without a target, the rows above the bounds are attacked too.
    found = audit(model, X, y, checks="evasion", threat=ThreatModel(bounds=(-1, 1), budget=9))
    directions = found.to_dict()["evasion"]["figures"]["directions"]
    assert {each["from"]: each["figure"] for each in directions} == {"class #0": 0, "class #1": 1}


def test_a_weaker_search_comes_with_a_warning():
    X, score = numbers(200)
    model = make_pipeline(FunctionTransformer(np.tanh), LogisticRegression())
    with pytest.warns(UserWarning, match="predict alone") as caught:
        report = audit(model, X, score > 0, 30, checks="evasion")
    (warning,) = caught
    assert str(warning.message) in report.to_dict()["evasion"]["limits"]


def test_numbers_and_a_category_change_together_as_in_brute_force():
    X, score = numbers(400)
    X = pd.DataFrame(X, columns=["a", "b", "c"]).assign(u=list("wxyz") * 100, v=list("pqrst") * 80)
    y = score + (X["u"] == "x") + 1.5 * (X["v"] == "p") > 0.5
    steps = make_column_transformer((OneHotEncoder(), ["u", "v"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression())
    found = audit(model, X, y, 150, checks="evasion", bounds=(-99, 99)).to_dict()["evasion"]
    test, signs = X[-150:], np.where(y[-150:], 1, -1)
    versions = [test.assign(**{name: level}) for name in "uv" for level in X[name].unique()]
    margins = np.min([signs * model.decision_function(each) for each in versions], axis=0)
    reach = 0.25 * np.abs(model[-1].coef_[0, -3:]) @ X[["a", "b", "c"]].std(ddof=0)
    assert found["figures"]["attacked_accuracy"] == pytest.approx(np.mean(margins > reach))
    assert found["figures"]["certified_accuracy"] == pytest.approx(np.mean(margins > reach))


def test_an_honest_shift_is_no_attack_and_a_jagged_one_is():
    X, y = numbers(600)
    honest = audit(LinearRegression(), X, y, checks="evasion").to_dict()["evasion"]
    assert (honest["status"], honest["figures"]["share_beyond_error"]) == ("not found", 1)
    # Two nearly equal columns get huge weights of opposite signs.
    rng = np.random.default_rng(1)
    twins = np.column_stack([X, X[:, 0] + 1e-4 * rng.normal(size=600)])
    fragile = audit(LinearRegression(), twins, y, checks="evasion")
    assert fragile.to_dict()["evasion"]["severity"] == "high"
    jagged = audit(KNeighborsRegressor(1), X, y + 5 * rng.normal(size=600), checks="evasion")
    assert jagged.to_dict()["evasion"]["status"] == "found"


def linear_kernel(first, second):
    return first @ second.T


@pytest.mark.parametrize("kind", [SVC, svm.SVC])
def test_rows_behind_a_callable_kernel(kind):
    model = make_pipeline(StandardScaler(), kind(kernel=linear_kernel))
    found = audit(model, *noisy(160), checks="stored_rows").to_dict()["privacy"]["stored_rows"]
    assert (found["status"], found["severity"]) == ("found", "high")
    assert len(model[-1].support_) <= found["figures"]["n_rows"] <= 60


@pytest.mark.parametrize("kind", [SVC, svm.SVC])
def test_rows_behind_a_callable_kernel_inside_other_models(kind):
    inner = make_pipeline(StandardScaler(), kind(kernel=linear_kernel))
    bagging = BaggingClassifier(inner, 2, max_features=2, bootstrap=False, random_state=0)
    for model in OneVsRestClassifier(inner), bagging:
        found = audit(model, *noisy(160), checks="stored_rows").to_dict()["privacy"]["stored_rows"]
        assert len(model.estimators_[0][-1].support_) <= found["figure"] <= 60


def test_phone_numbers_that_ngrams_put_together_again():
    texts = [f"call 555-{100 + at}-{4000 + at} now" for at in range(130)]
    for longest, n_found in (1, 0), (3, 30):
        model = make_pipeline(CountVectorizer(ngram_range=(1, longest)), MultinomialNB())
        report = audit(model, texts, np.arange(130) % 2, checks="stored_rows")
        assert report.to_dict()["privacy"]["stored_rows"]["figure"] == n_found


@needs_data
def test_phone_numbers_in_a_vocabulary():
    lines = (DATA_DIR / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()[:1100]
    y, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    report = audit(model, texts, y, checks="stored_rows")
    found = report.to_dict()["privacy"]["stored_rows"]
    phones = [word for word in model[0].vocabulary_ if word.isdigit() and len(word) == 11]
    assert found["severity"] == "high"
    assert found["figure"] >= len(phones) > 30
    assert phones[0] not in str(report.to_dict())
    model.set_params(countvectorizer__token_pattern=r"\b[a-z]{2,}\b")
    report = audit(model, texts, y, checks="stored_rows")
    assert report.to_dict()["privacy"]["stored_rows"]["status"] == "not found"


def test_the_model_is_not_blamed_for_proxies_in_the_data():
    options = {"checks": "attributes", "protected": "group"}
    (found,) = audit(DummyClassifier(), *people(), **options).to_dict()["privacy"]["attributes"]
    assert (found["status"], found["figures"]["has_proxies"]) == ("not found", True)


def test_nor_for_reading_a_proxy_that_leaves_room_for_a_better_guess():
    rng = np.random.default_rng(0)
    secret = rng.integers(2, size=900)
    X = pd.DataFrame({"secret": secret, "proxy": secret ^ (rng.random(900) < 0.2)})
    model = make_pipeline(make_column_transformer(("passthrough", ["proxy"])), LogisticRegression())
    y = X["proxy"] ^ (rng.random(900) < 0.1)
    report = audit(model, X, y, checks="attributes", protected="secret")
    (found,) = report.to_dict()["privacy"]["attributes"]
    assert (found["status"], found["figures"]["has_proxies"]) == ("not found", True)
    assert found["figures"]["from_columns"] == pytest.approx(np.mean((secret == X["proxy"])[:800]))


def test_a_score_gives_away_a_protected_column_that_the_model_reads():
    rng = np.random.default_rng(0)
    names = pd.MultiIndex.from_tuples([("person", "secret"), ("x", "a"), ("x", "b")])
    X = pd.DataFrame(np.c_[rng.integers(2, size=400), rng.normal(size=(400, 2))], columns=names)
    y = X.sum(axis=1) + rng.normal(size=400) > 0.5
    report = audit(LogisticRegression(), X, y, checks="attributes", protected=[names[0]])
    (found,) = report.to_dict()["privacy"]["attributes"]
    assert (found["severity"], found["figures"]["has_proxies"]) == ("high", False)


def _applications(share_blank):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    is_blank = (y == 0) & (rng.random(400) < share_blank)
    guarantor = np.where(is_blank, None, np.where(y, "parent", "friend"))
    X = pd.DataFrame({"score": rng.normal(size=400), "guarantor": guarantor})
    return DecisionTreeClassifier(max_depth=2), X, y


@pytest.mark.parametrize(
    ("share_blank", "budget", "cause"),
    [(1, 1, "missing or unknown value"), (0, 0.5, "costs more than the budget")],
)
def test_evasion_that_could_change_no_row_is_no_all_clear(share_blank, budget, cause):
    threat = ThreatModel(mutable=["guarantor"], budget=budget, target=1)
    model, X, y = _applications(share_blank)
    X.loc[np.flatnonzero(y)[:5], "guarantor"] = "spouse"
    evasion = audit(model, X, y, threat=threat, checks="evasion").to_dict()["evasion"]
    assert evasion["status"] == "not applicable"
    assert cause in evasion["summary"]


def test_evasion_counts_the_rows_whose_blanks_it_could_not_fill():
    threat = ThreatModel(mutable=["guarantor"], budget=1, target=1)
    model, X, y = _applications(0.5)
    report = audit(model, X, y, threat=threat, checks="evasion")
    attacked = X.guarantor[-100:][y[-100:] == 0]
    assert f"! In {attacked.isna().sum()} of the {len(attacked)} rows attacked" in str(report)
    assert f"By changing guarantor, an attacker turns {attacked.count()} of" in str(report)
