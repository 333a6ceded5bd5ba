"""A model as a JSON description and tensors. ``_decode`` is the inverse.

None, booleans, integers, finite floats, text and lists stand for themselves. Any other value is an
object whose ``"type"`` says what it is.
"""

import copy
import math
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from fastml._base.estimator import VERSION_KEY, Estimator
from fastml._base.types import Array
from fastml._convert import library_of
from fastml.persistence import _foreign
from fastml.persistence._classes import field_names, name_of
from fastml.persistence._container import TENSOR_TYPES
from fastml.persistence._functions import path_of
from fastml.persistence._limits import MAX_DISTRIBUTIONS, MAX_NESTING, MAX_RANGE_LENGTH
from fastml.persistence._pools import PoolWriter
from fastml.persistence._recipes import DISTRIBUTION, RECIPES, recipe_name

_PLAIN = frozenset({type(None), bool, int, float, str})


def _needs_our_format(value: Any, depth: int = 0) -> bool:
    """Whether a value holds something that skops cannot store, or cannot check when it loads."""
    if type(value) in _PLAIN:
        return False
    if isinstance(value, Estimator | MetadataRequest) or scipy.sparse.issparse(value):
        return True
    if recipe_name(type(value)) or path_of(value) or _is_sampler(value):
        return True
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    elif _foreign.is_foreign(value):
        value = list(vars(value).values())
    is_container = isinstance(value, list | tuple) and depth < MAX_NESTING
    return is_container and any(_needs_our_format(item, depth + 1) for item in value)


def _is_sampler(value: Any) -> bool:
    return type(value).__module__.startswith("imblearn.")


def _pipeline_type(kind: type) -> str | None:
    paths = {"sklearn.pipeline": "Pipeline", "imblearn.pipeline": "imblearn.Pipeline"}
    return paths.get(kind.__module__) if kind.__name__ == "Pipeline" else None


