"""SQL for the cells of one column: which are missing, and what type all of them allow."""

from fastcv.cli.file import DataFile

_WHOLE = r"[+-]?\d{1,18}"
_EXACT_FLOATS = 2**53


class Cells:
    """A ``label`` column tells rows apart, so long ids must not be rounded to floats."""

    def __init__(self, data: DataFile, place: int, is_label: bool) -> None:
        self.raw = self._as_it_stands = cell = f"c{place}"
        self.is_missing = f"{cell} IS NULL"
        self._readings: list[tuple[str, str]] = []
        if not data.is_text:
            self.is_missing += f" OR isnan({cell})" * (data.types[place] in ("FLOAT", "DOUBLE"))
            return
        self.is_missing = f"list_contains($missing, {cell})"
        self._as_it_stands = f"nfc_normalize({cell})"  # An accent can be written in two ways.
        # Beside decimal commas a point groups thousands, and must not pass for a decimal mark.
        spelled = cell if data.decimal == "." else f"translate({cell}, ',.', '.,')"
        number = f"try_cast({spelled} AS DOUBLE)"
        if is_label:
            self._readings = [
                (f"regexp_full_match({cell}, '{_WHOLE}')", f"try_cast({cell} AS BIGINT)"),
                (f"coalesce(abs({number}) < {_EXACT_FLOATS}, false)", number),
            ]
        else:
            self._readings = [(f"{number} IS NOT NULL", number)]

    def best_reading(self, counted: str) -> str:
        """An aggregate: the number of the first reading that fits each ``counted`` row."""
        cases = "".join(
            f"WHEN bool_and({fits}) FILTER ({counted}) THEN {number} "
            for number, (fits, _) in enumerate(self._readings)
        )
        return f"CASE {cases}END" if cases else "NULL"

    def read(self, reading: int | None) -> str:
        """The cell under one of its readings, or as it stands."""
        return self._as_it_stands if reading is None else self._readings[reading][1]
