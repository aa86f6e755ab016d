"""Labels of every type become the same codes."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastcv.folds import encode_labels, make_folds

CODES = np.array([1, 0, 1, 1, 0, 0])
TEXT = ["b", "a", "b", "b", "a", "a"]
DAYS = CODES.astype("datetime64[D]")


@pytest.mark.parametrize(
    "labels",
    [
        TEXT,
        np.array(TEXT),
        np.array(TEXT, "S"),
        np.array(TEXT, object),
        np.array(TEXT, "T"),
        CODES.astype(bool),
        CODES.astype(">i4"),
        CODES.astype(np.float16),
        CODES.repeat(2)[::2],
        CODES[:, None],
        (CODES * 255 - 128).astype(np.int8),
        (CODES * 60_000 - 30_000).astype(np.int16),
        CODES + 2**62,
        CODES.astype(np.uint64) + np.uint64(2**64 - 2),
        (2 * CODES - 1) * (2**63 - 1),
        [1.0, 0.0, 1.0, 1.0, -0.0, 0.0],
        [(code, "x") for code in CODES],
        [Decimal(int(code)) for code in CODES],
        DAYS,
        DAYS.tolist(),
        pd.Series(TEXT, index=range(6, 0, -1)),
        pd.Series(CODES, dtype="Int64"),
        pd.Series(CODES == 1, dtype="boolean"),
        pd.Categorical(TEXT, ["unused", "b", "a"]),
        pd.Series(DAYS).dt.tz_localize("UTC"),
        pl.Series(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pl.Series(DAYS),
        pa.array(TEXT).dictionary_encode(),
        pa.chunked_array([CODES[:2], CODES[2:]]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_every_type_of_label_gives_classes(labels):
    codes, levels = encode_labels(labels, "y")
    assert (codes.dtype, codes.tolist(), len(levels)) == (np.int32, CODES.tolist(), 2)
    if isinstance(labels, np.ndarray):
        assert levels.dtype == labels.dtype
        np.testing.assert_array_equal(levels[codes], labels.ravel())
    assert make_folds(6, n_splits=3, stratify=labels) == make_folds(6, n_splits=3, stratify=CODES)


@pytest.mark.parametrize("option", ["stratify", "groups"])
@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", None, None],
        ["a", "b", np.nan, "a"],
        [1.0, 2.0, np.nan, np.nan],
        np.array([1, 2, pd.NA, 1], object),
        np.array([1, 2, "NaT", 1], "datetime64[D]"),
        np.array(["a", "b", None, "a"], np.dtypes.StringDType(na_object=None)),
        np.ma.array([1, 2, 3, 4], mask=[0, 0, 1, 1]),
        pd.Series([1, 2, None, 1], dtype="Int64"),
        pd.Categorical(["a", "b", None, "a"]),
        pl.Series([datetime.date(2020, 1, 1)] * 2 + [None] * 2),
        pa.chunked_array([pa.array(["a", "b", None, "a"]).dictionary_encode()]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_the_first_missing_label_is_named(labels, option):
    with pytest.raises(ValueError, match=f"{option} is missing at row 2 "):
        make_folds(4, n_splits=2, **{option: labels})


@pytest.mark.parametrize(
    "convert", [lambda v: 3 * v, lambda v: v << 30, np.sqrt, lambda v: v.astype(str)]
)
def test_many_distinct_labels(convert):
    numbers = np.random.default_rng(0).integers(0, 40_000, 300_000)
    values = convert(numbers)
    levels, codes = np.unique(values, return_inverse=True)
    encoded = encode_labels(values, "groups")
    np.testing.assert_array_equal(encoded.codes, codes)
    np.testing.assert_array_equal(encoded.levels, levels)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
def test_many_distinct_numbers(offset, dtype):
    values = np.random.default_rng(0).normal(size=20_000) + offset
    values[:6] = [0.0, -0.0, np.inf, -np.inf, values[7], values[7]]
    values = values.astype(dtype)
    levels, codes = np.unique(values, return_inverse=True)
    assert all(map(np.array_equal, encode_labels(values, "y"), (codes, levels)))
    values[[700, 900]] = np.nan, -np.nan
    with pytest.raises(ValueError, match="row 700"):
        encode_labels(values, "y")
