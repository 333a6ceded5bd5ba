"""How attacks, defences and Dask reach a learner, without knowing its class or its fields.

The methods start with an underscore because users do not call them. They take checked arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

from fastml._base.types import Array, FloatArray, IntArray, Matrix

# Maps weights shaped like the scores to the gradient of sum(weights * scores), shaped like X.
Pullback: TypeAlias = Callable[[FloatArray], FloatArray]


@runtime_checkable
class Differentiable(Protocol):
    """A fitted model whose scores have a gradient with respect to the input."""

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        """Scores for dense rows, and their pullback.

        A classifier gives one column per class, also when there are two, on the scale of logits
        and largest at the predicted class. A regressor gives one column per output.
        """


@runtime_checkable
class Linear(Protocol):
    """A fitted model whose scores are ``X @ weights.T + offsets``."""

    def _linear_scores(self) -> tuple[FloatArray, FloatArray]:
        """``weights`` and ``offsets``, with one row per score as in ``Differentiable``."""


@dataclass(frozen=True)
class Neighborhood:
    """What a nearest-neighbour model predicts from. The arrays are the model's own: read only."""

    # Dense or CSR. Under the metric "precomputed" they are distances, not features.
    rows: Matrix
    # Indices into ``classes_`` for a classifier; one column per output if there are several.
    targets: Array
    n_neighbors: int
    # "uniform", "distance" or a function of the distances.
    weights: Any
    # A name, such as "euclidean" or "cosine", or a function of two rows.
    metric: Any
    # The metric is this norm of the difference (infinite for Chebyshev's); None if it is no norm.
    p: float | None


@runtime_checkable
class NeighborVote(Protocol):
    """A fitted model that predicts from the targets of a query's nearest training rows."""

    def _neighborhood(self) -> Neighborhood:
        """The training rows, their targets and the metric."""

    def _vote(self, distances: FloatArray, targets: Array) -> Array:
        """What ``predict`` gives for queries whose neighbours have these distances and targets.

        Both have one row per query, nearest neighbour first.
        """


# Given the model with its current weights and a minibatch's rows and targets (class indices for a
# classifier), returns the rows to train on instead.
MinibatchHook: TypeAlias = Callable[[Differentiable, FloatArray, Array], FloatArray]


@runtime_checkable
class MinibatchTrainable(Protocol):
    """An estimator that lets a hook rewrite each minibatch."""

    def _fit_with_hook(self, X: Any, y: Any, hook: MinibatchHook) -> Self:
        """``fit`` on unchecked input, calling ``hook`` before every step."""


class GradientSteps(Protocol):
    """An untrained model with its training rows. Gradients are flat float64 vectors."""

    n_rows: int
    n_parameters: int
    # What the estimator's parameters ask for; the batch size is at most n_rows.
    batch_size: int
    n_epochs: int

    def clipped_gradient(self, rows: IntArray, clip_norm: float) -> tuple[FloatArray, FloatArray]:
        """The sum of the rows' loss gradients, each cut to ``clip_norm``, and their uncut norms.

        ``rows`` may be empty. The model keeps neither result.
        """

    def descend(self, gradient: FloatArray) -> None:
        """Take one optimiser step along this gradient of the mean loss, with the L2 penalty."""


@runtime_checkable
class PrivatelyTrainable(Protocol):
    """An estimator that lets its caller choose each batch and add noise to each gradient."""

    def _fit_with_steps(
        self, X: Any, y: Any, classes: Any, train: Callable[[GradientSteps], None]
    ) -> Self:
        """``fit`` on unchecked input, by one call of ``train``. A regressor gets no classes.

        The fitted model depends on the data only through the shape of a row and the gradients
        given to ``descend``: it has no loss curve and no count of rows.
        """


@runtime_checkable
class Averaged(Protocol):
    """The mean of members that are fitted independently, as a forest is."""

    def _with_members(self, most: int) -> Any:
        """An unfitted copy with this many, and the same expected answers; None if no fewer."""


@runtime_checkable
class Cautious(Protocol):
    """An estimator that knows settings under which it depends less on single rows."""

    def _cautious_settings(self, n_rows: int) -> dict[str, dict[str, Any]]:
        """Values for ``set_params``, by the name of the defence, for a fit to this many rows."""


class Summary(Protocol):
    """What a fit needs to know of some rows. Its size does not depend on their number."""

    def merge(self, other: Self) -> Self:
        """The summary of the rows of both."""


@runtime_checkable
class Summarisable(Protocol):
    """An estimator that is fitted from one pass of sums: summarise, merge, solve."""

    def _summarise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Summary:
        """Summarise a chunk. A classifier has ``classes_`` by then, and y indexes it."""

    def _solve(self, summary: Any) -> None:
        """Set the fitted attributes from the summary of all rows."""


class InaccurateSummaryError(ArithmeticError):
    """Raised by ``Factorisable._solve`` if sums of products have lost digits that the fit needs."""


class Factorisable(Summarisable, Protocol):
    """An estimator with a second, slower summary for ill-conditioned rows."""

    def _factorise(self, X: Matrix, y: Array | None, sample_weight: FloatArray | None) -> Summary:
        """As ``_summarise``, but without squaring the condition number."""
