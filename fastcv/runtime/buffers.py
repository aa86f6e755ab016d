"""Large arrays without needless page faults, which cost more than the sums put in them."""

import ctypes
import math
import threading

import numpy as np

from fastcv.runtime.compile import Floats
from fastcv.runtime.memory import CACHE_LINE
from fastcv.runtime.threads import parallel_map

_KEPT_VALUES = _SHARED_VALUES = 1 << 20
_HEAP_VALUES = 1 << 13  # Arrays this small come from pages that are in use already.
_own = threading.local()


def cleared(shape: tuple[int, ...]) -> Floats:
    """Zeros to add to. Reading a page of ``np.zeros`` before writing it would fault twice.

    Unless they are few, they start on a cache line, so that no vector straddles two.
    """
    size = math.prod(shape)
    if size <= _HEAP_VALUES:
        return np.zeros(shape)
    memory = np.empty(size + CACHE_LINE // 8)
    skipped = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % CACHE_LINE
    array = np.ndarray(shape, np.float64, memory, skipped)
    if array.size < 2 * _SHARED_VALUES:
        array.fill(0.0)
    else:
        parts = np.array_split(array.reshape(-1), array.size // _SHARED_VALUES)
        parallel_map(lambda part: part.fill(0.0), parts)
    return array


def workspace(size: int) -> Floats:
    """Scratch values for one kernel call. A thread keeps up to 8 MB of them for its next call."""
    kept: Floats | None = getattr(_own, "values", None)
    if kept is not None and len(kept) >= size:
        return kept[:size]
    values = np.empty(size)
    if size <= _KEPT_VALUES:
        _own.values = values
    return values
