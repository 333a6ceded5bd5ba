"""The manual's code prints what it shows, its links lead somewhere, and names are described."""

import importlib.util
import inspect
import re

import pytest

import fastml.metrics.pairwise
from tests.catalogue import PACKAGES
from tests.manual import PAGES, ROOT, SNIPPET, run_page

NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def name_of(page):
    return str(page.relative_to(ROOT))


def agree(shown, printed):
    """The words are the same, and the numbers but for what another CPU or library version moves."""
    shown, printed = (NUMBER.split(" ".join(text.split())) for text in (shown, printed))
    return shown[::2] == printed[::2] and all(
        float(ours) == pytest.approx(float(theirs), rel=0.03)
        for ours, theirs in zip(shown[1::2], printed[1::2], strict=True)
    )


def test_stale_output_is_noticed():
    assert agree("found:\n  86.4% of [1 2]", "found: 86.1% of [1  2]")
    assert not agree("found: 86.4%", "found: 76.4%")
    assert not agree("found: 86.4%", "not found: 86.4%")
    assert not agree("", "1")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=name_of
)
def test_snippets_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "import skl2onnx" in page.read_text():
        pytest.importorskip("skl2onnx", exc_type=ImportError)
    for snippet, printed in run_page(page):
        advice = f"It printed:\n{printed}\nIf that is right: make refresh-docs ARGS={name_of(page)}"
        assert agree(snippet["shown"] or "", printed), advice


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_escapes_the_tests(page):
    fences = re.findall(r"^ *```(.*)", SNIPPET.sub("", page.read_text()), re.M)
    assert all(kind.startswith("{") for kind in fences[::2])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_files_that_are_named_exist(page):
    text = page.read_text()
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    named = re.findall(r"(?:^|`)make ([\w-]+)(?=`| ARGS| +#)", text, re.M)
    assert set(named) <= set(targets)
    for module in re.findall(r"python -m ([\w.]+\w)", text):
        assert importlib.util.find_spec(module), module
    for path in re.findall(r"[` ]((?:cpp|examples|tests|benchmarks)/[\w/]+\.\w+)", text):
        assert (ROOT / path).exists(), path


def links(page):
    """The file and the heading of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text())
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


def test_every_page_and_picture_is_linked_to():
    linked = {file for page in PAGES for file, _ in links(page) if file != page}
    assert {*PAGES, *(ROOT / "docs").rglob("*.png")} - linked == {ROOT / "README.md"}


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
