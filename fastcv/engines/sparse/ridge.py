"""Least squares, ridge and the ridge classifier on sparse rows, by conjugate gradients."""

from typing import Any

import numpy as np

from fastcv.engines.sparse.losses import Lanes, Loss
from fastcv.engines.sparse.paths import IterativeEngine
from fastcv.models.base import LinearModel
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats
from fastcv.runtime.simd import LANES


class SparseEngine(IterativeEngine):
    family = RidgeFamily

    def loss(self, own: Lanes) -> Loss:
        return _SquaredErrors(own, self)

    def _column_squares(self, model: LinearModel) -> Floats:
        return self.whole_columns(model)[1][1:, 0]

    def _grid(self, model: LinearModel) -> tuple[Any, ...]:
        squares = self._column_squares(model) * self.store.origin.weight_unit
        return self.solvable(super()._grid(model), squares)


class _SquaredErrors(Loss):
    """Half of them. Each target takes a lane of its own."""

    is_quadratic = True

    def __init__(self, own: Lanes, engine: SparseEngine) -> None:
        self._model, self._origin = engine.models[0], engine.store.origin
        self._truth, self._own = engine.targets, own
        super().__init__(own, own.weights, own.weights, 1)
        self._means = own.weights.T @ self._truth / own.totals[:, None]
        self.start[0] = self._means[np.arange(LANES), own.targets]
        if not self._model.fit_intercept:
            self.levels[0] = -self._origin.target_shift[own.targets]

    def at(self, outputs: Floats, rows: slice) -> tuple[Floats, Floats]:
        outputs -= self._truth[rows].take(self._own.targets, axis=1)
        return 0.5 * outputs[0] ** 2, outputs

    def penalties(self, alphas: Floats) -> tuple[Floats, Floats]:
        return np.zeros(LANES), np.array(list(map(self._origin.penalty, alphas)))

    def for_scoring(self, coefs: Floats, lane: int) -> Floats:
        if not self._model.is_classifier:
            return coefs
        every_target = np.zeros((1, self._origin.n_targets, 1))
        bar_absent_classes(every_target, class_shares(self._means[[lane]], self._origin))
        if level := every_target[0, self._own.targets[lane], 0]:
            coefs[:], coefs[0, 0] = 0.0, level
        return coefs
