"""One chunk of a stream or a Dask collection: checked against the first, and made a table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.arrays import Sparse, sign_panel
from fastcv.data.checks import check_weights
from fastcv.data.chunked.digest import digest_of, label_numbers, refuse_change
from fastcv.data.chunked.reader import Chunk, placed_at
from fastcv.data.dataset import DataRequirements, Roles
from fastcv.data.frames.frame import Frame, with_dummies
from fastcv.data.frames.index import index_times
from fastcv.data.frames.levels import TextColumn, recode
from fastcv.data.frames.naming import Naming, refuse_names
from fastcv.data.kinds import is_frame, is_series
from fastcv.data.missing import read_array
from fastcv.data.table import Panel, Table
from fastcv.data.targets import check_indexes, read_targets, read_weights
from fastcv.errors import InputError
from fastcv.folds.encoding import Encoded
from fastcv.folds.folds import count_rows


class ParsedChunk(NamedTuple):
    """A chunk, read and checked, with its labels still in codes of its own."""

    start: int
    features: list[Panel | TextColumn]
    targets: Panel | Encoded
    weights: NDArray[Any] | None
    roles: Roles
    index_times: dict[Any, NDArray[Any]]

    def digest(self) -> int:
        targets = self.targets
        if isinstance(targets, Encoded):
            targets = label_numbers(targets.codes, targets.levels.tolist())
        panels = list(map(_to_digest, self.features))
        panels += [] if self.weights is None else [self.weights.astype(np.float64)[:, None]]
        return digest_of(Table(panels, targets, offset=self.start))

    def table(self, levels: dict[Any, list[Any]], classes: NDArray[Any] | None) -> Table:
        """``levels`` and ``classes`` are those of all chunks."""
        targets = self.targets
        if isinstance(targets, Encoded):
            assert classes is not None
            codes = recode(targets.codes, targets.levels.tolist(), classes.tolist())
            if codes.min() < 0:
                refuse_change(f"y has a new class in row {self.start + codes.argmin()}")
            targets = sign_panel(codes, len(classes))
        elif isinstance(targets, np.ndarray):
            targets = targets.copy()  # Held-out rows are kept as views, and buffers get reused.
        weights = None if self.weights is None else self.weights.copy()
        return Table(with_dummies(self.features, levels), targets, weights)


def _to_digest(part: Panel | TextColumn) -> Panel:
    """One column stands for all of a text column's dummies, or of a sparse matrix."""
    if isinstance(part, TextColumn):
        return label_numbers(part.codes, part.levels)
    if isinstance(part, Sparse):
        mixture: Panel = np.asarray(part.matrix @ np.sqrt(2.0 + np.arange(part.shape[1]))[:, None])
        return mixture
    return part


class ChunkParser:
    """Reads chunks that are like the one that it was made from.

    ``named`` holds the roles that are names of columns. ``text`` lists the columns of labels, and
    ``blank`` those with no value in this chunk, of which later chunks must tell, through `settle`.
    ``has_index_times`` says that an index can confirm the order of the rows, and needs to.
    """

    def __init__(self, chunk: Chunk, named: Roles, required: DataRequirements) -> None:
        self._target, self.naming, self.text = required.target, None, list[Any]()
        self._names: list[Any] = []
        self._in_row_order, self._imputes = required.in_row_order, required.imputes
        self.blank: list[Any] = []
        if is_frame(chunk.X) or is_series(chunk.X):
            frame = Frame(chunk.X)
            self._names, self.naming = frame.names, Naming(frame, named, required)
            self.naming.check_names()
            parts = frame.read(self.naming.read)
            self.text = [part.name for part in parts if isinstance(part, TextColumn)]
            if required.imputes:
                self.blank = list(filter(frame.is_blank, self.naming.read))
            self.naming.check_text(self.text)
        else:
            refuse_names(named)
        if named.y is not None and chunk.roles.y is not None:
            refuse_two_targets()
        rows, (self.n_columns, self.n_targets, self.flat_targets) = self._read(chunk, 0)
        self.has_index_times = bool(rows.index_times)

    def blank_text(self, start: int, chunk: Chunk) -> set[Any]:
        """Those of the ``blank`` columns that hold labels in another chunk."""
        if not (is_frame(chunk.X) or is_series(chunk.X)):
            return set()
        frame = Frame(chunk.X)
        filled = [name for name in self.blank if name in frame.names and not frame.is_blank(name)]
        parts = frame.read(filled, None, start)
        return {part.name for part in parts if isinstance(part, TextColumn)}

    def settle(self, text: set[Any]) -> None:
        """Take these of the ``blank`` columns as labels, and the others as numbers."""
        self.text = [*(name for name in self.text if name not in self.blank), *text]

    def read(self, chunk: Chunk, start: int) -> ParsedChunk:
        with placed_at(start):
            rows, shape = self._read(chunk, start)
            if shape[:2] != (self.n_columns, self.n_targets):
                raise InputError(
                    f"X has {shape[0]} columns and y has {shape[1]}, but in the first chunk they "
                    f"had {self.n_columns} and {self.n_targets}. Give every chunk the same columns."
                )
        if rows.weights is not None:
            check_weights(rows.weights, start)
        return rows

    def _read(self, chunk: Chunk, start: int) -> tuple[ParsedChunk, tuple[int, int, bool]]:
        (X, roles), n_rows = chunk, count_rows(chunk.X)
        check_indexes(X, roles)
        frame = Frame(X) if is_frame(X) or is_series(X) else None
        names = [] if frame is None else frame.names
        if names != self._names:
            raise InputError(
                f"The columns are named {names!r:.200}, but in the first chunk they were "
                f"{self._names!r:.200}. Give every chunk the same columns, in the same order."
            )
        features: list[Panel | TextColumn]
        if frame is None or self.naming is None:
            panel = read_array(X, self._imputes)
            features, n_columns = [panel], panel.shape[1]
        else:
            features, n_columns = frame.read(self.naming.read, self.text, start), len(names)
            roles = frame.look_up(roles, self.naming, start)
        targets, is_flat = read_targets(roles.y, self._target, n_rows, start)
        given = roles.sample_weight
        weights = None if given is None else read_weights(given, n_rows, start)
        n_targets = 1 if isinstance(targets, Encoded) else targets.shape[1]
        times = (index_times(X) or index_times(roles.y)) if self._in_row_order else {}
        rows = ParsedChunk(start, features, targets, weights, roles, times)
        return rows, (n_columns, n_targets, is_flat)


def refuse_two_targets() -> None:
    raise InputError("y was given, but the chunks are (X, y) pairs. Leave y out.")
