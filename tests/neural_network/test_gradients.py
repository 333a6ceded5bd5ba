"""Each layer against finite differences, and against a direct computation."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.special import expit

from fastml._base.sparse import kernel_rows
from fastml.neural_network import (
    LSTM,
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    MaxPool2D,
    Recurrent,
    ReLU,
    Repeat,
    Sigmoid,
    Tanh,
)
from fastml.neural_network._examples import Examples, Targets, real_steps
from fastml.neural_network._layers import GaussianNoise, Rescale
from fastml.neural_network._model import Model, Scorer, initial_weights
from fastml.neural_network._plan import trace_shapes

ROWS = 6
LENGTHS = np.array([4, 1, 3, 4, 2, 3])
VECTOR, IMAGE, SEQUENCE = (5,), (7, 6, 2), (4, 3)
# Each stack starts with weights, so that training needs the input gradient of the later layers.
STACKS = {
    "dense": (VECTOR, [Dense(19), ReLU(), Dense(4), Sigmoid(), Tanh()]),
    "dropout": (VECTOR, [Dense(9), Dropout(0.3), GaussianNoise(0.1), Rescale()]),
    "batch norm": (VECTOR, [Dense(4), BatchNorm(), Tanh(), BatchNorm()]),
    "convolution": (IMAGE, [Conv2D(3), Tanh(), Conv2D(2, (2, 3), padding="valid"), Flatten()]),
    "strides": (IMAGE, [Conv2D(2, 1), Conv2D(9, 4, stride=2), Conv2D(2, 1, stride=3), Flatten()]),
    "grey": ((5, 4), [Conv2D(2), BatchNorm(), ReLU(), Flatten()]),
    "max pool": (IMAGE, [Conv2D(3), MaxPool2D(2), MaxPool2D((2, 1), stride=1), Flatten()]),
    "average pool": (IMAGE, [Conv2D(3), AvgPool2D(3, stride=2), Tanh(), Flatten()]),
    "recurrent": (SEQUENCE, [Recurrent(3, return_sequences=True), Recurrent(9)]),
    "lstm": (SEQUENCE, [Dense(2), LSTM(9, return_sequences=True), BatchNorm(), LSTM(2)]),
    "every step": (SEQUENCE, [LSTM(3, return_sequences=True), ReLU(), Dropout(0.2)]),
    "encoder-decoder": (SEQUENCE, [LSTM(3), Repeat(5), Recurrent(2, return_sequences=True)]),
}


def make_model(layers, shape, loss="squared"):
    random = np.random.RandomState(0)
    weights = initial_weights(layers, shape, np.float64, random)
    for arrays in weights:
        for array in arrays:
            array += random.uniform(-0.2, 0.2, array.shape)
    return Model(layers, weights, np.dtype(np.float64), loss)


def make_case(name, loss="softmax"):
    sizes, layers = STACKS[name]
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, *sizes))
    examples = Examples(X.reshape(ROWS, -1), sizes, LENGTHS if sizes == SEQUENCE else None)
    model = make_model([*layers, Dense(3)], examples.shape, loss)
    size = trace_shapes(model.layers, examples.shape)[-1].size
    if loss == "softmax":
        values = random.integers(3, size=(ROWS, size // 3), dtype=np.int32)
    else:
        values = random.uniform(size=(ROWS, size))
    return model, examples, Targets(loss, values, 3, random.uniform(0.5, 2, ROWS))


def loss_and_gradient(core, examples, targets, clip_norm=math.inf, norms=None):
    gradient = np.zeros(core.parameter_count())
    rows = kernel_rows(examples.values)
    return core.add_gradients(
        rows, examples.lengths, targets, 7, clip_norm, norms, gradient
    ), gradient


def differences(function, array, step=1e-6):
    slopes = []
    for at in range(array.size):
        value = array.flat[at]
        array.flat[at] = value + step
        above = function()
        array.flat[at] = value - step
        slopes.append((above - function()) / (2 * step))
        array.flat[at] = value
    return slopes


def check_weight_gradient(model, examples, targets):
    core = model.engine(examples.shape, trainable=True).core
    expected = [
        differences(lambda: loss_and_gradient(core, examples, targets)[0], array)
        for layer, arrays in zip(model.layers, model.weights, strict=True)
        if not isinstance(layer, Rescale)
        for array in arrays[:2]
    ]
    gradient = loss_and_gradient(core, examples, targets)[1]
    assert np.abs(gradient).max() > 0.01
    assert_allclose(gradient, np.concatenate(expected), atol=2e-7)


@pytest.mark.parametrize("name", STACKS)
def test_weight_gradients(name, simd):
    check_weight_gradient(*make_case(name))


@pytest.mark.parametrize("loss", ["logistic", "squared", "poisson"])
@pytest.mark.parametrize("name", ["dense", "every step"])
def test_losses(name, loss):
    check_weight_gradient(*make_case(name, loss))


@pytest.mark.parametrize("kept", [2**23, 0])
@pytest.mark.parametrize("name", STACKS)
def test_input_gradients(name, kept, simd, monkeypatch):
    monkeypatch.setattr("fastml.neural_network._model._MAX_KEPT_VALUES", kept)
    model, examples, _ = make_case(name, "squared")
    X = examples.values
    scores, pullback = Scorer(model, examples.shape, examples.lengths)._scores_and_pullback(X)
    weights = np.random.default_rng(1).normal(size=scores.shape)
    pullback(np.ones_like(weights))
    gradient = pullback(weights)
    core = model.engine(examples.shape).core
    expected = differences(lambda: np.vdot(core.predict(X, examples.lengths, False), weights), X)
    assert_allclose(gradient.ravel(), expected, atol=1e-7)


@pytest.mark.parametrize("name", STACKS)
def test_single_precision_agrees(name, simd):
    model, examples, targets = make_case(name)
    results = [
        loss_and_gradient(variant.engine(examples.shape, trainable=True).core, examples, targets)[1]
        for variant in (replace(model, dtype=np.dtype(np.float32)).copy(), model)
    ]
    assert_allclose(*results, atol=2e-4)


@pytest.mark.parametrize(
    "name", ["dense", "sparse", "strides", "max pool", "recurrent", "encoder-decoder"]
)
def test_each_example_is_measured_and_clipped(name):
    model, examples, targets = make_case("dense" if name == "sparse" else name)
    if name == "sparse":
        examples = replace(examples, values=scipy.sparse.csr_array(examples.values.clip(0)))
    core = model.engine(examples.shape, trainable=True).core
    alone = np.array(
        [loss_and_gradient(core, examples.take([i]), targets.take([i]))[1] for i in range(ROWS)]
    )
    lengths, norms = np.linalg.norm(alone, axis=1), np.empty(ROWS)
    limit = np.median(lengths)
    _, clipped = loss_and_gradient(core, examples, targets, limit, norms)
    assert_allclose(norms, lengths)
    assert_allclose(clipped, np.minimum(1, limit / lengths) @ alone, atol=1e-12)


def run_layer(layer, X, lengths=None):
    examples = Examples(X.reshape(len(X), -1), X.shape[1:], lengths)
    model = make_model([layer], examples.shape)
    return model.outputs(examples), *model.weights[0]


@pytest.mark.parametrize(
    ("layer", "margins"),
    [
        (Conv2D(70, 3), [(1, 1), (1, 1)]),
        (Conv2D(5, (4, 2), stride=2), [(1, 1), (0, 1)]),
        (Conv2D(17, 5, stride=3, padding="valid"), [(0, 0), (0, 0)]),
    ],
)
def test_convolution_is_a_sum_over_windows(layer, margins, simd):
    X = np.random.default_rng(0).normal(size=(3, 30, 29, 9))
    outputs, filters, bias = run_layer(layer, X)
    windows = sliding_window_view(np.pad(X, [(0, 0), *margins, (0, 0)]), filters.shape[:2], (1, 2))
    windows = windows[:, :: layer.stride, :: layer.stride]
    expected = np.tensordot(windows, filters, [(4, 5, 3), (0, 1, 2)]) + bias
    assert_allclose(outputs, expected, atol=1e-12)


@pytest.mark.parametrize(("kind", "reduce"), [(MaxPool2D, np.max), (AvgPool2D, np.mean)])
def test_pooling(kind, reduce, simd):
    X = np.random.default_rng(0).normal(size=(3, 8, 7, 11))
    windows = sliding_window_view(X, (3, 3), (1, 2))[:, ::2, ::2]
    assert_allclose(run_layer(kind(3, stride=2), X)[0], reduce(windows, axis=(4, 5)))


def test_tied_pixels_share_one_gradient():
    examples = Examples(np.ones((1, 4)), (2, 2))
    scorer = Scorer(make_model([MaxPool2D(2)], examples.shape), examples.shape)
    gradient = scorer._scores_and_pullback(examples.values)[1](np.ones((1, 1)))
    assert gradient.tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("kind", [Recurrent, LSTM])
def test_recurrence(kind, simd):
    X = np.random.default_rng(0).normal(size=(ROWS, *SEQUENCE))
    outputs, weights, bias = run_layer(kind(11, return_sequences=True), X, LENGTHS)
    hidden = cell = np.zeros((ROWS, 11))
    states = np.zeros_like(outputs)
    for t in range(X.shape[1]):
        sums = np.hstack([X[:, t], hidden]) @ weights + bias
        if kind is LSTM:
            admit, keep, candidate, emit = np.hsplit(sums, 4)
            cell = expit(keep) * cell + expit(admit) * np.tanh(candidate)
        states[:, t] = hidden = expit(emit) * np.tanh(cell) if kind is LSTM else np.tanh(sums)
    real = real_steps(LENGTHS, X.shape[1])
    assert_allclose(outputs[real], states[real], atol=1e-14)
    assert_allclose(
        run_layer(kind(11), X, LENGTHS)[0], states[range(ROWS), LENGTHS - 1], atol=1e-14
    )
