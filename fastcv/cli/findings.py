"""What a pass over a file finds in one column: its type, its gaps, and whatever is ambiguous."""

import re
import unicodedata
from typing import Any, NamedTuple

import pyarrow
import pyarrow.compute as pc

from fastcv.cli.cells import BOOLEANS, is_text
from fastcv.cli.columns import Column
from fastcv.cli.messages import Problem
from fastcv.data.column_error import ColumnError
from fastcv.data.frames.columns import read_column
from fastcv.data.frames.levels import Census, TextColumn

_TOTALS = re.compile(r"(grand |sub)?totals?:?")


class Piece(NamedTuple):
    """A column within one block. ``values`` are the kept cells under that ``conversion``."""

    cells: Any
    is_missing: Any
    conversion: int | None
    values: Any


class Findings:
    """``fitted`` has the column's findings in the rows of the fit, if these rows are new."""

    def __init__(self, column: Column, is_text_file: bool, fitted: "Findings | None") -> None:
        self.column, self.n_missing = column, 0
        self._first_missing: tuple[int, Any] = (0, None)
        self._conversions: set[int] = set()
        self._has_blank_block = self._has_gaps = False
        self._refusals: list[tuple[str, str]] = []
        self._census: Census | None = None
        self._counts_levels = column.is_feature and not column.is_categorical and fitted is None
        self._checks_spelling: bool = is_text_file and not column.is_categorical
        self.labels: dict[str, None] = {}
        if fitted is not None:
            self._checks_spelling, self.labels = fitted._checks_spelling, dict(fitted.labels)

    def add(self, piece: Piece, offset: int) -> None:
        """Take in a block whose first row has the number ``offset``."""
        if self.column.needs_values and piece.is_missing.true_count:
            if not self.n_missing:
                row = pc.indices_nonzero(piece.is_missing)[0].as_py()
                self._first_missing = (offset + row, piece.cells[row].as_py())
            self.n_missing += piece.is_missing.true_count
        values = piece.values
        self._has_gaps |= values.null_count > 0
        self._has_blank_block |= 0 < values.null_count == len(values)
        if self._refusals or values.null_count == len(values):
            return
        if piece.conversion is None:
            row = self.column.reading.first_misfit(values)
            self._refusals = [self._misfit(values[row].as_py(), offset + row)]
            return
        self._conversions.add(piece.conversion)
        if self._counts_levels and not pyarrow.types.is_floating(values.type):
            self._count_levels(values, offset)
        keeps_labels = self._checks_spelling or self.column.is_feature
        if keeps_labels and is_text(values.type) and self.column.reading.wants != "times":
            self.labels |= dict.fromkeys(values.unique().drop_null().tolist())

    def _count_levels(self, values: Any, offset: int) -> None:
        """Apply the library's rules for features here, so that one error can list everything."""
        try:
            labels = read_column(values, self.column.name, offset)
            if isinstance(labels, TextColumn):
                census = Census.of(labels, offset)
                self._census = census if self._census is None else self._census.merge(census)
        except ColumnError as error:
            self._refusals = error.problems

    def settled_column(self) -> Column:
        """The column as it is, unless the pass has shown that it must be read in another way."""
        column, words = self.column, set(map(str.casefold, self.labels))
        is_filled = column.is_imputed and self._has_gaps and self._counts_levels
        if is_filled and self._checks_spelling and words and words <= {"true", "false"}:
            # As in a typed file, their gaps are filled. In text they would be a level.
            return column._replace(reading=BOOLEANS)
        # A block with no values takes the first conversion.
        if len(self._conversions | ({0} if self._has_blank_block else set())) > 1:
            return column._replace(reading=column.reading.settled(self._conversions))
        return column

    def problems(self, n_rows: int) -> list[Problem]:
        """The plainest reason why the column cannot be used, missing values aside."""
        problems = self._refusals
        if self._census is not None and not problems:
            try:
                self._census.levels(n_rows)
            except ColumnError as error:
                problems = [(text, cause) for text, cause in error.problems if cause != "missing"]
        name = repr(self.column.name)
        return [Problem(text, cause, name) for text, cause in problems or self._odd_labels()]

    def missing_problem(self) -> Problem:
        row, cell = self._first_missing
        what = repr(str(cell)) if cell else "no value"
        others = f", the first of {self.n_missing:,} missing values" * (self.n_missing > 1)
        text = f"Column {self.column.name!r} has {what} in row {row}{others}"
        cause = "marked" if cell and isinstance(cell, str) else "missing"
        return Problem(text, cause, f"{self.column.name!r} ({self.n_missing:,})")

    def _misfit(self, cell: Any, row: int) -> tuple[str, str]:
        name, wants = self.column.name, self.column.reading.wants
        found = f"{cell!r:.60} in row {row}"
        if not self.column.is_used:
            option = f"--drop {name!r}" if " " in name else f"--drop {name}"
            text = f"Column {self.column.place + 1} has no name, but has values such as {found}"
            return f"{text}; if it numbers the rows, pass {option}", "unnamed"
        if wants == "numbers" and cell.isascii() and cell.isdigit():
            return f"Column {name!r} looks like ids or codes, such as {found}", "ids"
        if wants in ("times", "formatted dates"):
            return f"Column {name!r} has {found}, which cannot be read as a time", wants
        kind = "booleans" if wants == "booleans" else "numbers"
        return f"Column {name!r} has text where {kind} are needed, such as {found}", kind

    def _odd_labels(self) -> list[tuple[str, str]]:
        """A label that repeats another in a different spelling, or marks a row of totals."""
        spellings: dict[str, str] = {}
        for label in self.labels if self._checks_spelling else ():
            plain = _plain(label)
            if (other := spellings.setdefault(plain, label)) != label:
                text = f"has both {other!r:.60} and {label!r:.60}"
            elif _TOTALS.fullmatch(plain):
                text = f"has {label!r}, which looks like a row of totals"
            else:
                continue
            return [(f"Column {self.column.name!r} {text}", "spelling")]
        return []


def _plain(label: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return "".join(filter(str.isprintable, words)).rstrip(".")
