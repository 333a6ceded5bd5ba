import numpy as np
import pytest
import scipy.optimize
import sklearn.svm

from fastml.evasion import fgsm, minimal_perturbation, pgd, shift_prediction
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.svm import SVC
from tests.evasion.models import NORMS, blobs, grid, length, linear_classifier


@pytest.mark.parametrize("attack", [fgsm, pgd])
@pytest.mark.parametrize("offset", [0, -6, 1e4])
def test_the_whole_budget_goes_against_the_weights(attack, offset):
    result = attack(linear_classifier([3, 4], offset), [[1, 1]], [1], eps=0.5, norm=2)
    np.testing.assert_allclose(result.X, [[0.7, 0.6]], atol=1e-9)
    assert result.distance[0] <= 0.5
    assert result.success[0] == (offset == -6)


@pytest.mark.parametrize(("norm", "distance"), [("inf", 1), (2, 7 / 5), (1, 7 / 4)])
def test_the_distance_is_the_score_over_the_dual_norm(norm, distance):
    result = minimal_perturbation(linear_classifier([3, 4], 0), [[1, 1]], norm=norm)
    assert result.method == "linear"
    assert result.success.all()
    np.testing.assert_allclose([result.distance, result.lower_bound], distance, rtol=1e-10)


def nearest_by_slsqp(model, x, target, norm):
    """The variables are each column's rise and fall, and the largest change."""
    width = len(x)
    duels = model.coef_[target] - model.coef_, model.intercept_[target] - model.intercept_

    def change(z):
        return z[:width] - z[width:-1]

    def leads(z):
        return np.delete(duels[0] @ (x + change(z)) + duels[1], target)

    cost = {"inf": lambda z: z[-1], 2: lambda z: change(z) @ change(z), 1: lambda z: z[:-1].sum()}
    found = scipy.optimize.minimize(
        cost[norm],
        np.zeros(2 * width + 1),
        method="SLSQP",
        bounds=[(0, room) for room in (*(1 - x), *x, 1)],
        constraints=[
            {"type": "ineq", "fun": leads},
            {"type": "ineq", "fun": lambda z: z[-1] - z[:-1]},
        ],
        tol=1e-10,
    )
    # Rounding decides whether SLSQP reports success at the optimum.
    return length(change(found.x), norm) if leads(found.x).min() > -1e-6 else np.inf


@pytest.mark.parametrize("norm", NORMS)
def test_bounded_optimum_equals_a_general_solver(norm):
    X, y = blobs(n_classes=4)
    model, X = LogisticRegression(C=100).fit(X, y), np.clip(3 * X[:8] - 1, 0, 1)
    expected = np.array([[nearest_by_slsqp(model, x, to, norm) for x in X] for to in range(4)])
    others = np.where(np.arange(4)[:, None] == model.predict(X), np.inf, expected)
    for target, wanted in [*enumerate(expected), (None, others.min(axis=0))]:
        result = minimal_perturbation(model, X, norm=norm, bounds=(0, 1), target=target)
        np.testing.assert_allclose(result.distance, wanted, rtol=1e-4, atol=1e-7)
        np.testing.assert_allclose(result.lower_bound, wanted, rtol=1e-4, atol=1e-7)
        assert (result.lower_bound <= result.distance).all()


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("n_classes", "target"), [(2, None), (2, 1), (4, None), (4, 2)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_integer_optimum_equals_brute_force(norm, n_classes, target, has_ties):
    random = np.random.default_rng(n_classes)
    weights = random.normal(0, 2, (n_classes if n_classes > 2 else 1, 4))
    weights = weights.round() if has_ties else weights
    model, scale = linear_classifier(weights, -2 * weights.sum(axis=1)), [1, 0.7, 2.5, 1.3]
    points = grid(*[range(6)] * 4)
    X, labels = points[random.choice(len(points), 15)], model.predict(points)
    fooling = labels != model.predict(X)[:, None] if target is None else labels == target
    distances = length((points - X[:, None]) / scale, norm)
    expected = np.where(fooling, distances, np.inf).min(axis=1)

    result = minimal_perturbation(
        model, X, norm=norm, bounds=(0, 5), scale=scale, integer=True, target=target
    )
    assert result.success.all()
    np.testing.assert_array_equal(result.X % 1, 0)
    assert (result.lower_bound <= expected).all()
    assert (result.distance >= expected - 1e-12).all()
    if target != 2 or not (norm == 2 or has_ties):
        np.testing.assert_allclose(result.distance, expected, rtol=1e-10)
    if target != 2 and not has_ties:
        np.testing.assert_allclose(result.lower_bound, expected, rtol=1e-9)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("direction", ["up", "down", "both"])
def test_largest_shift_equals_brute_force(norm, direction):
    points, scale = grid(*[range(6)] * 4), [1, 0.7, 2.5, 1.3]
    model, X = LinearRegression().fit(points, points @ [1.3, -2.1, 0.4, 0.9]), points[::97]
    shifts = model.predict(points) - model.predict(X)[:, None]
    shifts = {"up": shifts, "down": -shifts, "both": abs(shifts)}[direction]
    expected = np.where(length((points - X[:, None]) / scale, norm) <= 2.2, shifts, 0).max(axis=1)
    result = shift_prediction(
        model, X, eps=2.2, direction=direction, norm=norm, bounds=(0, 5), scale=scale, integer=True
    )
    np.testing.assert_allclose(abs(result.shift), expected, atol=1e-9)
    np.testing.assert_allclose(result.upper_bound, expected, atol=1e-9)
    assert (abs(result.shift) <= result.upper_bound).all()


def test_a_row_that_cannot_be_fooled_is_proven_safe():
    model = linear_classifier([3, 4], 0)
    result = minimal_perturbation(model, [[1.0, 1.0]], mutable=[0], bounds=(0, 1))
    assert not result.success[0]
    assert result.distance[0] == result.lower_bound[0] == np.inf
    np.testing.assert_array_equal(result.X, [[1, 1]])


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_tiny_huge_and_offset_columns(norm, unit, offset):
    model = linear_classifier(np.array([3, 4]) / unit, -7 * offset)
    result = minimal_perturbation(model, [[unit + offset] * 2], norm=norm)
    expected = unit * {"inf": 1, 2: 7 / 5, 1: 7 / 4}[norm]
    np.testing.assert_allclose(result.distance, expected, rtol=1e-4)
    assert result.lower_bound[0] <= expected <= result.distance[0]


@pytest.mark.parametrize("kind", [SVC, sklearn.svm.SVC])
def test_a_linear_kernel_is_solved_exactly(kind):
    X, y = blobs(n_classes=2)
    model = kind(kernel="linear").fit(X, y)
    result = minimal_perturbation(model, X, norm=2)
    expected = abs(model.decision_function(X)) / np.linalg.norm(model.coef_)
    np.testing.assert_allclose([result.distance, result.lower_bound], [expected] * 2, atol=1e-7)
