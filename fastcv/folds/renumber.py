"""The same splits, after some rows have been taken out of the data or put back in."""

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import label_type
from fastcv.folds.folds import Folds
from fastcv.folds.roles import Captions
from fastcv.folds.rounds import CellRound, PairRound, Round, RowRound
from fastcv.runtime.compile import Bools, Ints


def within(folds: Folds, is_kept: Bools) -> Folds:
    """Splits of the kept rows. Under leave-one-out, a split goes with the rows that it tested."""
    n_kept = int(np.count_nonzero(is_kept))
    if type(folds.rounds[0]) is RowRound:
        return folds.with_rounds(n_kept, (RowRound(n_kept),))
    return _renumbered(folds, np.where(is_kept, is_kept.cumsum() - 1, -1), n_kept)


def among_all(folds: Folds, is_kept: Bools) -> Folds:
    """Splits of the kept rows, as splits of all rows that make no use of the others."""
    return _renumbered(folds, np.flatnonzero(is_kept), len(is_kept))


def _renumbered(folds: Folds, numbers: Ints, n_rows: int) -> Folds:
    """``numbers`` has each row's place among ``n_rows`` rows, or -1."""
    rounds = [_round(each, numbers, n_rows) for each in folds.rounds]
    train, test = (np.concatenate(side) for side in zip(*(r.sizes() for r in rounds), strict=True))
    is_lost = (train == 0) | ((test == 0) & (not folds.leave_one_out))
    if is_lost.any():
        split = int(is_lost.argmax())
        raise InputError(
            f"Every {'test' if train[split] else 'training'} row of split {split} in cv lacks a "
            "value. Leave that split out, or pass a splitter, which splits the complete rows."
        )
    if folds.leave_one_out and isinstance(only := rounds[0], CellRound):
        is_by_row = not folds.grouped and np.array_equal(only.cells[:], np.arange(n_rows))
        tested = CellRound(only.cells, only.n_cells, only.ranges[test > 0])
        rounds = [RowRound(n_rows) if is_by_row else tested]
    places = (test > 0).cumsum() - 1
    unsorted = {
        int(places[split]): (_rows(pair[0], numbers), _rows(pair[1], numbers))
        for split, pair in folds.unsorted.items()
        if test[split]
    }
    captions = folds.captions and _captions(folds.captions, numbers, test > 0)
    return folds.with_rounds(n_rows, tuple(rounds), unsorted, captions)


def _rows(rows: Ints, numbers: Ints) -> Ints:
    moved: Ints = numbers[rows]
    return moved[moved >= 0]


def _round(splits: Round, numbers: Ints, n_rows: int) -> Round:
    if isinstance(splits, PairRound):
        return PairRound(_rows(splits.train, numbers), _rows(splits.test, numbers))
    old = splits.cells[0 : len(numbers)]
    stays = (numbers >= 0) & (old >= 0)
    has_rows = np.bincount(old[stays], minlength=splits.n_cells) > 0
    new_cell = np.append(0, has_rows.cumsum())  # Cells that lose all their rows go too.
    cells = np.full(n_rows, -1, label_type(splits.n_cells))
    cells[numbers[stays]] = new_cell[old[stays]]
    return CellRound(cells, int(new_cell[-1]), new_cell[splits.ranges])


def _captions(captions: Captions, numbers: Ints, is_tested: Bools) -> Captions:
    rows, labels = numbers[captions.rows], captions.split_labels
    return captions._replace(
        rows=rows[rows >= 0],
        row_labels=captions.row_labels[rows >= 0],
        split_labels=None if labels is None else labels[is_tested],
    )
