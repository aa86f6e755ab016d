"""The error that lists the columns that cannot be used."""

from collections.abc import Iterable
from itertools import chain

from fastcv.errors import InputError

MISSING_ADVICE = (
    "Pass drop_missing=True to leave those rows out or, for a feature, give a fastcv model "
    'impute="mean" or "median".'
)
_MOST_SHOWN = 20
_ADVICE = {
    "numbers": (
        "Make every cell a number. If they are labels, make a feature categorical or, for y, use "
        "a classifier: fastcv.LDA or fastcv.RidgeClassifier."
    ),
    "unique": "Drop the column or, if they are labels, make it categorical.",
    "dates": (
        "Convert them to numbers, such as days, or drop the column, or pass it as times with "
        'method="timeseries".'
    ),
    "missing": MISSING_ADVICE,
    "missing in new rows": 'Drop those rows, or fit the model with impute="median".',
    "infinite": "Drop those rows, or fill them in.",
    "large": "Rescale the column.",
    "unnamed": "Drop it or, if it is a feature, give it a name.",
    "type": "Convert the column, or leave it out of the model.",
}


class ColumnError(InputError):
    """Columns that cannot be read without a guess. The arguments: each one's problem and cause."""

    @classmethod
    def of(cls, problems: Iterable[tuple[str, str]]) -> "ColumnError":
        return cls(*chain.from_iterable(problems))

    @property
    def problems(self) -> list[tuple[str, str]]:
        """What is wrong with each column, and a word for the kind of problem."""
        return list(zip(self.args[::2], self.args[1::2], strict=True))

    def __str__(self) -> str:
        advice = dict(_ADVICE)  # Each piece is given once.
        lines = [f"{problem}. {advice.pop(cause, '')}".strip() for problem, cause in self.problems]
        if len(lines) == 1:
            return lines[0]
        listed = "".join(f"\n- {line}" for line in lines[:_MOST_SHOWN])
        more = f"\n- and {len(lines) - _MOST_SHOWN:,} more." * (len(lines) > _MOST_SHOWN)
        return f"{len(lines):,} columns cannot be used as they are:{listed}{more}"
