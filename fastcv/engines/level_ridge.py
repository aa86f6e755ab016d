"""Ridge on one training set, with the dummies of a column of many levels eliminated exactly.

Let level l have weight W, and let its means leave the residual ``r = mean y - b0 - mean x . b``.
Under the penalty ``alpha * p * u^2``, where p is 1 or the dummy's variance, its coefficient is
``u = r W / (W + alpha p)``. With ``h = p W / (W + alpha p)``, what remains to be minimised is

    |rows less their level's mean, times (-b, 1)|^2 + alpha * (sum(h r^2) + |b|^2).

The first term is blind to some directions, such as a column that is constant within levels. The
second settles those alone, whatever alpha is, so alpha = 0 gives the solution of minimum norm.
"""

import math
from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import Transform
from fastcv.engines.base import refuse_weightless_rows
from fastcv.runtime.compile import Floats
from fastcv.summaries.dependence import find_dependence
from fastcv.summaries.levels import NO_LEVEL, LevelSummaries
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.rows import problem_from_factor
from fastcv.summaries.summary import TooFewDigitsError

# A running mean of n values drifts by sqrt(n) / 10 roundings. The noise allows for 64.
_ROWS_WITHIN_NOISE = 40_000


class Solution(NamedTuple):
    """The dense part of the fits, for a penalties, p dense columns and t targets.

    Attributes
    ----------
    slopes : ndarray of shape (a, p, t)
    centres : ndarray of shape (a, width)
        The point that each fit passes through. First comes ``sum(h)``, infinite if it is fixed.
    blind, seen : ndarray of shape (a, p, directions)
        The inverse of the slopes' Hessian is ``blind @ blind.T / alpha + seen @ seen.T``.
    turns, lags : ndarray
        With S the ``seen`` of least squares, ``seen`` is ``S @ turns`` within levels, and the
        slopes fall short of those of least squares by ``S @ lags``.
    """

    alphas: Floats
    slopes: Floats
    centres: Floats
    blind: Floats
    seen: Floats
    turns: Floats
    lags: Floats


