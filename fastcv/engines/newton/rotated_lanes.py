"""Fits to wide rows that each training set scales in its own way, on as many columns as rows.

No one `Rotation` serves such sets, so each lane gets its own.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import Transform
from fastcv.engines.sparse.fits import SparseFits
from fastcv.engines.sparse.losses import Loss
from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.engines.sparse.products import FullRows, lanes, twin_lanes
from fastcv.runtime.compile import Bools, Floats, Ints, OutStack, Stack, kernel
from fastcv.runtime.memory import at
from fastcv.runtime.simd import LANES, add, load, multiply, store
from fastcv.runtime.threads import checkpoint
from fastcv.summaries.rotation import Rotation, cosines

_CLEAR, _ROUNDING = 1e-6, 1e-13  # As shares of the largest pivot, and singular value.


class RotatedFits(SparseFits):
    """It takes and gives what its base does. The penalty must be a ridge one."""

    least_holding = 0.0  # No direction lies outside the span.

    def __init__(self, rows: FullRows, loss: Loss, design: Transform, origin: Origin) -> None:
        weights = loss.lanes.weights
        self._outer_maps, _ = ColumnMaps.fit(rows, weights, design, origin)
        self._spans: list[_Span] = []
        for lane, twin in enumerate(twin_lanes(weights)):
            checkpoint()
            mapped = partial(self._outer_maps.mapped, rows, lane)
            self._spans.append(
                self._spans[twin] if twin < lane else _Span(mapped, weights[:, lane] > 0)
            )
        terms = np.stack([span.terms for span in self._spans], axis=2)
        super().__init__(_RowsByLane(terms), loss, design._replace(standardize=False), origin)

    def minimise(self, l1: Floats, l2: Floats, most_steps: int) -> Floats:
        rotated = super().minimise(l1, l2, most_steps)
        parameters = np.zeros((len(rotated), *self._outer_maps.gains.shape))
        for lane, span in enumerate(self._spans):
            parameters[:, 1:, lane] = span.back(rotated[:, 1:, lane])
        coefs = self._outer_maps.coefficients(parameters)
        coefs[:, 0] += rotated[:, 0]
        return coefs


class _Span:
    """Each row's ``terms``: 1, and its coordinates in the span of the centred training rows.

    Rounding gives dependent rows a further direction, which a weak penalty would let a fit use.
    So that is left out.
    """

    def __init__(self, mapped: Callable[[Ints], Floats], is_train: Bools) -> None:
        order, n_train = np.argsort(~is_train, kind="stable"), int(is_train.sum())
        self._rotation, self._basis = Rotation(mapped(order)[:, 1:]), None
        columns = self._rotation.columns[:, : n_train - 1]  # Centred, the last depends on the rest.
        pivots = np.abs(columns.diagonal())
        if pivots.min(initial=np.inf) < _CLEAR * pivots.max(initial=0):
            _, values, right = np.linalg.svd(self._rotation.columns[:n_train, :n_train])
            self._basis = right[values > _ROUNDING * values[0]].T
            columns = self._rotation.columns[:, :n_train] @ self._basis
        self.terms, self._rank = np.zeros((len(order), 1 + len(order))), columns.shape[1]
        self.terms[:, 0], self.terms[order, 1 : 1 + self._rank] = 1.0, cosines(columns)

    def back(self, slopes: Floats) -> Floats:
        slopes = cosines(slopes[:, : self._rank], undo=True)
        return self._rotation.back(slopes if self._basis is None else slopes @ self._basis.T)


class _RowsByLane(FullRows):
    """``terms`` has the shape (rows, terms, lanes)."""

    def __init__(self, terms: Floats) -> None:
        self._by_row, self._by_term = terms, terms.swapaxes(0, 1).copy()
        self.n_rows, self.n_terms, _ = terms.shape
        self.shift = np.zeros(self.n_terms - 1)

    def spans(self, n_outputs: int = 1) -> Iterator[tuple[int, int]]:
        """There are few enough rows for one, which the products below count on."""
        checkpoint()
        yield 0, self.n_rows

    def take(self, rows: Ints, lane: int) -> Floats:
        return np.asarray(self._by_row[rows, :, lane])

    def times(self, coefs: Floats, span: tuple[int, int], squared: bool = False) -> Floats:
        outputs = lanes(len(coefs), self.n_rows)
        _add_combinations(self._by_term**2 if squared else self._by_term, coefs, outputs)
        return outputs

    def add_transposed(self, by_row: Floats, span: tuple[int, int], sums: Floats) -> None:
        _add_combinations(self._by_row, by_row, sums)

    def squares(self, weights: Floats, centres: Floats) -> Floats:
        gaps, squares = self._by_row - centres, lanes(1, self.n_terms)
        _add_combinations(np.square(gaps, out=gaps), weights[None], squares)
        squares[0, 0] = weights.sum(axis=0)
        return np.asarray(squares[0])


@kernel
def _add_combinations(rows: Stack, factors: Stack, sums: OutStack) -> None:
    """In each lane, ``sums += factors @ rows``."""
    n_rows, size = len(rows), rows.shape[1] * LANES
    for i in range(n_rows):
        row = at(rows, i * size)
        for k in range(len(sums)):
            factor, own = load(factors, (k * n_rows + i) * LANES), at(sums, k * size)
            for j in range(0, size, LANES):
                store(own, j, add(load(own, j), multiply(factor, load(row, j))))
