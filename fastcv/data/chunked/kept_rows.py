"""A reader whose chunks lack some of another reader's rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.chunked.digest import refuse_change
from fastcv.data.chunked.reader import Assign, Chunk, ChunkReader, Result
from fastcv.data.dataset import Roles
from fastcv.data.dropped import Dropped
from fastcv.folds.folds import count_rows
from fastcv.folds.take import take_rows
from fastcv.runtime.compile import Ints


class KeptRows:
    """Only the numbers of the dropped rows are held, and each chunk is sent its own."""

    def __init__(self, reader: ChunkReader, dropped: Dropped) -> None:
        self._reader, self._dropped = reader, dropped
        self.n_rows, self.carried = dropped.n_kept, reader.carried

    def run(
        self,
        task: Callable[[Any, Chunk], Any],
        assign: Assign,
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Result],
    ) -> Result | None:
        def assign_kept(chunks: Iterator[tuple[int, Any]]) -> Iterator[tuple[Any, Any]]:
            for part, (gone, handle) in assign(self._shortened(chunks)):
                yield (gone, part), handle

        return self._reader.run(partial(_on_kept_rows, task), assign_kept, merge, finish)

    def _shortened(self, chunks: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        (n_rows, rows, _), stop = self._dropped, 0
        for size, handle in chunks:
            start, stop = stop, stop + size
            if stop > n_rows:
                break
            gone = rows[slice(*rows.searchsorted([start, stop]))] - start
            if len(gone) < size:
                yield size - len(gone), (gone, handle)
        if stop != n_rows:
            refuse_change(
                f"there were {n_rows:,} rows, and then {'more' if stop > n_rows else 'fewer'}"
            )


def _on_kept_rows(
    task: Callable[[Any, Chunk], Result], part: tuple[Ints, Any], chunk: Chunk
) -> Result:
    gone, own = part
    if len(gone):
        if gone[-1] >= (n_rows := count_rows(chunk.X)):
            refuse_change(f"a block had over {gone[-1]:,} rows, and then {n_rows:,}")
        rows = np.delete(np.arange(n_rows), gone)
        chunk = Chunk(take_rows(chunk.X, rows), Roles(*(take_rows(r, rows) for r in chunk.roles)))
    return task(own, chunk)
