"""Ordinary jobs drawn at random, each run on fastml and on scikit-learn to find where we lose."""
