"""The unshuffled stratified group folds that scikit-learn defines.

Groups go in order of how unevenly they hold the classes. Each joins the fold that leaves the least
mean, over classes, of the standard deviation of the class's shares across folds. Rounding settles
many ties under that rule, so the sums here run in NumPy's order, with no fast-math.
"""

from typing import Any

import numpy as np

from fastcv.folds.groups import STEPS_PER_CALL, Loads, Members
from fastcv.runtime.compile import (
    Floats,
    IndexTable,
    Indices,
    Ints,
    OutLabels,
    OutMatrix,
    OutVector,
    inner_in_order,
    kernel,
)

_LEAF_SIZE = 128
_MOST_DEPTH = 64


def class_balanced_folds(members: Members, n_folds: int) -> Ints:
    """Each group's fold. A fold can be left empty."""
    n_groups, n_classes = len(members.group_sizes), len(members.stratum_sizes)
    leaves, fold_leaves = (np.array(_pairwise_leaves(0, size)) for size in (n_classes, n_folds))
    scratch = np.zeros((3, max(n_classes, n_folds, _MOST_DEPTH)))
    step = max(1, STEPS_PER_CALL // (n_folds**2 * n_classes))
    unevenness = np.empty(n_groups)
    for start in range(0, n_groups, step):
        table = members.bounds[start:], members.strata, members.counts
        _measure_groups(*table, leaves, scratch, unevenness[start : start + step])
    order = (-unevenness).argsort(kind="stable")
    loads = np.zeros((n_classes + 1, n_folds), np.int64)
    folds = np.empty(n_groups, np.int32)
    scratch[:] = 0
    tables = *members[:3], members.stratum_sizes, leaves, fold_leaves
    for start in range(0, n_groups, step):
        _place_groups(order[start : start + step], *tables, scratch, loads, folds)
    return folds


def _pairwise_leaves(start: int, stop: int) -> list[list[int]]:
    """A pairwise sum as steps: add up ``start:stop``, then join that many earlier partial sums."""
    if stop - start <= _LEAF_SIZE:
        return [[start, stop, 0]]
    middle = start + (stop - start) // 16 * 8
    leaves = _pairwise_leaves(start, middle) + _pairwise_leaves(middle, stop)
    leaves[-1][2] += 1
    return leaves


@inner_in_order
def _mean(values: Floats, leaves: Ints, partials: Floats) -> Any:
    depth = 0
    for leaf in range(len(leaves)):
        part = values[leaves[leaf, 0] : leaves[leaf, 1]]
        whole = len(part) // 8 * 8
        a = b = c = d = e = f = g = h = 0.0
        for at in range(0, whole, 8):
            a, b, c, d = a + part[at], b + part[at + 1], c + part[at + 2], d + part[at + 3]
            e, f, g, h = e + part[at + 4], f + part[at + 5], g + part[at + 6], h + part[at + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
        for at in range(whole, len(part)):
            total += part[at]
        for _ in range(leaves[leaf, 2]):
            depth -= 1
            total += partials[depth]
        partials[depth] = total
        depth += 1
    return partials[0] / leaves[-1, 1]


@inner_in_order
def _standard_deviation(values: Floats, leaves: Ints, partials: Floats) -> Any:
    """Overwrites ``values``."""
    mean = _mean(values, leaves, partials)
    for at in range(leaves[-1, 1]):
        values[at] = (values[at] - mean) * (values[at] - mean)
    return np.sqrt(_mean(values, leaves, partials))


@inner_in_order
def _deviation_of_shares(loads: Ints, size: int, chosen: int, added: int, shares: Floats) -> Any:
    """The standard deviation of a class's shares, were ``added`` of its rows to join a fold."""
    total = squares = 0.0
    for fold in range(len(loads)):
        shares[fold] = (loads[fold] + (added if fold == chosen else 0)) / size
        total += shares[fold]
    mean = total / len(loads)
    for fold in range(len(loads)):
        squares += (shares[fold] - mean) * (shares[fold] - mean)
    return np.sqrt(squares / len(loads))


@inner_in_order
def _is_close(value: float, reference: float) -> bool:
    return abs(value - reference) <= 1e-8 + 1e-5 * reference


@kernel
def _measure_groups(
    bounds: Indices,
    classes: Indices,
    counts: Indices,
    leaves: IndexTable,
    scratch: OutMatrix,
    out: OutVector,
) -> None:
    row = scratch[0]
    for group in range(len(out)):
        for at in range(leaves[-1, 1]):
            row[at] = 0.0
        for entry in range(bounds[group], bounds[group + 1]):
            row[classes[entry]] = counts[entry]
        out[group] = _standard_deviation(row, leaves, scratch[1])


@kernel
def _place_groups(
    groups: Indices,
    bounds: Indices,
    classes: Indices,
    counts: Indices,
    class_sizes: Indices,
    leaves: IndexTable,
    fold_leaves: IndexTable,
    scratch: OutMatrix,
    loads: Loads,
    folds: OutLabels,
) -> None:
    """``scratch[0]`` keeps each class's deviation, and ``loads[-1]`` each fold's rows."""
    deviations, partials, shares = scratch[0], scratch[1], scratch[2]
    for group in groups:
        best, least = 0, 0.0
        for fold in range(loads.shape[1]):
            for entry in range(bounds[group], bounds[group + 1]):
                at = classes[entry]
                deviations[at] = _deviation_of_shares(
                    loads[at], class_sizes[at], fold, counts[entry], shares
                )
            if len(class_sizes) == 1:  # NumPy sums a lone column pairwise, not in sequence.
                deviations[0] = _standard_deviation(shares, fold_leaves, partials)
            deviation = _mean(deviations, leaves, partials)
            is_lighter = _is_close(deviation, least) and loads[-1, fold] < loads[-1, best]
            if fold == 0 or deviation < least or is_lighter:
                best, least = fold, deviation
        folds[group] = best
        for entry in range(bounds[group], bounds[group + 1]):
            at = classes[entry]
            deviations[at] = _deviation_of_shares(
                loads[at], class_sizes[at], best, counts[entry], shares
            )
            loads[at, best] += counts[entry]
            loads[-1, best] += counts[entry]
