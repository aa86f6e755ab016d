"""The components of partial least squares, found one after another.

Each direction starts as the leading singular vector of ``X' residuals``, and is then made to give
scores ``X @ direction`` that are orthogonal to the earlier ones. The fit with k components is
therefore the fit with k - 1 plus one term, and one run gives every count. Once the residuals are
orthogonal to X the fit is least squares, and further components add nothing.

With residuals E, step k takes the *start* w from ``X'E``, and the *direction*
``d = w - sum((t_j' X w) d_j)`` over the earlier steps, scaled so that ``t = X d`` has length 1. The
*loadings* are ``q = E't``; then ``E -= t q'``, and the slopes gain ``d q'``. From cross-products
the same steps carry ``X'E`` for E and ``X'X d`` for t. Either form of t is the direction's *image*.
"""

import math

import numpy as np

from fastcv.design.transform import EPSILON
from fastcv.runtime.blas import INDICES, LOWER, NO, VECTORS, YES, dgemv, dsyevr, dsyrk
from fastcv.runtime.compile import Floats, Matrix, OutStack, Pointer, Stack, inner, kernel
from fastcv.runtime.memory import at, keep_alive
from fastcv.runtime.threads import checkpoint
from fastcv.runtime.vectors import dot, subtract
from fastcv.summaries.summary import MAX_GROWTH, TooFewDigitsError

_WORK_PER_CALL = 1 << 28
_SIGNAL, _FITTED, _DOUBTFUL = range(3)


def component_slopes(
    matrix: Floats, targets: Floats, counts: tuple[int, ...], norms: Floats, is_gram: bool
) -> Floats:
    """Slopes (n, counts * t, p) from n sets of rows of X and of y', or from X'X and y'X.

    Rounding errors are relative to ``norms``, those of the columns and then of the targets. Zeros
    say that the columns are known to be independent.
    """
    (n_sets, height, p), n_targets = matrix.shape, targets.shape[1]
    n_steps, residuals = min(max(counts), height, p), np.array(targets, order="C")
    starts, directions = np.zeros((2, n_sets, n_steps, p))
    images, loadings = np.zeros((n_sets, n_steps, height)), np.zeros((n_sets, n_steps, n_targets))
    state = (starts, directions, images, loadings, residuals, np.zeros((n_sets, n_targets, p)))
    stride = 1 + _WORK_PER_CALL // (1 + n_sets * height * p * (3 + n_targets))
    matrix = np.ascontiguousarray(matrix)
    for first in range(0, n_steps, stride):
        checkpoint()
        stop = min(first + stride, n_steps)
        if not _add_components(matrix, is_gram, norms, first, stop, *state):
            raise TooFewDigitsError
    is_used = np.arange(n_steps) < np.array([min(count, n_steps) for count in counts])[:, None]
    shares = is_used[:, None] * loadings.mT[:, None]
    slopes: Floats = shares.reshape(n_sets, len(counts) * n_targets, n_steps) @ directions
    return slopes


@kernel
def _add_components(
    matrices: Stack,
    is_gram: bool,
    norms: Matrix,
    first_step: int,
    stop_step: int,
    all_starts: OutStack,
    all_directions: OutStack,
    all_images: OutStack,
    loadings: OutStack,
    all_residuals: OutStack,
    all_slopes: OutStack,
) -> bool:
    """Take some steps in every set. Returns False if rounding errors grow too far."""
    (n_sets, height, p), (_, n_steps, n_targets) = matrices.shape, loadings.shape
    side = min(n_targets, p)
    memory = np.empty(n_targets * (p + 1) + n_steps + side * (side + 40) + 2)
    gradient, overlaps = at(memory, 0), at(memory, n_targets * p)
    for s in range(n_sets):
        matrix, own_norms = at(matrices, s * height * p), at(norms, s * (p + n_targets))
        starts, directions = at(all_starts, s * n_steps * p), at(all_directions, s * n_steps * p)
        images = at(all_images, s * n_steps * height)
        residuals = at(all_residuals, s * n_targets * height)
        slopes = at(all_slopes, s * n_targets * p)
        for k in range(first_step, stop_step):
            start, direction = at(starts, k * p), at(directions, k * p)
            image = at(images, k * height)
            found = _set_gradient(
                gradient, matrix, residuals, slopes, own_norms, n_targets, height, p, is_gram
            )
            if found == _DOUBTFUL:
                return False
            if found == _FITTED:
                break
            _set_leading(start, gradient, n_targets, p, overlaps)
            for _ in range(2):  # In exact arithmetic the starts are orthogonal already.
                _multiply(starts, k, p, start, overlaps)
                _combine(starts, k, p, -1.0, overlaps, 1.0, start)
            _scale(start, start, p, _inverse_root(dot(start, start, p)))
            _scale(direction, start, p, 1.0)
            scores = direction if is_gram else image
            for _ in range(2):
                _multiply(matrix, 0 if is_gram else height, p, direction, image)
                _multiply(images, k, height, scores, overlaps)
                _combine(directions, k, p, -1.0, overlaps, 1.0, direction)
            if is_gram:
                _multiply(matrix, height, p, direction, image)
            else:
                _combine(images, k, height, -1.0, overlaps, 1.0, image)
            squares, terms = dot(image, scores, height), 0.0
            for j in range(p):
                terms += (direction[j] * own_norms[j]) ** 2
            if not terms <= (MAX_GROWTH if is_gram else MAX_GROWTH**2) * squares:
                return False
            _scale(direction, direction, p, _inverse_root(squares))
            _scale(image, image, height, _inverse_root(squares))
            for t in range(n_targets):
                loading = loadings[s, k, t] = dot(at(residuals, t * height), scores, height)
                subtract(at(residuals, t * height), loading, image, height)
                subtract(at(slopes, t * p), -loading, direction, p)
    keep_alive(memory)
    return True


