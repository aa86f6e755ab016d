"""Passes over the values that lie in some windows: count them in bins by cell, or collect them.

Rows that weigh nothing are left out, and cell -1 counts as the last.
"""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.data.tiles import Located, load_tile, new_tile
from fastcv.runtime.compile import (
    Floats,
    Indices,
    Ints,
    Labels,
    Matrix,
    OutMatrix,
    Pointer,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import address_of, at, keep_alive, words_at
from fastcv.runtime.simd import padded

_LOW, _HIGH, _CENTRE, _SCALE = range(4)
_LEAST, _MOST, _COUNT, _FIRST_CELL = range(4)
_TILE_VALUES, _SPAN_VALUES = 1 << 11, 1 << 18
_EFFORT = 30  # Per value.


class Windows(NamedTuple):
    """Closed intervals, in order of their features and then of their values. None overlap.

    A window's ``centre`` gets a bin to itself, and the other bins cover ``reach`` on each side.
    """

    features: Ints
    low: Floats
    high: Floats
    centre: Floats
    reach: Floats

    @classmethod
    def between(cls, features: Ints, low: Floats, high: Floats) -> "Windows":
        least, most = np.nan_to_num(low) / 2, np.nan_to_num(high) / 2
        return cls(features, low, high, least + most, most - least)

    def for_kernels(self, n_features: int, n_bins: int) -> tuple[Ints, Floats]:
        """Each feature's first window, and a line for each window."""
        scale = (n_bins // 2 - 1) / np.clip(self.reach, 1e-300, 1e300)
        lines = np.column_stack([self.low, self.high, self.centre, scale])
        return self.features.searchsorted(np.arange(n_features + 1)), lines


class Histogram(NamedTuple):
    """The bins of all windows, in order: their extreme values, their rows, and weights by cell.

    ``missing`` has each feature's weight of NaN, by cell.
    """

    least: Floats
    most: Floats
    n_rows: Floats
    weights: Floats
    missing: Floats

    def merge(self, other: "Histogram") -> "Histogram":
        extremes = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        return Histogram(*extremes, *map(operator.add, self[2:], other[2:]))


def count_in(source: Source, cells: Any, n_cells: int, windows: Windows, n_bins: int) -> Histogram:
    """One pass, which cuts each window into ``n_bins``."""
    work = partial(_count_block, windows.for_kernels(source.n_features, n_bins), n_cells, n_bins)
    effort, least_rows = _EFFORT * source.n_features, 32 * n_bins * n_cells
    return map_rows(source, work, Histogram.merge, effort, least_rows=least_rows, cells=cells)


def collect_from(source: Source, cells: Any, windows: Windows) -> Floats:
    """One pass, for each value in a window. Returns their windows, cells, values and weights."""
    work = partial(_collect_block, windows.for_kernels(source.n_features, 0))
    effort, span_rows = _EFFORT * source.n_features, 1 + _SPAN_VALUES // source.n_features
    return np.concatenate(map_rows(source, work, operator.add, effort, span_rows, cells=cells)).T


def _labels(cells: Any, start: int, stop: int) -> Ints:
    if cells is None:
        return np.full(stop - start, -1, np.int32)
    return np.ascontiguousarray(cells[start:stop], np.int32)


def _count_block(
    windows: tuple[Ints, Floats], n_cells: int, n_bins: int, table: Table, spans: Spans, cells: Any
) -> Histogram:
    bins = np.zeros((len(windows[1]) * n_bins, _FIRST_CELL + n_cells))
    bins[:, _LEAST], bins[:, _MOST] = np.inf, -np.inf
    missing, table = np.zeros((table.n_features, n_cells)), table.without_targets()
    for span in spans:
        piece, weights = table.piece(*span), table.read_weights(*span)
        _count(piece.rows, _labels(cells, *span), weights, *windows, n_bins, bins, missing)
    return Histogram(
        bins[:, _LEAST], bins[:, _MOST], bins[:, _COUNT], bins[:, _FIRST_CELL:], missing
    )


def _collect_block(
    windows: tuple[Ints, Floats], table: Table, spans: Spans, cells: Any
) -> list[Floats]:
    found, table = [], table.without_targets()
    for start, stop in spans:
        piece, weights = table.piece(start, stop), table.read_weights(start, stop)
        room = np.empty(((stop - start) * table.n_features, 4))
        count = _collect(piece.rows, _labels(cells, start, stop), weights, *windows, room)
        found.append(room[:count].copy())
    return found


@inner
def _list_within(
    column: Pointer, width: int, count: int, low: float, high: float, listed: Any, values: Pointer
) -> int:
    """List a tile's rows whose value lies in an interval, with no branch. Returns their number."""
    n_listed = 0
    for i in range(count):
        value = column[i * width]
        listed[n_listed], values[n_listed] = i, value
        n_listed += (low <= value) & (value <= high)
    return n_listed


@kernel
def _count(
    rows: Located,
    cells: Labels,
    weights: Vector,
    firsts: Indices,
    windows: Matrix,
    n_bins: int,
    bins: OutMatrix,
    missing: OutMatrix,
) -> None:
    (layout, picks, first_row, n_rows), width = rows, padded(len(firsts))
    run, no_shift, half = max(8, _TILE_VALUES // width), np.zeros(width), n_bins // 2 - 1
    memory, target, scratch, spare = new_tile(run, width, at(no_shift, 0), 5 * run)
    own_weights, own_cells = spare, words_at(address_of(at(spare, run)))
    listed, n_cells = words_at(address_of(at(spare, 2 * run))), missing.shape[1]
    values, steps = at(spare, 3 * run), at(spare, 4 * run)
    for start in range(0, n_rows, run):
        count = min(run, n_rows - start)
        load_tile((layout, picks, first_row + start, count), target, scratch)
        for i in range(count):
            own_cells[i] = cells[start + i] if cells[start + i] >= 0 else n_cells - 1
            own_weights[i] = weights[start + i] if len(weights) else 1.0
        for j in range(len(firsts) - 1):
            column, n_missing = at(target.tile, 1 + j), 0
            for i in range(count):
                listed[n_missing] = i
                n_missing += np.isnan(column[i * width])
            for k in range(n_missing):
                missing[j, own_cells[listed[k]]] += own_weights[listed[k]]
            for window in range(firsts[j], firsts[j + 1]):
                low, high = windows[window, _LOW], windows[window, _HIGH]
                centre, scale = windows[window, _CENTRE], windows[window, _SCALE]
                middle = at(bins[window * n_bins + half], 0)
                n_listed = _list_within(column, width, count, low, high, listed, values)
                for k in range(n_listed):  # Apart from the scattered sums, this runs on vectors.
                    offset = values[k] - centre
                    step = np.trunc(max(1.0 - half, min(offset * scale, half - 1.0)))
                    steps[k] = step + (offset > 0) - (offset < 0)
                for k in range(n_listed):
                    value, weight = values[k], own_weights[listed[k]]
                    if weight > 0:
                        line = at(middle, int(steps[k]) * (_FIRST_CELL + n_cells))
                        line[_LEAST], line[_MOST] = (
                            min(line[_LEAST], value),
                            max(line[_MOST], value),
                        )
                        line[_COUNT] += 1
                        line[_FIRST_CELL + own_cells[listed[k]]] += weight
    keep_alive((memory, no_shift))


@kernel
def _collect(
    rows: Located, cells: Labels, weights: Vector, firsts: Indices, windows: Matrix, out: OutMatrix
) -> int:
    (layout, picks, first_row, n_rows), width = rows, padded(len(firsts))
    run, no_shift, n_found = max(8, _TILE_VALUES // width), np.zeros(width), 0
    memory, target, scratch, spare = new_tile(run, width, at(no_shift, 0), 2 * run)
    listed, values = words_at(address_of(spare)), at(spare, run)
    for start in range(0, n_rows, run):
        count = min(run, n_rows - start)
        load_tile((layout, picks, first_row + start, count), target, scratch)
        for j in range(len(firsts) - 1):
            column = at(target.tile, 1 + j)
            for window in range(firsts[j], firsts[j + 1]):
                low, high = windows[window, _LOW], windows[window, _HIGH]
                for k in range(_list_within(column, width, count, low, high, listed, values)):
                    row = start + listed[k]
                    if (weight := weights[row] if len(weights) else 1.0) > 0:
                        out[n_found, 0], out[n_found, 1] = window, cells[row]
                        out[n_found, 2], out[n_found, 3] = values[k], weight
                        n_found += 1
    keep_alive((memory, no_shift))
    return n_found
