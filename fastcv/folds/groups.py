"""Place whole groups in folds, balancing the rows and, if asked, the strata.

Large groups go first, each where it does least harm; then random swaps mend what is left. Only
integers are compared, so that no processor's rounding can change a fold.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from fastcv.folds.cells import count_cells, running_total
from fastcv.folds.encoding import Encoded
from fastcv.folds.factorize import factorize
from fastcv.folds.generator import derive_seed, random_below, stream_key
from fastcv.folds.shuffle import permutation, shuffled_cells
from fastcv.folds.strata import Strata, stratified_holdout
from fastcv.runtime.compile import (
    Indices,
    Ints,
    Labels,
    OutIndices,
    OutLabels,
    kernel,
    writes,
)

Loads: TypeAlias = Annotated[Ints, writes(np.int64, 2)]

# These three are part of what a seed means.
STEPS_PER_CALL = 1 << 26
_SWAPS_PER_GROUP = 32
_MOST_SWAPS = 8192


class Members(NamedTuple):
    """A sparse table: entries ``bounds[g]:bounds[g + 1]`` count group g's rows by stratum."""

    bounds: Ints
    strata: Ints
    counts: Ints
    group_sizes: Ints
    stratum_sizes: Ints


def count_members(groups: Encoded, strata: Strata | None) -> Members:
    """Count each group's rows in each stratum. Without strata, all rows are in one."""
    n_groups = len(groups.levels)
    if strata is None:
        sizes = count_cells(groups.codes, n_groups)
        only = np.zeros(n_groups, np.int64)
        return Members(np.arange(n_groups + 1), only, sizes, sizes, np.array([len(groups.codes)]))
    n_strata = len(strata.counts)
    keys: Ints = groups.codes.astype(np.int32 if n_groups * n_strata < 1 << 31 else np.int64)
    keys *= n_strata
    keys += strata.codes
    if n_groups * n_strata <= len(keys):
        table = count_cells(keys, n_groups * n_strata)
        entries = table.nonzero()[0]
        counts = table[entries]
    else:
        entries, counts = np.unique(keys, return_counts=True)
    bounds = entries.searchsorted(np.arange(n_groups + 1) * n_strata)
    sizes = np.diff(running_total(counts)[bounds])
    return Members(bounds, (entries % n_strata).astype(np.int64), counts, sizes, strata.counts)


