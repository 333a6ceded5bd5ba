import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import sklearn.feature_selection as theirs

import fastml.feature_selection as ours

rng = np.random.default_rng(0)
LABELS = rng.integers(3, size=300)
X = rng.normal(size=(300, 5)) + np.outer(LABELS, [0, 0.2, 0.5, 1, 3])
VALUES = X[:, 1] - np.sin(X[:, 4]) + 0.3 * rng.normal(size=300)
COUNTS = rng.poisson(0.3 + np.outer(LABELS, [0, 0.1, 1, 0.5])).astype(float)
FORMS = [np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_matrix]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("f_classif", np.array(list("abc"))[LABELS], {}),
        ("chi2", LABELS, {}),
        ("r_regression", VALUES, {}),
        ("r_regression", VALUES, {"center": False}),
        ("f_regression", VALUES, {}),
        ("f_regression", VALUES, {"center": False}),
    ],
)
def test_statistics_match_scikit_learn(form, name, y, options):
    expected = getattr(theirs, name)(COUNTS, y, **options)
    np.testing.assert_allclose(getattr(ours, name)(form(COUNTS), y, **options), expected, rtol=1e-9)


def test_statistics_far_from_the_origin():
    far = X + 1e9
    groups = [far[label == LABELS] - 1e9 for label in range(3)]
    expected = scipy.stats.f_oneway(*groups).statistic
    np.testing.assert_allclose(ours.f_classif(far, LABELS)[0], expected, rtol=1e-4)
    expected = np.corrcoef(far.T - 1e9, VALUES)[-1, :-1]
    np.testing.assert_allclose(ours.r_regression(far, 1e-200 * VALUES), expected, rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_a_nearly_constant_column_is_constant(form):
    tenths = form(np.full((300, 1), 0.1))
    assert np.isnan(ours.f_classif(tenths, LABELS)[0]).all()
    assert ours.r_regression(tenths, VALUES) == 0
    assert ours.f_regression(tenths, VALUES) == (0, 1)
    assert np.isnan(ours.r_regression(X, np.full(300, 0.1), force_finite=False)).all()
    assert ours.mutual_info_regression(tenths, VALUES) == 0


@pytest.mark.parametrize("k", [1, 3, 7])
@pytest.mark.parametrize(("name", "y"), [("classif", LABELS), ("regression", VALUES)])
@pytest.mark.parametrize(
    ("rows", "discrete"),
    [(X, "auto"), (np.c_[X, COUNTS], [5, 6, 7, 8]), (scipy.sparse.csr_array(COUNTS), "auto")],
)
def test_mutual_information_matches_scikit_learn(name, y, rows, discrete, k):
    options = {"discrete_features": discrete, "n_neighbors": k, "random_state": 0}
    found, expected = (
        getattr(m, f"mutual_info_{name}")(rows, y, **options) for m in (ours, theirs)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_mutual_information_of_correlated_normals():
    a, b = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000).T
    estimate = ours.mutual_info_regression(1e9 + a[:, None], 1e-9 * b, random_state=0)
    assert estimate == pytest.approx(-np.log(1 - 0.8**2) / 2, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ours.chi2(X, LABELS), "non-negative"),
        (lambda: ours.f_classif(X, np.zeros(300)), "2 classes"),
        (lambda: ours.mutual_info_classif(X, LABELS, discrete_features=[9]), "discrete_features"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
