"""A source whose features are computed from another's, wherever its rows are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastcv.data.source import Result, Source
from fastcv.data.table import Table
from fastcv.runtime.compile import Ints

Convert = Callable[[Table], Table]


def derive(source: Source, convert: Convert, n_features: int) -> Source:
    """``convert`` keeps the rows of each chunk, and gives it ``n_features`` new features."""
    return convert(source) if isinstance(source, Table) else _Derived(source, convert, n_features)


@dataclass(frozen=True)
class _Derived:
    base: Source
    convert: Convert
    n_features: int

    @property
    def n_rows(self) -> int:
        return self.base.n_rows

    @property
    def n_targets(self) -> int:
        return self.base.n_targets

    def reduce(
        self,
        work: Callable[[Table, Any], Result],
        merge: Callable[[Result, Result], Result],
        cells: Any = None,
    ) -> Result:
        return self.base.reduce(partial(_work_on, self.convert, work), merge, cells)

    def sample(self) -> Table:
        return self.convert(self.base.sample())

    def gather(self, rows: Ints) -> Table:
        return self.convert(self.base.gather(rows))

    def take(self, rows: Ints) -> Source:
        return replace(self, base=self.base.take(rows))

    def where(self, cells: Any, wanted: Any) -> Source:
        return replace(self, base=self.base.where(cells, wanted))

    def select(self, columns: Sequence[int]) -> Source:
        return _Derived(self, partial(Table.select, columns=columns), len(columns))


def _work_on(
    convert: Convert, work: Callable[[Table, Any], Result], table: Table, cells: Any
) -> Result:
    return work(convert(table), cells)
