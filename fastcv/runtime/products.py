"""Matrix products on tiles of rows, for kernels.

Narrow tiles are multiplied in registers, where BLAS would spend its time packing them. Those loops
also prefetch the rows to be read next, so that memory and arithmetic overlap. Wide tiles go to
BLAS. All matrices are row-major, with rows padded to whole vectors.

In registers, ``C = A B`` is cut into blocks of ``LANES`` rows by up to three vectors. A block is
summed over k as the outer products ``A[:, k] B[k, :]``, so each value loaded is used several times
and C is touched once. Where C is symmetric or B is a triangle, half of the blocks are left out.
"""

import itertools
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastcv.runtime.blas import LEFT, LOWER, NO, YES, dgemm, dsyrk, dtrmm
from fastcv.runtime.compile import Pointer, inner, intrinsic
from fastcv.runtime.memory import INT64, POINTER, at, emit_prefetch
from fastcv.runtime.simd import (
    FUSABLE,
    LANES,
    PACKED,
    emit_exchange,
    emit_load,
    emit_splat,
    emit_store,
    padded,
)

NARROW = 128 * LANES  # The widest tile that is multiplied in registers.
GROUP = 3  # LANES rows by 3 vectors of sums fill the registers of AVX2 and of AVX-512.


class Block(NamedTuple):
    """The operands of ``out = left @ right``, each with the steps between its values.

    ``ahead`` is an address to prefetch from, ``ahead_step`` bytes further for each of ``depth``. In
    a block that is set, not added to, the first vector of ``right`` is zero past the depth
    ``stair``, and each further vector goes ``LANES`` deeper.
    """

    out: Pointer
    out_step: int
    left: Pointer
    row_step: int
    depth_step: int
    right: Pointer
    right_step: int
    depth: int
    ahead: int
    ahead_step: int
    stair: int


def _emit_block(builder: Any, height: int, n_vectors: int, adds: bool, block: Block) -> None:
    def offset(pointer: Any, index: Any, step: Any) -> Any:
        return builder.gep(pointer, [builder.mul(index, step)])

    cells = [(i, j) for i in range(height) for j in range(n_vectors)]
    sums = {cell: cgutils.alloca_once_value(builder, PACKED(None)) for cell in cells}
    stop = INT64(0)
    for n_finished in range(1 if adds else n_vectors):
        start, stop = stop, block.depth
        if not adds:
            stair = builder.add(block.stair, INT64(n_finished * LANES))
            stop = builder.select(builder.icmp_signed("<", stair, stop), stair, stop)
        with cgutils.for_range(builder, stop, start=start) as loop:
            k = loop.index
            emit_prefetch(builder, builder.add(block.ahead, builder.mul(k, block.ahead_step)))
            left = offset(block.left, k, block.depth_step)
            right = offset(block.right, k, block.right_step)
            vectors = {
                j: emit_load(builder, builder.gep(right, [INT64(j * LANES)]))
                for j in range(n_finished, n_vectors)
            }
            for i in range(height):
                factor = emit_splat(builder, builder.load(offset(left, INT64(i), block.row_step)))
                for j, vector in vectors.items():
                    term = builder.fmul(factor, vector, flags=FUSABLE)
                    total = builder.fadd(builder.load(sums[i, j]), term, flags=FUSABLE)
                    builder.store(total, sums[i, j])
    for i, j in cells:
        place = builder.gep(offset(block.out, INT64(i), block.out_step), [INT64(j * LANES)])
        total = builder.load(sums[i, j])
        emit_store(
            builder, place, builder.fadd(emit_load(builder, place), total) if adds else total
        )


def _start_function(module: Any, arguments: Any) -> Any:
    """A builder for a function that stays apart. Inlined, all shapes' set-up runs on each call."""
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    function = ir.Function(module, kind, module.get_unique_name("block"))
    function.linkage = "internal"
    function.attributes.update(("noinline", "optsize"))  # Unrolling would spill registers.
    return ir.IRBuilder(function.append_basic_block())


