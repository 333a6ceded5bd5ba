"""Linear discriminant analysis."""

from fastml.discriminant_analysis._lda import LinearDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis"]
