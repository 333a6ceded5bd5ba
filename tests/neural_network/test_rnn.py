import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

from benchmarks.studies import neural_network as studies
from fastml.neural_network import (
    LSTM,
    BatchNorm,
    Dense,
    Dropout,
    NetworkClassifier,
    RNNClassifier,
    RNNRegressor,
)

RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(1, 9, 90)
SEQUENCES = [RANDOM.normal(size=(steps, 2)) for steps in LENGTHS]
SUMS = [sequence[:, 0].cumsum() for sequence in SEQUENCES]
LABELS = np.array(["up" if sums[-1] > 0 else "down" for sums in SUMS])
STEP_LABELS = [(sums > 0).astype(int) for sums in SUMS]


def padded(sequences, steps, fill):
    array = np.full((len(sequences), steps, *sequences[0].shape[1:]), fill, sequences[0].dtype)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = sequence
    return array


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RNNClassifier((6, 5), dropout=0.2), LABELS),
        (RNNClassifier(6, cell="plain", return_sequences=True, early_stopping=True), STEP_LABELS),
        (RNNRegressor(6, return_sequences=True), SUMS),
        (NetworkClassifier([Dense(3), BatchNorm(), Dropout(), LSTM(4)], tol=None), LABELS),
    ],
)
def test_padding_never_changes_a_result(model, y):
    model.set_params(max_iter=3, random_state=0)
    predict = model.predict_proba if hasattr(model, "predict_proba") else model.predict
    model.fit(SEQUENCES, y)
    expected = predict(SEQUENCES)
    for steps, fill in [(8, 0.0), (13, np.nan), (9, 1e30)]:
        X = padded(SEQUENCES, steps, fill)
        model.fit(X, y if y is LABELS else padded(y, steps, -1), lengths=LENGTHS)
        np.testing.assert_equal(predict(X, lengths=LENGTHS), expected)
    for row in range(5):
        assert_array_equal(predict([SEQUENCES[row]])[0], expected[row])


@pytest.mark.parametrize("cell", ["lstm", "plain"])
def test_running_sums_are_learned(cell):
    model = RNNRegressor(16, cell=cell, return_sequences=True, random_state=0)
    predictions = model.fit(SEQUENCES[:70], SUMS[:70]).predict(SEQUENCES[70:])
    assert [len(steps) for steps in predictions] == LENGTHS[70:].tolist()
    score = r2_score(np.concatenate(SUMS[70:]), np.concatenate(predictions))
    assert model.score(SEQUENCES[70:], SUMS[70:]) == pytest.approx(score)
    assert score > 0.9


def test_lists_of_sequences_work_in_cross_validation():
    model = RNNClassifier(8, max_iter=30, random_state=0)
    assert cross_val_score(model, SEQUENCES, LABELS, cv=3).mean() > 0.8


def test_every_form_of_the_sequences_gives_one_result():
    def fit(X, **options):
        model = RNNClassifier(4, max_iter=2, random_state=0).fit(X, LABELS, **options)
        return model.predict_proba(X, **options)

    flat = [sequence[:, 0] for sequence in SEQUENCES]
    expected = fit([sequence[:, :1] for sequence in SEQUENCES])
    for form in (flat, pd.Series(flat), [s.tolist() for s in flat], list(map(pd.DataFrame, flat))):
        assert_array_equal(fit(form), expected)
    assert_array_equal(fit(padded(flat, 8, 0.0), lengths=LENGTHS.tolist()), expected)
    assert_allclose(fit([sequence * 1e-7 + 3 for sequence in flat]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("X", "y", "lengths", "message"),
    [
        (np.zeros((2, 3, 1)), np.zeros((2, 3)), [3, 4], r"lengths\[1\] is 4"),
        (np.zeros((2, 3, 1)), np.zeros((2, 3)), [0, 3], r"lengths\[0\] is 0"),
        (np.zeros((2, 3, 1)), np.zeros((2, 3)), [1.5, 3], "whole number"),
        (np.zeros((2, 3, 1)), np.zeros((2, 2)), None, r"y\[0\] has 2 steps"),
        (np.zeros((2, 3, 1)), np.zeros((2, 4)), None, "y has 4 steps"),
        ([np.zeros((3, 1)), np.zeros((0, 1))], None, None, r"X\[1\] is empty"),
        ([np.zeros((3, 1)), np.zeros((3, 2))], None, None, "number of channels"),
        ([[0, 1], [2, np.nan, 3]], None, None, "NaN.*row 1"),
    ],
)
def test_bad_sequences_are_refused(X, y, lengths, message):
    with pytest.raises(ValueError, match=message):
        RNNRegressor(return_sequences=True).fit(X, y, lengths=lengths)


def test_japanese_vowels(data_dir):
    assert studies.lstm(None)["accuracy"] >= 0.95
