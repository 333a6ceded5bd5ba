"""Lazy predictions."""

import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastml._base import params
from fastml._base.rows import count_rows
from fastml._base.types import Array, Data
from fastml.distributed._neighbors import Nearest, SpreadIndex
from fastml.distributed._partitions import check_collection, is_dask_frame, own_chunks
from fastml.distributed._row_order import shuffles_of, warn_of_lost_order
from fastml.distributed._tasks import Lazy, result, shared, stacked, task

_METHODS = params.one_of(
    "predict", "predict_proba", "predict_log_proba", "decision_function", "transform"
)


def _example_row(X: Data) -> Data:
    """A made-up row with the columns of X, whose answer has the type and shape of all."""
    if not is_dask_frame(X):
        return np.zeros((1, X.shape[1]), X.dtype if X.dtype.kind in "biuf" else np.float64)
    row = X._meta_nonempty.iloc[:1]
    return row * 0 if all(dtype.kind in "iuf" for dtype in row.dtypes) else row


def _answer(method: str, model: Any, rows: Data) -> Array:
    answer = getattr(model, method)(rows)
    if isinstance(answer, list):
        raise ValueError(f"{method} gives a list for several outputs, which is no Dask array.")
    if scipy.sparse.issparse(answer):
        raise TypeError(f"{method} gives a sparse matrix. Set the estimator to give dense output.")
    return np.asarray(answer)


def _first_row(rows: Data) -> Data:
    return rows.iloc[:1] if hasattr(rows, "iloc") else rows[:1]


def _example_answer(method: str, model: Any, example: Data, parts: list[Lazy]) -> Array:
    """The answer to the made-up row or, if the model refuses that, to the first real one."""
    try:
        return _answer(method, model, example)
    except ValueError:
        for part in parts:
            if count_rows(row := result(task(_first_row, part))):
                break
        else:
            raise
    return _answer(method, model, row)


def _answer_chunk(method: str, like: Array, model: Any, rows: Data) -> Array:
    return _answer(method, model, rows) if count_rows(rows) else like[:0]


def _checked_queries(example: Data, voter: Any, rows: Data) -> Any:
    # A search needs a query, so an empty chunk borrows one.
    return voter._check_queries(rows if count_rows(rows) else example)


def _vote(method: str, voter: Any, found: Nearest, n_rows: int) -> Array:
    vote = voter._vote if method == "predict" else voter._vote_shares
    votes: Array = vote(found.distances, voter._y[found.indices])
    return votes[:n_rows]


def _poll_chunks(
    model: Any, index: SpreadIndex, method: str, parts: list[Lazy], example: Data
) -> tuple[list[Lazy], Array]:
    """Search every training chunk for every chunk of queries, and vote."""
    k = model._check_count(None, model._check_queries(example))
    voter = clone(model)
    vars(voter).update({name: v for name, v in vars(model).items() if v is not index})
    like = _vote(method, voter, Nearest(k, np.ones((1, k)), np.zeros((1, k), np.int64)), 0)
    sent, answers = shared(voter), []
    for part in parts:
        found = index.lazy_nearest(task(partial(_checked_queries, example), sent, part), k)
        answers.append(task(partial(_vote, method), sent, found, task(count_rows, part)))
    return answers, like


def predict(estimator: Any, X: Data, *, method: str = "predict") -> Any:
    """Apply a fitted estimator to each chunk, when the result is computed.

    Parameters
    ----------
    estimator : estimator
        Any fitted estimator, from ``distributed.fit`` or not. Later changes to it have no effect.
    X : dask.array.Array or dask.dataframe.DataFrame of shape (n_samples, n_features)
        The rows. None is read yet, unless the estimator refuses a made-up row such as zeros: then
        the first is, to learn the type and shape of the answers.
    method : str, default="predict"
        Or ``"predict_proba"``, ``"predict_log_proba"``, ``"decision_function"``, ``"transform"``.

    Returns
    -------
    dask.array.Array
        The answers, chunked like the rows of X. Persist a merged, sorted or shuffled frame first,
        or their order is that of one computation of it, which no other repeats.

    See Also
    --------
    fit : Fits a model to such rows.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml import distributed
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1]], [10, 20])
    >>> answers = distributed.predict(model, da.arange(4, chunks=2).reshape(-1, 1))
    >>> answers.chunks
    ((2, 2),)
    >>> answers.compute().round().tolist()
    [10.0, 20.0, 30.0, 40.0]
    """
    params.check_arguments("predict", method=(method, _METHODS))
    if not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} has no method {method!r}.")
    check_is_fitted(estimator)
    check_collection(X)
    if shuffles_of(X):
        warn_of_lost_order("the answers", stacklevel=2)
    (parts, lengths), example = own_chunks(X), _example_row(X)
    if isinstance(index := getattr(estimator, "_cached_index", None), SpreadIndex):
        answers, like = _poll_chunks(estimator, index, method, parts, example)
    else:
        like = _example_answer(method, estimator, example, parts)
        sent = shared(copy.deepcopy(estimator))
        answers = [task(partial(_answer_chunk, method, like), sent, part) for part in parts]
    return stacked(answers, lengths, like)
