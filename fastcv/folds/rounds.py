"""The forms in which engines take splits. A round is a batch of splits with disjoint test sets."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcv.folds.cells import Cells, copy_cells, count_cells, label_type, look_up, running_total
from fastcv.folds.indices import Pair, rows_within, split_off
from fastcv.runtime.compile import Ints

UNUSED, TRAIN, TEST = range(3)
_CACHED_CELLS = 256


class CellRound:
    """Splits that are unions of cells.

    Attributes
    ----------
    cells : Cells
        ``cells[start:stop]`` gives those rows' cells, -1 for a row that no split uses.
    n_cells, n_splits : int
    ranges : ndarray of shape (n_splits, 6)
        A split tests cells ``r0:r1``, and trains on cells ``r2:r3`` and ``r4:r5``.
    """

    __slots__ = ("_is_partition", "_split_of_cell", "cells", "n_cells", "n_splits", "ranges")

    def __init__(self, cells: Cells, n_cells: int, ranges: Ints) -> None:
        if isinstance(cells, np.ndarray):
            cells.setflags(write=False)
        ranges.setflags(write=False)
        self.cells = cells
        self.n_cells = n_cells
        self.ranges = ranges
        self.n_splits = len(ranges)
        self._is_partition: bool | None = None
        self._split_of_cell: Ints | None = None

    @classmethod
    def partition(
        cls, cells: Cells, n_cells: int, tested: Sequence[int] | Ints | None = None
    ) -> "CellRound":
        """Test each cell in ``tested`` (by default all) in turn, training on all the others."""
        if n_cells <= _CACHED_CELLS:
            tables = _cached_tables(n_cells, None if tested is None else tuple(tested))
        else:
            tables = _partition_tables(n_cells, tested)
        made = cls(cells, n_cells, tables[0])
        made._is_partition, made._split_of_cell = True, tables[1]
        return made

    @property
    def is_partition(self) -> bool:
        """Whether every split tests one cell and trains on all the other rows."""
        if self._is_partition is None:
            widths = self.ranges[:, 1::2] - self.ranges[:, ::2]
            self._is_partition = bool(
                (widths[:, 0] == 1).all()
                and (widths.sum(axis=1) == self.n_cells).all()
                and self.cell_sizes().sum() == len(self.cells)
            )
        return self._is_partition

    @property
    def split_of_cell(self) -> Ints:
        """The split that tests each cell, or -1."""
        if self._split_of_cell is None:
            steps = np.zeros(self.n_cells + 1, np.int32)
            numbers = np.arange(1, self.n_splits + 1, dtype=np.int32)
            steps[self.ranges[:, 0]] += numbers
            steps[self.ranges[:, 1]] -= numbers
            self._split_of_cell = read_only(steps[:-1].cumsum(dtype=np.int32) - 1)
        return self._split_of_cell

    def split_of_row(self) -> Ints:
        """The split that tests each row, or -1."""
        return look_up(np.append(self.split_of_cell, np.int32(-1)), self.cells)

    @property
    def tested_cells(self) -> Ints:
        """The first cell that each split tests."""
        return self.ranges[:, 0]

    def cell_sizes(self) -> Ints:
        """The number of rows in each cell."""
        known: Ints | None = getattr(self.cells, "sizes", None)
        return count_cells(self.cells, self.n_cells) if known is None else known

    def sizes(self) -> Pair:
        """Each split's number of training rows, and of test rows."""
        ends = running_total(self.cell_sizes())[self.ranges]
        return ends[:, 3] - ends[:, 2] + ends[:, 5] - ends[:, 4], ends[:, 1] - ends[:, 0]

    def pairs(self) -> Iterator[Pair]:
        """Each split's training and test rows."""
        cells, narrow = self.cells, label_type(self.n_cells)
        if not (isinstance(cells, np.ndarray) and cells.dtype == narrow):
            cells = copy_cells(cells, np.empty(len(cells), narrow))
        if self.is_partition:
            yield from split_off(cells, self.tested_cells.tolist())
        else:
            for bounds in self.ranges.tolist():
                yield rows_within(cells, *bounds[2:]), rows_within(cells, *bounds[:2])

    def roles(self, splits: Ints, rows: Ints) -> Ints:
        """What each of some splits does with each of some rows: `UNUSED`, `TRAIN` or `TEST`."""
        return self._roles(
            splits, np.concatenate([self.cells[at : at + 1] for at in rows.tolist()])
        )

    def _roles(self, splits: Ints, cells: Ints) -> Ints:
        ranges = self.ranges[splits][:, :, None]
        inside = (ranges[:, ::2] <= cells) & (cells < ranges[:, 1::2])
        return np.where(inside[:, 0], TEST, TRAIN * inside[:, 1:].any(axis=1))

    def sides(self, source: Any) -> Iterator[tuple[Any, Any]]:
        """Each split's training and test rows of a ``Source``, with no row numbers held."""
        cells = np.append(np.arange(self.n_cells), -1)
        for split in range(self.n_splits):
            (roles,) = self._roles(np.array([split]), cells)
            yield source.where(self.cells, roles == TRAIN), source.where(self.cells, roles == TEST)

    def test_rows(self, source: Any) -> tuple[Any, Any, Any]:
        """A source that holds all test rows, their cells, and each cell's split, or -1."""
        return source, self.cells, np.append(self.split_of_cell, np.int32(-1))


