"""Linear discriminant analysis: normal classes that share one covariance."""

import functools
import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import scipy.linalg
import scipy.special
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml._base import caution, params
from fastml._base.blas import blas_threads_for
from fastml._base.estimator import Estimator, fit_method
from fastml._base.numeric.class_moments import ClassMoments
from fastml._base.numeric.projection import (
    best_classes,
    check_rows_to_map,
    linear_map,
    with_fixed_signs,
)
from fastml._base.protocols import Pullback
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._base.validation import check_fit_features
from fastml._linear import WidthOfCoef, class_scores
from fastml._solvers import suits_float32_products
from fastml.discriminant_analysis import _scatter, _whitening
from fastml.discriminant_analysis._scatter import ClassScatter

_FITTED_ARRAYS = (
    *("priors_", "means_", "xbar_", "covariance_", "scalings_", "explained_variance_ratio_"),
    *("coef_", "intercept_"),
)


@dataclass(frozen=True, eq=False)
class Discriminants:
    """Each class's score, ``(x - centre) @ weights.T + offsets``, in float64.

    Far from the origin, ``coef_`` and ``intercept_`` cancel each other, and these do not.
    """

    centre: FloatArray
    weights: FloatArray
    offsets: FloatArray
    # Copies of the ``coef_`` and ``intercept_`` that these stand for, by which an edit shows.
    coef: FloatArray | None = None
    intercept: FloatArray | None = None

    def scores(self, X: Matrix) -> FloatArray:
        """One column per class."""
        return linear_map(X, self.weights, self.offsets, centre=self.centre)[0]

    def about_origin(self) -> tuple[FloatArray, FloatArray]:
        """The weights, and the offsets for rows that are not centred."""
        return self.weights, self.offsets - self.weights @ self.centre


