"""Requests that cannot be met get an error that says what, where, and what to do."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import fastcv
from fastcv import OLS, Folds, Ridge, cross_validate, select
from tests import reference

X, y = reference.make_data()
GROUPS = np.arange(60) % 7


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, y[:-1]), {}, "y has 59 rows, but X has 60"),
        ((X.T, y), {}, "y has 60 rows, but X has 5"),
        ((X[:, :, None], y), {}, r"X has shape \(60, 5, 1\)"),
        ((X[:0], y[:0]), {}, "X has 0 rows"),
        (([], []), {}, "X has 0 rows"),
        ((X, np.empty((60, 0))), {}, "y has no columns"),
        (([[1, 2], [3]], [1, 2]), {}, "rows of different lengths"),
        ((np.ma.masked_greater(X, 2), y), {}, "X has masked values, first in row"),
        ((X, np.ma.masked_array(y, GROUPS == 3)), {}, "y has masked values, first in row 3"),
        ((X, y), {"n_splits": 61}, "n_splits=61"),
        ((X, y), {"n_splits": 1}, "n_splits=1"),
        ((X, y), {"groups": GROUPS}, "groups has 7"),
        ((X, y), {"method": "lou"}, "method='lou' is unknown.*loo"),
        ((X, y), {"metric": "neg_mse"}, "metric='neg_mse' is unknown.*'mse'"),
        ((X, y), {"metric": "accuracy"}, "cannot score a model that predicts numbers"),
        ((X, y), {"greater_is_better": True}, "contradicts metric='mse'"),
        ((X, y), {"method": "loo", "n_splits": 5}, "cannot use n_splits"),
        ((X, y), {"method": "loo", "stratify": GROUPS}, "cannot use stratify"),
        ((X, y), {"test_size": 0.2}, "cannot use test_size"),
        ((X, y), {"method": "stratified", "stratify": False}, "needs stratify"),
        ((X, y), {"cv": KFold(), "n_splits": 3}, "cv gives the splits, so n_splits"),
        ((X, y), {"cv": 3, "n_splits": 3}, "cv gives the splits, so n_splits"),
        ((X, y), {"cv": KFold(), "method": "loo"}, "cv gives the splits, so method='loo'"),
        ((X, y), {"cv": KFold(), "stratify": GROUPS}, "cv gives the splits, so stratify"),
        ((X, y), {"cv": KFold(), "times": GROUPS}, "cv gives the splits, so times"),
        ((X, y), {"cv": KFold(), "groups": GROUPS}, "would ignore it"),
        ((X, y), {"cv": Folds.from_labels([0, 1])}, "cv splits 2 rows"),
        ((X, y), {"method": "nested"}, "the model has none"),
        ((X, y), {"rule": "one_se"}, "the model has none"),
        ((X, y), {"inner": "loo"}, "the model has none"),
        ((X, y, Ridge()), {"rule": "1se"}, "rule='1se' is unknown"),
        ((X, y, Ridge()), {"inner": 1}, "inner=1 must be"),
        ((X, y, Ridge()), {"metric": max}, "Pass greater_is_better"),
        ((X, y, []), {}, "model is empty"),
        ((X, y, [OLS(), fastcv.RidgeClassifier(1.0)]), {}, "mixes classifiers"),
        ((X, y, OLS(columns=[5])), {}, "columns has 5, but X has 5 columns"),
        ((X, y, OLS(columns=[1, -4])), {}, "has a column twice"),
        ((X, y, OLS(columns=["a"])), {}, "X has no column names"),
        ((X, y), {"n_jobs": 0}, "n_jobs=0"),
        ((X, y), {"sample_weight": np.ones(3)}, "sample_weight has 3 rows"),
        ((X, y), {"sample_weight": np.ones((60, 1))}, "one number per row"),
        ((X, y), {"sample_weight": changed(np.ones(60), 8, -1)}, "is -1.0 in row 8"),
        ((X, y), {"sample_weight": changed(np.ones(60), 9, np.nan)}, "is nan in row 9"),
        ((X, y), {"sample_weight": np.zeros(60)}, "zero for every row"),
        ((X * 1e-200, y), {}, "Column 0 of X varies by less than"),
    ],
)
def test_bad_values_and_options(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(*arguments, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "y is missing"),
        ((X, "price"), "X is not a data frame"),
        ((X + 1j, y), "X is complex"),
        ((X.astype(str), y), "X must be an array of numbers"),
        ((X, ["a", "b"] * 30), "Use a classifier"),
        ((changed(X.astype(object), (4, 1), "?"), y), r"X has '\?' in row 4"),
        ((X.astype("datetime64[D]"), y), "dates"),
        ((X, y, Ridge), r"Pass an instance: Ridge\(\)"),
        ((Ridge(), X, y), r"Write cross_validate\(X, y, Ridge"),
        ((X, y, "ridge"), "model='ridge' is not a model"),
    ],
)
def test_bad_types(arguments, message):
    with pytest.raises(TypeError, match=message):
        cross_validate(*arguments)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "1", [], [1, -1], [[1]], True])
def test_bad_penalties(alpha):
    with pytest.raises(ValueError, match="alpha"):
        Ridge(alpha)


_BOOTSTRAP = [(np.arange(30) % 20, np.arange(50, 60))]


@pytest.mark.parametrize("n_columns", [5, 100], ids=["tall", "wide"])
@pytest.mark.parametrize("model", [OLS(), Ridge(), Ridge(1.0, standardize=True)], ids=repr)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "loo"},
        {"method": "holdout"},
        {"method": "timeseries", "n_splits": 2},
        {"cv": _BOOTSTRAP},
    ],
    ids=["kfold", "loo", "holdout", "timeseries", "pairs"],
)
def test_values_that_cannot_be_summed_are_located(options, model, n_columns):
    X, y = reference.make_data(60, n_columns)
    for data, message in [
        ((changed(X, (57, 2), np.nan), y), r"X has NaN in row 57, column 2\. Pass drop_"),
        ((changed(X, ([9, 41], 4), -np.inf), y), "X has -inf in row 9, column 4, the first of 2"),
        ((X, changed(y, 41, np.nan)), "y has NaN in row 41"),
        ((changed(X, (3, 0), 1e200), y), r"X has 1e\+200 in row 3, column 0.*Rescale"),
        ((X, changed(y, 3, -1e200)), r"y has -1e\+200 in row 3.*Rescale"),
    ]:
        for verb in (cross_validate, select):
            with pytest.raises(ValueError, match=message):
                verb(*data, model, **options)


@pytest.mark.parametrize("scale", [1e-100, 1e130])
@pytest.mark.parametrize("method", ["kfold", "loo", "holdout"])
def test_extreme_values_within_the_limits(scale, method):
    plain, scaled = (cross_validate(X * by, y * by, method=method) for by in (1, scale))
    assert scaled.score == pytest.approx(plain.score * scale**2, rel=1e-12, abs=0)
    assert scaled.std_error == pytest.approx(plain.std_error * scale**2, rel=1e-9, abs=0)


@pytest.mark.parametrize("n_columns", [5, 100], ids=["tall", "wide"])
def test_splits_with_no_weight(n_columns):
    X, y = reference.make_data(60, n_columns)
    one_row, tested = np.arange(60) == 4, Folds.from_test_mask(np.arange(60) < 10)
    for options in ({}, {"method": "loo"}, {"cv": tested}):
        with pytest.raises(ValueError, match="zero for every training row"):
            cross_validate(X, y, sample_weight=one_row, **options)
    with pytest.raises(ValueError, match="zero for every test row"):
        cross_validate(X, y, sample_weight=np.arange(60) >= 10, cv=tested)


def test_requests_too_large_for_memory_are_refused():
    huge = np.broadcast_to(np.float32(1), (2_000_000, 500_000))
    for X in (huge, huge.T):
        with pytest.raises(MemoryError, match=r"would need about .* GB"):
            cross_validate(X, np.zeros(len(X)))


def test_select_does_not_nest():
    with pytest.raises(ValueError, match="call cross_validate"):
        select(X, y, Ridge(), method="nested")


def test_two_rows_are_enough():
    result = cross_validate([[1.0], [2.0]], [3.0, 5.0], method="loo")
    assert (result.score, result.rank) == (pytest.approx(4.0), 0)


def test_a_drawn_seed_is_recorded():
    first = cross_validate(X, y, random_state=None)
    assert cross_validate(X, y, random_state=first.random_state).score == first.score


def test_an_integer_cv_is_n_splits():
    assert cross_validate(X, y, cv=4).folds == fastcv.make_folds(60, n_splits=4)


def test_fitting_a_model_in_place_says_what_to_write():
    with pytest.raises(TypeError, match=r"cross_validate\(X, y, fastcv.Ridge\(alpha=1\)\)"):
        Ridge(1.0).fit(X, y)


def test_a_time_series_splitter_checks_the_index_too():
    frame = pd.DataFrame(X, index=pd.date_range("2024-01-01", periods=60)[::-1])
    with pytest.raises(ValueError, match="times"):
        cross_validate(frame, y, cv=fastcv.TimeSeriesSplit())
