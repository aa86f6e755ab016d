"""Logistic and Poisson regression on more columns than rows, as a fit to fewer columns.

A ridge penalty sets to zero any slopes that change no row's output. So any rows can be fitted in
the columns of a `Rotation`, of which there are as many as rows. Nothing is learned from test
rows: the directions that only they add get no slope.

A rotation blurs small columns with the rounding of large ones, so columns go in bands of similar
units. Each band that is wider than the rows has a rotation of its own.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.table import Table
from fastcv.design.origin import read_shifted
from fastcv.engines.base import Engine, Job, Outcome
from fastcv.engines.sparse.costs import dense_costs
from fastcv.engines.whole_fits import with_features
from fastcv.engines.wide.base import WideEngine
from fastcv.models.base import LinearModel
from fastcv.models.glm import GLM
from fastcv.results.fits import LinearFit
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.runtime.limits import require_memory
from fastcv.summaries.rotation import Rotation, cosines
from fastcv.summaries.store import SummaryStore

_FEW_COLUMNS = 50  # Any route is quick.
_SIMILAR_SQUARES = 1e5  # A band has the columns within this factor of its median.


class RotatedEngine(WideEngine):
    """``_inner`` fits the rotated ``_bands``, and then those ``_kept`` as they are."""

    name = "newton"

    def __init__(self, job: Job, store: SummaryStore, models: list[Any]) -> None:
        super().__init__(job, store, models)
        table, origin = self.table, store.origin
        refuse_bad_values(table, store.name_of)
        require_memory(2 * table.n_rows * origin.width, "Rotating X", "Use fewer columns.")
        self._shift = origin.shift * models[0].design.centres
        X = read_shifted(table, self._shift)[:, 1 : origin.n_terms]
        squares = np.einsum("i,ij,ij->j", self.weights, X, X)
        self._bands, self._kept = _bands_of(squares, table.n_rows)
        self._rotations = self._accurately(
            lambda: [Rotation(X.take(band, axis=1)) for band in self._bands]
        )
        rotated = [cosines(each.columns) for each in self._rotations]
        self._columns = np.hstack([*rotated, X[:, self._kept]])

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        n_rows = job.folds.n_rows
        if not isinstance(model, GLM) or n_columns <= max(n_rows, _FEW_COLUMNS):
            return False
        if model.stands_in or model.standardize or model.l1_share or 0 in model.path_values:
            return False
        before, after = (min(dense_costs(model, size, job)[1:]) for size in (n_columns, n_rows))
        return after + 0.15 * n_rows**2 * n_columns < before

    @lazy
    def _inner(self) -> Engine:
        from fastcv.engines.table import pick_engine  # It lists this engine.

        table, rows = self.table, self.table.rows(0, self.table.n_rows)
        weights = None if table.weights is None else table.weights[rows]
        source = Table([self._columns], table.targets[rows], weights)
        job = self.job._replace(data=with_features(self.job.data, source))
        kind = pick_engine(self.models[0], source.n_features, job, after=type(self))
        return kind(job, SummaryStore(source, None, job.data.name_of, kind.is_wide), self.models)

    def grid(self, model: Any) -> tuple[Any, ...]:
        origin, weights = self.store.origin, self.weights
        targets = self.table.read_targets(0, len(weights)) - origin.target_shift
        (means,) = model.means_from(np.average(targets, 0, weights)[None], origin)
        squares = origin.weight_unit * self._column_squares(model)
        # Of the slopes, a ridge penalty's grid asks only whether there are any.
        return tuple(model.grid_from(squares, squares, means, len(weights)))

    def run(self) -> Iterator[Outcome]:
        self._inner.job = self.job._replace(data=self._inner.job.data)
        return self._inner.run()

    def fit(self, model: LinearModel) -> tuple[LinearFit, int]:
        fit, rank = self._inner.fit(model)
        return self._rotated_back(fit), rank

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Any]]:
        found = self._inner.fits_by_model(rounds, numbers)
        return {number: list(map(self._rotated_back, fits)) for number, fits in found.items()}

    def _rotated_back(self, fit: Any) -> LinearFit:
        origin, n_rows = self.store.origin, self.table.n_rows
        inner = fit.coefs.reshape(-1, fit.coefs.shape[2])
        require_memory(2 * len(inner) * origin.width, "The coefficients", "Use fewer candidates.")
        slopes: Floats = inner[:, 1 : fit.n_terms]
        coefs = np.zeros((len(inner), origin.width))
        *rotated, coefs[:, 1 + self._kept] = np.hsplit(
            slopes, n_rows * np.arange(1, 1 + len(self._bands))
        )
        for band, rotation, part in zip(self._bands, self._rotations, rotated, strict=True):
            coefs[:, 1 + band] = self._accurately(partial(rotation.back, cosines(part, undo=True)))
        coefs[:, 0] = inner[:, 0] - slopes @ fit.shift[1 : fit.n_terms]
        coefs[:, 0] += coefs[:, 1:] @ (origin.shift - self._shift)[1:]
        own = self.as_fit(self.models[0], coefs.reshape(*fit.coefs.shape[:2], -1))
        return own._replace(shift=np.append(own.shift[: own.n_terms], fit.shift[fit.n_terms :]))


def _bands_of(squares: Floats, n_rows: int) -> tuple[list[Ints], Ints]:
    """The bands that are worth rotating, and the other columns that are not zero."""
    bands, is_kept, left = [], squares > 0, np.flatnonzero(squares)
    while len(left) > n_rows:
        own = squares[left]
        typical = np.partition(own, len(own) // 2)[len(own) // 2]
        is_in = (own <= _SIMILAR_SQUARES * typical) & (typical <= _SIMILAR_SQUARES * own)
        if is_in.sum() > n_rows:
            bands.append(left[is_in])
            is_kept[left[is_in]] = False
        left = left[~is_in]
    return bands, np.flatnonzero(is_kept)
