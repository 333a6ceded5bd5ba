import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as peer
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastml.neural_network import MLPClassifier, MLPRegressor
from tests.support import (
    assert_interruptible,
    assert_passes_estimator_checks,
    assert_same_bits_on_any_threads,
    in_forked_child,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(230, 7))
SIGNAL = X @ RANDOM.normal(size=(7, 3))
WEIGHTS = RANDOM.uniform(0.5, 2, len(X))
TASKS = {
    "binary": (MLPClassifier, {}, np.where(SIGNAL[:, 0] > 0, "yes", "no")),
    "classes": (MLPClassifier, {}, SIGNAL.argmax(axis=1) * 2),
    "labels": (MLPClassifier, {}, (SIGNAL > 0).astype(int)),
    "value": (MLPRegressor, {}, SIGNAL[:, 0]),
    "values": (MLPRegressor, {}, SIGNAL),
    "counts": (MLPRegressor, {"loss": "poisson"}, RANDOM.poisson(np.exp(SIGNAL[:, 0] / 4))),
}


def pair(task, **options):
    kind, fixed, y = TASKS[task]
    options = {"hidden_layer_sizes": (19, 5), "max_iter": 6, "random_state": 0} | fixed | options
    return kind(**options), getattr(peer, kind.__name__)(**options), y


def assert_same_model(ours, theirs, rtol=1e-7):
    for name in ("coefs_", "intercepts_"):
        for mine, other in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            assert_allclose(mine, other, rtol=rtol, atol=rtol)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_allclose(ours.loss_, theirs.loss_, rtol=rtol)
    if hasattr(ours, "predict_proba"):
        assert_array_equal(ours.predict(X), theirs.predict(X))
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=rtol)
        assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=10 * rtol)
    else:
        assert_allclose(ours.predict(X), theirs.predict(X), atol=10 * rtol)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_estimator_checks(kind):
    assert_passes_estimator_checks(
        kind(hidden_layer_sizes=30, max_iter=40, learning_rate_init=0.02)
    )
    assert kind().get_params() == getattr(peer, kind.__name__)().get_params()


@pytest.mark.parametrize("task", TASKS)
def test_training_retraces_scikit_learn(task, simd):
    ours, theirs, y = pair(task, batch_size=64, alpha=0.3)
    assert_same_model(ours.fit(X, y, WEIGHTS), theirs.fit(X, y, WEIGHTS))
    assert_allclose(ours.loss_curve_, theirs.loss_curve_)


@pytest.mark.parametrize("task", ["binary", "classes", "values"])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd", "activation": "tanh"},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 1,
            "n_iter_no_change": 1,
            "max_iter": 50,
        },
        {"activation": "logistic", "shuffle": False, "beta_1": 0.5, "epsilon": 0.01},
        {"activation": "identity", "hidden_layer_sizes": ()},
        {"hidden_layer_sizes": (300, 70)},
        {"early_stopping": True, "n_iter_no_change": 2, "max_iter": 40, "tol": 0.01},
    ],
    ids=str,
)
def test_options_match_scikit_learn(task, options):
    ours, theirs, y = pair(task, **options)
    ours.fit(X, y), theirs.fit(X, y)
    if ours.early_stopping:
        assert_allclose(ours.validation_scores_, theirs.validation_scores_)
    assert_same_model(ours, theirs)


@pytest.mark.parametrize("task", ["binary", "classes", "value", "counts"])
def test_lbfgs_matches_scikit_learn(task):
    ours, theirs, y = pair(task, solver="lbfgs", activation="tanh", alpha=0.1)
    with pytest.warns(ConvergenceWarning, match="lbfgs failed to converge"):
        ours.fit(X, y, WEIGHTS)
    assert_same_model(ours, theirs.fit(X, y, WEIGHTS), rtol=1e-5)
    assert not hasattr(ours, "partial_fit")


@pytest.mark.parametrize("task", ["binary", "classes", "labels", "values"])
def test_partial_fit_and_warm_start_match_scikit_learn(task):
    ours, theirs, y = pair(task)
    classes = {} if task == "values" else {"classes": range(3) if y.ndim == 2 else np.unique(y)}
    for rows in np.split(np.arange(len(X)), [3, 100]):
        ours = pickle.loads(pickle.dumps(ours))
        for model in (ours, theirs):
            model.partial_fit(X[rows], y[rows], **classes)
    assert_same_model(ours, theirs)
    for model in (ours, theirs):
        model.set_params(warm_start=True).fit(X, y)
    assert_same_model(ours, theirs)


