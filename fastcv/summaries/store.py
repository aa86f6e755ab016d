"""The summaries of one source of rows, made when first asked for and shared by all engines."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.data.source import Source
from fastcv.design.origin import Origin, read_shifted
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.limits import require_memory
from fastcv.summaries.accumulate import summarise
from fastcv.summaries.merge import MergeTree, add_into
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.summary import NO_NULLS, Summaries


class SummaryStore:
    """It starts with cross-products, and moves to factors for good; see `stability.route`.

    Attributes
    ----------
    features : tuple of int or None
        Which of the data's features the source holds; None for all.
    name_of : function
        Names one of the source's features in errors.
    is_wide : bool
        There are too many columns to summarise, so engines work from the rows.
    factored : bool
        The stable route is taken.
    nulls : mapping
        As in `Summaries`; `NO_NULLS` until they have been looked for.
    has_large_sums : bool
        A sum over all rows was found to be past the origin's ``large_sum``.
    sample : Table
        Rows from which to judge what is typical.
    """

    __slots__ = ("_shared", "_squares", "_total", "_tree", "factored", "features", "has_large_sums",
                 "is_wide", "name_of", "nulls", "origin", "sample", "source")  # fmt: skip

    def __init__(
        self,
        source: Source,
        features: tuple[int, ...] | None,
        name_of: Callable[[int], str],
        is_wide: bool = False,
    ) -> None:
        self.source = source if features is None else source.select(features)
        self.features, self.name_of, self.is_wide = features, name_of, is_wide
        self.sample = typical = self.source.sample()
        self._shared = None if is_wide else getattr(source, "shared", None)
        if self._shared:  # Sets that share their sums must share their origin.
            whole = self._shared[0].table
            typical = whole if features is None else whole.select(features)
        self.origin = Origin(typical, source.n_rows)
        self.factored = self.has_large_sums = False
        self.nulls: Mapping[Any, Floats] = NO_NULLS
        self._squares: Floats | None = None
        self._total: Summaries | None = None
        self._tree: tuple[Any, MergeTree] | None = None

    def summarise(self, source: Source, cells: Any = None, n_cells: int = 1) -> Summaries:
        """One pass over ``source``, which holds some or all of the rows."""
        origin = self.origin
        if origin.n_terms > 100 or n_cells > 1000:
            require_memory(
                (2 * n_cells + 12) * origin.n_terms * origin.width,
                f"Summaries of {origin.n_terms - 1:,} columns in {n_cells:,} folds",
                "Use fewer columns or fewer folds.",
            )
        sums = source.reduce(partial(summarise, origin, n_cells, self.factored), add_into, cells)
        sums.nulls = self.nulls
        return sums

    def _summarise_all(self, cells: Any = None, n_cells: int = 1) -> Summaries:
        if self._shared and not self.factored:
            passes, number = self._shared
            if sums := passes.summaries(number, cells, n_cells, self.features, self.summarise):
                sums.origin, sums.nulls = self.origin, self.nulls
                return sums  # type: ignore[no-any-return]
        return self.summarise(self.source, cells, n_cells)

    def tree(self, cells: Any, n_cells: int) -> MergeTree:
        """The summaries of all rows by cell. The last ones made are kept."""
        if self._tree is None or self._tree[0] is not cells:
            self._tree = None  # Frees the last round's.
            tree = MergeTree(self._summarise_all(cells, n_cells))
            self._tree, self._total = (cells, tree), self._checked(tree.total())
        return self._tree[1]

    def split(
        self, tree: MergeTree, ranges: Ints, with_total: bool = False
    ) -> tuple[Summaries, Summaries]:
        """`MergeTree.split`, with the null directions that are known by now."""
        train, test = tree.split(ranges, with_total)
        train.nulls = self.nulls
        return train, test

    def total(self) -> Summaries:
        """The summary of all rows."""
        if self._total is None:
            self._total = self._checked(self._summarise_all())
        self._total.nulls = self.nulls
        return self._total

    def _checked(self, total: Summaries) -> Summaries:
        # Any bad value shows in the sums, so the rows need no pass of their own.
        largest = total.matrices.item(total.matrices.argmax())
        if not largest < LARGEST_SQUARES:
            refuse_bad_values(self.source, self.name_of)
        self.has_large_sums = largest > self.origin.large_sum
        return total

    def squares(self) -> Floats:
        """Each column of ``[1, X, y]``'s weighted sum of squares about the origin."""
        if self._squares is None and self.is_wide:
            table, origin = self.source.gather(np.arange(self.source.n_rows)), self.origin
            rows = read_shifted(table, origin.shift)[:, : origin.n_terms + origin.n_targets]
            weights = table.read_weights(0, table.n_rows, origin.weight_unit)
            rows *= rows
            self._squares = (weights if len(weights) else np.ones(len(rows))) @ rows
        elif self._squares is None:
            self._squares = self.total().squares()
        return self._squares

    def know_total(self, total: Summaries) -> None:
        """Take the summary of all rows from an engine that found it by its own means."""
        self._total = self._checked(total)

    def use_factors(self) -> None:
        if not self.factored:
            if self._total is not None:
                self._squares = self._total.squares()
            self.factored, self._total, self._tree = True, None, None
