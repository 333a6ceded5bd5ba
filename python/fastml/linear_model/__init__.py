"""Linear models for regression and classification."""

from fastml.linear_model._elastic_net import ElasticNet, Lasso
from fastml.linear_model._huber import HuberRegressor
from fastml.linear_model._lasso_cv import LassoCV
from fastml.linear_model._least_squares import LinearRegression
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._paths import enet_path, lasso_path, ridge_path
from fastml.linear_model._ransac import RANSACRegressor
from fastml.linear_model._ridge import Ridge, RidgeClassifier
from fastml.linear_model._ridge_cv import RidgeCV
from fastml.linear_model._sgd_classifier import Perceptron, SGDClassifier
from fastml.linear_model._sgd_regressor import SGDRegressor

__all__ = [
    "ElasticNet",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Perceptron",
    "RANSACRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "enet_path",
    "lasso_path",
    "ridge_path",
]
