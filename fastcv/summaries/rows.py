"""Least-squares problems from factors or explicit rows: the stable counterpart of ``Moments``.

Any rows with the cross-products of ``[1, X, y]`` pose the same problem. Once a reflection has
zeroed the first column below its top, that entry is the root of the total weight, the rest of the
first row is the means times it, and the other rows are centred. Nothing is squared on the way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import ColumnSums, LinearMap, Transform
from fastcv.runtime.compile import Floats
from fastcv.summaries.dependence import Reduced, count_rank, reduce_problem
from fastcv.summaries.summary import Summaries


class Problem(NamedTuple):
    """A training set with independent columns, and the map that it was made under."""

    reduced: Reduced
    map: LinearMap

    @property
    def rank(self) -> int:
        return len(self.reduced.factor)

    @property
    def origin(self) -> Origin:
        return self.map.origin

    def coefficients(self, slopes: Floats) -> Floats:
        """Turn slopes (outputs, p) into coefficients for rows measured from the origin."""
        coefs: Floats = self.map.coefficients(np.ascontiguousarray(slopes[None]))[0]
        return coefs


def reflect(first_column: Floats, matrix: Floats) -> Floats:
    """Apply the reflection that zeroes ``first_column`` below its top. It is its own inverse.

    When that column holds the roots of the weights, the other rows come out centred.
    """
    normal = first_column.copy()
    normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
    normal *= np.sqrt(2) / np.linalg.norm(normal)
    return matrix - np.outer(normal, normal @ matrix)


def fit_to_factor(rows: Floats, origin: Origin, design: Transform) -> tuple[LinearMap, Floats]:
    """The map for ``rows``, whose first column is zero below the top, and ``[X, y]`` under it."""
    targets = np.arange(origin.n_terms, origin.n_terms + origin.n_targets)
    columns = np.concatenate([1 + design.positions(origin.n_terms - 1), targets])
    root, head, body, shift = rows[0, 0], rows[0, columns], rows[1:, columns], origin.shift[columns]
    squares = np.einsum("ij,ij->j", body, body)
    fitted = design.fit(ColumnSums(root**2, head / root, squares, shift, len(targets)), origin)
    if not design.centres:
        body = np.vstack([head + root * shift, body])
    body[:, : fitted.n_columns] /= fitted.scales
    return fitted, body


def problem_from_factor(
    rows: Floats, origin: Origin, design: Transform, carried: Floats | None = None
) -> Problem:
    """Set up a problem from ``rows``, whose first column is zero below the top.

    ``carried`` columns are rotated along with the targets, and come out after them.
    """
    fitted, body = fit_to_factor(rows, origin, design)
    n_columns = fitted.n_columns
    matrix, targets = body[:, :n_columns], body[:, n_columns:]
    if carried is not None:
        targets = np.hstack([targets, carried[design.centres :]])
    triangular = len(matrix) == n_columns and not np.tril(matrix, -1).any()
    return Problem(reduce_problem(matrix, targets, fitted.noise[0], triangular), fitted)


def problems_of(train: Summaries, design: Transform) -> Iterator[Problem]:
    """One for each of a stack of factors."""
    return (problem_from_factor(each[:-1], train.origin, design) for each in train.matrices)


def problem_from_rows(
    rows: Floats, origin: Origin, design: Transform, track: bool = False
) -> Problem:
    """Set up a problem from weighted rows of ``[1, X, y]``, measured from the origin.

    With ``track``, the identity is carried along, which shows where each row went.
    """
    carried = _centred(rows[:, 0], np.eye(len(rows))) if track else None
    return problem_from_factor(_centred(rows[:, 0], rows), origin, design, carried)


def rank_of_rows(rows: Floats, origin: Origin, design: Transform) -> int:
    """That of `problem_from_rows`, for a fraction of its cost."""
    fitted, body = fit_to_factor(_centred(rows[:, 0], rows), origin, design)
    return count_rank(body[:, : fitted.n_columns], fitted.noise[0])


def _centred(roots: Floats, matrix: Floats) -> Floats:
    order = np.argsort(-np.abs(roots), kind="stable")  # Light rows keep their digits.
    return reflect(roots[order], matrix[order])
