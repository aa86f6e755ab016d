"""Logistic and Poisson regression on sparse rows, by Newton steps that form no Hessian."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcv.engines.base import Result
from fastcv.engines.newton.engine import refitted_if_refused, refuse_negative_counts
from fastcv.engines.newton.passes import bar_absent
from fastcv.engines.newton.paths import refuse_empty_sets
from fastcv.engines.sparse.losses import Lanes, Loss
from fastcv.engines.sparse.paths import IterativeEngine
from fastcv.engines.sparse.products import lanes
from fastcv.folds import Round
from fastcv.models.glm import GLM
from fastcv.models.responses import LOG, largest_output
from fastcv.runtime.compile import Floats
from fastcv.runtime.simd import LANES


class SparseNewtonEngine(IterativeEngine):
    family = GLM

    @property
    def n_together(self) -> int:
        return self.table.n_targets

    def _accurately(self, work: Callable[[], Result], splits: Round | None = None) -> Result:
        with refitted_if_refused(self.models[0]):
            self.models[0].family(self.table.n_targets)  # It may refuse several.
            refuse_negative_counts(self.models[0], self.table)
            return super()._accurately(work, splits)

    def loss(self, own: Lanes) -> Loss:
        return _Likelihood(own, self)

    def _grid(self, model: GLM) -> tuple[Any, ...]:
        rows, origin, (maps, squares) = self.rows, self.store.origin, self.whole_columns(model)
        weights = self.weights[rows.order]
        centres = weights @ self.targets / weights.sum()
        (means,) = model.means_from(centres[None], origin)
        slopes: Floats = np.zeros(rows.n_terms)
        levels = centres if model.fit_intercept else -origin.target_shift
        for target, level in zip(self.targets.T, levels, strict=True):
            by_row, sums = (weights * (target - level)).repeat(LANES), lanes(1, rows.n_terms)
            rows.add_transposed(by_row.reshape(1, -1, LANES), (0, rows.n_rows), sums)
            slopes = np.maximum(slopes, np.abs(maps.gradients(sums)[0, :, 0]))
        squares, slopes = origin.weight_unit * squares[1:, 0], origin.weight_unit * slopes[1:]
        grid = list(model.grid_from(squares, slopes, means, rows.n_rows))
        if model.l1_share:  # Further down, rare columns fit their own rows, and slowly.
            return tuple(np.geomspace(grid[0], max(grid[-1], grid[0] / 1000), len(grid)))
        curvature = (means * (1 - means) if model.is_classifier else means).max()
        return self.solvable(grid, curvature * squares)


class _Likelihood(Loss):
    """The negative log-likelihood. All of a fit's outputs share its lane."""

    largest_unit = 1.0

    def __init__(self, own: Lanes, engine: SparseNewtonEngine) -> None:
        model: GLM = engine.models[0]
        origin, weights = engine.store.origin, own.weights
        self._model, self._origin, self._own = model, origin, own
        self.may_separate = model.is_classifier
        self._family, self._truth = model.family(origin.n_targets), engine.targets
        means = model.means_from(weights.T @ self._truth / own.totals[:, None], origin)
        if (by_class := model.class_weights(means, engine.job.data.classes)) is not None:
            codes = largest_output(self._truth + origin.target_shift)
            means, weights = means * by_class, weights * by_class.T.take(codes, axis=0)
        self._present, levels = bar_absent(means > 0)
        refuse_empty_sets(model, means, self._present, own.numbers[own.numbers >= 0].tolist())
        super().__init__(own, weights, weights.copy(), origin.n_targets)
        self.start[:] = self._family.null_outputs(np.where(means > 0, means, 1.0)).T
        self.levels[:] = levels.T

    def at(self, outputs: Floats, rows: slice) -> tuple[Floats, Floats]:
        truth = (self._truth[rows] + self._origin.target_shift).T[:, :, None].repeat(LANES, axis=2)
        losses, first, second = self._family.terms(outputs, truth)
        if len(outputs) == 1:
            np.multiply(self.weights[rows], second[0], out=self.curvatures[rows])
        else:
            self.shares[:, rows] = second
        return losses, first

    def penalties(self, alphas: Floats) -> tuple[Floats, Floats]:
        model, each = self._model, zip(alphas, self._own.totals[:, None], strict=True)
        sizes = np.concatenate([model.penalties(*own, self._origin) for own in each])
        return model.l1_share * sizes, model.ridge_shares(self._present) * sizes

    def for_scoring(self, coefs: Floats, lane: int) -> Floats:
        if len(coefs) > 1 and self._model.fit_intercept:
            coefs[:, 0] -= coefs[self._present[lane], 0].mean()
        if self._model.link != LOG:
            coefs[:, 0] -= self._origin.target_shift
        return coefs
