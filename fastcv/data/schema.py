"""What is kept of a fitted frame, so that new rows get the same columns and levels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Column = int | str


class Schema(NamedTuple):
    """How a frame's columns became features. A text column spans one feature per level.

    Attributes
    ----------
    names : list of str
        Each feature's name or, if only outside estimators saw the frame, each of their columns'.
    columns : sequence
        The columns behind the features, in order.
    levels : mapping
        The levels of those columns that are text, in the order of their dummies.
    estimator_columns : sequence or None
        The columns that outside estimators saw, if there were any such estimators.
    named : mapping
        The column that each name and position in the models' ``columns`` stands for.
    default : tuple of int or None
        The features of a model with no ``columns``; None for all.
    """

    names: list[str]
    columns: Sequence[Any]
    levels: Mapping[Any, list[Any]]
    estimator_columns: Sequence[Any] | None = None
    named: Mapping[Column, Any] = {}
    default: tuple[int, ...] | None = None

    def spans(self) -> Iterator[tuple[Any, range]]:
        """Each column with its features."""
        start = 0
        for column in self.columns:
            stop = start + (len(self.levels[column]) if column in self.levels else 1)
            yield column, range(start, stop)
            start = stop

    @property
    def dummy_sets(self) -> list[range]:
        """The runs of features that sum to one in every fitted row."""
        return [span for column, span in self.spans() if column in self.levels]

    def to_state(self) -> dict[str, Any]:
        """What a result needs of the schema, as builtins and the levels themselves."""
        seen = self.estimator_columns
        return {
            "names": list(self.names),
            "columns": list(self.columns),
            "levels": dict(self.levels),
            "estimator_columns": None if seen is None else list(seen),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Schema":
        """The schema that `to_state` described."""
        return cls(**state)
