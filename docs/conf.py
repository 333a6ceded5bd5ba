"""Sphinx's settings for the manual, which ``make docs`` builds."""

import inspect
import re
import sys

from sphinx.application import Sphinx

import fastml

project = html_title = "fastml"
release = fastml.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_click",
]
templates_path = exclude_patterns = ["_templates"]
myst_enable_extensions = ["deflist"]
myst_heading_anchors = 3
default_role = "py:obj"
# Two hyphens begin an option, and are no dash.
smartquotes_action = "qe"

# The docstrings give types better than our private aliases do.
autodoc_typehints = "none"
add_module_names = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path, html_css_files = ["_static"], ["tables.css"]
# Lines of 100 characters then fit without scrolling.
html_theme_options = {"light_css_variables": {"code-font-size": "0.72rem"}}
html_copy_source = html_show_copyright = html_show_sphinx = html_domain_indices = False


def is_ours(thing: object) -> bool:
    """Whether fastml defines it, and not scikit-learn or Python."""
    return (getattr(getattr(thing, "fget", thing), "__module__", "") or "").startswith("fastml")


def skip_member(app: Sphinx, what: str, name: str, member: object, skip: bool, _: object) -> bool:
    """Attributes are in the class's docstring, and scikit-learn documents its own methods."""
    is_code = inspect.isroutine(member) or inspect.isclass(member) or isinstance(member, property)
    return skip or not is_code or not is_ours(member) or name.endswith("_request")


def list_names(app: Sphinx, what: str, name: str, module: object, _: object, lines: list) -> None:
    """Open each module's page with a table of its names."""
    if what != "module":
        return
    names = sys.modules[name].__all__
    ours = [each for each in names if is_ours(getattr(module, each))]
    lines += ["", ".. autosummary::", "   :nosignatures:", "", *(f"   {each}" for each in ours), ""]
    if theirs := [f"``{each}``" for each in names if each not in ours]:
        lines += [f"These are scikit-learn's own, and documented there: {', '.join(theirs)}.", ""]


def escape_fitted_names(app: Sphinx, *arguments: object) -> None:
    """Keep a bare ``coef_`` in prose as it is; reStructuredText would take it for a link."""
    *_, lines = arguments
    for at, line in enumerate(lines):
        if "rubric:: Examples" in line:
            break
        lines[at] = re.sub(r"(`+.*?`+)|(?<=[a-z])_(?!\w)", lambda found: found[1] or r"\_", line)


def show_examples_as_code(app: Sphinx, context: object, lines: list[str]) -> None:
    """Set the lines that Click does not wrap as code, so that they can be pasted."""
    text = re.sub(
        r"(?:^\| .*\n?)+",
        lambda block: "\n.. code-block:: text\n\n" + re.sub(r"(?m)^\| ", "   ", block[0]),
        "\n".join(lines),
        flags=re.MULTILINE,
    )
    lines[:] = [*text.splitlines(), ""]


def setup(app: Sphinx) -> None:
    """Connect the hooks; those on docstrings must follow numpydoc's."""
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-docstring", escape_fitted_names, priority=800)
    app.connect("autodoc-process-docstring", list_names, priority=900)
    app.connect("sphinx-click-process-description", show_examples_as_code)
