"""Number the distinct values of an array, as ``np.unique`` with ``return_inverse`` would.

That sorts every row. Here integers in a short range are their own codes, and other labels are
hashed, so that only the distinct ones are sorted. Floats that are mostly distinct do need the sort.
"""

import contextlib
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastcv.folds.cells import BLOCK_ROWS, look_up, map_blocks
from fastcv.runtime.compile import (
    Bools,
    Indices,
    Ints,
    Labels,
    OutIndices,
    OutLabels,
    OutVector,
    inner,
    kernel,
    reads,
    writes,
)

Array: TypeAlias = NDArray[Any]
_WordRows: TypeAlias = Annotated[Ints, reads(np.uint32, 2)]
_OutMask: TypeAlias = Annotated[Bools, writes(np.bool_)]

_ALL_BUT_SIGN, _INFINITY = (1 << 63) - 1, 0x7FF << 52
_SAMPLE = 2048
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def factorize(values: Array) -> tuple[Ints, Array]:
    """Each value's int32 code, and the distinct values: sorted, if they can be compared."""
    kind = values.dtype.kind
    if kind in "iub" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < min(4 * len(values) + 1024, 1 << 30):
            return _by_offset(values, low, high)
    if kind == "f" and values.itemsize <= 8 and _are_mostly_distinct(values):
        return _by_sorting(values)
    if kind in "iubmMSU" or (kind == "f" and values.itemsize <= 8):
        codes, levels = _by_hashing(values)
    else:
        codes, levels = _by_dictionary(values)
    # Labels that cannot be compared stay in order of appearance.
    with contextlib.suppress(TypeError, ValueError, ArithmeticError):
        order = levels.argsort()
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        return look_up(ranks, codes, out=codes), levels[order]
    return codes, levels


def drop_unused(codes: Ints, n_levels: int) -> tuple[Ints, Ints]:
    """Renumber ``codes`` without gaps. Also returns the old codes that were in use."""
    used = np.zeros(n_levels, np.int32)
    for start in range(0, len(codes), BLOCK_ROWS):
        _mark(codes[start : start + BLOCK_ROWS], used)
        if n_levels <= BLOCK_ROWS and np.count_nonzero(used) == n_levels:
            return codes, np.arange(n_levels)
    return look_up(used.cumsum(dtype=np.int32) - 1, codes), used.nonzero()[0]


def _by_offset(values: Array, low: int, high: int) -> tuple[Ints, Array]:
    wide = np.uint64 if values.dtype.kind == "u" else np.int64
    offsets = np.empty(len(values), np.int32)

    def subtract(rows: slice) -> None:
        # The low 32 bits are enough, since the difference fits in them.
        np.copyto(offsets[rows], values[rows], casting="unsafe")
        if low:
            offsets[rows] -= wide(low).astype(np.int32)

    map_blocks(subtract, len(values))
    codes, used = drop_unused(offsets, high - low + 1)
    return codes, (used.astype(wide) + wide(low)).astype(values.dtype)


