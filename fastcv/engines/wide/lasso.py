"""The lasso on wide or sparse rows: each split is fitted to its own columns, by working sets."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.compressed import compress, entries_of, filled_per_row, is_mostly_empty
from fastcv.data.table import Table
from fastcv.design.origin import read_shifted
from fastcv.design.transform import CENTRE, SQUARES, LinearMap
from fastcv.engines.base import NO_RANK, Job, Outcome, expected_candidates
from fastcv.engines.row_scoring import score_rows
from fastcv.engines.wide.base import WideEngine
from fastcv.engines.wide.columns import dense_columns, sparse_columns
from fastcv.engines.wide.kernel_rows import KernelRows
from fastcv.engines.wide.stable_rows import StableFit
from fastcv.folds import Round
from fastcv.models.base import MAX_COLUMNS, GridData, LinearModel
from fastcv.models.lasso import LassoFamily
from fastcv.models.ridge import Ridge
from fastcv.models.solvers.columns import Columns, ColumnsInPlace
from fastcv.models.solvers.working_sets import PathSlopes, solve_path, stacked
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.threads import parallel_map
from fastcv.scoring.tally import Tally
from fastcv.stability.extreme_rows import refuse_lost_rows
from fastcv.summaries.store import SummaryStore

_FEW_COLUMNS = 500  # Summaries of no more than these cost a path less than working sets.
_MANY_COLUMNS = 1000  # Up to here, so do those that are smaller than the entries.
_FEW_SPLITS = 100


class _TrainingSet(NamedTuple):
    """``targets`` has a row for each, weighted and centred as the columns are."""

    columns: Columns | ColumnsInPlace
    targets: Floats
    map: LinearMap


class WideLassoEngine(WideEngine):
    name = "working sets"

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        table = self.table
        self._is_sparse = is_mostly_empty(table)
        if self._is_sparse:
            refuse_bad_values(table, store.name_of)
            self._entries = entries_of(compress(table).tocsc())
        else:
            what = f"The lasso on {table.n_rows:,} rows of {table.n_features:,} columns"
            require_memory(2 * table.n_rows * table.n_features, what, "Use fewer columns.")
            self._matrix = self._read_rows()
            if not models[0].design.centres:
                self._matrix = read_shifted(table, np.zeros(store.origin.width))

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        if not isinstance(model, LassoFamily):
            return False
        if n_columns > MAX_COLUMNS:
            return True
        source = job.data.source
        if type(source) is not Table or model.l1_share == 0 or 0 in model.path_values:
            return False
        n_entries = source.n_rows * filled_per_row(source)
        is_sparse = is_mostly_empty(source)
        # Nanoseconds for each split. A summary serves all of its fits.
        own = (5e5 + n_entries * (30 if is_sparse else 12)) * expected_candidates(model)
        if n_columns <= _FEW_COLUMNS and own * source.n_targets >= 12 * n_columns**2:
            return False
        is_tall = n_columns <= _MANY_COLUMNS and n_columns**2 < n_entries
        return n_columns >= source.n_rows or (is_sparse and not is_tall)

    def grid(self, model: Any) -> tuple[Any, ...]:
        n_rows, total = self.table.n_rows, self._training_set(np.flatnonzero(self.counts))
        squares = total.map.stats[0, SQUARES, : self.table.n_features]
        if model.l1_share == 0:
            weight = self.weights.sum() * self.store.origin.weight_unit
            train = GridData(self.store.total, lambda: squares * (weight / n_rows), n_rows)
            return tuple(model.ridge_grid(train, weight))
        entries = np.abs(total.columns.products(total.targets)).max(axis=0) / model.l1_share
        return tuple(model.grid_below(entries, squares, n_rows))

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        scorer, (model,), shift = self.scorer, self.models, self.store.origin.shift
        options = scorer.options
        if self._is_sparse:
            self._refuse_lost_rows(splits)

        # A path's slopes are mostly zero, so they can wait for the choice at little cost.
        is_few = len(self.job.folds) <= _FEW_SPLITS and not options.max_slots
        defers = is_few and len(self.links) > 1 and not options.scores_training

        def score(pair: tuple[Ints, Ints]) -> tuple[Tally, PathSlopes | None]:
            coefs = self._coefficients(pair[0], model)
            part = score_rows(self.table.take(pair[1]), scorer, coefs[None], shift, self.links)
            if not (defers or options.keeps_fits):
                return part, None
            return part, PathSlopes(np.arange(len(shift)), coefs).pruned()

        pairs, tally = list(splits.pairs()), scorer.new_tally(splits.n_splits, len(self.links))
        parts, fits = zip(*parallel_map(score, pairs), strict=True)
        for split, (part, (_, test)) in enumerate(zip(parts, pairs, strict=True)):
            tally.add(part, split, test)

        def coefficients(outputs: Ints | slice) -> Floats:
            chosen = (PathSlopes(fit.places, fit.slopes[outputs]) for fit in fits)
            return np.array([each.over(np.arange(len(shift))) for each in chosen])

        if defers:
            return Outcome(tally, NO_RANK, coefficients)
        return Outcome(tally, NO_RANK, coefficients(slice(None)) if options.keeps_fits else None)

    def _refuse_lost_rows(self, splits: Round) -> None:
        """The rule for extreme rows needs dense ones, so it sees only the columns that are so."""
        filled = np.flatnonzero(2 * np.diff(self._entries[0]) > self.table.n_rows).tolist()
        if 0 < len(filled) <= _FEW_COLUMNS:
            store = SummaryStore(self.table, tuple(filled), lambda j: self.store.name_of(filled[j]))
            refuse_lost_rows(store, self.models, splits)

    def _fit_all_rows(self, model: LassoFamily) -> tuple[Floats, int]:
        return self._coefficients(np.arange(self.table.n_rows), model), NO_RANK

    def _coefficients(self, train: Ints, model: LassoFamily) -> Floats:
        rows = self._with_weight(train)
        return model.fit_path(partial(self._fit_sparse, rows), partial(self._fit_ridge, rows))[0, :]

    def _fit_sparse(self, rows: Ints, penalties: Floats) -> Floats:
        columns, targets, fitted = self._training_set(rows)
        places, slopes = stacked([solve_path(columns, target, penalties) for target in targets])
        slopes = slopes.reshape(len(targets), len(penalties), -1).swapaxes(0, 1)
        # Most columns have no slope, and need no mapping back.
        stats = fitted.stats[:, :, np.append(places, np.arange(-len(targets), 0))].copy()
        design = fitted.design._replace(columns=tuple(places.tolist()))
        slopes = np.ascontiguousarray(slopes.reshape(1, len(penalties) * len(targets), -1))
        return LinearMap(design, fitted.origin, stats, len(places)).coefficients(slopes)

    def _fit_ridge(self, rows: Ints, alphas: Floats) -> Floats:
        origin, design = self.store.origin, self.models[0].design
        ridge = Ridge(alphas * self.weights[rows].sum() * origin.weight_unit, **design._asdict())
        space = StableFit if self.store.factored else KernelRows
        return space(self.table.take(rows), origin, ridge).coefficients()[None]

    def _training_set(self, rows: Ints) -> _TrainingSet:
        weights = self.weights * np.bincount(rows, minlength=len(self.weights))
        rows = np.flatnonzero(weights)
        table, origin, design = self.table.take(rows), self.store.origin, self.models[0].design
        shares = weights[rows] / weights.sum()
        columns: Columns | ColumnsInPlace
        if self._is_sparse:
            columns, of_features = sparse_columns(self._entries, rows, shares, origin, design)
        else:
            columns, of_features = dense_columns(self._matrix, rows, shares, origin, design)
        targets = table.read_targets(0, len(rows)) - origin.target_shift * design.centres
        levels = shares @ targets * design.centres
        of_targets = np.zeros((*of_features.stats.shape[:2], table.n_targets))
        of_targets[0, CENTRE] = levels if design.centres else -origin.target_shift
        stats = np.concatenate([of_features.stats, of_targets], axis=2)
        targets = np.ascontiguousarray((targets - levels).T * columns.roots)
        return _TrainingSet(columns, targets, LinearMap(design, origin, stats, table.n_features))
