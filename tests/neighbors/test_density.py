import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.stats
import sklearn.neighbors
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from fastml.neighbors import KernelDensity
from fastml.neighbors._kernels import log_integral
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads

SHAPES = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "exponential": lambda u: np.exp(-u),
    "tophat": lambda u: 1.0 * (u < 1),
    "epanechnikov": lambda u: np.maximum(0, 1 - u**2),
    "linear": lambda u: np.maximum(0, 1 - u),
    "cosine": lambda u: np.cos(np.pi / 2 * u) * (u < 1),
}
rng = np.random.default_rng(0)
X, QUERIES = np.split(rng.normal(size=(2040, 2)), [2003])
WEIGHTS = rng.integers(0, 4, len(X))


def with_norm(p, **options):
    return KernelDensity(metric="minkowski", metric_params={"p": p}, **options)


def test_estimator_checks():
    assert_passes_estimator_checks(KernelDensity())


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("bandwidth", [0.005, 0.8])
def test_sums_match_the_definition(simd, kernel, p, bandwidth):
    model = with_norm(p, kernel=kernel, bandwidth=bandwidth).fit(X, sample_weight=WEIGHTS)
    terms = SHAPES[kernel](cdist(QUERIES, X, "minkowski", p=p) / bandwidth)
    expected = terms @ WEIGHTS / WEIGHTS.sum() / bandwidth**2 / np.exp(log_integral(kernel, 2, p))
    np.testing.assert_allclose(np.exp(model.score_samples(QUERIES)), expected, 1e-10, 1e-290)


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_density_integrates_to_one(kernel, p):
    edge = {"gaussian": 6, "exponential": 12}.get(kernel, 1)
    axis = (np.arange(-150, 150) + 0.5) / 150 * edge
    grid = np.stack(np.meshgrid(axis, axis + edge / 450), axis=-1).reshape(-1, 2)
    density = np.exp(with_norm(p, kernel=kernel).fit([[0, 0]]).score_samples(grid))
    assert density.mean() * (2 * edge) ** 2 == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("d", [1, 2, 4, 9, 200])
def test_cosine_kernel_is_normalised_in_any_dimension(d):
    mean, _ = scipy.integrate.quad(lambda r: d * r ** (d - 1) * np.cos(np.pi * r / 2), 0, 1)
    assert log_integral("cosine", d, 2) - log_integral("tophat", d, 2) == pytest.approx(
        np.log(mean)
    )


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("bandwidth", [0.7, "scott", "silverman"])
def test_matches_scikit_learn(kernel, bandwidth):
    rows = X[:300].reshape(-1, 3)
    ours, theirs = (
        np.exp(kind(kernel=kernel, bandwidth=bandwidth).fit(rows).score_samples(rows[:20] + 0.1))
        for kind in (KernelDensity, sklearn.neighbors.KernelDensity)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("bandwidth", [0.005, 1])
@pytest.mark.parametrize("rtol", [0, 1e-3])
def test_log_density_where_the_density_underflows(bandwidth, rtol):
    queries = np.vstack([QUERIES, QUERIES * 1e3]) + 1e8
    model = KernelDensity(bandwidth=bandwidth, rtol=rtol).fit(X + 1e8)
    expected = logsumexp(-cdist(queries, X + 1e8, "sqeuclidean") / 2 / bandwidth**2, axis=1)
    expected -= np.log(len(X) * 2 * np.pi * bandwidth**2)
    np.testing.assert_allclose(model.score_samples(queries), expected, 1e-13, max(rtol, 1e-12))


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("scale", [1e-200, 50, 1e200])
def test_scaled_rules_match_scipy_at_any_scale(rule, weights, scale):
    model = KernelDensity(bandwidth=f"scaled_{rule}").fit(X[:, :1] * scale, sample_weight=weights)
    expected = scipy.stats.gaussian_kde(X[:, 0], rule, weights).logpdf(QUERIES[:, 0])
    np.testing.assert_allclose(
        model.score_samples(QUERIES[:, :1] * scale) + np.log(scale), expected
    )


@pytest.mark.parametrize("n_rows", [1, 7])
def test_scaled_rule_refuses_a_constant(n_rows):
    with pytest.raises(ValueError, match="spread"):
        KernelDensity(bandwidth="scaled_scott").fit(np.full((n_rows, 2), 0.1))


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_samples_follow_the_density(kernel, p):
    model = with_norm(p, kernel=kernel, bandwidth=2).fit([[0, 0], [500, 0]], sample_weight=[3, 1])
    draws = model.sample(20_000, random_state=0)
    np.testing.assert_array_equal(draws, model.sample(20_000, random_state=0))
    assert (draws[:, 0] > 250).mean() == pytest.approx(0.25, abs=0.015)
    axis = np.arange(0.01, 1.5, 0.02)
    for columns in (axis, axis[:25]):
        box = np.stack(np.meshgrid(axis, columns), axis=-1).reshape(-1, 2)
        mass = 4 * np.exp(model.score_samples(box)).sum() * 0.02**2
        inside = (np.abs(draws) < box.max(axis=0) + 0.01).all(axis=1)
        assert inside.mean() == pytest.approx(mass, abs=0.015)


@pytest.mark.parametrize("bandwidth", [0.005, 1])
def test_same_bits_on_any_threads_batch_or_copy(bandwidth):
    model = KernelDensity(bandwidth=bandwidth).fit(X)
    assert_same_bits_on_any_threads(lambda: model.score_samples(X[:300]))
    assert pickle.loads(pickle.dumps(model)).score(X[7:8]) == model.score_samples(X[:300])[7]


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_haversine_matches_scikit_learn_and_cannot_be_sampled(kernel):
    ours, theirs = (
        kind(metric="haversine", kernel=kernel, bandwidth=0.3).fit(X / 4)
        for kind in (KernelDensity, sklearn.neighbors.KernelDensity)
    )
    np.testing.assert_allclose(ours.score_samples(QUERIES / 4), theirs.score_samples(QUERIES / 4))
    with pytest.raises(NotImplementedError, match="metric"):
        ours.sample()


def test_weights_sample_like_repeated_rows():
    weighted = KernelDensity().fit(X, sample_weight=WEIGHTS).sample(50, random_state=0)
    repeated = KernelDensity().fit(X.repeat(WEIGHTS, axis=0)).sample(50, random_state=0)
    np.testing.assert_array_equal(weighted, repeated)
