"""``fastml audit``: from files to a report and an exit code."""

import contextlib
import importlib.util
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import click
import joblib

from fastml import ThreatModel, convert, load
from fastml._cli._files import Dialect
from fastml._cli._gate import COULD_NOT_RUN, SEVERITIES, exit_code, judge
from fastml._cli._junit import write_junit
from fastml._convert import UnknownFileError, as_estimator
from fastml.audit import AuditReport, audit_model

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_OUTPUTS = ("html", "json", "junit")
_INPUTS = ("model", "train", "test", "threat", "baseline")
_CHECKS = (
    "evasion",
    "poisoning",
    "backdoor",
    "suspect_rows",
    "privacy",
    "membership",
    "stored_rows",
    "attributes",
)
_INTERRUPTED = 130


@click.command()
@click.argument("model", type=_INPUT)
@click.option("--train", type=_INPUT, required=True, help="The rows that the model was fitted to.")
@click.option("--test", type=_INPUT, required=True, help="Rows that it has not seen.")
@click.option("--label", metavar="COLUMN", required=True, help="The column that it predicts.")
@click.option("--weight", metavar="COLUMN", help="The sample weights that it was fitted with.")
@click.option("--threat", type=_INPUT, help="A TOML file of what an attacker can change.")
@click.option("--protected", metavar="COLUMN", multiple=True, help="A column to keep secret.")
@click.option("--scoring", metavar="NAME", help="A scikit-learn scorer, such as f1 or roc_auc.")
@click.option(
    "--check", type=click.Choice(_CHECKS), multiple=True, help="Run only this check or group."
)
@click.option("--effort", type=click.Choice(["quick", "standard", "thorough"]), default="standard")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="By default 0.")
@click.option("--include-values", is_flag=True, help="Let the report quote labels and cells.")
@click.option("--html", type=_OUTPUT, help="Write the report as a page.")
@click.option("--json", type=_OUTPUT, help="Write the report as data.")
@click.option("--junit", type=_OUTPUT, help="Write each finding as a test case.")
@click.option("--baseline", type=_INPUT, help="An earlier --json: fail only on what got worse.")
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="The least severity that fails. By default high, or low with --baseline.",
)
@click.option("--trust-pickle", is_flag=True, help="MODEL may be a pickle, which can run any code.")
@click.option("--separator", default=",", help="Between the cells of a CSV file; 'tab' for a tab.")
@click.option("--decimal", type=click.Choice([".", ","]), default=".", help="Its decimal mark.")
@click.option("--encoding", default="utf-8-sig", help="Its encoding, if not UTF-8.")
@click.option("--skip-lines", type=click.IntRange(0), default=0, help="Lines above its header.")
@click.option("--missing", metavar="TEXT", multiple=True, help="Also means a missing cell, as '?'.")
def audit(**options: Any) -> None:
    """Check what an attacker can do to MODEL, and gate a release on it.

    MODEL is a file from fastml.save, a JSON or text file from XGBoost, LightGBM or CatBoost or,
    with --trust-pickle, a pickle or joblib file. The rows are CSV files, or Parquet files ending
    in .parquet. Options that name a column or check can repeat.

    \b
    Exit codes:
      0  passed
      1  a finding at the severity of --fail-on or above
      2  no verdict: the audit or a named check could not run, a check
         failed, or the rows are in doubt

    \b
    Examples:
      Write the report as a page, and as data to compare with later:
      $ fastml audit model.fastml --train train.csv --test test.csv \\
            --label approved --html audit.html --json last.json

    \b
      Hold back a release only if something has got worse since then:
      $ fastml audit model.fastml --train train.csv --test test.csv \\
            --label approved --baseline last.json

    \b
      Check only whether edited rows fool it, within a threat model:
      $ fastml audit model.fastml --train train.csv --test test.csv \\
            --label approved --check evasion --threat threat.toml
    """  # noqa: D301 (Click reads the backspace as "do not wrap")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            code = _run(options)
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except Exception as error:
        # Python's own exit code for an error is 1, which would read as a finding.
        is_ours = isinstance(error, ValueError | OSError | ImportError)
        _say(f"Error: {error}" if is_ours else f"Error: {type(error).__name__}: {error}")
        code = COULD_NOT_RUN
    raise SystemExit(code)


def _say(message: str) -> None:
    click.echo(message, err=True)


def _run(options: dict[str, Any]) -> int:
    _check_outputs(options)
    _require("cli", "pandas")
    if options["html"]:
        _require("report", "jinja2", "matplotlib")
    from fastml._cli._rows import read_rows

    threat = options["threat"] and ThreatModel.from_toml(options["threat"])
    baseline = options["baseline"] and _read_baseline(options["baseline"])
    model = _read_model(options["model"], trust_pickle=options["trust_pickle"])
    dialect = Dialect(**{name: options[name] for name in Dialect.__dataclass_fields__})
    paths = options["train"], options["test"]
    train, test = read_rows(model, paths, dialect, label=options["label"], weight=options["weight"])
    report = audit_model(
        model,
        train.X,
        train.y,
        test.X,
        test.y,
        threat=threat,
        scoring=options["scoring"],
        sample_weight=options["weight"] and (train.weights, test.weights),
        checks=options["check"] or None,
        protected=list(options["protected"]) or None,
        effort=options["effort"],
        include_values=options["include_values"],
        random_state=options["seed"],
        verbose=sys.stderr.isatty(),
    )
    outcomes, remarks = judge(report, baseline, options["fail_on"], required=options["check"])
    if options["json"]:
        options["json"].write_text(json.dumps(report.to_dict(), indent=1) + "\n")
    if options["html"]:
        report.to_html(options["html"])
    if options["junit"]:
        write_junit(outcomes, options["junit"])
    code = exit_code(outcomes)
    verdict = ("Passed.", "Failed.", "No verdict.")[code]
    reasons = [
        f"  {each}"
        for each in outcomes
        if each.result in ("failure", "error") or each.is_inconclusive
    ]
    click.echo("\n".join([str(report), "", *remarks, verdict, *reasons]))
    return code


def _require(extra: str, *modules: str) -> None:
    if absent := [name for name in modules if not importlib.util.find_spec(name)]:
        raise ImportError(f"This needs {' and '.join(absent)}. Install fastml's {extra!r} extra.")


def _check_outputs(options: dict[str, Any]) -> None:
    """Refuse now what would lose a file, or the audit's result after minutes of work."""
    taken = {options[name].resolve(): name for name in _INPUTS if options[name]}
    for name in filter(options.get, _OUTPUTS):
        path = options[name].resolve()
        if not path.parent.is_dir():
            raise ValueError(f"--{name} cannot be written: there is no folder {path.parent}.")
        if (other := taken.setdefault(path, name)) != name:
            raise ValueError(f"--{name} would overwrite the {other} file, {options[name]}.")


def _read_baseline(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        AuditReport(content).compare(content)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a report from --json. {error}") from None
    return content


def _read_model(path: Path, *, trust_pickle: bool) -> Any:
    try:
        return load(path)
    except ValueError as refusal:
        with contextlib.suppress(UnknownFileError):
            return convert(path)
        if not trust_pickle:
            raise ValueError(
                f"{refusal} If it is a pickle from someone you trust, add --trust-pickle."
            ) from None
        try:
            model = joblib.load(path)
        except Exception as error:
            raise ValueError(f"{refusal} Nor does it open as a pickle: {error!r}") from None
    model = as_estimator(model)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which has no predict method.")
    return model
