"""Two classes, with a target y of -1 or 1. The loss is ``log(1 + exp(-y * output))``."""

import numpy as np

from fastcv.models.families.base import Derivatives, Family
from fastcv.models.families.gradients import Fits, Rows, Run, Sums, sweep
from fastcv.runtime.compile import Floats, inner, kernel
from fastcv.runtime.exponentials import exp, log


@inner
def _to_residuals(run: Run) -> float:
    outputs, truth, weights, loss = run.outputs, run.truth, run.weights, 0.0
    for i in range(run.n_rows):
        margin = truth[i] * outputs[i]
        odds = exp(-abs(margin))
        loss += weights[i] * (log(1.0 + odds) - min(margin, 0.0))
        outputs[i] = -truth[i] * weights[i] * (odds if margin > 0.0 else 1.0) / (1.0 + odds)
    return loss


@kernel
def _add_gradients(rows: Rows, fits: Fits, sums: Sums) -> None:
    sweep(_to_residuals, 1, rows, fits, sums)


class Binomial(Family):
    add_gradients = staticmethod(_add_gradients)
    separation = "the columns separate the classes, wholly or in part"

    def null_outputs(self, means: Floats) -> Floats:
        logs = np.log(means)
        return logs[:, 1:] - logs[:, :1]

    def curvatures(self, outputs: Floats) -> Floats:
        odds = np.exp(-np.abs(outputs))
        curvatures: Floats = odds / (1 + odds) ** 2
        return curvatures

    def gains(self, moves: Floats, truth: Floats) -> Floats:
        return moves * truth

    def losses(self, outputs: Floats, truth: Floats) -> Floats:
        margins = truth[0] * outputs[0]
        losses: Floats = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0.0)
        return losses

    def first_and_second(self, outputs: Floats, truth: Floats) -> tuple[Floats, Floats]:
        return -truth / (1 + np.exp(np.minimum(truth * outputs, 700.0))), self.curvatures(outputs)

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        first, second = self.first_and_second(outputs, truth)
        return Derivatives(first, np.ones_like(first)[None], second, -np.tanh(outputs / 2) * second)

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        return self.curvatures(np.maximum(np.abs(outputs) - reach, 0))
