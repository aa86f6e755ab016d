"""Poisson counts or rates y, with a log link. The loss is ``exp(output) - y * output``."""

import numpy as np

from fastcv.models.families.base import Derivatives, Family, terms_by
from fastcv.models.families.gradients import Fits, Rows, Run, Sums, sweep
from fastcv.runtime.compile import Floats, OutMatrix, Vector, inner, kernel
from fastcv.runtime.exponentials import exp, log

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
def _fill_terms(outputs: Vector, truth: Vector, terms: OutMatrix) -> None:
    for i in range(len(outputs)):
        output, count = min(outputs[i], _LARGEST_OUTPUT), truth[i]
        mean, gap = exp(output), output - log(max(count, 1e-300))
        # Near a large count, the terms of the plain loss cancel. This is exp(gap) - 1 - gap.
        tail = 1 / 120 + gap * (1 / 720 + gap * (1 / 5040 + gap * (1 / 40320 + gap / 362880)))
        series = gap * gap * (1 / 2 + gap * (1 / 6 + gap * (1 / 24 + gap * tail)))
        terms[0, i] = count * series if abs(gap) < 0.1 else mean - count * (1.0 + gap)
        terms[1, i], terms[2, i] = mean - count, mean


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

    def terms(self, outputs: Floats, truth: Floats) -> tuple[Floats, Floats, Floats]:
        return terms_by(_fill_terms, outputs, truth)

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        _, first, means = self.terms(outputs, truth)
        return Derivatives(first, np.ones_like(means)[None], means, means)

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        return self.curvatures(outputs + reach)
