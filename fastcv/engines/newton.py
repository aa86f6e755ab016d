"""Logistic and Poisson regression: all training sets are fitted in full, and share each pass."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.engines.base import NO_RANK, ClosedFormEngine, Job, Outcome, Result
from fastcv.engines.row_scoring import score_rows
from fastcv.engines.training_sets import TrainingSets
from fastcv.errors import InputError, RefusalError
from fastcv.folds import CellRound, PairRound, Round, RowRound
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.glm import GLM
from fastcv.models.responses import LOG
from fastcv.models.solvers.coordinates import Coordinates
from fastcv.models.solvers.newton import TOLERANCE, Newton, NoMinimumError
from fastcv.results.fits import LinearFit
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.progress import tracked
from fastcv.summaries.store import SummaryStore

MOST_WORK = 2e12  # Rows, times coefficients, times fits, for fits that leave out one row each.
_SMALL = 1 << 19  # Values in a pass. Up to here, a rough fit first costs more than it saves.
_BATCH_VALUES = 1 << 23  # In the Hessians of one batch.
_MOST_FITS = 256


class NewtonEngine(ClosedFormEngine):
    """``_total`` has the path's fits to all rows, once they are known."""

    __slots__ = ("_is_checked", "_n_done", "_total")

    name = "newton"

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        self._total: Floats | None = None
        self._n_done = 0
        self._is_checked = False
        if isinstance(rows := store.source, Table) and not isinstance(rows.targets, np.ndarray):
            # Classes are otherwise coded afresh in each pass, and picked rows of X copied.
            store.source = Table(
                rows.features, rows.targets[:], rows.weights, rows.offset, rows.picks
            )

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        return isinstance(model, GLM)

    def _accurately(self, work: Callable[[], Result], splits: Round | None = None) -> Result:
        try:
            if not self._is_checked:
                self._check_data()
            # A trial step may overflow. It is then shortened.
            with single_threaded_blas, np.errstate(all="ignore"):
                return super()._accurately(work, splits)
        except RefusalError as refusal:
            if self.models[0].stands_in:
                raise NotClosedFormError("fastcv's own model refuses this request") from refusal
            raise

    def _check_data(self) -> None:
        source, (model,) = self.store.source, self.models
        model.check_size(source.n_rows, source.n_features, source.n_targets)
        if model.link == LOG:
            value, row = source.select([]).reduce(_first_negative, _earlier)
            if value < 0:
                raise InputError(
                    f"y has {value:g} in row {row}, but Poisson needs counts or rates of 0 or "
                    "more. Correct it, or use a model for any numbers, such as Ridge."
                )
        self._is_checked = True

    def as_fit(self, model: LinearModel, coefs: Floats) -> LinearFit:
        fit = super().as_fit(model, coefs)
        return fit._replace(shift=np.append(fit.shift[:-1], 0.0)) if model.link == LOG else fit

    def _fit_all_rows(self, model: GLM) -> tuple[Floats, int]:
        total = self._fit_sets(model, self._sets(self.store.source), None, ["all rows"])
        return self._for_scoring(total)[0], NO_RANK

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        store, scorer, (model,), links = self.store, self.scorer, self.models, self.links
        if isinstance(splits, PairRound):
            store.total()  # Bad values are reported by their place in the whole.
            ((train, test),) = splits.sides(store.source)
            fits = self._fit_sets(model, self._sets(train), None, self._names([0]))
            coefs = self._for_scoring(fits)
            part = score_rows(test, scorer, coefs, store.origin.shift, links)
            tally = scorer.new_tally(1, len(links)).add(part, rows=splits.test)
        else:
            coefs = self.fit_splits(splits, np.arange(splits.n_splits))
            _, cells, split_of_cell = splits.test_rows(store.source)
            shift = store.origin.shift
            tally = score_rows(store.source, scorer, coefs, shift, links, cells, split_of_cell)
        self._n_done += splits.n_splits
        return Outcome(tally, NO_RANK, coefs, self.total_coefs())

    def total_coefs(self) -> Floats | None:
        return None if self._total is None else self._for_scoring(self._total[None])[0]

    def fit_splits(self, splits: CellRound, chosen: Ints) -> Floats:
        """The coefficients of some splits, which are fitted in batches that bound memory."""
        store, (model,) = self.store, self.models
        size, n_candidates = store.origin.n_terms * store.origin.n_targets, len(model.path_values)
        if type(splits) is RowRound:
            self._refuse_long_wait(len(chosen), size * n_candidates)
        require_memory(
            3 * len(chosen) * n_candidates * size, "The coefficients", "Use fewer splits."
        )
        batch_size, parts = max(1, min(_MOST_FITS, _BATCH_VALUES // size**2)), []
        # Errors in the rows' outputs largely cancel in the loss of a large test set.
        tolerance = TOLERANCE * min(max(math.sqrt(splits.sizes()[1].min() / 1000), 1), 10)
        batches = [chosen[at : at + batch_size] for at in range(0, len(chosen), batch_size)]
        for batch in tracked(batches, len(batches), "batch") if len(batches) > 1 else batches:
            is_whole = len(batch) == splits.n_splits and type(splits) is not RowRound
            sets = self._sets(store.source, splits if is_whole else _coarsened(splits, batch))
            start = None if self._total is None else self._total[_strongest(model)]
            fits = self._fit_sets(model, sets, start, [*self._names(batch), "all rows"], tolerance)
            self._total = fits[-1] if self._total is None else self._total
            parts.append(self._for_scoring(fits[:-1]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _refuse_long_wait(self, n_fits: int, n_coefs: int) -> None:
        if n_fits * self.store.source.n_rows * n_coefs > MOST_WORK:
            raise InputError(
                f'method="loo" would need a fit for each of {n_fits:,} rows, with {n_coefs:,} '
                f"coefficients in all. The limit on fits × rows × coefficients is {MOST_WORK:.0e}. "
                'Use method="kfold", which gives nearly the same score on so many rows.'
            )

    def _names(self, splits: Any) -> list[Any]:
        return list(self._n_done + np.asarray(splits))

    def _sets(self, source: Source, splits: CellRound | None = None) -> TrainingSets:
        return TrainingSets(self.store, source, splits, self.models[0], self.job.data.classes)

    def _fit_sets(
        self,
        model: GLM,
        sets: TrainingSets,
        start: Floats | None,
        names: Sequence[Any],
        tolerance: float = TOLERANCE,
    ) -> Floats:
        """Coefficients (sets, candidates, outputs, terms). ``names`` has each set's, for errors."""
        if len(empty := np.flatnonzero(~sets.means.any(axis=1))) and (
            model.is_classifier or model.fit_intercept
        ):
            cause = "class_weight is zero for every row" if model.is_classifier else "y is all zero"
            raise InputError(
                f"In {_place(names[empty[-1]])}, {cause}, so nothing can be fitted. Use fewer "
                "splits, or stratify them, so that each has rows that count."
            )
        if model.stands_in and not sets.present.all():
            raise NotClosedFormError("a training set lacks a class")
        try:
            if (
                start is None
                and sets.source.n_rows * sets.present.size * sets.summaries.origin.width > _SMALL
            ):
                start = _rough_fit(model, sets if len(names) == 1 else self._sets(sets.source))
            return _follow_path(model, sets, start, tolerance)
        except NoMinimumError as error:
            verdict = "has no maximum" if error.proved else "reached no maximum. It seems that"
            raise InputError(
                f"In {_place(names[error.fit])}, the likelihood {verdict}{':' * error.proved} "
                f"{sets.family.separation}. With alpha={min(model.path_values):g}, coefficients "
                "would grow without end. Use a larger alpha, such as 1, or drop those columns."
            ) from None

    def _for_scoring(self, fits: Floats) -> Floats:
        """As `models.base.Fit` lays them out."""
        origin = self.store.origin
        coefs = np.zeros((*fits.shape[:3], origin.width))
        coefs[..., : origin.n_terms] = fits
        if self.models[0].link != LOG:
            coefs[..., 0] -= origin.target_shift
        return coefs.reshape(len(fits), -1, origin.width)


def _place(name: Any) -> str:
    if isinstance(name, str):
        return "all rows, before any split"
    return f"the training set of split {name}"


def _strongest(model: GLM) -> int:
    return int(np.argmax(model.path_values))


def _rough_fit(model: GLM, whole: TrainingSets) -> Floats:
    """For the strongest penalty. It need be no closer to the fit than a training set's own is."""
    total, share, alpha = whole.summaries, model.l1_share, max(model.path_values)
    coordinates = Coordinates(total, model.design, whole.present, alpha * share > 0)
    newton = Newton(whole, coordinates, None, guesses=True)
    penalties = model.penalties(alpha, total.weights, total.origin)
    tolerance = min(0.02, math.sqrt(total.origin.n_terms / whole.source.n_rows))
    try:
        coefs: Floats = newton.minimise(share * penalties, (1 - share) * penalties, tolerance)[0]
    except NoMinimumError as error:
        raise NoMinimumError(-1, error.proved) from None
    coefs[:, 0] += whole.levels[0]
    return coefs


def _follow_path(model: GLM, sets: TrainingSets, start: Floats | None, tolerance: float) -> Floats:
    """Fit the strongest penalty first, and each of the others from the last."""
    summaries, share, fits = sets.summaries, model.l1_share, {}
    coefs = None
    if start is not None:
        coefs = np.tile(start, (len(summaries), 1, 1))
        coefs[:, :, 0] -= sets.levels[-1]
    alphas = sorted(set(model.path_values), reverse=True)
    for is_sparse, stretch in itertools.groupby(alphas, lambda alpha: alpha * share > 0):
        coordinates = Coordinates(summaries, model.design, sets.present, is_sparse)
        newton = Newton(sets, coordinates, coefs)
        for alpha in stretch:
            penalties = model.penalties(alpha, summaries.weights, summaries.origin)
            coefs = newton.minimise(share * penalties, (1 - share) * penalties, tolerance)
            if model.fit_intercept:
                coefs[:, :, :1] = coordinates.centred(coefs[:, :, :1])
            fits[alpha] = coefs
    path = np.stack([fits[alpha] for alpha in model.path_values], axis=1)
    path[..., 0] += sets.levels[:, None]
    return path


class _CoarseCells:
    """Cells merged into the runs between some ``edges``. Cell -1 joins the first."""

    def __init__(self, cells: Any, edges: Ints) -> None:
        self._cells, self._edges = cells, edges

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, rows: slice, /) -> Ints:
        runs: Ints = self._edges.searchsorted(self._cells[rows], "right")
        return runs.astype(np.int32)


def _coarsened(splits: CellRound, chosen: Ints) -> CellRound:
    """Some of the splits, in no more cells than they need."""
    if type(splits) is RowRound:
        ranges = chosen[:, None] + np.array([0, 1, 0, 0, 1, 0])
        ranges[:, 2], ranges[:, 5] = 0, splits.n_cells
    else:
        ranges = splits.ranges[chosen]
    edges = np.unique(ranges)
    cells: Any = _CoarseCells(splits.cells, edges)
    if isinstance(splits.cells, np.ndarray):  # A stream sends each chunk its part of an array.
        cells = cells[0 : len(cells)]
    return CellRound(cells, len(edges) + 1, edges.searchsorted(ranges, "right"))


def _first_negative(table: Table, _: Any) -> tuple[float, int]:
    """The first negative y and its row, or zeros."""
    for start, stop in table.spans(step=1 << 16):
        values = table.read_targets(start, stop)[:, 0]
        if values.min() < 0:
            row = int((values < 0).argmax())
            return float(values[row]), table.offset + start + row
    return 0.0, 0


def _earlier(left: tuple[float, int], right: tuple[float, int]) -> tuple[float, int]:
    return left if left[0] < 0 else right
