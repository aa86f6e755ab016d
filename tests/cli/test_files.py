import csv
import gzip
import io
import tarfile
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcv
from fastcv.cli import rows, text_file
from tests import reference
from tests.cli.cases import CLEAN, EXPECTED, FRAME, LINES, SEMICOLONS, with_lines
from tests.data.cases import COLUMNS, DUMMIES, X, Y

ROWS = np.arange(240)


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(text_file, "_BLOCK_SIZE", 700)
        monkeypatch.setattr(text_file, "_BLOCK_SIZE_PER_COLUMN", 0)


AS_SAVED = {
    "clean": (CLEAN,),
    "semicolons": (SEMICOLONS,),
    "tabs": (CLEAN.replace(",", "\t"),),
    "spaces": (CLEAN.replace(",", " , "),),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"),),
    "blank rows": ("\n" + with_lines({5: f"\n,,,,\n{LINES[5]}"}) + "\n\n,,,,\n",),
    "repeated header": (with_lines({5: f"{LINES[0]}\n{LINES[5]}"}),),
    "trailing separator": (CLEAN.replace("\n", ",\n"),),
    "title": ("Survey\n\n" + CLEAN, "--skip-rows", "2"),
    "padded title": ("Survey,,,,\n,,,,\n" + CLEAN, "--skip-rows", "1"),
    "decimal commas": (SEMICOLONS.replace(".", ","), "--decimal", ","),
    "latin-1": (CLEAN.replace("red", "réd").encode("latin-1"), "--encoding", "latin-1"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding", "UTF-16"),
    "row numbers": (FRAME.to_csv(), "--drop", "column1"),
    "two ways to write an accent": (CLEAN.replace("red", "re\u0301d", 1).replace("red", "réd"),),
    "apostrophes": (CLEAN.replace("red", "'red").replace("green", "green'"),),
    "missing": (CLEAN + "1,NA,3,red,5\n1,2,3,,5\n1,2,3,red,?\n", "--drop-missing"),
    "numeric marker": (CLEAN + "1, -999 ,3,red,5\n", "--missing", "-999", "--drop-missing"),
    "no-break spaces": (CLEAN.replace(",", "\xa0,"),),
    "mixed line endings": (CLEAN.replace("\n", "\r\n", 50).replace("\n", "\r", 20),),
    "lines of spaces": ("  \n" + with_lines({5: f" \t \n{LINES[5]}"}) + "\n  ",),
    "declared delimiter": ("\ufeffsep=;\r\n" + SEMICOLONS,),
    "rare declared delimiter": ("sep=:\n" + CLEAN.replace(",", ":"),),
    "bars": (CLEAN.replace(",", "|"),),
    "commas in every cell": (
        SEMICOLONS.replace(".", ",").replace("a;b;c;colour", "a,m;b,m;c,m;colour,name"),
        "--decimal",
        ",",
    ),
    "capitals": (CLEAN.replace("y", "Y", 1),),
    "cp1252": (CLEAN.replace("red", "r€d").encode("cp1252"), "--encoding", "cp1252"),
    "cp1252 as latin-1": (CLEAN.replace("red", "r€d").encode("cp1252"), "--encoding", "latin-1"),
    "shift-jis": (CLEAN.replace("red", "赤").encode("shift_jis"), "--encoding", "shift_jis"),
    "joined files": ("\ufeff" + with_lines({5: f"\ufeff{LINES[0]}\n{LINES[5]}"}),),
    "quoted cells": (FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),),
    "lines within cells": (CLEAN.replace("red", '"r,\n\n""e""\nd"'),),
    "spaces before quotes": (
        FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ",  ").replace("red", "r,d"),
    ),
    "trailing separator on the rows": (CLEAN.replace("\n", ",\n").replace("y,", "y"),),
    "trailing separator on the header": (CLEAN.replace("y", "y,"),),
    "inches": (CLEAN.replace("red", '5" red'),),
    "saved row numbers": ("Unnamed: 0" + FRAME.to_csv(), "--drop", "Unnamed: 0"),
    "own marker": (CLEAN + "#DIV/0!,2,3,red,5\n", "--missing", "#DIV/0!", "--drop-missing"),
}


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("case", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_people_save_them(read, case):
    np.testing.assert_allclose(read(*case)["fold_scores"], EXPECTED, rtol=1e-10)


TIMES = ("--method", "timeseries", "--times", "n")
REFUSED = {
    "title": ("--skip-rows", "Survey\n" + CLEAN),
    "padded title": ("--skip-rows", "Survey,,,,\n" + CLEAN),
    "no header": ("first line must name the columns", "\n".join(LINES[1:])),
    "decimal commas": ("--decimal", SEMICOLONS.replace(".", ",")),
    "points beside commas": ("written as text", SEMICOLONS, "--decimal", ","),
    "latin-1": ("--encoding", CLEAN.replace("red", "réd").encode("latin-1")),
    "late latin-1": ("--encoding", (CLEAN + "1,2,3,réd,5").encode("latin-1")),
    "utf-16": ("--encoding", CLEAN.encode("utf-16")),
    "utf-16 with no mark": ("--encoding", CLEAN.encode("utf-16-le")),
    "unknown encoding": ("'ebcdic' is unknown", CLEAN, "--encoding", "ebcdic"),
    "not an encoding of text": ("'hex' is unknown", CLEAN, "--encoding", "hex"),
    "spreadsheet error": ("'#DIV/0!' in row 8", with_lines({9: "#DIV/0!,2,3,red,5"})),
    "late text": ("'oops' in row 240", CLEAN + "oops,2,3,red,5"),
    "underscores among numbers": ("'1_000' in row 240", CLEAN + "1_000,2,3,red,5"),
    "missing": (
        "'b' has '?' in row 2, the first of 2",
        with_lines({3: "1,?,3,red,5", 80: "1,,3,red,5"}),
    ),
    "infinite": ("inf in row 2, column 'b'", with_lines({3: "1,inf,3,red,5"})),
    "two spellings": ("both 'red' and 'RED.'", CLEAN + "1,2,3,RED.,5\n"),
    "totals": ("row of totals", CLEAN + "1,2,3,Total,5\n"),
    "text in the target": ("'y' has text where numbers are needed, such as 'a' in row 240",
                           CLEAN + "1,2,3,red,a\n"),
    "infinite target": ("has inf in row 0", with_lines({1: "1,2,3,red,inf"}), *TIMES[:2]),
    "short row": ("cells is 4 in line 10, '1,2,red,5'", with_lines({9: "1,2,red,5"})),
    "long row": ("cells is 6 in line 243", CLEAN + "\n1,2,3,4,red,5"),
    "row names with no cell above": ("cells is 6 in line 2", FRAME.to_csv()[1:]),
    "open quote": ("Line 100 has a quote", with_lines({99: '1,2,3,red,"5'})),
    "quotes that would swallow rows": (
        "Line 10 has a quote",
        with_lines({9: '1,2,3,"red,5', 99: '1,2,3,"red,5'}),
        "--drop",
        "colour",
    ),
    "row numbers": ("--drop column1", FRAME.to_csv()),
    "saved row numbers": ("--drop 'Unnamed: 0'", "Unnamed: 0" + FRAME.to_csv()),
    "same name": ("Two columns are named 'a'", CLEAN.replace("a,b", "a,a", 1)),
    "two cases": ("could be 'Ab' or 'aB'", CLEAN.replace("a,b", "Ab,aB", 1), "--drop", "ab"),
    "names": ("--drop", FRAME.assign(name=[f"n{row}" for row in ROWS])),
    "leading zeros": ("'02134' in row 239", FRAME.assign(n=["94110"] * 239 + ["02134"])),
    "long ids": ("looks like ids", FRAME.assign(n=2**53 + ROWS % 2)),
    "dates": ("--times and pass --method timeseries", FRAME.assign(day=COLUMNS["day"])),
    "times by day or month": ("'01/01/2001' in row 0", FRAME.assign(n="01/01/2001"), *TIMES),
    "times run together": ("--date-format", FRAME.assign(n=["31122023", "01012024"] * 120), *TIMES),
    "no such day": (
        "'31/02/2001' in row 239",
        FRAME.assign(n=["01/01/2001"] * 239 + ["31/02/2001"]),
        *TIMES,
        "--date-format",
        "%d/%m/%Y",
    ),
    "empty": ("no rows", ""),
    "header alone": ("0 complete rows", LINES[0]),
    "an empty column": ("lack most values: 'n' (240)", FRAME.assign(n=""), "--drop-missing"),
}  # fmt: skip


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_what_is_ambiguous_gets_one_line(refusal, case):
    assert case[0] in refusal(*case[1:])


@pytest.mark.usefixtures("blocks")
def test_one_error_lists_every_bad_column(refusal):
    bad = {
        "name": [f"n{row}" for row in ROWS],
        "age": np.where(ROWS % 9, ROWS, np.nan),
        "fare": np.where(ROWS == 200, "free", "7.5"),
        "port": np.where(ROWS == 100, "s", "S"),
        "day": COLUMNS["day"],
        "zip": "02134",
    }
    message = refusal(FRAME.assign(**bad))
    assert [name for name in [*FRAME, *bad] if f"Column {name!r}" in message] == list(bad)


def test_many_bad_columns_are_listed_briefly(refusal):
    message = refusal(pd.DataFrame("1,5", range(3), range(80)).add_prefix("x").assign(y=1))
    assert "Likewise 'x2', 'x3'," in message
    assert "'x51' and 28 more." in message
    assert message.count("--decimal") == 1


def zipped(member):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member, CLEAN)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("data.csv"))
    return buffer.getvalue()


