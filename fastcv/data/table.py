"""Rows held in this process: what every source of data is made of."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastcv.data.tiles import N_COLUMNS, Located, describe, is_readable
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.threads import checkpoint

Result = TypeVar("Result")
RowIndex = slice | Ints

NO_PICKS = np.empty(0, np.int64)
NO_WEIGHTS = np.empty(0)
_LONG_BUFFER = 8192  # Shorter ones are quicker joined than read one by one.
_MAX_VIEWS = 32  # More scattered columns than this are quicker copied than read one by one.


class Panel(Protocol):
    """Adjacent columns: a 2-D array, or anything that makes one for some rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: RowIndex, /) -> NDArray[Any]: ...


class Computed:
    """A panel whose rows are a function of the same rows of something else."""

    def __init__(
        self, base: Any, n_columns: int, function: Callable[[Any], NDArray[Any]] = np.asarray
    ) -> None:
        self.base, self.function = base, function
        self.shape = (base.shape[0], n_columns)

    def __getitem__(self, rows: RowIndex, /) -> NDArray[Any]:
        return self.function(self.base[rows])


def as_panel(array: NDArray[Any]) -> Panel:
    """A 2-D numeric array as a panel. Types that kernels cannot read are cast piece by piece."""
    if is_readable(array.dtype):
        return array
    return Computed(array, array.shape[1], lambda rows: rows.astype(np.float64))


class Piece:
    """Consecutive rows of a table. ``rows`` is their layout, picks, first row and count."""

    __slots__ = ("_arrays", "rows")

    def __init__(self, rows: Located, arrays: Any) -> None:
        self.rows, self._arrays = rows, arrays  # The layout points into the arrays.


class Table:
    """Features, targets and weights for the same rows. Nothing is copied until it is read.

    ``offset`` is the position of the first row in the source that the table is a chunk of.
    ``picks``, if given, says which rows of the panels the table holds, in order.
    ``shared``, if set, is the `SharedPasses` that summarise it with others, and its number there.
    """

    __slots__ = ("_layout", "features", "n_features", "n_rows", "n_targets", "offset", "picks",
                 "shared", "targets", "weights")  # fmt: skip

    def __init__(
        self,
        features: Sequence[Panel],
        targets: Panel,
        weights: NDArray[Any] | None = None,
        offset: int = 0,
        picks: Ints | None = None,
    ) -> None:
        self.features, self.targets, self.weights = features, targets, weights
        self.offset, self.picks = offset, picks
        n_rows, self.n_targets = targets.shape
        self.n_rows = n_rows if picks is None else len(picks)
        self.n_features = 0
        for panel in features:
            self.n_features += panel.shape[1]
        self._layout: Ints | None = None
        self.shared: tuple[Any, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A layout holds addresses, which mean nothing in a copy.
        return Table, (self.features, self.targets, self.weights, self.offset, self.picks)

    def piece(self, start: int, stop: int) -> Piece:
        """Rows ``start`` to ``stop``, read in place where the panels are arrays."""
        if self._layout is None:
            panels: list[Any] = [*self.features, self.targets]
            for panel in panels:
                if type(panel) is not np.ndarray:
                    rows = self.rows(start, stop)
                    arrays = [panel[rows] for panel in panels]
                    return Piece((describe(arrays), NO_PICKS, 0, stop - start), arrays)
            self._layout = describe(panels)
        picks = NO_PICKS if self.picks is None else self.picks
        return Piece((self._layout, picks, start, stop - start), self)

    @property
    def is_in_place(self) -> bool:
        """Whether a piece costs nothing, however many rows it spans."""
        return all(type(panel) is np.ndarray for panel in (*self.features, self.targets))

    def rows(self, start: int, stop: int) -> RowIndex:
        """The rows of the panels that a range of the table's stands for."""
        return slice(start, stop) if self.picks is None else self.picks[start:stop]

    def read_features(self, start: int, stop: int) -> Floats:
        """A float64 copy of some rows of X."""
        rows = self.rows(start, stop)
        parts = [np.empty((stop - start, 0)), *(panel[rows] for panel in self.features)]
        return np.concatenate(parts, axis=1, dtype=np.float64, casting="unsafe")

    def read_targets(self, start: int, stop: int) -> Floats:
        """Some rows of y, as a row-major float64 matrix."""
        return np.ascontiguousarray(self.targets[self.rows(start, stop)], np.float64)

    def read_weights(self, start: int, stop: int, unit: float = 1.0) -> Floats:
        """Some rows' weights over ``unit``; empty if the table has none."""
        if self.weights is None:
            return NO_WEIGHTS
        weights = np.ascontiguousarray(self.weights[self.rows(start, stop)], np.float64)
        return weights if unit == 1.0 else weights / unit

    def spans(
        self, rows: tuple[int, int] | None = None, step: int = 0
    ) -> Iterator[tuple[int, int]]:
        """Cover ``rows``, or all, with ranges of at most ``step`` rows, or a million values.

        Where columns lie in several long buffers, no range crosses from one to the next.
        """
        start, stop = rows or (0, self.n_rows)
        step = step or max(1, (1 << 20) // (1 + self.n_features + self.n_targets))
        seams = (
            getattr(self.features[0], "starts", ()) if self.features and self.picks is None else ()
        )
        while start < stop:
            end = min(start + step, stop)
            if seams and self.n_rows >= _LONG_BUFFER * len(seams):
                end = min(end, seams[bisect_right(seams, start)])
            yield start, end
            start = end
            checkpoint()

    def take(self, rows: Ints, offset: int = 0) -> "Table":
        """A view of the given rows, in that order."""
        picks = np.ascontiguousarray(rows, np.int64) if self.picks is None else self.picks[rows]
        return Table(self.features, self.targets, self.weights, offset, picks)

    def select(self, columns: Sequence[int]) -> "Table":
        """A view of the given features, which are in increasing order."""
        wanted, features, first = np.asarray(columns, np.int64), [], 0
        assert (wanted[:-1] < wanted[1:]).all()
        for panel in self.features:
            stop = first + panel.shape[1]
            features += _columns_of(
                panel, wanted[slice(*wanted.searchsorted([first, stop]))] - first
            )
            first = stop
        return Table(features, self.targets, self.weights, self.offset, self.picks)

    def without_targets(self) -> "Table":
        no_targets = np.empty((self.targets.shape[0], 0))
        table = Table(self.features, no_targets, self.weights, self.offset, self.picks)
        if self._layout is not None:  # Finding the arrays' addresses again is slow.
            table._layout = self._layout.copy()
            table._layout[-1, N_COLUMNS] = 0
        return table

    def reduce(
        self,
        work: Callable[["Table", Any], Result],
        merge: Callable[[Result, Result], Result],
        cells: Any = None,
    ) -> Result:
        """A table is a source with one chunk."""
        return work(self, cells)

    def sample(self) -> "Table":
        return self

    def gather(self, rows: Ints) -> "Table":
        return self.take(rows)

    def where(self, cells: Any, wanted: Any) -> "Table":
        return self.take(np.flatnonzero(wanted[cells[0 : self.n_rows]]))


def _columns_of(panel: Panel, columns: Ints) -> list[Panel]:
    if len(columns) in (0, panel.shape[1]):
        return [panel] if len(columns) else []
    runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
    if isinstance(panel, np.ndarray) and len(runs) <= _MAX_VIEWS:
        return [panel[:, run[0] : run[-1] + 1] for run in runs]
    if hasattr(panel, "select"):
        return [panel.select(columns)]
    return [Computed(panel, len(columns), lambda rows: rows[:, columns])]