def test_unknown_classes_are_refused():
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X[:2], [0, 1])
    with pytest.raises(ValueError, match="classes not in"):
        MLPClassifier().partial_fit(X[:2], [0, 2], classes=[0, 1])
    with pytest.raises(ValueError, match="same classes"):
        MLPClassifier(max_iter=1, warm_start=True).fit(X[:3], [0, 1, 2]).fit(X[:2], [0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_rows_give_the_dense_result(dtype, simd):
    sparse = scipy.sparse.random_array((230, 130), density=0.1, rng=0, dtype=dtype)
    model, _, y = pair("classes")
    expected = model.fit(sparse.toarray(), y).predict_proba(sparse.toarray())
    assert_allclose(model.fit(sparse, y).predict_proba(sparse.tocsc()), expected, rtol=1e-4)
    assert expected.dtype == model.coefs_[0].dtype == dtype


def test_layout_and_rows_of_zero_weight_change_nothing():
    model, _, y = pair("value", batch_size=2)
    view = np.repeat(X, 2, axis=1)[::-1, ::2]
    view.flags.writeable = False
    expected = model.fit(view[:100].copy(), y[:100]).predict(X)
    assert_array_equal(model.fit(view, y, np.arange(len(X)) < 100).predict(X), expected)


def test_own_validation_set_picks_the_best_epoch():
    model, _, y = pair("value", early_stopping=True, max_iter=100, n_iter_no_change=3)
    model.fit(X, y, X_val=X[:50], y_val=-y[:50])
    assert model.n_iter_ < 100
    assert model.t_ == model.n_iter_ * len(X)
    assert model.score(X[:50], -y[:50]) == pytest.approx(max(model.validation_scores_))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_divergence_stops_with_advice_and_loses_nothing(dtype):
    model, _, y = pair("value", solver="sgd", learning_rate_init=10.0, batch_size=20)
    with pytest.raises(ValueError, match="Lower learning_rate_init"):
        model.fit(X.astype(dtype), y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.set_params(learning_rate_init=0.001).fit(X.astype(dtype), y).predict(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate_init=10.0).partial_fit(X.astype(dtype), y)
    assert_array_equal(model.predict(X), expected)


def test_divergence_under_early_stopping_keeps_the_best_weights():
    options = {"solver": "sgd", "activation": "identity", "early_stopping": True}
    model, _, y = pair("value", learning_rate_init=1.0, max_iter=50, batch_size=200, **options)
    with pytest.warns(ConvergenceWarning, match="best weights so far"):
        model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert model.score(X[200:], y[200:]) == pytest.approx(np.nanmax(model.validation_scores_))


def test_a_network_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="smaller layers"):
        MLPRegressor(hidden_layer_sizes=(10**7, 10**7)).fit(X, SIGNAL)


def test_weights_of_the_wrong_shape_are_refused():
    model, _, y = pair("value")
    model.fit(X, y)
    model.coefs_[1] = model.coefs_[1][:-1]
    with pytest.raises(ValueError, match="needs weights of shapes"):
        model.predict(X)


def test_threads_and_forks_give_the_same_bits():
    wide = np.tile(X, 20).astype(np.float32)

    def fit():
        model, _, y = pair("classes", hidden_layer_sizes=(300, 40), max_iter=2)
        return model.fit(wide, y).predict_proba(wide), model.loss_curve_

    assert_same_bits_on_any_threads(fit)
    np.testing.assert_equal(in_forked_child(fit), fit())


def test_interrupt_leaves_no_model():
    model = MLPRegressor(hidden_layer_sizes=(500, 500), max_iter=10**6, n_iter_no_change=np.inf)
    assert_interruptible(lambda: model.fit(X, SIGNAL))
    assert not hasattr(model, "coefs_")


@pytest.mark.slow
def test_published_accuracy_on_fashion_mnist(load_split):
    """Xiao, Rasul and Vollgraf (2017) report 0.871."""
    data = load_split("fashion_mnist", dtype=np.float32)
    model = MLPClassifier((100,), random_state=0).fit(data.X_train, data.y_train)
    accuracy = model.score(data.X_test, data.y_test)
    print(f"accuracy {accuracy} after {model.n_iter_} epochs")
    assert accuracy >= 0.871 - 0.01


@pytest.mark.parametrize("scale", [1e-3, 1, 1e12])
def test_a_first_step_of_adam_is_no_longer_than_the_rate(simd, scale):
    # At the largest scale, the squares of the gradient overflow float32.
    rows = (scale * X).astype(np.float32)
    start, moved = (
        MLPRegressor(learning_rate_init=rate, batch_size=len(X), max_iter=1, random_state=0)
        .fit(rows, rows[:, 0])
        .coefs_[0]
        for rate in (1e-20, 0.01)
    )
    assert np.abs(moved - start).max() <= 0.01001
