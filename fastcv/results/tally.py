"""Sums of held-out losses, which merge over blocks of rows, splits and candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.results.metrics import ABSOLUTE_ERROR, SQUARED_ERROR, SUM, SUM_OF_SQUARES, WEIGHT
from fastcv.runtime.compile import (
    Floats,
    Ints,
    Labels,
    Matrix,
    OutMatrix,
    OutStack,
    OutVector,
    Vector,
    inner,
    kernel,
)
from fastcv.runtime.memory import at, keep_alive

# Sums over rows of (w * loss)^2, w^2 * loss, w^2 and (w > 0): a weighted mean's standard error.
LOSS_SQUARES, LOSS_SUM, WEIGHT_SQUARES, COUNT = range(4)
ONE_SPLIT = np.empty(0, np.int32)


class HeldOut(NamedTuple):
    """Predictions for some test rows, kept where sums do not suffice.

    ``predicted`` has a row, then a candidate, on its first two axes. ``scores`` are a classifier's
    outputs, if the metric needs them; then ``truth`` holds class codes.
    """

    rows: Ints
    splits: Ints
    truth: NDArray[Any]
    predicted: NDArray[Any]
    weights: Floats | None
    scores: Floats | None = None


class Tally:
    """Weighted sums per split, candidate and k: a target, or a class for per-class metrics.

    ``losses`` is (splits, candidates, k). ``targets`` (splits, 3, k) sums 1, y and y squared.
    ``moments`` (4, candidates) is over all rows. ``ranks`` is each candidate's least, or -1.
    ``kept`` lists rounds, each a list of ``HeldOut``. ``row_losses``, for leave-one-out, lists
    rows and their losses; later entries override earlier ones.
    """

    __slots__ = ("kept", "losses", "moments", "ranks", "row_losses", "targets")

    def __init__(self, n_splits: int, n_candidates: int, k: int) -> None:
        self.losses = np.zeros((n_splits, n_candidates, k))
        self.targets = np.zeros((n_splits, 3, k))
        self.moments = np.zeros((4, n_candidates))
        self.ranks = [-1] * n_candidates
        self.kept: list[list[HeldOut]] = [[]]
        self.row_losses: list[tuple[slice | Ints, Floats]] = []

    def add(self, part: "Tally", splits: Ints | None = None, rows: Ints | None = None) -> "Tally":
        """Add other rows of the same round.

        ``splits`` and ``rows`` give the numbers here of the part's splits and rows, if they differ.
        """
        if splits is None:
            self.losses, self.targets = self.losses + part.losses, self.targets + part.targets
        else:
            np.add.at(self.losses, splits, part.losses)
            np.add.at(self.targets, splits, part.targets)
        self.moments = self.moments + part.moments
        self.note_ranks(part.ranks)
        for held in part.kept[0]:
            held = held if splits is None else held._replace(splits=splits[held.splits])
            self.kept[0].append(held if rows is None else held._replace(rows=rows[held.rows]))
        for which, values in part.row_losses:
            self.row_losses.append((which if rows is None else rows[which], values))
        return self

    def note_ranks(self, ranks: Sequence[int]) -> None:
        pairs = zip(self.ranks, ranks, strict=True)
        self.ranks = [new if old < 0 or 0 <= new < old else old for old, new in pairs]


def join_rounds(rounds: Sequence[Tally]) -> Tally:
    """The rounds' splits, one after another."""
    joined = rounds[0]
    if len(rounds) > 1:
        for other in rounds[1:]:
            joined.moments = joined.moments + other.moments
            joined.kept += other.kept
            joined.note_ranks(other.ranks)
        joined.losses = np.concatenate([each.losses for each in rounds])
        joined.targets = np.concatenate([each.targets for each in rounds])
    return joined


def join_candidates(parts: Sequence[Tally], positions: Sequence[int]) -> Tally:
    """The parts' candidates side by side. ``positions`` sorts them."""
    joined = parts[0]
    if len(parts) > 1:
        order = np.argsort(positions, kind="stable")
        ranks = [rank for part in parts for rank in part.ranks]
        joined.ranks = [ranks[i] for i in order]
        joined.losses = np.concatenate([part.losses for part in parts], axis=1)[:, order]
        joined.moments = np.concatenate([part.moments for part in parts], axis=1)[:, order]
    return joined


