"""Score every candidate on the same folds, each by the fastest exact engine for it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcv.engines.base import NO_RANK, Engine, Job, Outcome
from fastcv.engines.outside.refit import RefitEngine, target_store
from fastcv.engines.table import pick_engine
from fastcv.errors import ConvergenceError
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.model_list import ListedModel
from fastcv.models.outside.stand_ins import CUT_OFF_REASON, why_not_on
from fastcv.results.fits import Fit, LinearFit
from fastcv.scoring.scoreboard import Scoreboard
from fastcv.scoring.scores import Scores, side_by_side
from fastcv.summaries.store import SummaryStore

Positions = tuple[int, ...] | None  # Of features; None for all.
_UNCONVERGED = "fastcv's own solver does not converge on this data"


class Evaluation(NamedTuple):
    """What scoring some listed models found.

    ``scores`` and ``train_scores`` have an entry per metric. ``fold_fits`` and ``total_fits`` map a
    model's number to its fits along its whole path, where those were kept. ``rank`` and ``board``
    are for a lone candidate.
    """

    scores: list[Scores]
    train_scores: list[Scores] | None
    fold_fits: dict[int, list[Fit]]
    total_fits: dict[int, list[Fit]]
    rank: int
    board: Scoreboard


class CandidateSet:
    """Listed models on one job. ``listed`` has their grids filled in.

    ``engines`` pairs each engine with the numbers of its models.
    """

    __slots__ = ("engines", "job", "listed")

    def __init__(self, job: Job, listed: Sequence[ListedModel]) -> None:
        self.job, self.listed, data = job, list(listed), job.data
        shape = (data.source.n_rows, data.source.n_features)
        groups: dict[Any, tuple[type[Engine], list[int]]] = {}
        features: dict[int, Positions] = {}
        shared: list[Positions] = []
        outside: list[int] = []
        self.engines: list[tuple[Engine, list[int]]] = []
        for number, (given, linear, _, _) in enumerate(listed):
            twin = None if linear is given else linear
            if twin and (reason := why_not_on(data.X, shape, twin, [given])):
                self.listed[number], linear = listed[number].refitted(reason), None
            if linear is None:
                outside.append(number)
                continue
            if linear.preprocesses:
                from fastcv.engines.preprocessing import PreprocessingEngine  # Slow to import.

                engine = self._with_grids(PreprocessingEngine(job, linear), [number])
                self.engines.append((engine, [number]))
                continue
            own = features[number] = data.positions(linear.columns)
            kind = pick_engine(linear, shape[1] if own is None else len(own), job)
            joins = kind.takes_many and not linear.judges_each_fit
            groups.setdefault(kind if joins else number, (kind, []))[1].append(number)
            if not kind.is_wide:
                shared.append(own)

        store = self._store(_union(shared)) if shared else None
        for kind, numbers in groups.values():
            own_store = self._store(features[numbers[0]], True) if kind.is_wide else store
            assert own_store is not None
            paths = [
                _placed(self.listed[n].linear, features[n], own_store.features) for n in numbers
            ]
            if (schema := data.features) is not None:
                paths = [
                    p.for_frame(schema, features[n]) for p, n in zip(paths, numbers, strict=True)
                ]
            self.engines.append((self._with_grids(kind(job, own_store, paths), numbers), numbers))
        if outside:
            self.engines += self._estimator_engines(outside)

    def _estimator_engines(
        self, numbers: list[int], failed: type[Engine] | None = None
    ) -> list[tuple[Engine, list[int]]]:
        """For outside estimators with no stand-in, or for which an engine has ``failed``."""
        from fastcv.engines.outside.table import pick_estimator_engine  # Slow to import.

        by_kind: dict[type[Engine], list[int]] = {}
        for number in numbers:
            kind = pick_estimator_engine(self.listed[number].given, self.job, failed)
            by_kind.setdefault(kind, []).append(number)
        engines, store = [], target_store(self.job.data)
        for kind, own in by_kind.items():
            for places in kind.groups([self.listed[number].given for number in own]):
                group = [own[place] for place in places]
                try:
                    engine = kind(self.job, store, [self.listed[each].given for each in group])
                    engines.append((engine, group))
                except NotClosedFormError as error:
                    engines += self._hand_on(group, kind, error)
        return engines

    def _hand_on(
        self, numbers: list[int], failed: type[Engine], error: Exception
    ) -> list[tuple[Engine, list[int]]]:
        reason = _UNCONVERGED if isinstance(error, ConvergenceError) else str(error)
        for number in numbers:
            self.listed[number] = self.listed[number].refitted(reason or CUT_OFF_REASON)
        return self._estimator_engines(numbers, failed)

    def why_refitted(self) -> dict[tuple[str, str], None]:
        """Each kind of estimator that was refitted, whole or in part, with the reason."""
        parts = {n: engine.refitted_part for engine, numbers in self.engines for n in numbers}
        return {
            (type(listed.given).__name__ + part, listed.why_refitted): None
            for number, listed in enumerate(self.listed)
            if (part := parts[number]) is not None
        }

    def _store(self, features: Positions, is_wide: bool = False) -> SummaryStore:
        data = self.job.data
        store = SummaryStore(data.source, features, data.names_within(features), is_wide)
        for each in self.listed:
            if each.linear is not None and each.linear.factors_targets:
                store.origin.n_factored = store.origin.n_terms + store.origin.n_targets
        return store

    def _refit_engine(self, number: int) -> Engine:
        return RefitEngine(self.job, target_store(self.job.data), [self.listed[number].given])

    def _with_grids(self, engine: Any, numbers: list[int]) -> Engine:
        for place, path in enumerate(engine.models):
            if path.needs_grid:
                values, listed = engine.grid(path), self.listed[numbers[place]]
                engine.models[place], filled = path.along(values), listed.given.along(values)
                self.listed[numbers[place]] = ListedModel(filled, filled, listed.key)
        return engine  # type: ignore[no-any-return]

    def move_to(self, job: Job) -> None:
        """Take other splits of the same data, of the same kind, and keep what is known of it."""
        self.job = job
        for engine, _ in self.engines:
            engine.job = job

    def evaluate(self) -> Evaluation:
        """Score all the candidates."""
        parts: list[Evaluation] = []
        while len(parts) < len(self.engines):
            engine, numbers = self.engines[place := len(parts)]
            try:
                parts.append(evaluate(engine, numbers))
            except (NotClosedFormError, ConvergenceError) as error:
                if self.listed[numbers[0]].given is self.listed[numbers[0]].linear:
                    raise  # A stand-in with no estimator to refit: its caller has that.
                self.engines[place : place + 1] = self._hand_on(numbers, type(engine), error)
        if len(parts) == 1 and numbers == sorted(numbers):
            return parts[0]
        owners = [n for _, numbers in self.engines for n in numbers for _ in self._values(n)]
        order = np.argsort(owners, kind="stable")

        def joined(by_part: Sequence[Any]) -> Any:
            return by_part[0] and [side_by_side(own, order) for own in zip(*by_part, strict=True)]

        scores, train_scores, *fits, _, boards = zip(*parts, strict=True)
        fold_fits, total_fits = ({n: own[n] for own in each for n in own} for each in fits)
        return Evaluation(
            joined(scores), joined(train_scores), fold_fits, total_fits, NO_RANK, boards[0]
        )

    def outcome(self) -> Outcome:
        """What one outside estimator's engine finds in the job's one round."""
        while True:
            ((engine, numbers),) = self.engines
            try:
                (found,) = engine.run()
                return found
            except NotClosedFormError as error:
                self.engines = self._hand_on(numbers, type(engine), error)

    def _values(self, number: int) -> tuple[Any, ...]:
        linear = self.listed[number].linear
        return (None,) if linear is None else linear.path_values

    def candidates(self) -> list[tuple[int, int]]:
        """Each candidate's listed model, and its place on that model's path."""
        listed = range(len(self.listed))
        return [(number, place) for number in listed for place in range(len(self._values(number)))]

    def _engine_of(self, number: int) -> tuple[Engine, Any]:
        """A listed model's engine, and the model as that knows it."""
        engine, numbers = next(each for each in self.engines if number in each[1])
        return engine, engine.models[numbers.index(number)]

    def complexity(self, number: int, place: int) -> tuple[float, ...]:
        """Sorts candidates, simplest first. Outside estimators come last."""
        if self.listed[number].linear is None:
            return (math.inf,)
        engine, path = self._engine_of(number)
        return (engine.n_columns(path), *path.complexity(path.path_values[place]))

    def fit(self, number: int, places: Any = None) -> tuple[Fit, int]:
        """Fit a listed model to all rows: its whole path, one place on it, or one per target."""
        engine, model = self._engine_of(number)
        if self.listed[number].linear is None:
            return engine.fit(model)
        if places is not None:
            distinct, places = np.unique(places, return_inverse=True)
            model = model.along(tuple(model.path_values[place] for place in distinct))
        try:
            fit, rank = engine.fit(model)
        except (NotClosedFormError, ConvergenceError):
            if self.listed[number].given is self.listed[number].linear:
                raise
            return self._refit_engine(number).fit(model)
        assert isinstance(fit, LinearFit)
        return fit if places is None else fit.of_candidates(places), rank


