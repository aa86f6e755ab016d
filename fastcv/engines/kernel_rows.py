"""Decompose wide rows through their kernel ``X @ X.T``, built a few columns at a time.

The kernel of the weighted rows is ``U diag(e) U'``, which is all that `RowSpace` needs. It is
centred by a reflection, as rows are. The slopes are ``X' U diag(1 / (e + alpha)) U' y``, from one
more pass. The kernel squares the condition number, so it serves only while e spans under 1e5.
"""

import operator
from collections.abc import Iterable

import numpy as np

from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.design.transform import CENTRE, N_STATS, LinearMap
from fastcv.engines.row_space import RowSpace
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.simd import padded
from fastcv.runtime.threads import checkpoint, cut_rows, parallel_map, parallel_reduce
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.rows import reflect
from fastcv.summaries.summary import MAX_GROWTH, TooFewDigitsError

_BLOCK_VALUES = 1 << 21


class KernelRows(RowSpace):
    """By the eigenvectors of the kernel, for rows that are clearly independent."""

    def __init__(self, table: Table, origin: Origin, model: RidgeFamily) -> None:
        super().__init__(table, origin, model)
        self.table, self.design = table, model.design
        n_rows = table.n_rows
        require_memory(
            8 * n_rows**2, f"The kernel of {n_rows:,} rows", "Use fewer rows or columns."
        )
        self._blocks = cut_rows(
            table.n_features, n_rows**2 // 2, at_least=_BLOCK_VALUES // n_rows // 2 + 1
        )
        with np.errstate(over="ignore", invalid="ignore"):
            kernel = parallel_reduce(self._kernel_of, self._blocks, operator.iadd)
        largest, targets = kernel.max(), self.truth
        if not largest < LARGEST_SQUARES:
            raise TooFewDigitsError
        if not self.design.centres:
            targets = targets + origin.target_shift
        else:
            kernel = reflect(self.roots, reflect(self.roots, kernel).T)[1:, 1:]
        self.eigenvalues, self.vectors = np.linalg.eigh(kernel)
        if (
            self.rank == 0
            or not max(largest, self.eigenvalues[-1]) < MAX_GROWTH * self.eigenvalues[0]
        ):
            raise TooFewDigitsError
        if self.design.centres:
            self.vectors = reflect(self.roots, np.vstack([np.zeros(n_rows - 1), self.vectors]))
        self.projections = self.vectors.T @ (self.roots[:, None] * targets)

    def _read(self, block: tuple[int, int]) -> Iterable[tuple[slice, Floats]]:
        return read_columns(self.table, block, self.origin.feature_shift * self.design.centres)

    def _map(self, places: slice, values: Floats) -> LinearMap:
        shift = self.origin.feature_shift[places]
        return self.design.fit_rows(values, self.roots**2, shift, self.origin)

    def _kernel_of(self, block: tuple[int, int]) -> Floats:
        kernel = np.zeros((len(self.roots),) * 2)
        with np.errstate(over="ignore", invalid="ignore"):  # Reported later, with the cause.
            for places, values in self._read(block):
                if self.design.standardize:
                    self._map(places, values)
                kernel += values @ values.T
            return (
                kernel if self.table.weights is None else kernel * np.outer(self.roots, self.roots)
            )

    def _from_shrunk(self, shrunk: Floats) -> Floats:
        n_features, origin = self.table.n_features, self.origin
        duals = shrunk @ self.vectors.T * self.roots
        slopes = np.empty((1, len(duals), n_features))
        stats = np.empty((1, N_STATS, n_features + origin.n_targets))
        stats[0, CENTRE, n_features:] = np.average(self.truth, axis=0, weights=self.roots**2)

        def fill(block: tuple[int, int]) -> None:
            for places, values in self._read(block):
                stats[:, :, places] = self._map(places, values).stats
                slopes[0, :, places] = duals @ values

        parallel_map(fill, self._blocks)
        coefs: Floats = LinearMap(self.design, origin, stats, n_features).coefficients(slopes)[0]
        return coefs

    def leave_each_out(self) -> tuple[Floats, int]:
        rows = np.arange(len(self.truth))
        sums, diagonal = self._single_sums(rows, self._gains())
        return self._outputs(rows, sums / diagonal), self.rank - 1

    def leave_out(self, test: Ints) -> tuple[Floats, int]:
        vectors, residuals = self.vectors[test], []
        for roots in np.sqrt(self._gains()):
            scaled = vectors * roots
            sides = scaled @ (roots[:, None] * self.projections)
            residuals.append(np.linalg.solve(scaled @ scaled.T, sides))
        return self._outputs(test, np.stack(residuals, axis=1)), self.rank - len(test)


def read_columns(
    table: Table, block: tuple[int, int], shift: Floats
) -> Iterable[tuple[slice, Floats]]:
    """Copies of a range of features, minus their ``shift``, a few at a time with their places."""
    step = max(256, _BLOCK_VALUES // table.n_rows)
    for start in range(*block, step):
        checkpoint()
        stop = min(start + step, block[1])
        own_shift = np.zeros(padded(1 + stop - start))
        own_shift[1 : 1 + stop - start] = shift[start:stop]
        rows = read_shifted(table.select(range(start, stop)).without_targets(), own_shift)
        yield slice(start, stop), rows[:, 1 : 1 + stop - start]
