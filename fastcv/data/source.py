"""The one interface through which engines reach rows, wherever those are."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from fastcv.data.table import Table
from fastcv.runtime.compile import Ints
from fastcv.runtime.threads import cut_rows, parallel_reduce

Result = TypeVar("Result")
Spans = Iterator[tuple[int, int]]


class Source(Protocol):
    """Rows as a sequence of chunks, each a ``Table`` that knows its ``offset``."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    @property
    def n_targets(self) -> int: ...

    def reduce(
        self,
        work: Callable[[Table, Any], Result],
        merge: Callable[[Result, Result], Result],
        cells: Any = None,
    ) -> Result:
        """One pass: ``work(chunk, its part of cells)`` for each chunk, merged in a fixed order.

        ``cells`` is None or gives a label per row when sliced. ``merge(left, right)`` may return
        ``left``, changed in place. Both functions can be pickled.
        """

    def sample(self) -> Table:
        """Rows in this process from which to judge what is typical; some have positive weight."""

    def gather(self, rows: Ints) -> Table:
        """The given rows, in that order, in this process."""

    def take(self, rows: Ints) -> "Source":
        """A source of the given rows, which may repeat."""

    def where(self, cells: Any, wanted: Any) -> "Source":
        """A source of the rows whose cell is true in the boolean array ``wanted``."""

    def select(self, columns: Sequence[int]) -> "Source":
        """A source of the given features, which are in increasing order."""


def map_rows(
    source: Source,
    work: Callable[[Table, Spans, Any], Result],
    merge: Callable[[Result, Result], Result],
    effort: int,
    span_rows: int = 0,
    least_rows: int = 1,
    cells: Any = None,
) -> Result:
    """One parallel pass: ``work(chunk, spans, the chunk's cells)`` for each block of rows, merged.

    A row costs ``effort`` multiply-adds, and a block has ``least_rows`` or more. Its spans, of up
    to ``span_rows`` each, bound the memory in use and the wait for Ctrl-C.
    """
    return source.reduce(
        partial(_map_blocks, work, merge, effort, span_rows, least_rows), merge, cells
    )


def _map_blocks(
    work: Callable[[Table, Spans, Any], Result],
    merge: Callable[[Result, Result], Result],
    effort: int,
    span_rows: int,
    least_rows: int,
    table: Table,
    cells: Any,
) -> Result:
    blocks = cut_rows(table.n_rows, effort, least_rows)
    return parallel_reduce(
        lambda block: work(table, table.spans(block, span_rows), cells), blocks, merge
    )
