import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.decomposition
import sklearn.linear_model
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

from fastml.decomposition import PCA
from fastml.ensemble import RandomForestClassifier
from fastml.evasion import fgsm, minimal_perturbation, pgd, shift_prediction
from fastml.linear_model import LogisticRegression, Ridge
from fastml.naive_bayes import CategoricalNB, MixedNB, MultinomialNB
from fastml.svm import SVC
from tests.evasion.models import NORMS, OnlyPredict, blobs, length, loans, table_pipeline

LIMITS = {"bounds": {"income": (0, 100), "children": (0, 4)}, "scale": {"income": 10, "town": 0.7}}


def costs(before, after):
    changed = (before != after) & before.notna()
    numbers = (after[["income", "children"]] - before[["income", "children"]]).abs().fillna(0)
    return np.column_stack([numbers / [10, 1], changed[["owner", "job", "town"]] / [1, 1, 0.7]])


def assert_valid(result, X, model, norm):
    pd.testing.assert_series_equal(result.X.dtypes, X.dtypes)
    pd.testing.assert_frame_equal(result.X.isna(), X.isna())
    assert result.X.children.between(0, 4).all()
    assert set(result.X.job.dropna()) <= {"clerk", "cook", "nurse", "pilot"}
    np.testing.assert_array_equal(result.success, model.predict(result.X) != model.predict(X))
    np.testing.assert_allclose(result.distance, length(costs(X, result.X).astype(float), norm))


def discrete_versions(X):
    """Every setting of the columns but the income, for each row."""
    settings = pd.DataFrame(
        itertools.product(
            range(5), [False, True], ["clerk", "cook", "nurse", "pilot"], ["Ayr", "Ely", "Rye"]
        ),
        columns=X.columns[1:],
    )
    before = X.iloc[np.repeat(np.arange(len(X)), len(settings))].reset_index(drop=True)
    after = pd.concat([settings] * len(X), ignore_index=True)
    after.insert(0, "income", before.income)
    return before, after.astype(X.dtypes).mask(before.isna())


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("last", [LogisticRegression, sklearn.linear_model.LogisticRegression])
def test_linear_pipeline_on_a_raw_frame_equals_brute_force(norm, last):
    X, y = loans()
    model, X = table_pipeline(last()).fit(X, y), X[:12]
    before, after = discrete_versions(X)
    scores = model.decision_function(after)
    needed = np.maximum(scores * np.sign(model.decision_function(before)), 0)
    slope = abs(model.decision_function(after.assign(income=after.income + 10)) - scores)
    spent = costs(before, after).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        spent[:, 0] = np.where(needed > 0, needed / slope, 0)
    expected = length(spent, norm).reshape(len(X), -1).min(axis=1)

    result = minimal_perturbation(model, X, norm=norm, **LIMITS)
    assert result.method == "linear"
    assert_valid(result, X, model, norm)
    np.testing.assert_allclose([result.distance, result.lower_bound], [expected] * 2, rtol=1e-8)
    for attack in (fgsm, pgd):
        budgeted = attack(model, X, eps=1.2, norm=norm, **LIMITS)
        assert_valid(budgeted, X, model, norm)
        np.testing.assert_array_equal(budgeted.success, expected <= 1.2)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    "model",
    [table_pipeline(SVC()), MixedNB(), RandomForestClassifier(10, random_state=0)],
    ids=["svc", "bayes", "forest"],
)
def test_other_models_on_a_raw_frame_come_near_brute_force(norm, model):
    X, y = loans()
    model, train, X = model.fit(X, y), X, X[:10]
    before, after = discrete_versions(X)
    distances = length(costs(before, after).astype(float), norm)
    distances[model.predict(before) == model.predict(after)] = np.inf
    expected = distances.reshape(len(X), -1).min(axis=1)
    options = {"mutable": X.columns[1:], "starts": train, "max_queries": 400, "random_state": 0}
    result = minimal_perturbation(model, X, norm=norm, **options, **LIMITS)
    np.testing.assert_array_equal(result.X.income, X.income)
    assert np.isclose(result.distance, expected).mean() >= 0.8
    found = np.isfinite(result.distance)
    np.testing.assert_array_equal(model.predict(result.X) != model.predict(X), found)
    np.testing.assert_allclose(
        result.distance[found], length(costs(X, result.X).astype(float), norm)[found]
    )


def test_polars_gives_what_pandas_gives():
    X, y = loans()
    X = X.astype({"town": str})
    polars = pl.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list"))
    columns = make_column_transformer(
        (preprocessing.OneHotEncoder(), ["town"]), (preprocessing.MinMaxScaler(), ["children"])
    )
    model = make_pipeline(columns, LogisticRegression()).fit(X, y)
    expected, result = (
        minimal_perturbation(model, rows, scale={"town": 9}) for rows in (X, polars)
    )
    assert result.X.schema == polars.schema
    assert result.X["town"].to_list() == expected.X.town.tolist() != X.town.tolist()
    np.testing.assert_array_equal(result.distance, expected.distance)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("as_array", [False, True])
def test_dummy_columns_act_as_the_text_they_stand_for(drop_first, as_array):
    X, y = loans()
    X = X[["children", "job", "town"]].fillna("cook")
    encoder = preprocessing.OneHotEncoder(drop="first" if drop_first else None)
    columns = make_column_transformer(("passthrough", ["children"]), (encoder, ["job", "town"]))
    by_text = make_pipeline(columns, LogisticRegression()).fit(X, y)
    dummies, options = pd.get_dummies(X, drop_first=drop_first), {}
    cut = 4 if drop_first else 5
    groups = [range(1, cut), range(cut, dummies.shape[1])]
    if as_array:
        dummies, options = dummies.to_numpy(float), {"one_hot": groups, "integer": [0]}
    result = minimal_perturbation(LogisticRegression().fit(dummies, y), dummies, norm=1, **options)
    np.testing.assert_array_equal(
        result.distance, minimal_perturbation(by_text, X, norm=1).distance
    )
    for group in groups:
        hot = np.asarray(result.X, float)[:, group]
        assert set(hot.ravel()) == {0, 1}
        assert set(hot.sum(axis=1)) == ({0, 1} if drop_first else {1})


