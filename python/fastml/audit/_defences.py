"""The changes to a model that match each threat."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fastml import privacy
from fastml._base.protocols import Linear, MinibatchTrainable, PrivatelyTrainable
from fastml._base.types import Data, FloatArray
from fastml.audit._case import Case
from fastml.audit._columns import Columns
from fastml.audit._findings import NotApplicable, Setback
from fastml.audit._words import listing
from fastml.ensemble import BaggingClassifier, BaggingRegressor
from fastml.evasion import AdversarialTraining
from fastml.evasion._terms import terms_of
from fastml.linear_model import Ridge, SGDClassifier
from fastml.poisoning import TRIMClassifier, TRIMRegressor
from fastml.poisoning._families import family_of
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

ALL_THREATS = ("evasion", "poisoning", "privacy")
_LEAF_ROWS = 20
_SUBSAMPLE = 0.2
_BAGGED_TREES = 30
# A penalty this small does next to nothing, and ten times it would not either.
_SLIGHT_PENALTY = 1e-3
# TRIMRegressor holds a matrix of columns by columns for each of its starts.
_MAX_TRIM_COLUMNS = 1_000
_EPSILON, _DELTA = 1.0, 1e-6


@dataclass(frozen=True)
class Defence:
    """``build`` gives the change in words, and the unfitted model."""

    name: str
    threats: tuple[str, ...]
    build: Callable[[], tuple[str, Any]]


def defences_for(case: Case, columns: Columns | Setback, y_bounds: Any) -> Iterator[Defence]:
    """The defences to try. One that does not suit says so when it is built."""
    last, partial = case.last, functools.partial
    is_bag = family_of(last, ("BaggingClassifier", "BaggingRegressor"))
    if _named(last, "min_samples_leaf") or (is_bag and last.estimator is None):
        yield Defence("Larger leaves", ALL_THREATS, partial(_larger_leaves, case))
        yield Defence("Subsampling", ALL_THREATS, partial(_subsampling, case))
    else:
        yield Defence("Stronger regularisation", ALL_THREATS, partial(_regularised, case))
    if case.classifies:
        yield Defence("Adversarial training", ("evasion",), partial(_adversarial, case, columns))
    yield Defence("TRIM", ("poisoning",), partial(_trimmed, case))
    yield Defence("Private training", ("privacy",), partial(_private, case, columns, y_bounds))


def _named(estimator: Any, parameter: str) -> dict[str, Any]:
    """The parameters of this name, nested ones too."""
    params = estimator.get_params()
    return {name: params[name] for name in params if name.rpartition("__")[2] == parameter}


def _with(case: Case, settings: dict[str, Any]) -> tuple[str, Any]:
    words = ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in settings.items()
    )
    return words, case.template(clone(case.last).set_params(**settings))


def _larger_leaves(case: Case) -> tuple[str, Any]:
    n_rows = len(case.sample.y)
    least = int(np.clip(n_rows // 10, 2, _LEAF_ROWS))
    if sizes := _named(case.last, "min_samples_leaf"):
        rows = {name: size if size >= 1 else size * n_rows for name, size in sizes.items()}
        return _with(case, {name: max(least, int(3 * size)) for name, size in rows.items()})
    tree = DecisionTreeClassifier if case.classifies else DecisionTreeRegressor
    return _with(case, {"estimator": tree(min_samples_leaf=least)})


def _subsampling(case: Case) -> tuple[str, Any]:
    params = case.last.get_params(deep=False)
    if name := next((name for name in ("max_samples", "subsample") if name in params), None):
        share = 1.0 if params[name] is None else params[name]
        share = share if isinstance(share, float) else min(1, share / len(case.sample.y))
        needed = {"bootstrap": True} if params.get("bootstrap") is False else {}
        return _with(case, {name: _SUBSAMPLE * share, **needed})
    if not hasattr(case.last, "tree_"):
        raise NotApplicable(f"{type(case.last).__name__} has no setting for it.")
    if case.train.y.ndim > 1:
        raise NotApplicable("The audit tries it for one target only.")
    bag = BaggingClassifier if case.classifies else BaggingRegressor
    model = bag(case.last, n_estimators=_BAGGED_TREES, max_samples=_SUBSAMPLE)
    change = f"{bag.__name__}(tree, n_estimators={_BAGGED_TREES}, max_samples={_SUBSAMPLE})"
    return change, case.template(model)


def _regularised(case: Case) -> tuple[str, Any]:
    last, n_rows = case.last, len(case.sample.y)
    settings: dict[str, Any] = {}
    for name, value in last.get_params().items():
        kind, is_number = name.rpartition("__")[2], isinstance(value, int | float)
        if kind == "C" and is_number:
            settings[name] = value / 10 if np.isfinite(value) else 1.0
        elif kind == "alpha" and is_number:
            settings[name] = 10.0 * value if value > _SLIGHT_PENALTY else 0.1
        elif kind == "n_neighbors":
            settings[name] = max(value + 1, min(5 * value, n_rows // 5))
        elif kind == "var_smoothing":
            settings[name] = max(10 * value, 0.01)
        elif kind == "penalty" and value is None:
            settings[name] = "l2"
        elif kind == "weights" and isinstance(value, str) and value == "distance":
            settings[name] = "uniform"
    if family_of(last, ("LinearDiscriminantAnalysis",)):
        settings = {"solver": "lsqr", "shrinkage": 0.5}
    elif family_of(last, ("AdaBoostClassifier", "AdaBoostRegressor")):
        settings = settings or {"learning_rate": last.learning_rate / 10}
    if settings:
        return _with(case, settings)
    if _is_linear(last) and not case.classifies:
        alpha = n_rows / 10
        change = f"Ridge(alpha={alpha:g}) on standardised columns"
        return change, case.template(_scaler(case), Ridge(alpha))
    raise NotApplicable(f"{type(last).__name__} has no penalty that the audit knows.")


def _is_linear(estimator: Any) -> bool:
    return isinstance(estimator, Linear) or hasattr(estimator, "coef_")


def _scaler(case: Case) -> StandardScaler:
    X = case.sample.X
    for step in case.steps:
        X = step.transform(X)
    return StandardScaler(with_mean=not scipy.sparse.issparse(X))


def _adversarial(case: Case, columns: Columns | Setback) -> tuple[str, Any]:
    if isinstance(columns, Setback):
        raise NotApplicable(columns.reason)
    last = case.last.estimator if isinstance(case.last, AdversarialTraining) else case.last
    # Past a pipeline's steps the user's columns are no longer known, so all may change.
    mutable = None if case.steps else columns.mutable
    options: dict[str, Any] = {"eps": columns.budget, "norm": columns.norm, "mutable": mutable}
    call = f"eps={columns.budget:g}, norm={columns.norm!r}"
    if isinstance(last, MinibatchTrainable) and getattr(last, "solver", None) != "lbfgs":
        model = AdversarialTraining(last, scale="std", **options)
        return f"AdversarialTraining(model, {call}, scale='std')", case.template(model)
    if not _is_linear(last):
        raise NotApplicable("It needs a network or a linear model.")
    model = AdversarialTraining(SGDClassifier("log_loss", average=True), attack="fgsm", **options)
    change = (
        f"AdversarialTraining(SGDClassifier('log_loss', average=True), {call}, attack='fgsm') on "
        "standardised columns"
    )
    return change, case.template(_scaler(case), model)


def _trimmed(case: Case) -> tuple[str, Any]:
    last = case.last
    if isinstance(last, TRIMClassifier | TRIMRegressor):
        raise NotApplicable("The model is TRIM already.")
    if not _is_linear(last):
        raise NotApplicable("It replaces a linear model, and this is none.")
    if case.classifies:
        C = last.C if family_of(last, ("LogisticRegression",)) else 1.0
        return f"TRIMClassifier(C={C:g})", case.template(TRIMClassifier(C))
    if getattr(last, "n_features_in_", 0) > _MAX_TRIM_COLUMNS:
        raise NotApplicable(f"The audit tries it on up to {_MAX_TRIM_COLUMNS:,} columns.")
    return "TRIMRegressor()", case.template(TRIMRegressor())


def _private(case: Case, columns: Columns | Setback, y_bounds: Any) -> tuple[str, Any]:
    if isinstance(columns, Setback):
        raise NotApplicable("It needs a table whose columns have known bounds.")
    if case.train.y.ndim > 1:
        raise NotApplicable("The audit tries it for one target only.")
    is_bounded = np.isfinite(columns.given_high - columns.given_low)
    if (missing := ~is_bounded & ~columns.is_category).any():
        which = listing(columns.named(missing)) if is_bounded.any() else "the numeric columns"
        raise NotApplicable(
            f"It needs limits that do not come from the data: give bounds for {which}."
        )
    if not case.classifies and y_bounds is None:
        raise NotApplicable("It needs limits of the target as well: give y_bounds.")
    if importlib.util.find_spec("dp_accounting") is None:
        raise NotApplicable("It needs fastml's 'privacy' extra, which is not installed.")

    options: dict[str, Any] = {"epsilon": _EPSILON, "delta": _DELTA}
    if case.classifies:
        options["classes"] = np.unique(case.train.y)
    model: Any
    if _takes_noisy_steps(case.last) and not case.steps:
        model = privacy.PrivateTraining(case.last, **options)
    elif not case.classifies:
        model = privacy.PrivateRidge(bounds=(0, 1), y_bounds=y_bounds, **options)
    elif family_of(case.last, ("GaussianNB",)):
        model = privacy.PrivateGaussianNB(bounds=(0, 1), **options)
    else:
        model = privacy.PrivateLogisticRegression(bounds=(0, 1), **options)
    change = f"{type(model).__name__}(epsilon={_EPSILON:g}, delta={_DELTA:g})"
    if isinstance(model, privacy.PrivateTraining):
        return change + _public_facts(case, "row count"), model
    # The user's own steps are fitted to the rows, which would void the guarantee.
    encode = FunctionTransformer(functools.partial(_unit_columns, columns))
    public = _public_facts(case, *(["list of categories"] if columns.is_category.any() else []))
    return f"{change} on columns scaled by their bounds{public}", make_pipeline(encode, model)


def _public_facts(case: Case, *others: str) -> str:
    """What the private refit reads from the rows without noise, as the end of a sentence."""
    facts = ["list of classes", *others] if case.classifies else others
    return f", taking the {' and the '.join(facts)} as public" if facts else ""


def _takes_noisy_steps(estimator: Any) -> bool:
    params = estimator.get_params()
    return (
        isinstance(estimator, PrivatelyTrainable)
        and not params.get("early_stopping")
        and params.get("solver") != "lbfgs"
        and "BatchNorm" not in {type(layer).__name__ for layer in params.get("layers") or ()}
    )


def _unit_columns(columns: Columns, X: Data) -> FloatArray:
    """Numbers from 0 to 1 within their bounds, with 0 for a gap, and a column for each level."""
    values, gaps = columns.rows.read(X, "X")
    at = ~columns.is_category
    low, high = columns.given_low[at], columns.given_high[at]
    values[:, at] = np.clip((values[:, at] - low) / np.where(high > low, high - low, 1), 0, 1)
    return terms_of(np.where(gaps, 0, values), columns.rows.n_levels)
