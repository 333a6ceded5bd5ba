"""`fastml audit` gives the report that Python gives, or exit 2 with the cause."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastml
from fastml._cli import main
from fastml._cli._files import Dialect
from fastml._cli._rows import read_rows
from fastml.audit import audit_model
from fastml.audit._checks import CHECKS
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import LogisticRegression, Ridge
from fastml.naive_bayes import MultinomialNB
from fastml.neighbors import KNeighborsClassifier

FILES = "--train train.csv --test test.csv --label ok --effort quick"


def applicants(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(3, 1, n_rows),
            "age": rng.integers(20, 70, n_rows),
            # A CSV reader left to itself would make a missing cell of one, and a number of another.
            "region": rng.choice(["NA", "007", "Zürich"], n_rows),
        }
    )
    return X, np.where(X["income"] + rng.normal(0, 0.5, n_rows) > 3, "yes", "no").astype(object)


(X, y), (X_test, y_test) = applicants(200, 0), applicants(120, 1)
NUMBERS = ["income", "age"]


def pipeline():
    steps = (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), ["region"])
    return make_pipeline(make_column_transformer(*steps), LogisticRegression())


MODELS = {
    "forest": RandomForestClassifier(5, random_state=0).fit(X, y),
    "pipeline": pipeline().fit(X, y),
    "knn": KNeighborsClassifier().fit(X[NUMBERS], y),
    "linear": LogisticRegression().fit(X[NUMBERS], y),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(ok=y).to_csv("train.csv", index=False)
    X_test.assign(ok=y_test).to_csv("test.csv", index=False)


def run(model, options):
    fastml.save(MODELS[model], "model.fastml")
    return CliRunner().invoke(main, f"audit model.fastml {FILES} {options}")


def read(model, label="ok", weight=None, suffix="csv", **dialect):
    paths = Path(f"train.{suffix}"), Path(f"test.{suffix}")
    return read_rows(model, paths, Dialect(**dialect), label=label, weight=weight)


def rewrite(change, name="train.csv", encoding="utf-8"):
    lines = Path(name).read_text("utf-8").splitlines()
    Path(name).write_text("\n".join(change(lines)) + "\n", encoding)


def test_the_json_is_the_report_that_python_gives():
    result = run("forest", "--check evasion --json a.json --html a.html --seed 3 --fail-on low")
    options = {"checks": "evasion", "effort": "quick", "random_state": 3, "verbose": 0}
    expected = audit_model(MODELS["forest"], X, y, X_test, y_test, **options).to_dict()
    written = json.loads(Path("a.json").read_text())
    assert {**written, "record": None} == {**expected, "record": None}
    assert (expected["evasion"]["status"], result.exit_code) == ("found", 1)
    assert written["evasion"]["title"] in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(("model", "code"), [("knn", 1), ("linear", 0)])
def test_a_finding_fails_the_gate_and_its_junit_case(model, code):
    assert run(model, "--check stored_rows --junit a.xml").exit_code == code
    suite = ElementTree.parse("a.xml").find("testsuite")
    failed = [case.get("classname") for case in suite if case.find("failure") is not None]
    assert failed == ["fastml.audit.stored_rows"] * code
    assert (suite.get("failures"), suite.get("tests")) == (str(code), str(len(suite)))


def test_a_baseline_excuses_only_what_it_had():
    for model in ("knn", "linear"):
        run(model, f"--check stored_rows --json {model}.json")
    assert run("knn", "--check stored_rows --baseline knn.json").exit_code == 0
    assert run("linear", "--check stored_rows --baseline knn.json").exit_code == 0
    worse = run("knn", "--check stored_rows --baseline linear.json")
    assert worse.exit_code == 1
    assert "worse since the baseline" in worse.output


def test_a_check_that_drops_out_of_the_baseline_is_no_pass():
    run("linear", "--check attributes --check stored_rows --protected age --json a.json")
    assert run("linear", "--check attributes --check stored_rows --baseline a.json").exit_code == 2


def test_an_audit_in_which_nothing_ran_is_no_pass():
    assert run("linear", "--check attributes").exit_code == 2


def test_the_help_lists_every_check_and_group():
    listed = run("linear", "--help").output.partition("--check [")[2].partition("]")[0]
    assert set(listed.split("|")) == {name for each in CHECKS for name in (each.name, each.group)}


def test_a_check_that_was_named_must_run_but_not_all_of_a_group():
    result = run("linear", "--check attributes --check stored_rows")
    assert result.exit_code == 2
    assert "Attribute inference: not applicable" in result.output.partition("No verdict.")[2]
    assert run("linear", "--check privacy").exit_code == 0


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        (X_test.assign(ok=y_test), X.assign(ok=y), "not seem to have been fitted"),
        (X.assign(ok=y), X.assign(ok=y), "The test rows are the training rows"),
        (X.assign(ok=y), X_test.assign(ok=y_test)[y_test == "no"], "no row of class #1"),
        (X.assign(ok=y), X_test.assign(ok=np.where(y_test == "no", "yes", "no")), "a constant"),
    ],
)
def test_wrong_rows_are_no_pass(train, test, cause):
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    result = run("forest", "--check membership --check stored_rows")
    assert result.exit_code == 2
    assert cause in result.output.partition("No verdict.")[2] + result.stderr


def with_blank_regions(blank):
    """Those with no region are all granted."""
    regions = X["region"].astype(object).where(X["age"] < 55, blank)
    return X.assign(region=regions), np.where(X["age"] < 55, y, "yes")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("blank", "imputer"),
    [
        (None, None),
        (np.nan, None),
        (None, SimpleImputer(strategy="constant")),
        (None, SimpleImputer(missing_values=None, strategy="constant")),
        (np.nan, SimpleImputer(strategy="constant")),
        ("", SimpleImputer(missing_values="", strategy="constant")),
    ],
)
def test_blanks_are_those_that_the_model_was_fitted_to(blank, imputer, suffix):
    rows, labels = with_blank_regions(blank)
    rows = rows.replace({"region": {"NA": "north", "007": "south"}})
    encoder = make_pipeline(imputer, OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((encoder, ["region"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression()).fit(rows, labels)
    for name in ("train", "test"):
        getattr(rows.assign(ok=labels), f"to_{suffix}")(f"{name}.{suffix}", index=False)
    found = read(model, suffix=suffix)[1].X
    np.testing.assert_allclose(model.predict_proba(found), model.predict_proba(rows), rtol=1e-12)


def test_two_kinds_of_blank_cannot_be_read_from_a_file():
    rows, labels = with_blank_regions(None)
    rows.loc[:5, "region"] = np.nan
    rows.assign(ok=labels).to_csv("train.csv", index=False)
    with pytest.raises(ValueError, match="tells None from NaN in column 'region'"):
        read(pipeline().fit(rows, labels))


@pytest.mark.parametrize("model", ["forest", "pipeline"])
@pytest.mark.parametrize(
    ("threat", "code"),
    [
        ("levels = {region = ['007', 'Zürich']}", 1),
        ("levels = {region = ['007', 'elsewhere']}", 1),
        ("levels = {region = ['007', 'ZÜRICH']}", 2),
        ("rules = [\"income > -9 or region == 'Zürich'\"]", 1),
        ("rules = [\"income > -9 or region == 'Zurich'\"]", 2),
    ],
)
def test_a_misspelt_category_in_the_threat_is_no_verdict(model, threat, code):
    Path("threat.toml").write_text(threat, "utf-8")
    result = run(model, "--check evasion --threat threat.toml --fail-on low --json a.json")
    assert result.exit_code == code
    assert ("Did you mean 'Zürich'?" in result.stderr) == (code == 2)
    doubts = json.loads(Path("a.json").read_text())["doubts"]
    assert [("by mistake" in each, "Zürich" in each) for each in doubts] == [(True, False)] * (
        code - 1
    )


def test_a_pass_names_what_is_inconclusive():
    result = run("linear", "--check membership --junit a.xml")
    assert result.exit_code == 0
    assert "Membership inference: severity none, but" in result.output.partition("Passed.")[2]
    assert "too few rows" in ElementTree.parse("a.xml").find(".//testcase/system-out").text


def test_a_baseline_excuses_nothing_under_a_weaker_attacker():
    Path("threat.toml").write_text("mutable = ['income']")
    run("linear", "--check evasion --json a.json")
    result = run("linear", "--check evasion --baseline a.json --threat threat.toml")
    assert result.exit_code == 1
    assert "not comparable since the baseline" in result.output


def test_a_failed_check_is_exit_2(monkeypatch):
    def broken(self, X, y, sample_weight=None):
        raise RuntimeError("no refits today")

    monkeypatch.setattr(LogisticRegression, "fit", broken)
    result = run("linear", "--check membership --check stored_rows --junit a.xml")
    assert result.exit_code == 2
    assert "no refits today" in result.output
    assert "RuntimeError" in ElementTree.parse("a.xml").find(".//error").text


def test_a_pickle_runs_only_if_it_is_trusted():
    Path("model.pkl").write_bytes(pickle.dumps(MODELS["linear"]))
    command = f"audit model.pkl {FILES} --check stored_rows"
    refused = CliRunner().invoke(main, command)
    assert (refused.exit_code, "--trust-pickle" in refused.output) == (2, True)
    trusted = [sys.executable, "-m", "fastml", *command.split(), "--trust-pickle"]
    assert subprocess.run(trusted, capture_output=True, text=True).stdout.endswith("Passed.\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--json train.csv", "would overwrite the train file"),
        ("--html nowhere/a.html", "there is no folder"),
        ("--baseline test.csv", "not a report from --json"),
        ("--label age", "a column that the model reads"),
        ("--label approved", "no column 'approved'"),
        ("--check evasoin", "evasoin"),
    ],
)
def test_a_wrong_option_is_exit_2_with_its_cause(options, cause):
    result = run("forest", options)
    assert result.exit_code == 2
    assert cause in result.output


def with_semicolons(lines):
    return [line.replace(",", ";").replace(".", ",") for line in lines]


def reversed_columns(lines):
    return [",".join(reversed(line.split(","))) for line in lines]


SAME = {
    "plain": (lambda lines: lines, {}),
    "spaces": (lambda lines: [line.replace(",", " , ") for line in lines], {}),
    "trailing separators": (lambda lines: [line + "," for line in lines], {}),
    "trailing in rows only": (lambda lines: lines[:1] + [line + "," for line in lines[1:]], {}),
    "empty rows": (lambda lines: [*lines[:5], "", *lines[5:], ",,,", ""], {}),
    "byte-order mark": (lambda lines: ["\ufeff" + lines[0], *lines[1:]], {}),
    "decomposed accents": (lambda lines: [x.replace("ü", "u\u0308") for x in lines], {}),
    "other order": (reversed_columns, {}),
    "semicolons": (with_semicolons, {"separator": ";", "decimal": ","}),
    "title": (lambda lines: ["Applicants,,,", "", *lines], {"skip_lines": 2}),
}


@pytest.mark.parametrize("model", ["forest", "pipeline"])
@pytest.mark.parametrize("form", SAME)
def test_a_spreadsheets_file_gives_the_clean_rows(model, form):
    change, dialect = SAME[form]
    rewrite(change), rewrite(change, "test.csv")
    train, test = read(MODELS[model], **dialect)
    pd.testing.assert_frame_equal(train.X, X, check_exact=True)
    assert (train.y.tolist(), test.y.tolist()) == (y.tolist(), y_test.tolist())


def with_cell(row, column, text):
    def change(lines):
        cells = lines[row].split(",")
        cells[column] = text
        return [*lines[:row], ",".join(cells), *lines[row + 1 :]]

    return change


MISREAD = {
    "title": (lambda lines: ["Applicants", *lines], "--skip-lines"),
    "padded title": (lambda lines: ["Applicants,,,", *lines], "--skip-lines"),
    "sep line": (lambda lines: ["sep=,", *lines], "--skip-lines"),
    "semicolons": (with_semicolons, "--separator"),
    "units": (lambda lines: [lines[0], "kEUR,years,,", *lines[1:]], "row 2, column 'income'"),
    "formula": (with_cell(7, 1, "#DIV/0!"), "row 8, column 'age': '#DIV/0!' is not a number"),
    "decimal comma": (with_cell(3, 0, '"2,5"'), "'2,5' is not a number"),
    "other case": (with_cell(3, 2, "ZÜRICH"), "'ZÜRICH' is not among the model's levels"),
    "other class": (with_cell(3, 3, "Yes"), "'Yes' is not among the model's classes"),
    "no label": (with_cell(3, 3, ""), "row 4, column 'ok': '' is missing"),
    "short row": (lambda lines: [*lines, "2.5,30"], "row 202, has fewer cells"),
    "long row": (with_cell(9, 0, "2,5"), "cells than its header|4 fields in line 10"),
    "twice": (lambda lines: [f"{lines[0]},age", *(f"{x},1" for x in lines[1:])], "more than one"),
    "lost column": (
        lambda lines: [lines[0], *("," + x.partition(",")[2] for x in lines[1:])],
        "empty in|NaN",
    ),
    "lost text": (
        lambda lines: [lines[0], *(re.sub(",[^,]*,(yes|no)$", r",,\1", x) for x in lines[1:])],
        "'region' is empty in",
    ),
    "no rows": (lambda lines: lines[:1], "no rows"),
}


@pytest.mark.parametrize("model", ["forest", "pipeline"])
@pytest.mark.parametrize("form", MISREAD)
def test_a_misread_file_is_exit_2_with_its_cause(model, form):
    change, cause = MISREAD[form]
    rewrite(change)
    result = run(model, "")
    assert result.exit_code == 2
    assert re.search(cause, result.output)


def test_another_encoding_is_named_and_can_be_given():
    for name in ("train.csv", "test.csv"):
        rewrite(lambda lines: lines, name, "cp1252")
    assert "--encoding" in run("forest", "").output
    pd.testing.assert_frame_equal(read(MODELS["forest"], encoding="cp1252")[0].X, X)


def test_parquet_dates_and_weights():
    dated = X.assign(since=pd.to_datetime("2020-01-01") + pd.to_timedelta(X["age"], "D"))
    model = RandomForestClassifier(5, random_state=0).fit(dated, y)
    for name, table in (("train", dated.assign(ok=y, w=X["age"])), ("test", dated.assign(ok=y))):
        table.to_parquet(f"{name}.parquet"), table.to_csv(f"{name}.csv", index=False)
    for suffix in ("parquet", "csv"):
        train, test = read(model, weight="w", suffix=suffix)
        pd.testing.assert_frame_equal(train.X, dated, check_dtype=False)
        assert (train.weights.tolist(), test.weights) == (X["age"].tolist(), None)


def test_a_model_without_names_takes_the_columns_by_position():
    model = Ridge().fit(X[["income"]].to_numpy(), X["age"])
    with pytest.raises(ValueError, match="takes 1 columns, by position"):
        read(model, label="age")
    for name in ("train.csv", "test.csv"):
        X[NUMBERS].to_csv(name, index=False)
    np.testing.assert_array_equal(read(model, label="age")[0].X, X[["income"]])


def test_a_model_of_documents_takes_the_one_other_column():
    messages = ["win cash, now", "NA", "see you at 5", "123"]
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(messages, [1, 0, 0, 1])
    for name in ("train.csv", "test.csv"):
        pd.DataFrame({"ok": [1, 0, 0, 1], "text": messages}).to_csv(name, index=False)
    train, _ = read(model)
    assert (train.X.tolist(), train.y.tolist()) == (messages, [1, 0, 0, 1])
