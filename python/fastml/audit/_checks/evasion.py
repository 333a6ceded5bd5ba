"""Evasion: what small changes to a row do to the model's answer, and training against them."""

import copy
import dataclasses
import functools
from typing import Any

import numpy as np

from fastml._base.protocols import MinibatchTrainable
from fastml._base.types import BoolArray
from fastml._threat import Recipe, ThreatModel, as_rows
from fastml.audit._allowance import Allowance, require_table
from fastml.audit._case import Case
from fastml.audit._checks.check import Check
from fastml.audit._checks.misclassification import ChangedCells, Misclassification
from fastml.audit._checks.shift import Shift
from fastml.audit._checks.words import word_attackers
from fastml.audit._defences import (
    Defence,
    cautious_defences,
    class_weight_of,
    has_trees,
    is_linear,
    standardised,
    with_learner,
)
from fastml.audit._findings import TOO_FEW_ROWS, Finding, NotApplicable, Setback
from fastml.audit._standards import cite
from fastml.audit._trials import Trials
from fastml.evasion import AdversarialTraining, RobustBoostingClassifier
from fastml.linear_model import SGDClassifier


def _run(finding: Finding, case: Case, allowance: Allowance | Setback, _: None) -> None:
    writers = word_attackers(case)
    if isinstance(allowance, Setback) and not writers:
        raise NotApplicable(allowance.reason)
    case.require_one_target()
    cautious = list(cautious_defences(case))
    contests: list[tuple[Misclassification | Shift, list[Defence]]] = [
        (Misclassification(case, writer), cautious) for writer in writers
    ]
    if isinstance(allowance, Allowance) and allowance.mutable.any():
        if case.classifies:
            defences = [*cautious, _training_against(case, allowance)]
            contests.append((Misclassification(case, ChangedCells(case, allowance)), defences))
        else:
            contests.append((Shift(case, allowance), cautious))
    if not contests:
        raise NotApplicable(
            "No column can be changed: each is constant, a date, free text or not in mutable."
        )
    # Words and cells have no common measure, so each is attacked alone and the worst counts.
    drafts = [copy.deepcopy(finding) for _ in contests]
    outcomes = []
    for (contest, _defences), draft in zip(contests, drafts, strict=True):
        with case.passing_on_warnings(draft):
            outcomes.append(contest.against_model(draft))
    if not (writers or outcomes[0].figure or drafts[0].figures["n_changeable_rows"]):
        causes = (limit for limit in drafts[0].limits if not limit.startswith(TOO_FEW_ROWS))
        raise NotApplicable(" ".join(["No row could be changed within the threat model.", *causes]))
    worst = max(range(len(outcomes)), key=lambda at: outcomes[at].figure)
    vars(finding).update(vars(drafts.pop(worst)))
    if drafts:
        others = [limit for draft in drafts for limit in draft.limits]
        finding.limits += [limit for limit in dict.fromkeys(others) if limit not in finding.limits]
        finding.details += [f"In a separate attack: {draft.summary}" for draft in drafts]
        finding.limits.append(
            "Each text column was attacked apart from the other columns, and a proof or a defence "
            "holds for the main attack only. Changing several at once may do more."
        )
    contest, defences = contests[worst]
    Trials(case, "evasion", contest, finding).run(defences, outcomes[worst])


def _training_against(case: Case, allowance: Allowance) -> Defence:
    if has_trees(case):
        return Defence("Robust boosting", functools.partial(_robust_boosting, case, allowance))
    return Defence(
        "Adversarial training", functools.partial(_adversarial_training, case, allowance)
    )


def _robust_boosting(case: Case, allowance: Allowance) -> tuple[str, Recipe]:
    if len(allowance.table.shape) > 1:
        raise NotApplicable("It needs a table.")
    if (case.sample.y == case.sample.y[0]).all():
        raise NotApplicable("It needs training rows of two classes.")
    stated, numbers = allowance.stated, _numbers(allowance)
    if case.view.steps:
        require_table(as_rows(case.view.transform(case.sample.X)))
        threat = ThreatModel(budget=_in_deviations(allowance), scale="std")
    elif allowance.is_stated:
        threat = dataclasses.replace(stated, bounds=None, rules=None)
    elif numbers.any():
        # To withstand a change of any one category, it would have to do without all of them.
        threat = dataclasses.replace(
            stated,
            budget=allowance.budget,
            mutable=np.flatnonzero(numbers).tolist(),
            scale="std" if stated.scale is None else stated.scale,
            bounds=None,
            rules=None,
        )
    else:
        raise NotApplicable("It needs numbers that can change, or a stated budget.")
    model = RobustBoostingClassifier(threat=threat, class_weight=class_weight_of(case))
    where = " on all the columns that the pipeline's steps give" if case.view.steps else ""
    return f"{model!r}{where}", with_learner(case, model)


def _numbers(allowance: Allowance) -> BoolArray:
    return allowance.mutable & ~allowance.is_switch & ~allowance.is_category


def _in_deviations(allowance: Allowance) -> float:
    """The budget of a typical number, in standard deviations."""
    units = (allowance.scale / allowance.deviations)[_numbers(allowance)]
    return float(f"{allowance.budget * (np.median(units) if len(units) else 1):.3g}")


def _adversarial_training(case: Case, allowance: Allowance) -> tuple[str, Recipe]:
    learner = case.view.learner
    learner = learner.estimator if isinstance(learner, AdversarialTraining) else learner
    eps = _in_deviations(allowance)
    norm = "inf" if np.isinf(allowance.norm) else int(allowance.norm)
    # Past a pipeline's steps the user's columns are no longer known, so all may change.
    mutable = None if case.view.steps else allowance.mutable
    options: dict[str, Any] = {"eps": eps, "norm": norm, "mutable": mutable}
    call = f"eps={eps:g}, norm={norm!r}"
    if isinstance(learner, MinibatchTrainable) and getattr(learner, "solver", None) != "lbfgs":
        model = AdversarialTraining(learner, scale="std", **options)
        return f"AdversarialTraining(learner, {call}, scale='std')", with_learner(case, model)
    if not is_linear(learner):
        raise NotApplicable("It needs a network or a linear model.")
    descent = SGDClassifier("log_loss", average=True, class_weight=class_weight_of(case))
    weights = "" if descent.class_weight is None else ", class_weight=learner.class_weight"
    change = (
        f"AdversarialTraining(SGDClassifier('log_loss', average=True{weights}), {call}, "
        "attack='fgsm') on standardised columns"
    )
    model = AdversarialTraining(descent, attack="fgsm", **options)
    return change, with_learner(case, standardised(case, model))


CHECK = Check(
    "evasion",
    "evasion",
    "Evasion",
    _run,
    question="Can someone change the model's answer by making small edits to its input?",
    standards=cite("NISTAML.022", "AML.T0015", "AML.T0043"),
)
