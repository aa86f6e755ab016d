"""Ridge on one training set, with the dummies of a column of many levels eliminated exactly.

Let level l have weight W, and let its means leave the residual ``r = mean y - b0 - mean x . b``.
Under the penalty ``alpha * p * u^2``, where p is 1 or the dummy's variance, its coefficient is
``u = r W / (W + alpha p)``. With ``h = p W / (W + alpha p)``, what remains to be minimised is

    |rows less their level's mean, times (-b, 1)|^2 + alpha * (sum(h r^2) + |b|^2).

The first term is blind to some directions, such as a column that is constant within levels. The
second settles those alone, whatever alpha is, so alpha = 0 gives the solution of minimum norm.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcv.design.origin import Origin
from fastcv.design.transform import Transform
from fastcv.engines.base import refuse_weightless_rows
from fastcv.runtime.compile import Floats
from fastcv.summaries.dependence import find_dependence, has_full_rank
from fastcv.summaries.levels import NO_LEVEL, LevelSummaries
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.rows import fit_to_factor, problem_from_factor
from fastcv.summaries.summary import Summaries, TooFewDigitsError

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


class _Means(NamedTuple):
    """Rows that stand for the levels' means: means themselves, or rows of a factor about one.

    ``kinds`` is 0 or `NO_LEVEL` accordingly. Each has ``counts`` times the h of one of ``levels``.
    """

    rows: Floats
    kinds: Any
    levels: Any
    counts: Any


def _triangles(matrices: Floats) -> Floats:
    """R of each QR decomposition. On small matrices, NumPy's checks cost more than the work."""
    height, width = min(matrices.shape[1:]), matrices.shape[2]
    triangles = np.array([lapack.dgeqrf(each, 32 * width)[0][:height] for each in matrices])
    return np.asarray(triangles * (np.arange(height)[:, None] <= np.arange(width)))


