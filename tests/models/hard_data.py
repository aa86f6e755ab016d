"""Inputs on which cross-products lose their digits, as ``(X, y, weights)``."""

import numpy as np

_random = np.random.default_rng(0)
X = _random.normal(size=(60, 5))
SLOPES = [1, -2, 0.5, 3, -1]
NOISE = _random.normal(size=60)
y = X @ SLOPES + NOISE
_u, _i = _random.uniform(size=60), np.arange(60)


def _beside(*columns):
    return np.column_stack([X, *columns]), y, None


HARD = {
    "ordinary": (X, y, None),
    "correlated": (0.01 * X + X[:, :1], y, None),
    "timestamp": _beside(1e9 + 100 * _u),
    "wide timestamp": _beside(1e9 + 3e7 * _u),
    "offset target": (X, y + 1e9, None),
    "mixed units": (X * np.logspace(-8, 8, 5), y, None),
    "raw powers": ((10 * _u[:, None]) ** np.arange(1, 9), y, None),
    "repeated column": _beside(X[:, 3]),
    "repeated large column": _beside(1e8 * _u, 1e8 * _u),
    "constant column": _beside(np.full(60, 0.1)),
    "all dummies": _beside(_i[:, None] % 3 == np.arange(3)),
    "level with one row": _beside(_i == 7),
    "nearly dependent": _beside(X[:, 0] + 1e-8 * (NOISE + _u)),
    "huge row": (X * np.where(_i == 7, 1e8, 1)[:, None], y, None),
    "float32": ((X + 1e4).astype("float32"), y, None),
    "zero weights": (X, y, _u * (_i % 4 > 0)),
    "huge weights": (X, y, 1e200 * _u),
    "tiny weights": (X, y, 1e-200 * _u),
    "wide": (_random.normal(size=(12, 14)) + 5, y[:12], None),
}


def spectra(n_rows=40, n_columns=120):
    """Wide rows of overlapping smooth peaks, so that neighbouring columns are near copies."""
    random = np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0, 8, n_columns) - np.arange(9)[:, None]) ** 2))
    amounts = random.uniform(size=(n_rows, 9))
    rows = amounts @ peaks + 1e-3 * random.normal(size=(n_rows, n_columns))
    return rows, 80 + amounts @ random.normal(size=9) + 0.05 * random.normal(size=n_rows)
