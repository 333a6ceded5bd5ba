"""Every public name and every command has an example, which gives what it shows."""

import doctest
import inspect
import pkgutil
import re
import shlex
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import make_blobs

import fastml.metrics.pairwise
from fastml._cli import main
from fastml.linear_model import LogisticRegression
from tests.catalogue import PACKAGES

# scikit-learn's own names, which some packages pass on, are documented and tested there.
PUBLIC = {
    f"{module.__name__}.{name}": thing
    for module in (fastml, fastml.metrics.pairwise, *PACKAGES)
    for name in module.__all__
    if (thing := getattr(module, name)).__module__.startswith("fastml")
}


@pytest.fixture(autouse=True)
def leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # `fastml run` changes these, as it expects a process of its own.
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    fastml.unpatch_sklearn()
    plt.close("all")


def section(thing, title):
    """From the name's own docstring: an inherited example would show another class."""
    pattern = rf"^{title}\n-+\n(.*?)(?=^[\w ]+\n-+\n|\Z)"
    found = re.search(pattern, inspect.cleandoc(thing.__doc__), re.M | re.S)
    return found[1] if found else ""


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_prints_what_it_shows(name):
    text = section(PUBLIC[name], "Examples")
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    assert any(example.want for example in test.examples), "No example shows any output."
    if ">>> import torch" in text:
        pytest.importorskip("torch")
    failures = []
    doctest.DocTestRunner(verbose=False).run(test, out=failures.append)
    assert not failures, "".join(failures)


def test_see_also_names_what_exists():
    for name, thing in PUBLIC.items():
        package = name.rpartition(".")[0]
        for entry in re.findall(r"^\S[^:\n]*", section(thing, "See Also"), re.M):
            for other in entry.strip().split(", "):
                is_full = other.startswith(("fastml.", "sklearn."))
                assert pkgutil.resolve_name(other if is_full else f"{package}.{other}")


def write_files_that_the_help_names():
    X, y = make_blobs(300, centers=[[-9, 0], [9, 0]], random_state=0)
    rows = pd.DataFrame(X, columns=["income", "debt"]).assign(approved=y)
    rows[:200].to_csv("train.csv", index=False)
    rows[200:].to_csv("test.csv", index=False)
    model = LogisticRegression().fit(rows[:200].drop(columns="approved"), y[:200])
    fastml.save(model, "model.fastml")
    Path("threat.toml").write_text('mutable = ["income"]\nbudget = 1\n')
    Path("train.py").write_text(
        "from sklearn.linear_model import Ridge\n"
        "print('slope', Ridge(2).fit([[-1], [1]], [-2, 2]).coef_.round(2))\n"
    )


@pytest.mark.parametrize("command", ["", *main.commands])
def test_each_help_has_examples_that_run(command):
    write_files_that_the_help_names()
    shown = CliRunner().invoke(main, [*command.split(), "--help"]).output
    examples = re.findall(r"^ +\$ fastml (.*)", shown.replace("\\\n", ""), re.M)
    assert examples
    for example in examples:
        arguments = shlex.split(example)
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert {"audit": "Passed.", "run": "slope [1.]"}[arguments[0]] in result.output
