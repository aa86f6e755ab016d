"""The ``Source`` for rows that come in chunks, from a stream or from Dask alike."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_zero_weights
from fastcv.data.chunked.chunks import ParsedChunk
from fastcv.data.chunked.copies import copy_of, quantiles, stacked, thinned, thinned_pair
from fastcv.data.chunked.passes import SKIP, Passes, unchanged
from fastcv.data.chunked.reader import Result, merge_pairwise
from fastcv.data.chunked.subsets import Listed, Matching, Picker, cut, shipped, window
from fastcv.data.compressed import filled_per_row
from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.runtime.compile import Ints
from fastcv.runtime.limits import require_memory

Work = Callable[[Table, Any], Result]
Merge = Callable[[Result, Result], Result]

_SAMPLED_ROWS = 4096
_ORDINARY_WEIGHTS = (1e-30, 1e30)
_REORDERED_VALUES = 1 << 23
_FEW_VALUES = 1 << 24  # Not worth a look at the first chunk, to see whether its rows are sparse.


@dataclass(frozen=True)
class Chunked:
    """``subsets`` apply one after another, and ``columns`` picks among the features of a chunk."""

    passes: Passes
    make_table: Callable[[ParsedChunk], Table]
    n_rows: int
    n_features: int
    n_targets: int
    subsets: tuple[Listed | Matching, ...] = ()
    columns: tuple[int, ...] | None = None

    def reduce(self, work: Work[Result], merge: Merge[Result], cells: Any = None) -> Result:
        result: Result = self._run(work, merge, unchanged, cells)
        return result

    def _run(
        self, work: Work[Any], merge: Merge[Any], finish: Callable[[Any], Result], cells: Any = None
    ) -> Result:
        reached = 0

        def share_of(start: int, stop: int) -> Any:
            nonlocal reached
            parts = []
            for subset in self.subsets:
                start, stop, part = subset.narrow(start, stop)
                parts.append(part)
            reached = stop
            return (parts, start, cut(cells, start, stop)) if stop > start else SKIP

        pickers = [subset.picker for subset in self.subsets]
        task = partial(_work_on, self.make_table, self.columns, pickers, shipped(cells), work)
        return self.passes.run(task, merge, finish, share_of, lambda: reached == self.n_rows)

    def sample(self) -> Table:
        """Quantiles of the leading rows; of all rows, if those weigh nothing or are extreme."""
        leading = self._within(Listed(np.arange(min(self.n_rows, _SAMPLED_ROWS))))
        table = leading._run(thinned, thinned_pair, quantiles)
        least, most = _ORDINARY_WEIGHTS
        if table.weights is not None and not least < table.weights.max(initial=0) < most:
            table = self._run(thinned, thinned_pair, quantiles)
        if table.n_rows == 0 and not self.subsets:
            refuse_zero_weights()
        return table if table.n_rows else self._whole().sample()

    def _whole(self) -> "Chunked":
        assert self.passes.n_rows is not None
        return replace(self, n_rows=self.passes.n_rows, subsets=())

    def gather(self, rows: Ints) -> Table:
        is_small = len(rows) * self.n_features < _FEW_VALUES
        width = self.n_features if is_small else math.ceil(filled_per_row(self))
        size = 2 * len(rows) * (width + self.n_targets)
        require_memory(size, f"Holding {len(rows):,} rows at once", "Use fewer columns.")
        return self.with_rows(rows, unchanged)

    def with_rows(self, rows: Ints, work: Callable[[Table], Result], offset: int = 0) -> Result:
        """Bring rows together in the order given, and do ``work`` there."""
        distinct, order = np.unique(rows, return_inverse=True)
        finish = partial(_work_in_order, work, order, offset)
        return self._within(Listed(distinct))._run(copy_of, operator.add, finish)

    def take(self, rows: Ints) -> Source:
        rows = np.asarray(rows, np.int64)
        return Reordered(self, rows) if (rows[1:] < rows[:-1]).any() else self._within(Listed(rows))

    def where(self, cells: Any, wanted: Any) -> Source:
        return self._within(Matching(cells, wanted, self.n_rows))

    def _within(self, subset: Listed | Matching) -> "Chunked":
        return replace(self, n_rows=subset.n_rows, subsets=(*self.subsets, subset))

    def select(self, columns: Sequence[int]) -> "Chunked":
        own = tuple(columns if self.columns is None else (self.columns[each] for each in columns))
        return replace(self, n_features=len(own), columns=own)


class Reordered:
    """Rows in another order than their chunks'. Each block of them takes a pass to collect."""

    def __init__(self, base: Chunked, rows: Ints) -> None:
        self._base, self._rows = base, rows
        self.n_rows, self.n_features, self.n_targets = len(rows), base.n_features, base.n_targets

    def reduce(self, work: Work[Result], merge: Merge[Result], cells: Any = None) -> Result:
        step = max(1, _REORDERED_VALUES // (self.n_features + self.n_targets))

        def on_block(start: int) -> Result:
            stop = min(start + step, self.n_rows)
            own = partial(_work_with_cells, work, None if cells is None else cells[start:stop])
            return self._base.with_rows(self._rows[start:stop], own, start)

        result = merge_pairwise(map(on_block, range(0, self.n_rows, step)), merge)
        assert result is not None
        return result

    def sample(self) -> Table:
        return self._base.take(np.sort(self._rows)).sample()

    def gather(self, rows: Ints) -> Table:
        return self._base.gather(self._rows[rows])

    def take(self, rows: Ints) -> Source:
        return self._base.take(self._rows[rows])

    def where(self, cells: Any, wanted: Any) -> Source:
        return self.take(np.flatnonzero(wanted[cells[0 : self.n_rows]]))

    def select(self, columns: Sequence[int]) -> Source:
        return Reordered(self._base.select(columns), self._rows)


def _work_on(
    make_table: Callable[[ParsedChunk], Table],
    columns: Sequence[int] | None,
    pickers: Sequence[Picker],
    lazy_cells: Any,
    work: Work[Result],
    rows: ParsedChunk,
    share: Any,
) -> Result:
    parts, offset, cells = share
    table = make_table(rows)
    if columns is not None:
        table = table.select(columns)
    for picker, part in zip(pickers, parts, strict=True):
        table = table.take(picker.picks(part))
    table.offset = offset
    return work(table, window(lazy_cells, cells))


def _work_in_order(
    work: Callable[[Table], Result], order: Ints, offset: int, copies: list[Table]
) -> Result:
    return work(stacked(copies).take(order, offset))


def _work_with_cells(work: Work[Result], cells: Any, table: Table) -> Result:
    return work(table, cells)