def _are_mostly_distinct(values: Array) -> bool:
    """Then a hash table would outgrow the cache, and its keys would need sorting anyway."""
    if len(values) < 4 * _SAMPLE:
        return False
    return len(np.unique(values[:: len(values) // _SAMPLE][:_SAMPLE])) > 0.99 * _SAMPLE


def _by_sorting(values: Array) -> tuple[Ints, Array]:
    """Sort on the leading bits, with each row's number in the rest: far quicker than argsort."""
    floats = np.ascontiguousarray(values, np.float64)
    row_mask, keys = (1 << len(values).bit_length()) - 1, np.empty(len(values), np.int64)
    _make_keys(floats.view(np.int64), row_mask, keys)
    keys.sort()
    is_tied = np.zeros(len(values), np.bool_)
    _mark_ties(keys, row_mask, is_tied)
    keys &= row_mask
    tied = keys[is_tied]  # Their leading bits do not settle their order.
    keys[is_tied] = tied[floats[tied].argsort(kind="stable")]
    ordered, codes = floats.take(keys), np.empty(len(values), np.int32)
    n_levels = _number_in_order(keys, ordered, codes)
    return codes, ordered[:n_levels].astype(values.dtype, copy=False)


def _by_hashing(values: Array) -> tuple[Ints, Array]:
    words = _as_words(values)
    codes = np.empty(len(values), np.int32)
    first_rows = np.empty(len(values), np.int32)
    row = n_levels = 0
    slots = np.zeros(1 << 10, np.int32)
    while row < len(values):
        if 4 * n_levels >= len(slots):
            slots = np.zeros(8 * len(slots), np.int32)
            _rehash(words, first_rows[:n_levels], slots)
        row = _hash_rows(words[: row + 4 * BLOCK_ROWS], row, n_levels, slots, first_rows, codes)
        n_levels = int(slots[0])
    return codes, values[first_rows[:n_levels]]


def _as_words(values: Array) -> Ints:
    """A row of 32-bit words for each value, equal exactly when the values are."""
    if values.dtype.kind == "f":
        values = np.add(values, 0.0, dtype=np.float64)  # -0.0 becomes 0.0.
    elif values.itemsize % 4:
        values = values.astype(f"S{values.itemsize + 3 & ~3}" if values.dtype.kind == "S" else int)
    return np.require(values, None, ("C", "A")).view(np.uint32).reshape(-1, values.itemsize // 4)


def _by_dictionary(values: Array) -> tuple[Ints, Array]:
    labels = values.tolist()
    code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int32, len(labels))
    return codes, np.fromiter(code_of, object, len(code_of)).astype(values.dtype, copy=False)


@kernel
def _make_keys(bits: Indices, row_mask: int, keys: OutIndices) -> None:
    """Integers that sort as the floats with these ``bits``: both zeros alike, and NaN last."""
    for row in range(len(bits)):
        size = bits[row] & _ALL_BUT_SIGN
        key = _ALL_BUT_SIGN if size > _INFINITY else -size if bits[row] < 0 else size
        keys[row] = key & ~row_mask | row


@kernel
def _mark_ties(keys: Indices, row_mask: int, is_tied: _OutMask) -> None:
    for i in range(1, len(keys)):
        if (keys[i] ^ keys[i - 1]) & ~row_mask == 0:
            is_tied[i] = is_tied[i - 1] = True


@kernel
def _number_in_order(rows: Indices, ordered: OutVector, codes: OutLabels) -> int:
    """Code the ``rows`` of ``ordered``. Moves the distinct values to its front, and counts them."""
    n_levels, previous = 0, np.nan
    for i in range(len(rows)):
        value = ordered[n_levels] = ordered[i]
        n_levels += value != previous
        codes[rows[i]], previous = n_levels - 1, value
    return n_levels


@kernel
def _mark(codes: Labels, used: OutLabels) -> None:
    for row in range(len(codes)):
        used[codes[row]] = 1


@inner
def _find_slot(words: Ints, row: int, slots: Ints, first_rows: Ints) -> int:
    """The slot that holds this row's code + 1, or the empty one that should. Slot 0 is unused."""
    digest = np.uint64(0)
    for at in range(words.shape[1]):
        digest = (digest ^ np.uint64(words[row, at])) * _MULTIPLIER
    digest = (digest ^ (digest >> np.uint64(32))) * _MULTIPLIER
    slot = np.int64(digest >> np.uint64(32)) & (len(slots) - 1)
    while True:
        if slot != 0:
            if slots[slot] == 0:
                return int(slot)
            first_row, difference = first_rows[slots[slot] - 1], 0
            for at in range(words.shape[1]):
                difference |= words[row, at] ^ words[first_row, at]
            if difference == 0:
                return int(slot)
        slot = (slot + 1) & (len(slots) - 1)


@kernel
def _rehash(words: _WordRows, first_rows: Labels, slots: OutLabels) -> None:
    for code in range(len(first_rows)):
        slots[_find_slot(words, first_rows[code], slots, first_rows)] = code + 1


@kernel
def _hash_rows(
    words: _WordRows,
    row: int,
    n_levels: int,
    slots: OutLabels,
    first_rows: OutLabels,
    codes: OutLabels,
) -> int:
    """Code rows until the table is crowded. Returns the next row; ``slots[0]`` counts levels."""
    while row < len(words) and 4 * n_levels < len(slots):
        slot = _find_slot(words, row, slots, first_rows)
        if slots[slot] == 0:
            first_rows[n_levels] = row
            n_levels += 1
            slots[slot] = n_levels
        codes[row] = slots[slot] - 1
        row += 1
    slots[0] = n_levels
    return row
