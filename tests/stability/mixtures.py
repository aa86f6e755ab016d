"""Seeded mixtures of extreme rows, weights and awkward columns, judged against exact refits.

``python -m tests.stability.mixtures 1000`` counts the verdicts on that many seeds.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

import fastcv
from tests.accuracy.exact import ExactRefits

SHAPES = {"tall": (48, 6), "nearly square": (15, 10), "wide": (12, 16)}
SPLITS = {
    "shuffled": {"n_splits": 4},
    "contiguous": None,
    "loo": {"method": "loo"},
    "timeseries": {"method": "timeseries", "n_splits": 3},
}


@dataclass
class Mixture:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    alpha: float
    fit_intercept: bool
    splits: str
    is_stream: bool
    recipe: list

    def folds(self):
        n_rows, options = len(self.y), SPLITS[self.splits]
        if options is None:
            return fastcv.Folds.from_labels(np.arange(n_rows) * 4 // n_rows)
        return fastcv.make_folds(n_rows, **options)

    def exact_scores(self):
        exact = ExactRefits(self.X, self.y, self.weights, self.fit_intercept)
        return np.array([exact.mse(test, [self.alpha], train)[0] for train, test in self.folds()])

    def scores(self):
        X, y, model = self.X, self.y, fastcv.Ridge(self.alpha, fit_intercept=self.fit_intercept)
        given = (fastcv.Stream(lambda: [(X[:7], y[:7]), (X[7:], y[7:])]), None)
        given = given if self.is_stream else (X, y)
        options = {"cv": self.folds(), "sample_weight": self.weights}
        return fastcv.cross_validate(*given, model, **options).fold_scores

    def error(self, scores, exact):
        """The worst fold's. One row's score may be tiny by chance, so it counts as the median."""
        sizes = np.maximum(exact, np.median(exact)) if self.splits == "loo" else exact
        return np.max(np.abs(scores - exact) / sizes)

    def verdict(self):
        try:
            scores = self.scores()
        except ValueError as error:
            if not re.search(r"[Rr]ow \d+ .*lost in", str(error)):
                raise
            return "refused"
        return "right" if self.error(scores, self.exact_scores()) <= 1e-6 else "wrong"


def _columns(random, n_rows):
    """One or a few columns, of a kind that tables have."""
    normal, years = random.normal(size=n_rows), random.integers(1990, 2024, n_rows)
    kinds = {
        "normal": [normal],
        "units": [normal * 10.0 ** random.integers(-8, 9)],
        "heavy tail": [np.exp(12 + 2 * normal)],
        "timestamp": [1.7e9 + normal * 10.0 ** random.integers(2, 8)],
        "years": [years, years**2],
        "levels": list(np.eye(3)[random.integers(0, 3, n_rows)].T),
        "rare level": [np.isin(np.arange(n_rows), random.integers(0, n_rows, 2))],
        "bump": [np.exp(-8 * normal**2)],
    }
    return kinds[random.choice([*kinds, *["normal"] * 6])]


def _weights(random, n_rows, kind):
    return {
        "no weights": None,
        "fading": random.choice([0.2, 0.5, 0.9]) ** np.arange(n_rows)[:: random.choice([-1, 1])],
        "scattered": 10 ** (random.uniform(-1, 1, n_rows) * random.choice([2, 6, 10])),
        "one heavy": np.where(np.arange(n_rows) == 3, 10.0 ** random.integers(6, 31), 1),
    }[kind]


def mixture(seed, extreme=True):
    """Without ``extreme``, the same columns with no extreme rows, and weights that fade gently."""
    random = np.random.default_rng(seed)
    shape = random.choice(list(SHAPES))
    (n_rows, n_columns), columns = SHAPES[shape], []
    while len(columns) < n_columns:
        columns += _columns(random, n_rows)
    X = np.column_stack(columns).astype(float)
    y = (X - X.mean(0)) / (X.std(0) + 1e-300) @ random.normal(size=X.shape[1])
    y += random.normal(size=n_rows)

    size = 10.0 ** random.choice([8, 9, 10, 11, 12, 13, 15, 20, 36])
    rows = random.permutation(n_rows)[: random.choice([1, 1, 2, 3, n_rows // 4, n_rows * 2 // 3])]
    change = random.choice(["scaled rows", "fill values", "one column", "marked", "none"])
    weighting = random.choice(["no weights"] * 3 + ["fading", "scattered", "one heavy"])
    weights = _weights(random, n_rows, weighting)
    if not extreme:
        change, weights = "none", None if weights is None else 0.5 ** np.arange(n_rows)
    if change == "scaled rows":
        X[rows] *= size
    elif change == "fill values":
        X[np.ix_(rows, random.random(X.shape[1]) < 0.5)] = size
    elif change != "none":
        X[rows, 0] = size
    if change == "marked":  # Perhaps with one more row, so that only some training sets see it.
        marked = np.append(rows, random.integers(0, n_rows, random.integers(2)))
        X = np.c_[X, np.isin(np.arange(n_rows), marked)]
    if has_large_y := change != "none" and random.random() < 0.25:
        y[rows] *= random.choice([1e8, size])

    recipe = [shape, change, size, len(rows), weighting, has_large_y]
    settings = (random.choice([0.0, 0.0, 1.0]), bool(random.random() < 0.85))
    splits = random.choice(list(SPLITS))
    is_stream = random.random() < 0.25 and splits != "loo"  # That keeps no score per row.
    return Mixture(X, y, weights, *settings, splits, is_stream, recipe)


if __name__ == "__main__":
    print(Counter(mixture(seed).verdict() for seed in range(int(sys.argv[1]))))
