"""Say what is wrong with values, and where. Only a failed computation pays for the search."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.errors import InputError

LARGEST_VALUE = 1e140


class _Faults(NamedTuple):
    """The first value that is not finite, and the largest, are each (row, column, value)."""

    n_bad: int = 0
    first: tuple[int, int, float] | None = None
    largest: tuple[int, int, float] = (0, 0, 0.0)

    def merge(self, later: "_Faults") -> "_Faults":
        largest = max(self.largest, later.largest, key=lambda cell: abs(cell[2]))
        return _Faults(self.n_bad + later.n_bad, self.first or later.first, largest)


def refuse_bad_values(source: Source, name_of: Callable[[int], str]) -> None:
    """Raise if a value is missing, infinite, or too large to square."""
    count, first, largest = source.reduce(_find_faults, _Faults.merge)
    row, column, value = first or largest
    if first is None and abs(value) <= LARGEST_VALUE:
        return
    if column < source.n_features:
        place = f"X has {value:g} in row {row}, column {name_of(column)}"
    else:
        target = f", column {column - source.n_features}" * (source.n_targets > 1)
        place = f"y has {value:g} in row {row}{target}"
    if first is None:
        raise InputError(
            f"{place}. Squares of values past {LARGEST_VALUE:g} overflow. Rescale the column."
        )
    others = f", the first of {count:,} missing or infinite values" * (count > 1)
    raise InputError(
        f"{place.replace(' nan ', ' NaN ')}{others}. Drop those rows, or fill them in."
    )


def _find_faults(table: Table, _: Any) -> _Faults:
    faults = _Faults()
    for start, stop in table.spans():
        values = np.hstack([table.read_features(start, stop), table.read_targets(start, stop)])
        if -LARGEST_VALUE <= values.min(initial=0) <= values.max(initial=0) <= LARGEST_VALUE:
            continue
        is_bad = ~np.isfinite(values)
        cells = []
        for at in (is_bad.argmax(), np.where(is_bad, 0, np.abs(values)).argmax()):
            row, column = divmod(int(at), values.shape[1])
            cells.append((table.offset + start + row, column, float(values[row, column])))
        count = int(is_bad.sum())
        faults = faults.merge(_Faults(count, cells[0] if count else None, cells[1]))
    return faults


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
