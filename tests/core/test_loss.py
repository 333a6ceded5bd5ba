"""The shared losses, against their textbook definitions and finite differences."""

import pickle

import numpy as np
import pytest

from fastml._core.loss import Loss, evaluate

WIDTH = 0.7


def margin(score, target):
    return (2 * target - 1) * score


def excess(score, target):
    return np.maximum(np.abs(score - target) - WIDTH, 0)


DEFINITIONS = {
    "log_loss": lambda s, t: np.logaddexp(0, -margin(s, t)),
    "hinge": lambda s, t: np.maximum(1 - margin(s, t), 0),
    "squared_hinge": lambda s, t: np.maximum(1 - margin(s, t), 0) ** 2,
    "modified_huber": lambda s, t: np.where(
        margin(s, t) < -1, -4 * margin(s, t), np.maximum(1 - margin(s, t), 0) ** 2
    ),
    "perceptron": lambda s, t: np.maximum(-margin(s, t), 0),
    "exponential": lambda s, t: np.exp(-margin(s, t)),
    "squared_error": lambda s, t: (s - t) ** 2 / 2,
    "huber": lambda s, t: ((s - t) ** 2 - excess(s, t) ** 2) / 2,
    "epsilon_insensitive": excess,
    "squared_epsilon_insensitive": lambda s, t: excess(s, t) ** 2,
    "poisson": lambda s, t: np.exp(s) - t * s,
    "gamma": lambda s, t: s + t / np.exp(s),
    "absolute_error": lambda s, t: np.abs(s - t),
    "quantile": lambda s, t: np.maximum(WIDTH * (t - s), (1 - WIDTH) * (s - t)),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_value_and_derivatives_follow_the_definition(name, simd):
    random = np.random.default_rng(0)
    scores, weights = random.normal(0, 2, 101), random.uniform(0, 2, 101)
    targets, step = random.integers(2, size=101).astype(float), 1e-4
    below, at, above = (weights * DEFINITIONS[name](scores + s, targets) for s in (-step, 0, step))
    total, gradients, hessians = evaluate(Loss[name], WIDTH, scores, targets, weights)
    assert total == pytest.approx(at.sum(), rel=1e-14)
    np.testing.assert_allclose(gradients, (above - below) / (2 * step), rtol=1e-7, atol=1e-8)
    np.testing.assert_allclose(hessians, (above - 2 * at + below) / step**2, rtol=1e-5, atol=1e-5)


def test_the_log_loss_keeps_its_digits_however_sure_the_score(simd):
    one = np.ones(1)
    for score in np.concatenate([np.geomspace(1e-9, 700, 99), -np.geomspace(1e-9, 700, 99)]):
        value, gradient, hessian = evaluate(Loss.log_loss, 0, score * one, one, one)
        wrong, right = 1 / (1 + np.exp(score)), 1 / (1 + np.exp(-score))
        expected = [np.logaddexp(0, -score), -wrong, wrong * right]
        np.testing.assert_allclose([value, *gradient, *hessian], expected, rtol=2e-15)


def test_a_row_of_weight_zero_is_absent_even_if_its_loss_overflows(simd):
    terms = evaluate(Loss.poisson, 0, np.array([0.0, 1e4]), np.ones(2), np.array([1.0, 0.0]))
    assert np.hstack(terms).tolist() == [1, 0, 0, 1, 0]


def test_a_loss_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(Loss.huber)) is Loss.huber
