"""Which findings stop a release."""

from dataclasses import dataclass
from typing import Any, Literal

from fastml._base.text import printable
from fastml.audit import AuditReport, Change

SEVERITIES = ("low", "medium", "high")
PASSED, FAILED, COULD_NOT_RUN = range(3)


@dataclass(frozen=True)
class Outcome:
    """What one finding means for the gate. The results are JUnit's."""

    check: str
    title: str
    result: Literal["passed", "failure", "error", "skipped"]
    reason: str
    summary: str
    is_inconclusive: bool = False

    def __str__(self) -> str:
        return printable(f"{self.title}: {self.reason}")


def judge(
    report: AuditReport,
    baseline: dict[str, Any] | None,
    fail_on: str | None,
    *,
    required: tuple[str, ...],
) -> tuple[list[Outcome], list[str]]:
    """An outcome for each finding, and each change since the baseline in words."""
    failing = SEVERITIES[SEVERITIES.index(fail_on or ("low" if baseline else "high")) :]
    content = report.to_dict()
    asked = content["settings"]["checks"]
    changes = (
        [c for c in report.compare(baseline) if c.check in (*asked, "score")] if baseline else []
    )
    by_title = {change.title: change for change in changes}
    outcomes = [
        _outcome(
            finding,
            failing,
            by_title.pop(finding["title"], None),
            has_baseline=bool(baseline),
            is_required=finding["check"] in required,
        )
        for finding in report._findings()
    ]
    # What is left was checked in the baseline alone, such as a column that is no longer protected.
    outcomes += [
        Outcome(change.check, change.title, "error", change.summary, "")
        for change in by_title.values()
        if change.check != "score"
    ]
    if all(outcome.result == "skipped" for outcome in outcomes):
        outcomes.append(Outcome("audit", "Audit", "error", "no check could run", ""))
    outcomes += [Outcome("audit", "Audit", "error", doubt, "") for doubt in content["doubts"]]
    remarks = [printable(f"{c.title}, {c.kind} since the baseline: {c.summary}") for c in changes]
    return outcomes, remarks


def _outcome(
    finding: dict[str, Any],
    failing: tuple[str, ...],
    change: Change | None,
    *,
    has_baseline: bool,
    is_required: bool,
) -> Outcome:
    status, severity = finding["status"], finding["severity"]
    result: Literal["passed", "failure", "error", "skipped"] = "passed"
    reason = f"severity {severity}"
    if status == "failed":
        result, reason = "error", "the check failed"
    elif status == "not applicable":
        # A check that was named, or that the baseline ran, must not drop out unnoticed.
        result = "error" if is_required or change else "skipped"
        reason = change.summary if change else status
    elif severity in failing and not has_baseline:
        result = "failure"
    elif severity in failing and change is not None and change.kind != "better":
        result, reason = "failure", f"{reason}, and {change.kind} since the baseline"
    is_inconclusive = result == "passed" and finding["is_inconclusive"]
    if is_inconclusive:
        worse = "high" if severity == "medium" else "medium or more"
        reason += f", but there are too few rows to rule out {worse}"
    summary = " ".join([finding["summary"], *finding["limits"]])
    return Outcome(finding["check"], finding["title"], result, reason, summary, is_inconclusive)


def exit_code(outcomes: list[Outcome]) -> int:
    """A check that could not run outranks a finding, since it may hide a worse one."""
    results = {outcome.result for outcome in outcomes}
    return COULD_NOT_RUN if "error" in results else FAILED if "failure" in results else PASSED
