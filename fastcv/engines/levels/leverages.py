"""Leave out each row, or each group of whole levels, by correcting the fit to all rows.

The names are those of `ridge`. A row enters the first term by its *deviation* d from its
level's mean. A level enters the second by the *offset* c of its mean from the fit's centre. The
intercept and the blind directions are settled by the second term alone, so alpha cancels from
their part of every formula, which therefore holds for least squares too.

Rows and groups of high leverage are left to the caller, to be refitted.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.design.transform import MAGNITUDE
from fastcv.engines.levels.ridge import LevelProblem, Solution
from fastcv.runtime.compile import Bools, Floats, Ints, Labels, Matrix, OutStack, Vector, kernel
from fastcv.runtime.threads import cut_rows, parallel_reduce
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.summaries.level_rows import LevelReader, LevelRows
from fastcv.summaries.summary import MAX_GROWTH

Scored = tuple[Tally, list[int]]  # And the rows that were set aside.

_LEAST_GAP = 1e-6  # Ten digits stay where a row outweighs the rest of its level.


class Spread(NamedTuple):
    """Each level's number of rows of positive weight, and the first and last cell that it is in."""

    counts: Ints
    first_cells: Ints
    last_cells: Ints

    @classmethod
    def of(cls, source: Source, reader: LevelReader, cells: Any) -> "Spread":
        return source.reduce(partial(cls._of_chunk, reader), cls._merge, cells)

    @classmethod
    def _of_chunk(cls, reader: LevelReader, table: Table, cells: Any) -> "Spread":
        levels, own = reader.levels_of(table), cells[0 : table.n_rows].astype(np.int64)
        first, last = np.full(reader.n_levels, np.iinfo(np.int64).max), np.full(reader.n_levels, -1)
        np.minimum.at(first, levels, own)
        np.maximum.at(last, levels, own)
        if table.weights is not None:
            levels = levels[table.read_weights(0, table.n_rows) > 0]
        return cls(np.bincount(levels, minlength=reader.n_levels), first, last)

    def _merge(self, other: "Spread") -> "Spread":
        first = np.minimum(self.first_cells, other.first_cells)
        last = np.maximum(self.last_cells, other.last_cells)
        return Spread(self.counts + other.counts, first, last)


class LevelHat:
    """The fit to all rows under each penalty and, last, under none, whose leverages are largest.

    A leverage past ``1 - margin`` leaves too few digits, or lowers the rank.
    """

    def __init__(self, problem: LevelProblem, alphas: Floats, spread: Spread) -> None:
        self.problem, self.spread, self.n_candidates = problem, spread, len(alphas)
        self.solution = problem.solve(alphas if alphas[-1] == 0 else np.append(alphas, 0.0))
        sizes = np.sqrt(problem.map.stats[0, MAGNITUDE, : problem.map.n_columns])
        scales = np.nan_to_num(problem.map.scales[0], posinf=0.0)
        growth = np.linalg.norm((sizes * scales)[:, None] * self.solution.seen[-1])
        self.margin = min(0.5, max(10.0, float(growth)) / MAX_GROWTH)

    def residuals(self, place: int, rows: Floats) -> Floats:
        """``y - X @ slopes`` for rows that are laid out like ``[1, X, y]``."""
        slopes = self.solution.slopes[place]
        return np.asarray(rows[:, self.problem.targets] - rows[:, self.problem.features] @ slopes)

    def offsets(self, place: int, means: Floats) -> tuple[Floats, Floats, Floats]:
        """Levels' offsets along the intercept and blind directions, the seen ones, and in y."""
        centre = self.solution.centres[place]
        offsets = means - centre
        features = offsets[:, self.problem.features]
        blind = np.empty((len(means), 1 + self.problem.n_blind))
        blind[:, 0], blind[:, 1:] = centre[0] ** -0.5, features @ self.solution.blind[place]
        return blind, features @ self.solution.seen[place], self.residuals(place, offsets)


