"""Leave-one-out for logistic and Poisson regression, without a fit for most rows.

Each row takes the first of these whose error is proved to be small enough:

1. one Newton step from the fit to all rows;
2. that step, corrected by the third derivative;
3. a fit of its own.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Spans, map_rows
from fastcv.data.table import Table
from fastcv.design.origin import read_shifted
from fastcv.design.transform import EPSILON
from fastcv.engines.base import NO_RANK, Job, Outcome
from fastcv.engines.newton import NewtonEngine
from fastcv.engines.training_sets import RowReader, TrainingSets
from fastcv.folds import RowRound
from fastcv.models.base import LinearModel
from fastcv.models.glm import GLM
from fastcv.models.outputs import predict
from fastcv.models.responses import LOG
from fastcv.models.solvers.coordinates import Coordinates
from fastcv.models.solvers.left_out import Change, Expansion, Rows
from fastcv.models.solvers.newton import Newton
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.summaries.moments import Moments

_MOST_ERROR = 9e-7  # In a row's output. The rest of 1e-6 is for rounding.
_REACH = 0.1  # Bounds hold for fits that move a typical row's output by up to this.
_WIDEST_TENSOR = 200
_SPAN_VALUES = 1 << 17

Scored = tuple[Tally, list[Ints]]  # And the rows that are still in doubt.


class NewtonRowEngine(NewtonEngine):
    __slots__ = ()

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        if not isinstance(model, GLM) or type(job.folds.rounds[0]) is not RowRound:
            return False
        is_smooth = job.data.source.n_targets == 1 and model.l1_share == 0
        keeps_centre = model.fit_intercept or not model.standardize
        return is_smooth and keeps_centre and not job.options.keeps_fits

    def run_round(self, splits: Any, fits_total: bool) -> Outcome:
        store, (model,) = self.store, self.models
        whole = self._sets(store.source)
        if not whole.present.all():
            return super().run_round(splits, fits_total)
        self._total = self._fit_sets(model, whole, None, ["all rows"])[0]
        near = _NearFits(model, whole, self._total, self.job.data.classes)
        size = store.origin.n_terms
        sums = self._sum(near.bounding_sums, near, 3 * size)
        near.expansions = [
            each.with_bounds(own) for each, own in zip(near.expansions, sums, strict=True)
        ]
        if whole.reader.weighs_classes:
            near.class_gradients = self._sum(near.gradients_by_class, near, 2)

        tally, doubtful = self._score(near, store.source, splits.cells, size)
        if size <= _WIDEST_TENSOR and len(doubtful) > size**2 / 2:
            tensors = self._sum(near.tensor_sums, near, size**2)
            near.expansions = [
                each._replace(tensor=own)
                for each, own in zip(near.expansions, tensors, strict=True)
            ]
            part, rest = self._score(near, store.source.take(doubtful), doubtful, size**2)
            tally.add(part, rows=doubtful)
            doubtful = rest
        if len(doubtful):
            coefs, places = (
                self.fit_splits(splits, doubtful),
                np.arange(len(doubtful), dtype=np.int32),
            )
            tally.add(self._score_refits(doubtful, coefs, places), rows=doubtful)
        return Outcome(tally, NO_RANK, None, self.total_coefs())

    def _map(self, source: Any, work: Any, merge: Any, cost: int, cells: Any = None) -> Any:
        """``cost`` is in multiply-adds, for each candidate, row and term."""
        origin = self.store.origin
        effort = len(self.links) * origin.width * (cost + 100)
        return map_rows(
            source, work, merge, effort, max(256, _SPAN_VALUES // origin.width), 256, cells
        )

    def _sum(self, of_rows: Callable[[Rows], Floats], near: "_NearFits", cost: int) -> Any:
        return self._map(self.store.source, partial(near.sum_block, of_rows), operator.add, cost)

    def _score(self, near: "_NearFits", source: Any, numbers: Any, cost: int) -> tuple[Tally, Ints]:
        work = partial(near.score_block, self.scorer, self.links)
        tally, doubtful = self._map(source, work, _merge, cost, numbers)
        return tally, np.concatenate(doubtful)

    def _score_refits(self, rows: Ints, coefs: Floats, places: Ints) -> Tally:
        table, scorer = self.store.source.gather(rows), self.scorer
        outputs = predict(table, (0, len(rows)), places, coefs, self.store.origin.shift)
        tally = scorer.new_tally(self.store.source.n_rows, len(self.links))
        slots = (rows % tally.n_slots).astype(np.int32)
        scorer.add_outputs(tally, table, (0, len(rows)), slots, outputs, self.links)
        return tally


def _merge(left: Scored, right: Scored) -> Scored:
    return left[0].add(right[0]), left[1] + right[1]


class _Penalty(NamedTuple):
    """One candidate's on each coefficient, the objective's gradient, and the Hessian's rounding."""

    factors: Floats
    gradient: Floats
    rounding: float


