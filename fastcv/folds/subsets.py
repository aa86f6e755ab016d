"""Nested random subsets of every training set, as splits that can share one pass over the rows.

All rows are put in one random order, and a subset is the first so many of a training set's rows in
that order. The places where some subset ends cut the cells into *parts*. Every subset, and every
test set, is a union of parts.

Splits that share an order have nearly the same subsets. That is harmless if those are large, but
small ones would all be the same lucky or unlucky draw, so then each split has an order of its own.
"""

import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import MergedCells, label_type, look_up
from fastcv.folds.encoding import Encoded
from fastcv.folds.folds import Folds
from fastcv.folds.generator import derive_seed
from fastcv.folds.rounds import CellRound, PairRound, Round
from fastcv.folds.shuffle import permutation
from fastcv.folds.sizes import exact_size
from fastcv.runtime.compile import Bools, IndexTable, Ints, Labels, OutIndices, OutLabels, kernel

MOST_SPLITS = 2000
TEST, TRAIN = range(2)
_RANGES = np.array([[TEST, TEST + 1, TRAIN, TRAIN + 1, 0, 0]])
_ROWS_IN_A_LARGE_CELL = 256
# Times the root of all rows. The luck of the subset is then a small part of the score's error.
_LARGE_SUBSET = 20
_MOST_ORDERED_ROWS = 1 << 25
_GOLDEN = (math.sqrt(5) - 1) / 2


def subset_sizes(train_sizes: Any, folds: Folds, is_absent: Bools | None) -> Ints:
    """The rows (sizes, splits) that shares or counts stand for, rising and without repeats."""
    if len(folds) > MOST_SPLITS:
        raise InputError(
            f"A learning curve over {len(folds):,} splits is past the limit of {MOST_SPLITS:,}. "
            'Use fewer, as with method="kfold".'
        )
    sizes, available = list(train_sizes) if np.ndim(train_sizes) == 1 else [], folds.train_sizes
    if is_absent is not None:
        available = available - [is_absent[train].sum() for train, _ in folds]
    are_numbers = sizes and all(isinstance(s, Real) and not isinstance(s, bool) for s in sizes)
    if are_numbers and all(isinstance(size, Integral) and int(size) >= 1 for size in sizes):
        if max(sizes) > available.min():
            raise InputError(
                f"train_sizes has {max(sizes):,}, but the smallest training set has "
                f"{available.min():,} rows. Give counts up to that, or shares such as 1.0."
            )
        counts = [[size] * len(folds) for size in sorted(sizes)]
    elif are_numbers and all(0 < size <= 1 for size in sizes):
        counts = [[_share_of(size, n) for n in available.tolist()] for size in sorted(sizes)]
    else:
        raise InputError(
            f"train_sizes={train_sizes!r} must be a list of shares above 0 and up to 1.0, or of "
            "whole numbers of rows."
        )
    return np.array(list(dict.fromkeys(map(tuple, counts))), np.int64)


def _share_of(share: float, n_rows: int) -> int:
    return n_rows if share == 1 else max(1, exact_size(share, "train_sizes", n_rows, False))


def nested_subsets(
    folds: Folds,
    sizes: Ints,
    seed: int,
    classes: Encoded | None,
    groups: Encoded | None,
    is_absent: Bools | None,
) -> Iterator[Folds]:
    """For each row of ``sizes``, the same test sets with that many training rows.

    Subsets keep about the shares of the classes. They take groups whole, but for the last. Absent
    rows come last in the order, where no subset reaches.
    """
    by_round, first, ordered = [], 0, list(folds.rounds)
    are_small = sizes.min() < _LARGE_SUBSET * math.sqrt(folds.n_rows)
    if are_small and len(folds) * folds.n_rows <= _MOST_ORDERED_ROWS:
        ordered = [each for splits in folds.rounds for each in _each_alone(splits)]
    for splits in ordered:
        own = sizes[:, first : first + splits.n_splits].copy()
        rows = permutation(folds.n_rows, key := derive_seed(seed, f"subsets {first}"))
        if groups is not None:
            places = permutation(len(groups.levels), derive_seed(key, "groups"))
            rows = rows[np.argsort(places[groups.codes[rows]], kind="stable")]
        if not isinstance(splits, PairRound):
            cells = splits.cells[0 : folds.n_rows].astype(np.int32, copy=False)
            if groups is None:
                rows = _spread_evenly(rows, cells, splits.n_cells, classes, key)
        if is_absent is not None:
            rows = rows[np.argsort(is_absent[rows], kind="stable")]
        if isinstance(splits, PairRound):
            by_round.append(_pair_subsets(splits, own, rows))
        else:
            by_round.append(_cell_subsets(splits, cells, own, rows))
        first += splits.n_splits
    for rounds in zip(*by_round, strict=True):
        yield folds.with_rounds(folds.n_rows, tuple(each for own in rounds for each in own))


