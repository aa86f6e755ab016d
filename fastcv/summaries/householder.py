"""Fold rows into a triangular factor by Householder reflections.

This is a QR decomposition of ``[R; rows]`` that keeps only the new R, so ``R'R`` grows by
``rows' rows`` and no product is ever formed. With r the diagonal entry of column a, and x that
column of the rows, let ``s = sign(r) sqrt(r^2 + x'x)`` and ``v = (r + s, x)``. The reflection
``I - v v' / (s (r + s))`` sends the column to ``(-s, 0)``, and touches only row a of R. An entry t
of that row, above a column z of the rows, becomes ``-(r t + x'z) / s``. That form rounds less than
adding the reflection's update to t, which counts when factors are merged again and again.

It works a vector's width of columns at a time. The panel is reduced in registers, which also gives
the overlaps of its v's. The columns to its right then need two matrix products: their dot products
with the v's, corrected in turn by the overlaps, and the update. LAPACK's ``tpqrt`` does the same,
more slowly; see ``benchmarks/cases/parts.py``.
"""

import math
from typing import Any

from fastcv.runtime.compile import Pointer, inner
from fastcv.runtime.memory import at
from fastcv.runtime.products import GROUP, Block, add_block
from fastcv.runtime.simd import LANES, add, load, multiply, padded, splat, store

_NEGLIGIBLE = 1e-290  # Smaller sums of squares have lost digits to underflow.


@inner
def workspace_size(width: int) -> int:
    """The float64 values that ``absorb_rows`` needs."""
    return LANES * (width + LANES + 4)


@inner
def rows_at_a_time(width: int) -> int:
    """How many rows to absorb in one call, so that they stay in cache."""
    return max(96, padded(4096 // width))


@inner
def absorb_rows(
    factor: Pointer,
    rows: Pointer,
    n_rows: int,
    width: int,
    first_column: int,
    n_terms: int,
    work: Pointer,
) -> None:
    """Update the first ``n_terms`` rows of ``factor``, and add what is left, squared, to the next.

    ``rows`` is destroyed. ``n_rows`` and ``first_column``, before which the rows are zero, are
    multiples of ``LANES``.
    """
    overlaps, updates = work, at(work, LANES * (LANES + 4))
    diagonal = at(work, LANES * (LANES + 3))
    heads, gains = at(work, LANES * LANES), at(work, LANES * (LANES + 1))
    for left in range(first_column, n_terms, LANES):
        panel, top = at(rows, left), at(factor, left * width + left)
        n_reflections, n_right = min(LANES, n_terms - left), width - left - LANES
        _reduce_panel(top, panel, n_rows, width, n_reflections, work)
        for j in range(0, n_right, GROUP * LANES):
            n_vectors, right = min(GROUP, (n_right - j) // LANES), at(panel, LANES + j)
            step = n_vectors * LANES
            for i in range(LANES * step):
                updates[i] = 0.0
            dots = Block(updates, step, panel, 1, width, right, width, n_rows, 0, 0, 0)
            add_block(LANES, n_vectors, dots)
            for a in range(n_reflections):
                head, row = splat(heads[a]), at(top, a * width + LANES + j)
                inverse = splat(1.0 / top[a * width + a] if gains[a] else 0.0)
                for k in range(0, step, LANES):
                    dot, entries = load(updates, a * step + k), load(row, k)
                    for b in range(a):
                        earlier = load(updates, b * step + k)
                        dot = add(dot, multiply(splat(overlaps[a * LANES + b]), earlier))
                    update = multiply(add(dot, multiply(head, entries)), splat(gains[a]))
                    store(updates, a * step + k, update)
                    if gains[a]:
                        total = add(dot, multiply(splat(diagonal[a]), entries))
                        store(row, k, multiply(total, inverse))
            for i in range(0, n_rows * width, LANES * width):
                out, by = at(right, i), at(panel, i)
                change = Block(out, width, by, width, 1, updates, step, n_reflections, 0, 0, 0)
                add_block(LANES, n_vectors, change)
    squares = at(factor, n_terms * width)
    for j in range(n_terms & -LANES, width, LANES):
        total = splat(0.0)
        for i in range(n_rows):
            values = load(rows, i * width + j)
            total = add(total, multiply(values, values))
        store(updates, 0, total)
        for k in range(max(j, n_terms), j + LANES):
            squares[k] += updates[k - j]


@inner
def _reduce_panel(
    top: Pointer, panel: Pointer, n_rows: int, width: int, n_reflections: int, work: Pointer
) -> None:
    """Reflect one vector's width of columns. Reflection ``a`` is ``I + gain * v v'``.

    ``v`` is ``heads[a]`` in the factor and column ``a`` of the panel, which stays in place.
    ``diagonal[a]`` keeps the entry r that the reflection replaces.
    """
    heads, gains = at(work, LANES * LANES), at(work, LANES * (LANES + 1))
    updates, diagonal = at(work, LANES * (LANES + 2)), at(work, LANES * (LANES + 3))
    for a in range(n_reflections):
        dots, row = at(work, a * LANES), at(top, a * width)
        sums = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
        for i in range(0, n_rows * width, 4 * width):
            sums = (
                _add_scaled(sums[0], at(panel, i), a),
                _add_scaled(sums[1], at(panel, i + width), a),
                _add_scaled(sums[2], at(panel, i + 2 * width), a),
                _add_scaled(sums[3], at(panel, i + 3 * width), a),
            )
        store(dots, 0, add(add(sums[0], sums[1]), add(sums[2], sums[3])))
        heads[a], gains[a], diagonal[a] = 0.0, 0.0, row[a]
        if not dots[a] < _NEGLIGIBLE:
            norm = math.copysign(math.sqrt(row[a] * row[a] + dots[a]), row[a])
            heads[a] = row[a] + norm
            gains[a] = -1.0 / (norm * heads[a])
            row[a] = -norm
        inverse = 1.0 / row[a] if gains[a] else 0.0
        for k in range(LANES):
            updates[k] = (dots[k] + heads[a] * row[k]) * gains[a] if k > a else 0.0
            if k > a and gains[a]:
                row[k] = (dots[k] + diagonal[a] * row[k]) * inverse
        update = load(updates, 0)
        for i in range(0, n_rows * width if a + 1 < LANES else 0, width):
            store(panel, i, add(load(panel, i), multiply(splat(panel[i + a]), update)))


@inner
def _add_scaled(total: Any, row: Pointer, lane: int) -> Any:
    return add(total, multiply(splat(row[lane]), load(row, 0)))
