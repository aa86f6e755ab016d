"""Many classes, each with an output and a target of -1 or 1.

The loss is ``log(sum(exp(outputs)))`` less the true class's output. Its Hessian,
``diag(p) - outer(p, p)``, is a sum over pairs of classes, each along their difference with a
curvature of ``p[a] * p[b]``. No term is negative, so nothing cancels.
"""

import numpy as np

from fastcv.models.families.base import Derivatives, Family
from fastcv.models.families.gradients import RUN, Fits, Rows, Run, Sums, sweep
from fastcv.runtime.compile import Floats, inner, kernel
from fastcv.runtime.exponentials import exp, log
from fastcv.runtime.lazy import lazy
from fastcv.runtime.memory import at


@inner
def _to_residuals(run: Run) -> float:
    n_rows, weights, loss = run.n_rows, run.weights, 0.0
    # The wrong classes' odds are summed apart, since one less the true probability would cancel.
    largest, others, totals = run.spare, at(run.spare, RUN), at(run.spare, 2 * RUN)
    for i in range(n_rows):
        largest[i], others[i], totals[i] = run.outputs[i], 0.0, 0.0
    for k in range(1, run.n_outputs):
        outputs = at(run.outputs, k * RUN)
        for i in range(n_rows):
            largest[i] = max(largest[i], outputs[i])
    for k in range(run.n_outputs):
        outputs, truth = at(run.outputs, k * RUN), at(run.truth, k * RUN)
        for i in range(n_rows):
            lag, is_true = outputs[i] - largest[i], truth[i] > 0.0
            odds = exp(lag)
            loss -= weights[i] * (lag if is_true else 0.0)
            outputs[i] = odds
            totals[i] += odds
            others[i] += 0.0 if is_true else odds
    for i in range(n_rows):
        loss += weights[i] * log(totals[i])
        weights[i] /= totals[i]
    for k in range(run.n_outputs):
        outputs, truth = at(run.outputs, k * RUN), at(run.truth, k * RUN)
        for i in range(n_rows):
            wrong, odds = others[i], outputs[i]
            outputs[i] = weights[i] * (-wrong if truth[i] > 0.0 else odds)
    return loss


@kernel
def _add_gradients(rows: Rows, fits: Fits, sums: Sums) -> None:
    sweep(_to_residuals, fits[2].shape[1], rows, fits, sums)


class Multinomial(Family):
    add_gradients = staticmethod(_add_gradients)
    separation = "the columns separate some of the classes, wholly or in part"
    fourth = 1.75  # A fourth moment, and three products of variances that are at most a quarter.

    def __init__(self, n_classes: int) -> None:
        self._pairs, self._n_classes = np.triu_indices(n_classes, 1), n_classes

    @lazy
    def directions(self) -> Floats:
        marks = np.eye(self._n_classes)
        return marks[self._pairs[0]] - marks[self._pairs[1]]

    def null_outputs(self, means: Floats) -> Floats:
        return np.log(means)

    def curvatures(self, outputs: Floats) -> Floats:
        shares = np.exp(outputs - outputs.max(axis=0))
        shares /= shares.sum(axis=0)
        products: Floats = shares[self._pairs[0]] * shares[self._pairs[1]]
        return products

    def gains(self, moves: Floats, truth: Floats) -> Floats:
        leads: Floats = np.where(truth > 0, moves, 0.0).sum(axis=0) - moves
        return leads

    def terms(self, outputs: Floats, truth: Floats) -> tuple[Floats, Floats, Floats]:
        lags, is_true = outputs - outputs.max(axis=0), truth > 0
        totals = (shares := np.exp(lags)).sum(axis=0)
        shares /= totals
        wrong = np.where(is_true, 0.0, shares)  # One less the true share would cancel.
        first = np.where(is_true, -wrong.sum(axis=0), wrong)
        return np.log(totals) - (lags * is_true).sum(axis=0), first, shares

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        """The second and the third are central moments of the class that the outputs would draw."""
        _, first, shares = self.terms(outputs, truth)
        return Derivatives(first, np.eye(len(shares))[:, :, None] - shares, shares, shares)

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        lags = outputs - outputs.max(axis=0)
        logs = lags + (reach - np.log(np.exp(lags).sum(axis=0)))
        most: Floats = np.exp(np.minimum(logs[self._pairs[0]] + logs[self._pairs[1]], np.log(0.25)))
        return most
