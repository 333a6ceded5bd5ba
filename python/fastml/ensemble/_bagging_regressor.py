"""Bagging for numbers."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from fastml._base.targets import check_values
from fastml._base.types import Array, Data, FloatArray
from fastml._trees import Targets
from fastml.ensemble._bagging import Bagging
from fastml.tree import DecisionTreeRegressor


class BaggingRegressor(RegressorMixin, Bagging):
    """The mean of regressors fitted on random rows and columns.

    Parameters
    ----------
    estimator : regressor, optional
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
    estimator_ : regressor
        The unfitted estimator that the members are copies of.
    estimators_ : list of regressors
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the columns that each member drew.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a frame.
    oob_score_ : float
    oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
        Only with ``oob_score``, like ``oob_score_``. 0 for a row that all members drew.

    See Also
    --------
    RandomForestRegressor : Bagged trees that can also draw columns at each split.

    References
    ----------
    Breiman (1996). "Bagging predictors".

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.ensemble import BaggingRegressor
    >>> X = np.linspace(0, 6, 200).reshape(-1, 1)
    >>> y = np.sin(X[:, 0])
    >>> model = BaggingRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[np.pi / 2], [3 * np.pi / 2]]).round(1).tolist()
    [1.0, -1.0]
    """

    _tree_class = DecisionTreeRegressor

    def _check_target(self, y: Data, n_rows: int, *, resume: bool) -> Array:
        values = check_values(y, n_rows, multi_output=True)
        if values.shape[1:] == (1,):
            values = column_or_1d(values, warn=True)
        if resume and self._has_trees and values[0].size != self[0].n_outputs_:
            raise ValueError(
                f"y has {values[0].size} outputs, and the model has {self[0].n_outputs_}."
            )
        return values

    def _tree_targets(self, y: Array) -> Targets:
        return Targets.of_values(y, len(y))

    def _member_values(self, member: Any, rows: Data, metadata: dict[str, Any]) -> FloatArray:
        return np.asarray(member.predict(rows, **metadata)).reshape(rows.shape[0], -1)

    def _record_out_of_bag(self, y: Array, values: FloatArray) -> None:
        self.oob_prediction_ = values.reshape(y.shape)
        self.oob_score_ = r2_score(y, self.oob_prediction_)

    def predict(self, X: Data, **params: Any) -> FloatArray:
        """The mean of the members' predictions.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        **params
            For the members; only with scikit-learn's metadata routing enabled.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        values = self._mean_values(X, self._route("predict", params))
        return values[:, 0] if values.shape[1] == 1 else values
