"""A pipeline step with ``copy=False`` changes neither the user's rows nor an attack's result."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml import evasion, poisoning, privacy
from fastml.linear_model import LogisticRegression, Ridge
from fastml.model_selection import bias_variance
from tests import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDED = {"random_state": 0}
POISON = {"max_iter": 2, **SEEDED}


def membership(model, X, y):
    groups = X[:30], y[:30], X[30:], y[30:]
    return privacy.membership_inference(model, *groups, n_shadows=4, **SEEDED).scores


def attribute(model, X, y):
    return vars(privacy.attribute_inference(model, X, y, column=1, **SEEDED))


def inversion(model, X, y):
    return privacy.model_inversion(model, y[0], bounds=(0, 9), start=X[:1], n_starts=1)


def poison(model, X, y):
    attack = poisoning.poison_regression if y.dtype == float else poisoning.poison_classifier
    return attack(model, X, y, rate=0.1, **POISON).X


def poisoning_curve(model, X, y):
    return poisoning.poisoning_curve(model, X, y, X, y, rates=[0, 0.1], **POISON).errors


def robustness_curve(model, X, y):
    return evasion.robustness_curve(model, X, y).distance


def decomposition(model, X, y):
    return vars(bias_variance(model, X, y, X, y, n_rounds=3, **SEEDED))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize(
    ("learner", "call"),
    [
        *((Ridge, call) for call in (membership, attribute, poison, poisoning_curve)),
        *((LogisticRegression, call) for call in (inversion, poison, robustness_curve)),
        (Ridge, decomposition),
    ],
)
def test_the_result_is_that_of_a_step_that_copies(learner, call, form):
    kept, y = catalogue.rows_for(learner.__name__)
    results = []
    for copies in (True, False):
        model = make_pipeline(StandardScaler(copy=copies), learner()).fit(kept.copy(), y)
        results.append(np.asarray(call(model, X := form(kept.copy()), y)).tolist())
        np.testing.assert_array_equal(X, kept)
        assert model[0].copy is copies
    np.testing.assert_equal(*results)
