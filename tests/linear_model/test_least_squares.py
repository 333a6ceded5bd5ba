import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastml._base.protocols import Summarisable
from fastml.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeClassifier

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley"] + [
    f"wampler{n}" for n in range(1, 6)
]


@pytest.mark.parametrize("name", NIST)
def test_certified_digits(data_dir, name):
    data = np.load(data_dir / f"nist_{name}.npz")
    model = LinearRegression(fit_intercept=bool(data["fit_intercept"])).fit(data["X"], data["y"])
    first = int(not model.fit_intercept)
    coef = np.r_[model.intercept_, model.coef_][first:]
    assert_allclose(coef, data["certified"], rtol=1e-5 if name == "wampler5" else 1e-7)
    errors = np.r_[model.intercept_stderr_, model.coef_stderr_][first:]
    noiseless = data["certified_residual_sd"] == 0
    assert_allclose(errors, data["certified_sd"], rtol=1e-6, atol=1e-8 * noiseless)
    assert_allclose(
        model.residual_std_, data["certified_residual_sd"], rtol=1e-6, atol=1e-8 * noiseless
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(0.0)])
def test_dependent_columns_get_the_least_norm(model, dtype):
    t = np.arange(5) / 10
    model.fit(np.column_stack([t, t + 7]).astype(dtype), 2 * t)
    assert_allclose([*model.coef_, model.intercept_], [1, 1, -7], rtol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(200, 6), (8, 20), (40000, 15)])
@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_matches_the_pseudoinverse(shape, dependent, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(2, size=shape) * rng.uniform(1, 9, shape[1]), rng.normal(size=(shape[0], 2))
    weights = rng.integers(0, 4, len(X)) / 2
    if dependent:
        X[:, 0], X[:, 1] = X[:, 2] - 3 * X[:, 3], 0.1
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    means = [fit_intercept * np.average(part, axis=0, weights=weights) for part in (X, y)]
    A, b = (
        (part - mean) * np.sqrt(weights)[:, None] for part, mean in zip((X, y), means, strict=True)
    )
    inverse = np.linalg.pinv(A, rcond=1e-10)
    assert_allclose(model.coef_.T, inverse @ b, atol=1e-10)
    assert_allclose(model.intercept_, means[1] - means[0] @ inverse @ b, atol=1e-10)
    assert model.rank_ == round(np.trace(inverse @ A))
    assert_allclose(
        model.singular_, np.linalg.svd(A, compute_uv=False)[: len(model.singular_)], atol=1e-8
    )
    freedom = np.count_nonzero(weights) - model.rank_ - fit_intercept
    noise = np.linalg.norm(b - A @ (inverse @ b), axis=0) / np.sqrt(freedom or np.nan)
    assert_allclose(
        model.coef_stderr_, np.outer(noise, np.linalg.norm(inverse, axis=1)), atol=1e-10
    )


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-9, 0), (1e-200, 0), (1e100, 0)])
def test_extreme_columns(scale, offset):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (50, 2)).astype(float)
    model = LinearRegression().fit(
        X * [scale, 1] + [offset, 0], X @ [3, 5] + rng.normal(size=50) * 1e-9
    )
    assert_allclose(model.coef_ * [scale, 1], [3, 5], rtol=1e-8)


def test_all_columns_constant():
    model = LinearRegression().fit(np.full((6, 2), 0.1), np.arange(6.0))
    assert (model.rank_, model.intercept_) == (0, pytest.approx(2.5))
    assert not model.coef_.any()


def test_positive():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 8)), rng.normal(size=40)
    expected, _ = scipy.optimize.nnls(X - X.mean(axis=0), y - y.mean())
    assert_allclose(LinearRegression(positive=True).fit(X, y).coef_, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("seed", range(8))
def test_positive_does_not_fit_the_rounding_of_dependent_columns(seed, dtype):
    rng = np.random.default_rng(seed)
    free = rng.normal(size=(200, 5))
    # With their negated sum, non-negative coefficients reach all that free ones do.
    X, y = np.c_[free, -free.sum(axis=1)] + 1000, free @ rng.normal(size=5) + rng.normal(size=200)
    expected = np.append(np.linalg.lstsq(free - free.mean(axis=0), y - y.mean())[0], 0)
    model = LinearRegression(positive=True).fit(X.astype(dtype), y)
    assert_allclose(model.coef_, expected - expected.min(), atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("width", [10, 150])
def test_sparse_matches_dense(width):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((400, width), density=0.1, rng=rng)
    y, weights = rng.normal(size=400), rng.random(400)
    sparse, dense = (LinearRegression(tol=1e-12).fit(rows, y, weights) for rows in (X, X.toarray()))
    assert_allclose(sparse.predict(X), dense.predict(X), atol=1e-8)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(),
        Ridge(0.0),
        Ridge(positive=True),
        ElasticNet(0.01),
        RidgeClassifier(class_weight="balanced"),
    ],
)
def test_merged_summaries_give_the_same_fit(model, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(3, size=(90, 5)), np.sort(rng.integers(0, 3, 90)), rng.random(90)
    X[:, 4] = 2 * X[:, 3]
    whole = clone(model).set_params(fit_intercept=fit_intercept).fit(X, y, weights)
    merged = clone(whole)
    assert isinstance(merged, Summarisable)
    merged.classes_ = np.arange(3)
    # Without a penalty, the dependent column makes sums of products too inaccurate.
    summarise = merged._factorise if getattr(model, "alpha", 1) == 0 else merged._summarise
    empty, few, rest = (summarise(X[s], y[s], weights[s]) for s in np.s_[:0, :2, 2:])
    merged._solve(empty.merge(few).merge(rest))
    assert_allclose(merged.coef_, whole.coef_, atol=1e-9)
    assert_allclose(merged.intercept_, whole.intercept_, atol=1e-9)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Lasso(0.01)])
