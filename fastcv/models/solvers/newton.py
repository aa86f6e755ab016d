"""Newton's method for many training sets at once, each pass over the rows serving them all.

The last fit is to all rows, and the others lie near it. So one summary by cell, weighted by its
curvature, gives every training set a Hessian that is nearly its own. A fit that still converges
slowly gets Hessians at its own coefficients. Gradients are always each fit's own, so the answers
owe nothing to the rows that a set leaves out.

A step's *size* is the root mean square of what it changes in the outputs, over all rows. A fit ends
when the steps to come, judged by how fast they have shrunk, add up to less than `TOLERANCE`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from fastcv.design.transform import EPSILON
from fastcv.models.solvers.coordinates import Coordinates
from fastcv.models.solvers.steps import SmoothSteps, SparseSteps, Steps
from fastcv.runtime.compile import Bools, Floats
from fastcv.summaries.summary import Summaries, TooFewDigitsError

TOLERANCE = 1e-9
_MAX_STEPS = 200
_SLOW_RATE = 0.3
_BEST_RATE = 1e-3  # A quicker fall may be one direction's, and say nothing of the others.
_STALE = 0.05  # A Hessian is made again after steps of this size.
_HARMLESS = 1e-6  # A step this small may change the loss by less than its rounding.


class NoMinimumError(Exception):
    """The loss of one of the fits falls for ever or, if that is not ``proved``, seems to."""

    def __init__(self, fit: int, proved: bool) -> None:
        self.fit, self.proved = fit, proved


class Evaluated(NamedTuple):
    """Losses and gradients, which are zero for fits not asked for, and summaries by direction."""

    losses: Floats
    gradients: Floats
    shared: list[Summaries]
    own: list[Summaries]


class Passes(Protocol):
    """The rows of some training sets. ``information`` is each one's total curvature, roughly."""

    directions: Floats
    information: Floats
    is_factored: bool

    def evaluate(self, coefs: Floats, fits: Bools, own: Bools, shares: bool) -> Evaluated:
        """One pass. It makes Hessians for the ``own`` fits and, if it ``shares``, for all."""

    def mean_squares(self, coefs: Floats) -> Floats:
        """Of each fit's outputs, over all rows."""

    def separates(self, fit: int, move: Floats) -> bool:
        """One pass: whether the loss of no training row ever rises, along a move of ``coefs``."""


