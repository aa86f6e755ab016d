"""PLS and PCR on more columns than rows: each split is fitted to its rows as they are.

Rotating the columns changes no prediction. So where it pays, they are first rotated into as many
columns as there are rows.
"""

import itertools
from typing import Any

import numpy as np

from fastcv.design.transform import MAGNITUDE, SQUARES
from fastcv.engines.base import NO_RANK, Job, Outcome
from fastcv.engines.wide.base import WideEngine
from fastcv.folds import Round
from fastcv.models.base import MAX_COLUMNS, LinearModel
from fastcv.models.component_model import ComponentModel
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.threads import cut_rows, parallel_map, team_size
from fastcv.summaries.rotation import Rotation
from fastcv.summaries.rows import problem_from_rows
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import MAX_GROWTH, TooFewDigitsError

_SIMILAR_SQUARES = 1e8  # A rotation blurs columns that are smaller than this beside the largest.
_FEW_COLUMNS = 100  # Summaries of so few are quick, even for wide training sets.
_CLEARLY_WIDE = 0.8  # Training rows per column, on average.
_CACHED_VALUES = 1 << 21  # Passes over so few are quicker.


class WideComponentEngine(WideEngine):
    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        origin, n_rows = store.origin, self.table.n_rows
        what = f"{type(models[0]).__name__} on {n_rows:,} rows of {origin.n_terms - 1:,} columns"
        require_memory((2 + 2 * team_size()) * n_rows * origin.width, what, "Use fewer columns.")
        self._rows = self._read_rows()
        self._X = self._rows[:, 1 : origin.n_terms]
        self._y = self._rows[:, origin.n_terms : origin.n_terms + origin.n_targets]
        if not models[0].design.centres:
            self._X = self._X + origin.feature_shift
        self._rotated: Floats | None = None

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        if not isinstance(model, ComponentModel):
            return False
        n_rows = job.folds.n_rows
        if n_columns >= min(n_rows, MAX_COLUMNS):
            return True
        if n_columns < max(_FEW_COLUMNS, n_rows / 2) or model.judges_each_fit:
            return False
        n_trained = sum(splits.sizes()[0].sum() for splits in job.folds.rounds)
        return job.data.in_memory and bool(n_trained < _CLEARLY_WIDE * n_columns * len(job.folds))

    def _fit_all_rows(self, model: ComponentModel) -> tuple[Floats, int]:
        return self._coefficients(np.arange(self.table.n_rows), model), NO_RANK

    def _coefficients(self, train: Ints, model: ComponentModel) -> Floats:
        origin, train = self.store.origin, self._with_weight(train)
        if self.store.factored:
            rows = self._rows[train] * np.sqrt(self.weights[train])[:, None]
            return model.solve(problem_from_rows(rows, origin, model.design))
        return self._as_coefficients(*self._fit(self._X, train, model), model)

    def _as_coefficients(self, slopes: Floats, levels: Floats, model: ComponentModel) -> Floats:
        origin = self.store.origin
        coefs = np.zeros((len(slopes), origin.width))
        coefs[:, 1 : origin.n_terms] = slopes
        coefs[:, 0] = levels if model.design.centres else levels + slopes @ origin.feature_shift
        return coefs

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        scorer, (model,), pairs = self.scorer, self.models, list(splits.pairs())
        n_steps = model.n_passes(self.table.n_rows)
        X = self._X if self.store.factored else self._columns_for(len(pairs) * n_steps)
        keeps_fits = scorer.options.keeps_fits

        def predict(pair: tuple[Ints, Ints]) -> tuple[Floats, Any]:
            train, test = pair
            if X is self._X:
                coefs = self._coefficients(train, model)
                return self._rows[test] @ coefs.T, coefs if keeps_fits else None
            slopes, levels = self._fit(X, self._with_weight(train), model)
            return X[test] @ slopes.T + levels, (slopes, levels) if keeps_fits else None

        spans = cut_rows(len(pairs), 12 * n_steps * X.size)
        parts = parallel_map(lambda span: list(map(predict, pairs[slice(*span)])), spans)
        outputs, fits = zip(*itertools.chain.from_iterable(parts), strict=True)
        tested = np.concatenate([test for _, test in pairs])
        owners = np.arange(len(pairs), dtype=np.int32).repeat(splits.sizes()[1])
        part, table = scorer.new_tally(len(pairs), len(self.links)), self.table.take(tested)
        scorer.add_outputs(part, table, (0, len(tested)), owners, np.vstack(outputs), self.links)
        tally = scorer.new_tally(len(pairs), len(self.links)).add(part, rows=tested)
        if not keeps_fits:
            return Outcome(tally)
        if X is self._X:
            return Outcome(tally, NO_RANK, np.array(fits))
        slopes, levels = map(np.concatenate, zip(*fits, strict=True))
        coefs = self._as_coefficients(self._rotation.back(slopes), levels, model)
        return Outcome(tally, NO_RANK, coefs.reshape(len(pairs), -1, coefs.shape[1]))

    def _columns_for(self, n_steps: int) -> Floats:
        """X, or its rotation if that costs less than it saves on so many passes over it."""
        X = self._X
        rows_per_pass = 3 if X.size < _CACHED_VALUES else 8
        if self.models[0].standardize or rows_per_pass * n_steps < len(X) or len(X) > X.shape[1]:
            return X
        if self._rotated is None:
            squares, self._rotated = np.einsum("i,ij,ij->j", self.weights, X, X), X
            is_blurred = (squares > 0) & (squares < squares.max() / _SIMILAR_SQUARES)
            if not is_blurred.any():
                self._rotation = Rotation(X.copy())
                self._rotated = self._rotation.columns
        return self._rotated

    def _fit(self, X: Floats, train: Ints, model: ComponentModel) -> tuple[Floats, Floats]:
        """Slopes for the columns of ``X``, and the outputs where those are zero."""
        design, origin, matrix = model.design, self.store.origin, X[train]
        shares = self.weights[train] / self.weights[train].sum()
        shift = origin.feature_shift if X is self._X else np.zeros(X.shape[1])
        fitted = design.fit_rows(matrix, shares, shift, origin)
        (magnitudes,), (squares,) = fitted.stats[:, MAGNITUDE], fitted.stats[:, SQUARES]
        centre = fitted.centres[0] * design.centres
        if not (magnitudes <= MAX_GROWTH * squares).all():
            raise TooFewDigitsError
        level = shares @ self._y[train] if design.fit_intercept else -origin.target_shift
        targets = (self._y[train] - level) * np.sqrt(shares)[:, None]
        matrix *= np.sqrt(shares)[:, None]
        if X is not self._X:
            magnitudes[:] = magnitudes.max()
        norms = np.concatenate([np.sqrt(magnitudes), np.linalg.norm(targets, axis=0)])
        counts = tuple(min(count, len(train) - design.centres) for count in model.path_values)
        slopes = model.fit_rows(matrix, targets, counts, norms)
        slopes /= fitted.scales
        return slopes, np.tile(level, len(counts)) - slopes @ centre
