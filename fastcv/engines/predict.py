"""The second pass: apply each split's coefficients to its own test rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.data.tiles import in_order, load_tile, scratch_size
from fastcv.results.scorer import Scorer
from fastcv.results.tally import ONE_SPLIT, Tally
from fastcv.runtime.compile import (
    Floats,
    IndexTable,
    Indices,
    Ints,
    Labels,
    OutMatrix,
    Stack,
    Vector,
    kernel,
)
from fastcv.runtime.memory import aligned, at, keep_alive
from fastcv.runtime.products import set_dots
from fastcv.runtime.simd import LANES, add, lane_sum, load, multiply, splat
from fastcv.runtime.threads import checkpoint, cut_rows, parallel_reduce
from fastcv.summaries.origin import read_shifted

_CACHED_COEFS = 1 << 13  # Past this many per split, sorting the rows for BLAS is quicker.


def pieces(rows: tuple[int, int], width: int, n_outputs: int) -> Iterator[tuple[int, int]]:
    """Cut a block of rows so that each piece's outputs stay in cache."""
    step = max(64, min((1 << 22) // width, (1 << 17) // n_outputs))
    for start in range(rows[0], rows[1], step):
        checkpoint()
        yield start, min(start + step, rows[1])


def predict(
    table: Table, span: tuple[int, int], splits: Ints, coefs: Floats, shift: Floats
) -> Floats:
    """Outputs for a span of rows, each by ``coefs[its split]``; zero for split -1."""
    n_outputs, width = coefs.shape[1:]
    outputs = np.zeros((span[1] - span[0], n_outputs))
    if n_outputs * width <= _CACHED_COEFS:
        piece = table.piece(*span)
        _predict(*piece.rows, splits, shift, coefs, outputs)
        return outputs
    splits = splits if len(splits) else np.zeros(len(outputs), np.int32)
    for split in np.unique(splits[splits >= 0]):
        rows = np.flatnonzero(splits == split)
        outputs[rows] = read_shifted(table.take(span[0] + rows), shift) @ coefs[split].T
    return outputs


def score_rows(
    source: Source,
    scorer: Scorer,
    coefs: Floats,
    shift: Floats,
    log_odds: Sequence[bool],
    cells: Any = None,
    split_of_cell: Ints | None = None,
) -> Tally:
    """Tally each row under the split that tests its cell; with no cells, under the only split."""
    lookup = None if split_of_cell is None else np.append(split_of_cell, np.int32(-1))
    work = partial(_score_table, scorer, coefs, shift, log_odds, lookup)
    return source.reduce(work, Tally.add, cells)


def _score_table(
    scorer: Scorer,
    coefs: Floats,
    shift: Floats,
    log_odds: Sequence[bool],
    lookup: Ints | None,
    table: Table,
    cells: Any,
) -> Tally:
    n_splits, n_outputs, width = coefs.shape

    def score_block(rows: tuple[int, int]) -> Tally:
        tally = scorer.empty(n_splits, n_outputs // table.n_targets)
        for span in pieces(rows, width, n_outputs):
            splits = ONE_SPLIT if lookup is None else lookup.take(cells[span[0] : span[1]])
            outputs = predict(table, span, splits, coefs, shift)
            scorer.add_outputs(tally, table, span, splits, outputs, log_odds)
        return tally

    blocks = cut_rows(table.n_rows, (width + 20) * (n_outputs + 10), at_least=n_splits)
    return parallel_reduce(score_block, blocks, Tally.add)


@kernel
def _predict(
    layout: IndexTable,
    picks: Indices,
    first: int,
    count: int,
    splits: Labels,
    shift: Vector,
    coefs: Stack,
    outputs: OutMatrix,
) -> None:
    _, n_outputs, width = coefs.shape
    run = 256 if width < 1024 else 32
    memory = np.empty(2 * run + scratch_size(width) + run * width + LANES)
    places, scales = in_order(at(memory, 0), run)
    scratch = at(memory, 2 * run)
    tile = aligned(at(scratch, scratch_size(width)))
    for start in range(0, count, run):
        n_rows = min(run, count - start)
        for i in range(n_rows if len(splits) else 0):
            places[i] = i if splits[start + i] >= 0 else -1
        target = (tile, width, places, at(shift, 0), scales)
        load_tile((layout, picks, first + start, n_rows), target, scratch)
        for i in range(n_rows):
            split = splits[start + i] if len(splits) else 0
            if split < 0:
                continue
            row, out = at(tile, i * width), at(outputs, (start + i) * n_outputs)
            own = at(coefs, split * n_outputs * width)
            for output in range(0, n_outputs & -LANES, LANES):
                set_dots(at(out, output), at(own, output * width), width, row, width // LANES)
            for output in range(n_outputs & -LANES, n_outputs):
                total = splat(0.0)
                for j in range(0, width, LANES):
                    total = add(total, multiply(load(row, j), load(own, output * width + j)))
                out[output] = lane_sum(total)
    keep_alive(memory)
