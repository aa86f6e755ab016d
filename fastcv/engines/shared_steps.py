"""Pipelines whose steps have no closed form: all candidates share one fit of those per split."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

from fastcv.data.arrays import feature_panel
from fastcv.data.table import Table
from fastcv.engines.base import Job, Outcome
from fastcv.engines.pipelines import REFUSED, LastStepEngine, Parts, paths_of
from fastcv.engines.refit import Refit, fit_error, map_splits, split_name
from fastcv.engines.whole_fits import engine_for, score_fits, with_features
from fastcv.errors import RefusalError
from fastcv.folds.take import take_rows
from fastcv.models.base import NotClosedFormError
from fastcv.models.estimators import fit_keywords, fresh_copy, routes_metadata
from fastcv.models.stand_ins import why_not_on
from fastcv.runtime.compile import Ints
from fastcv.summaries.store import SummaryStore


class SharedStepsEngine(LastStepEngine):
    name, refitted_part = "steps", ", but for its last step,"

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        from sklearn.pipeline import make_pipeline

        super().__init__(job, store, models)
        self.check(job)
        self._paths = paths_of(models)
        if Refit.of(models[0], job).keywords and routes_metadata():
            raise NotClosedFormError("its steps may request the weights or the groups")
        if job.data.source.sample().weights is not None:
            for path in self._paths:
                fit_keywords(path.last, "sample_weight")  # Raises if it takes none.
        self._task = Refit.of(make_pipeline(*self._paths[0].steps, "passthrough"), job)

    @staticmethod
    def _shared(parts: Parts, key: tuple[Hashable, Hashable]) -> Hashable:
        return key[0]

    def run(self) -> Iterator[Outcome]:
        folds, scorer = self.job.folds, self.scorer
        n_candidates, on_training = len(self.models), scorer.for_training_rows()
        shown = map_splits(self.job, _transform, self._task)
        for splits in folds.rounds:
            tally, train_tallies = scorer.new_tally(splits.n_splits, n_candidates), []
            for split, (train, test) in enumerate(itertools.islice(shown, splits.n_splits)):
                try:
                    table, tested = self._table(*train), self._table(*test)
                    fits = self._fit_last_steps(table, train[1])
                    tally.add(score_fits(fits, tested, scorer, test[0]), split)
                except RefusalError as refusal:
                    raise NotClosedFormError(REFUSED) from refusal
                if self.job.options.scores_training:
                    train_tallies.append(score_fits(fits, table, on_training, train[0]))
            yield Outcome(tally, train_tallies=train_tallies)
        next(shown, None)  # Closes the bar, and joblib's workers.

    def _table(self, rows: Ints, X: Any) -> Table:
        given = self.job.data.source.gather(rows)
        weights = None if given.weights is None else given.read_weights(0, len(rows))
        return Table([feature_panel(X)], given.read_targets(0, len(rows)), weights)

    def _fit_last_steps(self, table: Table, X: Any) -> list[Any]:
        data, fits = with_features(self.job.data, table), []
        for _, _, path in self._paths:
            if reason := why_not_on(X, (table.n_rows, table.n_features), path):
                raise NotClosedFormError(reason)
            engine = engine_for(self.job, data, path)
            fits.append(engine.fit(engine.models[0])[0])
        return fits


def _transform(task: Refit, split: int, pair: tuple[Ints, Ints]) -> list[tuple[Ints, Any]]:
    """Each side's rows, and what the steps make of them once fitted to the training side."""
    from sklearn.utils import check_array, check_consistent_length

    train, test = pair
    X, y, *values = (take_rows(each, train) for each in (task.X, task.y, *task.keywords.values()))
    try:
        steps = fresh_copy(task.estimator)
        trained = steps.fit_transform(X, y, **dict(zip(task.keywords, values, strict=True)))
        tested = take_rows(task.X, test)
        for _, step in steps.steps[:-1]:
            tested = step.transform(tested)
        for rows, X in (sides := ((train, trained), (test, tested))):
            check_consistent_length(rows, X)
        return [(rows, check_array(X, accept_sparse="csr")) for rows, X in sides]
    except Exception as error:
        raise fit_error(task.estimator, split_name(split, train), error) from error
