"""Make a ``Dataset`` of chunks. A first pass finds what folds and features need of all the rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from fastcv.data.checks import check_enough_rows, check_length
from fastcv.data.chunked.chunks import ParsedChunk
from fastcv.data.chunked.joining import join_labels, keep_labels
from fastcv.data.chunked.passes import Passes, unchanged
from fastcv.data.chunked.reader import ChunkReader, placed_at
from fastcv.data.chunked.source import Chunked
from fastcv.data.chunked.stream import Stream, StreamReader
from fastcv.data.dataset import DataRequirements, Dataset, Roles
from fastcv.data.frames.levels import Census, TextColumn
from fastcv.data.kinds import is_pandas
from fastcv.data.targets import check_classes
from fastcv.errors import InputTypeError
from fastcv.folds.encoding import Encoded
from fastcv.folds.folds import count_rows

_SPLIT_BY = ("groups", "times", "stratify")


class _Findings(NamedTuple):
    """``pieces`` has each chunk's values of the roles that are kept, and its "classes"."""

    censuses: list[Census]
    pieces: dict[str, list[Any]]

    def merge(self, later: "_Findings") -> "_Findings":
        return _Findings(
            [
                ours.merge(theirs)
                for ours, theirs in zip(self.censuses, later.censuses, strict=True)
            ],
            {role: pieces + later.pieces[role] for role, pieces in self.pieces.items()},
        )


def load_chunks(X: Any, roles: Roles, required: DataRequirements) -> Dataset:
    """A dataset whose rows stay in a stream or a Dask collection."""
    if not required.columns:
        raise InputTypeError(
            "Outside estimators need X in memory, not a stream or a Dask collection. "
            "Use one of fastcv's models, or load the data."
        )
    reader = _open_reader(X, roles)
    given = {role: value for role, value in roles._asdict().items() if value is not None}
    named = {role: value for role, value in given.items() if _is_name(role, value)}
    held = {role: given[role] for role in given if role not in (*named, *reader.carried)}
    _check_lengths(held, reader.n_rows)
    # Folds are made here, so their labels go to the chunks only to have an index checked.
    sent = {role: each for role, each in held.items() if role not in _SPLIT_BY or is_pandas(each)}
    passes = Passes(reader, Roles(None)._replace(**named), sent, required)
    parser, classifies = passes.parser, required.target == "classes"

    kept = [role for role in _SPLIT_BY if role in given and role not in held]
    kept += ["y"] * required.stratify_by_y
    found = _Findings([], {})
    if kept or classifies or parser.text or passes.n_rows is None:
        found = _survey(passes, kept)
    n_rows = passes.n_rows or 0
    check_enough_rows(n_rows)
    _check_lengths(held, n_rows)

    values = held | {role: join_labels(pieces, role) for role, pieces in found.pieces.items()}
    classes = check_classes(values["classes"].levels) if classifies else None
    levels = {census.name: census.levels(n_rows) for census in found.censuses}
    features = None if parser.naming is None else parser.naming.features(levels)
    source = Chunked(
        passes,
        partial(ParsedChunk.table, levels=levels, classes=classes),
        n_rows,
        parser.n_columns if features is None else len(features.names),
        parser.n_targets if classes is None or len(classes) == 2 else len(classes),
    )
    stratify = values.get("y" if required.stratify_by_y else "stratify")
    roles = Roles(None, None, values.get("groups"), values.get("times"), stratify)
    data = Dataset(source, None, roles, parser.flat_targets, classes, features)
    data.read_y = lambda: join_labels(_survey(passes, ["y"]).pieces["y"], "y")
    return data


def _open_reader(X: Any, roles: Roles) -> ChunkReader:
    if isinstance(X, Stream):
        return StreamReader(X)
    from fastcv.data.chunked.dask_reader import DaskReader

    return DaskReader(X, roles)


def _is_name(role: str, value: Any) -> bool:
    """Labels repeat themselves, which tells them from the names of several targets."""
    if role == "y" and isinstance(value, list | tuple):
        return all(isinstance(each, str) for each in value) and len(set(value)) == len(value)
    return isinstance(value, str)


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
    return _Findings([Census.of(labels, rows.start) for labels in text], pieces)
