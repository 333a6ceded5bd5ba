"""Prints each workload's lead and scores after a run."""

from collections import defaultdict

import pytest

from benchmarks.measure import DEFAULT_BUDGET
from benchmarks.report import Results, table

_RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser):
    parser.addoption(
        "--budget",
        type=float,
        default=DEFAULT_BUDGET,
        help="seconds after which a contender's runs are not repeated",
    )


def pytest_configure(config):
    config.stash[_RESULTS] = defaultdict(dict)


@pytest.fixture
def results(request):
    return request.config.stash[_RESULTS]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash[_RESULTS]:
        terminalreporter.section("leads: the fastest peer's time over fastml's")
        terminalreporter.line(table(results))
