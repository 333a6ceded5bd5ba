from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge

from fastml._trim import LeastSquares, LocalRows, search
from fastml.poisoning import TrimmedProductRegressor, TRIMRegressor
from tests.support import (
    assert_interruptible,
    assert_passes_estimator_checks,
    assert_same_bits_on_any_threads,
    in_forked_child,
)


def planted(n_rows=300, n_columns=5, share=0.2, seed=0):
    """Rows on a plane, and a shuffled share that lie together far off it."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    y = X @ np.linspace(1, 2, n_columns) + 3 + 0.1 * rng.standard_normal(n_rows)
    is_poison = rng.permutation(n_rows) < share * n_rows
    X[is_poison] = 4 + 0.1 * X[is_poison]
    y[is_poison] = -10
    return X, y, is_poison


def trim(*args, **options):
    return TRIMRegressor(*args, **{"n_starts": 5, "random_state": 0} | options)


@pytest.mark.parametrize("options", [{}, {"method": "textbook"}, {"l1_ratio": 0.5}])
def test_estimator_checks(options):
    assert_passes_estimator_checks(TRIMRegressor(n_starts=1, **options))


@pytest.mark.parametrize("model", [trim(), TrimmedProductRegressor()], ids=["trim", "products"])
def test_sparse_rows_are_fitted_as_dense_ones_or_refused_for_their_size(model):
    X, y, _ = planted()
    X[X < 0] = 0
    expected = model.fit(X, y).coef_
    np.testing.assert_array_equal(model.fit(scipy.sparse.csc_array(X), y).coef_, expected)
    # Only trimmed products need a square of the columns.
    for shape in [(10**6, 10**7), (3, 10**6)][: 1 if isinstance(model, TRIMRegressor) else 2]:
        with pytest.raises(MemoryError, match="GB"):
            model.fit(scipy.sparse.csr_array(shape), np.arange(shape[0]))


@pytest.mark.parametrize("n_rows", [300, 10_000])
def test_finds_the_planted_rows(simd, n_rows):
    X, y, is_poison = planted(n_rows)
    model = trim().fit(X, y)
    assert not model.inlier_mask_[is_poison].any()
    assert model.inlier_mask_[~is_poison].mean() > 0.995
    assert model.outlier_scores_[is_poison].min() > model.outlier_scores_[~is_poison].max()
    assert model.scale_ == pytest.approx(0.1, rel=0.2)


@pytest.mark.parametrize("method", ["adaptive", "textbook"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (5, 0), (20, 0.5), (20, 1)])
def test_is_the_ordinary_fit_of_the_trusted_rows(alpha, l1_ratio, fit_intercept, method):
    X, y, _ = planted()
    model = trim(alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept, method=method).fit(X, y)
    kept = model.inlier_mask_
    peer = Ridge(alpha) if alpha else LinearRegression()
    if l1_ratio:
        peer = ElasticNet(alpha / kept.sum(), l1_ratio=l1_ratio, tol=1e-12, max_iter=100_000)
    peer.set_params(fit_intercept=fit_intercept).fit(X[kept], y[kept])
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-3 if l1_ratio else 1e-9)


def test_textbook_ends_on_the_rows_of_lowest_residual():
    X, y, _ = planted()
    model = trim(method="textbook", tol=0).fit(X, y)
    lowest = np.argsort(np.abs(y - model.predict(X)))[:225]
    np.testing.assert_array_equal(np.flatnonzero(model.inlier_mask_), np.sort(lowest))


def test_search_reaches_the_optimum_found_by_brute_force():
    X, y, _ = planted(12, 1, seed=3)
    best = min(
        np.polyfit(X[rows, 0], y[rows], 1, full=True)[1][0]
        for rows in map(list, combinations(range(12), 9))
    )
    options = {"n_starts": 50, "max_steps": 100, "tol": 0, "generator": np.random.default_rng(0)}
    core = search(LocalRows(X, y), LeastSquares(0, 0, True), 9, **options)
    assert core.loss == pytest.approx(best)


def test_scores_are_leave_one_out_residuals():
    X, y, _ = planted(40)
    model = trim().fit(X, y)
    for row in range(10):
        others = model.inlier_mask_ & (np.arange(40) != row)
        predicted = Ridge(0.1).fit(X[others], y[others]).predict(X[[row]])[0]
        assert model.outlier_scores_[row] * model.scale_ == pytest.approx(abs(y[row] - predicted))


def test_never_distrusts_more_than_max_poison():
    X, y, _ = planted(100, share=0.4)
    assert (~trim(max_poison=0.29, method="textbook").fit(X, y).inlier_mask_).sum() == 29
    y[:30] += 50
    assert (~trim(max_poison=0.1).fit(X, y).inlier_mask_).sum() <= 10
    assert trim(max_poison=0).fit(X, y).inlier_mask_.all()


def test_keeps_the_honest_tail_of_curved_data():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(600, 3))
    y = np.exp(3 * X[:, 0]) + 0.1 * rng.standard_normal(600)
    plain = np.mean((Ridge(0.1).fit(X, y).predict(X) - y) ** 2)
    assert np.mean((trim().fit(X, y).predict(X) - y) ** 2) < 1.01 * plain
    assert np.mean((trim(method="textbook").fit(X, y).predict(X) - y) ** 2) > 1.5 * plain


@pytest.mark.parametrize(("n_members", "effect"), [(1, 5), (4, 100)])
def test_keeps_a_rare_category(n_members, effect):
    X, y, is_poison = planted()
    rare = np.isin(np.arange(300), np.flatnonzero(~is_poison)[:n_members])
    model = trim().fit(np.column_stack([X, rare]), y + effect * rare)
    assert model.inlier_mask_[rare].all()
    assert not model.inlier_mask_[is_poison].any()


@pytest.mark.parametrize(
    ("name", "outliers"), [("hbk", list(range(10))), ("stars_cyg", [10, 19, 29, 33])]
)
@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_marks_the_published_outliers(data_dir, name, outliers, alpha):
    data = np.load(data_dir / f"{name}.npz")
    model = TRIMRegressor(alpha, random_state=0).fit(data["X"], data["y"])
    assert np.flatnonzero(~model.inlier_mask_).tolist() == outliers


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e-12, 0), (1e100, 0)])
def test_units_and_offsets_do_not_matter(scale, shift):
    X, y, is_poison = planted()
    model = trim(0).fit(X * scale + shift, y * scale + shift)
    np.testing.assert_array_equal(model.inlier_mask_, ~is_poison)
    np.testing.assert_allclose(model.coef_, trim(0).fit(X, y).coef_, rtol=1e-5)


@pytest.mark.parametrize("slope", [0, 0.7])
def test_an_exact_fit_keeps_all_rows_on_it(slope):
    x = np.arange(20.0)
    y = 0.3 + slope * x
    y[[3, 7]] = 50
    model = trim(0).fit(np.column_stack([x, x + 7, np.full(20, 0.1)]), y)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == [3, 7]
    np.testing.assert_allclose(model.coef_, [slope / 2, slope / 2, 0], atol=1e-12)


def test_strides_and_float32_give_the_same_rows():
    X, y, is_poison = planted(n_columns=6)
    view = np.repeat(X, 2, axis=1)[::-1, ::2]
    view.flags.writeable = False
    np.testing.assert_array_equal(trim().fit(view, y[::-1]).inlier_mask_, ~is_poison[::-1])
    np.testing.assert_array_equal(trim().fit(X.astype(np.float32), y).inlier_mask_, ~is_poison)


def test_bad_input():
    X, y, _ = planted()
    with pytest.raises(NotFittedError):
        trim().predict(X)
    for share in (-0.1, 0.5, np.nan):
        with pytest.raises(ValueError, match="max_poison"):
            trim(max_poison=share).fit(X, y)
    with pytest.raises(ValueError, match="overflow"):
        trim().fit(X * 1e200, y)
    with pytest.warns(ConvergenceWarning):
        trim(method="textbook", max_iter=1).fit(X, y)


def test_same_bits_on_any_threads_and_in_a_forked_child():
    X, y, _ = planted(70_000, 9)

    def compute():
        model = trim(n_starts=1).fit(X, y)
        return model.coef_, model.outlier_scores_

    assert_same_bits_on_any_threads(compute)
    np.testing.assert_equal(in_forked_child(compute), compute())


def test_ctrl_c_leaves_no_half_fitted_model():
    X, y, _ = planted()
    model = trim(n_starts=10**9)
    assert_interruptible(lambda: model.fit(X, y))
    assert not hasattr(model, "n_features_in_")


def test_the_rows_of_a_rare_level_outvote_a_flipped_copy():
    X, y, _ = planted(share=0)
    rare = np.arange(300) < 4
    y[1:4] += 6
    model = trim().fit(np.column_stack([X, rare]), y)
    assert model.inlier_mask_[:4].tolist() == [False, True, True, True]


@pytest.mark.parametrize("n_pairs", [1, 2])
@pytest.mark.parametrize("sign", [1, -1])
def test_copies_flipped_to_the_end_of_the_range_lose_a_tie(n_pairs, sign):
    X, y, _ = planted(share=0)
    honest, copies = np.arange(n_pairs), n_pairs + np.arange(n_pairs)
    X[: 2 * n_pairs] = 0
    # The copies are the nearer to what the other columns predict, which is 3.
    y[honest], y[copies], y[-1] = 17, y.min() - 1, 25
    rare = np.arange(300) < 2 * n_pairs
    model = trim().fit(np.column_stack([X, rare]), sign * y)
    assert model.inlier_mask_[honest].all()
    assert not model.inlier_mask_[copies].any()


def test_a_crowd_at_the_end_of_the_range_cannot_take_a_rare_level():
    X, y, _ = planted(share=0)
    y[:3] += 4
    y[3:13], X[3:13] = y.max() + 1, X[3]
    model = trim().fit(np.column_stack([X, np.arange(300) < 13]), y)
    assert model.inlier_mask_[:13].tolist() == [True] * 3 + [False] * 10
