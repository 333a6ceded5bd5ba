import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from benchmarks.studies import neural_network as studies
from fastml.neural_network import CNNClassifier

DIGITS = load_digits()
IMAGES, LABELS = DIGITS.images, DIGITS.target


def small_network(**options):
    return CNNClassifier((4, 8), 16, max_iter=2, random_state=0, **options)


def probabilities(X, **options):
    return small_network(**options).fit(X, LABELS[: len(X)]).predict_proba(X)


def test_default_network_reads_digits():
    model = CNNClassifier(random_state=0).fit(IMAGES[::2], LABELS[::2])
    assert model.score(IMAGES[1::2], LABELS[1::2]) > 0.95


def test_every_form_of_the_images_gives_one_result():
    images = IMAGES[:100]
    expected = probabilities(images)
    for form in (
        images.astype(np.uint8),
        images[..., None],
        list(images),
        images.tolist(),
        np.asfortranarray(images, np.int16),
    ):
        assert_array_equal(probabilities(form), expected)
    assert_array_equal(probabilities(images.reshape(100, 64), input_shape=(8, 8)), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e100, 0), (1, 1e6)])
def test_the_scale_of_the_pixels_does_not_matter(scale, offset):
    images = IMAGES[:100] + np.random.default_rng(0).uniform(size=(100, 8, 8))
    moved = probabilities(images * scale + offset, dtype="float64")
    assert_allclose(moved, probabilities(images, dtype="float64"), atol=1e-6)


def test_constant_images_are_not_scaled_up():
    model = small_network().fit(np.full((30, 8, 8), 0.1), LABELS[:30])
    assert_array_equal(model.weights_[0][1], 1)


def test_images_are_not_copied():
    images = np.zeros((40_000, 28, 28), np.uint8)
    weights = np.arange(len(images)) < 100
    tracemalloc.start()
    try:
        small_network().fit(images, weights, weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < images.nbytes / 4


def test_bad_images_are_refused():
    with pytest.raises(ValueError, match="set input_shape"):
        small_network().fit(DIGITS.data, LABELS)
    with pytest.raises(ValueError, match="does not fit"):
        small_network(input_shape=(7, 7)).fit(DIGITS.data, LABELS)
    with pytest.raises(ValueError, match="NaN"):
        small_network().fit(np.where(IMAGES > 15, np.nan, IMAGES), LABELS)
    model = small_network().fit(IMAGES[:20], LABELS[:20])
    with pytest.raises(ValueError, match=r"\(4, 16\).*expecting \(8, 8\)"):
        model.predict(IMAGES.reshape(-1, 4, 16))
    with pytest.raises(ValueError, match="float32"):
        model.predict(IMAGES * 1e200)


@pytest.mark.slow
def test_five_epochs_on_fashion_mnist(data_dir):
    assert studies.cnn(None)["accuracy"] >= 0.90
