"""Test error against the poison rate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastml._base import params
from fastml._base.random import make_generator
from fastml._base.refits import map_refits
from fastml._base.targets import check_labels, check_values
from fastml._base.types import Array, Data, FloatArray, RandomState
from fastml._threat import THREAT, ModelView, ThreatModel, as_rows
from fastml.poisoning._attack import ESTIMATOR, Poison, check_held_out, fit_poisoned
from fastml.poisoning._poison_classifier import poison_classifier
from fastml.poisoning._poison_regression import poison_regression
from fastml.poisoning._rates import RATE
from fastml.poisoning._search._design import Design
from fastml.poisoning._trim_regressor import TRIMRegressor
from fastml.poisoning._victims._objective import has_gradient_attack


@dataclass(frozen=True, eq=False)
class PoisoningCurve:
    """The test error of some estimators at each poison rate.

    Attributes
    ----------
    names : tuple of str
        One for each estimator.
    rates : ndarray of shape (n_rates,)
        poison / (clean + poison).
    errors : ndarray of shape (n_estimators, n_rates)
        The median over the repeats.
    all_errors : ndarray of shape (n_estimators, n_rates, n_repeats)
        Each repeat's error.
    metric : str
        ``"mean squared error"`` or ``"error rate"``.
    notes : tuple of str
        Where a weaker attack or a stand-in for an estimator was used, and why.

    See Also
    --------
    poisoning_curve : Returns it.
    fastml.plot.poisoning_curve : Draws it.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import Ridge
    >>> from fastml.poisoning import poisoning_curve
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, (200, 1))
    >>> y = 3 * X[:, 0] + rng.normal(0, 0.1, 200)
    >>> rows = X[:100], y[:100], X[100:], y[100:]
    >>> curve = poisoning_curve(Ridge(), *rows, rates=[0, 0.2], random_state=0)
    >>> curve.metric, curve.rates.tolist(), curve.errors.round(1).tolist()
    ('mean squared error', [0.0, 0.2], [[0.0, 0.6]])
    """

    names: tuple[str, ...]
    rates: FloatArray
    errors: FloatArray
    all_errors: FloatArray
    metric: str
    notes: tuple[str, ...] = ()


def poisoning_curve(
    estimators: Any,
    X: Data,
    y: Data,
    X_test: Data,
    y_test: Data,
    *,
    rates: Iterable[float] = (0.0, 0.04, 0.08, 0.12, 0.16, 0.2),
    victim: Any = None,
    threat: ThreatModel | None = None,
    n_repeats: int = 1,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **attack_options: Any,
) -> PoisoningCurve:
    """Poison the training rows at each rate, refit each estimator, and measure its test error.

    The poison is shuffled in, and the attack never sees the test rows.

    Parameters
    ----------
    estimators : estimator, list of estimators, or dict of them by name
        All regressors or all classifiers; they are never changed.
    X, y : array-like
        The clean training rows and their targets.
    X_test, y_test : array-like
        The rows on which to measure the error.
    rates : sequence of float, default=(0, 0.04, 0.08, 0.12, 0.16, 0.2)
        Each is poison / (clean + poison).
    victim : estimator, optional
        Make one poison for this estimator, and train all on it. By default each gets its own; a
        regressor that the method cannot follow gets that of a lightly penalised ridge regression.
    threat : ThreatModel, optional
        The rows that the attacker can submit, as in `poison_classifier`.
    n_repeats : int, default=1
        Attacks at each rate, each with its own seed.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the attacks, the shuffles, and estimators that have no seed of their own.
    n_jobs : int or None, default=None
        joblib's workers, over which attacks and refits are spread. ``None`` means one, whose
        kernels use all cores, unless ``joblib.parallel_config`` says otherwise.
    verbose : bool, default=False
        Show a progress bar.
    **attack_options
        For ``poison_regression`` or ``poison_classifier``: ``method``, ``X_val``, ``y_val``,
        ``bounds`` and so on.

    Returns
    -------
    PoisoningCurve

    See Also
    --------
    poison_regression, poison_classifier : The attacks that it runs.
    fastml.plot.poisoning_curve : Draws the result.

    Examples
    --------
    Ridge's squared error grows with the share of poison, and TRIM's does not.

    >>> import numpy as np
    >>> from fastml.linear_model import Ridge
    >>> from fastml.poisoning import TRIMRegressor, poisoning_curve
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, (200, 1))
    >>> y = 3 * X[:, 0] + rng.normal(0, 0.1, 200)
    >>> models = {"ridge": Ridge(0.1), "TRIM": TRIMRegressor()}
    >>> rows = X[:100], y[:100], X[100:], y[100:]
    >>> curve = poisoning_curve(models, *rows, rates=[0, 0.1, 0.2], random_state=0)
    >>> dict(zip(curve.names, curve.errors.round(1).tolist()))
    {'ridge': [0.0, 0.2, 0.6], 'TRIM': [0.0, 0.0, 0.0]}
    """
    params.check_arguments(
        "poisoning_curve",
        rates=(rates, params.Rule("a sequence of numbers", np.iterable)),
        victim=(victim, ESTIMATOR | params.NONE),
        threat=(threat, THREAT),
        n_repeats=(n_repeats, params.integer(1)),
        random_state=(random_state, params.RANDOM_STATE),
        n_jobs=(n_jobs, params.N_JOBS),
        verbose=(verbose, params.VERBOSE),
    )
    attack_options["threat"] = threat
    named, rates = _by_name(estimators), list(rates)
    if not rates:
        raise ValueError("rates is empty. Give at least one poison rate.")
    for rate in rates:
        RATE.check("rates", rate, "poisoning_curve")
    models = list(named.values())
    classifies = is_classifier(models[0])
    if any(is_classifier(model) != classifies for model in models):
        raise ValueError("estimators mixes classifiers and regressors. Make one curve for each.")
    check_target = check_labels if classifies else check_values
    X = as_rows(X)
    train, test = (
        (X, check_target(y, X.shape[0])),
        check_held_out(X, X_test, y_test, check_target, "test"),
    )

    if victim is None:
        contests = [(_stand_in(model, X, attack_options), [model]) for model in models]
    else:
        contests = [(victim, models)]
    seeds = make_generator(random_state).integers(2**32, size=n_repeats).tolist()
    tasks = [
        (target, trained, train, test, rate, seed, attack_options)
        for rate, seed, (target, trained) in product(rates, seeds, contests)
    ]
    results = map_refits(_errors, tasks, n_jobs=n_jobs, description="Poisoning", verbose=verbose)
    notes = [note for _, each in results for note in each] + [
        f"The gradient attack cannot follow {name}, so its poison is made for ridge regression."
        for name, (target, trained) in zip(named, contests, strict=False)
        if victim is None and target is not trained[0]
    ]
    errors = (
        np.reshape([each for each, _ in results], (len(rates), n_repeats, len(models)))
        .transpose(2, 0, 1)
        .copy()
    )
    metric = "error rate" if classifies else "mean squared error"
    return PoisoningCurve(
        tuple(named),
        np.array(rates, dtype=np.float64),
        np.median(errors, axis=2),
        errors,
        metric,
        tuple(dict.fromkeys(notes)),
    )


def _by_name(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        pairs = [(str(name), model) for name, model in estimators.items()]
    else:
        models = estimators if isinstance(estimators, list | tuple) else [estimators]
        pairs = [(type(ModelView(model).learner).__name__, model) for model in models]
    if not pairs:
        raise ValueError("estimators is empty. Give at least one.")
    named: dict[str, Any] = {}
    for position, (name, model) in enumerate(pairs, start=1):
        ESTIMATOR.check("estimators", model, "poisoning_curve")
        named[f"{name} ({position})" if name in named else name] = model
    return named


def _stand_in(model: Any, X: Data, options: Mapping[str, Any]) -> Any:
    needs_gradient = options.get("method", "gradient") in ("gradient", "defence_aware")
    if is_classifier(model) or not needs_gradient or has_gradient_attack(model):
        return model
    # The gradient attack sees this as ridge regression.
    return make_pipeline(
        FunctionTransformer(Design(X, options["threat"] or ThreatModel()).encode), TRIMRegressor()
    )


def _errors(
    victim: Any,
    models: Sequence[Any],
    train: tuple[Data, Array],
    test: tuple[Data, Array],
    rate: float,
    seed: int,
    options: Mapping[str, Any],
) -> tuple[list[float], tuple[str, ...]]:
    classifies = is_classifier(models[0])
    attack = poison_classifier if classifies else poison_regression
    poison: Poison = attack(victim, *train, rate=rate, random_state=seed, **options)
    errors = []
    for model in models:
        predicted = np.ravel(fit_poisoned(model, *train, poison, seed).predict(test[0]))
        losses = predicted != test[1] if classifies else (predicted - test[1]) ** 2
        errors.append(float(losses.mean()))
    return errors, poison.notes
