"""Engines for models whose columns differ by training set, as combinations of the same terms."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.source import Source
from fastcv.design.origin import read_shifted
from fastcv.engines.base import Job, fit_paths
from fastcv.engines.levels.costs import MANY_LEVELS
from fastcv.engines.newton.engine import NewtonEngine
from fastcv.engines.newton.passes import TrainingSets
from fastcv.engines.newton.paths import TOLERANCE
from fastcv.engines.tall.summaries import SummaryEngine
from fastcv.folds import Folds, Round
from fastcv.models.base import MAX_COLUMNS, LinearModel
from fastcv.models.glm import GLM
from fastcv.models.solvers.newton import Evaluated
from fastcv.preprocessing.column_map import ColumnMap
from fastcv.preprocessing.columns import Columns, RoundRows, Training
from fastcv.preprocessing.terms import Terms
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Bools, Floats
from fastcv.runtime.threads import parallel_map
from fastcv.stability.route import accurately
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import Summaries

_SPAN_VALUES = 1 << 19  # In the summaries of the sets that are mapped at once.


def filled_in_row(n_columns: int, dummy_sets: Iterable[range]) -> int:
    """What a fit reads of a row, where the dummies of a column of many levels count as one."""
    return max(1, n_columns - sum(len(own) - 1 for own in dummy_sets if len(own) >= MANY_LEVELS))


def is_quicker_than_each_split(
    job: Job,
    model: Any,
    n_terms: int,
    n_columns: int,
    dummy_sets: Iterable[range],
    most_selected: float = math.inf,
    n_stored: float = math.inf,
) -> bool:
    """Whether one pass over all terms beats a fit to each split's own columns.

    That fit may be to only the ``most_selected``, or to sparse rows with ``n_stored`` entries.
    """
    n_rows, n_splits = job.data.source.n_rows, len(job.folds)
    n_passes, n_filled = 3 if isinstance(model, GLM) else 1, filled_in_row(n_columns, dummy_sets)
    summing = n_passes * n_rows * n_terms**2 / 2
    mapping = n_splits * n_terms * n_columns * min(3 * n_terms + 300, 1500)  # Wide maps are sparse.
    dense = n_filled * (300 + min(n_rows, n_filled, most_selected) / 2)
    each = 3e7 + n_rows * min(dense, 6000 * n_stored)
    return n_terms <= MAX_COLUMNS and summing + mapping < n_splits * each


class _Maps:
    """Learns the map to each model's ``columns``, for any training sets."""

    def __init__(self, source: Source, terms: Terms, columns: Sequence[Columns]) -> None:
        self._terms, self.columns = terms, columns
        self._unfilled = terms.expansion._replace(fills=None).apply(source)
        self._whole = self._round = RoundRows(self._unfilled, None)

    def learn(self, train: Summaries, splits: Round | None, numbers: Any) -> list[ColumnMap]:
        if splits is not None and self._round.splits is not splits:
            self._round = RoundRows(self._unfilled, splits)
        rows = self._whole if splits is None else self._round
        sets = Training(train, np.array(numbers), self._terms, rows)
        maps = {}
        for columns in dict.fromkeys(self.columns):
            weights, exists, _ = sets.learn(columns)
            is_used = exists.any(axis=0)
            maps[columns] = sets.map(weights if is_used.all() else weights[:, :, is_used])
        return [maps[columns] for columns in self.columns]


def _store_of_terms(data: Dataset, terms: Terms) -> SummaryStore:
    source = terms.expansion.apply(data.source)
    return SummaryStore(source, None, lambda place: terms.name(place, data.name_of))


def columns_by_split(
    folds: Folds, data: Dataset, terms: Terms, columns: Sequence[Columns]
) -> Iterator[Floats]:
    """Every row of the first ``columns``, as each split learns them. The others are only checked.

    Each array is overwritten by the next.
    """
    maps, store = _Maps(data.source, terms, columns), _store_of_terms(data, terms)
    store.total()  # It refuses bad values.
    rows = read_shifted(store.source.sample(), store.origin.shift)[:, : store.origin.n_terms]
    memory = np.empty(len(rows) * len(columns[0]))

    def learn(splits: Round, number: int, train: Source) -> ColumnMap:
        return maps.learn(store.summarise(train), splits, [number])[0]

    for splits in folds.rounds:
        for number, (train, _) in enumerate(splits.sides(store.source)):
            own = accurately(store, partial(learn, splits, number, train), [])
            weights = own.matrices[0, :, 1:].copy()
            weights[0] += own.origin.feature_shift
            out = memory[: len(rows) * weights.shape[1]].reshape(len(rows), -1)
            with single_threaded_blas:
                np.matmul(rows, weights, out=out)
            yield out


