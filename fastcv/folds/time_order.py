"""Splits made of consecutive rows or times."""

from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import RunCells, label_type, look_up
from fastcv.folds.encoding import encode_rows
from fastcv.folds.rounds import CellRound
from fastcv.folds.sizes import exact_size, whole_number
from fastcv.runtime.compile import Ints


def span_round(spans: Ints, n_units: int, unit_of_row: Ints | None = None) -> CellRound:
    """A round from ``spans``, which is like `CellRound.ranges` but counts rows, or times."""
    bounds = np.unique(np.append(spans, (0, n_units)))
    ranges = bounds.searchsorted(spans)
    opened = np.bincount(ranges[:, ::2].ravel(), minlength=len(bounds))
    closed = np.bincount(ranges[:, 1::2].ravel(), minlength=len(bounds))
    is_used = (opened - closed).cumsum()[:-1] > 0
    used_before = np.append(0, is_used.cumsum())
    n_cells = int(used_before[-1])
    runs = RunCells(bounds, np.where(is_used, used_before[:-1], -1))
    if unit_of_row is None:
        return CellRound(runs, n_cells, used_before[ranges])
    cells = look_up(runs[:].astype(label_type(n_cells)), unit_of_row)
    return CellRound(cells, n_cells, used_before[ranges])


def forecast_round(
    n_rows: int, n_splits: int, test_size: Any, gap: Any, max_train_size: Any, times: Any = None
) -> CellRound:
    """Test the last ``n_splits`` blocks of times in turn, training on the times before each."""
    ranks = None if times is None else rank_times(times, n_rows)
    n_times, unit = (n_rows, "rows") if ranks is None else (int(ranks.max()) + 1, "distinct times")
    gap = 0 if gap is None else whole_number(gap, "gap", 0)
    if test_size is None:
        n_test = max(1, n_times // (n_splits + 1))
    else:
        n_test = exact_size(test_size, "test_size", n_times, round_up=True)
    if (needed := n_splits * n_test + gap + 1) > n_times:
        raise InputError(
            f"n_splits={n_splits} with test_size={n_test} and gap={gap} needs at least {needed} "
            f"{unit}, but there are {n_times}. Lower n_splits, test_size or gap."
        )
    spans = np.zeros((n_splits, 6), np.int64)
    spans[:, 0] = np.arange(n_times - n_splits * n_test, n_times, n_test)
    spans[:, 1] = spans[:, 0] + n_test
    spans[:, 3:] = spans[:, :1] - gap
    if max_train_size is not None:
        window = min(whole_number(max_train_size, "max_train_size", 1), n_times)
        spans[:, 2] = np.maximum(spans[:, 3] - window, 0)
    return span_round(spans, n_times, ranks)


def rank_times(times: Any, n_rows: int) -> Ints:
    """Each row's place among the distinct times."""
    codes, levels = encode_rows(times, "times", n_rows)
    if getattr(getattr(times, "dtype", None), "ordered", False):  # An ordered pandas categorical.
        places = times.dtype.categories.get_indexer(levels)
    elif levels.dtype.kind in "SUT" or isinstance(levels[0], str | bytes):
        places = _parse_dates(levels)
    else:
        _check_comparable(levels)
        return codes
    return encode_rows(places[codes], "times", n_rows).codes


def _parse_dates(levels: Any) -> Any:
    """Text sorts by spelling, which is not time order, so it must be ISO dates."""
    try:
        return levels.astype(object).astype("datetime64")
    except (ValueError, TypeError) as error:
        raise InputError(
            f"times holds text that is not an ISO date such as 2024-01-31 ({error}), so its order "
            "is unknown. Convert it to dates or numbers."
        ) from None


def _check_comparable(levels: Any) -> None:
    try:
        _ = levels[1:] > levels[:-1]
    except TypeError as error:
        raise InputError(
            f"times cannot be put in order ({error}). Convert it to dates or numbers."
        ) from None
