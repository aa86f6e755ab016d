"""An approximate inverse of each lane's Hessian, which sets how many steps a solve takes.

It divides by the diagonal. Where correlated columns have made a solve long, dense rows add the
inverse of one correlation matrix C, which all lanes and classes share: ``D^-1/2 inv(C) D^-1/2``.

A softmax ignores a move that is alike in all classes, and only the penalty would undo it. So if
classes have diagonals of their own, each term of a step is then centred over them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcv.engines.sparse.products import dots
from fastcv.runtime.compile import Floats


class Preconditioner(NamedTuple):
    """``inverses`` (outputs, terms, lanes) are the diagonal's. ``decorrelate`` applies inv(C).

    ``is_centred`` (outputs, lanes) has 1 for the classes to centre, and otherwise 0.
    """

    inverses: Floats
    is_centred: Floats
    decorrelate: Callable[[Floats], Floats] | None = None

    def factors(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Two arrays whose product is the step for ``residuals``, before it is centred."""
        if self.decorrelate is None:
            return residuals, self.inverses
        roots = np.sqrt(self.inverses)
        return self.decorrelate(residuals * roots), roots

    def squared_norms(self, residuals: Floats) -> Floats:
        return dots(residuals, np.multiply(*self.factors(residuals)))
