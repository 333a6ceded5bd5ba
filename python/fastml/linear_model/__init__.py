"""Linear models for regression and classification."""
