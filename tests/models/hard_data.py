"""Inputs on which cross-products lose their digits, as ``(X, y, weights)``."""

import numpy as np

from tests.accuracy.kinds import KINDS, ordinary

_cases = {kind: change(ordinary()) for kind, (change, _) in KINDS.items()}
_plain = ordinary()
X, y, _u = _plain.X, _plain.y, _plain.uniform()

# The references here cannot tell a rounded combination of columns from a new column.
HARD = {kind: (each.X, each.y, each.weights) for kind, each in _cases.items() if not each.derived}
HARD |= {
    "nearly parallel columns": (0.01 * X + X[:, :1], y, None),
    "a repeated large column": (np.c_[X, 1e8 * _u, 1e8 * _u], y, None),
    "tiny weights": (X, y, 1e-200 * _u),
    "wide": (_plain.random.normal(size=(12, 14)) + 5, y[:12], None),
}


def tolerance(kind):
    """Rounding y alone moves the 7th digit of a near-perfect fit's error."""
    return 1e-5 if kind == "a near-perfect fit" else 1e-7


def spectra(n_rows=40, n_columns=120):
    """Wide rows of overlapping smooth peaks, so that neighbouring columns are near copies."""
    random = np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0, 8, n_columns) - np.arange(9)[:, None]) ** 2))
    amounts = random.uniform(size=(n_rows, 9))
    rows = amounts @ peaks + 1e-3 * random.normal(size=(n_rows, n_columns))
    return rows, 80 + amounts @ random.normal(size=9) + 0.05 * random.normal(size=n_rows)
