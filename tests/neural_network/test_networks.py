"""Stacks of the user's layers, and the training options that all presets share."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

from fastml._core import network
from fastml.neural_network import (
    LSTM,
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    MaxPool2D,
    NetworkClassifier,
    NetworkRegressor,
    Recurrent,
    ReLU,
    Repeat,
)
from fastml.neural_network._operation import Operation
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 6))
VALUES = X @ np.arange(6) + 2
LABELS = (VALUES > 2).astype(int)
IMAGES = RANDOM.normal(size=(120, 12, 12, 3)).astype(np.float32)
SEQUENCES = [RANDOM.normal(size=(steps, 5)) for steps in RANDOM.integers(2, 12, 120)]


@pytest.mark.parametrize("kind", [NetworkClassifier, NetworkRegressor])
@pytest.mark.parametrize("layers", [None, [Dense(20), BatchNorm(), ReLU(), Dropout(0.1)]])
def test_estimator_checks(kind, layers):
    # Repeating a row changes a batch's statistics and its dropout; weighting it does not.
    reason = "weights do not enter batch statistics or dropout"
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }
    model = kind(layers, max_iter=40, learning_rate_init=0.02)
    assert_passes_estimator_checks(model, excused if layers else None)


def test_layers_are_values():
    layers = [Conv2D(4, (3, 2), stride=2), MaxPool2D(), Flatten(), Dropout(0.1)]
    model = NetworkClassifier(layers)
    assert clone(model).layers == pickle.loads(pickle.dumps(model)).layers == layers
    assert MaxPool2D() != AvgPool2D()
    assert repr(Dense(3)) == "Dense(units=3)"


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dense(0),
        lambda: Dense(2.5),
        lambda: Dropout(1.0),
        lambda: Conv2D(3, padding="full"),
        lambda: MaxPool2D((2, 3)),
        lambda: NetworkClassifier([Dense(3), ReLU]).fit(X, LABELS),
    ],
)
def test_bad_layers_are_refused(build):
    with pytest.raises(ValueError, match=r"parameter of|needs a stride"):
        build()


@pytest.mark.parametrize(
    ("layers", "data", "message"),
    [
        ([Conv2D(2)], X, r"Layer 0, Conv2D.*\(6,\).*an image"),
        ([Conv2D(2), Dense(3)], IMAGES, r"Layer 1, Dense.*\(12, 12, 2\).*Flatten"),
        ([MaxPool2D(4), MaxPool2D(4)], IMAGES, "Layer 1, MaxPool2D.*at least 4 x 4"),
        ([Conv2D(2, 13, padding="valid")], IMAGES, "Layer 0, Conv2D.*at least 13"),
        ([Conv2D(2)], IMAGES, "last layer, Conv2D.*Add Flatten"),
        ([LSTM(2), Recurrent(2)], SEQUENCES, "Layer 1, Recurrent.*return_sequences=True"),
        ([Repeat(2)], SEQUENCES, "Layer 0, Repeat.*a vector"),
        ([Dense(2), Flatten()], SEQUENCES, "Layer 1, Flatten.*differing lengths"),
        ([LSTM(2, return_sequences=True)], SEQUENCES, "one output per step"),
    ],
)
def test_shapes_that_do_not_fit_are_refused_by_name(layers, data, message):
    with pytest.raises(ValueError, match=message):
        NetworkClassifier(layers).fit(data, LABELS)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_a_network_without_hidden_layers_is_ridge_regression(solver):
    model = NetworkRegressor(
        [], solver=solver, alpha=30, learning_rate="cosine", learning_rate_init=0.1, tol=None
    )
    weights, bias = model.set_params(max_iter=600, random_state=0).fit(X, VALUES).weights_[0]
    ridge = Ridge(alpha=30).fit(X, VALUES)
    assert_allclose([*weights[:, 0], *bias], [*ridge.coef_, ridge.intercept_], atol=1e-3)


def test_clipping_bounds_a_step():
    def weights(**options):
        model = NetworkRegressor(solver="sgd", momentum=0, alpha=0, max_iter=1, random_state=0)
        model.set_params(**options).fit(X, VALUES)
        return np.concatenate([array.ravel() for arrays in model.weights_ for array in arrays])

    start = weights(learning_rate_init=1e-300)
    free, clipped = weights() - start, weights(clip_norm=0.5) - start
    assert_allclose(clipped, free * 0.001 * 0.5 / np.linalg.norm(free), atol=1e-15)
    assert_allclose(weights(clip_norm=1e9) - start, free, atol=1e-15)


def test_batch_norm_tracks_the_data_far_from_the_origin():
    far = (X + 1e4).astype(np.float32)
    model = NetworkRegressor([BatchNorm()], max_iter=2).fit(far, VALUES)
    _, _, mean, variance = model.weights_[0]
    assert_allclose(mean, far.mean(axis=0, dtype=float), rtol=1e-7)
    assert_allclose(variance, far.var(axis=0, ddof=1, dtype=float), rtol=1e-6)


def test_dropout_acts_as_the_penalty_that_it_implies():
    # For a linear model, a rate of 1/2 adds sum(x^2) w^2 for each column to the squared error.
    model = NetworkRegressor(
        [Dropout(0.5)], learning_rate="cosine", learning_rate_init=0.03, max_iter=1500, tol=None
    )
    model.set_params(random_state=0).fit(X, VALUES)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(
        centred.T @ centred + np.diag((X**2).sum(axis=0)), centred.T @ VALUES
    )
    assert_allclose(model.weights_[1][0][:, 0], expected, atol=0.1)
    assert_array_equal(model.predict(X), model.predict(X))


def test_one_to_many():
    waves = np.sin(X[:, :1] + np.arange(5) / 2)
    model = NetworkRegressor([Repeat(5), LSTM(16, return_sequences=True)], learning_rate_init=0.02)
    model.set_params(random_state=0).fit(X[:, :1], waves)
    assert model.predict(X[:, :1]).shape == waves.shape
    assert model.score(X[:, :1], waves) > 0.98
    with pytest.raises(ValueError, match="y has 6 steps"):
        model.fit(X[:, :1], X)


def test_encoder_decoder_reverses_sequences():
    symbols = np.random.default_rng(0).integers(3, size=(150, 3))
    layers = [LSTM(24), Repeat(3), LSTM(24, return_sequences=True)]
    model = NetworkClassifier(layers, learning_rate_init=0.02, max_iter=80, random_state=0)
    model.fit(np.eye(3)[symbols], symbols[:, ::-1])
    assert_array_equal(model.predict(np.eye(3)[symbols]), symbols[:, ::-1])


def test_every_form_of_a_table_gives_one_result():
    counts = np.random.default_rng(0).poisson(0.5, size=X.shape)
    model = NetworkClassifier([Dropout(0.1), Dense(4)], max_iter=3, random_state=0)
    expected = model.fit(counts.astype(float), LABELS).predict_proba(counts)
    as_bytes = counts.astype(np.uint8)
    for form in (
        counts.tolist(),
        as_bytes,
        np.asfortranarray(as_bytes),
        scipy.sparse.csc_array(as_bytes),
    ):
        assert_array_equal(model.fit(form, LABELS).predict_proba(form), expected)


def test_validation_scores_without_stopping(capsys):
    model = NetworkClassifier(max_iter=4, verbose=True, random_state=0)
    model.fit(X, LABELS, X_val=X[:30], y_val=LABELS[:30])
    assert len(model.validation_scores_) == len(model.loss_curve_) == 4
    assert model.validation_scores_[-1] == np.mean(model.predict(X[:30]) == LABELS[:30])
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("layers", "data"),
    [
        ([Conv2D(8), BatchNorm(), ReLU(), MaxPool2D(), Conv2D(8), Flatten(), Dropout()], IMAGES),
        ([LSTM(40, return_sequences=True), Dropout(), Recurrent(30)], SEQUENCES),
    ],
)
def test_any_threads_give_the_same_bits(layers, data):
    model = NetworkClassifier(layers, max_iter=1, batch_size=50, clip_norm=1.0, random_state=0)
    assert_same_bits_on_any_threads(lambda: model.fit(data, LABELS).predict_proba(data))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(model.predict_proba, [data, data[:1], data[:7]]))
    for result in results:
        assert_array_equal(result, results[0][: len(result)])


@pytest.mark.parametrize(
    "operation",
    [
        Operation("dense", (1, 1, 4, False), (1, 1, 2, False), (np.zeros(7), np.zeros(2))),
        Operation("max_pool", (4, 4, 1, False), (3, 2, 1, False), sizes=(2, 2, 2)),
        Operation("repeat", (1, 1, 4, False), (2**40, 2**40, 4, False)),
        Operation("lstm", (1, 1, 4, False), (1, 1, 2, False)),
        Operation("unknown", (1, 1, 4, False), (1, 1, 4, False)),
    ],
)
def test_the_core_checks_its_layers(operation):
    with pytest.raises(ValueError, match="do not agree"):
        network.Engine64([operation], False)
