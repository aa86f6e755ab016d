"""What least squares needs to know about rows with a column of many levels.

That is each level's weight and mean of ``[X, y]``, and a QR factor of the rows less their level's
mean. Both grow a row at a time. A row z of weight w that joins a level of weight W and mean m adds

    sqrt(w W / (w + W)) * (z - m)

to the factor's rows. Two sets merge likewise, with one's means as rows. No product is formed and no
set is taken from another, and a column that is constant within levels leaves exact zeros.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.runtime.buffers import cleared
from fastcv.runtime.compile import (
    Bools,
    Floats,
    Ints,
    Labels,
    Matrix,
    OutStack,
    Pointer,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import CACHE_LINE, address_of, aligned, at, keep_alive, prefetch_run
from fastcv.runtime.simd import LANES, add, load, multiply, padded, splat, store, subtract
from fastcv.runtime.threads import cut_rows, parallel_map, parallel_reduce, team_size
from fastcv.summaries.householder import absorb_rows, rows_at_a_time, workspace_size
from fastcv.summaries.level_rows import LevelReader, LevelRows

Result = TypeVar("Result")

NO_LEVEL = -1
_ONE_SET = np.empty(0, np.int32)
_OWN_WEIGHTS = np.empty(0)
_AHEAD = 12  # Rows. Means lie scattered over more memory than the cache holds.
_CALL_VALUES = 1 << 22  # Bounds each kernel call.
_SPAN_VALUES = 1 << 19  # Read at a time: enough for threads to share out the sets.
# Fewer are quicker dealt with than handed to a thread: of rows, and of means that are then fitted.
_SHARED_VALUES, _SHARED_MEANS = 1 << 17, 1 << 14


class LevelSummaries(NamedTuple):
    """A stack of them, laid out like rows of ``[1, X, y]`` that are measured from the origin.

    ``means`` (sets, levels, width) has each level's weight in its first column. ``factors`` is
    (sets, terms + 1, width), as in `Summaries`, with zeros in the first row and column.
    """

    means: Floats
    factors: Floats

    @classmethod
    def empty(cls, n_sets: int, n_levels: int, origin: Origin) -> "LevelSummaries":
        shapes = (n_sets, n_levels, origin.width), (n_sets, origin.n_terms + 1, origin.width)
        return cls(*map(cleared, shapes))

    def of_set(self, number: int) -> "LevelSummaries":
        return LevelSummaries(self.means[number : number + 1], self.factors[number : number + 1])

    def copy(self) -> "LevelSummaries":
        return LevelSummaries(self.means.copy(), self.factors.copy())

    def add_rows(
        self, values: Floats, levels: Any, sets: Ints = _ONE_SET, weights: Floats = _OWN_WEIGHTS
    ) -> None:
        """Rows of `NO_LEVEL` join the factor as they are. ``levels`` may be one for all rows.

        ``weights``, if given, take the place of the first column.
        """
        if isinstance(levels, int):
            levels = np.full(len(values), levels, np.int32)
        if values.size <= _SHARED_VALUES:
            return _add_rows(values, weights, levels, sets, *self, 1, 0)
        step, n_sets = max(1, _CALL_VALUES // values.shape[1]), len(self.means)
        # Each set's rows are taken in the same order, however the sets are shared out.
        n_shares = min(n_sets, team_size())
        for start in range(0, len(values), step):
            rows = slice(start, start + step)
            work = partial(_add_rows, values[rows], weights[rows], levels[rows], sets[rows], *self)
            parallel_map(partial(work, n_shares), range(n_shares))

    def add(self, other: "LevelSummaries") -> None:
        """Merge ``other`` into these, set by set."""
        every_level = np.arange(self.means.shape[1], dtype=np.int32)
        ones = np.ones(self.factors.shape[1] - 2)
        for number in range(len(self.means)):
            own = self.of_set(number)
            own.add_rows(other.means[number], every_level)
            own.add_rows(other.factors[number, 1:-1], NO_LEVEL, weights=ones)
        self.factors[:, -1] += other.factors[:, -1]


class _Collected(NamedTuple):
    """The summaries of some rows, and others that are so few that they take less room as rows."""

    summaries: LevelSummaries | None
    waiting: list[tuple[LevelRows, Ints]]


def summarise_levels(
    source: Source, reader: LevelReader, cells: Any = None, set_of_cell: Ints | None = None
) -> LevelSummaries:
    """One pass. A row joins its cell's set, the last entry for cell -1; with no cells, the only."""
    n_sets = 1 if set_of_cell is None else int(set_of_cell.max()) + 1
    work = partial(_collect_chunk, reader, n_sets, set_of_cell)
    return _settled(reader, n_sets, source.reduce(work, partial(_merge, reader, n_sets), cells))


def _collect_chunk(
    reader: LevelReader, n_sets: int, set_of_cell: Ints | None, table: Table, cells: Any
) -> _Collected:
    def collect(block: tuple[int, int]) -> _Collected:
        parts = (
            (rows, _ONE_SET if set_of_cell is None else set_of_cell.take(cells[slice(*span)]))
            for span, rows in reader.read(table, block, _SPAN_VALUES)
        )
        if _are_few(table.n_rows, reader, n_sets):
            return _Collected(None, list(parts))
        summaries = LevelSummaries.empty(n_sets, reader.n_levels, reader.origin)
        for rows, sets in parts:
            summaries.add_rows(*rows, sets)
        return _Collected(summaries, [])

    blocks = cut_rows(table.n_rows, 4 * reader.origin.width**2, 8 * n_sets * reader.n_levels)
    collected: _Collected = parallel_reduce(collect, blocks, partial(_merge, reader, n_sets))
    return collected


