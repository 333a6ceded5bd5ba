"""Principal component analysis."""

from fastml.decomposition._pca import PCA

__all__ = ["PCA"]
