"""The complete rows of a file's chosen columns, each in the type that all of its cells allow."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute as pc

from fastcv.cli.columns import Column
from fastcv.cli.files import DataFile
from fastcv.cli.findings import Findings, Piece
from fastcv.cli.messages import describe, shortlist
from fastcv.data.chunked.stream import Stream
from fastcv.data.dropped import Dropped
from fastcv.errors import InputError

_HELD_VALUES = 1 << 25  # Parsing costs a hundred times what a pass does.
_MOST_THREADS = 8  # One thread decodes the text, and cannot feed more.


class _Block(NamedTuple):
    """``table`` has the rows that are not filler and then, of those, are complete.

    ``is_filler`` is None if no row is. ``dropped`` counts the rows that are not.
    """

    pieces: list[Piece]
    table: Any
    is_filler: Any
    dropped: Dropped


class Rows:
    """Reads a file once to check it and settle its types, and holds the rows if they are few.

    ``fitted`` are the rows that a model was fitted on, if these are new ones for it to predict.
    """

    def __init__(
        self,
        file: DataFile,
        columns: Sequence[Column],
        drop_missing: bool,
        fitted: "Rows | None" = None,
    ) -> None:
        self._file, self.columns, self._drop_missing = file, columns, drop_missing
        self._fitted: dict[str, Findings] = {} if fitted is None else fitted._findings
        self._survey()
        self.columns = [each.settled_column() for each in self._findings.values()]
        if self.columns != list(columns):
            self._survey()
        self._check()

    def _survey(self) -> None:
        self._findings = {
            column.name: Findings(column, self._file.is_text, self._fitted.get(column.name))
            for column in self.columns
        }
        self.n_rows = 0
        self._left_out: list[tuple[Any, Dropped]] = []
        self._held: list[Any] | None = []
        for pieces, table, is_filler, dropped in self._blocks():
            for findings, piece in zip(self._findings.values(), pieces, strict=True):
                findings.add(piece, self.n_rows)
            self._left_out.append((is_filler, dropped))
            self.n_rows += len(table)
            if len(table):
                self.schema = table.schema
                if self._held is None or self.n_rows * len(pieces) > _HELD_VALUES:
                    self._held = None
                else:
                    self._held.append(table)
        self.dropped = Dropped.in_sequence(dropped for _, dropped in self._left_out)
        self.labels = {name: each.labels for name, each in self._findings.items()}

    def _check(self) -> None:
        findings = self._findings.values()
        emptiest = sorted(findings, key=lambda each: -each.n_missing)
        gaps = [each.missing_problem() for each in emptiest if each.n_missing]
        if self.n_rows < (least := 1 if self._fitted else 2):
            lacking = shortlist([gap.brief for gap in gaps])
            advice = f" Use --impute, or --drop for the columns that lack most values: {lacking}."
            raise InputError(
                f"The file has {self.n_rows} complete rows of {self.dropped.n_rows:,}, "
                f"but needs at least {least}.{advice * bool(gaps)}"
            )
        problems = [problem for each in findings for problem in each.problems(self.n_rows)]
        if not self._drop_missing:
            problems += gaps
        if problems:
            raise InputError(describe(problems))

    def data(self) -> Any:
        """An Arrow table if the rows are held, and otherwise a stream that reads them again."""
        if self._held is not None:
            return pyarrow.concat_tables(self._held)
        return Stream(self._tables, self.n_rows)

    def _tables(self) -> Iterator[Any]:
        return (block.table for block in self._blocks() if len(block.table))

    def is_kept(self) -> Any:
        """For each row of the file, whether it is one of these."""
        blocks = []
        for is_filler, dropped in self._left_out:
            is_kept = dropped.is_kept
            if is_filler is not None:
                among_all = ~np.array(is_filler)
                among_all[among_all] = is_kept
                is_kept = among_all
            blocks.append(is_kept)
        return np.concatenate(blocks)

    def _blocks(self) -> Iterator[_Block]:
        file, places = self._file, [column.place for column in self.columns]
        return _map_ahead(lambda raw: self._convert(*file.parse(raw, places)), file.blocks(places))

    def _convert(self, arrays: list[Any], is_filler: Any) -> _Block:
        if is_filler is not None:
            arrays = [cells.filter(pc.invert(is_filler)) for cells in arrays]
        masks = [self._file.is_missing(cells) for cells in arrays]
        gaps = {
            repr(column.name): mask
            for column, mask in zip(self.columns, masks, strict=True)
            if self._drop_missing and column.needs_values and mask.true_count
        }
        # Rows go before their cells are typed, so that a footnote is not taken for a label.
        is_complete = pc.invert(reduce(pc.or_, gaps.values())) if gaps else None
        marks = ((name, np.from_dlpack(mask.cast("uint8")) > 0) for name, mask in gaps.items())
        dropped = Dropped.of(len(arrays[0]), marks)
        pieces, table = [], {}
        for column, cells, is_missing in zip(self.columns, arrays, masks, strict=True):
            kept = cells
            if is_missing.true_count > cells.null_count:
                kept = pc.if_else(is_missing, pyarrow.nulls(len(cells), cells.type), cells)
            if is_complete is not None:
                kept = kept.filter(is_complete)
            conversion, values = column.reading.convert(kept)
            pieces.append(Piece(cells, is_missing, conversion, values))
            if column.is_used:
                table[column.name] = values.dictionary_encode() if column.is_categorical else values
        joined = pyarrow.Table.from_arrays(list(table.values()), list(table))
        return _Block(pieces, joined, is_filler, dropped)


def _map_ahead(function: Callable[[Any], _Block], items: Iterable[Any]) -> Iterator[_Block]:
    """As ``Executor.map``, which would take in every item at once."""
    n_threads = min(pyarrow.cpu_count(), _MOST_THREADS)
    pending: deque[Future[_Block]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
