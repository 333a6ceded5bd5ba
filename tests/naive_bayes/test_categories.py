import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from fastml.naive_bayes import BernoulliNB, CategoricalNB, MixedNB, MultinomialNB

TABLE = {
    "size": [1.0, 2.0, None, 4.0, 6.0, 8.0],
    "colour": ["red", "red", "blue", None, "blue", "blue"],
    "ripe": [True, False, False, True, True, True],
}
Y = ["a", "a", "a", "b", "b", "b"]


def test_unsmoothed_counts_give_exact_probabilities():
    bmi, overweight, other = [32, 30, 28, 26, 24], [2, 5, 4, 2, 2], [0, 0, 3, 3, 1]
    X = np.repeat(bmi + bmi, overweight + other)[:, None]
    y = np.repeat([True, False], [sum(overweight), sum(other)])
    probabilities = CategoricalNB(alpha=0).fit(X, y).predict_proba(np.c_[bmi])
    assert_allclose(probabilities[:, 1], [1, 1, 4 / 7, 2 / 5, 2 / 3], rtol=1e-14)


@pytest.mark.parametrize("kind", [BernoulliNB, CategoricalNB, MultinomialNB])
def test_a_row_that_every_class_rules_out_keeps_the_priors(kind):
    model = kind(alpha=0).fit([[1, 0], [0, 1], [0, 1]], [0, 1, 1])
    assert_allclose(model.predict_proba([[1, 0], [1, 1]]), [[1, 0], [1 / 3, 2 / 3]])


def test_categories_out_of_range_are_refused():
    with pytest.raises(ValueError, match="Column 1 of X holds category 5"):
        CategoricalNB().fit([[0, 0], [1, 1]], [0, 1]).predict([[0, 5]])
    with pytest.raises(MemoryError, match="from 0"):
        CategoricalNB().fit([[0], [1e300]], [0, 1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_mixed_columns_multiply_and_gaps_drop_out(frame):
    model = MixedNB(var_smoothing=0).fit(frame(TABLE), Y)
    rows = frame({"size": [3.0, None], "colour": ["red", "unseen"], "ripe": [True, False]})
    size = norm.pdf(3, [1.5, 6], np.sqrt([0.25, 8 / 3]))
    joint = [size * [3 / 5, 1 / 4] * [2 / 5, 4 / 5] / 2, np.array([3 / 5, 1 / 5]) / 2]
    assert_allclose(model.predict_joint_log_proba(rows), np.log(joint))
    assert_array_equal(model.is_categorical_, [False, True, True])


def test_columns_without_information_change_nothing():
    frame = pd.DataFrame(TABLE)
    wider = frame.assign(constant=0.1, empty=np.nan)
    assert_allclose(
        MixedNB().fit(wider, Y).predict_proba(wider.assign(constant=5.0, empty=1.0)),
        MixedNB().fit(frame, Y).predict_proba(frame),
    )


def test_a_date_does_not_smooth_the_other_columns_away():
    frame = pd.DataFrame(TABLE).assign(day=pd.date_range("2020", periods=6, freq="YS"))
    assert_allclose(MixedNB().fit(frame, Y).var_[:, 0], [0.25, 8 / 3], rtol=1e-6)


def test_text_alone_is_categorical_naive_bayes():
    frame, codes = pd.DataFrame({"word": list("pqrrqq")}), np.c_[[0, 1, 2, 2, 1, 1]]
    expected = CategoricalNB().fit(codes, Y).predict_proba(codes)
    assert_allclose(MixedNB().fit(frame, Y).predict_proba(frame), expected)


def test_a_class_without_values_gets_the_whole_column():
    model = MixedNB(var_smoothing=0).fit([[1], [3], [np.nan]], [0, 0, 1])
    assert_array_equal([model.theta_, model.var_], [[[2], [2]], [[1], [1]]])
