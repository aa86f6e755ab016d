"""Arithmetic on short runs of values, for kernels, where calling BLAS would cost more."""

from fastcv.runtime.compile import Pointer, inner


@inner
def dot(left: Pointer, right: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@inner
def subtract(values: Pointer, multiple: float, other: Pointer, size: int) -> None:
    for i in range(size):
        values[i] -= multiple * other[i]
