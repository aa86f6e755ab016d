"""Least-squares problems from factors or explicit rows: the stable counterpart of ``Moments``."""

from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.runtime.compile import Floats
from fastcv.summaries.dependence import Reduced, reduce_problem
from fastcv.summaries.moments import (
    CENTRE,
    MAGNITUDE,
    SCALE,
    Design,
    rounding_noise,
    to_terms,
)


class Problem(NamedTuple):
    """A training set with independent columns. ``stats`` is laid out as in ``Moments``."""

    reduced: Reduced
    stats: Floats
    weight: float
    origin: Origin
    design: Design

    @property
    def rank(self) -> int:
        return len(self.reduced.factor)

    def coefficients(self, slopes: Floats) -> Floats:
        """Turn slopes (outputs, p) into coefficients for rows measured from the origin."""
        columns = self.design.positions(self.origin.n_terms - 1)
        stack = np.ascontiguousarray(slopes[None])
        coefs: Floats = to_terms(stack, self.stats, columns, self.origin.width)[0]
        return coefs


def reflect(first_column: Floats, matrix: Floats) -> Floats:
    """Apply the reflection that zeroes ``first_column`` below its top. It is its own inverse.

    When that column holds the roots of the weights, the other rows come out centred.
    """
    normal = first_column.copy()
    normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
    normal *= np.sqrt(2) / np.linalg.norm(normal)
    return matrix - np.outer(normal, normal @ matrix)


def problem_from_factor(
    rows: Floats, origin: Origin, design: Design, carried: Floats | None = None
) -> Problem:
    """Set up a problem from ``rows``, whose first column is zero below the top.

    ``carried`` columns are rotated along with the targets, and come out after them.
    """
    n_terms, head = origin.n_terms, rows[0]
    features = 1 + design.positions(n_terms - 1)
    n_columns = len(features)
    columns = np.concatenate([features, np.arange(n_terms, n_terms + origin.n_targets)])
    raw_head = (head + head[0] * origin.shift)[columns]
    body = rows[1:, columns]
    squares = np.einsum("ij,ij->j", body, body)
    shifted = squares + head[columns] ** 2
    noise = rounding_noise(shifted, squares + raw_head**2)[:n_columns]

    stats = np.ones((1, 4, len(columns)))
    stats[0, CENTRE] = head[columns] / head[0] if design.centres else -origin.shift[columns]
    stats[0, MAGNITUDE] = shifted if design.centres else squares + raw_head**2
    if not design.fit_intercept:
        stats[0, CENTRE, n_columns:] = -origin.target_shift
    if design.standardize:
        norms = np.sqrt(squares[:n_columns])
        scales = stats[0, SCALE, :n_columns] = np.where(norms > noise, norms / abs(head[0]), 1.0)
        body[:, :n_columns] /= scales
        noise /= scales
    if not design.centres:
        body = np.vstack([raw_head, body])
    matrix, targets = body[:, :n_columns], body[:, n_columns:]
    if carried is not None:
        targets = np.hstack([targets, carried[design.centres :]])
    triangular = len(matrix) == n_columns and not np.tril(matrix, -1).any()
    reduced = reduce_problem(matrix, targets, noise, triangular)
    return Problem(reduced, stats, float(head[0] ** 2), origin, design)


def problem_from_rows(rows: Floats, origin: Origin, design: Design, track: bool = False) -> Problem:
    """Set up a problem from weighted rows of ``[1, X, y]``, measured from the origin.

    With ``track``, the identity is carried along, which shows where each row went.
    """
    order = np.argsort(-np.abs(rows[:, 0]), kind="stable")  # Light rows keep their digits.
    ones = rows[order, 0]
    carried = reflect(ones, np.eye(len(rows))[order]) if track else None
    return problem_from_factor(reflect(ones, rows[order]), origin, design, carried)
