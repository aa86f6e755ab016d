"""The columns of a pipeline's X, read as numbers or as labels when a step first needs them."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.frames.levels import TextColumn, dummy_panel
from fastcv.data.kinds import is_frame
from fastcv.data.table import Panel, Table, as_panel
from fastcv.design.gaps import Gaps, find_gaps
from fastcv.folds.take import take_rows
from fastcv.models.base import MAX_COLUMNS, NotClosedFormError
from fastcv.preprocessing.columns import Columns, features
from fastcv.preprocessing.encode import Labels
from fastcv.preprocessing.products import TOO_WIDE
from fastcv.runtime.threads import parallel_map

_ROWS_FOR_THREADS = 20_000


class _LabelColumn(NamedTuple):
    levels: list[Any]
    dummies: Panel
    has_none: bool


class Inputs:
    """It collects the features that the steps read. Columns of X go by their positions."""

    def __init__(self, X: Any, are_centred: bool) -> None:
        from fastcv.data.frames.frame import Frame  # It is slow to import.

        self.frame = Frame(X) if is_frame(X) else None
        if self.frame is None and not (type(X) is np.ndarray and X.ndim == 2):
            raise NotClosedFormError(f"its steps have no closed form on a {type(X).__name__}")
        self.X, self.are_centred = X, are_centred
        self.n_rows, self.n_columns = len(X), len(self.frame.names) if self.frame else X.shape[1]
        self.panels: list[Panel] = []
        self.dummy_sets: list[range] = []
        self.gaps = Gaps(np.empty(0, bool), np.empty(0))
        self._numbers: dict[int, int] = {}
        self._labels: dict[int, Labels] = {}

    def numbers(self, positions: Sequence[int]) -> Columns:
        if new := sorted(set(positions) - self._numbers.keys()):
            self._make_room(len(new))
            if self.frame is not None:
                panels: Any = self.frame.read([self.frame.names[at] for at in new], ())
            elif self.X.dtype.kind in "fiub":
                panels = self._table([as_panel(self.X)]).select(new).features
            else:
                raise NotClosedFormError(f"its steps have no closed form on dtype {self.X.dtype}")
            own = self._add(panels, find_gaps(self._table(panels), np.arange(len(new))))
            self._numbers.update(zip(new, own, strict=True))
        numbers = [self._numbers[at] for at in positions]
        return features(numbers, self.gaps.has_missing[numbers], self.are_centred)

    def labels(self, positions: Sequence[int]) -> list[Labels]:
        new = [at for at in dict.fromkeys(positions) if at not in self._labels]
        read: Any = parallel_map if self.n_rows >= _ROWS_FOR_THREADS else map
        for position, column in zip(new, read(self._read_labels, new), strict=True):
            self._make_room(width := column.dummies.shape[1])
            own = self._add([column.dummies], Gaps(np.zeros(width, bool), np.zeros(width)))
            self.dummy_sets.append(own)
            self._labels[position] = Labels(column.levels, own, column.has_none)
        return [self._labels[at] for at in positions]

    def _read_labels(self, position: int) -> _LabelColumn:
        if self.frame is not None:
            name = self.frame.names[position]
            text = self.frame.read_one(name, [name], 0)
            assert isinstance(text, TextColumn)
            codes, found, native = text.codes, text.levels, self.frame.column(name)
        elif (native := self.X[:, position]).dtype.kind in "fiubU":
            distinct, codes = np.unique(native, return_inverse=True)
            found = distinct[distinct == distinct].tolist()
            codes[codes == len(found)] = -1
        else:
            raise NotClosedFormError(f"its steps have no closed form on dtype {self.X.dtype}")
        if not any(all(isinstance(level, kind) for level in found) for kind in (str, Real)):
            raise NotClosedFormError("a column has levels that are not all text or all numbers")
        order, types = sorted(range(len(found)), key=found.__getitem__), set[type]()
        if len(missing := np.flatnonzero(codes < 0)):
            codes, order = np.where(codes < 0, len(found), codes), [*order, len(found)]
            types = set(map(type, np.asarray(take_rows(native, missing))))
        has_none = types == {type(None)}
        if not (has_none or all(issubclass(each, float | np.floating) for each in types)):
            raise NotClosedFormError("a text column marks missing values otherwise than by NaN")
        dummies = dummy_panel(TextColumn(None, codes, list(range(len(order))), True), order)
        return _LabelColumn(sorted(found), dummies, has_none)

    def _table(self, panels: list[Panel]) -> Table:
        return Table(panels, np.empty((self.n_rows, 0)))

    def _make_room(self, count: int) -> None:
        if len(self.gaps.typical) + count > MAX_COLUMNS:
            raise NotClosedFormError(TOO_WIDE)

    def _add(self, panels: list[Panel], gaps: Gaps) -> range:
        first = len(self.gaps.typical)
        self.panels += panels
        self.gaps = Gaps._make(map(np.append, self.gaps, gaps))
        return range(first, len(self.gaps.typical))
