"""The programs in ``examples/`` do their jobs on real files. CI runs the demo by itself."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastml

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a program in an empty folder, and give what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments):
        monkeypatch.setattr(sys, "argv", [str(program), *map(str, arguments)])
        runpy.run_path(str(program), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_a_grid_search_scores_as_it_did_before_its_imports_changed(run, data_dir, tmp_path):
    moved, original = EXAMPLES / "grid_search.py", tmp_path / "original.py"
    original.write_text(moved.read_text().replace("from fastml.", "from sklearn."))
    ours, theirs = (
        re.findall(r"^(0\.\d+)  (.*)", run(program, data_dir / "csv/titanic.csv"), re.M)
        for program in (moved, original)
    )
    assert len(ours) == 8
    for (score, model), (expected, same_model) in zip(ours, theirs, strict=True):
        assert model == same_model
        # Forests draw other rows, and equally distant neighbours come in another order.
        tolerance = 0.001 if model.startswith(("Logistic", "SVC")) else 0.015
        assert float(score) == pytest.approx(float(expected), abs=tolerance), model


def test_a_price_model_is_defended(run, data_dir):
    printed = run(EXAMPLES / "defend_prices.py", data_dir / "diamonds.csv.gz")
    rows = re.findall(r"^(\w+) +([\d.]+)% +([\d.]+)% +(\d+) of +(\d+) +(\d+) of", printed, re.M)
    results = {attack: list(map(float, figures)) for attack, *figures in rows}
    clean_error = results["none"][0]
    assert clean_error < 12
    assert results["none"][1] < 1.02 * clean_error
    for attack in ("random_flip", "gradient"):
        ridge_error, trim_error, caught, planted, honest_lost = results[attack]
        assert ridge_error > 2 * clean_error
        assert trim_error < 1.02 * clean_error
        assert caught >= 0.98 * planted > 0
        assert honest_lost < 30
    assert clean_error < results["defence_aware"][1] < 1.5 * clean_error


def test_a_raw_csv_is_audited_saved_and_reloaded(run, data_dir):
    passengers = Path("passengers.csv")
    passengers.write_bytes(
        b"".join((data_dir / "csv/titanic.csv").read_bytes().splitlines(keepends=True)[:301])
    )
    options = "--target Survived --drop Ticket --mutable Fare Pclass --protected Sex --effort quick"
    printed = run(EXAMPLES / "audit_csv.py", passengers, *options.split())
    assert "Evasion: FOUND" in printed
    assert "Stored rows: FOUND\n  The model lists every value of Name that" in printed
    assert "FAILED" not in printed
    assert "agrees on 75 of 75" in printed
    page = Path("audit.html").read_text(encoding="utf-8")
    assert "Attribute inference: Sex" in page

    X = pd.read_csv(passengers).drop(columns="Ticket")
    assert [name for name in X["Name"].str.partition(",")[0] + ", M" if name in page] == []
    y = X.pop("Survived")
    assert np.mean(fastml.load("model.fastml").predict(X) == y) > 0.9


def test_a_csv_with_another_separator_is_refused_with_the_remedy(run, capsys):
    Path("wine.csv").write_text("acidity;quality\n7.4;5\n7.8;6\n")
    with pytest.raises(SystemExit):
        run(EXAMPLES / "audit_csv.py", "wine.csv")
    assert "only one column; set --separator" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        run(EXAMPLES / "audit_csv.py", "wine.csv", "--separator", ";", "--target", "price")
    assert "the file has ['acidity', 'quality']" in capsys.readouterr().err


def test_the_spam_filter_keeps_its_false_positive_rate(run, data_dir):
    printed = run(EXAMPLES / "spam_filter.py", data_dir / "sms_spam.tsv")
    held_out_fpr, held_out_tpr, test_fpr, test_tpr = map(float, re.findall(r"([\d.]+)%", printed))
    assert held_out_fpr <= 0.5
    # Two standard errors of a rate of 0.5% among 1,207 messages are 0.4%.
    assert test_fpr <= 0.9
    assert min(held_out_tpr, test_tpr) > 90
