"""Odd shapes, types, strides and magnitudes end in a finite answer or a clear error."""

from functools import partial

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from fastml import evasion, poisoning, privacy
from tests import catalogue
from tests.all_estimators.cases import (
    answers,
    assert_finite,
    every_estimator,
    fitted,
    refit_answers,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# The draws are too plain to need shrinking.
few = settings(max_examples=6, phases=[Phase.explicit, Phase.generate])
TYPES = [("f8", 1), ("f8", 1e-200), ("f8", 1e200), ("f4", 1e-30), ("f4", 1e30), ("f2", 1)]
TYPES += [("u1", 30), ("i8", 2**59), ("?", 1)]
kinds = st.sampled_from(TYPES)
steps = st.sampled_from([1, -1])
# NumPy's and SciPy's own words, which tell a user nothing about the input.
OBSCURE = ("broadcast", "zero-size", "infs or NaNs", "reshape array", "incompatible function")


def unless_refused(compute):
    try:
        return compute()
    except (ValueError, TypeError) as error:
        if isinstance(error, np.linalg.LinAlgError) or any(word in str(error) for word in OBSCURE):
            raise
        return None


def recast(X, kind, step):
    return (X * kind[1]).astype(kind[0])[::step]


# An overflow may warn on its way to an error; what counts here is the outcome.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@every_estimator
@few
@given(n_rows=st.sampled_from([17, 1, 2, 5]), width=st.integers(1, 4), kind=kinds, step=steps)
@example(n_rows=17, width=4, kind=("f8", 1e200), step=1)
@example(n_rows=17, width=4, kind=("f8", 1e-200), step=1)
@example(n_rows=17, width=4, kind=("f4", 1e30), step=1)
def test_estimators(name, n_rows, width, kind, step):
    X, y = catalogue.rows_for(name, n_rows)
    X = recast(X[..., :width], kind, step)
    try:
        found = unless_refused(lambda: refit_answers(name, X, y[::step]))
    except MemoryError:
        # It keeps a count for every code up to the largest.
        if name != "CategoricalNB":
            raise
        return
    if found is not None:
        assert_finite(found)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["LogisticRegression", "SVC", "MLPClassifier"])
@pytest.mark.parametrize("attack", [evasion.fgsm, partial(evasion.pgd, random_state=0)])
@few
@given(n_rows=st.integers(1, 4), kind=kinds, step=steps, eps=st.sampled_from([0.5, 0, 1e9]))
def test_evasion_keeps_its_budget_and_tells_the_truth(name, attack, n_rows, kind, step, eps):
    X, y = catalogue.rows_for(name, n_rows)
    X = recast(X, kind, step)
    result = unless_refused(lambda: attack(fitted(name), X, y, eps=eps))
    if result is not None:
        assert np.abs(result.X.astype(float) - X).max() <= eps * (1 + 1e-6)
        np.testing.assert_equal(result.success, fitted(name).predict(result.X) != y)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "attack"),
    [("Ridge", poisoning.poison_regression), ("LogisticRegression", poisoning.poison_classifier)],
)
@few
@given(n_rows=st.sampled_from([17, 1, 5]), kind=kinds, step=steps)
def test_poison_stays_in_the_range_of_the_rows(name, attack, n_rows, kind, step):
    X, y = catalogue.rows_for(name, n_rows)
    X, model = recast(X, kind, step), catalogue.make(name)
    poison = unless_refused(lambda: attack(model, X, y, rate=0.2, max_iter=2, random_state=0))
    if poison is not None:
        assert ((X.min(axis=0) <= poison.X) & (X.max(axis=0) >= poison.X)).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["LogisticRegression", "RandomForestClassifier", "GaussianNB"])
@few
@given(n_rows=st.integers(1, 3), kind=kinds, step=steps, norm=st.sampled_from(["inf", 1, 2]))
def test_the_smallest_change_tells_the_truth(name, n_rows, kind, step, norm):
    X, model = recast(catalogue.rows_for(name, n_rows)[0], kind, step), fitted(name)
    options = {"norm": norm, "max_queries": 100, "random_state": 0}
    result = unless_refused(lambda: evasion.minimal_perturbation(model, X, **options))
    if result is not None:
        assert np.isfinite(result.X).all()
        np.testing.assert_equal(result.success, model.predict(result.X) != model.predict(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["Ridge", "DecisionTreeRegressor", "SVR"])
@few
@given(n_rows=st.integers(1, 3), kind=kinds, step=steps)
def test_a_shift_keeps_its_budget(name, n_rows, kind, step):
    X = recast(catalogue.rows_for(name, n_rows)[0], kind, step)
    options = {"eps": 0.5, "max_queries": 100, "random_state": 0}
    result = unless_refused(lambda: evasion.shift_prediction(fitted(name), X, **options))
    if result is not None:
        assert np.abs(result.X.astype(float) - X).max() <= 0.5 * (1 + 1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["GaussianNB", "Ridge"])
@few
@given(n_rows=st.sampled_from([17, 1, 5]), kind=kinds, step=steps)
def test_membership_scores_are_finite(name, n_rows, kind, step):
    X, y = catalogue.rows_for(name, 2 * n_rows)
    X = recast(X, kind, step)
    groups = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    options = {"n_shadows": 4, "n_jobs": 1, "random_state": 0}
    result = unless_refused(lambda: privacy.membership_inference(fitted(name), *groups, **options))
    if result is not None:
        assert result.scores.shape == (len(X),)
        assert np.isfinite(result.scores).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@every_estimator
@pytest.mark.parametrize("kind", [("f8", 1e200), ("f4", 3e37)], ids=["float64", "float32"])
def test_rows_far_beyond_the_training_rows(name, kind):
    X = recast(catalogue.rows_for(name, 6)[0], kind, 1)
    if (found := unless_refused(lambda: answers(fitted(name), X))) is not None:
        assert_finite(found)