class LevelProblem:
    """A training set, restated in directions that are ``blind`` within levels or ``seen`` there.

    Attributes
    ----------
    weights : ndarray of shape (levels,)
    total : ndarray of shape (terms, width)
        The factor of the dense ``[1, X, y]``.
    within, rotated : ndarray
        The first term is ``|within @ c - rotated|^2`` for a step c along the seen directions.
    """

    def __init__(self, summary: LevelSummaries, origin: Origin, design: Transform) -> None:
        (self.means,), (factor,) = summary
        self.origin, self.design, self.weights = origin, design, self.means[:, 0].copy()
        self.features = slice(1, origin.n_terms)
        self.targets = slice(origin.n_terms, origin.n_terms + origin.n_targets)
        self.total = self._total_factor(summary)
        problem = problem_from_factor(self.total, origin, design)
        self.map, basis = problem.map, problem.reduced.basis
        # The minimum norm has no part along what no row sees. In this basis, that is gone.
        basis = np.eye(origin.n_terms - 1) if basis is None else basis
        to_slopes = basis / self.map.scales[0, :, None]
        drift = math.sqrt(max(1.0, origin.n_rows / _ROWS_WITHIN_NOISE))
        noise = drift * np.linalg.norm(self.map.noise[0, :, None] * basis, axis=0)

        self.rows = factor[1:-1]
        found = find_dependence(self.rows[:, self.features] @ to_slopes, noise)
        n_seen, steps = len(found.kept), np.eye(len(noise))
        steps[np.ix_(found.kept, found.dropped)] = -found.mix
        self.n_blind = len(noise) - n_seen
        self._steps = np.hstack([np.delete(steps, found.kept, axis=1), steps[:, found.kept]])
        self.directions = to_slopes @ self._steps
        self.within = found.factor
        self.rotated = found.rotation[:, :n_seen].T @ self.rows[:, self.targets]
        self.rank = int(np.count_nonzero(self.weights)) - design.centres + n_seen
        self.penalties = self._dummy_penalties()

    def _total_factor(self, summary: LevelSummaries) -> Floats:
        pooled = LevelSummaries(np.zeros((1, 1, self.origin.width)), summary.factors.copy())
        pooled.add_rows(self.means, 0)
        mean, total = pooled.means[0, 0], pooled.factors[0, :-1]
        total[0] = math.sqrt(mean[0]) * np.append(1.0, mean[1:])
        # Any bad value shows here, even one of no weight.
        if not max(np.abs(total).max(), pooled.factors[0, -1].max() ** 0.5) < LARGEST_SQUARES**0.5:
            raise TooFewDigitsError
        refuse_weightless_rows(int(mean[0] > 0))
        return total

    def dummy_variances(self) -> Floats:
        shares = self.weights / self.weights.sum()
        others = 1 - shares
        others[shares.argmax()] = np.delete(shares, shares.argmax()).sum()  # It might cancel.
        return np.asarray(shares * others)

    def _dummy_penalties(self) -> Floats | float:
        if not self.design.standardize:
            return 1.0
        variances = self.dummy_variances()
        return np.where(variances > 0, variances, 1.0)

    def shrinkage(self, alpha: float) -> Floats:
        """The share of its residual that each level's coefficient takes up."""
        if alpha == 0:
            return np.asarray(np.sign(self.weights))
        return np.asarray(self.weights / (self.weights + alpha * self.penalties))

    def solve(self, alphas: Floats) -> Solution:
        """Reduce the second term, and then add what is left of it to the first."""
        n_blind, n_steps = self.n_blind, len(self._steps)
        centres, between = map(np.array, zip(*map(self._between_levels, alphas), strict=True))
        n_rows = between.shape[1]
        rows = np.zeros((len(alphas), n_rows + n_steps, n_steps + self.origin.n_targets))
        rows[:, :n_rows, :n_steps] = between[:, :, self.features] @ self.directions
        rows[:, :n_rows, n_steps:] = between[:, :, self.targets]
        rows[:, n_rows:, :n_steps] = self._steps
        second = np.asarray(np.linalg.qr(rows, mode="r"))
        left_over = np.sqrt(alphas)[:, None, None] * second[:, n_blind:n_steps, n_blind:]
        first = np.broadcast_to(np.hstack([self.within, self.rotated]), left_over.shape)
        both = np.asarray(np.linalg.qr(np.concatenate([first, left_over], axis=1), mode="r"))
        # One triangle for all directions, whose blind rows lack their factor of sqrt(alpha).
        triangle = second[:, :n_steps]
        triangle[:, n_blind:, n_blind:] = both[:, : n_steps - n_blind]
        sides = np.broadcast_to(np.eye(n_steps), (len(alphas), n_steps, n_steps))
        sides = np.concatenate([sides, triangle[:, :, n_steps:]], axis=2)
        steps = np.linalg.solve(triangle[:, :, :n_steps], sides)
        blind, seen, slopes = np.split(self.directions @ steps, [n_blind, n_steps], axis=2)
        _, turns, fitted = np.split(self.within @ steps[:, n_blind:], [n_blind, n_steps], axis=2)
        return Solution(alphas, slopes, centres, blind, seen, turns, self.rotated - fitted)

    def _between_levels(self, alpha: float) -> tuple[Floats, Floats]:
        """The centre of the levels' means under the weights h, and a factor of them about it."""
        pooled, shift = LevelSummaries.empty(1, 1, self.origin), self.origin.shift
        weights = self.shrinkage(alpha) * self.penalties
        if self.design.centres:
            pooled.add_rows(self.means, 0, weights=weights)
            return pooled.means[0, 0], pooled.factors[0, 1:-1]
        pooled.add_rows(self.means + shift, NO_LEVEL, weights=weights)
        return np.append(np.inf, -shift[1:]), pooled.factors[0, 1:-1]

    def intercepts(self, solution: Solution) -> Floats:
        """For X and y that are measured from the origin: (a, t)."""
        at_centres = solution.centres[:, None, self.features] @ solution.slopes
        intercepts: Floats = solution.centres[:, self.targets] - at_centres[:, 0]
        return intercepts

    def fill_coefs(self, solution: Solution, dummies: range, coefs: Floats) -> None:
        """Write coefficients (a, t, terms or more) for all features, ``dummies`` among them."""
        slopes, intercepts = solution.slopes.mT, self.intercepts(solution)
        before, after = 1 + dummies.start, 1 + dummies.stop
        coefs[:, :, 1:before] = slopes[:, :, : dummies.start]
        coefs[:, :, after : len(dummies) + self.origin.n_terms] = slopes[:, :, dummies.start :]
        for place, alpha in enumerate(solution.alphas):
            own = coefs[place, :, before:after]
            np.matmul(-slopes[place], self.means[:, self.features].T, out=own)
            own += self.means[:, self.targets].T
            own -= intercepts[place, :, None]
            own *= self.shrinkage(alpha)
        coefs[:, :, 0] = intercepts
        if self.design.centres and not self.design.fit_intercept:
            coefs[:, :, 0] -= self.target_means + self.origin.target_shift

    @property
    def target_means(self) -> Floats:
        means: Floats = self.total[0, self.targets] / self.total[0, 0]
        return means
