from fastml._base.types import Array, BoolArray, FloatArray, IntArray
from fastml._core.loss import Loss

# cpp/boosting/exact/passes.hpp documents these. Scores and residuals are (n_scores, rows).

# Also returns the largest magnitude.
def residuals(
    loss: object, scores: FloatArray, targets: FloatArray, /
) -> tuple[FloatArray, float]: ...
def loss_sum(
    loss: object, scores: FloatArray, targets: FloatArray, weights: FloatArray | None, /
) -> float: ...
def leaf_hessians(
    kind: Loss, residuals: FloatArray, weights: FloatArray | None, leaves: IntArray, count: int, /
) -> FloatArray: ...
def add_steps(steps: FloatArray, leaves: IntArray, scores: FloatArray, /) -> None: ...
def misses(leaf_classes: IntArray, leaves: IntArray, labels: IntArray, /) -> BoolArray: ...

# Also returns the largest error.
def scaled_errors(
    predicted: FloatArray, targets: FloatArray, in_use: BoolArray, /
) -> tuple[FloatArray, float]: ...
def mean_loss(losses: Array, weights: FloatArray, /) -> float: ...

# The new weights, normalised, and their total before that.
def reweigh(
    losses: Array,
    weights: FloatArray,
    in_use: BoolArray,
    *,
    rate: float,
    neutral_loss: float,
    least: float,
) -> tuple[FloatArray, float]: ...
