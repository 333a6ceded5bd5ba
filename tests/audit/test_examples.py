import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_raw_csv_is_audited_saved_and_reloaded(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    age, job = rng.integers(18, 70, 200), rng.choice(["cook", "clerk", None], 200)
    table = pd.DataFrame({"age": age, "job": job, "loan": np.where(age > 40, "yes", "no")})
    monkeypatch.chdir(tmp_path)
    table.to_csv("loans.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["", "loans.csv", "--protected", "job", "--effort", "quick"])
    runpy.run_path(str(EXAMPLES / "audit_csv.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Evasion: FOUND" in printed
    assert "agrees on 50 of 50" in printed
    assert "Attribute inference: job" in Path("audit.html").read_text(encoding="utf-8")
