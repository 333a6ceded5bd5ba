"""Clustering."""

from fastml.cluster._agglomerative import AgglomerativeClustering
from fastml.cluster._kmeans import KMeans

__all__ = ["AgglomerativeClustering", "KMeans"]
