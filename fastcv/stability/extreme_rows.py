"""The rule by which the stable route refuses to vouch for an answer.

Let Z be a training set's weighted rows of ``[1, X, y]``, with the penalty's rows below. A QR
decomposition errs by about ``eps * |Z[:, j]|`` in column j, and that error may land on any row. So
a combination v of the columns is known to fewer than seven digits, and is *in doubt*, if

    |Z v| < 1e-9 * |v * norms of the columns|.

That is harmless if the columns do depend on each other: then v cancels in every row z, to within
that row's own rounding. A row *sees* v if it does not:

    |z . v| > limit * sum(|z * v|).

The limit is 1e4 times the share of v that survives in Z, and at least 1e-9, so that columns which
are merely close to dependent pass. Entries count as at least their column's typical size.

**A fit is refused if some training rows see a direction in doubt, and the test rows that see it
carry weight.** Those rows would settle it, but are lost in the rounding of larger or heavier ones.
Where rows are a million times apart, a ridge fit must also agree with its twin, in `twin_fits`.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.chunked.copies import thinned, thinned_pair
from fastcv.errors import InputError
from fastcv.folds import Round
from fastcv.models.base import LinearModel
from fastcv.models.ridge import RidgeFamily
from fastcv.runtime.compile import Floats, Ints
from fastcv.stability.training_sets import Rows, Split, as_cells, over_rows, training_factors
from fastcv.stability.twin_fits import Twins, fit_twice
from fastcv.stability.yardstick import (
    UNEVEN,
    Yardstick,
    Yardsticks,
    read_rows,
    unevenness,
    yardsticks,
)
from fastcv.summaries.dependence import find_dependence, sparse_mix
from fastcv.summaries.rows import fit_to_factor
from fastcv.summaries.store import SummaryStore

_COARSE, _SEEN, _GAIN = 1e-9, 1e-9, 1e4
_ROUNDED = 4e-15  # Variation under this share of a column's values is taken for their rounding.
_WEIGHTLESS = 1e-8  # The test rows' mean square along a direction, over a seeing row's.


class _Doubts(NamedTuple):
    """Directions (columns, count) in doubt in one split, and their limits.

    One that holds a target is a residual. Test errors past ``harmless`` outweigh its rounding.
    """

    split: Split
    yardstick: Yardstick
    columns: Ints
    directions: Floats
    limits: Floats
    harmless: Floats

    def measure(self, rows: Rows) -> tuple[Floats, Floats]:
        """``z . v`` and ``sum(|z * v|)`` for each row and direction."""
        centre, typical = self.yardstick.centre[self.columns], self.yardstick.typical[self.columns]
        values = rows.values[:, self.columns] - centre
        sizes = np.maximum(np.abs(values), typical) + 100 * _ROUNDED / _SEEN * np.abs(centre)
        return values @ self.directions, sizes @ np.abs(self.directions)


def refuse_lost_rows(
    store: SummaryStore, models: Sequence[LinearModel], splits: Round | None
) -> None:
    """Apply the rule to the fit on all rows and to each split's. Even rows take no pass."""
    origin, source = store.origin, store.source
    heavy = max(1.0, store.squares()[0] / source.n_rows)
    # How many times larger than the others a row can be.
    by_weight, by_value = np.sqrt(heavy) / np.sqrt(origin.least_weight), unevenness(store).max()
    if by_value <= UNEVEN and by_weight * max(1.0, by_value) < UNEVEN**2:
        return
    sticks = yardsticks(source.reduce(thinned, thinned_pair), origin)
    splits = as_cells(splits, source.n_rows)
    has_ridge = any(isinstance(model, RidgeFamily) for model in models)
    needs_twins = bool(has_ridge and max(by_weight, by_value) >= UNEVEN**2)
    by_split = training_factors(source, origin, splits, needs_twins)
    first = _, (whole, *_) = next(by_split)
    models = [model for model in models if not _is_held(store, model, whole, sticks)]
    doubts, twins = list[_Doubts](), list[Callable[[], Twins]]()
    for split, factors in itertools.chain([first], by_split) if models else ():
        for model in models:
            found = _find_doubts(store, model, split, factors[0], sticks)
            doubts += [each for each in found if each.directions.size]
            if needs_twins and isinstance(model, RidgeFamily):
                units = sticks.of_smallest.units
                twins.append(partial(fit_twice, model, origin, split, factors, units))
    if doubts:
        _refuse_seen_doubts(store, doubts, sticks, splits.cells)
    if twins:  # Only now, since lost rows can leave a fit singular.
        _refuse_unlike_twins(store, [each() for each in twins], sticks.of_smallest, splits.cells)


