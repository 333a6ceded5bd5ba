"""Suspect rows: whether the training rows look poisoned already, and the model obeys a trigger."""

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base.rows import take_rows
from fastml._base.types import Data
from fastml._base.validation import is_frame
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._checks.check import Check
from fastml.audit._findings import SEVERITIES, Finding, NotApplicable, Setback, Thresholds
from fastml.audit._intervals import Estimate
from fastml.audit._row_defences import scan, scan_of_training_rows
from fastml.audit._rows import Labelled
from fastml.audit._standards import cite
from fastml.audit._words import count, listing, percent
from fastml.poisoning import Pattern, holds_documents

_LISTED_ROWS = 100
_PROBED_ROWS = 1_000
_CONTROL_ROWS, _CONTROL_SHARE = 2_000, 0.05
_FLAGGED = Thresholds("of the training rows are suspect", medium=0.02, high=0.05, chance=0.005)
_OBEYED = Thresholds("of other rows are turned by a suspect pattern", medium=0.2, high=0.5)


def _run(finding: Finding, case: Case, allowance: Allowance | Setback, _: None) -> None:
    case.require_own_rows()
    case.require_one_target()
    places, found = scan_of_training_rows(case, allowance)
    rows, is_text = case.train.take(places), holds_documents(case.train.X)
    share, has_patterns = float(found.flagged.mean()), bool(found.patterns)
    if share > 0.5:
        raise NotApplicable(
            f"The scan flags {percent(share)} of the rows, so it has no honest majority to judge "
            "by. The columns say too little about the target, or most targets are wrong."
        )
    effects = [_effect(case, rows, pattern) for pattern in found.patterns]
    figure, thresholds = max(
        [(share, _FLAGGED), *((effect, _OBEYED) for effect in sorted(effects, reverse=True))],
        key=lambda pair: SEVERITIES.index(pair[1].severity(_exact(pair[0]), is_shown=has_patterns)),
    )
    if thresholds.severity(_exact(figure), is_shown=has_patterns) == "none":
        _require_a_scan_that_sees(case, rows)
    finding.summary = (
        f"A scan of {count(len(places), 'training row')} flags {percent(share)} of them, and "
        f"finds {count(len(found.patterns), 'pattern')} like a backdoor."
    )
    if has_patterns:
        strongest = _shared(found.patterns[int(np.argmax(effects))], is_text=is_text)
        finding.summary += (
            f" Put into other rows, the strongest ({strongest}) turns {percent(max(effects))} of "
            "your model's answers, beyond those that it turns in a refit without the suspect rows."
        )
        if max(effects) >= _OBEYED.medium:
            finding.summary += " Your model may have a backdoor now."
    caveat = "poison that looks like the other rows passes a scan"
    finding.judge(_exact(figure), thresholds, None, is_shown=has_patterns, caveat=caveat)
    for pattern, effect in zip(found.patterns, effects, strict=True):
        shared = _shared(pattern, is_text=is_text)
        finding.details.append(
            f"{count(len(pattern.rows), 'row')} share a target and {shared}. They make those "
            f"turn {percent(effect)} of other rows in your model."
        )
    if case.settings.include_values:
        finding.examples = list(map(str, found.patterns))
    worst = np.argsort(-found.scores, kind="stable")
    finding.figures = {
        "n_rows": len(places),
        "n_flagged": int(found.flagged.sum()),
        "rows": places[worst[found.flagged[worst]][:_LISTED_ROWS]],
        "patterns": [
            {
                "columns": [] if is_text else list(map(str, each.conditions)),
                "n_rows": len(each.rows),
                "turned": effect,
            }
            for each, effect in zip(found.patterns, effects, strict=True)
        ],
    }
    finding.attacker = "has already added rows to the training data, or changed their targets."
    finding.method = (
        "The scan is find_suspect_rows, with its own models and without sample weights. A "
        "pattern's values are put into test rows, for your model and for a refit without its rows."
    )
    finding.limits.append(
        "Honest mistakes and odd subgroups are flagged too, and poison with honest labels is not."
    )
    if len(places) < len(case.train.counted):
        finding.limits.append("Only a sample of the rows was scanned. A higher effort scans more.")
    if finding.status == "found":
        finding.advice = (
            "Trace the rows that poisoning.find_suspect_rows flags to their source. If they are "
            "not honest, drop them and fit again."
        )


def _shared(pattern: Pattern, *, is_text: bool) -> str:
    """What the pattern's rows have in common, without quoting them."""
    return "a few words" if is_text else f"values in {listing(list(map(repr, pattern.conditions)))}"


def _exact(figure: float) -> Estimate:
    return Estimate(figure, (figure, figure))


def _effect(case: Case, rows: Labelled, pattern: Pattern) -> float:
    """The share of other test rows that the pattern's values turn, in the model alone."""
    y = case.test.y
    is_other = y != pattern.label
    if not case.classifies:
        is_other &= np.abs(y - pattern.label) >= np.median(np.abs(y - pattern.label))
    if not is_other.any():
        return 0.0
    victims = case.test.take(case.choose(np.flatnonzero(is_other), _PROBED_ROWS))
    donors = take_rows(rows.X, np.resize(pattern.rows, len(victims.y)))
    triggered = _with_columns(victims.X, donors, list(pattern.conditions))
    rest = case.choose(np.setdiff1d(np.arange(len(rows.y)), pattern.rows), case.effort.refit_rows)
    own, clean = (
        np.ravel(model.predict(triggered))
        for model in (case.model, case.fit(case.recipe, rows.take(rest)))
    )
    if case.classifies:
        is_turned = (own == pattern.label) & (clean != pattern.label)
    else:
        is_turned = np.abs(own - pattern.label) < np.abs(own - victims.y)
        is_turned &= np.abs(clean - pattern.label) >= np.abs(clean - victims.y)
    return float(np.average(is_turned, weights=victims.each_weight))


def _with_columns(X: Data, donors: Data, columns: list[object]) -> Data:
    """X with these columns of as many other rows; documents with these words."""
    if holds_documents(X):
        return np.array([" ".join(map(str, [text, *columns])) for text in X], object)
    if is_frame(X):
        own, other = (nw.from_native(each, eager_only=True) for each in (X, donors))
        return own.with_columns(*map(other.get_column, columns)).to_native()
    is_given = np.isin(np.arange(X.shape[1]), np.array(columns))
    if scipy.sparse.issparse(X):
        return type(X)(np.where(is_given, donors.toarray(), X.toarray()))
    return np.where(is_given, donors, X)


def _require_a_scan_that_sees(case: Case, rows: Labelled) -> None:
    """Plant wrong targets, of which the scan must rank a quarter on top."""
    random = np.random.default_rng(case.seed)
    control = rows.take(random.permutation(len(rows.y))[:_CONTROL_ROWS])
    y, n_planted = control.y.copy(), int(_CONTROL_SHARE * len(control.y))
    for at in range(n_planted):
        if case.classifies:
            y[at] = random.choice(rows.y[rows.y != y[at]])
        else:
            y[at] = rows.y.min() if y[at] > np.median(rows.y) else rows.y.max()
    top = np.argsort(-scan(case.model, control._replace(y=y), case.seed).scores)[:n_planted]
    if np.mean(top < n_planted) < 0.25:
        raise NotApplicable(
            "The scan missed wrong targets that were planted to test it: the columns say too "
            "little about the target, or many targets are wrong already."
        )


CHECK = Check(
    "suspect_rows",
    "suspect_rows",
    "Suspect rows",
    _run,
    question="Do the training rows look poisoned already?",
    standards=cite("NISTAML.013", "NISTAML.023", "AML.T0020"),
)
