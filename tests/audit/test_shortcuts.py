"""What makes a large audit fast, against the exact and slow way."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier as TheirForest
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from fastml._base.refits import map_refits
from fastml._threat import ModelView
from fastml.audit._rows import Labelled
from fastml.audit._score import Scoring
from fastml.ensemble import RandomForestClassifier
from fastml.naive_bayes import GaussianNB
from tests.audit.support import audit, numbers, people


@pytest.fixture
def _shortcuts(monkeypatch):
    for module in ("_coding", "_checks.membership"):
        monkeypatch.setattr(f"fastml.audit.{module}.MIN_ROWS_FOR_SHORTCUTS", 100)


def coded(encoder, learner):
    parts = (encoder, ["group"]), (StandardScaler(), ["pay"])
    return make_pipeline(make_column_transformer(*parts), learner)


@pytest.mark.parametrize(
    ("encoder", "is_kept"),
    [(OneHotEncoder(), True), (OneHotEncoder(min_frequency=5), False), (TargetEncoder(), False)],
)
def test_only_steps_that_learn_next_to_nothing_are_kept(encoder, is_kept):
    assert ModelView(coded(encoder, GaussianNB()).fit(*people(40))).only_recodes == is_kept


def test_a_table_that_is_coded_once_gives_the_same_harm(request):
    def finding():
        model = coded(OneHotEncoder(), TheirForest(5, random_state=0))
        return audit(model, *people(240), checks="poisoning").to_dict()["poisoning"]

    exact = finding()
    request.getfixturevalue("_shortcuts")
    quick = finding()
    assert ["fitted encoders" in each["method"] for each in (exact, quick)] == [False, True]
    assert quick["figure"] == pytest.approx(exact["figure"], abs=0.02)


@pytest.mark.usefixtures("_shortcuts")
@pytest.mark.parametrize(("gap", "severity"), [(0, "high"), (100, "none")])
def test_small_shadows_are_declared_and_never_give_an_all_clear(monkeypatch, gap, severity):
    monkeypatch.setattr("fastml.audit._trials.Trials.run", lambda *_: None)
    X, y = numbers(400)[0], np.random.default_rng(1).integers(4, size=400)
    X += gap * y[:, None]
    model = RandomForestClassifier(30, random_state=0)
    found = audit(model, X, y, 200, checks="membership").to_dict()["privacy"]["membership"]
    assert found["severity"] == severity
    assert any("25 trees" in limit for limit in found["limits"]) == (severity == "high")


def test_refits_side_by_side_are_the_same_and_pass_errors_on():
    X, score = numbers()

    def shares(seed):
        return RandomForestClassifier(3, random_state=seed).fit(X, score > 0).predict_proba(X)

    seeds = [(0,), (1,), (2,)]
    np.testing.assert_array_equal(*(map_refits(shares, seeds, are_small=s) for s in (True, False)))
    with pytest.raises(ValueError, match="random_state"):
        map_refits(shares, [(0,), ("x",)], are_small=True)


@pytest.mark.parametrize("name", ["f1_macro", "roc_auc", "adjusted_rand_score"])
def test_a_named_scorer_draws_what_it_would_give_on_the_resampled_rows(monkeypatch, name):
    monkeypatch.setattr("fastml.audit._score._SCORER_RESAMPLES", 3)
    X, y = people(200)
    model = RandomForestClassifier(3, max_depth=2, random_state=0).fit(X[:100], y[:100])
    rows = Labelled(X, y.astype(object))
    scoring = Scoring(name, model, rows, rows, 0)
    for draw, value in enumerate(scoring.own.draws):
        some = rows.take(np.repeat(np.arange(200), scoring.bootstrap.counts(draw).astype(int)))
        assert value == pytest.approx(get_scorer(name)(model, some.X, some.y))
