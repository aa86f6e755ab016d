"""Stratified splits of rows.

Each stratum gets a deck of cell labels in the right shares. The decks are shuffled, and each row
takes the next label from its stratum's deck.
"""

import inspect
import warnings
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fastcv.folds.cells import (
    BLOCK_ROWS,
    RunCells,
    copy_cells,
    count_cells,
    fill_runs,
    label_type,
    running_total,
)
from fastcv.folds.encoding import encode_rows, is_categorical
from fastcv.folds.factorize import Array
from fastcv.folds.generator import derive_seed
from fastcv.folds.shuffle import DrawnCells, is_worth_drawing, permutation, shuffle_runs
from fastcv.runtime.compile import Indices, Ints, Labels, OutIndices, OutLabels, kernel

_MOST_NUMERIC_CLASSES = 20
_CLASSES_NAMED = 5


class Strata(NamedTuple):
    """Each row's stratum and each stratum's size. Without ``classes``, the values are ranked."""

    codes: Ints
    counts: Ints
    classes: Array | None

    def in_bins_of(self, size: int) -> "Strata":
        """Classes as they are; ranked values in bins of ``size`` neighbours."""
        if self.classes is not None:
            return self
        return self._cut_at(np.append(np.arange(0, len(self.codes), size), len(self.codes)))

    def in_even_bins(self, n_bins: int) -> "Strata":
        """Classes as they are; ranked values in ``n_bins`` bins of nearly equal size."""
        if self.classes is not None:
            return self
        return self._cut_at(np.arange(n_bins + 1) * len(self.codes) // n_bins)

    def _cut_at(self, ranks: Ints) -> "Strata":
        """Dealing bins in place of folds ranks the rows, with ties in row order."""
        bin_of_rank = RunCells(ranks, np.arange(len(ranks) - 1))[:]
        codes = _deal(self.codes, running_total(self.counts), bin_of_rank, np.int32)
        return Strata(codes, np.diff(ranks), None)


def read_strata(values: Any, name: str, n_rows: int, integers_are_classes: bool = False) -> Strata:
    """Take many distinct numbers as values to rank, and anything else as classes."""
    codes, levels = encode_rows(values, name, n_rows)
    ranked = len(levels) > _MOST_NUMERIC_CLASSES and _are_numbers(levels)
    if ranked and (is_categorical(values) or (integers_are_classes and _are_whole(levels))):
        ranked = False
    return Strata(codes, count_cells(codes, len(levels)), None if ranked else levels)


def warn_of_rare_classes(strata: Strata, least: int, consequence: str) -> None:
    """Name the classes with fewer than ``least`` rows."""
    if strata.classes is None or strata.counts.min() >= least:
        return
    rare = (strata.counts < least).nonzero()[0]
    quote = "'" if isinstance(strata.classes[rare[0]], str) else ""
    named = ", ".join(
        f"{quote}{strata.classes[code]}{quote} has {strata.counts[code]}"
        for code in rare[:_CLASSES_NAMED]
    )
    more = f", and {len(rare) - _CLASSES_NAMED} more" if len(rare) > _CLASSES_NAMED else ""
    warn_user(f"Some classes have fewer than {least} rows (class {named}{more}), so {consequence}")


def warn_user(message: str) -> None:
    """Warn at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fastcv."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def stratified_folds(strata: Strata, n_folds: int, seed: int | None) -> Ints:
    """Each row's fold. Sizes differ by at most one row, overall and within each stratum."""
    if seed is None:
        order = _in_order_of_appearance(strata)
    else:
        # The order decides which strata share a fold's spare places.
        order = permutation(len(strata.counts), derive_seed(seed, "strata"))
    bounds = running_total(strata.counts[order])
    deck = np.empty(len(strata.codes), np.int32)
    _stack_folds(bounds, n_folds, deck)
    if seed is not None:
        _shuffle_decks(deck, bounds, n_folds, seed)
    starts = np.empty(len(order), np.int64)
    starts[order] = bounds[:-1]
    return _deal(strata.codes, starts, deck, label_type(n_folds))


def stratified_holdout(strata: Strata, sizes: list[int], seed: int) -> Ints:
    """Each row's side: 0 for test, 1 for training and 2 for unused, with ``sizes`` rows in all."""
    counts = strata.counts
    luck = permutation(len(counts), derive_seed(seed, "strata"))
    spare = counts - 1 if sizes[1] >= len(counts) else counts
    test = _apportion(counts, sizes[0], np.minimum(counts - 1, 1), spare, luck)
    rest = counts - test
    shares = [test, rest]
    if len(sizes) == 3:
        train = _apportion(rest, sizes[1], np.minimum(rest, 1), rest, luck)
        shares = [test, train, rest - train]
    sides = np.empty((len(counts), len(sizes)), np.int32)
    sides[:] = range(len(sizes))
    runs = running_total(np.array(shares).T.ravel())
    deck = np.empty(len(strata.codes), np.int32)
    fill_runs(runs, sides.ravel(), 0, deck)
    bounds = runs[:: len(sizes)].copy()
    _shuffle_decks(deck, bounds, len(sizes), seed)
    return _deal(strata.codes, bounds[:-1], deck, np.int8)


def _apportion(counts: Ints, total: int, least: Ints, most: Ints, luck: Ints) -> Ints:
    """Share ``total`` in proportion to ``counts`` by largest remainder, within the limits.

    The lower limits are dropped when they ask for more than ``total``.
    """
    if least.sum() > total:
        least = np.zeros_like(least)
    n_rows = int(counts.sum())
    quotas = counts * total  # In units of 1 / n_rows, so that no rounding enters.
    shares: Ints = np.minimum(np.maximum(quotas // n_rows, least), most)
    while missing := total - int(shares.sum()):
        step = 1 if missing > 0 else -1
        room = most - shares if missing > 0 else shares - least
        movable = luck[room[luck] > 0]
        if abs(missing) > len(movable):  # The limits displaced many rows: spread them by room.
            shares += step * (room * abs(missing) // room.sum())
            continue
        excess = step * (shares * n_rows - quotas)[movable]
        shares[movable[excess.argsort(kind="stable")[: abs(missing)]]] += step
    return shares


def _shuffle_decks(deck: Ints, bounds: Ints, n_cells: int, seed: int) -> None:
    """Shuffle each sorted deck, ``deck[bounds[i]:bounds[i + 1]]``."""
    starts, stops = bounds[:-1], bounds[1:]
    if is_worth_drawing(len(deck), n_cells):
        large = is_worth_drawing(stops - starts, n_cells)
        for start, stop in zip(starts[large].tolist(), stops[large].tolist(), strict=True):
            part = deck[start:stop]
            sizes = np.diff(part.searchsorted(np.arange(n_cells + 1, dtype=np.int32)))
            copy_cells(DrawnCells(sizes, derive_seed(seed, f"deck {start}")), part)
        starts, stops = starts[~large], stops[~large]
    step = max(1, len(starts) * 16 * BLOCK_ROWS // len(deck))
    for first in range(0, len(starts), step):
        shuffle_runs(seed, starts[first : first + step], stops[first : first + step], deck)


def _deal(codes: Ints, cursors: Ints, deck: Ints, dtype: Any) -> Ints:
    """Give each row the next label of its stratum, at ``cursors[code]``, which moves on."""
    cells = np.empty(len(codes), dtype)
    block = np.empty(min(len(codes), BLOCK_ROWS), np.int32)
    for start in range(0, len(codes), BLOCK_ROWS):
        block_codes = codes[start : start + BLOCK_ROWS]
        _take_next(block_codes, deck, cursors, block)
        cells[start : start + BLOCK_ROWS] = block[: len(block_codes)]
    return cells


def _in_order_of_appearance(strata: Strata) -> Ints:
    order = np.empty(len(strata.counts), np.int64)
    _list_first_seen(strata.codes, np.zeros_like(order), order)
    return order


def _are_numbers(levels: Array) -> bool:
    if levels.dtype.kind == "O":
        return all(isinstance(level, Number) for level in levels)
    return levels.dtype.kind in "iuf"


def _are_whole(levels: Array) -> bool:
    numbers = levels.astype(np.float64)
    return bool((numbers == np.floor(numbers)).all())


@kernel
def _stack_folds(bounds: Indices, n_folds: int, deck: OutLabels) -> None:
    """Deal the folds in turn along all the decks, but write each deck sorted."""
    for stratum in range(len(bounds) - 1):
        at, size = bounds[stratum], bounds[stratum + 1] - bounds[stratum]
        each, first_extra = size // n_folds, at % n_folds
        last_extra = first_extra + size % n_folds
        fold = 0
        while at < bounds[stratum + 1]:
            if each == 0 and last_extra - n_folds <= fold < first_extra:
                fold = first_extra
            extra = first_extra <= fold < last_extra or fold < last_extra - n_folds
            part = deck[at : at + each + extra]
            for place in range(len(part)):
                part[place] = fold
            at += len(part)
            fold += 1


@kernel
def _take_next(codes: Labels, deck: Labels, cursors: OutIndices, out: OutLabels) -> None:
    for row in range(len(codes)):
        code = np.uint32(codes[row])  # Unsigned indices skip the test for negative ones.
        cursor = cursors[code]
        out[row] = deck[np.uint64(cursor)]
        cursors[code] = cursor + 1


@kernel
def _list_first_seen(codes: Labels, seen: OutIndices, order: OutIndices) -> None:
    n_seen = 0
    for row in range(len(codes)):
        if not seen[codes[row]]:
            seen[codes[row]] = 1
            order[n_seen] = codes[row]
            n_seen += 1
            if n_seen == len(order):
                break