def _are_few(n_rows: int, reader: LevelReader, n_sets: int) -> bool:
    return 2 * n_rows < n_sets * reader.n_levels


def _merge(reader: LevelReader, n_sets: int, left: _Collected, right: _Collected) -> _Collected:
    summaries, waiting = left.summaries or right.summaries, left.waiting + right.waiting
    if summaries and not all(each.flags.writeable for each in summaries):
        summaries = summaries.copy()  # It came from another process.
    if summaries and left.summaries and right.summaries:
        summaries.add(right.summaries)
    merged = _Collected(summaries, waiting)
    if not summaries and _are_few(sum(len(rows.levels) for rows, _ in waiting), reader, n_sets):
        return merged
    return _Collected(_settled(reader, n_sets, merged), [])


def _settled(reader: LevelReader, n_sets: int, collected: _Collected) -> LevelSummaries:
    summaries = collected.summaries or LevelSummaries.empty(n_sets, reader.n_levels, reader.origin)
    for rows, sets in collected.waiting:
        summaries.add_rows(*rows, sets)
    return summaries


def map_unions(
    work: Callable[[int, LevelSummaries], Result], parts: LevelSummaries, members: Bools
) -> list[Result]:
    """``work(i, summary)`` for the union of the ``parts`` that each row i of ``members`` marks.

    Each half of the unions first merges the parts that all of them have. So leaving out each of k
    parts takes ``k log2(k)`` merges, with ``log2(k)`` summaries held at once.
    """

    def descend(shared: LevelSummaries, is_added: Bools, numbers: range) -> list[Result]:
        is_common = np.asarray(members[numbers.start : numbers.stop].all(axis=0))
        for part in (is_common > is_added).nonzero()[0].tolist():
            shared.add(parts.of_set(part))
        if len(numbers) == 1:
            return [work(numbers[0], shared)]
        middle = (len(numbers) + 1) // 2
        halves = [(shared.copy(), numbers[:middle]), (shared, numbers[middle:])]
        share = parallel_map if shared.means.size > _SHARED_MEANS else map
        first, second = share(lambda half: descend(half[0], is_common, half[1]), halves)
        return first + second

    nothing = LevelSummaries(*map(np.zeros_like, parts.of_set(0)))
    return descend(nothing, np.zeros(members.shape[1], bool), range(len(members)))


@inner
def _join_level(mean: Pointer, row: Pointer, weight: float, width: int, out: Pointer) -> bool:
    """Move the mean, and write the row for the factor. Returns whether that is more than zeros."""
    before, total = mean[0], mean[0] + weight
    inverse = 1.0 / total if total > 0.0 else 0.0
    scale = math.sqrt(weight * (before * inverse))
    # Stepping from the heavier of the two keeps its digits.
    start, step = (row, -before * inverse) if weight > before else (mean, weight * inverse)
    for j in range(0, width, LANES):
        difference = subtract(load(row, j), load(mean, j))
        store(out, j, multiply(splat(scale), difference))
        store(mean, j, add(load(start, j), multiply(splat(step), difference)))
    mean[0] = total
    return scale > 0.0


@kernel
def _add_rows(
    values: Matrix,
    weights: Vector,
    levels: Labels,
    sets: Labels,
    means: OutStack,
    factors: OutStack,
    n_shares: int,
    share: int,
) -> None:
    """Sort the rows by set. Fold those of a ``share`` of the sets into their factors, by tiles."""
    (n_rows, width), (n_sets, height, _), n_levels = values.shape, factors.shape, means.shape[1]
    ends, order = np.zeros(n_sets + 1, np.int64), np.empty(len(sets), np.int64)
    for i in range(len(sets)):
        ends[sets[i] + 1] += 1
    for number in range(n_sets):
        ends[number + 1] += ends[number]
    for i in range(len(sets)):
        order[ends[sets[i]]] = i
        ends[sets[i]] += 1
    run = rows_at_a_time(width)
    memory = np.empty(run * width + workspace_size(width) + LANES)
    tile = aligned(at(memory, 0))
    for number in range(share, n_sets, n_shares):
        first = ends[number - 1] if number else 0
        stop, count = ends[number] if len(sets) else n_rows, 0
        own, factor = at(means, number * n_levels * width), at(factors, number * height * width)
        for place in range(first, stop):
            i, out = order[place] if len(sets) else place, at(tile, count * width)
            if len(sets) and place + _AHEAD < stop:
                soon = address_of(at(own, levels[order[place + _AHEAD]] * width))
                prefetch_run(soon, CACHE_LINE, min(4, 1 + width // 8))
            row, weight = at(values, i * width), weights[i] if len(weights) else values[i, 0]
            if levels[i] == NO_LEVEL:
                for j in range(0, width, LANES):
                    store(out, j, multiply(splat(math.sqrt(weight)), load(row, j)))
                count += 1
            else:
                count += _join_level(at(own, levels[i] * width), row, weight, width, out)
            out[0] = 0.0
            if count == run or place == stop - 1:
                for j in range(count * width, padded(count) * width):
                    tile[j] = 0.0
                absorb_rows(
                    factor, tile, padded(count), width, 0, height - 1, at(tile, run * width)
                )
                count = 0
    keep_alive(memory)
