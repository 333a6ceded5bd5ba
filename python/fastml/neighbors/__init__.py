"""Exact nearest neighbours, and kernel density estimation."""

from fastml.neighbors._classifier import KNeighborsClassifier
from fastml.neighbors._density import KernelDensity
from fastml.neighbors._regressor import KNeighborsRegressor
from fastml.neighbors._unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "KernelDensity", "NearestNeighbors"]
