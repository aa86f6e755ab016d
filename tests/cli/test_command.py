import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import fastcv
from fastcv.cli import main
from fastcv.cli.command import MODELS, app
from tests import reference
from tests.data.cases import COLUMNS, DUMMIES, X, Y

FRAME = pd.DataFrame(COLUMNS)[["a", "b", "c", "colour", "y"]]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";")
EXPECTED = reference.fold_scores(DUMMIES, Y, fastcv.make_folds(len(Y)))


@pytest.fixture
def run(tmp_path):
    def run(content, *options, name="data.csv", target="y"):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False) if name.endswith("csv") else content.to_parquet()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = [str(path), "--target", target, *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def read(run):
    def read(content, *options, **settings):
        outcome = run(content, "--json", *options, **settings)
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout, parse_constant=pytest.fail)

    return read


def with_lines(changes):
    return "\n".join(changes.get(number, line) for number, line in enumerate(LINES))


def test_the_report(run):
    report = run(CLEAN).stdout
    assert report.startswith(f"mse {EXPECTED.mean():.6g}")
    assert "colour=green" in report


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
    "own marker": (CLEAN + "#DIV/0!,2,3,red,5\n", "--missing", "#DIV/0!", "--drop-missing"),
}


@pytest.mark.parametrize("case", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_people_save_them(read, case):
    np.testing.assert_allclose(read(*case)["fold_scores"], EXPECTED, rtol=1e-10)


REFUSED = {
    "title": ("--skip-rows", "Survey\n" + CLEAN),
    "padded title": ("--skip-rows", "Survey,,,,\n" + CLEAN),
    "no header": ("first line must name the columns", "\n".join(LINES[1:])),
    "decimal commas": ("--decimal", SEMICOLONS.replace(".", ",")),
    "points beside commas": ("written as text", SEMICOLONS, "--decimal", ","),
    "latin-1": ("--encoding", CLEAN.replace("red", "réd").encode("latin-1")),
    "utf-16": ("--encoding", CLEAN.encode("utf-16")),
    "spreadsheet error": ("'#DIV/0!' in row 8", with_lines({9: "#DIV/0!,2,3,red,5"})),
    "late text": ("'oops' in row 24240", CLEAN + "\n".join(LINES[1:] * 100) + "\noops,2,3,red,5"),
    "late long row": ("cannot be read", CLEAN + "\n".join(LINES[1:] * 100) + "\n1,2,3,red,5,6\n"),
    "missing": (
        "'b' has '?' in row 2, the first of 2",
        with_lines({3: "1,?,3,red,5", 8: "1,2,,red,5"}),
    ),
    "infinite": ("inf in row 2, column 'b'", with_lines({3: "1,inf,3,red,5"})),
    "two spellings": ("both 'red' and 'RED.'", CLEAN + "1,2,3,RED.,5\n"),
    "totals": ("row of totals", CLEAN + "1,2,3,Total,5\n"),
    "text in the target": (
        "'rent' mixes",
        CLEAN.replace("y", "rent") + "1,2,3,red,a\n",
        "--target",
        "rent",
    ),
    "infinite target": (
        "y has inf in row 0",
        with_lines({1: "1,2,3,red,inf"}),
        "--method",
        "timeseries",
    ),
    "short row": ("number of cells", with_lines({9: "1,2,red,5"})),
    "long row": ("number of cells", with_lines({9: "1,2,3,4,red,5"})),
    "row numbers": ("--drop column1", FRAME.to_csv()),
    "same name": ("Two columns are named 'a'", CLEAN.replace("a,b", "a,a", 1)),
    "ids": ("--drop", FRAME.assign(name=[f"n{row}" for row in range(240)])),
    "dates": ("--times", FRAME.assign(day=COLUMNS["day"])),
    "empty": ("no rows", ""),
    "header alone": ("0 complete rows", LINES[0]),
    "unknown column": ("Did you mean 'colour'", CLEAN, "--drop", "color"),
    "target as feature": ("names the target", CLEAN, "--features", "a,y"),
    "unknown model": ("Use one of: ols", CLEAN, "--model", "forest"),
    "unused penalty": ("has no penalty", CLEAN, "--alpha", "1"),
    "bad penalty": ("must be numbers", CLEAN, "--model", "ridge", "--alpha", "much"),
    "unknown method": ("is unknown", CLEAN, "--method", "bootstrap"),
    "unknown encoding": ("must be one of", CLEAN, "--encoding", "ebcdic"),
}


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_what_is_ambiguous_gets_one_line(run, case):
    outcome = run(*case[1:])
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert len(outcome.stderr.splitlines()) == 1
    assert case[0] in outcome.stderr


def test_dropped_rows_are_counted(run):
    assert "Left out 2 rows" in run(CLEAN + "1,,3,red,5\n" * 2, "--drop-missing").stderr


def test_types_hold_for_every_row_and_not_only_the_leading_ones(read, monkeypatch):
    text = FRAME.assign(n=[*map(str, np.arange(239) % 3), "2.5"]).to_csv(index=False)
    texts = (text, text.replace("\n", "\n,,,,,1\n" * 9, 1).replace("\n\n", "\n"))
    options = ("--groups", "n", "--method", "loo", "--drop-missing")
    expected = read(text, *options)
    monkeypatch.setattr(fastcv.cli.rows, "_LEADING_ROWS", 5)
    assert expected["folds"]["n_splits"] == 4
    assert [read(each, *options) for each in texts] == [expected] * 2


def test_a_row_that_equals_a_header_of_numbers_is_kept(read):
    assert read("0,1\n0,1\n2,3\n5,4\n", "--method", "loo", target="1")["folds"]["n_rows"] == 3


def test_a_file_too_large_to_keep_gives_the_same_result(read, monkeypatch):
    kept = read(CLEAN, "--method", "loo")
    monkeypatch.setattr(fastcv.cli.rows, "_HELD_VALUES", 0)
    assert read(CLEAN, "--method", "loo") == kept


def test_parquet(read, run):
    frame = pd.concat([FRAME, FRAME[:1].assign(b=np.nan)], ignore_index=True)
    found = read(frame, "--drop-missing", name="data.parquet")
    np.testing.assert_allclose(found["fold_scores"], EXPECTED, rtol=1e-10)
    assert "'b' has no value in row 240" in run(frame, name="data.parquet").stderr
    assert "cannot be read" in run(CLEAN, name="text.parquet").stderr


@pytest.mark.parametrize("others", [np.arange(240) % 7.0, 1.0], ids=["varied", "constant"])
def test_nan_in_parquet_is_missing_though_its_statistics_hide_it(read, run, others):
    frame = FRAME.assign(n=others)
    clean = read(frame.drop(index=7).reset_index(drop=True), name="clean.parquet")
    frame.loc[7, "n"] = np.nan
    buffer = io.BytesIO()
    pq.write_table(pa.table({name: frame[name].to_numpy() for name in frame}), buffer)
    assert read(buffer.getvalue(), "--drop-missing", name="nan.parquet") == clean
    assert "'n' has 'nan' in row 7" in run(buffer.getvalue(), name="nan.parquet").stderr


NUMBERED = FRAME.assign(n=np.arange(240) % 12 + 5)
LONG_IDS = [f"1234567890123456789{each:02}" for each in np.arange(240) % 12]


@pytest.mark.parametrize(
    ("frame", "options", "same"),
    [
        (
            NUMBERED,
            "--groups n --n-splits 3 --seed 4",
            {"groups": "n", "n_splits": 3, "random_state": 4},
        ),
        (FRAME.assign(n=LONG_IDS), "--groups n --method loo", {"groups": "n", "method": "loo"}),
        (NUMBERED, "--times n --method timeseries", {"times": "n", "method": "timeseries"}),
        (
            FRAME.assign(n=COLUMNS["day"]),
            "--times n --method timeseries",
            {"times": "n", "method": "timeseries"},
        ),
        (
            NUMBERED,
            "--groups n --features a,n",
            {"groups": "n", "model": fastcv.OLS(columns=["a", "n"])},
        ),
        (FRAME, "--features a --features b,c --drop b", {"model": fastcv.OLS(columns=["a", "c"])}),
        (NUMBERED.astype({"n": "category"}), "--categorical n", {}),
        (FRAME, "--model ridge --alpha 30", {"model": fastcv.Ridge(30)}),
        (
            FRAME,
            "--model ridge --alpha 1,30 --n-splits 2",
            {"model": fastcv.Ridge([1, 30]), "n_splits": 2},
        ),
        (
            FRAME.assign(y=COLUMNS["kind"]),
            "--model ridge-classifier --alpha 1",
            {"model": fastcv.RidgeClassifier(1)},
        ),
    ],
)
def test_options_mean_what_they_do_in_the_library(read, frame, options, same):
    found, expected = (
        read(frame, *options.split()),
        fastcv.cross_validate(frame, "y", **same).to_dict(),
    )
    assert found.keys() == expected.keys()
    assert found["feature_names"] == expected["feature_names"]
    np.testing.assert_allclose(found["fold_scores"], expected["fold_scores"], rtol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_runs(read, name):
    model = getattr(fastcv, MODELS[name])()
    frame = FRAME.assign(y=COLUMNS["kind"]) if model.is_classifier else FRAME
    expected = fastcv.cross_validate(frame, "y", model, n_splits=2).score
    assert read(frame, "--model", name, "--n-splits", "2")["score"] == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_the_plot(run, tmp_path, method):
    assert run(CLEAN, "--method", method, "--plot", str(tmp_path / "folds.png")).exit_code == 0
    assert (tmp_path / "folds.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["d[1].csv", "d*.csv", "d?.csv", "it's; $path.csv", "k=v/d.csv"])
def test_only_the_file_named_is_read(read, tmp_path, name):
    (tmp_path / "d1.csv").write_text(with_lines({1: "9,9,9,red,9"}))
    (tmp_path / "k=v").mkdir()
    np.testing.assert_allclose(read(CLEAN, name=name)["fold_scores"], EXPECTED, rtol=1e-10)


def test_a_pattern_is_not_a_file(tmp_path):
    (tmp_path / "d1.csv").write_text(CLEAN)
    outcome = CliRunner().invoke(app, [str(tmp_path / "*.csv"), "--target", "y"])
    assert "is not a file" in outcome.stderr


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_column_names_stay_text(read, name):
    names = ['a"), 1; --', "b,$path", "c0"]
    frame = pd.DataFrame(X, columns=names).assign(**{"it's": Y})
    found = read(frame, "--drop", "b,$path", name=name, target="it's")
    assert found["feature_names"] == [names[0], "c0"]
    np.testing.assert_allclose(found["coef"], reference.fit_ridge(X[:, ::2], Y)[0], rtol=1e-10)


def test_as_a_module(tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN)
    command = [sys.executable, "-m", "fastcv", tmp_path / "data.csv", "--target", "y", "--json"]
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    assert json.loads(printed)["score"] == pytest.approx(EXPECTED.mean(), rel=1e-10)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(SystemExit, match=r'needs duckdb.*pip install "\.\[cli\]"'):
        main()
