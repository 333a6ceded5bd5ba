"""Labels and targets that contradict predictions made without their rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from fastml.poisoning._label_noise import noise_probabilities
from fastml.poisoning._suspects._rows import FLOOR, Rows

MIN_JUDGED = 20
_FOLDS = 4
_ROUNDS = 50
# Boosting grows a tree for each class in each round, so with more, extra trees stand in.
_MAX_BOOSTED_CLASSES = 6
_MAX_NOISE = 0.45
_SURE = 0.9
_BLATANT = 0.7
_LEAST_RECALL = 0.2
# The least multiple of the usual error of such rows that is flagged.
_FAR = 8.0
# A target that this share of the rows have, such as 0 for no claim, is a class of its own.
_COMMON = 0.3
_TREES = 48


def folds(
    n_rows: int, n_suspect: int, n_folds: int, seed: int
) -> Iterator[tuple[IntArray, IntArray]]:
    """Rows to train on, and rows to predict. The trusted rows, which are last, always train."""
    for held in np.array_split(np.random.default_rng(seed).permutation(n_suspect), n_folds):
        yield np.setdiff1d(np.arange(n_rows), held), np.sort(held)


def with_second_opinion(rows: Rows, chances: FloatArray) -> FloatArray:
    """A forest's probabilities, mixed with those of a model that errs elsewhere.

    Boosting counts far more: a deep forest repeats the wrong labels of a row's neighbours.
    """
    if rows.n_classes > _MAX_BOOSTED_CLASSES:
        extra = rows.forest(
            _TREES, ExtraTreesClassifier, bootstrap=True, oob_score=True, max_features=0.5
        )
        return (chances + rows.chances(extra)[: len(chances)]) / 2
    chances = chances.copy()
    for kept, held in folds(len(rows), len(chances), _FOLDS, rows.seed):
        if np.ptp((train := rows.take(kept)).codes):
            model = HistGradientBoostingClassifier(
                max_iter=_ROUNDS,
                learning_rate=0.15,
                max_leaf_nodes=8,
                l2_regularization=1.0,
                max_features=0.5,
                early_stopping=False,
                **rows.options(),
            ).fit(train.cells, train.codes)
            chances[held] = (chances[held] + 7 * rows.chances(model, rows.cells[held])) / 8
    return chances


def judge_labels(chances: FloatArray, codes: IntArray, seed: int) -> tuple[FloatArray, BoolArray]:
    """Scores from 0 to 1, and the labels that are very likely noise."""
    is_own = codes[:, None] == np.arange(chances.shape[1])
    own, rival = chances[is_own] + FLOOR, np.where(is_own, 0, chances).max(axis=1) + FLOOR
    generator = np.random.default_rng(seed)
    noise, _ = noise_probabilities(np.log(chances + FLOOR), codes, _MAX_NOISE, generator)
    scores = rival / (own + rival)
    # Honest errors crowd near the boundary. The mixture cannot tell if no rows lie there.
    is_blatant = scores > _BLATANT
    is_blatant &= is_blatant.sum() > 5 * (~is_blatant & (scores > 0.5)).sum()
    return scores, ((noise > _SURE) | is_blatant) & _can_judge(chances, codes)[codes]


def _can_judge(chances: FloatArray, codes: IntArray) -> BoolArray:
    """For each class, whether the model knows enough to contradict it.

    Where the columns say little, it contradicts every row of a rare class.
    """
    sizes = np.bincount(codes, minlength=chances.shape[1])
    right = np.bincount(codes, chances.argmax(axis=1) == codes, len(sizes))
    halves_errors = 2 * (len(codes) - right.sum()) < len(codes) - sizes.max()
    return np.asarray((right >= _LEAST_RECALL * sizes) | halves_errors)


def predict_targets(rows: Rows, targets: FloatArray) -> FloatArray:
    """Out-of-bag predictions. A second forest learns from targets pulled toward the first's."""
    options = {"max_features": 0.4, "min_samples_leaf": 3}
    first = rows.regression_out_of_bag(targets, _TREES // 2, **options)
    reach = 3 * np.median(np.abs(targets - first))
    return rows.regression_out_of_bag(
        np.clip(targets, first - reach, first + reach), _TREES, **options
    )


def _judge_errors(rows: Rows, errors: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Scores from 0 to 1, and the errors far above those of similar rows."""
    sizes = np.abs(errors)
    if not (usual := np.median(sizes) or sizes.mean()):
        return sizes, sizes > 0
    # On a log scale, the planted errors hardly raise the usual one.
    logs = np.log(sizes / usual + 0.5)
    local = rows.regression_out_of_bag(logs, _TREES // 2, max_features=0.4, min_samples_leaf=20)
    ratios = sizes / (usual * np.exp(local))
    # Long tails show well before the largest errors, which may be planted.
    middle, upper = np.quantile(ratios, [0.5, 0.8])
    far = max(_FAR, middle * (upper / middle) ** 4) if middle else _FAR
    return ratios / (ratios + far), ratios > far


def judge_targets(
    rows: Rows, y: FloatArray, n_suspect: int, predict: Callable[[IntArray], FloatArray]
) -> tuple[FloatArray, BoolArray]:
    """Scores and flags. ``predict`` gives some rows' out-of-sample predictions, from those alone.

    If one target is common, having it is judged as a label, and the others among themselves.
    """
    values, counts = np.unique(y, return_counts=True)
    is_other = (y != values[counts.argmax()]) | (counts.max() < _COMMON * len(y))
    scores: FloatArray = np.zeros(n_suspect)
    flagged: BoolArray = np.zeros(n_suspect, bool)
    if not is_other.all():
        two = replace(rows, codes=is_other.astype(np.intp), n_classes=2)
        chances = two.chances(two.forest(_TREES, min_samples_leaf=5, oob_score=True))
        scores, flagged = judge_labels(chances[:n_suspect], two.codes[:n_suspect], rows.seed)
    others = np.flatnonzero(is_other)
    if len(judged := others[others < n_suspect]) >= MIN_JUDGED:
        errors = y[judged] - predict(others)[: len(judged)]
        own, is_far = _judge_errors(rows.take(judged), errors)
        scores[judged], flagged[judged] = np.maximum(scores[judged], own), flagged[judged] | is_far
    return scores, flagged
