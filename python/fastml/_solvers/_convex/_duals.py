"""Losses and the L1 penalty as maxima over dual variables, for the interior-point method.

Each term of the objective, such as the loss of one row, is written as

    weight * the maximum over p >= 0 of  p . logits(scores) - cost(p),

where the logits are affine in the scores, and for most forms p sums to 1. Each p has a *slack*,
the multiplier of p >= 0. At the optimum p * slack = 0, and the method shrinks these products
together. Arrays have a column for each term.
"""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.special

from fastml._base.types import FloatArray, IntArray

_ROUNDING = 1e-14


@dataclass(frozen=True)
class Form:
    """Terms of one score, whose logits are ``directions * score + offsets``.

    The cost is ``quadratic * |p|^2 / 2``, plus ``sum(p log p)`` if it has entropy.
    """

    weights: FloatArray
    directions: FloatArray
    offsets: FloatArray | float = 0.0
    quadratic: float = 0.0
    has_entropy: bool = False

    @property
    def size(self) -> int:
        """The dual variables of a term. If there are several, they sum to 1."""
        return len(self.directions)

    def logits(self, scores: FloatArray) -> FloatArray:
        """Without the offsets."""
        return self.directions * scores

    def gradient(self, duals: FloatArray) -> FloatArray:
        """Of each weighted term by its scores."""
        return np.asarray(self.weights * np.einsum("ki,ki->i", self.directions, duals))[None]

    def hessian(self, yields: FloatArray) -> tuple[FloatArray, FloatArray | None]:
        """The curvature and probabilities of a ``RowFit``. See ``Duals`` for the yields."""
        if self.size == 1:
            return self.weights * yields[0] * self.directions[0] ** 2, None
        span = self.directions[0] - self.directions[1]
        return self.weights * span**2 * yields[0] * yields[1] / (yields[0] + yields[1]), None


class SoftmaxForm(Form):
    """Its ``directions`` are True at each row's class, and its dual variables are probabilities."""

    @classmethod
    def of(cls, labels: IntArray, weights: FloatArray, n_classes: int) -> Self:
        """The loss of rows with these labels."""
        return cls(weights, labels == np.arange(n_classes)[:, None], has_entropy=True)

    def logits(self, scores: FloatArray) -> FloatArray:
        """See ``Form``."""
        return np.asarray(scores - (self.directions * scores).sum(axis=0))

    def gradient(self, duals: FloatArray) -> FloatArray:
        """See ``Form``."""
        others = np.where(self.directions, 0.0, duals)
        return np.asarray(self.weights * (others - self.directions * others.sum(axis=0)))

    def hessian(self, yields: FloatArray) -> tuple[FloatArray, FloatArray | None]:
        """See ``Form``."""
        totals = yields.sum(axis=0)
        return self.weights * totals, np.ascontiguousarray((yields / totals).T)


class Duals:
    """The dual variables of a form at some scores, and Newton's step for them.

    A step is made by ``directed``, ``aimed``, ``directed`` again, and ``advanced``. Each returns a
    new object, so that a worker may repeat it. A variable's *yield* is how far it moves for a unit
    change of its logit.
    """

    _step: FloatArray
    _slack_step: FloatArray

    def __init__(
        self, form: Form, scores: FloatArray, values: FloatArray, slacks: FloatArray
    ) -> None:
        self.form, self.scores, self.values, self.slacks = form, scores, values, slacks
        # The derivative of a term by each dual variable.
        self._gains = form.logits(scores) + form.offsets
        stiffness = slacks
        if form.quadratic:
            self._gains -= form.quadratic * values
            stiffness = slacks + form.quadratic * values
        if form.has_entropy:
            self._gains -= np.log(values)
            stiffness = slacks + 1
        self.yields = values / stiffness
        self._wanted_slacks: FloatArray | float = 0.0
        self._change = self._response(self._gains)

    @classmethod
    def start(cls, form: Form, n_scores: int, slack: float) -> Self:
        """At scores of zero."""
        shape = form.size, len(form.weights)
        values = np.full(shape, 1 / form.size)
        return cls(form, np.zeros((n_scores, shape[1])), values, np.full(shape, slack))

    def _response(self, gains: FloatArray) -> FloatArray:
        """How the variables move under these gains, keeping their sum if there are several."""
        yields = self.yields
        if len(gains) == 1:
            return yields * gains
        if len(gains) == 2:
            move = (gains[0] - gains[1]) * yields[0] * yields[1] / (yields[0] + yields[1])
            return np.stack([move, -move])
        # Measured from the variable that yields most, the mean keeps the digits of the others.
        gains = gains - np.take_along_axis(gains, yields.argmax(axis=0)[None], axis=0)
        return np.asarray(yields * (gains - (yields * gains).sum(axis=0) / yields.sum(axis=0)))

    def _total(self, left: FloatArray, right: FloatArray) -> float:
        return float(np.einsum("ki,ki,i", left, right, self.form.weights))

    def products(self) -> FloatArray:
        """The weighted sum of ``p * slack``, and the weighted number of such products."""
        count = self.form.size * self.form.weights.sum()
        return np.array([self._total(self.values, self.slacks), count])

    def lower_bound(self) -> float:
        """The sum of the terms with these variables in place of the best."""
        return self._total(self.values, self._gains + self.form.quadratic / 2 * self.values)

    def entropy_gap(self) -> float:
        """The terms less ``lower_bound``, if there is entropy and they are above its rounding."""
        if not self.form.has_entropy:
            return 0.0
        logs = np.log(self.values)
        gap = self._total(self.values, logs - scipy.special.log_softmax(self._gains + logs, axis=0))
        return max(gap - _ROUNDING * float(self.form.weights.sum()), 0.0)

    def gradient(self) -> FloatArray:
        """By the scores, as the dual variables have it."""
        return self.form.gradient(self.values)

    def aimed_gradient(self) -> FloatArray:
        """The same after a step at unchanged scores. At first it aims at products of zero."""
        return self.form.gradient(self.values + self._change)

    def aimed(self, product: float) -> Self:
        """Aim at this product, allowing for the second-order error of the last direction."""
        new = copy.copy(self)
        new._wanted_slacks = (product - self._step * self._slack_step) / self.values
        new._change = self._response(self._gains + new._wanted_slacks)
        return new

    def directed(self, score_step: FloatArray) -> Self:
        """Complete the direction, given that of the scores."""
        new = copy.copy(self)
        new._step = self._change + self._response(self.form.logits(score_step))
        new._slack_step = self._wanted_slacks - self.slacks * (1 + new._step / self.values)
        return new

    def outlook(self) -> FloatArray:
        """The inverse of the longest step that keeps all positive, and two terms of the products.

        After a step of length a, the products have changed by a and a^2 times those.
        """
        step, slack_step = self._step, self._slack_step
        fastest = min(
            (step / self.values).min(initial=0), (slack_step / self.slacks).min(initial=0)
        )
        linear = self._total(self.values, slack_step) + self._total(step, self.slacks)
        return np.array([-fastest, linear, self._total(step, slack_step)])

    def after(self, length: float) -> tuple[FloatArray, FloatArray]:
        """The variables and their slacks after a step of this length."""
        return self.values + length * self._step, self.slacks + length * self._slack_step

    def advanced(self, length: float, scores: FloatArray) -> Self:
        """Take the step. The new scores are given, since a sum of steps would drift from them."""
        return type(self)(self.form, scores, *self.after(length))
