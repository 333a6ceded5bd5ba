"""Refits with each library's own learner, and audits in Python and by the command."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastml
from fastml._cli import main
from fastml._convert import cautious_settings, stated_class_weight
from fastml._threat import ModelView
from fastml.audit import audit_model
from tests.audit.support import audit_fitted
from tests.convert.libraries.support import LIBRARIES, lightgbm, make, numbers, save, table

slow = pytest.mark.slow


def findings(report):
    privacy = report["privacy"]
    return report["evasion"], report["poisoning"], privacy["membership"]


def assert_complete(report):
    assert '"failed"' not in json.dumps(report)
    assert report["evasion"]["figures"]["search"] == "trees"
    assert report["poisoning"]["figures"]["clean_score"] == report["model"]["test_score"]
    assert all(finding["status"] in ("found", "not found") for finding in findings(report))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_refit_grows_the_rounds_that_early_stopping_chose(library):
    X, y = numbers()
    model = make(library, rounds=80, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])])
    assert len(list(fastml.convert(model).staged_predict(X))) < 70
    refit = ModelView(model).recipe().fit(X[:200], y[:200])
    assert type(refit) is type(model)
    np.testing.assert_allclose(refit.predict_proba(X), model.predict_proba(X), rtol=1e-6)


def test_a_refit_keeps_what_lightgbm_was_told_in_fit():
    X, y = table()
    X = X.assign(colour=X.colour.cat.codes, shop=X.shop.cat.codes)
    options = {"categorical_feature": ["colour"], "eval_set": [(X[200:], y[200:])]}
    model = make("lightgbm", rounds=80, learning_rate=0.9)
    model.fit(X[:200], y[:200], callbacks=[lightgbm.early_stopping(3)], **options)
    refit = ModelView(model).recipe().fit(X[:200], y[:200])
    np.testing.assert_allclose(refit.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("library", "settings"),
    [
        *((library, {}) for library in LIBRARIES),
        ("lightgbm", {"class_weight": {0: 1, 1: 5, 2: 1, 3: 2}}),
        ("catboost", {"class_weights": {0: 1, 1: 5, 2: 1, 3: 2}}),
        ("catboost", {"class_weights": [1, 5, 1, 2]}),
    ],
)
@pytest.mark.parametrize("absent", [[1], [3], [0, 2]])
def test_a_refit_on_rows_that_lack_classes(library, settings, absent):
    X, y = numbers(n_classes=4, missing=0)
    model, kept = make(library, rounds=20, **settings).fit(X, y), ~np.isin(y, absent)
    refit = ModelView(model).recipe().fit(X[kept], y[kept])
    likeliest = np.asarray(refit.classes_)[refit.predict_proba(X[kept]).argmax(axis=1)]
    np.testing.assert_equal(np.ravel(refit.predict(X[kept])), likeliest)
    assert np.mean(likeliest == y[kept]) > 0.7


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_cautious_setting_fits_the_noise_less(library):
    X, y = numbers(missing=0)
    y = np.random.default_rng(0).permutation(y)
    model = make(library, rounds=20, learning_rate=0.3).fit(X, y)
    defences, view = cautious_settings(model, len(y)), ModelView(model)
    assert len(defences) >= 3

    def likelihood(fitted):
        return np.log(fitted.predict_proba(X)[np.arange(len(y)), y]).mean()

    for settings in defences.values():
        cautious = view.recipe().estimator.set_params(**settings)
        assert likelihood(cautious.fit(X, y)) < likelihood(model)


@pytest.mark.parametrize(
    ("library", "settings", "expected"),
    [
        *((library, {}, None) for library in LIBRARIES),
        *((library, {"scale_pos_weight": 4}, {0: 1, 1: 4}) for library in LIBRARIES),
        ("lightgbm", {"is_unbalance": True}, "balanced"),
        ("catboost", {"auto_class_weights": "Balanced"}, "balanced"),
        ("catboost", {"class_weights": [2, 3]}, {0: 2, 1: 3}),
    ],
)
def test_a_defence_can_keep_the_weights_of_the_classes(library, settings, expected):
    assert stated_class_weight(make(library, rounds=1, **settings).fit(*numbers())) == expected


@slow
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("n_classes", "has_steps"), [(2, False), (3, False), (0, False), (2, True)]
)
def test_an_audit_completes_every_check(library, n_classes, has_steps):
    X, y = table(n_classes=n_classes, n_rows=400)
    model = make(library, "Classifier" if n_classes else "Regressor", frame=not has_steps)
    if has_steps:
        encoder = (OneHotEncoder(), ["colour", "shop"])
        model = make_pipeline(make_column_transformer(encoder, remainder="passthrough"), model)
    report = audit_fitted(model.fit(X[:-100], y[:-100]), X, y, protected=["shop"])
    assert_complete(report.to_dict())
    for check in ("evasion", "poisoning", "privacy"):
        if (advised := report.advised_model(check)) is not None:
            assert advised.fit(X[:-100], y[:-100]).score(X[-100:], y[-100:]) > 0.5


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_identifiers_among_the_categories_are_found(library):
    X, y = table()
    X["colour"] = ("customer " + X.index.astype(str)).astype("category")
    model = make(library, frame=True).fit(X[:-100], y[:-100])
    found = audit_fitted(model, X, y, checks="stored_rows").to_dict()["privacy"]["stored_rows"]
    assert found["figures"]["identifying_columns"] == ["colour"]


def assert_attacked_without_refits(report):
    evasion, poisoning, membership = findings(report)
    assert '"failed"' not in json.dumps(report)
    assert (evasion["status"], evasion["figures"]["search"]) == ("found", "trees")
    for finding in (poisoning, membership):
        assert finding["status"] == "not applicable"
        assert "settings that trained them" in json.dumps(finding)


@pytest.mark.parametrize("form", ["booster", "loaded wrapper"])
def test_without_the_settings_nothing_is_refitted(form, tmp_path):
    X, y = numbers()
    model = make("xgboost").fit(X[:-100], y[:-100])
    if form == "booster":
        model = model.get_booster()
    else:
        path, model = save(model, tmp_path), type(model)()
        model.load_model(path)
    assert_attacked_without_refits(audit_fitted(model, X, y).to_dict())


def test_the_audit_of_a_converted_model_names_its_library_and_why_no_defence_ran():
    # With this many rows, defences are compared with a refit on a sample.
    X, y = numbers(n_rows=6000)
    model = fastml.convert(make("xgboost").fit(X[:-100], y[:-100]))
    report = audit_fitted(model, X, y, checks="evasion")
    assert str(report).startswith("Audit of XGBoost classifier:")
    advice = report.to_dict()["evasion"]["advice"]
    assert advice.startswith("No defence could be tried. The model has its trees, but not")
    assert advice.count("not the settings") == 1


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("form", ["file", pytest.param("pickle", marks=slow)])
def test_the_command(library, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table(n_rows=400)
    colours = X.colour.astype(str).replace("blue", "bleu pâle")
    X["colour"] = colours.astype("category")
    X.assign(ok=y)[:-100].to_csv("train.csv", index=False)
    X.assign(ok=y)[-100:].to_csv("test.csv", index=False)
    path = save(model := make(library, frame=True).fit(X[:-100], y[:-100]), tmp_path)
    options = [
        "--train",
        "train.csv",
        "--test",
        "test.csv",
        "--label",
        "ok",
        "--effort",
        "quick",
        "--json",
        "out.json",
    ]
    if form == "pickle":
        path.write_bytes(pickle.dumps(model))
        options.append("--trust-pickle")
    result = CliRunner().invoke(main, ["audit", str(path), *options])
    assert result.exit_code in (0, 1), result.output
    report = json.loads((tmp_path / "out.json").read_text())
    (assert_complete if form == "pickle" else assert_attacked_without_refits)(report)
    expected = audit_fitted(model, X, y, checks="stored_rows").to_dict()["model"]["test_score"]
    assert report["model"]["test_score"] == expected


def test_catboost_is_refitted_to_an_array_with_categories():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([10, 20, 30], 200), rng.integers(0, 50, 200)])
    y = (X[:, 0] == 20) ^ (X[:, 1] > 40)
    model = make("catboost", cat_features=[0]).fit(X, y)
    refit = ModelView(model).recipe().fit(X, y)
    np.testing.assert_allclose(refit.predict_proba(X), model.predict_proba(X))
    report = audit_model(model, X[:150], y[:150], X[150:], y[150:], effort="quick", verbose=0)
    assert "FAILED" not in str(report)
    assert "as a frame" in report.to_dict()["evasion"]["summary"]
