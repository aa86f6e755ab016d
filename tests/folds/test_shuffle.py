"""Shuffles are uniform, and depend on the seed alone."""

import collections
import hashlib
import itertools
import math
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from fastcv.folds import make_folds
from fastcv.folds.shuffle import DrawnCells
from fastcv.runtime.threads import with_threads

LEAST_P_VALUE = 1e-3


def assert_uniform(arrangements, n_possible):
    counts = collections.Counter(tuple(labels.tolist()) for labels in arrangements)
    assert len(counts) == n_possible
    assert stats.chisquare(list(counts.values())).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize(
    ("options", "n_possible"),
    [
        ({"n_splits": 3}, 90),
        ({"method": "holdout", "test_size": 2}, 15),
        ({"n_splits": 3, "stratify": [0, 1, 0, 1, 1, 0]}, 36),
        ({"method": "holdout", "test_size": 2, "stratify": [0, 1, 0, 1, 1, 0]}, 9),
        ({"n_splits": 3, "groups": range(6)}, 90),
    ],
)
def test_every_arrangement_is_equally_likely(options, n_possible):
    seeds = range(30 * n_possible)
    assert_uniform((make_folds(6, random_state=s, **options).labels[0] for s in seeds), n_possible)
    assert_uniform(make_folds(6, n_repeats=len(seeds), **options).labels, n_possible)


@pytest.mark.parametrize("sizes", [[1, 5], [1, 3, 2], [2, 1, 1, 1], [2, 2] + [0] * 31])
def test_drawing_then_moving_is_uniform(sizes):
    n_possible = math.factorial(sum(sizes)) // math.prod(map(math.factorial, sizes))
    seeds = range(50 * n_possible)
    assert_uniform((DrawnCells(np.array(sizes), seed)[:] for seed in seeds), n_possible)


@pytest.mark.parametrize("n_splits", [2, 10, 40])
def test_many_rows_show_no_pattern(n_splits):
    labels = make_folds(400_000, n_splits=n_splits, n_repeats=2).labels.astype(int)
    first = labels[0]
    pairs = [(first[:-lag], first[lag:]) for lag in (1, 4, 4096)]
    pairs += [(first, labels[1]), (first, np.arange(400_000) // 8000)]
    for one, other in pairs:
        table = stats.contingency.crosstab(one, other).count
        assert stats.chi2_contingency(table).pvalue > LEAST_P_VALUE / len(pairs)


@pytest.mark.parametrize("class_size", [50, 40_000])
def test_equal_classes_are_shuffled_independently(class_size):
    y = np.repeat([0, 1], class_size)
    first, second = make_folds(len(y), stratify=y).labels.reshape(2, -1)
    assert stats.binomtest(int((first == second).sum()), class_size, 0.1).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize("options", [{}, {"n_splits": 100}, {"method": "holdout"}])
def test_any_block_of_labels_can_be_made_alone(options):
    cells = make_folds(100_003, **options).rounds[0].cells
    bounds = [0, 1, 1, 6, 4099, 8195, 50_001, 100_003]
    copy = pickle.loads(pickle.dumps(cells))
    blocks = [copy[start:stop] for start, stop in itertools.pairwise(bounds)]
    np.testing.assert_array_equal(np.concatenate(blocks), cells[:])


@pytest.mark.parametrize("method", ["kfold", "holdout"])
def test_many_rows_need_little_memory(method):
    make_folds(100_000, method)
    tracemalloc.start()
    folds = make_folds(100_000_000, method)
    n_tested = folds.test_sizes.sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_tested == (100_000_000 if method == "kfold" else 25_000_000)
    assert peak < 5_000_000


def test_threads_do_not_change_folds():
    def labels():
        return make_folds(5_000_001).labels

    np.testing.assert_array_equal(with_threads(1, labels), with_threads(3, labels))


def test_a_drawn_seed_is_recorded_and_numpy_is_left_alone():
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    folds = make_folds(50, random_state=None)
    assert folds == make_folds(50, random_state=folds.random_state)
    assert folds != make_folds(50, random_state=None)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_small_folds_never_change():
    assert make_folds(12, n_splits=3).labels.tolist() == [[1, 2, 1, 0, 2, 0, 2, 1, 2, 1, 0, 0]]


ROWS = np.arange(200_000)
PINNED = {
    "few rows": (1000, {"n_repeats": 2}, "434dba9098f1"),
    "many rows": (200_000, {"random_state": 7}, "ff9aaf6130f3"),
    "many folds": (200_000, {"n_splits": 100}, "97412eb61935"),
    "huge seed": (1000, {"random_state": 2**80}, "0806e9484199"),
    "small hold-out": (1000, {"method": "holdout"}, "c23f44710c33"),
    "large hold-out": (200_000, {"method": "holdout"}, "abbb5bd6ff7e"),
    "classes": (200_000, {"stratify": ROWS**2 % 11}, "8efc874422bb"),
    "ranks": (1000, {"stratify": ROWS[:1000] ** 2 % 997}, "12b537b98386"),
    "stratified hold-out": (
        200_000,
        {"method": "holdout", "stratify": ROWS**2 % 11},
        "fd1f7bfe386c",
    ),
    "groups": (1000, {"groups": ROWS[:1000] ** 3 % 91}, "4494bf734bf4"),
    "both": (1000, {"groups": ROWS[:1000] ** 3 % 91, "stratify": ROWS[:1000] % 3}, "4494bf734bf4"),
    "hold-out of both": (
        1000,
        {"method": "holdout", "groups": ROWS[:1000] ** 3 % 91, "stratify": ROWS[:1000] % 3},
        "4a1f2d2f4e1a",
    ),
}


@pytest.mark.parametrize("case", PINNED)
def test_a_seeds_folds_never_change(case):
    n_rows, options, digest = PINNED[case]
    labels = make_folds(n_rows, **options).labels
    assert hashlib.sha256(labels.tobytes()).hexdigest()[:12] == digest
