"""Results against a setting: a penalty, a model's size, an attack's strength."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fastml._base.params import check_arguments, instance_of
from fastml._base.types import Data
from fastml.plot._canvas import MARKERS, axes_or_new, literal

if TYPE_CHECKING:
    from fastml.evasion import RobustnessCurve
    from fastml.model_selection import BiasVariance
    from fastml.poisoning import PoisoningCurve

# As many as the default cycle has colours.
_MAX_NAMED_PATHS = 10
# Errors that span more than this factor get a logarithmic axis.
_LINEAR_RANGE = 10
_NORM_NAMES = {np.inf: "L-infinity", 2: "L2", 1: "L1"}


def regularization_path(
    alphas: Data, coefs: Data, *, feature_names: Data = None, ax: Axes | None = None
) -> Axes:
    """Draw each coefficient against the penalty, and name the ten largest.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,)
        Penalties, as from ``lasso_path``, ``enet_path`` or ``ridge_path``.
    coefs : array-like of shape (n_features, n_alphas)
        Coefficients, likewise.
    feature_names : array-like of shape (n_features,), optional
        Names for the legend.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.linear_model.lasso_path, fastml.linear_model.ridge_path : Compute what it draws.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import plot
    >>> from fastml.linear_model import lasso_path
    >>> X, y = load_diabetes(return_X_y=True)
    >>> alphas, coefs, _ = lasso_path(X[:, :3], y - y.mean())
    >>> ax = plot.regularization_path(alphas, coefs, feature_names=["age", "sex", "bmi"])
    >>> [entry.get_text() for entry in ax.get_legend().texts]
    ['bmi', 'age', 'sex']
    """
    alphas, coefs = np.asarray(alphas, float), np.asarray(coefs, float)
    if coefs.ndim != 2 or coefs.shape[1:] != alphas.shape:
        raise ValueError(f"coefs must have shape (n_features, {alphas.size}). Got {coefs.shape}.")
    names = [f"x{at}" for at in range(len(coefs))] if feature_names is None else list(feature_names)
    if len(names) != len(coefs):
        raise ValueError(f"feature_names must hold {len(coefs)} names. Got {len(names)}.")
    ax = axes_or_new(ax)
    by_size = np.argsort(-np.abs(coefs).max(axis=1), kind="stable")
    for at in by_size[:_MAX_NAMED_PATHS]:
        ax.plot(alphas, coefs[at], label=literal(names[at], 24))
    if len(rest := by_size[_MAX_NAMED_PATHS:]):
        ax.plot(alphas, coefs[rest].T, color="0.75", linewidth=0.6, zorder=1)
    ax.set(xscale="log", xlabel="Penalty (alpha)", ylabel="Coefficient")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def bias_variance(results: "Mapping[Any, BiasVariance]", *, ax: Axes | None = None) -> Axes:
    """Draw loss, bias and variance for a series of models.

    Parameters
    ----------
    results : dict
        Maps each model's name or setting to what ``model_selection.bias_variance`` gave for it.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.model_selection.bias_variance : Computes what it draws.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import plot
    >>> from fastml.model_selection import bias_variance
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> rows = X[:300], y[:300], X[300:], y[300:]
    >>> trees = {depth: DecisionTreeRegressor(max_depth=depth) for depth in (1, 3, 9)}
    >>> results = {depth: bias_variance(tree, *rows, n_rounds=10) for depth, tree in trees.items()}
    >>> plot.bias_variance(results).get_legend_handles_labels()[1]
    ['loss', 'bias', 'variance']
    """
    check_arguments("bias_variance", results=(results, instance_of(Mapping)))
    ax = axes_or_new(ax)
    for part, marker in zip(("loss", "bias", "variance"), MARKERS, strict=False):
        ax.plot([getattr(result, part) for result in results.values()], marker=marker, label=part)
    ax.set_xticks(range(len(results)), [literal(name, 16) for name in results])
    ax.set(ylabel="Test loss", ylim=(0, None))
    ax.legend()
    return ax


def poisoning_curve(curve: "PoisoningCurve", *, ax: Axes | None = None) -> Axes:
    """Draw test error against the poison rate, with a band over the repeats.

    Parameters
    ----------
    curve : PoisoningCurve
        From ``poisoning.poisoning_curve``.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.poisoning.poisoning_curve : Computes what it draws.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from fastml import plot
    >>> from fastml.linear_model import Ridge
    >>> from fastml.poisoning import TRIMRegressor, poisoning_curve
    >>> X, y = make_regression(200, 2, noise=10, random_state=0)
    >>> models = {"ridge": Ridge(), "TRIM": TRIMRegressor()}
    >>> curve = poisoning_curve(models, X[:100], y[:100], X[100:], y[100:], rates=[0, 0.1])
    >>> ax = plot.poisoning_curve(curve)
    >>> ax.get_ylabel(), [entry.get_text() for entry in ax.get_legend().texts]
    ('Test mean squared error', ['ridge', 'TRIM'])
    """
    ax, order = axes_or_new(ax), np.argsort(curve.rates)
    rates = curve.rates[order]
    for name, errors, repeats, marker in zip(
        curve.names, curve.errors[:, order], curve.all_errors[:, order], cycle(MARKERS)
    ):
        (line,) = ax.plot(rates, errors, marker=marker, label=literal(name))
        band = repeats.min(axis=1), repeats.max(axis=1)
        ax.fill_between(rates, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    if 0 < _LINEAR_RANGE * curve.errors.min() < curve.errors.max():
        ax.set_yscale("log")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Poisoned share of the training rows", ylabel=f"Test {literal(curve.metric)}")
    ax.legend()
    return ax


def robustness_curve(
    curves: "RobustnessCurve | Mapping[Any, RobustnessCurve]", *, ax: Axes | None = None
) -> Axes:
    """Draw accuracy against the attacker's budget.

    Where accuracy is certified, the true curve lies in the band between the two lines.

    Parameters
    ----------
    curves : RobustnessCurve or dict of them by name
        From ``fastml.evasion.robustness_curve``, with one norm.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes

    See Also
    --------
    fastml.evasion.robustness_curve : Computes what it draws.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from fastml import plot
    >>> from fastml.evasion import robustness_curve
    >>> from fastml.linear_model import LogisticRegression
    >>> X, y = make_blobs(200, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> ax = plot.robustness_curve(robustness_curve(LogisticRegression().fit(X, y), X, y))
    >>> [entry.get_text() for entry in ax.get_legend().texts]
    ['under attack', 'certified']
    """
    named = curves if isinstance(curves, Mapping) else {"under attack": curves}
    if len(norms := {curve.norm for curve in named.values()}) != 1:
        raise ValueError("curves must hold at least one curve, and all must have the same norm.")
    ax = axes_or_new(ax)
    for (name, curve), marker in zip(named.items(), cycle(MARKERS)):
        order = np.argsort(curve.budgets)
        budgets, accuracy = curve.budgets[order], curve.accuracy[order]
        (line,) = ax.plot(budgets, accuracy, marker=marker, markersize=4, label=literal(name))
        if curve.certified_accuracy is not None:
            certified, colour = curve.certified_accuracy[order], line.get_color()
            label = f"{literal(name)}, certified" if named is curves else "certified"
            ax.plot(budgets, certified, linestyle="--", color=colour, label=label)
            ax.fill_between(budgets, certified, accuracy, color=colour, alpha=0.12, linewidth=0)
    ax.set(xlabel=f"Budget ({_NORM_NAMES[norms.pop()]})", ylabel="Accuracy", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend()
    return ax
