"""Small models and tables for the tests of attacks."""

import itertools

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastml.linear_model import LogisticRegression

NORMS = ["inf", 2, 1]


class OnlyPredict:
    """Hides all of a model but ``predict``, and counts the rows that it is asked about."""

    def __init__(self, model):
        self._predict, self.queries = model.predict, 0

    def predict(self, X):
        self.queries += len(X)
        return self._predict(X)


def linear_classifier(weights, offsets):
    model = LogisticRegression()
    model.coef_ = np.atleast_2d(np.array(weights, float))
    model.intercept_ = np.atleast_1d(np.array(offsets, float))
    model.classes_ = np.arange(max(2, len(model.coef_)))
    model.n_features_in_ = model.coef_.shape[1]
    return model


def length(change, norm):
    return np.linalg.norm(change, ord=float(norm), axis=-1)


def grid(*axes):
    return np.array(list(itertools.product(*axes)), float)


def blobs(n_classes=3, n_rows=150, width=4, seed=0):
    """Overlapping classes within the unit box."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    centres = random.uniform(0.25, 0.75, (n_classes, width))
    return np.clip(centres[y] + random.normal(0, 0.08, (n_rows, width)), 0, 1), y


def loans(n_rows=240):
    """A frame with floats, gaps, integers, booleans and text, an odd index, and text labels."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": random.normal(50, 10, n_rows),
            "children": random.integers(0, 5, n_rows),
            "owner": random.random(n_rows) < 0.5,
            "job": random.choice(["clerk", "cook", "nurse", "pilot"], n_rows),
            "town": pd.Categorical(random.choice(["Ayr", "Ely", "Rye"], n_rows)),
        },
        index=np.arange(n_rows)[::-1] // 2,
    )
    merit = (X.income - 50) / 8 - 0.5 * X.children + X.owner + 1.5 * (X.job == "pilot")
    merit += (X.town == "Ely") + random.normal(0, 0.5, n_rows)
    X.iloc[3::17, 0] = np.nan
    X.iloc[5::19, 3] = None
    return X, np.where(merit > 0, "granted", "refused")


def table_pipeline(*last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer(
        (numbers, ["income", "children"]), (text, ["job", "town"]), remainder="passthrough"
    )
    return make_pipeline(columns, *last)
