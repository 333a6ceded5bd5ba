"""``fastml run``: an unchanged scikit-learn program on fastml's learners."""

import runpy
import sys
from pathlib import Path

import click

from fastml import patch_sklearn


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--verbose", is_flag=True, help="List what ran where, and why.")
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(script: str, args: tuple[str, ...], *, verbose: bool) -> None:
    """Run the Python file SCRIPT, with fastml fitting scikit-learn's estimators.

    All that follows SCRIPT goes to it, and its exit code is the command's.

    \b
    Example:
      $ fastml run --verbose train.py --folds 5
    """  # noqa: D301 (Click reads the backspace as "do not wrap")
    patch_sklearn(verbose=verbose)
    sys.argv = [script, *args]
    sys.path.insert(0, str(Path(script).resolve().parent))
    runpy.run_path(script, run_name="__main__")
