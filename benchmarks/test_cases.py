"""Time every contender of every case, and hold each peer to fastcv's result."""

import time
from functools import lru_cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.cases import CASES

SECONDS_EACH = 0.6


@lru_cache(maxsize=1)
def prepared(case):
    """The calls by contender, and fastcv's result, which also warms it up."""
    calls = dict(zip(("fastcv", *case.peers), case.build(), strict=True))
    return calls, None if case.cost else calls["fastcv"]()


@pytest.mark.parametrize(
    ("case", "contender"),
    [
        pytest.param(
            case, name, id=f"{case.id}: {name}", marks=[pytest.mark.quick] * int(case.quick)
        )
        for case in CASES
        for name in ("fastcv", *case.peers)
    ],
)
def test_case(benchmark, case, contender):
    calls, expected = prepared(case)
    call, rounds = calls[contender], 1
    benchmark.group = case.id
    benchmark.extra_info["contender"] = contender
    time.sleep(0.2)  # BLAS threads spin for a while after the last contender.
    if contender not in case.slow:
        call()
        start = time.perf_counter()
        call()
        rounds = max(3, min(3000, int(SECONDS_EACH / (time.perf_counter() - start))))
    result = benchmark.pedantic(call, rounds=rounds)
    if not (case.cost or contender in case.rough):
        assert_allclose(result, expected, rtol=case.rtol)
    if not case.cost and case.rtol > 1e-8:
        benchmark.extra_info["error"] = float(np.abs(np.divide(result, expected) - 1).max())
