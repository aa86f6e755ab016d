"""One pass over a table's rows, into a summary per cell.

With Z the rows of ``[1, X, y]`` minus the shift, each times the root of its weight, a cell's
summary is ``Z'Z`` over its rows, or the R of their QR decomposition. Both grow a few rows at a
time: ``G += T'T`` for a tile T, or ``R = qr([R; T])``.

Rows are taken a stage at a time, sorted by cell into a tile that fits in cache, and multiplied
there. Blocks and stages depend on the shape alone, so the number of threads changes no sum.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.table import Table
from fastcv.data.tiles import Located, Target, load_tile, next_rows, prefetch_rest, scratch_size
from fastcv.design.origin import Origin
from fastcv.runtime.buffers import cleared, workspace
from fastcv.runtime.compile import (
    Floats,
    Labels,
    OutStack,
    OutVector,
    Pointer,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import address_of, aligned, at, keep_alive, words_at
from fastcv.runtime.products import NARROW, add_narrow_gram, add_wide_gram
from fastcv.runtime.simd import (
    LANES,
    add,
    load,
    multiply,
    padded,
    splat,
    store,
    subtract,
    transpose,
)
from fastcv.runtime.threads import cut_rows, parallel_map, parallel_reduce, team_size
from fastcv.summaries.householder import absorb_rows, rows_at_a_time, workspace_size
from fastcv.summaries.merge import add_into
from fastcv.summaries.sparse import add_sparse_grams, entries_per_row
from fastcv.summaries.summary import Summaries

_NO_CELLS = np.empty(0, np.int32)
_UNWATCHED = np.empty(0)
_ROUNDER = 1.5 * 2**52  # Adding this and taking it away leaves the nearest whole number.
_MANY_TARGETS = 64  # In registers, they would be multiplied with each other too.
_RUN_ROWS = 80  # Multiplied at a time: they stay in the first-level cache.
_PIECE_VALUES = 1 << 22  # Bounds each kernel call, and what is made dense for it.

_Block = tuple[Floats, Floats]  # Some rows' sums, and each column's distance from whole numbers.


def summarise(origin: Origin, n_cells: int, factored: bool, table: Table, cells: Any) -> Summaries:
    """Summarise each cell of ``table``. Cell -1 is the last; with no ``cells`` there is one."""
    n_terms, width = origin.n_factored if factored else origin.n_terms, origin.width
    n_entries = None if factored or width < 32 else entries_per_row(table, origin)
    in_registers = (
        width <= NARROW and origin.n_targets <= _MANY_TARGETS and not (factored or n_entries)
    )
    shape = (n_cells, width if in_registers else n_terms + 1, width)
    stage = min(stage_rows(n_cells, width, in_registers), table.n_rows)
    piece_rows = stage * max(1, _PIECE_VALUES // (stage * (8 * n_entries if n_entries else width)))
    n_work_values = work_size(stage, n_cells, width)
    watches = not (factored or n_entries) and _may_hold_dummies(table, origin)

    def add_rows(sums: Floats, rows: tuple[int, int], first_cell: int, stop_cell: int) -> Floats:
        fractions = np.zeros(width) if watches else _UNWATCHED
        work = workspace(n_work_values)
        for start, stop in table.spans(rows, piece_rows):
            labels = _NO_CELLS if cells is None else cells[start:stop].astype(np.int32, copy=False)
            weights = table.read_weights(start, stop, origin.weight_unit)
            if n_entries:
                span = (start, stop)
                add_sparse_grams(table, span, weights, labels, origin, first_cell, stop_cell, sums)
                continue
            piece = table.piece(start, stop)
            given = (piece.rows, weights, labels, origin.shift, stage, first_cell, stop_cell, work)
            if factored:
                _add_factors(*given, n_terms, sums)
            else:
                add_grams(*given, n_terms, origin.n_targets, in_registers, sums, fractions)
        return fractions

    def add_block(rows: tuple[int, int]) -> _Block:
        sums = cleared(shape)
        # Wide summaries are too large to have many copies of, so threads share out the cells.
        n_shares = min(n_cells, team_size()) if width > 64 or n_cells > 100 else 1
        if n_shares == 1:
            return sums, add_rows(sums, rows, 0, n_cells)
        edges = [n_cells * share // n_shares for share in range(n_shares + 1)]
        shares = parallel_map(lambda i: add_rows(sums, rows, *edges[i : i + 2]), range(n_shares))
        return sums, np.sum(shares, axis=0)

    def merge(total: _Block, other: _Block) -> _Block:
        if factored:
            add_into(Summaries(total[0], origin, True), Summaries(other[0], origin, True))
        else:
            np.add(total[0], other[0], out=total[0])
        return total[0], total[1] + other[1] if watches else _UNWATCHED

    effort = 30 * n_entries**2 if n_entries else row_effort(n_terms, width)
    blocks = cut_rows(table.n_rows, effort, at_least=4 * n_cells * n_terms)
    sums, fractions = parallel_reduce(add_block, blocks, merge)
    if in_registers:
        squares, sums = sums, np.ndarray((n_cells, n_terms + 1, width), np.float64, sums)
        trim(squares, origin.n_targets, sums)
    return Summaries(sums, origin, factored, fractions == 0 if watches else None)


def row_effort(n_terms: int, width: int) -> int:
    """What summarising a row costs, in multiply-adds."""
    return width * (n_terms + 40) // 2


def _may_hold_dummies(table: Table, origin: Origin) -> bool:
    """Whether to note which columns are whole numbers, which may save a pass; see ``nulls``."""
    if table.n_rows < 4096 or table.weights is not None:
        return False
    return bool(np.count_nonzero(origin.feature_shift == np.rint(origin.feature_shift)) > 1)


def stage_rows(n_cells: int, width: int, in_registers: bool) -> int:
    """Enough rows per cell to pay for loading its sums, in a tile that stays in cache if it can."""
    if in_registers:
        per_cell = min(128, max(32 if width <= 128 else 72, (1 << 15) // (n_cells * width)))
        return max(256, min(n_cells * per_cell, (1 << 20) // width))
    return max(512, min(n_cells * (256 if width > 256 else 128), (1 << 22) // width))


@kernel
def trim(squares: OutStack, n_targets: int, summaries: OutStack) -> None:
    """Turn lower triangles into ``summaries``, which may start at the same address.

    No model needs the products of one target with another.
    """
    (n_cells, width, _), n_terms = squares.shape, summaries.shape[1] - 1
    size, rows = (n_terms + 1) * width, np.empty(LANES, np.int64)
    for cell in range(n_cells):
        given, out = at(squares, cell * width * width), at(summaries, cell * size)
        for top in range(LANES, width, LANES):  # Blocks on the diagonal are whole already.
            for i in range(LANES):
                rows[i] = address_of(at(given, (top + i) * width))
            for left in range(0, top, LANES):
                columns = transpose(at(rows, 0), left)
                for j in range(LANES):
                    store(given, (left + j) * width + top, columns[j])
        for j in range(n_terms + 1, n_terms + n_targets):
            given[n_terms * width + j] = given[j * width + j]
        for i in range(0, size, LANES):
            store(out, i, load(given, i))
    keep_alive(rows)


def work_size(stage: int, n_cells: int, width: int) -> int:
    tile = (stage + LANES * n_cells) * width
    return tile + 2 * stage + 2 * n_cells + scratch_size(width) + workspace_size(width) + 3 * LANES


class _Sorting(NamedTuple):
    """Rows go into a tile ``stage`` at a time, for cells ``first_cell`` to ``stop_cell``.

    Each cell starts on a multiple of ``alignment`` rows.
    """

    stage: int
    width: int
    n_cells: int
    first_cell: int
    stop_cell: int
    alignment: int


@inner
def _place_rows(
    cells: Pointer, count: int, sorting: _Sorting, places: Pointer, ends: Pointer
) -> None:
    """A counting sort: each row's place, or a negative one, and the place after each cell."""
    _, _, n_cells, first_cell, stop_cell, alignment = sorting
    for cell in range(-1, n_cells):  # Cell -1 has a slot of its own, and then follows the last.
        ends[cell] = 0
    for i in range(count):
        cell = cells[i]
        rank = ends[cell]
        places[i], ends[cell] = rank, rank + 1
    starts, row = at(ends, n_cells + 1), 0
    for cell in range(n_cells):
        size, is_last = ends[cell], cell == n_cells - 1
        starts[cell] = row if first_cell <= cell < stop_cell else -count
        starts[-1] = starts[cell] + size
        ends[cell] = starts[cell] + size + is_last * ends[-1]
        row = (ends[cell] + alignment - 1) & -alignment if starts[cell] >= 0 else row
    for i in range(count):
        places[i] += starts[cells[i]]


