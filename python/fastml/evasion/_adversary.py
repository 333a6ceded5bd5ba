"""The attacker inside adversarial training, who works on one minibatch in its own precision."""

import functools
from dataclasses import dataclass, replace

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastml._base.protocols import Differentiable, Pullback
from fastml._base.sparse import to_dense
from fastml._base.types import Array, Data, FloatArray, Matrix
from fastml._base.validation import check_matrix, is_frame
from fastml.evasion._ascent import Walk, lead_of, random_start, step_shares
from fastml.evasion._moves import Moves
from fastml.evasion._options import Options, make_threat
from fastml.evasion._rows import Rows
from fastml.evasion._threat import Threat


@dataclass(frozen=True, eq=False)
class Adversary:
    """Replaces a share of each minibatch of X. Without ``steps`` it takes one exact step."""

    X: Data
    options: Options
    eps: float
    fraction: float
    steps: int | None
    random: np.random.Generator

    @functools.cached_property
    def _limits(self) -> Threat:
        """The threat to the least and the greatest value of each column, as two rows.

        It is first needed after the estimator has checked X, and it spares a copy of X.
        """
        options, is_table = self.options, is_frame(self.X) or scipy.sparse.issparse(self.X)
        X: Matrix = check_matrix(self.X, sparse=True) if is_table else np.asarray(self.X)
        ends = [X.min(axis=0), X.max(axis=0)]
        ends = [end.toarray().ravel() if scipy.sparse.issparse(end) else end for end in ends]
        rows = Rows(np.stack(ends), {}, [])
        if is_frame(self.X):
            rows.names = nw.from_native(self.X, eager_only=True).columns
        if isinstance(options.scale, str) and options.scale == "std":
            spread = np.std(to_dense(X), axis=0, dtype=float)
            options = replace(options, scale=np.where(ends[0] < ends[1], spread, 1))
        return make_threat(rows, options)

    def _threat_to(self, origin: FloatArray) -> Threat:
        limits, dtype = self._limits, origin.dtype
        lower, upper = limits.lower[0].astype(dtype), limits.upper[0].astype(dtype)
        is_free = limits.lower[0] < limits.upper[0]
        return replace(
            limits,
            origin=origin,
            lower=np.where(is_free, lower, origin),
            upper=np.where(is_free, upper, origin),
            scale=limits.scale.astype(dtype),
        )

    def rewrite(self, model: Differentiable, X: FloatArray, y: Array) -> FloatArray:
        """A ``MinibatchHook``."""
        # Random rounding keeps the share right for small batches.
        count = int(self.fraction * len(X) + self.random.random())
        chosen = self.random.permutation(len(X))[:count]
        threat = self._threat_to(X.reshape(len(X), -1)[chosen])
        if not (count and self.eps):
            return X

        def scores_of(values: FloatArray) -> tuple[FloatArray, Pullback]:
            scores, pullback = model._scores_and_pullback(values.reshape(count, *X.shape[1:]))
            return scores, lambda weights: pullback(weights).reshape(count, -1)

        objective = lead_of(scores_of, y[chosen], targeted=False)
        radius = np.full(count, self.eps, X.dtype)
        if self.steps is None:
            values, _ = Moves(threat, objective(threat.origin)[1]()).furthest(radius)
        else:
            walk = Walk(threat, radius, random_start(threat, radius, self.random))
            for share in step_shares(self.steps):
                walk.step(objective(walk.values)[1](), share)
            values = walk.values
        X = X.copy()
        X[chosen] = values.reshape(count, *X.shape[1:])
        return X
