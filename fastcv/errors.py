"""The errors with which fastcv refuses a request. Any other error from it is a bug."""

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
