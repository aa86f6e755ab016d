"""Copy rows from users' arrays into small row-major float64 tiles of ``[1, X, y]`` minus a shift.

This is the only code that reads users' memory, so every kernel takes every dtype and layout. A
*layout* has one line per array, with the fields named below.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import carray
from numpy.typing import NDArray

from fastcv.runtime.compile import (
    Floats,
    IndexTable,
    Indices,
    Ints,
    Pointer,
    callback,
    inner,
    inner_allocating,
)
from fastcv.runtime.memory import (
    CACHE_LINE,
    address_of,
    aligned,
    at,
    call_back,
    pointer_to,
    prefetch_run,
    read_number,
    words_at,
)
from fastcv.runtime.simd import (
    LANES,
    load,
    load_lanes,
    multiply,
    padded,
    splat,
    store,
    store_rows,
    subtract,
    transpose,
)

ADDRESS, ROW_STRIDE, COLUMN_STRIDE, N_COLUMNS, CONVERTER, LOADER, _N_FIELDS = range(7)
_RUN = 256  # Rows of one column that are converted at a time.
_STRIP = 3 * LANES
_FLOAT64 = np.dtype(np.float64)

# Rows in memory: layout, picks, first and count. A named tuple would add 0.7 µs to a kernel's call.
Located = tuple[IndexTable, Indices, int, int]


class Target(NamedTuple):
    """Where ``load_tile`` puts rows, and what it does to them on the way."""

    tile: Pointer
    width: int
    places: Pointer
    shift: Pointer
    scales: Pointer


def is_readable(dtype: np.dtype[Any]) -> bool:
    """Whether kernels read this type in place."""
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))


def compile_readers() -> None:
    """Compile the tile loader, and the converter for each type that it reads."""
    _loader()
    for dtype in filter(is_readable, map(np.dtype, np.typecodes["All"])):
        _converter(dtype.str)
        _converter(dtype.newbyteorder().str)


@functools.cache
def _converter(code: str) -> int:
    """The address of a function that turns values of one dtype into float64."""
    size = np.dtype(code).itemsize

    def convert(source: int, stride: int, picks: int, count: int, address: int) -> None:
        out = pointer_to(address)
        if picks:
            for i in range(count):
                out[i] = read_number(source + words_at(picks)[i] * stride, code)
        elif stride == size:
            for i in range(count):
                out[i] = read_number(source + i * size, code)
        elif stride == 2 * size:  # A known stride is read as vectors, not one by one.
            for i in range(count):
                out[i] = read_number(source + i * 2 * size, code)
        else:
            for i in range(count):
                out[i] = read_number(source + i * stride, code)

    return callback(convert, code.replace("<", "le").replace(">", "be").replace("|", ""))


def describe(arrays: Sequence[NDArray[Any]]) -> Ints:
    """The layout of 2-D arrays that lie side by side. They must outlive it.

    Arrays that can be read as they are get no converter, so plain input compiles none.
    """
    lines: list[tuple[int, ...]] = []
    loader = _loader()
    for array in arrays:
        (row_stride, column_stride), n_columns = array.strides, array.shape[1]
        if not lines and n_columns > 1 and abs(column_stride) <= abs(row_stride):
            plain = column_stride == 8
        else:
            plain = row_stride == 8
        converter = 0 if plain and array.dtype == _FLOAT64 else _converter(array.dtype.str)
        lines.append((array.ctypes.data, row_stride, column_stride, n_columns, converter, loader))
    return np.array(lines, np.int64)


@inner
def count_row_wise(layout: IndexTable) -> int:
    """How many leading columns are read a row at a time: the first array's, if it is row-major."""
    n_columns: int = layout[0, N_COLUMNS]
    by_rows = abs(layout[0, COLUMN_STRIDE]) <= abs(layout[0, ROW_STRIDE])
    return n_columns if by_rows and n_columns > 1 else 0


@inner
def _stretch(picks: Indices, row: int, count: int) -> tuple[int, int]:
    """The first row and the length of the stretch that some rows nearly fill; 0 if scattered."""
    if len(picks) == 0:
        return row, count
    low, high = picks[min(row, len(picks) - 1)], picks[min(row + count, len(picks)) - 1] + 1
    return low, high - low if count <= high - low <= 2 * count else 0


@inner
def next_rows(layout: IndexTable, picks: Indices, row: int, count: int) -> tuple[int, int]:
    """Memory to prefetch evenly, for ``count`` rows from ``row``: an address, and bytes per row."""
    stride, (top, length) = layout[0, ROW_STRIDE], _stretch(picks, row, count)
    is_dense = 0 < stride <= 16 * count_row_wise(layout)
    return layout[0, ADDRESS] + top * stride, (stride * length + count - 1) // count * is_dense


