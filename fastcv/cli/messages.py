"""Errors of the library and of DuckDB, on one line and in terms of the command's options."""

import re

from fastcv.data.frames.levels import ColumnError

_COLUMN_ADVICE = {
    "numbers": (
        "For decimal commas pass --decimal ','; for a cell that marks a missing value, --missing "
        "with its text; for labels, --categorical, or a classifier if it is the target. Otherwise "
        "write plain numbers, with no units or thousands separators, or --drop the column."
    ),
    "unique": "Leave it out with --drop or, if they are labels, name it in --categorical.",
    "dates": "Leave it out with --drop, or order the rows by it with --times.",
    "missing": "Pass --drop-missing.",
    "type": "Leave it out with --drop.",
}
_READER_ADVICE = {
    r"not \S+ encoded|Invalid unicode": (
        "The file is not text in the encoding assumed. Pass --encoding latin-1 or --encoding "
        "utf-16, or save it as CSV in UTF-8."
    ),
    "Error when sniffing": (
        "The file's lines do not form a table: they differ in their number of cells or in their "
        "line endings, or a quote is out of place. For lines above the header pass --skip-rows, "
        "and for UTF-16 pass --encoding utf-16. Otherwise save it again as CSV."
    ),
}


def explain(error: Exception) -> str:
    """What went wrong, and the option that settles it if there is one."""
    if isinstance(error, ColumnError):
        return f"{error.args[0]}. {_COLUMN_ADVICE[error.args[1]]}"
    text = str(error)
    if not re.match(r"[A-Z][\w ]* Error: ", text):  # DuckDB's errors also arrive through Arrow.
        return " ".join(text.splitlines())
    cause = re.split(r"\n+(?:Possible|LINE )", text)[0]
    for pattern, advice in _READER_ADVICE.items():
        if re.search(pattern, cause):
            return advice
    return "The file cannot be read. " + "; ".join(
        line[:200] for line in cause.splitlines() if line
    )
