"""Full-batch training of dense layers by L-BFGS."""

import math
import warnings

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from fastml._base.blas import one_blas_thread
from fastml._base.sparse import kernel_rows
from fastml._base.types import FloatArray
from fastml.neural_network._epochs import NON_FINITE_ADVICE
from fastml.neural_network._examples import Examples, Targets
from fastml.neural_network._model import Model


def minimise(
    model: Model,
    examples: Examples,
    targets: Targets,
    *,
    alpha: float,
    tol: float,
    max_iter: int,
    max_fun: int,
) -> tuple[float, int]:
    """Train the weights in place. Returns the loss and the number of iterations."""
    core = model.engine(examples.shape, trainable=True).core
    rows = kernel_rows(examples.values)
    arrays = [array.reshape(-1) for arrays in model.weights for array in arrays]
    ends = np.cumsum([array.size for array in arrays])
    # Weights and biases alternate, and only weights are penalised.
    penalties = np.repeat([alpha, 0.0] * (len(arrays) // 2), [array.size for array in arrays])
    total = len(examples) if targets.weights is None else float(targets.weights.sum())

    def evaluate(point: FloatArray) -> tuple[float, float, FloatArray]:
        for array, end in zip(arrays, ends, strict=True):
            array[:] = point[end - array.size : end]
        gradient = penalties * point
        penalty = float(gradient @ point) / 2
        loss = core.add_gradients(rows, None, targets, 0, math.inf, None, gradient)
        return loss / total, penalty / total, gradient / total

    def objective(point: FloatArray) -> tuple[float, FloatArray]:
        loss, penalty, gradient = evaluate(point)
        return loss + penalty, gradient

    # BLAS threads would spin against ours between evaluations.
    with one_blas_thread, np.errstate(all="ignore"):
        result = scipy.optimize.minimize(
            objective,
            np.concatenate(arrays, dtype=np.float64),
            method="L-BFGS-B",
            jac=True,
            options={"maxfun": max_fun, "maxiter": max_iter, "gtol": tol},
        )
        loss, penalty, _ = evaluate(result.x)
    if not (math.isfinite(loss) and model.is_finite()):
        raise ValueError(NON_FINITE_ADVICE)
    if result.status != 0:
        warnings.warn(
            f"lbfgs failed to converge after {result.nit} iteration(s): {result.message}. "
            "Raise max_iter, or standardise the data.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if targets.loss == "squared":
        loss /= targets.width
    return loss + penalty, min(int(result.nit), max_iter)
