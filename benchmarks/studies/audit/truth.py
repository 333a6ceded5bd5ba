"""How often the audit is right about models whose weakness or safety is known.

Usage: python -m benchmarks.studies.audit.truth [FIRST_SEED [N_SEEDS [PART_OF_A_NAME ...]]]
"""

import sys
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.studies.audit.cases import CASES, Case
from fastml.audit import audit_model

# The audit was developed on seeds below 100.
SEEDS = range(100, 110)
_RAN = ("found", "not found")


def finding_of(case: Case, seed: int) -> dict[str, Any]:
    """The seed draws the rows, the model and the audit's own samples."""
    arguments = case.build(np.random.default_rng([seed, zlib.crc32(case.name.encode())]))
    # Defences take most of the time, and are tried only after the finding is made.
    with mock.patch("fastml.audit._trials.Trials.run"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*searches with predict alone|Refits are unlike")
        # Two safe cases are safe because the model never saw the rows.
        warnings.filterwarnings("ignore", "The model does not seem to have been fitted")
        content = audit_model(
            **arguments, checks=case.check, random_state=seed, verbose=0
        ).to_dict()
    found = (content | content["privacy"])[case.check]
    return found[0] if isinstance(found, list) else found


def verdict_of(finding: dict[str, Any]) -> str:
    """The severity, or else why there is none. A check that did not run is never right."""
    return finding["severity" if finding["status"] in _RAN else "status"]


@dataclass
class Tally:
    """Counts of audits, but for the last two, which count cases."""

    weak: int = 0
    missed: int = 0
    misrated: int = 0
    safe: int = 0
    false_alarms: int = 0
    agreeing: int = 0
    cases: int = 0
    steady_cases: int = 0

    def add(self, case: Case, verdicts: list[str]) -> None:
        wrong = [verdict for verdict in verdicts if verdict not in case.severities]
        if case.is_safe:
            self.safe += len(verdicts)
            self.false_alarms += len(wrong)
        else:
            misrated = sum(verdict in ("low", "medium", "high") for verdict in wrong)
            self.weak += len(verdicts)
            self.misrated += misrated
            self.missed += len(wrong) - misrated
        agreeing = max(Counter(verdicts).values())
        self.agreeing += agreeing
        self.cases += 1
        self.steady_cases += 10 * agreeing >= 9 * len(verdicts)


def study(cases: Iterable[Case], seeds: range) -> Tally:
    tally = Tally()
    for case in cases:
        start = time.process_time()
        findings = [finding_of(case, seed) for seed in seeds]
        tally.add(case, verdicts := list(map(verdict_of, findings)))
        figures = [each["figure"] for each in findings if each["figure"] is not None] or [np.nan]
        print(
            f"{case.check:13}{case.name:42}{'/'.join(case.severities):8}"
            f"{min(figures):8.3f} to {max(figures):<9.3f}{time.process_time() - start:5.1f} s  "
            + ", ".join(f"{n} {verdict}" for verdict, n in Counter(verdicts).most_common()),
            flush=True,
        )
    return tally


def main() -> None:
    first, n_seeds = map(int, [*sys.argv[1:3], *(SEEDS.start, len(SEEDS))[len(sys.argv) - 1 :]])
    parts = sys.argv[3:] or [""]
    cases = [case for case in CASES if any(part in f"{case.check} {case.name}" for part in parts)]
    tally = study(cases, range(first, first + n_seeds))
    print(
        f"\nWeak models: {tally.missed} of {tally.weak} missed, {tally.misrated} rated wrongly.\n"
        f"Safe models: {tally.false_alarms} false alarms in {tally.safe}.\n"
        f"{tally.agreeing} of {tally.weak + tally.safe} audits have their case's usual severity; "
        f"{tally.steady_cases} of {tally.cases} cases agree nine times in ten."
    )


if __name__ == "__main__":
    main()
