"""A pandas, Polars or Arrow frame as panels, read in place wherever its memory allows."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.frames.columns import count_missing, read_column, read_labels, read_numbers
from fastcv.data.frames.index import stored_index
from fastcv.data.frames.levels import Census, TextColumn, dummy_panel
from fastcv.data.frames.naming import Naming, suggest_column
from fastcv.data.kinds import is_from, is_series
from fastcv.data.missing import lacks_value
from fastcv.data.schema import Schema
from fastcv.data.table import Panel, as_panel
from fastcv.errors import InputError
from fastcv.runtime.compile import Bools

_SMALL_FRAME = 1 << 16  # Up to this many values, a copy is quicker than a view of each column.


class Frame:
    """The few things asked of a frame, whatever its library. A series is a frame of one column."""

    def __init__(self, native: Any) -> None:
        is_unnamed = is_series(native) and getattr(native, "name", None) in (None, "")
        if is_from(native, "pyarrow", "RecordBatch", "Array", "ChunkedArray"):
            import pyarrow

            native = pyarrow.table({"x0": native} if is_unnamed else native)
        elif is_series(native):
            native = native.to_frame("x0" if is_unnamed else native.name)
        self.native, self.n_rows, self.is_unnamed = native, len(native), is_unnamed
        self.is_pandas = is_from(native, "pandas", "DataFrame")
        names = native.column_names if is_from(native, "pyarrow", "Table") else native.columns
        self.names: list[Any] = names.tolist() if self.is_pandas else names
        if len(set(self.names)) < len(self.names):
            name, count = Counter(self.names).most_common(1)[0]
            raise InputError(f"{count} columns are named {name!r}. Give each its own name.")
        self.data_names, self.index_levels = self.names, list[str]()
        if self.is_pandas:
            self.index_levels = [name for name in native.index.names if isinstance(name, str)]
        elif stored := stored_index(native.schema):
            self.data_names = [name for name in self.names if name not in stored]

    def column(self, name: Any) -> Any:
        """A column or, failing that, a level of the pandas index."""
        if name in self.index_levels and name not in self.names:
            return self.native.index.get_level_values(name).to_series(self.native.index)
        return self.native[name]

    def is_blank(self, name: Any) -> bool:
        """Whether a column has no values, so that its type may be its reader's guess."""
        return count_missing(self.column(name), name).n_missing == self.n_rows

    def missing_cells(self, names: Sequence[Any]) -> Iterator[tuple[Any, Bools]]:
        """Each of some columns, with the rows in which it has no value."""
        if self.is_pandas:  # A column at a time is slow for a wide frame.
            known = set(self.names)
            own = [name for name in names if name in known]
            yield from zip(own, self.select(own).isna().to_numpy(bool).T, strict=True)
            names = [name for name in names if name not in known]
        for name in names:
            yield name, lacks_value(self.column(name))

    def require(self, names: Sequence[Any]) -> None:
        """Raise unless the frame has these columns, on which a model was fitted."""
        known = set(self.names)
        if missing := [name for name in names if name not in known]:
            listed = ", ".join(f"{name!r:.60}" for name in missing[:10])
            more = f" and {len(missing) - 10:,} more" * (len(missing) > 10)
            raise InputError(
                f"X lacks the column{'s' * (len(missing) > 1)} {listed}{more}, which the model was "
                f"fitted on. {suggest_column(missing[0], self.names)}"
            )

    def look_up(self, roles: Roles, naming: Naming, offset: int = 0) -> Roles:
        """``roles`` with a column in place of each name, and a frame in place of a list of them."""
        found = {
            role: self._columns(name) if isinstance(name, list) else self.column(name)
            for role, name in naming.roles.items()
        }
        for role, values in found.items():
            if not is_from(values, "pyarrow", "ChunkedArray"):
                continue
            name = naming.roles[role]  # An Arrow column has no name for later errors to use.
            if role in naming.numeric_roles:
                found[role] = numbers_in(values, name, offset)
            elif values.null_count:
                count_missing(values, name, offset).refuse_missing()
        return roles._replace(**found)

    def _columns(self, names: Sequence[Any]) -> Any:
        """`select`, for names that may be levels of the index."""
        if set(names) <= set(self.names):
            return self.select(names)
        return self.native.iloc[:, :0].assign(**{str(name): self.column(name) for name in names})

    def select(self, names: Sequence[Any]) -> Any:
        """The named columns in that order, as a frame of the same library."""
        if list(names) == self.names:
            return self.native
        if self.is_pandas:
            return self.native.iloc[:, self._places(names)]
        if is_from(self.native, "pyarrow", "Table"):
            return self.native.select(names)
        # Polars reads some names as patterns, and forgets the rows if it selects no column.
        return self.native[:, self._places(names)] if names else self.native.drop(self.names)

    def _places(self, names: Sequence[Any]) -> list[int]:
        place_of = {name: place for place, name in enumerate(self.names)}
        return [place_of[name] for name in names]

    def encode(
        self, names: Sequence[Any], levels: Mapping[Any, list[Any]], offset: int, imputes: bool
    ) -> list[Panel]:
        """New rows' columns: dummies for those that have ``levels``, and otherwise numbers."""
        if self.n_rows == 0:  # Empty columns have whatever type their library likes.
            return [np.empty((0, len(levels[name]) if name in levels else 1)) for name in names]
        try:
            parts = self.read(names, levels, offset)
        except ColumnError as error:
            raise ColumnError(error.args[0], "type") from None
        for part in parts:
            if isinstance(part, TextColumn):
                census = Census.of(part, offset)
                if not imputes:
                    census.refuse_missing()
                census.refuse_other_kinds(levels[part.name])
        return with_dummies(parts, levels)

    def read(
        self, names: Sequence[Any], text: Collection[Any] | None = None, offset: int = 0
    ) -> list[Panel | TextColumn]:
        """The named columns, in that order. ``text``, if known, says which are labels."""
        parts: list[Panel | TextColumn] = []
        for run, block in self._blocks(names) if self.is_pandas else [(names, None)]:
            if block is not None and not (text and any(name in text for name in run)):
                parts.append(as_panel(block))
                continue
            parts += [self.read_one(name, text, offset) for name in run]
        return parts

    def read_one(self, name: Any, text: Collection[Any] | None, offset: int) -> Panel | TextColumn:
        """One column, as `read` gives it."""
        read = read_column if text is None else read_labels if name in text else read_numbers
        return read(self.column(name), name, offset)

    def _blocks(self, names: Sequence[Any]) -> Iterator[tuple[Sequence[Any], NDArray[Any] | None]]:
        """Runs of pandas columns, each with its 2-D array if that comes without a large copy."""
        frame, places = self.native, self._places(names)
        dtypes = [
            dtype if isinstance(dtype, np.dtype) and dtype.kind in "fiub" else None
            for dtype in frame.dtypes.tolist()
        ]
        is_small = self.n_rows * len(dtypes) <= _SMALL_FRAME
        if is_small and places and all(dtype is not None for dtype in dtypes):
            yield names, frame.to_numpy(np.float64)[:, places]
            return
        for _, group in itertools.groupby(
            enumerate(places), lambda pair: (pair[1] - pair[0], getattr(dtypes[pair[1]], "str", ""))
        ):
            run, block = [place for _, place in group], None
            if len(run) > 1 and dtypes[run[0]] is not None:
                part = frame.iloc[:, run[0] : run[-1] + 1]
                if is_small or _is_one_array(part):
                    block = part.to_numpy()
            yield self.names[run[0] : run[-1] + 1], block


