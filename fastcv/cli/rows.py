"""The columns and rows of a file that the options ask for, as a `Stream`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import pyarrow

from fastcv.cli.cells import Cells
from fastcv.cli.file import DataFile
from fastcv.cli.spellings import Spellings
from fastcv.data.chunked.stream import Stream
from fastcv.data.frames.naming import unknown_column

_BATCH_VALUES = 1 << 21
_HELD_VALUES = 1 << 25
_SKIP_ROWS = "If lines stand above the header, pass their number as --skip-rows."


class Columns(NamedTuple):
    """``places`` has the place in the file of each column in use. ``labels`` split the rows."""

    places: dict[str, int]
    target: str
    features: list[str]
    labels: list[str]
    categorical: list[str]


def choose_columns(
    data: DataFile,
    roles: Mapping[str, str | None],
    features: Sequence[str] | None,
    drop: Sequence[str] | None,
    categorical: Sequence[str] | None,
) -> Columns:
    """``roles`` maps the options that name one column, the target first, to their values."""
    names = _names(data)

    def known(option: str, name: str) -> str:
        if name not in names:
            _refuse_name(option, name, names, data.is_text)
        return name

    def listed(option: str, values: Sequence[str] | None) -> list[str]:
        split = [[each] if each in names else each.split(",") for each in values or ()]
        return [known(option, name.strip()) for each in split for name in each]

    target, *labels = (known(option, name) for option, name in roles.items() if name is not None)
    wanted, dropped = listed("--features", features), listed("--drop", drop)
    if target in wanted:
        raise ValueError(f"--features names the target, {target!r}. Leave it out of them.")
    wanted = wanted or [name for name in names if name not in (target, *labels)]
    used = {name for name in wanted if name not in dropped}
    places = {}
    for place, name in enumerate(names):
        if name in places:
            raise ValueError(f"Two columns are named {name!r}. Rename one, or use --drop.")
        is_unnamed = not data.names[place] and not features
        if name in used and is_unnamed:
            _check_empty(data, place, name)
        elif name in used or name in (target, *labels):
            places[name] = place
    kept = [name for name in places if name in used]
    return Columns(places, target, kept, labels, listed("--categorical", categorical))


def _names(data: DataFile) -> list[str]:
    return [name or f"column{place}" for place, name in enumerate(data.names, 1)]


def _refuse_name(option: str, name: str, names: list[str], is_text: bool) -> NoReturn:
    if is_text and len(names) == 1:
        raise ValueError(
            f"The file reads as the single column {names[0]!r:.80}, as when its lines differ in "
            f"their number of cells. {_SKIP_ROWS} Otherwise mend the odd line, which may hold "
            "only spaces."
        )
    message = unknown_column(option, name, names)
    hint = f" The first line must name the columns. {_SKIP_ROWS}"
    raise ValueError(message + hint * (is_text and option == "--target" and message[-1] != "?"))


def _check_empty(data: DataFile, place: int, name: str) -> None:
    """A trailing separator makes a column with no name and no values, which can be ignored."""
    found = data.first_row(f"SELECT c{place} FROM {data.table} WHERE c{place} != ''")
    if found is not None:
        raise ValueError(
            f"Column {place + 1} has no name, but has values such as {found[0]!r:.60}. Name it or, "
            f"if it numbers the rows, pass --drop {name}. {_SKIP_ROWS}"
        )


def as_stream(
    data: DataFile, columns: Columns, classifies: bool, drop_missing: bool
) -> tuple[Stream, int]:
    """The stream, and the number of rows left out. One pass finds each column's type."""
    labels = [*columns.labels, *columns.categorical, *[columns.target] * classifies]
    cells = {name: Cells(data, place, name in labels) for name, place in columns.places.items()}
    complete = f"(NOT list_bool_or([{', '.join(each.is_missing for each in cells.values())}]))"
    rows = f"(SELECT *, {complete} AS complete FROM {data.table})"
    tests = ", ".join(each.best_reading("complete") for each in cells.values())
    survey = f"SELECT count(*), count(*) FILTER (complete), {tests} FROM {rows}"
    n_all, n_rows, *readings = data.first_row(survey)
    if n_rows < n_all and not drop_missing:
        _refuse_missing(data, cells, complete, n_all - n_rows)
    if n_rows < 2:
        raise ValueError(
            f"The file has {n_rows} complete rows of {n_all:,}, but cross-validation needs at "
            "least 2. Use --drop for any column that is mostly empty."
        )
    values = ", ".join(map(Cells.read, cells.values(), readings))

    watched = {
        name: Spellings(name)
        for name, reading in zip(cells, readings, strict=True)
        if data.is_text and reading is None and name not in columns.categorical
    }

    def make_chunks() -> Iterator[Any]:
        relation = data.query(f"SELECT {values} FROM {rows} WHERE complete")
        for batch in relation.to_arrow_reader(max(1024, _BATCH_VALUES // len(cells))):
            for name, array in zip(cells, batch.columns, strict=True):
                if name in watched:
                    watched[name].check(array.unique().to_pylist())
            arrays = [
                array.dictionary_encode() if name in columns.categorical else array
                for name, array in zip(cells, batch.columns, strict=True)
            ]
            yield pyarrow.table(arrays, names=list(cells))

    if n_rows * len(cells) <= _HELD_VALUES:  # Parsing costs a hundred times what a pass does.
        return Stream(list(make_chunks()).copy, n_rows), n_all - n_rows
    return Stream(make_chunks, n_rows), n_all - n_rows


def _refuse_missing(data: DataFile, cells: dict[str, Cells], complete: str, count: int) -> NoReturn:
    flags = ", ".join(each.is_missing for each in cells.values())
    texts = ", ".join(f"{each.raw}::VARCHAR" for each in cells.values())
    numbered = f"(SELECT *, row_number() OVER () - 1 AS row FROM {data.table})"
    sql = f"SELECT row, [{flags}], [{texts}] FROM {numbered} WHERE NOT {complete}"
    row, are_missing, found = data.first_row(sql)
    place = are_missing.index(True)
    what = repr(found[place]) if found[place] else "no value"
    others = f", the first of {count:,} rows with missing values" * (count > 1)
    marker = " If that is a real value, pass --missing ''." * bool(found[place] and data.is_text)
    raise ValueError(
        f"Column {list(cells)[place]!r} has {what} in row {row}{others}. Pass --drop-missing to "
        f"leave such rows out, or --drop the column.{marker}"
    )
