"""What the cells of a column are read as: numbers, dates or text.

A *conversion* takes an Arrow array, and raises ``ValueError`` unless every cell fits it or is null.
"""

import datetime
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute as pc

from fastcv.errors import InputError
from fastcv.folds.time_order import order_times

Conversion = Callable[[Any], Any]

_EXACT_FLOATS = 2.0**53
# A label or a time is a number only in a spelling that is plainly one. 007 and 7 may be two ids,
# and so may 1.1 and 1.10, or 12E3 and 12000.
_WHOLE = r"^-?(0|[1-9]\d*)$"
_LABEL = r"^[+-]?(0|[1-9]\d{0,14})([.,](0|\d*[1-9]))?(e[+-]\d+)?$"
_TIME = r"^[+-]?(0|[1-9]\d{0,14})?([.,]\d*)?([eE][+-]?\d+)?$"


class Reading(NamedTuple):
    """A column is read by the first of ``conversions`` that fits all of its cells.

    ``wants`` names what it must hold, for the error if none does.
    """

    conversions: Sequence[Conversion]
    wants: str = "numbers"

    def settled(self, places: Collection[int]) -> "Reading":
        """The reading of a whole column whose blocks took the conversions at ``places``.

        Labels and times widen to hold every block. Among numbers, text is a mistake.
        """
        place = min(places) if self.wants == "numbers" else max(places)
        return self._replace(conversions=[self.conversions[place]])

    def convert(self, cells: Any) -> tuple[int | None, Any]:
        """The place of the first conversion that fits, and the values; or None, and the cells."""
        for place, conversion in enumerate(self.conversions):
            try:
                return place, conversion(cells)
            except ValueError:
                continue
        return None, cells

    def first_misfit(self, cells: Any) -> int:
        """The first cell that no conversion can read along with those before it."""
        return bisect_left(
            range(1, len(cells)), True, key=lambda stop: self.convert(cells[:stop])[0] is None
        )


class Readings:
    """The reading of a column of text for each use that it can have."""

    def __init__(self, decimal: str) -> None:
        numbers = partial(_as_numbers, decimal=decimal)
        whole = partial(_if_spelled, _WHOLE, _as_integers)
        self.number = Reading([numbers])
        self.feature = Reading([partial(_as_amounts, numbers), partial(_as_words, numbers)])
        self.label = Reading([whole, partial(_if_spelled, _LABEL, numbers), _as_text], "labels")
        self.time = Reading([whole, partial(_if_spelled, _TIME, numbers), _as_iso_dates], "times")

    def like(self, fitted: Any) -> Reading:
        """The reading of new rows, for a column that was fitted with this Arrow type."""
        if pyarrow.types.is_integer(fitted):
            return Reading([self.label.conversions[0], *self.number.conversions], "labels")
        if pyarrow.types.is_boolean(fitted):
            return BOOLEANS
        return Reading([_as_text]) if is_text(fitted) else self.number


def dates(date_format: str) -> Reading:
    """The reading of dates in a format of ``strptime``'s."""
    example = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC)
    try:
        datetime.datetime.strptime(example.strftime(date_format), date_format)
    except (ValueError, re.error):
        raise InputError(
            f"--date-format {date_format!r} is not a format of strptime's. Give each code once, "
            "as in %d/%m/%Y."
        ) from None
    return Reading([partial(_as_dates, date_format)], "formatted dates")


def stored_like(labels: Collection[str]) -> Reading:
    """The reading of typed cells, for a column that was fitted on these labels, if on any.

    Text has no booleans, so they are spelled as the fit's were.
    """
    spellings = {label.casefold(): label for label in labels}
    if not spellings or spellings.keys() - {"true", "false"}:
        return AS_STORED
    both = text_array([spellings.get(word, word) for word in ("false", "true")])

    def spelled(cells: Any) -> Any:
        return both.take(cells.cast("int8")) if pyarrow.types.is_boolean(cells.type) else cells

    return Reading([spelled])


def is_text(kind: Any) -> bool:
    return kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())


def text_array(texts: Sequence[str]) -> Any:
    """As ``pyarrow.array``, which would spend a fifth of a second on importing pandas."""
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = map(pyarrow.py_buffer, (ends, b"".join(encoded)))
    return pyarrow.StringArray.from_buffers(len(texts), *buffers)


def _as_text(cells: Any) -> Any:
    if pc.string_is_ascii(cells).false_count:
        return pc.utf8_normalize(cells, "NFC")  # An accent can be written in two ways.
    return cells


def _as_numbers(cells: Any, decimal: str) -> Any:
    if decimal == ",":
        if pc.match_substring(cells, ".").true_count:
            raise ValueError("Beside decimal commas, a point groups thousands.")
        cells = pc.replace_substring(cells, ",", ".")
    cells[:8].cast(pyarrow.float64())  # A cast that fails is slow, so try a few cells first.
    return cells.cast(pyarrow.float64())


def _as_integers(cells: Any) -> Any:
    return cells.cast(pyarrow.int64())


def _if_spelled(pattern: str, conversion: Conversion, cells: Any) -> Any:
    if pc.match_substring_regex(cells, pattern).false_count:
        raise ValueError("A cell is spelled otherwise.")
    return conversion(cells)


def _as_amounts(numbers: Conversion, cells: Any) -> Any:
    """Numbers, unless they are ids: whole, with leading zeros or more digits than a float holds."""
    values = numbers(cells)
    array = np.from_dlpack(values.drop_null())
    if np.array_equal(array, np.floor(array)):
        is_long = np.abs(array).max(initial=0) >= _EXACT_FLOATS
        suspects = cells if is_long else cells.filter(pc.starts_with(cells, "0"))
        if pc.match_substring_regex(suspects, r"^(0\d+|\d{16,})$").true_count:
            raise ValueError("The cells are ids.")
    return values


def _as_words(numbers: Conversion, cells: Any) -> Any:
    """Text, unless it is all digits: only the user knows whether ids are labels or amounts."""
    try:
        numbers(cells)
    except ValueError:
        return _as_text(cells)
    raise ValueError("The cells are ids.")


def _as_iso_dates(cells: Any) -> Any:
    """The cells as they stand, if the library can put them in order."""
    distinct = cells.unique().drop_null()
    if len(distinct):
        order_times(distinct, len(distinct))
    return cells


def _as_stored_times(cells: Any) -> Any:
    if isinstance(cells, pyarrow.ExtensionArray):
        return cells.storage
    return _as_iso_dates(cells) if is_text(cells.type) else cells


def _as_dates(date_format: str, cells: Any) -> Any:
    """Arrow's own ``strptime`` would take 31 February for a day in March."""
    coded = cells.cast(pyarrow.string()).dictionary_encode()
    parsed = [datetime.datetime.strptime(text, date_format) for text in coded.dictionary.tolist()]
    return pyarrow.array(parsed, pyarrow.timestamp("us")).take(coded.indices)


def _as_nothing(cells: Any) -> Any:
    if cells.null_count < len(cells):
        raise ValueError("The column has values.")
    return cells


AS_STORED = Reading([lambda cells: cells])
BOOLEANS = Reading([lambda cells: cells.cast(pyarrow.bool_())], "booleans")
STORED_TIMES = Reading([_as_stored_times], "times")
EMPTY = Reading([_as_nothing], "nothing")
