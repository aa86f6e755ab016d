"""Raw memory access for kernels. Pointers spare hot loops the cost of slicing arrays."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastcv.runtime.compile import Pointer, inner, intrinsic

DOUBLE = ir.DoubleType()
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
POINTER = types.CPointer(types.float64)
CACHE_LINE = 64


def element_pointer(context: Any, builder: Any, kind: Any, base: Any, index: Any) -> Any:
    """IR for the address of ``base[index]``, where ``base`` is an array or a pointer."""
    if isinstance(kind, types.Array):
        base = context.make_array(kind)(context, builder, base).data
    return builder.gep(base, [index])


@intrinsic
def at(typing: Any, base: Any, index: Any) -> Any:
    """A pointer to the element of an array or pointer at a flat index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return element_pointer(context, builder, base, *values)

    return types.CPointer(base.dtype)(base, types.int64), generate


def _cast_address(pointer: Any) -> Any:
    @intrinsic
    def cast(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(pointer))

        return pointer(types.int64), generate

    return cast


@intrinsic
def address_of(typing: Any, pointer: Any) -> Any:
    """A pointer as an integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(values[0], INT64)

    return types.int64(pointer), generate


@intrinsic
def read_number(typing: Any, address: Any, code: Any) -> Any:
    """The float value of the number at an address; ``code`` is a constant dtype string."""
    if not isinstance(code, types.StringLiteral):
        return None  # Numba asks again, with the constant.
    dtype = np.dtype(code.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(8 * dtype.itemsize)
        bits = builder.load(builder.inttoptr(values[0], word.as_pointer()), align=1)
        if not dtype.isnative:
            bits = builder.bswap(bits)
        if dtype.kind == "i":
            return builder.sitofp(bits, DOUBLE)
        if dtype.kind != "f":
            return builder.uitofp(bits, DOUBLE)
        if dtype.itemsize == 4:
            return builder.fpext(builder.bitcast(bits, ir.FloatType()), DOUBLE)
        return builder.bitcast(bits, DOUBLE)

    return types.float64(types.int64, code), generate


@intrinsic
def call_back(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the ``callback`` at an address, with a tuple of arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)

    return types.void(types.int64, arguments), generate


def emit_prefetch(builder: Any, address: Any) -> None:
    """IR that asks for the cache line at an integer address. It never faults."""
    byte_pointer = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [byte_pointer, INT32, INT32, INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
    read, second_level, data = INT32(0), INT32(2), INT32(1)
    builder.call(function, [builder.inttoptr(address, byte_pointer), read, second_level, data])


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for the cache line at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_prefetch(builder, values[0])

    return types.void(types.int64), generate


pointer_to = _cast_address(POINTER)  # (address) -> pointer to float64
words_at = _cast_address(types.CPointer(types.int64))  # (address) -> pointer to int64


@inner
def prefetch_run(address: int, step: int, count: int) -> None:
    """Ask for ``count`` addresses, ``step`` bytes apart."""
    # LLVM cannot count this loop's turns. Otherwise it would unroll it a hundredfold.
    stop = address + count * step
    while (stop - address) * step > 0:
        prefetch(address)
        address += step


@inner
def aligned(scratch: Pointer) -> Pointer:
    """The first cache-line boundary at or after ``scratch``: at most 7 values further on."""
    return pointer_to((address_of(scratch) + CACHE_LINE - 1) & -CACHE_LINE)


@inner
def keep_alive(array: Any) -> None:
    """Numba frees an array after its last mention, so mention it after its pointers' last use."""
