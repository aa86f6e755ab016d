"""Folds are disjoint, complete, balanced and reproducible."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastcv.folds import StratifiedShuffleSplit, make_folds

pytestmark = pytest.mark.filterwarnings("ignore:Some classes have fewer")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds = st.integers(0, 2**64)
row_counts = st.integers(2, 200) | st.integers(32_000, 70_000)


def draw_labels(data, n_rows, most):
    generator = np.random.default_rng(data.draw(seeds))
    shares = generator.dirichlet(np.ones(data.draw(st.integers(1, most))))
    return generator.choice(len(shares), n_rows, p=shares)


def assert_complements(folds):
    for split, (train, test) in enumerate(folds):
        assert (len(train), len(test)) == (folds.train_sizes[split], folds.test_sizes[split])
        assert min(len(train), len(test)) > 0
        np.testing.assert_array_equal(np.sort(np.r_[train, test]), np.arange(folds.n_rows))


def assert_partition(folds):
    assert_complements(folds)
    for fold, (_, test) in enumerate(folds):
        np.testing.assert_array_equal(test, np.flatnonzero(folds.labels[0] == fold))
    assert folds.test_sizes.sum() == folds.n_rows


@seeded
@given(row_counts, st.integers(2, 40), seeds)
def test_kfold(n_rows, n_splits, seed):
    options = {"n_splits": min(n_splits, n_rows), "random_state": seed}
    folds = make_folds(n_rows, **options)
    assert_partition(folds)
    assert np.ptp(folds.test_sizes) <= 1
    assert folds == make_folds(n_rows, "nested", **options)
    repeated = make_folds(n_rows, "repeated", n_repeats=2, **options)
    np.testing.assert_array_equal(repeated.labels[:1], folds.labels)


@seeded
@given(row_counts, seeds, st.data())
def test_holdout(n_rows, seed, data):
    n_test = data.draw(st.integers(1, n_rows - 1) | st.just(n_rows - 1))
    folds = make_folds(n_rows, "holdout", test_size=n_test, n_repeats=2, random_state=seed)
    assert_complements(folds)
    assert folds.test_sizes.tolist() == [n_test] * 2


@seeded
@given(row_counts, st.integers(2, 12), seeds, st.data())
def test_stratified_kfold(n_rows, n_splits, seed, data):
    y, n_splits = draw_labels(data, n_rows, 8), min(n_splits, n_rows)
    folds = make_folds(n_rows, n_splits=n_splits, stratify=y, random_state=seed)
    assert_partition(folds)
    assert np.ptp(folds.test_sizes) <= 1
    for label in set(y):
        assert np.ptp(np.bincount(folds.labels[0, y == label], minlength=n_splits)) <= 1
    assert folds == make_folds(n_rows, n_splits=n_splits, stratify=y.astype(str), random_state=seed)


@seeded
@given(row_counts, seeds, st.data())
def test_stratified_holdout(n_rows, seed, data):
    y = np.unique(draw_labels(data, n_rows, 30), return_inverse=True)[1]
    n_test = data.draw(st.integers(1, n_rows - 1))
    n_train = data.draw(st.just(n_rows - n_test) | st.integers(1, n_rows - n_test))
    splitter = StratifiedShuffleSplit(1, test_size=n_test, train_size=n_train, random_state=seed)
    [(train, test)] = splitter.split(y, y)
    assert (len(train), len(test), len({*train, *test})) == (n_train, n_test, n_train + n_test)
    counts = np.bincount(y)
    if min(n_train, n_test) >= len(counts):
        assert set(y[train]) == set(y)
        assert set(y[test]) == set(np.flatnonzero(counts > 1))
    quotas = counts * n_test / n_rows
    if (quotas >= 1).all() and (quotas <= counts - 1).all():
        assert (abs(np.bincount(y[test]) - quotas) < 1).all()


@seeded
@given(st.integers(21, 300), st.integers(2, 10), seeds)
def test_each_run_of_ranks_is_spread_over_the_folds(n_rows, n_splits, seed):
    y = np.random.default_rng(seed).lognormal(size=n_rows)
    by_rank = make_folds(n_rows, n_splits=n_splits, stratify=y).labels[0, np.argsort(y)]
    for start in range(0, n_rows, n_splits):
        run = by_rank[start : start + n_splits]
        assert len(set(run)) == len(run)
    is_test = make_folds(n_rows, "holdout", stratify=y).labels[0, np.argsort(y)] == 0
    expected = np.arange(1, n_rows + 1) * is_test.mean()
    assert abs(is_test.cumsum() - expected).max() <= 1


@seeded
@given(st.integers(2, 300), st.integers(2, 8), st.booleans(), seeds, st.data())
def test_groups_stay_together(n_rows, n_splits, stratified, seed, data):
    groups = np.r_[-1, draw_labels(data, n_rows - 1, 40)]
    y = draw_labels(data, n_rows, 4) if stratified else None
    sizes = np.unique(groups, return_counts=True)[1]
    options = {"groups": groups, "stratify": y, "random_state": seed}
    kfold = make_folds(n_rows, n_splits=min(n_splits, len(sizes)), **options)
    holdout = make_folds(n_rows, "holdout", **options)
    loo = make_folds(n_rows, "loo", groups=groups)
    assert_partition(kfold)
    assert_complements(holdout)
    assert loo.test_sizes.tolist() == sizes.tolist()
    for train, test in [*kfold, *holdout, *loo]:
        assert not set(groups[train]) & set(groups[test])
    assert len(set(groups[holdout.labels[0] == 0])) == -(-len(sizes) // 4)
    assert stratified or np.ptp(kfold.test_sizes) <= sizes.max()


@seeded
@given(st.integers(1, 4), st.integers(1, 3), st.integers(0, 3), st.integers(1, 30), seeds)
def test_time_series(n_splits, test_size, gap, window, seed):
    times = np.random.default_rng(seed).permutation(np.r_[0:20, 0:20:3, 5:9]) * 1.5
    distinct = sorted(set(times))
    options = {"test_size": test_size, "gap": gap, "max_train_size": window, "times": times}
    folds = make_folds(len(times), "timeseries", n_splits=n_splits, **options)
    assert len(folds) == n_splits
    for split, (train, test) in enumerate(folds):
        first = 20 - (n_splits - split) * test_size
        tested, trained = distinct[first : first + test_size], distinct[: first - gap][-window:]
        assert test.tolist() == [row for row, time in enumerate(times) if time in tested]
        assert train.tolist() == [row for row, time in enumerate(times) if time in trained]
        assert (folds.train_sizes[split], folds.test_sizes[split]) == (len(train), len(test))


@pytest.mark.parametrize("kind", ["plain", "stratify", "groups"])
def test_rows_that_span_many_blocks(kind):
    labels = np.sort(np.random.default_rng(0).integers(0, 7, 600_001))
    assert_partition(
        make_folds(len(labels), n_splits=3, **{kind: labels} if kind != "plain" else {})
    )
