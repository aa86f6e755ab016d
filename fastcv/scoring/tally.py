"""Sums of held-out losses, which merge over blocks of rows, splits and candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.runtime.compile import Floats, Ints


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
    ``moments`` (4, candidates, 1) is over all rows, for the mean over k; ``by_target`` adds a place
    for each k. ``ranks`` is each candidate's least, or -1. ``kept`` lists rounds, each a list of
    ``HeldOut``. ``row_losses``, for leave-one-out, lists rows and their losses; later entries
    override earlier ones.
    """

    __slots__ = ("kept", "losses", "moments", "ranks", "row_losses", "targets")

    def __init__(self, n_splits: int, n_candidates: int, k: int, by_target: bool = False) -> None:
        self.losses = np.zeros((n_splits, n_candidates, k))
        self.targets = np.zeros((n_splits, 3, k))
        self.moments = np.zeros((4, n_candidates, 1 + k if by_target and k > 1 else 1))
        self.ranks = [-1] * n_candidates
        self.kept: list[list[HeldOut]] = [[]]
        self.row_losses: list[tuple[slice | Ints, Floats]] = []

    def add(self, part: "Tally", splits: Ints | int = 0, rows: Ints | None = None) -> "Tally":
        """Add other rows of the same round.

        ``splits`` has the number here of each of the part's splits, or of the first if the others
        follow it. ``rows`` has those of its rows, if they differ.
        """
        if not self.losses.flags.writeable:  # As when it came from another process.
            self.losses, self.targets = self.losses.copy(), self.targets.copy()
        if isinstance(splits, int):
            self.losses[splits : splits + len(part.losses)] += part.losses
            self.targets[splits : splits + len(part.losses)] += part.targets
        else:
            np.add.at(self.losses, splits, part.losses)
            np.add.at(self.targets, splits, part.targets)
        self.moments = self.moments + part.moments
        self.note_ranks(part.ranks)
        for held in part.kept[0]:
            own = held.splits + splits if isinstance(splits, int) else splits[held.splits]
            held = held._replace(splits=own)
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
