"""The columns of a file that the options ask for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from fastcv.cli.file import DataFile, trimmed
from fastcv.data.frames.naming import unknown_column
from fastcv.errors import InputError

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
        raise InputError(f"--features names the target, {target!r}. Leave it out of them.")
    wanted = wanted or [name for name in names if name not in (target, *labels)]
    used = {name for name in wanted if name not in dropped}
    places = {}
    for place, name in enumerate(names):
        if name in places:
            raise InputError(f"Two columns are named {name!r}. Rename one, or use --drop.")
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
        raise InputError(
            f"The file reads as the single column {names[0]!r:.80}, as when its lines differ in "
            f"their number of cells. {_SKIP_ROWS} Otherwise mend the odd line, which may hold "
            "only spaces."
        )
    message = unknown_column(option, name, names)
    hint = f" The first line must name the columns. {_SKIP_ROWS}"
    raise InputError(message + hint * (is_text and option == "--target" and message[-1] != "?"))


def _check_empty(data: DataFile, place: int, name: str) -> None:
    """A trailing separator makes a column with no name and no values, which can be ignored."""
    text = trimmed(f"c{place}")
    found = data.first_row(f"SELECT {text} FROM {data.table} WHERE {text} != ''")
    if found is not None:
        raise InputError(
            f"Column {place + 1} has no name, but has values such as {found[0]!r:.60}. Name it or, "
            f"if it numbers the rows, pass --drop {name}. {_SKIP_ROWS}"
        )
