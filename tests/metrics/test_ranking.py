import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as peer
from sklearn.exceptions import UndefinedMetricWarning

from fastml import metrics

rng = np.random.default_rng(0)
Y, CLASSES = rng.integers(0, 2, 200), rng.integers(0, 4, 200)
SCORES = (rng.normal(size=200) + Y).round(1)
WEIGHTS = rng.integers(0, 4, 200) / 2
PROBABILITIES = rng.dirichlet(np.ones(4), 200)
weighted = pytest.mark.parametrize("weights", [None, WEIGHTS])


def assert_as_peer(name, *arguments, **options):
    ours, theirs = (getattr(module, name)(*arguments, **options) for module in (metrics, peer))
    for mine, other in (
        zip(ours, theirs, strict=True) if name.endswith("curve") else [(ours, theirs)]
    ):
        assert_allclose(mine, other, rtol=1e-12)


def test_roc_area_is_the_share_of_ordered_pairs():
    pairs = np.sign(SCORES[Y == 1, None] - SCORES[Y == 0])
    assert metrics.roc_auc_score(Y, SCORES) == pytest.approx((pairs.mean() + 1) / 2, abs=1e-15)
    assert metrics.auc(*metrics.roc_curve(Y, SCORES)[:2]) == pytest.approx((pairs.mean() + 1) / 2)


@weighted
@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve"])
def test_curves(name, drop, weights):
    assert_as_peer(name, Y, SCORES, sample_weight=weights, drop_intermediate=drop)
    assert_as_peer(name, CLASSES.astype(str), SCORES, pos_label="2", drop_intermediate=drop)
    assert_as_peer(name, [-1, 1], [3, 3], drop_intermediate=drop)


@weighted
def test_binary_areas(weights):
    for max_fpr in (None, 0.13):
        assert_as_peer(
            "roc_auc_score", Y.astype(str), SCORES, sample_weight=weights, max_fpr=max_fpr
        )
    assert_as_peer("average_precision_score", Y, SCORES, sample_weight=weights, pos_label=0)


@weighted
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
def test_areas_of_many_classes(average, weights):
    options = {"average": average, "sample_weight": weights}
    assert_as_peer("average_precision_score", CLASSES, PROBABILITIES, **options)
    assert_as_peer("roc_auc_score", np.eye(4)[CLASSES], PROBABILITIES, max_fpr=0.5, **options)
    if average != "samples":
        assert_as_peer("roc_auc_score", CLASSES, PROBABILITIES, multi_class="ovr", **options)
    if average in ("macro", "weighted") and weights is None:
        options |= {"multi_class": "ovo", "labels": range(4)}
        assert_as_peer("roc_auc_score", CLASSES.clip(1), PROBABILITIES, **options)


def test_one_class_has_no_roc_area():
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.3]))


@weighted
@pytest.mark.parametrize("max_fpr", [0, 0.005, 0.1, 0.37, 1])
def test_operating_point_is_the_best_of_all_thresholds(max_fpr, weights):
    row_weights = np.ones(len(Y)) if weights is None else weights
    candidates = []
    for threshold in [np.inf, *SCORES[row_weights > 0]]:
        fpr, tpr = (np.average(threshold <= SCORES, weights=row_weights * (c == Y)) for c in (0, 1))
        if fpr <= max_fpr:
            candidates.append((tpr, threshold, fpr))
    point = metrics.operating_point(Y, SCORES, max_fpr=max_fpr, sample_weight=weights)
    assert (point.tpr, point.threshold, point.fpr) == max(candidates)


def test_operating_point_never_splits_a_tie():
    point = metrics.operating_point([0, 1, 0], [1, 1, 0], max_fpr=0.4)
    assert point == metrics.OperatingPoint(np.inf, 0, 0)


@pytest.mark.parametrize(
    ("y", "scores", "max_fpr", "message"),
    [
        ([1, 1], [0, 1], 0.1, "both"),
        (["a", "b"], [0, 1], 0.1, "pos_label"),
        ([0, 1], [0, np.nan], 0.1, "NaN"),
        ([0, 1], [0, 1], 5, "max_fpr"),
    ],
)
def test_operating_point_refuses(y, scores, max_fpr, message):
    with pytest.raises(ValueError, match=message):
        metrics.operating_point(y, scores, max_fpr=max_fpr)
