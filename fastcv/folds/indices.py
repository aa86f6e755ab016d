"""Turn cells into the index arrays that outside estimators take."""

from collections.abc import Iterator
from typing import Annotated, TypeAlias

import numpy as np

from fastcv.folds.cells import BLOCK_ROWS, map_blocks, running_total
from fastcv.runtime.compile import Bools, Ints, OutIndices, kernel, reads

Pair: TypeAlias = tuple[Ints, Ints]
_Mask: TypeAlias = Annotated[Bools, reads(np.bool_)]


def split_off(cells: Ints, tested: list[int]) -> Iterator[Pair]:
    """For each tested cell, the rows outside it and the rows in it, both in order."""
    is_test = np.empty(len(cells), np.bool_)
    for cell in tested:
        yield _separate_rows(np.equal(cells, cell, out=is_test))


def _separate_rows(is_test: Bools) -> Pair:
    n_rows = len(is_test)
    if n_rows <= BLOCK_ROWS:
        n_test = np.count_nonzero(is_test)
        train, test = np.empty(n_rows - n_test, np.int64), np.empty(n_test, np.int64)
        _separate(is_test, 0, train, test)
        return train, test

    counts = [
        np.count_nonzero(is_test[at : at + BLOCK_ROWS]) for at in range(0, n_rows, BLOCK_ROWS)
    ]
    tests_before = running_total(np.array(counts)).tolist()
    train, test = np.empty(n_rows - sum(counts), np.int64), np.empty(sum(counts), np.int64)

    def separate(rows: slice) -> None:
        block = rows.start // BLOCK_ROWS
        first, last = tests_before[block : block + 2]
        block_train = train[rows.start - first : rows.stop - last]
        _separate(is_test[rows], rows.start, block_train, test[first:last])

    map_blocks(separate, n_rows)
    return train, test


def rows_within(cells: Ints, *bounds: int) -> Ints:
    """The rows whose cell lies in any of the ranges ``start, stop, start, stop, ...``."""
    inside = np.zeros(len(cells), np.bool_)
    for start, stop in zip(bounds[::2], bounds[1::2], strict=True):
        if start < stop:
            inside |= (cells >= start) & (cells < stop)
    return inside.nonzero()[0]


@kernel
def _separate(is_test: _Mask, first_row: int, train: OutIndices, test: OutIndices) -> None:
    # Each row is written to both sides and kept on one, since a branch would be mispredicted.
    row = n_test = np.uint64(0)
    while True:
        safe_steps = min(len(train) - np.int64(row - n_test), len(test) - np.int64(n_test))
        if safe_steps == 0:
            break
        for _ in range(safe_steps):
            train[row - n_test] = test[n_test] = first_row + np.int64(row)
            n_test += np.uint64(is_test[row])
            row += np.uint64(1)
    rest = (
        test[np.int64(n_test) :]
        if np.int64(n_test) < len(test)
        else train[np.int64(row - n_test) :]
    )
    for at in range(len(rest)):
        rest[at] = first_row + np.int64(row) + at
