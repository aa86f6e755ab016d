"""What engines for more columns than rows share. They hold the rows, and no square of columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.table import Table
from fastcv.design.origin import read_shifted
from fastcv.design.transform import SQUARES
from fastcv.engines.base import ClosedFormEngine, Job, refuse_weightless_rows
from fastcv.engines.wide.kernel_rows import read_columns
from fastcv.models.base import LinearModel
from fastcv.results.fits import DeferredFit, LinearFit, candidate_outputs
from fastcv.runtime.compile import Floats, Ints
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.store import SummaryStore


class WideEngine(ClosedFormEngine):
    """One path on the store's rows, all of whose features it uses."""

    name, is_wide = "dual", True

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        source = store.source
        self.table = source if type(source) is Table else source.gather(np.arange(source.n_rows))
        weights = self.table.read_weights(0, self.table.n_rows, store.origin.weight_unit)
        self.weights = weights if len(weights) else np.ones(self.table.n_rows)
        self.counts = self.weights > 0

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Any]]:
        """A path's coefficients cost more than its scores, so they wait for the choice."""
        if not any(map(callable, rounds)):
            return super().fits_by_model(rounds, numbers)

        def of_candidates(chosen: Any) -> LinearFit:
            outputs = candidate_outputs(chosen, self.table.n_targets)
            parts = self._accurately(
                lambda: [each(outputs) if callable(each) else each[:, outputs] for each in rounds]
            )
            return self.as_fit(self.models[0], np.concatenate(parts))

        return {numbers[0]: [DeferredFit(of_candidates)]}

    def _column_squares(self, model: LinearModel) -> Floats:
        table, origin = self.table, self.store.origin
        refuse_bad_values(table, self.store.name_of)
        design, shift = model.design._replace(fit_intercept=True), origin.feature_shift
        parts = read_columns(table, (0, table.n_features), shift)
        maps = (design.fit_rows(values, self.weights, shift[at], origin) for at, values in parts)
        return np.concatenate([each.stats[0, SQUARES] for each in maps])

    def _read_rows(self) -> Floats:
        """A copy of ``[1, X, y]``, measured from the origin. Any bad value shows in its sums."""
        store = self.store
        rows = read_shifted(self.table, store.origin.shift)
        with np.errstate(over="ignore", invalid="ignore"):
            largest = np.einsum("i,ij,ij->j", self.weights, rows, rows).max()
        store.has_large_sums = largest > store.origin.large_sum
        if not largest < LARGEST_SQUARES:
            refuse_bad_values(self.table, store.name_of)
        return rows

    def _with_weight(self, rows: Ints) -> Ints:
        rows = rows[self.counts[rows]]
        refuse_weightless_rows(len(rows))
        return rows
