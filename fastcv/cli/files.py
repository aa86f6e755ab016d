"""Open the files that the command reads, and keep it from writing over them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fastcv.cli.parquet_file import SUFFIXES, ParquetFile
from fastcv.cli.text_file import TextFile, TextFormat
from fastcv.errors import InputError

DataFile = TextFile | ParquetFile


def open_files(paths: Sequence[Path], written: TextFormat) -> list[DataFile]:
    """``written`` describes those of the files that are text."""
    if written.decimal not in (".", ","):
        raise InputError(f"--decimal {written.decimal!r} must be '.' or ','.")
    try:
        "a".encode(written.encoding)
    except LookupError:
        raise InputError(
            f"--encoding {written.encoding!r} is unknown. Use one of Python's names, such as "
            "utf-8, cp1252 or utf-16."
        ) from None
    files = [_open(path, written) for path in paths]
    if written != TextFormat() and not any(file.is_text for file in files):
        raise InputError(
            "--skip-rows, --decimal, --encoding and --missing are for CSV files. Leave them out."
        )
    return files


def _open(path: Path, written: TextFormat) -> DataFile:
    if not (path.is_file() or path.is_dir()):
        raise InputError(
            f"{str(path)!r} is not a file. Name a local CSV or Parquet file, or a folder of "
            "Parquet files."
        )
    is_parquet = path.is_dir() or path.suffix.lower() in SUFFIXES
    return ParquetFile(path) if is_parquet else TextFile(path.absolute(), written)


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Raise, before any work is done, for an output that would be lost or would destroy data."""
    written: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        exact, given = path.resolve(), f"{option} {str(path)!r}"
        if any(_is_part_of(exact, each) for each in inputs):
            raise InputError(f"{given} is an input, or lies in one. Write it somewhere else.")
        if (other := written.setdefault(exact, option)) != option:
            raise InputError(f"{given} is also the file of {other}. Give each its own.")
        if exact.is_dir() or not exact.parent.is_dir():
            raise InputError(f"{given} must name a file in a folder that exists.")


def _is_part_of(output: Path, source: Path) -> bool:
    """Links, and letter case on some systems, give one file several names."""
    places = [source, *source.rglob("*")]
    return any(
        each.samefile(place)
        for each in (output, *output.parents)
        for place in places
        if each.exists() and place.exists()
    )
