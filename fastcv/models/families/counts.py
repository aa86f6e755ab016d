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

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        means = self.curvatures(outputs)
        return Derivatives(means - truth, np.ones_like(means)[None], means, means)

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        return self.curvatures(outputs + reach)
