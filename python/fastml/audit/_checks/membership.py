"""Membership inference: who was in the training rows."""

import functools
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fastml import privacy
from fastml._base.types import Array, BoolArray
from fastml._threat import ModelView
from fastml.audit._allowance import Allowance
from fastml.audit._case import Case, Refit
from fastml.audit._checks.check import Check
from fastml.audit._coding import KEPT_STEPS, MIN_ROWS_FOR_SHORTCUTS, Coder
from fastml.audit._defences import Defence, cautious_defences
from fastml.audit._doubts import NOT_ITS_ROWS, has_other_rows
from fastml.audit._findings import SEVERITIES, Finding, Measure, NotApplicable, Setback, Thresholds
from fastml.audit._intervals import CHECK_ERROR_RATE, Estimate, confidence_for
from fastml.audit._private import private_training
from fastml.audit._rows import Labelled, cells_of
from fastml.audit._standards import cite
from fastml.audit._trials import Chart, Outcome, Trials
from fastml.audit._words import listing, percent

# A model with few distinct answers ties many rows, and shows its leak only at the looser rate.
_STRICT, _LOOSE = 0.01, 0.1
_Detection = TypeVar("_Detection", bound=privacy.Detection)
_THRESHOLDS = {
    fpr: Thresholds(f"of training rows identified, at {percent(fpr)} false alarms", *ends, fpr)
    for fpr, ends in {_STRICT: (0.05, 0.15), _LOOSE: (0.25, 0.5)}.items()
}
_ATTACKS = {
    "lira": "LiRA",
    "rmia": "RMIA",
    "learned": "a score learned from the shadow models",
    "loss": "a threshold on the loss",
}
_MIN_ROWS = 10
# A large forest's shadows get this many trees. Full ones found up to a fifth more, so they take
# over wherever that much more could change the severity.
_SHADOW_TREES, _SHORTFALL = 25, 1.25
_CURVE_POINTS = 60
_EXPOSED_ROWS = 10
_SHOWN_ROWS, _SHOWN_CELLS, _SHOWN_LETTERS = 5, 20, 80


def _run(finding: Finding, case: Case, allowance: Allowance | Setback, _: None) -> None:
    case.require_own_rows()
    if min(len(case.sample.y), len(case.test.y)) < _MIN_ROWS:
        raise NotApplicable(
            f"The check needs {_MIN_ROWS} training rows and as many test rows, and there are "
            f"{len(case.train.y):,} and {len(case.test.y):,}."
        )
    contest = _Membership(case)
    outcome = contest.against_model(finding)
    private = Defence("Private training", functools.partial(private_training, case, allowance))
    Trials(case, "privacy", contest, finding).run([*cautious_defences(case), private], outcome)


@dataclass(frozen=True, eq=False)
class _Leak:
    """What the strongest attack finds at one rate, among all rows or those of one class."""

    attack: str
    detection: privacy.Detection
    fpr: float
    label: Any
    estimate: Estimate
    confidence: float

    @property
    def rank(self) -> int:
        return SEVERITIES.index(_THRESHOLDS[self.fpr].severity(self.estimate))


