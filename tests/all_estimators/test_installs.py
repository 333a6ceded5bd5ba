"""Fresh interpreters: in an install that cannot be written to, and beside PyTorch."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml
from fastml import _core
from tests.support import HANG_SECONDS

pytestmark = pytest.mark.slow

READ_ONLY = """
import numba, numpy as np, pytest
from fastml.evasion import shift_prediction
from fastml.evasion._searches import _knapsack
from fastml.linear_model import LinearRegression

with pytest.raises(RuntimeError, match="cannot cache"):
    numba.njit(_knapsack.solve, cache=True)
model = LinearRegression().fit([[0, 0], [1, 0], [0, 1]], [0, 3, 4])
result = shift_prediction(model, [[1.0, 1.0]], eps=0.5, norm=2, direction="up")
np.testing.assert_allclose(result.X, [[1.3, 1.4]])
assert _knapsack._solve_rows.signatures
"""

BESIDE_TORCH = """
import {first}, {second}
import numpy as np, pytest
from fastml._base.runtime import thread_limit
from tests import catalogue
from tests.support import in_forked_child

def results():
    names = ["KMeans", "RandomForestClassifier", "KNeighborsRegressor", "MLPRegressor", "Ridge"]
    rows = {{name: catalogue.rows_for(name, 20_000) for name in names}}
    return [catalogue.answers(catalogue.fit(n, *rows[n]), rows[n][0]) for n in names]

def multiply():
    assert (torch.ones(500, 500) @ torch.ones(500, 500)).sum() == pytest.approx(500**3)

with thread_limit(1):
    expected = results()
multiply()
np.testing.assert_equal(in_forked_child(results), expected)
np.testing.assert_equal(results(), expected)
multiply()
"""


def run(code, *flags, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    command = [sys.executable, *flags, "-c", code]
    subprocess.run(command, env=environment, check=True, timeout=HANG_SECONDS)


def test_numba_needs_no_writable_folder(tmp_path):
    package = tmp_path / "fastml"
    shutil.copytree(Path(fastml.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    shutil.copy(_core.__file__, package)
    # Root ignores permissions, but nobody can make a folder where a file is.
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    nowhere = str(package / "__pycache__")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    # Without the site module, an editable install cannot redirect the import.
    run(READ_ONLY, "-S", PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]), **homes)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize(("first", "second"), [("torch", "fastml"), ("fastml", "torch")])
def test_pytorch_in_the_same_process(first, second):
    run(BESIDE_TORCH.format(first=first, second=second))
