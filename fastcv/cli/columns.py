"""The columns of a file that the options ask for, and how each is to be read."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow

from fastcv.cli import cells
from fastcv.cli.cells import Reading, Readings
from fastcv.cli.files import DataFile
from fastcv.cli.messages import shortlist
from fastcv.cli.text_file import SKIP_ROWS
from fastcv.data.frames.naming import is_unnamed, suggest_column, unknown_column
from fastcv.errors import InputError


class Column(NamedTuple):
    """``name`` is what the library calls it, and ``place`` its position in the file."""

    name: str
    place: int
    reading: Reading
    is_feature: bool = False
    is_categorical: bool = False
    is_imputed: bool = False

    @property
    def needs_values(self) -> bool:
        """Whether a row that has none here is an error, or is dropped."""
        return self.is_used and not self.is_imputed

    @property
    def is_used(self) -> bool:
        """False for a column with no name, which is read only to see that it is empty."""
        return self.reading.wants != cells.EMPTY.wants


class Header:
    """Finds the columns that options name. ``names`` has a name for each column of the file."""

    def __init__(self, file: DataFile) -> None:
        self._file = file
        self.names = [name or f"column{place}" for place, name in enumerate(file.names, 1)]
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            self._places.setdefault(_folded(name), []).append(place)

    def matches(self, name: str) -> list[int]:
        """The places of a name. Letter case matters only where it tells two columns apart."""
        places = self._places.get(_folded(name), [])
        return [place for place in places if self.names[place] == name] or places

    def place_of(self, name: str, option: str) -> int:
        places = self.matches(name)
        if not places:
            message = unknown_column(option, name, self.names)
            if self._file.is_text and option == "--target" and message[-1] != "?":
                message += f" The first line must name the columns. {SKIP_ROWS}"
            raise InputError(message)
        if len(places) > 1:
            first, second = (self.names[place] for place in places[:2])
            if first == second:
                raise InputError(f"Two columns are named {first!r}. Rename one, or use --drop.")
            raise InputError(
                f"{option} names {name!r}, which could be {first!r} or {second!r}. "
                "Spell it as one of them."
            )
        return places[0]

    def find(self, name: str, option: str) -> str:
        """The name as the file spells it."""
        places = self.matches(name)
        if len({self.names[place] for place in places}) != 1:
            places = [self.place_of(name, option)]
        return self.names[places[0]]

    def find_all(self, values: Sequence[str] | None, option: str) -> set[str]:
        """The columns of an option that takes lists. A name may itself hold a comma."""
        lists = ([value] if self.matches(value) else value.split(",") for value in values or ())
        return {self.find(name, option) for names in lists for name in names}


def choose_columns(
    file: DataFile,
    roles: Mapping[str, str | None],
    lists: Mapping[str, Sequence[str] | None],
    classifies: bool,
    imputes: bool,
    date_format: str | None,
) -> tuple[list[Column], dict[str, str]]:
    """The columns to read, and ``roles`` as the file spells them.

    ``roles`` has the options that name one column, and ``lists`` those that name several.
    """
    header, readings = Header(file), Readings(file.decimal)
    named = {
        option: header.find(name, option) for option, name in roles.items() if name is not None
    }
    listed = {option: header.find_all(values, option) for option, values in lists.items()}
    if named["--target"] in listed["--features"]:
        raise InputError(f"--features names the target, {named['--target']!r}. Leave it out.")
    if both := listed["--numeric"] & listed["--categorical"]:
        raise InputError(f"--numeric and --categorical both name {min(both)!r}. Keep one.")
    if date_format is not None and "--times" not in named:
        raise InputError("--date-format is for the column of --times. Name one, or leave it out.")
    others = set(header.names) - {*named.values(), *file.index_names}
    features = (listed["--features"] or others) - listed["--drop"]

    def reading_of(name: str, place: int) -> Reading:
        if name == named.get("--times") and date_format is not None:
            return cells.dates(date_format)
        if name in others and not listed["--features"] and is_unnamed(file.names[place]):
            return cells.EMPTY  # A trailing separator makes such a column, which is harmless.
        if not file.is_text:
            return cells.STORED_TIMES if name == named.get("--times") else cells.AS_STORED
        if name in listed["--categorical"]:
            return readings.label
        if name in listed["--numeric"] or name == named.get("--weights"):
            return readings.number
        if name in features:
            return readings.feature
        if name == named["--target"] and not classifies:
            return readings.number
        return readings.time if name == named.get("--times") else readings.label

    columns = []
    for name in header.names:
        if name in features or name in named.values():
            place = header.place_of(name, "--features")
            is_imputed = imputes and name not in named.values()
            kinds = (name in features, name in listed["--categorical"], is_imputed)
            columns.append(Column(name, place, reading_of(name, place), *kinds))
    return columns, named


def match_columns(
    file: DataFile, fitted: Sequence[Column], schema: Any, labels: Mapping[str, Collection[str]]
) -> list[Column]:
    """The features of ``fitted`` in a file of new rows, to be read as they were in the fit.

    ``schema`` has the types that they had there, and ``labels`` what each had of text.
    """
    header, readings, columns = Header(file), Readings(file.decimal), []
    features = [column for column in fitted if column.is_feature and column.is_used]
    if not features:
        raise InputError("The model has no features to predict from. Give it some, by --features.")
    if lacking := [column.name for column in features if not header.matches(column.name)]:
        raise InputError(
            f"The file lacks {shortlist(list(map(repr, lacking)))}, which the model is fitted on. "
            f"{suggest_column(lacking[0], header.names)}"
        )
    for column in features:
        kind = schema.field(column.name).type
        kind = kind.value_type if pyarrow.types.is_dictionary(kind) else kind
        reading = readings.like(kind) if file.is_text else cells.stored_like(labels[column.name])
        place = header.place_of(column.name, "The model")
        columns.append(column._replace(place=place, reading=reading))
    return columns


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()
