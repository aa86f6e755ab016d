"""Estimate what sparse rows cost, by conjugate gradients and by the direct engines.

Costs are nanoseconds on one core, and need only be right to a factor of two or so. They depend on
nothing but the request, so that the same request always takes the same engine.
"""

import math
from typing import NamedTuple

from fastcv.data.compressed import filled_per_row
from fastcv.data.source import Source
from fastcv.engines.base import Job, expected_candidates
from fastcv.engines.levels.costs import elimination_cost
from fastcv.errors import InputError
from fastcv.folds import RowRound
from fastcv.models.base import NotClosedFormError
from fastcv.models.glm import GLM
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.simd import LANES

LONGEST_WAIT = 2e12
_FEW_COLUMNS = 100  # Any direct route is quick.
_MOST_FILLED = 0.25
_DENSE_ENTRY = 0.2  # Its cost, over that of a sparse one.
_DENSE_STEPS = 500
_MADE_DENSE = 20  # The cost of an entry, in all the passes of one fit.
_MOST_VALUES = 1 << 28  # In a direct engine's squares. Leave-one-out has no good alternative.


class Costs(NamedTuple):
    """``step`` is for one step in every fit. ``direct`` is infinite if no such engine will do."""

    step: float
    iterative: float
    direct: float

    @classmethod
    def of(
        cls, model: RidgeFamily | GLM, n_columns: int, job: Job, source: Source | None = None
    ) -> "Costs | None":
        """None if the model's columns, which ``source`` may hold, are too few or too full."""
        # With one output, making the rows dense is most of each of Newton's passes.
        is_lean = isinstance(model, GLM) and job.data.in_memory and job.data.source.n_targets == 1
        if n_columns < _FEW_COLUMNS / (3 if is_lean else 1):
            return None
        if source is None:
            source, features = job.data.source, job.data.positions(model.columns)
            source = source if features is None else source.select(features)
        if (filled := filled_per_row(source)) >= _MOST_FILLED * n_columns:
            return None
        n_candidates = expected_candidates(model)
        size = _Size(source.n_rows, n_columns, filled, source.n_targets, n_candidates)
        step = size.step(model, job)
        if isinstance(model, GLM):
            direct = size.newton(model, job) + _MADE_DENSE * n_candidates * size.n_rows * n_columns
        else:
            direct = size.ridge(model, job)
        direct = min(direct, elimination_cost(model, n_columns, job))
        return cls(step, step * _typical_steps(model), direct)


def dense_costs(model: GLM, n_columns: int, job: Job) -> Costs:
    """The same estimates for dense rows."""
    n_rows, n_targets = job.data.source.n_rows, job.data.source.n_targets
    n_candidates = expected_candidates(model)
    size = _Size(n_rows, n_columns, _DENSE_ENTRY * n_columns, n_targets, n_candidates)
    step = size.step(model, job)
    return Costs(step, step * _DENSE_STEPS, size.newton(model, job))


def _typical_steps(model: RidgeFamily | GLM) -> int:
    if 0 in model.path_values or (isinstance(model, GLM) and model.l1_share):
        return 300
    return 100 if isinstance(model, GLM) or model.needs_grid else 50


class _Size(NamedTuple):
    """``filled`` is per row."""

    n_rows: int
    n_columns: int
    filled: float
    n_targets: int
    n_candidates: int

    def step(self, model: RidgeFamily | GLM, job: Job) -> float:
        n_entries = self.n_rows * self.filled
        vector = 2 * n_entries + 5 * self.n_rows + 5 * LANES * min(self.n_columns, n_entries) + 3e4
        n_together = self.n_targets if isinstance(model, GLM) else 1
        per_set = self.n_candidates * self.n_targets // n_together
        n_vectors = -(-(len(job.folds) + 1) * per_set // LANES)
        return n_vectors * n_together * vector

    def _summary(self) -> float:
        return self.n_rows * min(self.filled**2 + 100, 0.03 * self.n_columns**2)

    def ridge(self, model: RidgeFamily, job: Job) -> float:
        n_rows, n_columns, rounds = self.n_rows, self.n_columns, job.folds.rounds
        cube = 0.02 if self.n_candidates == 1 and model.path_values[0] else 0.25
        n_splits, is_loo = len(job.folds), type(rounds[0]) is RowRound
        has_hat = model.has_hat and all(splits.is_partition for splits in rounds)
        if n_columns >= n_rows:
            once = 1e6 + n_rows * n_columns * (10 + 0.03 * n_rows) + 3 * cube * n_rows**3
            cost, n_values = once * (1 if has_hat else n_splits), 8 * n_rows**2
        else:
            solve = 20 * n_columns**2 + cube * n_columns**3
            cost = self._summary() * len(rounds) + n_splits * solve
            n_values = (2 * min(rounds[0].n_splits, 10) + 12) * n_columns**2
            if has_hat and (is_loo or rounds[0].n_splits >= 64):
                cost = min(cost, solve + 0.05 * n_rows * n_columns**2 * len(rounds))
        return cost if n_values <= _MOST_VALUES * (16 if is_loo else 1) else math.inf

    def newton(self, model: GLM, job: Job) -> float:
        try:
            model.check_size(self.n_rows, self.n_columns, self.n_targets)
        except (InputError, NotClosedFormError):
            return math.inf
        size, n_fits = self.n_columns * self.n_targets, len(job.folds) + 1
        if type(job.folds.rounds[0]) is RowRound and not model.l1_share:
            n_fits = min(n_fits, 10 * size)  # Most rows need no fit, if each column has many.
        passes = 10 * self.n_rows * (self.n_columns + 0.15 * n_fits * size)
        hessians = 3 * (1 + self.n_targets**2 // 2) * (self._summary() + 10 * n_fits * size**2)
        return self.n_candidates * (passes + hessians + 0.1 * n_fits * size**3)
