"""Read rows as a level and a few dense values, so that the level's dummies are never made."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcv.data.arrays import Dummies
from fastcv.data.compressed import compress
from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.runtime.compile import Floats, Ints

_CACHED_VALUES = 1 << 16  # So many stay in the second-level cache.


class LevelRows(NamedTuple):
    """Rows of ``[weight, dense features, y]``, measured from the origin, and their levels."""

    values: Floats
    levels: Ints


class LevelReader(NamedTuple):
    """Which features are one column's ``dummies``, and the ``origin`` of the ``dense`` others."""

    dummies: range
    dense: tuple[int, ...]
    origin: Origin

    @property
    def n_levels(self) -> int:
        return len(self.dummies)

    def read(
        self, table: Table, rows: tuple[int, int] | None = None, n_values: int = _CACHED_VALUES
    ) -> Iterator[tuple[tuple[int, int], LevelRows]]:
        """Cover some consecutive ``rows`` of a table, or all, with spans of about ``n_values``."""
        origin, dense = self.origin, table.select(self.dense)
        for span in dense.spans(rows, max(512, n_values // origin.width)):
            values = read_shifted(dense, origin.shift, span)
            if table.weights is not None:
                values[:, 0] = table.read_weights(*span, origin.weight_unit)
            yield span, LevelRows(values, self.levels_of(table, span))

    def levels_of(self, table: Table, span: tuple[int, int] | None = None) -> Ints:
        """The level of each of a span of rows, or of all."""
        span, first = span or (0, table.n_rows), 0
        for panel in table.features:
            if isinstance(panel, Dummies) and range(first, first + panel.shape[1]) == self.dummies:
                return np.ascontiguousarray(panel.codes[table.rows(*span)], np.int32)
            first += panel.shape[1]
        # Rows that were gathered from a stream are one matrix.
        marks = compress(table, span)[:, self.dummies.start : self.dummies.stop]
        return np.asarray(marks @ np.arange(self.n_levels), np.int32)
