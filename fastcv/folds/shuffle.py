"""Deal rows into cells of given sizes, with every arrangement equally likely.

Few rows get a Fisher-Yates shuffle. Many rows each draw a cell independently, which vectorises and
needs no memory; then randomly chosen rows move from the overfull cells to the short ones. Neither
step treats one row differently from another, and the final sizes are fixed, so the arrangement is
uniform even though the draws' shares are only approximate. About ``sqrt(n_rows * n_cells)`` rows
move, and only those are stored.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np

from fastcv.folds.cells import (
    BLOCK_ROWS,
    Cells,
    count_cells,
    even_sizes,
    map_blocks,
    running_total,
    slice_bounds,
)
from fastcv.folds.generator import random_below, random_word, stream_key
from fastcv.runtime.compile import (
    Indices,
    Ints,
    Labels,
    OutIndices,
    OutLabels,
    inner,
    kernel,
    writes,
)
from fastcv.runtime.memory import at

_Words: TypeAlias = Annotated[Ints, writes(np.uint64)]
_Draws: TypeAlias = Annotated[Ints, writes(np.uint16)]

# These three are part of what a seed means.
MANY_ROWS = 1 << 15
_MANY_ROWS_PER_CELL = 256
_FEW_CELLS = 32  # Up to here a draw has 16 bits, so one random word serves four rows.

_DRAW_STREAM, _MOVE_STREAM, _SWAP_STREAM = range(3)
_BATCH_WORDS = 1024
_STEPS_PER_CALL = 1 << 22


def shuffled_folds(n_rows: int, n_folds: int, seed: int) -> Cells:
    """Cells with sizes within one row of each other, the larger first."""
    if is_worth_drawing(n_rows, n_folds):
        return DrawnCells(even_sizes(n_rows, n_folds), seed)
    cells = np.empty(n_rows, np.int32)
    start = 0
    while n_rows - start > _STEPS_PER_CALL:
        _shuffle_in(seed, n_folds, start, cells[: start + _STEPS_PER_CALL])
        start += _STEPS_PER_CALL
    _shuffle_in(seed, n_folds, start, cells)
    return cells


def permutation(size: int, seed: int) -> Ints:
    """``range(size)`` in random order."""
    return shuffled_folds(size, size, seed)[:]


def shuffled_cells(sizes: Sequence[int], seed: int) -> Cells:
    """Cells of the given sizes."""
    n_rows = sum(sizes)
    if is_worth_drawing(n_rows, len(sizes)):
        return DrawnCells(np.array(sizes), seed)
    cells = np.empty(n_rows, np.int32)
    _deal(seed, np.array(sizes), cells)
    return cells


def is_worth_drawing(n_rows: Any, n_cells: int) -> Any:
    """Whether independent draws would leave few rows to move."""
    return (n_rows >= MANY_ROWS) & (n_rows >= _MANY_ROWS_PER_CELL * n_cells)


class DrawnCells:
    """Shuffled cells, made on demand. More than three cells must be of nearly equal size."""

    __slots__ = ("_cuts", "_moved_rows", "_n_cells", "_n_rows", "_new_cells", "_seed", "sizes")

    def __init__(self, sizes: Ints, seed: int) -> None:
        self.sizes = sizes
        self._seed = seed
        self._n_cells = len(sizes)
        self._n_rows = int(sizes.sum())
        self._cuts = _cut_points(sizes.tolist())
        self._moved_rows: Ints = np.empty(0, np.int64)
        self._new_cells: Ints = np.empty(0, np.int32)
        self._move_surplus(self._count_draws() - sizes)

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: slice, /) -> Ints:
        start, stop = slice_bounds(rows, self._n_rows)
        cells = np.empty(stop - start, np.int32)
        moves = self._moved_rows, self._new_cells
        _draw(self._seed, self._n_cells, self._cuts, start, *moves, *_scratch(), cells)
        return cells

    def _count_draws(self) -> Ints:
        if self._n_cells > _FEW_CELLS:
            return count_cells(self, self._n_cells)

        def count(rows: slice) -> Ints:
            reached = np.zeros(self._n_cells + 1, np.int64)
            _count_reached(self._seed, self._cuts, rows.start, rows.stop, *_scratch(), reached)
            return reached

        reached: Ints = np.add.reduce(map_blocks(count, self._n_rows, 2 * BLOCK_ROWS))
        return reached[:-1] - reached[1:]

    def _move_surplus(self, surplus: Ints) -> None:
        new_cells = np.arange(self._n_cells, dtype=np.int32).repeat(np.maximum(-surplus, 0))
        rows = np.empty(len(new_cells), np.int64)
        seen = np.zeros(2 << len(rows).bit_length(), np.int64)
        n_moved = first_try = 0
        while n_moved < len(rows):
            n_moved = _pick_surplus(
                self._seed, self._n_rows, self._cuts, first_try, n_moved, surplus, seen, rows
            )
            first_try += _STEPS_PER_CALL
        order = rows.argsort()
        self._moved_rows, self._new_cells = rows[order], new_cells[order]


def _cut_points(sizes: list[int]) -> Ints:
    """The least 16-bit draw that falls in each cell; none when draws are wider."""
    if len(sizes) > _FEW_CELLS:
        return np.empty(0, np.int64)
    if len(sizes) > 3:
        return -(-(np.arange(len(sizes), dtype=np.int64) << 16) // len(sizes))
    # Small cells are rounded down: finding the surplus rows of a tiny cell takes many tries.
    n_rows = sum(sizes)
    widths = [(size << 16) // n_rows for size in sizes]
    widths[sizes.index(max(sizes))] += (1 << 16) - sum(widths)
    return running_total(np.array(widths[:-1]))


def _scratch() -> tuple[Ints, Ints]:
    """A batch of random words, and the same memory as draws (Numba's CPUs are little-endian)."""
    words = np.empty(_BATCH_WORDS, np.uint64)
    return words, words.view(np.uint16)


@inner
def _fill_words(key: Any, first_word: int, words: Ints) -> None:
    for i in range(len(words)):
        words[i] = random_word(key, first_word + i)


@inner
def _cell_of_draw(draw: Any, n_cells: int, second_cut: Any, third_cut: Any) -> Any:
    if n_cells > 3:
        return np.int32(np.uint32(draw * np.uint32(n_cells)) >> np.uint32(16))
    return np.int32(np.int32(draw >= second_cut) + np.int32(draw >= third_cut))


@inner
def _inner_cuts(cuts: Ints) -> tuple[Any, Any]:
    second = cuts[1] if len(cuts) > 1 else 1 << 16
    third = cuts[2] if len(cuts) > 2 else 1 << 16
    return np.int32(second), np.int32(third)


@kernel
def _draw(
    seed: int,
    n_cells: int,
    cuts: Indices,
    start: int,
    moved_rows: Indices,
    new_cells: Labels,
    words: _Words,
    draws: _Draws,
    out: OutLabels,
) -> None:
    """The cells of the rows from ``start`` on."""
    key = stream_key(seed, _DRAW_STREAM)
    second_cut, third_cut = _inner_cuts(cuts)
    if n_cells > _FEW_CELLS:
        for i in range(len(out)):
            out[i] = random_below(key, start + i, n_cells)
    else:
        done = 0
        while done < len(out):
            _fill_words(key, (start + done) >> 2, words)
            batch = draws[(start + done) & 3 :]
            part = out[done : done + len(batch)]
            for i in range(len(part)):
                part[i] = _cell_of_draw(batch[i], n_cells, second_cut, third_cut)
            done += len(part)
    move, beyond = 0, len(moved_rows)
    while move < beyond:  # Bisect here: np.searchsorted costs more to call, or to compile.
        middle = (move + beyond) >> 1
        move, beyond = (middle + 1, beyond) if moved_rows[middle] < start else (move, middle)
    while move < len(moved_rows) and moved_rows[move] < start + len(out):
        out[moved_rows[move] - start] = new_cells[move]
        move += 1


@kernel
def _count_reached(
    seed: int, cuts: Indices, start: int, stop: int, words: _Words, draws: _Draws, out: OutIndices
) -> None:
    """Count the draws at or above each cut. Unlike a histogram, that vectorises."""
    key = stream_key(seed, _DRAW_STREAM)
    out[0] = stop - start
    for first in range(start, stop, len(draws)):
        _fill_words(key, first >> 2, words)
        batch = draws[: stop - first]
        for cell in range(1, len(cuts)):
            if cuts[cell] < 1 << 16:
                cut, count = np.uint16(cuts[cell]), np.uint16(0)
                for i in range(len(batch)):
                    count = np.uint16(count + np.uint16(batch[i] >= cut))
                out[cell] += count


@kernel
def _pick_surplus(
    seed: int,
    n_rows: int,
    cuts: Indices,
    first_try: int,
    n_picked: int,
    surplus: OutIndices,
    seen: OutIndices,
    picked: OutIndices,
) -> int:
    """Try random rows, and pick those of overfull cells. ``seen`` is a hash set of row + 1."""
    draw_key, move_key = stream_key(seed, _DRAW_STREAM), stream_key(seed, _MOVE_STREAM)
    second_cut, third_cut = _inner_cuts(cuts)
    n_cells, mask = len(surplus), len(seen) - 1
    for attempt in range(first_try, first_try + _STEPS_PER_CALL):
        row = random_below(move_key, attempt, n_rows)
        if n_cells > _FEW_CELLS:
            cell = random_below(draw_key, row, n_cells)
        else:
            draw = np.uint16(random_word(draw_key, row >> 2) >> np.uint64(16 * (row & 3)))
            cell = _cell_of_draw(draw, n_cells, second_cut, third_cut)
        if surplus[cell] > 0:
            slot = row & mask
            while seen[slot] != 0 and seen[slot] != row + 1:
                slot = (slot + 1) & mask
            if seen[slot] == 0:
                seen[slot] = row + 1
                surplus[cell] -= 1
                picked[n_picked] = row
                n_picked += 1
                if n_picked == len(picked):
                    break
    return n_picked


@kernel
def _shuffle_in(seed: int, n_cells: int, start: int, out: OutLabels) -> None:
    """Extend the shuffle in ``out[:start]`` to all of ``out``, adding the cells in turn."""
    key = stream_key(seed, _SWAP_STREAM)
    cell, cells = start % n_cells, at(out, 0)
    for row in range(start, len(out)):
        other = random_below(key, row, row + 1)
        cells[row] = cells[other]
        cells[other] = cell
        cell = cell + 1 if cell + 1 < n_cells else 0


@inner
def _shuffle(key: Any, start: int, stop: int, values: OutLabels) -> None:
    for i in range(start + 1, stop):
        other = start + random_below(key, i, i - start + 1)
        values[i], values[other] = values[other], values[i]


@kernel
def _deal(seed: int, sizes: Indices, out: OutLabels) -> None:
    row = 0
    for cell in range(len(sizes)):
        for _ in range(sizes[cell]):
            out[row] = cell
            row += 1
    _shuffle(stream_key(seed, _SWAP_STREAM), 0, row, out)


@kernel
def shuffle_runs(seed: int, starts: Indices, stops: Indices, values: OutLabels) -> None:
    """Shuffle each ``values[start:stop]`` by itself."""
    key = stream_key(seed, _SWAP_STREAM)
    for run in range(len(starts)):
        _shuffle(key, starts[run], stops[run], values)
