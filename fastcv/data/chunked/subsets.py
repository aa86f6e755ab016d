"""Subsets of chunked rows that keep their order, and what each chunk needs to find its own."""

from typing import Any, NamedTuple

import numpy as np

from fastcv.folds.cells import map_blocks
from fastcv.runtime.compile import Ints


def shipped(cells: Any) -> Any:
    """The part of ``cells`` that goes to every chunk: all of a lazy one, and none of an array."""
    return None if isinstance(cells, np.ndarray) else cells


def cut(cells: Any, start: int, stop: int) -> Any:
    """The part of ``cells`` that goes to one chunk."""
    if cells is None:
        return None
    return cells[start:stop] if isinstance(cells, np.ndarray) else slice(start, stop)


def window(lazy: Any, part: Any) -> Any:
    """A chunk's cells, from what `shipped` and `cut` gave."""
    return part if lazy is None else lazy[part]


class Picker(NamedTuple):
    """The side of a subset that travels. Without ``wanted``, a chunk is sent its rows' numbers."""

    cells: Any = None
    wanted: Any = None

    def picks(self, part: Any) -> Ints:
        return (
            part if self.wanted is None else np.flatnonzero(self.wanted[window(self.cells, part)])
        )


class Listed:
    """The given rows, which never decrease."""

    picker = Picker()

    def __init__(self, rows: Ints) -> None:
        self._rows, self.n_rows = rows, len(rows)

    def narrow(self, start: int, stop: int) -> tuple[int, int, Any]:
        """Where rows ``start`` to ``stop`` lie in the subset, and the picker's part for them."""
        first, last = self._rows.searchsorted([start, stop]).tolist()
        return first, last, self._rows[first:last] - start


class Matching:
    """The rows whose cell is wanted. Nothing is held per row."""

    def __init__(self, cells: Any, wanted: Any, n_before: int) -> None:
        self._cells, self._wanted, self._places = cells, wanted, {0: 0}
        self.picker, self.n_rows = Picker(shipped(cells), wanted), self._count(0, n_before)

    def narrow(self, start: int, stop: int) -> tuple[int, int, Any]:
        """As `Listed.narrow`. Chunks come in order, so the place of ``start`` is known."""
        if stop not in self._places:
            self._places[stop] = self._places[start] + self._count(start, stop)
        return self._places[start], self._places[stop], cut(self._cells, start, stop)

    def _count(self, start: int, stop: int) -> int:
        def count(rows: slice) -> int:
            cells = self._cells[start + rows.start : start + rows.stop]
            return int(np.count_nonzero(self._wanted.take(cells)))

        return sum(map_blocks(count, stop - start))
