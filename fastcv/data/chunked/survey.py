"""Make a ``Dataset`` of chunks. A first pass finds what folds and features need of all the rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.checks import check_enough_rows, check_length
from fastcv.data.chunked.chunks import ParsedChunk
from fastcv.data.chunked.joining import (
    check_label_types,
    join_labels,
    keep_labels,
    refuse_changed_type,
)
from fastcv.data.chunked.kept_rows import KeptRows
from fastcv.data.chunked.passes import Passes, unchanged
from fastcv.data.chunked.reader import Chunk, ChunkReader, on_first_chunk, placed_at, with_offsets
from fastcv.data.chunked.source import Chunked
from fastcv.data.chunked.stream import Stream, StreamReader
from fastcv.data.column_error import ColumnError
from fastcv.data.dataset import DataRequirements, Dataset, Roles
from fastcv.data.frames.audit import Audit
from fastcv.data.frames.frame import Frame
from fastcv.data.frames.index import check_row_order
from fastcv.data.frames.levels import Census, TextColumn
from fastcv.data.frames.naming import is_name
from fastcv.data.kinds import is_frame, is_pandas
from fastcv.data.targets import check_classes
from fastcv.errors import InputTypeError
from fastcv.folds.encoding import Encoded, encode_combinations
from fastcv.folds.folds import count_rows

_SPLIT_BY = ("groups", "times", "stratify")


class _Findings(NamedTuple):
    """``pieces`` has each chunk's values of the roles that are kept, and its "classes"."""

    censuses: list[Census]
    pieces: dict[str, list[Any]]
    index_times: list[dict[Any, NDArray[Any]]]

    def merge(self, later: "_Findings") -> "_Findings":
        return _Findings(
            [
                ours.merge(theirs)
                for ours, theirs in zip(self.censuses, later.censuses, strict=True)
            ],
            {role: pieces + later.pieces[role] for role, pieces in self.pieces.items()},
            self.index_times + later.index_times,
        )


def load_chunks(X: Any, roles: Roles, required: DataRequirements) -> Dataset:
    """A dataset whose rows stay in a stream or a Dask collection."""
    if not required.columns:
        raise InputTypeError(
            "Outside estimators need X in memory, not a stream or a Dask collection. "
            "Use one of fastcv's models, or load the data."
        )
    reader = open_reader(X, roles)
    named, held = sort_roles(roles, reader)
    try:
        return _load(reader, named, held, required)
    except ColumnError:
        _refuse_all_columns(reader, Roles(None)._replace(**named), required)
        raise


def sort_roles(roles: Roles, reader: ChunkReader) -> tuple[dict[str, Any], dict[str, Any]]:
    """The roles that name columns, and those that are values in memory."""
    given = {role: value for role, value in roles._asdict().items() if value is not None}
    named = {role: value for role, value in given.items() if _is_name(role, value, reader)}
    return named, {role: given[role] for role in given if role not in (*named, *reader.carried)}


