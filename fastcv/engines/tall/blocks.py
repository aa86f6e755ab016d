"""Many small folds or groups, from block leverages, at a cost that ignores their number.

Leaving out a block with hat matrix H turns its residuals r into ``inv(I - H) r``. When the norm of
H is below a half, the series ``r + H r + H H r + ...`` reaches that to rounding in a few terms,
each linear in the block's rows. The few blocks with more influence are refitted from summaries.
"""

import itertools
import math
from typing import Any

import numpy as np

from fastcv.data.table import Table
from fastcv.data.tiles import Located, load_tile, new_tile, prefetch_rest
from fastcv.engines.base import ClosedFormEngine, Job, Outcome
from fastcv.engines.tall.leverages import as_multiplier
from fastcv.engines.tall.summaries import SummaryEngine
from fastcv.folds.cells import running_total
from fastcv.models.base import LinearModel
from fastcv.runtime.compile import (
    Indices,
    Ints,
    Labels,
    Matrix,
    OutIndices,
    OutLabels,
    OutMatrix,
    OutStack,
    Pointer,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.products import multiply_tile, set_dots
from fastcv.runtime.simd import LANES, add, lane_sum, load, multiply, padded, splat, store
from fastcv.runtime.threads import cut_rows, parallel_each
from fastcv.scoring.tally import Tally

_TILE_ROWS = 128
_MAX_TERMS = 60  # Each at most half the last.


class BlockEngine(ClosedFormEngine):
    __slots__ = ()

    name = "leverages"

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        """Whether folds are so many and so small that a solve for each would cost more."""
        for splits in job.folds.rounds:
            if splits.n_splits < 64 or not _pays(job.folds.n_rows, 1 + n_columns, splits.n_splits):
                return False
            if not (splits.is_partition and _tests_each_cell_in_turn(splits)):
                return False
        has_hat = model is not None and model.has_hat
        return has_hat and job.data.in_memory and not job.options.scores_training

    def run_round(self, splits: Any, fits_total: bool) -> Outcome:
        table, origin, scorer, links = self.store.source, self.store.origin, self.scorer, self.links
        assert isinstance(table, Table)
        hat = self.models[0].hat(self.store.total())
        (n_terms, rank), n_outputs = hat.basis.shape, len(hat.coefs)
        filters = np.ones((1, rank))
        if len(hat.filters):
            filters = np.ascontiguousarray(hat.filters.T[: len(links)])
        multiplier = as_multiplier(hat.coefs)
        arguments = (hat.basis, hat.is_triangular, filters, multiplier, origin.n_targets)

        cells = splits.cells[0 : table.n_rows].astype(np.int32, copy=False)
        bounds, order = running_total(splits.cell_sizes()), np.empty(table.n_rows, np.int64)
        _sort_by_cell(cells, bounds[:-1].copy(), order)
        is_big = np.diff(bounds) > max(_TILE_ROWS, (1 << 19) // origin.width)
        solved = np.zeros(splits.n_cells, np.int32)
        pulls = np.zeros((splits.n_cells * scorer.options.keeps_fits, n_outputs, rank))

        def score(span: tuple[int, int]) -> tuple[Tally, int, Ints]:
            first, stop = span
            rows = order[bounds[first] : bounds[stop]]
            part, tally = table.take(rows), scorer.new_tally(stop - first, len(links))
            if len(rows) and not is_big[first]:
                piece, own = part.piece(0, len(rows)), bounds[first : stop + 1] - bounds[first]
                weights = part.read_weights(0, len(rows), origin.weight_unit)
                outputs, labels = np.zeros((len(rows), n_outputs)), np.empty(len(rows), np.int32)
                given = (piece.rows, weights, origin.shift, own, *arguments)
                _predict_left_out(*given, outputs, labels, solved[first:stop], pulls[first:stop])
                scorer.add_outputs(tally, part, (0, len(rows)), labels, outputs, links)
            return tally, first, rows

        effort = origin.width * (n_terms + 50 * n_outputs)
        marks = [start for start, _ in cut_rows(table.n_rows, effort, at_least=1024)]
        big = np.flatnonzero(is_big)
        edges = np.unique([*bounds.searchsorted(marks), *big, *big + 1, splits.n_cells]).tolist()
        tally = scorer.new_tally(splits.n_splits, len(links))
        parallel_each(score, list(itertools.pairwise(edges)), lambda result: tally.add(*result))
        fits = hat.coefs[:, :n_terms] - np.tensordot(pulls, hat.basis.T, 1) if len(pulls) else None
        if not len(rest := np.flatnonzero(solved == 0)):
            return Outcome(tally, int(hat.rank), fits, hat.coefs)
        options = scorer.options._replace(max_slots=scorer.options.max_slots and len(rest))
        engine = SummaryEngine(self.job._replace(options=options), self.store, self.models)
        refits = engine.leave_cells_out(cells, splits.n_cells, rest)
        if fits is not None:
            fits[rest] = refits.fits[:, :, :n_terms]
        least_rank = min(int(hat.rank), refits.rank)
        return Outcome(tally.add(refits.tally, rest), least_rank, fits, hat.coefs)


def _pays(n_rows: int, n_terms: int, n_splits: int) -> bool:
    """Whether the blocks are small, and typical ones have a norm well below a half."""
    size = n_rows / n_splits
    if n_splits >= max(256, 3 * n_terms):  # The trace, n_terms / n_splits, shows it.
        return size <= 10 * n_terms
    squared_norm = n_terms * (n_terms + size) / (n_rows * n_splits)
    return n_terms > 64 and 2 * size <= n_terms and squared_norm < 0.15


def _tests_each_cell_in_turn(splits: Any) -> bool:
    return np.array_equal(splits.tested_cells, np.arange(splits.n_cells))


@kernel
def _sort_by_cell(cells: Labels, cursors: OutIndices, order: OutIndices) -> None:
    for row in range(len(cells)):
        order[cursors[cells[row]]] = row
        cursors[cells[row]] += 1


@kernel
def _predict_left_out(
    located: Located,
    weights: Vector,
    shift: Vector,
    bounds: Indices,
    basis: Matrix,
    is_triangular: bool,
    filters: Matrix,
    coefs: Matrix,
    n_targets: int,
    outputs: OutMatrix,
    labels: OutLabels,
    solved: OutLabels,
    pulls: OutStack,
) -> None:
    """Write the outputs of each block, and mark it solved; its rows get its number, or else -1.

    ``pulls``, unless empty, gets how far each block moves the coefficients, along the ``basis``.
    """
    layout, picks, first, _ = located
    (n_terms, rank), width, n_blocks = basis.shape, len(shift), len(solved)
    n_outputs, n_fitted, room = outputs.shape[1], coefs.shape[1], _TILE_ROWS
    for block in range(n_blocks):
        room = max(room, bounds[block + 1] - bounds[block])
    room = padded(room) + LANES
    n_spare = room * (2 + rank + n_fitted) + 2 * rank
    memory, target, scratch, whitened = new_tile(room, width, at(shift, 0), n_spare)
    tile, ones = target.tile, target.scales
    fitted = at(whitened, room * rank)
    work = at(fitted, room * n_fitted)
    terms, total, unread = at(work, rank), at(work, rank + room), at(work, rank + 2 * room)

    block = 0
    while block < n_blocks:
        top, stop = bounds[block], block + 1
        while stop < n_blocks and bounds[stop + 1] - top <= _TILE_ROWS:
            stop += 1
        n_rows = bounds[stop] - top
        load_tile((layout, picks, first + top, n_rows), target, scratch)
        multiply_tile(fitted, tile, n_rows, width, at(coefs, 0), n_terms, n_fitted, False, 0, 0)
        multiply_tile(
            whitened, tile, n_rows, width, at(basis, 0), n_terms, rank, is_triangular, 0, 0
        )
        for each in range(block, stop):
            start, size = bounds[each] - top, bounds[each + 1] - bounds[each]
            rows, by = (
                at(whitened, start * rank),
                at(weights, top + start) if len(weights) else ones,
            )
            prefetch_rest(layout, picks, first + top + n_rows + start, size)
            squares = splat(0.0)
            for i in range(size):
                for j in range(i * rank, (i + 1) * rank, LANES):
                    squares = add(
                        squares, multiply(multiply(load(rows, j), splat(by[i])), load(rows, j))
                    )
            norm = lane_sum(squares)  # The trace bounds it.
            if norm >= 0.5 and size <= n_terms:
                norm = _frobenius_norm(rows, by, size, rank, terms)
            solved[each] = norm < 0.5
            for i in range(top + start, top + start + size):
                labels[i] = each if norm < 0.5 else -1
            for output in range(n_outputs if norm < 0.5 else 0):
                own = at(fitted, start * n_fitted + output)
                truth = at(tile, start * width + n_terms + output % n_targets)
                for i in range(size):
                    terms[i] = truth[i * width] - own[i * n_fitted]
                gains = at(filters, output // n_targets * rank)
                pulled = at(pulls, (each * n_outputs + output) * rank) if len(pulls) else unread
                _sum_series(rows, by, size, rank, gains, norm, terms, total, work, pulled)
                for i in range(size):
                    outputs[top + start + i, output] = own[i * n_fitted] - total[i]
        block = stop
    keep_alive(memory)


@inner
def _frobenius_norm(rows: Pointer, weights: Pointer, size: int, rank: int, dots: Pointer) -> float:
    """That of a block's hat matrix, which is a closer bound than its trace, and a dearer one."""
    total = 0.0
    for i in range(size):
        for j in range(0, i + 1, LANES):
            set_dots(at(dots, j), at(rows, j * rank), rank, at(rows, i * rank), rank // LANES)
        total += (weights[i] * dots[i]) ** 2
        for j in range(i):
            total += 2.0 * weights[i] * weights[j] * dots[j] ** 2
    return math.sqrt(total)


@inner
def _sum_series(
    rows: Pointer,
    weights: Pointer,
    size: int,
    rank: int,
    gains: Pointer,
    norm: float,
    terms: Pointer,
    total: Pointer,
    pull: Pointer,
    pulled: Pointer,
) -> None:
    """Set ``total`` to ``H r + H H r + ...``, for ``r`` in ``terms``, which is overwritten.

    Each term is the rows times a ``pull``, and those are added to ``pulled``.
    """
    for i in range(size):
        total[i] = 0.0
    bound = 1.0  # On the next term, relative to r.
    for _ in range(_MAX_TERMS):
        for j in range(0, rank, LANES):
            sums = splat(0.0)
            for i in range(size):
                sums = add(sums, multiply(load(rows, i * rank + j), splat(weights[i] * terms[i])))
            store(pull, j, multiply(sums, load(gains, j)))
            store(pulled, j, add(load(pulled, j), load(pull, j)))
        for i in range(0, size, LANES):
            set_dots(at(terms, i), at(rows, i * rank), rank, pull, rank // LANES)
            store(total, i, add(load(total, i), load(terms, i)))
        bound *= norm
        if bound * norm < 1e-16:
            break
