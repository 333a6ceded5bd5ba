"""The optimum of a loss plus penalty, by Newton's method with 100 digits.

A loss maps scores, with a row for each row of X, to each row's value, gradient and Hessian.
"""

from decimal import Decimal

import numpy as np

from tests.hard_designs import precise, precise_solve

_exp = np.frompyfunc(lambda x: x.exp() if x > -500 else Decimal(0), 1, 1)
_log = np.frompyfunc(Decimal.ln, 1, 1)


def log_loss(labels):
    def terms(scores):
        n_scores = scores.shape[1]
        if n_scores == 1:
            scores = np.column_stack([0 * scores, scores])
        classes = np.arange(scores.shape[1])
        scores = scores - scores.max(axis=1, keepdims=True)
        totals = (powers := _exp(scores)).sum(axis=1)
        p, kept = powers / totals[:, None], slice(-n_scores, None)
        hessians = p[:, :, None] * ((classes == classes[:, None]) - p[:, None, :])
        values = _log(totals) - scores[np.arange(len(labels)), labels]
        return values, (p - (labels[:, None] == classes))[:, kept], hessians[:, kept, kept]

    return terms


def squared_hinge(labels):
    def terms(scores):
        signs = 2 * labels[:, None] - 1
        shortfalls = np.maximum(1 - signs * scores, 0)
        return shortfalls[:, 0] ** 2, -2 * signs * shortfalls, 2 * (shortfalls > 0)[:, :, None]

    return terms


def huber(y, epsilon):
    """The second score is the scale."""

    def terms(scores):
        errors, scale = scores[:, 0] - precise(y), scores[:, 1]
        pulls = np.clip(errors / scale, -Decimal(epsilon), Decimal(epsilon))
        along = np.column_stack([1 + 0 * pulls, -pulls])
        curvature = 2 * (np.abs(pulls) < Decimal(epsilon)) / scale
        return (
            scale + 2 * pulls * errors - scale * pulls**2 if scale[0] > 0 else precise(y + 1e300),
            np.column_stack([2 * pulls, 1 - pulls**2]),
            curvature[:, None, None] * along[:, :, None] * along[:, None, :],
        )

    return terms


def excess_over_optimum(loss, X, weights, coef, *, l1=0.0, l2=0.0, free=True):
    """The share by which the objective at ``coef`` is above its least.

    ``coef`` has a row for each score, which ends with the intercept. Only ``free`` entries move.
    """
    X = precise(np.column_stack([X, np.ones(len(X))]))
    weights = precise(np.ones(len(X)) if weights is None else weights)
    l1, l2 = (precise(np.broadcast_to(part, coef.shape).ravel()) for part in (l1, l2))
    shape, free, coef = coef.shape, np.broadcast_to(free, coef.shape).ravel(), precise(coef.ravel())

    def evaluate(coef):
        values, gradients, hessians = loss(X @ coef.reshape(shape).T)
        gradient = ((gradients.T * weights) @ X).ravel() + l2 * coef
        slope = gradient + np.where(coef == 0, -np.clip(gradient, -l1, l1), l1 * np.sign(coef))
        return weights @ values + l1 @ np.abs(coef) + l2 @ coef**2 / 2, slope * free, hessians

    value, slope, hessians = evaluate(coef)
    first = value
    for _ in range(200):
        blocks = [[(X.T * (h * weights)) @ X for h in row] for row in hessians.transpose(1, 2, 0)]
        matrix = np.block(blocks) + np.diag(l2 + Decimal("1e-45"))
        moves, step = free & ((coef != 0) | (slope != 0)), 0 * coef
        step[moves] = precise_solve(matrix[np.ix_(moves, moves)], -slope[moves])
        if -slope @ step < Decimal("1e-36") * value:
            return float(first / value - 1)
        # Under an L1 penalty, a coefficient leaves zero only downhill, and the whole step ends
        # where one reaches zero. Clipping that one alone would jam where columns are alike.
        while (held := (l1 > 0) & (coef == 0) & (step * slope > 0)).any():
            moves, step = moves & ~held, 0 * coef
            step[moves] = precise_solve(matrix[np.ix_(moves, moves)], -slope[moves])
        for crossing in np.flatnonzero(l1 > 0):
            if coef[crossing] * (coef[crossing] + step[crossing]) < 0:
                step = step * (-coef[crossing] / step[crossing])
                step[crossing] = -coef[crossing]
        while (found := evaluate(coef + step))[0] > value:
            step = step / 2
        coef, (value, slope, hessians) = coef + step, found
    raise AssertionError(f"No optimum near these coefficients: {first:.9} fell to {value:.9}.")


def hinge_excess(X, labels, weights, coef):
    """The same for ``sum(weights * hinge) + |coef|^2 / 2``, which Newton's method cannot minimise.

    Any multipliers in [0, weight] bound the optimum from below. A barrier method finds the best.
    """
    weights = np.ones(len(X)) if weights is None else weights
    rows = np.column_stack([X, np.ones(len(X))]) * (2 * labels - 1)[:, None]
    rows, limits = precise(rows[weights > 0]), precise(weights[weights > 0])

    def primal(w):
        return w @ w / 2 + limits @ np.maximum(1 - rows @ w, 0)

    # The multipliers' distances to their two bounds, and those bounds' own multipliers.
    room = np.stack([limits, limits]) / 2
    forces = 0 * room + np.abs(rows @ (room[0] @ rows)).max() + 1
    for _ in range(200):
        w = room[0] @ rows
        if primal(w) < (bound := room[0].sum() - w @ w / 2) * Decimal("1.000000001"):
            return float(primal(precise(coef[0])) / bound - 1)
        wanted = (room * forces).sum() / room.size / 20 / room
        yields, slope = 1 / (forces / room).sum(axis=0), 1 - rows @ w + wanted[0] - wanted[1]
        matrix = (rows.T * yields) @ rows + precise(np.eye(len(w)))
        step = yields * (slope - rows @ precise_solve(matrix, (yields * slope) @ rows))
        step = np.stack([step, -step])
        force_step = wanted - forces * (1 + step / room)
        length = 1 / max(
            1, -Decimal("1.01") * min((step / room).min(), (force_step / forces).min())
        )
        room, forces = room + Decimal(length) * step, forces + Decimal(length) * force_step
    raise AssertionError("The barrier method found no optimum.")
