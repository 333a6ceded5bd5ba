"""Small objects that a forest hands out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fastml._base.types import FloatArray


@dataclass(frozen=True, eq=False)
class PermutationImportances:
    """The rise in out-of-bag error when each column is shuffled.

    Attributes
    ----------
    importances : ndarray of shape (n_features, n_trees)
    importances_mean, importances_std : ndarray of shape (n_features,)
    """

    importances: FloatArray
    importances_mean: FloatArray
    importances_std: FloatArray


def _writing_back(edit: Callable[..., Any]) -> Any:
    def method(self: "Members", *args: Any, **kwargs: Any) -> Any:
        result = edit(self, *args, **kwargs)
        self._forest.estimators_ = self
        return result

    return method


class Members(list[Any]):
    """A forest's trees. Programs edit this list in scikit-learn, so edits reach the forest."""

    def __init__(self, forest: Any, trees: Iterable[Any]) -> None:
        super().__init__(trees)
        self._forest = forest

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    append = _writing_back(list.append)
    clear = _writing_back(list.clear)
    extend = _writing_back(list.extend)
    insert = _writing_back(list.insert)
    pop = _writing_back(list.pop)
    remove = _writing_back(list.remove)
    reverse = _writing_back(list.reverse)
    sort = _writing_back(list.sort)
    __delitem__ = _writing_back(list.__delitem__)
    __iadd__ = _writing_back(list.__iadd__)
    __setitem__ = _writing_back(list.__setitem__)
