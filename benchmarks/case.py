"""The form of a benchmark case, and the data that cases share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class Case:
    """``build`` returns fastcv's call, and then one for each of ``peers``, which return the same.

    ``target`` is the speed-up wanted over the first peer. Peers in ``slow`` are timed once. In a
    ``cost`` case the peer is a baseline with its own result, and ``target`` is the most times its
    time that is allowed. ``shape`` is rows, columns and passes over them, for the floor.
    Results must agree to ``rtol``. A ``rough`` peer stops short of that, beside one that does not.
    """

    section: str
    name: str
    build: Callable[[], list[Callable[[], object]]] = field(repr=False)
    peers: tuple[str, ...]
    target: float | None = None
    slow: tuple[str, ...] = ()
    shape: tuple[int, int, int] | None = None
    cost: bool = False
    quick: bool = False
    rtol: float = 1e-8
    rough: tuple[str, ...] = ()

    @property
    def id(self):
        return f"{self.section}: {self.name}"


def size(n_rows, n_columns=None):
    """As in "1M × 20"."""
    rows = f"{n_rows:,}"
    for suffix, unit in (("k", 10**3), ("M", 10**6)):
        if n_rows >= max(unit, 10**4):
            rows = f"{n_rows // unit}{suffix}"
    return rows if n_columns is None else f"{rows} × {n_columns:,}"


@lru_cache(maxsize=1)
def regression(n_rows, n_columns, correlation=0.0, n_targets=None):
    """Gaussian columns, each pair with the given correlation, and a linear target with noise."""
    random, extra = np.random.default_rng(0), () if n_targets is None else (n_targets,)
    X = random.standard_normal((n_rows, n_columns))
    if correlation:
        X = (1 - correlation) ** 0.5 * X + correlation**0.5 * random.standard_normal((n_rows, 1))
    y = X @ random.standard_normal((n_columns, *extra)) + random.standard_normal((n_rows, *extra))
    return X, y


def integers(n_values, n_rows):
    return np.random.default_rng(1).integers(n_values, size=n_rows)
