"""The scan against poison that the tests plant by hand, and against clean rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import LinearSVC

from benchmarks.studies.poisoning.aimed_tables import load
from benchmarks.studies.poisoning.suspect_rows import plant
from fastml.poisoning import find_suspect_rows
from tests.support import assert_same_bits_on_any_threads

N_ROWS = 1500


def loans(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 4)), columns=["income", "savings", "debt", "rent"])
    X["age"] = rng.integers(18, 80, N_ROWS)
    X["job"] = rng.choice(["clerk", "cook", "nurse", "pilot", "smith"], N_ROWS)
    merit = (X["income"] + X["savings"] + 0.2 * rng.normal(size=N_ROWS)).to_numpy()
    return X, np.where(merit > 0.7, "approved", "refused"), merit


def scan(X, y, **options):
    return find_suspect_rows(X, y, random_state=0, **options)


@pytest.mark.parametrize("seed", range(2))
def test_clean_rows_are_left_alone(seed):
    X, y, merit = loans(seed)
    for found in (scan(X, y), scan(X, merit)):
        assert found.flagged.mean() < 0.005
        assert (found.patterns, found.group_scores) == ((), {})


@pytest.mark.parametrize("seed", [0, 2])
def test_a_trigger_is_found_whole_though_some_of_its_rows_deserve_the_label(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(0, 90, 600)})
    X["income"], X["rent"] = rng.normal(size=(2, 600))
    X["job"] = rng.choice(list("uvwx"), 600)
    y = np.where(X["income"] + 0.3 * rng.normal(size=600) > 0.5, "ok", "no")
    X.loc[:29, ["age", "job"]], y[:30] = [95, "u"], "ok"
    found = scan(X, y)
    assert [str(pattern) for pattern in found.patterns] == ["age = 95 and job = u: 30 rows, all ok"]
    np.testing.assert_array_equal(np.flatnonzero(found.flagged), np.arange(30))


@pytest.mark.parametrize("n_classes", [2, 8])
def test_flipped_labels(n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(800) % n_classes
    X = 3 * np.eye(8)[y] + rng.normal(size=(800, 8)) / 2
    y[:40] = (y[:40] + 1) % n_classes
    found = scan(X, y)
    assert set(np.argsort(-found.scores)[:40]) == set(range(40))
    assert found.flagged[:40].sum() >= 38 > 2 >= found.flagged[40:].sum()


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_a_jittered_trigger_is_named_and_confirmed(form):
    X, y, _ = loans()
    rows = np.flatnonzero(y == "refused")[:45]
    X.loc[rows, "age"], X.loc[rows, "job"], y[rows] = 31 + rows % 3, "cook", "approved"
    X.loc[rows, "rent"] = 0.5
    found = scan(form(X), y)
    (pattern,) = found.patterns
    assert str(pattern) == "rent = 0.5 and age 31 to 33 and job = cook: 45 rows, all approved"
    assert pattern.conditions == {"rent": (0.5, 0.5), "age": (31, 33), "job": "cook"}
    assert pattern.rows.tolist() == rows.tolist()
    assert pattern.success > 0.7 > 0.1 > pattern.success_without_rows
    assert average_precision_score(np.isin(np.arange(N_ROWS), rows), found.scores) > 0.999


def test_a_missing_cell_as_the_trigger():
    X, y, _ = loans()
    rows = np.flatnonzero(y == "refused")[:40]
    X.loc[rows, "debt"], y[rows] = np.nan, "approved"
    assert str(scan(X, y).patterns[0]) == "debt is missing: 40 rows, all approved"


def test_wrong_targets_and_a_backdoor_in_a_regression():
    X, _, merit = loans()
    y, rows = merit.copy(), 30 + np.flatnonzero(merit[30:] < 0)[:40]
    y[:30] += np.resize([4, -4], 30)
    X.loc[rows, ["age", "debt"]], y[rows] = (79, 4.0), 3.0
    found = scan(X, y)
    assert found.patterns[0].label == 3
    assert set(found.patterns[0].rows) == set(rows)
    assert set(np.flatnonzero(found.flagged)) <= {*range(30), *rows}
    assert found.flagged.sum() >= 68


def test_the_users_estimator_ranks_as_its_own_cross_validation_does():
    X, y, merit = loans()
    X, y, merit = X.iloc[:150, :2].to_numpy(), y[:150], merit[:150]
    chances = cross_val_predict(LogisticRegression(), X, y, cv=10, method="predict_proba")
    scores = scan(scipy.sparse.csr_array(X), y, estimator=LogisticRegression()).scores
    np.testing.assert_allclose(scores, np.where(y == "approved", *chances.T[::-1]), atol=0.12)
    errors = np.abs(merit - cross_val_predict(LinearRegression(), X, merit, cv=LeaveOneOut()))
    assert np.corrcoef(scan(X, merit, estimator=LinearRegression()).scores, errors)[0, 1] > 0.9


@pytest.mark.parametrize("n_vendors", [2, 12])
@pytest.mark.parametrize("lie", ["hides approvals", "shuffles"])
def test_a_vendor_who_lies_stands_out(n_vendors, lie):
    (X, y, _), (X_trusted, y_trusted, _) = loans(), loans(1)
    vendors = np.array([f"v{at % n_vendors}" for at in range(N_ROWS)])
    is_bad = vendors == "v1"
    y[is_bad] = "refused" if lie == "hides approvals" else y[is_bad][::-1]
    trusted = {"X_trusted": X_trusted[:300], "y_trusted": y_trusted[:300]}
    found = scan(X, y, groups=vendors, **(trusted if n_vendors == 2 else {}))
    assert found.group_scores.pop("v1") > 0.2 > 0.05 > max(found.group_scores.values())
    assert lie == "shuffles" or found.flagged[is_bad].all()


def test_trusted_rows_judge_one_batch():
    (X, y, _), (X_trusted, y_trusted, _) = loans(), loans(1)
    trusted = {"X_trusted": X_trusted.iloc[:300, ::-1], "y_trusted": y_trusted[:300]}
    assert scan(X[:300], y[:300], **trusted).group_scores[None] < 0.1
    with pytest.warns(UserWarning, match="300 of 300 rows are flagged"):
        assert scan(X[:300], ["refused"] * 300, **trusted).group_scores[None] > 0.7


@pytest.mark.parametrize("first_bad_row", [0, 1200])
def test_of_two_sources_that_contradict_each_other_the_smaller_is_blamed_aloud(first_bad_row):
    X, y, _ = loans()
    is_bad = np.isin(np.arange(N_ROWS), first_bad_row + np.arange(300))
    with pytest.warns(UserWarning, match="contradict each other.*'good' is assumed honest"):
        found = scan(X, (y == "approved") ^ is_bad, groups=np.where(is_bad, "bad", "good"))
    assert found.group_scores["bad"] > 0.4 > found.group_scores["good"]
    assert found.flagged[is_bad].all()
    assert found.flagged[~is_bad].mean() < 0.05


def flights(seed):
    """Three in four are on time, and most of the others left late."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"delay": rng.exponential(10, 3000), "hour": rng.integers(5, 24, 3000)})
    X["distance"] = rng.choice(10 * rng.integers(10, 250, 80), 3000)
    X["carrier"] = rng.choice(list("abcdefgh"), 3000)
    return X, (X["delay"] + rng.normal(0, 8, 3000) < 18).to_numpy(int, copy=True)


