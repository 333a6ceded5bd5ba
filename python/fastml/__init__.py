"""Fast, exact classical machine learning, with attacks and defences built in."""

from fastml._base.runtime import show_config

__version__ = "0.1.0"

__all__ = ["show_config"]
