import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from benchmarks.studies import neural_network as studies
from fastml.neural_network import Autoencoder
from tests.support import assert_passes_estimator_checks

X = load_digits().data


def squared_error(model, X, clean=None):
    rebuilt = model.inverse_transform(model.transform(X))
    return np.mean((rebuilt - (X if clean is None else clean)) ** 2)


@pytest.fixture(scope="module")
def model():
    return Autoencoder(8, 64, max_iter=60, learning_rate_init=0.005, random_state=0).fit(X)


def test_estimator_checks():
    assert_passes_estimator_checks(Autoencoder(2, 8, max_iter=5))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-8, 0), (100, 1e6)])
def test_a_linear_autoencoder_matches_pca(scale, offset):
    moved = X * scale + offset
    linear = Autoencoder(8, (), random_state=0).fit(moved)
    assert 1 <= squared_error(linear, moved) / squared_error(PCA(8).fit(X), X) / scale**2 < 1.02


def test_a_hidden_layer_beats_pca(model):
    assert squared_error(model, X) < 0.85 * squared_error(PCA(8).fit(X), X)


def test_unusual_rows_have_large_errors(model):
    errors = model.reconstruction_error(X)
    assert errors.mean() == pytest.approx(squared_error(model, X))
    assert_allclose(model.score_samples(X), -errors)
    scrambled = np.random.default_rng(0).permuted(X[:50], axis=1)
    assert model.reconstruction_error(scrambled).min() > np.quantile(errors, 0.99)


def test_denoising_shrinks_as_a_wiener_filter_does():
    # With signal and noise of equal variance, the best linear estimate halves its input.
    signal = np.random.default_rng(0).normal(scale=3, size=(2000, 2))
    model = Autoencoder(2, (), noise=3.0, learning_rate_init=0.01, random_state=0).fit(signal)
    rebuilt = model.inverse_transform(model.transform(np.eye(2) * 10))
    assert_allclose(rebuilt, np.eye(2) * 5, atol=0.3)


def test_frames_and_early_stopping():
    frame = pd.DataFrame(X[:200]).add_prefix("pixel")
    model = Autoencoder(2, 8, max_iter=3, early_stopping=True).set_output(transform="pandas")
    model.fit(frame, X_val=frame[:20])
    assert model.transform(frame).columns.tolist() == ["autoencoder0", "autoencoder1"]
    assert model.best_validation_score_ == pytest.approx(model.score(frame[:20]))
    with pytest.raises(ValueError, match="a code has 2"):
        model.inverse_transform(X)


@pytest.mark.slow
def test_against_pca_on_fashion_mnist(data_dir):
    errors = studies.autoencoder(None)
    assert errors["linear"] < 1.02
    assert errors["non-linear"] < 1
