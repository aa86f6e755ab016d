"""A linear model's outputs: each row, measured from the origin, times its split's coefficients."""

import numpy as np

from fastcv.data.arrays import Dummies
from fastcv.data.compressed import Entries, compress, entries_of, filled_per_row, is_mostly_empty
from fastcv.data.table import Table
from fastcv.data.tiles import Located, count_row_wise, load_tile, new_tile, next_rows, prefetch_rest
from fastcv.design.origin import read_shifted
from fastcv.runtime.compile import (
    Floats,
    Ints,
    Labels,
    OutMatrix,
    Stack,
    Vector,
    kernel,
)
from fastcv.runtime.memory import CACHE_LINE, at, keep_alive, prefetch_run
from fastcv.runtime.products import set_dots
from fastcv.runtime.simd import LANES, add, lane_sum, load, multiply, padded, splat, store

ONE_SPLIT = np.empty(0, np.int32)  # In place of a split per row: all are in split 0.
_CACHED_COEFS = 1 << 13  # Past this many per split, sorting the rows for BLAS is quicker.
_FEW_DUMMIES = 32  # Past this many, a level's coefficient is quicker looked up.


def read_width(table: Table, width: int) -> int:
    """The width of a dense row that costs `predict` as much as one of the table's."""
    return 8 * (1 + int(filled_per_row(table))) if is_mostly_empty(table) else width


