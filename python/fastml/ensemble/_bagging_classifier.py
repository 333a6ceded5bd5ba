"""Bagging for classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from fastml._base.targets import check_labels, encode_labels, index_labels
from fastml._base.types import Array, Data, FloatArray
from fastml._trees import Targets
from fastml.ensemble._bagging import Bagging
from fastml.ensemble._base_ensemble import take_columns
from fastml.tree import DecisionTreeClassifier


def _members_decide(bag: "BaggingClassifier") -> bool:
    member = bag.estimators_[0] if hasattr(bag, "estimators_") else bag._template()
    return hasattr(member, "decision_function")


class BaggingClassifier(ClassifierMixin, Bagging):
    """The mean probabilities, or votes, of classifiers fitted on random rows and columns.

    Parameters
    ----------
    estimator : classifier, optional
        By default, a fully grown tree.
    n_estimators : int, default=10
    max_samples : int or float, optional
        The rows that each member draws; a float is a share of the total weight. By default, as
        many as there are.
    max_features : int or float, default=1.0
        The columns that each member draws; a float is a share of all.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether columns are.
    oob_score : bool, default=False
        Whether to score each row by the members that did not draw it.
    warm_start : bool, default=False
        Whether ``fit`` keeps the members that there are, and adds more up to ``n_estimators``.
    n_jobs : int, optional
        For fastml's trees, the most threads to use; by default, all cores. For other estimators,
        how many joblib fits side by side; by default, they take turns.
    random_state : int, RandomState or Generator, optional
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    estimator_ : classifier
        The unfitted estimator that the members are copies of.
    estimators_ : list of classifiers
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the columns that each member drew.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    oob_score_ : float
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Only with ``oob_score``, like ``oob_score_``. NaN for a row that all members drew.
    classes_ : ndarray of shape (n_classes,)
        The members are fitted on indices into this.
    n_classes_ : int

    See Also
    --------
    RandomForestClassifier : Bagged trees that also draw columns at each split.

    References
    ----------
    Breiman (1996). "Bagging predictors".

    Examples
    --------
    Each row is scored by the models that did not draw it, so no test set is needed.

    >>> from sklearn.datasets import load_iris
    >>> from fastml.ensemble import BaggingClassifier
    >>> from fastml.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BaggingClassifier(GaussianNB(), 30, oob_score=True, random_state=0).fit(X, y)
    >>> round(model.oob_score_, 2)
    0.95
    """

    _tree_class = DecisionTreeClassifier

    def _check_target(self, y: Data, n_rows: int, *, resume: bool) -> Array:
        labels = check_labels(y, n_rows)
        if resume:
            return index_labels(labels, self.classes_).astype(np.intp)
        classes, codes = encode_labels(labels, min_classes=1)
        self.classes_: Array = classes
        self.n_classes_ = len(classes)
        return codes.astype(np.intp)

    def _tree_targets(self, y: Array) -> Targets:
        return Targets(y.astype(np.int32)[:, None], (np.arange(self.n_classes_),))

    def _callees(self) -> dict[str, str]:
        template = self._template()
        shares = "predict_proba" if hasattr(template, "predict_proba") else "predict"
        logs = "predict_log_proba" if hasattr(template, "predict_log_proba") else shares
        return {
            "fit": "fit",
            "predict": shares,
            "predict_proba": shares,
            "predict_log_proba": logs,
            "decision_function": "decision_function",
        }

    def _member_values(self, member: Any, rows: Data, metadata: dict[str, Any]) -> FloatArray:
        if hasattr(member, "predict_proba"):
            return self._widened(member, member.predict_proba(rows, **metadata), 0.0)
        chosen = np.asarray(member.predict(rows, **metadata))
        votes: FloatArray = (chosen[:, None] == np.arange(self.n_classes_)).astype(np.float64)
        return votes

    def _widened(self, member: Any, values: FloatArray, filler: float) -> FloatArray:
        """A member's values, with ``filler`` for the classes that it never saw."""
        wide = np.full((len(values), self.n_classes_), filler)
        wide[:, member.classes_] = values
        return wide

    def _record_out_of_bag(self, y: Array, values: FloatArray) -> None:
        self.oob_decision_function_ = np.where(values.any(axis=1, keepdims=True), values, np.nan)
        self.oob_score_ = float(np.mean(values.argmax(axis=1) == y))

    def _views(self, X: Data) -> Iterator[tuple[Any, Data]]:
        rows = self._check_rows(X)
        return ((member, take_columns(rows, columns)) for member, columns in self._pairs())

    def predict(self, X: Data, **params: Any) -> Array:
        """The class of highest ``predict_proba``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        **params
            For the members; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        chosen = self._mean_values(X, self._route("predict", params)).argmax(axis=1)
        labels: Array = self.classes_[chosen]
        return labels

    def predict_proba(self, X: Data, **params: Any) -> FloatArray:
        """The mean of the members' probabilities or, if they have none, each class's vote share.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        **params
            For the members; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._mean_values(X, self._route("predict_proba", params))

    def predict_log_proba(self, X: Data, **params: Any) -> FloatArray:
        """The logarithm of ``predict_proba``, from the members' own where they have one.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        **params
            For the members; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        self._check_fitted()
        metadata = self._route("predict_log_proba", params)
        if self._has_trees or not hasattr(self.estimator_, "predict_log_proba"):
            shares = self._mean_values(X, metadata)
            with np.errstate(divide="ignore"):
                return np.log(shares)
        total: Any = -np.inf
        for member, rows in self._views(X):
            logs = member.predict_log_proba(rows, **metadata)
            total = np.logaddexp(total, self._widened(member, logs, -np.inf))
        mean: FloatArray = total - np.log(len(self.estimators_))
        return mean

    @available_if(_members_decide)
    def decision_function(self, X: Data, **params: Any) -> FloatArray:
        """The mean of the members' ``decision_function``.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        **params
            For the members; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
        """
        metadata, views = self._route("decision_function", params), self._views(X)
        if any(len(getattr(own, "classes_", self.classes_)) < self.n_classes_ for own in self):
            raise ValueError(
                "Some members drew no row of some class, so their decisions cannot be averaged. "
                "Use predict_proba, or raise max_samples."
            )
        total: Any = sum(member.decision_function(rows, **metadata) for member, rows in views)
        mean: FloatArray = total / len(self.estimators_)
        return mean
