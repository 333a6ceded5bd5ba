"""The membership scores that shadows allow, and the choice among them.

A *trial* lets one round of shadows stand in for the model, with the other shadows as its
reference. Membership in a shadow is known, so trials can train and rank attacks without a look at
who was in the model's own training set.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from fastml._base.batches import batches
from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.linear_model import LogisticRegression
from fastml.privacy._evidence import Evidence
from fastml.privacy._likelihood import log_ratio
from fastml.privacy._rates import count_found

# What may be added to probabilities before the logit. A forest needs about one vote, or its
# unanimous answers become outliers; a network needs next to nothing.
_SMOOTHINGS = (1e-2, 1e-1, 1e-3, 1e-6, 1e-15)
# The most rounds that are tried, and the false-positive rates at which they judge an attack.
_TRIAL_ROUNDS = 4
_TRIAL_RATES = (0.003, 0.01, 0.03)
_TIE_BREAKING_RATE = 0.1
# Trials need no more rows than this. The attack model scores as many at a time.
_TRIAL_ROWS = 10_000
# Keeps RMIA's ratio finite where a forest gives the true label no vote.
_LEAST_CONFIDENCE = 1e-9


def membership_scores(
    target: Evidence,
    shadows: Sequence[Evidence],
    trains_on: BoolArray,
    period: int,
    strata: IntArray,
) -> tuple[dict[str, FloatArray], str]:
    """Each attack's scores for the model, and the attack that does best in trials."""
    trials = _Trials(trains_on, period)
    attacks = {
        "lira": _lira(target, shadows, trials),
        **_by_confidence(target, shadows, trials, strata),
    }
    best = max(attacks, key=lambda name: attacks[name][1])
    return {name: scores for name, (scores, _) in attacks.items()}, best


class _Trials:
    """For each trial, a mask of the shadows that stand in; and the rows that all trials use."""

    def __init__(self, trains_on: BoolArray, period: int) -> None:
        n_shadows, n_rows = trains_on.shape
        rounds = np.arange(n_shadows) // period
        self.stand_ins = [rounds == at for at in range(min(_TRIAL_ROUNDS, n_shadows // period))]
        self.rows = np.linspace(0, n_rows - 1, min(n_rows, _TRIAL_ROWS)).round().astype(np.intp)
        self.trains_on, self.in_trials = trains_on, trains_on[:, self.rows]
        self.is_member = np.concatenate([self.in_trials[each] for each in self.stand_ins])

    def power(self, scores: FloatArray) -> float:
        """How many of the stand-ins' members these scores, shaped like ``is_member``, find."""
        members, others = np.sort(scores[self.is_member]), np.sort(scores[~self.is_member])
        allowed = (np.array([*_TRIAL_RATES, _TIE_BREAKING_RATE]) * len(others)).astype(np.intp)
        *strict, loose = count_found(members, others, allowed)
        return float(sum(strict) + _TIE_BREAKING_RATE * loose)


def _lira(
    target: Evidence, shadows: Sequence[Evidence], trials: _Trials
) -> tuple[FloatArray, float]:
    """The scores with the smoothing that does best in trials, and its power there."""
    tried = [Evidence(shadow.kind, shadow.values[trials.rows]) for shadow in shadows]

    def statistics(models: Sequence[Evidence], smoothing: float) -> FloatArray:
        return np.stack([model.statistic(smoothing) for model in models])

    def power(smoothing: float) -> float:
        values, inside = statistics(tried, smoothing), trials.in_trials
        scores = [log_ratio(values[at], values[~at], inside[~at]) for at in trials.stand_ins]
        return trials.power(np.concatenate(scores))

    powers = {s: power(s) for s in (_SMOOTHINGS if target.kind == "probability" else (0.0,))}
    best = max(powers, key=powers.__getitem__)
    scores = log_ratio(statistics([target], best), statistics(shadows, best), trials.trains_on)
    return scores.ravel(), powers[best]


def _by_confidence(
    target: Evidence, shadows: Sequence[Evidence], trials: _Trials, strata: IntArray
) -> dict[str, tuple[FloatArray, float]]:
    """RMIA and the attack model. They need only means over shadows, so a few shadows suffice."""
    unit = float(np.mean([np.abs(shadow.values).mean() for shadow in shadows])) or 1.0
    answers = np.stack([shadow.confidence(unit) for shadow in shadows])
    class_share = (np.bincount(strata) / len(strata))[strata]
    own = _features(target.confidence(unit)[None], answers, trials.trains_on, class_share)[0]
    answers, class_share = answers[:, trials.rows], class_share[trials.rows]
    tried = np.concatenate(
        [
            _features(answers[at], answers[~at], trials.in_trials[~at], class_share)
            for at in trials.stand_ins
        ]
    )
    # In trials, the attack model must not score the rows that it learnt from.
    held_out, is_member = np.empty(tried.shape[:2]), trials.is_member
    for half, rest in (np.s_[:, ::2], np.s_[:, 1::2]), (np.s_[:, 1::2], np.s_[:, ::2]):
        held_out[half] = _learn(tried[rest], is_member[rest], tried[half])
    return {
        "rmia": (_rmia(own), trials.power(_rmia(tried))),
        "learned": (_learn(tried, is_member, own), trials.power(held_out)),
    }


def _features(
    answers: FloatArray, reference: FloatArray, trains_on: BoolArray, class_share: FloatArray
) -> FloatArray:
    """By model and row: its confidence, the reference's with and without the row, class share."""
    means = [reference.mean(axis=0, where=side) for side in (trains_on, ~trains_on)]
    return np.stack(np.broadcast_arrays(answers, *means, class_share), axis=-1)


def _rmia(features: FloatArray) -> FloatArray:
    """The log of P(row | model) / P(row), as in Zarifzadeh, Liu and Shokri 2024 (online).

    The paper's score is the share of a population whose ratio is lower. That orders rows as the
    ratio does, apart from the ties that it adds.
    """
    answer, inside, outside, _ = np.moveaxis(features + _LEAST_CONFIDENCE, -1, 0)
    return np.asarray(np.log(2 * answer / (inside + outside)))


def _learn(features: FloatArray, is_member: BoolArray, asked: FloatArray) -> FloatArray:
    """The log likelihood ratios of ``asked``, by a logistic regression on cubic terms."""
    terms = PolynomialFeatures(3, include_bias=False, order="F")

    def expand(rows: FloatArray) -> FloatArray:
        return np.asarray(terms.fit_transform(2 * rows - 1))

    width = features.shape[-1]
    model = LogisticRegression(C=10, class_weight="balanced")
    model.fit(expand(features.reshape(-1, width)), is_member.ravel())
    rows = asked.reshape(-1, width)
    scores = np.zeros(len(rows))
    for part in batches(len(rows), _TRIAL_ROWS):
        # Equal rows must tie exactly, which the rounding of a matrix product does not promise.
        for column, weight in zip(expand(rows[part]).T, model.coef_[0], strict=True):
            scores[part] += weight * column
    return np.asarray(scores.reshape(asked.shape[:-1]) + model.intercept_[0])
