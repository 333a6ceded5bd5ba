"""The audit on models that are built to be weak or safe."""

import pytest

from benchmarks.studies.audit.cases import CASES
from benchmarks.studies.audit.truth import SEEDS, Tally, finding_of, study, verdict_of

pytestmark = pytest.mark.usefixtures("data_dir")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_one_seed_gives_the_known_answer(case):
    assert verdict_of(finding_of(case, seed=0)) in case.severities


@pytest.mark.slow
def test_ten_seeds_miss_nothing_and_seldom_cry_wolf_or_disagree():
    tally = study(CASES, SEEDS)
    assert tally.missed == 0
    assert tally.false_alarms <= 0.05 * tally.safe
    assert tally.agreeing >= 0.9 * (tally.weak + tally.safe)


def test_a_check_that_did_not_run_counts_against_the_audit():
    tally = Tally()
    tally.add(next(c for c in CASES if c.is_safe), ["none"] * 9 + ["not applicable"])
    high = next(case for case in CASES if case.severities == ("high",))
    tally.add(high, ["high"] * 7 + ["low", "none", "failed"])
    assert (tally.false_alarms, tally.missed, tally.misrated) == (1, 2, 1)
    assert (tally.agreeing, tally.steady_cases) == (16, 1)
