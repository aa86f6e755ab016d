"""One pass over the chunks: place each, hand it its share of the request, and check its rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from fastcv.data.checks import check_enough_rows
from fastcv.data.chunked.chunks import ChunkParser, ParsedChunk, refuse_two_targets
from fastcv.data.chunked.digest import Ledger, refuse_change
from fastcv.data.chunked.reader import Chunk, ChunkReader, Result, refuse_row_count, with_offsets
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.folds.folds import count_rows

ChunkDigest = tuple[int, int, int]  # A chunk's first row, the row after its last, and its digest.
ShareOf = Callable[[int, int], Any]
SKIP = object()


def _no_share(start: int, stop: int) -> None:
    return None


class _Part(NamedTuple):
    """What travels to one chunk. ``values`` are its rows of the roles that are held in memory."""

    start: int
    stop: int
    values: dict[str, Any]
    share: Any


class Passes:
    """``named`` are the roles given as names of columns, and ``held`` those given as values."""

    def __init__(
        self, reader: ChunkReader, named: Roles, held: dict[str, Any], required: DataRequirements
    ) -> None:
        self._reader, self._held, self._ledger, self.n_rows = reader, held, Ledger(), reader.n_rows
        assign = partial(self._assign, _no_share, lambda: True)
        first = reader.run(partial(_make_parser, named, required), assign, _first, unchanged)
        if first is None:
            check_enough_rows(0)
        assert first is not None
        self.parser: ChunkParser = first[0]
        if self.parser.blank:
            text = reader.run(self.parser.blank_text, with_offsets, set.union, unchanged)
            self.parser.settle(text or set())
        else:
            self._ledger.check(*first[1])

    def run(
        self,
        work: Callable[[ParsedChunk, Any], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Result],
        share_of: ShareOf = _no_share,
        is_done: Callable[[], bool] = bool,
    ) -> Result:
        """``finish`` the merge of ``work(rows, share_of(start, stop))`` over the chunks.

        A share of ``SKIP`` leaves a chunk out. The pass ends early once ``is_done()``.
        """
        outcome = self._reader.run(
            partial(_work_on, self.parser, work),
            partial(self._assign, share_of, is_done),
            partial(_merge, merge),
            partial(_finish, finish),
        )
        if outcome is None:
            refuse_change("there were rows, and then none")
        for entry in outcome[1]:
            self._ledger.check(*entry)
        result: Result = outcome[0]
        return result

    def _assign(
        self, share_of: ShareOf, is_done: Callable[[], bool], chunks: Iterator[tuple[int, Any]]
    ) -> Iterator[tuple[_Part, Any]]:
        stop = 0
        for size, handle in chunks:
            start, stop = stop, stop + size
            if self.n_rows is not None and stop > self.n_rows:
                self._refuse_count(f"at least {stop:,}")
            if size and (share := share_of(start, stop)) is not SKIP:
                values = {
                    role: getattr(each, "iloc", each)[start:stop]
                    for role, each in self._held.items()
                }
                yield _Part(start, stop, values, share), handle
                if is_done() and stop != self.n_rows:  # At the end, look for rows beyond it.
                    return
        if self.n_rows not in (None, stop):
            self._refuse_count(f"{stop:,}")
        self.n_rows = stop

    def _refuse_count(self, found: str) -> None:
        if self._reader.n_rows is None:
            refuse_change(f"there were {self.n_rows:,} rows, and then {found}")
        refuse_row_count(self.n_rows, found)


def unchanged(value: Result) -> Result:
    return value


def _first(left: Result, _: Result) -> Result:
    return left


def _completed(chunk: Chunk, part: _Part) -> Chunk:
    if (n_rows := count_rows(chunk.X)) != part.stop - part.start:
        refuse_change(f"a block had {part.stop - part.start:,} rows, and then {n_rows:,}")
    if "y" in part.values and chunk.roles.y is not None:
        refuse_two_targets()
    return Chunk(chunk.X, chunk.roles._replace(**part.values))


def _make_parser(
    named: Roles, required: DataRequirements, part: _Part, chunk: Chunk
) -> tuple[ChunkParser, ChunkDigest]:
    chunk = _completed(chunk, part)
    parser = ChunkParser(chunk, named, required)
    return parser, (part.start, part.stop, parser.read(chunk, part.start).digest())


def _work_on(
    parser: ChunkParser, work: Callable[[ParsedChunk, Any], Result], part: _Part, chunk: Chunk
) -> tuple[Result, list[ChunkDigest]]:
    rows = parser.read(_completed(chunk, part), part.start)
    return work(rows, part.share), [(part.start, part.stop, rows.digest())]


def _merge(
    merge: Callable[[Any, Any], Any], left: Any, right: Any
) -> tuple[Any, list[ChunkDigest]]:
    return merge(left[0], right[0]), left[1] + right[1]


def _finish(finish: Callable[[Any], Any], merged: Any) -> tuple[Any, list[ChunkDigest]]:
    return finish(merged[0]), merged[1]
