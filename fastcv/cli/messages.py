"""Errors on one line, and in terms of the command's options."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow

from fastcv.cli.text_file import SKIP_ROWS
from fastcv.data.column_error import ColumnError

_IN_FULL, _MOST_LISTED = 2, 50
_DROP_MISSING = (
    "Pass --drop-missing to leave out the rows that lack a value. For a feature, you can also pass "
    "--impute median, or --drop the column."
)
_ADVICE = {
    "numbers": (
        "For labels pass --categorical or, if they are the target, --model "
        "logistic; for decimal commas, --decimal ','; for a cell that marks a missing "
        "value, --missing with its text. Otherwise write plain numbers, with no units or thousands "
        "separators, or --drop the column."
    ),
    "booleans": "Write true and false, as in the rows of the fit.",
    "ids": (
        "Name it in --categorical if they are labels, in --numeric if they are amounts, or in "
        "--drop."
    ),
    "unique": "Leave it out with --drop or, if they are labels, name it in --categorical.",
    "dates": (
        "Leave it out with --drop or, to test on later rows than those trained on, name it in "
        "--times and pass --method timeseries."
    ),
    "times": (
        "Times are plain numbers, or ISO dates such as 2024-01-31. For other dates pass their "
        "format, as in --date-format %d/%m/%Y, and for numbers with leading zeros, --numeric."
    ),
    "formatted dates": "Mend the cell, or give the --date-format that it has.",
    "spelling": (
        "Spell each label one way and remove any totals or, if the labels are right as they "
        "stand, name the column in --categorical."
    ),
    "unnamed": f"If it is a feature, give it a name. {SKIP_ROWS}",
    "infinite": "Mend the cell, or pass its text as --missing along with --drop-missing.",
    "missing": _DROP_MISSING,
    "marked": f"{_DROP_MISSING} If such text is a real value, pass --missing ''.",
}


class Problem(NamedTuple):
    """A sentence about one column, without its full stop, and the key to its advice.

    ``brief`` stands for the sentence in a long list.
    """

    text: str
    cause: str
    brief: str


def describe(problems: Sequence[Problem]) -> str:
    """Every problem, with the advice for each cause given once."""
    by_cause: dict[str, list[Problem]] = {}
    for problem in problems:
        by_cause.setdefault(problem.cause, []).append(problem)
    if "marked" in by_cause:
        by_cause["marked"] += by_cause.pop("missing", [])
    sentences = []
    for cause, alike in by_cause.items():
        sentences += [f"{problem.text}." for problem in alike[:_IN_FULL]]
        if others := [problem.brief for problem in alike[_IN_FULL:]]:
            sentences.append(f"Likewise {shortlist(others)}.")
        sentences.append(_ADVICE.get(cause, "Leave it out with --drop."))
    return " ".join(sentences)


def shortlist(items: Sequence[str]) -> str:
    """The items, or as many as anyone would read: a file can have thousands of bad columns."""
    more = f" and {len(items) - _MOST_LISTED:,} more" * (len(items) > _MOST_LISTED)
    return ", ".join(items[:_MOST_LISTED]) + more


def explain(error: Exception) -> str:
    """What went wrong, and the option that settles it if there is one."""
    if isinstance(error, ColumnError):
        return describe([Problem(text, cause, text) for text, cause in error.problems])
    if isinstance(error, UnicodeError):
        return (
            f"The file is not text in the encoding assumed ({error}). Pass the --encoding that it "
            "was saved in, such as cp1252, utf-16 or utf-16-le, or save it as CSV in UTF-8."
        )
    text = " ".join(str(error).splitlines())
    return f"The file cannot be read. {text}" if isinstance(error, pyarrow.ArrowException) else text
