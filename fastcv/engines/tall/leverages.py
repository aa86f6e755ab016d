"""Leave-one-out from leverages: a row's held-out residual is its residual over ``1 - h``.

Where ``h`` is close to 1 that quotient has no digits, and the training set may lose rank. Such rows
are set aside, and solved together after one more pass.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.source import Spans, map_rows
from fastcv.data.table import Table
from fastcv.data.tiles import Located, load_tile, new_tile, next_rows, prefetch_rest
from fastcv.engines.base import ClosedFormEngine, Job, Outcome, refuse_weightless_rows
from fastcv.engines.tall.summaries import SummaryEngine
from fastcv.engines.wide.stable_rows import StableRows
from fastcv.folds import Round, RowRound
from fastcv.models.base import LinearModel
from fastcv.models.outputs import ONE_SPLIT, piece_rows
from fastcv.models.ridge import OLS
from fastcv.models.solvers.hat import Hat
from fastcv.runtime.compile import (
    Floats,
    Ints,
    Matrix,
    OutIndices,
    OutMatrix,
    Pointer,
    Vector,
    inner,
    inner_in_order,
    kernel,
)
from fastcv.runtime.memory import CACHE_LINE, address_of, at, keep_alive, prefetch_run
from fastcv.runtime.products import NARROW, multiply_tile, set_square_sums
from fastcv.runtime.simd import LANES, padded
from fastcv.scoring.scorer import Scorer
from fastcv.scoring.tally import Tally
from fastcv.summaries.summary import Summaries

_CLOSE_FIT = 1e8  # Past this ratio of y's squares to the residuals', high leverages cost digits.

Scored = tuple[Tally, list[int]]  # And the rows that were set aside.


class LeverageEngine(ClosedFormEngine):
    __slots__ = ()

    name = "leverages"

    @staticmethod
    def supports(model: LinearModel | None, n_columns: int, job: Job) -> bool:
        if type(job.folds.rounds[0]) is not RowRound or model is None or job.options.keeps_fits:
            return False
        # In least squares, scales change only the predictions for rows with rank of their own.
        return model.has_hat or (type(model) is OLS and model.fit_intercept)

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        store, origin = self.store, self.store.origin
        hat = self.models[0].hat(total := store.total())
        if total.factored and not (self.models[0].standardize or self.models[0].judges_each_fit):
            hat = hat._replace(margin=max(hat.margin, _margin_for_close_fits(total)))
        n_outputs, width = len(hat.coefs), origin.width
        work = partial(_score_block, self.scorer, hat, as_multiplier(hat.coefs), self.links)
        effort = width * (origin.n_terms // 2 + 20) + (2 * width + 40) * n_outputs
        sizes = piece_rows(width, n_outputs), 2 * rows_per_tile(width)
        tally, set_aside = map_rows(store.source, work, _merge, effort, *sizes)
        rank = int(hat.rank)
        if set_aside:
            rank = min(rank, self._refit_rows(np.array(set_aside), splits, tally))
        return Outcome(tally, rank, None, hat.coefs)

    def _refit_rows(self, rows: Ints, splits: Any, tally: Tally) -> int:
        """Add the given rows' true refits to the tally, and return the least rank among them."""
        store, scorer, (model,) = self.store, self.scorer, self.models
        store.use_factors()
        # A factor can stand in for the rows that it came from.
        others = store.summarise(store.source, _Marked(rows), 2)[:1]
        refuse_weightless_rows(len(rows) - 1 + int(others.weights[0] > 0))
        table = store.source.gather(rows)
        space = StableRows(table, store.origin, model, others.matrices[0, :-1])
        # Dropping a row with rank of its own lowers no other singular value below the smallest.
        if model.standardize or (model.judges_each_fit and not space.has_own_rank.all()):
            one_slot_each = self.job._replace(
                options=self.job.options._replace(max_slots=len(rows))
            )
            engine = SummaryEngine(one_slot_each, store, self.models)
            part, rank, *_ = engine.leave_cells_out(splits.cells, splits.n_cells, rows)
            tally.add(part, rows)
            return rank
        outputs, rank = space.leave_each_out()
        part = scorer.new_tally(store.source.n_rows, len(self.links))
        slots = (rows % part.n_slots).astype(np.int32)
        scorer.add_outputs(part, table, (0, len(rows)), slots, outputs, self.links)
        tally.add(part, rows=rows)
        return rank


