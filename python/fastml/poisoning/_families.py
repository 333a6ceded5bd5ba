"""Which kind of model an estimator is, whether it is fastml's or scikit-learn's."""

from collections.abc import Collection
from typing import Any

from sklearn.pipeline import Pipeline


def final_step(estimator: Any) -> Any:
    """The model at the end of a pipeline, or the estimator itself."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def family_of(estimator: Any, names: Collection[str]) -> str | None:
    """The nearest of the named classes that the model belongs to.

    The two libraries share names, parameters and fitted attributes, which are all that the attacks
    read.
    """
    for kind in type(final_step(estimator)).__mro__:
        if kind.__name__ in names and kind.__module__.partition(".")[0] in ("fastml", "sklearn"):
            return kind.__name__
    return None
