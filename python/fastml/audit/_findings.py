"""What a check gives back, and how its figure becomes a severity."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from fastml._convert import CannotRefitError
from fastml.audit._intervals import Estimate
from fastml.audit._standards import Citation
from fastml.audit._words import number, percent, points

Status: TypeAlias = Literal["found", "not found", "not applicable", "failed"]
Severity: TypeAlias = Literal["none", "low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("none", "low", "medium", "high")
# The status of several checks is the first of these that any has.
STATUSES: tuple[Status, ...] = ("found", "failed", "not found", "not applicable")
# Harm of this many times the high threshold is ruin.
RUIN = 2
LEFT_OUT = "It was left out of checks."
STRONGER_ATTACK = "a stronger attack may succeed"
TOO_FEW_ROWS = "There are too few rows to rule out"
_Result = TypeVar("_Result")


class NotApplicable(Exception):
    """A check or a defence does not suit the model or the data. The message says why."""


@dataclass(frozen=True)
class Measure:
    """A quantity by which models are compared."""

    name: str
    is_share: bool
    higher_is_better: bool

    def show(self, value: float) -> str:
        return percent(value) if self.is_share else number(value)

    def gain(self, before: Any, after: Any) -> Any:
        return after - before if self.higher_is_better else before - after


@dataclass(frozen=True)
class Thresholds:
    """What a figure means. Harm is found above ``chance``, and is low below ``medium``."""

    name: str
    medium: float
    high: float
    chance: float = 0.0
    unit: Literal["share", "points", "count"] = "share"

    def show(self, figure: float) -> str:
        return {"share": percent, "points": points, "count": "{:,.0f}".format}[self.unit](figure)

    def severity(self, estimate: Estimate, *, is_shown: bool = False) -> Severity:
        """``is_shown`` says that the harm is certain, whatever the interval of its size."""
        if not (is_shown or estimate.interval[0] > self.chance):
            return "none"
        return self.severity_at(estimate.figure)

    def severity_at(self, figure: float) -> Severity:
        """That of harm which is known to be of this size."""
        return SEVERITIES[1 + (figure >= self.medium) + (figure >= self.high)]


@dataclass
class Finding:
    """The result of one check. docs/reference/audit.md describes each field."""

    title: str
    status: Status = "not found"
    summary: str = ""
    check: str = ""
    question: str = ""
    standards: tuple[Citation, ...] = ()
    severity: Severity = "none"
    is_inconclusive: bool = False
    figure: float | None = None
    interval: tuple[float, float] | None = None
    confidence: float | None = None
    thresholds: Thresholds | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)
    headline: str | None = None
    caption: str | None = None
    details: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    attacker: str | None = None
    method: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)
    chart: dict[str, Any] | None = None
    advice: str | None = None
    advised: str | None = None
    code: str | None = None
    defences: dict[str, Any] | None = None

    def judge(
        self,
        estimate: Estimate,
        thresholds: Thresholds,
        confidence: float | None,
        *,
        is_shown: bool = False,
        caveat: str = STRONGER_ATTACK,
    ) -> None:
        """Set the figure, the severity and the status, once the summary is written.

        A count has no confidence. ``caveat`` says why finding nothing proves nothing.
        """
        self.figure, self.interval = estimate.figure, estimate.interval
        self.thresholds, self.confidence = thresholds, confidence
        self.severity = thresholds.severity(estimate, is_shown=is_shown)
        self.status = "not found" if self.severity == "none" else "found"
        self.headline, self.caption = thresholds.show(estimate.figure), thresholds.name
        low, high = map(thresholds.show, estimate.interval)
        if confidence is not None:
            self.details.insert(
                0, f"The figure, {self.headline}, has the interval {low} to {high}."
            )
        if self.status == "not found":
            self.summary += f" That is no proof of safety: {caveat}."
        worst = thresholds.severity_at(estimate.interval[1])
        self.is_inconclusive = SEVERITIES.index(worst) > max(SEVERITIES.index(self.severity), 1)
        if self.is_inconclusive:
            self.limits.append(f"{TOO_FEW_ROWS} {worst} severity: the interval reaches {high}.")


@dataclass(frozen=True)
class Setback:
    """Why a step gave no result."""

    status: Status
    reason: str


@dataclass
class Guard:
    """Keeps one step's failure from costing the rest of the audit."""

    include_values: bool
    failures: list[str] = field(default_factory=list)

    def attempt(self, name: str, step: Callable[..., _Result], *given: Any) -> _Result | Setback:
        try:
            return step(*given)
        except (NotApplicable, CannotRefitError) as reason:
            return Setback("not applicable", str(reason))
        except Exception as error:  # The user's estimator may raise anything.
            kind = type(error).__name__
            self.failures.append(f"The audit could not finish {name!r}. {kind}: {error}")
            if self.include_values:
                return Setback("failed", f"It stopped with {kind}: {error}")
            return Setback(
                "failed",
                f"It stopped with {kind}. The message may quote data, so it came as a warning.",
            )