def _margin_for_close_fits(total: Summaries) -> float:
    """Residuals carry the rounding of y, and the quotient magnifies that by ``1 / (1 - h)``.

    For rows that are set aside it grows by only the root of that, as in a refit.
    """
    squares = total.squares()[total.origin.n_terms :]
    unexplained = total.matrices[0, -1, total.origin.n_terms :][: len(squares)]
    least = np.maximum(_CLOSE_FIT * unexplained, 2 * squares)
    return float(np.max(squares / np.where(least > 0, least, 1.0)))


def as_multiplier(coefs: Floats) -> Floats:
    """Coefficients (outputs, width) as the right side of ``multiply_tile``."""
    n_outputs, width = coefs.shape
    if n_outputs == 1:
        return np.ascontiguousarray(coefs.T)
    multiplier = np.zeros((width, padded(n_outputs)))
    multiplier[:, :n_outputs] = coefs.T
    return multiplier


def _merge(left: Scored, right: Scored) -> Scored:
    return left[0].add(right[0]), left[1] + right[1]


def _score_block(
    scorer: Scorer,
    hat: Hat,
    multiplier: Floats,
    links: Sequence[str],
    table: Table,
    spans: Spans,
    _: Any,
) -> Scored:
    origin, features, n_slots = scorer.origin, table.without_targets(), scorer.options.max_slots
    tally, set_aside = scorer.new_tally(n_slots, len(links)), []
    found = np.empty(4 * origin.n_terms, np.int64)  # Leverages sum to the rank.
    by_hat = (hat.basis, hat.is_triangular, hat.filters, multiplier, hat.margin)
    for span in spans:
        piece, first = features.piece(*span), table.offset + span[0]
        weights = table.read_weights(*span, origin.weight_unit)
        outputs = np.empty((span[1] - span[0], len(hat.coefs)))
        given = (piece.rows, weights, origin.shift, table.read_targets(*span), *by_hat)
        n_found = predict_left_out(*given, outputs, found)
        slots: Ints = ONE_SPLIT
        if n_found or n_slots > 1:
            slots = (np.arange(first, first + len(outputs)) % n_slots).astype(np.int32)
            slots[found[:n_found]] = -1
            set_aside += (first + found[:n_found]).tolist()
        scorer.add_outputs(tally, table, span, slots, outputs, links)
    return tally, set_aside


class _Marked:
    """Cell 1 for the given rows, which are in order, and cell 0 for the others."""

    def __init__(self, rows: Ints) -> None:
        self.rows = rows

    def __getitem__(self, span: slice) -> Ints:
        cells = np.zeros(span.stop - span.start, np.int32)
        cells[self.rows[slice(*self.rows.searchsorted([span.start, span.stop]))] - span.start] = 1
        return cells


