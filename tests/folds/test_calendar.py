"""Blocked folds, and durations as sizes."""

import pickle
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import fastcv
from fastcv import BlockedKFold, cross_validate, make_folds
from tests import reference

X, y = reference.make_data(120)
DAYS = np.random.default_rng(0).choice(np.r_[0:200, 260:365], 120)  # Unsorted, with ties.
DATES = np.datetime64("2023-01-01") + DAYS


def rows(pairs):
    return [[side.tolist() for side in pair] for pair in pairs]


def where(*masks):
    return [np.flatnonzero(mask).tolist() for mask in masks]


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        DATES.astype("M8[ns]"),
        DATES.astype(str),
        DATES.tolist(),
        pl.Series(DATES),
        pd.Series(DATES).dt.tz_localize("Asia/Tokyo"),
        pd.Series(DATES).dt.to_period("D"),
    ],
    ids=["days", "nanoseconds", "text", "objects", "polars", "zoned", "periods"],
)
def test_forecasts_split_by_the_calendar(times):
    sizes = {"test_size": "3 weeks", "gap": timedelta(5), "max_train_size": pd.Timedelta(days=90)}
    expected = []
    for block in sorted(set((DAYS.max() - DAYS) // 21))[:7][::-1]:
        test = (DAYS.max() - DAYS) // 21 == block
        past = DAYS[test].min() - DAYS > 5
        expected.append(where(past & (DAYS[past].max() - DAYS < 90), test))
    assert rows(make_folds(120, "timeseries", n_splits=7, times=times, **sizes)) == expected


@pytest.mark.parametrize("month", ["1 month", "1mo", np.timedelta64(1, "M")])
def test_months_are_those_of_the_calendar(month):
    months = pd.DatetimeIndex(DATES).month
    folds = make_folds(120, "timeseries", n_splits=2, test_size=month, gap=month, times=DATES)
    starts = [pd.Timestamp(DATES[months == m].min()) for m in (11, 12)]
    ends = [start - pd.DateOffset(months=1) for start in starts]
    assert rows(folds) == [where(end > DATES, months == end.month + 1) for end in ends]
    assert pickle.loads(pickle.dumps(folds)).describe().endswith("with a gap of 1 month")


@pytest.mark.parametrize(("size", "n_months"), [("1 month", 1), ("1 year", 12), ("12mo", 12)])
def test_gaps_and_windows_of_months_reach_from_any_day(size, n_months):
    times, reach = (
        pd.date_range("2019-01-01 06:00", "2023-02-10", freq="D"),
        pd.DateOffset(months=n_months),
    )
    sizes = {"n_splits": 24, "test_size": "29d", "gap": size, "max_train_size": size}
    for train, test in make_folds(len(times), "timeseries", times=times, **sizes):
        past = times[times < times[test[0]] - reach]
        assert times[train].tolist() == past[past > past[-1] - reach].tolist()


def test_the_month_start_of_pandas_is_not_taken_for_a_millisecond():
    with pytest.raises(ValueError, match="is not a duration"):
        make_folds(120, "timeseries", gap="1MS", times=DATES)


@pytest.mark.parametrize("method", ["timeseries", "blocked"])
def test_folds_made_from_tied_times_need_them_for_a_nested_choice(method):
    model, tied = fastcv.Ridge([1.0, 9.0]), np.arange(120) // 4
    with pytest.raises(ValueError, match="Pass times"):
        cross_validate(X, y, model, cv=make_folds(120, method, gap=2, times=tied))
    rising = make_folds(120, method, gap=2, times=np.arange(120) * 3)
    by_rows = cross_validate(X, y, model, method=method, gap=2)
    assert cross_validate(X, y, model, cv=rising).score == by_rows.score


@pytest.mark.parametrize("gap", ["72h", "3 Days", np.timedelta64(3 * 86400 * 10**9, "ns")])
def test_on_a_regular_series_a_duration_is_a_count(gap):
    times = np.datetime64("2024-02-20") + np.arange(40)
    for method in ("timeseries", "blocked"):
        assert make_folds(40, method, gap=gap, times=times) == make_folds(40, method, gap=3)


@pytest.mark.parametrize("gap", [0, 4, "10 days"])
def test_blocks_train_on_both_sides_beyond_the_gap(gap):
    line = DAYS if gap == "10 days" else np.unique(DAYS, return_inverse=True)[1]
    reach = 10 if gap == "10 days" else gap
    expected = [
        where((line < block[0] - reach) | (line > block[-1] + reach), np.isin(line, block))
        for block in np.array_split(np.unique(line), 4)
    ]
    result = cross_validate(X, y, method="blocked", n_splits=4, gap=gap, times=DATES)
    assert rows(result.folds) == expected
    assert_allclose(result.fold_scores, reference.fold_scores(X, y, expected), rtol=1e-10)
    assert "blocked 4-fold" in repr(result)
    assert "random_state" not in repr(result)


def test_the_splitter_works_here_and_in_scikit_learn():
    splitter = BlockedKFold(4, gap=3)
    ours = cross_validate(X, y, fastcv.Ridge(1.0), cv=splitter)
    assert ours.folds == make_folds(120, "blocked", n_splits=4, gap=3)
    theirs = cross_val_score(Ridge(), X, y, cv=splitter, scoring="neg_mean_squared_error")
    assert_allclose(ours.fold_scores, -theirs, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "line", "reach"),
    [
        ({"cv": BlockedKFold(3, gap=4)}, np.arange(120), 4),
        ({"gap": 4, "times": DATES}, np.unique(DAYS, return_inverse=True)[1], 4),
        ({"gap": "9 days", "times": DATES}, DAYS, 9),
    ],
)
def test_a_nested_choice_inherits_the_gap(options, line, reach):
    if "cv" not in options:
        options = {"method": "blocked", "n_splits": 3, **options}
    alphas = np.logspace(-2, 2, 40)
    result = cross_validate(X, y, fastcv.Ridge(alphas), inner=3, **options)
    for (train, _), model in zip(result.folds, result.fold_models, strict=True):
        own = line[train]
        inner = [
            (
                train[(own < block[0] - reach) | (own > block[-1] + reach)],
                train[np.isin(own, block)],
            )
            for block in np.array_split(np.unique(own), 3)
        ]
        errors = [reference.fold_scores(X, y, inner, alpha=alpha).mean() for alpha in alphas]
        assert model.alpha == alphas[np.argmin(errors)]
    assert result.selection.folds.describe().startswith("blocked 3-fold with a gap of")


def test_blocked_folds_of_a_classifier_are_not_stratified():
    result = cross_validate(X, y > np.median(y), fastcv.LDA([0, 0.5]), method="blocked")
    assert result.folds == make_folds(120, "blocked")
    assert not result.selection.folds.stratified


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gap": "3 days", "times": None}, "needs dates as times"),
        ({"gap": "3 days", "times": DAYS}, "needs dates as times"),
        ({"gap": "3m"}, "gap='3m' is not a duration"),
        ({"gap": timedelta(-1)}, "is not a duration"),
        ({"gap": np.timedelta64("NaT", "s")}, "is not a duration"),
        ({"gap": date(2024, 1, 1)}, "must be an integer"),
        ({"test_size": "0 days"}, "is no time at all"),
        ({"test_size": "1 year"}, "needs more times than the .* from 2023-01"),
        ({"gap": "999999999999 days"}, "needs more times"),
        ({"method": "blocked", "gap": "1 year"}, "nothing to train on"),
        ({"method": "blocked", "times": [datetime(2024, 1, 1)] * 120}, "10 distinct times"),
        ({"method": "blocked", "groups": DAYS}, "pass the periods as times"),
        ({"method": "blocked", "times": None, "intervals": True}, "time order"),
        ({"method": "blocked", "times": None, "inner": "loo"}, "each test row's neighbours"),
        ({"method": "holdout", "times": None, "test_size": np.timedelta64(9, "ns")}, "a count"),
        ({"method": "kfold", "cv": BlockedKFold()}, "among its test rows'"),
        (
            {"method": "kfold", "times": None, "cv": make_folds(120, "blocked", times=DAYS)},
            "Pass t",
        ),
    ],
)
def test_refusals(options, message):
    options = {"method": "timeseries", "times": DATES, **options}
    with pytest.raises(fastcv.errors.InputError, match=message):
        cross_validate(X, y, fastcv.Ridge([1, 2]), **options)
