"""The programs in ``examples/`` do their jobs. CI runs the demo by itself."""

import re
import runpy
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.manual import GALLERY, ROOT

EXAMPLES = ROOT / "examples"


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


def test_the_spam_filter_keeps_its_false_positive_rate(run, data_dir):
    printed = run(EXAMPLES / "spam_filter.py", data_dir / "sms_spam.tsv")
    held_out_fpr, held_out_tpr, test_fpr, test_tpr = map(float, re.findall(r"([\d.]+)%", printed))
    assert held_out_fpr <= 0.5
    # Two standard errors of a rate of 0.5% among 1,207 messages are 0.4%.
    assert test_fpr <= 0.9
    assert min(held_out_tpr, test_tpr) > 90


def trim(curves, **_):
    growth = {
        attack: dict(zip(curve.names, curve.errors[:, -1] / curve.errors[0, 0], strict=True))
        for attack, curve in curves.items()
    }
    for attack in ("random_flip", "statistical", "gradient"):
        assert growth[attack]["Ridge"] > 4
        assert max(growth[attack]["TRIM"], growth[attack]["RANSAC"]) < 1.2
    assert growth["random_flip"]["Huber"] < 1.5 < 4 < growth["gradient"]["Huber"]
    assert growth["defence_aware"]["TRIM"] > 1.3


def label_flips(curves, **_):
    plain, trimmed = curves["gradient"].errors
    assert plain[-1] > 2 * plain[0]
    assert trimmed[-1] < 1.2 * plain[0]


def backdoor(door, found, y, **_):
    assert door.success > 0.9
    assert door.harm < 0.02
    assert found.flagged[len(y) :].mean() > 0.9
    assert found.flagged[: len(y)].mean() < 0.01


def targeted_poison(tree, voters, chosen, X_all, y_all, **_):
    assert tree.fit(X_all, y_all).predict(chosen) == 1
    assert voters.predict(chosen) == 0


def adversarial_training(fooled, **_):
    assert fooled["adversarial training, pgd"] < 0.6 * fooled["plain, pgd"]


def robust_boosting(curves, **_):
    assert curves["robust"].certified_accuracy[2] > curves["ordinary"].accuracy[2] + 0.1
    for curve in curves.values():
        assert curve.certified_accuracy == pytest.approx(curve.accuracy, abs=0.01)


def shift_prediction(shifts, **_):
    assert shifts[1].shift.mean() > 2 * shifts[20].shift.mean() > 0


def append_words(model, spam, result, **_):
    assert set(model.predict(spam)) == {"spam"}
    assert set(model.predict(result.X)) == {"ham"}


def private_training(found, **_):
    assert found.pop("forest, not private") > 0.15
    assert max(found.values()) < 0.06


def attribute_inference(secret, **_):
    assert secret.with_output > secret.with_label + 0.1


def model_inversion(means, recovered, **_):
    likeness = np.corrcoef(recovered, means - np.mean(means, axis=0))[:10, 10:]
    assert likeness.argmax(axis=1).tolist() == list(range(10))


@pytest.mark.parametrize("script", GALLERY, ids=lambda script: script.stem)
def test_a_picture_shows_what_its_caption_says(script, monkeypatch):
    """Each script's variables go to the function of its name above."""
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    globals()[script.stem](**runpy.run_path(str(script)))
    assert f"images/gallery/{script.stem}.png" in (ROOT / "docs/start/gallery.md").read_text()
