"""Given splits come back unchanged, in the cheapest rounds."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection as sk

from fastcv.folds import (
    CellRound,
    GroupKFold,
    KFold,
    PairRound,
    RowRound,
    encode_labels,
    given_folds,
    make_folds,
    takes_groups,
)

ROWS = np.arange(60)
Y, GROUPS = ROWS % 2, ROWS % 7


def listed(splits):
    return [(list(train), list(test)) for train, test in splits]


def as_an_engine_reads(folds):
    for part in folds.rounds:
        if not isinstance(part, CellRound):
            yield from part.pairs()
            continue
        cells = part.cells[0 : folds.n_rows]
        assert -1 <= cells.min() <= cells.max() < part.n_cells
        for split, (r0, r1, r2, r3, r4, r5) in enumerate(part.ranges):
            assert np.flatnonzero(part.split_of_cell == split).tolist() == list(range(r0, r1))
            train = np.isin(cells, [*range(r2, r3), *range(r4, r5)])
            test = np.isin(cells, range(r0, r1))
            assert not part.is_partition or ((train ^ test).all() and r1 == r0 + 1)
            yield np.flatnonzero(train), np.flatnonzero(test)


def assert_holds(folds, splits):
    assert listed(folds) == listed(splits)
    assert folds.train_sizes.tolist() == [len(train) for train, _ in splits]
    assert folds.test_sizes.tolist() == [len(test) for _, test in splits]
    in_order = [[sorted(side) for side in pair] for pair in splits]
    assert [[sorted(side) for side in pair] for pair in as_an_engine_reads(folds)] == in_order
    assert pickle.loads(pickle.dumps(folds)) == folds


@pytest.mark.parametrize(
    ("cv", "splits_per_round", "is_partition"),
    [
        (sk.KFold(4), [4], True),
        (sk.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0), [3, 3], True),
        (sk.ShuffleSplit(3, test_size=1, random_state=0), [1, 1, 1], True),
        (sk.ShuffleSplit(2, test_size=9, train_size=9, random_state=0), [1, 1], False),
        (sk.GroupKFold(3), [3], True),
        (sk.LeaveOneGroupOut(), [7], True),
        (sk.PredefinedSplit(ROWS % 3 - 1), [2], True),
        (sk.TimeSeriesSplit(20), [20], False),
        (sk.TimeSeriesSplit(4, gap=2, max_train_size=5), [4], False),
    ],
)
def test_foreign_splitters(cv, splits_per_round, is_partition):
    groups = GROUPS if takes_groups(cv) else None
    splits = list(cv.split(ROWS, Y, groups))
    folds = given_folds(
        cv, 60, None, Y, None if groups is None else encode_labels(groups, "groups")
    )
    assert_holds(folds, splits)
    assert [part.n_splits for part in folds.rounds] == splits_per_round
    assert {part.is_partition for part in folds.rounds} == {is_partition}
    assert folds.n_repeats == len(splits_per_round)
    assert folds.ordered == isinstance(cv, sk.TimeSeriesSplit)
    assert folds.grouped == (groups is not None)


def test_runs_of_rows_share_one_round():
    forecasts = list(sk.TimeSeriesSplit(20).split(ROWS))
    purged = [(ROWS[abs(ROWS - at - 4.5) > 7], ROWS[at : at + 10]) for at in range(0, 60, 10)]
    for splits in (forecasts, purged):
        folds = given_folds(iter(splits), 60)
        assert_holds(folds, splits)
        assert (len(folds.rounds), folds.ordered) == (1, splits is forecasts)


def test_repeated_rows_and_overlaps_stay_index_arrays():
    splits = [([2, 0, 0], [1]), ([0, 1], [1, 2])]
    folds = given_folds(splits, 3)
    assert_holds(folds, splits)
    assert [type(part) for part in folds.rounds] == [PairRound, PairRound]


@st.composite
def any_split(draw):
    rows = st.lists(st.integers(0, 5), min_size=1, max_size=4)
    runs = st.builds(
        lambda at, size: list(range(6))[at : at + size], st.integers(0, 5), st.integers(1, 3)
    )
    test = draw(rows | runs)
    return draw(st.just([row for row in range(6) if row not in test]) | runs | rows), test


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(any_split(), min_size=1, max_size=6))
def test_any_mixture_of_splits(splits):
    assert_holds(given_folds(splits, 6), splits)


def test_leaving_one_out_is_recognised():
    for folds in (given_folds(sk.LeaveOneOut(), 10**9), given_folds(sk.KFold(60), 60)):
        assert folds.leave_one_out
        assert isinstance(folds.rounds[0], RowRound)
        assert folds.train_sizes[-1] == folds.n_rows - 1


def test_a_subclass_splits_in_its_own_way():
    for parent in (sk.LeaveOneOut, KFold):
        cv = type("LeaveOneOut", (parent,), {"split": lambda *_: [([0], [1])]})()
        assert listed(given_folds(cv, 60, groups=GROUPS)) == [([0], [1])]


@pytest.mark.parametrize("cv", [make_folds(60), KFold(), sk.KFold(), [([0], [1])]])
def test_groups_are_never_silently_ignored(cv):
    with pytest.raises(ValueError, match="would ignore it"):
        given_folds(cv, 60, groups=GROUPS)
    assert given_folds(cv, 60, groups=GROUPS, groups_used_elsewhere=True) == given_folds(cv, 60)


def test_our_splitters_keep_their_design():
    folds = given_folds(GroupKFold(3, shuffle=True), 60, groups=GROUPS)
    assert folds.describe() == "grouped 3-fold"
    assert folds == make_folds(60, n_splits=3, groups=GROUPS, random_state=folds.random_state)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (ROWS % 3, "Folds.from_labels"),
        (["ab", "cd"] * 30, "Folds.from_labels"),
        (([0, 1], [2, 3]), r"for one split \[\(train, test\)\]"),
        ([], "no splits"),
        ([([0], [])], "test set of split 0 in cv is empty"),
        ([([0], [1]), ([60], [1])], "training set of split 1 in cv holds row 60"),
        ([([0], [-1])], "holds row -1"),
        ([([0.5], [1])], "Use integer row numbers"),
        (make_folds(50), "cv splits 50 rows, but the data has 60"),
        ("loo", "use method='loo'"),
        (sk.KFold, "Pass an instance"),
        (2.5, "must be a Folds"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises((ValueError, TypeError), match=message):
        given_folds(cv, 60)