@inner
def rows_per_tile(width: int) -> int:
    return 512 if width > NARROW else max(32, padded(1024 // width))


@kernel
def predict_left_out(
    rows: Located,
    weights: Vector,
    shift: Vector,
    truth: Matrix,
    basis: Matrix,
    is_triangular: bool,
    filters: Matrix,
    coefs: Matrix,
    margin: float,
    outputs: OutMatrix,
    found: OutIndices,
) -> int:
    """Write each row's held-out outputs. List in ``found``, and count, the rows to set aside."""
    layout, picks, first, count = rows
    (n_terms, rank), n_outputs, n_targets = basis.shape, outputs.shape[1], truth.shape[1]
    width = padded(n_terms)
    n_fitted, n_filters = coefs.shape[1], filters.shape[1] if len(filters) else 1
    run, n_candidates = min(rows_per_tile(width), padded(count)), n_outputs // n_targets
    stage = max(run, min(256, count) // run * run)  # Columns are read best in long runs.
    n_spare = run * (rank + n_fitted + n_filters)
    memory, target, scratch, whitened = new_tile(stage, width, at(shift, 0), n_spare)
    fitted = at(whitened, run * rank)
    leverages = at(fitted, run * n_fitted)
    watched, n_found = n_candidates if len(filters) else 0, 0

    for start in range(0, count, run):
        if start % stage == 0:
            source = (layout, picks, first + start, min(stage, count - start))
            load_tile(source, target, scratch)
        n_rows, tile = min(run, count - start), at(target.tile, start % stage * width)
        prefetch_rest(layout, picks, first + start + stage, n_rows)
        soon = address_of(at(truth, (start + stage) * n_targets))
        prefetch_run(soon, CACHE_LINE, min(32, padded(n_rows * n_targets) // 8))
        ahead, row_bytes = next_rows(layout, picks, first + start + stage, n_rows)
        multiply_tile(fitted, tile, n_rows, width, at(coefs, 0), n_terms, n_fitted, False, 0, 0)
        multiply_tile(
            whitened,
            tile,
            n_rows,
            width,
            at(basis, 0),
            n_terms,
            rank,
            is_triangular,
            ahead,
            row_bytes,
        )
        if len(filters):
            for i in range(n_rows * rank):
                whitened[i] *= whitened[i]
            multiply_tile(
                leverages, whitened, n_rows, rank, at(filters, 0), rank, n_filters, False, 0, 0
            )
        else:
            for i in range(0, n_rows, LANES):
                set_square_sums(
                    at(leverages, i), at(whitened, i * rank), rank, whitened, rank // LANES
                )
        for i in range(n_rows if len(weights) else 0):
            weight = weights[start + i]
            for c in range(i * n_filters, (i + 1) * n_filters):
                leverages[c] = leverages[c] * weight if weight > 0.0 else 0.0
        n_high = 0
        for i in range(n_rows * n_filters):  # No candidate's is higher than the watched one.
            n_high += leverages[i] > 1.0 - margin
        for i in range(n_rows if n_high else 0):
            if leverages[i * n_filters + watched] > 1.0 - margin and n_found < len(found):
                found[n_found] = start + i
                n_found += 1
        y, centres = at(truth, start * n_targets), at(shift, n_terms)
        fit = _FullFit(fitted, n_fitted, leverages, n_filters)
        out = at(outputs, start * n_outputs)
        _undo_own_influence(out, n_rows, n_candidates, n_targets, y, centres, fit)
    keep_alive(memory)
    return n_found


class _FullFit(NamedTuple):
    """Some rows' outputs and leverages in the fit to all rows, each with the step between rows."""

    fitted: Pointer
    fitted_step: int
    leverages: Pointer
    leverage_step: int


@inner
def _undo_own_influence(
    out: Pointer,
    n_rows: int,
    n_candidates: int,
    n_targets: int,
    truth: Pointer,
    centres: Pointer,
    fit: _FullFit,
) -> None:
    fitted, fitted_step, leverages, leverage_step = fit
    centre = centres[0]
    # The first two cases are the third, arranged so that the inner loop makes vectors.
    if n_targets == 1 and leverage_step == 1:
        for i in range(n_rows):
            out[i] = _held_out(fitted[i], leverages[i], truth[i], centre)
        return
    for i in range(n_rows):
        y, h = at(truth, i * n_targets), at(leverages, i * leverage_step)
        own, row = at(fitted, i * fitted_step), at(out, i * n_candidates * n_targets)
        if n_targets == 1:
            actual = y[0]
            for c in range(n_candidates):
                row[c] = _held_out(own[c], h[c], actual, centre)
        else:
            for c in range(n_candidates):
                for t in range(n_targets):
                    place = c * n_targets + t
                    row[place] = _held_out(own[place], h[c], y[t], centres[t])


@inner_in_order
def _held_out(fitted: float, leverage: float, truth: float, centre: float) -> float:
    return (fitted - leverage * (truth - centre)) / (1.0 - leverage)
