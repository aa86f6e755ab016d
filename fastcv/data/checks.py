"""Say what is wrong with values, and where. Only a failed computation pays for the search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.column_error import ColumnError
from fastcv.data.compressed import compress, is_mostly_empty
from fastcv.data.schema import ColumnNames
from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.errors import InputError

LARGEST_VALUE = 1e140


class BadCells(NamedTuple):
    """How many of a column's values are not finite, with the first. If none, its largest value."""

    n_bad: int
    row: int
    value: float

    def merge(self, later: "BadCells") -> "BadCells":
        if self.n_bad or later.n_bad:
            return (self if self.n_bad else later)._replace(n_bad=self.n_bad + later.n_bad)
        return max(self, later, key=lambda cells: abs(cells.value))

    def describe(self, subject: str, column: str | None = None) -> str:
        value = "NaN" if np.isnan(self.value) else f"{self.value:g}"
        place = f"{subject} has {value} in row {self.row}"
        if column is not None:
            place += f", column {column}"
        others = f", the first of {self.n_bad:,} missing or infinite values"
        if not self.n_bad:
            return f"{place}. Squares of values past {LARGEST_VALUE:g} overflow"
        return place + others * (self.n_bad > 1)

    @property
    def cause(self) -> str:
        """The kind of problem, for a `ColumnError`."""
        if not self.n_bad:
            return "large"
        return "missing" if np.isnan(self.value) else "infinite"


def refuse_bad_values(source: Source, name_of: Callable[[int], str]) -> None:
    """Raise if values are missing, infinite, or too large to square, naming each such column."""
    names = name_of if isinstance(name_of, ColumnNames) else ColumnNames()
    problems = []
    for column, cells in sorted(source.reduce(find_bad_cells, _merge_columns).items()):
        if (target := column - source.n_features) < 0:
            problem = cells.describe("X", name_of(column))
        else:
            problem = cells.describe("y", names.target(target, source.n_targets))
        problems.append((problem, cells.cause))
    if problems:
        raise ColumnError.of(problems)


def find_bad_cells(table: Table, _: Any = None) -> dict[int, BadCells]:
    """The bad cells of each column that has any. The targets follow the features."""
    if not is_mostly_empty(table):
        return _scan(table)
    rows = compress(table)  # Only the columns that hold a bad value are made dense.
    suspects = np.unique(rows.indices[~(np.abs(rows.data) <= LARGEST_VALUE)]).tolist()
    places = [*suspects, *range(table.n_features, table.n_features + table.n_targets)]
    return {places[column]: cells for column, cells in _scan(table.select(suspects)).items()}


def _scan(table: Table) -> dict[int, BadCells]:
    found: dict[int, BadCells] = {}
    for start, stop in table.spans():
        parts = table.read_features(start, stop), table.read_targets(start, stop)
        if all(
            -LARGEST_VALUE <= own.min(initial=0) <= own.max(initial=0) <= LARGEST_VALUE
            for own in parts
        ):
            continue
        values = np.hstack(parts)
        for column in np.flatnonzero(~(np.abs(values).max(axis=0) <= LARGEST_VALUE)).tolist():
            own = values[:, column]
            is_bad = ~np.isfinite(own)
            row = int(is_bad.argmax() if is_bad.any() else np.abs(own).argmax())
            cells = BadCells(int(is_bad.sum()), table.offset + start + row, float(own[row]))
            _merge_columns(found, {column: cells})
    return found


def _merge_columns(found: dict[int, BadCells], later: dict[int, BadCells]) -> dict[int, BadCells]:
    for column, cells in later.items():
        found[column] = found[column].merge(cells) if column in found else cells
    return found


def check_weights(weights: NDArray[Any], offset: int = 0) -> bool:
    """Raise unless all weights are finite and not negative. Returns whether any is positive."""
    if len(weights) == 0:
        return False
    most = weights.max()
    if not (weights.min() >= 0 and most < np.inf):
        row = int(np.argmin((weights >= 0) & np.isfinite(weights)))
        raise InputError(
            f"sample_weight is {weights[row]} in row {offset + row}, but weights must be finite "
            "and not negative. Use 0 to leave a row out."
        )
    return bool(most > 0)


def refuse_zero_weights() -> None:
    raise InputError("sample_weight is zero for every row. Give some rows a positive weight.")


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(
            f"{name} has {length:,} rows, but X has {n_rows:,}. Give one for each row of X."
        )


def check_enough_rows(n_rows: int) -> None:
    if n_rows < 2:
        raise InputError(f"X has {n_rows} rows, but cross-validation needs at least 2.")