def leave_rows_out(
    source: Source, reader: LevelReader, hat: LevelHat, scorer: Scorer, links: Sequence[str]
) -> Scored:
    """Tally each row's held-out outputs."""
    return source.reduce(partial(_score_chunk, reader, hat, scorer, links), _merge)


def _merge(left: Scored, right: Scored) -> Scored:
    return left[0].add(right[0]), left[1] + right[1]


def _score_chunk(
    reader: LevelReader, hat: LevelHat, scorer: Scorer, links: Sequence[str], table: Table, _: Any
) -> Scored:
    def score(block: tuple[int, int]) -> Scored:
        n_slots = scorer.options.max_slots
        tally, set_aside = scorer.new_tally(n_slots, len(links)), []
        for span, rows in reader.read(table, block):
            outputs, is_high = _predict_left_out(hat, rows)
            numbers = table.offset + np.arange(*span)
            slots = np.where(is_high, -1, numbers % n_slots).astype(np.int32)
            scorer.add_outputs(tally, table, span, slots, outputs, links)
            set_aside += numbers[is_high].tolist()
        return tally, set_aside

    effort = 20 * len(links) * reader.origin.width**2
    return parallel_reduce(score, cut_rows(table.n_rows, effort, 4096), _merge)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")  # In rows that are set aside.
def _predict_left_out(hat: LevelHat, rows: LevelRows) -> tuple[Floats, Bools]:
    """Outputs (rows, candidates * t), and which rows have too high a leverage for them."""
    problem, weights, means = hat.problem, rows.values[:, 0], hat.problem.means[rows.levels]
    deviations, level_weights = rows.values - means, means[:, 0]
    # Such a row takes its level with it. Only there do the dummies' scales matter to least squares.
    is_alone = (hat.spread.counts[rows.levels] == 1) & (weights > 0)
    is_high, is_present = is_alone & problem.design.standardize, level_weights > 0
    outputs = np.empty((len(weights), len(hat.solution.alphas), problem.origin.n_targets))
    for place, alpha in enumerate(hat.solution.alphas):
        blind, seen, residuals = hat.offsets(place, means)
        own_share = np.where(is_present, weights / (level_weights + alpha), 0.0)
        unfitted = np.where(is_present, alpha / (level_weights + alpha), 1.0)
        whitened = deviations[:, problem.features] @ hat.solution.seen[place]
        whitened += unfitted[:, None] * seen
        between = own_share * _squares(blind)
        # 1 - leverage, and the most that it can be. For a lone row, all is divided by that.
        most = np.where(is_alone, 1.0, 1 - own_share)
        gaps = most - np.where(
            is_alone,
            between + own_share * alpha * _squares(seen),
            unfitted * between + weights * _squares(whitened),
        )
        with_others = hat.residuals(place, deviations) + unfitted[:, None] * residuals
        errors = np.where(is_alone[:, None], residuals, with_others) / gaps[:, None]
        outputs[:, place] = rows.values[:, problem.targets] - errors
        is_high |= ~(gaps >= np.maximum(hat.margin * most, _LEAST_GAP))
    outputs[is_high] = 0.0
    return np.ascontiguousarray(outputs[:, : hat.n_candidates]).reshape(len(weights), -1), is_high