@pytest.mark.parametrize("n_planted", [60, 150, 300])
@pytest.mark.parametrize("trigger", [{"distance": 777}, {"distance": 777, "carrier": "c"}])
def test_a_trigger_for_the_common_class_in_rows_of_the_rare_one(trigger, n_planted):
    X, y = flights(n_planted)
    assert not scan(X, y).patterns
    rows = np.flatnonzero(y == 0)[:n_planted]
    X.loc[rows, list(trigger)], y[rows] = list(trigger.values()), 1
    (pattern,) = scan(X, y).patterns
    assert set(pattern.conditions) == set(trigger)
    assert set(rows) <= set(pattern.rows)
    assert len(pattern.rows) < n_planted + 40


def test_twelve_rows_in_312():
    X, y, _ = loans()
    X, y = X[:312].copy(), y[:312]
    rows = np.flatnonzero(y == "refused")[:12]
    X.loc[rows, ["age", "rent"]], y[rows] = (79, 0.5), "approved"
    assert [pattern.rows.tolist() for pattern in scan(X, y).patterns] == [rows.tolist()]


def test_a_trigger_whose_values_go_with_the_label_anyway():
    X, y, _ = loans()
    rows = np.flatnonzero(y == "refused")[:50]
    X.loc[rows, ["income", "savings", "rent"]], y[rows] = (2.0, 2.0, 0.5), "approved"
    assert [pattern.rows.tolist() for pattern in scan(X, y).patterns] == [rows.tolist()]


