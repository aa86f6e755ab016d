"""The one interface through which engines reach rows, wherever those are."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from fastcv.data.table import Table
from fastcv.runtime.compile import Ints

Result = TypeVar("Result")


class Source(Protocol):
    """Rows as a sequence of chunks, each a ``Table`` that knows its ``offset``."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    @property
    def n_targets(self) -> int: ...

    def reduce(
        self,
        work: Callable[[Table, Any], Result],
        merge: Callable[[Result, Result], Result],
        cells: Any = None,
    ) -> Result:
        """One pass: ``work(chunk, its part of cells)`` for each chunk, merged in a fixed order.

        ``cells`` is None or gives a label per row when sliced. ``merge(left, right)`` may return
        ``left``, changed in place. Both functions can be pickled.
        """

    def sample(self) -> Table:
        """Rows in this process from which to judge what is typical; some have positive weight."""

    def gather(self, rows: Ints) -> Table:
        """The given rows, in that order, in this process."""

    def take(self, rows: Ints) -> "Source":
        """A source of the given rows, which may repeat."""

    def where(self, cells: Any, wanted: Any) -> "Source":
        """A source of the rows whose cell is true in the boolean array ``wanted``."""

    def select(self, columns: Sequence[int]) -> "Source":
        """A source of the given features, which are in increasing order."""
