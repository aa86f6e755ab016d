"""What the iterative solver needs to know of each lane's rows and loss."""

from typing import ClassVar, NamedTuple

import numpy as np

from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.runtime.simd import LANES


class Lanes(NamedTuple):
    """Each lane's split, or -1 for all rows, and its first target.

    ``weights`` (rows, lanes) are the training rows', with their ``totals``, and ``tests`` the test
    rows', if it ``is_scored``. ``scores_own_loss`` says that the model's loss on those is all that
    needs the digits.
    """

    numbers: Ints
    targets: Ints
    weights: Floats
    totals: Floats
    tests: Floats
    is_scored: Bools
    scores_own_loss: bool


class Loss:
    """One in each lane, summed with ``weights`` (rows, lanes).

    ``curvatures`` and ``shares`` are as in `SparseRows.add_hessian_product`, and `at` keeps them up
    to date. ``start`` and ``levels`` (outputs, lanes) are the best intercepts alone, and what is
    added to every output.
    """

    is_quadratic: ClassVar[bool] = False
    may_separate = False
    """Whether it is that of classes, whose curvature fades as a fit separates them."""
    largest_unit: ClassVar[float] = np.inf
    """Outputs may err by no more than `fits.TOLERANCE` of this, however large the test loss."""

    def __init__(self, own: Lanes, weights: Floats, curvatures: Floats, n_outputs: int) -> None:
        self.lanes, self.weights, self.curvatures = own, weights, curvatures
        self.shares = np.empty((n_outputs * (n_outputs > 1), len(weights), LANES))
        self.start, self.levels = np.zeros((2, n_outputs, LANES))

    def at(self, outputs: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Some rows' losses, and their derivatives by the ``outputs``, which are used up."""
        raise NotImplementedError

    def penalties(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Each lane's lasso and ridge penalty."""
        raise NotImplementedError

    def for_scoring(self, coefs: Floats, lane: int) -> Floats:
        """One lane's coefficients (outputs, terms), as scoring reads them. They may be changed."""
        raise NotImplementedError
