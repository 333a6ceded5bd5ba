"""Trees that read few cells code only those, and are the trees that a full coding gives."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

from fastml._trees import TrainingSet, _growth
from fastml.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

FEW_ROWS = [
    RandomForestClassifier(5, max_samples=60, class_weight="balanced_subsample"),
    RandomForestRegressor(5, max_samples=60, min_samples_leaf=0.002),
    BaggingClassifier(n_estimators=4, max_samples=50, bootstrap=False),
]
FEW_COLUMNS = [
    DecisionTreeClassifier(max_depth=2, max_features=3),
    DecisionTreeClassifier(max_features=2),
    DecisionTreeClassifier(criterion="entropy", splitter="random", max_features=2),
    DecisionTreeRegressor(max_features=2, min_samples_leaf=2),
    RandomForestClassifier(4, max_depth=1, max_features=3),
    BaggingClassifier(n_estimators=3, max_features=4),
    GradientBoostingClassifier(n_estimators=3, max_depth=1, max_features=2),
]


def table(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 40))
    X[:, ::3], X[:, 1::3] = X[:, ::3] > 0, X[:, 1::3].round()
    y = (X.sum(axis=1) > 7).astype(int)
    if form == "missing":
        X[rng.random(X.shape) < rng.choice([0, 0.2, 0.9], 40)] = np.nan
    if form == "frame":
        return pd.DataFrame(X).astype(dict.fromkeys(range(1, 40, 3), "category")), y
    return scipy.sparse.csr_array(X) if form == "sparse" else X, y


@pytest.mark.parametrize(
    ("model", "form"),
    [
        *((model, form) for model in FEW_ROWS for form in ("array", "frame", "sparse")),
        *((model, form) for model in FEW_COLUMNS for form in ("array", "frame", "missing")),
    ],
)
def test_partial_coding_changes_no_prediction(monkeypatch, model, form):
    X, y = table(form)
    model = clone(model).set_params(random_state=0)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    with monkeypatch.context() as patch:
        patch.setattr(TrainingSet, "_all_coded", lambda _: pytest.fail("All cells were coded."))
        partly = getattr(model.fit(X, y), method)(X)
    monkeypatch.setattr(_growth, "_MAX_PARTLY_CODED", 0)
    np.testing.assert_array_equal(getattr(model.fit(X, y), method)(X), partly)
