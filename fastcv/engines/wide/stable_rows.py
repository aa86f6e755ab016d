"""The stable route's `RowSpace`: from QR factors of the rows, with nothing squared."""

import numpy as np
from scipy.linalg import solve_triangular

from fastcv.data.table import Table
from fastcv.design.origin import Origin, read_shifted
from fastcv.engines.wide.row_space import RowSpace
from fastcv.models.ridge import RidgeFamily
from fastcv.models.solvers.cholesky import HIDDEN_RANK
from fastcv.models.solvers.spectrum import graded_svd
from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.runtime.limits import require_memory
from fastcv.runtime.threads import checkpoint, parallel_map
from fastcv.summaries.rows import problem_from_rows, rank_of_rows
from fastcv.summaries.summary import MAX_GROWTH

_CLEAR = 1e-4  # Entries of U and N above this have the digits to divide by.
_ZERO = 1e-8  # Entries of N below this may be rounding.
_HELD = 1e-3  # A penalty that alone holds some test rows must give ``I - H`` such roots on them.
_FADED = 1e-60  # A share that changes no digit.
_FAINT = 1e-6  # Sums of squared entries of U below this have under 10 digits to divide by.


class StableFit(RowSpace):
    """By QR of the rows themselves. It gives their coefficients, and can leave none out.

    ``background`` rows are always in the training set.
    """

    _tracks_rows = False

    def __init__(
        self, table: Table, origin: Origin, model: RidgeFamily, background: Floats | None = None
    ) -> None:
        super().__init__(table, origin, model)
        what = f"The stable route on {table.n_rows:,} rows of {origin.n_terms - 1:,} columns"
        advice = "Rescale the columns alike and drop repeated rows, or use fewer columns."
        require_memory(10 * table.n_rows * origin.width, what, advice)
        self.plain = read_shifted(table, origin.shift)
        self.rows = self.plain * self.roots[:, None]
        if background is not None:
            self.rows = np.vstack([self.rows, background[background.any(axis=1)]])
        self.problem = problem_from_rows(self.rows, origin, model.design, self._tracks_rows)

    @property
    def rank(self) -> int:
        return self.problem.rank

    def coefficients(self) -> Floats:
        reduced = self.problem.reduced
        untracked = reduced._replace(rotated=reduced.rotated[:, : self.origin.n_targets])
        return self.model.solve(self.problem._replace(reduced=untracked))


