"""scikit-learn's metadata routing, by which extra arguments reach the parts of an estimator."""

from collections.abc import Mapping
from typing import Any

import sklearn


def routing_enabled() -> bool:
    """Whether the user has turned it on."""
    return bool(sklearn.get_config()["enable_metadata_routing"])


def require_routing(owner: object, method: str, metadata: Mapping[str, Any]) -> None:
    """Raise ``ValueError`` if there are extra arguments, and no routing to take them anywhere."""
    if metadata and not routing_enabled():
        raise ValueError(
            f"Passing extra keyword arguments to {type(owner).__name__}.{method} is only "
            f"supported if enable_metadata_routing=True. Got {sorted(metadata)}."
        )
