"""Small factors of the training sets of any round, in NumPy, for data of any shape.

Each cell's rows are replaced by their R factor once they outnumber the columns. Leaving out a cell
whose leverages sum to h shrinks no direction by more than ``sqrt(1 - h)``. So among many cells,
only those of high leverage need a split of their own; all rows together stand for the others.
"""

import functools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.folds import CellRound, PairRound, Round
from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.stability.yardstick import read_rows

Result = TypeVar("Result")

_FEW_CELLS, _HIGH_LEVERAGE = 20, 0.25
_ODD_GAIN = 0.7  # No power of two, so every product rounds anew.


class Rows(NamedTuple):
    """Rows of ``[1, X, y]`` that have weight, with its roots, their cells and their numbers."""

    values: Floats
    roots: Floats
    cells: Ints
    numbers: Ints

    def weighted(self, origin: Origin) -> Floats:
        shift = np.append(0.0, origin.shift[1 : self.values.shape[1]])
        return np.asarray((self.values - shift) * self.roots[:, None])


class _Factors(NamedTuple):
    values: Floats
    cells: Ints

    def merge(self, later: "_Factors") -> "_Factors":
        values, cells = np.vstack([self.values, later.values]), np.append(self.cells, later.cells)
        labels, counts = np.unique(cells, return_counts=True)
        full = labels[counts > values.shape[1]]
        factors = [np.linalg.qr(values[cells == cell], mode="r") for cell in full]
        stays = ~np.isin(cells, full)
        cells = np.append(cells[stays], full.repeat(values.shape[1]))
        return _Factors(np.vstack([values[stays], *factors]), cells)


class Split(NamedTuple):
    """Each side has starts and stops of cells. Any cells that are not ``chosen`` count as -1."""

    train: Ints
    test: Ints
    chosen: Ints | None

    def sides(self, cells: Ints) -> list[Bools]:
        """Which of the cells it trains on, and which it tests."""
        cells = _pooled(cells, self.chosen)
        return [
            np.asarray(((side[::2, None] <= cells) & (cells < side[1::2, None])).any(axis=0))
            for side in (self.train, self.test)
        ]


def over_rows(
    source: Source,
    origin: Origin,
    work: Callable[[Rows], Result],
    merge: Callable[[Result, Result], Result],
    cells: Any = None,
) -> Result:
    """One pass, a span of `Rows` at a time."""
    return source.reduce(partial(_over_table, origin, work, merge), merge, cells)


def _over_table(origin: Origin, work: Any, merge: Any, table: Table, cells: Any) -> Any:
    def on_span(span: tuple[int, int]) -> Any:
        values, numbers = read_rows(table, span), table.offset + np.arange(*span)
        weights = table.read_weights(*span, origin.weight_unit)
        roots = np.sqrt(weights) if len(weights) else values[:, 0]
        labels = numbers if cells is None else cells[span[0] : span[1]].astype(np.int64)
        counts = roots > 0
        return work(Rows(values[counts], roots[counts], labels[counts], numbers[counts]))

    return functools.reduce(merge, map(on_span, table.spans()))


def as_cells(splits: Round | None, n_rows: int) -> CellRound:
    """The same splits, if there are any, but for repeats of a row."""
    if splits is None:
        return CellRound(np.broadcast_to(0, n_rows), 1, np.empty((0, 6), np.int64))
    if not isinstance(splits, PairRound):
        return splits
    is_trained, is_tested = (np.isin(np.arange(n_rows), side) for side in next(splits.pairs()))
    cells = np.array([-1, 0, 2, 1])[is_trained + 2 * is_tested]
    return CellRound(cells, 3, np.array([[1, 3, 0, 2, 0, 0]]))


def training_factors(
    source: Source, origin: Origin, splits: CellRound, twice: bool
) -> Iterator[tuple[Split, list[Floats]]]:
    """All rows and then each split, with a factor of the weighted training rows.

    With ``twice`` there is a second factor, which differs only by its rounding.
    """

    def factor(chosen: Ints | None, gain: float = 1.0) -> _Factors:
        work = partial(_factor_cells, origin, chosen, gain)
        return over_rows(source, origin, work, _Factors.merge, splits.cells)

    chosen = None
    if splits.n_cells > _FEW_CELLS and splits.is_partition:
        whole = factor(np.empty(0, np.int64)).values[:, : origin.n_terms]
        norms = np.maximum(np.linalg.norm(whole, axis=0), 1e-150)
        _, values, vectors = np.linalg.svd(whole / norms, full_matrices=False)
        work = partial(_influential_cells, origin, (vectors / norms).T / np.maximum(values, 1e-13))
        chosen = over_rows(source, origin, work, np.union1d, splits.cells)
        ranges = CellRound.partition(splits.cells, splits.n_cells, chosen).ranges.copy()
        ranges[:, 2] = -1
        ranges = np.vstack([ranges, [-1, 0, -1, splits.n_cells, 0, 0]])  # The others, as tested.
    else:
        ranges = splits.ranges
    ranges = np.vstack([[-1, splits.n_cells, -1, splits.n_cells, 0, 0], ranges])
    factors = {gain: factor(chosen, gain) for gain in (1.0, _ODD_GAIN)[: 1 + twice]}
    for split in (Split(edges[2:], edges[:2], chosen) for edges in ranges):
        trained = {gain: own.values[split.sides(own.cells)[0]] for gain, own in factors.items()}
        yield split, [np.asarray(np.linalg.qr(own, "r")) / gain for gain, own in trained.items()]


def _factor_cells(origin: Origin, chosen: Ints | None, gain: float, rows: Rows) -> _Factors:
    order = slice(None, None, 1 if gain == 1 else -1)
    values, cells = gain * rows.weighted(origin)[order], _pooled(rows.cells, chosen)[order]
    return _Factors(values[:0], cells[:0]).merge(_Factors(values, cells))


def _pooled(cells: Ints, chosen: Ints | None) -> Ints:
    return cells if chosen is None else np.where(np.isin(cells, chosen), cells, -1)


def _influential_cells(origin: Origin, whitener: Floats, rows: Rows) -> Ints:
    leverages = ((rows.weighted(origin)[:, : origin.n_terms] @ whitener) ** 2).sum(axis=1)
    cells, places = np.unique(rows.cells, return_inverse=True)
    return cells[np.bincount(places, leverages) > _HIGH_LEVERAGE]
