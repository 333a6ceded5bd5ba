"""What the tests of all estimators share."""

import functools
import warnings

import numpy as np
import pytest
from sklearn.utils import get_tags

from tests import catalogue

TAGS = {name: get_tags(catalogue.make(name)) for name in catalogue.ESTIMATORS}
CLASSIFIERS = [name for name in TAGS if TAGS[name].estimator_type == "classifier"]
REGRESSORS = [name for name in TAGS if TAGS[name].estimator_type == "regressor"]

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


def assert_finite(found):
    for method, values in found.items():
        values = np.asarray(values)
        if values.dtype.kind == "f":
            # A density may be too small for even its logarithm to hold.
            assert (np.isfinite(values) | (method == "score_samples") & (values < 0)).all(), method
    if "predict_proba" in found:
        assert found["predict_proba"].min() >= 0
        np.testing.assert_allclose(found["predict_proba"].sum(axis=1), 1, rtol=1e-5)
