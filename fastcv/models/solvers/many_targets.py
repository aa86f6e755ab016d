"""Score a ridge path on many targets without forming any coefficients.

In the eigenvectors of the training set, a target's slopes are ``z * d``, where
``d = 1 / (e + alpha)``. Its test error needs ``sum(G[j, k] z[j] z[k] d[j] d[k])``, a matrix product
for each alpha. But ``d[j] d[k] = (d[j] - d[k]) / (e[k] - e[j])``, which takes alpha out of the
double sum, so one product serves them all. Pairs of close eigenvalues are summed directly.
"""

import numpy as np

from fastcv.models.solvers.spectrum import Spectrum
from fastcv.runtime.compile import Floats
from fastcv.summaries.moments import mirrored
from fastcv.summaries.summary import MAX_GROWTH

_CLOSE = 1e-4
_MAX_CLOSE_PAIRS = 8  # Per eigenvalue.


def path_errors(
    spectrum: Spectrum, alphas: Floats, basis: Floats, levels: Floats, test: Floats
) -> Floats | None:
    """Sums of squared errors (alphas, targets), or None if this way would lose digits.

    ``basis`` holds each eigenvector's coefficients for rows, ``levels`` each target's prediction at
    the training centre, and ``test`` the test rows' cross-products.
    """
    _, eigenvalues, projections = spectrum
    n_terms, n_targets = basis.shape[1], len(levels)
    gaps = eigenvalues - eigenvalues[:, None]
    is_close = np.abs(gaps) <= _CLOSE * eigenvalues
    is_close |= is_close.T
    j, k = np.nonzero(is_close)
    if len(j) > _MAX_CLOSE_PAIRS * len(eigenvalues):
        return None

    gram = mirrored(test[:n_terms, :n_terms])
    cross, squares = np.split(test[:, n_terms : n_terms + n_targets], [n_terms])
    rotated = basis @ gram @ basis.T
    quotients = np.divide(rotated, gaps, out=np.zeros_like(gaps), where=~is_close)
    gains = 1 / (eigenvalues[:, None] + alphas)

    constant = squares[0] + levels * (levels * gram[0, 0] - 2 * cross[0])
    linear = projections @ quotients.T - (cross.T - np.outer(levels, gram[0])) @ basis.T
    errors = constant[:, None] + 2 * (projections * linear) @ gains
    errors += (projections[:, j] * projections[:, k]) @ (rotated[j, k, None] * gains[j] * gains[k])

    magnitudes = np.abs(projections)
    lengths = (np.abs(basis) @ np.sqrt(gram.diagonal())) ** 2 / n_terms
    sizes = (magnitudes * (magnitudes @ np.abs(quotients).T)) @ gains
    sizes += squares.T + (projections**2 * lengths) @ gains**2
    return errors.T if (sizes <= MAX_GROWTH * errors).all() else None
