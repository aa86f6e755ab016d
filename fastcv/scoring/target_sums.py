"""Sums of y for R², taken again about each test set's own mean.

A tally sums y about one origin. For a test set whose mean lies many standard deviations from there,
as when groups differ greatly in level, the variance cancels out of those sums.
"""

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.folds import Round
from fastcv.runtime.compile import Floats
from fastcv.scoring.losses import SUM, SUM_OF_SQUARES, WEIGHT
from fastcv.summaries.summary import MAX_GROWTH


def variances_cancel(targets: Floats) -> bool:
    """Whether any split in ``LossSums.targets`` has lost too many digits of its variance."""
    squares = targets[:, WEIGHT] * targets[:, SUM_OF_SQUARES]
    return bool((squares * (1 - 1 / MAX_GROWTH) < targets[:, SUM] ** 2).any())


def sum_again(
    source: Source, rounds: Iterable[Round], origin: Origin, targets: Floats
) -> tuple[Floats, Floats]:
    """``LossSums.targets`` about each split's own mean, and about the mean of all, for pooling."""
    weights = targets[:, WEIGHT]
    centres = origin.target_shift + targets[:, SUM] / np.where(weights > 0, weights, 1.0)
    source, parts, first = source.select([]), [], 0
    for splits in rounds:
        rows, cells, split_of_cell = splits.test_rows(source)
        own = centres[first : first + splits.n_splits]
        work = partial(_sum_rows, own, origin.weight_unit, split_of_cell)
        parts.append(map_rows(rows, work, operator.add, 100 * origin.n_targets, cells=cells))
        first += splits.n_splits
    own, steps = np.concatenate(parts), centres - np.average(centres, 0, weights)
    pooled = own.copy()
    pooled[:, SUM] += steps * weights
    pooled[:, SUM_OF_SQUARES] += steps * (own[:, SUM] + pooled[:, SUM])
    return own, pooled


def _sum_rows(
    centres: Floats, weight_unit: float, split_of_cell: Any, table: Table, spans: Spans, cells: Any
) -> Floats:
    sums = np.zeros((len(centres) + 1, 3, table.n_targets))  # The last is for untested rows.
    for start, stop in spans:
        splits = np.zeros(stop - start, int) if cells is None else split_of_cell[cells[start:stop]]
        weights = table.read_weights(start, stop, weight_unit)
        terms = weights if len(weights) else np.ones(stop - start)
        for target, steps in enumerate((table.read_targets(start, stop) - centres[splits]).T):
            for power in (WEIGHT, SUM, SUM_OF_SQUARES):
                np.add.at(sums[:, power, target], splits, terms * steps**power)
    return sums[:-1]
