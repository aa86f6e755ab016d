"""What streams and Dask collections have in common: chunks, and a way to work through them."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import Roles
from fastcv.errors import InputError, InputTypeError

Result = TypeVar("Result")
Assign = Callable[[Iterator[tuple[int, Any]]], Iterator[tuple[Any, Any]]]


class Chunk(NamedTuple):
    """Some rows as the user holds them. ``roles`` has the values that came with them, or None."""

    X: Any
    roles: Roles


class ChunkReader(Protocol):
    """``n_rows`` is None until the rows are counted. ``carried`` roles are chunked like X."""

    @property
    def n_rows(self) -> int | None: ...

    @property
    def carried(self) -> tuple[str, ...]: ...

    def run(
        self,
        task: Callable[[Any, Chunk], Any],
        assign: Assign,
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Result],
    ) -> Result | None:
        """``finish`` the merge of ``task(part, chunk)`` over chunks; None if there were none.

        ``assign`` runs here. It gets each chunk's size and handle in order, and yields a part and
        the handle for those that it wants. The other functions run where the rows are.
        """


def with_offsets(chunks: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Assign every chunk, with the number of its first row as its part."""
    offset = 0
    for size, handle in chunks:
        yield offset, handle
        offset += size


def on_first_chunk(reader: ChunkReader, task: Callable[[Chunk], Result]) -> Result | None:
    """``task`` of the first chunk that has rows, if there is one."""

    def assign(chunks: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        return itertools.islice((chunk for chunk in chunks if chunk[0]), 1)

    found = reader.run(lambda _, chunk: [task(chunk)], assign, operator.add, list)
    return found[0] if found else None


def refuse_row_count(n_rows: int | None, found: str) -> None:
    raise InputError(
        f"n_rows={n_rows}, but make_chunks gave {found} rows. Correct n_rows or leave it out, and "
        "make sure that each call of make_chunks starts afresh."
    )


def merge_pairwise(
    results: Iterable[Result], merge: Callable[[Result, Result], Result]
) -> Result | None:
    """Merge neighbours of equal rank, as a binary counter carries, so rounding grows as a log."""
    pending: list[Result] = []
    for count, result in enumerate(results, 1):
        for _ in range((count & -count).bit_length() - 1):
            result = merge(pending.pop(), result)
        pending.append(result)
    while len(pending) > 1:
        later = pending.pop()
        pending.append(merge(pending.pop(), later))
    return pending[0] if pending else None


@contextmanager
def placed_at(start: int) -> Iterator[None]:
    """Say where the chunk starts, in errors that count its rows from zero."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if start == 0 or isinstance(error, ColumnError):
            raise
        kind = InputTypeError if isinstance(error, TypeError) else InputError
        raise kind(f"In the chunk whose row 0 is row {start:,} of the data: {error}") from error
