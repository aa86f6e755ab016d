"""Ridge on more columns than training rows, with no matrix of columns by columns.

The slopes are ``X' inv(X X' + alpha I) y``, so one decomposition of the rows serves every alpha
and, as `RowSpace` shows, every set of rows that is left out.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.design.origin import read_shifted
from fastcv.engines.base import Job, Outcome, refuse_weightless_rows
from fastcv.engines.row_scoring import score_rows
from fastcv.engines.wide.base import WideEngine
from fastcv.engines.wide.costs import CALLS, kernel_costs, stable_costs
from fastcv.engines.wide.kernel_rows import KernelRows
from fastcv.engines.wide.row_space import RowSpace
from fastcv.engines.wide.stable_rows import StableFit, StableRows
from fastcv.folds import PairRound, Round
from fastcv.folds.indices import Pair
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.progress import tracked
from fastcv.runtime.threads import parallel_map, team_size
from fastcv.scoring.tally import Tally

_FEW_COLUMNS = 32  # Any route is quick.
_LEAST_KEPT = 1 / 32  # Leaving out all but a share of the weight grows errors by its inverse.
_MOST_SHARED_VALUES = 1 << 22


class _LeftOut(NamedTuple):
    """Each split's rows of the decomposition, their held-out outputs, and the least rank."""

    sets: Sequence[Ints]
    outputs: Sequence[Floats]
    rank: int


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
            refuse_bad_values(self.table if not is_all else self.table.select([]), store.name_of)
            self._checked = True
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
        """Leave each split's other rows out of one decomposition, or decompose its own."""
        scorer, n_rows, options = self.scorer, self.table.n_rows, self.job.options
        # Rows of zero weight are not in the decomposition, so in blocks they get no prediction.
        can_skip = options.max_slots or self.counts.all() or not options.keeps_rows
        if not (self.models[0].has_hat and can_skip and self._is_whole_quicker(splits)):
            return self._score_each_split(splits)
        space, split_of_row = self.whole(), splits.split_of_row()
        outputs = np.zeros((n_rows, len(space.alphas) * self.table.n_targets))
        leave_out = self._leave_each_out if options.max_slots else self._leave_sets_out
        sets, held_out, rank = leave_out(space, splits, outputs)
        tally = scorer.new_tally(splits.n_splits, len(space.alphas))
        scorer.add_outputs(tally, self.table, (0, n_rows), split_of_row, outputs, self.links)
        if not options.keeps_fits:
            return Outcome(tally, rank)
        if len(space.alphas) > 1 and not options.scores_training:
            return Outcome(tally, rank, partial(space.coefficients_without, sets, held_out))
        # The fit to all rows leaves none out, and can share the kernel's pass over X.
        if fits_total := fits_total and type(space) is KernelRows:
            sets, held_out = [*sets, np.empty(0, np.int64)], [*held_out, outputs[:0]]
        fits = space.coefficients_without(sets, held_out, np.arange(outputs.shape[1]))
        total = _barring_absent(space, fits[-1]) if fits_total else None
        return Outcome(tally, rank, fits[: splits.n_splits], total)

    def _is_whole_quicker(self, splits: Round) -> bool:
        if self.job.options.max_slots or isinstance(splits, PairRound):
            return splits.is_partition
        kept, n_alphas = splits.sizes()[0], len(self.models[0].path_values)
        by_weight = (self.weights[train].sum() for train, _ in splits.pairs())
        least = min(kept if self.table.weights is None else by_weight)
        if least < _LEAST_KEPT * self.weights.sum():
            return False
        costs = stable_costs if self.store.factored else kernel_costs
        whole, each = costs(self.table.n_rows, self.table.n_features, kept.astype(float), n_alphas)
        return whole < each

    def _leave_each_out(self, space: RowSpace, splits: Any, outputs: Floats) -> _LeftOut:
        """Fill the rows' ``outputs``."""
        refuse_weightless_rows(int(self.counts.sum()) - 1)
        held_out, rank = space.leave_each_out()
        outputs[self.counts] = held_out
        if len(absent := np.flatnonzero(~self.counts)):
            rows = read_shifted(self.table.take(absent), self.store.origin.shift)
            outputs[absent] = rows @ space.coefficients().T
        owners = splits.split_of_row()[self.counts]
        n_kept = splits.n_splits * self.job.options.keeps_fits
        sets = [np.flatnonzero(owners == split) for split in range(n_kept)]
        return _LeftOut(sets, [held_out[rows] for rows in sets], rank)

    def _leave_sets_out(self, space: RowSpace, splits: Any, outputs: Floats) -> _LeftOut:
        """Fill the test rows' ``outputs``."""
        places, sets, tests = self.counts.cumsum() - 1, [], []
        for train, test in splits.pairs():
            sets.append(np.delete(np.arange(len(space.truth)), places[self._with_weight(train)]))
            tests.append(test[self.counts[test]])

        def leave_out(rows: Ints) -> tuple[Floats, int]:
            return space.leave_out(rows) if len(rows) else (outputs[:0], space.rank)

        held_out, ranks = zip(*parallel_map(leave_out, sets), strict=True)
        for test, rows, own in zip(tests, sets, held_out, strict=True):
            outputs[test] = own[rows.searchsorted(places[test])]
        return _LeftOut(sets, held_out, min(ranks))

    def _score_each_split(self, splits: Round) -> Outcome:
        scorer, table, shift, links = self.scorer, self.table, self.store.origin.shift, self.links

        def score(pair: Pair) -> tuple[Tally, Floats, int]:
            space = self._decompose(pair[0], StableFit, self.models[0])
            coefs = _coefficients(space)
            part = score_rows(table.take(pair[1]), scorer, coefs[None], shift, links)
            return part, coefs, space.rank

        # Threads take a split each, unless that is too little work, or too many rows to hold.
        n_values = table.n_rows * table.n_features
        is_shared = n_values * table.n_rows > CALLS and n_values < _MOST_SHARED_VALUES
        pairs, size = splits.pairs(), team_size() if is_shared else 1
        batches = iter(lambda: list(itertools.islice(pairs, size)), [])
        scored = (zip(batch, parallel_map(score, batch), strict=True) for batch in batches)
        each = tracked(itertools.chain.from_iterable(scored), splits.n_splits, "split")
        tally, ranks, fits = scorer.new_tally(splits.n_splits, len(links)), [], []
        for split, ((_, test), (part, coefs, rank)) in enumerate(each):
            tally.add(part, split, test)
            ranks.append(rank)
            fits += [coefs] * self.job.options.keeps_fits
        return Outcome(tally, min(ranks), np.array(fits))


def _coefficients(space: RowSpace) -> Floats:
    return _barring_absent(space, space.coefficients())


def _barring_absent(space: RowSpace, coefs: Floats) -> Floats:
    if space.model.is_classifier:
        means = np.average(space.truth, axis=0, weights=space.roots**2, keepdims=True)
        coefs = bar_absent_classes(coefs[None], class_shares(means, space.origin))[0]
    return coefs