class StableRows(StableFit):
    """With an SVD as well, by which rows are left out."""

    _tracks_rows = True

    def __init__(
        self, table: Table, origin: Origin, model: RidgeFamily, background: Floats | None = None
    ) -> None:
        super().__init__(table, origin, model, background)
        factor, rotated, leftover, _ = self.problem.reduced
        left, values, right = graded_svd(factor, self.alphas.min())
        self._directions = right * values
        n_targets, n_rows = origin.n_targets, table.n_rows
        self.eigenvalues, self.projections = values**2, left.T @ rotated[:, :n_targets]
        self.vectors = rotated[:, n_targets:][:, :n_rows].T @ left
        self.complement, self.leftover = (
            leftover[:, n_targets:][:, :n_rows].T,
            leftover[:, :n_targets],
        )
        self.is_heavy = self.roots >= _CLEAR * self.roots.max()

    def _from_shrunk(self, shrunk: Floats) -> Floats:
        slopes = self.problem.reduced.expand(self._directions @ shrunk.T)
        return self.problem.coefficients(slopes.T)

    @lazy
    def has_own_rank(self) -> Bools:
        """Which rows lie outside the span of the others."""
        verdicts: Bools = np.linalg.norm(self.complement, axis=1) < _ZERO
        if self.complement.shape[1]:
            self._confirm(np.flatnonzero(verdicts), verdicts)
        return verdicts

    @lazy
    def _diagonal(self) -> tuple[Floats, Floats]:
        """Each row's part in small directions, by alpha, and the least that is not too faint.

        On wide data, a direction that is small for most rows would trouble a refit as much.
        """
        diagonal = self.vectors**2 @ self._gains().T
        usual = np.quantile(diagonal, 0.75, axis=0) if len(self.rows) == len(diagonal) else 1.0
        return diagonal, np.broadcast_to(_FAINT * usual, len(self.alphas))

    @lazy
    def _stands_alone(self) -> Bools:
        """Rows with rank of their own, less those that are too faint."""
        diagonal, least = self._diagonal
        return self.has_own_rank & (diagonal >= least).all(axis=1)

    @lazy
    def _is_nearly_singular(self) -> bool:
        values = self.eigenvalues
        return bool(len(values) and np.median(values) > MAX_GROWTH**2 * values.min())

    def _confirm(self, suspects: Ints, verdicts: Bools) -> None:
        """A gross outlier looks the same in N. Counting ranks tells them apart, many at a time."""
        if len(suspects) == 0:
            return
        if self._rank_without(suspects) == self.rank - len(suspects):
            return
        if len(suspects) == 1:
            verdicts[suspects] = False
        else:
            for half in np.array_split(suspects, 2):
                self._confirm(half, verdicts)

    def _rank_without(self, rows: Ints) -> int | None:
        """None if no weight is left."""
        checkpoint()
        others = np.delete(self.rows, rows, axis=0)
        return rank_of_rows(others, self.origin, self.model.design) if others[:, 0].any() else None

    def _refit(self, test: Ints) -> tuple[Floats, int]:
        problem = problem_from_rows(
            np.delete(self.rows, test, axis=0), self.origin, self.model.design
        )
        return self.plain[test] @ self.model.solve(problem).T, problem.rank

    def _shrinkage(self) -> Floats:
        return self.alphas[:, None] / (self.eigenvalues + self.alphas[:, None])

    def leave_each_out(self) -> tuple[Floats, int]:
        outputs, rank = (
            np.empty((len(self.truth), len(self.alphas) * self.origin.n_targets)),
            self.rank,
        )
        spare = np.einsum("ij,ij->i", self.complement, self.complement)
        alone, shared = self._stands_alone & self.is_heavy, (spare > _CLEAR**2) & self.is_heavy
        if len(rows := np.flatnonzero(alone)):
            sums, diagonal = self._single_sums(rows, self._gains())
            outputs[rows], rank = self._outputs(rows, sums / diagonal), rank - 1
        if len(rows := np.flatnonzero(shared)):
            sums, diagonal = self._single_sums(rows, self._shrinkage())
            sums += (self.complement[rows] @ self.leftover)[:, None]
            outputs[rows] = self._outputs(rows, sums / (diagonal + spare[rows, None, None]))
        doubtful = list(np.flatnonzero(~alone & ~shared)[:, None])
        for row, (own, own_rank) in zip(doubtful, parallel_map(self._refit, doubtful), strict=True):
            outputs[row], rank = own, min(rank, own_rank)
        return outputs, rank

    def leave_out(self, test: Ints) -> tuple[Floats, int]:
        if not self.is_heavy[test].all() or (found := self._combine(test)) is None:
            return self._refit(test)
        turn, spare, leftover, rank = found
        vectors = self.vectors[test, ::-1].T  # Largest first, so that small ones keep their digits.
        if turn is not None:
            vectors = vectors @ turn
        # Those with rank of their own come last. With no penalty, they are a limit as it fades.
        n_own, residuals = 0 if rank == HIDDEN_RANK else self.rank - rank, []
        shares = np.maximum(self._shares(), _FADED)
        for gains, share, least in zip(self._gains(), shares, self._diagonal[1], strict=True):
            roots = np.sqrt(share * gains)[::-1, None]
            rotation, triangle = np.linalg.qr(np.vstack([spare, roots * vectors]))
            shared, own = np.split(np.abs(triangle.diagonal()), [len(test) - n_own])
            # Large test rows may be nearly alike.
            if any(each.min() < _CLEAR * each.max() for each in (shared, own) if len(each)):
                return self._refit(test)
            if turn is not None and own.min() ** 2 < share * least:
                return self._refit(test)
            if rank == HIDDEN_RANK and not np.linalg.svd(triangle, compute_uv=False)[-1] > _HELD:
                return self._refit(test)
            sides = rotation.T @ np.vstack([leftover, roots * self.projections[::-1]])
            solved = solve_triangular(triangle, sides)
            residuals.append(solved if turn is None else turn @ solved)
        return self._outputs(test, np.stack(residuals, axis=1)), rank

    def _combine(self, test: Ints) -> tuple[Floats | None, Floats, Floats, int] | None:
        """Combine test rows so that the first few lie in the others' span, and the rest do not.

        Gives the combinations if any are needed, N' on them, N'y, and the rank without the rows.
        It is None if some are in doubt.
        """
        spare, leftover = self.complement[test].T, self.leftover
        # Rows that are nearly dependent mix their direction with N. A penalty needs both in full.
        is_blurred = spare.size and self._is_nearly_singular
        if self._stands_alone[test].all() and not (is_blurred and self.alphas.min() > 0):
            return None, spare[:0], leftover[:0], self.rank - len(test)
        parts = np.linalg.svd(spare, compute_uv=False)
        if (n_shared := int((parts > _CLEAR).sum())) == len(test):
            return None, spare, leftover, self.rank
        if np.less(*self._diagonal).any():  # An extreme row, whose rounding blurs the others.
            return None
        if self.alphas.min() > 0 and not self.origin.counts_rank:
            return None, spare, leftover, HIDDEN_RANK  # Only the penalty may hold the rest.
        rank = self.rank - len(test) + n_shared
        if is_blurred or not n_shared or (parts[n_shared:] > _ZERO).any():
            return None
        is_sure = n_shared in (len(spare), (~self.has_own_rank[test]).sum())
        if not (is_sure or self._rank_without(test) == rank):
            return None
        left, parts, right = np.linalg.svd(spare, full_matrices=len(spare) < len(test))
        spare = np.eye(n_shared, len(test)) * parts[:n_shared, None]
        return right.T, spare, left[:, :n_shared].T @ leftover, rank