class _RowNumbers:
    """Each row is a cell of its own."""

    __slots__ = ("_n_rows",)

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: slice, /) -> Ints:
        return np.arange(*rows.indices(self._n_rows))


class RowRound(CellRound):
    """Leave each row out in turn. It holds nothing per row."""

    __slots__ = ()

    def __init__(self, n_rows: int) -> None:
        self.cells, self.n_cells, self.n_splits = _RowNumbers(n_rows), n_rows, n_rows
        self._is_partition, self._split_of_cell = True, None

    @property
    def ranges(self) -> Ints:  # type: ignore[override]
        return _partition_tables(self.n_cells, None)[0]

    @property
    def tested_cells(self) -> Ints:
        return np.arange(self.n_cells)

    def cell_sizes(self) -> Ints:
        return np.broadcast_to(1, self.n_cells)

    def _roles(self, splits: Ints, cells: Ints) -> Ints:
        return np.where(splits[:, None] == cells, TEST, TRAIN)

    def sizes(self) -> Pair:
        return np.broadcast_to(self.n_cells - 1, self.n_cells), self.cell_sizes()


class PairRound:
    """One split that cells cannot express: it repeats rows, or tests rows that it trains on."""

    __slots__ = ("test", "train")
    n_splits, is_partition = 1, False

    def __init__(self, train: Ints, test: Ints) -> None:
        self.train = read_only(np.array(train, np.int64))
        self.test = read_only(np.array(test, np.int64))

    def sizes(self) -> Pair:
        """The split's number of training rows, and of test rows."""
        return np.array([len(self.train)]), np.array([len(self.test)])

    def pairs(self) -> Iterator[Pair]:
        """The split's training and test rows."""
        yield self.train.copy(), self.test.copy()

    def roles(self, splits: Ints, rows: Ints) -> Ints:
        """As for a `CellRound`. A row on both sides counts as training."""
        return np.where(np.isin(rows, self.train), TRAIN, TEST * np.isin(rows, self.test))[None]

    def sides(self, source: Any) -> Iterator[tuple[Any, Any]]:
        yield source.take(self.train), source.take(self.test)

    def test_rows(self, source: Any) -> tuple[Any, Any, Any]:
        """The test rows alone, which need no cells."""
        return source.take(self.test), None, None


Round: TypeAlias = CellRound | PairRound


def read_only(array: Ints) -> Ints:
    """``array``, which from now on refuses writes."""
    array.setflags(write=False)
    return array


def _partition_tables(n_cells: int, tested: Sequence[int] | Ints | None) -> tuple[Ints, Ints]:
    cells = np.arange(n_cells) if tested is None else np.asarray(tested, np.int64)
    ranges = np.zeros((len(cells), 6), np.int64)
    ranges[:, 0] = ranges[:, 3] = cells
    ranges[:, 1] = ranges[:, 4] = cells + 1
    ranges[:, 5] = n_cells
    split_of_cell = np.full(n_cells, -1, np.int32)
    split_of_cell[cells] = np.arange(len(cells))
    return ranges, read_only(split_of_cell)


_cached_tables = functools.lru_cache(maxsize=128)(_partition_tables)
