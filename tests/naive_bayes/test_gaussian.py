import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from fastml.naive_bayes import GaussianNB

rng = np.random.default_rng(0)
Y = rng.integers(0, 2, 40_000)
X = rng.integers(-8, 8, (40_000, 9)) + Y[:, None]


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1.7e9)])
def test_far_from_the_origin(dtype, offset, simd):
    far = (X + offset).astype(dtype)
    model = GaussianNB().fit(far, Y)
    assert_allclose(model.var_, [X[c == Y].var(axis=0) for c in (0, 1)], rtol=1e-6)
    assert_allclose(model.predict_proba(far), GaussianNB().fit(X, Y).predict_proba(X), atol=1e-5)


def test_a_constant_column_has_exactly_no_variance():
    model = GaussianNB().fit(np.full((len(Y), 9), 0.1), Y)
    assert_array_equal(model.var_, 0)
    assert_allclose(model.predict_proba(np.full((1, 9), 7.0))[0], np.bincount(Y) / len(Y))


@pytest.mark.parametrize("smoothing", [0, 1e-9])
def test_classes_without_variance_meet_halfway(smoothing):
    model = GaussianNB(var_smoothing=smoothing).fit([[2], [2], [6], [6]], [0, 0, 1, 1])
    assert_array_equal(model.predict_proba([[3.99], [4.01]]), np.eye(2))


def test_densities_that_underflow_still_give_probabilities():
    probabilities = GaussianNB().fit(X, Y).predict_proba(np.full((2, 9), [[1e6], [1e200]]))
    assert_allclose(probabilities.sum(axis=1), 1)


def test_overflow_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        GaussianNB().fit([[0], [1e200], [3e200]], [0, 0, 1])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("weights", [None, [1, 0, 1]])
def test_bad_cells_are_named(bad, weights):
    with pytest.raises(ValueError, match="row 1, column 0"):
        GaussianNB().fit([[0], [bad], [1]], [0, 1, 0], weights)


def test_strides_do_not_matter():
    view = X.astype(float)[::-1, ::2]
    view.flags.writeable = False
    assert_array_equal(GaussianNB().fit(view, Y).var_, GaussianNB().fit(view.copy(), Y).var_)


@pytest.mark.parametrize("scale", [1e-100, 1e10, 1.0, 1e100])
def test_wide_rows_have_the_sum_of_their_columns_densities(scale):
    rng = np.random.default_rng(0)
    X, y = scale * rng.normal(size=(40, 101)), np.arange(40) % 2
    model = GaussianNB().fit(X, y)
    cells = scipy.stats.norm.logpdf(X[:, None], model.theta_, np.sqrt(model.var_))
    assert_allclose(model.predict_joint_log_proba(X), cells.sum(axis=2) + np.log(0.5), rtol=1e-13)
