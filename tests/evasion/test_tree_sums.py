"""Proofs for sums of trees with a base score, a link, float32 arithmetic or a threshold."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from fastml.ensemble import RandomForestClassifier
from fastml.evasion import minimal_perturbation, robustness_curve, shift_prediction
from fastml.tree import DecisionTreeClassifier
from tests.evasion.test_trees import GRID, NORMS, SCALE, assert_optimal, grid_data, nearest
from tests.trees.sums import BoostedClassifier, BoostedRegressor, random_sum

ROWS = GRID[::37]
OPTIONS = {"bounds": (0, 7), "integer": True, "scale": SCALE}


def attack_and_brute_force(model, norm, target=None):
    labels = model.predict(GRID)
    wins = labels != model.predict(ROWS)[:, None] if target is None else labels[None] == target
    result = minimal_perturbation(model, ROWS, norm=norm, target=target, **OPTIONS)
    return result, nearest((GRID - ROWS[:, None]) / SCALE, wins, norm)


@pytest.mark.parametrize("target", [None, 1])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("n_scores", "options"),
    [
        (1, {}),
        (1, {"link": "logistic", "divisor": 6.0}),
        (1, {"link": "logistic", "sum_dtype": "float32", "row_dtype": "float32"}),
        (3, {"link": "softmax"}),
        (3, {"link": "softmax", "sum_dtype": "float32", "per_tree": False}),
    ],
)
def test_boosters_equal_brute_force(n_scores, options, norm, target):
    model = BoostedClassifier(random_sum(4, n_scores, **options))
    assert len(set(model.predict(GRID))) > 1
    assert_optimal(*attack_and_brute_force(model, norm, target))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("n_scores", "options"),
    [
        # Leaves about as large as a float32's last place at the base score.
        (2, {"base_score": np.array([2.0**24, 2.0**24]), "sum_dtype": "float32"}),
        (2, {"base_score": np.array([2.0**53, 2.0**53])}),
        # Scores so small that the link rounds them to a tie.
        (1, {"size": 1e-7, "link": "logistic", "sum_dtype": "float32"}),
        (3, {"size": 1e-16, "link": "softmax"}),
    ],
)
def test_bounds_hold_where_rounding_decides(n_scores, options, seed):
    model = BoostedClassifier(random_sum(seed, n_scores, **options))
    for target in (None, 0, 1):
        result, expected = attack_and_brute_force(model, 1, target)
        assert result.method == "trees" or not expected.any()
        assert (result.lower_bound <= expected).all()
        if target is None:
            curve = robustness_curve(
                model, ROWS, result.original_predictions, budgets=[1, 3], norm=1, **OPTIONS
            )
            safe = (expected > curve.budgets[:, None]).mean(axis=1)
            assert (curve.certified_accuracy <= safe).all()


def with_threshold(model, threshold, method):
    cut = FixedThresholdClassifier(
        FrozenEstimator(model), threshold=threshold, response_method=method
    )
    return cut.fit(GRID, model.predict(GRID))


@pytest.mark.parametrize("threshold", [-1.3, 0.9, 1e9])
@pytest.mark.parametrize(
    "options", [{"divisor": 2.0}, {"link": "logistic", "sum_dtype": "float32"}]
)
def test_a_booster_under_a_threshold_equals_brute_force(options, threshold):
    model = BoostedClassifier(random_sum(4, 1, **options))
    assert_optimal(
        *attack_and_brute_force(with_threshold(model, threshold, "decision_function"), 1)
    )


@pytest.mark.parametrize("model", [RandomForestClassifier(4), DecisionTreeClassifier(max_depth=2)])
def test_votes_under_a_threshold(model):
    X, y = grid_data()
    model.set_params(random_state=0).fit(X, y == 1)
    assert_optimal(*attack_and_brute_force(with_threshold(model, 0.31, "predict_proba"), 2))
    # Votes can fall on this threshold, where the bound must allow for either answer.
    result, expected = attack_and_brute_force(with_threshold(model, 0.25, "predict_proba"), 2)
    assert (result.lower_bound <= expected).all()
    assert result.success.tolist() == np.isfinite(expected).tolist()


def test_rounded_rows_cross_a_threshold_later():
    ensemble = random_sum(0, 1, thresholds=np.array([np.float32(0.1)], float), row_dtype="float32")
    model = BoostedClassifier(ensemble)
    result = minimal_perturbation(model, np.zeros((1, 3)))
    assert result.success.all()
    assert result.lower_bound == result.distance > np.float32(0.1) * (1 + 2.0**-26)
    assert model.predict(np.nextafter(result.X, 0)) == result.original_predictions


@pytest.mark.parametrize("sum_dtype", ["float64", "float32"])
@pytest.mark.parametrize("link", ["identity", "exp", "logistic"])
def test_shifts_equal_brute_force(link, sum_dtype):
    model = BoostedRegressor(random_sum(2, 1, link=link, sum_dtype=sum_dtype, divisor=2.0))
    within = np.abs((GRID - ROWS[:, None]) / SCALE).sum(axis=2) <= 2
    for sign in (1, -1):
        shifts = sign * (model.predict(GRID).astype(float) - model.predict(ROWS)[:, None])
        expected = np.where(within, shifts, 0).max(axis=1)
        result = shift_prediction(model, ROWS, eps=2, direction=sign, norm=1, **OPTIONS)
        assert (result.upper_bound >= expected).all()
        np.testing.assert_allclose(result.upper_bound, expected, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(sign * result.shift, expected, rtol=1e-6, atol=1e-6)
