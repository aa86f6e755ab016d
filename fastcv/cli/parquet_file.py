"""A Parquet file, or a folder of them, as one table."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
from pyarrow.types import is_temporal

from fastcv.data.frames.index import stored_index
from fastcv.errors import InputError

SUFFIXES = (".parquet", ".pq")
_BLOCK_VALUES = 1 << 21


class ParquetFile:
    """``index_names`` are those of ``names`` in which pandas stored a frame's index.

    ``time_index`` is the first of them that holds times, or None.
    """

    is_text = False
    decimal = "."

    def __init__(self, path: Path) -> None:
        self._dataset = _open(path)
        schema = self._dataset.schema
        self.names: list[str] = schema.names
        self.index_names = stored_index(schema)
        times = (name for name in self.index_names if _holds_times(schema.field(name)))
        self.time_index = next(times, None)

    def blocks(self, places: Sequence[int]) -> Iterator[Any]:
        """Runs of rows, with the columns at ``places``."""
        names, n_rows = [self.names[place] for place in places], _BLOCK_VALUES // len(places)
        # A scan of the whole dataset would read ahead without bound.
        for file in self._dataset.get_fragments():
            for row_group in file.split_by_row_group():
                yield from row_group.to_batches(
                    self._dataset.schema, names, batch_size=max(1024, n_rows)
                )

    def parse(self, block: Any, places: Sequence[int]) -> tuple[list[Any], None]:
        """The columns at ``places``. No row is blank, so there is no mask of them."""
        return block.columns, None

    def is_missing(self, cells: Any) -> Any:
        return pc.is_null(cells, nan_is_null=True)


def _holds_times(field: Any) -> bool:
    """Periods are numbers with a mark, which is in the type once pandas has registered it."""
    return is_temporal(field.type) or "pandas.period" in f"{field.type} {field.metadata}"


def _open(path: Path) -> Any:
    import pyarrow.dataset  # It imports pandas, which would slow the command for text files.

    path = path.resolve()
    if not path.is_dir():
        return pyarrow.dataset.dataset(path)
    files = [str(each) for each in path.rglob("*") if _is_part(each, path)]
    if not files:
        raise InputError(f"The folder {str(path)!r} has no Parquet files. Name a file in it.")
    files.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    layout = {"partitioning": "hive", "partition_base_dir": str(path)}
    first = pyarrow.dataset.dataset(files, **layout)
    schemas = [first.schema, *(file.physical_schema for file in first.get_fragments())]
    schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
    return pyarrow.dataset.dataset(files, schema, **layout)


def _is_part(path: Path, folder: Path) -> bool:
    """Writers mark their own bookkeeping and unfinished files with a dot or an underscore."""
    is_hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    return path.suffix.lower() in SUFFIXES and path.is_file() and not is_hidden
