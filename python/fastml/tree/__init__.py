"""Decision trees that consider every threshold, and take tables as they are."""

from fastml.tree._classifier import DecisionTreeClassifier
from fastml.tree._export import export_text
from fastml.tree._regressor import DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_text"]
