"""Each fit's progress under Newton's method: whether to stop, to keep a step, or to shorten it.

A step's *size* is the root mean square of what it changes in the outputs, over all rows. An
outlying row's output has only so many digits, so for outputs past 1e4 the size is relative to them,
and the Hessian's norm speaks for the other rows. A fit ends when the steps to come, judged by how
fast they have shrunk, add up to less than the tolerance.
"""

import math
from typing import Annotated

import numpy as np

from fastcv.design.transform import EPSILON
from fastcv.runtime.compile import Bools, Floats, OutMatrix, OutVector, Vector, kernel, writes

_BEST_RATE = 1e-3  # A quicker fall may be one direction's, and say nothing of the others.
_HARMLESS = 1e-6  # A step this small may change the loss by less than its rounding.

# The rows of the state: the share of its step that a fit is to take, the objective, how far the
# last step reached, its size, and that over the size before. What is not known is 0.
_LENGTH, _OBJECTIVE, _REACH, _SIZE, _RATE = range(5)
_ACTIVE, _SLOW, _KEPT = range(3)

Flags = Annotated[Bools, writes(np.bool_, 2)]


class Search:
    """It adds the reach of each step that is kept to ``drift``.

    A fit ``is_slow`` if its last two steps shrank at more than ``slow_rate``, or one was too long.
    """

    def __init__(
        self, objectives: Floats, drift: Floats, tolerance: float, slow_rate: float
    ) -> None:
        self._limits = (tolerance, slow_rate)
        self._state, self._flags = np.zeros((5, len(drift))), np.ones((3, len(drift)), bool)
        self._state[_LENGTH], self._state[_OBJECTIVE], self._drift = 1.0, objectives, drift
        self.lengths = self._state[_LENGTH]
        self.active, self.is_slow, self._kept = self._flags

    def judge(self, moves: Floats, ends: Floats, curved: Floats, growth: Floats) -> bool:
        """Take the mean squares of the next steps: their own, at their ends, and by the Hessian.

        Returns whether any fit is still active.
        """
        return _judge((moves, ends, curved), growth, self._limits, self._state, self._flags)

    def due(self, most_drift: float) -> Bools:
        """The fits whose Hessians will be out of date after the step."""
        drift = self._drift + self.lengths * self._state[_REACH]
        is_due: Bools = self.is_slow | (self.active & (drift > most_drift))
        return is_due

    def accept(self, objectives: Floats, scales: Floats) -> Bools:
        """The fits whose steps did not raise the objective, by more than rounding in its scale."""
        _accept(objectives, scales, self._state, self._flags, self._drift)
        return self._kept

    def shorten(self, fits: Bools, rises: Floats, before: Floats, after: Floats) -> None:
        """Retry whole steps just short of where the loss's tangents at their two ends meet.

        An outlying row is a wall that the Hessian does not show until a step has reached it, which
        halving would take dozens of passes to do. ``before`` and ``after`` are the two slopes.
        """
        walls = (after - rises) / (after - before)
        np.copyto(self.lengths, 0.99 * walls, where=fits & (walls > 0) & (walls <= 1))


@kernel
def _judge(
    squares: tuple[Vector, Vector, Vector],
    growth: Vector,
    limits: tuple[float, float],
    state: OutMatrix,
    flags: Flags,
) -> bool:
    (moves, ends, curved), (tolerance, slow_rate), is_any_active = squares, limits, False
    for fit in range(len(moves)):
        size = math.sqrt(max(moves[fit] / max(1e-8 * ends[fit], 1.0), curved[fit]))
        last_size, last_rate = state[_SIZE, fit], state[_RATE, fit]
        rate = size / last_size if last_size > 0.0 else 0.0
        trusted = max(rate, math.sqrt(rate * last_rate), _BEST_RATE) if last_size > 0.0 else 0.99
        trusted = min(trusted, 0.99)
        rounding = EPSILON * math.sqrt(growth[fit])
        is_noise = size < min(2e-10 + 100 * rounding, 1e-4) and rate > 0.5
        # Along a direction with almost no curvature, the gradient's rounding makes larger steps.
        is_noise |= math.sqrt(curved[fit]) < 10 * rounding and size < 1e-3 and rate > 1.5
        # Steps that shrink slowly do so unevenly, which counts where the last digits are wanted.
        margin = 1 + 8 * trusted * (tolerance < _HARMLESS)
        if margin * size * trusted <= tolerance * (1 - trusted) or is_noise:
            flags[_ACTIVE, fit] = False
        is_slow = min(rate, last_rate) > slow_rate or state[_LENGTH, fit] < 1.0
        flags[_SLOW, fit] = is_slow and flags[_ACTIVE, fit]
        state[_REACH, fit], state[_SIZE, fit], state[_RATE, fit] = math.sqrt(moves[fit]), size, rate
        state[_LENGTH, fit] *= flags[_ACTIVE, fit]
        is_any_active |= flags[_ACTIVE, fit]
    return is_any_active


@kernel
def _accept(
    objectives: Vector, scales: Vector, state: OutMatrix, flags: Flags, drift: OutVector
) -> None:
    for fit in range(len(objectives)):
        length, before = state[_LENGTH, fit], state[_OBJECTIVE, fit]
        is_lower = objectives[fit] <= before + 1e-12 * (abs(before) + scales[fit])
        is_harmless = length * state[_SIZE, fit] < _HARMLESS
        flags[_KEPT, fit] = flags[_ACTIVE, fit] and (is_lower or is_harmless)
        if length < 1.0 or not flags[_KEPT, fit]:  # Only whole steps tell of the rate.
            state[_SIZE, fit], state[_RATE, fit] = 0.0, 1.0
        if flags[_KEPT, fit]:
            state[_LENGTH, fit], state[_OBJECTIVE, fit] = 1.0, objectives[fit]
            drift[fit] += length * state[_REACH, fit]
        else:
            state[_LENGTH, fit] = length / 4
