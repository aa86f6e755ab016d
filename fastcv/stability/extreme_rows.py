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
from fastcv.design.origin import Origin
from fastcv.errors import InputError
from fastcv.folds import PairRound, Round, RowRound
from fastcv.runtime.compile import Bools, Floats, Ints

_FAR = 1e9  # Times a column's typical size, from which a value is suspect.
_LOST, _CLEAR = 1e-12, 1e-10  # Singular values, with columns of unit length.
_FILL_VALUES = 1e15  # From here on, a value is typical only if no smaller one is.
_MOST_FOLLOWED = 10_000


class _Yardstick(NamedTuple):
    """Each column of ``[1, X, y]`` has a centre, and a typical distance from it.

    A row is far if one of its distances, in those units and weighted, is past ``limit``.
    """

    centres: Floats
    typical: Floats
    limit: float
    weight_unit: float

    def measure(self, table: Table, span: tuple[int, int]) -> Floats:
        return (_rows(table, span) - self.centres) / self.typical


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
    """A source's suspect rows."""

    source: Source
    rows: _Sorted
    yardstick: _Yardstick
    name_of: Callable[[int], str]

    def refuse_in_training_sets(self, splits: Round) -> None:
        rest, far, numbers, _ = self.rows
        vectors, values, _ = np.linalg.svd(_unit_columns(np.vstack([rest[0], far[0]])), False)
        leverages = (vectors[len(rest[0]) :, values > _LOST] ** 2).sum(axis=1)
        for is_trained in _weakened_sets(splits, numbers, leverages):
            self.refuse(is_trained)

    def refuse(self, is_used: Bools) -> None:
        """Raise if these of the far rows swamp the rest."""
        if not (is_used.any() and self._hide_directions(is_used)):
            return
        row = self.rows.numbers[np.argmax(self.rows.sizes * is_used)]
        table, (centres, typical, _, _) = self.source.gather(np.array([row])), self.yardstick
        distances = np.abs(self.yardstick.measure(table, (0, 1))[0])
        if distances.max() > 1e6:
            column = int(distances.argmax())
            is_feature = column <= self.source.n_features
            name = f"column {self.name_of(column - 1)} of X" if is_feature else "y"
            raise InputError(
                f"Row {row} is so large that the other rows are lost in its rounding: it has "
                f"{_rows(table, (0, 1))[0, column]:g} in {name}, where {centres[column]:.3g} ± "
                f"{typical[column]:.2g} is typical. If such values mark missing data, drop those "
                "rows or fill them in. Otherwise take logs of the columns."
            )
        if self._few_outweigh_the_rest(is_used):
            raise InputError(
                f"sample_weight is so large in row {row} that the other rows are lost in its "
                "rounding. Keep the weights within a factor of 1e20 of each other."
            )

    def _hide_directions(self, is_used: Bools) -> bool:
        given, levelled = np.hstack([self.rows.rest, self.rows.far[:, is_used]])
        large = np.flatnonzero(np.hypot.reduce(given) > self.yardstick.limit)
        n_terms = 1 + self.source.n_features
        terms, targets = np.split(large, [large.searchsorted(n_terms)])
        if len(terms) == 0:
            return False
        # A dummy for the row may be part of the loss. On wide data, only large columns show any.
        sets = [np.arange(n_terms), terms, *(np.append(terms, target) for target in targets)]
        return any(_rank(levelled[:, own], _CLEAR) > _rank(given[:, own], _LOST) for own in sets)

    def _few_outweigh_the_rest(self, is_used: Bools) -> bool:
        """Weights that fade step by step, or in a few rows alone, are meant to drop those rows."""
        rest, far = self.rows.rest[0, :, 0], self.rows.far[0, is_used, 0]
        roots = np.append(np.sort(far)[::-1], np.linalg.norm(rest))
        n_heavy = 1 + np.flatnonzero(roots[:-1] > _FAR * roots[1:])
        return bool((2 * n_heavy < self.source.n_rows).any())


def refuse_swamping_rows(
    source: Source, origin: Origin, squares: Floats, name_of: Callable[[int], str]
) -> FarRows | None:
    """Judge all rows at once, and return any that could still swamp a training set.

    ``squares`` has the weighted sum of squares of each column of ``[1, X, y]``.
    """
    few_rows_weigh = squares[0] <= 4 * origin.n_terms
    limit = _FAR * (np.sqrt(origin.least_weight) if few_rows_weigh else 1.0)
    yardstick = _Yardstick(*_typical_values(thinned(source.sample())), limit, origin.weight_unit)
    are_large = np.sqrt(squares) > limit * yardstick.typical
    if not are_large[: origin.n_terms].any():
        return None
    rows = source.reduce(partial(_sort_rows, yardstick), _Sorted.merge)
    found = FarRows(source, rows, yardstick, name_of)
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


def _typical_values(few: Table) -> tuple[Floats, Floats]:
    """Each column's median, and its upper quartile of distances past rounding, if it has any."""
    rows, columns = _rows(few, (0, few.n_rows)), np.arange(1 + few.n_features + few.n_targets)
    is_ordinary = np.abs(rows) < _FILL_VALUES
    is_ordinary |= ~(is_ordinary & (rows != 0)).any(axis=0)
    centres = np.sort(np.where(is_ordinary, rows, np.inf), axis=0)[is_ordinary.sum(0) // 2, columns]
    centres[0] = 0.0
    distances = np.abs(rows - centres) * is_ordinary
    distances = np.sort(distances * (distances > 1e-14 * np.abs(centres)), axis=0)
    quartiles = distances[-1 - np.count_nonzero(distances, axis=0) // 4, columns]
    return centres, np.where(quartiles > 0, quartiles, np.where(centres, np.abs(centres), 1.0))


def _sort_rows(yardstick: _Yardstick, table: Table, _: Any) -> _Sorted:
    no_rows = np.empty((2, 0, len(yardstick.typical)))
    found = _Sorted(no_rows, no_rows, np.empty(0, np.int64), np.empty(0))
    for span in table.spans():
        rows = yardstick.measure(table, span)
        weights = table.read_weights(*span, yardstick.weight_unit)
        roots = np.sqrt(weights)[:, None] if len(weights) else rows[:, :1]
        peaks = np.abs(rows).max(axis=1, keepdims=True)
        both, sizes = np.array([rows * roots, rows / peaks * (roots > 0)]), (peaks * roots)[:, 0]
        is_far = sizes > yardstick.limit
        numbers = table.offset + span[0] + np.flatnonzero(is_far)
        found = found.merge(_Sorted(both[:, ~is_far], both[:, is_far], numbers, sizes[is_far]))
    return found


def _unit_columns(rows: Floats) -> Floats:
    scaled: Floats = rows / np.maximum(np.hypot.reduce(rows), 1e-300)  # Squares could overflow.
    return scaled


def _rank(rows: Floats, tolerance: float) -> int:
    return int(np.count_nonzero(np.linalg.svd(_unit_columns(rows), compute_uv=False) > tolerance))