def _refuse_seen_doubts(
    store: SummaryStore, doubts: list[_Doubts], sticks: Yardsticks, cells: Any
) -> None:
    work = partial(_sum_sightings, doubts)
    sums = over_rows(store.source, store.origin, work, operator.add, cells)
    n_seeing, train_squares, test_squares, test_weight = sums
    is_lost = test_squares * n_seeing > _WEIGHTLESS * train_squares * test_weight
    harmless = np.concatenate([each.harmless for each in doubts])
    is_lost &= np.sqrt(test_squares) < harmless
    for each in doubts:
        own, is_lost = np.split(is_lost, [len(each.limits)])
        if own.any():
            _refuse(
                store,
                each._replace(directions=each.directions[:, own], yardstick=sticks.of_smallest),
            )


def _refuse_unlike_twins(
    store: SummaryStore, twins: list[Twins], stick: Yardstick, cells: Any
) -> None:
    sums = over_rows(store.source, store.origin, partial(_sum_excess, twins), operator.add, cells)
    for each in twins:
        own, sums = np.split(sums, [len(each.typical)])
        if (own > 0).any():
            columns, errors = np.arange(len(each.errors)), each.errors[:, own > 0]
            _refuse(store, _Doubts(each.split, stick, columns, errors, own, own))


def _sum_excess(twins: list[Twins], rows: Rows) -> Floats:
    return np.concatenate([each.excess(rows) for each in twins])


def _tolerances(factor: Floats, shift: Floats) -> Floats:
    """Each column's part in the threshold of doubt."""
    return _COARSE * _norms(factor) + _ROUNDED * _norms(factor + factor[:, :1] * shift) + 1e-150


def _is_held(store: SummaryStore, model: LinearModel, whole: Floats, sticks: Yardsticks) -> bool:
    """Whether the penalty alone leaves no doubt on all rows, and so on any fewer."""
    features = 1 + model.design.positions(store.origin.n_terms - 1)
    penalties = _penalty_roots(store, model, whole, sticks.of_smallest.units[features])
    is_firm = penalties > _tolerances(whole, sticks.of_origin.centre)[features]
    return bool(is_firm.all()) and not model.design.standardize  # Scales are each set's own.


def _find_doubts(
    store: SummaryStore, model: LinearModel, split: Split, factor: Floats, sticks: Yardsticks
) -> Iterator[_Doubts]:
    """Directions in doubt, for rows measured from each yardstick's centre."""
    origin, shift = store.origin, sticks.of_origin.centre
    noise = _tolerances(factor, shift)
    noise[0] *= 1e-5  # The intercept comes first, and the other columns are judged beside it.
    features = 1 + model.design.positions(origin.n_terms - 1)
    penalties = _penalty_roots(store, model, factor, sticks.of_smallest.units[features])
    largest = np.argsort(-noise[features])[: 2 * len(factor)]  # Enough to stand for wide data.
    terms = np.append(0, features[largest])
    n_residuals = 0 if model.is_classifier else origin.n_targets  # Classes are no measurement.
    columns = np.append(terms, origin.n_terms + np.arange(n_residuals))
    penalty, noise = np.eye(len(terms), len(columns))[1:] * penalties[largest, None], noise[columns]
    for stick in sticks:
        rows = np.vstack([(factor + factor[:, :1] * (shift - stick.centre))[:, columns], penalty])
        found = find_dependence(rows[:, : len(terms)], noise[: len(terms)])
        kept = found.kept
        others = np.delete(np.arange(len(columns)), kept)
        directions = np.eye(len(columns))[:, others]
        rotated = found.rotation[:, : len(kept)].T @ rows[:, others]
        directions[kept] = -sparse_mix(found.factor, noise[kept], rotated, noise[others])
        errors = _norms(noise[:, None] * directions)
        shares = _COARSE * _norms(rows @ directions) / errors
        limits, own = np.maximum(_SEEN, _GAIN * shares), shares < _COARSE
        harmless = np.where(others < len(terms), np.inf, errors)
        yield _Doubts(split, stick, columns, directions[:, own], limits[own], harmless[own])


