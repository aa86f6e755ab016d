"""One set of rows under study: its origin, its summaries, and the route that it needs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from fastcv.data.checks import refuse_bad_values
from fastcv.data.source import Source
from fastcv.design.origin import find_origin
from fastcv.engines.nulls import confirm_nulls
from fastcv.models.base import LinearModel
from fastcv.runtime.compile import Floats
from fastcv.runtime.limits import require_memory
from fastcv.scoring.scorer import Scorer, ScoringOptions
from fastcv.stability.extreme_rows import FarRows, refuse_swamping_rows
from fastcv.summaries.accumulate import summarise
from fastcv.summaries.merge import MergeTree, add_into
from fastcv.summaries.moments import LARGEST_SQUARES
from fastcv.summaries.summary import Summaries, TooFewDigitsError

Result = TypeVar("Result")


class Study:
    """Starts with cross-products, and moves to factors for good once they prove too coarse.

    ``name_of`` names a feature in errors. ``fitted`` keeps a lone model's coefficients on all
    rows, where an engine came by them on the way. ``far_rows`` are known after the first pass.
    """

    __slots__ = ("_searched", "_total", "_tree", "factored", "far_rows", "fitted", "name_of",
                 "origin", "scorer", "source")  # fmt: skip

    def __init__(
        self, source: Source, wants: ScoringOptions, name_of: Callable[[int], str]
    ) -> None:
        self.source, self.name_of = source, name_of
        self.origin = find_origin(source.sample(), name_of)
        self.scorer = Scorer(wants, self.origin)
        self.factored = self._searched = False
        self.fitted: Floats | None = None
        self.far_rows: FarRows | None = None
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
        sums.origin = origin  # Another process sends back a copy, which would miss later nulls.
        return sums

    def tree(self, cells: Any, n_cells: int) -> MergeTree:
        """The summaries of all rows by cell. A second attempt reuses the first one's."""
        if self._tree is None or self._tree[0] is not cells:
            self._tree = None  # Frees the last round's.
            tree = MergeTree(self.summarise(self.source, cells, n_cells))
            self._tree, self._total = (cells, tree), self._checked(tree.total())
        return self._tree[1]

    def total(self) -> Summaries:
        """The summary of all rows."""
        if self._total is None:
            self._total = self._checked(self.summarise(self.source))
        return self._total

    def _checked(self, total: Summaries) -> Summaries:
        # Any bad value shows in the sums, so the rows need no pass of their own.
        largest = total.matrices.item(total.matrices.argmax())
        if not largest < LARGEST_SQUARES:
            refuse_bad_values(self.source, self.name_of)
        if largest > self.origin.suspect_squares and not self.factored and self.far_rows is None:
            squares = total.squares()
            self.far_rows = refuse_swamping_rows(self.source, self.origin, squares, self.name_of)
        return total

    def use_factors(self) -> None:
        if not self.factored:
            self.factored, self._total, self._tree = True, None, None

    def accurately(self, work: Callable[[], Result], models: Sequence[LinearModel]) -> Result:
        """Do ``work``, again by a safer route each time that it finds too few digits."""
        while True:
            try:
                return work()
            except TooFewDigitsError:
                if self.factored:  # Only squares that overflow can still fail.
                    refuse_bad_values(self.source, self.name_of)
            total, searched, self._searched = self.total(), self._searched, True
            designs = list(dict.fromkeys(model.design for model in models if model.uses_nulls))
            if searched or not designs or not confirm_nulls(self.source, total, designs):
                self.use_factors()
