"""The forms in which engines take splits. A round is a batch of splits with disjoint test sets."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastcv.folds.cells import Cells, copy_cells, count_cells, label_type, running_total
from fastcv.folds.indices import Pair, rows_within, split_off
from fastcv.runtime.compile import Ints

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
            yield from split_off(cells, self.ranges[:, 0].tolist())
        else:
            for bounds in self.ranges.tolist():
                yield rows_within(cells, *bounds[2:]), rows_within(cells, *bounds[:2])

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_partition:
            return self.partition, (self.cells, self.n_cells, self.ranges[:, 0].copy())
        return type(self), (self.cells, self.n_cells, self.ranges)


class RowRound:
    """Leave each row out in turn."""

    __slots__ = ("n_rows", "n_splits")

    def __init__(self, n_rows: int) -> None:
        self.n_rows = self.n_splits = n_rows

    def sizes(self) -> Pair:
        """Each split's number of training rows, and of test rows."""
        return np.broadcast_to(self.n_rows - 1, self.n_rows), np.broadcast_to(1, self.n_rows)

    def pairs(self) -> Iterator[Pair]:
        """Each split's training and test rows."""
        for row in range(self.n_rows):
            train = np.arange(self.n_rows - 1)
            train[row:] += 1
            yield train, np.array([row])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.n_rows,)


class PairRound:
    """One split that cells cannot express: it repeats rows, or tests rows that it trains on."""

    __slots__ = ("test", "train")
    n_splits = 1

    def __init__(self, train: Ints, test: Ints) -> None:
        self.train = read_only(np.array(train, np.int64))
        self.test = read_only(np.array(test, np.int64))

    def sizes(self) -> Pair:
        """The split's number of training rows, and of test rows."""
        return np.array([len(self.train)]), np.array([len(self.test)])

    def pairs(self) -> Iterator[Pair]:
        """The split's training and test rows."""
        yield self.train.copy(), self.test.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.train, self.test)


Round: TypeAlias = CellRound | RowRound | PairRound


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
