"""Every kind of value comes back as it went in, and anything else is refused by name."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fastml
from fastml.decomposition import PCA
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.svm import SVC

X, y = load_iris(return_X_y=True)


@pytest.fixture
def round_trip(tmp_path):
    def save_and_load(model):
        fastml.save(model, tmp_path / "model")
        return fastml.load(tmp_path / "model")

    return save_and_load


def carrying(value):
    model = GaussianNB()
    model.value_ = value
    return model


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        2**100,
        -0.0,
        0.1,
        float("nan"),
        -float("inf"),
        "na\u00efve \ud800 \0 \U0001f600",
        [1, (2.0, "3")],
        {1: 2.0, "1": None, (0, 1): {"type": "tuple"}},
        frozenset({1, 2}),
        slice(1, None, 2),
        range(3),
        np.float32(0.1),
        np.bool_(True),
        np.str_("label"),
        np.float32,
        np.dtype("int16"),
    ],
    ids=ascii,
)
def test_plain_values(round_trip, value):
    assert repr(round_trip(carrying(value)).value_) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.array(3.0),
        np.empty((0, 4), np.float32),
        np.array([True, False]),
        np.arange(6, dtype=np.uint8).reshape(2, 3).T,
        np.arange(10)[::-3],
        np.arange(3, dtype=">i4"),
        np.array([["a", "\u00e9t\u00e9"], ["", "long label"]]),
        np.array([b"a", b"bc"]),
        np.array(["", "a\0", "\U0001f600", "\ud800"], dtype=object),
        np.array([], dtype=object),
        np.array([1, "a", None, 2.5], dtype=object),
        np.array(["2020-01-01", "NaT"], dtype="datetime64[D]"),
        np.array([(1, 2.5)], dtype=np.dtype([("a", "u1"), ("b", "f8")], align=True)),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays(round_trip, array):
    loaded = round_trip(carrying(array)).value_
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable
    assert loaded.flags.aligned
    assert loaded.flags.fnc == array.flags.fnc


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_sparse_matrices(round_trip, kind):
    loaded = round_trip(carrying(kind(np.eye(3, 5, 1)))).value_
    assert type(loaded) is kind
    np.testing.assert_array_equal(loaded.toarray(), np.eye(3, 5, 1))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_random_generators_continue_their_streams(round_trip, make):
    generator = make(0)
    generator.normal()
    loaded = round_trip(carrying(generator)).value_
    np.testing.assert_array_equal(loaded.normal(size=5), generator.normal(size=5))


def test_a_pipeline_of_our_steps_needs_no_skops(round_trip, tmp_path):
    model = make_pipeline(PCA(2), "passthrough", SVC()).fit(X, y)
    np.testing.assert_array_equal(
        round_trip(model).decision_function(X), model.decision_function(X)
    )
    assert b"skops" not in (tmp_path / "model").read_bytes()


FRAME = pd.DataFrame(X, columns=list("abcd")).assign(size=np.where(X[:, 0] > 6, "big", "small"))
TEXTS = [f"w{round(a)} v{round(b)}" for a, b in X[:, 2:]]
COLUMNS = ColumnTransformer(
    [("text", OneHotEncoder(), ["size"]), ("pca", PCA(1), ["a", "b"])], remainder=StandardScaler()
)
VOTE = VotingClassifier([("a", GaussianNB()), ("b", GaussianNB(var_smoothing=1))], voting="soft")
SEARCH = GridSearchCV(GaussianNB(), {"var_smoothing": [0.1, 1]}, cv=KFold(2), scoring="accuracy")


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (make_pipeline(COLUMNS, GaussianNB()), FRAME),
        (make_pipeline(TfidfVectorizer(), MultinomialNB()), TEXTS),
        (VOTE, X),
        (SEARCH, X),
        (GridSearchCV(make_pipeline(StandardScaler(), GaussianNB()), {}, cv=2), X),
        (CalibratedClassifierCV(GaussianNB(), cv=2), X),
    ],
    ids=["columns", "text", "vote", "search", "default score", "calibration"],
)
def test_scikit_learn_objects_around_ours(round_trip, model, rows):
    model.fit(rows, y)
    np.testing.assert_array_equal(round_trip(model).predict_proba(rows), model.predict_proba(rows))


def test_a_search_among_models_keeps_its_results(round_trip):
    grid = [
        {"last": [GaussianNB()], "last__var_smoothing": [0.1, 1]},
        {"last": [SVC()], "last__kernel": ["linear"]},
    ]
    search = GridSearchCV(Pipeline([("last", SVC())]), grid, cv=2).fit(X, y)
    loaded = round_trip(search)
    np.testing.assert_array_equal(loaded.predict(X), search.predict(X))
    results = loaded.cv_results_
    assert results["param_last__var_smoothing"].tolist() == [0.1, 1, None]
    assert results["param_last__kernel"].tolist() == [None, None, "linear"]
    assert list(map(type, results["param_last"])) == [GaussianNB, GaussianNB, SVC]
    with pytest.raises(TypeError, match="MaskedArray"):
        round_trip(carrying(results["param_last__var_smoothing"]))


def test_metadata_requests_and_output_settings(round_trip):
    weights = np.arange(len(y)) + 1.0
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            PCA(2).set_output(transform="pandas"),
            GaussianNB().set_fit_request(sample_weight="trust"),
        )
        loaded = clone(round_trip(model.fit(X, y, trust=weights))).fit(X, y, trust=weights)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert list(loaded[:2].transform(X).columns) == ["pca0", "pca1"]


def my_kernel(A, B):
    return A @ B.T


class MySVC(SVC):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(kernel=my_kernel), "SVC.kernel, which is the callable 'my_kernel'"),
        (make_pipeline(FunctionTransformer(my_kernel), SVC()), "FunctionTransformer.*my_kernel"),
        (MySVC(), "MySVC"),
        (X, "must be an estimator"),
    ],
)
def test_what_cannot_be_saved_is_refused_by_name(tmp_path, model, message):
    with pytest.raises(TypeError, match=message):
        fastml.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_model_that_holds_itself_is_refused(tmp_path):
    model = carrying(None)
    model.value_ = model
    with pytest.raises(ValueError, match="nested past the limit"):
        fastml.save(model, tmp_path / "model")
