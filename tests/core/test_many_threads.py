"""Crews, which few cores would never form, and the rehearsal that counts their work."""

import os
import subprocess
import sys

import numpy as np
import pytest

from fastml._base.runtime import thread_limit
from fastml._core import runtime
from fastml.ensemble import RandomForestClassifier

SAME_BITS = """
import numpy as np
from fastml._base.runtime import thread_limit
from fastml._core import runtime
from fastml.ensemble import *
from fastml.svm import SVC

assert runtime.max_threads() == 7
rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 8))
y = np.digitize(X[:, :3].sum(axis=1) + rng.normal(size=len(X)), [-1, 1])
for model, rows, target in [
    (RandomForestClassifier(2, max_features=5), 20_000, y > 0),
    (RandomForestClassifier(3, max_depth=8), 20_000, y),
    (RandomForestRegressor(2, max_depth=8), 20_000, y),
    (HistGradientBoostingClassifier(max_iter=2), 20_000, y > 0),
    (SVC(), 2500, y),
]:
    model.set_params(random_state=0)
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    answers = []
    for threads in (1, 7):
        with thread_limit(threads):
            answers.append(getattr(model.fit(X[:rows], target[:rows]), method)(X[:2000]))
    np.testing.assert_array_equal(*answers)
"""


@pytest.mark.slow
def test_threads_that_outnumber_trees_or_pairs_change_no_bit():
    environment = os.environ | {"OMP_NUM_THREADS": "7"}
    subprocess.run([sys.executable, "-c", SAME_BITS], env=environment, check=True, timeout=600)


def test_a_rehearsal_gives_the_same_model_and_counts_its_loops():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 6)), rng.integers(2, size=3000)
    model = RandomForestClassifier(4, random_state=0)
    expected, times = model.fit(X, y).predict_proba(X), {}
    for limit in (1, 16):
        runtime.begin_rehearsal(16)
        try:
            with thread_limit(limit):
                assert runtime.max_threads() == limit
                model.fit(X, y)
        finally:
            times[limit] = runtime.end_rehearsal()
        np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert times[1]["loops"] == 0
    assert times[1]["span"] == times[1]["serial"] == times[1]["total"]
    # Each tree's subtrees are a loop within the loop over trees.
    assert times[16]["loops"] >= 5
    assert times[16]["total"] / 16 <= times[16]["span"] < times[16]["total"]
    with pytest.raises(ValueError, match="No rehearsal"):
        runtime.end_rehearsal()