@pytest.mark.parametrize("shape", [(60, 6), (10, 200)])
def test_layout_and_constant_columns(model, shape):
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=shape), rng.normal(size=shape[0])
    A[:, 0] = 0.1
    view = A[::-1, ::2]
    view.flags.writeable = False
    coef = model.fit(view, y).coef_
    assert coef[0] == 0
    assert (model.fit(view.copy(), y).coef_ == coef).all()
    peer = getattr(sklearn.linear_model, type(model).__name__)(**model.get_params())
    assert_allclose(
        coef,
        peer.set_params(tol=1e-12, **({"max_iter": 10**5} if hasattr(peer, "max_iter") else {}))
        .fit(view, y)
        .coef_,
        atol=1e-4,
    )


@pytest.mark.parametrize("scale", [1e-170, 1.0, 1e100])
@pytest.mark.parametrize("least_singular_value", [1e-1, 2e-3, 1e-6])
def test_wide_rows_keep_their_digits(least_singular_value, scale):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(n, 12)))[0] for n in (12, 40))
    values, y = np.geomspace(1, least_singular_value, 12), rng.normal(size=12)
    model = LinearRegression(fit_intercept=False).fit(left * values @ right.T * scale, y)
    expected = right @ (y @ left / values)
    assert_allclose(model.coef_ * scale, expected, atol=1e-9 * np.abs(expected).max())
    assert_allclose(model.singular_ / scale, values, rtol=1e-8)


@pytest.mark.parametrize("shape", [(2, 2), (7, 2100), (97, 150), (391, 530)])
@pytest.mark.parametrize(("dtype", "error"), [("f8", 1e-9), ("f4", 1e-5)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_independent_wide_rows_are_fitted_exactly(simd, shape, dtype, error, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(2, size=shape).astype(dtype), rng.normal(size=(shape[0], 2))
    weights = rng.uniform(0.5, 2, len(X))
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    A, b = (
        (part - fit_intercept * np.average(part, 0, weights)) * np.sqrt(weights)[:, None]
        for part in (X, y)
    )
    coef, _, rank, values = np.linalg.lstsq(A, b, rcond=1e-10)
    assert_allclose(model.coef_.T, coef, atol=error * np.abs(coef).max())
    assert_allclose(model.predict(X), y, atol=100 * error)
    assert_allclose(model.singular_, values, rtol=error, atol=1e-10)
    assert model.rank_ == rank
    assert model.coef_stderr_.shape == model.coef_.shape
    assert np.isnan(model.coef_stderr_).all()


def _one_hot_table(rng):
    groups = [np.eye(size)[rng.integers(size, size=400)] for size in (3, 7)]
    return np.hstack([*groups, rng.normal(size=(400, 2)) * [1, 1e4] + [0, 1e5], np.ones((400, 1))])


@pytest.mark.parametrize(
    "form", [np.asarray, scipy.sparse.csr_array, lambda X: X * np.arange(1, 14) / 7]
)
def test_one_hot_groups_need_no_qr_and_get_the_fit_of_least_norm(form, monkeypatch):
    monkeypatch.delattr("fastml._solvers._triangle._by_qr")
    rng = np.random.default_rng(0)
    X, y, weights = form(_one_hot_table(rng)), rng.normal(size=400), rng.integers(3, size=400)
    model = LinearRegression().fit(X, y, sample_weight=weights)
    rows, y = np.repeat(X @ np.eye(13), weights, axis=0), np.repeat(y, weights)
    expected = np.linalg.lstsq(rows - rows.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert model.rank_ == 10
    assert_allclose(model.coef_, expected, rtol=1e-7, atol=1e-11)


def test_a_dependence_that_one_row_breaks_by_a_hair_is_not_exact():
    rng = np.random.default_rng(0)
    X, y = _one_hot_table(rng), rng.normal(size=400)
    X[123, 0] += 1e-8
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 11
    # That row alone decides the new direction, and so is fitted exactly.
    assert model.predict(X)[123] == pytest.approx(y[123], abs=1e-5)


@pytest.mark.parametrize(("dtype", "error"), [("f8", 1e-8), ("f4", 1e-6)])
@pytest.mark.parametrize("least_singular_value", [1e-2, 3e-4, 1e-5])
def test_nearly_square_rows_keep_their_digits(dtype, error, least_singular_value):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(n, 400)))[0] for n in (420, 400))
    X = (left * np.geomspace(1, least_singular_value, 400) @ right.T).astype(dtype)
    y = rng.normal(size=420)
    model = LinearRegression(fit_intercept=False).fit(X, y)
    coef, _, _, values = np.linalg.lstsq(X.astype(float), y)
    assert_allclose(model.coef_, coef, atol=error * np.abs(coef).max())
    assert_allclose(model.singular_, values, rtol=error)
