"""Unchanged scikit-learn programs on fastml's learners."""

import functools
import inspect
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.model_selection import KFold
from sklearn.utils import all_estimators

import fastml
from fastml._patch._report import REPORT
from tests import catalogue
from tests.convert.test_export import assert_same_answers, rows

THEIRS = {name: kind for name, kind in all_estimators() if name in catalogue.ESTIMATORS}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def said(capsys):
    """Patches, and gives a function that returns what was reported since its last call."""
    REPORT._said.clear()
    fastml.patch_sklearn(verbose=True)
    yield lambda: capsys.readouterr().err
    fastml.unpatch_sklearn()


def fitted_names(model):
    return {n for n in dir(model) if n.endswith("_") and n[0] != "_" and hasattr(model, n)}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", sorted(THEIRS.keys() - {"KernelDensity"}))
def test_each_name_gives_our_fit_with_all_of_scikit_learns_attributes(name, said):
    X, labels, values = rows(0, 3)
    X, theirs, ours = (
        pd.DataFrame(X, columns=list("abcd")),
        THEIRS[name](),
        catalogue.ESTIMATORS[name](),
    )
    few = {"n_estimators": 4, "max_iter": 30, "random_state": 0}
    for model in theirs, ours:
        model.set_params(**{key: few[key] for key in few if key in model.get_params()})
    y, before = labels if is_classifier(ours) else values, theirs.get_params()
    assert theirs.fit(X, y) is theirs
    assert_same_answers(pickle.loads(pickle.dumps(theirs)), ours.fit(X, y), X)
    assert f"{name}.{'kneighbors' if 'Neighbors' in name else 'fit'} ran on fastml" in said()
    assert theirs.get_params() == before
    if hasattr(theirs, "partial_fit"):
        theirs.partial_fit(X, y)

    found = fitted_names(theirs)
    fastml.unpatch_sklearn()
    assert fitted_names(clone(theirs).fit(X, y)) - found == set()


def test_unpatching_restores_every_class():
    before = [dict(vars(kind)) for kind in THEIRS.values()], dict(joblib.parallel.BACKENDS)
    signature = inspect.signature(svm.SVC.fit)
    for _ in range(2):
        fastml.patch_sklearn()
    assert inspect.signature(svm.SVC.fit) == signature
    fastml.unpatch_sklearn()
    assert ([dict(vars(kind)) for kind in THEIRS.values()], joblib.parallel.BACKENDS) == before


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (svm.LinearSVC(multi_class="crammer_singer", random_state=0), "crammer_singer"),
        (cluster.AgglomerativeClustering(connectivity=np.ones((90, 90))), "connectivity"),
        (ensemble.RandomForestClassifier(3, warm_start=True, random_state=0), "warm_start"),
    ],
)
def test_what_we_refuse_is_fitted_by_scikit_learn(model, cause, said):
    X, labels, _ = rows(0, 3)
    patched = clone(model).fit(X, labels)
    assert cause in said().partition("ran on scikit-learn: ")[2]
    fastml.unpatch_sklearn()
    assert_same_answers(patched, clone(model).fit(X, labels), X)


def test_errors_and_subclasses_are_scikit_learns(said):
    X, labels, values = rows(0)
    linear_model.MultiTaskLasso().fit(X, np.column_stack([values, values]))
    assert said() == ""
    with pytest.raises(ValueError, match="'cache_size' parameter of SVC"):
        svm.SVC(cache_size="auto").fit(X, labels)


def test_a_second_fit_leaves_nothing_of_the_first(said):
    X, labels, _ = rows(0)
    forest = ensemble.RandomForestClassifier(20, oob_score=True)
    forest.fit(pd.DataFrame(X, columns=list("abcd")), labels)
    forest.set_params(oob_score=False).fit(X[:, :2], labels)
    assert not {"oob_score_", "feature_names_in_"} & set(vars(forest))
    for member, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert member.tree_.n_node_samples[0] == len(np.unique(drawn))

    search = neighbors.NearestNeighbors(n_neighbors=1)
    for known in X, X[::-1]:
        np.testing.assert_array_equal(known[search.fit(known).kneighbors(X)[1][:, 0]], X)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestRegressor(2, bootstrap=False),
        ensemble.BaggingRegressor(n_estimators=2, bootstrap=False),
        ensemble.GradientBoostingRegressor(n_estimators=1, learning_rate=1, max_depth=None),
    ],
)
def test_trees_are_fitted_to_the_timestamps_that_they_will_see(model, form, said):
    seconds, values = 1_700_000_000 + 20 * np.arange(90), rows(0)[2]
    means = pd.Series(values).groupby(seconds.astype(np.float32)).transform("mean")
    X = form(seconds[:, None])
    np.testing.assert_allclose(clone(model).fit(X, values).predict(X), means)
    assert "scikit-learn" not in said()


