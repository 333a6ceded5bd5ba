"""Filters, wrappers and embedded selection all find the columns that carry the signal."""

import numpy as np
import pytest

from fastml import feature_selection as fs
from fastml.ensemble import RandomForestRegressor
from fastml.linear_model import Lasso, Ridge

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 6))
y = 2 * X[:, 1] - 2 * X[:, 4] + 0.1 * rng.normal(size=300)


@pytest.mark.parametrize(
    "selector",
    [
        fs.SelectKBest(fs.f_regression, k=2),
        fs.SelectKBest(fs.mutual_info_regression, k=2),
        fs.SequentialFeatureSelector(Ridge(), n_features_to_select=2, direction="forward"),
        fs.SequentialFeatureSelector(Ridge(), n_features_to_select=2, direction="backward"),
        fs.RFE(Ridge(), n_features_to_select=2),
        fs.SelectFromModel(Lasso(0.1)),
        fs.SelectFromModel(RandomForestRegressor(20, random_state=0)),
    ],
    ids=["f", "information", "forward", "backward", "recursive", "lasso", "forest"],
)
def test_the_signal_is_selected(selector):
    assert selector.fit(X, y).get_support(indices=True).tolist() == [1, 4]
