"""Estimators that are fitted from one pass: summarise each chunk, merge, solve."""

from functools import partial
from typing import Any

from fastml._base.protocols import Summarisable, Summary
from fastml.distributed._dataset import Block, Dataset
from fastml.distributed._tasks import merged, result


def _summarise(model: Summarisable, block: Block) -> Summary:
    return model._summarise(block.X, block.y, block.weights)


def _summary(data: Dataset) -> Any:
    return result(merged(data.map(partial(_summarise, data.model))))


def fit_summarised(model: Summarisable, data: Dataset) -> None:
    """Fit a classifier or a transformer."""
    model._solve(_summary(data))


def fit_least_squares(model: Any, data: Dataset) -> None:
    """Fit a linear regressor, whose attributes also follow the shape of y and the type of X."""
    model._solve(_summary(data), vector_target=not data.target_shape, dtype=data.dtype)
