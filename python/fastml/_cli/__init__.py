"""The ``fastml`` command."""

import click

from fastml import __version__
from fastml._cli._audit import audit
from fastml._cli._run import run

__all__ = ["main"]


@click.group(commands=[audit, run], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Fast, exact classical machine learning, with attacks and defences built in.

    \b
    Examples:
      Check what an attacker can do to a model that fastml.save wrote:
      $ fastml audit model.fastml --train train.csv --test test.csv \\
            --label approved --effort quick

    \b
      Run an unchanged scikit-learn program on fastml's learners:
      $ fastml run train.py
    """  # noqa: D301 (Click reads the backspace as "do not wrap")
