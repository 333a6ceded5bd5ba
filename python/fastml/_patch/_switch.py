"""Turns the patch on and off, here and in joblib's workers."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

import joblib.parallel

from fastml._patch import _methods
from fastml._patch._report import REPORT

_lock = threading.Lock()
# What undoes each change. Empty unless the patch is on.
_undo: list[Callable[[], object]] = []


def patch_sklearn(*, verbose: bool = False) -> None:
    """Let fastml fit scikit-learn's classical estimators, in this process and joblib's workers.

    The classes stay scikit-learn's, so imports before this call count too, and other libraries take
    the fitted models as usual. Whatever fastml refuses is fitted by scikit-learn. A seed gives
    other draws than it does there.

    Parameters
    ----------
    verbose : bool, default=False
        Whether to list, on standard error, what ran where and why.

    See Also
    --------
    unpatch_sklearn : Undoes it.
    to_sklearn : Converts one of fastml's own models.

    Examples
    --------
    >>> import fastml
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> fastml.patch_sklearn()
    >>> RandomForestClassifier().fit([[0], [1]] * 10, ["no", "yes"] * 10).predict([[1]]).tolist()
    ['yes']
    >>> fastml.unpatch_sklearn()
    """
    with _lock:
        REPORT.is_wanted = verbose
        if _undo:
            return
        # All are made before any is set, so that none wraps a base class's replacement.
        for kind, name, replacement in list(_methods.replacements()):
            if name in vars(kind):
                _undo.append(
                    functools.partial(setattr, kind, name, inspect.getattr_static(kind, name))
                )
            else:
                _undo.append(functools.partial(delattr, kind, name))
            setattr(kind, name, replacement)
        usual = joblib.parallel.BACKENDS.get("loky")
        if usual is not None:
            _undo.append(functools.partial(joblib.register_parallel_backend, "loky", usual))
            joblib.register_parallel_backend("loky", _PatchedWorkers)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models that were fitted under it go on working.

    See Also
    --------
    patch_sklearn : What it undoes.

    Examples
    --------
    >>> import fastml
    >>> from sklearn.linear_model import LinearRegression
    >>> fastml.patch_sklearn()
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])  # fitted by fastml
    >>> fastml.unpatch_sklearn()
    >>> model.predict([[3]]).round(2).tolist()
    [7.0]
    """
    with _lock:
        while _undo:
            _undo.pop()()


def _run_patched(task: Callable[[], Any], *, verbose: bool) -> Any:
    """Workers outlive the patch, so it is on for one task at a time."""
    patch_sklearn(verbose=verbose)
    try:
        return task()
    finally:
        unpatch_sklearn()


class _PatchedWorkers(joblib.parallel.LokyBackend):
    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        task = functools.partial(_run_patched, func, verbose=REPORT.is_wanted)
        return super().submit(task, callback)
