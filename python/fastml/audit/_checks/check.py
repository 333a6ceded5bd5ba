"""What the audit knows of a check."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastml.audit._allowance import Allowance
from fastml.audit._case import Case
from fastml.audit._findings import Finding, Setback
from fastml.audit._standards import Citation

# Fills in a finding. The allowance is a setback if the rows are no table; the subject is one of
# the check's ``subjects``.
Run = Callable[[Finding, Case, Allowance | Setback, Any], None]


@dataclass(frozen=True)
class Check:
    """One kind of attack.

    Attributes
    ----------
    name, group
        What ``checks=`` calls it. The finding is ``report[name]`` if the two are the same, and
        otherwise ``report[group][name]``.
    subjects
        For a check with a list of findings: gives each one's subject by its name. It is called
        before the long work, so it is the place to refuse a bad option.
    question
        What it asks, for a reader who knows nothing of such attacks.
    standards
        The nearest entries in NIST's and in MITRE's catalogue.
    """

    name: str
    group: str
    title: str
    run: Run
    subjects: Callable[[Case], dict[str, Any]] | None = None
    _: KW_ONLY
    question: str
    standards: tuple[Citation, ...]
