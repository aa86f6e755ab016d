"""A cell label for each row, held in an array or made block by block."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from fastcv.errors import InputError
from fastcv.runtime.compile import Indices, Ints, Labels, OutIndices, OutLabels, kernel
from fastcv.runtime.threads import parallel_map

Result = TypeVar("Result")

# Enough work to repay a hand-off to a thread, and little enough to stay in cache.
BLOCK_ROWS = 1 << 18


class Cells(Protocol):
    """Each row's cell, or -1 for a row that no split uses. Slices may be taken from any thread."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Ints: ...


class RunCells:
    """Cells that are runs of rows: rows ``bounds[i]:bounds[i + 1]`` lie in ``labels[i]``."""

    __slots__ = ("_bounds", "_labels")

    def __init__(self, bounds: Ints, labels: Ints) -> None:
        self._bounds = bounds
        self._labels = labels.astype(np.int32)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, rows: slice, /) -> Ints:
        start, stop = slice_bounds(rows, len(self))
        cells = np.empty(stop - start, np.int32)
        first_run = int(self._bounds.searchsorted(start, "right")) - 1
        fill_runs(self._bounds[first_run:], self._labels[first_run:], start, cells)
        return cells


class MergedCells:
    """Cells that are unions of finer ``parts``, which other rounds share: ``table[parts]``."""

    __slots__ = ("part_sizes", "parts", "table")

    def __init__(self, parts: Ints, part_sizes: Ints, table: Ints) -> None:
        self.parts, self.part_sizes, self.table = parts, part_sizes, table

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.table + 1, self.part_sizes)[1:].astype(np.int64)

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, rows: slice, /) -> Ints:
        return look_up(self.table.astype(np.int32), self.parts[rows])


def slice_bounds(rows: slice, n_rows: int) -> tuple[int, int]:
    """The first row of a slice, and the row after its last."""
    start, stop, step = rows.indices(n_rows)
    if step != 1:
        raise InputError(f"Cells are read in consecutive rows, but the slice has step {step}.")
    return start, max(start, stop)


def label_type(n_labels: int) -> Any:
    """The smallest signed integer type that holds ``range(n_labels)``."""
    return np.min_scalar_type(-max(n_labels, 1))


def map_blocks(
    work: Callable[[slice], Result], n_rows: int, size: int = BLOCK_ROWS
) -> list[Result]:
    """Apply ``work`` to each block of rows, in parallel."""
    if n_rows <= size:
        return [work(slice(0, n_rows))]
    return parallel_map(work, [slice(at, min(at + size, n_rows)) for at in range(0, n_rows, size)])


def copy_cells(cells: Cells, out: Ints) -> Ints:
    """Fill ``out`` with all the rows' cells, and return it."""

    def copy(rows: slice) -> None:
        out[rows] = cells[rows]

    map_blocks(copy, len(cells))
    return out


def look_up(table: Ints, codes: Cells, out: Ints | None = None) -> Ints:
    """``table[codes]``, where -1 is the table's last entry, without NumPy's 64-bit copy."""
    found = np.empty(len(codes), table.dtype) if out is None else out
    wide_table = table.astype(np.int32, copy=False)

    def look_up_block(rows: slice) -> None:
        block = np.empty(rows.stop - rows.start, np.int32)
        _look_up(wide_table, codes[rows].astype(np.int32, copy=False), block)
        found[rows] = block

    map_blocks(look_up_block, len(codes))
    return found


def count_cells(cells: Cells, n_cells: int) -> Ints:
    """The number of rows in each cell."""
    counts = np.zeros(n_cells + 1, np.int64)  # The last takes the rows in cell -1.
    for start in range(0, len(cells), BLOCK_ROWS):
        count_labels(cells[start : start + BLOCK_ROWS].astype(np.int32, copy=False), counts)
    return counts[:-1]


def running_total(sizes: Ints) -> Ints:
    """Where each of consecutive runs starts, and where the last one ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=bounds[1:])
    return bounds


def even_sizes(n_rows: int, n_cells: int) -> Ints:
    """Sizes within one row of each other, the larger first."""
    sizes = np.full(n_cells, n_rows // n_cells, np.int64)
    sizes[: n_rows % n_cells] += 1
    return sizes


@kernel
def count_labels(labels: Labels, counts: OutIndices) -> None:
    """Add each label's number of rows to ``counts``."""
    for row in range(len(labels)):
        counts[labels[row]] += 1


@kernel
def fill_runs(bounds: Indices, labels: Labels, first_row: int, out: OutLabels) -> None:
    """Write ``labels[i]`` for rows ``bounds[i]:bounds[i + 1]``; ``out`` starts at ``first_row``."""
    for run in range(len(labels)):
        if bounds[run] >= first_row + len(out):
            break
        part, label = (
            out[max(bounds[run] - first_row, 0) : bounds[run + 1] - first_row],
            labels[run],
        )
        for row in range(len(part)):
            part[row] = label


@kernel
def _look_up(table: Labels, codes: Labels, out: OutLabels) -> None:
    for row in range(len(codes)):
        out[row] = table[codes[row]]
