from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastcv.folds.time_order import blocked_round, order_times


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.Series, pl.Series, lambda times: pd.Series(times, dtype=object)]
)
def test_times_in_the_repeated_autumn_hour_are_ordered_by_instant(convert):
    start, zone = datetime(2023, 10, 28, 23, 40, tzinfo=UTC), ZoneInfo("Europe/Paris")
    times = [(start + timedelta(minutes=20 * step)).astimezone(zone) for step in range(9)]
    assert order_times(convert(times), 9).codes.tolist() == list(range(9))


@pytest.mark.parametrize(
    "odd", ["30112023", "20240131", "3011", "7", "01/01/2001", "01-02-03", "2024-13-01", "now", ""]
)
def test_text_that_is_not_an_iso_date_is_refused_by_name(odd):
    with pytest.raises(ValueError, match=f"times holds '{odd}', which is not an ISO date"):
        order_times(["2024-01-31", odd], 2)


def test_iso_text_of_any_precision_is_ordered():
    times = ["2024-01-31T10:00", "2023", "2024-02", "2024-01-31 09:00:01"]
    assert order_times(times, 4).codes.tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_train_on_exactly_the_rows_beyond_the_gap(seed):
    random = np.random.default_rng(seed)
    gap, n_splits = int(random.integers(5)), int(random.integers(2, 6))
    positions = random.integers(60, size=40) if seed % 2 else None
    line = np.arange(40) if positions is None else positions
    blocks = np.array_split(np.unique(line), n_splits)
    pairs = blocked_round(40, n_splits, gap, positions).pairs()
    for block, (train, test) in zip(blocks, pairs, strict=True):
        assert test.tolist() == np.flatnonzero(np.isin(line, block)).tolist()
        is_far = np.abs(line[:, None] - block).min(axis=1) > gap
        is_outside = (line < block[0]) | (line > block[-1])
        assert train.tolist() == np.flatnonzero(is_far & is_outside).tolist()


def test_a_gap_must_leave_rows_to_train_on():
    with pytest.raises(ValueError, match="gap=4 leaves one of 3 blocks with nothing"):
        blocked_round(12, 3, 4)


@pytest.mark.filterwarnings("error")
def test_text_with_offsets_is_ordered_by_instant():
    times = ["2024-10-27T02:30+02:00", "2024-10-27 02:10:00+01:00", "2024-10-27T00:30:00Z"]
    assert order_times(times, 3).codes.tolist() == [0, 1, 0]
