"""Explicit vector operations for kernels, as LLVM intrinsics.

A vector holds ``LANES`` float64 values. LLVM maps it to whatever registers the CPU has. Loads and
stores take an array or pointer and a flat index, and check no bounds.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from fastcv.runtime.compile import cpu_features, inner, intrinsic
from fastcv.runtime.memory import DOUBLE, INT32, INT64, POINTER, element_pointer

LANES = 8 if "+avx512f" in cpu_features() else 4
PACKED = ir.VectorType(DOUBLE, LANES)
FUSABLE = ("contract",)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _LanesType("fastcv.lanes")
_SQUARE = types.UniTuple(_VECTOR, LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, PACKED))


@inner
def padded(count: int) -> int:
    """``count`` rounded up to whole vectors."""
    return (count + LANES - 1) & -LANES


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, PACKED.as_pointer()), align=1)


def emit_store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, PACKED.as_pointer()), align=8)


def emit_shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, LANES)(picks))


def emit_splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, INT32(0))
    return emit_shuffle(builder, first, first, [0] * LANES)


def emit_exchange(builder: Any, left: Any, right: Any, span: int) -> tuple[Any, Any]:
    """Swap the odd runs of ``span`` lanes in ``left`` with the even runs in ``right``."""
    low = [LANES + i - span if i & span else i for i in range(LANES)]
    high = [pick + span for pick in low]
    return emit_shuffle(builder, left, right, low), emit_shuffle(builder, left, right, high)


@intrinsic
def load(typing: Any, base: Any, index: Any) -> Any:
    """The vector that starts at ``index``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(builder, element_pointer(context, builder, base, *values))

    return _VECTOR(base, types.int64), generate


def _emit_load_lanes(builder: Any, pointer: Any, first: Any, stop: Any) -> Any:
    pointer = builder.bitcast(pointer, PACKED.as_pointer())
    lanes = ir.VectorType(INT64, LANES)(list(range(LANES)))
    mask = builder.and_(
        builder.icmp_signed(">=", lanes, emit_splat(builder, first)),
        builder.icmp_signed("<", lanes, emit_splat(builder, stop)),
    )
    alignment = [INT32(1)] if binding.llvm_version_info[0] < 22 else []
    operands = [pointer, *alignment, mask, PACKED(None)]
    # Should the signature change again, LLVM upgrades this one or Numba's verifier rejects it.
    kind = ir.FunctionType(PACKED, [operand.type for operand in operands])
    name = f"llvm.masked.load.v{LANES}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _emit_places(builder: Any, addresses: Any, index: Any) -> list[Any]:
    """Pointers to element ``index`` at each of ``LANES`` addresses."""
    words = [builder.load(builder.gep(addresses, [INT64(i)])) for i in range(LANES)]
    return [builder.gep(builder.inttoptr(word, DOUBLE.as_pointer()), [index]) for word in words]


@intrinsic
def load_lanes(typing: Any, base: Any, index: Any, first: Any, stop: Any) -> Any:
    """Like ``load``, but only lanes ``first`` to ``stop`` are read. The others are zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = element_pointer(context, builder, base, *values[:2])
        return _emit_load_lanes(builder, pointer, *values[2:])

    return _VECTOR(base, types.int64, types.int64, types.int64), generate


@intrinsic
def store_rows(typing: Any, addresses: Any, index: Any, rows: Any, shift: Any, scales: Any) -> Any:
    """Write each ``(rows[i] - shift) * scales[i]`` at ``addresses[i]``, from ``index`` on.

    All loads come before any store: where a CPU may not speculate, a load waits for every earlier
    store's address.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = _emit_places(builder, *values[:2])
        factors = [builder.load(builder.gep(values[4], [INT64(i)])) for i in range(LANES)]
        for i, row in enumerate(cgutils.unpack_tuple(builder, values[2])):
            scaled = builder.fmul(builder.fsub(row, values[3]), emit_splat(builder, factors[i]))
            emit_store(builder, places[i], scaled)

    return types.void(addresses, types.int64, _SQUARE, _VECTOR, POINTER), generate


@intrinsic
def store(typing: Any, base: Any, index: Any, vector: Any) -> Any:
    """Write a vector from ``index`` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, element_pointer(context, builder, base, *values[:2]), values[2])

    return types.void(base, types.int64, _VECTOR), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A vector with ``value`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_splat(builder, values[0])

    return _VECTOR(types.float64), generate


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, span = values[0], LANES // 2
        while span:
            partners = emit_shuffle(builder, sums, sums, [i ^ span for i in range(LANES)])
            sums, span = builder.fadd(sums, partners), span // 2
        return builder.extract_element(sums, INT32(0))

    return types.float64(_VECTOR), generate


@intrinsic
def transpose(typing: Any, addresses: Any, index: Any) -> Any:
    """A tuple of ``LANES`` rows, from ``index`` on, of the ``LANES`` columns at ``addresses``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [emit_load(builder, place) for place in _emit_places(builder, *values)]
        for span in (1 << step for step in range(LANES.bit_length() - 1)):
            for i in (i for i in range(LANES) if not i & span):
                pair = emit_exchange(builder, vectors[i], vectors[i + span], span)
                vectors[i], vectors[i + span] = pair
        return context.make_tuple(builder, _SQUARE, vectors)

    return _SQUARE(addresses, types.int64), generate


def _arithmetic(instruction: str) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=FUSABLE)

        return _VECTOR(_VECTOR, _VECTOR), generate

    return apply


add, subtract, multiply = map(_arithmetic, ("fadd", "fsub", "fmul"))
