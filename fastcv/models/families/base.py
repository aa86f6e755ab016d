"""What Newton's method needs to know of a loss, which is a convex function of a row's outputs."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastcv.runtime.compile import Floats


class Derivatives(NamedTuple):
    """A row's ``first``, by output. The next two are sums over its ``axes`` (axes, outputs, rows).

    Each term is the axis's entry in ``second`` or ``third``, times that outer power of the axis.
    """

    first: Floats
    axes: Floats
    second: Floats
    third: Floats


def terms_by(fill: Callable[..., None], outputs: Floats, truth: Floats) -> tuple[Any, Any, Any]:
    """`Family.terms` for one output, from a kernel that fills the three rows of its last array."""
    terms = np.empty((3, *outputs.shape))
    fill(outputs.ravel(), np.broadcast_to(truth, outputs.shape).ravel(), terms.reshape(3, -1))
    return terms[0, 0], terms[1], terms[2]


class Family:
    """``outputs`` are linear predictors, and ``truth`` the targets, each with a column per row.

    A row's Hessian, in its outputs, is the sum of ``curvature * outer(d, d)`` over the rows ``d``
    of ``directions``.
    """

    add_gradients: ClassVar[Callable[..., None]]
    """A kernel that calls `gradients.sweep` with the family's residuals."""
    separation: ClassVar[str]
    """Says, in an error, what it means that the likelihood has no maximum."""

    fourth: ClassVar[float] = 1.0
    """Along a move of at most 1 in each direction, the fourth derivative is at most this times the
    second. The third must be at most the second itself."""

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

    def terms(self, outputs: Floats, truth: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's loss less the least that it can be, and `derivatives`' first and second."""
        raise NotImplementedError

    def derivatives(self, outputs: Floats, truth: Floats) -> Derivatives:
        raise NotImplementedError

    def most_curvatures(self, outputs: Floats, reach: Floats) -> Floats:
        """At least `curvatures`, wherever the outputs move by up to ``reach`` in each direction."""
        raise NotImplementedError
