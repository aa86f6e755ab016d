"""One local CSV or Parquet file, as a table that DuckDB can query.

Its columns are called ``c0``, ``c1`` and so on, and all else is a parameter, so no text of the
user's is ever part of a query.
"""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from fastcv.errors import InputError

_WORD = re.compile(r"[^\W\d].*")
_ENCODINGS = ("utf-8", "utf-16", "latin-1")
# DuckDB finds the delimiter. Left to guess the rest, it can lose rows: as a preamble, as comments
# (#DIV/0!), or between two apostrophes. Cells stay text, since it guesses types from a sample.
_READ_CSV = """read_csv($path, header = false, skip = $skip, encoding = $encoding, comment = '',
    quote = '"', escape = '"', all_varchar = true, strict_mode = true, hive_partitioning = false)"""
_READ_PARQUET = "read_parquet($path, hive_partitioning = false)"


class DataFile:
    """``table`` is SQL for the rows below the header. ``names`` has the header's cells."""

    def __init__(
        self, path: Path, skip_rows: int, decimal: str, encoding: str, missing: Sequence[str]
    ) -> None:
        if not path.is_file():
            raise InputError(f"{str(path)!r} is not a file. Name one local CSV or Parquet file.")
        self.is_text = path.suffix.lower() not in (".parquet", ".pq")
        _check_options(self.is_text, skip_rows, decimal, encoding := encoding.lower())
        exact = str(path.resolve())
        self._parameters = {"path": glob.escape(exact), "skip": skip_rows, "encoding": encoding,
                            "missing": [*missing, ""]}  # fmt: skip
        self.decimal, self._connection = decimal, _connect([exact, glob.escape(exact)])
        self.missing = missing
        source = _READ_CSV if self.is_text else _READ_PARQUET
        described = self.query(f"FROM {source} LIMIT 0").description
        self.types = [str(column[1]) for column in described]
        cells = [f"c{place}" for place in range(len(described))]
        self.table = f"{source} AS file({', '.join(cells)})"
        self.names: list[str] = [column[0] for column in described]
        if self.is_text:
            self._read_header(cells)

    def _read_header(self, cells: list[str]) -> None:
        texts = list(map(trimmed, cells))
        is_filled = " OR ".join(f"{text} != ''" for text in texts)
        filled = f"FROM {self.table} WHERE ({is_filled})"
        header = self.first_row(f"SELECT {', '.join(texts)} {filled}")
        if header is None:
            raise InputError("The file has no rows. Check its name, and --skip-rows.")
        self.names = self._parameters["header"] = list(header)
        # OFFSET holds DuckDB to one thread. It is needed only if a row could equal the header.
        if any(_WORD.fullmatch(name) for name in header) and len(header) > 1:
            differs = " OR ".join(f"{t} != $header[{place}]" for place, t in enumerate(texts, 1))
            self.table = f"({filled} AND ({differs}))"
        else:
            self.table = f"({filled} OFFSET 1)"

    def query(self, sql: str) -> Any:
        """Run ``sql`` on a cursor of its own, so that passes may overlap."""
        used = {name: self._parameters[name] for name in re.findall(r"\$([a-z]+)", sql)}
        return self._connection.cursor().sql(sql, params=used)

    def first_row(self, sql: str) -> Any:
        """The first row that ``sql`` gives, or None."""
        return next(iter(self.query(f"{sql} LIMIT 1").fetchall()), None)


def trimmed(cell: str) -> str:
    """SQL for a cell's text without the spaces around it."""
    return f"coalesce(trim({cell}), '')"


def _check_options(is_text: bool, skip_rows: int, decimal: str, encoding: str) -> None:
    if decimal not in (".", ","):
        raise InputError(f"--decimal {decimal!r} must be '.' or ','.")
    if encoding not in _ENCODINGS:
        raise InputError(
            f"--encoding {encoding!r} must be one of {', '.join(_ENCODINGS)}. "
            "Save a file in any other as UTF-8."
        )
    if not is_text and (skip_rows, decimal, encoding) != (0, ".", "utf-8"):
        raise InputError("--skip-rows, --decimal and --encoding are for CSV files. Leave them out.")


def _connect(paths: list[str]) -> Any:
    """A connection that can open ``paths`` and nothing else, and writes nothing."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    # Parquet's statistics leave NaN out, and the optimiser would conclude that there is none.
    connection.execute("SET disabled_optimizers = 'statistics_propagation'")
    connection.execute("SET allowed_paths = ?", [paths])
    connection.execute("SET enable_external_access = false")
    return connection
