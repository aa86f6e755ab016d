"""Decompose wide rows through their kernel ``K = X @ X.T``, built a few columns at a time.

`RowSpace` needs only the null space N of the weighted rows' kernel, and its inverse elsewhere,
``U diag(1 / (e + alpha)) U'``. The slopes are X' times that, times y, from one more pass.

The kernel squares the condition number, so it serves only while ``K + alpha I`` spans under 1e5
outside N, and the rows confirm N. A few columns in large units need not count towards that. The
rotation that centres the kernel also confines them to its first rows, where they drown nothing.
Correlated columns have a few dominant directions V instead. A second kernel, of ``X - X V V'``,
then has ``X V`` as its large columns. Where the penalty alone keeps the span that small, N is not
told apart, and the rank is hidden.
"""

import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.design.transform import CENTRE, N_STATS, SQUARES, LinearMap
from fastcv.engines.wide.row_space import RowSpace
from fastcv.models.ridge import RidgeFamily
from fastcv.models.solvers.cholesky import HIDDEN_RANK
from fastcv.models.solvers.kernel_matrix import (
    inverse_parts,
    leading_vectors,
    null_space,
    top_eigenvalue,
)
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.simd import padded
from fastcv.runtime.threads import checkpoint, cut_rows, parallel_map, parallel_reduce
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.summary import MAX_GROWTH, TooFewDigitsError

_BLOCK_VALUES = 1 << 21
_SAMPLED_ROWS = _ROWS_PER_LARGE = 8
_LARGE = 1e3  # A large column's squares, over a typical eigenvalue of the other columns' kernel.
_EVEN = 1e-3  # The least share of the large columns that each part of the rows must hold.
_EVEN_ROOTS = 300  # Roots of weights that are this close need no care.
_ZERO = 1e-13  # Parts of N below this are its rounding errors.
_MAX_SPLIT_GROWTH = 10 * MAX_GROWTH  # For a bound that is seldom near: 10 digits stay.


class _Dominant(NamedTuple):
    """Orthonormal columns V, and ``X V``."""

    directions: Floats
    outputs: Floats