@inner
def _sort_stage(
    rows: Located,
    start: int,
    all_weights: Vector,
    all_cells: Labels,
    shift: Pointer,
    sorting: _Sorting,
    work: Pointer,
) -> tuple[Pointer, Pointer]:
    """Load the stage at ``start``. Returns the tile, and the row at which each cell ends."""
    stage, width, n_cells, _, _, _ = sorting
    layout, picks, first, n_rows = rows
    count, weights, cells = min(stage, n_rows - start), at(all_weights, start), at(all_cells, start)
    scales, places = work, words_at(address_of(at(work, stage)))
    ends, scratch = at(places, stage + 1), at(work, 2 * stage + 2 * n_cells + 2)
    tile = aligned(at(scratch, scratch_size(width)))
    for i in range(count):
        scales[i] = math.sqrt(weights[i]) if len(all_weights) else 1.0
    if len(all_cells):
        _place_rows(cells, count, sorting, places, ends)
    else:
        for i in range(count):
            places[i] = i
        ends[0] = count
    target = Target(tile, width, places, shift, scales)
    load_tile((layout, picks, first + start, count), target, scratch)
    return tile, ends


@inner
def _add_fractions(fractions: OutVector, rows: Pointer, n_rows: int) -> None:
    """Add each column's squared distances from whole numbers."""
    width, rounder = len(fractions), splat(_ROUNDER)
    for j in range(0, width, LANES):
        total = splat(0.0)
        for i in range(n_rows):
            values = load(rows, i * width + j)
            rest = subtract(values, subtract(add(values, rounder), rounder))
            total = add(total, multiply(rest, rest))
        store(fractions, j, add(load(fractions, j), total))


