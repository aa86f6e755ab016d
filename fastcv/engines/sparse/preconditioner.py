"""An approximate inverse of each lane's Hessian, which sets how many steps a solve takes.

It divides by the diagonal, until long solves on dense rows have cost as much as `Factors` would.

A softmax ignores a move that is alike in all classes, and only the penalty would undo it. So if
classes have diagonals of their own, each term of a step is then centred over them.
"""

import numpy as np

from fastcv.engines.sparse.damping import Damping
from fastcv.engines.sparse.factors import Factors, SoftmaxFactors, steps_to_factor
from fastcv.engines.sparse.losses import Loss
from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.engines.sparse.products import FullRows, SparseRows
from fastcv.engines.sparse.steps import Preconditioner
from fastcv.runtime.compile import Floats
from fastcv.runtime.simd import LANES

_FEW_STEPS, _SOFTMAX_STEPS = 15, 40  # A solve on uncorrelated columns may take so many.
# A factor that classes share must shorten a solve to this share. Or else it is dropped, until later
# solves have cost so many times as much.
_SHORTER, _SECOND_CHANCE = 0.7, 5


class Preconditioners:
    """Makes one for each Newton step.

    Solves use up two *credits*, in steps: one for `Factors`, and one for `SoftmaxFactors`.
    """

    def __init__(self, rows: SparseRows, maps: ColumnMaps, loss: Loss) -> None:
        self._rows, self._maps, self._loss = rows, maps, loss
        self._costs = steps_to_factor(rows, len(loss.start), loss.weights)
        self._credits = np.array(self._costs)
        self._factors: Factors | None = None
        self._last_solve = self._to_beat = np.inf

    def count_solve(self, n_steps: int, is_solved: bool) -> None:
        is_softmax = len(self._loss.start) > 1
        is_exact = not is_softmax or isinstance(self._factors, SoftmaxFactors)
        if self._factors is not None and is_exact:  # Such steps cost twice as much.
            self._credits -= max(0, 2 * n_steps - _FEW_STEPS)
        else:
            self._credits -= max(0, n_steps - (_SOFTMAX_STEPS if is_softmax else _FEW_STEPS))
        if n_steps > self._to_beat:  # The columns' correlations are not what makes solves long.
            self._factors, self._credits[0] = None, self._costs[0] + _SECOND_CHANCE * n_steps
        self._last_solve, self._to_beat = n_steps if is_solved else np.inf, np.inf

    def make(self, diagonals: Floats, spreads: Floats, damping: Damping) -> Preconditioner:
        """From the Hessian's diagonal and the rows' curvatures, both by output."""
        n_outputs, can_factor, credit = len(diagonals), damping.is_held.all(), self._credits.min()
        is_apart = damping.is_smooth & (n_outputs > 1)  # A lasso's steps cannot be centred.
        is_present = (self._loss.levels == 0) | (n_outputs == 1)
        is_centred = 1.0 * (is_apart & is_present)
        patience = credit + 3 * _FEW_STEPS if can_factor and credit > 0 else np.inf
        if can_factor and credit <= 0:
            self._factor(diagonals.mean(axis=0), spreads, damping.l2)
        if can_factor and self._factors is not None:
            damping.release()
            is_fitted = np.sign(self._maps.gains) * is_present[:, None]
            return Preconditioner(is_fitted, is_centred, patience, self._factors)
        if n_outputs > 1 and not is_apart.all():
            diagonals = np.where(is_apart, diagonals, diagonals.mean(axis=0))
        return Preconditioner(damping.inverses(diagonals), is_centred, patience)

    def _factor(self, diagonal: Floats, spreads: Floats, ridge: Floats) -> None:
        rows, maps, loss = self._rows, self._maps, self._loss
        assert isinstance(rows, FullRows)
        self._factors = None  # The new ones need their room.
        if len(spreads) == 1:
            self._factors = Factors(rows, maps, spreads[0], diagonal, ridge)
            self._credits[0] = self._costs[0]
        elif self._credits[1] <= 0:
            self._factors = SoftmaxFactors(
                loss.shares, rows, maps, loss.curvatures, diagonal, ridge
            )
            self._credits[:] = np.inf, self._costs[1]
        else:
            means = [spreads.mean(axis=0), diagonal]
            if rows.n_rows >= rows.n_terms:  # It is rough anyway, so all lanes may share it.
                means = [each.mean(axis=1, keepdims=True).repeat(LANES, axis=1) for each in means]
            self._factors, self._credits[0] = Factors(rows, maps, means[0], means[1], ridge), np.inf
            self._to_beat = _SHORTER * self._last_solve
