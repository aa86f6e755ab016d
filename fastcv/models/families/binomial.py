"""Two classes, with a target y of -1 or 1. The loss is ``log(1 + exp(-y * output))``."""

import numpy as np

from fastcv.models.families.base import Derivatives, Family, terms_by
from fastcv.models.families.gradients import Fits, Rows, Run, Sums, sweep
from fastcv.runtime.compile import Floats, OutMatrix, Vector, inner, kernel
from fastcv.runtime.exponentials import exp, log


@inner
def _terms_of(output: float, truth: float) -> tuple[float, float, float]:
    margin = truth * output
    odds = exp(-abs(margin))
    share = 1.0 / (1.0 + odds)
    wrong = odds * share if margin > 0.0 else share
    return log(1.0 + odds) - min(margin, 0.0), -truth * wrong, odds * share * share


@inner
def _to_residuals(run: Run) -> float:
    outputs, truth, weights, loss = run.outputs, run.truth, run.weights, 0.0
    for i in range(run.n_rows):
        own, first, _ = _terms_of(outputs[i], truth[i])
        loss += weights[i] * own
        outputs[i] = weights[i] * first
    return loss


@kernel
def _fill_terms(outputs: Vector, truth: Vector, terms: OutMatrix) -> None:
    for i in range(len(outputs)):
        terms[0, i], terms[1, i], terms[2, i] = _terms_of(outputs[i], truth[i])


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

    def terms(self, outputs: Floats, truth: Floats) -> tuple[Floats, Floats, Floats]:
        return terms_by(_fill_terms, outputs, truth)

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        _, first, second = self.terms(outputs, truth)
        return Derivatives(first, np.ones_like(first)[None], second, -np.tanh(outputs / 2) * second)

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        return self.curvatures(np.maximum(np.abs(outputs) - reach, 0))
