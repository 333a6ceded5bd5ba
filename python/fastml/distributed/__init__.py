"""Fit and predict on Dask arrays and frames. Needs the extra ``dask``."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        "fastml.distributed needs Dask. Install fastml with its extra 'dask'."
    ) from error

from fastml.distributed._fit import fit
from fastml.distributed._predict import predict

__all__ = ["fit", "predict"]
