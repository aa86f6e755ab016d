"""Poisson counts or rates y, with a log link. The loss is ``exp(output) - y * output``."""

import numpy as np

from fastcv.models.families.base import Derivatives, Family
from fastcv.models.families.gradients import Fits, Rows, Run, Sums, sweep
from fastcv.runtime.compile import Floats, inner, kernel
from fastcv.runtime.exponentials import exp

_LARGEST_OUTPUT = 300.0  # Far past any fit's. Rows of zero weight must not make NaN of a sum.


@inner
def _to_residuals(run: Run) -> float:
    outputs, truth, weights, loss = run.outputs, run.truth, run.weights, 0.0
    for i in range(run.n_rows):
        mean = exp(outputs[i])
        loss += weights[i] * (mean - truth[i] * min(outputs[i], _LARGEST_OUTPUT))
        outputs[i] = weights[i] * (mean - truth[i])
    return loss


@kernel
def _add_gradients(rows: Rows, fits: Fits, sums: Sums) -> None:
    sweep(_to_residuals, 1, rows, fits, sums)


class Counts(Family):
    add_gradients = staticmethod(_add_gradients)
    separation = "the columns single out rows whose y is all zero, such as a level with no events"

    def null_outputs(self, means: Floats) -> Floats:
        return np.log(means)

    def curvatures(self, outputs: Floats) -> Floats:
        return np.exp(np.minimum(outputs, _LARGEST_OUTPUT))

    def gains(self, moves: Floats, truth: Floats) -> Floats:
        return np.vstack([-moves, np.where(truth > 0, moves, 0.0)])

    def losses(self, outputs: Floats, truth: Floats) -> Floats:
        # From the log of the ratio, since the terms of the plain loss cancel for large counts.
        logs = np.minimum(outputs[0], _LARGEST_OUTPUT) - np.log(truth[0] + (truth[0] == 0))
        growth = np.expm1(logs)
        losses: Floats = np.where(truth[0] > 0, truth[0] * (growth - logs), growth + 1)
        return losses

    def first_and_second(self, outputs: Floats, truth: Floats) -> tuple[Floats, Floats]:
        means = self.curvatures(outputs)
        return means - truth, means

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        first, means = self.first_and_second(outputs, truth)
        return Derivatives(first, np.ones_like(means)[None], means, means)

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        return self.curvatures(outputs + reach)
