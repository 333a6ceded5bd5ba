"""The base of regressors that are fitted to dense rows only."""

from typing import Any

from fastml.linear_model._base import LinearRegressor


class DenseRegressor(LinearRegressor):
    """Medians and order statistics of columns leave nothing of a matrix's sparsity."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
