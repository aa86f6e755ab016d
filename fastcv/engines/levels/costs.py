"""Whether a request has a column of many levels to eliminate, and what that would cost."""

import math
from collections.abc import Sequence

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.engines.base import Job, expected_candidates
from fastcv.folds import RowRound
from fastcv.models.base import LinearModel
from fastcv.models.ridge import RidgeFamily

MANY_LEVELS = 100
_FEW_OTHERS, _MOST_OTHERS = 32, 300


def find_dummies(data: Dataset, features: Sequence[int] | None) -> range:
    """The places among ``features``, or all, of the dummies of the column with the most levels."""
    sets = [] if data.features is None else data.features.dummy_sets
    if features is not None:
        places = np.asarray(features)
        sets = [range(*places.searchsorted([each.start, each.stop])) for each in sets]
    return max(sets, key=len, default=range(0))


def elimination_cost(model: LinearModel | None, n_columns: int, job: Job) -> float:
    """As in `sparse.costs`. It is 0 beside few other columns, and infinite if it cannot be done."""
    if n_columns < MANY_LEVELS or not isinstance(model, RidgeFamily) or model.judges_each_fit:
        return math.inf
    n_levels = len(find_dummies(job.data, job.data.positions(model.columns)))
    n_others, rounds = n_columns - n_levels, job.folds.rounds
    if n_levels < MANY_LEVELS or n_others > min(n_levels, _MOST_OTHERS):
        return math.inf
    if n_others <= _FEW_OTHERS:
        return 0.0
    n_fits = 4 if model.has_hat and type(rounds[0]) is RowRound else len(job.folds) + 1
    n_candidates = expected_candidates(model)
    n_factored = job.folds.n_rows * len(rounds) + n_fits * n_levels * (4 + n_candidates)
    per_fit = 300 + (1 + 0.3 * n_candidates) * n_others
    return n_others**2 * (0.06 * n_factored + n_fits * per_fit)