def _squares(rows: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", rows, rows)
    return squares


def leave_groups_out(
    source: Source, reader: LevelReader, hat: LevelHat, cells: Any, batch: range
) -> tuple[Floats, Bools]:
    """Fits without each of a ``batch`` of cells that hold whole levels, and which are unusable.

    The coefficients (cells, candidates * t, width) are for the dense features, since the levels
    that are left out have none. With U a group's rows in whitened directions, and e their
    residuals, leaving it out moves the fit by ``-inv(I - U'U) U'e``.
    """
    problem, solution, n_cells = hat.problem, hat.solution, len(batch)
    n_seen, n_targets, n_terms = len(problem.within), reader.origin.n_targets, reader.origin.n_terms
    work = partial(_sum_deviations, reader, hat, batch)
    within, pulls = np.split(source.reduce(work, operator.add, cells), [n_seen], axis=2)
    cell_of_level = hat.spread.last_cells - batch.start
    levels = np.flatnonzero((cell_of_level >= 0) & (cell_of_level < n_cells))
    means, own_cells = problem.means[levels], cell_of_level[levels].astype(np.int32)
    seen = slice(1 + problem.n_blind, 1 + problem.n_blind + n_seen)

    def products(place: int) -> Floats:
        """``[U'U, U'e]``, with the blind rows divided by alpha."""
        alpha, sums = solution.alphas[place], np.zeros((n_cells, seen.stop, seen.stop + n_targets))
        offsets = np.hstack(hat.offsets(place, means))
        _add_products(offsets, problem.shrinkage(alpha, levels), own_cells, sums)
        sums[:, seen] *= alpha
        # The rows were summed once, in the directions and with the residuals of least squares.
        turn, lag = solution.turns[place], solution.lags[place]
        sums[:, seen, seen] += turn.T @ within @ turn
        sums[:, seen, seen.stop :] += turn.T @ (pulls + within @ lag)
        return sums

    coefs = np.zeros((n_cells, hat.n_candidates, n_targets, reader.origin.width))
    is_high = np.zeros(n_cells, bool)
    for place in range(len(solution.alphas)):
        influence, sides = np.split(products(place), [seen.stop], axis=2)
        is_high |= ~(np.trace(influence, axis1=1, axis2=2) < 1 - max(hat.margin, 0.01))
        if place < hat.n_candidates:
            influence[is_high] = 0.0
            steps: Any = np.linalg.solve(np.eye(seen.stop) - influence, sides)
            coefs[:, place, :, :n_terms] = _moved(problem, solution, place, steps)
    return coefs.reshape(n_cells, -1, reader.origin.width), is_high


def _moved(problem: LevelProblem, solution: Solution, place: int, steps: Floats) -> Floats:
    """Coefficients (cells, t, terms), less ``steps`` along the intercept and the directions."""
    centre = solution.centres[place]
    directions = np.hstack([solution.blind[place], solution.seen[place]])
    slopes = solution.slopes[place] - directions @ steps[:, 1:]
    at_centre = centre[problem.targets] - centre[0] ** -0.5 * steps[:, 0]
    intercepts = at_centre - centre[problem.features] @ slopes
    return np.concatenate([intercepts[:, None], slopes], axis=1).mT


def _sum_deviations(
    reader: LevelReader, hat: LevelHat, batch: range, table: Table, cells: Any
) -> Floats:
    """Each cell's ``[U'U, U'e]`` under least squares, for the first term."""
    problem, own = hat.problem, cells[0 : table.n_rows] - batch.start
    n_seen, members = len(problem.within), np.flatnonzero((own >= 0) & (own < len(batch)))
    sums = np.zeros((len(batch), n_seen, n_seen + table.n_targets))
    for span, rows in reader.read(table.take(members)):
        deviations = rows.values - problem.means[rows.levels]
        whitened = deviations[:, problem.features] @ hat.solution.seen[-1]
        values = np.hstack([whitened, hat.residuals(-1, deviations)])
        labels = own[members[slice(*span)]].astype(np.int32)
        _add_products(values, rows.values[:, 0].copy(), labels, sums)
    return sums


@kernel
def _add_products(rows: Matrix, weights: Vector, cells: Labels, sums: OutStack) -> None:
    """Add the top of each row's weighted outer product to its cell's ``sums``."""
    for i in range(len(rows)):
        for a in range(sums.shape[1] if weights[i] > 0.0 else 0):
            factor = weights[i] * rows[i, a]
            for b in range(sums.shape[2]):
                sums[cells[i], a, b] += factor * rows[i, b]
