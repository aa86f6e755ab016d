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

_FEW_STEPS = 15  # A solve on uncorrelated columns may take so many.


class Preconditioners:
    """Makes one for each Newton step. New factors are due once solves have used up ``_credit``."""

    def __init__(self, rows: SparseRows, maps: ColumnMaps, loss: Loss) -> None:
        self._rows, self._maps, self._loss = rows, maps, loss
        n_fits = len(set(loss.lanes.numbers))
        self._credit, self._renewal = steps_to_factor(rows, len(loss.start), n_fits)
        self._factors: Factors | None = None
        self._has_tried = False

    def count_solve(self, n_steps: int) -> None:
        if self._factors is None:
            self._credit -= max(0, n_steps - _FEW_STEPS)
        else:  # These steps cost twice as much, and new factors would leave few of them.
            self._credit -= max(0, 2 * n_steps - _FEW_STEPS)

    def make(self, diagonals: Floats, spreads: Floats, damping: Damping) -> Preconditioner:
        """From the Hessian's diagonal and the rows' curvatures, both by output."""
        n_outputs, can_factor = len(diagonals), damping.is_held.all()
        is_apart = damping.is_smooth & (n_outputs > 1)  # A lasso's steps cannot be centred.
        is_present = (self._loss.levels == 0) | (n_outputs == 1)
        is_centred = 1.0 * (is_apart & is_present)
        patience = self._credit + 3 * _FEW_STEPS if can_factor and self._credit > 0 else np.inf
        if can_factor and self._credit <= 0:
            self._factor(diagonals.mean(axis=0), spreads, damping.l2)
        if can_factor and self._factors is not None:
            damping.release()
            is_fitted = np.sign(self._maps.gains) * is_present[:, None]
            return Preconditioner(is_fitted, is_centred, patience, self._factors)
        if n_outputs > 1 and not is_apart.all():
            diagonals = np.where(is_apart, diagonals, diagonals.mean(axis=0))
        return Preconditioner(damping.inverses(diagonals), is_centred, patience)

    def _factor(self, diagonal: Floats, spreads: Floats, ridge: Floats) -> None:
        rows, maps, loss, is_softmax = self._rows, self._maps, self._loss, len(spreads) > 1
        assert isinstance(rows, FullRows)
        self._factors, self._credit = None, self._renewal
        if is_softmax and self._has_tried:
            self._factors = SoftmaxFactors(
                loss.shares, rows, maps, loss.curvatures, diagonal, ridge
            )
            return
        factors, self._has_tried = Factors(rows, maps, spreads.mean(axis=0), diagonal, ridge), True
        if not is_softmax or factors.is_far_from_diagonal:
            self._factors = factors
