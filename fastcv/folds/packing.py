"""Pack foreign ``(train, test)`` index arrays into the cheapest rounds, one split at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import label_type
from fastcv.folds.folds import Folds, Provenance
from fastcv.folds.indices import Pair
from fastcv.folds.rounds import CellRound, PairRound, Round, RowRound
from fastcv.folds.schemes import single_split
from fastcv.folds.time_order import span_round
from fastcv.runtime.compile import Ints


def checked_pairs(splits: Iterable[Any], n_rows: int) -> Iterator[Pair]:
    """The splits as int64 row numbers that lie within the data."""
    for number, split in enumerate(splits):
        try:
            train, test = map(np.asarray, split)
            is_pair = train.ndim == test.ndim == 1
        except (TypeError, ValueError):
            is_pair = False
        if not is_pair:
            raise InputError(
                f"cv must yield (train, test) pairs of 1-D index arrays, but item {number} is not "
                "one. For a fold label per row use Folds.from_labels, for a mask "
                "Folds.from_test_mask, and for one split [(train, test)]."
            )
        yield (
            _checked_rows(train, n_rows, f"The training set of split {number} in cv"),
            _checked_rows(test, n_rows, f"The test set of split {number} in cv"),
        )


def pack_splits(
    pairs: Iterable[Pair], n_rows: int, provenance: Provenance, are_repeats: bool
) -> Folds:
    """Folds that yield ``pairs`` again. With ``are_repeats``, no two splits share a round."""
    rounds: list[Round] = []
    unsorted: dict[int, Pair] = {}
    batch = _Batch(n_rows)
    is_tested = np.zeros(n_rows, np.bool_)
    n_splits, n_repeats, ordered = 0, 1, True
    for train, test in pairs:
        if n_splits and (are_repeats or is_tested[test].any()):
            rounds += batch.close()
            is_tested[:] = False
            n_repeats += 1
        is_tested[test] = True
        ordered = ordered and bool(train.max() < test.min())
        is_sorted = _is_increasing(train) and _is_increasing(test)
        spans = _spans(train, test) if is_sorted else None
        sides = _sides(train, test, n_rows) if spans is None else None
        if spans is None and sides is None:
            rounds += [*batch.close(), PairRound(train, test)]
        else:
            rounds += batch.add(test, spans, len(train) + len(test) == n_rows, sides)
            if not is_sorted:
                narrow = label_type(n_rows)
                unsorted[n_splits] = train.astype(narrow), test.astype(narrow)
        n_splits += 1
    if not n_splits:
        raise InputError("cv gave no splits. A generator can be used only once: pass a list.")
    rounds += batch.close()
    only, by_rows = rounds[0], False
    if isinstance(only, CellRound) and only.n_splits == n_splits == n_rows and only.is_partition:
        by_rows = True
        if _is_increasing(only.cells[:]):
            rounds = [RowRound(n_rows)]
    provenance = provenance._replace(ordered=ordered and n_splits > 1, leave_one_out=by_rows)
    return Folds(n_rows, tuple(rounds), provenance, None, n_repeats, unsorted)


class _Batch:
    """Consecutive splits with disjoint test sets, while they can still form one round."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._reset()

    def add(
        self, test: Ints, spans: list[int] | None, is_complement: bool, sides: Ints | None
    ) -> list[Round]:
        """Take one more split. Returns the rounds that it finishes."""
        if sides is not None and not is_complement:
            return [*self.close(), single_split(sides)]
        fits = (self._are_complements and is_complement) or (self._are_spans and spans is not None)
        finished = [] if fits else self.close()
        self._are_complements &= is_complement
        self._are_spans &= spans is not None
        if self._are_complements:
            self._tests.append(test.copy())  # A generator may reuse its array.
        self._spans.append(spans)
        return finished

    def close(self) -> list[Round]:
        """The round so far, if there is one."""
        if not self._spans:
            return []
        if self._are_complements:
            n_tested = len(self._tests)
            n_cells = n_tested + (sum(map(len, self._tests)) < self._n_rows)
            cells = np.full(self._n_rows, n_cells - 1, label_type(n_cells))
            for cell, test in enumerate(self._tests):
                cells[test] = cell
            finished = CellRound.partition(cells, n_cells, range(n_tested))
        else:
            finished = span_round(np.array(self._spans, np.int64), self._n_rows)
        self._reset()
        return [finished]

    def _reset(self) -> None:
        self._tests: list[Ints] = []
        self._spans: list[list[int] | None] = []
        self._are_complements = self._are_spans = True


def _checked_rows(rows: Any, n_rows: int, subject: str) -> Ints:
    if rows.dtype == np.bool_ and len(rows) == n_rows:
        rows = rows.nonzero()[0]
    if not len(rows):
        raise InputError(f"{subject} is empty. Every split needs rows on both sides.")
    if rows.dtype.kind not in "iu":
        raise InputError(
            f"{subject} holds {len(rows)} values of type {rows.dtype}. Use integer row numbers, "
            f"or a mask of all {n_rows} rows."
        )
    for row in (rows.min(), rows.max()):
        if not 0 <= row < n_rows:
            raise InputError(
                f"{subject} holds row {row}, but rows are numbered 0 to {n_rows - 1}. "
                "Use positions in this data, not index labels."
            )
    return np.asarray(rows, np.int64)


def _is_increasing(rows: Ints) -> bool:
    return bool((rows[1:] > rows[:-1]).all())


def _spans(train: Ints, test: Ints) -> list[int] | None:
    """Six bounds, if increasing indices are one run of test rows and one or two runs beside it."""
    start, stop = int(test[0]), int(test[-1]) + 1
    n_before = int(train.searchsorted(start))
    if n_before < len(train) and train[n_before] < stop:
        return None
    bounds = []
    for run, place in ((test, start), (train[:n_before], start), (train[n_before:], stop)):
        first = int(run[0]) if len(run) else place
        if len(run) and run[-1] - first + 1 != len(run):
            return None
        bounds += [first, first + len(run)]
    return bounds


def _sides(train: Ints, test: Ints, n_rows: int) -> Ints | None:
    """0 for test, 1 for training and -1 for unused rows, unless a row is given twice."""
    sides = np.full(n_rows, -1, np.int8)
    sides[test] = 0
    sides[train] = 1
    return sides if np.count_nonzero(sides >= 0) == len(train) + len(test) else None