@inner
def _loss(kind: int, truth: float, output: float) -> float:
    if kind == SQUARED_ERROR:
        return (truth - output) ** 2
    return abs(truth - output) if kind == ABSOLUTE_ERROR else output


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
    moments: OutMatrix,
    row_losses: OutVector,
) -> None:
    """Tally ``outputs`` (rows, candidates * k) against ``truth - shift``. Split -1 is skipped.

    Empty ``weights`` are ones, and empty ``splits`` zeros. ``row_losses``, unless empty, gets the
    first candidate's. ``moments`` are of losses averaged over k, in ``loss_unit``.
    """
    n_rows, (_, n_candidates, k) = len(outputs), losses.shape
    weighted, per_row, scale = len(weights) > 0, len(row_losses) > 0, 1.0 / (k * loss_unit)
    given, actual, weight_of = at(outputs, 0), at(truth, 0), at(weights, 0)
    weight_squares, count = 0.0, 0.0

    if n_candidates * k == 1 and len(splits) == 0:  # Vectors run along the rows.
        total, total_weight, first, second, loss_squares, loss_sum = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        centre, out = shift[0], at(row_losses, 0)
        for i in range(n_rows if per_row else 0):
            out[i] = _loss(kind, actual[i] - centre, given[i])
        for i in range(n_rows):
            w = weight_of[i] if weighted else 1.0
            y = actual[i] - centre if w > 0.0 else 0.0
            loss = w * _loss(kind, y, given[i]) if w > 0.0 else 0.0
            total, total_weight, first, second = (
                total + loss,
                total_weight + w,
                first + w * y,
                second + w * y * y,
            )
            loss_squares, loss_sum = loss_squares + (loss * scale) ** 2, loss_sum + w * loss * scale
            weight_squares, count = weight_squares + w * w, count + (1.0 if w > 0.0 else 0.0)
        losses[0, 0, 0] += total
        targets[0, WEIGHT, 0] += total_weight
        targets[0, SUM, 0] += first
        targets[0, SUM_OF_SQUARES, 0] += second
        moments[LOSS_SQUARES, 0] += loss_squares
        moments[LOSS_SUM, 0] += loss_sum
    else:
        memory = np.zeros(n_candidates)
        row = at(memory, 0)
        squares_of, sum_of = (
            at(moments, LOSS_SQUARES * n_candidates),
            at(moments, LOSS_SUM * n_candidates),
        )
        for i in range(n_rows):
            split, w = splits[i] if len(splits) else 0, weight_of[i] if weighted else 1.0
            if split < 0:
                continue
            output, sums = at(given, i * n_candidates * k), at(losses, split * n_candidates * k)
            if per_row:
                row_losses[i] = 0.0
                for t in range(k):
                    row_losses[i] += _loss(kind, actual[i * k + t] - shift[t], output[t]) / k
            if w == 0.0:
                continue
            weight_squares, count = weight_squares + w * w, count + 1.0
            for t in range(k):
                y = actual[i * k + t] - shift[t]
                targets[split, WEIGHT, t] += w
                targets[split, SUM, t] += w * y
                targets[split, SUM_OF_SQUARES, t] += w * y * y
                if k == 1:  # Vectors run along the candidates.
                    for c in range(n_candidates):
                        loss = w * _loss(kind, y, output[c])
                        sums[c] += loss
                        squares_of[c] += (loss * scale) ** 2
                        sum_of[c] += w * loss * scale
                else:
                    for c in range(n_candidates):
                        loss = w * _loss(kind, y, output[c * k + t])
                        sums[c * k + t] += loss
                        row[c] += loss * scale
            for c in range(n_candidates if k > 1 else 0):
                squares_of[c] += row[c] ** 2
                sum_of[c] += w * row[c]
                row[c] = 0.0
        keep_alive(memory)
    for c in range(n_candidates):
        moments[WEIGHT_SQUARES, c] += weight_squares
        moments[COUNT, c] += count
