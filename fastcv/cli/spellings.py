"""Labels in a typed or exported file that are probably not what they seem."""

import re
import unicodedata
from collections.abc import Iterable

from fastcv.errors import InputError

_SUMMARY = re.compile(r"(grand |sub)?totals?:?")


class Spellings:
    """The labels seen so far in one column."""

    def __init__(self, name: str) -> None:
        self._name, self._seen, self._by_key = name, set[str](), dict[str, str]()

    def check(self, labels: Iterable[str]) -> None:
        """Raise if a label repeats another in a different spelling, or marks a row of totals."""
        for label in labels:
            if label in self._seen:
                continue
            self._seen.add(label)
            key = _plain(label)
            if (other := self._by_key.setdefault(key, label)) != label:
                self._refuse(f"both {other!r:.60} and {label!r:.60}. Spell one label one way")
            if _SUMMARY.fullmatch(key):
                self._refuse(f"{label!r}, which looks like a row of totals. Remove that row")

    def _refuse(self, problem: str) -> None:
        raise InputError(
            f"Column {self._name!r} has {problem} or, if its labels are right as they stand, "
            "name the column in --categorical."
        )


def _plain(label: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return "".join(filter(str.isprintable, words)).rstrip(".")
