import numpy as np
import pytest
import scipy.sparse
import sklearn
import sklearn.ensemble
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastml.ensemble
from fastml._base.table import check_table
from fastml.ensemble import BaggingClassifier, BaggingRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.ensemble.tables import RANDOM_WEIGHTS, mixed_table
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads
from tests.trees.reference import scores_by_walking

X, Y = make_classification(150, 8, n_informative=5, n_classes=3, random_state=0)


@pytest.mark.parametrize(
    "model", [BaggingClassifier(), BaggingRegressor(), BaggingRegressor(Ridge())], ids=repr
)
def test_estimator_checks(model):
    assert_passes_estimator_checks(model.set_params(n_estimators=3), RANDOM_WEIGHTS)


@pytest.mark.parametrize(
    "member",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(max_depth=3, class_weight={0: 4}),
        LogisticRegression(),
        KNeighborsClassifier(),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_features": 5, "bootstrap_features": True},
        {"max_samples": 0.5, "max_features": 0.5, "bootstrap": False},
    ],
)
def test_members_are_fits_on_what_they_drew(member, options):
    model = BaggingClassifier(member, 3, random_state=0, **options).fit(X, Y + 10)
    shares = []
    for own, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        assert (len(set(rows)) == len(rows) == 75) == ("bootstrap" in options)
        assert len(columns) == {5: 5, 0.5: 4, None: 8}[options.get("max_features")]
        shares.append(clone(own).fit(X[rows][:, columns], Y[rows]).predict_proba(X[:, columns]))
        np.testing.assert_allclose(own.predict_proba(X[:, columns]), shares[-1], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X), np.mean(shares, axis=0), atol=1e-6)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    np.testing.assert_equal(model.predict(X), model.predict_proba(X).argmax(axis=1) + 10)


def left_out_means(model, X, method):
    values, left_out = [], []
    for own, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        values.append(getattr(own, method)(X[:, columns]).reshape(len(X), -1))
        left_out.append(~np.isin(np.arange(len(X)), rows)[:, None])
    return np.multiply(values, left_out).sum(axis=0) / np.sum(left_out, axis=0)


@pytest.mark.parametrize("member", [None, KNeighborsClassifier()])
def test_out_of_bag_classes(member):
    model = BaggingClassifier(member, 25, max_features=6, oob_score=True, random_state=0).fit(X, Y)
    expected = left_out_means(model, X, "predict_proba")
    np.testing.assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == pytest.approx(np.mean(expected.argmax(axis=1) == Y))
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model.set_params(n_estimators=1).fit(X, Y)
    assert np.isnan(model.oob_decision_function_[model.estimators_samples_[0]]).all()
    assert not hasattr(model.set_params(oob_score=False).fit(X, Y), "oob_score_")


@pytest.mark.parametrize("member", [None, KNeighborsRegressor()])
@pytest.mark.parametrize("outputs", [1, 2])
def test_out_of_bag_values(member, outputs):
    X, y = make_friedman1(100, random_state=0)
    y = y if outputs == 1 else np.column_stack([y, X[:, 0]])
    model = BaggingRegressor(member, 25, max_features=7, oob_score=True, random_state=0).fit(X, y)
    expected = left_out_means(model, X, "predict").reshape(y.shape)
    np.testing.assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(r2_score(y, expected))
    assert model.predict(X).shape == y.shape


def test_votes_and_decisions():
    model = BaggingClassifier(RidgeClassifier(), 4, random_state=0).fit(X, Y)
    votes = np.mean([np.eye(3)[own.predict(X)] for own in model], axis=0)
    np.testing.assert_allclose(model.predict_proba(X), votes)
    decisions = np.mean([own.decision_function(X) for own in model], axis=0)
    np.testing.assert_allclose(model.decision_function(X), decisions)
    assert model._tree_ensemble() is None
    assert not hasattr(BaggingClassifier(), "decision_function")