class Encoder:
    """Describes values, and collects their arrays in ``pools``."""

    def __init__(self) -> None:
        self.pools = PoolWriter()
        # Each array is kept beside its description, so that its id stays its own.
        self._arrays: dict[int, tuple[Array, Any]] = {}
        self._depth = 0
        self._n_distributions = 0
        self._holder_is_foreign = False

    def encode(self, value: Any, where: str) -> Any:
        """The description of ``value``; ``where`` names it in errors."""
        if self._depth == MAX_NESTING:
            raise ValueError(f"Cannot save {where}: it is nested past the limit of {MAX_NESTING}.")
        self._depth += 1
        description = self._describe(value, where)
        self._depth -= 1
        return description

    def _describe(self, value: Any, where: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"type": "float", "value": str(value)}
        if kind is list:
            return self._items(value, where)
        if kind in (tuple, set, frozenset):
            return {"type": kind.__name__, "items": self._items(value, where)}
        if kind is range and value[MAX_RANGE_LENGTH:]:
            raise ValueError(
                f"Cannot save {where}: a range is limited to {MAX_RANGE_LENGTH:,} numbers. Use an "
                "array in its place."
            )
        if kind in (range, slice):
            items = (value.start, value.stop, value.step)
            return {"type": kind.__name__, "items": self._items(items, where)}
        if kind in (dict, Bunch):
            values = [self.encode(item, f"{where}[{key!r}]") for key, item in value.items()]
            return {"type": kind.__name__, "keys": self._items(value, where), "values": values}
        if kind in (np.ndarray, np.memmap):
            if id(value) not in self._arrays:
                self._arrays[id(value)] = value, self._array(value, where)
            return self._arrays[id(value)][1]
        if kind is np.ma.MaskedArray and self._holder_is_foreign:
            # A search leaves the masked cells uninitialised.
            cells = (value.filled(np.zeros((), value.dtype)), np.ma.getmaskarray(value))
            return {"type": "masked", "items": self._items(cells, where)}
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self._array(np.array([value]), where)}
        if isinstance(value, np.dtype) and value in TENSOR_TYPES.values():
            return {"type": "dtype", "name": value.name}
        if kind is type and any(value is dtype.type for dtype in TENSOR_TYPES.values()):
            return {"type": "scalar_type", "name": np.dtype(value).name}
        if kind in (scipy.sparse.csr_array, scipy.sparse.csr_matrix):
            parts = (value.data, value.indices, value.indptr)
            shape = list(map(int, value.shape))
            return {"type": kind.__name__, "items": self._items(parts, where), "shape": shape}
        if kind is np.random.RandomState:
            return {
                "type": "RandomState",
                "state": self.encode(value.get_state(legacy=False), where),
            }
        if kind is np.random.Generator:
            return {"type": "Generator", "state": self.encode(value.bit_generator.state, where)}
        return self._object(value, where)

    def _items(self, values: Any, where: str) -> list[Any]:
        return [self.encode(item, f"{where}[{at}]") for at, item in enumerate(values)]

    def _state(self, state: dict[str, Any], where: str, *, foreign: bool = False) -> dict[str, Any]:
        outer, self._holder_is_foreign = self._holder_is_foreign, foreign
        described = {name: self.encode(item, f"{where}.{name}") for name, item in state.items()}
        self._holder_is_foreign = outer
        return described

    def _array(self, array: Array, where: str) -> Any:
        if array.dtype in TENSOR_TYPES.values():
            if array.flags.f_contiguous and not array.flags.c_contiguous:
                # BLAS may round differently on another layout.
                return {"type": "transposed", "at": self.pools.add(array.T)}
            return {"type": "array", "at": self.pools.add(array)}
        shape = list(array.shape)
        if not array.dtype.hasobject:
            place = self.pools.add(np.frombuffer(array.tobytes(), np.uint8))
            dtype = self.encode(np.lib.format.dtype_to_descr(array.dtype), where)
            return {"type": "packed", "at": place, "dtype": dtype, "shape": shape}
        items = array.ravel().tolist()
        if not all(type(item) is str for item in items):
            return {"type": "objects", "items": self._items(items, where), "shape": shape}
        text = np.frombuffer("".join(items).encode(errors="surrogatepass"), np.uint8)
        ends = np.cumsum(list(map(len, items)), dtype=np.int64)
        return {
            "type": "text",
            "at": self.pools.add(text),
            "ends": self.pools.add(ends),
            "shape": shape,
        }

    def _object(self, value: Any, where: str) -> Any:
        kind: type = type(value)
        if name := name_of(kind):
            if (fields := field_names(kind)) is not None:
                state = {field: getattr(value, field) for field in fields}
                return {"type": "record", "class": name, "state": self._state(state, where)}
            value._check_params()
            state = value.__getstate__()
            del state[VERSION_KEY]
            return {"type": "estimator", "class": name, "state": self._state(state, where)}
        if pipeline := _pipeline_type(kind):
            state = value.get_params(deep=False) | {"memory": None}
            return {"type": pipeline, "state": self._state(state, where)}
        if kind is MetadataRequest:
            if any(each.requests for each in vars(value).get("_composite_requests", {}).values()):
                raise TypeError(
                    f"Cannot save {where}, which requests metadata for a composite method such as "
                    "fit_transform. Request it for fit and transform."
                )
            asked = {
                method: dict(request.requests)
                for method, request in vars(value).items()
                if method != "owner" and getattr(request, "requests", None)
            }
            owner = value.owner if isinstance(value.owner, str) else type(value.owner).__name__
            return {"type": "requests", "owner": owner, "state": self._state(asked, where)}
        if _foreign.is_foreign(value):
            return self._foreign(value, where)
        if (path := path_of(value)) and (self._holder_is_foreign or kind is type):
            return {"type": "function", "name": path}
        if name := recipe_name(kind):
            return self._by_recipe(name, value, where)
        if library := library_of(value):
            raise TypeError(
                f"Cannot save {where}, which is {library}'s {kind.__name__}. Save "
                "fastml.convert(model), which predicts the same but cannot be fitted again. For "
                "audits that refit it, pickle the model and give `fastml audit` --trust-pickle."
            )
        what = (
            f"the callable {value.__name__!r}"
            if callable(value) and hasattr(value, "__name__")
            else f"an object of class {kind.__module__}.{kind.__qualname__}"
        )
        raise TypeError(
            f"Cannot save {where}, which is {what}: a model file holds only data and classes that "
            "fastml knows. Use a built-in option or plain values in its place."
        )

    def _foreign(self, value: Any, where: str) -> Any:
        shell = copy.copy(value)
        if _is_sampler(value):
            # Its fitted helpers hold training rows, and serve only the fit that made them.
            for name, item in vars(value).items():
                if name.endswith("_") and isinstance(item, BaseEstimator):
                    delattr(shell, name)
        ours = {name: item for name, item in vars(shell).items() if _needs_our_format(item)}
        vars(shell).update(dict.fromkeys(ours))
        archive = np.frombuffer(_foreign.dump(shell, where), np.uint8)
        state = self._state(ours, where, foreign=True)
        return {"type": "skops", "at": self.pools.add(archive), "state": state}

    def _by_recipe(self, name: str, value: Any, where: str) -> Any:
        self._n_distributions += RECIPES[name] is DISTRIBUTION
        if self._n_distributions > MAX_DISTRIBUTIONS:
            raise ValueError(
                f"Cannot save {where}: a model is limited to {MAX_DISTRIBUTIONS:,} distributions."
            )
        try:
            parts = RECIPES[name].parts(value)
        except TypeError as error:
            raise TypeError(f"Cannot save {where}, a {type(value).__name__}: {error}.") from error
        return {"type": "built", "class": name, "items": self._items(parts, where)}
