"""Each training set's order statistics, against sorting that set."""

from fractions import Fraction
from itertools import accumulate

import dask.array as da
import numpy as np
import pytest

import fastcv
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.load import load
from fastcv.design import order_statistics
from fastcv.design.order_statistics import training_medians, training_values
from fastcv.folds import PairRound

SHARES = np.array([-0.1, 0, 0.25, 0.5, 0.9, 1])


def hard_columns(n_rows):
    random = np.random.default_rng(n_rows)
    normal, uniform = random.normal(size=n_rows), random.uniform(size=n_rows)
    X = np.column_stack(
        [
            normal,
            np.arange(n_rows) + 1e9,
            random.integers(2, size=n_rows),
            np.where(uniform < 0.3, 0.5, normal),
            10.0 ** random.uniform(-30, 30, n_rows),
            1 + random.integers(4, size=n_rows) * 2.0**-52,
            np.where(np.arange(n_rows) == 7, 3.0, np.nan),
            np.full(n_rows, np.nan),
        ]
    )
    X[:, :6][random.uniform(size=(n_rows, 6)) < 0.1] = np.nan
    return X


def source_of(X, weights=None, kind="array"):
    rows = {"array": X, "dask": da.from_array(X, (700, -1))}.get(kind)
    if rows is None:
        rows = fastcv.Stream(lambda: [X[:300], X[300:].astype(np.longdouble)])
    required = DataRequirements([None], "numbers", imputes=True)
    return load(rows, Roles(np.zeros(len(X)), weights), required).source


def round_of(name, n_rows):
    if name == "pair":
        return PairRound(np.random.default_rng(0).integers(n_rows, size=n_rows), np.arange(5))
    options = {
        "kfold": {"n_splits": 4},
        "holdout": {"method": "holdout"},
        "sliding": {"method": "timeseries", "gap": 3, "max_train_size": n_rows // 8},
        "blocked": {"method": "blocked", "gap": 2, "n_splits": 3},
        "loo": {"method": "loo"},
    }
    return None if name == "none" else fastcv.make_folds(n_rows, **options[name]).rounds[0]


def sets_of(splits, n_rows):
    return [train for train, _ in (splits.pairs() if splits else ())] + [np.arange(n_rows)]


def check_values(X, splits, source, weights=None):
    columns, told = np.roll(np.arange(X.shape[1]), 3), []

    def places(observed, missing):
        told.extend([observed, missing])
        return np.floor(observed[..., None] * SHARES)

    found = training_values(source, splits, columns, places)
    for number, rows in enumerate(sets_of(splits, len(X))):
        own = X[rows if weights is None else rows.repeat(weights[rows])][:, columns]
        counts = (~np.isnan(own)).sum(axis=0)
        np.testing.assert_array_equal(
            [told[0][number], told[1][number]], [counts, len(own) - counts]
        )
        for at, count in enumerate(counts):
            padded = [-np.inf, *np.sort(own[:, at])[:count], np.inf]
            expected = [padded[1 + max(-1, int(k))] for k in np.floor(count * SHARES)]
            assert found[number, at].tolist() == expected


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "n_rows"),
    [
        ("loo", 70),
        *(
            (name, n)
            for name in ("none", "kfold", "holdout", "sliding", "blocked", "pair")
            for n in (50, 2000)
        ),
    ],
)
def test_values_are_those_of_each_sorted_set(name, n_rows, is_weighted):
    X = hard_columns(n_rows)
    weights = np.random.default_rng(1).integers(4, size=n_rows) if is_weighted else None
    check_values(X, round_of(name, n_rows), source_of(X, weights), weights)


@pytest.mark.parametrize("kind", ["stream", "dask"])
@pytest.mark.parametrize(("name", "n_rows"), [("kfold", 1500), ("pair", 1500), ("loo", 40)])
def test_chunks_are_narrowed_until_few_rows_are_left(kind, name, n_rows, monkeypatch):
    monkeypatch.setattr(order_statistics, "_MOST_HELD", 300)
    X = hard_columns(n_rows)[:, :4]
    check_values(X, round_of(name, n_rows), source_of(X, kind=kind))


def test_infinite_values_do_not_stop_the_narrowing():
    X = np.random.default_rng(0).choice([-np.inf, -1e308, 0, 5e-324, 1e308, np.inf], (900, 1))
    check_values(X, round_of("kfold", 900), source_of(X))


def exact_median(values, weights):
    pairs = sorted((v, Fraction(w)) for v, w in zip(values, weights, strict=True) if w and v == v)
    if not pairs:
        return np.nan
    totals = list(accumulate(weight for _, weight in pairs))
    at = next(at for at, total in enumerate(totals) if 2 * total >= totals[-1])
    return (pairs[at][0] + pairs[at + (2 * totals[at] == totals[-1])][0]) / 2


@pytest.mark.parametrize("weighting", ["equal", "fractions", "two huge"])
@pytest.mark.parametrize(("name", "n_rows"), [("kfold", 400), ("sliding", 900), ("loo", 30)])
def test_medians_with_any_weights(name, n_rows, weighting):
    X, splits = hard_columns(n_rows)[:, [0, 3, 6]], round_of(name, n_rows)
    weights = np.full(n_rows, 0.1)
    if weighting != "equal":
        weights = np.random.default_rng(2).uniform(size=n_rows)
    if weighting == "two huge":
        weights[[0, -1]] = 1e40, 1e80
    expected = [
        [exact_median(column[rows], weights[rows]) for column in X.T]
        for rows in sets_of(splits, n_rows)
    ]
    found = training_medians(source_of(X, weights), splits, np.arange(3))
    np.testing.assert_array_equal(found, expected)
