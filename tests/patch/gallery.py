"""Runs scikit-learn's example gallery with and without ``fastml run``.

``python -m tests.patch.gallery FOLDER [PATTERN]`` downloads the examples of the installed version
into FOLDER. It fails if one passes without fastml and not with it. Times are the examples' own,
without the imports, which all share.
"""

import importlib
import io
import multiprocessing
import os
import re
import resource
import runpy
import sys
import tarfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

import matplotlib as mpl
import sklearn

from fastml._cli import main

INDEX = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/scikit-learn/"
NEEDS_DOWNLOAD = re.compile(r"fetch_|urlretrieve|urlopen|scipy\.datasets|read_csv\(\s*\"http")
WORDS = "passed={} in {:.1f} s, {:.1f} s of CPU"
MOST_CPU_SECONDS = int(os.environ.get("GALLERY_CPU_SECONDS", 300))


def examples(folder):
    name = f"scikit_learn-{sklearn.__version__}"
    if not (folder / name).exists():
        page = urllib.request.urlopen(INDEX).read().decode()
        link = re.search(rf'href="([^"]*{re.escape(name)}\.tar\.gz)', page)[1]
        archive = urllib.request.urlopen(urllib.parse.urljoin(INDEX, link)).read()
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            wanted = [each for each in tar if each.name.startswith(f"{name}/examples/")]
            tar.extractall(folder, wanted, filter="data")
    found = sorted((folder / name).rglob("plot_*.py"))
    return [path for path in found if not NEEDS_DOWNLOAD.search(path.read_text())]


def child(path, log):
    os.chdir(path.parent)
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
    with log.open("w") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    if log.suffix == ".patched":
        main(["run", "--verbose", str(path)])
    sys.argv = [str(path)]
    runpy.run_path(str(path), run_name="__main__")


def child_without_idle_workers(path, log):
    """A process of ``multiprocessing`` would wait for joblib's workers to time out."""
    try:
        child(path, log)
    finally:
        for worker in multiprocessing.active_children():
            worker.terminate()


def outcome(path, suffix):
    """Whether it passed, its seconds, and its seconds of CPU. The output goes beside the file."""
    before, start = sum(os.times()[2:4]), time.perf_counter()
    process = multiprocessing.get_context("fork").Process(
        target=child_without_idle_workers, args=(path, path.with_suffix(suffix))
    )
    process.start()
    process.join()
    return process.exitcode == 0, time.perf_counter() - start, sum(os.times()[2:4]) - before


if __name__ == "__main__":
    folder, pattern = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])
    mpl.use("Agg")
    for module in ("matplotlib.pyplot", "pandas", "sklearn.datasets", "sklearn.inspection"):
        importlib.import_module(module)
    broken, totals = [], []
    for path in filter(lambda path: re.search(pattern, str(path)), examples(folder)):
        patched = outcome(path, ".patched")
        if patched[0] and "[fastml]" not in path.with_suffix(".patched").read_text():
            print(f"{path.stem}: passes, and uses no estimator that is patched", flush=True)
            continue
        plain = outcome(path, ".plain")
        print(
            f"{path.stem}: plain {WORDS.format(*plain)}; patched {WORDS.format(*patched)}",
            flush=True,
        )
        broken += [path.stem] * (plain[0] and not patched[0])
        totals += [(*plain[1:], *patched[1:])] * (plain[0] and patched[0])
    print(
        "Seconds and CPU, plain and then patched:", *map(round, map(sum, zip(*totals, strict=True)))
    )
    sys.exit(f"Broken: {broken}" if broken else 0)
