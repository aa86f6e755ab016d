"""Estimate what wide ridge costs, by one decomposition of all rows and by one for each split.

Costs are in multiplications, at the pace of a product of matrices. They leave out the fit to all
rows, which both ways need. ``kept`` has the number of each split's training rows.
"""

from fastcv.runtime.compile import Floats

CALLS = 3e7  # What Python adds to a decomposition.
_CALLS_PER_BLOCK = 3e6  # And to leaving out one set of rows, under one alpha.
_PASSES = 400  # For each entry of X that a fit reads.


def kernel_costs(n_rows: int, n_columns: int, kept: Floats, n_alphas: int) -> tuple[float, float]:
    """A path needs eigenvectors, and one alpha only a Cholesky factor."""
    factor, cube = 3, 15 if n_alphas > 1 else 3
    each = kept * n_columns * (kept + _PASSES + 2 * n_alphas) + cube * kept**3
    whole = (cube - factor) * n_rows**3 + _blocks(n_rows, kept, n_alphas, 2)
    return whole, float((each + CALLS).sum())


def stable_costs(n_rows: int, n_columns: int, kept: Floats, n_alphas: int) -> tuple[float, float]:
    """Leaving rows out needs an SVD. A fit with few alphas needs only QR factors."""
    ranks, svd = kept.clip(max=n_columns), 20
    each = kept * n_columns * (4 * ranks + 2 * _PASSES) + min(2 * n_alphas, svd) * ranks**3
    whole = svd * n_rows**2 * min(n_rows, n_columns) + _blocks(n_rows, kept, n_alphas, 6)
    return whole, float((each + CALLS).sum())


def _blocks(n_rows: int, kept: Floats, n_alphas: int, factor: int) -> float:
    return n_alphas * float((factor * (n_rows - kept) ** 2 * n_rows + _CALLS_PER_BLOCK).sum())
