"""Summarise several sets of one table's rows, each by its own cells, in few passes.

The training sets of nested cross-validation overlap, but each has folds of its own. Rows that have
the same cell in every set form a *part*. One pass summarises the parts, and a set's cell is a union
of them. Each further set multiplies the number of parts, so a pass serves as many as keep it small.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.table import Table
from fastcv.folds import CellRound, Round
from fastcv.folds.factorize import drop_unused
from fastcv.runtime.compile import Ints
from fastcv.summaries.merge import merge_unions
from fastcv.summaries.summary import Summaries

_MOST_CELLS, _MOST_PARTS, _MOST_VALUES = 32, 256, 1 << 23
_ROWS_PER_TERM = 3  # In the average part, so that the sums are far smaller than the rows.
_OUTSIDE, _FIRST_CELL = 0, 2  # A row's label in a set. Cell -1 lies between them.


class _Set(NamedTuple):
    """``rows`` is None for all, and ``cells`` is None for one cell."""

    rows: Ints | None
    cells: Any
    n_cells: int

    def labels(self, n_rows: int) -> Ints:
        labels = np.full(n_rows, _OUTSIDE, np.int8)
        own = 0 if self.cells is None else self.cells[:].astype(np.int8)
        labels[slice(None) if self.rows is None else self.rows] = own + _FIRST_CELL
        return labels


class SharedPasses:
    """The sets are added first, and then summarised in that order."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._sets: list[_Set] = []
        self._latest: dict[Any, tuple[Summaries, dict[int, Ints]]] = {}

    def add(self, table: Table, rows: Ints | None, splits: Round) -> None:
        """``table`` holds the given ``rows``, which do not repeat, and has these ``splits``."""
        table.shared = self, len(self._sets)
        if type(splits) is CellRound and splits.n_cells <= _MOST_CELLS:
            self._sets.append(_Set(rows, splits.cells, splits.n_cells))
        else:
            self._sets.append(_Set(rows, None, 1))

    def summaries(
        self,
        number: int,
        cells: Any,
        n_cells: int,
        features: tuple[int, ...] | None,
        summarise: Callable[[Table, Ints, int], Summaries],
    ) -> Summaries | None:
        """One set's, or None if it is better off with a pass of its own."""
        if cells is not None and cells is not self._sets[number].cells:
            return None
        if features not in self._latest or number not in self._latest[features][1]:
            table = self.table if features is None else self.table.select(features)
            n_terms = 1 + table.n_features
            most = min(table.n_rows // _ROWS_PER_TERM, _MOST_VALUES // (n_terms + table.n_targets))
            parts, labels = self._find_parts(number, min(_MOST_PARTS, most // n_terms))
            if len(labels) < 2:
                return None
            self._latest[features] = summarise(table, parts, len(labels[number])), labels
        sums, labels = self._latest[features]
        is_in_cell = (labels[number] - _FIRST_CELL) % n_cells == np.arange(n_cells)[:, None]
        return merge_unions(sums, is_in_cell & (labels[number] != _OUTSIDE))

    def _find_parts(self, first: int, most: int) -> tuple[Ints, dict[int, Ints]]:
        """Each row's part, and each part's label in the sets from ``first`` on that fit."""
        n_rows, n_parts = self.table.n_rows, 1
        parts: Ints = np.zeros(n_rows, np.int32)
        labels: dict[int, Ints] = {}
        for number, own in enumerate(self._sets[first:], first):
            n_labels = _FIRST_CELL + own.n_cells
            finer, used = drop_unused(parts * n_labels + own.labels(n_rows), n_parts * n_labels)
            if len(used) > most:
                break
            parts, n_parts = finer, len(used)
            labels = {each: coarser[used // n_labels] for each, coarser in labels.items()}
            labels[number] = used % n_labels
        return parts, labels
