"""Rotate the columns of a wide matrix into as many as it has rows.

With ``X' = Q R``, the slopes ``Q z`` give X the outputs that z gives R', and have the norm of z.
"""

import numpy as np
from scipy.linalg import lapack

from fastcv.runtime.compile import Floats

_BLOCK = 32


class Rotation:
    """``columns`` is R'. The matrix is used up."""

    def __init__(self, X: Floats) -> None:
        size = min(X.shape)
        # Unlike the usual QR, this one is blocked all the way down, and twice as quick when narrow.
        reflectors, self._blocks, _ = lapack.dgeqrt(min(_BLOCK, size), X.T, overwrite_a=True)
        self._reflectors = reflectors[:, :size]
        self.columns: Floats = np.tril(reflectors[:size].T)

    def back(self, slopes: Floats) -> Floats:
        """Slopes for the columns of X, from rows of slopes for the rotated ones."""
        padded = np.zeros((len(slopes), len(self._reflectors)))
        padded[:, : slopes.shape[1]] = slopes
        back: Floats = lapack.dgemqrt(self._reflectors, self._blocks, padded.T, overwrite_c=True)[0]
        return back.T


def cosines(rows: Floats, undo: bool = False) -> Floats:
    """Each row's cosine transform: one more rotation, which mixes the columns.

    A triangle's columns are uneven, and in some sets of its rows they are constant or mere
    rounding. That would slow iterative solves, and send direct ones to the stable route.
    """
    from scipy.fft import dct

    return np.asarray(dct(rows, 3 if undo else 2, norm="ortho")) if rows.size else rows
