"""Score every candidate on the same folds, by closed form where it has one and by refit if not."""

import math
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.dataset import Dataset
from fastcv.engines.closed_form import ClosedForm, is_wide
from fastcv.engines.refit import Refitter
from fastcv.engines.study import Study
from fastcv.folds import Folds
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.model_list import ListedModel
from fastcv.models.outside import CUT_OFF_NOTE, can_stand_in
from fastcv.results.fitted import Fitted
from fastcv.runtime.progress import tracked
from fastcv.scoring.scorer import Scorer, ScoringOptions
from fastcv.scoring.scores import Scores
from fastcv.scoring.tally import Tally, join_candidates, join_rounds


def target_study(data: Dataset, wants: ScoringOptions) -> Study:
    """A study of y alone, whose scorer serves predictions that come from elsewhere."""
    study = Study(data.source.select([]), wants, data.name_of)
    refuse_bad_values(study.source, data.name_of)
    return study


class Contest:
    """``entries`` have their grids filled in. ``notes`` are for the report."""

    __slots__ = ("_groups", "_places", "data", "entries", "notes", "scorer", "wants")

    notes: list[str]
    scorer: Scorer

    def __init__(
        self, data: Dataset, entries: tuple[ListedModel, ...], wants: ScoringOptions
    ) -> None:
        self.data, self.wants, self.notes = data, wants, []
        self._arrange(list(entries))

    def _arrange(self, entries: list[ListedModel]) -> None:
        """Put paths that can share their passes in one group."""
        data, wants = self.data, self.wants
        self._groups: list[tuple[ClosedForm, list[int]]] = []
        tall, members, shape = [], [], (data.source.n_rows, data.source.n_features)
        for number, (given, linear, key) in enumerate(entries):
            if linear is None:
                continue
            if given is not linear and not can_stand_in(linear, data.X, *shape):
                entries[number] = ListedModel(given, None, key)
                continue
            used = (linear, data.positions(linear.columns))
            if is_wide(*used, data):
                self._groups.append((ClosedForm(data, [used], wants, wide=True), [number]))
            else:
                tall.append(used)
                members.append(number)
        if tall:
            self._groups.append((ClosedForm(data, tall, wants), members))
        self._places: dict[int, tuple[ClosedForm, LinearModel]] = {}
        for group, members in self._groups:
            for number, path in zip(members, group.paths, strict=True):
                self._places[number] = group, path
                if (linear := entries[number].linear) is not None and linear.needs_grid:
                    filled = linear.along(path.path_values)
                    entries[number] = ListedModel(filled, filled, entries[number].key)
        self.entries = entries
        self.scorer = (
            self._groups[0][0].study if self._groups else target_study(data, wants)
        ).scorer

    @property
    def engines(self) -> set[str]:
        refits = {"refit"} if len(self._places) < len(self.entries) else set()
        return refits.union(*(group.engines for group, _ in self._groups))

    @property
    def is_stable(self) -> bool:
        """Whether cross-products were too coarse for any group."""
        return any(group.is_stable for group, _ in self._groups)

    def run(self, folds: Folds, n_jobs: int = 1, fit_total: bool = False) -> Scores:
        """``n_jobs`` is for refits. ``fit_total`` says that ``fit`` follows, for a lone model."""
        try:
            return self._run(folds, n_jobs, fit_total)
        except NotClosedFormError:
            self._refit_doubtful()
            return self._run(folds, n_jobs, False)

    def _refit_doubtful(self) -> None:
        self.notes.append(CUT_OFF_NOTE)
        self._arrange(
            [
                entry._replace(linear=None)
                if getattr(entry.linear, "judges_each_fit", False)
                else entry
                for entry in self.entries
            ]
        )

    def _run(self, folds: Folds, n_jobs: int, fit_total: bool) -> Scores:
        scorer, rounds, first_split = self.scorer, folds.rounds, 0
        refits = {
            number: Refitter(self.data, scorer).rounds(entry.given, folds, n_jobs)
            for number, entry in enumerate(self.entries)
            if entry.linear is None
        }
        tallies: list[Tally] = []
        for splits in (
            rounds if refits or len(rounds) == 1 else tracked(rounds, len(rounds), "round")
        ):
            parts = [([number], next(each)) for number, each in refits.items()]
            for group, members in self._groups:
                for paths, tally in group.score(splits, fit_total and not tallies):
                    parts.append(([members[path] for path in paths], tally))
            for _, tally in parts:
                scorer.close_round(tally, first_split)
            tallies.append(parts[0][1] if len(parts) == 1 else self._side_by_side(parts))
            first_split += splits.n_splits
        for each in refits.values():
            next(each, None)
        return Scores(join_rounds(tallies), scorer, folds, self.data.source)

    def _side_by_side(self, parts: list[tuple[list[int], Tally]]) -> Tally:
        owners = [
            number for numbers, _ in parts for number in numbers for _ in self._values(number)
        ]
        return join_candidates([tally for _, tally in parts], owners)

    def _values(self, number: int) -> tuple[Any, ...]:
        linear = self.entries[number].linear
        return (None,) if linear is None else linear.path_values

    def candidates(self) -> list[tuple[int, Any]]:
        """Each candidate's entry, and its value on that entry's path."""
        return [
            (number, value) for number in range(len(self.entries)) for value in self._values(number)
        ]

    def complexity(self, number: int, value: Any) -> tuple[float, ...]:
        """Sorts candidates, simplest first. Outside estimators come last."""
        if number not in self._places:
            return (math.inf,)
        group, path = self._places[number]
        return (len(path.design.positions(group.study.source.n_features)), *path.complexity(value))

    def fit(self, number: int, values: Any = None) -> Fitted:
        """Fit an entry to all rows, at one value on its path, or at a tuple with one per target."""
        given, linear, _ = self.entries[number]
        if linear is None:
            return Fitted(given)
        group, path = self._places[number]
        if values is not None and given is linear:
            given = linear.along(values) if isinstance(values, tuple) else linear.candidate(values)
            path = path.along(tuple(sorted(set(values))) if isinstance(values, tuple) else values)
        try:
            fitted = group.fit(given, path)
        except NotClosedFormError:
            return Fitted(given)
        if not isinstance(values, tuple) or fitted.coefs is None:
            return fitted
        chosen = np.searchsorted(path.path_values, values)
        return fitted._replace(coefs=fitted.coefs[chosen * len(values) + np.arange(len(values))])