@pytest.mark.filterwarnings("error")
def test_numbers_as_text_go_straight_to_scikit_learns_trees(said):
    X, _, values = rows(0)
    model = tree.DecisionTreeRegressor().fit(pd.DataFrame(X.astype(str)), values)
    np.testing.assert_allclose(model.predict(X), values)
    assert "does not have a numeric type" in said()


def test_neighbours_follow_a_refit_on_the_same_array(said):
    X, search = np.array([[0.0, 0.0], [3.0, 4.0]]), neighbors.NearestNeighbors(n_neighbors=1)
    assert search.fit(X).kneighbors()[0].max() == 5
    assert search.set_params(metric="manhattan").fit(X).kneighbors()[0].max() == 7
    X *= 2
    assert search.fit(X).kneighbors()[0].max() == 14


@pytest.mark.parametrize(
    ("model", "more"),
    [
        (ensemble.RandomForestRegressor(20, oob_score=True), {"n_estimators": 22}),
        (ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3), {"max_iter": 9}),
    ],
)
def test_a_late_warm_start_does_not_misread_our_trees(model, more, said):
    X, _, values = rows(0)
    model = pickle.loads(pickle.dumps(clone(model).set_params(random_state=0).fit(X, values)))
    model.set_params(warm_start=True, **more).fit(X, values)
    fastml.unpatch_sklearn()
    plain = clone(model).fit(X, values)
    assert_same_answers(model, plain, X)
    assert getattr(model, "oob_score_", None) == getattr(plain, "oob_score_", None)


@pytest.mark.parametrize("kind", [neural_network.MLPClassifier, neural_network.MLPRegressor])
def test_a_network_goes_on_after_a_step_that_does_not_improve_it(kind, said):
    X, labels = rows(0)[0], np.arange(90) % 2
    model = kind(hidden_layer_sizes=4, max_iter=3, tol=1e9, random_state=0).fit(X, labels)
    assert len(model.partial_fit(X, labels).loss_curve_) == 4


@pytest.mark.parametrize("kind", [linear_model.LassoCV, linear_model.RidgeCV])
def test_splits_may_come_from_a_generator(kind, said):
    X, _, values = rows(0)
    found = kind(cv=KFold(3).split(X)).fit(X, values).alpha_
    assert found == pytest.approx(kind(cv=3).fit(X, values).alpha_)


def test_tools_that_read_the_trees_work(said):
    X, _, values = rows(0)
    model = tree.DecisionTreeRegressor(max_depth=1).fit(X, values)
    assert len(tree.plot_tree(model)) >= 3
    walked, averaged = (
        partial_dependence(model, X, [0], method=method)["average"]
        for method in ("recursion", "brute")
    )
    np.testing.assert_allclose(walked, averaged)
    explained = pytest.importorskip("shap").TreeExplainer(model)(X)
    np.testing.assert_allclose(explained.values.sum(axis=1) + values.mean(), model.predict(X))


def test_a_tracker_that_wraps_fit_is_called_whichever_comes_first(monkeypatch, said):
    kind, calls = linear_model.Ridge, []

    def track():
        inner = kind.fit
        monkeypatch.setattr(
            kind, "fit", functools.wraps(inner)(lambda *given: calls.append(1) or inner(*given))
        )

    track()
    kind().fit([[0], [1]], [0, 1])
    assert "Ridge.fit ran on fastml" in said()
    monkeypatch.undo()
    fastml.unpatch_sklearn()
    track()
    fastml.patch_sklearn(verbose=True)
    kind().fit([[0], [1]], [0, 1])
    fastml.unpatch_sklearn()
    assert "Another library wraps" in said()
    assert calls == [1, 1]


def test_imbalanced_learn_works(said):
    samplers = pytest.importorskip("imblearn.over_sampling", exc_type=ImportError)
    X, labels = rows(0)[0], np.arange(90) < 20
    patched = samplers.SMOTE(random_state=0).fit_resample(X, labels)
    assert "kneighbors ran on fastml" in said()
    fastml.unpatch_sklearn()
    np.testing.assert_equal(patched, samplers.SMOTE(random_state=0).fit_resample(X, labels))


SCRIPT = """
import sys
import joblib
from sklearn.linear_model import LinearRegression

def slope():
    return LinearRegression().fit([[0], [1]], [0, 3]).coef_.round(9).item()

if __name__ == "__main__":
    print(sys.argv[1:], joblib.Parallel(2)([joblib.delayed(slope)()]))
    sys.exit(7)
"""


def test_the_command_passes_on_arguments_and_the_exit_code_and_patches_workers(tmp_path):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "fastml", "run", "--verbose", script, "--verbose", "-h"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (7, "['--verbose', '-h'] [3.0]\n")
    assert "LinearRegression.fit ran on fastml" in result.stderr


def test_only_the_notebook_extension_patches_not_the_import():
    original = svm.SVC.fit
    assert "fastml" not in original.__code__.co_filename
    fastml.load_ipython_extension(None)
    assert svm.SVC.fit.__wrapped__ is original
    fastml.unload_ipython_extension(None)
    assert svm.SVC.fit is original
