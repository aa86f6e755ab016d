"""scikit-learn's searches, alone or at the end of a pipeline, as a choice in each training set.

Steps before a search are fitted to the whole outer training set, so its inner splits all see the
same columns. Steps within its candidates are fitted to each inner training set.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from fastcv.engines.base import Job, Outcome
from fastcv.engines.mapped import columns_by_split
from fastcv.engines.outside.pipelines import LastStepEngine, plan_steps
from fastcv.engines.outside.refit import Refit
from fastcv.engines.outside.shared_steps import (
    SharedStepsEngine,
    gather_splits,
    refuse_routing,
    transformed_sides,
)
from fastcv.folds.given import reads_X
from fastcv.models.outside.estimators import is_pairwise
from fastcv.models.outside.searches import is_search, search_of
from fastcv.models.outside.settings import refit_unless
from fastcv.models.outside.steps import last_step, steps_of
from fastcv.preprocessing.pipelines import require_planned
from fastcv.preprocessing.products import TOO_WIDE
from fastcv.runtime.progress import tracked
from fastcv.scoring.tally import Tally
from fastcv.summaries.store import SummaryStore

_FEW_VALUES = 1 << 25
_MOST_GROWTH = 8  # Of the number of columns, as dummies of many levels would be held in full.


class SearchEngine(LastStepEngine):
    """Its one model ends in a search. It refits nothing, not even steps."""

    name = "nested"

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        *self._steps, self._last = steps_of(models[0])
        self._search, data = search_of(self._last), job.data
        self.check(job)
        refuse_routing(Refit.of(models[0], job))
        is_alike = self._search.grid.classifies == (data.classes is not None)
        refit_unless(is_alike and data.source.n_targets, "y does not suit its closed form")
        refit_unless(not is_pairwise(models[0]), "its X is a kernel")

    @staticmethod
    def takes(estimator: Any, job: Job) -> bool:
        return job.data.in_memory and is_search(last_step(estimator))

    @classmethod
    def groups(cls, estimators: Any) -> list[list[int]]:
        return [[place] for place in range(len(estimators))]

    def run(self) -> Iterator[Outcome]:
        from fastcv.engines.outside.outer_search import OuterSearch  # It runs the table of engines.

        return gather_splits(
            self, self._by_split(OuterSearch(self, self._steps, self._last, self._search))
        )

    def _by_split(self, outer: Any) -> Iterator[list[Tally]]:
        for each in self._search.grid.candidates:
            require_planned(steps_of(each)[:-1])
        if not self._steps:
            return self._on_given_columns(outer)
        return (
            outer.score_within(outer.load(X), *pair)
            for X, pair in zip(self._learned_columns(), self._pairs(), strict=True)
        )

    def _pairs(self) -> Iterator[Any]:
        return tracked(iter(self.job.folds), len(self.job.folds), "fold")

    def _on_given_columns(self, outer: Any) -> Iterator[list[Tally]]:
        whole = outer.load(self.job.data.X, checks_values=True)
        for pair in self._pairs():
            yield outer.score_within(whole, *pair)

    def _learned_columns(self) -> Iterator[Any]:
        """They are dense and unnamed, and PCA's signs are our own. A plain model cannot tell."""
        job, candidates = self.job, self._search.grid.candidates
        require_planned(self._steps)
        are_plain = not any(hasattr(each, "steps") or is_search(each) for each in candidates)
        refit_unless(are_plain, "it has steps both before and within its search")
        refit_unless(not reads_X(self._search.cv), "its search has a splitter that may read X")
        lasts = {(type(each), getattr(each, "solver", None)): each for each in candidates}
        data, terms, columns = plan_steps(job, [(self._steps, last) for last in lasts.values()])
        width, n_given = len(terms) + len(columns[0]), job.data.X.shape[1]
        is_small = data.source.n_rows * width <= _FEW_VALUES
        refit_unless(is_small or width <= _MOST_GROWTH * n_given, TOO_WIDE)
        return columns_by_split(job.folds, data, terms, columns)


class SearchStepsEngine(SearchEngine):
    """As `SearchEngine`, but scikit-learn fits the steps, once for each set that they see."""

    name, refitted_part = SharedStepsEngine.name, SharedStepsEngine.refitted_part

    def _by_split(self, outer: Any) -> Iterator[list[Tally]]:
        if not self._steps:
            return self._on_given_columns(outer)
        # A pipeline that wins is scored with the steps fitted again, so they must not be random.
        if not outer.has_only_paths:
            require_planned(self._steps)
        sides = transformed_sides(self.job, self._steps, outer.has_only_paths)
        return itertools.starmap(outer.score_sides, sides)
