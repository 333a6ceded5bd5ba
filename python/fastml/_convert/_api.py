"""Conversion as users and attacks call it: always checked, and never silent about a loss."""

import copy
import os
import warnings
from typing import Any

from sklearn.pipeline import Pipeline

from fastml._base.estimator import Estimator
from fastml._convert._errors import NotConvertibleError
from fastml._convert._libraries import is_bare_booster, library_of, read_file, read_object
from fastml._convert._probe import check_conversion, check_import
from fastml._convert._registry import convert_unchecked, converters
from fastml._convert._sklearn_state import warn_of_untested_version


def as_ours(estimator: Any) -> Any:
    """The converted estimator, or itself if its class has no converter.

    If the class has one but this model does not carry over, a warning gives the cause.
    """
    if type(estimator) not in converters() and library_of(estimator) is None:
        return estimator
    try:
        return convert(estimator)
    except NotConvertibleError as error:
        warnings.warn(
            f"This {type(estimator).__name__} is used through its predictions alone, so attacks on "
            f"it are weaker and prove nothing. {error}",
            stacklevel=2,
        )
        return estimator


def as_estimator(model: Any) -> Any:
    """The model or, if it is a library's bare booster, the estimator that it converts to."""
    return convert(model) if is_bare_booster(model) else model


def convert(model_or_path: Any) -> Any:
    """Convert another library's fitted model to a fastml model that predicts the same.

    Attacks and audits do this by themselves. Call it to save such a model with `save`, or to
    predict without its library.

    Parameters
    ----------
    model_or_path : model, str or path-like
        A model of XGBoost, LightGBM or CatBoost: a scikit-learn wrapper, a bare booster, or the
        path of its JSON or text file, which needs no such library. Or any model that
        `from_sklearn` takes. Or a pipeline that ends in one of these.

    Returns
    -------
    estimator
        A fitted classifier or regressor; for a pipeline, one with the same steps before that. An
        imported booster cannot be fitted again.

    Raises
    ------
    TypeError
        If the class has no counterpart.
    ValueError
        If a setting does not carry over, such as LightGBM's ``linear_tree`` or CatBoost's target
        statistics; if a file is damaged; or if a model is past a limit. The message says which.

    See Also
    --------
    from_sklearn : The same for scikit-learn's models alone.

    Examples
    --------
    >>> import fastml, xgboost
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]] * 5, [0, 0, 1, 1] * 5
    >>> theirs = xgboost.XGBClassifier(n_estimators=3).fit(X, y)
    >>> fastml.convert(theirs).predict([[0.5], [2.5]]).tolist()
    [0, 1]
    """
    model = model_or_path
    if isinstance(model, str | os.PathLike):
        return read_file(model)
    if isinstance(model, Pipeline):
        pipeline, (name, last) = copy.copy(model), model.steps[-1]
        pipeline.steps = [*model.steps[:-1], (name, convert(last))]
        return pipeline
    if library_of(model) is None:
        return from_sklearn(model)
    imported = read_object(model)
    check_import(model, imported)
    return imported


def from_sklearn(model: Any) -> Estimator:
    """Convert a fitted scikit-learn model to the fastml model that predicts the same.

    Parameters
    ----------
    model : estimator
        A fitted linear model, SVM, tree, forest, bag, AdaBoost, gradient booster,
        nearest-neighbour model, MLP, Gaussian naive Bayes or linear discriminant. It is left
        unchanged, and a fastml model is returned as it is.

    Returns
    -------
    estimator
        A fitted fastml estimator of the same name; a single extra tree is an ordinary one. Among
        equally distant neighbours it takes the first, where scikit-learn may take another.

    Raises
    ------
    TypeError
        If the class has no counterpart. The message lists those that do.
    ValueError
        If a setting cannot be carried over, such as a callable kernel, or if the converted model
        does not answer as the original does on a few probe rows.

    Warns
    -----
    UserWarning
        If the model has a parameter, or scikit-learn a version, that fastml does not know.

    See Also
    --------
    convert : Also takes the models of XGBoost, LightGBM and CatBoost.
    to_sklearn : The other direction.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from fastml import from_sklearn
    >>> theirs = DecisionTreeClassifier().fit([[0], [1], [2]], ["no", "no", "yes"])
    >>> from_sklearn(theirs).predict([[1.8]]).tolist()
    ['yes']
    """
    converted = convert_unchecked(model)
    if converted is not model:
        warn_of_untested_version(model)
        check_conversion(model, converted)
    return converted
