"""Splits made of consecutive rows or times."""

import contextlib
import re
from datetime import UTC, datetime
from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import RunCells, even_sizes, label_type, look_up, running_total
from fastcv.folds.encoding import Encoded, encode_rows
from fastcv.folds.rounds import CellRound
from fastcv.folds.sizes import check_enough, exact_size, whole_number
from fastcv.runtime.compile import Ints

# NumPy would also read any run of digits as a year, and words such as "now".
_ISO_START = re.compile(r"\s*(\d{4}-\d\d|(1[89]|20)\d\d\s*$)")
_ZONED = re.compile(r":\d\d(\.\d+)?(Z|[-+][\d:]+)\s*$")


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


def forecast_spans(
    n_times: int, unit: str, n_splits: int, test_size: Any, gap: Any, max_train_size: Any
) -> Ints:
    """Test the last ``n_splits`` blocks of times in turn, training on the times before each."""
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
    return spans


def blocked_round(n_rows: int, n_splits: int, gap: int, positions: Ints | None = None) -> CellRound:
    """Test contiguous blocks in turn, training on the rows more than ``gap`` away on either side.

    ``positions`` places the rows on the line along which ``gap`` is measured; it may have holes
    and ties. By default they are the rows' own numbers.
    """
    ranks, distinct = (None, None) if positions is None else encode_rows(positions, "times", n_rows)
    n_units = n_rows if distinct is None else len(distinct)
    check_enough(n_splits, n_units, grouped=False)
    bounds = running_total(even_sizes(n_units, n_splits))
    starts, stops = bounds[:-1], bounds[1:]
    if distinct is None:
        before, after = np.maximum(starts - gap, 0), np.minimum(stops + gap, n_units)
    else:
        before = distinct.searchsorted(distinct[starts] - gap)
        after = distinct.searchsorted(distinct[stops - 1] + gap, "right")
    if ((before == 0) & (after == n_units)).any():
        raise InputError(
            f"gap={gap} leaves one of {n_splits} blocks with nothing to train on. "
            "Lower gap, or raise n_splits."
        )
    spans = np.stack(np.broadcast_arrays(starts, stops, 0, before, after, n_units), axis=1)
    return span_round(spans, n_units, ranks)


def order_times(times: Any, n_rows: int) -> Encoded:
    """Each row's place among the distinct times, and those times in order."""
    codes, levels = encoded = encode_rows(times, "times", n_rows)
    if getattr(getattr(times, "dtype", None), "ordered", False):  # An ordered pandas categorical.
        places = times.dtype.categories.get_indexer(levels)
    elif levels.dtype.kind in "SUT" or isinstance(levels[0], str | bytes):
        places = _parse_dates(levels)
    else:
        _check_comparable(levels)
        return encoded
    _, spellings, ranks = np.unique(places, return_index=True, return_inverse=True)
    return Encoded(look_up(ranks.astype(np.int32), codes), levels[spellings])


def _parse_dates(levels: Any) -> Any:
    """Text sorts by spelling, which is not time order, so it must be ISO dates."""
    return np.array([_parse_date(level) for level in levels.tolist()], "datetime64")


def _parse_date(label: Any) -> np.datetime64:
    text = label.decode("latin-1") if isinstance(label, bytes) else str(label)
    if _ISO_START.match(text):
        with contextlib.suppress(ValueError):
            if _ZONED.search(text):  # NumPy reads an offset too, but warns that it has.
                instant = datetime.fromisoformat(text.strip()).astimezone(UTC)
                return np.datetime64(instant.replace(tzinfo=None))
            return np.datetime64(text)
    raise InputError(
        f"times holds {label!r:.60}, which is not an ISO date such as 2024-01-31, so its order is "
        "unknown. Convert it to dates or numbers."
    )


def _check_comparable(levels: Any) -> None:
    try:
        _ = levels[1:] > levels[:-1]
    except TypeError as error:
        raise InputError(
            f"times cannot be put in order ({error}). Convert it to dates or numbers."
        ) from None