class Newton:
    """It keeps its place between calls of `minimise`, so that a path's fits start from the last."""

    def __init__(self, passes: Passes, coordinates: Coordinates, start: Floats) -> None:
        self._passes, self._coordinates = passes, coordinates
        self._parameters = coordinates.nearest(start)
        n_fits, size = self._parameters.shape
        self._has_own = np.zeros(n_fits, bool)
        self._drift = np.zeros(n_fits)  # The steps since each fit's Hessian was made.
        self._everyone = np.ones(n_fits, bool)
        found = passes.evaluate(self._coefs(self._parameters), self._everyone, self._has_own, True)
        self._losses, self._gradients = found.losses, coordinates.gradients(found.gradients)
        hessians = coordinates.hessians(found.shared, passes.directions, slice(None))
        self.hessians = np.ascontiguousarray(hessians)
        self._is_slope = np.arange(size) >= coordinates.n_intercepts

    def _coefs(self, parameters: Floats) -> Floats:
        return self._coordinates.coefficients(parameters)

    def steps_for(self, l1: Floats, l2: Floats) -> Steps:
        """Steps from the present Hessians, under each fit's penalties."""
        coordinates, is_factored = self._coordinates, self._passes.is_factored
        ridge = np.where(coordinates.is_free, l2[:, None] * self._is_slope, 1.0)
        steps: Steps = SmoothSteps(ridge, is_factored)
        if l1.any():
            steps = SparseSteps(l1, ridge, is_factored, coordinates.n_intercepts)
        steps.renew(self.hessians, self._everyone)
        return steps

    def gradients(self, steps: Steps) -> Floats:
        """Of the losses and the ridge penalties, at the present parameters."""
        return self._gradients + steps.l2 * self._parameters

    def minimise(self, l1: Floats, l2: Floats, tolerance: float = TOLERANCE) -> Floats:
        """The coefficients (fits, outputs, terms) under each fit's penalties."""
        passes, steps, n_fits = self._passes, self.steps_for(l1, l2), len(l1)
        active, lengths = self._everyone, np.ones(n_fits)
        last_sizes, last_rates = np.full(n_fits, np.nan), np.zeros(n_fits)
        answers, penalties = self._parameters.copy(), (l1, l2)
        objectives = self._losses + self._penalty(self._parameters, *penalties)
        for _ in range(_MAX_STEPS):
            moves, squares = steps.propose(self._parameters, self.gradients(steps), active)
            reach, sizes = self._measure(moves, squares)
            rates = sizes / last_sizes
            answers[active] = (self._parameters + moves)[active]
            active = active & ~_has_converged(sizes, rates, last_rates, steps.growth, tolerance)
            if not active.any():
                return self._coefs(answers)

            is_slow = active & ((np.minimum(rates, last_rates) > _SLOW_RATE) | (lengths < 1))
            if is_slow.any() and not (l1.any() or l2.any()):
                self._refuse_separation(moves, is_slow & (squares < 1e-4 * reach**2 * self._scale))
            lengths *= active
            moves *= lengths[:, None]
            own, shares = self._plan_hessians(active, is_slow, self._drift + lengths * reach)
            trials = self._parameters + moves
            found = passes.evaluate(self._coefs(trials), active, own, shares)

            reached = found.losses + self._penalty(trials, *penalties)
            allowed = objectives + 1e-12 * (np.abs(objectives) + self._scale)
            kept = active & ((reached <= allowed) | (lengths * sizes < _HARMLESS))
            gradients = self._coordinates.gradients(found.gradients)
            gradients = np.where(kept[:, None], gradients, self._gradients)
            steps.learn(moves, lengths, gradients - self._gradients)
            self._parameters[kept], self._gradients = trials[kept], gradients
            self._losses[kept], objectives[kept] = found.losses[kept], reached[kept]
            self._drift += kept * lengths * reach
            if shares or found.own:
                self._take_hessians(found, own, kept, steps)
            last_sizes = np.where(lengths < 1, np.nan, sizes)
            last_rates = np.where(lengths < 1, 1.0, rates)
            lengths = np.where(kept, 1.0, lengths / 4)
        if not passes.is_factored:
            raise TooFewDigitsError
        raise NoMinimumError(int(active.argmax()), proved=False)

    @property
    def _scale(self) -> Floats:
        return self._passes.information

    def _penalty(self, parameters: Floats, l1: Floats, l2: Floats) -> Floats:
        slopes = parameters[:, self._coordinates.n_intercepts :]
        penalty: Floats = l1 * np.abs(slopes).sum(axis=1) + l2 / 2 * np.vecdot(slopes, slopes)
        return penalty

    def _measure(self, moves: Floats, squares: Floats) -> tuple[Floats, Floats]:
        """How far steps move the outputs, and their sizes for judging convergence.

        An outlying row's output has only so many digits, so sizes are relative to the outputs. The
        Hessian's norm then speaks for the other rows.
        """
        centred, mean_squares = self._coordinates.centred, self._passes.mean_squares
        reach = mean_squares(centred(self._coefs(moves)))
        level = np.maximum(mean_squares(centred(self._coefs(self._parameters + moves))), 1.0)
        return np.sqrt(reach), np.sqrt(np.maximum(reach / level, squares / self._scale))

    def _plan_hessians(self, active: Bools, is_slow: Bools, drift: Floats) -> tuple[Bools, bool]:
        """Which fits get their own Hessians in the next pass, and whether the rest share one."""
        is_due = is_slow | (active & (drift > _STALE))
        shares = bool(is_due[-1])
        own = is_due & self._has_own if shares else is_slow | (is_due & self._has_own)
        return own, shares

    def _take_hessians(self, found: Evaluated, own: Bools, kept: Bools, steps: Steps) -> None:
        """Those made at coefficients that were not kept are of no use."""
        renewed, directions = own & kept, self._passes.directions
        if renewed.any():
            self._has_own = self._has_own | renewed
            hessians = self._coordinates.hessians(found.own, directions, own)
            self.hessians[renewed] = hessians[kept[own]]
        if found.shared and kept[-1]:
            hessians = self._coordinates.hessians(found.shared, directions, slice(None))
            np.copyto(self.hessians, hessians, where=~self._has_own[:, None, None])
            renewed |= ~self._has_own
        self._drift[renewed] = 0.0
        steps.renew(self.hessians, renewed)

    def _refuse_separation(self, moves: Floats, suspects: Bools) -> None:
        """Where the loss has no minimum, steps soon point the way in which it falls for ever."""
        for fit in np.flatnonzero(suspects)[-1:].tolist():
            if self._passes.separates(fit, self._coefs(moves)[fit]):
                raise NoMinimumError(fit, proved=True)


def _has_converged(
    sizes: Floats, rates: Floats, last_rates: Floats, growth: Floats, tolerance: float
) -> Bools:
    """Rates that are not known yet are NaN."""
    rate = np.fmin(np.fmax(rates, np.sqrt(rates * last_rates)), 0.99).clip(_BEST_RATE)
    noise = np.minimum(1e-11 + 100 * EPSILON * np.sqrt(growth), 1e-4)
    converged: Bools = (sizes * rate <= tolerance * (1 - rate)) | ((sizes < noise) & (rates > 0.5))
    return converged