def _load(
    reader: ChunkReader, named: dict[str, Any], held: dict[str, Any], required: DataRequirements
) -> Dataset:
    _check_lengths(held, reader.n_rows)
    # Folds are made here, so their labels go to the chunks only to have an index checked.
    sent = {role: each for role, each in held.items() if role not in _SPLIT_BY or is_pandas(each)}
    passes = Passes(reader, Roles(None)._replace(**named), sent, required)
    parser, classifies = passes.parser, required.target == "classes"

    kept = [role for role in _SPLIT_BY if role in (*named, *reader.carried)]
    kept += ["y"] * required.stratify_by_y
    found = _Findings([], {}, [])
    if kept or classifies or parser.text or parser.has_index_times or passes.n_rows is None:
        found = _survey(passes, kept)
    n_rows = passes.n_rows or 0
    check_enough_rows(n_rows)
    _check_lengths(held, n_rows)

    check_row_order(_join_times(found.index_times))
    for role, pieces in found.pieces.items():
        if (argument := "y" if role == "classes" else role) not in held:
            check_label_types(pieces, argument)

    values = held | {role: join_labels(pieces, role) for role, pieces in found.pieces.items()}
    classes = check_classes(values["classes"].levels) if classifies else None
    imputed = () if parser.naming is None else parser.naming.imputed
    levels = {each.name: each.levels(n_rows, each.name in imputed) for each in found.censuses}
    for name, labels in levels.items():
        refuse_changed_type((label for label in labels if label is not None), f"Column {name!r}")
    features = None if parser.naming is None else parser.naming.features(levels)
    source = Chunked(
        passes,
        partial(ParsedChunk.table, levels=levels, classes=classes),
        n_rows,
        parser.n_columns if features is None else len(features.names),
        parser.n_targets if classes is None or len(classes) == 2 else len(classes),
    )
    stratify = values.get("y" if required.stratify_by_y else "stratify")
    groups = encode_combinations(values.get("groups"), "groups")
    roles = Roles(None, None, groups, values.get("times"), stratify)
    data = Dataset(source, None, roles, parser.flat_targets, classes, features)
    data.read_y = lambda: join_labels(_survey(passes, ["y"]).pieces["y"], "y")
    return data


def open_reader(X: Any, roles: Roles) -> ChunkReader:
    if isinstance(X, KeptRows):
        return X
    if isinstance(X, Stream):
        return StreamReader(X)
    from fastcv.data.chunked.dask_reader import DaskReader

    return DaskReader(X, roles)


def _is_name(role: str, value: Any, reader: ChunkReader) -> bool:
    """Only the columns themselves can tell a short list of their names from one of labels."""
    if not isinstance(value, list | tuple):
        return is_name(role, value)
    return bool(on_first_chunk(reader, partial(_names_columns, role, value)))


def _names_columns(role: str, value: Any, chunk: Chunk) -> bool:
    if not is_frame(chunk.X):
        return False
    frame = Frame(chunk.X)
    return is_name(role, value, {*frame.names, *frame.index_levels}, frame.n_rows)


def _refuse_all_columns(reader: ChunkReader, named: Roles, required: DataRequirements) -> None:
    """One more pass, so that the error can list every bad column."""
    first = on_first_chunk(reader, partial(_audit, named, required, None, 0))
    if first is not None:
        task = partial(_audit, named, required, first.text)
        reader.run(task, with_offsets, Audit.merge, Audit.refuse_if_several)


def _audit(
    named: Roles, required: DataRequirements, text: list[Any] | None, offset: int, chunk: Chunk
) -> Audit:
    if not is_frame(chunk.X) or len(chunk.X) == 0:
        return Audit(0, {})
    return Audit.of(chunk.X, named, required, text, offset)


def _join_times(chunks: list[dict[Any, NDArray[Any]]]) -> dict[Any, NDArray[Any]]:
    names = dict.fromkeys(name for times in chunks for name in times)
    return {name: np.concatenate([each[name] for each in chunks if name in each]) for name in names}


def _check_lengths(held: dict[str, Any], n_rows: int | None) -> None:
    for role, values in held.items() if n_rows is not None else ():
        check_length(role, count_rows(values), n_rows or 0)


def _survey(passes: Passes, kept: Sequence[str]) -> _Findings:
    findings: _Findings = passes.run(partial(_examine, kept), _Findings.merge, unchanged)
    return findings


def _examine(kept: Sequence[str], rows: ParsedChunk, _: Any) -> _Findings:
    values, pieces = rows.roles._asdict(), {}
    if isinstance(rows.targets, Encoded):
        values["y"] = rows.targets
        pieces["classes"] = [Encoded(rows.targets.codes[:0].copy(), rows.targets.levels)]
    with placed_at(rows.start):
        for role in kept:
            pieces[role] = [keep_labels(values[role], role)]
            if role != "y":
                check_length(role, count_rows(values[role]), count_rows(rows.roles.y))
    text = [part for part in rows.features if isinstance(part, TextColumn)]
    return _Findings([Census.of(labels, rows.start) for labels in text], pieces, [rows.index_times])
