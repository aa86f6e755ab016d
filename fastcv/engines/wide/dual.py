"""Ridge on more columns than training rows, with no matrix of columns by columns.

The slopes are ``X' inv(X X' + alpha I) y``, so one decomposition of the rows serves every alpha
and, as `RowSpace` shows, every set of rows that is left out.
"""

from functools import partial
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.design.origin import read_shifted
from fastcv.engines.base import Job, Outcome, refuse_weightless_rows
from fastcv.engines.row_scoring import score_rows
from fastcv.engines.wide.base import WideEngine
from fastcv.engines.wide.kernel_rows import KernelRows
from fastcv.engines.wide.row_space import RowSpace, StableFit, StableRows
from fastcv.folds import Round
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.progress import tracked
from fastcv.runtime.threads import parallel_map

_FEW_COLUMNS = 32  # Any route is quick.


class DualEngine(WideEngine):
    _whole: RowSpace | None = None
    _checked = False

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        n_rows = job.folds.n_rows
        if 2 * n_columns < n_rows or not isinstance(model, RidgeFamily):
            return False
        if n_columns >= n_rows:
            return True
        # A training set with no more rows than columns has singular cross-products, and QR factors
        # for every split cost dozens of times as much as one kernel of up to twice the size.
        rounds = job.folds.rounds
        if n_columns < _FEW_COLUMNS or job.options.max_slots or not job.data.in_memory:
            return False
        is_one_solve = model.has_hat and all(splits.is_partition for splits in rounds)
        fewest = min(splits.sizes()[0].min() for splits in rounds)
        return bool(is_one_solve and fewest <= n_columns and not model.judges_each_fit)

    def _decompose(self, rows: Ints, stable: type[StableFit], model: RidgeFamily) -> RowSpace:
        store, rows = self.store, self._with_weight(rows)
        is_all = len(rows) == self.table.n_rows and (np.diff(rows) == 1).all()
        table = self.table if is_all else self.table.take(rows)
        if not self._checked:
            self._checked = True
            refuse_bad_values(self.table if not is_all else self.table.select([]), store.name_of)
        if store.factored and model.judges_each_fit:
            raise NotClosedFormError
        return (stable if store.factored else KernelRows)(table, store.origin, model)

    def whole(self) -> RowSpace:
        if self._whole is None or (self.store.factored and type(self._whole) is KernelRows):
            self._whole = self._decompose(np.arange(self.table.n_rows), StableRows, self.models[0])
        return self._whole

    def _fit_all_rows(self, model: RidgeFamily) -> tuple[Floats, int]:
        space = self._whole
        if space is None or (self.store.factored and type(space) is KernelRows):
            space = self._decompose(np.arange(self.table.n_rows), StableFit, model)
        return _coefficients(space.for_model(model)), space.rank

    def run_round(self, splits: Any, fits_total: bool) -> Outcome:
        """One decomposition serves a round that leaves rows out; others need one per split."""
        scorer, n_rows, options = self.scorer, self.table.n_rows, self.job.options
        # Rows of zero weight are not in the decomposition, so in blocks they get no prediction.
        can_skip = options.max_slots or self.counts.all() or not options.keeps_rows
        if not (self.models[0].has_hat and splits.is_partition and can_skip):
            return self._score_each_split(splits)
        space = self.whole()
        outputs = np.zeros((n_rows, len(space.alphas) * self.table.n_targets))
        if options.max_slots:
            refuse_weightless_rows(int(self.counts.sum()) - 1)
            outputs[self.counts], rank = space.leave_each_out()
            if len(absent := np.flatnonzero(~self.counts)):
                rows = read_shifted(self.table.take(absent), self.store.origin.shift)
                outputs[absent] = rows @ space.coefficients().T
        else:
            tests = [test[self.counts[test]] for _, test in splits.pairs()]
            refuse_weightless_rows(int(self.counts.sum()) - max(map(len, tests)))
            places, tests = self.counts.cumsum() - 1, [test for test in tests if len(test)]
            results = parallel_map(space.leave_out, [places[test] for test in tests])
            for test, (own, _) in zip(tests, results, strict=True):
                outputs[test] = own
            rank = min((rank for _, rank in results), default=space.rank)
        tally = scorer.new_tally(splits.n_splits, len(space.alphas))
        split_of_row = splits.split_of_cell[splits.cells[0:n_rows]]
        scorer.add_outputs(tally, self.table, (0, n_rows), split_of_row, outputs, self.links)
        if not options.keeps_fits:
            return Outcome(tally, rank)
        owners = split_of_row[self.counts]
        left_out = [np.flatnonzero(owners == split) for split in range(splits.n_splits)]
        held_out, every_output = outputs[self.counts], np.arange(outputs.shape[1])
        if len(space.alphas) > 1 and not options.scores_training:
            return Outcome(tally, rank, partial(space.coefficients_without, left_out, held_out))
        # The fit to all rows leaves none out, and can share the kernel's pass over X.
        fits_total &= type(space) is KernelRows
        sets = left_out + [np.empty(0, np.int64)] * fits_total
        fits = space.coefficients_without(sets, held_out, every_output)
        total = _barring_absent(space, fits[-1]) if fits_total else None
        return Outcome(tally, rank, fits[: splits.n_splits], total)

    def _score_each_split(self, splits: Round) -> Outcome:
        scorer, shift, links = self.scorer, self.store.origin.shift, self.links
        tally, ranks, fits = scorer.new_tally(splits.n_splits, len(links)), [], []
        for split, (train, test) in enumerate(tracked(splits.pairs(), splits.n_splits, "split")):
            space = self._decompose(train, StableFit, self.models[0])
            coefs = _coefficients(space)
            tally.add(
                score_rows(self.table.take(test), scorer, coefs[None], shift, links), split, test
            )
            ranks.append(space.rank)
            fits += [coefs] * self.job.options.keeps_fits
        return Outcome(tally, min(ranks), np.array(fits))


def _coefficients(space: RowSpace) -> Floats:
    return _barring_absent(space, space.coefficients())


def _barring_absent(space: RowSpace, coefs: Floats) -> Floats:
    if space.model.is_classifier:
        means = np.average(space.truth, axis=0, weights=space.roots**2, keepdims=True)
        coefs = bar_absent_classes(coefs[None], class_shares(means, space.origin))[0]
    return coefs
