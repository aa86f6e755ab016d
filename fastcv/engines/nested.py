"""Choose among candidates, and measure the error of choosing by doing it in each training set."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.source import Source
from fastcv.engines.base import NO_RANK, Engine, Job, Outcome
from fastcv.engines.candidates import CandidateSet, Evaluation
from fastcv.engines.outside.refit import fit_error, tally_predictions, target_store
from fastcv.engines.row_scoring import score_rows
from fastcv.errors import errors_prefixed
from fastcv.folds import CellRound, Round
from fastcv.folds.take import take_rows
from fastcv.models.base import LinearModel
from fastcv.models.model_list import ModelList
from fastcv.results.fits import Fit, LinearFit, from_one_origin
from fastcv.runtime.compile import Ints
from fastcv.runtime.progress import tracked
from fastcv.scoring.choice import choose
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally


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


class NestedEngine(Engine):
    """It scores the whole choice, which ``choose_in`` makes from some rows and their numbers.

    ``chosen`` collects each outer split's model, and ``inner_engines`` the names of those that ran.
    """

    name = "nested"

    def __init__(
        self, job: Job, choose_in: Callable[[Dataset, Ints | None], Choice], reads_X: bool
    ) -> None:
        super().__init__(job, target_store(job.data), [])
        self._choose_in, self._reads_X = choose_in, reads_X
        self.chosen: list[Any] = []
        self.inner_engines: set[str] = set()

    def run(self) -> Iterator[Outcome]:
        (data, folds, options, *_), scorer = self.job, self.scorer
        shown = tracked(self._splits(), len(folds), "fold")
        for splits in folds.rounds:
            tally, fits, ranks, train_tallies = scorer.new_tally(splits.n_splits, 1), [], [], []
            alike: dict[Any, dict[int, LinearFit]] = {}
            for split in range(splits.n_splits):
                train, test = next(shown)
                with errors_prefixed(f"Choosing within outer split {len(self.chosen)}"):
                    part = data.subset(train.source, train.rows, self._reads_X)
                    choice = self._choose_in(part, train.rows)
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

    def _splits(self) -> Iterator[tuple[_Side, _Side]]:
        (data, folds, options, *_), source = self.job, self.job.data.source
        if data.has_row_values or options.keeps_rows or options.row_losses:
            for train, test in folds:
                yield _Side(source.take(train), train), _Side(source.take(test), test)
            return
        for splits in folds.rounds:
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
