"""The hat matrix of ridge on all rows, in the form that kernels apply to one row at a time.

A row z, measured from the origin, has whitened coordinates ``u = z @ basis``. Under candidate c,
two rows' entry in the hat matrix is ``sum(u * u' * filters[:, c])``, times the second one's weight.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastcv.design.transform import CENTRE, EVERY_COLUMN, MAGNITUDE, SCALE, Transform
from fastcv.models.solvers.cholesky import HIDDEN_RANK, solve_in_place
from fastcv.models.solvers.spectrum import (
    Spectrum,
    built_in_penalty,
    penalised,
    spectra_of,
    spectrum_of_problem,
)
from fastcv.runtime.blas import LOWER, NO, dtrtri
from fastcv.runtime.compile import Floats, Indices, Matrix, OutMatrix, kernel
from fastcv.runtime.memory import at
from fastcv.runtime.simd import padded
from fastcv.summaries.moments import Moments
from fastcv.summaries.rows import problem_from_factor
from fastcv.summaries.summary import MAX_GROWTH, Summaries

_NO_FILTERS = np.empty((0, 0))


class Hat(NamedTuple):
    """``filters`` is empty for one candidate, whose filter is all ones. Otherwise the column after
    the candidates' is for the `built_in_penalty`, whose leverages are the largest.

    Leaving out rows whose leverages sum to less than ``1 - margin`` keeps the rank, and the digits.
    """

    basis: Floats
    is_triangular: bool
    filters: Floats
    coefs: Floats
    margin: float
    rank: int


def hat_matrix(total: Summaries, design: Transform, alphas: Floats) -> Hat:
    """The hat matrix for each penalty, from the summary of all rows."""
    if total.factored:
        problem = problem_from_factor(total.matrices[0, :-1], total.origin, design)
        reduced, stats, rank = problem.reduced, problem.map.stats, problem.rank
        if len(alphas) == 1 and rank:
            factor, rotated, _, basis = penalised(reduced, alphas[0])
            inverse = np.array(factor, order="C")
            invert(inverse)
            slopes = reduced.expand(solve_triangular(factor, rotated)).T
            coefs = problem.coefficients(slopes)
            hat = _single(total, design, reduced.expand(inverse), stats, alphas[0], coefs, rank)
            if hat is not None:
                return hat._replace(is_triangular=hat.is_triangular and basis is None)
        spectrum = spectrum_of_problem(reduced)
        coefs = problem.coefficients(spectrum.slopes(alphas))
        return _path(total, design, spectrum, stats, alphas, coefs, rank)

    if len(alphas) == 1:
        moments = Moments(total, design)
        slopes, ranks = solve_in_place(total, moments, alphas[0])
        invert(moments.gram[0])
        coefs = moments.coefficients(slopes)[0]
        hat = _single(total, design, moments.gram[0], moments.stats, alphas[0], coefs, ranks[0])
        if hat is not None:
            return hat
    moments, least = Moments(total, design), built_in_penalty(total, alphas)
    spectra, ranks = spectra_of(total, moments, least)
    coefs = moments.coefficients(spectra.slopes(alphas - least))[0]
    rank = HIDDEN_RANK if least else ranks[0]
    return _path(total, design, spectra.of_set(0), moments.stats, alphas - least, coefs, rank)


def _single(
    total: Summaries,
    design: Transform,
    inverse: Floats,
    stats: Floats,
    alpha: float,
    coefs: Floats,
    rank: int,
) -> Hat | None:
    """The cheaper, triangular form, unless it would hide a rank that must be counted."""
    basis, margin, trace = _whiten(total, design, inverse, stats)
    # A row with leverage 1 in least squares has at least 1 - alpha * trace under the penalty.
    if rank != HIDDEN_RANK and margin + alpha * trace <= 0.5:
        margin += alpha * trace
    elif total.origin.counts_rank:
        return None
    else:
        rank = HIDDEN_RANK
    return Hat(basis, design.columns is None, _NO_FILTERS, coefs, margin, rank)


def _path(
    total: Summaries,
    design: Transform,
    spectrum: Spectrum,
    stats: Floats,
    alphas: Floats,
    coefs: Floats,
    rank: int,
) -> Hat:
    eigenvalues = spectrum.eigenvalues
    basis, margin, _ = _whiten(total, design, spectrum.directions / np.sqrt(eigenvalues), stats)
    filters = np.ones((basis.shape[1], padded(len(alphas) + 1)))
    first = len(filters) - len(eigenvalues)
    filters[first:, : len(alphas)] = 1 / (1 + alphas / eigenvalues[:, None])
    return Hat(basis, False, filters, coefs, margin, rank)


def _whiten(
    total: Summaries, design: Transform, inverse: Floats, stats: Floats
) -> tuple[Floats, float, float]:
    """The basis, the margin that its rounding errors call for, and the trace of the inverse."""
    basis = np.zeros((total.origin.n_terms, padded(1 + inverse.shape[1])))
    columns = EVERY_COLUMN if design.columns is None else design.positions(0)
    weight = total.weights[0] if design.fit_intercept else math.inf
    if design.standardize:  # The inverse is for scaled columns, and the basis for plain ones.
        stats = stats.copy()
        stats[:, CENTRE] /= stats[:, SCALE]
    given = (np.ascontiguousarray(inverse), stats[0], columns, weight, total.factored)
    margin, trace = fill_basis(*given, basis)
    if design.standardize:
        basis[1 + design.positions(len(basis) - 1)] /= stats[0, SCALE, : len(inverse), None]
    return basis, margin, trace


@kernel
def invert(triangle: OutMatrix) -> None:
    if len(triangle):
        dtrtri(LOWER, NO, len(triangle), at(triangle, 0), len(triangle))


@kernel
def fill_basis(
    inverse: Matrix,
    stats: Matrix,
    columns: Indices,
    weight: float,
    factored: bool,
    basis: OutMatrix,
) -> tuple[float, float]:
    """``weight`` is that of all rows, or infinite for no intercept. Returns as ``_whiten`` does."""
    first = basis.shape[1] - inverse.shape[1]  # The padding leads; see ``multiply_tile``.
    basis[0, first - 1] = 1.0 / math.sqrt(weight)
    every_column = len(columns) == 1 and columns[0] < 0
    growth, trace = 0.0, 0.0
    for i in range(inverse.shape[0]):
        if stats[MAGNITUDE, i] == 0.0:  # Constant up to rounding, which must not count.
            continue
        row = at(basis, (1 + (i if every_column else columns[i])) * basis.shape[1] + first)
        top, given, squares = at(basis, first), at(inverse, i * inverse.shape[1]), 0.0
        for j in range(inverse.shape[1]):
            row[j] = given[j]
            top[j] -= stats[CENTRE, i] * given[j]
            squares += given[j] ** 2
        growth += squares * stats[MAGNITUDE, i]
        trace += squares
    growth = math.sqrt(growth) if factored else growth
    return min(0.5, max(10.0, growth) / MAX_GROWTH), trace
