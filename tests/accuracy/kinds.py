"""Kinds of input that break cross-validation code."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from tests.accuracy.exact import ExactRefits, to_fractions

SLOPES = np.array([1, -2, 0.5, 3, -1])


@dataclass
class Data:
    """``derived`` gives the exact values of columns that are rounded combinations of others."""

    X: np.ndarray
    y: np.ndarray
    odd_row: int
    random: np.random.Generator
    weights: np.ndarray | None = None
    derived: dict = field(default_factory=dict)

    def plus(self, *columns):
        return replace(self, X=np.column_stack([self.X, *columns]))

    def plus_derived(self, combine):
        added = self.plus(combine(self.X.astype(float), float))
        exact = combine(to_fractions(self.X.astype(float)), Fraction)
        return replace(added, derived={**self.derived, self.X.shape[1]: exact})

    def uniform(self):
        return self.random.uniform(size=len(self.y))

    def normal(self):
        return self.random.normal(size=len(self.y))

    def near(self, count):
        """A mask of ``count`` consecutive rows, from the odd one or up to the last."""
        first = min(self.odd_row, len(self.y) - count)
        return np.isin(np.arange(len(self.y)), np.arange(first, first + count))

    def exact(self, fit_intercept=True):
        X = self.X.astype(float).astype(object)
        for column, values in self.derived.items():
            X[:, column] = values
        return ExactRefits(X, self.y, self.weights, fit_intercept)


def ordinary(n_rows=60, odd_row=7, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    return Data(X, X @ SLOPES + random.normal(size=n_rows), odd_row, random)


def _z_scored(column):
    return (column - column.mean()) / column.std()


def _dummies(data):
    return np.eye(4)[data.random.permutation(len(data.y)) % 4].T


def _outlier(data):
    return replace(data, X=data.X * np.where(data.near(1), 1e8, 1)[:, None])


def _correlated(data):
    return replace(data, X=0.05**0.5 * data.X + 0.95**0.5 * data.normal()[:, None])


# name: (change to ordinary data, the digits that every fold's MSE must have)
KINDS = {
    "ordinary": (lambda d: d, 10),
    "correlated columns": (_correlated, 10),
    "timestamps, seconds apart": (lambda d: d.plus(1e9 + 100 * d.uniform()), 10),
    "timestamps over a year": (lambda d: d.plus(1e9 + 3e7 * np.sort(d.uniform())), 10),
    "y + 1e9": (lambda d: replace(d, y=d.y + 1e9), 10),
    "units from 1e-8 to 1e8": (lambda d: replace(d, X=d.X * np.logspace(-8, 8, 5)), 10),
    "two columns times 1e16": (lambda d: replace(d, X=d.X * [1, 1e16, 1, 1e16, 1]), 10),
    "raw powers to degree 10": (
        lambda d: replace(d, X=(10 * d.uniform()[:, None]) ** np.arange(1, 11)),
        7,
    ),
    "a repeated column": (lambda d: d.plus(d.X[:, 1]), 10),
    "a constant column": (lambda d: d.plus(np.full(len(d.y), 0.1)), 10),
    "a full set of dummies": (lambda d: d.plus(*_dummies(d)), 10),
    "a level with one row": (lambda d: d.plus(d.near(1)), 10),
    "a level inside one fold": (lambda d: d.plus(d.near(5)), 10),
    "the same, z-scored": (lambda d: d.plus(_z_scored(d.near(5))), 10),
    "dummies with a rare level": (lambda d: d.plus(d.near(1), ~d.near(1)), 10),
    "one row times 1e8": (_outlier, 7),
    "one value of 1e15": (lambda d: d.plus(np.where(d.near(1), 1e15, d.normal())), 10),
    "one y times 1e8": (lambda d: replace(d, y=d.y * np.where(d.near(1), 1e8, 1)), 7),
    "float32 near 1e4": (lambda d: replace(d, X=(d.X + 1e4).astype("float32")), 10),
    "a quarter of the weights zero": (
        lambda d: replace(d, weights=d.uniform() * (np.arange(len(d.y)) % 4 != 2)),
        10,
    ),
    "weights near 1e200": (lambda d: replace(d, weights=1e200 * (1 + d.uniform())), 10),
    "weights from 1e-8 to 1e8": (lambda d: replace(d, weights=1e8 ** (2 * d.uniform() - 1)), 7),
    "one weight of 1e12": (lambda d: replace(d, weights=np.where(d.near(1), 1e12, 1)), 7),
    "a near-perfect fit": (lambda d: replace(d, y=d.X @ SLOPES + 1e-9 * d.normal()), 4),
    "a very good fit": (lambda d: replace(d, y=d.X @ SLOPES + 1e-3 * d.normal()), 10),
    "a sum of two columns": (lambda d: d.plus_derived(lambda X, _: X[:, 0] + X[:, 1]), 10),
    "Celsius and Fahrenheit": (lambda d: d.plus_derived(lambda X, to: to(1.8) * X[:, 0] + 32), 10),
    # Rounding its values once more moves the 7th digit, in any float64 refit.
    "a nearly dependent column": (lambda d: d.plus(d.X[:, 0] + 1e-9 * d.normal()), 6),
}
