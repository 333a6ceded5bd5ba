"""Runs the manual's snippets. ``python -m tests.manual [FILE ...]`` rewrites what they show.

A page's blocks run in order, in one folder. A block whose first line is a comment with a file's
name is written to that file. A `text` block straight after a snippet is what it prints, and a
picture after that is what it draws. A script of the gallery draws the picture of its own name.
"""

import contextlib
import io
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from click.testing import CliRunner
from PIL import Image

import fastml
from fastml._cli import main as command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GALLERY = sorted((ROOT / "examples/gallery").glob("*.py"))
_LINES = r"(?:(?!```).*\n)*"
SNIPPET = re.compile(
    rf"^```(?P<language>python|sh|toml)\n(?P<code>{_LINES})```\n"
    rf"(?:\n```text\n(?P<shown>{_LINES})```\n)?"
    r"(?:\n!\[[^]]*\]\((?P<picture>[^)]*)\))?",
    re.M,
)


def run_commands(code):
    """Run fastml's own commands. CI itself runs those of make."""
    exit_code = None
    for line in code.replace("\\\n", "").splitlines():
        line, is_redirected, _ = line.partition(" > ")
        program, *arguments = shlex.split(line)
        if program == "fastml":
            # `fastml run` changes both, and patches scikit-learn: it expects a process of its own.
            with mock.patch.multiple(sys, argv=[], path=[*sys.path]):
                result = CliRunner().invoke(command, arguments, catch_exceptions=False)
            fastml.unpatch_sklearn()
            exit_code = result.exit_code
            assert exit_code != 2, result.output
            print("" if is_redirected else result.output, end="")
        elif [program, *arguments] == ["echo", "$?"]:
            print(exit_code)


def run_page(page):
    """Run each snippet in the current folder, and yield it with what it printed."""
    names = {"__name__": "__main__"}
    for snippet in SNIPPET.finditer(page.read_text()):
        code = snippet["code"]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if file := re.match(r"# (\w+\.\w+)\n", code):
                Path(file[1]).write_text(code)
            elif snippet["language"] == "python":
                exec(compile(code, page, "exec"), names)
            elif snippet["language"] == "toml":
                raise ValueError(f"A TOML block of {page} does not name its file.")
            else:
                run_commands(code)
        yield snippet, printed.getvalue()
        plt.close("all")


def save_picture(path):
    """Save the open figure or else the top of audit.html, in few colours so that it is small."""
    if plt.get_fignums():
        plt.savefig(path, dpi=90, bbox_inches="tight")
    else:
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars"]
        options = ["--window-size=860,700", f"--screenshot={path.resolve()}"]
        page = Path("audit.html").resolve().as_uri()
        subprocess.run([*browser, *options, page], check=True, capture_output=True)
    picture = Image.open(path).convert("RGB")
    picture.quantize(32, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def refresh_page(page):
    outputs = []
    for snippet, printed in run_page(page):
        if snippet["shown"] is not None:
            outputs.append((*snippet.span("shown"), re.sub(r" +$", "", printed, flags=re.M)))
        if snippet["picture"]:
            save_picture(page.parent / snippet["picture"])
    text = page.read_text()
    for start, end, printed in reversed(outputs):
        text = text[:start] + printed + text[end:]
    page.write_text(text)


def refresh_script(script):
    runpy.run_path(str(script))
    save_picture(ROOT / "docs/images/gallery" / f"{script.stem}.png")
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams["figure.figsize"] = 6.4, 3.4
    for file in [Path(name).resolve() for name in sys.argv[1:]] or [*PAGES, *GALLERY]:
        print(file.relative_to(ROOT), flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            (refresh_page if file.suffix == ".md" else refresh_script)(file)
