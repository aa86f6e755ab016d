"""Data that is read a chunk at a time, as often as needed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from fastcv.data.chunked.joining import form_of, join, own_copy
from fastcv.data.chunked.reader import Assign, Chunk, Result, merge_pairwise
from fastcv.data.dataset import Roles
from fastcv.data.kinds import is_frame, is_series
from fastcv.errors import InputTypeError
from fastcv.folds.folds import count_rows
from fastcv.folds.sizes import whole_number
from fastcv.runtime.progress import tracked
from fastcv.runtime.threads import checkpoint

# A chunk below both sizes costs more to set up than to copy, so it is joined to its neighbours.
_FEW_ROWS, _FEW_VALUES = 1 << 13, 1 << 22


class Stream:
    """Rows that need not fit in memory. Pass it as ``X``.

    The folds and scores are those of the same rows in one array or frame.

    Parameters
    ----------
    make_chunks : callable
        Called with no arguments for each pass. It must yield the same rows in the same order every
        time: as ``(X, y)`` pairs, or as frames whose columns the options name.
    n_rows : int, optional
        The total number of rows. Without it, one more pass counts them.

    Examples
    --------
    >>> import fastcv
    >>> def make_chunks():
    ...     yield [0, 1, 2], [0.1, 0.9, 2.2]
    ...     yield [3, 4, 5], [2.8, 4.1, 5.0]
    >>> round(fastcv.cross_validate(fastcv.Stream(make_chunks), method="loo").score, 4)
    0.0307
    """

    def __init__(self, make_chunks: Callable[[], Iterable[Any]], n_rows: int | None = None) -> None:
        if not callable(make_chunks):
            raise InputTypeError(
                f"make_chunks is a {type(make_chunks).__name__}, but must be a function that "
                "starts the chunks afresh for each pass. Pass read_chunks, not read_chunks()."
            )
        self.make_chunks = make_chunks
        self.n_rows = None if n_rows is None else whole_number(n_rows, "n_rows", 0)

    def __repr__(self) -> str:
        return f"Stream({self.make_chunks!r}, n_rows={self.n_rows})"


class StreamReader:
    """Works through a stream's chunks in the calling thread, one at a time."""

    carried = ()

    def __init__(self, stream: Stream) -> None:
        self._make_chunks, self.n_rows = stream.make_chunks, stream.n_rows

    def run(
        self,
        task: Callable[[Any, Chunk], Any],
        assign: Assign,
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Result],
    ) -> Result | None:
        shown: Any = tracked(self._chunks(), None, "chunk")
        with closing(shown):
            merged = merge_pairwise((task(*each) for each in assign(shown)), merge)
        return None if merged is None else finish(merged)

    def _chunks(self) -> Iterator[tuple[int, Chunk]]:
        held: list[tuple[Any, Any]] = []
        n_held, held_form = 0, None
        for X, y in self._pairs():
            n_rows, width = count_rows(X), getattr(X, "shape", ())[1:2] or (1,)
            enough = min(_FEW_ROWS, _FEW_VALUES // max(1, *width))
            is_small = n_rows < enough and (y is None or count_rows(y) == n_rows)
            form = (form_of(X), form_of(y)) if is_small else None
            if held and (form != held_form or n_held >= enough):
                yield n_held, _joined(held)
                held, n_held = [], 0
            if not is_small:
                yield n_rows, Chunk(X, Roles(y))
            elif n_rows:
                held.append((own_copy(X), own_copy(y)))
                n_held, held_form = n_held + n_rows, form
        if held:
            yield n_held, _joined(held)

    def _pairs(self) -> Iterator[tuple[Any, Any]]:
        chunks = self._make_chunks()
        if not isinstance(chunks, Iterable) or is_frame(chunks) or hasattr(chunks, "shape"):
            raise InputTypeError(
                f"make_chunks returned a {type(chunks).__name__}, but must yield its chunks, "
                "or return a list of them."
            )
        for chunk in chunks:
            checkpoint()
            if isinstance(chunk, tuple | list) and len(chunk) == 2:
                yield _as_rows(chunk[0]), _as_rows(chunk[1])
            elif hasattr(chunk, "shape") or is_series(chunk):
                yield chunk, None
            else:
                raise InputTypeError(
                    f"make_chunks yielded {chunk!r:.60}, but a chunk is an (X, y) pair or a frame."
                )


def _as_rows(values: Any) -> Any:
    return list(values) if isinstance(values, tuple | range) else values


def _joined(pairs: list[tuple[Any, Any]]) -> Chunk:
    X, y = map(join, zip(*pairs, strict=True))
    return Chunk(X, Roles(y))
