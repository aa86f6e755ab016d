"""The second pass: apply each split's coefficients to its own test rows, and tally them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.models.outputs import ONE_SPLIT, output_effort, piece_rows, predict, read_width
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.simd import padded
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally

_MANY_ROWS = 2048


def score_rows(
    source: Source,
    scorer: Scorer,
    coefs: Floats,
    shift: Floats,
    links: Sequence[str],
    cells: Any = None,
    split_of_cell: Ints | None = None,
) -> Tally:
    """Tally each row under the split that tests its cell; with no cells, under the only split."""
    if coefs.shape[2] > 2 * (needed := padded(1 + source.n_features)):
        # Most of the width is for targets, whose coefficients are zero.
        coefs, shift = np.ascontiguousarray(coefs[:, :, :needed]), shift[:needed]
    work = partial(_score_block, scorer, coefs, shift, links, split_of_cell)
    return source.reduce(partial(_score_chunk, work, coefs.shape), Tally.add, cells)


def _score_chunk(
    work: Callable[[Table, Spans, Any], Tally], shape: tuple[int, ...], table: Table, cells: Any
) -> Tally:
    n_splits, n_outputs, width = shape
    sizes = read_width(table, width), n_outputs
    return map_rows(
        table, work, Tally.add, output_effort(*sizes), piece_rows(*sizes), n_splits, cells
    )


def _score_block(
    scorer: Scorer,
    coefs: Floats,
    shift: Floats,
    links: Sequence[str],
    split_of_cell: Ints | None,
    table: Table,
    spans: Spans,
    cells: Any,
) -> Tally:
    tally = scorer.new_tally(len(coefs), len(links))
    has_room = len(shift) > table.n_features + table.n_targets

    def add_span(tally: Tally, table: Table, span: tuple[int, int], splits: Ints) -> Tally:
        features = table if has_room else table.without_targets()
        outputs = predict(features, span, splits, coefs, shift)
        scorer.add_outputs(tally, table, span, splits, outputs, links)
        return tally

    for span in spans:
        splits = ONE_SPLIT if split_of_cell is None else split_of_cell.take(cells[slice(*span)])
        is_tested = splits >= 0
        if len(splits) < _MANY_ROWS or 2 * np.count_nonzero(is_tested) > len(splits):
            add_span(tally, table, span, splits)
        elif len(places := is_tested.nonzero()[0]):  # As in a hold-out, most need not be read.
            rows, part = span[0] + places, scorer.new_tally(len(coefs), len(links))
            add_span(part, table.take(rows), (0, len(rows)), splits[places])
            tally.add(part, rows=table.offset + rows)
    return tally
