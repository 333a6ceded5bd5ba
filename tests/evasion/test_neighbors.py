import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import sklearn.neighbors
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastml.evasion import minimal_perturbation
from fastml.neighbors import KNeighborsClassifier


def clouds(n_rows, n_columns):
    random = np.random.default_rng(0)
    X = random.random((n_rows, n_columns))
    return X, np.digitize(X[:, 0] + X[:, 1] + 0.1 * random.normal(size=n_rows), [0.8, 1.2])


def assert_near_optimal(result, optimum):
    assert result.method == "neighbors"
    assert result.success.all()
    ratios = result.distance / optimum
    assert np.median(ratios) < 1.03
    assert ratios.mean() < 1.15


@pytest.mark.parametrize("norm", [np.inf, 2, 1])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (KNeighborsClassifier(1), None),
        (KNeighborsClassifier(5), 2),
        (KNeighborsClassifier(4, weights="distance", p=1), None),
        (make_pipeline(StandardScaler(), sklearn.neighbors.KNeighborsClassifier(3)), None),
    ],
)
def test_is_close_to_a_fine_grid(model, target, norm):
    X, y = clouds(100, 2)
    model.fit(X[:70], y[:70])
    rows = X[70:][model.predict(X[70:]) != target]
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 200)] * 2), axis=2).reshape(-1, 2)
    labels = model.predict(grid)
    wins = labels != model.predict(rows)[:, None] if target is None else labels == target
    optimum = np.where(wins, np.linalg.norm(grid - rows[:, None], norm, axis=2), np.inf).min(axis=1)
    result = minimal_perturbation(
        model, rows, norm=norm, bounds=(0, 1), target=target, method="neighbors"
    )
    assert_near_optimal(result, optimum)


def test_is_close_to_the_nearest_voronoi_cell():
    X, y = clouds(48, 10)
    X, rows, y = X[:40], X[40:], y[:40]
    model = KNeighborsClassifier(1).fit(scipy.sparse.csr_array(X), y)

    def reach(row, guide):
        # The least t for which a change within [-t, t] makes the guide the nearest row.
        ones, eye = np.ones((10, 1)), np.eye(10)
        closer = np.hstack([2 * (X - guide), np.zeros((40, 1))])
        room = np.square(X - row).sum(axis=1) - np.square(guide - row).sum()
        limits = np.vstack([closer, np.hstack([eye, -ones]), np.hstack([-eye, -ones])])
        ends = np.append(room, np.zeros(20))
        return scipy.optimize.linprog(np.eye(11)[10], limits, ends, bounds=(None, None)).fun

    pairs = zip(rows, model.predict(rows), strict=True)
    optimum = np.array([min(reach(row, guide) for guide in X[y != own]) for row, own in pairs])
    result = minimal_perturbation(model, rows, method="neighbors")
    assert (result.distance >= optimum - 1e-7).all()
    assert_near_optimal(result, optimum)


def test_changes_a_category_when_nothing_else_may_change():
    X, _ = clouds(90, 2)
    frame = pd.DataFrame({"size": X[:, 0], "job": np.resize(["a", "b", "c"], 90)})
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encoder, KNeighborsClassifier(3)).fit(frame, frame.job == "c")
    result = minimal_perturbation(model, frame[:9], mutable=["job"], norm=2, method="neighbors")
    np.testing.assert_array_equal(result.distance, 1)
    np.testing.assert_array_equal(result.X.job == "c", frame.job[:9] != "c")


def test_a_class_too_small_to_win_is_a_failure():
    X, _ = clouds(20, 2)
    model = KNeighborsClassifier(5).fit(X, np.arange(20) == 0)
    result = minimal_perturbation(model, X[:3], method="neighbors")
    assert not result.success.any()
    np.testing.assert_array_equal(result.X, X[:3])
