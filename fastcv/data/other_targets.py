"""The same features with other targets and weights, which are held in memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.runtime.compile import Floats

if TYPE_CHECKING:
    from fastcv.data.chunked.chunks import ParsedChunk


def read_all_targets(source: Source) -> tuple[Floats, Floats | None]:
    """The targets as the engines see them, and the weights if there are any."""
    table = source.select([]).gather(np.arange(source.n_rows))
    weights = None if table.weights is None else table.read_weights(0, table.n_rows)
    return table.read_targets(0, table.n_rows), weights


def with_targets(source: Source, targets: Floats, weights: Floats | None) -> Source:
    """``source`` holds all the rows that were loaded, in their order."""
    if isinstance(source, Table):
        assert source.picks is None
        return Table(source.features, targets, weights)
    from fastcv.data.chunked.source import Chunked

    assert isinstance(source, Chunked)
    assert not source.subsets
    make_table = partial(_chunk_with_targets, source.make_table, targets, weights)
    return replace(source, make_table=make_table, n_targets=targets.shape[1])


def _chunk_with_targets(
    make_table: Callable[["ParsedChunk"], Table],
    targets: Floats,
    weights: Floats | None,
    chunk: "ParsedChunk",
) -> Table:
    table = make_table(chunk)
    rows = slice(chunk.start, chunk.start + table.n_rows)
    return Table(table.features, targets[rows], None if weights is None else weights[rows])
