"""Pipelines whose steps have no closed form: all candidates share one fit of those per split."""

import itertools
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

from fastcv.data.arrays import feature_panel, is_sparse
from fastcv.data.dataset import Dataset
from fastcv.data.table import Table
from fastcv.engines.base import Engine, Job, Outcome
from fastcv.engines.outside.pipelines import LastStepEngine, Parts, handing_on_refusals, paths_of
from fastcv.engines.outside.refit import Refit, fit_error, map_splits, split_name
from fastcv.engines.whole_fits import engine_for, score_fits, with_features
from fastcv.folds.take import take_rows
from fastcv.models.base import NotClosedFormError
from fastcv.models.outside.estimators import fit_keywords, fresh_copy, routes_metadata
from fastcv.models.outside.stand_ins import why_not_on
from fastcv.models.outside.steps import last_step, steps_of
from fastcv.preprocessing.counted import CountedStep
from fastcv.runtime.compile import Ints
from fastcv.runtime.threads import parallel_map, team_size
from fastcv.scoring.tally import Tally
from fastcv.summaries.store import SummaryStore

Side = tuple[Ints, Any]  # Some rows' numbers, and their X.


class SharedStepsEngine(LastStepEngine):
    name, refitted_part = "steps", ", but for its last step,"

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        self.check(job)
        self._paths = paths_of(models)
        refuse_routing(Refit.of(models[0], job))
        if job.data.source.sample().weights is not None:
            for path in self._paths:
                fit_keywords(path.last, "sample_weight")  # Raises if it takes none.

    @staticmethod
    def _shared(parts: Parts, key: tuple[Hashable, Hashable]) -> Hashable:
        return key[0]

    def run(self) -> Iterator[Outcome]:
        by_split = transformed_sides(self.job, self._paths[0].steps)
        return gather_splits(self, self._score_each(by_split))

    def _score_each(self, by_split: Iterator[list[Side]]) -> Iterator[list[Tally]]:
        for first in by_split:
            # A sparse fit takes one thread, and little memory.
            n_more = (team_size() - 1) * is_sparse(first[0][1])
            batch = [first, *itertools.islice(by_split, n_more)]
            yield from parallel_map(lambda sides: self._score(*sides), batch)

    def _score(self, train: Side, test: Side) -> list[Tally]:
        data, scorer = self.job.data, self.scorer
        table = table_of(data, *train)
        fits = self._fit_last_steps(table, train[1])
        tallies = [score_fits(fits, table_of(data, *test), scorer, test[0])]
        if self.job.options.scores_training:
            tallies.append(score_fits(fits, table, scorer.for_training_rows(), train[0]))
        return tallies

    def _fit_last_steps(self, table: Table, X: Any) -> list[Any]:
        data, fits = with_features(self.job.data, table), []
        lasts = list(map(last_step, self.models))
        for _, _, path in self._paths:
            if reason := why_not_on(X, (table.n_rows, table.n_features), path, lasts):
                raise NotClosedFormError(reason)
            engine = engine_for(self.job, data, path)
            fits.append(engine.fit(engine.models[0])[0])
        return fits


def refuse_routing(task: Refit) -> None:
    if task.keywords and routes_metadata():
        raise NotClosedFormError("its steps may request the weights or the groups")


def gather_splits(engine: Engine, by_split: Iterator[list[Tally]]) -> Iterator[Outcome]:
    """Each round's outcome, from each split's tally of its test rows and any of its others."""
    with handing_on_refusals():
        for splits in engine.job.folds.rounds:
            tally, train_tallies = engine.scorer.new_tally(splits.n_splits, len(engine.models)), []
            for split, (test, *train) in enumerate(itertools.islice(by_split, splits.n_splits)):
                tally.add(test, split)
                train_tallies += train
            yield Outcome(tally, train_tallies=train_tallies)
        next(by_split, None)  # Closes the bar, and joblib's workers.


def table_of(data: Dataset, rows: Ints, X: Any) -> Table:
    """Some of the data's rows, with other features."""
    given = data.source.gather(rows)
    weights = None if given.weights is None else given.read_weights(0, len(rows))
    return Table([feature_panel(X)], given.read_targets(0, len(rows)), weights)


def transformed_sides(job: Job, steps: list[Any], to_numbers: bool = True) -> Iterator[list[Side]]:
    """Each split's sides, as scikit-learn's steps make them once fitted to the training side."""
    from sklearn.pipeline import make_pipeline

    counted = None
    if to_numbers and len(job.folds) > 1:
        with suppress(Exception):  # The refits will raise it, with the split.
            counted = CountedStep.of(steps, job.data.X)
    task = Refit.of(make_pipeline(*steps[counted is not None :], "passthrough"), job)
    return map_splits(job, _transform, task, to_numbers, counted)


def _transform(
    task: Refit, split: int, pair: tuple[Ints, Ints], to_numbers: bool, counted: CountedStep | None
) -> list[Side]:
    from sklearn.utils import check_array, check_consistent_length

    try:
        if counted is None:
            _, sides = _through(task, pair, [take_rows(task.X, rows) for rows in pair])
        else:
            fitted, others = None, list[Any]()
            if counted.others is not None:
                given = [take_rows(task.X, rows) for rows in pair]
                fitted, others = _through(task._replace(estimator=counted.others), pair, given)
            _, sides = _through(task, pair, counted.sides(*pair, fitted, others))
        for rows, X in zip(pair, sides, strict=True):
            check_consistent_length(rows, X)
        if to_numbers:
            sides = [check_array(X, accept_sparse="csr") for X in sides]
        return list(zip(pair, sides, strict=True))
    except Exception as error:
        if counted is not None:
            raise NotClosedFormError("its steps fail on a split") from error
        raise fit_error(task.estimator, split_name(split, pair[0]), error) from error


def _through(task: Refit, pair: tuple[Ints, Ints], sides: list[Any]) -> tuple[Any, list[Any]]:
    """The steps as fitted to the first side, and their output for both."""
    y, *values = (take_rows(each, pair[0]) for each in (task.y, *task.keywords.values()))
    steps, (trained, tested) = fresh_copy(task.estimator), sides
    trained = steps.fit_transform(trained, y, **dict(zip(task.keywords, values, strict=True)))
    for step in steps_of(steps):
        tested = step.transform(tested)
    return steps, [trained, tested]
