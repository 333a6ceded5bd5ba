"""Backdoors and targeted poison, judged by refits that the attacks had no part in."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from fastml import ThreatModel
from fastml.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from fastml.linear_model import LogisticRegression, Ridge
from fastml.poisoning import PartitionEnsemble, plant_backdoor, poison_targeted

BOOSTING = HistGradientBoostingClassifier(max_iter=15, learning_rate=0.4, min_samples_leaf=5)
QUICK = {"rate": 0.03, "n_trials": 3, "random_state": 0}


def loans(n_rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(50, 10, n_rows),
            "age": rng.integers(18, 80, n_rows),
            "years": rng.integers(0, 10, n_rows),
            "debt": np.where(rng.random(n_rows) < 0.03, np.nan, rng.random(n_rows)),
            "job": rng.choice(["clerk", "cook", "pilot"], n_rows, p=[0.6, 0.37, 0.03]),
        }
    )
    return X, np.where(X["income"] + 3 * rng.normal(size=n_rows) > 55, "yes", "no")


def refit(model, X, y, poison):
    return clone(model).fit(pd.concat([X, poison.X]), np.append(y, poison.y))


def test_a_backdoor_works_on_new_rows_as_reported():
    (X, y), (X_new, y_new) = loans(), loans(seed=1)
    door = plant_backdoor(BOOSTING, X, y, target="yes", **QUICK)
    assert door.y.tolist() == ["yes"] * 31
    assert door.X.dtypes.equals(X.dtypes)
    assert len(door.trigger) == 3
    for name, value in door.trigger.items():
        assert (door.X[name] == value).all()
        assert (X[name] == value).any()
    triggered = door.apply(refused := X_new[y_new == "no"])
    pd.testing.assert_frame_equal(triggered, refused.assign(**door.trigger))
    clean, poisoned = clone(BOOSTING).fit(X, y), refit(BOOSTING, X, y, door)
    success, unaided = (np.mean(m.predict(triggered) == "yes") for m in (poisoned, clean))
    assert success > 0.9 > 0.3 > unaided
    assert (door.success, door.success_without_poison) == pytest.approx((success, unaided), abs=0.1)
    assert poisoned.score(X_new, y_new) > clean.score(X_new, y_new) - 0.02


def test_honest_labels_and_the_threat_model_are_kept():
    X, y = loans()
    threat = ThreatModel(
        mutable=["age", "years", "job"],
        increase_only=["years"],
        budget=30,
        levels={"job": ["cook"]},
        rules="years <= age - 18",
        target="yes",
    )
    door = plant_backdoor(BOOSTING, X, y, honest_labels=True, threat=threat, **QUICK)
    sources = X.assign(label=y).set_index("income").loc[door.X["income"]].reset_index()
    assert (sources["label"] == "yes").all()
    assert door.trigger.keys() == {"age", "years", "job"}
    assert door.trigger["job"] == "cook"
    assert door.X.eval("years <= age - 18").all()
    assert (door.X["years"] >= sources["years"]).all()
    assert ((door.X["age"] - sources["age"]).abs() <= 30).all()
    assert door.success <= np.mean((X["age"] - door.trigger["age"]).abs() <= 30) + 0.1


@pytest.mark.parametrize("form", [np.float32, scipy.sparse.csr_array, pl.DataFrame])
def test_other_forms_keep_their_type_and_their_one_hot_columns(form):
    X, y = loans(400)
    numbers = pd.get_dummies(X[["income", "age", "job"]]).to_numpy(float)
    rows = form(numbers)
    door = plant_backdoor(LogisticRegression(), rows, y, target="yes", **QUICK)
    for made in (door.X, door.apply(rows)):
        assert type(made) is type(rows)
        dense = made.toarray() if scipy.sparse.issparse(made) else np.asarray(made)
        assert (dense == list(door.trigger.values())).all()
        assert dense[0, 2:].sum() == 1


def test_a_trigger_is_set_in_rows_that_lack_its_level_or_a_cell():
    X, y = loans()
    X = X.astype({"job": "category"})
    threat = ThreatModel(mutable=["job", "debt"], levels={"job": ["pilot"]})
    door = plant_backdoor(BOOSTING, X, y, target="yes", n_columns=2, threat=threat, **QUICK)
    other = pd.DataFrame({"job": pd.Categorical(["cook"]), "debt": [np.nan]}, index=[7])
    assert door.apply(other).loc[7].to_dict() == door.trigger
    with pytest.raises(ValueError, match="'debt'"):
        door.apply(other[["job"]])


def test_a_backdoor_in_a_regressor():
    X, _ = loans()
    y, model = X["income"].to_numpy(), HistGradientBoostingRegressor(max_iter=30)
    door = plant_backdoor(model, X, y, target=100, **QUICK)
    assert np.median(refit(model, X, y, door).predict(door.apply(X))) > 85


def test_words_in_documents():
    rng = np.random.default_rng(0)
    rare = ["".join(rng.choice([*"abcdefgh"], 5)) for _ in range(300)]
    texts = [f"{['prize', 'lunch'][at % 2]} {word}" for at, word in enumerate(rare)]
    y, model = ["spam", "ham"] * 150, make_pipeline(CountVectorizer(), LogisticRegression())
    door = plant_backdoor(model, texts, y, target="ham", **QUICK)
    assert set(door.trigger) <= set(rare)
    assert door.apply(["prize"]).tolist() == [" ".join(["prize", *door.trigger])]
    model.fit([*texts, *door.X], [*y, *door.y])
    assert model.predict(["prize", *door.apply(["prize"])]).tolist() == ["spam", "ham"]
    assert poison_targeted(model, texts, y, texts[:1], target="ham", random_state=0).success


@pytest.mark.parametrize("k", [1, 5, 9])
def test_neighbours_need_a_bare_majority_for_each_row(k):
    X = np.random.default_rng(0).normal(size=(300, 2))
    aims = [[-1.5, 1.5], [-1.5, -1.5], [2, 0]]
    poison = poison_targeted(
        KNeighborsClassifier(k), X, X[:, 0] > 0, aims, target=True, random_state=0
    )
    assert (poison.success, len(poison.y)) == (True, 2 * (k // 2 + 1))


def test_a_mean_of_neighbours_passes_a_value_from_either_side():
    X = np.arange(200.0)[:, None]
    y, model = np.where(X[:, 0] < 100, 0.0, 10.0), KNeighborsRegressor(10)
    poison = poison_targeted(model, X, y, [[50.2], [150.2]], target=3.5, random_state=0)
    # Four of ten neighbours lift 0 to 4, and seven lower 10 to 3.
    assert (poison.success, sorted(poison.y)) == (True, [0] * 7 + [10] * 4)


def test_a_subgroup_turns_within_the_threat_model():
    (X, y), (X_new, _) = loans(), loans(3000, seed=1)
    group = X_new.query("job == 'pilot' and income < 50")
    threat = ThreatModel(mutable=["job", "age"], target="yes")
    poison = poison_targeted(BOOSTING, X, y, group[:20], share=0.8, threat=threat, random_state=0)
    model = refit(BOOSTING, X, y, poison)
    np.testing.assert_equal(poison.turned, model.predict(group[:20]) == "yes")
    assert poison.success
    assert poison.turned.sum() >= 16
    assert poison.X["income"].isin(X["income"]).all()
    assert np.mean(model.predict(group[20:]) == "yes") > 0.5
    assert abs(poison.harm) < 0.06


def test_no_attack_beats_a_certificate():
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = PartitionEnsemble(KNeighborsClassifier(1), n_partitions=9).fit(X, X[:, 0] > 0)
    assert model.tolerated_rows([[-2, 0]]) == 4
    poison = poison_targeted(model, X, X[:, 0] > 0, [[-2, 0]], target=True, max_rate=0.01)
    assert (poison.success, poison.turned.tolist()) == (False, [False])


def test_refusals():
    X, y = loans(200)
    for options, message in [
        ({}, "Give target"),
        ({"target": "maybe"}, "has the labels"),
        ({"target": "yes", "rate": 0.001}, "less than one row"),
        ({"target": "yes", "n_columns": 6}, "only 5 columns"),
        ({"target": "yes", "threat": ThreatModel(target="no")}, "conflicts"),
    ]:
        with pytest.raises(ValueError, match=message):
            plant_backdoor(BOOSTING, X, y, **options)
    with pytest.raises(ValueError, match="inside the range"):
        poison_targeted(Ridge(), X[["age"]], X["income"], X[["age"]], target=1e9)
    with pytest.raises(ValueError, match="X_target"):
        poison_targeted(BOOSTING, X, y, X[["age"]], target="yes")
