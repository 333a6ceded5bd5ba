"""Model files that run no code when they are opened."""

from fastml.persistence._api import load, save

__all__ = ["load", "save"]
