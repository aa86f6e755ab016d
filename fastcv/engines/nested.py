"""Choose among candidates, and measure the error of choosing by doing it in each training set."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.engines.base import NO_RANK, Engine, Job, Outcome
from fastcv.engines.candidates import CandidateSet, Evaluation
from fastcv.engines.outside.refit import fit_error, tally_predictions, target_store
from fastcv.engines.row_scoring import score_rows
from fastcv.errors import errors_prefixed
from fastcv.folds import CellRound, PairRound, Round
from fastcv.folds.take import take_rows
from fastcv.models.base import LinearModel
from fastcv.models.model_list import ModelList
from fastcv.models.outputs import read_width
from fastcv.results.fits import Fit, LinearFit, from_one_origin
from fastcv.runtime.compile import Ints
from fastcv.runtime.progress import tracked
from fastcv.scoring.choice import choose
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.summaries.shared import SharedPasses

_MANY_ROWS = 20_000  # With fewer, finding the parts costs what sharing saves.


class Choice(NamedTuple):
    """``best`` is a candidate's number, or one per target.

    That is listed model ``number``, at ``place`` on its path, or at one place per target.
    """

    candidates: CandidateSet
    evaluation: Evaluation
    best: int | Ints
    number: int
    place: Any

    @property
    def model(self) -> Any:
        """With single settings."""
        given = self.candidates.listed[self.number].given
        if not isinstance(given, LinearModel):
            return given
        if np.ndim(self.place):
            return given.along(tuple(given.path_values[each] for each in self.place))
        return given.candidate(given.path_values[self.place])


def make_choice(job: Job, models: ModelList, rule: str) -> Choice:
    """Score the candidates, and pick one by the first metric."""
    candidates = CandidateSet(job, models.listed)
    evaluation, places = candidates.evaluate(), candidates.candidates()
    scores = evaluation.scores[0]
    sign = -1 if scores.greater_is_better else 1

    def complexity(candidate: int) -> Any:
        return candidates.complexity(*places[candidate])

    if not models.per_target:
        best = choose(sign * scores.score, None if rule == "best" else scores.std_error, complexity)
        return Choice(candidates, evaluation, best, *places[best])
    losses = sign * scores.by_target.T
    errors = [None] * len(losses) if rule == "best" else scores.std_error_by_target().T
    bests = np.array([choose(*each, complexity) for each in zip(losses, errors, strict=True)])
    return Choice(candidates, evaluation, bests, 0, bests)


class _Side(NamedTuple):
    """One side of a split. ``rows`` is None where a stream would have to hold them for nothing."""

    source: Source
    rows: Ints | None


def _naming_split(number: int) -> Any:
    return errors_prefixed(f"Choosing within outer split {number}")


class _Outer(NamedTuple):
    """An outer split, and the job of choosing within its training set."""

    job: Job
    train: _Side
    test: _Side | None


class NestedEngine(Engine):
    """It scores the whole choice, by making it in each training set.

    ``job_within`` sets the choice up for some rows and their numbers, and ``choose`` makes it.
    ``chosen`` collects each outer split's model, and ``inner_engines`` the names of those that ran.
    """

    name = "nested"

    def __init__(
        self,
        job: Job,
        job_within: Callable[[Dataset, Ints | None], Job],
        choose: Callable[[Job], Choice],
        reads_X: bool,
    ) -> None:
        super().__init__(job, target_store(job.data), [])
        self._job_within, self._choose, self._reads_X = job_within, choose, reads_X
        self._outers: Iterator[_Outer] | None = None
        self.chosen: list[Any] = []
        self.inner_engines: set[str] = set()

    def share_passes_with(self, final: Job) -> Job:
        """``final``, a choice on all rows that is made first, as one that shares the passes."""
        data = copy.copy(final.data)
        data.source = copy.copy(data.source) if data.in_memory else data.source
        first = _Outer(final._replace(data=data), _Side(data.source, None), None)
        self._outers = self._prepare(first)
        return next(self._outers).job

    def run(self) -> Iterator[Outcome]:
        (_, folds, options, *_), scorer = self.job, self.scorer
        shown = tracked(self._outers or self._prepare(), len(folds), "fold")
        for splits in folds.rounds:
            tally, fits, ranks, train_tallies = scorer.new_tally(splits.n_splits, 1), [], [], []
            alike: dict[Any, dict[int, LinearFit]] = {}
            for split in range(splits.n_splits):
                job, train, test = next(shown)
                assert test is not None
                with _naming_split(len(self.chosen)):
                    choice = self._choose(job)
                    fit, rank = choice.candidates.fit(choice.number, choice.place)
                if type(splits) is CellRound and isinstance(fit, LinearFit) and not fit.is_expanded:
                    alike.setdefault((fit.features, fit.link), {})[split] = fit
                else:
                    tally.add(self._score(fit, test, scorer), split)
                if options.scores_training:
                    train_tallies.append(self._score(fit, train, scorer.for_training_rows()))
                fits.append(fit if options.keeps_estimators or isinstance(fit, LinearFit) else None)
                ranks += [rank] * (rank != NO_RANK)
                self.chosen.append(choice.model)
                self.inner_engines.update(engine.name for engine, _ in choice.candidates.engines)
            for own in alike.values():
                tally.add(self._score_together(own, splits), np.array(list(own)))
            yield Outcome(tally, min(ranks, default=NO_RANK), fits, None, train_tallies)
        next(shown, None)  # Closes the bar.

    def _prepare(self, *first: _Outer) -> Iterator[_Outer]:
        """Draw the inner folds of a few splits ahead, so that their training sets share passes."""
        table, size = self.job.data.source, self._count_sharing()
        outers = itertools.chain(first, itertools.starmap(self._outer, enumerate(self._splits())))
        while batch := list(itertools.islice(outers, size)):
            # The origin is that of all rows, which need not suit a small set of them.
            large = [each for each in batch if 2 * each.train.source.n_rows > table.n_rows]
            if len(large) > 1:
                passes = SharedPasses(cast(Table, table))
                for job, (source, rows), _ in large:
                    passes.add(cast(Table, source), rows, job.folds.rounds[0])
            yield from batch

    def _count_sharing(self) -> int:
        """How many splits to hold at once. Their row numbers stay small beside the data."""
        (data, folds, *_), table = self.job, self.job.data.source
        if self._reads_X or not isinstance(table, Table) or PairRound in map(type, folds.rounds):
            return 1
        width = read_width(table, data.source.n_features)
        return max(1, min(width // 8, 12)) if table.n_rows >= _MANY_ROWS else 1

    def _outer(self, number: int, sides: tuple[_Side, _Side]) -> _Outer:
        source, rows = sides[0]
        with _naming_split(number):
            part = self.job.data.subset(source, rows, self._reads_X)
            return _Outer(self._job_within(part, rows), *sides)

    def _splits(self) -> Iterator[tuple[_Side, _Side]]:
        (data, folds, options, *_), source = self.job, self.job.data.source
        if data.has_row_values or options.keeps_rows or options.row_losses:
            for train, test in folds:
                yield _Side(source.take(train), train), _Side(source.take(test), test)
            return
        for splits in folds.rounds:
            if data.in_memory:
                for train, test in splits.pairs():
                    yield _Side(source.take(train), train), _Side(source.take(test), test)
                continue
            for train_source, test_source in splits.sides(source):
                yield _Side(train_source, None), _Side(test_source, None)

    def _score_together(self, fits: dict[int, LinearFit], splits: Round) -> Tally:
        """One pass for the test rows of some splits, whose fits have the same terms and link."""
        first = next(iter(fits.values()))
        coefs, shift = from_one_origin(fits.values(), self.scorer.origin.target_shift)
        source, cells, split_of_cell = splits.test_rows(first.terms_of(self.job.data.source))
        place_of_split = np.full(splits.n_splits + 1, -1, np.int32)  # The last is for split -1.
        place_of_split[list(fits)] = range(len(fits))
        places, links = place_of_split[split_of_cell], [first.link]
        return score_rows(source, self.scorer, np.vstack(coefs), shift, links, cells, places)

    def _score(self, fit: Fit, side: _Side, scorer: Scorer) -> Tally:
        data = self.job.data
        if isinstance(fit, LinearFit):
            coefs, shift = fit.for_kernels(scorer.origin.target_shift)
            part = score_rows(fit.terms_of(side.source), scorer, coefs, shift, [fit.link])
            return scorer.new_tally(1, 1).add(part, rows=side.rows)
        assert side.rows is not None
        try:
            predictions = fit.responses(take_rows(data.X, side.rows), scorer.forms, data.classes)
        except Exception as error:
            raise fit_error(fit.estimator, f"outer split {len(self.chosen)}", error) from error
        return tally_predictions(data, scorer, side.rows, predictions)
