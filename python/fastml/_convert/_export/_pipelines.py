"""Pipelines that hand sparse rows to a step of ours whose counterpart takes only dense ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from fastml._base.estimator import Estimator
from fastml._base.parts import parts_of

# No tag tells what a transformer gives, so this goes by classes and settings.
_DENSE_SETTINGS = {
    "sparse": False,
    "sparse_output": False,
    "sparse_output_": False,
    "sparse_threshold": 0,
}
_ALWAYS_SPARSE = (CountVectorizer, FeatureHasher, HashingVectorizer, TfidfTransformer)
# What these give does not depend on whether their input is sparse. The mixin marks projections.
_DECIDING = (ColumnTransformer, ClassNamePrefixFeaturesOutMixin)


def give_dense_rows(ours: Pipeline, theirs: Pipeline) -> None:
    """Make the copy of a pipeline hand dense rows to each step that now needs them."""
    for at in reversed(range(1, len(ours.steps))):
        name, step = theirs.steps[at]
        if not _needs_dense_rows(ours[at], step):
            continue
        sources = list(_sources(theirs[:at]))
        for source in sources:
            for key in _DENSE_SETTINGS.keys() & vars(source).keys():
                setattr(source, key, _DENSE_SETTINGS[key])
        if any(map(_stays_sparse, sources)):
            # Unlike a function of our own, this unpickles without fastml.
            dense = ColumnTransformer([], remainder="passthrough", sparse_threshold=0)
            if hasattr(step, "n_features_in_"):
                dense.fit(np.zeros((1, step.n_features_in_)))
            theirs.steps = [*theirs.steps[:at], (f"dense_for_{name}", dense), *theirs.steps[at:]]


def _needs_dense_rows(ours: Any, theirs: Any) -> bool:
    return (
        any(isinstance(part, Estimator) for part in parts_of(ours, stop_at=Estimator))
        and get_tags(ours).input_tags.sparse
        and not get_tags(theirs).input_tags.sparse
    )


def _sources(step: Any) -> Iterator[Any]:
    """The transformers that could make this step's output sparse."""
    if isinstance(step, Pipeline):
        for _, inner in reversed(step.steps):
            yield from _sources(inner)
            if isinstance(inner, _DECIDING):
                return
    elif isinstance(step, FeatureUnion):
        for _, inner in step.transformer_list:
            yield from _sources(inner)
    elif hasattr(step, "transform"):
        yield step


def _stays_sparse(source: Any) -> bool:
    return isinstance(source, _ALWAYS_SPARSE) or getattr(source, "encode", None) == "onehot"