def _same(copy: FloatArray | None, current: Data) -> bool:
    return copy is not None and np.array_equal(copy, current)


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator
):
    """A linear classifier, and a projection onto the directions that best part the classes.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        ``"svd"`` drops directions without variance and takes no shrinkage. ``"lsqr"`` has no
        ``transform``. ``"eigen"`` needs a covariance of full rank.
    shrinkage : "auto" or float, optional
        How far, from 0 to 1, to move the covariance towards a multiple of the identity. ``"auto"``
        chooses for each class by Ledoit and Wolf's formula.
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default its share of the training rows.
    n_components : int, optional
        The columns that ``transform`` gives; by default ``min(n_classes - 1, n_features)``.
    store_covariance : bool, default=False
        Keep ``covariance_`` under ``"svd"`` too.
    tol : float, default=1e-4
        Under ``"svd"``, the least standard deviation of a direction of the scaled columns.
    covariance_estimator : estimator, optional
        Something with ``fit`` and ``covariance_``, to use in place of shrinkage.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
        The sorted labels and their probabilities.
    means_ : ndarray of shape (n_classes, n_features)
        The class means.
    xbar_ : ndarray of shape (n_features,)
        Their mean under the priors (``"svd"`` only).
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance within the classes.
    coef_, intercept_ : ndarray
        The linear score of each class; one row for two classes.
    scalings_, explained_variance_ratio_ : ndarray
        The discriminant directions, as columns, and their shares of the spread between the classes.

    See Also
    --------
    fastml.decomposition.PCA : Finds directions without regard to classes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.discriminant_analysis import LinearDiscriminantAnalysis
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LinearDiscriminantAnalysis().fit(X, y)
    >>> round(model.score(X, y), 2), model.transform(X).shape
    (0.98, (150, 2))
    """

    _stored: ClassVar = {"_discriminants": "discriminants"}
    _rules: ClassVar[params.Rules] = {
        "solver": params.one_of("svd", "lsqr", "eigen"),
        "shrinkage": params.one_of("auto") | params.real(0.0, 1.0, "[]") | params.NONE,
        "priors": params.ARRAY_LIKE | params.NONE,
        "n_components": params.integer(1) | params.NONE,
        "store_covariance": params.BOOLEAN,
        "tol": params.NON_NEGATIVE,
        "covariance_estimator": params.has_methods("fit") | params.NONE,
    }

    n_features_in_ = WidthOfCoef()

    def __init__(
        self,
        solver: Literal["svd", "lsqr", "eigen"] = "svd",
        shrinkage: Literal["auto"] | float | None = None,
        priors: Data = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    def _check_params(self) -> None:
        super()._check_params()
        if self.solver == "svd" and self.shrinkage is not None:
            raise NotImplementedError("shrinkage not supported with 'svd' solver. Use 'eigen'.")
        if self.covariance_estimator is not None and self.solver == "svd":
            raise ValueError("covariance estimator is not supported with svd solver. Use 'eigen'.")
        if self.covariance_estimator is not None and self.shrinkage:
            raise ValueError(
                "covariance_estimator and shrinkage parameters are not None. "
                "Only one of the two can be set."
            )

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Learn the class means and their common covariance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, check_finite=False, min_rows=2)
        self.classes_, codes = encode_labels(check_labels(y, len(X)), min_classes=1)
        n_rows, n_features = X.shape
        is_too_fine = self.tol < _whitening.finest_tolerance(n_features)
        if self.solver == "svd" and (n_rows < n_features or is_too_fine):
            with blas_threads_for(n_rows, n_features):
                self._fit_residuals(X, codes)
        else:
            with blas_threads_for(n_features, n_features):
                if self._needs_all_rows():
                    self._fit_class_by_class(X, codes)
                elif not self._fit_by_refinement(X, codes):
                    self._solve(self._summarise(X, codes, None))
        for name in _FITTED_ARRAYS:
            if name in self.__dict__:
                setattr(self, name, getattr(self, name).astype(X.dtype, copy=False))
        self._remember_line(self._discriminants)
        return self

    @property
    def _n_features_out(self) -> int:
        if hasattr(self, "explained_variance_ratio_"):
            return len(self.explained_variance_ratio_)
        return self.n_components or min(len(self.classes_) - 1, self.means_.shape[1])

    def _needs_all_rows(self) -> bool:
        return self.shrinkage == "auto" or self.covariance_estimator is not None

    def _summarise(self, X: Matrix, y: Any, sample_weight: FloatArray | None) -> ClassScatter:
        if self._needs_all_rows():
            raise ValueError(
                "shrinkage='auto' and covariance_estimator need all rows at once. "
                "Give shrinkage a number."
            )
        per_class = self.priors is not None and (self.solver != "svd" or self.store_covariance)
        return ClassScatter.of(X, y, sample_weight, len(self.classes_), per_class=per_class)

    def _solve(self, summary: ClassScatter) -> None:
        self._set_classes(summary.moments)
        if self.solver == "svd":
            if self.store_covariance:
                self.covariance_ = summary.mean_covariance(self.priors_)
            self._solve_svd(_whitening.whiten_covariance(summary.pooled_covariance(), self.tol))
            return
        shrinkage = float(self.shrinkage or 0)
        self.covariance_ = _scatter.shrunk(summary.mean_covariance(self.priors_), shrinkage)
        if self.solver == "lsqr":
            self._solve_lsqr()
        else:
            self._solve_eigen(_scatter.shrunk(summary.total_covariance(), shrinkage))

    def _fit_by_refinement(self, X: FloatArray, codes: Array) -> bool:
        """Fit from float32 products, if that pays and succeeds."""
        n_classes = len(self.classes_)
        needs_covariance = self.solver != "svd" or self.store_covariance
        if needs_covariance or n_classes < 2 or not suits_float32_products(X, n_classes - 1):
            return False
        moments = ClassMoments.of(X, codes, None, n_classes, allow_nan=False)
        if (whitener := _whitening.whiten_between_classes(X, codes, moments, self.tol)) is not None:
            self._set_classes(moments)
            self._solve_svd(whitener)
        return whitener is not None

    def _fit_residuals(self, X: FloatArray, codes: Array) -> None:
        self._set_classes(ClassMoments.of(X, codes, None, len(self.classes_), allow_nan=False))
        residuals = X - self.means_[codes]
        if self.store_covariance:
            shares = self.priors_ / np.bincount(codes)
            self.covariance_ = residuals.T * shares[codes] @ residuals
        self._solve_svd(_whitening.whiten_residuals(residuals, self.tol))

    def _fit_class_by_class(self, X: FloatArray, codes: Array) -> None:
        self._set_classes(ClassMoments.of(X, codes, None, len(self.classes_), allow_nan=False))
        estimate: Any = _scatter.ledoit_wolf_covariance
        if self.covariance_estimator is not None:
            estimate = functools.partial(_scatter.estimated_covariance, self.covariance_estimator)
        members = _scatter.rows_by_class(codes, len(self.classes_))
        parts = (
            prior * estimate(X[rows]) for prior, rows in zip(self.priors_, members, strict=True)
        )
        self.covariance_ = functools.reduce(np.add, parts)
        if self.solver == "lsqr":
            self._solve_lsqr()
        else:
            self._solve_eigen(estimate(X))

    def _set_classes(self, moments: ClassMoments) -> None:
        for name in _FITTED_ARRAYS:
            self.__dict__.pop(name, None)
        counts, (n_classes, n_features) = moments.weights[:, 0], moments.means.shape
        if (counts == 1).all():
            raise ValueError("The number of samples must be more than the number of classes.")
        if (self.n_components or 0) > min(n_classes - 1, n_features):
            raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1).")
        self.priors_, self.means_ = self._checked_priors(counts), moments.means

        varies = moments.squares.any(axis=0)
        if not varies.any():
            raise ValueError(
                "No column of X varies within any class, so there is no covariance to learn. "
                "GaussianNB needs none."
            )
        ignored = np.flatnonzero(~varies & (moments.pooled().squares > 0))
        if len(ignored) and not self.shrinkage and self.covariance_estimator is None:
            warnings.warn(
                f"Columns {ignored.tolist()} differ between the classes but are constant within "
                "each, so they cannot be used. Set shrinkage to use them.",
                stacklevel=5,
            )

    def _checked_priors(self, counts: FloatArray) -> FloatArray:
        if self.priors is None:
            return np.asarray(counts / counts.sum())
        priors = np.array(self.priors, dtype=np.float64)
        if priors.shape != counts.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
            raise ValueError("priors must be non-negative, finite and not all zero.")
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1. Renormalizing", stacklevel=6)
            priors /= priors.sum()
        return priors

    def _centre_and_deviations(self) -> tuple[FloatArray, FloatArray]:
        # Measured from one class, a constant column keeps its exact value.
        centre = self.means_[0] + self.priors_ @ (self.means_ - self.means_[0])
        return centre, self.means_ - centre

    def _solve_svd(self, whitener: FloatArray) -> None:
        if whitener.shape[1] == 0:
            raise ValueError(f"No direction of X varies by more than tol={self.tol}. Lower it.")
        self.xbar_, deviations = self._centre_and_deviations()
        between = np.sqrt(self.priors_)[:, None] * deviations @ whitener
        _, spreads, directions = np.linalg.svd(between, full_matrices=False)
        self._set_ratios(spreads**2)
        directions = directions[spreads > self.tol * spreads[0]]
        self.scalings_ = with_fixed_signs(directions @ whitener.T).T.copy()
        self._set_discriminants(deviations @ self.scalings_ @ self.scalings_.T)

    def _solve_lsqr(self) -> None:
        solved = _whitening.solve_least_norm(
            self.covariance_, np.vstack(self._centre_and_deviations())
        )
        self._set_discriminants(solved[1:], common=solved[0])

    def _solve_eigen(self, total: FloatArray) -> None:
        try:
            ratios, directions = scipy.linalg.eigh(total - self.covariance_, self.covariance_)
        except np.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(
                "The covariance within the classes is singular. Set shrinkage, or use solver='svd'."
            ) from error
        self._set_ratios(ratios[::-1])
        self.scalings_ = with_fixed_signs(directions.T[::-1]).T.copy()
        solved = np.vstack(self._centre_and_deviations()) @ directions @ directions.T
        self._set_discriminants(solved[1:], common=solved[0])

    def _set_ratios(self, variances: FloatArray) -> None:
        self.explained_variance_ratio_ = variances[: self._n_features_out] / (variances.sum() or 1)

    def _set_discriminants(self, weights: FloatArray, common: FloatArray | None = None) -> None:
        """``common`` is the centre's own weights, which two solvers include in ``coef_``."""
        centre, deviations = self._centre_and_deviations()
        with np.errstate(divide="ignore"):
            offsets = np.log(self.priors_) - (deviations * weights).sum(axis=1) / 2
        discriminants = Discriminants(centre, weights, offsets)
        coef, intercept = discriminants.about_origin()
        if len(coef) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        elif common is not None:
            coef, intercept = coef + common, intercept - common @ centre / 2
        self.coef_, self.intercept_ = coef.copy(), intercept
        self._remember_line(discriminants)

    def _remember_line(self, discriminants: Discriminants) -> None:
        coef, intercept = self.coef_.copy(), self.intercept_.copy()
        self._discriminants = replace(discriminants, coef=coef, intercept=intercept)

    def _current_discriminants(self) -> Discriminants:
        """Those of the fit, unless ``coef_`` or ``intercept_`` has been set or edited since."""
        fitted: Discriminants | None = self.__dict__.get("_discriminants")
        if fitted and _same(fitted.coef, self.coef_) and _same(fitted.intercept, self.intercept_):
            return fitted
        weights, offsets = class_scores(self.coef_, self.intercept_, len(self.classes_))
        return Discriminants(np.zeros(weights.shape[1]), weights, offsets)

    def _scores(self, X: Data) -> tuple[FloatArray, Any]:
        """The class scores of unchecked rows, and the type of results."""
        X = check_rows_to_map(self, X)
        return self._current_discriminants().scores(X), np.result_type(
            X.dtype, np.asarray(self.coef_)
        )

    def decision_function(self, X: Data) -> FloatArray:
        """``X @ coef_.T + intercept_``; for two classes, the log-odds of the second."""
        self._check_fitted()
        if self.solver != "svd" and len(self.classes_) > 2:
            X = check_rows_to_map(self, X)
            return linear_map(X, np.asarray(self.coef_), self.intercept_)[0]
        scores, dtype = self._scores(X)
        if len(self.classes_) == 2:
            scores = np.diff(scores)
        return np.asarray(scores.ravel() if scores.shape[1] == 1 else scores, dtype=dtype)

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        scores, _ = self._scores(X)
        return best_classes(self.classes_, scores)

    def predict_proba(self, X: Data) -> FloatArray:
        """P(class | row), with a column per class."""
        scores, dtype = self._scores(X)
        return np.asarray(scipy.special.softmax(scores, axis=1), dtype=dtype)

    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of P(class | row), with a column per class."""
        scores, dtype = self._scores(X)
        return np.asarray(scipy.special.log_softmax(scores, axis=1), dtype=dtype)

    def transform(self, X: Data) -> FloatArray:
        """The coordinates of each row along the discriminant directions."""
        if self.solver == "lsqr":
            raise NotImplementedError(
                "transform not implemented for 'lsqr' solver (use 'svd' or 'eigen')."
            )
        X = check_rows_to_map(self, X, sparse=False)
        directions = self.scalings_[:, : self._n_features_out]
        return linear_map(X, directions.T, centre=self.xbar_ if self.solver == "svd" else None)[0]

    def _linear_scores(self) -> tuple[FloatArray, FloatArray]:
        return self._current_discriminants().about_origin()

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        discriminants = self._current_discriminants()
        return discriminants.scores(X), lambda weights: weights @ discriminants.weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return {caution.REGULARISATION: {"solver": "lsqr", "shrinkage": 0.5}}
