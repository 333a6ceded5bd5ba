import re
import runpy
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "spam_filter.py"


def test_the_example_keeps_its_false_positive_rate(data_dir, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(data_dir / "sms_spam.tsv")])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    rates = re.findall(r"([\d.]+)%", capsys.readouterr().out)
    held_out_fpr, held_out_tpr, test_fpr, test_tpr = map(float, rates)
    assert held_out_fpr <= 0.5
    # Two standard errors of a rate of 0.5% among 1,207 messages are 0.4%.
    assert test_fpr <= 0.9
    assert min(held_out_tpr, test_tpr) > 90
