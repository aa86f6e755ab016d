"""Newton's method for many training sets at once, each pass over the rows serving them all.

The last fit is to all rows, and the others lie near it. So one summary by cell, weighted by its
curvature, gives every training set a Hessian that is nearly its own. A fit that still converges
slowly gets Hessians at its own coefficients. Gradients are always each fit's own, so the answers
owe nothing to the rows that a set leaves out.
"""

from typing import NamedTuple, Protocol

import numpy as np

from fastcv.models.solvers.coordinates import Coordinates
from fastcv.models.solvers.search import Search
from fastcv.models.solvers.steps import SmoothSteps, SparseSteps, Steps
from fastcv.runtime.compile import Bools, Floats
from fastcv.summaries.summary import Summaries, TooFewDigitsError

_MAX_STEPS = 300
# A Hessian is made again after steps of the first size, or if they shrink at the second rate.
_EAGER, _PATIENT = (0.05, 0.3), (np.inf, 0.7)
_COSTLY_SIZE = 64  # From here on, a Hessian costs as much as many steps.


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

    def null_fits(self) -> Floats:
        """The best coefficients with no slopes."""

    def guess_hessians(self, coefs: Floats) -> list[Summaries]:
        """With no pass: as if every row had the curvature of the intercepts alone."""

    def mean_squares(self, coefs: Floats) -> Floats:
        """Of each fit's outputs, over all rows."""

    def separates(self, fit: int, move: Floats) -> bool:
        """One pass: whether the loss of no training row ever rises, along a move of ``coefs``."""


class Newton:
    """It keeps its place between calls of `minimise`, so that a path's fits start from the last.

    ``start`` is None for the null fits. If it ``guesses``, it keeps to their Hessians while those
    serve at all, which is the quickest way to a rough answer.
    """

    def __init__(
        self, passes: Passes, coordinates: Coordinates, start: Floats | None, guesses: bool = False
    ) -> None:
        self._passes, self._coordinates = passes, coordinates
        self._coefs = coordinates.coefficients
        self._parameters = coordinates.nearest(passes.null_fits() if start is None else start)
        n_fits, size = self._parameters.shape
        self._is_slope = np.arange(size) >= coordinates.n_intercepts
        self._everyone, self._has_own = np.ones(n_fits, bool), np.zeros(n_fits, bool)
        self._drift = np.zeros(n_fits)  # The steps since each fit's Hessian was made.
        self._guesses = guesses
        coefs = self._coefs(self._parameters)
        found = passes.evaluate(coefs, self._everyone, self._has_own, start is not None)
        self._losses, self._gradients = found.losses, coordinates.gradients(found.gradients)
        parts = found.shared or passes.guess_hessians(coefs)
        hessians = coordinates.hessians(parts, passes.directions, slice(None))
        self._hessians = np.ascontiguousarray(hessians)

    def steps_for(self, l1: Floats, l2: Floats) -> Steps:
        """Steps from the present Hessians, under each fit's penalties."""
        coordinates, is_factored = self._coordinates, self._passes.is_factored
        ridge = np.where(coordinates.is_free, l2[:, None] * self._is_slope, 1.0)
        if l1.any():
            steps: Steps = SparseSteps(l1, ridge, is_factored, coordinates.n_intercepts)
        else:
            steps = SmoothSteps(ridge, is_factored)
        steps.renew(self._hessians, self._everyone)
        return steps

    def gradients(self, steps: Steps) -> Floats:
        """Of the losses and the ridge penalties, at the present parameters."""
        return self._gradients + steps.l2 * self._parameters

    def minimise(self, l1: Floats, l2: Floats, tolerance: float) -> Floats:
        """The coefficients (fits, outputs, terms) under each fit's penalties."""
        passes, coordinates, steps = self._passes, self._coordinates, self.steps_for(l1, l2)
        objectives = self._losses + steps.penalties(self._parameters)
        # Only true Newton steps find a lasso's signs, or show that there is no minimum.
        can_wait = len(self._is_slope) >= _COSTLY_SIZE and l2.all() and not l1.any()
        stale, slow_rate = _PATIENT if can_wait or self._guesses else _EAGER
        search = Search(objectives, self._drift, tolerance, slow_rate)
        active, answers = search.active, self._parameters.copy()
        may_separate = not (l1.any() or l2.any())
        for _ in range(_MAX_STEPS):
            moves, squares = steps.propose(self._parameters, self.gradients(steps), active)
            ends = self._parameters + moves
            np.copyto(answers, ends, where=active[:, None])
            reaches, levels = passes.mean_squares(
                coordinates.centred(self._coefs(np.array([moves, ends])))
            )
            if not search.judge(reaches, levels, squares / passes.information, steps.growth):
                return self._coefs(answers)
            if may_separate and search.is_slow.any():
                is_flat = squares < 1e-4 * reaches * passes.information
                self._refuse_separation(moves, search.is_slow & is_flat)

            moves *= search.lengths[:, None]
            trials, is_due = self._parameters + moves, search.due(stale)
            shares = bool(is_due[-1])
            own = is_due & self._has_own if shares else search.is_slow | (is_due & self._has_own)
            found = passes.evaluate(self._coefs(trials), active, own, shares)
            gradients, lengths = coordinates.gradients(found.gradients), search.lengths.copy()
            kept = search.accept(found.losses + steps.penalties(trials), passes.information)
            if (too_long := ~kept & (lengths == 1)).any():
                slopes = np.vecdot(self._gradients, moves), np.vecdot(gradients, moves)
                search.shorten(too_long, found.losses - self._losses, *slopes)
            steps.learn(lengths * kept)
            np.copyto(self._losses, found.losses, where=kept)
            np.copyto(self._parameters, trials, where=kept[:, None])
            np.copyto(self._gradients, gradients, where=kept[:, None])
            if shares or found.own:
                self._take_hessians(found, own, kept, steps)
        if not passes.is_factored:
            raise TooFewDigitsError
        raise NoMinimumError(int(active.argmax()), proved=False)

    def _take_hessians(self, found: Evaluated, own: Bools, kept: Bools, steps: Steps) -> None:
        """Those made at coefficients that were not kept are of no use."""
        renewed, directions = own & kept, self._passes.directions
        if renewed.any():
            self._has_own = self._has_own | renewed
            hessians = self._coordinates.hessians(found.own, directions, own)
            self._hessians[renewed] = hessians[kept[own]]
        if found.shared and kept[-1]:
            hessians = self._coordinates.hessians(found.shared, directions, slice(None))
            np.copyto(self._hessians, hessians, where=~self._has_own[:, None, None])
            renewed |= ~self._has_own
        self._drift[renewed] = 0.0
        steps.renew(self._hessians, renewed)

    def _refuse_separation(self, moves: Floats, suspects: Bools) -> None:
        """Where the loss has no minimum, steps soon point the way in which it falls for ever."""
        for fit in np.flatnonzero(suspects)[-1:].tolist():
            if self._passes.separates(fit, self._coefs(moves)[fit]):
                raise NoMinimumError(fit, proved=True)
