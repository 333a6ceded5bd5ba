import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import ElasticNet, Lasso, LassoCV, enet_path, lasso_path
from tests.support import assert_interruptible, assert_same_bits_on_any_threads

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def make_rows(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(1, size=shape) + rng.normal(size=(shape[0], 1))) * (rng.random(shape) < 0.6)
    return X, X[:, :4] @ [3, -2, 1, -0.5] + rng.normal(7, size=len(X)), rng.integers(0, 4, len(X))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(100, 12), (20, 50), (40, 120)])
@pytest.mark.parametrize(
    ("l1_ratio", "positive", "fit_intercept"),
    [(1, False, True), (0.4, True, True), (0, False, True), (1, False, False)],
)
def test_meets_the_optimality_conditions(simd, layout, shape, l1_ratio, positive, fit_intercept):
    X, y, weights = make_rows(shape)
    model = ElasticNet(
        0.05, l1_ratio=l1_ratio, positive=positive, fit_intercept=fit_intercept, tol=1e-11
    )
    coef = model.fit(layout(X), y, weights).coef_
    residuals = (y - model.predict(X)) * weights / weights.sum()
    pull, l1 = residuals @ X - 0.05 * (1 - l1_ratio) * coef, 0.05 * l1_ratio
    assert_allclose(pull[coef != 0], l1 * np.sign(coef[coef != 0]), atol=1e-5)
    assert ((pull if positive else np.abs(pull))[coef == 0] <= l1 + 1e-5).all()
    assert not positive or coef.min() >= 0
    assert not fit_intercept or abs(residuals.sum()) < 1e-10


@pytest.mark.parametrize("shape", [(300, 40), (60, 300)])
@pytest.mark.parametrize("alpha", [0.01, 0.3])
def test_objective_is_as_low_as_scikit_learns(shape, alpha):
    X, y, _ = make_rows(shape)
    ours, theirs = (
        np.mean((y - model.fit(X, y).predict(X)) ** 2) / 2 + alpha * np.abs(model.coef_).sum()
        for model in (Lasso(alpha), sklearn.linear_model.Lasso(alpha, max_iter=10**5))
    )
    assert ours <= theirs * (1 + 1e-12)


@pytest.mark.parametrize("value", [5.0, 0.1])
@pytest.mark.parametrize("size", [3, 70])
def test_constant_target(value, size):
    model = Lasso().fit(np.eye(size), np.full(size, value))
    assert not model.coef_.any()
    assert model.intercept_ == value


def test_duplicate_and_offset_columns():
    X, y, _ = make_rows((80, 6))
    plain, hard = Lasso(0.01).fit(X, y), Lasso(0.01).fit(np.hstack([X, X]) + 1e7, y * 1.0)
    assert_allclose(hard.coef_[:6] + hard.coef_[6:], plain.coef_, atol=1e-6)


def test_tiny_target():
    X, y, _ = make_rows((80, 6))
    assert_allclose(Lasso(1e-32).fit(X, y * 1e-30).coef_, Lasso(0.01).fit(X, y).coef_ * 1e-30)


def test_warns_and_resumes():
    X, y, _ = make_rows((60, 300))
    model = Lasso(0.01, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model.fit(X, y)
    cold = model.set_params(max_iter=1000).fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold


@pytest.mark.parametrize("shape", [(60, 10), (30, 80)])
@pytest.mark.parametrize("path", [lasso_path, enet_path])
def test_paths_match_scikit_learn(shape, path):
    X, y, _ = make_rows(shape)
    options = {"alphas": 12, "eps": 0.01, "tol": 1e-11, "max_iter": 10**5}
    ours, theirs = (
        path(X, y, **options),
        getattr(sklearn.linear_model, path.__name__)(X, y, **options),
    )
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-5)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
def test_cross_validation_matches_scikit_learn(layout):
    X, y, weights = make_rows((90, 10))
    ours, theirs = (
        kind(alphas=15, tol=1e-11).fit(layout(X), y, weights)
        for kind in (LassoCV, sklearn.linear_model.LassoCV)
    )
    for name in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)


def test_same_bits_on_any_threads():
    X, y, _ = make_rows((300, 900))
    assert_same_bits_on_any_threads(lambda: Lasso(0.1).fit(X, y).coef_)


def test_can_be_interrupted():
    X, y, _ = make_rows((400, 1500))
    assert_interruptible(lambda: lasso_path(X, y, alphas=2000, eps=1e-9, tol=0, max_iter=10**9))


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_a_close_fit_is_solved_beside_its_own_objective(seed, l1_ratio):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 6)) * 10.0 ** np.arange(-2, 4) + 50
    y = X @ rng.normal(size=6) + rng.normal(size=200)

    def reached(model):
        coef = model.fit(X, y).coef_
        penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * coef @ coef
        return np.mean((y - model.predict(X)) ** 2) / 2 + 0.01 * penalty

    best = reached(sklearn.linear_model.ElasticNet(0.01, l1_ratio=l1_ratio, tol=1e-13))
    assert reached(ElasticNet(0.01, l1_ratio=l1_ratio)) <= best * (1 + 1e-6)


@pytest.mark.parametrize("seed", [23, 53, 87])
def test_descent_never_stops_early_on_a_gap_that_has_risen(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 200))
    y = X @ rng.normal(size=200)
    assert Lasso(0.003, positive=True).fit(X, y).dual_gap_ <= 1e-4 * y.var()


def test_a_fine_tolerance_gives_the_digits_of_the_coefficients():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(300, 100)), rng.normal(size=100)
    assert_allclose(ElasticNet(0, tol=1e-12).fit(X, X @ coef).coef_, coef, rtol=0, atol=1e-11)


def test_alphas_must_be_numbers():
    with pytest.raises(TypeError, match=r"alphas\[1\]"):
        LassoCV(alphas=[1.0, "2"]).fit(*make_rows((20, 5))[:2])


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
def test_a_wide_path_is_optimal_until_its_support_fills_the_rows(layout, l1_ratio):
    X, y, _ = make_rows((50, 300))
    X[:, 7] = X[:, 0]
    alphas, coefs, _, rounds = enet_path(
        layout(X), y, l1_ratio=l1_ratio, eps=1e-5, alphas=60, tol=1e-9, return_n_iter=True
    )
    pulls = X.T @ (y[:, None] - X @ coefs) / len(X) / alphas - (1 - l1_ratio) * coefs
    assert_allclose(pulls[coefs != 0], l1_ratio * np.sign(coefs[coefs != 0]), atol=1e-3)
    assert np.abs(pulls).max() <= l1_ratio + 1e-3
    assert np.count_nonzero(coefs[:, -1]) >= len(X)
    # Sweeps alone take hundreds.
    assert max(rounds) < 30
