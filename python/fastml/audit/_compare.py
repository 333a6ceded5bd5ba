"""What changed between two audits, beyond chance."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from fastml.audit._findings import LEFT_OUT, RUIN, SEVERITIES, Measure
from fastml.audit._intervals import Estimate

_Entry: TypeAlias = Mapping[str, Any]
_Kind: TypeAlias = Literal["worse", "better", "not comparable"]
# The test score has a plain 95% interval. This widens it to the level of the findings', 99.7%.
_SCORE_MARGIN = 1.5
_RAN = ("found", "not found")


@dataclass(frozen=True)
class Change:
    """A difference between two audits, from `AuditReport.compare`.

    Attributes
    ----------
    check : str
        A name that ``checks`` takes, such as "membership"; or "score" for the model's test score.
    title : str
        The finding's title, which also names a protected column.
    kind : {"worse", "better", "not comparable"}
        "not comparable" means that the audits did not measure the same thing, and that the
        severity did not rise.
    earlier_severity, severity : str
        The finding's severity then and now.
    summary : str
        The change in words.

    See Also
    --------
    AuditReport.compare : Returns a list of them.

    Examples
    --------
    A linear model is replaced by one that keeps its training rows.

    >>> from sklearn.datasets import load_breast_cancer
    >>> from fastml.audit import audit_model
    >>> from fastml.linear_model import LogisticRegression
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> rows = X[:400], y[:400], X[400:], y[400:]
    >>> earlier, later = (
    ...     audit_model(model.fit(*rows[:2]), *rows, checks="stored_rows", verbose=0)
    ...     for model in (LogisticRegression(), KNeighborsClassifier())
    ... )
    >>> change = later.compare(earlier)[0]
    >>> change.check, change.kind, change.earlier_severity, change.severity
    ('stored_rows', 'worse', 'none', 'high')
    """

    check: str
    title: str
    kind: _Kind
    earlier_severity: str
    severity: str
    summary: str


def findings_of(content: _Entry) -> list[dict[str, Any]]:
    """All findings of a report's dict, in the order of the checks."""
    findings = []
    for value in content.values():
        for entry in value if isinstance(value, list) else [value]:
            # Findings and their groups have a status. Only findings have a title.
            if isinstance(entry, dict) and "status" in entry:
                findings += [entry] if "title" in entry else []
                findings += findings_of(entry)
    return findings


def compare(earlier: _Entry, later: _Entry) -> list[Change]:
    """The changes, those for the worse first."""
    before, after = ({f["title"]: f for f in findings_of(each)} for each in (earlier, later))
    absent = {"status": "not applicable", "check": "attributes"}
    differ = [
        name
        for name, path in (
            ("threat models", ("threat", "stated")),
            ("efforts", ("settings", "effort")),
        )
        if earlier.get(path[0], {}).get(path[1]) != later.get(path[0], {}).get(path[1])
    ]
    note = f" The {' and the '.join(differ)} differ." if differ else ""
    changes = list(_score_changes(earlier["model"], later["model"]))
    for title in after | before:
        old, new = before.get(title, absent), after.get(title, absent)
        change = _finding_change(old, new)
        # A weaker attacker can hide a weaker model, or pass for a better one.
        is_bound = new.get("check") in ("evasion", "backdoor") and old["status"] in _RAN
        if is_bound and "threat models" in differ and (not change or change[0] == "better"):
            change = "not comparable", f"Its severity is now {new.get('severity')}."
        if change:
            then, now = (each.get("severity", "none") for each in (old, new))
            changes.append(
                Change(new.get("check", ""), title, change[0], then, now, change[1] + note)
            )
    return sorted(
        changes, key=lambda change: ("worse", "not comparable", "better").index(change.kind)
    )


def _finding_change(old: _Entry, new: _Entry) -> tuple[_Kind, str] | None:
    if new["status"] not in _RAN:
        if old["status"] in _RAN:
            state = "left out" if new.get("summary") == LEFT_OUT else repr(new["status"])
            return "not comparable", f"The check ran before, and is now {state}."
        return None
    rise = _rank(new) - _rank(old)
    if old["status"] not in _RAN:
        kind: _Kind = "worse" if rise > 0 else "not comparable"
        return kind, f"The check did not run before. Its severity is now {new.get('severity')}."
    if "severity" not in old or "severity" not in new:
        kind = "worse" if (old["status"], new["status"]) == _RAN[::-1] else "not comparable"
        return kind, f"One report has no intervals. It was {old['status']}, and is {new['status']}."
    shared = [name for name in new["estimates"] if name in old["estimates"]]
    if not shared:
        # Either a count, which has no interval, or figures in different terms.
        moved = f"The severity went from {old['severity']} to {new['severity']}."
        if old["estimates"] or new["estimates"]:
            return "worse" if rise > 0 else "not comparable", f"The measures differ. {moved}"
        return ("worse" if rise > 0 else "better", moved) if rise else None
    pairs = {name: [_estimate(each["estimates"][name]) for each in (old, new)] for name in shared}
    for name, (was, now) in pairs.items():
        is_ruin = rise > 0 and _is_ruin(new, was, now)
        if new["status"] == "found" and (now.is_clearly_above(was) or is_ruin):
            return (
                "worse",
                f"The figure for {name!r} rose from {was.figure:.3g} to {now.figure:.3g}.",
            )
    for name, (was, now) in pairs.items():
        if old["status"] == "found" and was.is_clearly_above(now):
            return (
                "better",
                f"The figure for {name!r} fell from {was.figure:.3g} to {now.figure:.3g}.",
            )
    return None


def _is_ruin(finding: _Entry, was: Estimate, now: Estimate) -> bool:
    """Harm that lies in a few ruined predictions has an interval that reaches down to zero."""
    most = max(was.interval[1], finding["thresholds"]["high"] or math.inf)
    return bool(now.figure == _estimate(finding).figure and now.figure > RUIN * most)


def _score_changes(old: _Entry, new: _Entry) -> Iterator[Change]:
    if old["measure"] != new["measure"] or not all("test_interval" in each for each in (old, new)):
        return
    measure = Measure(**new["measure"])
    was, now = (
        _estimate({"figure": each["test_score"], "interval": each["test_interval"]})
        for each in (old, new)
    )
    if now.is_clearly_above(was, _SCORE_MARGIN) or was.is_clearly_above(now, _SCORE_MARGIN):
        kind: _Kind = "better" if measure.gain(was.figure, now.figure) > 0 else "worse"
        shown = f"from {measure.show(was.figure)} to {measure.show(now.figure)}"
        yield Change(
            "score", "Test score", kind, "none", "none", f"Test {measure.name} went {shown}."
        )


def _rank(finding: _Entry) -> int:
    return SEVERITIES.index(finding.get("severity", "none"))


def _estimate(entry: _Entry) -> Estimate:
    """A report holds None for a number that is not finite."""
    low, high = entry["interval"]
    figure = math.inf if entry["figure"] is None else entry["figure"]
    return Estimate(figure, (-math.inf if low is None else low, math.inf if high is None else high))
