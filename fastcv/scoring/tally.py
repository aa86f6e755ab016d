"""What is known of held-out rows so far, in a form that merges over blocks of rows and splits.

A tally has a *slot* for each split. Leave-one-out has too many splits for that, so there split
``s`` goes in slot ``s % n_slots``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.held_out import HeldOut


class LossSums:
    """Weighted sums of one loss. Each has k parts: the targets, or the classes if it is per class.

    ``losses`` is (slots, candidates, k), and ``targets`` (slots, 3, k) sums 1, y and y squared.
    ``moments`` (4, candidates, 1) is over all rows, for the mean over k; ``by_target`` adds a place
    for each k. ``row_losses`` lists rows with their losses; later entries override earlier ones.
    """

    __slots__ = ("losses", "moments", "row_losses", "targets")

    def __init__(self, n_slots: int, n_candidates: int, k: int, by_target: bool = False) -> None:
        self.losses = np.zeros((n_slots, n_candidates, k))
        self.targets = np.zeros((n_slots, 3, k))
        self.moments = np.zeros((4, n_candidates, 1 + k if by_target and k > 1 else 1))
        self.row_losses: list[tuple[slice | Ints, Floats]] = []

    def add(self, part: "LossSums", slots: Ints | slice, rows: Ints | None) -> None:
        if not self.losses.flags.writeable:  # As when it came from another process.
            self.losses, self.targets = self.losses.copy(), self.targets.copy()
        for sums, more in ((self.losses, part.losses), (self.targets, part.targets)):
            if isinstance(slots, slice):
                sums[slots] += more
            else:
                np.add.at(sums, slots, more)
        self.moments = self.moments + part.moments
        for which, values in part.row_losses:
            self.row_losses.append((which if rows is None else rows[which], values))


def join_rounds(rounds: Sequence[LossSums]) -> LossSums:
    """The rounds' slots, one after another."""
    joined = rounds[0]
    if len(rounds) > 1:
        joined.moments = np.sum([each.moments for each in rounds], axis=0)
        joined.losses = np.concatenate([each.losses for each in rounds])
        joined.targets = np.concatenate([each.targets for each in rounds])
    return joined


class Tally:
    """The ``sums`` of each loss, and the rows that are ``kept`` where sums do not suffice.

    ``class_weights`` has the weight of each class among the test rows, if there are classes.
    """

    __slots__ = ("class_weights", "kept", "n_slots", "sums")

    def __init__(self, n_slots: int, sums: list[LossSums]) -> None:
        self.n_slots, self.sums = n_slots, sums
        self.kept: list[HeldOut] = []
        self.class_weights: Any = 0.0

    def add(self, part: "Tally", splits: Ints | int = 0, rows: Ints | None = None) -> "Tally":
        """Add other rows of the same round.

        ``splits`` has the number here of each of the part's splits, or of the first if the others
        follow it. ``rows`` has those of its rows, if they differ.
        """
        slots: Any
        if isinstance(splits, int) and splits + part.n_slots <= self.n_slots:
            slots = slice(splits, splits + part.n_slots)
        else:
            slots = splits + np.arange(part.n_slots) if np.ndim(splits) == 0 else splits
            slots = slots % self.n_slots
        for sums, more in zip(self.sums, part.sums, strict=True):
            sums.add(more, slots, rows)
        self.class_weights = self.class_weights + part.class_weights
        for held in part.kept:
            own = held.slots + slots.start if isinstance(slots, slice) else slots[held.slots]
            own_rows = held.rows if rows is None else rows[held.rows]
            self.kept.append(held._replace(rows=own_rows, slots=own))
        return self
