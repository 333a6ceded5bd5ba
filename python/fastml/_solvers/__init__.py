"""The solvers behind linear models, the linear SVM, PCA, LDA and their attacks."""

from fastml._solvers._cholesky import Cholesky
from fastml._solvers._conjugate_gradient import conjugate_gradient
from fastml._solvers._convex._column_sizes import robust_centre
from fastml._solvers._convex._data_fit import DataFit, Extent, RowFit, Solution
from fastml._solvers._convex._hinge import OneVsRest
from fastml._solvers._convex._huber import HuberLine, HuberSettings, minimise_huber
from fastml._solvers._convex._lbfgs import liblinear_slope
from fastml._solvers._convex._newton import MAX_PROPORTION, minimise, warn_unconverged
from fastml._solvers._convex._systems import MAX_FACTORISED
from fastml._solvers._descent import ColumnHessian, Path, SquaredLoss
from fastml._solvers._dual import interpolate
from fastml._solvers._least_norm import pseudo_inverse_root, ridge_from_triangle, solve_least_norm
from fastml._solvers._lsqr import solve_sparse
from fastml._solvers._non_negative import solve_non_negative
from fastml._solvers._penalty import Penalty
from fastml._solvers._refinement import solve_refined, suits_float32_products
from fastml._solvers._regression import Regression
from fastml._solvers._ridge_solvers import (
    MAX_SOLVE_CONDITION,
    positive_ridge,
    ridge_from_moments,
    solve_ridge,
)
from fastml._solvers._sgd_learners import (
    ERROR_LOSSES,
    MARGIN_LOSSES,
    SCHEDULES,
    Learners,
    Patience,
    Settings,
)
from fastml._solvers._sparse_columns import SparseRows, column_squares, recentred
from fastml._solvers._spectrum import decompose
from fastml._solvers._svd import graded_svd, is_graded
from fastml._solvers._triangle import Triangle, factorise, norms

__all__ = [
    "ERROR_LOSSES",
    "MARGIN_LOSSES",
    "MAX_FACTORISED",
    "MAX_PROPORTION",
    "MAX_SOLVE_CONDITION",
    "SCHEDULES",
    "Cholesky",
    "ColumnHessian",
    "DataFit",
    "Extent",
    "HuberLine",
    "HuberSettings",
    "Learners",
    "OneVsRest",
    "Path",
    "Patience",
    "Penalty",
    "Regression",
    "RowFit",
    "Settings",
    "Solution",
    "SparseRows",
    "SquaredLoss",
    "Triangle",
    "column_squares",
    "conjugate_gradient",
    "decompose",
    "factorise",
    "graded_svd",
    "interpolate",
    "is_graded",
    "liblinear_slope",
    "minimise",
    "minimise_huber",
    "norms",
    "positive_ridge",
    "pseudo_inverse_root",
    "recentred",
    "ridge_from_moments",
    "ridge_from_triangle",
    "robust_centre",
    "solve_least_norm",
    "solve_non_negative",
    "solve_refined",
    "solve_ridge",
    "solve_sparse",
    "suits_float32_products",
    "warn_unconverged",
]
