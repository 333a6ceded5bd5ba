"""Models and rows for which a bound or a verdict could come out wrong."""

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
import sklearn.tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml.evasion import minimal_perturbation, pgd
from fastml.linear_model import LogisticRegression
from tests.evasion.models import NORMS, blobs, length, linear_classifier

X, y = blobs(n_classes=2, n_rows=60)


def scaled_logistic(**options):
    return make_pipeline(StandardScaler(**options), sklearn.linear_model.LogisticRegression())


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_a_scaler_that_works_in_place_alters_neither_input_nor_result(wrap):
    model, rows = scaled_logistic(copy=False).fit(X.copy(), y), wrap(X.copy())
    result = pgd(model, rows, eps=0.01, steps=2)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_allclose(length(np.asarray(result.X) - X, "inf"), 0.01)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e6), ("f4", 1e9), ("f8", 1e12), ("f8", 1e18)])
def test_a_row_of_zeros_among_large_numbers(dtype, size):
    rows = pd.DataFrame((X * size).astype(dtype))
    model = scaled_logistic().fit(rows, y)
    zeros = rows[:1] * 0
    slopes = model[1].coef_[0] / model[0].scale_
    exact = abs(model.decision_function(zeros)) / np.linalg.norm(slopes)
    result = minimal_perturbation(model, zeros, norm=2)
    assert result.lower_bound <= exact
    np.testing.assert_allclose([result.lower_bound, result.distance], [exact, exact], rtol=1e-4)


def test_a_wide_frame_of_mixed_types_is_attacked_in_the_precision_of_the_model():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(100, 3, (100, 40)).astype("f4")).add_prefix("x")
    rows["count"] = random.integers(0, 5, 100).astype("i1")
    model = make_pipeline(StandardScaler(), sklearn.tree.DecisionTreeClassifier(random_state=0))
    result = minimal_perturbation(model.fit(rows, rows.x0 + rows.x1 > 200), rows)
    assert result.success.all()
    np.testing.assert_array_equal(result.lower_bound, result.distance)


def test_nothing_is_proven_for_a_subclass_with_its_own_rule():
    class Cautious(LogisticRegression):
        def predict(self, X):
            return (self.decision_function(X) > 0.5).astype(int)

    model = Cautious().fit(X, y)
    result = minimal_perturbation(model, X[:6], norm=2, random_state=0)
    assert result.lower_bound is None
    exact = abs(model.decision_function(X[:6]) - 0.5) / np.linalg.norm(model.coef_)
    np.testing.assert_allclose(result.distance, exact, rtol=0.05)


@pytest.mark.parametrize(
    ("dtype", "slope", "end"), [("u4", -1, 0), ("u1", 1, 255), ("Int8", 1, 127)]
)
def test_integers_stay_within_their_type(dtype, slope, end):
    rows = pd.DataFrame({0: [5]}, dtype=dtype)
    result = pgd(linear_classifier([slope], [-1000]), rows, eps=500)
    pd.testing.assert_frame_equal(result.X, pd.DataFrame({0: [end]}, dtype=dtype))


@pytest.mark.parametrize(("drift", "succeeds"), [(1e-6, True), (0.5, False)])
def test_a_model_whose_rounding_depends_on_the_batch(drift, succeeds):
    model = linear_classifier([1.0], [-1.0])
    # Only the last call sees both rows, since the second has the target already.
    model.predict = lambda rows: (rows[:, 0] > 1 + drift * (len(rows) == 2)).astype(int)
    result = minimal_perturbation(model, [[0.0], [3.0]], target=1)
    assert result.success[0] == succeeds
    assert result.X[0, 0] == pytest.approx(float(succeeds), abs=1e-3)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("room", [0, 1e-6])
def test_a_steep_column_with_little_room_leaves_a_targeted_attack_exact(norm, room):
    # Class 0 wins once each of the other columns, helped by the first, reaches 3.
    model = linear_classifier([[0, 0, 0], [-1e6, -1, 0], [-1e6, 0, -1]], [0, 3, 3])
    result = minimal_perturbation(model, [[0.0] * 3], norm=norm, target=0, bounds={0: (0, room)})
    exact = length([room, 3 - 1e6 * room, 3 - 1e6 * room], norm)
    assert result.lower_bound <= exact <= result.distance
    np.testing.assert_allclose(result.distance, result.lower_bound, rtol=1e-4)
