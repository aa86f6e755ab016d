"""Merge summaries. Nothing is ever subtracted, so an outlier in one set cannot spoil another.

Cross-products of two sets of rows add: ``G = G1 + G2``. Factors stack: R is the triangle in the QR
decomposition of ``[R1; R2]``, since ``R'R = R1'R1 + R2'R2``. A training set is at most two ranges
of cells, and a range is at most ``2 log2(n_cells)`` nodes of a binary tree of merges.
"""

import numpy as np

from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.buffers import cleared
from fastcv.runtime.compile import (
    Bools,
    IndexTable,
    Ints,
    OutStack,
    Pointer,
    Stack,
    inner,
    inner_allocating,
    kernel,
)
from fastcv.runtime.memory import aligned, at, keep_alive
from fastcv.runtime.simd import LANES, add, load, padded, store
from fastcv.summaries.householder import absorb_rows, rows_at_a_time, workspace_size
from fastcv.summaries.summary import Summaries

_NO_RANGES = np.empty((0, 6), np.int64)
_NO_OUTPUT = np.empty((0, 0, 0))


def add_into(total: Summaries, other: Summaries) -> Summaries:
    """Merge ``other`` into ``total``, summary by summary."""
    # It is read-only if it came from another process.
    sums = total.stored if total.stored.flags.writeable else total.stored.copy()
    (_add_factors if total.factored else _add_grams)(other.stored, sums)
    whole = None if total.whole is None or other.whole is None else total.whole & other.whole
    return Summaries(sums, total.origin, total.factored, whole)


def merge_unions(parts: Summaries, members: Bools) -> Summaries:
    """A summary for each row of ``members``, which says which parts it has."""
    if not parts.factored:
        with single_threaded_blas, np.errstate(all="ignore"):  # Bad values are refused later.
            sums = np.tensordot(members.astype(float), parts.stored, 1)
        return Summaries(sums, parts.origin, False, parts.whole)
    merged = Summaries(np.zeros((len(members), *parts.stored.shape[1:])), parts.origin, True)
    for union, part in np.argwhere(members).tolist():
        add_into(merged[union : union + 1], parts[part : part + 1])
    return Summaries(merged.stored, parts.origin, True)


class MergeTree:
    """Merges any ranges of cells in a logarithmic number of steps.

    Node ``i`` merges nodes ``2i`` and ``2i + 1``; nodes from ``n_cells`` on are the cells.
    """

    __slots__ = ("_merge", "_nodes", "cells")

    def __init__(self, cells: Summaries) -> None:
        self.cells = cells
        self._merge = _merge_factors if cells.factored else merge_grams
        self._nodes = cleared(cells.stored.shape)
        self._merge(cells.stored, self._nodes, _NO_RANGES, _NO_OUTPUT)

    def total(self) -> Summaries:
        cells = self.cells
        if len(cells) == 1:
            return cells
        return Summaries(self._nodes[1:2], cells.origin, cells.factored, cells.whole)

    def split(self, ranges: Ints, with_total: bool = False) -> tuple[Summaries, Summaries]:
        """The training and the test summaries for ranges laid out as in a ``CellRound``.

        ``with_total`` appends the summary of all cells to the training ones.
        """
        cells, n_splits = self.cells, len(ranges)
        out = cleared((2 * n_splits + with_total, *cells.stored.shape[1:]))
        self._merge(cells.stored, self._nodes, ranges, out)
        return (
            Summaries(out[n_splits:], cells.origin, cells.factored),
            Summaries(out[:n_splits], cells.origin, cells.factored),
        )


@inner_allocating
def _list_merges(n_cells: int, ranges: IndexTable, n_out: int) -> tuple[Ints, int]:
    """Pairs of (destination, node) and their count. With no output, those that build the tree."""
    depth = 1
    while 1 << depth < 2 * n_cells:
        depth += 1
    steps, count = np.empty((6 * depth * n_out if n_out else 2 * n_cells, 2), np.int64), 0
    for node in range(2 * n_cells - 1, 1 if n_out == 0 else 2 * n_cells, -1):
        steps[count, 0], steps[count, 1] = node // 2, node
        count += 1
    n_splits = len(ranges)
    for split in range(n_splits):
        for pair in range(0, 6, 2):
            destination = n_splits + split if pair else split
            low, high = ranges[split, pair] + n_cells, ranges[split, pair + 1] + n_cells
            while low < high:
                if low & 1:
                    steps[count, 0], steps[count, 1] = destination, low
                    count += 1
                if high & 1:
                    steps[count, 0], steps[count, 1] = destination, high - 1
                    count += 1
                low, high = (low + 1) >> 1, high >> 1
    if n_out > 2 * n_splits:
        steps[count, 0], steps[count, 1] = n_out - 1, 1
        count += 1
    return steps, count


@inner
def _operands(
    cells: Stack, nodes: OutStack, out: OutStack, destination: int, node: int
) -> tuple[Pointer, Pointer]:
    n_cells, height, width = cells.shape
    size = height * width
    part = at(nodes, node * size) if node < n_cells else at(cells, (node - n_cells) * size)
    return at(out, destination * size) if len(out) else at(nodes, destination * size), part


@inner
def _add_gram(total: Pointer, part: Pointer, height: int, width: int) -> None:
    for i in range(height):
        for j in range(i * width + (i & -LANES), (i + 1) * width, LANES):
            store(total, j, add(load(total, j), load(part, j)))


@inner_allocating
def _add_factor(total: Pointer, part: Pointer, height: int, width: int) -> None:
    if total[0] == 0.0:  # No weight so far.
        for i in range(height * width):
            total[i] = part[i]
        return
    n_terms, run = height - 1, min(padded(height - 1), rows_at_a_time(width))
    memory = np.empty(run * width + workspace_size(width) + LANES)
    rows = aligned(at(memory, 0))
    for top in range(0, n_terms, run):
        size = min(run, n_terms - top)
        for i in range(padded(size) * width):
            rows[i] = part[top * width + i] if i < size * width else 0.0
        absorb_rows(total, rows, padded(size), width, top, n_terms, at(rows, run * width))
    for j in range(n_terms * width, height * width):
        total[j] += part[j]
    keep_alive(memory)


# Each kernel comes in two kinds so that the first call need not compile the stable route.


@kernel
def merge_grams(cells: Stack, nodes: OutStack, ranges: IndexTable, out: OutStack) -> None:
    steps, count = _list_merges(len(cells), ranges, len(out))
    for i in range(count):
        total, part = _operands(cells, nodes, out, steps[i, 0], steps[i, 1])
        _add_gram(total, part, cells.shape[1], cells.shape[2])


@kernel
def _merge_factors(cells: Stack, nodes: OutStack, ranges: IndexTable, out: OutStack) -> None:
    steps, count = _list_merges(len(cells), ranges, len(out))
    for i in range(count):
        total, part = _operands(cells, nodes, out, steps[i, 0], steps[i, 1])
        _add_factor(total, part, cells.shape[1], cells.shape[2])


@kernel
def _add_grams(parts: Stack, totals: OutStack) -> None:
    n_sets, height, width = parts.shape
    for start in range(0, n_sets * height * width, height * width):
        _add_gram(at(totals, start), at(parts, start), height, width)


@kernel
def _add_factors(parts: Stack, totals: OutStack) -> None:
    n_sets, height, width = parts.shape
    for start in range(0, n_sets * height * width, height * width):
        _add_factor(at(totals, start), at(parts, start), height, width)
