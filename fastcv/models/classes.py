"""What classifiers read from targets of 1 and -1: a column per class, or one for two classes."""

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import EPSILON
from fastcv.runtime.compile import Floats

NEVER = -1e100  # The output for a class that a training set lacks. Infinity would breed NaN.


def class_shares(means: Floats, origin: Origin) -> Floats:
    """Each class's share of the weight (n, classes), from the targets' means about the origin."""
    shares = (means + (origin.target_shift + 1)) / 2
    if origin.n_targets == 1:
        shares = np.hstack([((1 - origin.target_shift) - means) / 2, shares])
    return np.where(shares > 64 * EPSILON, shares, 0.0)


def bar_absent_classes(coefs: Floats, shares: Floats) -> Floats:
    """Rewrite ``coefs``, laid out as in ``Fit``, so that a class with no share is not predicted."""
    if shares.all():
        return coefs
    levels = np.where(shares > 0, 0.0, NEVER)
    levels = np.diff(levels) if shares.shape[1] == 2 else levels
    levels = np.tile(levels, coefs.shape[1] // levels.shape[1])
    coefs[levels != 0] = 0.0
    coefs[:, :, 0] += levels
    return coefs