def _block_product(adds: bool, heights: range) -> Any:
    """An intrinsic for a few rows of ``left @ right``, one to three vectors wide.

    It takes the numbers of rows and of vectors, and a ``Block``.
    """

    @intrinsic
    def block(typing: Any, height: Any, n_vectors: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            unpacked = cgutils.unpack_tuple(builder, values[2])
            for shape in itertools.product(heights, range(1, GROUP + 1)):
                tests = map(builder.icmp_signed, ("==", "=="), values, map(INT64, shape))
                with builder.if_then(builder.and_(*tests)):
                    own = _start_function(builder.module, unpacked)
                    _emit_block(own, *shape, adds, Block(*own.function.args))
                    own.ret_void()
                    builder.call(own.function, unpacked)

        return types.void(types.int64, types.int64, arguments), generate

    return block


_FULL, _EVEN = range(LANES, LANES + 1), range(2, LANES + 1, 2)
add_block = _block_product(True, _FULL)
_add_even_block = _block_product(True, _EVEN)
_set_block = _block_product(False, _FULL)


def _row_products(with_themselves: bool) -> Any:
    """An intrinsic for the dot products of ``LANES`` rows, ``step`` apart, with one vector."""

    @intrinsic
    def dots(typing: Any, out: Any, rows: Any, step: Any, right: Any, n_vectors: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            out, rows, step, right, n_vectors = values
            slots = [cgutils.alloca_once_value(builder, PACKED(None)) for _ in range(LANES)]
            with cgutils.for_range(builder, n_vectors) as loop:
                column = builder.mul(loop.index, INT64(LANES))
                vector = emit_load(builder, builder.gep(right, [column]))
                for i, slot in enumerate(slots):
                    place = builder.gep(rows, [builder.add(builder.mul(INT64(i), step), column)])
                    row = emit_load(builder, place)
                    term = builder.fmul(row, row if with_themselves else vector, flags=FUSABLE)
                    builder.store(builder.fadd(builder.load(slot), term, flags=FUSABLE), slot)
            sums, span = [builder.load(slot) for slot in slots], 1
            while len(sums) > 1:
                pairs = zip(sums[::2], sums[1::2], strict=True)
                sums = [builder.fadd(*emit_exchange(builder, *pair, span)) for pair in pairs]
                span *= 2
            emit_store(builder, out, sums[0])

        return types.void(POINTER, POINTER, types.int64, POINTER, types.int64), generate

    return dots


set_dots = _row_products(with_themselves=False)
set_square_sums = _row_products(with_themselves=True)


@inner
def add_narrow_gram(
    gram: Pointer, tile: Pointer, n_rows: int, n_columns: int, ahead: int, row_bytes: int
) -> None:
    """Add ``tile.T @ tile`` to the lower triangle of ``gram``, a square padded like the tile.

    In the lower triangle, the padding lies beside the longest rows, which can be left out.
    Prefetches ``row_bytes`` per row, from the address ``ahead`` on.
    """
    width, n_blocks = padded(n_columns), 0
    for i in range(0, width, LANES):
        n_blocks += i // (GROUP * LANES) + 1
    step = (row_bytes + n_blocks - 1) // n_blocks
    for i in range(width - LANES, -1, -LANES):  # The widest blocks best hide the tile's fetching.
        height = min(LANES, (n_columns - i + 1) & -2)
        for j in range(0, i + LANES, GROUP * LANES):
            out, left, right = at(gram, i * width + j), at(tile, i), at(tile, j)
            block = Block(out, width, left, 1, width, right, width, n_rows, ahead, step, 0)
            _add_even_block(height, min(GROUP, (i - j) // LANES + 1), block)
            ahead += n_rows * step


@inner
def add_wide_gram(
    gram: Pointer, tile: Pointer, n_rows: int, width: int, n_terms: int, n_others: int
) -> None:
    """Add the upper triangle of ``tile.T @ tile`` to ``gram``, for its first ``n_terms`` rows.

    The next row of ``gram`` gets the next ``n_others`` columns' sums of squares.
    """
    side = n_terms + 1 if n_others == 1 else n_terms
    dsyrk(LOWER, NO, side, n_rows, 1.0, tile, width, 1.0, gram, width)
    if n_others > 1:
        others, out = at(tile, n_terms), at(gram, n_terms)
        dgemm(NO, YES, n_others, n_terms, n_rows, 1.0, others, width, tile, width, 1.0, out, width)
        squares = at(out, n_terms * width)
        for i in range(n_rows):
            for j in range(n_others):
                squares[j] += others[i * width + j] ** 2


@inner
def multiply_tile(
    out: Pointer,
    tile: Pointer,
    n_rows: int,
    width: int,
    right: Pointer,
    depth: int,
    n_out: int,
    upper: bool,
    ahead: int,
    row_bytes: int,
) -> None:
    """Set ``out`` to ``tile[:, :depth] @ right``, which has ``n_out`` columns.

    ``n_out`` is 1, with ``right`` padded by zeros, or whole vectors. ``upper`` says that ``right``
    is zero but for an upper triangle in its last ``depth`` columns, which puts the padding beside
    the shortest ones. ``tile`` and ``out`` need room for ``n_rows`` padded to whole vectors.
    """
    lag = n_out - depth
    if n_out == 1:
        for i in range(0, n_rows, LANES):
            set_dots(at(out, i), at(tile, i * width), width, right, (depth + LANES - 1) // LANES)
    elif depth <= NARROW:
        group = GROUP * LANES
        n_steps = 0
        for stop in range(n_out, 0, -group):
            n_steps += stop - lag if upper else depth
        step = (row_bytes * LANES + n_steps - 1) // n_steps
        for stop in range(n_out, 0, -group):  # Each strip of ``right`` stays in cache for all rows.
            j, used = max(0, stop - group), stop - lag if upper else depth
            strip, stair = at(right, j), j + LANES - lag if upper else depth
            for i in range(0, n_rows, LANES):
                place, rows = at(out, i * n_out + j), at(tile, i * width)
                block = Block(place, n_out, rows, width, 1, strip, n_out, used, ahead, step, stair)
                _set_block(LANES, (stop - j) // LANES, block)
                ahead += used * step
    elif upper:
        for i in range(n_rows):
            for j in range(n_out):
                out[i * n_out + j] = tile[i * width + j - lag] if j >= lag else 0.0
        dtrmm(LEFT, LOWER, NO, NO, depth, n_rows, 1.0, at(right, lag), n_out, at(out, lag), n_out)
    else:
        dgemm(NO, NO, n_out, n_rows, depth, 1.0, right, n_out, tile, width, 0.0, out, n_out)


@inner
def add_product(
    out: Pointer,
    left: Pointer,
    right: Pointer,
    shape: tuple[int, int, int],
    steps: tuple[int, int, int],
    ahead: int,
    n_bytes: int,
) -> None:
    """Add ``left @ right`` to ``out``, and prefetch ``n_bytes`` from the address ``ahead`` on.

    ``shape`` is an even number of rows, the depth, and a number of columns in whole vectors.
    ``steps`` has the distance between rows in each of the three matrices.
    """
    (height, depth, n_columns), (out_step, left_step, right_step) = shape, steps
    group = GROUP * LANES
    n_steps = depth * ((height + LANES - 1) // LANES) * ((n_columns + group - 1) // group)
    pace = (n_bytes + n_steps - 1) // n_steps
    for j in range(0, n_columns, group):
        for i in range(0, height, LANES):
            place, rows, strip = at(out, i * out_step + j), at(left, i * left_step), at(right, j)
            block = Block(
                place, out_step, rows, left_step, 1, strip, right_step, depth, ahead, pace, 0
            )
            _add_even_block(min(LANES, height - i), min(GROUP, (n_columns - j) // LANES), block)
            ahead += depth * pace
