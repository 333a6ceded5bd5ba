"""What the tests of all estimators share."""

import functools
import warnings

import numpy as np
import pytest
from sklearn.utils import get_tags

from fastml import evasion, poisoning, privacy
from fastml.audit import audit_model
from tests import catalogue

TAGS = {name: get_tags(catalogue.make(name)) for name in catalogue.ESTIMATORS}
CLASSIFIERS = [name for name in TAGS if TAGS[name].estimator_type == "classifier"]
REGRESSORS = [name for name in TAGS if TAGS[name].estimator_type == "regressor"]
# A fixed number of gradient steps, or added noise, stops short of the optimum.
_STOCHASTIC = ("SGD", "MLP", "Network", "CNN", "RNN", "Auto", "Private", "Adversarial", "Percep")
EXACT = [name for name in TAGS if not name.startswith(_STOCHASTIC)]
# NumPy's and SciPy's own words, which tell a user nothing about the input.
_OBSCURE = ("broadcast", "zero-size", "infs or NaNs", "reshape array", "incompatible function")

ATTACKS = {
    "fgsm": functools.partial(evasion.fgsm, eps=0.1),
    "pgd": functools.partial(evasion.pgd, eps=0.1),
    "smallest change": lambda model, X, y: evasion.minimal_perturbation(model, X),
    "robustness curve": evasion.robustness_curve,
    "poison": functools.partial(poisoning.poison_classifier, rate=0.1),
    "poisoning curve": lambda model, X, y: poisoning.poisoning_curve(model, X, y, X, y),
    "membership": lambda model, X, y: privacy.membership_inference(model, X, y, X, y),
    "attribute": functools.partial(privacy.attribute_inference, column=1),
    "inversion": lambda model, X, y: privacy.model_inversion(
        model, "bee", bounds=(0, 9), start=X[:1]
    ),
    "audit": lambda model, X, y: audit_model(model, X, y, X, y, verbose=0),
}

every_estimator = pytest.mark.parametrize("name", catalogue.ESTIMATORS)


@functools.cache
def fitted(name):
    """A model of the catalogue's rows, which no test may change."""
    return catalogue.fit(name, *catalogue.rows_for(name))


def answers(model, X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return catalogue.answers(model, X)


def refit_answers(name, X, y):
    return answers(catalogue.fit(name, X, y), X)


def unless_refused(compute):
    """The result, or None after a clear error."""
    try:
        return compute()
    except (ValueError, TypeError) as error:
        if isinstance(error, np.linalg.LinAlgError) or any(word in str(error) for word in _OBSCURE):
            raise
    except MemoryError as error:
        # CategoricalNB keeps a count for every code up to the largest.
        if "Counting the categories" not in str(error):
            raise
    return None


def assert_finite(found):
    for method, values in found.items():
        values = np.asarray(values)
        if values.dtype.kind == "f":
            # A density may be too small for even its logarithm to hold.
            assert (np.isfinite(values) | (method == "score_samples") & (values < 0)).all(), method
    if "predict_proba" in found:
        assert found["predict_proba"].min() >= 0
        np.testing.assert_allclose(found["predict_proba"].sum(axis=1), 1, rtol=1e-5)
