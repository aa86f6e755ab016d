"""Decompose wide rows through their kernel ``K = X @ X.T``, built a few columns at a time.

`RowSpace` needs only the null space N of the weighted rows' kernel, and its inverse elsewhere,
``U diag(1 / (e + alpha)) U'``. The slopes are X' times that, times y, from one more pass.

The kernel squares the condition number, so it serves only while ``K + alpha I`` spans under 1e5
outside N, and the rows confirm N. What `large_columns` sets apart need not count towards that.
Where the penalty alone keeps the span that small, N is not told apart, and the rank is hidden.
"""

import operator
from collections.abc import Iterable

import numpy as np

from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.design.transform import CENTRE, N_STATS, SQUARES, LinearMap
from fastcv.engines.wide.large_columns import EVEN, Dominant, RowRotation, find_large_columns
from fastcv.engines.wide.row_space import RowSpace
from fastcv.models.ridge import RidgeFamily
from fastcv.models.solvers.cholesky import HIDDEN_RANK
from fastcv.models.solvers.kernel_matrix import inverse_parts, null_space, top_eigenvalue
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.simd import padded
from fastcv.runtime.threads import checkpoint, cut_rows, parallel_map, parallel_reduce
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.summary import MAX_GROWTH, TooFewDigitsError, require_digits

_BLOCK_VALUES = 1 << 21
_EVEN_ROOTS = 300  # Roots of weights that are this close need no care.
_ZERO = 1e-13  # Parts of N below this are its rounding errors.
_MAX_SPLIT_GROWTH = 10 * MAX_GROWTH  # For a bound that is seldom near: 10 digits stay.


