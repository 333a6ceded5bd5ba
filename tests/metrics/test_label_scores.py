import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as peer
from sklearn.exceptions import UndefinedMetricWarning

from fastml import metrics

rng = np.random.default_rng(0)
TRUE, PREDICTED, WEIGHTS = rng.integers(0, 4, 90), rng.integers(1, 5, 90), rng.random(90)
NAMES = np.array(["e", "d", "c", "b", "a"])
FORMS = {
    "int": lambda y: y,
    "gaps": lambda y: (y * 7 - 9).astype(np.int8),
    "wide": lambda y: y * 10**15,
    "float": lambda y: y.astype(np.float32)[:, None],
    "bool": lambda y: y > 1,
    "text": lambda y: NAMES[y].tolist(),
    "series": lambda y: pd.Series(NAMES[y], dtype="category"),
}
RATIOS = ["precision_score", "recall_score", "f1_score"]


def assert_as_peer(name, *arguments, **options):
    ours, theirs = (getattr(module, name)(*arguments, **options) for module in (metrics, peer))
    assert_allclose(ours, theirs, atol=1e-14)
    assert np.asarray(ours).dtype == np.asarray(theirs).dtype


@pytest.mark.parametrize("weights", [None, WEIGHTS, TRUE])
@pytest.mark.parametrize("form", FORMS)
def test_labels_in_any_form_score_as_in_scikit_learn(form, weights):
    pair = FORMS[form](TRUE), FORMS[form](PREDICTED)
    for name in ("confusion_matrix", "accuracy_score", "matthews_corrcoef"):
        assert_as_peer(name, *pair, sample_weight=weights)
    assert_as_peer("f1_score", *pair, sample_weight=weights, average=None, zero_division=0)


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_confusion_matrix_of_chosen_labels(normalize):
    assert_as_peer("confusion_matrix", TRUE, PREDICTED, labels=[3, 9, 0], normalize=normalize)


def test_a_rare_text_label_is_found():
    y = np.array(["common"] * 5000)
    y[1] = "rare"
    assert_array_equal(metrics.confusion_matrix(y, y), [[4999, 0], [0, 1]])


@pytest.mark.parametrize("zero_division", [0, 1, np.nan])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
@pytest.mark.parametrize("name", RATIOS)
def test_averages(name, average, zero_division):
    options = {"average": average, "zero_division": zero_division, "sample_weight": WEIGHTS}
    true, predicted = np.random.default_rng(1).random((2, 90, 4)) < 0.3
    assert_as_peer(name, scipy.sparse.csr_array(true * 1), predicted, labels=[3, 0], **options)
    if average != "samples":
        assert_as_peer(name, TRUE, PREDICTED, labels=[4, 0, 2, 9], **options)


def test_binary_and_multilabel_defaults():
    for name in RATIOS:
        assert_as_peer(name, NAMES[TRUE % 2], NAMES[PREDICTED % 2], pos_label="e")
    assert metrics.accuracy_score([[0, 1], [1, 1]], [[0, 1], [1, 0]]) == 0.5
    with pytest.warns(UndefinedMetricWarning, match="no predicted samples"):
        assert metrics.precision_score([0, 1], [0, 0]) == 0


def test_matthews_correlation_does_not_overflow():
    true, predicted = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], 200_000, axis=1)
    assert metrics.matthews_corrcoef(true, predicted) == 0
    for weight in (1e-200, 1e200):
        assert metrics.matthews_corrcoef([0, 1], [1, 0], sample_weight=[weight] * 2) == -1


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ([0, 1], [0.2, 0.7], "continuous"),
        ([0, np.nan], [0, 1], "NaN"),
        (["a", None], ["a", "b"], "missing"),
        (["0", "1"], [0, 1], "string and number"),
        ([0, 1], [0], "inconsistent"),
        ([], [], "empty"),
        ([[0, 1], [1, 1]], [0, 1], "mix"),
        ([0, 1, 2], [0, 1, 2], "multiclass"),
        (["a", "b"], ["a", "b"], "pos_label"),
    ],
)
def test_bad_labels_are_named(true, predicted, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(true, predicted)