def _penalty_roots(
    store: SummaryStore, model: LinearModel, factor: Floats, units: Floats
) -> Floats:
    """How firmly each coefficient is held to zero, apart from the rows."""
    fitted, rows = fit_to_factor(factor, store.origin, model.design)
    scales, rows = np.nan_to_num(fitted.scales[0], posinf=0.0), rows[:, : fitted.n_columns]
    # On wide data the minimum norm acts as a penalty, the size of the weakest direction.
    root = np.linalg.svd(rows, compute_uv=False)[-1] if 0 < len(rows) < fitted.n_columns else 0.0
    if isinstance(model, RidgeFamily):
        root, floors = root + np.sqrt(model.penalties(store.origin).min()), 0.0
    else:  # Other models stop before they reach what only faded rows see.
        floors = 1e-6 * np.minimum(_norms(rows) * scales, abs(factor[0, 0]) * units)
    roots: Floats = root * np.where(model.design.standardize, scales, 1.0) + floors
    return roots


def _sum_sightings(doubts: list[_Doubts], rows: Rows) -> Floats:
    """Per direction: training rows that see it, their squares, test rows' squares and weight."""
    sums = []
    for each in doubts:
        values, sizes = each.measure(rows)
        sees = np.abs(values) > each.limits * sizes
        squares = (values * sees) ** 2
        is_trained, is_tested = each.split.sides(rows.cells)
        trained, tested = is_trained * 1.0, is_tested * rows.roots**2
        weight = np.full(len(each.limits), tested.sum())
        sums.append([trained @ sees, trained @ squares, tested @ squares, weight])
    return np.hstack(sums)


def _largest_rows(lost: _Doubts, rows: Rows) -> list[tuple[float, int]]:
    sizes = lost.measure(rows)[1][:, 0] * rows.roots
    return [(-sizes[at], rows.numbers[at]) for at in np.argsort(-sizes, kind="stable")[:6]]


def _refuse(store: SummaryStore, lost: _Doubts) -> None:
    work = partial(_largest_rows, lost)
    found = sorted(over_rows(store.source, store.origin, work, operator.add))
    row, *others = (number for size, number in found[:6] if size <= found[0][0] / UNEVEN)
    named = ", ".join([*map(str, others[:4]), *["and more"] * (len(others) > 4)])
    also = f" Rows like it: {named}." if others else ""
    (values,) = read_rows(store.source.gather(np.array([row])), (0, 1))
    stick, involved = lost.yardstick, lost.columns[lost.directions[:, 0] != 0]
    distances = np.abs(values - stick.centre) / stick.units
    column = involved[distances[involved].argmax()]
    if store.origin.is_weighted and distances[column] < UNEVEN:
        raise InputError(
            f"sample_weight is so large in row {row} that lighter rows, which the fit needs, are "
            f"lost in its rounding.{also} Narrow the range of the weights, or add a penalty."
        )
    name = f"column {store.name_of(column - 1)} of X" if column < store.origin.n_terms else "y"
    raise InputError(
        f"Row {row} is so large that the other rows are lost in its rounding: it has "
        f"{values[column]:g} in {name}, where {stick.centre[column]:.3g} is typical.{also} If such "
        "values mark missing data, drop those rows or fill them in. Otherwise take logs."
    )


def _norms(matrix: Floats) -> Floats:
    norms: Floats = np.hypot.reduce(matrix, axis=0, initial=0.0)  # Squares could overflow.
    return norms
