"""Our models as plain scikit-learn."""

import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.inspection import partial_dependence
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import fastml
from fastml import ensemble, linear_model, metrics, to_sklearn
from fastml._convert._registry import converters
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.evasion import RobustBoostingClassifier
from fastml.neighbors import KernelDensity
from fastml.svm import SVC, SVR
from fastml.tree import DecisionTreeClassifier
from tests import catalogue

WITHOUT_COUNTERPART = {
    *("Autoencoder", "CNNClassifier", "NetworkClassifier", "NetworkRegressor", "RNNClassifier"),
    *("RNNRegressor", "MixedNB", "PartitionEnsemble"),
}
METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


def assert_exports(model, X):
    """Returns the exported model, as it comes out of a pickle that does not name fastml."""
    stored = pickle.dumps(to_sklearn(model))
    assert not [text for _, text, _ in pickletools.genops(stored) if "fastml" in str(text)]
    theirs = pickle.loads(stored)
    assert_same_answers(theirs, model, X)
    return theirs


def assert_same_answers(theirs, model, X):
    shared = [name for name in METHODS if hasattr(model, name) and hasattr(theirs, name)]
    for method in shared:
        found, expected = getattr(theirs, method)(X), getattr(model, method)(X)
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7, err_msg=method)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=method)
    if hasattr(model, "kneighbors"):
        np.testing.assert_allclose(theirs.kneighbors(X)[0], model.kneighbors(X)[0], atol=1e-6)
    elif not shared:
        np.testing.assert_array_equal(theirs.labels_, model.labels_)


def rows(seed, n_classes=2, n_rows=90):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 5, (n_rows, 4)).astype(np.float32).astype(float)
    score = X[:, 0] + X[:, 1] * X[:, 2] / 5 + rng.normal(size=n_rows)
    codes = np.argsort(np.argsort(score)) * n_classes // n_rows
    return X, np.array(["ant", "bee", "caf\u00e9"], dtype=object)[codes], score.clip(0, 9) / 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("seed", "n_classes", "as_frame"), [(0, 2, False), (1, 3, True)])
@pytest.mark.parametrize("name", sorted(catalogue.ESTIMATORS.keys() - WITHOUT_COUNTERPART))
def test_every_estimator_goes_there_and_back(name, seed, n_classes, as_frame):
    X, labels, values = rows(seed, n_classes)
    X = pd.DataFrame(X, columns=list("abcd")) if as_frame else X
    model = SVC() if name == "SVC" else catalogue.make(name)
    model.fit(X[:60], (labels if is_classifier(model) else values)[:60])
    theirs = assert_exports(model, X[60:])
    assert hasattr(theirs, "feature_names_in_") == as_frame or name == "PrivateRidge"
    if type(theirs) in converters():
        assert_same_answers(fastml.convert(theirs), model, X[60:])
    # Its parameters are valid in scikit-learn.
    clone(theirs).fit(X, labels if is_classifier(model) else values)


@pytest.mark.parametrize("name", sorted(WITHOUT_COUNTERPART))
def test_a_model_that_scikit_learn_lacks_is_refused(name):
    with pytest.raises(TypeError, match=f"no model like {name}"):
        to_sklearn(catalogue.fit(name, *catalogue.rows_for(name)))


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(5),
        ensemble.ExtraTreesRegressor(5),
        ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5, min_samples_leaf=3),
        ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.2, min_samples_leaf=3),
    ],
    ids=repr,
)
def test_missing_cells(model):
    X, labels, values = rows(0)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    assert_exports(model.fit(X[:60], (labels if is_classifier(model) else values)[:60]), X)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(5),
        linear_model.RidgeClassifier(),
        catalogue.make("MLPClassifier"),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_several_outputs(model):
    X = rows(0)[0]
    assert_exports(model.fit(X, (X[:, :3] > 2).astype(int)), X + 0.5)


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), SVR(kernel="poly")], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_machines_on_sparse_and_precomputed_rows(model, n_classes):
    X, labels, values = rows(0, n_classes)
    y, sparse = labels if is_classifier(model) else values, scipy.sparse.csr_array(X * (X > 1))
    assert_exports(clone(model).fit(sparse, y), sparse)
    assert_exports(clone(model).set_params(kernel="precomputed").fit(X @ X.T, y), X @ X.T)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
        RobustBoostingClassifier(n_estimators=8, min_child_weight=0.1),
    ],
    ids=repr,
)
def test_a_booster_keeps_its_categories(model):
    X, labels, _ = rows(0, 3, n_rows=600)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["a"] = np.array(["p", "z", "b", None, "m"], object)[X[:, 0].astype(int)]
    frame["c"] = pd.Categorical(X[:, 2].astype(int) * 10, categories=[40, 0, 30, 10, 20])
    model.fit(frame, labels)
    assert_exports(model, frame.assign(a=frame.a.replace("b", "never seen")))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, object])
def test_a_booster_keeps_the_categories_of_an_array(dtype):
    X, labels, _ = rows(0, 3, n_rows=600)
    X = X.round().astype(dtype)
    model = ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features=[0, 2])
    assert_exports(model.fit(X, labels), X)
    assert_exports(model, X.astype(float) + np.array([0, 0, 1, 0]))


