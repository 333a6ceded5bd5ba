"""The base class of every estimator, and the wrapper around every way to fit one."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastml._base.alignment import realigned
from fastml._base.params import Rules
from fastml._base.runtime import thread_limit

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose parameters are checked against ``_rules`` when it is fitted.

    Fitted state is made of arrays, numbers, text, and lists, tuples, dicts, frozen dataclasses
    and estimators that hold those.
    """

    _rules: ClassVar[Rules] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(realigned(state))

    def _check_params(self) -> None:
        """Check each parameter. Extend it for those that depend on each other."""
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name), type(self).__name__)

    def _check_fitted(self) -> None:
        """Raise ``NotFittedError`` before ``fit``; cheap enough for one row a call."""
        if not any(name[-1] == "_" and name[:2] != "__" for name in reversed(self.__dict__)):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )


def fit_method(method: _Method) -> _Method:
    """Wrap ``fit`` or ``partial_fit``: check parameters, apply ``n_jobs``, and undo a failure.

    Undoing restores the attributes, not their contents, so a method that continues from fitted
    arrays must replace them and not write into them.
    """

    @functools.wraps(method)
    def wrapper(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_params()
        before = self.__dict__.copy()
        try:
            with thread_limit(before.get("n_jobs")):
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(_Method, wrapper)
