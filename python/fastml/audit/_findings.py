"""What a check gives back, and the outline of a check that defences are measured by."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from fastml._base.types import Data, FloatArray
from fastml.audit._words import number, percent

Status: TypeAlias = Literal["found", "not found", "not applicable", "failed"]
_Result = TypeVar("_Result")
# A 95% interval reaches this many standard errors to each side.
Z = 1.96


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

    def gain(self, before: float, after: float) -> float:
        return after - before if self.higher_is_better else before - after


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one model fared.

    Two outcomes are compared row by row if they have ``losses``, and otherwise by ``interval``.
    """

    value: float
    losses: FloatArray | None = None
    interval: tuple[float, float] | None = None
    curve: tuple[Data, Data] | None = None
    evidence: Any = None

    def is_clearly_below(self, other: "Outcome") -> bool:
        """Whether this loss is lower than the other by more than sampling explains."""
        if self.losses is None or other.losses is None:
            assert self.interval is not None
            assert other.interval is not None
            return self.interval[1] < other.interval[0]
        saved = other.losses - self.losses
        return bool(len(saved) > 1 and saved.mean() > Z * saved.std(ddof=1) / np.sqrt(len(saved)))


@dataclass(frozen=True)
class Chart:
    """The axes on which the curves of a check's outcomes are drawn."""

    x_label: str
    y_label: str
    x_is_share: bool
    y_is_share: bool
    marked_x: float
    log: bool = False


@dataclass
class Finding:
    """The result of one check. ``figures`` has the numbers behind its words."""

    title: str
    status: Status
    summary: str
    headline: str | None = None
    caption: str | None = None
    details: list[str] = field(default_factory=list)
    attacker: str | None = None
    method: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)
    chart: dict[str, Any] | None = None
    advice: str | None = None
    defences: dict[str, Any] | None = None


class Contest(Protocol):
    """An attack that the model and its defences all face, on equal terms."""

    title: ClassVar[str]
    # If not, the attack on the user's model is one on refits to the case's sample already.
    uses_fitted_model: ClassVar[bool]
    measure: Measure
    chart: Chart

    def against_model(self) -> tuple[Finding, Outcome]:
        """Attack the user's model."""

    def against_refit(self, model: Any) -> Outcome:
        """Attack a model that was fitted to the case's sample."""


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
        except NotApplicable as reason:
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
