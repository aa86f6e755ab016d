"""Logistic and Poisson regression: all training sets are fitted in full, and share each pass."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastcv.data.source import Source
from fastcv.data.table import Table
from fastcv.engines.base import NO_RANK, ClosedFormEngine, Job, Outcome, Result
from fastcv.engines.newton.passes import TrainingSets
from fastcv.engines.newton.paths import TOLERANCE, fit_path
from fastcv.engines.row_scoring import score_rows
from fastcv.errors import InputError, RefusalError
from fastcv.folds import CellRound, PairRound, Round, RowRound
from fastcv.folds.coarse import coarsened
from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.glm import GLM
from fastcv.models.responses import LOG
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.progress import tracked
from fastcv.summaries.store import SummaryStore

MOST_WORK = 2e12  # Rows, times coefficients, times fits, for fits that leave out one row each.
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
        # A trial step may overflow. It is then shortened.
        with refitted_if_refused(self.models[0]), single_threaded_blas, np.errstate(all="ignore"):
            if not self._is_checked:
                self._check_size()
                refuse_negative_counts(self.models[0], self.store.source)
                self._is_checked = True
            return super()._accurately(work, splits)

    def _check_size(self) -> None:
        source = self.store.source
        self.models[0].check_size(source.n_rows, source.n_features, source.n_targets)

    def fit_sets(
        self,
        model: GLM,
        sets: TrainingSets,
        splits: Round | None,
        numbers: list[int],
        start: Floats | None = None,
        tolerance: float = TOLERANCE,
    ) -> Floats:
        """`fit_path`, for the training sets of some of ``splits``, and then perhaps all rows."""
        return fit_path(model, sets, [self._n_done + each for each in numbers], start, tolerance)

    def _fit_all_rows(self, model: GLM) -> tuple[Floats, int]:
        total = self.fit_sets(model, self._sets(self.store.source), None, [])
        return self._for_scoring(total)[0], NO_RANK

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        store, scorer, (model,), links = self.store, self.scorer, self.models, self.links
        if isinstance(splits, PairRound):
            store.total()  # Bad values are reported by their place in the whole.
            ((train, test),) = splits.sides(store.source)
            coefs = self._for_scoring(self.fit_sets(model, self._sets(train), splits, [0]))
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
            self._refuse_long_wait(len(chosen), size, n_candidates)
        require_memory(
            3 * len(chosen) * n_candidates * size, "The coefficients", "Use fewer splits."
        )
        batch_size, parts = max(1, min(_MOST_FITS, _BATCH_VALUES // size**2)), []
        # Errors in the rows' outputs largely cancel in the loss of a large test set.
        tolerance = TOLERANCE * min(max(math.sqrt(splits.sizes()[1].min() / 1000), 1), 10)
        batches = [chosen[at : at + batch_size] for at in range(0, len(chosen), batch_size)]
        for batch in tracked(batches, len(batches), "batch") if len(batches) > 1 else batches:
            is_whole = len(batch) == splits.n_splits and type(splits) is not RowRound
            sets = self._sets(store.source, splits if is_whole else coarsened(splits, batch))
            fits = self.fit_sets(model, sets, splits, batch.tolist(), self._total, tolerance)
            self._total = fits[-1] if self._total is None else self._total
            parts.append(self._for_scoring(fits[:-1]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _refuse_long_wait(self, n_fits: int, size: int, n_candidates: int) -> None:
        n_coefs = size * n_candidates
        n_rows = max(self.store.source.n_rows, size**2 // 20)  # A factor costs as much as these.
        if n_fits * n_rows * n_coefs > MOST_WORK:
            raise InputError(
                f'method="loo" would need a fit for each of {n_fits:,} rows, with {n_coefs:,} '
                f"coefficients in all. That is {n_fits * n_rows * n_coefs:.1e} units of work, and "
                f'the limit is {MOST_WORK:.0e}. Use method="kfold", or fewer penalties or columns.'
            )

    def _sets(self, source: Source, splits: CellRound | None = None) -> TrainingSets:
        return TrainingSets(self.store, source, splits, self.models[0], self.job.data.classes)

    def _for_scoring(self, fits: Floats) -> Floats:
        """As `models.base.Fit` lays them out."""
        origin = self.store.origin
        coefs = np.zeros((*fits.shape[:3], origin.width))
        coefs[..., : origin.n_terms] = fits
        if self.models[0].link != LOG:
            coefs[..., 0] -= origin.target_shift
        return coefs.reshape(len(fits), -1, origin.width)


@contextmanager
def refitted_if_refused(model: GLM) -> Iterator[None]:
    """An outside estimator is to judge for itself what its stand-in refuses."""
    try:
        yield
    except RefusalError as refusal:
        if model.stands_in:
            raise NotClosedFormError("fastcv's own model refuses this request") from refusal
        raise


def refuse_negative_counts(model: GLM, source: Source) -> None:
    if model.link == LOG:
        value, row = source.select([]).reduce(_first_negative, _earlier)
        if value < 0:
            raise InputError(
                f"y has {value:g} in row {row}, but Poisson needs counts or rates of 0 or "
                "more. Correct it, or use a model for any numbers, such as Ridge."
            )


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
