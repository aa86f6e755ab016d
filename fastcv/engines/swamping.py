"""Refuse rows so large that the others are lost in their rounding, such as fill values of 1e20.

No float64 fit can see past such a row. Size alone proves nothing, so the test is one of rank: rows
are refused if they show more independent directions once each is scaled to the same size. A few
large rows may span every direction together but not in a training set, so each set is tested too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.chunked.copies import thinned
from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.folds import PairRound, Round, RowRound
from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.summaries.origin import Origin

_FAR = 1e9  # Times a column's typical size, from which a value is suspect.
_LOST, _CLEAR = 1e-12, 1e-10  # Singular values, with columns of unit length.
_FILL_VALUES = 1e15  # From here on, a value is typical only if no smaller one is.
_MOST_FOLLOWED = 10_000


class _Sorted(NamedTuple):
    """Far rows and a factor of the rest, each stacked twice: as given, and at equal size."""

    rest: Floats
    far: Floats
    numbers: Ints
    sizes: Floats

    def merge(self, later: "_Sorted") -> "_Sorted":
        rest, far = (np.hstack(pair) for pair in zip(self[:2], later[:2], strict=True))
        numbers, sizes = np.append(self.numbers, later.numbers), np.append(self.sizes, later.sizes)
        if len(sizes) > _MOST_FOLLOWED:  # Only the largest are followed into the training sets.
            kept, others = np.split(np.argsort(-sizes, kind="stable"), [_MOST_FOLLOWED])
            rest, far = np.hstack([rest, far[:, others]]), far[:, kept]
            numbers, sizes = numbers[kept], sizes[kept]
        return _Sorted(np.asarray(np.linalg.qr(rest, mode="r")), far, numbers, sizes)


class FarRows(NamedTuple):
    """A source's suspect rows. ``typical`` has a size for each column of ``[1, X, y]``."""

    source: Source
    rows: _Sorted
    typical: Floats
    name_of: Callable[[int], str]

    def refuse_in_training_sets(self, splits: Round) -> None:
        rest, far, numbers, _ = self.rows
        vectors, values, _ = np.linalg.svd(_unit_columns(np.vstack([rest[0], far[0]])), False)
        leverages = (vectors[len(rest[0]) :, values > _LOST] ** 2).sum(axis=1)
        for is_trained in _weakened_sets(splits, numbers, leverages):
            self.refuse(is_trained)

    def refuse(self, is_used: Bools) -> None:
        """Raise if these of the far rows swamp the rest."""
        (rest, far, numbers, sizes), typical = self.rows, self.typical
        given, levelled = np.hstack([rest, far[:, is_used]])
        if not is_used.any() or _rank(levelled, _CLEAR) <= _rank(given, _LOST):
            return
        row = numbers[np.argmax(sizes * is_used)]
        values = _rows(self.source.gather(np.array([row])), (0, 1))[0]
        column = int(np.argmax(np.abs(values) / typical))
        if abs(values[column]) < 1e3 * typical[column]:
            raise ValueError(
                f"sample_weight is so large in row {row} that the other rows are lost in its "
                "rounding. Keep the weights within a factor of 1e20 of each other."
            )
        is_feature = column <= self.source.n_features
        name = f"column {self.name_of(column - 1)} of X" if is_feature else "y"
        raise ValueError(
            f"Row {row} is so large that the other rows are lost in its rounding: it has "
            f"{values[column]:g} in {name}, where {typical[column]:.2g} is typical. If such "
            "values mark missing data, drop those rows or fill them in. Otherwise take logs of "
            "the columns."
        )


def refuse_swamping_rows(
    source: Source, origin: Origin, squares: Floats, name_of: Callable[[int], str]
) -> FarRows | None:
    """Judge all rows at once, and return any that could still swamp a training set.

    ``squares`` has the weighted sum of squares of each column of ``[1, X, y]``.
    """
    typical = _typical_sizes(thinned(source.sample()))
    few_rows_weigh = squares[0] <= 4 * origin.n_terms
    limit = _FAR * (np.sqrt(origin.least_weight) if few_rows_weigh else 1.0)
    if np.count_nonzero(np.sqrt(squares) > limit * typical) < 2:
        return None
    rows = source.reduce(partial(_sort_rows, typical, limit, origin.weight_unit), _Sorted.merge)
    found = FarRows(source, rows, typical, name_of)
    found.refuse(np.ones(len(rows.sizes), bool))
    return found if len(rows.sizes) else None


def _weakened_sets(splits: Round, rows: Ints, leverages: Floats) -> Iterator[Bools]:
    """Which ``rows`` a split trains on, if those that it lacks weigh enough to lower the rank."""
    if isinstance(splits, RowRound):
        yield from (rows != row for row in rows[leverages > 0.5])
    elif isinstance(splits, PairRound):
        yield np.isin(rows, splits.train)
    else:
        cells = np.concatenate([splits.cells[row : row + 1] for row in rows.tolist()])
        below = np.bincount(cells.astype(np.int64) + 1, leverages, splits.n_cells + 1).cumsum()
        trained = splits.ranges[:, 2:]
        lacking = leverages.sum() - below[trained] @ [-1, 1, -1, 1]
        for edges in trained[lacking > 0.5]:
            yield ((edges[::2, None] <= cells) & (cells < edges[1::2, None])).any(axis=0)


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


def _sort_rows(typical: Floats, limit: float, weight_unit: float, table: Table, _: Any) -> _Sorted:
    no_rows = np.empty((2, 0, len(typical)))
    found = _Sorted(no_rows, no_rows, np.empty(0, np.int64), np.empty(0))
    for span in table.spans():
        rows, weights = _rows(table, span), table.read_weights(*span, weight_unit)
        roots = np.sqrt(weights)[:, None] if len(weights) else rows[:, :1]
        scaled = rows / typical
        peaks = np.abs(scaled).max(axis=1, keepdims=True)
        both, sizes = np.array([rows * roots, scaled / peaks * (roots > 0)]), (peaks * roots)[:, 0]
        is_far = sizes > limit
        numbers = table.offset + span[0] + np.flatnonzero(is_far)
        found = found.merge(_Sorted(both[:, ~is_far], both[:, is_far], numbers, sizes[is_far]))
    return found


def _unit_columns(rows: Floats) -> Floats:
    scaled: Floats = rows / np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    return scaled


def _rank(rows: Floats, tolerance: float) -> int:
    return int(np.count_nonzero(np.linalg.svd(_unit_columns(rows), compute_uv=False) > tolerance))
