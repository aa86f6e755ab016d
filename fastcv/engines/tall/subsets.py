"""Splits whose training and test sets are unions of the same few parts, as in a learning curve.

The parts are summarised once. Each split is a round of its own, since a row may be in one split's
subset and not in another's, but those that share their parts are fitted together.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcv.engines.base import Job, Outcome
from fastcv.engines.tall.summaries import SummaryEngine
from fastcv.folds import CellRound
from fastcv.folds.cells import MergedCells
from fastcv.folds.subsets import TEST, TRAIN
from fastcv.models.base import LinearModel
from fastcv.runtime.compile import Ints
from fastcv.stability.route import accurately
from fastcv.summaries.merge import MergeTree, merge_unions
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import Summaries

_MOST_SPLITS = 16
_KEPT_VALUES = 1 << 24


class SubsetEngine(SummaryEngine):
    __slots__ = ("_kept",)

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        self._kept: dict[tuple[int, bool], tuple[Ints, Summaries]] = {}

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        """Whether merging the parts costs less than reading the rows."""
        for splits in job.folds.rounds:
            cells = getattr(splits, "cells", None)
            if type(cells) is not MergedCells or len(cells.table) * (n_columns + 1) > len(cells):
                return False
        return SummaryEngine.supports(model, n_columns, job)

    def run(self) -> Iterator[Outcome]:
        rounds: Any = self.job.folds.rounds
        for _, sharing in itertools.groupby(rounds, lambda splits: id(splits.cells.parts)):
            while batch := list(itertools.islice(sharing, _MOST_SPLITS)):
                outcome = self._accurately(partial(self._score_together, batch), batch[0])
                for splits in batch[1:]:  # The route must vouch for each training set.
                    accurately(self.store, bool, self.models, splits)
                if self.job.options.scores_training and outcome.train_tallies is None:
                    tallies = map(self._score_training, batch, outcome.fits[:, None])
                    outcome = outcome._replace(train_tallies=itertools.chain.from_iterable(tallies))
                yield outcome

    def _score_together(self, batch: Sequence[Any]) -> Outcome:
        """As one round, with a cell for each test set and then one for each training set."""
        shared, count = batch[0].cells, len(batch)
        tables = np.array([splits.cells.table for splits in batch])
        is_tested = tables == TEST
        cells = merge_unions(self._summaries_of(shared), np.vstack([is_tested, tables == TRAIN]))
        ranges = np.arange(count)[:, None] + np.array([0, 1, count, count + 1, 0, 0])
        tested_by = np.where(is_tested.any(axis=0), is_tested.argmax(axis=0), -1)
        tests = CellRound(
            MergedCells(shared.parts, shared.part_sizes, tested_by), 2 * count, ranges
        )
        return self._score_splits(self.store.source, tests, MergeTree(cells))

    def _summaries_of(self, cells: MergedCells) -> Summaries:
        """They are kept beside their parts, so that no other array can take those parts' ``id``."""
        key = id(cells.parts), self.store.factored
        if key not in self._kept:
            if sum(each.stored.size for _, each in self._kept.values()) > _KEPT_VALUES:
                self._kept.popitem()
            self._kept[key] = cells.parts, self.store.tree(cells.parts, len(cells.table)).cells
        return self._kept[key][1]
