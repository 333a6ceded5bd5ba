"""Scores, curves and operating points."""

from fastml.metrics._areas import auc, average_precision_score, roc_auc_score
from fastml.metrics._confusion import accuracy_score, confusion_matrix, matthews_corrcoef
from fastml.metrics._curves import (
    OperatingPoint,
    operating_point,
    precision_recall_curve,
    roc_curve,
)
from fastml.metrics._log_loss import log_loss
from fastml.metrics._pairwise_distances import pairwise_distances
from fastml.metrics._pairwise_kernels import pairwise_kernels
from fastml.metrics._precision_recall import f1_score, precision_score, recall_score
from fastml.metrics._regression import mean_squared_error, r2_score

__all__ = [
    "OperatingPoint",
    "accuracy_score",
    "auc",
    "average_precision_score",
    "confusion_matrix",
    "f1_score",
    "log_loss",
    "matthews_corrcoef",
    "mean_squared_error",
    "operating_point",
    "pairwise_distances",
    "pairwise_kernels",
    "precision_recall_curve",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
]
