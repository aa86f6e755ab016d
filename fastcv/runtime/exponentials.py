"""``exp`` and ``log`` as plain arithmetic, so that a kernel's loop over them makes vectors.

A call to the C library would keep the whole loop scalar.
"""

import math
from typing import Any

from numba import types

from fastcv.runtime.compile import intrinsic
from fastcv.runtime.memory import DOUBLE, INT64
from fastcv.runtime.simd import FUSABLE

_LIMIT = 600.0  # Products of larger or smaller powers would overflow, or be slow denormals.
_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest whole number in the lowest bits.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROOT_HALF_BITS, _MANTISSA_BITS = 0x3FE6A09E667F3BCD, 52


def _multiply_add(builder: Any, left: Any, right: Any, term: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=FUSABLE), term, flags=FUSABLE)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Lowest power first. Summing in pairs makes a shorter chain to wait for than Horner's rule."""
    terms = list(map(DOUBLE, coefficients))
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        sums = [_multiply_add(builder, high, x, low) for low, high in pairs]
        terms, x = sums + terms[2 * len(sums) :], builder.fmul(x, x, flags=FUSABLE)
    return terms[0]


@intrinsic
def exp(typing: Any, value: Any) -> Any:
    """Right to a few units in the last place. It is 0 below -600, and level above 600."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,) = values
        x = builder.select(builder.fcmp_ordered(">", x, DOUBLE(_LIMIT)), DOUBLE(_LIMIT), x)
        shifted = _multiply_add(builder, x, DOUBLE(1 / math.log(2)), DOUBLE(_ROUNDER))
        power = builder.fsub(shifted, DOUBLE(_ROUNDER), flags=FUSABLE)
        rest = _multiply_add(builder, power, DOUBLE(-_LOG_2_HIGH), x)
        rest = _multiply_add(builder, power, DOUBLE(-_LOG_2_LOW), rest)
        series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(13)])
        exponent = builder.shl(builder.bitcast(shifted, INT64), INT64(_MANTISSA_BITS))
        result = builder.bitcast(builder.add(builder.bitcast(series, INT64), exponent), DOUBLE)
        return builder.select(builder.fcmp_ordered("<", x, DOUBLE(-_LIMIT)), DOUBLE(0), result)

    return types.float64(types.float64), generate


@intrinsic
def log(typing: Any, value: Any) -> Any:
    """Of a positive, normal number, to within 1e-14."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], INT64)
        power = builder.ashr(builder.sub(bits, INT64(_ROOT_HALF_BITS)), INT64(_MANTISSA_BITS))
        rest = builder.bitcast(builder.sub(bits, builder.shl(power, INT64(_MANTISSA_BITS))), DOUBLE)
        # The rest is near 1, and its log is 2 atanh((rest - 1) / (rest + 1)).
        below, above = (builder.fadd(rest, DOUBLE(one), flags=FUSABLE) for one in (-1, 1))
        ratio = builder.fdiv(below, above, flags=FUSABLE)
        square = builder.fmul(ratio, ratio, flags=FUSABLE)
        series = _polynomial(builder, square, [2 / (2 * n + 1) for n in range(8)])
        whole = builder.fmul(builder.sitofp(power, DOUBLE), DOUBLE(math.log(2)), flags=FUSABLE)
        return _multiply_add(builder, ratio, series, whole)

    return types.float64(types.float64), generate
