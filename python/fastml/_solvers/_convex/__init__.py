"""Minimisers of a convex loss of linear scores plus a penalty: classifiers, and Huber."""
