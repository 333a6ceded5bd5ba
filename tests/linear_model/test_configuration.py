"""The linear models follow scikit-learn's global settings."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold

from fastml import linear_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 20))
Y = X[:, 0] + 2 * RNG.normal(size=60)
GROUPS, WEIGHTS = RNG.integers(6, size=60), RNG.lognormal(size=60)
ALPHAS = np.geomspace(0.01, 100, 12)


def both(name, options, **metadata):
    return (
        getattr(package, name)(alphas=ALPHAS, **options).fit(X, Y, WEIGHTS, **metadata)
        for package in (linear_model, sklearn.linear_model)
    )


@sklearn.config_context(enable_metadata_routing=True)
def test_groups_reach_the_folds_of_the_lasso():
    ours, theirs = both("LassoCV", {"cv": GroupKFold(3), "tol": 1e-10}, groups=GROUPS)
    np.testing.assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-6)


@pytest.mark.parametrize("has_folds", [False, True])
@pytest.mark.parametrize("weighs_scores", [None, False, True])
@sklearn.config_context(enable_metadata_routing=True)
def test_metadata_reaches_the_folds_and_scorer_of_ridge(has_folds, weighs_scores):
    options = {"cv": GroupKFold(3)} if has_folds else {}
    if weighs_scores is not None:
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        options["scoring"] = scorer.set_score_request(sample_weight=weighs_scores)
    ours, theirs = both("RidgeCV", options, **({"groups": GROUPS} if has_folds else {}))
    assert (ours.alpha_, ours.best_score_) == pytest.approx((theirs.alpha_, theirs.best_score_))


@pytest.mark.parametrize("cls", [linear_model.LassoCV, linear_model.RidgeCV])
def test_metadata_needs_routing(cls):
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cls(cv=GroupKFold(3)).fit(X, Y, groups=GROUPS)


@pytest.mark.parametrize(
    ("interface", "kind"),
    [("sparray", scipy.sparse.csr_array), ("spmatrix", scipy.sparse.csr_matrix)],
)
def test_sparse_coefficients_are_of_the_configured_kind(interface, kind):
    online = linear_model.SGDRegressor(random_state=0).fit(X, Y)
    before = online.predict(X)
    with sklearn.config_context(sparse_interface=interface):
        for coef in linear_model.Lasso(0.1).fit(X, Y).sparse_coef_, online.sparsify().coef_:
            assert (type(coef), coef.shape) == (kind, (1, 20))
    np.testing.assert_array_equal(online.predict(X), before)