def test_searches_pipelines_and_wrappers():
    X, labels, _ = rows(0)
    steps = Pipeline([("pca", PCA(2)), ("model", SVC())])
    grid = {"model": [SVC(), linear_model.LogisticRegression(C=3)]}
    scoring = make_scorer(metrics.f1_score, pos_label="bee")
    search = GridSearchCV(steps, grid, cv=2, scoring=scoring).fit(X, labels)
    assert assert_exports(search, X).score(X, labels) == search.score(X, labels)
    assert type(search.best_estimator_[0]) is PCA

    members = [("svm", CalibratedClassifierCV(SVC(), cv=2)), ("tree", DecisionTreeClassifier())]
    assert_exports(StackingClassifier(members, linear_model.LogisticRegression()).fit(X, labels), X)


@pytest.mark.parametrize(
    ("encoder", "gains_a_step"),
    [
        (OneHotEncoder(), False),
        (make_column_transformer((OneHotEncoder(), [0, 1])), False),
        (make_pipeline(OneHotEncoder(), "passthrough", StandardScaler(with_mean=False)), False),
        (make_union(KBinsDiscretizer(strategy="uniform"), StandardScaler()), True),
        (make_pipeline(KBinsDiscretizer(strategy="uniform"), PCA(2, random_state=0)), False),
    ],
)
def test_sparse_rows_are_made_dense_for_a_class_that_needs_it(encoder, gains_a_step):
    X, labels, _ = rows(0)
    X, booster = (X * 2).round(), ensemble.HistGradientBoostingClassifier(max_iter=3)
    model = make_pipeline(encoder, booster.set_params(min_samples_leaf=3))
    expected = clone(model).fit(X, labels).predict(X)
    assert (to_sklearn(model).fit(X, labels).predict(X) == expected).mean() > 0.9
    assert len(assert_exports(model.fit(X, labels), X)) == 2 + gains_a_step
    # Neither the model nor a copy that takes sparse rows is changed.
    kept = to_sklearn(make_pipeline(clone(encoder), SVC()).fit(X, labels))
    assert type(kept[:-1].transform(X)) is type(model[:-1].transform(X))


def test_words_are_made_dense_inside_a_search_and_a_wrapper():
    X, labels, _ = rows(0)
    texts = [f"a{a:.0f} b{b:.0f}" for a, b in X[:, :2]]
    booster = ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=3)
    steps = Pipeline([("words", TfidfVectorizer()), ("model", SVC())])
    grid = {"model": [CalibratedClassifierCV(booster, cv=2)]}
    assert_exports(GridSearchCV(steps, grid, cv=2).fit(texts, labels), texts)


@pytest.mark.parametrize("options", [{"C": 0.01}, {"C": np.inf}, {"l1_ratio": 1, "alpha": 9}])
@pytest.mark.filterwarnings("error", "ignore:Setting penalty=None")
def test_a_logistic_regression_refits_to_the_same_optimum(options):
    X, labels, _ = rows(0)
    X = StandardScaler().fit_transform(X)
    model = linear_model.LogisticRegression(**options, solver="saga", tol=1e-8, max_iter=5000)
    theirs = to_sklearn(model.fit(X, labels))
    np.testing.assert_allclose(clone(theirs).fit(X, labels).coef_, model.coef_, atol=1e-4)


def test_scikit_learn_reads_the_counts_of_the_nodes():
    X, _, values = rows(0)
    stumps = {"max_depth": 1, "min_samples_leaf": 3}
    for kind in ensemble.HistGradientBoostingRegressor, ensemble.GradientBoostingRegressor:
        theirs = to_sklearn(kind(**stumps).fit(X, values))
        walked, averaged = (
            partial_dependence(theirs, X, [0], method=method)["average"]
            for method in ("recursion", "brute")
        )
        np.testing.assert_allclose(walked + values.mean(), averaged, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(probability=True), "CalibratedClassifierCV"),
        (SVC(kernel=lambda a, b: a @ b.T), "precomputed"),
        (KMeans(2, metric="cosine"), "Normalizer"),
        (KernelDensity(metric="manhattan"), "Euclidean"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_refusal_gives_the_way_round(model, message):
    with pytest.raises(ValueError, match=message):
        to_sklearn(model.fit(*rows(0)[:2]))


@pytest.mark.parametrize(
    ("model", "column", "message"),
    [
        (ensemble.RandomForestClassifier(2), ["x", "y"] * 150, "category column 'odd'"),
        (ensemble.HistGradientBoostingClassifier(), pd.date_range("2020", periods=300), "date"),
        (ensemble.HistGradientBoostingClassifier(), [f"c{i}" for i in range(300)], "at most 255"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_columns_that_do_not_carry_over_are_named(model, column, message):
    with pytest.raises(ValueError, match=message):
        to_sklearn(model.fit(pd.DataFrame({"odd": column}), np.arange(300) % 2))


def test_the_pickle_loads_without_fastml():
    X, labels, _ = rows(0)
    model = ensemble.RandomForestClassifier(3).fit(X, labels)
    code = (
        "import pickle, sys; sys.modules['fastml'] = None\n"
        "model, X = pickle.load(sys.stdin.buffer); pickle.dump(model.predict(X), sys.stdout.buffer)"
    )
    given = pickle.dumps((to_sklearn(model), X))
    answer = subprocess.check_output([sys.executable, "-c", code], input=given)
    np.testing.assert_array_equal(pickle.loads(answer), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [ensemble.RandomForestRegressor(8), ensemble.HistGradientBoostingRegressor(max_iter=8)],
    ids=repr,
)
def test_shap_values_add_up_to_our_predictions(model):
    shap = pytest.importorskip("shap")
    X, _, values = rows(0)
    explained = shap.TreeExplainer(to_sklearn(model.fit(X, values)))(X)
    total = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(total, model.predict(X), atol=1e-6)
