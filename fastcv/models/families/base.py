"""What Newton's method needs to know of a loss, which is a convex function of a row's outputs."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from fastcv.runtime.compile import Floats


class Family:
    """``outputs`` are linear predictors, and ``truth`` the targets, each with a column per row.

    A row's Hessian, in its outputs, is the sum of ``curvature * outer(d, d)`` over the rows ``d``
    of ``directions``.
    """

    add_gradients: ClassVar[Callable[..., None]]
    """A kernel that calls `gradients.sweep` with the family's residuals."""
    separation: ClassVar[str]
    """Says, in an error, what it means that the likelihood has no maximum."""

    directions: Floats = np.ones((1, 1))

    def null_outputs(self, means: Floats) -> Floats:
        """The best constants (sets, outputs), from the means of y or the shares of the classes."""
        raise NotImplementedError

    def curvatures(self, outputs: Floats) -> Floats:
        """A row for each of ``directions``."""
        raise NotImplementedError

    def gains(self, moves: Floats, truth: Floats) -> Floats:
        """Linear in a move of the outputs. A row's loss falls for ever if none is negative."""
        raise NotImplementedError


class OneOutputFamily(Family):
    """Its third and fourth derivatives are no larger than its second; see `solvers.left_out`."""

    def derivatives(self, outputs: Floats, truth: Floats) -> tuple[Any, Any, Any]:
        """The first three."""
        raise NotImplementedError

    def most_curvature(self, outputs: Floats, reach: Floats) -> Floats:
        """The largest second derivative within ``reach`` of each output."""
        raise NotImplementedError
