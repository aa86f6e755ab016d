"""Held-out errors from one summary per cell: merge the training cells, fit, and score the rest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.data.source import Source
from fastcv.engines.predict import score_rows
from fastcv.engines.study import Study
from fastcv.errors import InputError
from fastcv.folds import CellRound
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

Models = Sequence[LinearModel]


def count_candidates(models: Models) -> int:
    return sum(len(model.path_values) for model in models)


def log_odds_flags(models: Models) -> list[bool]:
    return [model.outputs_log_odds for model in models for _ in model.path_values]


def fit_all(models: Models, train: Summaries) -> tuple[Floats, list[int]]:
    """All candidates' coefficients on each training set, and each one's least rank, or -1."""
    parts, ranks = [], []
    for model in models:
        coefs, own_ranks = model.fit(train)
        parts.append(coefs)
        ranks += [-1 if own_ranks is None else min(own_ranks.tolist())] * len(model.path_values)
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1), ranks


def refuse_weightless(train: Summaries) -> None:
    if train.origin.is_weighted and not train.matrices[:, 0, 0].all():
        refuse_weightless_rows(0)


def refuse_weightless_rows(n_weighted_rows: int) -> None:
    if n_weighted_rows < 1:
        raise InputError(
            "sample_weight is zero for every training row of a split, so nothing can be fitted. "
            "Drop the rows of zero weight, and make the folds from the rest."
        )


def score_round(study: Study, models: Models, splits: CellRound, fit_total: bool) -> Tally:
    """Score a round. With ``fit_total``, the one model is also fitted to all rows."""
    is_partition = splits.is_partition
    if is_partition and splits.n_cells > _batch_size(study, 0):
        return score_chosen(study, models, splits.cells, splits.n_cells, splits.ranges[:, 0])
    tree = study.tree(splits.cells, splits.n_cells + (not is_partition))
    return _score_splits(study, models, study.source, splits, tree, fit_total)


def _score_splits(
    study: Study,
    models: Models,
    source: Source,
    splits: CellRound,
    tree: MergeTree,
    fit_total: bool = False,
    by_rows: bool = False,
) -> Tally:
    scorer, origin, n_splits = study.scorer, study.origin, splits.n_splits
    n_candidates = count_candidates(models)
    n_outputs = n_candidates * origin.n_targets
    by_rows = by_rows or scorer.needs_rows
    tally = scorer.empty(n_splits, n_candidates)
    if by_rows:
        advice = 'Use fewer candidates, or metric="mse".'
        require_memory(2 * n_splits * n_outputs * origin.width, "The coefficients", advice)

    def score(span: tuple[int, int]) -> tuple[Floats | None, list[int], bool]:
        start, stop = span
        with_total = fit_total and stop > n_splits
        train, test = tree.split(splits.ranges[start:stop], with_total)
        refuse_weightless(train)
        rows, may_skip_coefs = slice(start, stop), len(models) == 1 and not (by_rows or fit_total)
        if may_skip_coefs and (found := models[0].errors(train, test)):
            tally.losses[rows] = found[0]
            test.squared_errors(
                np.empty((len(test), 0, origin.width)), found[0], tally.targets[rows]
            )
            return None, [int(found[1].min())] * n_candidates, True
        coefs, ranks = fit_all(models, train)
        if with_total:
            study.fitted, coefs = coefs[-1], coefs[:-1]
        if by_rows:
            return coefs, ranks, True
        return None, ranks, test.squared_errors(coefs, tally.losses[rows], tally.targets[rows])

    # Small solves run far below the speed of the row passes.
    effort = origin.n_terms**2 * (n_candidates * origin.n_terms + 4 * n_outputs + 200)
    results = parallel_map(score, cut_rows(n_splits + fit_total, effort))
    if by_rows:
        coefs = np.concatenate([coefs for coefs, _, _ in results if coefs is not None])
        cells = (splits.cells, splits.split_of_cell)
        tally = score_rows(source, scorer, coefs, origin.shift, log_odds_flags(models), *cells)
    for _, ranks, accurate in results:
        if not accurate:  # The fit is so good that the test summary cancelled.
            return _score_splits(study, models, source, splits, tree, fit_total, by_rows=True)
        tally.note_ranks(ranks)
    return tally


def _batch_size(study: Study, n_cells: int) -> int:
    origin = study.origin
    return max(_FEW_CELLS, _BATCH_VALUES // (origin.n_terms * origin.width), math.isqrt(n_cells))


def score_chosen(study: Study, models: Models, cells: Any, n_cells: int, chosen: Ints) -> Tally:
    """Leave out each of the ``chosen`` cells of a partition, a batch at a time to bound memory.

    With no ``cells``, each row is a cell. The tally has a split per chosen cell, or is in batches
    if the scorer's is.
    """
    scorer, source, size = study.scorer, study.source, _batch_size(study, len(chosen))
    n_batches = -(-len(chosen) // size)
    place_of_cell = np.full(n_cells, n_batches * size, np.int32)
    place_of_cell[chosen] = np.arange(len(chosen))
    places = place_of_cell if cells is None else look_up(place_of_cell, cells)
    batch_of_row = places // size
    others = study.tree(batch_of_row, n_batches + 1)
    members = np.flatnonzero(batch_of_row < n_batches)
    members = members[np.argsort(batch_of_row[members].astype(np.uint16), kind="stable")]
    bounds = batch_of_row[members].searchsorted(np.arange(n_batches + 1))
    outer = CellRound.partition(batch_of_row, n_batches + 1).ranges

    in_batches = scorer.wants.n_batches
    tally = scorer.empty(in_batches or len(chosen), count_candidates(models))
    for batch in tracked(range(n_batches), n_batches, "batch"):
        rows, first = members[bounds[batch] : bounds[batch + 1]], batch * size
        count = min(size, len(chosen) - first)
        splits = CellRound.partition(places[rows] - first, count + 1, np.arange(count))
        part = source.take(rows)
        summaries = study.summarise(part, splits.cells, count + 1)
        matrices = np.concatenate([summaries.stored[:-1], others.split(outer[[batch]])[0].stored])
        tree = MergeTree(Summaries(matrices, study.origin, study.factored))
        scored = _score_splits(study, models, part, splits, tree, by_rows=cells is None)
        tally.add(
            scored, scorer.batches(chosen[first : first + count]) if in_batches else first, rows
        )
    return tally


def score_pair(study: Study, models: Models, train: Ints, test: Ints) -> Tally:
    """Score one split that is given by row numbers, which may repeat."""
    study.total()  # Bad values are reported by their place in the whole.
    summary = study.summarise(study.source.take(train))
    refuse_weightless(summary)
    coefs, ranks = fit_all(models, summary)
    return score_test_rows(study, coefs, ranks, log_odds_flags(models), test)


def score_test_rows(
    study: Study, coefs: Floats, ranks: list[int], log_odds: Sequence[bool], test: Ints
) -> Tally:
    """A tally of one split, from its coefficients."""
    part = score_rows(study.source.take(test), study.scorer, coefs, study.origin.shift, log_odds)
    part.note_ranks(ranks)
    return study.scorer.empty(1, len(ranks)).add(part, rows=test)
