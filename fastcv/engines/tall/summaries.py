"""Held-out errors from one summary per cell: merge the training cells, fit, and score the rest.

Squared errors are a quadratic form in the test cells' summary, so they need no second pass.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Source
from fastcv.engines.base import ClosedFormEngine, Job, Outcome, fit_paths
from fastcv.engines.row_scoring import score_rows
from fastcv.errors import InputError
from fastcv.folds import CellRound, PairRound, Round
from fastcv.folds.cells import look_up
from fastcv.models.base import LinearModel
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.progress import tracked
from fastcv.runtime.threads import cut_rows, parallel_map
from fastcv.scoring.tally import Tally
from fastcv.summaries.merge import MergeTree
from fastcv.summaries.summary import Summaries

_BATCH_VALUES = 1 << 22  # Summaries held at once, when there are very many folds.
_FEW_CELLS = 32


class _Fitted(NamedTuple):
    """Some splits' fits, and whether their test and training summaries gave accurate errors."""

    coefs: Floats | None
    rank: int
    is_test_scored: bool
    is_train_scored: bool


class SummaryEngine(ClosedFormEngine):
    __slots__ = ()

    name, takes_many = "summaries", True

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        if model is not None and model.max_columns is not None and n_columns > model.max_columns:
            raise InputError(
                f"{type(model).__name__} takes at most {model.max_columns:,} columns, but got "
                f"{n_columns:,}. Choose some with columns=, or use Ridge, which takes any number."
            )
        return model is not None

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        if isinstance(splits, PairRound):
            return self._score_pair(splits)
        if self._needs_batches(splits):
            return self.leave_cells_out(splits.cells, splits.n_cells, splits.tested_cells, splits)
        return self._score_splits(self.store.source, splits, self._tree(splits), fits_total)

    def _needs_batches(self, splits: CellRound) -> bool:
        n_cells = splits.n_cells
        return n_cells > _FEW_CELLS and splits.is_partition and n_cells > self._batch_size(0)

    def _tree(self, splits: CellRound) -> MergeTree:
        return self.store.tree(splits.cells, splits.n_cells + (not splits.is_partition))

    def grid(self, model: LinearModel) -> tuple[Any, ...]:
        """The pass that a grid takes serves the first round too."""
        first = self.job.folds.rounds[0]
        if type(first) is CellRound and not self._needs_batches(first):
            self._accurately(partial(self._tree, first))
        return super().grid(model)

    def fit_sets(
        self, models: Sequence[LinearModel], train: Summaries, splits: Round | None, numbers: range
    ) -> tuple[Floats, int]:
        """`fit_paths`, for some of the training sets of ``splits``. All rows follow the last."""
        return fit_paths(models, train)

    def _errors(self, train: Summaries, test: Summaries) -> tuple[Floats, Ints] | None:
        model: LinearModel = self.models[0]
        return model.errors(train, test)

    def _over_spans(self, work: Callable[[tuple[int, int]], Any], n_sets: int) -> list[Any]:
        # Small solves run far below the speed of the row passes.
        origin, n_candidates = self.store.origin, len(self.links)
        effort = n_candidates * (origin.n_terms + 4 * origin.n_targets) + 200
        return parallel_map(work, cut_rows(n_sets, origin.n_terms**2 * effort))

    def _score_splits(
        self,
        source: Source,
        splits: CellRound,
        tree: MergeTree,
        fits_total: bool = False,
        within: tuple[Round, int] | None = None,
    ) -> Outcome:
        """If ``splits`` are a batch, ``within`` has their round and the number of the first."""
        whole, first = within or (splits, 0)
        store, scorer, models, links = self.store, self.scorer, self.models, self.links
        origin, options, n_splits, ranges = (
            store.origin,
            scorer.options,
            splits.n_splits,
            splits.ranges,
        )
        n_outputs = len(links) * origin.n_targets
        needs_coefs = scorer.needs_rows or options.keeps_fits or fits_total or len(models) > 1
        if needs_coefs and n_outputs * n_splits > 1000:
            advice = 'Use fewer candidates, or metric="mse".'
            require_memory(2 * n_splits * n_outputs * origin.width, "The coefficients", advice)
        tally = None if scorer.needs_rows else scorer.new_tally(n_splits, len(links))
        on_train = None
        if options.scores_training and options.metrics.fits_in_summaries:
            on_train = scorer.for_training_rows().new_tally(n_splits, len(links))

        def fit(span: tuple[int, int]) -> _Fitted:
            own = slice(*span)
            train, test = store.split(tree, ranges[own], fits_total and own.stop > n_splits)
            if tally and not needs_coefs and (found := self._errors(train, test)):
                _add_squared_errors(test, np.empty((len(test), 0, origin.width)), tally, own)
                tally.sums[0].losses[own] = found[0]
                return _Fitted(None, int(found[1].min()), True, False)
            coefs, rank = self.fit_sets(
                models, train, whole, range(first + span[0], first + span[1])
            )
            return _Fitted(
                coefs,
                rank,
                tally is not None and _add_squared_errors(test, coefs, tally, own),
                on_train is not None
                and _add_squared_errors(train[: len(test)], coefs, on_train, own),
            )

        parts = self._over_spans(fit, n_splits + fits_total)
        by_span, ranks, test_scored, train_scored = zip(*parts, strict=True)
        if tally and all(test_scored) and not needs_coefs:
            return Outcome(tally, min(ranks))
        if not needs_coefs and any(own is None for own in by_span):
            needs_coefs = True  # The shortcut lost digits, and left none to score the rows with.
            by_span = tuple(part.coefs for part in self._over_spans(fit, n_splits))
        coefs = by_span[0] if len(parts) == 1 else np.concatenate(by_span)
        total_coefs, coefs = coefs[-1] if fits_total else None, coefs[:n_splits]
        if not (tally and all(test_scored)):  # In a near-perfect fit, the test summary cancels.
            _, cells, split_of_cell = splits.test_rows(source)
            tally = score_rows(source, scorer, coefs, origin.shift, links, cells, split_of_cell)
        train_tallies = [on_train] if on_train and all(train_scored) else None
        return Outcome(tally, min(ranks), coefs, total_coefs, train_tallies)

    def _batch_size(self, n_cells: int) -> int:
        origin = self.store.origin
        return max(
            _FEW_CELLS, _BATCH_VALUES // (origin.n_terms * origin.width), math.isqrt(n_cells)
        )

    def leave_cells_out(
        self, cells: Any, n_cells: int, chosen: Ints, whole: Round | None = None
    ) -> Outcome:
        """Leave out each of the ``chosen`` cells of a partition, in batches that bound memory.

        ``whole`` is the round of just those splits, if there is one.
        """
        store, size = self.store, self._batch_size(len(chosen))
        n_batches = -(-len(chosen) // size)
        place_of_cell = np.full(n_cells, n_batches * size, np.int32)
        place_of_cell[chosen] = np.arange(len(chosen))
        places = look_up(place_of_cell, cells)
        batch_of_row = places // size
        others = store.tree(batch_of_row, n_batches + 1)
        members = np.flatnonzero(batch_of_row < n_batches)
        members = members[np.argsort(batch_of_row[members].astype(np.uint16), kind="stable")]
        bounds = batch_of_row[members].searchsorted(np.arange(n_batches + 1))
        outer = CellRound.partition(batch_of_row, n_batches + 1).ranges

        tally, keeps_fits = (
            self.scorer.new_tally(len(chosen), len(self.links)),
            self.job.options.keeps_fits,
        )
        ranks, fits, train_tallies = [], [], list[Tally]()
        for batch in tracked(range(n_batches), n_batches, "batch"):
            rows, first = members[bounds[batch] : bounds[batch + 1]], batch * size
            count = min(size, len(chosen) - first)
            splits = CellRound.partition(places[rows] - first, count + 1, np.arange(count))
            part = store.source.take(rows)
            own = store.summarise(part, splits.cells, count + 1).stored[:-1]
            matrices = np.concatenate([own, others.split(outer[[batch]])[0].stored])
            tree = MergeTree(Summaries(matrices, store.origin, store.factored))
            scored = self._score_splits(part, splits, tree, within=(whole or splits, first))
            tally.add(scored.tally, first, rows)
            ranks.append(scored.rank)
            fits += [scored.fits] * keeps_fits
            train_tallies += scored.train_tallies or ()
        on_train = train_tallies if len(train_tallies) == n_batches else None
        return Outcome(tally, min(ranks), np.concatenate(fits) if fits else None, None, on_train)

    def _score_pair(self, splits: PairRound) -> Outcome:
        store = self.store
        store.total()  # Bad values are reported by their place in the whole.
        ((train, test),) = splits.sides(store.source)
        coefs, rank = self.fit_sets(self.models, store.summarise(train), splits, range(1))
        part = score_rows(test, self.scorer, coefs, store.origin.shift, self.links)
        tally = self.scorer.new_tally(1, len(self.links)).add(part, rows=splits.test)
        return Outcome(tally, rank, coefs)


def _add_squared_errors(sets: Summaries, coefs: Floats, tally: Tally, splits: slice) -> bool:
    """Returns whether they kept their digits."""
    (sums,) = tally.sums
    return sets.squared_errors(coefs, sums.losses[splits], sums.targets[splits])
