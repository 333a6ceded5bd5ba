"""What logistic regression and the linear SVM share: their input and the layout of a penalty."""

from dataclasses import dataclass

import numpy as np

from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Data, FloatArray, IntArray, Matrix
from fastml._base.validation import check_fit_features
from fastml._base.weights import check_sample_weight, class_weights
from fastml._linear._models import LinearClassifier
from fastml._solvers import Penalty


@dataclass(frozen=True)
class Classification:
    """Checked training rows."""

    X: Matrix
    codes: IntArray
    sample_weight: FloatArray
    class_weight: FloatArray

    def weights(self) -> FloatArray:
        """Each row's own weight times that of its class."""
        weights: FloatArray = self.sample_weight
        if (self.class_weight != 1).any():
            weights = weights * self.class_weight[self.codes]
        if not (weights[0] or weights.any()):
            raise ValueError("sample_weight and class_weight leave no row with a non-zero weight.")
        return weights


def check_classification(
    model: LinearClassifier, X: Data, y: Data, sample_weight: Data, *, check_finite: bool = True
) -> Classification:
    """Check the rows, and set the model's ``classes_`` and what it knows of the columns."""
    X = check_fit_features(model, X, sparse=True, check_finite=check_finite)
    model.classes_, codes = encode_labels(check_labels(y, X.shape[0]))
    weights = check_sample_weight(sample_weight, len(codes))
    by_class = class_weights(model.class_weight, model.classes_, codes, weights)
    return Classification(X, codes, np.ones(len(codes)) if weights is None else weights, by_class)


def spread_penalty(
    penalty: Penalty, shape: tuple[int, int], intercept_scaling: float | None
) -> Penalty:
    """A penalty for each coefficient.

    The last of each row is an intercept unless ``intercept_scaling`` is ``None``. It is penalised
    as the coefficient of a constant column of that value, and so not at all for infinity.
    """
    l1, l2 = np.full(shape, float(penalty.l1)), np.full(shape, float(penalty.l2))
    if intercept_scaling is not None:
        l1[:, -1] /= intercept_scaling
        l2[:, -1] /= float(intercept_scaling) ** 2
    return Penalty(l1, l2)