def group_folds(members: Members, n_folds: int, seed: int | None) -> Ints:
    """Each group's fold. No fold is empty."""
    sizes = members.group_sizes
    order: Ints
    if seed is None:
        order = sizes.astype(np.min_scalar_type(sizes.max())).argsort(kind="stable")[::-1]
    else:
        # Sizes within a factor of two count as ties. A strict order would repeat the same folds.
        order = permutation(len(sizes), derive_seed(seed, "groups"))
        order = order[(-np.frexp(sizes)[1]).astype(np.int8)[order].argsort(kind="stable")]
    order = order.astype(np.int32)
    folds: Ints = np.empty(len(sizes), np.int32)
    if len(members.stratum_sizes) == 1:
        _place_in_lightest(order, sizes, np.arange(n_folds), folds)
    else:
        loads = np.zeros((len(members.stratum_sizes) + 1, n_folds), np.int64)
        weights = _stratum_weights(members)
        step = max(1, STEPS_PER_CALL * len(order) // (n_folds * len(members.counts)))
        for start in range(0, len(order), step):
            _place_by_strata(order[start : start + step], *members[:3], weights, loads, folds)
    if seed is not None:
        _mend(members, np.ones(n_folds, np.int64), seed, folds)
        folds = permutation(n_folds, derive_seed(seed, "folds"))[folds]
    return folds


def group_holdout(members: Members, sizes: list[int], seed: int) -> Ints:
    """Each group's side: 0 for test, 1 for training and 2 for unused, with ``sizes`` groups."""
    if len(members.stratum_sizes) == 1:
        return shuffled_cells(sizes, seed)[:]
    # Start by stratifying the groups on the rarest stratum that each one holds.
    rarity = members.stratum_sizes.argsort(kind="stable").argsort()
    kinds, rarest = factorize(np.minimum.reduceat(rarity[members.strata], members.bounds[:-1]))
    by_kind = Strata(kinds, count_cells(kinds, len(rarest)), rarest)
    sides = stratified_holdout(by_kind, sizes, seed).astype(np.int32)
    _mend(members, np.array(sizes), seed, sides)
    return sides


def _stratum_weights(members: Members) -> Ints:
    """Fixed-point ``1 / size**2``, so that a rare stratum matters as much as a common one."""
    sizes = members.stratum_sizes
    weights: Ints = np.maximum(_unit(members) // sizes // sizes, 1)
    return weights


def _unit(members: Members) -> int:
    return (1 << 59) // len(members.stratum_sizes)


def _mend(members: Members, shares: Ints, seed: int, cells: Ints) -> None:
    """Swap groups between cells, towards holding each stratum in the proportions ``shares``."""
    n_groups = len(cells)
    loads = np.zeros((len(members.stratum_sizes), len(shares)), np.int64)
    # Gaps below half an average group stay, or every repeat would reach the same optimum.
    least_gain = _unit(members) // (8 * n_groups**2)
    affordable = STEPS_PER_CALL * n_groups // (16 * len(members.counts))
    n_swaps = min(_SWAPS_PER_GROUP * n_groups, _MOST_SWAPS, affordable)
    weights, swap_seed = _stratum_weights(members), derive_seed(seed, "swaps")
    _swap_groups(swap_seed, n_swaps, least_gain, shares, *members[:3], weights, loads, cells)


@kernel
def _place_in_lightest(order: Labels, sizes: Indices, heap: OutIndices, folds: OutLabels) -> None:
    """``heap`` holds ``rows << bits | fold``, so ties go to the first fold."""
    n_folds, bits = len(heap), 1
    while 1 << bits < n_folds:
        bits += 1
    for group in order:
        folds[group] = heap[0] & ((1 << bits) - 1)
        entry, at = heap[0] + (sizes[group] << bits), 0
        while 2 * at + 1 < n_folds:
            child = 2 * at + 1
            child += heap[min(child + 1, n_folds - 1)] < heap[child]
            if entry < heap[child]:
                break
            heap[at] = heap[child]
            at = child
        heap[at] = entry


@kernel
def _place_by_strata(
    order: Labels,
    bounds: Indices,
    strata: Indices,
    counts: Indices,
    weights: Indices,
    loads: Loads,
    folds: OutLabels,
) -> None:
    """Choose the fold with least of the group's strata, then with fewest rows (``loads[-1]``)."""
    for group in order:
        best, least_harm = 0, 0
        for fold in range(loads.shape[1]):
            harm = 0
            for entry in range(bounds[group], bounds[group + 1]):
                harm += weights[strata[entry]] * counts[entry] * loads[strata[entry], fold]
            is_lighter = harm == least_harm and loads[-1, fold] < loads[-1, best]
            if fold == 0 or harm < least_harm or is_lighter:
                best, least_harm = fold, harm
        folds[group] = best
        for entry in range(bounds[group], bounds[group + 1]):
            loads[strata[entry], best] += counts[entry]
            loads[-1, best] += counts[entry]


@kernel
def _swap_groups(
    seed: int,
    n_swaps: int,
    least_gain: int,
    shares: Indices,
    bounds: Indices,
    strata: Indices,
    counts: Indices,
    weights: Indices,
    loads: Loads,
    cells: OutLabels,
) -> None:
    """Try random swaps, and keep those that lower the sum of ``weight * load**2 / share``.

    A swap may not leave more strata missing from cells.
    """
    for group in range(len(cells)):
        for entry in range(bounds[group], bounds[group + 1]):
            loads[strata[entry], cells[group]] += counts[entry]
    key = stream_key(seed, 0)
    for swap in range(n_swaps):
        one = random_below(key, 2 * swap, len(cells))
        other = random_below(key, 2 * swap + 1, len(cells))
        here, there = cells[one], cells[other]
        if here == there:
            continue
        # A swap is two moves. If it gains too little, two more moves undo it.
        rise_here = rise_there = n_emptied = 0
        for move in range(4):
            if move == 2:
                rise = rise_here // shares[here] + rise_there // shares[there]
                if n_emptied <= 0 and -rise > least_gain // max(shares[here], shares[there]):
                    break
            group = other if move & 1 else one
            sign = 1 if cells[group] == there else -1
            cells[group] = here + there - cells[group]
            for entry in range(bounds[group], bounds[group + 1]):
                stratum, change = strata[entry], sign * counts[entry]
                rise_here += weights[stratum] * change * (change + 2 * loads[stratum, here])
                rise_there += weights[stratum] * change * (change - 2 * loads[stratum, there])
                n_emptied -= (loads[stratum, here] == 0) + (loads[stratum, there] == 0)
                loads[stratum, here] += change
                loads[stratum, there] -= change
                n_emptied += (loads[stratum, here] == 0) + (loads[stratum, there] == 0)