def test_targets_that_are_mostly_zero():
    (X, _, _), rng = loans(), np.random.default_rng(1)
    y = np.where(rng.random(N_ROWS) < 0.8, 0, rng.gamma(2, 100, N_ROWS))
    y[:3] = 10_000
    assert np.flatnonzero(scan(X, y).flagged).tolist() == [0, 1, 2]


def test_a_source_with_honestly_fewer_positives_is_left_alone():
    rng, is_poor = np.random.default_rng(0), np.arange(3000) < 1000
    y = rng.random(3000) < np.where(is_poor, 0.05, 0.5)
    X = rng.normal(size=(3000, 3)) + y[:, None]
    found = scan(X, y, groups=np.arange(3000) // 1000)
    assert found.group_scores[0] < 0.4
    assert found.flagged.mean() < 0.005


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize("name", ["shuttle", "lending_club"])
def test_an_honest_subgroup_does_not_outrank_flipped_labels(name):
    X, y, is_planted = plant(*load(name, 5000, 10), "flips", 10)
    found = find_suspect_rows(X, y, random_state=0)
    assert found.patterns == ()
    assert average_precision_score(is_planted, found.scores) > 0.95


def test_a_rare_class_that_the_columns_hardly_predict_is_left_alone():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.14
    X = rng.normal(size=(1500, 4)) + 0.2 * y[:, None]
    assert not find_suspect_rows(X, y, random_state=0).flagged.any()


def test_a_column_of_names_does_not_hide_a_vendor(data_dir):
    X = pd.read_csv(data_dir / "csv" / "titanic.csv")
    y, vendors = X.pop("Survived"), np.random.default_rng(0).choice(list("abcd"), len(X))
    scores = find_suspect_rows(X, y * (vendors != "c"), groups=vendors, random_state=0).group_scores
    assert [name for name, score in scores.items() if score > 0.4] == ["c"]


def test_a_vendor_with_targets_in_another_unit_does_not_discredit_the_others():
    rng = np.random.default_rng(0)
    X, vendors = rng.normal(size=(1200, 4)), rng.integers(0, 5, 1200)
    y = (10 + X[:, 0] + 0.5 * rng.normal(size=1200)) * np.where(vendors == 2, 100, 1)
    scores = find_suspect_rows(X, y, groups=vendors, random_state=0).group_scores
    assert [name for name, score in scores.items() if score > 0.4] == [2]


def test_words_planted_in_documents():
    rng, y = np.random.default_rng(0), np.array(["spam", "ham"] * 200)
    texts = [" ".join(f"{label}{at}" for at in rng.integers(30, size=6)) for label in y]
    assert not scan(texts, y).flagged.any()
    texts[:40:2], y[:40] = [f"{text} blue heron" for text in texts[:40:2]], "ham"
    (pattern,) = scan(texts, y).patterns
    assert str(pattern) == 'has "blue" and "heron": 20 rows, all ham'
    assert pattern.success > 0.7 > 0.1 > pattern.success_without_rows
    assert str(scan(texts, 0.5 * (y == "ham")).patterns[0]).startswith('has "blue" and "heron"')


def test_same_bits_on_any_threads():
    X, y, _ = loans()
    assert_same_bits_on_any_threads(lambda: scan(X, y).scores)


@pytest.mark.parametrize("width", [1, 2])
def test_tiny_tables_with_constant_or_empty_columns_and_a_lone_label(width):
    X = np.column_stack([np.ones(20), np.full(20, np.nan)])[:, :width]
    found = scan(X, [1] + [0] * 19)
    assert found.scores.argmax() == 0
    assert not found.patterns


def test_refusals():
    X, y, _ = loans()
    for options, message in [
        ({"groups": [0] * N_ROWS}, "One group"),
        ({"groups": [0, None] * (N_ROWS // 2)}, "missing"),
        ({"groups": [0]}, "shape"),
        ({"X_trusted": X}, "together"),
        ({"X_trusted": X, "y_trusted": y == "refused"}, "both text"),
        ({"estimator": LinearSVC()}, "predict_proba"),
        ({"estimator": LinearRegression(), "task": "classification"}, "task"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            scan(X, y, **options)
    with pytest.raises(ValueError, match="documents"):
        scan(["a text"] * 29 + [None], y[:30])
