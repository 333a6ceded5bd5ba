"""Naive Bayes classifiers, which take the columns to be independent within each class."""

from fastml.naive_bayes._categorical import CategoricalNB
from fastml.naive_bayes._counting import BernoulliNB, MultinomialNB
from fastml.naive_bayes._gaussian import GaussianNB
from fastml.naive_bayes._mixed import MixedNB

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MixedNB", "MultinomialNB"]
