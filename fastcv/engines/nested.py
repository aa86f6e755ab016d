"""Choose among candidates, and measure the error of choosing by doing it in each training set."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.source import Source
from fastcv.engines.contest import Contest, target_study
from fastcv.engines.predict import score_rows
from fastcv.engines.refit import Refitter
from fastcv.errors import InputError
from fastcv.folds import CellRound, Folds, Round
from fastcv.models.model_list import ModelList
from fastcv.results.fitted import Fitted
from fastcv.runtime.compile import Ints
from fastcv.runtime.progress import tracked
from fastcv.scoring.choice import choose
from fastcv.scoring.scorer import Scorer, ScoringOptions
from fastcv.scoring.scores import Scores
from fastcv.scoring.tally import Tally, join_rounds


class Choice(NamedTuple):
    """``best`` is a candidate's number, or one per target."""

    contest: Contest
    scores: Scores
    best: int | Ints
    fitted: Fitted


def make_choice(
    data: Dataset, models: ModelList, folds: Folds, wants: ScoringOptions, rule: str, n_jobs: int
) -> Choice:
    """Score the candidates on ``folds``, pick one, and fit it to all of ``data``."""
    contest = Contest(data, models.entries, wants)
    scores, sign = contest.run(folds, n_jobs), -1 if wants.metric.greater_is_better else 1
    candidates = contest.candidates()

    def complexity(candidate: int) -> Any:
        return contest.complexity(*candidates[candidate])

    if not models.per_target:
        best = choose(sign * scores.score, None if rule == "best" else scores.std_error, complexity)
        return Choice(contest, scores, best, contest.fit(*candidates[best]))
    losses = sign * scores.by_target.T
    errors = [None] * len(losses) if rule == "best" else scores.std_error_by_target().T
    bests = [choose(*each, complexity) for each in zip(losses, errors, strict=True)]
    fitted = contest.fit(0, tuple(candidates[each][1] for each in bests))
    return Choice(contest, scores, np.array(bests), fitted)


class _Split(NamedTuple):
    """Row numbers are None where a stream would have to hold them for nothing."""

    train: Source
    test: Source
    train_rows: Ints | None
    test_rows: Ints | None


def score_nested(
    data: Dataset,
    folds: Folds,
    wants: ScoringOptions,
    choose_in: Callable[[Dataset], Choice],
    with_X: bool,
) -> tuple[Scores, list[Any], set[str]]:
    """The outer scores, each outer split's model, and the engines that ran."""
    scorer, models, engines = target_study(data, wants).scorer, list[Any](), set[str]()
    shown = tracked(_splits(data, folds, wants), len(folds), "fold")
    tallies = []
    for splits in folds.rounds:
        tally, first = scorer.empty(wants.n_batches or splits.n_splits, 1), len(models)
        for number in range(splits.n_splits):
            split = next(shown)
            try:
                contest, _, _, fitted = choose_in(
                    data.subset(split.train, split.train_rows, with_X)
                )
            except ValueError as error:
                raise InputError(f"Choosing within outer split {len(models)}: {error}") from error
            part = _score_choice(data, scorer, fitted, len(models), split)
            tally.add(part, number % len(tally.losses))
            models.append(fitted.model)
            engines |= contest.engines
        tallies.append(scorer.close_round(tally, first))
    next(shown, None)  # Closes the bar.
    return Scores(join_rounds(tallies), scorer, folds, data.source), models, engines


def _splits(data: Dataset, folds: Folds, wants: ScoringOptions) -> Iterator[_Split]:
    source = data.source
    needs_rows = data.has_row_values or wants.predictions or wants.metric.loss is None
    if needs_rows or not all(isinstance(splits, CellRound) for splits in folds.rounds):
        for train, test in folds:
            yield _Split(source.take(train), source.take(test), train, test)
        return
    for splits in folds.rounds:
        yield from _splits_by_cell(source, splits)


def _splits_by_cell(source: Source, splits: Round) -> Iterator[_Split]:
    assert isinstance(splits, CellRound)
    for bounds in splits.ranges.tolist():
        test, train = np.zeros((2, splits.n_cells + 1), bool)  # The last is for cell -1.
        test[bounds[0] : bounds[1]] = True
        train[bounds[2] : bounds[3]] = train[bounds[4] : bounds[5]] = True
        yield _Split(
            source.where(splits.cells, train), source.where(splits.cells, test), None, None
        )


def _score_choice(
    data: Dataset, scorer: Scorer, fitted: Fitted, number: int, split: _Split
) -> Tally:
    if fitted.linear is None or fitted.coefs is None or fitted.origin is None:
        assert split.train_rows is not None
        assert split.test_rows is not None
        return Refitter(data, scorer).split(fitted.model, number, split.train_rows, split.test_rows)
    test = split.test if fitted.features is None else split.test.select(fitted.features)
    coefs = fitted.coefs[None].copy()
    coefs[0, :, 0] += fitted.origin.target_shift - scorer.shift
    part = score_rows(test, scorer, coefs, fitted.origin.shift, [fitted.linear.outputs_log_odds])
    part.note_ranks([fitted.rank])
    return scorer.empty(1, 1).add(part, rows=split.test_rows)
