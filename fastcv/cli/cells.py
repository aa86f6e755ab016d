"""SQL for the cells of one column: which are missing, and what type all of them allow."""

from fastcv.cli.file import DataFile, trimmed

_WHOLE = r"[+-]?\d{1,18}"
_EXACT_FLOATS = 2**53


class ColumnSql:
    """A ``label`` column tells rows apart, so long ids must not be rounded to floats.

    ``parsed`` adds to a ``SELECT *`` the column that the other expressions need.
    """

    def __init__(self, data: DataFile, place: int, is_label: bool) -> None:
        self.raw = self._as_it_stands = cell = f"c{place}"
        self.parsed, self.is_missing = "", f"{cell} IS NULL"
        self._readings: list[str] = []  # Each is NULL for a cell that it does not fit.
        if not data.is_text:
            self.is_missing += f" OR isnan({cell})" * (data.types[place] in ("FLOAT", "DOUBLE"))
            return
        text = self.raw = trimmed(cell)
        self.is_missing = f"list_contains($missing, {text})"
        self._as_it_stands = f"nfc_normalize({text})"  # An accent can be written in two ways.
        # Trimming costs more than parsing, so a cell that is a number as it stands is spared it.
        tries, number = [_number(each, data.decimal) for each in (cell, text)], f"n{place}"
        self.parsed = f", coalesce({', '.join(tries)}) AS {number}"
        if not any(map(str.isdigit, "".join(data.missing))):
            self.is_missing = f"if(isfinite({number}), false, {self.is_missing})"
        self._readings = [number]
        if is_label:
            self._readings = [
                f"if(regexp_full_match({text}, '{_WHOLE}'), try_cast({text} AS BIGINT), NULL)",
                f"if(abs({number}) < {_EXACT_FLOATS}, {number}, NULL)",
            ]

    def best_reading(self, counted: str) -> str:
        """An aggregate: the number of the first reading that fits each ``counted`` row."""
        cases = "".join(
            f"WHEN bool_and({value} IS NOT NULL) FILTER ({counted}) THEN {number} "
            for number, value in enumerate(self._readings)
        )
        return f"CASE {cases}END" if cases else "NULL"

    def read(self, reading: int | None) -> str:
        """The cell under one of its readings, or as it stands."""
        return self._as_it_stands if reading is None else self._readings[reading]


def _number(cell: str, decimal: str) -> str:
    # Beside decimal commas a point groups thousands, and must not pass for a decimal mark.
    spelled = cell if decimal == "." else f"translate({cell}, ',.', '.,')"
    return f"try_cast({spelled} AS DOUBLE)"
