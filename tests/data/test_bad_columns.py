import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastcv
from fastcv.data.column_error import ColumnError

ROWS = np.arange(90)
PASSENGERS = pd.DataFrame(
    {
        "survived": ROWS % 2,
        "name": [f"Passenger {row}" for row in ROWS],
        "sex": np.where(ROWS % 3, "male", "female"),
        "age": np.where(ROWS % 40 == 5, np.nan, ROWS),
        "ticket": [f"PC {row}" if row % 4 else str(row) for row in ROWS],
        "fare": np.sqrt(ROWS),
        "cabin": [None if row % 5 else f"C{row % 3}" for row in ROWS],
        "boarded": pd.Timestamp("1912-04-10"),
    }
)
FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "stream": lambda frame: fastcv.Stream(lambda: [frame[:50], frame[50:]]),
    "dask": lambda frame: dd.from_pandas(frame, 3),
}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def convert(request):
    return request.param


def refusal(*arguments, **options):
    with pytest.raises(ColumnError) as caught:
        fastcv.cross_validate(*arguments, **options)
    return pickle.loads(pickle.dumps(caught.value))


@pytest.mark.parametrize("n_columns", [7, 8])
def test_one_error_lists_every_bad_column(convert, n_columns):
    error = refusal(convert(PASSENGERS.iloc[:, :n_columns]), "survived", fastcv.LDA())
    expected = [
        ("Column 'name' looks like a name or an id, with 90 distinct values", "unique"),
        ("Column 'age' has NaN in row 5, the first of 3 missing", "missing"),
        ("Column 'ticket' mixes numbers with text, such as 'PC 1' in row 1", "numbers"),
        ("Column 'cabin' has no value in row 1, the first of 72 missing", "missing"),
        ("Column 'boarded' holds dates", "dates"),
    ][: n_columns - 3]
    assert str(error).startswith(f"{len(expected)} columns cannot be used")
    for (problem, cause), (start, expected_cause) in zip(error.problems, expected, strict=True):
        assert (problem[: len(start)], cause) == (start, expected_cause)
        assert problem in str(error)


def test_one_bad_column_keeps_its_two_arguments(convert):
    error = refusal(convert(PASSENGERS[["fare", "name"]]), "fare")
    assert error.problems == [error.args]
    assert error.args[1] == "unique"


def test_bad_roles_are_listed_too(convert):
    frame = convert(PASSENGERS[["name", "sex", "cabin", "age", "fare"]])
    error = refusal(frame, "sex", groups="cabin", sample_weight="age")
    assert [problem.split("'")[1] for problem, _ in error.problems] == [
        "name",
        "sex",
        "age",
        "cabin",
    ]


def test_missing_numbers_are_listed_by_column(convert):
    frame = PASSENGERS[["age", "fare"]].assign(rent=np.where(ROWS == 70, np.inf, ROWS))
    assert refusal(convert(frame), "rent").problems == [
        ("X has NaN in row 5, column 'age', the first of 3 missing or infinite values", "missing"),
        ("y has inf in row 70, column 'rent'", "infinite"),
    ]


@pytest.mark.parametrize("y", [PASSENGERS["age"], pl.from_pandas(PASSENGERS[["fare", "age"]])])
def test_a_target_with_a_name_of_its_own_is_called_by_it(y):
    assert "y has NaN in row 5, column 'age'" in str(refusal(ROWS, y))


def test_a_missing_class_names_its_column(convert):
    with pytest.raises(ValueError, match=r"row 1 of column 'cabin'|'cabin' has no value in row 1"):
        fastcv.cross_validate(convert(PASSENGERS[["fare", "cabin"]]), "cabin", fastcv.LDA())


def test_a_text_target_is_pointed_to_the_classifiers(convert):
    advice = "fastcv.LDA or fastcv.RidgeClassifier"
    assert advice in str(refusal(convert(PASSENGERS[["fare", "sex"]]), "sex"))
    with pytest.raises(TypeError, match=advice):
        fastcv.cross_validate(ROWS, PASSENGERS["sex"].tolist())


def test_a_frame_with_no_rows_says_so(convert):
    with pytest.raises(ValueError, match="X has 0 rows"):
        fastcv.cross_validate(convert(PASSENGERS[:0]), "fare")


def chunks_of(labels):
    text = pd.DataFrame({"x": ROWS % 7, "y": ROWS % 4, "id": labels}).to_csv(index=False)
    return lambda **options: pd.read_csv(io.StringIO(text), chunksize=30, **options)


IDS = [*(ROWS[:-3] % 3), "A17", "A17", "A17"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("role", "options"),
    [
        ("groups", {"y": "y", "groups": "id"}),
        ("groups", {"y": "y", "groups": ["x", "id"]}),
        ("stratify", {"y": "y", "stratify": "id", "model": fastcv.OLS(columns=["x"])}),
        ("times", {"y": "y", "times": "id", "method": "timeseries"}),
        ("y", {"y": "id", "model": fastcv.RidgeClassifier(1), "stratify": False}),
    ],
)
def test_a_role_must_not_change_type_between_chunks(convert, role, options):
    stream = fastcv.Stream(lambda: map(convert, chunks_of(IDS)()))
    with pytest.raises(TypeError, match=f"{role} changes type between chunks.*numbers.*text"):
        fastcv.cross_validate(stream, n_splits=2, **options)


def test_the_advised_type_gives_the_right_groups():
    stream = fastcv.Stream(lambda: chunks_of(IDS)(dtype={"id": str}))
    assert len(fastcv.cross_validate(stream, "y", groups="id", method="loo").folds) == 4


def test_categories_and_listed_classes_must_not_change_type():
    read = chunks_of(IDS)
    categories = fastcv.Stream(lambda: (chunk.astype({"id": "category"}) for chunk in read()))
    with pytest.raises(TypeError, match="Column 'id' changes type between chunks"):
        fastcv.cross_validate(categories, "y")
    pairs = fastcv.Stream(lambda: ((chunk.x.tolist(), chunk.id.tolist()) for chunk in read()))
    with pytest.raises(TypeError, match="y changes type between chunks"):
        fastcv.cross_validate(pairs, model=fastcv.LDA())


def test_numbers_may_change_type_unless_that_rounds_them():
    halves = fastcv.Stream(chunks_of(np.array([*(ROWS[:-1] % 3).tolist(), 0.5], object)))
    assert len(fastcv.cross_validate(halves, "y", groups="id", method="loo").folds) == 4
    hashes = fastcv.Stream(chunks_of([*(2**62 + ROWS[:-1] % 3).tolist(), 2**63]))
    with pytest.raises(TypeError, match=r"groups changes type between chunks \(int64, uint64\)"):
        fastcv.cross_validate(hashes, "y", groups="id", method="loo")