@pytest.mark.parametrize("member", [None, KNeighborsClassifier()])
def test_a_class_of_weight_zero(member):
    model = BaggingClassifier(member, 3, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="OOB"):
        model.fit(X, Y, Y != 1)
    assert 1 not in Y[np.concatenate(model.estimators_samples_)]
    assert model.predict_proba(X).any(axis=0).tolist() == [True, False, True]


@pytest.mark.parametrize("member", [None, LogisticRegression()])
def test_a_warm_start_ends_as_one_fit(member):
    whole = BaggingClassifier(member, 5, max_features=4, random_state=0).fit(X, Y)
    model = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, Y)
    model.predict(X)
    model.set_params(n_estimators=5).fit(X, Y)
    np.testing.assert_equal(model.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_equal(model.estimators_samples_, whole.estimators_samples_)
    with pytest.warns(UserWarning, match="without increasing"):
        model.fit(X, Y)
    with pytest.raises(ValueError, match="larger or equal"):
        model.set_params(n_estimators=4).fit(X, Y)


@pytest.mark.parametrize("kind", [BaggingClassifier, BaggingRegressor])
def test_raw_tables_and_tree_ensemble(kind):
    frame, y = mixed_table()
    model = kind(max_features=3, random_state=0).fit(frame[:300], y[:300])
    assert model.score(frame[300:], y[300:]) > 0.7
    method = "predict_proba" if kind is BaggingClassifier else "predict"
    expected = getattr(model, method)(frame)
    scores = scores_by_walking(model._tree_ensemble(), check_table(model, frame))
    np.testing.assert_allclose(scores.reshape(expected.shape), expected)
    pairs = zip(model, model.estimators_features_, strict=True)
    values = [getattr(own, method)(frame.iloc[:, columns]) for own, columns in pairs]
    np.testing.assert_allclose(np.mean(values, axis=0), expected)


def test_other_members_get_the_frame():
    frame, y = mixed_table()
    member = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), RidgeClassifier())
    assert BaggingClassifier(member, 2).fit(frame, y == 2).score(frame, y == 2) == 1


def test_sparse_rows_threads_and_progress():
    X, y = make_friedman1(3000, random_state=0)

    def predictions(X=X, verbose=0):
        tree = DecisionTreeRegressor(max_depth=5)
        return BaggingRegressor(tree, verbose=verbose, random_state=0).fit(X, y).predict(X)

    np.testing.assert_allclose(predictions(scipy.sparse.csr_array(X)), predictions())
    np.testing.assert_equal(predictions(verbose=1), predictions())
    assert_same_bits_on_any_threads(predictions)


def test_metadata_reaches_the_members():
    class Shifted(KNeighborsRegressor):
        def fit(self, X, y, shift=0):
            return super().fit(X, y + shift)

    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Shifted()).fit(X, Y, shift=-Y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = BaggingRegressor(Shifted().set_fit_request(shift=True)).fit(X, Y, shift=-Y)
    assert not model.predict(X).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_features": 9}, "max_features must be <="),
        ({"max_samples": 151, "bootstrap": False}, "without replacement"),
        ({"oob_score": True, "bootstrap": False}, "bootstrap=True"),
        ({"oob_score": True, "warm_start": True}, "warm_start=False"),
        ({"estimator": DecisionTreeClassifier(max_depth=0)}, "max_depth"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        BaggingClassifier(**options).fit(X, Y)


def test_voting_is_scikit_learns():
    assert fastml.ensemble.VotingRegressor is sklearn.ensemble.VotingRegressor
    voters = [("bag", BaggingClassifier(random_state=0)), ("tree", DecisionTreeClassifier())]
    assert fastml.ensemble.VotingClassifier(voters, voting="soft").fit(X, Y).score(X, Y) == 1


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_other_members_get_the_users_sparse_format(form):
    class Recording(KNeighborsRegressor):
        def fit(self, X, y):
            self.format_ = X.format
            return super().fit(X, y)

    rows = scipy.sparse.csr_array(X).asformat(form)
    assert BaggingRegressor(Recording(), 1, max_features=3).fit(rows, Y)[0].format_ == form