@inner
def prefetch_rest(layout: IndexTable, picks: Indices, row: int, count: int) -> None:
    """Ask for what ``next_rows`` does not cover, of some rows. Call it little and often."""
    n_row_wise, (top, length) = count_row_wise(layout), _stretch(picks, row, count)
    for array in range(len(layout)):
        address, stride = layout[array, ADDRESS], layout[array, ROW_STRIDE]
        step, n_columns = layout[array, COLUMN_STRIDE], layout[array, N_COLUMNS]
        if length == 0:
            if array == 0 and n_row_wise:
                step, n_columns = CACHE_LINE, min(32, (n_columns * step + 119) // CACHE_LINE)
            for pick in range(row, min(row + count, len(picks))):
                prefetch_run(address + picks[pick] * stride, step, n_columns)
        elif (array > 0 or not n_row_wise) and 0 < stride <= 8:
            n_lines = (length * stride + CACHE_LINE - 1) // CACHE_LINE
            for column in range(n_columns):
                prefetch_run(address + column * step + top * stride, CACHE_LINE, n_lines)


@inner
def scratch_size(width: int) -> int:
    """The float64 values of workspace that ``load_tile`` needs."""
    return (LANES + 4) * _RUN + LANES * width


@inner
def load_tile(source: Located, target: Target, scratch: Pointer) -> None:
    """Write rows ``first`` to ``first + count`` into ``tile``, shifted and then scaled.

    Row ``first + i`` goes to row ``places[i]`` of the tile, or nowhere if that is negative. If
    ``picks`` is not empty, row numbers are looked up in it. Column 0 and the padding read as zero,
    so a shift of -1 makes the column of ones. Columns past the tile's width are left out.
    """
    layout, picks, first, count = source
    tile, width, places, shift, scales = target
    rows = (address_of(at(layout, 0)), len(layout), address_of(at(picks, 0)), len(picks), first)
    to = (address_of(tile), width, address_of(places), address_of(shift), address_of(scales))
    call_back(layout[0, LOADER], rows + (count,) + to + (address_of(scratch),))  # noqa: RUF005


@functools.cache
def _loader() -> int:
    """The address of ``load_tile``'s body. Compiled into each kernel, it cost a second apiece."""

    def fill_tile(
        arrays: int, n_arrays: int, lookup: int, n_picks: int, first: int, count: int,
        tile: int, width: int, places: int, shift: int, scales: int, scratch: int,
    ) -> None:  # fmt: skip
        layout = carray(words_at(arrays), (n_arrays, _N_FIELDS))
        source = (layout, carray(words_at(lookup), n_picks), first, count)
        target = Target(
            pointer_to(tile), width, words_at(places), pointer_to(shift), pointer_to(scales)
        )
        n_row_wise = min(count_row_wise(layout), width - 1)
        if not (n_row_wise and _load_by_rows(source, target, n_row_wise, pointer_to(scratch))):
            _load_by_columns(source, target, n_row_wise, pointer_to(scratch))

    return callback(fill_tile)


@inner_allocating
def new_tile(
    n_rows: int, width: int, shift: Pointer, n_spare: int
) -> tuple[Floats, Target, Pointer, Pointer]:
    """Room for rows that stay in order and unscaled, and for ``n_spare`` more values, all zero.

    Returns the memory to keep alive, ``load_tile``'s target and scratch, and the spare values.
    """
    memory = np.zeros(n_rows * (2 + width) + scratch_size(width) + n_spare + LANES)
    places, scales = words_at(address_of(at(memory, 0))), at(memory, n_rows)
    for i in range(n_rows):
        places[i], scales[i] = i, 1.0
    scratch = at(memory, 2 * n_rows)
    tile = aligned(at(scratch, scratch_size(width)))
    return memory, Target(tile, width, places, shift, scales), scratch, at(tile, n_rows * width)


class _Rows(NamedTuple):
    """Rows of float64, chosen by their ``numbers``. ``lone`` is 0, or one more column's address."""

    address: int
    stride: int
    n_columns: int
    lone: int
    numbers: Pointer
    n_rows: int


@inner
def _load_by_rows(source: Located, target: Target, n_columns: int, scratch: Pointer) -> bool:
    """Load the first array, and a lone target if it can. Returns whether that fills the tile."""
    layout, picks, first, count = source
    tile, width, places, shift, scales = target
    address, stride = layout[0, ADDRESS], layout[0, ROW_STRIDE]
    converter, step = layout[0, CONVERTER], layout[0, COLUMN_STRIDE]
    n_others = layout[1, N_COLUMNS] if len(layout) == 2 else width
    has_lone = n_others == 1 and layout[1, CONVERTER] == 0 and (1 + n_columns) % LANES > 0
    picked, buffer = len(picks) > 0, address_of(at(scratch, _RUN))
    at_once = converter != 0 and not picked and stride == step * n_columns
    has_lone &= not (converter and picked)
    in_order, run = words_at(address_of(scratch)), max(LANES, min(128, 4 * _RUN // n_columns))
    for i in range(min(run, count)):
        in_order[i] = i
    for start in range(0, count, run):
        n_rows, top = min(run, count - start), 0 if picked else first + start
        numbers = at(picks, first + start) if picked else in_order
        base, lone = address + top * stride, layout[1, ADDRESS] + 8 * top if has_lone else 0
        rows = _Rows(base, stride, n_columns, lone, numbers, n_rows)
        if at_once:
            call_back(converter, (base, step, 0, n_rows * n_columns, buffer))
        for i in range(n_rows if converter and not at_once else 0):
            if places[start + i] >= 0:
                row = base + numbers[i] * stride
                call_back(converter, (row, step, 0, n_columns, buffer + 8 * i * n_columns))
        if converter:
            rows = _Rows(buffer, 8 * n_columns, n_columns, lone, in_order, n_rows)
        for j in range(0, 1 + n_columns, _STRIP):
            own = Target(at(tile, j), width, at(places, start), at(shift, j), at(scales, start))
            _load_strip(rows, j, own)
    return (has_lone or n_others == 0) and padded(1 + n_columns) == width


@inner
def _load_strip(rows: _Rows, column: int, target: Target) -> None:
    """Load up to three vectors of each row, from the tile's ``column`` on."""
    address, stride, n_columns, lone, numbers, n_rows = rows
    tile, width, places, shift, scales = target
    first, stop = 1 - column, 1 + n_columns - column  # The lanes that come from the rows.
    has_second, has_third, has_lone = stop > LANES, stop > 2 * LANES, lone != 0 and stop < _STRIP
    centres = load(shift, 0), load(shift, LANES * has_second), load(shift, 2 * LANES * has_third)
    lone_centre = shift[stop * has_lone]
    for i in range(n_rows):
        if places[i] < 0:
            continue
        row, out, scale = numbers[i], at(tile, width * places[i]), scales[i]
        values = at(pointer_to(address + row * stride), column - 1)
        _put(out, 0, values, first, stop, centres[0], scale)
        if has_second:
            _put(out, LANES, values, first, stop, centres[1], scale)
        if has_third:
            _put(out, 2 * LANES, values, first, stop, centres[2], scale)
        if has_lone:
            out[stop] = (pointer_to(lone)[row] - lone_centre) * scale


@inner
def _put(
    out: Pointer, j: int, values: Pointer, first: int, stop: int, centres: Any, scale: float
) -> None:
    vector = load_lanes(values, j, first - j, stop - j)
    store(out, j, multiply(subtract(vector, centres), splat(scale)))


@inner
def _load_by_columns(source: Located, target: Target, n_row_wise: int, scratch: Pointer) -> None:
    """Gather the remaining columns, a vector's width at a time, and transpose them."""
    layout, picks, first, count = source
    tile, width, places, shift, scales = target
    written = padded(1 + n_row_wise) if n_row_wise else 0
    zeros, factors = at(scratch, LANES * _RUN), at(scratch, (LANES + 1) * _RUN)
    writes = words_at(address_of(at(scratch, (LANES + 2) * _RUN)))
    columns, nowhere = at(writes, _RUN), address_of(at(writes, _RUN + LANES))
    for start in range(0, count, _RUN):
        n_rows = min(_RUN, count - start)
        for i in range(n_rows):
            place = places[start + i]
            writes[i] = address_of(tile) + 8 * width * place if place >= 0 else nowhere
            factors[i], zeros[i] = scales[start + i], 0.0
        for i in range(n_rows, padded(n_rows)):
            writes[i] = nowhere
        lookup = address_of(at(picks, first + start)) if len(picks) else 0
        array, column = (1, 0) if n_row_wise else (0, -1)
        for j in range(1 + n_row_wise if n_row_wise else 0, width):
            lane, values = j % LANES, zeros
            while array < len(layout) and column == layout[array, N_COLUMNS]:
                array, column = array + 1, 0
            if j > 0 and array < len(layout):
                converter, stride = layout[array, CONVERTER], layout[array, ROW_STRIDE]
                address = layout[array, ADDRESS] + column * layout[array, COLUMN_STRIDE]
                address += 0 if lookup else (first + start) * stride
                values = at(scratch, lane * _RUN)
                if converter:
                    call_back(converter, (address, stride, lookup, n_rows, address_of(values)))
                elif lookup:
                    for i in range(n_rows):
                        values[i] = pointer_to(address)[words_at(lookup)[i]]
                elif n_rows % LANES:  # Whole vectors would read past the end of the array.
                    for i in range(0, n_rows, LANES):
                        store(values, i, load_lanes(pointer_to(address), i, 0, n_rows - i))
                else:
                    values = pointer_to(address)
                if j < written:  # It shares a vector with columns that came by rows.
                    centre = shift[j]
                    for i in range(n_rows):
                        pointer_to(writes[i])[j] = (values[i] - centre) * factors[i]
            column += 1
            columns[lane] = address_of(values)
            if j >= written and lane == LANES - 1:
                centres = load(shift, j - lane)
                for top in range(0, n_rows, LANES):
                    rows = transpose(columns, top)
                    store_rows(at(writes, top), j - lane, rows, centres, at(factors, top))
