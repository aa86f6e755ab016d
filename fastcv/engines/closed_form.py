"""Paths that share a study, and the choice of engine for each of them in each round."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.engines import blocks
from fastcv.engines.dual import Dual
from fastcv.engines.leverages import leave_rows_out
from fastcv.engines.study import Study
from fastcv.engines.summaries import fit_all, score_chosen, score_pair, score_round
from fastcv.engines.wide import Wide
from fastcv.engines.wide_pls import WidePLS
from fastcv.errors import InputError
from fastcv.folds import CellRound, Round, RowRound
from fastcv.models.base import LinearModel
from fastcv.models.pls import PLS
from fastcv.models.ridge import RidgeFamily
from fastcv.results.fitted import Fitted
from fastcv.runtime.blas import UNSHARED_WIDTH, single_threaded_blas
from fastcv.runtime.compile import Floats
from fastcv.runtime.threads import interruptibly
from fastcv.scoring.scorer import ScoringOptions
from fastcv.scoring.tally import Tally
from fastcv.summaries.moments import SQUARES, Moments

Result = TypeVar("Result")
Features = tuple[int, ...] | None

_SLOW_FACTORS = 800  # From this size on, one LAPACK call may outlast the patience of Ctrl-C.


def is_wide(model: LinearModel, features: Features, data: Dataset) -> bool:
    """Whether the model goes through the dual form."""
    n_columns = data.source.n_features if features is None else len(features)
    if n_columns >= data.source.n_rows and isinstance(model, RidgeFamily | PLS):
        return True
    if model.max_columns is not None and n_columns > model.max_columns:
        raise InputError(
            f"{type(model).__name__} takes at most {model.max_columns:,} columns, but got "
            f"{n_columns:,}. Choose some with columns=, or use Ridge, which takes any number."
        )
    return False


class ClosedForm:
    """Paths on the union of their ``features``, with columns as places in it. Wide ones go alone.

    ``engines`` collects the names of the engines that ran.
    """

    __slots__ = ("_shape", "_wide", "engines", "features", "paths", "study")

    engines: set[str]

    def __init__(
        self,
        data: Dataset,
        paths: Sequence[tuple[LinearModel, Features]],
        wants: ScoringOptions,
        wide: bool = False,
    ) -> None:
        union = paths[0][1]
        if len(paths) > 1:
            used = [features for _, features in paths if features is not None]
            union = tuple(sorted(set().union(*used))) if len(used) == len(paths) else None
        source = data.source if union is None else data.source.select(union)
        self.features, self.engines = union, set()
        self.study = Study(source, wants, data.names_within(union))
        self._shape = (data.source.n_features, data.flat_targets)
        self.paths: list[LinearModel] = []
        self._wide: Wide | None = None
        for model, features in paths:
            path = _placed(model, features, union)
            if path.factors_targets:
                self.study.origin.n_factored = self.study.origin.n_terms + source.n_targets
            if wide:
                self._wide = _wide_engine(self.study, path)
            if path.needs_grid:
                path = path.along(tuple(self._guarded(self._grid_maker(path), [path])))
            self.paths.append(path)
        if self._wide is not None:
            self._wide.model = path

    @property
    def is_stable(self) -> bool:
        """Whether cross-products were too coarse."""
        return self.study.factored

    def _grid_maker(self, path: LinearModel) -> Callable[[], Sequence[float]]:
        def spreads() -> Floats:
            study, n_rows = self.study, self.study.source.n_rows
            if self._wide is None:
                moments = Moments(study.total(), path.design)
                squares = moments.stats[0, SQUARES, : moments.n_columns]
            else:
                squares = self._wide.spreads()
            return np.append(squares * (study.origin.weight_unit / n_rows), n_rows)

        return lambda: list(path.grid(self.study.total, spreads))

    def _guarded(self, work: Callable[[], Result], paths: Sequence[LinearModel]) -> Result:
        """Run ``work`` to full accuracy, with our threads in place of BLAS's."""
        study = self.study
        origin, n_rows = study.origin, study.source.n_rows
        if origin.width <= UNSHARED_WIDTH and origin.n_targets == len(paths[0].path_values) == 1:
            return study.accurately(work, paths)
        with single_threaded_blas:
            if min(n_rows, origin.n_terms) ** 2 * origin.n_terms >= _SLOW_FACTORS**3:
                return interruptibly(lambda: study.accurately(work, paths))
            return study.accurately(work, paths)

    def score(self, splits: Round, fit_total: bool) -> list[tuple[list[int], Tally]]:
        """Tallies of a round, each with the numbers of the paths whose candidates it holds."""
        tallies = self._score(splits, fit_total)
        if self.study.far_rows is not None:
            self.study.far_rows.refuse_in_training_sets(splits)
        return tallies

    def _score(self, splits: Round, fit_total: bool) -> list[tuple[list[int], Tally]]:
        study, paths, wide = self.study, self.paths, self._wide
        if wide is not None:
            self.engines.add("dual")
            return [([0], self._guarded(lambda: wide.score_round(splits), paths))]
        has_hats = type(splits) is RowRound or (
            type(splits) is CellRound and blocks.suits(study, splits)
        )
        tallies, others = [], []
        for number, path in enumerate(paths):
            if has_hats and isinstance(path, RidgeFamily) and path.has_hat:
                tallies.append(([number], self._by_leverages(path, splits, fit_total)))
            else:
                others.append(number)
        if others:
            models = paths if len(others) == len(paths) else [paths[number] for number in others]
            tallies.append((others, self._by_summaries(models, splits, fit_total)))
        return tallies

    def _by_leverages(self, path: RidgeFamily, splits: Round, fit_total: bool) -> Tally:
        self.engines.add("leverages")
        if isinstance(splits, CellRound):
            return self._guarded(lambda: blocks.leave_blocks_out(self.study, path, splits), [path])
        return self._guarded(lambda: leave_rows_out(self.study, path, fit_total), [path])

    def _by_summaries(self, models: list[LinearModel], splits: Round, fit_total: bool) -> Tally:
        self.engines.add("summaries")
        study = self.study

        def work() -> Tally:
            if isinstance(splits, CellRound):
                return score_round(study, models, splits, fit_total)
            if isinstance(splits, RowRound):
                return score_chosen(study, models, None, splits.n_rows, np.arange(splits.n_rows))
            return score_pair(study, models, splits.train, splits.test)

        return self._guarded(work, models)

    def fit(self, model: Any, path: LinearModel) -> Fitted:
        """Fit a path, or a part of one, to all rows. ``model`` is how the user knows it."""
        study, wide = self.study, self._wide
        if study.fitted is not None:
            coefs, rank = study.fitted, -1
        elif wide is not None:
            coefs, rank = self._guarded(lambda: wide.fit(path), [path])
        else:
            (coefs,), (rank, *_) = self._guarded(lambda: fit_all([path], study.total()), [path])
        return Fitted(model, path, coefs, study.origin, self.features, *self._shape, rank)


def _wide_engine(study: Study, path: LinearModel) -> Wide:
    return WidePLS(study, path) if isinstance(path, PLS) else Dual(study, path)


def _placed(model: LinearModel, features: Features, union: Features) -> LinearModel:
    if features == union:
        return model if model.columns is None else replace(model, columns=None)
    assert features is not None
    return replace(model, columns=features if union is None else np.searchsorted(union, features))