class KernelRows(RowSpace):
    """By the kernel, for rows that are each clearly independent of the others, or clearly not."""

    def __init__(self, table: Table, origin: Origin, model: RidgeFamily) -> None:
        super().__init__(table, origin, model)
        self.table, self.design = table, model.design
        n_rows, self._first = table.n_rows, int(model.design.centres)
        require_memory(
            8 * n_rows**2, f"The kernel of {n_rows:,} rows", "Use fewer rows or columns."
        )
        _require(n_rows > self._first)
        self._root_ratio = self.roots.max() / self.roots.min()
        self._blocks = cut_rows(
            table.n_features, n_rows**2 // 2, at_least=_BLOCK_VALUES // n_rows // 2 + 1
        )
        self._dominant: _Dominant | None = None
        with np.errstate(over="ignore", invalid="ignore"):
            self._large = self._find_large_columns()
        kernel = self._kernel()
        try:
            self._solve(kernel.copy(), self._large_values())
        except TooFewDigitsError:
            _require(not (len(self._large) or model.judges_each_fit))
            self._dominant, top = self._find_dominant(kernel)
            # A path would need a slow decomposition, only to fail the check below.
            _require(len(self.alphas) == 1 or top < MAX_GROWTH**2 * self.alphas.min())
            self._solve(self._kernel(), self._dominant.outputs)
            _require(top * self._growth < MAX_GROWTH**2 * self._size)

    def _kernel(self) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            kernel: Floats = parallel_reduce(self._kernel_of, self._blocks, operator.iadd)
            _require(0 < kernel.max() < LARGEST_SQUARES)
        return kernel

    def _solve(self, kernel: Floats, large_values: Floats) -> None:
        """From the ``kernel``, which is used up, and the large columns that it lacks."""
        model, origin, largest = self.model, self.origin, kernel.max()
        large = self._choose_rotation(large_values)
        # Beside an extreme row, the others would all pass for null.
        is_even = largest < MAX_GROWTH * kernel.diagonal()[kernel.diagonal() > 0].min()
        kernel = self._rotate(self._rotate(kernel.T, "L", "T"), "R", "N")
        kernel = np.ascontiguousarray(kernel.T[self._first :, self._first :])
        self._size = max(largest, top_eigenvalue(kernel.dot, kernel.diagonal()))
        self._decompose(kernel, large)

        # A stand-in for another library's solver must not meet that solver's cut-off.
        least = 0.0 if model.judges_each_fit else self.alphas.min()
        gains, vectors = self._size / (self.eigenvalues + least), self.vectors
        diagonal = np.einsum("ij,ij,j->i", vectors, vectors, gains)
        self._growth = top_eigenvalue(lambda v: vectors @ (v @ vectors * gains), diagonal)
        _require(self._growth < MAX_GROWTH)
        targets = self.truth if self.design.centres else self.truth + origin.target_shift
        targets = self.roots[:, None] * targets
        self.projections, self.leftover = vectors.T @ targets, self.complement.T @ targets
        if self.complement.size:
            _require(self._root_ratio < _EVEN_ROOTS)
            _require(is_even and not model.judges_each_fit and not self._fits_too_well(targets))
            _require(self._confirm_nulls())

    @property
    def rank(self) -> int:
        return self._rank_less(0)

    def _rank_less(self, n_lost: int) -> int:
        found = len(self.eigenvalues) - len(self.complement.T) - n_lost
        return HIDDEN_RANK if self._hides_rank else found

    @property
    def _is_held(self) -> bool:
        """Whether the penalties alone make the kernel well conditioned."""
        return bool(self._size < MAX_GROWTH * self.alphas.min())

    def _find_large_columns(self) -> Ints:
        """Those that look large in a few rows, largest first. A wrong guess costs only time."""
        table, n_rows = self.table, self.table.n_rows
        most = min(n_rows, table.n_features) // _ROWS_PER_LARGE
        if self.design.standardize or self.model.judges_each_fit or most == 0:
            return np.empty(0, np.int64)
        sample = table.take(np.arange(_SAMPLED_ROWS) * n_rows // _SAMPLED_ROWS)
        rows = read_shifted(sample, self.origin.shift * self.design.centres)
        values = rows[:, 1 : self.origin.n_terms]
        squares = np.einsum("ij,ij->j", values, values)
        # In so few rows, the odd entry of a sparse column would look large too.
        sizes = squares * (2 * np.count_nonzero(values, axis=0) > _SAMPLED_ROWS)
        largest = np.argpartition(-sizes, most)[:most]
        largest = largest[sizes[largest] > 0]
        typical = np.delete(squares, largest).sum() / n_rows
        large = np.sort(largest[sizes[largest] > _LARGE * typical])
        return large[np.argsort(-sizes[large], kind="stable")]

    def _large_values(self) -> Floats:
        if not len(large := self._large):
            return np.empty((len(self.roots), 0))
        in_order = np.sort(large)
        shift = self.origin.feature_shift[in_order] * self.design.centres
        columns = read_columns(self.table.select(in_order.tolist()), (0, len(large)), shift)
        values = np.hstack([part for _, part in columns])[:, in_order.searchsorted(large)]
        with np.errstate(over="ignore", invalid="ignore"):
            _require((self._map(large, values.copy()).stats[0, SQUARES] > 0).all())
        return values

    def _find_dominant(self, kernel: Floats) -> tuple["_Dominant", float]:
        """Also the kernel's top eigenvalue. Poor directions cost only time."""
        roots, count = self.roots, min(len(kernel), self.table.n_features) // _ROWS_PER_LARGE
        _require(count > 0)
        ones = roots[:, None][:, : self._first] / np.linalg.norm(roots)
        values, vectors = leading_vectors(kernel, count, ones)
        _require(len(values) > 0)
        duals, every_column = vectors.T * roots, (0, self.table.n_features)
        rows = np.hstack([duals @ part for _, part in self._read_mapped(every_column)])
        directions, outputs = np.linalg.qr(rows.T)[0], np.zeros(vectors.shape)
        for places, part in self._read_mapped(every_column):
            outputs += part @ directions[places]
        return _Dominant(directions, outputs), values[0]

    def _choose_rotation(self, values: Floats) -> Floats:
        """Find Q, from ones and the large columns' ``values``. Returns their part of R."""
        leading, first, n_large = (
            self.roots[:, None][:, : self._first],
            self._first,
            values.shape[1],
        )
        if n_large:
            sizes = np.abs(values)  # Extreme rows are for the stable route to judge.
            _require((np.median(sizes, axis=0) > _EVEN * sizes.max(axis=0)).all())
            _require(sizes.max() < np.sqrt(LARGEST_SQUARES / len(sizes)))
            values = values - np.average(values, 0, self.roots**2) * self.design.centres
            leading = np.hstack([leading, values * self.roots[:, None]])
        reflectors, self._scalars = np.linalg.qr(leading, mode="raw")
        self._reflectors, self._leading = reflectors.T, None
        triangle = np.triu(self._reflectors[first : first + n_large, first:])
        if n_large:
            norms = np.linalg.norm(leading[:, first:], axis=0)
            _require(norms.all() and np.linalg.cond(triangle / norms) ** 2 < 1 / _EVEN)
            self._leading = self._rotate(np.eye(*leading.shape), "L", "N")
        return triangle

    def _rotate(self, matrix: Floats, side: str, transposed: str) -> Floats:
        """Multiply by Q, on the side "L" or "R". ``matrix`` is used up."""
        if not (len(self._scalars) and matrix.size):
            return matrix
        given = (side, transposed, self._reflectors, self._scalars, matrix)
        rotated: Floats = lapack.dormqr(*given, 64 * max(matrix.shape), overwrite_c=True)[0]
        return rotated

    def _decompose(self, kernel: Floats, large: Floats) -> None:
        """Find U, e and N from the rotated kernel of the other columns, and the large ones."""
        n_large, sizes = len(large), np.full(len(kernel), self._size)
        kernel[:n_large, :n_large] += large @ large.T
        sizes[:n_large] += np.einsum("ij,ij->i", large, large)
        nulls = null_space(kernel, sizes)
        is_graded_path = n_large > 0 and len(self.alphas) > 1  # It factors the bare kernel.
        needs_nulls = self.origin.counts_rank or self.model.judges_each_fit or is_graded_path
        self._hides_rank = bool(nulls.size) and self._is_held and not needs_nulls
        if self._hides_rank:
            nulls = nulls[:, :0]
        if nulls.size:  # This makes the kernel regular, and changes it nowhere else.
            kernel += (self._size * nulls) @ nulls.T
        checkpoint()
        vectors, self.eigenvalues = inverse_parts(kernel, self.alphas, self._size, n_large > 0)
        least = -self.alphas.min() / 2 if self._hides_rank else 0.0  # Zeros may round below 0.
        _require(self.eigenvalues.min() > least and nulls.shape[1] < len(kernel))
        if nulls.size:
            vectors -= nulls @ (nulls.T @ vectors)
        self._large_slopes = vectors[:n_large].T @ large  # Rotating back would round these away.
        both = np.zeros((len(self.roots), len(kernel) + nulls.shape[1]))
        np.concatenate([vectors, nulls], axis=1, out=both[self._first :])
        both = self._rotate(both.T, "R", "T").T
        self.vectors, self.complement = np.hsplit(both, [len(kernel)])

    def _fits_too_well(self, targets: Floats) -> bool:
        """Rows that others span can be predicted so well that errors in N outweigh the misses."""
        if np.median(np.linalg.norm(self.complement, axis=1)) <= _ZERO:
            return False
        least = self.alphas.min()
        shrunk = self.vectors @ (self.projections * (least / (self.eigenvalues + least))[:, None])
        misses = (self.leftover**2).sum(axis=0) + (shrunk**2).sum(axis=0)
        return bool(((targets**2).sum(axis=0) * (self._growth / MAX_GROWTH**2) > misses).any())

    def _confirm_nulls(self) -> bool:
        """Whether N cancels the rows to within the rounding of their values."""
        if self.rank == self.table.n_features:  # No higher rank is possible.
            return True
        nulls, shift = self.complement.T * self.roots, self.origin.feature_shift
        # Rows that the origin dwarfs are rounded into repeats of each other.
        involved = self.table.take(np.flatnonzero(np.abs(self.complement).max(axis=1) > _ZERO))
        parts = read_columns(involved, (0, len(shift)), np.zeros(len(shift)))
        squares = sum(np.vecdot(values, values) for _, values in parts)
        if np.any((squares > 0) & (MAX_GROWTH * squares < shift @ shift * self.design.centres)):
            return False

        def misfits(block: tuple[int, int]) -> Floats:
            sums = np.zeros(len(nulls))
            for places, values in self._read(block):
                noise = self._map(places, values).noise[0]
                sums += ((nulls @ values / np.where(noise > 0, noise, 1.0)) ** 2).sum(axis=1)
            return sums

        sums = parallel_reduce(misfits, self._blocks, operator.iadd)
        return bool(sums.max() <= self.table.n_features / self.table.n_rows)

    def _read(self, block: tuple[int, int]) -> Iterable[tuple[slice, Floats]]:
        return read_columns(self.table, block, self.origin.feature_shift * self.design.centres)

    def _read_mapped(self, block: tuple[int, int]) -> Iterable[tuple[slice, Floats]]:
        for places, values in self._read(block):
            self._map(places, values)
            yield places, values

    def _map(self, places: slice | Ints, values: Floats) -> LinearMap:
        shift = self.origin.feature_shift[places]
        return self.design.fit_rows(values, self.roots**2, shift, self.origin)

    def _kernel_of(self, block: tuple[int, int]) -> Floats:
        kernel, large = np.zeros((len(self.roots),) * 2), self._large
        with np.errstate(over="ignore", invalid="ignore"):  # Reported later, with the cause.
            # Otherwise the rotation centres. But the origin may lie far off dominant directions.
            is_mapped = self.design.standardize or self._dominant is not None
            for places, values in (self._read_mapped if is_mapped else self._read)(block):
                if self._dominant is not None:
                    values -= self._dominant.outputs @ self._dominant.directions[places].T
                values[:, large[(places.start <= large) & (large < places.stop)] - places.start] = 0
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
        if self._dominant is None:
            slopes[0][:, self._large] = shrunk @ self._large_slopes
        else:
            directions = self._dominant.directions
            slopes[0] -= slopes[0] @ directions @ directions.T
            slopes[0] += shrunk @ self._large_slopes @ directions.T
        coefs: Floats = LinearMap(self.design, origin, stats, n_features).coefficients(slopes)[0]
        return coefs

    def leave_each_out(self) -> tuple[Floats, int]:
        self._require_light_rows()
        rows, parts = np.arange(len(self.truth)), np.linalg.norm(self.complement, axis=1)
        if self._leading is not None:
            _require(np.vecdot(self._leading, self._leading).max() < 1 - _EVEN)
        sums, diagonal = self._single_sums(rows, self._gains())
        if len(shared := self._clear_parts(parts)):
            shares, spare = self._shares()[:, None], self.complement[shared]
            sums[shared] = shares * sums[shared] + (spare @ self.leftover)[:, None]
            diagonal[shared] = shares * diagonal[shared] + parts[shared, None, None] ** 2
        return self._outputs(rows, sums / diagonal), self._rank_less(len(shared) < len(rows))

    def leave_out(self, test: Ints) -> tuple[Floats, int]:
        self._require_light_rows()
        if self._leading is not None:
            _require(np.linalg.norm(self._leading[test], 2) ** 2 < 1 - _EVEN)
        # Combine the test rows so that the first few lie in the others' span, and the rest do not.
        vectors, spare, turn, shared = self.vectors[test], self.complement[test], None, test[:0]
        if spare.size:
            turn, parts, _ = np.linalg.svd(spare, full_matrices=len(spare) > spare.shape[1])
            shared = self._clear_parts(parts)
            vectors, spare = turn.T @ vectors, turn.T[shared] @ spare
        residuals = []
        for roots, share in zip(np.sqrt(self._gains()), self._shares(), strict=True):
            scaled = vectors * roots
            matrix, sides = scaled @ scaled.T, scaled @ (roots[:, None] * self.projections)
            if len(shared):
                matrix[shared] *= share
                matrix[shared, shared] += parts[shared] ** 2
                sides[shared] = share * sides[shared] + spare @ self.leftover
            solved = np.linalg.solve(matrix, sides)
            residuals.append(solved if turn is None else turn @ solved)
        rank = self._rank_less(len(test) - len(shared))
        return self._outputs(test, np.stack(residuals, axis=1)), rank

    def _require_light_rows(self) -> None:
        """A held-out residual is divided by the root of its row's weight, errors and all."""
        _require(self._growth * self._root_ratio < MAX_GROWTH * _EVEN_ROOTS)

    def _shares(self) -> Floats:
        """What turns each alpha's `_gains` into ``alpha / (e + alpha)``."""
        shares: Floats = self.alphas / (self.eigenvalues.min() + self.alphas)
        return shares

    def _clear_parts(self, parts: Floats) -> Ints:
        """Which of some rows' parts in N are not zero.

        Without a part of size s, the kernel may have an eigenvalue s^2 times its smallest.
        """
        shared = np.flatnonzero(parts > _ZERO)
        if len(shared):
            least = parts[shared].min()
            _require(least > _EVEN**2)
            _require(self._is_held or self._growth < _MAX_SPLIT_GROWTH * least**2)
        return shared


def _require(keeps_digits: bool | np.bool_) -> None:
    if not keeps_digits:
        raise TooFewDigitsError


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