def _is_one_array(frame: Any) -> bool:
    head = frame.iloc[:1]  # Two arrays of it overlap only if neither is a copy.
    return bool(np.may_share_memory(head.to_numpy(), head.to_numpy()))


def read_frame(
    X: Any, roles: Roles, required: DataRequirements
) -> tuple[Any, list[Panel], Roles, Schema]:
    """What estimators get as X, its panels, the roles as values, and the features."""
    frame = Frame(X)
    naming = Naming(frame, roles, required)
    naming.check_names()
    parts = frame.read(naming.read) if naming.read else []
    text = [part for part in parts if isinstance(part, TextColumn)]
    naming.check_text([part.name for part in text])
    levels = {
        part.name: Census.of(part).levels(frame.n_rows, part.name in naming.imputed)
        for part in text
    }
    if required.refits and len(naming.free) < len(frame.names):
        X = frame.select(naming.free)
    return X, with_dummies(parts, levels), frame.look_up(roles, naming), naming.features(levels)


def with_dummies(
    parts: Sequence[Panel | TextColumn], levels: Mapping[Any, list[Any]]
) -> list[Panel]:
    return [dummy_panel(p, levels[p.name]) if isinstance(p, TextColumn) else p for p in parts]


def numbers_in(values: Any, role: str, offset: int) -> NDArray[Any]:
    """A series or a frame of targets or weights, as an array."""
    if is_series(values):
        return read_numbers(values, getattr(values, "name", None) or role, offset)[:][:, 0]
    frame = Frame(values)
    parts = [
        part[:] for part in frame.read(frame.names, (), offset) if not isinstance(part, TextColumn)
    ]
    return parts[0] if len(parts) == 1 else np.hstack([np.empty((frame.n_rows, 0)), *parts])