class _Membership:
    """Tells training rows from test rows by the model's answers."""

    measure = Measure("share identified", is_share=True, higher_is_better=False)

    def __init__(self, case: Case) -> None:
        self._case = case
        # A shadow gets at least a quarter of all rows, and should be no larger than the model.
        self._others = case.test.take(case.choose(case.test.counted, 3 * len(case.sample.y)))
        self._fprs = [fpr for fpr in _THRESHOLDS if fpr * len(self._others.y) >= 1]
        self.chart = Chart(
            "Other rows wrongly flagged",
            "Training rows identified",
            x_is_share=True,
            y_is_share=True,
            marked_x=self._fprs[0],
            log=True,
        )
        # Where the user's model leaks most. Defences are compared there.
        self._focus: tuple[float, Any] = self._fprs[0], None
        self._takes_shortcuts = len(case.sample.y) >= MIN_ROWS_FOR_SHORTCUTS

    def _attack(
        self, model: Any, members: Labelled, n_shadows: int, *, is_weighted: bool
    ) -> tuple[privacy.MembershipResult, list[_Leak]]:
        case, others = self._case, self._others
        X, X_others, view = members.X, others.X, ModelView(model)
        if self._takes_shortcuts and (code := Coder.of(view, len(members.y))):
            model, X, X_others = view.without_steps(), code(X), code(X_others)
        result = privacy.membership_inference(
            model,
            X,
            members.y,
            X_others,
            others.y,
            sample_weight=members.weights if is_weighted else None,
            n_shadows=n_shadows,
            shadow_trees=_SHADOW_TREES if self._takes_shortcuts else None,
            fprs=[fpr for fpr in (0.01, 0.001) if fpr * len(others.y) >= 1] or [_LOOSE],
            n_jobs=case.settings.n_jobs,
            random_state=case.seed,
        )
        result = replace(_untied(result, case.seed), baseline=_untied(result.baseline, case.seed))
        y = np.concatenate([members.y, others.y])
        leaks = [self._leak(result, fpr, None, None, len(self._fprs)) for fpr in self._fprs]
        parts = [
            (fpr, label)
            for label in (case.classes if len(case.classes) > 1 else ())
            for fpr in self._fprs
            if fpr * np.count_nonzero(others.y == label) >= 1 and (members.y == label).any()
        ]
        leaks += [self._leak(result, fpr, label, y == label, len(parts)) for fpr, label in parts]
        return result, leaks

    def _leak(
        self,
        result: privacy.MembershipResult,
        fpr: float,
        label: Any,
        among: BoolArray | None,
        n_parts: int,
    ) -> _Leak:
        # Half of the check's error rate is for all rows, and half for the classes.
        confidence = confidence_for(n_parts, CHECK_ERROR_RATE / 2)
        rate = result.at(fpr, confidence=confidence, among=among)
        detection = result.baseline if rate.attack == "loss" else result
        estimate = Estimate(rate.tpr, (rate.low, rate.high))
        return _Leak(_ATTACKS[str(rate.attack)], detection, fpr, label, estimate, confidence)

    def _outcome(self, leaks: list[_Leak]) -> Outcome:
        leak = next((each for each in leaks if (each.fpr, each.label) == self._focus), leaks[0])
        fprs = np.geomspace(1 / len(self._others.y), 1, _CURVE_POINTS)
        found = leak.detection
        tprs = np.interp(fprs * (1 + 1e-9), found.fpr, found.tpr)
        figure, interval = leak.estimate.figure, leak.estimate.interval
        severity = SEVERITIES[_worst(leaks).rank]
        loose = next((e.estimate for e in leaks if (e.fpr, e.label) == (_LOOSE, leak.label)), None)
        return Outcome(
            figure, figure, severity, interval=interval, steadier=loose, curve=(fprs, tprs)
        )

    def against_refit(self, refit: Refit) -> Outcome:
        case = self._case
        # Refits to a sample are compared only with each other.
        n_shadows = max(4, case.effort.shadows // 2) if case.is_sampled else case.effort.shadows
        is_weighted = case.uses_weights and refit.recipe.takes_weights
        return self._outcome(
            self._attack(refit.model, case.sample, n_shadows, is_weighted=is_weighted)[1]
        )

    def against_model(self, finding: Finding) -> Outcome:
        case, model, rows = self._case, self._case.view.model, self._case.train.counted
        if len(rows) > case.effort.shadow_rows:
            model, rows = case.undefended.model, case.sample_rows
            finding.limits.append(
                f"The figures are for a refit on {len(rows):,} of the training rows, which "
                "usually leaks more. A higher effort attacks larger models directly."
            )
        attack = functools.partial(
            self._attack,
            model,
            case.train.take(rows),
            case.effort.shadows,
            is_weighted=case.uses_weights,
        )
        result, leaks = attack()
        if (shortcuts := self._shortcuts()) and not _is_settled(leaks):
            self._takes_shortcuts, shortcuts = False, []
            result, leaks = attack()
        if result.in_both[~result.is_member].all():
            raise NotApplicable(
                "Every test row equals a training row, so there are no unseen rows to compare with."
            )
        worst = _worst(leaks)
        if not worst.rank:
            case.require_refits_that_learn()
            if has_other_rows(case):
                case.cautions.append(NOT_ITS_ROWS)
                finding.limits.append(NOT_ITS_ROWS)
        self._focus = worst.fpr, worst.label
        self.chart = replace(self.chart, marked_x=worst.fpr)
        whose = "" if worst.label is None else f" of {case.class_name(worst.label)}"
        self.measure = replace(self.measure, name=f"share{whose} identified")
        finding.summary = (
            f"From the model's answers, an attacker identifies {percent(worst.estimate.figure)} of "
            f"the training rows{whose} while wrongly flagging {percent(worst.fpr)} of other such "
            f"rows. Guessing would identify {percent(worst.fpr)}"
            f"{'' if worst.rank else ', and chance could explain the difference'}."
        )
        finding.judge(worst.estimate, _THRESHOLDS[worst.fpr], worst.confidence)
        finding.caption = _THRESHOLDS[worst.fpr].name.replace("rows", f"rows{whose}")
        self._describe(finding, result, leaks, rows[result.most_exposed[:_EXPOSED_ROWS]])
        if shortcuts:
            finding.limits.append(
                f"{' '.join(shortcuts)} Exact shadows may find a little more, though hardly enough "
                "to change the severity."
            )
        return self._outcome(leaks)

    def _shortcuts(self) -> list[str]:
        """How the shadows differ from the model."""
        if not self._takes_shortcuts:
            return []
        view = self._case.view
        is_thin = view.with_fewer_trees(_SHADOW_TREES) is not None
        is_coded = Coder.of(view, len(self._case.sample.y)) is not None
        return [f"Shadow models had {_SHADOW_TREES} trees."] * is_thin + [KEPT_STEPS] * is_coded

    def _describe(
        self, finding: Finding, result: privacy.MembershipResult, leaks: list[_Leak], exposed: Array
    ) -> None:
        case, worst = self._case, _worst(leaks)
        n_members, n_others = int(result.is_member.sum()), len(self._others.y)
        for leak in leaks:
            whose = (
                "" if leak.label is None else f" of {case.class_name(leak.label, by_place=True)}"
            )
            finding.estimates[f"share{whose} identified at {percent(leak.fpr)}"] = leak.estimate
        finding.details += [
            f"Over all rows, {percent(leak.estimate.figure)} are identified at {percent(leak.fpr)} "
            "false alarms."
            for leak in leaks
            if leak.label is None and leak is not worst
        ]
        finding.details.append(
            f"The strongest attack was {worst.attack}. Over all rows, a threshold on the loss "
            f"identifies {percent(result.baseline.at(worst.fpr).tpr)}."
        )
        if finding.status == "found":
            shown = exposed[:_SHOWN_ROWS].tolist()
            finding.details.append(
                f"The most exposed rows are at positions {listing(shown)} of X_train."
            )
            if case.settings.include_values:
                finding.examples = [_shown_row(case.train, row) for row in shown]
        finding.limits += result.notes
        self._add_unsure_classes(finding, leaks)
        if _STRICT not in self._fprs:
            finding.limits.append("Measuring at 1% false alarms needs at least 100 test rows.")
        if shared := int(result.in_both[~result.is_member].sum()):
            finding.limits.append(
                f"{shared:,} of the test rows equal a training row. No attack can tell those "
                "apart, so the figures understate the leak."
            )
        finding.limits += case.refit_warnings()
        finding.attacker = (
            "holds a person's row, sees the model's scores for it, and can train the same learner "
            "on similar rows. The aim is to tell whether that row was used in training."
        )
        finding.method = (
            "Of LiRA (Carlini et al. 2022), RMIA (Zarifzadeh, Liu and Shokri 2024) and a learned "
            f"score, that which did best on {case.effort.shadows} shadow models was run, beside a "
            f"threshold on the loss, on {n_members:,} training and {n_others:,} test rows. If the "
            "two come from different sources, that difference counts as a leak too."
        )
        fprs = list(dict.fromkeys([worst.fpr, *(rate.fpr for rate in result.rates)]))
        finding.figures = {
            "n_members": n_members,
            "n_others": n_others,
            "attack": worst.attack,
            "rates": list(map(result.at, fprs)),
            "loss_threshold_rates": list(map(result.baseline.at, fprs)),
            "by_class": [
                {"class": case.class_name(leak.label), "fpr": leak.fpr, "attack": leak.attack}
                | vars(leak.estimate)
                for leak in leaks
                if leak.label is not None
            ],
            "auc": max(result.auc, result.baseline.auc),
            "n_test_rows_also_in_training": shared,
            "most_exposed_rows": exposed,
        }

    def _add_unsure_classes(self, finding: Finding, leaks: list[_Leak]) -> None:
        """A rare class may leak most, and have too few rows to set the severity."""
        case, rank = self._case, SEVERITIES.index(finding.severity)
        for leak in leaks:
            size = _THRESHOLDS[leak.fpr].severity_at(leak.estimate.figure)
            if leak.label is not None and SEVERITIES.index(size) > max(rank, 1):
                finding.is_inconclusive = True
                finding.limits.append(
                    f"The leak may be of {size} severity for {case.class_name(leak.label)}: "
                    f"{percent(leak.estimate.figure)} of its rows are identified at "
                    f"{percent(leak.fpr)} false alarms, but it has too few rows to be sure."
                )
                break
        measured = {leak.label for leak in leaks if leak.fpr == self._fprs[0]}
        missed = [case.class_name(label) for label in case.classes if label not in measured]
        if missed and len(case.classes) > 1:
            finding.limits.append(
                f"At {percent(self._fprs[0])} false alarms, there are too few test rows to measure "
                f"{listing(missed)} apart from the rest."
            )


def _untied(detection: _Detection, seed: int) -> _Detection:
    """With ties broken at random, as an attacker would. A tree may give all members one score."""
    lots = np.random.default_rng(seed).random(len(detection.scores))
    return replace(detection, scores=1.0 * np.lexsort((lots, detection.scores)).argsort())


def _worst(leaks: list[_Leak]) -> _Leak:
    """The first of the most severe. A class counts only if it clearly leaks more than the rest."""
    overall = {leak.fpr: leak.estimate.figure for leak in leaks if leak.label is None}
    counted = (e for e in leaks if e.label is None or e.estimate.interval[0] > overall[e.fpr])
    return max(counted, key=lambda leak: leak.rank)


def _is_settled(leaks: list[_Leak]) -> bool:
    """Whether a leak was found, and a somewhat stronger attack would give it the same severity."""

    def raised(leak: _Leak) -> _Leak:
        figure, (low, high) = leak.estimate.figure, leak.estimate.interval
        ends = _SHORTFALL * low, _SHORTFALL * high
        return replace(leak, estimate=Estimate(_SHORTFALL * figure, ends))

    return 0 < _worst(leaks).rank == _worst(list(map(raised, leaks))).rank


def _shown_row(rows: Labelled, row: int) -> str:
    cells = [cell[:_SHOWN_LETTERS] for cell in cells_of(rows.X, row)]
    return f"Training row {row}: {listing(cells, _SHOWN_CELLS)}; target {rows.y[row]}."


CHECK = Check(
    "membership",
    "privacy",
    "Membership inference",
    _run,
    question="Do the model's answers reveal whether a person's row was used to train it?",
    standards=cite("NISTAML.033", "AML.T0137.000"),
)