@inner
def _set_gradient(
    gradient: Pointer,
    matrix: Pointer,
    residuals: Pointer,
    slopes: Pointer,
    norms: Pointer,
    n_targets: int,
    height: int,
    p: int,
    is_gram: bool,
) -> int:
    """Safe to square, and zero for each target whose fit is least squares to within rounding."""
    largest = 0.0
    for t in range(n_targets):
        own, residual, size = at(gradient, t * p), at(residuals, t * height), norms[p + t]
        if is_gram:
            _scale(own, residual, p, 1.0)
            for j in range(p):
                size += abs(slopes[t * p + j]) * norms[j]
        else:
            _combine(matrix, height, p, 1.0, residual, 0.0, own)
        n_signals, peak = 0, 0.0
        for j in range(p):
            n_signals += abs(own[j]) > 16 * EPSILON * size * norms[j]
            peak = max(peak, abs(own[j]))
        if n_signals:
            largest = max(largest, peak)
        elif is_gram or not 0 < size * MAX_GROWTH * EPSILON < math.sqrt(
            dot(residual, residual, height)
        ):
            _scale(own, own, p, 0.0)
        else:  # What is left lies outside the span of X, or in a part of it too faint to see.
            return _DOUBTFUL
    _scale(gradient, gradient, n_targets * p, 1.0 / max(largest, 1e-300))
    return _SIGNAL if largest > 0.0 else _FITTED


@inner
def _set_leading(start: Pointer, gradient: Pointer, n_targets: int, p: int, work: Pointer) -> None:
    """A multiple of the leading right singular vector. As a mix of rows, it keeps small entries."""
    mix, side = work, min(n_targets, p)
    mix[0] = 1.0
    if n_targets > 1:
        vector, values = at(work, n_targets), at(work, n_targets + side)
        squares, spare = at(values, side), at(values, side + side * side)
        by_targets = n_targets <= p
        depth = max(n_targets, p)
        dsyrk(LOWER, YES if by_targets else NO, side, depth, 1.0, gradient, p, 0.0, squares, side)
        dsyevr(
            VECTORS, INDICES, LOWER, side, squares, side, 0.0, 0.0, side, side, 0.0, 0, values,
            mix if by_targets else vector, side, spare, at(spare, 2), 26 * side,
            at(spare, 2 + 26 * side), 10 * side,
        )  # fmt: skip
        _multiply(gradient, 0 if by_targets else n_targets, p, vector, mix)
    _combine(gradient, n_targets, p, 1.0, mix, 0.0, start)


@inner
def _multiply(rows: Pointer, n_rows: int, width: int, vector: Pointer, out: Pointer) -> None:
    """``out = rows @ vector``"""
    dgemv(YES, width, n_rows, 1.0, rows, width, vector, 1, 0.0, out, 1)


@inner
def _combine(
    rows: Pointer, n_rows: int, width: int, sign: float, mix: Pointer, kept: float, out: Pointer
) -> None:
    """``out = kept * out + sign * mix @ rows``, if there are any rows."""
    dgemv(NO, width, n_rows, sign, rows, width, mix, 1, kept, out, 1)


@inner
def _scale(out: Pointer, values: Pointer, size: int, factor: float) -> None:
    for j in range(size):
        out[j] = values[j] * factor


@inner
def _inverse_root(squares: float) -> float:
    """Zero once a set has run out of directions."""
    return 1.0 / math.sqrt(squares) if squares > 0.0 else 0.0
