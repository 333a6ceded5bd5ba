"""Boosting against a bound on the loss under attack."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from fastml import ThreatModel
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.evasion import RobustBoostingClassifier, robustness_curve
from tests.support import assert_passes_estimator_checks, assert_same_bits_on_any_threads

SMALL = {"n_estimators": 15, "min_child_weight": 0.2, "random_state": 0}


def applicants(n_rows=400, n_classes=2):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.integers(0, 8, n_rows),
            "b": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(0, 8, n_rows)),
            "job": rng.choice(np.array(["cook", "judge", "nurse", "pilot", None]), n_rows),
        }
    )
    score = X.a + X.b.fillna(9) + 4 * X.job.isin(["judge", "pilot"]) + rng.normal(size=n_rows)
    return X, pd.qcut(score, n_classes, labels=False).to_numpy()


def brute_force_accuracy(model, X, y, steps_a, steps_b, jobs, target=None):
    is_safe = model.predict(X) == y
    for a, b, job in itertools.product(steps_a, steps_b, [None, *jobs]):
        changed = X.assign(a=X.a + a, b=X.b + b, job=X.job.mask(X.job.notna(), job or X.job))
        is_safe &= (model.predict(changed) == y) | (y == target)
    return is_safe.mean()


BOTH = [-1, 0, 1]
THREATS = {
    "numbers": ({"mutable": ["a", "b"]}, (BOTH, BOTH, [])),
    "one way": ({"increase_only": "a", "mutable": "a", "scale": {"a": 2}}, ([0, 1, 2], [0], [])),
    "any job": ({"mutable": ["job"]}, ([0], [0], ["cook", "judge", "nurse", "pilot"])),
    "one job": ({"levels": {"job": ["cook"]}}, (BOTH, BOTH, ["cook"])),
    "a new job": ({"levels": {"job": ["poet"]}, "mutable": "job"}, ([0], [0], ["poet"])),
    "a job too dear": ({"scale": {"job": 0.5}}, (BOTH, BOTH, [])),
    "a target": ({"mutable": ["a", "b"], "target": 1}, (BOTH, BOTH, [], 1)),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", THREATS)
def test_the_bound_holds_and_the_model_beats_plain_boosting_under_attack(name, n_classes):
    (fields, changes), (X, y) = THREATS[name], applicants(n_classes=n_classes)
    threat = ThreatModel(budget=1, integer=["a", "b"], **fields)
    model = RobustBoostingClassifier(threat=threat, **SMALL).fit(X, y)
    plain = HistGradientBoostingClassifier(max_iter=30, min_samples_leaf=5).fit(X, y)
    attacked = brute_force_accuracy(model, X, y, *changes)
    assert attacked - 0.05 < model.certified_train_score_ <= attacked
    assert model.certified_train_score_ > brute_force_accuracy(plain, X, y, *changes)


@pytest.mark.parametrize("seed", range(5))
def test_a_stump_has_the_threshold_with_the_least_loss_under_attack(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 30, 200), np.arange(200) % 2
    x = x + 8 * y
    # From scores of 0, every row has a gradient of 1/2 and a Hessian of 1/4, times one factor.
    factor, l2 = 0.5**0.7, 1.0

    def gain(threshold):
        is_left = np.where(y == 1, x - 2 <= threshold, x + 2 <= threshold)
        sides = y[is_left], y[~is_left]
        sums = np.array([[(each - 0.5).sum(), len(each) / 4] for each in sides]) * factor
        steps = sums[:, 0] / (sums[:, 1] + l2)
        return steps @ sums[:, 0] * (steps[0] < steps[1]), steps

    best, steps = max(map(gain, np.arange(37) + 0.5), key=lambda found: found[0])
    options = {"n_estimators": 1, "max_leaf_nodes": 2, "learning_rate": 1, "l2_regularization": l2}
    model = RobustBoostingClassifier(eps=2, min_child_weight=0.01, **options).fit(x[:, None], y)
    scores = model.decision_function(np.arange(38)[:, None])
    assert gain(np.argmax(scores > scores[0]) - 0.5)[0] == pytest.approx(best)
    np.testing.assert_allclose(scores[[0, -1]], steps, rtol=1e-5)


@pytest.mark.parametrize("sizes", [(3000, 6), (3000, 30), (2000, 1000, 8), (6, 6), (5, 5, 5)])
def test_the_defaults_learn_a_rare_class_and_a_tiny_table(sizes):
    rng = np.random.default_rng(0)

    def rows(labels):
        return rng.uniform(0, 1, (len(labels), 2)) + np.outer(labels, [3, 0])

    y, y_new = (np.repeat(np.arange(len(sizes)), each) for each in (sizes, 50))
    model = RobustBoostingClassifier(random_state=0).fit(rows(y), y)
    assert model.certified_train_score_ == 1
    np.testing.assert_equal(model.predict(rows(y_new)), y_new)


def test_a_fragile_column_is_used_only_if_the_attacker_cannot_move_it():
    y = np.arange(200) % 2
    X = np.column_stack([0.01 * y, np.where(np.arange(200) < 20, 1 - y, y)])
    for mutable, expected in [([0, 1], 0.9), ([1], 1.0)]:
        threat = ThreatModel(budget=0.1, mutable=mutable)
        model = RobustBoostingClassifier(threat=threat).fit(X, y)
        assert robustness_curve(model, X, y, threat=threat).certified_accuracy[-1] == expected
        assert model.certified_train_score_ == expected


def test_a_one_hot_group_is_one_category():
    X, y = applicants()
    X = pd.get_dummies(X.fillna({"job": "none", "b": 9}), dtype=float)
    group = [name for name in X if name.startswith("job")]
    threat = ThreatModel(budget=1, one_hot=[group], mutable=group)
    model = RobustBoostingClassifier(threat=threat, **SMALL).fit(X, y)
    shuffled = X.assign(**{name: X[name].to_numpy()[::-1] for name in group})
    np.testing.assert_array_equal(model.decision_function(shuffled), model.decision_function(X))


def test_rows_of_weight_0_change_nothing():
    X, y = applicants()
    X, weights = X[["a", "b"]].to_numpy(), np.arange(len(y)) % 3
    kept = weights > 0
    first, second = (
        RobustBoostingClassifier(eps=1, **SMALL).fit(*rows).decision_function(X)
        for rows in [(X + 1e6 * ~kept[:, None], y, weights), (X[kept], y[kept], weights[kept])]
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0, 5)}, "outside the bounds"),
        ({"eps": 1, "threat": ThreatModel(budget=2)}, "conflicts"),
        ({"threat": ThreatModel(target="yes")}, "'yes' is not among the classes"),
        ({"threat": ThreatModel(mutable=["jbo"])}, "'jbo'"),
    ],
)
def test_a_threat_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        RobustBoostingClassifier(**options).fit(*applicants())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_any_threads_give_the_same_bits(n_classes):
    X = np.random.default_rng(0).random((9000, 12))
    y = (X[:, :3].sum(axis=1) * 2).astype(int) % n_classes
    model = RobustBoostingClassifier(eps=0.02, n_estimators=2, max_features=0.7, random_state=0)
    assert_same_bits_on_any_threads(lambda: model.fit(X, y).decision_function(X))


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_sparse_rows_with_missing_cells_give_the_dense_model(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)) * rng.choice([1, 0, np.nan], (400, 4))
    y = np.isnan(X[:, 0]) | (X[:, 1] > 0.5)
    model = RobustBoostingClassifier(eps=0.05, n_estimators=10, random_state=0)
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_array_equal(model.fit(form(X), y).decision_function(form(X)), expected)
    assert model.predict(form(X))[np.isnan(X[:, 0])].all()


def test_estimator_checks():
    excused = {
        f"check_sample_weight_equivalence_on_{layout}_data": "rows are sampled by their gradients"
        for layout in ("dense", "sparse")
    }
    assert_passes_estimator_checks(RobustBoostingClassifier(eps=0.01, **SMALL), excused)
