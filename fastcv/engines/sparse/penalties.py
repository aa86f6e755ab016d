"""The penalty ``l1 * sum(|b|) + l2 * sum(b**2) / 2`` on each lane's slopes b.

A softmax is the same if a term's parameter moves alike in all classes. Only the penalty resists
that, which is far too weak for conjugate gradients to notice beside a column in large units. So
that direction is minimised here, exactly, and is kept out of the gradient.

Parameters have the shape (outputs, terms, lanes). ``is_absent`` (outputs, 1, lanes) marks the
classes that a training set lacks.
"""

import numpy as np

from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.runtime.simd import LANES


def with_least_penalty(parameters: Floats, is_absent: Bools, l1: Floats, l2: Floats) -> Floats:
    """Shift each slope alike in all classes, which changes no probability."""
    parameters, n_classes = parameters.copy(), (~is_absent).sum(axis=0)
    slopes = parameters[:, 1:]
    slopes -= slopes.sum(axis=0) * (l1 == 0) / n_classes * ~is_absent
    for _ in range(len(slopes) * l1.any()):  # The penalty is quadratic until a slope reaches 0.
        pulls = (l2 * slopes + l1 * np.sign(slopes)).sum(axis=0)
        excess = np.abs(pulls) - l1 * ((slopes == 0) & ~is_absent).sum(axis=0)
        wanted = np.where((excess > 1e-12 * l1) & (l1 > 0), excess / (n_classes * l2), 0.0)
        nearest = np.where(slopes * pulls > 0, np.abs(slopes), np.inf).min(axis=0)
        slopes -= np.sign(pulls) * np.minimum(wanted, nearest) * ~is_absent
        if (wanted < nearest).all():
            break
    return parameters


def least_subgradient(
    parameters: Floats, by_loss: Floats, is_absent: Bools, largest: Ints, l1: Floats, l2: Floats
) -> tuple[Floats, Floats | None]:
    """The objective's and, under a lasso, the signs that slopes may take.

    ``by_loss`` is the loss's gradient, and ``largest`` has each lane's largest class.
    """
    is_softmax = len(parameters) > 1
    gradients, signs = by_loss + l2 * parameters, None
    if l1.any():
        joining = np.where(np.abs(gradients) > l1, -np.sign(gradients), 0.0)
        signs = np.where(parameters == 0, joining, np.sign(parameters))
        if is_softmax:  # Were all classes free, one that joins could stand still instead.
            pulls = np.where((parameters != 0) | is_absent, np.inf, np.abs(gradients))
            is_last = np.arange(len(pulls))[:, None, None] == pulls.argmin(axis=0)
            signs[is_last & np.isfinite(pulls) & ((signs != 0) | is_absent).all(axis=0)] = 0.0
        signs[:, 0], signs[:, :, l1 == 0] = np.nan, np.nan  # Either sign.
        gradients = np.where(signs == 0, 0.0, gradients + l1 * np.nan_to_num(signs))
    gradients[:, 0] = by_loss[:, 0]
    if is_softmax:  # Rounding must not push a term in all classes, which the rows never resist.
        is_free = True if signs is None else ((signs != 0) | is_absent).all(axis=0)
        gradients[largest, :, np.arange(LANES)] -= (gradients.sum(axis=0) * is_free).T
    return gradients, signs
