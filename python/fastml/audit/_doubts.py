"""Signs that the rows or the threat are not what was meant, or that the model is of no use."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._threat import UnknownLevelWarning
from fastml.audit._case import Case, Refit
from fastml.audit._intervals import normal_reach, percentile_estimate
from fastml.audit._words import listing

# Two scores differ if the interval at this level says so, and by this much harm.
_CONFIDENCE, _LEAST_GAP = 0.99, 0.05
# A model has not seen its "training" rows if it favours them by under this share of a refit's gap.
_UNSEEN = 0.25
_EXPECTED_ROWS = 5
NOT_ITS_ROWS = (
    "The model does not seem to have been fitted to these training rows: a refit scores clearly "
    "better on them than on the test rows, and the model does not. Check that they are its own "
    "rows, and that the two sets were not swapped."
)


def doubts_about(
    case: Case,
    description: dict[str, Any],
    record: dict[str, str],
    unknown: list[UnknownLevelWarning],
) -> Iterator[str]:
    """Sentences that bear on every finding, and so stand beside the verdict."""
    for statement in dict.fromkeys(each.statement for each in unknown if each.is_misspelt):
        yield (
            f"{statement} It is close to a known one, so the threat model may bind the attacker by "
            "mistake. Correct it or, if it is meant to be new, give it a name unlike the others."
        )
    if NOT_ITS_ROWS in case.cautions:
        yield NOT_ITS_ROWS
    if record["train_sha256"] == record["test_sha256"]:
        yield "The test rows are the training rows, so nothing was measured on unseen rows."
    if absent := absent_classes(case):
        yield f"The test rows hold no row of {listing(absent)}, so harm to it was not measured."
    if _may_be_useless(description) and not _tells_classes_apart(case):
        yield (
            "The model scores no clearly better than a constant answer. Check the labels and the "
            "columns. A model that ignores its input resists attacks, and is of no use."
        )


def absent_classes(case: Case) -> list[str]:
    """Classes without test rows, but for the long tail that a fair sample may well miss."""
    seen, n_test = np.unique(case.test.y), len(case.test.y)
    return [
        case.class_name(label)
        for label in np.setdiff1d(case.classes, seen)
        if len(seen) == 1 or np.mean(case.train.y == label) * n_test >= _EXPECTED_ROWS
    ]


def _tells_classes_apart(case: Case) -> bool:
    """Under a score such as recall, a constant can beat a good model."""
    sizes = np.array([np.count_nonzero(case.test.y == label) for label in case.classes])
    recalls, sizes = case.scoring.own.recalls[sizes > 0], sizes[sizes > 0]
    error = np.sqrt(np.sum(recalls * (1 - recalls) / sizes))
    return bool(recalls.sum() - 1 > normal_reach(_CONFIDENCE) * error)


def _may_be_useless(description: dict[str, Any]) -> bool:
    """Whether a constant answer scores within the model's interval, or beyond it."""
    measure, trivial = description["measure"], description["trivial_score"]
    ends = description["test_interval"]
    return trivial is not None and any(measure.gain(trivial, end) <= 0 for end in ends)


def has_other_rows(case: Case) -> bool:
    """Whether a refit clearly remembers the training rows, and the model does not."""
    scoring = case.scoring

    def gap_of(model: Any, tested: Any) -> Any:
        return -scoring.harm(tested, scoring.of(model, case.sample).value)

    own = gap_of(case.model, scoring.own.value)

    def is_unlike(refit: Refit) -> bool:
        gap = gap_of(refit.model, refit.score.value)
        if not (gap >= _LEAST_GAP and own < _UNSEEN * gap):
            return False
        gaps = gap_of(refit.model, refit.score.draws)
        return percentile_estimate(gaps, _CONFIDENCE).interval[0] > 0

    # A fit to fewer rows remembers more of them, so a sample alone does not decide.
    return is_unlike(case.undefended) and (
        not case.is_sampled or is_unlike(case.refit(case.recipe, case.train))
    )
