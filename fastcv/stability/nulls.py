"""Confirm suspected null directions against the rows, so that full sets of dummies stay fast.

Cross-products cannot tell a dependent column from one that is dependent to seven digits. The rows
can, in a pass that costs little more than reading them. Columns of whole numbers need no pass.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fastcv.data.source import Source, Spans, map_rows
from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.design.transform import CENTRE, MAGNITUDE, Transform
from fastcv.models.outputs import ONE_SPLIT, output_effort, piece_rows, predict
from fastcv.runtime.compile import Floats
from fastcv.runtime.simd import padded
from fastcv.summaries.dependence import find_dependence
from fastcv.summaries.moments import Moments, mirrored
from fastcv.summaries.summary import Summaries

_RESOLUTION = 1e-6  # The smallest share of a column that cross-products can see.


def confirm_nulls(
    source: Source, total: Summaries, designs: list[Transform]
) -> dict[Transform, Floats]:
    """The null directions of each design that has any. Empty if one of them fails the check."""
    suspects = {design: _suspects(total, design) for design in designs}
    _, coefs, allowed = map(list, zip(*suspects.values(), strict=True))
    combinations = np.vstack(coefs)
    if len(combinations) == 0:
        return {}
    if not _are_exactly_zero(combinations, total, all(each.centres for each in designs)):
        norms = _norms_on_rows(combinations, source, total.origin)
        if not (norms <= np.concatenate(allowed)).all():
            return {}
    return {design: found[0] for design, found in suspects.items() if len(found[0])}


def _are_exactly_zero(combinations: Floats, total: Summaries, centred: bool) -> bool:
    """Small whole numbers are summed without rounding, so their cross-products are proof enough."""
    terms = np.flatnonzero(combinations.any(axis=0) | (np.arange(total.origin.width) == 0))
    if total.whole is None or not total.whole[terms].all():
        return False
    whole, upper = combinations[:, terms].round(), total.matrices[0][np.ix_(terms, terms)]
    gram, sizes = mirrored(upper), np.abs(whole) @ np.sqrt(upper.diagonal())
    fixed = slice(1 if centred else 0, None)  # Only centring leaves the constant term free.
    is_exact = np.array_equal(whole[:, fixed], combinations[:, terms[fixed]])
    return bool(is_exact and sizes.max() < 2**26 and not (whole @ gram).any())


def _norms_on_rows(combinations: Floats, source: Source, origin: Origin) -> Floats:
    """One pass, which reads only the columns involved."""
    involved = np.flatnonzero(combinations[:, 1:].any(axis=0))
    terms = np.append(0, 1 + involved)
    narrow = np.zeros((1 + len(combinations), padded(len(terms))))
    narrow[:, : len(terms)] = np.vstack([origin.shift, combinations])[:, terms]
    work = partial(_sum_squares, narrow[0], narrow[None, 1:])
    shape = (narrow.shape[1], len(combinations))
    rows = source.select(involved.tolist())
    squares: Floats = map_rows(rows, work, operator.add, output_effort(*shape), piece_rows(*shape))
    return np.sqrt(squares)


def _suspects(total: Summaries, design: Transform) -> tuple[Floats, Floats, Floats]:
    """Directions that look null, their coefficients, and the norms that rounding allows them."""
    origin = total.origin
    moments = Moments(total, Transform(design.columns, design.centres, standardize=False))
    n_columns, features = moments.n_columns, design.positions(origin.n_terms - 1)
    centres, magnitudes = moments.stats[0, [CENTRE, MAGNITUDE], :n_columns]
    sizes = np.sqrt(np.where(magnitudes > 0, magnitudes, 1.0))
    directions = np.empty((0, n_columns))
    scaled = moments.gram[0] / sizes / sizes[:, None]
    factor, pivots, rank, _ = (
        lapack.dpstrf(scaled, tol=_RESOLUTION**2) if n_columns else (scaled, features, 0, 0)
    )
    # A direction that is weak but not null calls for factors, whatever else is found.
    shares = factor.diagonal()[:rank]
    if n_columns and not ((shares > 10 * _RESOLUTION) & (shares < 100 * _RESOLUTION)).any():
        root = np.zeros((max(rank, 1), n_columns))
        root[:rank, pivots - 1] = np.triu(factor[:rank])
        kept, dropped, mix, _, _ = find_dependence(root * sizes, _RESOLUTION * sizes)
        # As with dummies: exact values are kinder to the check than close ones.
        whole = mix.round()
        directions = np.zeros((len(dropped), n_columns))
        directions[:, kept] = np.where(np.abs(mix - whole) < 1e-12 * np.abs(whole), whole, mix).T
        directions[np.arange(len(dropped)), dropped] = -1.0
    coefs = np.zeros((len(directions), origin.width))
    coefs[:, 0], coefs[:, 1 + features] = -directions @ centres, directions
    allowed = moments.noise[0] / np.sqrt(total.weights[0] / origin.n_rows)
    return directions, coefs, np.linalg.norm(directions * allowed, axis=1)


def _sum_squares(shift: Floats, coefs: Floats, table: Table, spans: Spans, _: Any) -> Floats:
    table, squares = table.without_targets(), np.zeros(coefs.shape[1])
    for span in spans:
        outputs = predict(table, span, ONE_SPLIT, coefs, shift)
        if table.weights is not None:
            outputs *= table.read_weights(*span)[:, None] > 0  # Light rows must agree too.
        squares += np.einsum("ij,ij->j", outputs, outputs)
    return squares
