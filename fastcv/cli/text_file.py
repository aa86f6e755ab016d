"""A file of delimited text, as tables whose cells are all text.

Python decodes the file and cuts it into blocks of whole rows, which Arrow parses. Arrow's own
streaming reader parses on one thread, and can hang at exit when it has to decode.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow
import pyarrow.compute as pc
import pyarrow.csv

from fastcv.cli.cells import text_array
from fastcv.cli.quotes import from_open_quote, unpadded
from fastcv.errors import InputError

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")
SKIP_ROWS = "If lines stand above the header, pass their number as --skip-rows."

_DELIMITERS = "\t;|,"  # A tie goes to the earlier, since commas also stand inside cells.
_LEADING_LINES = 20
_BLOCK_SIZE = 1 << 22
_BLOCK_SIZE_PER_COLUMN = 1 << 12  # Each column of a block costs some calls, however few its rows.
_LONGEST_CELL = 1 << 21
_BOM = "\ufeff"
_OTHER_FORMATS = {
    rb"PK\x03\x04.*(xl/|\[Content_Types\]|spreadsheet)": "a spreadsheet. Save its sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel spreadsheet. Save its sheet as CSV",
    rb"PK\x03\x04": "a zip archive. Unpack it",
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|\x1f\x8b|.{257}ustar(\x00|  \x00)": "an archive. Unpack it",
    rb"PAR1\x15": "a Parquet file. Give it a name that ends in .parquet",
}


class TextFormat(NamedTuple):
    """How a file was written, as far as it cannot say so itself."""

    skip_rows: int = 0
    decimal: str = "."
    encoding: str = "utf-8"
    missing: Sequence[str] = MISSING


class TextFile:
    """``names`` has the cells of the header."""

    is_text = True
    index_names = ()
    time_index = None

    def __init__(self, path: Path, written: TextFormat) -> None:
        self._path, self._written, self.decimal = path, written, written.decimal
        self._markers = text_array([*written.missing, ""])
        with pyarrow.input_stream(path) as stream:
            _refuse_other_formats(path, stream.read(1024))
        with self._open() as text:
            lines = itertools.islice(text, written.skip_rows, None)
            self._n_header_lines = written.skip_rows + self._read_header(lines)

    def _open(self) -> TextIO:
        return io.TextIOWrapper(pyarrow.input_stream(self._path), self._written.encoding)

    def _read_header(self, lines: Iterator[str]) -> int:
        """Find the delimiter and the names, and return the number of lines that they take."""
        n_above, delimiters = 0, _DELIMITERS
        for line in lines:
            line = line.removeprefix(_BOM)
            if declared := re.match(r'(?i)"?sep=([\t -~])"?\1*$', line):
                delimiters = declared[1]
            elif re.search(rf'[^\s"{_DELIMITERS}]', line):
                break
            n_above += 1
        else:
            raise InputError("The file has no rows. Check its name, and --skip-rows.")
        if "\0" in line:
            raise UnicodeError("it holds NUL characters")
        leading = [line, *itertools.islice(lines, _LEADING_LINES)]
        self._delimiter = max(delimiters, key=lambda each: _fit_of(each, leading))
        rows = _split(itertools.chain(leading, lines), self._delimiter)
        self.names = [name.strip() for name in next(rows)]
        n_lines = n_above + int(rows.line_num)
        filled = [row for row in itertools.islice(rows, _LEADING_LINES) if "".join(row).strip()]
        self.names = _fitted_to(filled, self.names)
        return n_lines

    def blocks(self, places: Sequence[int]) -> Iterator[tuple[str, int]]:
        """Runs of whole rows below the header, each with the number of its first line."""
        size = max(_BLOCK_SIZE, _BLOCK_SIZE_PER_COLUMN * len(self.names))
        first_line = self._n_header_lines + 1
        with self._open() as text:
            for _ in range(self._n_header_lines):
                text.readline()
            while block := text.read(size) + text.readline():
                rest = block
                while rest := from_open_quote(rest, self._delimiter):
                    more = "".join(text.readlines(len(rest)))
                    if not more or len(rest) > _LONGEST_CELL:
                        line = first_line + block.count("\n") - rest.count("\n")
                        raise InputError(
                            f"Line {line:,} has a quote that does not enclose a whole cell: "
                            f"{rest[:40]!r}. Mend it, or save the file again as CSV."
                        )
                    block, rest = block + more, rest + more
                yield block, first_line
                first_line += block.count("\n")

    def parse(self, block: tuple[str, int], places: Sequence[int]) -> tuple[list[Any], Any]:
        """The columns at ``places``, and a mask of the rows that are blank or repeat the header."""
        text, columns = block[0], self._columns_of(*block)
        # Trimming takes a fifth of the time, and most files of numbers have nothing to trim.
        if not text.isascii() or " " in text or (self._delimiter != "\t" and "\t" in text):
            columns = [pc.utf8_trim_whitespace(cells) for cells in columns]
        is_filler = _rows_of(columns, itertools.repeat([""]))
        # A header of numbers, or of one cell, could also be a row.
        if len(self.names) > 1 and any(re.match(r"[^\W\d]", name) for name in self.names):
            is_header = _rows_of(columns, ([name, _BOM + name] for name in self.names))
            is_filler = pc.or_(is_filler, is_header)
        return [columns[place] for place in places], is_filler if is_filler.true_count else None

    def is_missing(self, cells: Any) -> Any:
        return pc.is_in(cells, self._markers)

    def _columns_of(self, block: str, first_line: int) -> list[Any]:
        block, odd_rows = unpadded(block, self._delimiter), []

        def note_odd_row(row: Any) -> str:
            if row.text.replace(self._delimiter, "").strip():
                odd_rows.append(row)
            return "skip"

        names, data = list(map(str, range(len(self.names)))), pyarrow.BufferOutputStream()
        data.write(block.encode())
        table = pyarrow.csv.read_csv(
            data.getvalue(),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=4 * len(block)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=note_odd_row
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.string()), check_utf8=False
            ),
        )
        if odd_rows:
            row = odd_rows[0]
            line = first_line + block.count("\n", 0, f"\n{block}\n".find(f"\n{row.text}\n"))
            raise InputError(
                f"The number of cells is {row.actual_columns:,} in line {line:,}, {row.text!r:.60}"
                f", but {row.expected_columns:,} in the header. Mend or remove that line. "
                f"{SKIP_ROWS}"
            )
        return [column.combine_chunks() for column in table.columns]


def _refuse_other_formats(path: Path, start: bytes) -> None:
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{str(path)!r} is not delimited text, but {what}.")


def _split(lines: Any, delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _fit_of(delimiter: str, lines: list[str]) -> tuple[bool, int]:
    """Whether a delimiter splits the header, and how many of the other lines it splits alike."""
    # A wrong delimiter makes one cell of a line, which may be more than the csv module allows.
    csv.field_size_limit(2**31 - 1)
    n_names, *n_cells = map(len, _split(lines, delimiter))
    return n_names > 1, n_cells.count(n_names)


def _fitted_to(rows: list[list[str]], names: list[str]) -> list[str]:
    """The header as wide as the rows, if only one of the two has trailing separators."""
    width = len(rows[0]) if rows else len(names)
    surplus = [*names[width:], *(cell for row in rows for cell in row[len(names) :])]
    return names if "".join(surplus).strip() else (names + [""] * width)[:width]


def _rows_of(columns: list[Any], texts: Iterator[list[str]]) -> Any:
    """A mask of the rows in which each cell is one of its column's ``texts``."""
    mask = None
    for cells, allowed in zip(columns, texts, strict=False):
        fits = pc.is_in(cells, text_array(allowed))
        mask = fits if mask is None else pc.and_(mask, fits)
        if not mask.true_count:
            break
    return mask
