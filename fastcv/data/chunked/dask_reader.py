"""Work on the blocks of Dask arrays and data frames where they are, under the user's scheduler."""

import copy
import math
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph

from fastcv.data.checks import check_length
from fastcv.data.chunked.reader import Assign, Chunk, Result, merge_pairwise
from fastcv.data.dataset import Roles
from fastcv.data.kinds import is_dask
from fastcv.errors import InputError, InputTypeError
from fastcv.folds.folds import count_rows
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.threads import with_threads


class DaskReader:
    """A task for each block of rows, and a tree of merges. Only its root comes back.

    Without ``counts_rows``, blocks of unknown size are reported as having no rows.
    """

    def __init__(self, X: Any, roles: Roles, counts_rows: bool = True) -> None:
        others = {role: each for role, each in roles._asdict().items() if is_dask(each)}
        # Optimised apart, collections would repeat shared work, and could change their partitions.
        blocks = _row_blocks(X, "X", optimise=not others)
        sizes = _known_sizes(X) or (_count_rows(blocks) if counts_rows else [0] * len(blocks))
        self._sizes, self.n_rows, self.carried = sizes, sum(sizes), tuple(others)
        self._blocks = [blocks, *(_aligned(each, role, sizes) for role, each in others.items())]

    def run(
        self,
        task: Callable[[Any, Chunk], Any],
        assign: Assign,
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Result],
    ) -> Result | None:
        name, layer = f"fastcv-{uuid.uuid4().hex}", dict[Any, Any]()

        def add(node: Any) -> Any:
            key = (name, len(layer))
            layer[key] = node
            return key

        shared = add(task)  # As a node of its own, it travels once to each worker.
        keys = ([block.key for block in row] for row in zip(*self._blocks, strict=True))
        leaves = [
            add((partial(_alone, _on_chunk, self.carried, part), shared, *inputs))
            for part, inputs in assign(zip(self._sizes, keys, strict=True))
        ]
        step = partial(_alone, _merge_copy, merge)
        if (root := merge_pairwise(leaves, lambda left, right: add((step, left, right)))) is None:
            return None
        last = add((partial(_alone, finish), root))
        graph = HighLevelGraph.from_collections(name, layer, [each[0] for each in self._blocks])
        # Arrays from another process may be read-only, and copies are not.
        result: Result = copy.deepcopy(Delayed(last, graph, layer=name).compute())
        return result


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Dask runs a task on each core, so each keeps to one thread."""
    with single_threaded_blas:
        return with_threads(1, partial(function, *arguments))


def _on_chunk(
    carried: tuple[str, ...], part: Any, task: Callable[[Any, Chunk], Result], X: Any, *values: Any
) -> Result:
    return task(part, Chunk(X, Roles(None)._replace(**dict(zip(carried, values, strict=True)))))


def _merge_copy(merge: Callable[[Result, Result], Result], left: Result, right: Result) -> Result:
    """Dask may run a task twice, so its inputs must stay as they are."""
    return merge(copy.deepcopy(left), right)


def _count_rows(blocks: list[Any]) -> list[int]:
    sizes: list[int] = delayed(list)(list(map(delayed(count_rows), blocks))).compute()
    return sizes


def _known_sizes(collection: Any) -> Sequence[int] | None:
    chunks = collection.chunks if hasattr(type(collection), "rechunk") else ()
    return chunks[0] if chunks and not math.isnan(sum(chunks[0])) else None


def _row_blocks(collection: Any, name: str, optimise: bool = False) -> list[Any]:
    if hasattr(type(collection), "rechunk") and collection.ndim in (1, 2):
        whole_rows = collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection
        return list(whole_rows.to_delayed(optimize_graph=optimise).ravel())
    if hasattr(type(collection), "repartition") and hasattr(collection, "ndim"):
        return list(collection.to_delayed(optimize_graph=optimise))
    raise InputTypeError(
        f"{name} is a lazy {type(collection).__name__}, but must be a Dask data frame or series, "
        f"or a Dask array of one or two dimensions. For an xarray, pass {name}.data."
    )


def _aligned(collection: Any, role: str, sizes: Sequence[int]) -> list[Any]:
    """Blocks to go with X's. Where their sizes are not known, each task checks its own."""
    if (own := _known_sizes(collection)) is not None:
        check_length(role, sum(own), sum(sizes))
        collection = collection.rechunk({0: tuple(sizes)})
    blocks = _row_blocks(collection, role)
    if len(blocks) != len(sizes):
        raise InputError(
            f"{role} has {len(blocks):,} partitions, but X has {len(sizes):,}. Partition them "
            f"alike, or pass {role}.to_dask_array(lengths=True)."
        )
    return blocks