OTHER_FORMATS = {
    "book.xlsx": (zipped("[Content_Types].xml"), "a spreadsheet"),
    "book.csv": (zipped("xl/workbook.xml"), "a spreadsheet"),
    "book.xls": (bytes.fromhex("d0cf11e0a1b11ae1"), "an Excel spreadsheet"),
    "data.zip": (zipped("data.csv"), "a zip archive"),
    "data.tar.gz": (tarred(), "an archive"),
    "data.bin": (FRAME.to_parquet(), "a Parquet file"),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_named(refusal, name):
    content, what = OTHER_FORMATS[name]
    assert f"is not delimited text, but {what}" in refusal(content, name=name)


def test_a_compressed_file(read):
    found = read(gzip.compress(CLEAN.encode()), name="data.csv.gz")
    np.testing.assert_allclose(found["fold_scores"], EXPECTED, rtol=1e-10)


def test_dropped_rows_are_counted(run):
    assert "Left out 2 rows" in run(CLEAN + "1,,3,red,5\n" * 2, "--drop-missing").stderr


def test_labels_with_underscores_are_text(read):
    found = read(FRAME[["y"]].assign(age=["18_24", "25_34"] * 120))
    assert found["feature_names"] == ["age=18_24", "age=25_34"]


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize(
    ("labels", "n_groups"),
    [
        (["1_11", "11_1"], 4),
        (["7", "007"], 4),
        (["1.1", "1.10"], 4),
        (["12000", "12E3"], 4),
        (["16", "0x10"], 4),
        ([f"{2**53}", f"{2**53 + 1}"], 4),
        ([f"{10**20}", f"{10**20 + 1}"], 4),
        (["2", "2.5"], 4),
        (["2", "2.0"], 3),
    ],
    ids=str,
)
def test_labels_are_merged_only_if_plainly_one_number(read, labels, n_groups):
    frame = FRAME.assign(n=[labels[0], *np.arange(238) % 2, labels[1]])
    assert read(frame, "--groups", "n", "--method", "loo")["folds"]["n_splits"] == n_groups


def test_digits_with_leading_zeros_are_what_the_options_say(read):
    frame = FRAME[["y"]].assign(n=["07", "7", "10"] * 80)
    assert read(frame, "--categorical", "n")["feature_names"] == ["n=07", "n=10", "n=7"]
    assert read(frame, "--numeric", "n") == read(frame.astype({"n": int}))


@pytest.mark.usefixtures("blocks")
def test_rows_that_are_left_out_have_no_say_in_the_types(read):
    text = with_lines({1: "oops,,3,Total,5\n" * 100 + LINES[1]})
    np.testing.assert_allclose(read(text, "--drop-missing")["fold_scores"], EXPECTED, rtol=1e-10)


def test_a_row_that_equals_a_header_of_numbers_is_kept(read):
    assert read("0,1\n0,1\n2,3\n5,4\n", "--method", "loo", target="1")["folds"]["n_rows"] == 3


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("options", ["--groups n", "--categorical n"])
def test_a_file_too_large_to_keep_gives_the_same_result(read, monkeypatch, options):
    text = FRAME.assign(n=[*map(str, ROWS[1:] % 3), "x"]).to_csv(index=False) + "1,,3,red,5,1\n"
    options = (*options.split(), "--method", "loo", "--drop-missing")
    kept = read(text, *options)
    monkeypatch.setattr(rows, "_HELD_VALUES", 0)
    streamed = read(text, *options)
    for name in ("score", "std_error", "coef"):
        np.testing.assert_allclose(streamed[name], kept[name], rtol=1e-10)
    assert (streamed["feature_names"], streamed["folds"]) == (kept["feature_names"], kept["folds"])
    assert (streamed["fold_scores"] is None) == (kept["fold_scores"] is None)


def test_a_wide_file(read):
    wide = np.random.default_rng(0).normal(size=(20, 1501))
    frame = pd.DataFrame(wide[:, 1:]).add_prefix("nm").assign(y=wide[:, 0])
    expected = fastcv.cross_validate(wide[:, 1:], wide[:, 0], fastcv.Ridge(1)).fold_scores
    found = read(frame, "--model", "ridge", "--alpha", "1")
    np.testing.assert_allclose(found["fold_scores"], expected, rtol=1e-10)


def test_parquet(read, run):
    frame = pd.concat([FRAME, FRAME[:1].assign(b=np.nan)], ignore_index=True)
    found = read(frame, "--drop-missing", name="data.parquet")
    np.testing.assert_allclose(found["fold_scores"], EXPECTED, rtol=1e-10)
    assert "'b' has no value in row 240" in run(frame, name="data.parquet").stderr
    assert "for CSV files" in run(frame, "--missing", "-1", name="data.parquet").stderr
    assert "cannot be read" in run(CLEAN, name="text.parquet").stderr


@pytest.mark.parametrize("others", [np.arange(240) % 7.0, 1.0], ids=["varied", "constant"])
def test_nan_in_parquet_is_missing_though_its_statistics_hide_it(read, run, others):
    frame = FRAME.assign(n=others)
    clean = read(frame.drop(index=7).reset_index(drop=True), name="clean.parquet")
    frame.loc[7, "n"] = np.nan
    buffer = io.BytesIO()
    pq.write_table(pa.table({name: frame[name].to_numpy() for name in frame}), buffer)
    clean["folds"]["n_dropped"] = 1
    assert read(buffer.getvalue(), "--drop-missing", name="nan.parquet") == clean
    assert "'n' has 'nan' in row 7" in run(buffer.getvalue(), name="nan.parquet").stderr


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_parquet_from_polars(read, kind):
    frame = pl.concat([pl.from_pandas(FRAME), pl.DataFrame({"y": [1.0]})], how="diagonal")
    frame.cast({"colour": kind}).write_parquet(buffer := io.BytesIO())
    found = read(buffer.getvalue(), "--drop-missing", name="data.parquet")
    np.testing.assert_allclose(found["fold_scores"], EXPECTED, rtol=1e-10)


@pytest.mark.parametrize("index_name", [None, "id"])
def test_a_stored_index_is_not_a_feature(read, index_name):
    frame = FRAME.set_axis(pd.Index(np.argsort(np.argsort(Y)), name=index_name))
    found = read(frame, name="data.parquet")
    np.testing.assert_allclose(found["fold_scores"], EXPECTED, rtol=1e-10)


def test_a_stored_index_can_have_a_role(read):
    frame = FRAME.assign(n=ROWS % 5).set_index("n")
    assert read(frame, "--groups", "n", "--method", "loo", name="a.pq")["folds"]["n_splits"] == 5


def test_text_times_in_parquet_point_to_their_format(refusal):
    assert "--date-format" in refusal(FRAME.assign(n="01/01/2001"), *TIMES, name="data.parquet")


@pytest.mark.parametrize("make_index", [pd.date_range, pd.period_range])
def test_a_stored_index_of_dates_orders_a_forecast(read, make_index):
    shuffled = FRAME.set_axis(make_index("2024", periods=240, freq="D")).sample(
        frac=1, random_state=0
    )
    found = read(shuffled, "--method", "timeseries", name="data.parquet")
    expected = reference.fold_scores(DUMMIES, Y, fastcv.make_folds(240, "timeseries"))
    np.testing.assert_allclose(found["fold_scores"], expected, rtol=1e-10)


def test_saved_row_numbers_in_parquet(refusal):
    frame = FRAME.assign(**{"Unnamed: 0": ROWS})
    assert "--drop 'Unnamed: 0'" in refusal(frame, name="data.parquet")


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_names_that_differ_in_case_alone(read, name):
    frame = FRAME.rename(columns={"a": "sales", "y": "Sales"})
    found = read(frame, name=name, target="Sales")
    assert found["feature_names"][0] == "sales"
    np.testing.assert_allclose(found["fold_scores"], EXPECTED, rtol=1e-10)


def test_a_folder_of_parquet_files_is_read_in_the_order_of_their_numbers(read, save):
    for part in range(12):
        save(FRAME[20 * part : 20 * part + 20], f"data/part.{part}.parquet")
    save("", "data/_SUCCESS")
    save(FRAME, "data/_temporary/part.0.parquet")
    np.testing.assert_allclose(read(None, name="data")["fold_scores"], EXPECTED, rtol=1e-10)


def test_partitions_are_a_column(read, tmp_path):
    frame = FRAME.sort_values("colour", kind="stable")
    frame.to_parquet(tmp_path / "data", partition_cols=["colour"])
    expected = read(frame)["fold_scores"]
    np.testing.assert_allclose(read(None, name="data")["fold_scores"], expected, rtol=1e-10)


def test_a_column_that_a_later_file_adds_is_not_lost(refusal, save):
    save(FRAME[:100].drop(columns="b"), "data/1.parquet")
    save(FRAME[100:], "data/2.parquet")
    assert "'b' has no value in row 0, the first of 100" in refusal(None, name="data")


def test_what_is_not_a_table_on_disk(refusal, save):
    save(CLEAN, "data/d1.csv")
    assert "has no Parquet files" in refusal(None, name="data")
    assert "is not a file" in refusal(None, name="data/*.csv")


@pytest.mark.parametrize("name", ["d[1].csv", "d*.csv", "d?.csv", "it's; $path.csv", "k=v/d.csv"])
def test_only_the_file_named_is_read(read, tmp_path, name):
    (tmp_path / "d1.csv").write_text(with_lines({1: "9,9,9,red,9"}))
    np.testing.assert_allclose(read(CLEAN, name=name)["fold_scores"], EXPECTED, rtol=1e-10)


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_column_names_stay_text(read, name):
    names = ['a"), 1; --', "b,$path", "c0"]
    frame = pd.DataFrame(X, columns=names).assign(**{"it's": Y})
    found = read(frame, "--drop", "b,$path", name=name, target="it's")
    assert found["feature_names"] == [names[0], "c0"]
    np.testing.assert_allclose(found["coef"], reference.fit_ridge(X[:, ::2], Y)[0], rtol=1e-10)
