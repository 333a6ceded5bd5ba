"""Runs scikit-learn's installed tests on fastml's classes.

`python -m tests.upstream [FAMILY or TEST FILE...] [pytest's options]`, with files named as in
`families.py`.
"""

import os
import sys
from pathlib import Path

import pytest
import sklearn

from tests.upstream.families import FAMILIES


def main(arguments):
    root = Path(sklearn.__file__).parent
    files, options = [], []
    for argument in arguments:
        if argument in FAMILIES:
            files += FAMILIES[argument]
        elif (root / argument.partition("::")[0]).suffix == ".py":
            files.append(argument)
        else:
            options.append(argument)
    files = files or [file for family in FAMILIES.values() for file in family]
    os.environ.setdefault("SKLEARN_RUN_FLOAT32_TESTS", "1")
    # scikit-learn's tests run under its own settings, and leave no cache in its folder.
    settings = ["-c", os.devnull, f"--rootdir={root}", "-p", "no:cacheprovider"]
    paths = [str(root / file) for file in files]
    return pytest.main([*settings, "-p", "tests.upstream.plugin", *options, *paths])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
