"""Ridge on more columns than rows, through the kernel ``X @ X.T``, a few columns at a time."""

import operator
from collections.abc import Iterable

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.table import Table
from fastcv.engines.row_space import RowSpace, StableRows
from fastcv.engines.study import Study
from fastcv.engines.summaries import refuse_weightless_rows, score_test_rows
from fastcv.folds import CellRound, PairRound, Round, RowRound
from fastcv.models.base import NotClosedFormError
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.ridge import RidgeFamily
from fastcv.results.tally import Tally
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.progress import tracked
from fastcv.runtime.simd import padded
from fastcv.runtime.threads import cut_rows, parallel_map, parallel_reduce
from fastcv.summaries.moments import (
    CENTRE,
    EVERY_COLUMN,
    LARGEST_SQUARES,
    SCALE,
    rounding_noise,
    to_terms,
)
from fastcv.summaries.origin import Origin, read_shifted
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

    def _read(self, block: tuple[int, int]) -> Iterable[tuple[slice, Floats, Floats, Floats]]:
        """Some columns at a time: their places, weighted values, and centres and scales."""
        table, weights = self.table, self.roots**2
        step = max(256, _BLOCK_VALUES // table.n_rows)
        for start in range(block[0], block[1], step):
            places = slice(start, min(start + step, block[1]))
            shift = self.origin.feature_shift[places]
            values = read_columns(table, places, shift * self.design.centres)
            centres = weights @ values / weights.sum() if self.design.centres else -shift
            scales = np.ones(len(shift))
            if self.design.standardize:
                values -= centres
                squares = np.einsum("i,ij,ij->j", weights, values, values)
                shifted, raw = (
                    squares + weights.sum() * at**2 for at in (centres, centres + shift)
                )
                varies = np.sqrt(squares) > rounding_noise(shifted, raw)
                scales[varies] = np.sqrt(squares[varies] / weights.sum())
                values *= varies / scales
            if table.weights is not None:
                values *= self.roots[:, None]
            yield places, values, centres, scales

    def _kernel_of(self, block: tuple[int, int]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # Reported later, with the cause.
            return sum(values @ values.T for _, values, _, _ in self._read(block))  # type: ignore[return-value]

    def coefficients(self) -> Floats:
        n_features, origin = self.table.n_features, self.origin
        shrunk = self.projections.T / (self.eigenvalues + self.alphas[:, None, None])
        duals = shrunk.reshape(-1, self.rank) @ self.vectors.T
        slopes = np.empty((1, len(duals), n_features))
        stats = np.ones((1, 4, n_features + origin.n_targets))
        means = np.average(self.truth, axis=0, weights=self.roots**2)
        stats[0, CENTRE, n_features:] = means if self.design.fit_intercept else -origin.target_shift

        def fill(block: tuple[int, int]) -> None:
            for places, values, centres, scales in self._read(block):
                slopes[0, :, places] = duals @ values
                stats[0, CENTRE, places], stats[0, SCALE, places] = centres, scales

        parallel_map(fill, self._blocks)
        coefs: Floats = to_terms(slopes, stats, EVERY_COLUMN, origin.width)[0]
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


def read_columns(table: Table, places: slice, shift: Floats) -> Floats:
    """A copy of some adjacent features, minus ``shift``."""
    part = table.select(range(places.start, places.stop)).without_targets()
    full_shift = np.zeros(padded(1 + len(shift)))
    full_shift[1 : 1 + len(shift)] = shift
    return read_shifted(part, full_shift)[:, 1 : 1 + len(shift)]


def _coefficients(space: RowSpace) -> Floats:
    coefs = space.coefficients()
    if space.model.is_classifier:
        means = np.average(space.truth, axis=0, weights=space.roots**2, keepdims=True)
        coefs = bar_absent_classes(coefs[None], class_shares(means, space.origin))[0]
    return coefs


class Dual:
    """A wide path on a study's rows, all of whose features it uses."""

    def __init__(self, study: Study, model: RidgeFamily) -> None:
        self.study, self.model = study, model
        self.table = study.source.gather(np.arange(study.source.n_rows))
        if isinstance(study.source, Table):
            self.table = study.source
        weights = self.table.read_weights(0, self.table.n_rows)
        self.counts = weights > 0 if len(weights) else np.ones(self.table.n_rows, bool)
        self._whole: RowSpace | None = None
        self._checked = False

    def _decompose(self, rows: Ints, model: RidgeFamily) -> RowSpace:
        study, rows = self.study, rows[self.counts[rows]]
        refuse_weightless_rows(len(rows))
        is_all = len(rows) == self.table.n_rows and (np.diff(rows) == 1).all()
        table = self.table if is_all else self.table.take(rows)
        if not self._checked:
            self._checked = True
            refuse_bad_values(self.table if not is_all else self.table.select([]), study.name_of)
        try:
            return KernelRows(table, study.origin, model)
        except TooFewDigitsError:
            refuse_bad_values(self.table, study.name_of)
        if model.judges_each_fit:
            raise NotClosedFormError
        return StableRows(table, study.origin, model)

    def whole(self) -> RowSpace:
        if self._whole is None:
            self._whole = self._decompose(np.arange(self.table.n_rows), self.model)
        return self._whole

    def fit(self, model: RidgeFamily) -> tuple[Floats, int]:
        """The coefficients on all rows, for some of this path's penalties, and the rank."""
        return _coefficients(self.whole().for_model(model)), self.whole().rank

    def spreads(self) -> Floats:
        """Each column's sum of squares about its mean, for a grid."""
        table, origin = self.table, self.study.origin
        weights = table.read_weights(0, table.n_rows, origin.weight_unit)
        weights = weights if len(weights) else np.ones(table.n_rows)
        refuse_bad_values(table, self.study.name_of)
        squares, step = [], max(256, _BLOCK_VALUES // table.n_rows)
        for start in range(0, table.n_features, step):
            places = slice(start, min(start + step, table.n_features))
            values = read_columns(table, places, origin.feature_shift[places])
            squares.append(weights @ (values - weights @ values / weights.sum()) ** 2)
        spreads = np.concatenate(squares)
        return np.where(spreads > 0, weights.sum(), 0.0) if self.model.standardize else spreads

    def score_round(self, splits: Round) -> Tally:
        """One decomposition serves a round that leaves rows out; others need one per split."""
        by_rows = isinstance(splits, RowRound)
        leaves_out = isinstance(splits, CellRound) and splits.is_partition and self.counts.all()
        if not self.model.has_hat or isinstance(splits, PairRound) or not (by_rows or leaves_out):
            return self._score_each_split(splits)
        scorer, n_rows, space = self.study.scorer, self.table.n_rows, self.whole()
        outputs = np.zeros((n_rows, len(space.alphas) * self.table.n_targets))
        if isinstance(splits, CellRound):
            split_of_row = splits.split_of_cell[splits.cells[0:n_rows]]
            tests = [test for _, test in splits.pairs()]
            results = parallel_map(space.leave_out, tests)
            for test, (own, _) in zip(tests, results, strict=True):
                outputs[test] = own
            rank = min(rank for _, rank in results)
        else:
            refuse_weightless_rows(int(self.counts.sum()) - 1)
            split_of_row = scorer.batches(np.arange(n_rows))
            outputs[self.counts], rank = space.leave_each_out()
            if len(absent := np.flatnonzero(~self.counts)):
                rows = read_shifted(self.table.take(absent), self.study.origin.shift)
                outputs[absent] = rows @ space.coefficients().T
        tally = scorer.empty(scorer.wants.n_batches or splits.n_splits, len(space.alphas))
        scorer.add_outputs(tally, self.table, (0, n_rows), split_of_row, outputs)
        tally.ranks = [rank] * len(space.alphas)
        return tally

    def _score_each_split(self, splits: Round) -> Tally:
        scorer, n_candidates = self.study.scorer, len(self.model.path_values)
        n_splits = scorer.wants.n_batches or splits.n_splits
        tally = scorer.empty(n_splits, n_candidates)
        for split, (train, test) in enumerate(tracked(splits.pairs(), splits.n_splits, "split")):
            space = self._decompose(train, self.model)
            coefs, ranks = _coefficients(space)[None], [space.rank] * n_candidates
            part = score_test_rows(self.study, coefs, ranks, (), test)
            tally.add(part, split % n_splits)
        return tally
