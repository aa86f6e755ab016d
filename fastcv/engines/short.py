"""One ridge penalty on few rows, in a single call of compiled code.

On a hundred rows the arithmetic takes microseconds, and going back to Python between its steps
would take ten times that. These kernels only string together those of the other engines. At the
first sign of trouble they give up, and leave the data to the engines that can deal with it.
"""

from typing import Any

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.table import Table
from fastcv.data.tiles import Located
from fastcv.engines.leverages import as_multiplier, predict_left_out
from fastcv.engines.predict import predict_by_split
from fastcv.folds import CellRound, Round, RowRound
from fastcv.models.cholesky import INACCURATE, RANK_UNKNOWN, solve_sets
from fastcv.models.hat import fill_basis, invert, margin_of_single
from fastcv.models.ridge import OLS, Ridge, RidgeFamily
from fastcv.results.fitted import Fitted
from fastcv.results.losses import ONE_SPLIT, Loss, Sums, add_losses
from fastcv.results.scorer import Scorer, Wants
from fastcv.results.tally import Tally
from fastcv.runtime.blas import UNSHARED_WIDTH, single_threaded_blas
from fastcv.runtime.compile import (
    Floats,
    IndexTable,
    Labels,
    Matrix,
    OutMatrix,
    OutVector,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.simd import LANES, padded
from fastcv.runtime.threads import SPLIT_WORK
from fastcv.summaries.accumulate import add_grams, row_effort, stage_rows, trim, work_size
from fastcv.summaries.merge import merge_grams
from fastcv.summaries.moments import EVERY_COLUMN, centre_sets, fill_terms
from fastcv.summaries.origin import find_origin
from fastcv.summaries.summary import squared_errors

_NOWHERE = np.empty(0)
_GAVE_UP = -1
_MOST_CELLS, _MOST_COLUMNS = 100, 128

_Data = tuple[Located, Vector, Vector, float]  # Rows, weights, shift, and the suspect squares.
_Model = tuple[int, float, bool, bool]  # Its terms, alpha, fit_intercept and standardize.
_Splits = tuple[Labels, int, IndexTable]  # The cells, their number, and the splits' ranges.


def score_short(
    data: Dataset, model: Any, splits: Round, wants: Wants
) -> tuple[Tally, Scorer, Fitted] | None:
    """A round's tally and the fit on all rows, or None unless the job is short and easy."""
    table, loss = data.source, wants.metric.loss
    if type(model) not in (OLS, Ridge) or type(table) is not Table:
        return None
    features = data.positions(model.columns)
    if features is not None:
        table = table.select(features)
    if loss is None or wants.predictions or not _is_short(table, model, splits):
        return None
    origin, n_rows = find_origin(table, data.names_within(features)), table.n_rows
    scorer, piece = Scorer(wants, origin), table.piece(0, n_rows)
    tally = scorer.empty(wants.n_batches or splits.n_splits, 1)
    weights = table.read_weights(0, n_rows, origin.weight_unit)
    alpha, coefs = origin.penalty(model.path_values[0]), np.empty((table.n_targets, origin.width))

    score: Any = _score_by_summaries
    own: tuple[Any, ...]
    if isinstance(splits, CellRound):
        cells = splits.cells[0:n_rows].astype(np.int32, copy=False)
        own = ((cells, splits.n_cells + (not splits.is_partition), splits.ranges),)
        if scorer.needs_rows:
            score, own = _score_by_rows, (*own, splits.split_of_cell)
    else:
        score, own = _leave_rows_out, (np.empty(n_rows) if wants.row_losses else _NOWHERE,)
        tally.row_losses = [(slice(0, n_rows), own[0])] * wants.row_losses
    if score is not _score_by_summaries:
        own += (table.read_targets(0, n_rows), (loss, scorer.loss_unit))
    given = (
        (piece.rows, weights, origin.shift, origin.suspect_squares),
        (origin.n_terms, alpha, model.fit_intercept, model.standardize),
        coefs,
        (tally.losses, tally.targets, tally.moments),
    )
    if origin.width <= UNSHARED_WIDTH and table.n_targets == 1:
        tally.ranks[0] = score(*given, *own)
    else:
        with single_threaded_blas:
            tally.ranks[0] = score(*given, *own)
    if tally.ranks[0] == _GAVE_UP:
        return None
    shape = (data.source.n_features, data.flat_targets)
    return tally, scorer, Fitted(model, model, coefs, origin, features, *shape)


def _is_short(table: Table, model: RidgeFamily, splits: Round) -> bool:
    """Whether threads would not pay, and the general engines would take these very steps."""
    n_terms, n_columns = 1 + table.n_features, 1 + table.n_features + table.n_targets
    work = table.n_rows * row_effort(n_terms, n_columns)
    if type(splits) is CellRound and splits.n_cells <= _MOST_CELLS:
        work += splits.n_splits * n_terms * n_columns * (n_terms + 200)
    elif not (type(splits) is RowRound and model.has_hat):
        return False
    is_plain = model.fit_intercept or not model.standardize
    return is_plain and work < SPLIT_WORK and n_terms < table.n_rows and n_columns <= _MOST_COLUMNS


# Numba optimises a function again in each caller above it, so the kernels call ``add_grams``
# themselves. One more level between would add a second to the first call.


@inner
def _prepare(data: _Data, cells: Labels, n_cells: int, n_terms: int, n_targets: int) -> Any:
    """The arguments of ``add_grams``, and those of ``trim``."""
    (rows, weights, shift, _), width = data, len(data[2])
    stage = min(stage_rows(n_cells, width, True), rows[3])
    squares, work = np.zeros((n_cells, width, width)), np.empty(work_size(stage, n_cells, width))
    plan, sums = (n_terms, n_targets, stage, 0, n_cells), np.empty((n_cells, n_terms + 1, width))
    adding = (rows, weights, cells, shift, plan, squares, work, work[:0], True)
    return adding, (squares, n_targets, sums)


@inner
def _merge(trimming: tuple[Floats, int, Floats], ranges: IndexTable) -> tuple[Floats, Floats]:
    """Each split's training summary and then that of all rows; and each one's test summary."""
    trim(*trimming)
    sums, n_splits = trimming[2], len(ranges)
    nodes, sets = np.zeros(sums.shape), np.zeros((2 * n_splits + 1, sums.shape[1], sums.shape[2]))
    merge_grams(sums, nodes, ranges[:0], sets[:0])
    merge_grams(sums, nodes, ranges, sets)
    return sets[n_splits:], sets[:n_splits]


@inner
def _fit(
    data: _Data, model: _Model, train: Floats, total_coefs: OutMatrix
) -> tuple[int, Floats, Floats, Floats]:
    """The least rank, coefficients, factors and stats. The last summary is of all rows."""
    n_terms, alpha, fit_intercept, standardize = model
    n_sets, n_columns, (n_targets, width) = len(train), n_terms - 1, total_coefs.shape
    gram, cross = np.zeros((n_sets, n_columns, n_columns)), np.empty((n_sets, n_targets, n_columns))
    stats, ranks = np.empty((n_sets, 4, n_columns + n_targets)), np.empty(n_sets, np.int64)
    is_easy, flags = True, (False, fit_intercept, standardize)
    for j in range(n_terms + n_targets):
        is_easy &= train[n_sets - 1, min(j, n_terms), j] <= data[3]
    factors, slopes = gram, cross
    for attempt in range(2):  # The second, without the penalty, only finds the ranks.
        is_easy &= centre_sets(train, EVERY_COLUMN, data[2], flags, factors, slopes, stats)
        status = solve_sets(factors, slopes, stats, 0.0 if attempt else alpha, ranks)
        is_easy &= status != INACCURATE
        if status != RANK_UNKNOWN:
            break
        factors, slopes = np.empty(gram.shape), np.empty(cross.shape)
    if not is_easy:
        return _GAVE_UP, cross, gram, stats
    coefs, rank = np.zeros((n_sets, n_targets, width)), n_columns
    fill_terms(cross, stats, EVERY_COLUMN, coefs)
    for t in range(n_targets):
        for j in range(width):
            total_coefs[t, j] = coefs[n_sets - 1, t, j]
    for k in range(n_sets):
        rank = min(rank, ranks[k])
    return rank, coefs, gram, stats


@kernel
def _score_by_summaries(
    data: _Data, model: _Model, total_coefs: OutMatrix, sums: Sums, splits: _Splits
) -> int:
    adding, trimming = _prepare(data, splits[0], splits[1], model[0], len(total_coefs))
    add_grams(*adding)
    train, tests = _merge(trimming, splits[2])
    rank, coefs, _, _ = _fit(data, model, train, total_coefs)
    if rank == _GAVE_UP or not squared_errors(tests, False, coefs, sums[0], sums[1]):
        return _GAVE_UP
    return rank


@kernel
def _score_by_rows(
    data: _Data,
    model: _Model,
    total_coefs: OutMatrix,
    sums: Sums,
    splits: _Splits,
    split_of_cell: Labels,
    truth: Matrix,
    loss: Loss,
) -> int:
    adding, trimming = _prepare(data, splits[0], splits[1], model[0], len(total_coefs))
    add_grams(*adding)
    train, _ = _merge(trimming, splits[2])
    rank, coefs, _, _ = _fit(data, model, train, total_coefs)
    if rank != _GAVE_UP:
        (rows, weights, shift, _), cells, (n_rows, n_targets) = data, splits[0], truth.shape
        own, outputs = np.empty(n_rows, np.int32), np.zeros((n_rows + LANES, n_targets))
        for i in range(n_rows):
            own[i] = split_of_cell[cells[i]] if cells[i] >= 0 else -1
        predict_by_split(rows, own, shift, coefs[:-1], outputs)
        add_losses(
            outputs[:n_rows], truth, shift[model[0] :], weights, own, loss, sums, np.empty(0)
        )
    return rank


@kernel
def _leave_rows_out(
    data: _Data,
    model: _Model,
    coefs: OutMatrix,
    sums: Sums,
    row_losses: OutVector,
    truth: Matrix,
    loss: Loss,
) -> int:
    (rows, weights, shift, _), (n_terms, alpha, fit_intercept, _) = data, model
    n_targets = len(coefs)
    adding, (squares, _, total) = _prepare(data, ONE_SPLIT, 1, n_terms, n_targets)
    add_grams(*adding)
    trim(squares, n_targets, total)
    rank, _, factors, stats = _fit(data, model, total, coefs)
    if rank == _GAVE_UP:
        return _GAVE_UP
    basis, weight = (
        np.zeros((n_terms, padded(n_terms))),
        total[0, 0, 0] if fit_intercept else np.inf,
    )
    invert(factors[0])
    margin, trace = fill_basis(factors[0], stats[0], EVERY_COLUMN, weight, False, basis)
    hat = (
        basis,
        True,
        np.empty((0, 0)),
        as_multiplier(coefs),
        margin_of_single(margin, trace, alpha),
    )
    outputs, found = np.empty(truth.shape), np.empty(1, np.int64)
    if hat[4] < 0 or predict_left_out(rows, weights, shift, truth, hat, outputs, found):
        return _GAVE_UP
    add_losses(outputs, truth, shift[n_terms:], weights, ONE_SPLIT, loss, sums, row_losses)
    return rank
