"""Model files that run no code when they are opened. ``docs/model-files.md`` gives the format."""

from fastml.persistence._api import load, save

__all__ = ["load", "save"]
