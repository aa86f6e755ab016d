"""An elastic net path on very many columns, of which few are in any one fit.

A few penalties at a time are solved on a *working set*: the columns of the last fit, and those
nearest to joining it. One product with all the columns then checks each fit's optimality condition
``|X'r| <= l1``. Fits that pass are exact. Those that fail show which columns to take in next.
"""

from typing import NamedTuple

import numpy as np

from fastcv.design.transform import EPSILON
from fastcv.models.solvers.columns import Columns, ColumnsInPlace
from fastcv.models.solvers.descent import descend_from
from fastcv.models.solvers.iterative_descent import descend_iteratively, suits_iteration
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.runtime.threads import checkpoint, team_size

_BATCH = 12  # Penalties per check. Reading the columns costs as much as the products for these.
_NEWCOMERS, _SPARE = 150, 10
_NEAR = 0.8  # A column that pulls with this share of l1 may be next to join.
_ROUGH = 0.2  # The share of l1 by which a fit on too few columns may miss its conditions.


class PathSlopes(NamedTuple):
    """``slopes`` has a row for each fit, over the columns at ``places``. The others' are zero."""

    places: Ints
    slopes: Floats

    def pruned(self) -> "PathSlopes":
        is_used = self.slopes.any(axis=0)
        return PathSlopes(self.places[is_used], self.slopes[:, is_used])

    def over(self, places: Ints) -> Floats:
        """The slopes over more columns, which are in order."""
        slopes = np.zeros((len(self.slopes), len(places)))
        slopes[:, places.searchsorted(self.places)] = self.slopes
        return slopes


def stacked(parts: list[PathSlopes]) -> PathSlopes:
    places = np.unique(np.concatenate([part.places for part in parts]))
    return PathSlopes(places, np.vstack([part.over(places) for part in parts]))


def solve_path(columns: Columns | ColumnsInPlace, target: Floats, penalties: Floats) -> PathSlopes:
    """The slopes for rows of ``(l1, l2)``, strongest first."""
    places: Ints = np.empty(0, np.int64)
    gram = _KeptGram()
    start, kept = PathSlopes(places, np.empty((1, 0))), places
    pulls, solved, slack = np.abs(columns.products(target)), [], 0.0
    iterates, last_l1 = False, 1.0  # The pulls are shares of that.
    while len(penalties):
        checkpoint()
        places = _with_newcomers(kept, pulls, _NEAR * penalties[:_BATCH][-1, 0] / last_l1)
        working, (slopes,) = columns.take(places), start.over(places)
        has_iterated, iterates = iterates, suits_iteration(working, target, penalties)
        if iterates:
            slopes = descend_iteratively(working, target, penalties[0], slopes, slack)[None]
        else:
            if has_iterated:  # Its fit may be spread over dependent columns, which no factor takes.
                slopes = np.zeros(len(places))
            slack = 0.0
            products = gram.of(working, places)
            slopes = descend_from(working, products, target, penalties[:_BATCH], slopes)
        shares = _shares_of_l1(columns, working, target, slopes, penalties[: len(slopes), :1])
        peaks = shares.max(axis=0) if len(slopes) > 1 else shares[0].copy()
        shares[:, places] = 0.0
        excess = shares.max(axis=1) - 1
        n_exact = 0 if slack else int(np.append(excess > 0, True).argmax())
        # Iterating to the last digit is wasted on a set that still lacks columns.
        slack = min(_ROUGH, excess[0] / 4) if excess[0] > _ROUGH / 4 else 0.0
        solved.append(PathSlopes(places, slopes[:n_exact]).pruned())
        last_l1, last = penalties[len(slopes) - 1, 0], min(n_exact, len(slopes) - 1)
        penalties = penalties[n_exact:]
        start, pulls = PathSlopes(places, slopes[last : last + 1]).pruned(), peaks
        # Unless the next fit is sure to be better, the set must grow, so that the search ends.
        is_used = slopes[last:].any(axis=0)
        if not n_exact:
            is_used |= (peaks[places] > _NEAR) | iterates | (excess[0] < _ROUGH)
        kept = places[is_used]
    return stacked(solved)


def _with_newcomers(kept: Ints, pulls: Floats, least: float) -> Ints:
    """Add the columns that pull hardest, and few under ``least``. Copies stay together."""
    pulls[kept] = 0.0
    count = min(int((pulls > least).sum()) + _SPARE, max(_NEWCOMERS, len(kept) // 2))
    count = min(count, len(pulls))
    is_in = pulls > np.partition(pulls, -count)[-count] * (1 - 1e-9)
    is_in[kept] = True
    return np.flatnonzero(is_in)


def _shares_of_l1(
    columns: Columns | ColumnsInPlace, working: Columns, target: Floats, slopes: Floats, l1: Floats
) -> Floats:
    """The most that each column's ``|X'r| / l1`` can be in each fit, given rounding."""
    terms = np.linalg.norm(target) + np.abs(slopes) @ working.norms
    shares = np.abs(columns.products(target - working.outputs(slopes)))
    shares += 8 * EPSILON * terms.max() * columns.magnitudes
    with np.errstate(over="ignore"):
        shares /= l1
    return shares


class _KeptGram:
    """The working set's cross-products. Most carry over from one set to the next."""

    def __init__(self) -> None:
        self._places: Ints = np.empty(0, np.int64)
        self._gram: Floats = np.empty((0, 0))

    def of(self, working: Columns, places: Ints) -> Floats:
        what = f"A lasso that weighs {len(places):,} columns at once"
        require_memory(4 * team_size() * len(places) ** 2, what, "Use a larger alpha.")
        old = self._places.searchsorted(places)
        new = np.flatnonzero(np.append(self._places, -1)[old] != places)
        if 2 * len(new) >= len(places):
            gram = working.gram(working)
        else:
            gram = self._gram.take(old, axis=0, mode="clip").take(old, axis=1, mode="clip")
            gram[new] = working.take(new).gram(working)
            gram[:, new] = gram[new].T
        self._places, self._gram = places, np.ascontiguousarray(gram)
        return self._gram
