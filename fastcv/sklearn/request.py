"""One call of a function or a search of scikit-learn's, in our terms."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.api.verbs import with_settings
from fastcv.engines.base import Job
from fastcv.engines.outside.split_scores import (
    ClosedForms,
    SplitScores,
    folds_for,
    load_for,
    metric_of,
    score_splits,
)
from fastcv.folds import RowRound
from fastcv.folds.repeatable import repeatable
from fastcv.models.outside.estimators import routes_metadata
from fastcv.models.outside.grids import Grid
from fastcv.models.responses import VALUE
from fastcv.runtime.compile import Floats
from fastcv.scoring.metric_set import set_of
from fastcv.scoring.scorer import ScoringOptions
from fastcv.sklearn.terms import leave_to_sklearn_if


class ClosedFormRequest:
    """A call that passed every check that can be made before any splits are drawn."""

    def __init__(
        self,
        estimators: Sequence[Any],
        X: Any,
        y: Any,
        groups: Any,
        scorings: Sequence[Any] = (),
        weights: Any = None,
    ) -> None:
        self._start, self.groups = time.perf_counter(), groups
        leave_to_sklearn_if((groups is not None or weights is not None) and routes_metadata())
        self.grid = Grid(estimators)
        self.data = load_for(self.grid, X, y, weights)
        self.metrics = [metric_of(each, self.grid, self.data.classes) for each in scorings]

    def splits(self, cv: Any) -> Any:
        return repeatable(cv, self.data.X, self.data.y, self.groups, self.grid.classifies)

    def score(self, splits: Any, n_jobs: int | None, scores_training: bool = False) -> SplitScores:
        def run(n_refits: int) -> SplitScores:
            folds = folds_for(splits, self.data, self.groups)
            return score_splits(
                self.grid, self.data, folds, self.metrics, scores_training, n_refits=n_refits
            )

        return with_settings(run, n_jobs, progress=False)

    def predict(self, splits: Any, n_jobs: int | None) -> Any:
        """Each row's held-out prediction. The splits must test each row once."""
        data, default = (
            self.data,
            metric_of("accuracy" if self.grid.classifies else "r2", self.grid),
        )

        def run(n_refits: int) -> Any:
            folds = folds_for(splits, data, self.groups)
            leave_to_sklearn_if(len(folds.rounds) > 1 or folds.test_sizes.sum() != folds.n_rows)
            options = ScoringOptions(
                set_of(default), data.classes, data.flat_targets, keeps=(VALUE,)
            )
            if type(folds.rounds[0]) is RowRound:
                options = options._replace(max_slots=1, row_moments=True)
            scored = ClosedForms(Job(data, folds, options, n_refits), self.grid.listed).evaluate()
            predictions = scored.board.predictions(VALUE)
            leave_to_sklearn_if(np.any(predictions != predictions))  # NaN marks a row never tested.
            return predictions

        return with_settings(run, n_jobs, progress=False)

    def times(self, n_fits: int) -> dict[str, Floats]:
        """All fits share their work, so each gets an equal share of the time so far."""
        each = (time.perf_counter() - self._start) / n_fits
        return {"fit_time": np.full(n_fits, each), "score_time": np.zeros(n_fits)}