def piece_rows(width: int, n_outputs: int) -> int:
    """How many rows to take at a time, so that their outputs stay in cache."""
    return max(64, min((1 << 22) // width, (1 << 17) // n_outputs))


def output_effort(width: int, n_outputs: int) -> int:
    """What a row's outputs cost, in multiply-adds."""
    return (width + 20) * (n_outputs + 10)


def predict(
    table: Table, span: tuple[int, int], splits: Ints, coefs: Floats, shift: Floats
) -> Floats:
    """Outputs for a span of rows, each by ``coefs[its split]``. Those for split -1 mean nothing."""
    if found := _find_levels(table, shift):
        return _predict_by_level(table, span, splits, coefs, shift, *found)
    n_rows, (_, n_outputs, width) = span[1] - span[0], coefs.shape
    outputs = np.zeros((n_rows + LANES, n_outputs))  # The kernel writes whole vectors.
    if is_mostly_empty(table):
        rows = compress(table, span, shift[1 : 1 + table.n_features])
        _predict_sparse(entries_of(rows), splits, coefs, outputs)
        return outputs[:n_rows]
    if n_outputs * width <= _CACHED_COEFS:
        piece = table.piece(*span)
        predict_by_split(piece.rows, splits, shift, coefs, outputs)
        return outputs[:n_rows]
    outputs = outputs[:n_rows]
    splits = splits if len(splits) else np.zeros(len(outputs), np.int32)
    for split in np.unique(splits[splits >= 0]):
        rows = np.flatnonzero(splits == split)
        outputs[rows] = read_shifted(table.take(span[0] + rows), shift) @ coefs[split].T
    return outputs


def _find_levels(table: Table, shift: Floats) -> tuple[dict[int, Dummies], Table] | None:
    """Any wide, unshifted sets of dummies, each under its first term, and the other features."""
    sets, others, first = {}, [], 1
    for panel in table.features:
        stop = first + panel.shape[1]
        if type(panel) is Dummies and stop - first > _FEW_DUMMIES and not shift[first:stop].any():
            sets[first] = panel
        else:
            others.append(panel)
        first = stop
    if not sets:
        return None
    return sets, Table(others, np.empty((table.targets.shape[0], 0)), picks=table.picks)


def _predict_by_level(
    table: Table,
    span: tuple[int, int],
    splits: Ints,
    coefs: Floats,
    shift: Floats,
    sets: dict[int, Dummies],
    others: Table,
) -> Floats:
    starts = [0, *(first + dummies.shape[1] for first, dummies in sets.items())]
    terms = np.concatenate(list(map(np.arange, starts, [*sets, 1 + table.n_features])))
    width = padded(len(terms))
    own_coefs, own_shift = np.zeros((*coefs.shape[:2], width)), np.zeros(width)
    own_coefs[:, :, : len(terms)], own_shift[: len(terms)] = coefs[:, :, terms], shift[terms]
    outputs = predict(others, span, splits, own_coefs, own_shift)
    for first, dummies in sets.items():
        codes = np.ascontiguousarray(dummies.codes[table.rows(*span)], np.int32)
        _add_levels(codes, first, splits, coefs, outputs)
    return outputs


@kernel
def _add_levels(
    codes: Labels, first: int, splits: Labels, coefs: Stack, outputs: OutMatrix
) -> None:
    for i in range(len(codes)):
        split = splits[i] if len(splits) else 0
        for output in range(coefs.shape[1] if min(split, codes[i]) >= 0 else 0):
            outputs[i, output] += coefs[split, output, first + codes[i]]


@kernel
def _predict_sparse(entries: Entries, splits: Labels, coefs: Stack, outputs: OutMatrix) -> None:
    starts, columns, values = entries
    for i in range(len(starts) - 1):
        split = splits[i] if len(splits) else 0
        for output in range(coefs.shape[1] if split >= 0 else 0):
            total = coefs[split, output, 0]
            for entry in range(starts[i], starts[i + 1]):
                total += values[entry] * coefs[split, output, 1 + columns[entry]]
            outputs[i, output] = total


@kernel
def predict_by_split(
    rows: Located,
    splits: Labels,
    shift: Vector,
    coefs: Stack,
    outputs: OutMatrix,
) -> None:
    (layout, picks, first, count), (_, n_outputs, width) = rows, coefs.shape
    by_rows = count_row_wise(layout) > 0
    # Rows are prefetched in short bursts, well ahead. Columns are read best in long runs.
    run = min(padded(1 + 384 // width) if by_rows else 256 if width < 128 else 32, padded(count))
    memory, target, scratch, ones = new_tile(run, width, at(shift, 0), width)
    tile, places = target.tile, target.places
    for j in range(width):
        ones[j] = 1.0
    for start in range(0, count, run):
        n_rows, own = min(run, count - start), at(splits, start)
        for i in range(n_rows if len(splits) else 0):
            places[i] = i if own[i] >= 0 else -1
        load_tile((layout, picks, first + start, n_rows), target, scratch)
        soon = first + start + (2 * run if by_rows else run)
        ahead, row_bytes = next_rows(layout, picks, soon, n_rows)
        prefetch_run(ahead, CACHE_LINE, n_rows * row_bytes // CACHE_LINE)
        prefetch_rest(layout, picks, soon, n_rows)
        out = at(outputs, start * n_outputs)
        if n_outputs == 1:
            shared = len(coefs) == 1
            for j in range(0, 0 if shared else width, LANES):
                for i in range(n_rows):
                    factors = load(coefs, max(own[i], 0) * width + j)
                    store(tile, i * width + j, multiply(load(tile, i * width + j), factors))
            for i in range(0, n_rows, LANES):
                right = at(coefs, 0) if shared else ones
                set_dots(at(out, i), at(tile, i * width), width, right, width // LANES)
            continue
        for i in range(n_rows):
            split = own[i] if len(splits) else 0
            if split < 0:
                continue
            row, each = at(tile, i * width), at(coefs, split * n_outputs * width)
            for output in range(0, n_outputs if n_outputs >= LANES else 0, LANES):
                top = min(output, n_outputs - LANES)
                set_dots(
                    at(out, i * n_outputs + top), at(each, top * width), width, row, width // LANES
                )
            for output in range(n_outputs if n_outputs < LANES else 0):
                total = splat(0.0)
                for j in range(0, width, LANES):
                    total = add(total, multiply(load(row, j), load(each, output * width + j)))
                out[i * n_outputs + output] = lane_sum(total)
    keep_alive(memory)