def _sides(splits: CellRound) -> tuple[Bools, Bools]:
    """Whether each cell, and last of all cell -1, trains and is tested in each split."""
    edges, cells = splits.ranges.T[:, None], np.append(np.arange(splits.n_cells), -1)[:, None]
    is_tested, before, after = (edges[::2] <= cells) & (cells < edges[1::2])
    return before | after, is_tested


def _each_alone(splits: Round) -> list[Round]:
    if isinstance(splits, PairRound):
        return [splits]
    tables = np.select(list(_sides(splits)), [TRAIN, TEST], -1).astype(np.int8)
    return [CellRound(look_up(table, splits.cells), 2, _RANGES) for table in tables.T]


def _spread_evenly(
    rows: Ints, cells: Ints, n_cells: int, classes: Encoded | None, seed: int
) -> Ints:
    """Reorder shuffled rows, so that any first few hold each class and large cell in proportion.

    Different splits' subsets then end at nearly the same places, which keeps the parts few.
    """
    n_rows, n_keys = len(rows), 1
    keys: Ints = np.zeros(n_rows, np.int32)
    if n_rows >= _ROWS_IN_A_LARGE_CELL * n_cells:
        keys, n_keys = cells + 1, n_cells + 1
    if classes is not None:
        keys, n_keys = keys + n_keys * classes.codes, n_keys * len(classes.levels)
    by_key = rows.take(np.argsort(keys.astype(label_type(n_keys)).take(rows), kind="stable"))
    # Steps of the golden ratio round a circle are spread evenly, however few are taken.
    stride = int(n_rows * _GOLDEN)
    while math.gcd(stride, n_rows) != 1:
        stride += 1
    spread = np.empty(n_rows, np.int32)
    _walk_round(by_key, derive_seed(seed, "start") % n_rows, stride, spread)
    return spread


def _pair_subsets(splits: PairRound, sizes: Ints, rows: Ints) -> Iterator[list[Round]]:
    order = np.argsort(np.argsort(rows)[splits.train], kind="stable")
    for (size,) in sizes:
        yield [PairRound(splits.train[np.sort(order[:size])], splits.test)]


def _cell_subsets(splits: CellRound, cells: Ints, sizes: Ints, rows: Ints) -> Iterator[list[Round]]:
    is_trained, is_tested = _sides(splits)
    parts, part_cells = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    ends = np.empty(sizes.size, np.int64)
    n_parts = _cut(rows, cells, is_trained.astype(np.int64), sizes, parts, part_cells, ends)
    part_cells, part_sizes = part_cells[:n_parts].copy(), np.bincount(parts)
    for own in ends.reshape(sizes.shape):
        is_in = is_trained[part_cells] & (np.arange(n_parts)[:, None] < own)
        tables = np.select([is_in, is_tested[part_cells]], [TRAIN, TEST], -1).astype(np.int8)
        yield [CellRound(MergedCells(parts, part_sizes, each), 2, _RANGES) for each in tables.T]


@kernel
def _walk_round(values: Labels, place: int, stride: int, out: OutLabels) -> None:
    for step in range(len(out)):
        out[step] = values[place]
        place += stride if place + stride < len(out) else stride - len(out)


@kernel
def _cut(
    rows: Labels,
    cells: Labels,
    is_trained: IndexTable,
    sizes: IndexTable,
    parts: OutLabels,
    part_cells: OutLabels,
    ends: OutIndices,
) -> int:
    """Number the parts as ``rows`` first meet them, and return how many there are.

    ``is_trained`` is cells by splits. ``ends``, laid out like ``sizes``, gets the number of parts
    that have begun when each subset is full.
    """
    (n_sizes, n_splits), n_parts, first_open = sizes.shape, 0, 0
    part_of_cell = np.empty(len(is_trained), np.int64)
    lacking, n_full = np.empty(n_splits, np.int64), np.empty(n_splits, np.int64)
    for cell in range(len(part_of_cell)):
        part_of_cell[cell] = -1
    for split in range(n_splits):
        lacking[split], n_full[split] = sizes[0, split], 0
    for row in rows:
        cell, fills = cells[row], False
        if part_of_cell[cell] < first_open:
            part_of_cell[cell], part_cells[n_parts] = n_parts, cell
            n_parts += 1
        parts[row] = part_of_cell[cell]
        for split in range(n_splits):
            lacking[split] -= is_trained[cell, split]
            fills |= lacking[split] == 0
        for split in range(n_splits if fills else 0):
            while lacking[split] == 0:
                size = n_full[split]
                ends[size * n_splits + split] = first_open = n_parts
                n_full[split] += 1
                is_last = size + 1 == n_sizes
                lacking[split] = -1 if is_last else sizes[size + 1, split] - sizes[size, split]
    return n_parts
