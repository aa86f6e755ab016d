"""The kernel that adds rows' losses to the sums from which scores and standard errors follow."""

from typing import Any, NamedTuple

import numpy as np

from fastcv.runtime.compile import (
    Labels,
    Matrix,
    OutStack,
    OutVector,
    Pointer,
    Vector,
    inner,
    inner_allocating,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive

# Sums over rows of w, w * y and w * y^2.
WEIGHT, SUM, SUM_OF_SQUARES = range(3)
# Sums over rows of (w * loss)^2, w^2 * loss, w^2 and (w > 0): a weighted mean's standard error.
LOSS_SQUARES, LOSS_SUM, WEIGHT_SQUARES, COUNT = range(4)
_RUN = 512  # Rows whose weights and losses are at hand at a time.


@inner
def squared_error(truth: Any, predicted: Any) -> Any:
    return (truth - predicted) * (truth - predicted)


@inner
def absolute_error(truth: Any, predicted: Any) -> Any:
    return abs(truth - predicted)


# The kernel works out these losses by itself. Any other is given to it, in place of the outputs.
_SQUARED, _ABSOLUTE, GIVEN = range(3)
COMPILED_LOSSES: dict[Any, int] = {squared_error: _SQUARED, absolute_error: _ABSOLUTE}


class _Rows(NamedTuple):
    outputs: Pointer
    truth: Pointer
    shift: Vector
    weights: Vector
    splits: Labels
    n_rows: int


@inner
def _loss(kind: int, truth: float, output: float) -> Any:
    if kind == _SQUARED:
        return squared_error(truth, output)
    return absolute_error(truth, output) if kind == _ABSOLUTE else output


@kernel
def add_losses(
    outputs: Matrix,
    truth: Matrix,
    shift: Vector,
    weights: Vector,
    splits: Labels,
    kind: int,
    loss_unit: float,
    losses: OutStack,
    targets: OutStack,
    moments: OutStack,
    row_losses: OutVector,
) -> None:
    """Score ``outputs`` (rows, candidates * k) against ``truth - shift``, into a `LossSums`.

    Split -1 is skipped. Empty ``weights`` are ones, and empty ``splits`` zeros. ``row_losses``,
    unless empty, gets the first candidate's. ``moments`` are of losses in ``loss_unit``.
    """
    _, n_candidates, k = losses.shape
    rows = _Rows(at(outputs, 0), at(truth, 0), shift, weights, splits, len(outputs))
    for i in range(len(row_losses) if k > 1 or n_candidates > 1 else 0):
        row_losses[i] = 0.0
        for t in range(k):
            row_losses[i] += _loss(kind, truth[i, t] - shift[t], outputs[i, t]) / k
    if n_candidates * k == 1:
        _add_one_output(rows, kind, 1.0 / loss_unit, losses, targets, moments, row_losses)
    else:
        _add_outputs(rows, kind, 1.0 / (k * loss_unit), losses, targets, moments)


@inner_allocating
def _add_one_output(
    rows: _Rows,
    kind: int,
    scale: float,
    losses: OutStack,
    targets: OutStack,
    moments: OutStack,
    row_losses: OutVector,
) -> None:
    """Vectors run along the rows, in loops so plain that nothing branches on one."""
    outputs, truth, shift, weights, splits, n_rows = rows
    memory, centre = np.empty(3 * _RUN), shift[0]
    ws, ys, unkept = at(memory, 0), at(memory, _RUN), at(memory, 2 * _RUN)
    sums, target_sums = at(losses, 0), at(targets, 0)
    for start in range(0, n_rows, _RUN):
        size, weight_of, split_of = min(_RUN, n_rows - start), at(weights, start), at(splits, start)
        own = at(row_losses, start) if len(row_losses) else unkept
        for i in range(size):
            ys[i] = y = truth[start + i] - centre
            own[i] = _loss(kind, y, outputs[start + i])
        for i in range(size):
            ws[i] = weight_of[i] if len(weights) else 1.0
        for i in range(size if len(splits) else 0):
            ws[i] *= split_of[i] >= 0
        total, weight, first, second = 0.0, 0.0, 0.0, 0.0
        loss_squares, loss_sum, weight_squares, count = 0.0, 0.0, 0.0, 0.0
        for i in range(size):
            w, y, loss = ws[i], ys[i], own[i]
            y, loss = (y, w * loss) if w > 0.0 else (0.0, 0.0)
            total, weight = total + loss, weight + w
            first, second = first + w * y, second + w * y * y
            loss_squares, loss_sum = loss_squares + (loss * scale) ** 2, loss_sum + w * loss * scale
            weight_squares, count = weight_squares + w * w, count + (1.0 if w > 0.0 else 0.0)
        moments[LOSS_SQUARES, 0, 0] += loss_squares
        moments[LOSS_SUM, 0, 0] += loss_sum
        moments[WEIGHT_SQUARES, 0, 0] += weight_squares
        moments[COUNT, 0, 0] += count
        if len(losses) == 1:
            _add_to_split(sums, target_sums, total, weight, first, second)
        for i in range(size if len(losses) > 1 else 0):
            split, w, y = split_of[i], ws[i], ys[i]
            if w > 0.0:
                to_losses, to_targets = at(sums, split), at(target_sums, 3 * split)
                _add_to_split(to_losses, to_targets, w * own[i], w, w * y, w * y * y)
    keep_alive(memory)


@inner
def _add_to_split(
    losses: Pointer, targets: Pointer, loss: float, weight: float, first: float, second: float
) -> None:
    losses[0] += loss
    targets[WEIGHT] += weight
    targets[SUM] += first
    targets[SUM_OF_SQUARES] += second


@inner
def _add_outputs(
    rows: _Rows, kind: int, scale: float, losses: OutStack, targets: OutStack, moments: OutStack
) -> None:
    outputs, truth, shift, weights, splits, n_rows = rows
    _, n_candidates, k = losses.shape
    places = moments.shape[2]
    squares_of = at(moments, LOSS_SQUARES * n_candidates * places)
    sum_of = at(moments, LOSS_SUM * n_candidates * places)
    weight_squares, count = 0.0, 0.0
    for i in range(n_rows):
        split, w = splits[i] if len(splits) else 0, weights[i] if len(weights) else 1.0
        if split < 0 or w == 0.0:
            continue
        weight_squares, count = weight_squares + w * w, count + 1.0
        row, sums = at(outputs, i * n_candidates * k), at(losses, split * n_candidates * k)
        actual, centres, own = at(truth, i * k), at(shift, 0), at(targets, 3 * k * split)
        for t in range(k):
            y = actual[t] - centres[t]
            own[WEIGHT * k + t] += w
            own[SUM * k + t] += w * y
            own[SUM_OF_SQUARES * k + t] += w * y * y
        if k == 1:  # Vectors run along the candidates.
            y = actual[0] - centres[0]
            for c in range(n_candidates):
                loss = w * _loss(kind, y, row[c])
                sums[c] += loss
                squares_of[c] += (loss * scale) ** 2
                sum_of[c] += w * loss * scale
        for c in range(n_candidates if k > 1 else 0):  # Along the targets.
            total = 0.0
            for t in range(k):
                loss = w * _loss(kind, actual[t] - centres[t], row[c * k + t])
                sums[c * k + t] += loss
                total += loss * scale
            squares_of[c * places] += total**2
            sum_of[c * places] += w * total
            for t in range(places - 1):
                loss = k * scale * w * _loss(kind, actual[t] - centres[t], row[c * k + t])
                squares_of[c * places + 1 + t] += loss**2
                sum_of[c * places + 1 + t] += w * loss
    for c in range(n_candidates):
        moments[WEIGHT_SQUARES, c, 0] += weight_squares
        moments[COUNT, c, 0] += count