@pytest.mark.parametrize("as_frame", [False, True])
def test_numbers_that_an_encoder_reads_are_categories(as_frame):
    X = np.tile([[10, 0], [20, 1], [70, 0], [20, 0]], (10, 1))
    X, y = pd.DataFrame(X, columns=["code", "flag"]) if as_frame else X, X[:, 0] == 70
    model = make_pipeline(preprocessing.OneHotEncoder(), LogisticRegression()).fit(X, y)
    result = minimal_perturbation(model, X[:2], norm=1)
    np.testing.assert_array_equal(result.X, [[70, 0], [70, 1]])
    np.testing.assert_array_equal(result.distance, 1)


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler(), PCA(3, whiten=True)],
        [preprocessing.RobustScaler(), "passthrough", sklearn.decomposition.PCA(2)],
        [make_pipeline(preprocessing.MaxAbsScaler(), SelectKBest(k=2))],
        [make_union(preprocessing.MinMaxScaler(), PCA(1))],
        [make_column_transformer((PCA(1), slice(0, 2)), ("drop", [2]), remainder="passthrough")],
    ],
)
def test_affine_steps_are_seen_through(steps):
    X, y = blobs(n_classes=2)
    X = X * [1, 1e3, 1e-2, 5] + [0, 1e4, 0, -3]
    search = GridSearchCV(make_pipeline(*steps, LogisticRegression()), {}, cv=2).fit(X, y)
    slopes = search.decision_function(X[0] + np.eye(4)) - search.decision_function(X[:1])
    expected = abs(search.decision_function(X)) / length(slopes * X.std(axis=0), 2)
    result = minimal_perturbation(search, X, norm=2, scale="std")
    assert result.method == "linear"
    np.testing.assert_allclose([result.distance, result.lower_bound], [expected] * 2, rtol=1e-7)


@pytest.mark.parametrize(
    "step", [preprocessing.PolynomialFeatures(), preprocessing.MinMaxScaler(clip=True)]
)
def test_other_steps_leave_only_predict(step):
    X, y = blobs()
    model, X = make_pipeline(step, LogisticRegression()).fit(X, y), X[:6]
    result = minimal_perturbation(model, X, random_state=0, max_queries=200)
    assert (result.method, result.lower_bound) == ("decision", None)
    assert result.success.all()
    with pytest.warns(UserWarning, match="predict alone"):
        budgeted = pgd(model, X, eps=result.distance.max(), random_state=0)
    assert budgeted.success.mean() > 0.8


def test_regression_pipeline_on_a_raw_frame():
    X, y = loans()
    model, X = table_pipeline(Ridge()).fit(X, y == "granted"), X[:8]
    before, after = discrete_versions(X)
    shifts = abs(model.predict(after) - model.predict(before))
    shifts[length(costs(before, after).astype(float), 1) > 2.5] = 0
    options = {"eps": 2.5, "norm": 1, "mutable": X.columns[1:], "random_state": 0, **LIMITS}
    expected = shifts.reshape(len(X), -1).max(axis=1)
    np.testing.assert_allclose(abs(shift_prediction(model, X, **options).shift), expected)
    blind = shift_prediction(OnlyPredict(model), X, max_queries=600, **options)
    assert abs(blind.shift).mean() > 0.9 * expected.mean()


def test_dates_and_unknown_categories_stay():
    X, y = loans()
    X = X.assign(day=pd.date_range("2020-01-01", periods=len(X)))
    model, X = RandomForestClassifier(5, random_state=0).fit(X, y), X[:6].assign(job="diver")
    result = minimal_perturbation(model, X, scale="std", max_queries=200, random_state=0)
    assert result.success.any()
    pd.testing.assert_frame_equal(result.X[["day", "job"]], X[["day", "job"]])
    with pytest.raises(ValueError, match="'day', but attacks leave dates"):
        minimal_perturbation(model, X, mutable=["day"])


def test_a_wide_frame_gives_what_its_array_gives():
    X, y = blobs(width=40)
    frame = pd.DataFrame(X, columns=[f"pixel_{at}" for at in range(40)])
    results = [
        minimal_perturbation(
            OnlyPredict(LogisticRegression().fit(rows, y)),
            rows[:4],
            max_queries=200,
            random_state=0,
        )
        for rows in (X, frame)
    ]
    np.testing.assert_array_equal(results[0].X, results[1].X)


@pytest.mark.parametrize("kind", [CategoricalNB, MultinomialNB])
def test_counts_and_codes_stay_what_the_model_accepts(kind):
    X, y = blobs()
    X = (5 * X).round()
    result = minimal_perturbation(kind().fit(X, y), X[:9], norm=1, max_queries=200, random_state=0)
    assert result.success.all()
    assert result.X.min() >= 0


def test_series_of_bounds_and_scales_are_matched_by_name():
    X, y = blobs()
    X = pd.DataFrame(X * [1, 2, 3, 4], columns=list("abcd"))
    model, mirrored = LogisticRegression().fit(X, y), X.iloc[:, ::-1]
    limits = {"bounds": (mirrored.min(), mirrored.max()), "scale": mirrored.std(ddof=0)}
    expected = fgsm(model, X, eps=1, bounds="data", scale="std")
    pd.testing.assert_frame_equal(fgsm(model, X, eps=1, **limits).X, expected.X)
