"""A few of a round's splits, as a round of their own with few cells."""

from typing import Any

import numpy as np

from fastcv.folds.rounds import CellRound, RowRound
from fastcv.runtime.compile import Ints


class _CoarseCells:
    """Cells merged into the runs between some ``edges``. Cell -1 joins the first."""

    def __init__(self, cells: Any, edges: Ints) -> None:
        self._cells, self._edges = cells, edges

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, rows: slice, /) -> Ints:
        runs: Ints = self._edges.searchsorted(self._cells[rows], "right")
        return runs.astype(np.int32)


def coarsened(splits: CellRound, chosen: Ints) -> CellRound:
    """Some of the splits, in no more cells than they need."""
    if type(splits) is RowRound:
        ranges = chosen[:, None] + np.array([0, 1, 0, 0, 1, 0])  # Its own table has every row.
        ranges[:, 2], ranges[:, 5] = 0, splits.n_cells
    else:
        ranges = splits.ranges[chosen]
    edges = np.unique(ranges)
    cells: Any = _CoarseCells(splits.cells, edges)
    if isinstance(splits.cells, np.ndarray):  # A stream sends each chunk its part of an array.
        cells = cells[0 : len(cells)]
    return CellRound(cells, len(edges) + 1, edges.searchsorted(ranges, "right"))
