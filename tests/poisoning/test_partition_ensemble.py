"""The certificate against brute force: over all ballots, and over real changes to the rows."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastml._base.random import draw_seed
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import LogisticRegression, Ridge
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.neighbors import KNeighborsClassifier
from fastml.poisoning import PartitionEnsemble
from fastml.poisoning._partition._hashing import hash_rows
from fastml.poisoning._partition._votes import last_round, tolerated_ballots
from fastml.tree import DecisionTreeClassifier
from tests.support import assert_passes_estimator_checks


def elect(rankings, run_off):
    """A ranking lists the classes that a part has, the best first."""
    firsts = [ranking[0] for ranking in rankings if ranking]
    order = sorted(set(firsts), key=lambda label: (-firsts.count(label), label))
    if not run_off or len(order) == 1:
        return order[0]
    choices = [next((label for label in r if label in order[:2]), None) for r in rankings]
    return min(order[:2], key=lambda label: (-choices.count(label), label))


def fewest_changes(rankings, run_off, n_classes):
    winner = elect(rankings, run_off)
    # Labels below 0 are new. A ballot gains nothing by listing the winner.
    others = [label for label in range(-2, n_classes) if label != winner]
    forged = list(itertools.permutations(others, 2))
    for count in itertools.count(1):
        for kept in set(itertools.combinations(sorted(rankings), len(rankings) - count)):
            for added in itertools.combinations_with_replacement(forged, count):
                if elect([*kept, *added], run_off) != winner:
                    return count


@pytest.mark.parametrize("run_off", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_the_bound_against_every_forged_ballot(run_off, n_classes):
    rng, slack = np.random.default_rng(n_classes), []
    for _ in range(60):
        taste = 1.5 * rng.normal(size=n_classes)
        sizes = [n_classes, *rng.choice([0, 1, 2, *[n_classes] * 6], rng.integers(7))]
        rankings = [tuple(np.argsort(taste + rng.normal(size=n_classes))[:n]) for n in sizes]
        ballots = np.full((len(rankings), 1, n_classes), -np.inf)
        for ballot, ranking in zip(ballots, rankings, strict=True):
            ballot[0, list(ranking)] = [np.inf, 3, 2, 1][: len(ranking)]
        assert last_round(ballots, run_off=run_off).argmax() == elect(rankings, run_off)
        proven = tolerated_ballots(ballots, run_off=run_off)[0]
        slack.append(fewest_changes(rankings, run_off, n_classes) - 1 - proven)
    assert min(slack) == 0
    assert np.mean(slack) <= (0.05 if run_off else 0)


@pytest.mark.parametrize("voting", ["plurality", "run-off"])
def test_no_one_or_two_changed_rows_turn_a_proven_prediction(voting):
    rng = np.random.default_rng(0)
    y = np.arange(30) % 3
    X, grid = y[:, None] + 0.4 * rng.normal(size=(30, 1)), np.linspace(-1, 3, 41)[:, None]
    model = PartitionEnsemble(DecisionTreeClassifier(), n_partitions=5, voting=voting).fit(X, y)
    before, proven = model.predict(grid), model.tolerated_rows(grid)
    assert set(proven) == {0, 1, 2}
    removals = [(row, None) for row in range(0, 30, 3)]
    edits = removals + list(itertools.product([-0.9, 0.5, 1.0, 1.5, 2.9], [-1, 0, 2]))
    turned = set()
    for chosen in [*itertools.combinations(edits, 1), *itertools.combinations(edits[:16], 2)]:
        kept = np.setdiff1d(np.arange(30), [at for at, label in chosen if label is None])
        added = np.array([edit for edit in chosen if edit[1] is not None]).reshape(-1, 2)
        refit = clone(model).fit(np.r_[X[kept], added[:, :1]], np.r_[y[kept], added[:, 1]])
        changed = refit.predict(grid) != before
        assert (proven[changed] < len(chosen)).all()
        turned |= set(proven[changed])
    assert turned == {0, 1}


def table(n_rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 70, n_rows), "job": rng.choice([*"bcd"], n_rows)})
    return X, np.where(X["age"] + 10 * rng.normal(size=n_rows) > 45, "yes", "no")


@pytest.mark.parametrize("learner", ["forest", "one-hot", "lightgbm"])
def test_a_row_with_a_new_level_label_and_missing_cell_changes_one_model(learner):
    import lightgbm

    estimator = {
        "forest": RandomForestClassifier(3),
        "one-hot": make_pipeline(OneHotEncoder(), LogisticRegression()),
        "lightgbm": lightgbm.LGBMClassifier(
            n_estimators=3, min_child_samples=2, verbose=-1, n_jobs=1
        ),
    }[learner]
    X, y = table()
    more = pd.concat([X, pd.DataFrame({"age": [np.nan], "job": ["a"]})], ignore_index=True)
    order = np.random.default_rng(1).permutation(len(more))
    X, more = (each.astype({"job": "category"}) for each in (X, more))
    clean = PartitionEnsemble(estimator, n_partitions=5).fit(X, y)
    poisoned = clone(clean).fit(more.iloc[order], np.append(y, "maybe")[order])
    same = [
        np.array_equal(first.predict_proba(X), second.predict_proba(X))
        for first, second in zip(clean.estimators_, poisoned.estimators_, strict=True)
    ]
    assert sum(same) == 4


def test_every_form_of_a_row_has_one_hash_and_parts_are_even():
    X = np.random.default_rng(0).integers(0, 3, (4000, 12))
    expected = hash_rows(X, 0)
    forms = [X.astype("f4"), X.astype(str), np.where(X, X, -0.0), scipy.sparse.csr_array(X)]
    for rows in [*forms, pd.DataFrame(X).astype("category"), pl.DataFrame(X)]:
        np.testing.assert_equal(hash_rows(rows, 0), expected)
    assert len(set(expected)) == len(np.unique(X, axis=0))
    assert np.ptp(np.bincount((expected % np.uint64(4)).astype(int))) < 150
    assert not (hash_rows(X, 1) == expected).any()


def test_a_run_off_proves_more_with_many_classes():
    rng = np.random.default_rng(0)
    y = np.arange(2400) % 12
    X = rng.normal(size=(12, 6))[y] + 0.7 * rng.normal(size=(2400, 6))
    model = PartitionEnsemble(LogisticRegression(), n_partitions=60).fit(X, y)
    run_off = model.tolerated_rows(X[:300])
    np.testing.assert_equal(model.tolerated_rows(X[7:8]), run_off[7:8])
    assert run_off.mean() > model.set_params(voting="plurality").tolerated_rows(X[:300]).mean()


def test_documents():
    texts = [f"{word} number{at}" for at in range(60) for word in ("win cash", "see you")]
    model = PartitionEnsemble(make_pipeline(CountVectorizer(), MultinomialNB()), n_partitions=5)
    model.fit(texts, ["spam", "ham"] * 60)
    assert model.predict(["cash", "you"]).tolist() == ["spam", "ham"]
    assert model.tolerated_rows(["win cash"]).tolist() == [2]


def test_xgboost_with_a_class_that_most_parts_lack():
    xgboost = pytest.importorskip("xgboost")
    X, y = np.arange(200.0)[:, None], np.repeat([0, 1, 2], [99, 1, 100])
    model = PartitionEnsemble(xgboost.XGBClassifier(n_estimators=3, n_jobs=1), n_partitions=3)
    assert model.fit(X, y).predict(X[[0, -1]]).tolist() == [0, 2]


def test_a_part_that_cannot_be_fitted_votes_for_its_most_common_class():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y, model = X[:, 0] > -0.3, PartitionEnsemble(KNeighborsClassifier(18), n_partitions=5)
    with pytest.warns(FitFailedWarning, match="parts could not be fitted"):
        model.fit(X, y)
    parts, votes = hash_rows(X, draw_seed(0)) % np.uint64(5), np.zeros(100)
    for part, own in enumerate(model.estimators_):
        assert (own is None) == ((parts == part).sum() < 18)
        votes += y[parts == part].mean() > 0.5 if own is None else own.predict(X)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], votes / 5)
    with pytest.raises(ValueError, match="n_neighbors"):
        model.set_params(estimator__n_neighbors=90).fit(X, y)


def test_refusals():
    with pytest.raises(TypeError, match="regressor"):
        PartitionEnsemble(Ridge()).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="Lower n_partitions"):
        PartitionEnsemble(GaussianNB(), n_partitions=999).fit([[0], [1]], [0, 1])


def test_estimator_checks():
    assert_passes_estimator_checks(PartitionEnsemble(LogisticRegression(), n_partitions=2))
