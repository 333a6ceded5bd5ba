"""Models that combine many others."""

from fastml.ensemble._forest_classifier import RandomForestClassifier
from fastml.ensemble._forest_regressor import RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]
