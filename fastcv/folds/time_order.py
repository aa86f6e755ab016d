"""Splits made of consecutive rows or times."""

import contextlib
import re
from datetime import UTC, datetime
from typing import Any

import numpy as np

from fastcv.errors import InputError
from fastcv.folds.cells import RunCells, even_sizes, label_type, look_up, running_total
from fastcv.folds.durations import Length
from fastcv.folds.encoding import Encoded, encode_rows
from fastcv.folds.rounds import CellRound
from fastcv.folds.sizes import exact_size, whole_number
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
    times: Any, n_splits: int, test_size: Any, gap: Any, max_train_size: Any
) -> Ints:
    """Test the last ``n_splits`` blocks of times in turn, training on the times before each.

    ``times`` is from `distinct_times`, and durations are from `in_words`.
    """
    n_times, gap = len(times), _checked(gap, "gap", 0) or 0
    if test_size is None:
        test_size = max(1, n_times // (n_splits + 1))
    elif not isinstance(test_size, str):
        test_size = exact_size(test_size, "test_size", n_times, round_up=True)
    starts = Length.of(test_size, "test_size", times).last_blocks(n_splits)
    ends = Length.of(gap, "gap", times).find(starts, -1, "left")
    if len(starts) < n_splits or ends[0] == 0:
        if isinstance(test_size, str) or isinstance(gap, str):
            lack = f"more times than the {n_times} from {times[0]} to {times[-1]}"
        else:
            unit = "rows" if isinstance(times, range) else "distinct times"
            lack = f"at least {n_splits * test_size + gap + 1} {unit}, but there are {n_times}"
        raise InputError(
            f"n_splits={n_splits} with test_size={test_size!r} and gap={gap!r} needs {lack}. "
            "Lower n_splits, test_size or gap."
        )
    spans = np.zeros((n_splits, 6), np.int64)
    spans[:, 0], spans[:, 1], spans[:, 3:] = starts, np.append(starts[1:], n_times), ends[:, None]
    if (window := _checked(max_train_size, "max_train_size", 1)) is not None:
        spans[:, 2] = Length.of(window, "max_train_size", times).find(ends - 1, -1, "right")
    return spans


def blocked_spans(times: Any, n_splits: int, gap: Any, positions: Ints | None = None) -> Ints:
    """Test contiguous blocks in turn, training on the times more than ``gap`` away on either side.

    ``positions``, if given, has each time's place in a longer series, in which ``gap`` counts.
    """
    n_times, gap = len(times), _checked(gap, "gap", 0) or 0
    if n_splits > n_times:
        unit = "rows" if isinstance(times, range) else "distinct times"
        raise InputError(
            f"n_splits={n_splits} needs at least {n_splits} {unit}, but there are {n_times}. "
            "Lower n_splits."
        )
    bounds = running_total(even_sizes(n_times, n_splits))
    starts, stops = bounds[:-1], bounds[1:]
    length = Length.of(gap, "gap", times) if positions is None else Length(gap, n_times, positions)
    before, after = length.find(starts, -1, "left"), length.find(stops - 1, 1, "right")
    if ((before == 0) & (after == n_times)).any():
        raise InputError(
            f"gap={gap!r} leaves one of {n_splits} blocks with nothing to train on. "
            "Lower gap, or raise n_splits."
        )
    return np.stack(np.broadcast_arrays(starts, stops, 0, before, after, n_times), axis=1)


def blocked_round(n_rows: int, n_splits: int, gap: int, positions: Ints | None = None) -> CellRound:
    """`blocked_spans` of rows at ``positions`` along a line, which may have holes and ties."""
    ranks, distinct = distinct_times(positions, n_rows)
    spans = blocked_spans(distinct, n_splits, gap, None if ranks is None else distinct)
    return span_round(spans, len(distinct), ranks)


def _checked(size: Any, name: str, least: int) -> Any:
    return size if size is None or isinstance(size, str) else whole_number(size, name, least)


def distinct_times(times: Any, n_rows: int) -> tuple[Ints | None, Any]:
    """`order_times`, with text read as dates. With no times, each row is one: a ``range``."""
    if times is None:
        return None, range(n_rows)
    ranks, distinct = order_times(times, n_rows)
    return ranks, _parse_dates(distinct) if _is_text(distinct) and not _is_ranked(
        times
    ) else distinct


def _is_ranked(times: Any) -> bool:
    """Whether ``times`` is an ordered pandas categorical."""
    return bool(getattr(getattr(times, "dtype", None), "ordered", False))


def _is_text(levels: Any) -> bool:
    return levels.dtype.kind in "SUT" or isinstance(levels[0], str | bytes)


def order_times(times: Any, n_rows: int) -> Encoded:
    """Each row's place among the distinct times, and those times in order."""
    codes, levels = encoded = encode_rows(times, "times", n_rows)
    if _is_ranked(times):
        places = times.dtype.categories.get_indexer(levels)
    elif _is_text(levels):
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
