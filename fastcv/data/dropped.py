"""The rows that were left out for their missing values, and the way back to the input's rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.errors import RefusalError
from fastcv.runtime.compile import Bools, Ints

_NOTHING_TO_NOTE = nullcontext()


class Dropped(NamedTuple):
    """Of ``n_rows`` rows, the rising numbers of those left out, and each column's missing cells."""

    n_rows: int
    rows: Ints
    counts: Mapping[str, int]

    @classmethod
    def of(cls, n_rows: int, masks: Iterable[tuple[str, Bools]]) -> "Dropped":
        """``masks`` name each column in use, and mark the rows in which it has no value."""
        is_dropped, counts = np.zeros(n_rows, bool), {}
        for name, is_missing in masks:
            if count := int(np.count_nonzero(is_missing)):
                is_dropped |= is_missing
                counts[name] = count
        return cls(n_rows, np.flatnonzero(is_dropped), counts)

    @classmethod
    def in_sequence(cls, parts: Iterable["Dropped"]) -> "Dropped":
        """Of consecutive chunks."""
        rows: list[Ints] = [np.empty(0, np.int64)]
        n_rows, counts = 0, Counter[str]()
        for part in parts:
            rows.append(n_rows + part.rows)
            counts.update(part.counts)
            n_rows += part.n_rows
        return cls(n_rows, np.concatenate(rows), dict(counts))

    def beside(self, other: "Dropped") -> "Dropped":
        """With those dropped for other columns of the same rows."""
        rows = np.union1d(self.rows, other.rows)
        return Dropped(self.n_rows, rows, {**self.counts, **other.counts})

    @property
    def n_kept(self) -> int:
        return self.n_rows - len(self.rows)

    @property
    def is_kept(self) -> Bools:
        is_kept = np.ones(self.n_rows, bool)
        is_kept[self.rows] = False
        return is_kept

    def emptiest(self, most: int) -> str:
        """The columns that lack most values, each with its count."""
        listed = [f"{name} ({count:,})" for name, count in Counter(self.counts).most_common(most)]
        return ", ".join(listed) + f" and {len(self.counts) - most:,} more" * (
            len(self.counts) > most
        )

    def fact(self) -> tuple[str, str]:
        """A line for a report."""
        count = f"{len(self.rows):,} of {self.n_rows:,} rows"
        return "dropped", f"{count}, for missing values in {self.emptiest(3)}"

    def aligned(
        self, values: NDArray[Any], axis: int = 0, are_labels: bool = False
    ) -> NDArray[Any]:
        """``values``, which has the kept rows along ``axis``, with NaN in the others' places."""
        shape = (*values.shape[:axis], self.n_rows, *values.shape[axis + 1 :])
        placed = np.full(shape, np.nan, type_with_nan(values.dtype, are_labels))
        placed[(slice(None),) * axis + (self.is_kept,)] = values
        return placed


def type_with_nan(dtype: np.dtype[Any], are_labels: bool) -> np.dtype[Any]:
    """A type for these values and NaN. Labels must keep their own spelling."""
    if dtype.kind == "f":
        return dtype
    return np.dtype(float if dtype.kind in "iu" and not are_labels else object)


def noted_in_errors(dropped: Dropped | None) -> AbstractContextManager[None]:
    """Errors see only the kept rows, so say how those are counted."""
    return _NOTHING_TO_NOTE if dropped is None else _noting(dropped)


@contextmanager
def _noting(dropped: Dropped) -> Iterator[None]:
    try:
        yield
    except RefusalError as error:
        note = f"drop_missing left out {dropped.fact()[1]}. The message counts only the rest"
        # After "the chunk whose row 0", rows count from that chunk's start.
        named = re.search(r"\b[Rr]ow (\d+)\b|the chunk", str(error))
        if named and named[1] and (row := int(named[1])) < dropped.n_kept:
            note += f": its row {row} is row {np.flatnonzero(dropped.is_kept)[row]} of the input"
        error.add_note(note + ".")
        raise
