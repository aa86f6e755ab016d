"""Run one of scikit-learn's searches in an outer training set, and score its winner."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.dataset import Dataset
from fastcv.data.source import Source
from fastcv.engines.base import Engine
from fastcv.engines.candidates import CandidateSet
from fastcv.engines.outside.refit import Refit
from fastcv.engines.outside.shared_steps import Side, table_of
from fastcv.engines.outside.split_scores import ClosedForms, Verdict, load_for, run_search
from fastcv.engines.whole_fits import score_fits
from fastcv.errors import FitError
from fastcv.folds import Folds, PairRound, encode_labels
from fastcv.folds.folds import Provenance
from fastcv.folds.given import reads_X
from fastcv.folds.repeatable import repeatable
from fastcv.folds.take import take_rows
from fastcv.models.base import NotClosedFormError
from fastcv.models.model_list import ListedModel
from fastcv.models.outside.searches import Search
from fastcv.models.outside.settings import refit_unless
from fastcv.models.outside.steps import steps_of
from fastcv.runtime.compile import Ints
from fastcv.scoring.tally import Tally


class OuterSearch:
    """For an ``engine`` whose model is some ``steps``, and then ``last``, which makes ``search``.

    Each split gives a tally of its test rows, and one of its training rows if the job asks.
    """

    def __init__(self, engine: Engine, steps: list[Any], last: Any, search: Search) -> None:
        self._engine, self._steps, self._search, data = engine, steps, search, engine.job.data
        keywords = Refit.of(last, engine.job).keywords
        self._groups = keywords.pop("groups", None)
        self._weights = next(iter(keywords.values()), None)
        refit_unless(self._groups is None or hasattr(last, "param_grid"), "it takes no groups")
        self._y = np.asarray(data.y)
        self._codes = None if data.classes is None else encode_labels(data.y, "y").codes
        self._pipelines: dict[int, CandidateSet] = {}
        self.has_only_paths = len(search.grid.paths) == len(search.grid.listed)

    def load(self, X: Any, rows: Ints | None = None, checks_values: bool = False) -> Dataset:
        """``X`` is what the search gets, for some ``rows`` or for all."""
        y, weights = (
            own if rows is None else take_rows(own, rows) for own in (self._y, self._weights)
        )
        data = load_for(self._search.grid, X, y, weights)
        if checks_values:  # Those in rows that are only tested would show in no summary.
            refuse_bad_values(data.source, data.name_of)
        return data

    def score_within(self, whole: Dataset, train: Ints, test: Ints) -> list[Tally]:
        """Where the search's X is at hand for all rows."""
        needs_X = not self.has_only_paths or reads_X(self._search.cv)
        inner = whole.subset(whole.source.take(train), train, needs_X)
        return self._score(inner, train, test, lambda: whole.source.take(test))

    def score_sides(self, train: Side, test: Side) -> list[Tally]:
        inner, data = self.load(train[1], train[0]), self._engine.job.data

        def read_test() -> Source:
            refuse_bad_values(table := table_of(data, *test), inner.name_of)
            return table

        return self._score(inner, train[0], test[0], read_test)

    def _score(
        self, inner: Dataset, train: Ints, test: Ints, read_test: Callable[[], Source]
    ) -> list[Tally]:
        grid, scorer = self._search.grid, self._engine.scorer
        verdict = self._run(inner, train)
        number, _ = verdict.winner(grid)
        if grid.listed[number].linear is None:
            return self._score_pipeline(number, train, test)
        fits = [verdict.fit(grid)]
        tallies = [score_fits(fits, read_test(), scorer, test)]
        if scorer.options.scores_training:
            tallies.append(score_fits(fits, inner.source, scorer.for_training_rows(), train))
        return tallies

    def _run(self, inner: Dataset, train: Ints) -> Verdict:
        search, job, groups = self._search, self._engine.job, take_rows(self._groups, train)
        if self._codes is not None:
            classes: Any = job.data.classes
            counts = np.bincount(self._codes[train], minlength=len(classes))
            refit_unless(counts, "a training set lacks a class")
            refit_unless(inner.classes == classes, "it orders the classes otherwise")
        X = np.empty((len(train), 0)) if inner.X is None else inner.X
        try:  # Each refit would get a copy of the splitter, and so of any generator in it.
            cv = search.cv if isinstance(search.cv, list) else copy.deepcopy(search.cv)
            splits = repeatable(cv, X, inner.y, groups, search.grid.classifies)
        except Exception as error:
            raise NotClosedFormError("its splitter refuses a training set") from error
        try:
            verdict = run_search(search, inner, splits, groups, job.n_refits)
        except FitError as error:  # The search itself may pass over that candidate.
            raise NotClosedFormError("a step of one of its candidates fails") from error
        self._check_refits(verdict.candidates)
        return verdict

    def _check_refits(self, scored: CandidateSet) -> None:
        """The engine's name and the report must own up to any steps that were refitted."""
        for _, reason in scored.why_refitted():
            refit_unless(self._engine.refitted_part, reason)

    def _score_pipeline(self, number: int, train: Ints, test: Ints) -> list[Tally]:
        """A candidate with steps of its own is scored from X, as the job's only split."""
        from sklearn.pipeline import make_pipeline

        job = self._engine.job
        folds = Folds(job.folds.n_rows, (PairRound(train, test),), Provenance())
        job = job._replace(folds=folds, fits_total=False)
        if number not in self._pipelines:
            winner = make_pipeline(*self._steps, *steps_of(self._search.grid.listed[number].given))
            self._pipelines[number] = ClosedForms(job, [ListedModel(winner, None)])
        scored = self._pipelines[number]
        scored.move_to(job)
        outcome = scored.outcome()
        self._check_refits(scored)
        return [outcome.tally, *(outcome.train_tallies or ())]
