"""The rows of a file's chosen columns, each column in the type that all of its cells allow."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import pyarrow

from fastcv.cli.cells import ColumnSql
from fastcv.cli.columns import Columns
from fastcv.cli.file import DataFile
from fastcv.cli.spellings import Spellings
from fastcv.data.chunked.stream import Stream
from fastcv.errors import InputError

_BATCH_VALUES = 1 << 21
_HELD_VALUES = 1 << 25  # Parsing costs a hundred times what a pass does.
_LEADING_ROWS = 2048

Readings = Sequence[int | None]


def as_stream(
    data: DataFile, columns: Columns, classifies: bool, drop_missing: bool
) -> tuple[Stream, int]:
    """The stream, and the number of rows left out.

    The leading rows suggest the types. Only if a later cell does not fit, or the rows are too many
    to hold, does a pass over all of them settle the types first.
    """
    rows = _Rows(data, columns, classifies)
    _, n_leading, *readings = rows.survey(f" LIMIT {_LEADING_ROWS}")
    held = rows.hold(readings) if n_leading else None
    if held is None:
        n_all, n_rows, *readings = rows.survey()
    else:
        n_all, n_rows = sum(n_read for n_read, _ in held), sum(len(batch) for _, batch in held)
    if n_rows < n_all and not drop_missing:
        rows.refuse_missing(n_all - n_rows)
    if n_rows < 2:
        raise InputError(
            f"The file has {n_rows} complete rows of {n_all:,}, but cross-validation needs at "
            "least 2. Use --drop for any column that is mostly empty."
        )
    if held is None and n_rows * len(readings) > _HELD_VALUES:
        return Stream(partial(rows.chunks, readings), n_rows), n_all - n_rows
    return Stream(list(rows.chunks(readings, held)).copy, n_rows), n_all - n_rows


class _Rows:
    """The queries on the columns in use. A row is complete if none of them is missing in it."""

    def __init__(self, data: DataFile, columns: Columns, classifies: bool) -> None:
        labels = [*columns.labels, *columns.categorical, *[columns.target] * classifies]
        self._data, self._categorical = data, columns.categorical
        self._cells = {
            name: ColumnSql(data, place, name in labels) for name, place in columns.places.items()
        }
        parsed = "".join(each.parsed for each in self._cells.values())
        self._table = f"(SELECT *{parsed} FROM {data.table})"
        self._flags = ", ".join(each.is_missing for each in self._cells.values())
        self._complete = f"(NOT list_bool_or([{self._flags}]))"
        self._spellings = {name: Spellings(name) for name in self._cells}

    def survey(self, limit: str = "") -> Any:
        """The numbers of rows and of complete ones, and then each column's reading."""
        tests = ", ".join(each.best_reading("complete") for each in self._cells.values())
        rows = f"(SELECT *, {self._complete} AS complete FROM (FROM {self._table}{limit}))"
        return self._data.first_row(
            f"SELECT count(*), count(*) FILTER (complete), {tests} FROM {rows}"
        )

    def _batches(self, readings: Readings) -> Iterator[tuple[int, Any]]:
        """Each batch's number of rows, and its complete rows."""
        values = ", ".join(map(ColumnSql.read, self._cells.values(), readings))
        relation = self._data.query(f"SELECT {values}, {self._complete} FROM {self._table}")
        for batch in relation.to_arrow_reader(max(1024, _BATCH_VALUES // len(readings))):
            *arrays, complete = batch.columns
            kept = pyarrow.RecordBatch.from_arrays(arrays, names=list(self._cells))
            yield len(batch), kept.filter(complete) if complete.false_count else kept

    def hold(self, readings: Readings) -> list[tuple[int, Any]] | None:
        """All the batches, or None if they are too many or a cell does not fit its reading."""
        held, n_values = [], 0
        for n_read, batch in self._batches(readings):
            n_values += batch.num_rows * batch.num_columns
            if n_values > _HELD_VALUES or any(array.null_count for array in batch.columns):
                return None
            held.append((n_read, batch))
        return held

    def chunks(self, readings: Readings, held: Any = None) -> Iterator[Any]:
        for _, batch in held or self._batches(readings):
            arrays = []
            for name, reading, array in zip(self._cells, readings, batch.columns, strict=True):
                if name in self._categorical:
                    array = array.dictionary_encode()
                elif self._data.is_text and reading is None:
                    self._spellings[name].check(array.unique().to_pylist())
                arrays.append(array)
            yield pyarrow.Table.from_arrays(arrays, names=list(self._cells))

    def refuse_missing(self, count: int) -> NoReturn:
        data, cells = self._data, self._cells
        texts = ", ".join(f"{each.raw}::VARCHAR" for each in cells.values())
        numbered = f"(SELECT *, row_number() OVER () - 1 AS row FROM {self._table})"
        sql = f"SELECT row, [{self._flags}], [{texts}] FROM {numbered} WHERE NOT {self._complete}"
        row, are_missing, found = data.first_row(sql)
        place = are_missing.index(True)
        what = repr(found[place]) if found[place] else "no value"
        others = f", the first of {count:,} rows with missing values" * (count > 1)
        marker = " If that is a real value, pass --missing ''." * bool(
            found[place] and data.is_text
        )
        raise InputError(
            f"Column {list(cells)[place]!r} has {what} in row {row}{others}. Pass --drop-missing "
            f"to leave such rows out, or --drop the column.{marker}"
        )
