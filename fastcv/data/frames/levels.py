"""The levels of a text column: what they are, whether they are labels, and their dummies."""

import itertools
import re
from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastcv.data.arrays import Dummies
from fastcv.data.column_error import ColumnError as ColumnError
from fastcv.data.kinds import label_kind
from fastcv.folds.cells import look_up
from fastcv.runtime.compile import Ints

MOST_LEVELS = 100_000  # Bounds what a column of ids can cost a stream before it is refused.
_FEW_LEVELS = 10
_SIGNS = r"[-+−(\s$€£¥]*"
_NUMBER = re.compile(rf"{_SIGNS}[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-)%\s$€£¥]*")
_DATE = re.compile(
    r"\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|(19|20)\d\d-[01]\d$|\d\d?:\d\d"
    r"|\d\d?\.?[- ][^\W\d]{3,9}\.?[- ]\d\d|[^\W\d]{3,9}\.? \d\d?, \d{4})"
)


class TextColumn(NamedTuple):
    """Some rows of a text column, as codes into ``levels``; -1 is missing.

    ``declared`` says that the column's type is categorical, which leaves nothing to guess.
    """

    name: Any
    codes: Ints
    levels: list[Any]
    declared: bool


class Census(NamedTuple):
    """What is known of a text column: each level's first row, and the missing rows."""

    name: Any
    declared: bool
    first_rows: dict[Any, int]
    n_missing: int
    first_missing: int

    @classmethod
    def of(cls, labels: TextColumn, offset: int = 0) -> "Census":
        codes, n_levels = labels.codes, len(labels.levels)
        firsts = np.full(n_levels + 1, len(codes))  # The last is for code -1.
        for start in range(0, len(codes), 1 << 14):  # The first block usually has every level.
            block = codes[start : start + (1 << 14)]
            np.minimum.at(firsts, block, np.arange(start, start + len(block)))
            if firsts[:-1].max(initial=0) < len(codes):
                break
        first_rows = dict(zip(labels.levels, (offset + firsts[:-1]).tolist(), strict=True))
        missing = np.flatnonzero(codes < 0)
        first_missing = offset + int(missing[0]) if len(missing) else 0
        return cls(labels.name, labels.declared, first_rows, len(missing), first_missing)

    def merge(self, later: "Census") -> "Census":
        merged = self._replace(
            first_rows=later.first_rows | self.first_rows,
            n_missing=self.n_missing + later.n_missing,
            first_missing=(self if self.n_missing else later).first_missing,
        )
        if len(merged.first_rows) > MOST_LEVELS:
            merged.refuse_numbers_and_dates()
            merged._refuse_unique(f"over {MOST_LEVELS:,} distinct values")
        return merged

    def levels(self, n_rows: int, imputes: bool = False) -> list[Any]:
        """The levels in sorted order, if the column is fit to become dummies.

        If a model ``imputes`` and some rows are missing, their level is None, and comes last.
        """
        n_levels = len(self.first_rows)
        if not self.declared:
            self.refuse_numbers_and_dates()
            if n_levels == n_rows or n_levels > max(_FEW_LEVELS, n_rows // 2):
                self._refuse_unique(f"{n_levels:,} distinct values in {n_rows:,} rows")
        if not imputes:
            self.refuse_missing()
        try:
            levels = sorted(self.first_rows)
        except (TypeError, ValueError, ArithmeticError):  # They cannot be compared.
            levels = sorted(self.first_rows, key=self.first_rows.__getitem__)
        return [*levels, None] if self.n_missing else levels

    def refuse_missing(self) -> None:
        if self.n_missing:
            others = f", the first of {self.n_missing:,} missing values" * (self.n_missing > 1)
            problem = f"Column {self.name!r} has no value in row {self.first_missing}{others}"
            raise ColumnError(problem, "missing")

    def refuse_other_kinds(self, levels: Sequence[Any]) -> None:
        """Raise for labels such as 7 where ``levels`` are like "7", since none could match."""
        kinds = {label_kind(level) for level in levels if level is not None}
        odd = [level for level in self.first_rows if label_kind(level) not in kinds]
        if kinds and odd:
            raise ColumnError(
                f"Column {self.name!r} holds {label_kind(odd[0])}, {self._such_as(odd[:1])}, but "
                f"was fitted on labels such as {levels[0]!r:.80}",
                "type",
            )

    def refuse_numbers_and_dates(self) -> None:
        if dates := [level for level in self.first_rows if _is_date(level)]:
            raise ColumnError(f"Column {self.name!r} holds dates, {self._such_as(dates)}", "dates")
        if any(map(_is_number, self.first_rows)):
            self.refuse_as_numbers()

    def refuse_as_numbers(self) -> NoReturn:
        """Name the cell that most plainly keeps the column from being numbers."""
        words = [level for level in self.first_rows if not _is_number(level)]
        if len(words) == len(self.first_rows):
            what = "holds text where numbers are needed"
        else:
            what = "mixes numbers with text" if words else "holds numbers written as text"
        odd = words or [level for level in self.first_rows if not _is_plain_number(level)]
        example = self._such_as(odd or list(self.first_rows))
        raise ColumnError(f"Column {self.name!r} {what}, {example}", "numbers")

    def _refuse_unique(self, count: str) -> NoReturn:
        example = self._such_as(list(self.first_rows))
        problem = f"Column {self.name!r} looks like a name or an id, with {count}, {example}"
        raise ColumnError(problem, "unique")

    def _such_as(self, levels: list[Any]) -> str:
        if not levels:
            return "with every value missing"
        level = min(levels, key=self.first_rows.__getitem__)
        return f"such as {level!r:.80} in row {self.first_rows[level]}"


def _is_date(level: Any) -> bool:
    if isinstance(level, str):
        return _DATE.match(level) is not None
    return label_kind(level) == "dates"


def _is_number(level: Any) -> bool:
    return bool(_NUMBER.fullmatch(level)) if isinstance(level, str) else isinstance(level, Number)


def _is_plain_number(level: Any) -> bool:
    return re.fullmatch(r"[-+]?[0-9]*\.?[0-9]*([eE][-+]?[0-9]+)?", str(level)) is not None


def recode(codes: Ints, own: Sequence[Any], levels: Sequence[Any]) -> Ints:
    """Codes into ``own`` as codes into ``levels``, where None is missing. The rest get -1."""
    if own == levels and None not in levels[-1:]:
        return codes
    place_of = dict(zip(levels, itertools.count()))
    places = map(place_of.get, (*own, None), itertools.repeat(-1))
    return look_up(np.fromiter(places, np.int32, len(own) + 1), codes)


def dummy_panel(labels: TextColumn, levels: Sequence[Any]) -> Dummies:
    return Dummies(recode(labels.codes, labels.levels, levels), len(levels))
