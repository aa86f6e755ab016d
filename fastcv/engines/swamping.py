"""Refuse rows so large that the others are lost in their rounding, such as fill values of 1e20.

No float64 fit can see past such a row. Size alone proves nothing, so the test is one of rank: the
rows are refused if they show more independent directions once each is scaled to the same size.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.chunked.copies import thinned
from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.runtime.compile import Floats
from fastcv.summaries.origin import Origin

_FAR = 1e9  # Times a column's typical size, from which its sum of squares is suspect.
_LOST, _CLEAR = 1e-12, 1e-10  # Singular values, with columns of unit length.
_FILL_VALUES = 1e15  # From here on, a value is typical only if no smaller one is.


class _Factors(NamedTuple):
    """Of rows as given and at equal size. ``largest`` is a row's size, number and column."""

    given: Floats
    levelled: Floats
    largest: tuple[float, int, int]

    def merge(self, later: "_Factors") -> "_Factors":
        given, levelled = (
            np.asarray(np.linalg.qr(np.vstack(pair), mode="r"))
            for pair in zip(self[:2], later[:2], strict=True)
        )
        return _Factors(given, levelled, max(self.largest, later.largest, key=lambda row: row[0]))


def refuse_swamping_rows(
    source: Source, origin: Origin, squares: Floats, name_of: Callable[[int], str]
) -> None:
    """``squares`` has the weighted sum of squares of each column of ``[1, X, y]``."""
    sizes = _typical_sizes(thinned(source.sample()))
    few_rows_weigh = squares[0] <= 4 * origin.n_terms
    lightest = np.sqrt(origin.least_weight) if few_rows_weigh else 1.0
    if np.count_nonzero(np.sqrt(squares) > _FAR * lightest * sizes) < 2:
        return
    found = source.reduce(partial(_factor, sizes, origin.weight_unit), _Factors.merge)
    if _rank(found.levelled, _CLEAR) <= _rank(found.given, _LOST):
        return
    _, row, column = found.largest
    values = _rows(source.gather(np.array([row])), (0, 1))[0]
    if abs(values[column]) < 1e3 * sizes[column]:
        raise ValueError(
            f"sample_weight is so large in row {row} that the other rows are lost in its rounding. "
            "Keep the weights within a factor of 1e20 of each other."
        )
    name = f"column {name_of(column - 1)} of X" if column < origin.n_terms else "y"
    raise ValueError(
        f"Row {row} is so large that the other rows are lost in its rounding: it has "
        f"{values[column]:g} in {name}, where {sizes[column]:.2g} is typical. If such values mark "
        "missing data, drop those rows or fill them in. Otherwise take logs of the columns."
    )


def _rows(table: Table, span: tuple[int, int]) -> Floats:
    ones = np.ones((span[1] - span[0], 1))
    return np.hstack([ones, table.read_features(*span), table.read_targets(*span)])


def _typical_sizes(few: Table) -> Floats:
    """Each column's upper quartile of sizes other than zero, or else 1."""
    sizes = np.abs(_rows(few, (0, few.n_rows)))
    is_ordinary = (sizes > 0) & (sizes < _FILL_VALUES)
    sizes = np.sort(sizes * (is_ordinary | ~is_ordinary.any(axis=0)), axis=0)
    quartiles = sizes[-1 - np.count_nonzero(sizes, axis=0) // 4, np.arange(sizes.shape[1])]
    return np.where(quartiles > 0, quartiles, 1.0)


def _factor(sizes: Floats, weight_unit: float, table: Table, _: Any) -> _Factors:
    found = _Factors(*np.empty((2, 0, len(sizes))), (0.0, 0, 0))  # type: ignore[call-arg]
    for span in table.spans():
        rows, weights = _rows(table, span), table.read_weights(*span, weight_unit)
        roots = np.sqrt(weights)[:, None] if len(weights) else rows[:, :1]
        scaled = rows / sizes
        peaks = np.abs(scaled).max(axis=1, keepdims=True)
        row = int((peaks * roots).argmax())
        place = (table.offset + span[0] + row, int(np.abs(scaled[row]).argmax()))
        largest = (float(peaks[row, 0] * roots[row, 0]), *place)
        found = found.merge(_Factors(rows * roots, scaled / peaks * (roots > 0), largest))
    return found


def _rank(factor: Floats, tolerance: float) -> int:
    lengths = np.maximum(np.linalg.norm(factor, axis=0), 1e-300)
    return int(np.count_nonzero(np.linalg.svd(factor / lengths, compute_uv=False) > tolerance))
