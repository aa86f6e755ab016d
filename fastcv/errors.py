"""The errors with which fastcv refuses a request. Any other error from it is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager

from numpy.linalg import LinAlgError


class RefusalError(Exception):
    """A request that fastcv will not answer. The message names the cause and the way out."""


class InputError(RefusalError, ValueError):
    """An argument has a value that cannot be used."""


class InputTypeError(RefusalError, TypeError):
    """An argument is the wrong kind of thing."""


class ConvergenceError(RefusalError, LinAlgError):
    """A solver could not reach the digits that are promised."""


class MemoryLimitError(RefusalError, MemoryError):
    """The work would not fit in memory."""


class FitError(RuntimeError):
    """An outside estimator failed on one split. Its own error is the cause."""


@contextmanager
def errors_prefixed(place: str) -> Iterator[None]:
    """Say in which of many runs some input was refused, or a fit failed."""
    try:
        yield
    except (InputError, FitError) as error:
        kind = FitError if isinstance(error, FitError) else InputError
        raise kind(f"{place}: {error}") from error
