"""Every contender on every workload, each in a process of its own."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.datasets import DATA_DIR
from benchmarks.report import Result
from benchmarks.workloads import WORKLOADS

SCORE_TOLERANCE = 0.005


class ReplayClock:
    """Hands pytest-benchmark the times that another process measured."""

    __name__ = "perf_counter"
    now = 0.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


CLOCK = ReplayClock()
# fastml runs last, so that its score can be held against its peers'.
CASES = [(name, each) for name, row in WORKLOADS.items() for each in reversed(row.contenders)]


@pytest.mark.benchmark(timer=CLOCK)
@pytest.mark.parametrize(("name", "contender"), CASES)
def test_workload(benchmark, request, results, name, contender):
    if not DATA_DIR.is_dir():
        pytest.skip(f"no data sets in {DATA_DIR}; set FASTML_DATA to their folder")
    if contender.startswith("sklearnex") and not importlib.util.find_spec("sklearnex"):
        pytest.skip("scikit-learn-intelex exists only for x86")
    budget = f"--budget={request.config.getoption('budget')}"
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.measure", name, contender, budget],
        cwd=Path(__file__).parents[1],
        text=True,
    )
    measured = json.loads(output.splitlines()[-1])
    runs, score = measured["seconds"], measured["score"]

    benchmark.group = name
    benchmark.extra_info["score"] = score
    pending = iter(runs)
    benchmark.pedantic(lambda: CLOCK.advance(next(pending)), rounds=len(runs))
    results[name][contender] = Result(min(runs), score)

    if contender == "fastml" and "sklearn" in results[name]:
        assert score >= results[name]["sklearn"].score - SCORE_TOLERANCE
