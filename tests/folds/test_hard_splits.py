"""Requests that splitters are known to get wrong, and those that must be refused."""

import numpy as np
import pandas as pd
import pytest

from fastcv.folds import (
    Encoded,
    GroupKFold,
    StratifiedGroupKFold,
    make_folds,
    train_test_split,
)


@pytest.mark.parametrize("number", [float, np.float64, np.float32])
def test_fractions_are_taken_as_their_digits_read(number):
    assert make_folds(100, "holdout", test_size=number(0.07)).test_sizes.tolist() == [7]
    assert len(train_test_split(range(100), train_size=number(0.29))[0]) == 29


def test_folds_and_classes_are_balanced_at_once():
    y = np.repeat(range(5), 20)
    for labels in make_folds(100, n_splits=7, stratify=y, n_repeats=20).labels:
        table = pd.crosstab(y, labels).to_numpy()
        assert np.ptp(table.sum(axis=0)) == np.ptp(table) == 1


@pytest.mark.parametrize("groups", [None, np.arange(100)])
def test_two_positives_fall_on_both_sides(groups):
    y = np.arange(100) < 2
    folds = make_folds(100, "holdout", test_size=0.2, stratify=y, groups=groups, n_repeats=30)
    assert {(y[train].sum(), y[test].sum(), len(test)) for train, test in folds} == {(1, 1, 20)}


def test_a_rare_class_is_spread_and_named():
    y = np.array(["common"] * 47 + ["rare"] * 3)
    with pytest.warns(UserWarning, match="fewer than 5 rows .class 'rare' has 3") as caught:
        folds = make_folds(50, n_splits=5, stratify=y, n_repeats=20)
    assert [warning.filename for warning in caught] == [__file__]
    assert {len(set(labels[-3:])) for labels in folds.labels} == {3}


def test_many_numbers_are_classes_when_their_type_says_so():
    y = np.tile(np.arange(30), 3)
    expected = make_folds(90, n_splits=2, stratify=[f"{label:02}" for label in y])
    skipping = Encoded((2 * y).astype(np.int32), np.arange(70))
    assert make_folds(90, n_splits=2, stratify=skipping) == expected
    assert make_folds(90, n_splits=2, stratify=pd.Categorical(y)) == expected
    assert make_folds(90, n_splits=2, stratify=y) != expected
    assert len(make_folds(90, "loo", groups=skipping)) == 30


@pytest.mark.parametrize("groups", [[1, "1"], np.array([1, "1"], object)])
def test_a_number_and_its_text_are_two_groups(groups):
    assert len(make_folds(2, "loo", groups=groups)) == 2


@pytest.mark.filterwarnings("ignore:Some classes have fewer")
@pytest.mark.parametrize("seed", [None, *range(5)])
def test_no_stratified_group_fold_is_empty(seed):
    y, groups = [0, 1, 1, 0, 1, 0, 0, 2, 2, 2], np.repeat(range(4), [3, 2, 3, 2])
    splits = StratifiedGroupKFold(4, seed is not None, seed).split(y, y, groups)
    assert sorted(len(test) for _, test in splits) == [2, 2, 3, 3]


@pytest.mark.parametrize(("sizes", "half"), [([50, 50, 1, 1], 51), ([4, 7, 4, 7], 11)])
def test_shuffled_group_folds_are_balanced_in_rows(sizes, half):
    groups = np.repeat(range(4), sizes)
    assert set(make_folds(2 * half, n_splits=2, groups=groups, n_repeats=20).test_sizes) == {half}
    splits = GroupKFold(2, shuffle=True, random_state=0).split(groups, groups=groups)
    assert [len(test) for _, test in splits] == [half, half]


def test_groups_of_distinct_sizes_still_differ_between_repeats():
    groups = np.repeat(range(10), range(1, 11))
    folds = make_folds(55, "repeated", n_splits=5, groups=groups)
    test_sets = [frozenset(test) for _, test in folds]
    assert len({frozenset(test_sets[at : at + 5]) for at in range(0, 50, 5)}) >= 5


def test_stratified_groups_spread_a_rare_class():
    groups = np.repeat(range(60), np.random.default_rng(0).integers(5, 50, 60))
    y = groups % 12 == 0
    folds = make_folds(len(y), "repeated", n_splits=5, stratify=y, groups=groups)
    assert {len(set(groups[test][y[test]])) for _, test in folds} == {1}


YEARS = np.tile([2009, 2010, 2011, 2012], 3)
MONTHS = ["Jan", "Feb", "Mar", "Apr"]


@pytest.mark.parametrize(
    "times",
    [
        YEARS,
        YEARS.astype(str),
        YEARS.astype(str).astype("datetime64[D]"),
        pd.to_datetime(YEARS.astype(str), utc=True),
        pd.Categorical(MONTHS * 3, MONTHS, ordered=True),
    ],
)
def test_a_panel_sorted_by_firm_is_split_by_time(times):
    folds = make_folds(12, "timeseries", n_splits=2, times=times)
    assert [(sorted(set(YEARS[train])), YEARS[test].tolist()) for train, test in folds] == [
        ([2009, 2010], [2011] * 3),
        ([2009, 2010, 2011], [2012] * 3),
    ]
    assert folds.labels.tolist() == [[-1, -1, 0, 1] * 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fold"}, "method='fold' is unknown. Use one of: holdout, kfold"),
        ({"n_splits": 1}, "n_splits=1 must be an integer of at least 2"),
        ({"n_splits": 2.5}, "n_splits=2.5 must be an integer"),
        ({"n_splits": 13}, "needs at least 13 rows, but the data has 12"),
        ({"groups": YEARS}, "needs at least 10 groups, but groups has 4. Use n_splits=4"),
        ({"groups": [1, 2]}, "groups has 2 values, but there are 12 rows"),
        ({"stratify": True}, "stratify is True, but must be a sequence"),
        ({"n_repeats": 0}, "n_repeats=0 must be"),
        ({"random_state": -1}, "random_state=-1 must be"),
        ({"test_size": 0.2}, 'cannot use test_size. .*"holdout", "timeseries"'),
        ({"times": YEARS}, "cannot use times"),
        ({"method": "stratified"}, "needs stratify"),
        ({"method": "loo", "n_repeats": 2}, "cannot use n_repeats"),
        ({"method": "loo", "groups": [1] * 12}, "at least 2 groups"),
        ({"method": "holdout", "n_splits": 2}, "cannot use n_splits"),
        ({"method": "holdout", "test_size": 1.0}, "test_size=1.0 must be a count"),
        ({"method": "holdout", "test_size": 0.99}, "12 test and 0 training rows"),
        ({"method": "timeseries", "gap": -1}, "gap=-1 must be an integer of at least 0"),
        ({"method": "timeseries", "gap": 2}, "needs at least 13 rows, but there are 12"),
        ({"method": "timeseries", "groups": YEARS}, "pass the periods as times"),
        ({"method": "timeseries", "times": MONTHS * 3}, "not an ISO date"),
        ({"method": "timeseries", "times": [1, "a"] * 6}, "cannot be put in order"),
    ],
)
def test_errors_say_what_is_wrong(options, message):
    with pytest.raises(ValueError, match=message):
        make_folds(12, **options)
