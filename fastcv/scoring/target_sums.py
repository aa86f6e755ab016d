"""Sums of y for R², taken again about each test set's own mean.

A tally sums y about one origin. For a test set whose mean lies many of its own spreads from there,
as when groups differ greatly in level, the spread cancels out of those sums.
"""

import operator
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.folds import CellRound, Folds, PairRound
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.metrics import SUM, SUM_OF_SQUARES, WEIGHT
from fastcv.scoring.scorer import Scorer
from fastcv.summaries.summary import MAX_GROWTH


def spreads_cancel(targets: Floats) -> bool:
    """Whether any split in ``Tally.targets`` has lost too many digits of its spread."""
    squares = targets[:, WEIGHT] * targets[:, SUM_OF_SQUARES]
    return bool((squares * (1 - 1 / MAX_GROWTH) < targets[:, SUM] ** 2).any())


def sum_again(
    source: Source, folds: Folds, scorer: Scorer, targets: Floats
) -> tuple[Floats, Floats]:
    """``Tally.targets`` about each split's own mean, and about the mean of all, for pooling."""
    weights = targets[:, WEIGHT]
    centres = scorer.shift + targets[:, SUM] / np.where(weights > 0, weights, 1.0)
    source, parts, first = source.select([]), [], 0
    for splits in folds.rounds:
        work = partial(_sum_rows, centres[first : first + splits.n_splits], scorer.weight_unit)
        if isinstance(splits, PairRound):
            parts.append(source.take(splits.test).reduce(partial(work, None), operator.add))
        else:
            assert isinstance(splits, CellRound)
            lookup = np.append(splits.split_of_cell, -1)
            parts.append(source.reduce(partial(work, lookup), operator.add, splits.cells))
        first += splits.n_splits
    own, steps = np.concatenate(parts), centres - np.average(centres, 0, weights)
    pooled = own.copy()
    pooled[:, SUM] += steps * weights
    pooled[:, SUM_OF_SQUARES] += steps * (own[:, SUM] + pooled[:, SUM])
    return own, pooled


def _sum_rows(
    centres: Floats, weight_unit: float, lookup: Ints | None, table: Table, cells: Any
) -> Floats:
    sums = np.zeros((len(centres) + 1, 3, table.n_targets))  # The last is for untested rows.
    for start, stop in table.spans():
        splits = np.zeros(stop - start, int) if lookup is None else lookup[cells[start:stop]]
        weights = table.read_weights(start, stop, weight_unit)
        terms = weights if len(weights) else np.ones(stop - start)
        for target, steps in enumerate((table.read_targets(start, stop) - centres[splits]).T):
            for power in (WEIGHT, SUM, SUM_OF_SQUARES):
                np.add.at(sums[:, power, target], splits, terms * steps**power)
    return sums[:-1]
