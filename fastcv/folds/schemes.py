"""The ways to split, shared by `make_folds` and the splitter classes.

A scheme checks its sizes and does the work that repeats have in common. It returns a dealer,
which makes one repeat's round from a seed.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import (
    Cells,
    RunCells,
    count_cells,
    even_sizes,
    label_type,
    look_up,
    running_total,
)
from fastcv.folds.class_balance import class_balanced_folds
from fastcv.folds.encoding import Encoded
from fastcv.folds.generator import repeat_seed
from fastcv.folds.groups import count_members, group_folds, group_holdout
from fastcv.folds.rounds import CellRound, Round, RowRound
from fastcv.folds.shuffle import shuffled_cells, shuffled_folds
from fastcv.folds.sizes import check_enough, holdout_sizes
from fastcv.folds.strata import Strata, stratified_folds, stratified_holdout, warn_of_rare_classes

Dealer: TypeAlias = Callable[[int], Round]

# Whole groups cannot balance fine strata.
_BINS_FOR_GROUPS = 10


def kfold(
    n_rows: int, n_folds: int, strata: Strata | None, groups: Encoded | None, shuffle: bool = True
) -> Dealer:
    """Test each of ``n_folds`` folds in turn."""
    check_enough(n_folds, n_rows if groups is None else len(groups.levels), groups is not None)
    if strata is not None:
        warn_of_rare_classes(
            strata, n_folds, "some test folds lack them. Use fewer folds, or merge rare classes."
        )
    if groups is not None:
        return _group_kfold(n_folds, strata, groups, shuffle)
    if strata is not None:
        bins = strata.in_bins_of(n_folds)
        return lambda seed: CellRound.partition(
            stratified_folds(bins, n_folds, seed if shuffle else None), n_folds
        )
    if shuffle:
        return lambda seed: CellRound.partition(shuffled_folds(n_rows, n_folds, seed), n_folds)
    runs = RunCells(running_total(even_sizes(n_rows, n_folds)), np.arange(n_folds))
    return lambda _: CellRound.partition(runs, n_folds)


def holdout(
    n_rows: int, test_size: Any, train_size: Any, strata: Strata | None, groups: Encoded | None
) -> Dealer:
    """Test one random set. With ``groups``, the sizes count groups."""
    if groups is None:
        sizes = holdout_sizes(n_rows, test_size, train_size, "rows")
    else:
        sizes = holdout_sizes(len(groups.levels), test_size, train_size, "groups")
    if strata is not None:
        warn_of_rare_classes(strata, 2, "they cannot be on both sides. Merge rare classes.")
    if groups is not None:
        members = count_members(groups, _coarse(strata))
        return lambda seed: _holdout_round(
            look_up(group_holdout(members, sizes, seed).astype(np.int8), groups.codes), sizes
        )
    if strata is not None:
        bins = strata.in_even_bins(min(sizes[:2]))
        return lambda seed: _holdout_round(stratified_holdout(bins, sizes, seed), sizes)
    return lambda seed: _holdout_round(shuffled_cells(sizes, seed), sizes)


def leave_one_out(n_rows: int, groups: Encoded | None) -> Round:
    """Test each row, or each group, in turn."""
    n_units = n_rows if groups is None else len(groups.levels)
    if n_units < 2:
        unit = "rows" if groups is None else "groups"
        raise InputError(f"Leaving one out needs at least 2 {unit}, but there is only {n_units}.")
    # A copy, since the codes may be the caller's and the round freezes its cells.
    return RowRound(n_rows) if groups is None else CellRound.partition(groups.codes.copy(), n_units)


def repeats(deal: Dealer, seed: int, n_repeats: int) -> Iterator[Round]:
    """Each repeat's round. More repeats leave the earlier ones as they were."""
    return (deal(repeat_seed(seed, repeat)) for repeat in range(n_repeats))


def _group_kfold(n_folds: int, strata: Strata | None, groups: Encoded, shuffle: bool) -> Dealer:
    members = count_members(groups, _coarse(strata))

    def deal(seed: int) -> Round:
        folds = None if shuffle or strata is None else class_balanced_folds(members, n_folds)
        if folds is None or not count_cells(folds, n_folds).all():
            folds = group_folds(members, n_folds, seed if shuffle else None)
        return CellRound.partition(
            look_up(folds.astype(label_type(n_folds)), groups.codes), n_folds
        )

    return deal


def _coarse(strata: Strata | None) -> Strata | None:
    return None if strata is None else strata.in_even_bins(_BINS_FOR_GROUPS)


def _holdout_round(sides: Cells, sizes: list[int]) -> CellRound:
    if len(sizes) == 2:
        return CellRound.partition(sides, 2, (0,))
    return single_split(look_up(np.array([0, 1, -1], np.int8), sides))


def single_split(cells: Cells) -> CellRound:
    """Test cell 0 and train on cell 1, with other rows unused."""
    return CellRound(cells, 2, np.array([[0, 1, 1, 2, 2, 2]], np.int64))
