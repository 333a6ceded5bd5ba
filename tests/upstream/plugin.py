"""A pytest plugin that puts fastml's classes in the place of scikit-learn's.

A test that passes without running any of fastml's code counts as deselected. A failure must be
listed in `known_failures.toml`, and what is listed there must still fail.
"""

import importlib
import sys
from collections import Counter
from pathlib import Path

import pytest
from sklearn.utils import all_estimators

import fastml
from tests.upstream.families import FAMILIES, family_of
from tests.upstream.known_failures import KINDS, causes_listing

PACKAGES = ("cluster", "ensemble", "linear_model", "naive_bayes", "neighbors", "svm", "tree")
SOURCE = str(Path(fastml.__file__).parent)
RAN_OURS = pytest.StashKey[bool]()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # Importing all of scikit-learn first lets its other estimators keep the parts they are made of.
    all_estimators()
    with pytest.MonkeyPatch.context() as while_importing:
        for package in PACKAGES:
            ours = importlib.import_module(f"fastml.{package}")
            theirs = importlib.import_module(f"sklearn.{package}")
            for name in set(ours.__all__) & set(theirs.__all__):
                # Some tests import a class from the private module that defines it.
                home = sys.modules[getattr(theirs, name).__module__]
                if home is not theirs:
                    while_importing.setattr(home, name, getattr(ours, name))
                setattr(theirs, name, getattr(ours, name))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    def watch(frame, event, argument):
        if frame.f_code.co_filename.startswith(SOURCE):
            item.stash[RAN_OURS] = True
            sys.settrace(None)

    sys.settrace(watch)
    try:
        return (yield)
    finally:
        sys.settrace(None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when != "call" or report.skipped:
        return report
    causes = causes_listing(item.nodeid)
    if report.failed:
        error = call.excinfo.exconly() if call.excinfo else ""
        if cause := next((cause for cause in causes if cause.explains(error)), None):
            report.outcome, report.wasxfail, report.verdict = "skipped", cause.why, cause.kind
    elif RAN_OURS not in item.stash:
        report.verdict = "deselected"
    elif any(cause.is_certain for cause in causes):
        report.outcome, report.longrepr = "failed", "It passes: take it off known_failures.toml."
    else:
        report.verdict = "passed"
    return report


def pytest_report_teststatus(report):
    if getattr(report, "verdict", None) == "deselected":
        return "deselected", "", ""
    return None


def pytest_terminal_summary(terminalreporter):
    # Tests that scikit-learn skips or expects to fail have no verdict.
    counts = Counter(
        (family_of(report.nodeid), "new" if report.failed else getattr(report, "verdict", ""))
        for outcome in ("passed", "xfailed", "failed", "error")
        for report in terminalreporter.stats.get(outcome, ())
    )
    columns = ("passed", *KINDS, "new")
    rows = {family: [counts[family, column] for column in columns] for family in FAMILIES}
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    terminalreporter.section("tests that ran fastml's code")
    for name, cells in {"": columns, **rows}.items():
        if any(cells):
            terminalreporter.line(f"{name:12}" + "".join(f"{cell:>12}" for cell in cells))