@kernel
def add_grams(
    rows: Located,
    weights: Vector,
    cells: Labels,
    shift: Vector,
    stage: int,
    first_cell: int,
    stop_cell: int,
    work: OutVector,
    n_terms: int,
    n_targets: int,
    in_registers: bool,
    sums: OutStack,
    fractions: OutVector,
) -> None:
    """Add each row's products to its cell's ``sums``. Empty ``weights`` are ones."""
    (layout, picks, first, count), (n_cells, height, width) = rows, sums.shape
    sorting = _Sorting(stage, width, n_cells, first_cell, stop_cell, 1)
    # Columns are prefetched in bursts between runs, and a CPU can queue only about 100 lines.
    # Every layout takes the same runs, so that all give the same bits.
    run_rows = _RUN_ROWS if width > 32 else min(_RUN_ROWS, 1920 // width)
    for start in range(0, count, stage):
        tile, ends = _sort_stage(rows, start, weights, cells, at(shift, 0), sorting, at(work, 0))
        ahead, row_bytes = next_rows(layout, picks, first + start + stage, stage)
        row = 0
        for cell in range(first_cell, stop_cell):
            gram, size = at(sums, cell * height * width), ends[cell] - row
            if in_registers:
                for top in range(row, row + size, run_rows):
                    stop = min(top + run_rows, row + size)
                    prefetch_rest(layout, picks, first + start + stage + top, stop - top)
                    own, soon = at(tile, top * width), ahead + top * row_bytes
                    add_narrow_gram(gram, own, stop - top, n_terms + n_targets, soon, row_bytes)
                    _add_fractions(fractions, own, stop - top)
            elif size > 0:
                add_wide_gram(gram, at(tile, row * width), size, width, n_terms, n_targets)
                for top in range(row, row + size, 8):
                    _add_fractions(fractions, at(tile, top * width), min(8, row + size - top))
            row = ends[cell]


@kernel
def _add_factors(
    rows: Located,
    weights: Vector,
    cells: Labels,
    shift: Vector,
    stage: int,
    first_cell: int,
    stop_cell: int,
    work: OutVector,
    n_terms: int,
    sums: OutStack,
) -> None:
    """As ``add_grams``, for factors."""
    (_, _, _, count), (n_cells, height, width) = rows, sums.shape
    sorting = _Sorting(stage, width, n_cells, first_cell, stop_cell, LANES)
    spare, run = at(work, len(work) - workspace_size(width)), rows_at_a_time(width)
    for start in range(0, count, stage):
        tile, ends = _sort_stage(rows, start, weights, cells, at(shift, 0), sorting, at(work, 0))
        row = 0
        for cell in range(first_cell, stop_cell):
            factor, stop = at(sums, cell * height * width), padded(ends[cell])
            for i in range(ends[cell] * width, stop * width):
                tile[i] = 0.0
            for top in range(row, stop, run):
                own = at(tile, top * width)
                absorb_rows(factor, own, min(run, stop - top), width, 0, n_terms, spare)
            row = stop
