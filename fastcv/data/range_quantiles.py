"""Sums and weighted quantiles over many sets of cells at once.

A set is two ranges of cells, ``r0:r1`` and ``r2:r3``, given as a row of ``ranges``.
"""

import numpy as np

from fastcv.runtime.compile import (
    Floats,
    IndexTable,
    Indices,
    Ints,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    inner,
    kernel,
)

_LEAST_SHARE = 1e-4  # A smaller difference of running sums has lost too many digits.


def sum_sets(weights: Floats, ranges: Ints) -> Floats:
    """From weights whose last axis is the cell, sums whose last axis is the set."""
    lines = np.ascontiguousarray(weights).reshape(-1, weights.shape[-1])
    sums = np.empty((len(lines), len(ranges)))
    _sum_sets(lines, ranges, sums)
    return sums.reshape(*weights.shape[:-1], len(ranges))


def find_ranks(ranks: Ints, cells: Ints, weights: Floats, ranges: Ints, places: Floats) -> Ints:
    """For each set, the least rank at which its entries' cumulative weight exceeds its place.

    An entry has a rank, a cell and a positive weight. The ranks are found a bit at a time, as in a
    wavelet matrix, so the time is that of (entries + sets) * log(ranks).
    """
    found, n_cells = np.zeros(len(places), np.int64), 1 + max(cells.max(), ranges.max())
    n_bits = int(ranks.max()).bit_length()
    _find_ranks(ranks, cells, weights, n_bits, n_cells, ranges, places.copy(), found)
    return found


@inner
def _run_sums(weights: Floats, count: int, sums: Floats) -> None:
    """For each position, the weight before it, and that from it on."""
    before = after = sums[0, 0] = sums[1, count] = 0.0
    for i in range(count):
        before += weights[i]
        after += weights[count - 1 - i]
        sums[0, i + 1], sums[1, count - 1 - i] = before, after


@inner
def _sum_range(weights: Floats, sums: Floats, start: int, stop: int) -> float:
    """A huge weight outside the range must not swallow those within it."""
    total: float
    if sums[0, start] <= sums[1, stop]:
        outside, total = sums[0, start], sums[0, stop] - sums[0, start]
    else:
        outside, total = sums[1, stop], sums[1, start] - sums[1, stop]
    if total < _LEAST_SHARE * outside:
        total = 0.0
        for i in range(start, stop):
            total += weights[i]
    return total


@kernel
def _sum_sets(lines: Matrix, ranges: IndexTable, out: OutMatrix) -> None:
    sums = np.empty((2, lines.shape[1] + 1))
    for line in range(len(lines)):
        weights = lines[line]
        _run_sums(weights, len(weights), sums)
        for s in range(len(ranges)):
            out[line, s] = _sum_range(weights, sums, ranges[s, 0], ranges[s, 1])
            out[line, s] += _sum_range(weights, sums, ranges[s, 2], ranges[s, 3])


@kernel
def _find_ranks(
    ranks: Indices,
    cells: Indices,
    weights: Vector,
    n_bits: int,
    n_cells: int,
    ranges: IndexTable,
    places: OutVector,
    found: OutIndices,
) -> None:
    count = len(ranks)
    # Put the entries in order of cell, so that a set is two ranges of them.
    starts = np.zeros(n_cells + 2, np.int64)
    for i in range(count):
        starts[cells[i] + 2] += 1
    for cell in range(n_cells):
        starts[cell + 2] += starts[cell + 1]
    own_ranks, own_weights = np.empty((2, count), np.int64), np.empty((2, count))
    for i in range(count):
        to = starts[cells[i] + 1]
        own_ranks[n_bits % 2, to], own_weights[n_bits % 2, to] = ranks[i], weights[i]
        starts[cells[i] + 1] += 1
    ends = np.empty((len(ranges), 4), np.int64)
    for s in range(len(ranges)):
        for k in range(4):
            ends[s, k] = starts[ranges[s, k]]

    n_low, sums = np.zeros(count + 1, np.int64), np.empty((2, count + 1))
    for bit in range(n_bits - 1, -1, -1):
        # Move the entries that lack this bit to the front, in order.
        old, new = 1 - bit % 2, bit % 2
        for i in range(count):
            n_low[i + 1] = n_low[i] + 1 - (own_ranks[old, i] >> bit & 1)
        for i in range(count):
            to = n_low[i] + (own_ranks[old, i] >> bit & 1) * (n_low[count] + i - 2 * n_low[i])
            own_ranks[new, to], own_weights[new, to] = own_ranks[old, i], own_weights[old, i]
        moved = own_weights[new]
        _run_sums(moved, n_low[count], sums)
        for s in range(len(ranges)):
            below, n_high = 0.0, 0
            for k in range(0, 4, 2):
                start, stop = n_low[ends[s, k]], n_low[ends[s, k + 1]]
                below += _sum_range(moved, sums, start, stop)
                n_high += ends[s, k + 1] - ends[s, k] - (stop - start)
            goes_high = places[s] >= below and n_high > 0  # Rounding must not lead out of the set.
            if goes_high:
                places[s] -= below
                found[s] += 1 << bit
            for k in range(4):
                low = n_low[ends[s, k]]
                ends[s, k] = n_low[count] + ends[s, k] - low if goes_high else low