class _NearFits:
    """Each candidate's expansion about its fit to all rows, and the work on a block of rows."""

    def __init__(self, model: GLM, whole: TrainingSets, coefs: Floats, classes: Any) -> None:
        total, self._model, self._classes = whole.summaries, model, classes
        self._reader: RowReader = whole.reader
        self._weight, self._means = float(total.weights[0]), model.means(total)
        self._class_weights = whole.class_weights[0]
        # On a few thousand rows, refits cost so little that the score may as well have every digit.
        self._most_error = np.clip(1e-18 * whole.source.n_rows**3, 1e-9, _MOST_ERROR)
        self.class_gradients: Floats | None = None

        self._terms = 1 + model.design.positions(total.origin.n_terms - 1)
        mapped = Moments(total, model.design)
        self._centres = mapped.centres.T
        self._variances = np.where(np.isfinite(mapped.scales), mapped.scales, 0.0).T ** 2

        coordinates = Coordinates(total, model.design, whole.present, is_sparse=False)
        self.expansions: list[Expansion] = []
        self._penalties: list[_Penalty] = []
        for alpha, own in zip(model.path_values, coefs, strict=True):
            l2 = model.penalties(alpha, total.weights, total.origin)
            newton = Newton(whole, coordinates, own[None])
            steps: Any = newton.steps_for(np.zeros(1), l2)
            whitener = coordinates.coefficients(steps.inverse_roots[0].T)[:, 0]
            gradient = newton.gradients(steps)[0] @ steps.inverse_roots[0]
            rounding = 16 * EPSILON * steps.growth[0] ** (0.5 if total.factored else 1)
            self._penalties.append(_Penalty(l2 * self._variances, gradient[:, None], rounding))
            family: Any = whole.family
            curvature = family.curvatures(family.null_outputs(whole.means)).item() * self._weight
            radius = _REACH * np.sqrt(curvature / len(whitener))
            self.expansions.append(Expansion(family, own[0], whitener, radius))

    def _read(self, table: Table, span: tuple[int, int]) -> tuple[Rows, Any, Any]:
        """Also the rows' own weights, and their classes if those matter."""
        n_terms = self._reader.origin.n_terms
        own, _, codes = self._reader.labels(table, span, None)
        values = read_shifted(table.take(np.arange(*span)), self._reader.shift)
        own = own if len(own) else np.ones(len(values))
        weights = own * self._class_weights[codes] if len(codes) else own
        return Rows(values[:, :n_terms].T, values[:, n_terms].copy(), weights), own, codes

    def sum_block(
        self, of_rows: Callable[[Rows], Floats], table: Table, spans: Spans, _: Any
    ) -> Any:
        with np.errstate(all="ignore"):
            return sum(of_rows(self._read(table, span)[0]) for span in spans)

    def bounding_sums(self, rows: Rows) -> Floats:
        return np.array([each.bounding_sums(rows) for each in self.expansions])

    def tensor_sums(self, rows: Rows) -> Floats:
        return np.array([each.tensor_sums(rows) for each in self.expansions])

    def gradients_by_class(self, rows: Rows) -> Floats:
        """(candidates, size, 2)"""
        by_class, found = np.array([rows.truth < 0, rows.truth > 0]) * rows.weights, []
        for each in self.expansions:
            slopes = each.family.derivatives(each.coefs @ rows.terms, rows.truth)[0]
            found.append(each.whitener @ (rows.terms @ (by_class * slopes).T))
        return np.array(found)

    def score_block(
        self, scorer: Scorer, links: Sequence[str], table: Table, spans: Spans, numbers: Any
    ) -> Scored:
        n_slots, doubtful = scorer.options.max_slots, []
        tally = scorer.new_tally(n_slots, len(links))
        for span in spans:
            with np.errstate(all="ignore"):
                outputs, errors = self._left_out(*self._read(table, span))
            is_sure, own = (errors <= self._most_error).all(axis=0), numbers[slice(*span)]
            doubtful.append(own[~is_sure])
            outputs = np.where(is_sure, outputs, 0.0).T.copy()
            outputs -= 0.0 if links[0] == LOG else scorer.origin.target_shift
            slots = np.where(is_sure, own % n_slots, -1).astype(np.int32)
            scorer.add_outputs(tally, table, span, slots, outputs, links)
        return tally, doubtful

    def _left_out(self, rows: Rows, weights: Floats, codes: Ints) -> Floats:
        """The outputs and their errors, each (candidates, rows)."""
        ratios, found = self._penalty_ratios(rows, weights), []
        growths = self._class_growths(weights, codes)
        for place, (each, penalty) in enumerate(zip(self.expansions, self._penalties, strict=True)):
            change = Change(penalty.gradient, penalty.rounding)
            if ratios is not None:
                more, whitener = penalty.factors * (ratios - 1), each.whitener[:, self._terms]
                change = Change(
                    change.gradients + (whitener * each.coefs[self._terms]) @ more,
                    change.hessian + np.vecdot(whitener.T, whitener.T) @ np.abs(more),
                )
            if growths is not None:
                assert self.class_gradients is not None
                change = Change(
                    change.gradients + self.class_gradients[place] @ (growths - 1),
                    change.hessian + np.abs(growths - 1).max(axis=0),
                    growths[codes, np.arange(len(codes))],
                    np.maximum(growths, 1 / growths).max(axis=0),
                )
            found.append(each.left_out(rows, change))
        return np.array(found).swapaxes(0, 1)

    def _penalty_ratios(self, rows: Rows, weights: Floats) -> Floats | None:
        """Each coefficient's penalty without each row, over that with it; None if equal."""
        model, rest, ratios = self._model, 1 - weights / self._weight, None
        if model.standardize:
            squares = (rows.terms[self._terms] - self._centres) ** 2
            squares /= np.where(self._variances > 0, self._variances, np.inf)
            ratios = (1 - squares * (1 - rest) / rest) / rest
        if model.penalises_mean_loss:
            ratios = rest * (1.0 if ratios is None else ratios)
        return ratios

    def _class_growths(self, weights: Floats, codes: Ints) -> Floats | None:
        """Likewise for the two classes' weights."""
        if not len(codes):
            return None
        shares = (weights / self._weight)[:, None]
        means = (self._means - shares * (codes[:, None] == np.arange(2))) / (1 - shares)
        without: Any = self._model.class_weights(means, self._classes)
        growths: Floats = (without / self._class_weights).T
        return growths
