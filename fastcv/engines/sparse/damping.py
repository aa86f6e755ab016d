"""Keep each lane's steps out of the directions that its rows leave undetermined.

A ridge penalty does that by itself. With next to none, there are two ways to the minimum norm.

**Even steps.** Conjugate gradients that scale all columns alike never leave the span of the rows.
They also meet the least curvature within that span, which then bounds the error as a penalty would.
This takes one solve, but a long one if the columns are in very different units.

**Damped steps.** Each step is penalised in place of the parameters, so columns may be scaled apart.
It takes several solves, and each strays from the span by up to its residual over the damping.
"""

import numpy as np

from fastcv.engines.sparse.products import dots
from fastcv.engines.sparse.steps import Solution
from fastcv.runtime.compile import Bools, Floats
from fastcv.runtime.simd import LANES

_BY_ATTEMPT = (1.0, 3.0, 0.3)  # Times the first damping.
N_ATTEMPTS = len(_BY_ATTEMPT)
_FIRST, _LEAST = 1e-3, 1e-9  # Dampings, as shares of the weakest column's curvature.
_ROUNDING = 1e-16
_GOLDEN = 0.618034  # Its multiples have fractions that never repeat.
_LARGE = 1e4  # In a narrow span, only a column this far above the others is scaled apart.
# Even steps allow the first ratio between most columns' curvatures, and the second for a few.
_SIMILAR, _MOST_APART, _FEW = 200, 1e6, 16


class Damping:
    """For one descent, which starts where the Hessian has ``diagonal`` (terms, lanes).

    Only the first ``attempt`` is undamped. Each damps by another amount, and scales columns apart
    in another way, so that no two stray alike. A likelihood needs no damping if its penalty is
    over ``least_holding`` of a typical column's curvature.

    Attributes
    ----------
    stiffness : ndarray
        The objective's least curvature along the span of the rows: the penalty, or what even steps
        have measured.
    is_held : ndarray
        The lanes that need no damping to keep their steps finite.
    least_growth : ndarray
        An even solve that has met no weak direction yet must allow for this much growth.
    _in_span : ndarray
        The lanes that take even steps. They are undamped until only rounding is left.
    _scale, _own_share : ndarray
        A column's step is scaled by that share of its own curvature, or by ``_scale`` if the share
        is below 1 and that is larger.
    """

    def __init__(
        self,
        diagonal: Floats,
        columns_per_row: Floats,
        penalties: tuple[Floats, Floats],
        is_quadratic: bool,
        least_holding: float,
        attempt: int,
    ) -> None:
        l1, l2 = penalties
        weakest, low, typical, high, largest = _quantiles(diagonal[1:])
        self.l2, self.is_smooth, self._weakest, self.stiffness = l2, l1 == 0, weakest, l2
        self._size = _BY_ATTEMPT[attempt] * _FIRST * weakest
        self._attempt, self._scale = attempt, typical * np.maximum(columns_per_row, 1)
        self.least_growth = self._scale / (_FIRST * np.sqrt(weakest * typical))
        # In a narrow span, steps that scale columns apart take long to undo what they add outside.
        is_narrow = columns_per_row > np.where(l2 < 0.03 * self._scale, 1, 4)
        is_similar = (high < _SIMILAR * low) & (largest < _MOST_APART * low)
        is_similar |= is_narrow & (largest < _LARGE * self._scale)
        self._rounding = _ROUNDING * np.sqrt(np.maximum(largest / self._scale, 1))
        # A likelihood with next to no penalty may have no maximum, which only scaled steps show.
        is_held = weakest > 1e-16 * typical if is_quadratic else l2 > least_holding * typical
        self.is_held = is_held & self.is_smooth & (attempt == 0)
        # A likelihood's curvatures drift apart, and its penalty must then hold it to the span.
        is_free = self.is_held & ~is_narrow & (not is_quadratic)
        self._in_span = self.is_held & (l2 < self._size) & is_similar & ~is_free
        self._own_share = np.select(
            [self._in_span, is_narrow & self.is_smooth], [0, 1 / _LARGE], 1.0
        )
        self._even_scale = self._scale * (self._own_share < 1)
        self._is_undamped, self._growth = self._in_span | is_free, np.zeros(LANES)
        self._measures = self._in_span & is_quadratic

    @property
    def ridge(self) -> Floats:
        """The penalty on a step."""
        return np.where(self._is_undamped, self.l2, np.maximum(self.l2, self._size))

    def inverses(self, diagonal: Floats) -> Floats:
        """The preconditioner's, from each output's ``diagonal``."""
        apart = diagonal
        if self._attempt:
            terms = np.arange(diagonal.shape[1])[:, None]
            apart = diagonal * (1 + terms * self._attempt * _GOLDEN % 1)
        scales = np.maximum(apart * self._own_share, self._even_scale)
        inverses: Floats = 1 / (scales + self.ridge)
        inverses[:, 0] = np.where(diagonal[:, 0] > 0, 1 / diagonal[:, 0], 0.0)
        return inverses

    def release(self) -> None:
        """Leave it to the penalty to hold the steps, which must be so in every lane."""
        self._in_span[:], self._is_undamped[:] = False, True
        self._own_share[:], self._even_scale[:] = 1.0, 0.0

    def growth_goals(self, distances: Floats) -> Floats:
        """The last of a solve's goals, for parameters within such distances of the minimum."""
        return np.where(self._measures & self._is_undamped, distances**2 * self._scale, 0.0)

    def drift(self, solved: Solution) -> Floats:
        """How far a solve may have strayed from the span."""
        ridge, left = self.ridge, np.sqrt(solved.residuals[1])
        rounding = self._rounding * solved.growth * np.sqrt(dots(solved.moves, solved.moves))
        even = np.where(self._is_undamped, rounding, left * solved.growth / self._scale)
        damped: Floats = left / ridge * ((ridge > self.l2) & self.is_smooth)
        return np.asarray(np.where(self._in_span, even, damped))

    def learn(self, solved: Solution, is_met: Bools) -> None:
        """Take the curvature from even solves. ``is_met`` says which of their goals they met."""
        measured = self._measures & self._is_undamped & (is_met[0] | is_met[2])
        self._growth = np.maximum(self._growth, solved.growth * measured)
        least = np.where(self._growth > 0, self._scale / self._growth, 0.0)
        self.stiffness = np.maximum(self.l2, least)
        # What is left after the first goal is mostly rounding, which has parts outside the span.
        is_spent = measured & is_met[0]
        self._size = np.where(is_spent, np.minimum(self._size, self.stiffness), self._size)
        self._is_undamped &= ~is_spent

    def adjust(self, is_slow: Bools, lengths: Floats) -> None:
        """Ease it where steps shrink slowly. Under a lasso, it follows the ``lengths`` taken."""
        factors = np.where(lengths < 1, 4, 0.25)
        self._size *= np.where(self.is_smooth, np.where(is_slow, 0.01, 1), factors)
        self._size = np.maximum(self._size, _LEAST * self._weakest)


def typical_curvature(diagonal: Floats) -> Floats:
    """Of a column in each lane, from the Hessian's ``diagonal`` (terms, lanes)."""
    return np.asarray(_quantiles(diagonal[1:])[2])


def _quantiles(values: Floats) -> Floats:
    """Five of each lane's positive values, from the least to the largest, or 1s."""
    ordered = np.sort(values.T)
    last = np.count_nonzero(ordered > 0, axis=1) - 1
    from_top = np.array([last, last * 19 // 20, last // 2, np.minimum(last // 2, _FEW), 0 * last])
    return np.where(last >= 0, ordered[np.arange(LANES), -1 - from_top], 1.0)
