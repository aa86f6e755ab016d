"""Notice rows that change between passes, which would pair them with the wrong folds."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastcv.data.table import Table
from fastcv.data.tiles import Located, load_tile, new_tile
from fastcv.errors import InputError
from fastcv.runtime.compile import Ints, inner, kernel, writes
from fastcv.runtime.memory import address_of, at, keep_alive, words_at
from fastcv.runtime.simd import padded
from fastcv.runtime.threads import cut_rows, parallel_map

_Words: TypeAlias = Annotated[Ints, writes(np.uint64)]
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_MODULUS = 1 << 64


def refuse_change(what: str) -> NoReturn:
    raise InputError(
        f"The data changed between passes: {what}. Every pass must give the same rows in the same "
        "order. Start afresh each time, seed anything random, and persist a shuffled Dask frame."
    )


class Ledger:
    """The digest of all rows before each place where a chunk has ended.

    Digests add up, so passes can be compared even if they cut the rows differently.
    """

    def __init__(self) -> None:
        self._before = {0: 0}

    def check(self, start: int, stop: int, digest: int) -> None:
        if start in self._before:
            total = (self._before[start] + digest) % _MODULUS
            if self._before.setdefault(stop, total) != total:
                refuse_change(f"the rows before row {stop:,} are not those read earlier")


def label_numbers(codes: Ints, levels: Sequence[Any]) -> NDArray[Any]:
    """A column with a number for each label, the same in every chunk and every process."""
    numbers = [zlib.crc32(ascii(_one_spelling(level)).encode()) for level in levels]
    return np.array([*numbers, -1], np.float64)[codes, None]


def _one_spelling(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def digest_of(table: Table) -> int:
    """The sum of a hash of each value and its position."""
    width = padded(1 + table.n_features + table.n_targets)
    step = max(1, (1 << 22) // width)

    def of_block(rows: tuple[int, int]) -> int:
        total = np.zeros(1, np.uint64)
        for span in table.spans(rows, step):
            piece = table.piece(*span)
            _add_hashes(piece.rows, table.offset + span[0], width, total)
        return int(total[0])

    return sum(parallel_map(of_block, cut_rows(table.n_rows, 20 * width))) % _MODULUS


@inner
def _mix(word: Any) -> Any:
    word = (word ^ (word >> _HALF)) * _ODD
    return word ^ (word >> _HALF)


@kernel
def _add_hashes(
    rows: Located,
    position: int,
    width: int,
    total: _Words,
) -> None:
    layout, picks, first, count = rows
    run = 256 if width < 1024 else 32
    no_shift = np.zeros(width)
    memory, target, scratch, _ = new_tile(run, width, at(no_shift, 0), 0)
    words = words_at(address_of(target.tile))
    for start in range(0, count, run):
        n_rows = min(run, count - start)
        load_tile((layout, picks, first + start, n_rows), target, scratch)
        digest, key = np.uint64(0), np.uint64((position + start) * width) * _ODD
        for i in range(n_rows * width):
            digest += _mix(np.uint64(words[i]) + key)
            key += _ODD
        total[0] += digest
    keep_alive((memory, no_shift))
