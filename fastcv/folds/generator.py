"""The random numbers behind every shuffle: SplitMix64, used as a counter-based generator.

Any word of a stream follows from its key and its position, in integer arithmetic alone. So folds
are the same on every machine, and any block of them can be made by itself. A change to this file
changes every seed's folds.
"""

import hashlib
import os
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from fastcv.errors import InputError
from fastcv.runtime.compile import inner

RandomState: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MIX = np.uint64(0x94D049BB133111EB)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(0xFFFFFFFF)


def choose_seed(random_state: RandomState) -> int:
    """The integer seed that ``random_state`` stands for; ``None`` draws a new one."""
    if random_state is None:
        return int.from_bytes(os.urandom(4), "little")
    if isinstance(random_state, Integral):
        if int(random_state) >= 0:
            return int(random_state)
    elif isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4), "little")
    raise InputError(
        f"random_state={random_state!r} must be an integer of at least 0, a NumPy generator, "
        "or None to draw a seed."
    )


def derive_seed(seed: int, purpose: object) -> int:
    """A seed that fits a kernel's integers, unrelated to that of any other ``purpose``."""
    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def repeat_seed(seed: int, repeat: int) -> int:
    """The seed of one repeat. The first needs no hashing, which small calls would feel."""
    return seed if repeat == 0 and seed < 1 << 63 else derive_seed(seed, repeat)


@inner
def random_word(key: Any, position: int) -> Any:
    """The 64 random bits at ``position`` of the stream ``key``."""
    word = np.uint64(key) + np.uint64(position + 1) * _STEP
    word = (word ^ (word >> np.uint64(30))) * _FIRST_MIX
    word = (word ^ (word >> np.uint64(27))) * _SECOND_MIX
    return word ^ (word >> np.uint64(31))


@inner
def stream_key(seed: int, stream: int) -> Any:
    """The key of one of a seed's independent streams."""
    return random_word(seed, stream)


@inner
def random_below(key: Any, position: int, bound: int) -> Any:
    """A uniform integer in ``range(bound)``, biased by at most ``bound / 2**64``."""
    word, limit = random_word(key, position), np.uint64(bound)
    if limit > _LOW_HALF:
        return np.int64(word % limit)
    return np.int64(((word >> _HALF) * limit + (((word & _LOW_HALF) * limit) >> _HALF)) >> _HALF)
