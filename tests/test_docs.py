"""The code in the manual runs, its links lead somewhere, and every public name is described."""

import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastml.metrics.pairwise
from tests.catalogue import PACKAGES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE = {page: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}


@pytest.mark.parametrize("page", [page for page in PAGES if CODE[page]], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import skl2onnx" in "".join(CODE[page]):
        pytest.importorskip("skl2onnx", exc_type=ImportError)
    exec(compile("\n".join(CODE[page]), page, "exec"), {"__name__": "__main__"})
    plt.close("all")


def links(page):
    """The file and the heading of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text())
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert {page.resolve() for page in pages} <= {file for file, _ in links(readme)}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("fastml")


@pytest.mark.parametrize(
    "module", [fastml, fastml.metrics.pairwise, *PACKAGES], ids=lambda module: module.__name__
)
def test_public_names_have_docstrings(module):
    """Ruff does not ask for them in private modules, where all these are defined."""
    missing = []
    for name in module.__all__:
        thing = getattr(module, name)
        # A dataclass without a docstring is given its signature as one.
        if not thing.__doc__ or thing.__doc__.startswith(f"{name}("):
            missing.append(name)
        if inspect.isclass(thing):
            missing += [
                f"{name}.{attribute}"
                for attribute, member in inspect.getmembers(thing)
                if not attribute.startswith("_")
                and (inspect.isfunction(member) or isinstance(member, property))
                and is_ours(getattr(member, "fget", member))
                and not inspect.getdoc(member)
            ]
    assert missing == []
