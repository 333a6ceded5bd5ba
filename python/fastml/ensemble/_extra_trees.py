"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006)."""

from collections.abc import Callable
from typing import Any

from fastml._base.types import Data, RandomState
from fastml.ensemble._forest_classifier import RandomForestClassifier
from fastml.ensemble._forest_regressor import RandomForestRegressor


class ExtraTreesClassifier(RandomForestClassifier):
    """A forest in which each column drawn offers one random split, and the best of those is made.

    Parameters and attributes are those of ``RandomForestClassifier``, but ``bootstrap`` is False by
    default. A number is cut at a uniform threshold, and categories into two random sets.

    See Also
    --------
    RandomForestClassifier : Searches for each column's best split.

    References
    ----------
    Geurts, Ernst and Wehenkel (2006). "Extremely randomized trees".

    Examples
    --------
    >>> from fastml.ensemble import ExtraTreesClassifier
    >>> model = ExtraTreesClassifier(random_state=0).fit([[0], [1], [8], [9]], [*"aabb"])
    >>> model.predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
        id_threshold: int | None = 32,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            bootstrap=bootstrap,
            oob_score=oob_score,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            warm_start=warm_start,
            class_weight=class_weight,
            ccp_alpha=ccp_alpha,
            max_samples=max_samples,
            monotonic_cst=monotonic_cst,
            categorical_features=categorical_features,
            id_threshold=id_threshold,
        )


class ExtraTreesRegressor(RandomForestRegressor):
    """A forest in which each column drawn offers one random split, and the best of those is made.

    Parameters and attributes are those of ``RandomForestRegressor``, but ``bootstrap`` is False by
    default. A number is cut at a uniform threshold, and categories into two random sets.

    See Also
    --------
    RandomForestRegressor : Searches for each column's best split.

    References
    ----------
    Geurts, Ernst and Wehenkel (2006). "Extremely randomized trees".

    Examples
    --------
    >>> from fastml.ensemble import ExtraTreesRegressor
    >>> model = ExtraTreesRegressor(1000, random_state=0).fit([[0], [10]], [0, 10])
    >>> model.predict([[3]]).round().tolist()
    [3.0]
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Data = None,
        categorical_features: Data = None,
        id_threshold: int | None = 32,
    ) -> None:
        super().__init__(
            n_estimators=n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            bootstrap=bootstrap,
            oob_score=oob_score,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            warm_start=warm_start,
            ccp_alpha=ccp_alpha,
            max_samples=max_samples,
            monotonic_cst=monotonic_cst,
            categorical_features=categorical_features,
            id_threshold=id_threshold,
        )
