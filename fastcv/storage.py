"""The number of the format in which results, folds and models are pickled.

Each pickles a plain state that holds this number, so that the classes inside are free to change.
Format 1 had no number; `results.format_1` migrates it.
"""

from fastcv.errors import InputError

FORMAT = 2


def check_format(number: int) -> None:
    if number > FORMAT:
        raise InputError(
            f"This was saved in format {number}, by a later version of fastcv. Upgrade to open it."
        )