class LevelProblem:
    """A training set, restated in directions that are ``blind`` within levels or ``seen`` there.

    Attributes
    ----------
    weights : ndarray of shape (levels,)
    total : Summaries
        The factor of the dense ``[1, X, y]``.
    directions : ndarray of shape (p, directions)
        The slopes of a step along each. The ``n_blind`` come first.
    within, rotated : ndarray
        The first term is ``|within @ c - rotated|^2`` for a step c along the seen directions.
    """

    def __init__(self, summary: LevelSummaries, origin: Origin, design: Transform) -> None:
        (self.means,), (factor,) = summary
        self.origin, self.design, self.weights = origin, design, self.means[:, 0].copy()
        self.features = slice(1, origin.n_terms)
        self.targets = slice(origin.n_terms, origin.n_terms + origin.n_targets)
        self.total, rows = self._total_factor(summary), factor[1:-1]
        self.map, _ = fit_to_factor(self.total.matrices[0, :-1], origin, design)
        self.penalties = self._dummy_penalties()
        scales, drift = self.map.scales[0], math.sqrt(max(1.0, origin.n_rows / _ROWS_WITHIN_NOISE))
        self.within, self.rotated = rows[:, self.features] / scales, rows[:, self.targets]
        self.n_blind, self._steps = 0, np.eye(len(scales))
        basis, noise = self._steps, drift * self.map.noise[0]
        if not has_full_rank(self.within, noise):
            basis = self._find_blind_directions(noise)
        self.directions = basis / scales[:, None]
        self.rank = int(np.count_nonzero(self.weights)) - design.centres + len(self.within)

    def _total_factor(self, summary: LevelSummaries) -> Summaries:
        pooled = LevelSummaries(np.zeros((1, 1, self.origin.width)), summary.factors.copy())
        pooled.add_rows(self.means, 0)
        mean, total = pooled.means[0, 0], pooled.factors[0]
        total[0] = math.sqrt(mean[0]) * mean
        total[0, 0] = math.sqrt(mean[0])
        # Any bad value shows here, even one of no weight.
        if not (np.abs(total[:-1]).max() < LARGEST_SQUARES**0.5 and total.max() < LARGEST_SQUARES):
            raise TooFewDigitsError
        refuse_weightless_rows(int(mean[0] > 0))
        return Summaries(pooled.factors, self.origin, True)

    def _find_blind_directions(self, noise: Floats) -> Floats:
        """Restate the first term without them. Returns all directions, in the mapped columns."""
        # The minimum norm has no part along what no row sees. In this basis, that is gone.
        whole = problem_from_factor(self.total.matrices[0, :-1], self.origin, self.design)
        basis = whole.reduced.expand(np.eye(whole.rank))
        found = find_dependence(self.within @ basis, np.linalg.norm(noise[:, None] * basis, axis=0))
        n_seen, steps = len(found.kept), np.eye(whole.rank)
        steps[np.ix_(found.kept, found.dropped)] = -found.mix
        self.n_blind = whole.rank - n_seen
        self._steps = np.hstack([np.delete(steps, found.kept, axis=1), steps[:, found.kept]])
        self.within, self.rotated = found.factor, found.rotation[:, :n_seen].T @ self.rotated
        return basis @ self._steps

    def dummy_variances(self) -> Floats:
        shares = self.weights / self.weights.sum()
        others = 1 - shares
        others[shares.argmax()] = np.delete(shares, shares.argmax()).sum()  # It might cancel.
        return np.asarray(shares * others)

    def _dummy_penalties(self) -> Floats:
        """Each level's p, if the model standardizes."""
        variances = self.dummy_variances() if self.design.standardize else np.empty(0)
        return np.where(variances > 0, variances, 1.0)

    def shrinkage(self, alpha: float, levels: Any = slice(None)) -> Floats:
        """The share of its residual that each level's coefficient takes up."""
        weights = self.weights[levels]
        penalties = self.penalties[levels] if self.design.standardize else 1.0
        return np.asarray(weights / (weights + alpha * penalties) if alpha else np.sign(weights))

    def solve(self, alphas: Floats) -> Solution:
        """Reduce the second term, and then add what is left of it to the first."""
        n_blind, n_steps, means = self.n_blind, len(self._steps), self._means_for(len(alphas))
        centres, between = self._between_levels(means, alphas)
        n_rows = between.shape[1]
        rows = np.zeros((len(alphas), n_rows + n_steps, n_steps + self.origin.n_targets))
        rows[:, :n_rows, :n_steps] = between[:, :, self.features] @ self.directions
        rows[:, :n_rows, n_steps:] = between[:, :, self.targets]
        rows[:, n_rows:, :n_steps] = self._steps
        second = _triangles(rows) if n_blind else rows
        n_seen, left_over = n_steps - n_blind, second[:, n_blind:, n_blind:]
        both = np.empty((len(alphas), n_seen + left_over.shape[1], left_over.shape[2]))
        both[:, :n_seen, :n_seen], both[:, :n_seen, n_seen:] = self.within, self.rotated
        both[:, n_seen:] = np.sqrt(alphas)[:, None, None] * left_over
        # One triangle for all directions, whose blind rows lack their factor of sqrt(alpha).
        triangle = second[:, :n_steps]
        triangle[:, n_blind:, n_blind:] = _triangles(both)[:, :n_seen]
        sides = triangle.copy()
        sides[:, :, :n_steps] = np.eye(n_steps)
        steps = np.linalg.solve(triangle[:, :, :n_steps], sides)
        moves, fitted = self.directions @ steps, self.within @ steps[:, n_blind:]
        blind, seen, slopes = slice(n_blind), slice(n_blind, n_steps), slice(n_steps, None)
        lags = self.rotated - fitted[:, :, slopes]
        parts = moves[:, :, blind], moves[:, :, seen], fitted[:, :, seen], lags
        return Solution(alphas, moves[:, :, slopes], centres, *parts)

    def _means_for(self, n_alphas: int) -> _Means:
        """Levels of equal weight share h under every penalty, so a path pools them first."""
        n_levels, width = self.means.shape
        if n_alphas > 2:
            _, firsts, pools = np.unique(self.weights, return_index=True, return_inverse=True)
            if 2 * len(firsts) * self.origin.n_terms < n_levels:
                pooled = LevelSummaries.empty(len(firsts), 1, self.origin)
                pooled.add_rows(self.means, 0, pools.astype(np.int32), np.ones(n_levels))
                rows = pooled.factors[:, :-1]
                rows[:, 1:, 0], rows[:, 0] = 1.0, pooled.means[:, 0]
                kinds = np.full(rows.shape[:2], NO_LEVEL, np.int32)
                kinds[:, 0], rows = 0, rows.reshape(-1, width)
                return _Means(rows, kinds.ravel(), firsts.repeat(self.origin.n_terms), rows[:, 0])
        return _Means(self.means, np.zeros(n_levels, np.int32), slice(None), 1.0)

    def _between_levels(self, means: _Means, alphas: Floats) -> tuple[Floats, Floats]:
        """The centres of the levels' means under the weights h, and factors of them about those."""
        pooled, shift = LevelSummaries.empty(len(alphas), 1, self.origin), self.origin.shift
        (rows, kinds, levels, counts), centres = means, pooled.means[:, 0]
        if not self.design.centres:
            rows, kinds = rows + shift * (kinds != NO_LEVEL)[:, None], NO_LEVEL
            centres[:] = np.append(np.inf, -shift[1:])
        counts = counts * self.penalties[levels] if self.design.standardize else counts
        for place, alpha in enumerate(alphas):
            weights = counts * self.shrinkage(alpha, levels)
            pooled.of_set(place).add_rows(rows, kinds, weights=weights)
        return centres, pooled.factors[:, 1:-1]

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
        flat = coefs.reshape(intercepts.size, -1)[:, before:after]
        np.matmul(-slopes.reshape(len(flat), slopes.shape[2]), self.means[:, self.features].T, flat)
        targets = np.ascontiguousarray(self.means[:, self.targets].T)
        for own, alpha, intercept in zip(coefs, solution.alphas, intercepts, strict=True):
            own[:, before:after] += targets - intercept[:, None]
            own[:, before:after] *= self.shrinkage(alpha)
        coefs[:, :, 0] = intercepts
        if self.design.centres and not self.design.fit_intercept:
            coefs[:, :, 0] -= self.target_means + self.origin.target_shift

    @property
    def target_means(self) -> Floats:
        means: Floats = self.total.matrices[0, 0, self.targets] / self.total.matrices[0, 0, 0]
        return means
