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
from fastcv.engines.newton.engine import MOST_WORK, NewtonEngine
from fastcv.engines.newton.passes import RowReader, TrainingSets
from fastcv.engines.newton.paths import fit_path
from fastcv.folds import RowRound
from fastcv.models.base import LinearModel
from fastcv.models.glm import GLM
from fastcv.models.outputs import predict
from fastcv.models.responses import LOG, largest_output
from fastcv.models.solvers.coordinates import Coordinates
from fastcv.models.solvers.left_out import Change, Expansion, Rows
from fastcv.models.solvers.newton import Newton
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.summaries.dependence import invert_triangle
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
        keeps_centre = model.fit_intercept or not model.standardize
        return model.l1_share == 0 and keeps_centre and not job.options.keeps_fits

    def run_round(self, splits: Any, fits_total: bool) -> Outcome:
        store, (model,) = self.store, self.models
        whole = self._sets(store.source)
        if not whole.present.all():
            return super().run_round(splits, fits_total)
        self._total = fit_path(model, whole)[0]
        near = _NearFits(model, whole, self._total, self.job.data.classes)
        n_outputs, size, _ = near.expansions[0].whitener.shape
        sums = self._sum(near.bounding_sums, near, 3 * size)
        near.expansions = [
            each.with_bounds(own) for each, own in zip(near.expansions, sums, strict=True)
        ]
        if whole.reader.weighs_classes:
            near.class_gradients = self._sum(near.gradients_by_class, near, 2)

        tally, doubtful = self._score(near, store.source, splits.cells, size)
        tensor_work = store.source.n_rows * len(self.links) * n_outputs * size**3
        can_correct = size <= _WIDEST_TENSOR and tensor_work <= 4 * MOST_WORK
        if can_correct and len(doubtful) > n_outputs * size**2 / 2:  # It is quicker than fits.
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
        """``cost`` is in multiply-adds, for each candidate, row, output and term."""
        origin = self.store.origin
        effort = len(self.links) * origin.n_targets * origin.width * (cost + 100)
        return map_rows(
            source,
            work,
            merge,
            effort,
            max(256, _SPAN_VALUES // (origin.width * origin.n_targets**2)),
            256,
            cells,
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
        curvature = whole.family.curvatures(whole.null_fits()[:, :, 0].T).sum() * self._weight
        self.expansions: list[Expansion] = []
        self._penalties: list[_Penalty] = []
        for alpha, own in zip(model.path_values, coefs, strict=True):
            l2 = model.penalties(alpha, total.weights, total.origin)
            newton = Newton(whole, coordinates, own[None])
            steps = newton.steps_for(np.zeros(1), l2)
            inverse = invert_triangle(steps.roots[0])
            whitener = coordinates.coefficients(inverse.T).swapaxes(0, 1).copy()
            gradient = newton.gradients(steps)[0] @ inverse
            rounding = 16 * EPSILON * steps.growth[0] ** (0.5 if total.factored else 1)
            self._penalties.append(_Penalty(l2 * self._variances, gradient[:, None], rounding))
            radius = _REACH * np.sqrt(curvature / len(gradient))
            self.expansions.append(Expansion(whole.family, own, whitener, radius))

    def _read(self, table: Table, span: tuple[int, int]) -> tuple[Rows, Any, Any]:
        """Also the rows' own weights, and their classes if those matter."""
        n_terms = self._reader.origin.n_terms
        own, _, codes = self._reader.labels(table, span, None)
        values = read_shifted(table.take(np.arange(*span)), self._reader.shift)
        own = own if len(own) else np.ones(len(values))
        weights = own * self._class_weights[codes] if len(codes) else own
        truth = values[:, n_terms : n_terms + table.n_targets].T.copy()
        return Rows(values[:, :n_terms].T, truth, weights), own, codes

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
        """(candidates, size, classes)"""
        classes = np.arange(len(self._class_weights))[:, None]
        by_class, found = (largest_output(rows.truth.T) == classes) * rows.weights, []
        for each in self.expansions:
            slopes = each.family.derivatives(each.coefs @ rows.terms, rows.truth).first
            found.append(
                (each.whitener @ (rows.terms @ (by_class * slopes[:, None]).mT)).sum(axis=0)
            )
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
            outputs -= 0.0 if links[0] == LOG else scorer.origin.target_shift[:, None]
            outputs = np.where(is_sure, outputs, 0.0).reshape(-1, len(own)).T.copy()
            slots = np.where(is_sure, own % n_slots, -1).astype(np.int32)
            scorer.add_outputs(tally, table, span, slots, outputs, links)
        return tally, doubtful

    def _left_out(self, rows: Rows, weights: Floats, codes: Ints) -> tuple[Floats, Floats]:
        """The outputs (candidates, outputs, rows), and their errors (candidates, rows)."""
        ratios, found = self._penalty_ratios(rows, weights), []
        growths = self._class_growths(weights, codes)
        for place, (each, penalty) in enumerate(zip(self.expansions, self._penalties, strict=True)):
            change = Change(penalty.gradient, penalty.rounding)
            if ratios is not None:
                more, whitener = penalty.factors * (ratios - 1), each.whitener[:, :, self._terms]
                change = Change(
                    change.gradients
                    + (whitener * each.coefs[:, None, self._terms]).sum(axis=0) @ more,
                    change.hessian + (whitener**2).sum(axis=(0, 1)) @ np.abs(more),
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
        outputs, errors = map(np.array, zip(*found, strict=True))
        return outputs, errors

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
        """Likewise for the classes' weights."""
        if not len(codes):
            return None
        shares = (weights / self._weight)[:, None]
        means = (self._means - shares * (codes[:, None] == np.arange(self._means.size))) / (
            1 - shares
        )
        without: Any = self._model.class_weights(means, self._classes)
        growths: Floats = (without / self._class_weights).T
        return growths