class KernelRows(RowSpace):
    """By the kernel, for rows that are each clearly independent of the others, or clearly not."""

    def __init__(self, table: Table, origin: Origin, model: RidgeFamily) -> None:
        super().__init__(table, origin, model)
        self.table, self.design = table, model.design
        n_rows, self._first = table.n_rows, int(model.design.centres)
        require_memory(
            8 * n_rows**2, f"The kernel of {n_rows:,} rows", "Use fewer rows or columns."
        )
        require_digits(n_rows > self._first)
        self._root_ratio = self.roots.max() / self.roots.min()
        self._blocks = cut_rows(
            table.n_features, n_rows**2 // 2, at_least=_BLOCK_VALUES // n_rows // 2 + 1
        )
        self._mapped: list[tuple[slice, Floats, LinearMap]] = []
        self._dominant: Dominant | None = None
        self._least = np.inf  # A bound from above on the least eigenvalue of K + alpha I outside N.
        self._large: Ints = np.empty(0, np.int64)
        if not (self.design.standardize or model.judges_each_fit):
            with np.errstate(over="ignore", invalid="ignore"):
                self._large = find_large_columns(table, origin, self.design.centres)
        kernel = self._kernel()
        is_last_try = len(self._large) > 0 or model.judges_each_fit
        try:
            self._solve(kernel if is_last_try else kernel.copy(), self._large_values())
        except TooFewDigitsError:
            require_digits(not is_last_try)
            self._solve_without_dominant(kernel)

    def _solve_without_dominant(self, kernel: Floats) -> None:
        """Rounding X then costs the root of the whole condition number."""
        n_columns = self.table.n_features

        def read() -> Iterable[tuple[slice, Floats]]:
            return (part[:2] for part in self._read_mapped((0, n_columns)))

        found = self._dominant = Dominant.of(
            kernel, self.roots, self.design.centres, n_columns, MAX_GROWTH * self._least, read
        )
        # A path would need a slow decomposition, only to fail the check below.
        require_digits(len(self.alphas) == 1 or found.top / MAX_GROWTH**2 < self.alphas.min())
        self._solve(self._kernel(), found.outputs)
        require_digits(found.top / MAX_GROWTH**2 * self._growth < self._size)

    def _kernel(self) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            kernel: Floats = parallel_reduce(self._kernel_of, self._blocks, operator.iadd)
            require_digits(0 < kernel.max() < LARGEST_SQUARES)
        return kernel

    def _solve(self, kernel: Floats, large_values: Floats) -> None:
        """From the ``kernel``, which is used up, and the large columns that it lacks."""
        model, origin, largest = self.model, self.origin, kernel.max()
        rotation = self._rotation = RowRotation(self.roots, self.design.centres, large_values)
        # Beside an extreme row, the others would all pass for null.
        is_even = largest < MAX_GROWTH * kernel.diagonal()[kernel.diagonal() > 0].min()
        kernel = rotation.apply(rotation.apply(kernel.T, "L", "T"), "R", "N")
        kernel = np.ascontiguousarray(kernel.T[self._first :, self._first :])
        self._size = max(largest, top_eigenvalue(kernel.dot, kernel.diagonal()))
        self._decompose(kernel, rotation.triangle)

        # A stand-in for another library's solver must not meet that solver's cut-off.
        least = 0.0 if model.judges_each_fit else self.alphas.min()
        gains, vectors = self._size / (self.eigenvalues + least), self.vectors
        diagonal = np.einsum("ij,ij,j->i", vectors, vectors, gains)
        self._growth = top_eigenvalue(lambda v: vectors @ (v @ vectors * gains), diagonal)
        self._least = self._size / self._growth
        require_digits(self._growth < MAX_GROWTH)
        targets = self.truth if self.design.centres else self.truth + origin.target_shift
        targets = self.roots[:, None] * targets
        self.projections, self.leftover = vectors.T @ targets, self.complement.T @ targets
        if self.complement.size:
            require_digits(self._root_ratio < _EVEN_ROOTS)
            require_digits(
                is_even and not model.judges_each_fit and not self._fits_too_well(targets)
            )
            require_digits(self._confirm_nulls())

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

    def _large_values(self) -> Floats:
        if not len(large := self._large):
            return np.empty((len(self.roots), 0))
        in_order = np.sort(large)
        shift = self.origin.feature_shift[in_order] * self.design.centres
        columns = read_columns(self.table.select(in_order.tolist()), (0, len(large)), shift)
        values = np.hstack([part for _, part in columns])[:, in_order.searchsorted(large)]
        with np.errstate(over="ignore", invalid="ignore"):
            require_digits((self._map(large, values.copy()).stats[0, SQUARES] > 0).all())
        return values

    def _decompose(self, kernel: Floats, large: Floats) -> None:
        """Find U, e and N from the rotated kernel of the other columns, and the large ones."""
        n_large, sizes = len(large), np.full(len(kernel), self._size)
        kernel[:n_large, :n_large] += large @ large.T
        sizes[:n_large] += np.einsum("ij,ij->i", large, large)
        nulls, weakest = null_space(kernel, sizes)
        self._least = weakest * self._size + self.alphas.min()
        # This spares a decomposition whose growth is sure to be too large.
        require_digits(n_large > 0 or MAX_GROWTH * self._least > self._size)
        needs_nulls = self.origin.counts_rank or self.model.judges_each_fit
        self._hides_rank = bool(nulls.size) and self._is_held and not needs_nulls
        if self._hides_rank:
            nulls = nulls[:, :0]
        if nulls.size:  # This makes the kernel regular, and changes it nowhere else.
            kernel += (self._size * nulls) @ nulls.T
        checkpoint()
        vectors, self.eigenvalues = inverse_parts(
            kernel, self.alphas, self._size, n_large > 0, self._hides_rank
        )
        least = -self.alphas.min() / 2 if self._hides_rank else 0.0  # Zeros may round below 0.
        require_digits(self.eigenvalues.min() > least and nulls.shape[1] < len(kernel))
        if nulls.size:
            vectors -= nulls @ (nulls.T @ vectors)
        self._large_slopes = vectors[:n_large].T @ large  # Rotating back would round these away.
        both = np.zeros((len(self.roots), len(kernel) + nulls.shape[1]))
        np.concatenate([vectors, nulls], axis=1, out=both[self._first :])
        both = self._rotation.apply(both.T, "R", "T").T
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
            for _, values, fitted in self._read_mapped(block):
                noise = fitted.noise[0]
                sums += ((nulls @ values / np.where(noise > 0, noise, 1.0)) ** 2).sum(axis=1)
            return sums

        sums = parallel_reduce(misfits, self._blocks, operator.iadd)
        return bool(sums.max() <= self.table.n_features / self.table.n_rows)

    def _read(self, block: tuple[int, int]) -> Iterable[tuple[slice, Floats]]:
        return read_columns(self.table, block, self.origin.feature_shift * self.design.centres)

    def _read_mapped(self, block: tuple[int, int]) -> Iterable[tuple[slice, Floats, LinearMap]]:
        """The values must not be changed. If they are few, they are kept for the next pass."""
        parts = ((at, values, self._map(at, values)) for at, values in self._read(block))
        if len(self._blocks) > 1 or self.table.n_rows * self.table.n_features > _BLOCK_VALUES:
            return parts
        self._mapped = self._mapped or list(parts)
        return self._mapped

    def _map(self, places: slice | Ints, values: Floats) -> LinearMap:
        shift = self.origin.feature_shift[places]
        return self.design.fit_rows(values, self.roots**2, shift, self.origin)

    def _kernel_of(self, block: tuple[int, int]) -> Floats:
        kernel, large = np.zeros((len(self.roots),) * 2), self._large
        with np.errstate(over="ignore", invalid="ignore"):  # Reported later, with the cause.
            # Otherwise the rotation centres. But the origin may lie far off dominant directions.
            is_mapped = self.design.standardize or self._dominant is not None
            for places, values, *_ in self._read_mapped(block) if is_mapped else self._read(block):
                if self._dominant is not None:
                    along = self._dominant.outputs @ self._dominant.directions[places].T
                    values = np.subtract(values, along, out=along)
                elif not is_mapped:
                    own = large[(places.start <= large) & (large < places.stop)]
                    values[:, own - places.start] = 0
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
            for places, values, fitted in self._read_mapped(block):
                stats[:, :, places] = fitted.stats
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
        if (leading := self._rotation.leading) is not None:
            require_digits(np.vecdot(leading, leading).max() < 1 - EVEN)
        sums, diagonal = self._single_sums(rows, self._gains())
        if len(shared := self._clear_parts(parts)):
            shares, spare = self._shares()[:, None], self.complement[shared]
            sums[shared] = shares * sums[shared] + (spare @ self.leftover)[:, None]
            diagonal[shared] = shares * diagonal[shared] + parts[shared, None, None] ** 2
        return self._outputs(rows, sums / diagonal), self._rank_less(len(shared) < len(rows))

    def leave_out(self, test: Ints) -> tuple[Floats, int]:
        self._require_light_rows()
        if (leading := self._rotation.leading) is not None:
            require_digits(np.linalg.norm(leading[test], 2) ** 2 < 1 - EVEN)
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
        require_digits(self._growth * self._root_ratio < MAX_GROWTH * _EVEN_ROOTS)

    def _clear_parts(self, parts: Floats) -> Ints:
        """Which of some rows' parts in N are not zero.

        Without a part of size s, the kernel may have an eigenvalue s^2 times its smallest.
        """
        shared = np.flatnonzero(parts > _ZERO)
        if len(shared):
            least = parts[shared].min()
            require_digits(least > EVEN**2)
            require_digits(self._is_held or self._growth < _MAX_SPLIT_GROWTH * least**2)
        return shared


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
