"""Ridge on more columns than rows, with no matrix of columns by columns."""

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.design.origin import read_shifted
from fastcv.engines.kernel_rows import KernelRows
from fastcv.engines.row_space import RowSpace, StableRows
from fastcv.engines.summaries import refuse_weightless_rows, score_test_rows
from fastcv.engines.wide import Wide
from fastcv.folds import CellRound, PairRound, Round, RowRound
from fastcv.models.base import NotClosedFormError
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.progress import tracked
from fastcv.runtime.threads import parallel_map
from fastcv.scoring.tally import Tally
from fastcv.summaries.summary import TooFewDigitsError


class Dual(Wide):
    model: RidgeFamily
    _whole: RowSpace | None = None
    _checked = False

    def _decompose(self, rows: Ints, model: RidgeFamily) -> RowSpace:
        study, rows = self.study, self._with_weight(rows)
        is_all = len(rows) == self.table.n_rows and (np.diff(rows) == 1).all()
        table = self.table if is_all else self.table.take(rows)
        if not self._checked:
            self._checked = True
            refuse_bad_values(self.table if not is_all else self.table.select([]), study.name_of)
        try:
            return KernelRows(table, study.origin, model)
        except TooFewDigitsError:
            refuse_bad_values(self.table, study.name_of)
        self._refuse_swamping_rows()
        if model.judges_each_fit:
            raise NotClosedFormError
        return StableRows(table, study.origin, model)

    def whole(self) -> RowSpace:
        if self._whole is None:
            self._whole = self._decompose(np.arange(self.table.n_rows), self.model)
        return self._whole

    def fit(self, model: RidgeFamily) -> tuple[Floats, int]:
        return _coefficients(self.whole().for_model(model)), self.whole().rank

    def score_round(self, splits: Round) -> Tally:
        """One decomposition serves a round that leaves rows out; others need one per split."""
        by_rows = isinstance(splits, RowRound)
        wants = self.study.scorer.wants
        # Rows of zero weight are not in the decomposition, so this way they get no prediction.
        can_skip = self.counts.all() or not (wants.predictions or wants.metric.loss is None)
        leaves_out = isinstance(splits, CellRound) and splits.is_partition and can_skip
        if not self.model.has_hat or isinstance(splits, PairRound) or not (by_rows or leaves_out):
            return self._score_each_split(splits)
        scorer, n_rows, space = self.study.scorer, self.table.n_rows, self.whole()
        outputs = np.zeros((n_rows, len(space.alphas) * self.table.n_targets))
        if isinstance(splits, CellRound):
            split_of_row = splits.split_of_cell[splits.cells[0:n_rows]]
            tests = [test[self.counts[test]] for _, test in splits.pairs()]
            refuse_weightless_rows(int(self.counts.sum()) - max(map(len, tests)))
            places, tests = self.counts.cumsum() - 1, [test for test in tests if len(test)]
            results = parallel_map(space.leave_out, [places[test] for test in tests])
            for test, (own, _) in zip(tests, results, strict=True):
                outputs[test] = own
            rank = min((rank for _, rank in results), default=space.rank)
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


def _coefficients(space: RowSpace) -> Floats:
    coefs = space.coefficients()
    if space.model.is_classifier:
        means = np.average(space.truth, axis=0, weights=space.roots**2, keepdims=True)
        coefs = bar_absent_classes(coefs[None], class_shares(means, space.origin))[0]
    return coefs