def evaluate(engine: Engine, numbers: Sequence[int]) -> Evaluation:
    """Run an engine on every round, and score what it finds."""
    job, scorer = engine.job, engine.scorer
    board, train_board = Scoreboard(scorer, job.folds), None
    if job.options.scores_training:
        train_board = Scoreboard(scorer.for_training_rows(), job.folds, on_training=True)
    ranks, fits, total_fits = [], [], None
    for outcome in engine.run():
        board.add(outcome.tally)
        if train_board is not None:
            for tally in outcome.train_tallies or ():
                train_board.add(tally)
        ranks.append(outcome.rank)
        if job.options.keeps_fits or callable(outcome.fits):  # Deferred fits cost nothing to keep.
            fits.append(outcome.fits)
        if total_fits is None and outcome.total_coefs is not None:
            total_fits = engine.total_fits(outcome.total_coefs, numbers)
    return Evaluation(
        board.scores(job.data.source),
        None if train_board is None else train_board.scores(job.data.source),
        engine.fits_by_model(fits, numbers) if fits else {},
        total_fits or {},
        min(ranks),
        board,
    )


def _union(features: list[Positions]) -> Positions:
    if len(features) == 1 or None in features:
        return features[0] if len(features) == 1 else None
    return tuple(sorted({feature for own in features for feature in own or ()}))


def _placed(model: Any, features: Positions, union: Positions) -> LinearModel:
    """The model with its columns as places in the union."""
    if features == union:
        columns = None
    else:
        columns = features if union is None else np.searchsorted(union, features or ())
    placed: LinearModel = model if columns is model.columns else replace(model, columns=columns)
    return placed