def mapped_engine(
    job: Job, data: Dataset, terms: Terms, models: list[Any], columns: Sequence[Columns]
) -> "MappedSummaryEngine | MappedNewtonEngine":
    """For paths on their own ``columns``. ``data`` has the features that the terms are made of."""
    maps, store = _Maps(data.source, terms, columns), _store_of_terms(data, terms)
    data = copy.copy(data)
    data.source = store.source
    if any(model.factors_targets for model in models):
        store.origin.n_factored = store.origin.n_terms + store.origin.n_targets
    kind = MappedNewtonEngine if isinstance(models[0], GLM) else MappedSummaryEngine
    engine = kind(job._replace(data=data), store, models)
    engine.maps = maps
    return engine


def _own_total(engine: "MappedSummaryEngine | MappedNewtonEngine") -> Summaries:
    """The summary of all rows, in the columns of the engine's one model."""
    total = engine.store.total()
    (own,) = engine.maps.learn(total, None, [-1])
    return own.summaries(total)


class MappedSummaryEngine(SummaryEngine):
    __slots__ = ("maps",)
    maps: _Maps

    def fit_sets(
        self, models: Sequence[LinearModel], train: Summaries, splits: Round | None, numbers: range
    ) -> tuple[Floats, int]:
        maps, mapped = self.maps.learn(train, splits, numbers), dict[ColumnMap, Summaries]()
        parts, ranks = [], []
        for model, own in zip(models, maps, strict=True):
            if own not in mapped:
                mapped[own] = own.summaries(train)
            found, rank = fit_paths([model], mapped[own])
            parts.append(own.for_terms(found))
            ranks.append(rank)
        coefs = np.zeros((len(train), sum(part.shape[1] for part in parts), train.origin.width))
        np.concatenate(parts, axis=1, out=coefs[:, :, : train.origin.n_terms])
        return coefs, ranks[0]

    def _errors(self, train: Summaries, test: Summaries) -> None:
        return None

    def _over_spans(self, work: Callable[[tuple[int, int]], Any], n_sets: int) -> list[Any]:
        size = max(1, _SPAN_VALUES // self.store.origin.width**2)
        first, *others = ((at, min(at + size, n_sets)) for at in range(0, n_sets, size))
        # The first makes the passes for medians and the like, which the others then share.
        return [work(first), *parallel_map(work, others)]

    def _fit_all_rows(self, model: Any) -> tuple[Floats, int]:
        (coefs,), rank = self.fit_sets([model], self.store.total(), None, range(1))
        return coefs, rank

    def model_total(self) -> Summaries:
        return _own_total(self)


class MappedNewtonEngine(NewtonEngine):
    __slots__ = ("maps",)
    maps: _Maps

    def fit_sets(
        self,
        model: GLM,
        sets: TrainingSets,
        splits: Round | None,
        numbers: list[int],
        start: Floats | None = None,
        tolerance: float = TOLERANCE,
    ) -> Floats:
        (own,) = self.maps.learn(sets.summaries, splits, [*numbers, -1][: len(sets.summaries)])
        model.check_size(sets.source.n_rows, own.origin.n_terms - 1, own.origin.n_targets)
        fits = super().fit_sets(model, _MappedSets(sets, own), splits, numbers, None, tolerance)
        flat = fits.reshape(len(fits), -1, fits.shape[3])
        return own.for_terms(flat).reshape(*fits.shape[:3], -1)

    def _check_size(self) -> None:
        """The model's own columns count, and `fit_sets` knows those."""

    def model_total(self) -> Summaries:
        return _own_total(self)


class _MappedSets(TrainingSets):
    """The same passes over the terms, for coefficients of each set's own columns."""

    def __init__(self, sets: TrainingSets, own: ColumnMap) -> None:
        vars(self).update(vars(sets))
        self._sets, self._map, self.summaries = sets, own, own.summaries(sets.summaries)

    def whole(self) -> TrainingSets:
        return _MappedSets(self._sets.whole(), self._map[-1:])

    def mean_squares(self, coefs: Floats) -> Any:
        return self._sets.mean_squares(self._map.for_terms(coefs))

    def evaluate(self, coefs: Floats, fits: Bools, own: Bools, shares: bool) -> Evaluated:
        found = self._sets.evaluate(self._map.for_terms(coefs), fits, own, shares)
        return Evaluated(
            found.losses,
            found.gradients @ self._map.matrices,
            [self._map.summaries(each) for each in found.shared],
            [self._map[own].summaries(each) for each in found.own],
        )

    def separates(self, fit: int, move: Floats) -> bool:
        return self._sets.separates(fit, self._map[fit].for_terms(move))
