"""Least squares and ridge with a column of many levels, whose dummies are never made.

One pass gives each fold's `LevelSummaries`, which merge into each training set's. `ridge`
fits those, and a second pass scores the test rows.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastcv.data.source import Source
from fastcv.design.transform import SQUARES
from fastcv.engines.base import ClosedFormEngine, Job, Outcome, refuse_weightless_rows
from fastcv.engines.levels.costs import elimination_cost, find_dummies
from fastcv.engines.levels.leverages import LevelHat, Spread, leave_groups_out, leave_rows_out
from fastcv.engines.levels.ridge import LevelProblem
from fastcv.engines.row_scoring import score_rows
from fastcv.engines.sparse.costs import Costs
from fastcv.folds import CellRound, PairRound, Round, RowRound
from fastcv.models.base import LinearModel
from fastcv.models.classes import bar_absent_classes, class_shares
from fastcv.models.ridge import OLS, RidgeFamily
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.progress import tracked
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.stability.route import accurately
from fastcv.summaries.level_rows import LevelReader
from fastcv.summaries.levels import LevelSummaries, map_unions, summarise_levels
from fastcv.summaries.store import SummaryStore

Result = TypeVar("Result")

_FEW_SPLITS = 32  # Up to this many, refits are quicker than a correction to the whole fit.
_BATCH_VALUES = 1 << 22
_MOST_VALUES = 1 << 26


class LevelEngine(ClosedFormEngine):
    """One path on the store's features. ``dense`` has all of them but the column's dummies."""

    __slots__ = ("_whole", "dense", "reader")

    name, is_wide = "levels", True

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        dummies, origin = find_dummies(job.data, store.features), store.origin
        places = (*range(dummies.start), *range(dummies.stop, store.source.n_features))
        features = places if store.features is None else [store.features[at] for at in places]
        self.dense = SummaryStore(store.source, places, job.data.names_within(features))
        self.dense.use_factors()
        self.reader = LevelReader(dummies, places, self.dense.origin)
        own = self.dense.origin.shift[: 1 + len(places) + origin.n_targets]
        shift = np.insert(own, 1 + dummies.start, np.zeros(len(dummies)))
        origin.shift[: len(shift)] = shift
        self._whole: LevelProblem | None = None

    @staticmethod
    def supports(model: Any, n_columns: int, job: Job) -> bool:
        if (own := elimination_cost(model, n_columns, job)) in (0, math.inf):
            return own == 0
        costs = Costs.of(model, n_columns, job)
        return costs is None or own <= costs.direct

    def _accurately(self, work: Callable[[], Result], splits: Round | None = None) -> Result:
        with single_threaded_blas:
            return accurately(self.dense, work, self.models, splits)

    def _problem(self, summary: LevelSummaries) -> LevelProblem:
        return LevelProblem(summary, self.dense.origin, self.models[0].design)

    def _whole_problem(self) -> LevelProblem:
        if self._whole is None:
            self._keep_whole(self._problem(summarise_levels(self.store.source, self.reader)))
        assert self._whole is not None
        return self._whole

    def _keep_whole(self, whole: LevelProblem) -> None:
        self._whole = whole
        self.dense.know_total(whole.total)

    def _column_squares(self, model: LinearModel) -> Floats:
        whole = self._whole_problem()
        dense = whole.map.stats[0, SQUARES, : whole.map.n_columns]
        dummies = whole.weights
        if model.design.centres:
            variances = whole.dummy_variances()
            dummies = whole.weights.sum() * (np.sign(variances) if model.standardize else variances)
        return np.insert(dense, self.reader.dummies.start, dummies)

    def _fit_all_rows(self, model: Any) -> tuple[Floats, int]:
        (coefs,), whole = self._room_for_fits(model, 1), self._whole_problem()
        self._fit(model, whole, coefs)
        return coefs, whole.rank

    def _room_for_fits(self, model: LinearModel, n_fits: int) -> Floats:
        origin = self.store.origin
        shape = (n_fits, len(model.path_values) * origin.n_targets, origin.width)
        advice = "Use fewer candidates or fewer splits."
        require_memory(shape[0] * shape[1] * shape[2], "The coefficients", advice)
        return np.zeros(shape)

    def _fit(self, model: RidgeFamily, problem: LevelProblem, coefs: Floats) -> None:
        alphas, origin = model.penalties(problem.origin), problem.origin
        by_penalty = coefs.reshape(len(alphas), origin.n_targets, -1)
        problem.fill_coefs(problem.solve(alphas), self.reader.dummies, by_penalty)
        if model.is_classifier and not model.fit_intercept:
            bar_absent_classes(coefs[None], class_shares(problem.target_means[None], origin))

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        if isinstance(splits, PairRound):
            outcome = self._score_pair(splits)
        else:
            outcome = self._correct_whole_fit(splits) or self._refit(splits)
        total_coefs = self._fit_all_rows(self.models[0])[0] if fits_total else None
        return outcome._replace(total_coefs=total_coefs)

    def _score(self, source: Source, coefs: Floats, *cells: Any) -> Tally:
        return score_rows(source, self.scorer, coefs, self.store.origin.shift, self.links, *cells)

    def _score_pair(self, splits: PairRound) -> Outcome:
        self._whole_problem()  # The test rows may hold bad values.
        ((train, test),) = splits.sides(self.store.source)
        problem = self._problem(summarise_levels(train, self.reader))
        coefs = self._room_for_fits(self.models[0], 1)
        self._fit(self.models[0], problem, coefs[0])
        tally = self.scorer.new_tally(1, len(self.links))
        return Outcome(tally.add(self._score(test, coefs), rows=splits.test), problem.rank, coefs)

    def _refit(self, splits: CellRound) -> Outcome:
        if splits.n_splits <= self._batch_size():
            coefs, rank = self._fit_splits(splits, splits.ranges)
            source, *cells = splits.test_rows(self.store.source)
            return Outcome(self._score(source, coefs, *cells), rank, coefs)
        tally = self.scorer.new_tally(splits.n_splits, len(self.links))
        return self._refit_in_batches(splits, np.arange(splits.n_splits), tally)

    def _batch_size(self) -> int:
        """So many folds' summaries take no more room than the rows."""
        width = self.dense.origin.width
        room = np.clip(self.store.source.n_rows * width, 2 * _BATCH_VALUES, _MOST_VALUES)
        return int(np.clip(room // (self.reader.n_levels * width + width**2), 1, 64))

    def _refit_in_batches(self, splits: CellRound, chosen: Ints, tally: Tally) -> Outcome:
        """Add the ``chosen`` splits to the tally."""
        keeps_fits, size, ranges = self.job.options.keeps_fits, self._batch_size(), splits.ranges
        fits = self._room_for_fits(self.models[0], len(chosen) * keeps_fits)
        ranks, split_of_row = [], splits.split_of_row()
        starts = range(0, len(chosen), size)
        scorer = Scorer(self.job.options._replace(max_slots=0), self.store.origin)
        for start in tracked(starts, len(starts), "batch"):
            batch = chosen[start : start + size]
            coefs, rank = self._fit_splits(splits, ranges[batch])
            rows = np.flatnonzero(np.isin(split_of_row, batch))
            places = np.arange(len(batch), dtype=np.int32)
            cells, source = batch.searchsorted(split_of_row[rows]), self.store.source.take(rows)
            given = (coefs, self.store.origin.shift, self.links, cells, places)
            tally.add(score_rows(source, scorer, *given), batch, rows)
            ranks.append(rank)
            if keeps_fits:
                fits[start : start + size] = coefs
        return Outcome(tally, min(ranks), fits if keeps_fits else None)

    def _fit_splits(self, splits: CellRound, ranges: Ints) -> tuple[Floats, int]:
        """One pass, for the coefficients of some splits, and their least rank."""
        (model,), coefs = self.models, self._room_for_fits(self.models[0], len(ranges))
        part_of_cell, members = _coarsest_parts(ranges, splits)
        parts = summarise_levels(self.store.source, self.reader, splits.cells, part_of_cell)
        if self._whole is None:
            members = np.vstack([members, np.ones(members.shape[1], bool)])

        def fit(number: int, summary: LevelSummaries) -> int:
            problem = self._problem(summary)
            if number == len(ranges):
                self._keep_whole(problem)
            else:
                self._fit(model, problem, coefs[number])
            return problem.rank

        return coefs, min(map_unions(fit, parts, members))

    def _correct_whole_fit(self, splits: CellRound) -> Outcome | None:
        """Leave out each row, or each of many groups of whole levels. None for other splits."""
        (model,), source, is_by_row = self.models, self.store.source, type(splits) is RowRound
        # In least squares, scales change only the predictions for rows with rank of their own.
        has_hat = model.has_hat or (is_by_row and type(model) is OLS and model.fit_intercept)
        if not has_hat or self.job.options.keeps_fits or splits.n_splits <= _FEW_SPLITS:
            return None
        if not (splits.is_partition and splits.n_splits == splits.n_cells):
            return None
        spread = Spread.of(source, self.reader, splits.cells)
        if not is_by_row and (spread.first_cells < spread.last_cells).any():
            return None
        whole = self._whole_problem()
        refuse_weightless_rows(int(spread.counts.sum()) - 1)
        hat = LevelHat(whole, model.penalties(whole.origin), spread)
        if is_by_row:
            tally, rows = leave_rows_out(source, self.reader, hat, self.scorer, self.links)
            set_aside, n_lost = np.array(rows), int((spread.counts == 1).any())
        else:
            tally, set_aside = self._leave_groups_out(splits, hat)
            n_lost = int(np.bincount(spread.last_cells[spread.counts > 0]).max())
        rank = whole.rank - n_lost
        if len(set_aside):
            rank = min(rank, self._refit_in_batches(splits, set_aside, tally).rank)
        return Outcome(tally, rank)

    def _leave_groups_out(self, splits: CellRound, hat: LevelHat) -> tuple[Tally, Ints]:
        """The tally, and the splits that it lacks."""
        origin, links, n_cells = self.dense.origin, self.links, splits.n_cells
        tally, set_aside = self.scorer.new_tally(n_cells, len(links)), []
        per_cell = origin.width * (origin.n_terms + len(links) * origin.n_targets)
        size = max(1, _BATCH_VALUES // per_cell)
        for start in tracked(range(0, n_cells, size), -(-n_cells // size), "batch"):
            batch = range(start, min(start + size, n_cells))
            coefs, is_high = leave_groups_out(
                self.store.source, self.reader, hat, splits.cells, batch
            )
            places = np.full(n_cells, -1, np.int32)
            places[batch] = np.where(is_high, -1, np.arange(len(batch)))
            given = (coefs, origin.shift, links, splits.cells, places)
            tally.add(
                score_rows(self.dense.source, self.scorer, *given), splits.split_of_cell[batch]
            )
            set_aside.append(splits.split_of_cell[batch][is_high])
        return tally, np.sort(np.concatenate(set_aside))


def _coarsest_parts(ranges: Ints, splits: CellRound) -> tuple[Ints, Bools]:
    """Join the cells that all splits treat alike.

    Returns each cell's part, with cell -1 last, and which parts each split trains on.
    """
    edges = np.unique(np.append(ranges[:, 2:], [0, splits.n_cells]))
    sizes, firsts = np.diff(edges), edges[:-1]
    if not splits.is_partition:
        sizes, firsts = np.append(sizes, 1), np.append(firsts, -1)
    is_within = (ranges[:, 2::2, None] <= firsts) & (firsts < ranges[:, 3::2, None])
    members, parts = np.unique(is_within.any(axis=1), axis=1, return_inverse=True)
    return parts.astype(np.int32).repeat(sizes), members
