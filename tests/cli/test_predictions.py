import csv

import numpy as np
import pandas as pd
import pytest

import fastcv
from fastcv.cli import rows, text_file
from tests import reference
from tests.cli.cases import CLEAN, FRAME, LINES, with_lines
from tests.data.cases import DUMMIES, Y

ROWS = np.arange(240)


@pytest.fixture(params=["held", "streamed"])
def size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(text_file, "_BLOCK_SIZE", 700)
        monkeypatch.setattr(text_file, "_BLOCK_SIZE_PER_COLUMN", 0)
        monkeypatch.setattr(rows, "_HELD_VALUES", 0)


@pytest.fixture
def held_out(read, tmp_path):
    def held_out(content, *options):
        read(content, *options, "--predictions", tmp_path / "out.csv")
        return pd.read_csv(tmp_path / "out.csv")

    return held_out


def refitted(splits):
    predictions = np.full(len(Y), np.nan)
    for train, test in splits:
        predictions[test] = reference.predict_ridge(DUMMIES, Y, train, test)
    return predictions


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("method", ["kfold", "loo", "holdout", "timeseries"])
def test_held_out_predictions_stand_in_the_places_of_their_rows(held_out, method):
    gaps = {1: "1,,3,red,5", 50: f",,,,\n{LINES[0]}\n1,2,3,,5\n\n ", 240: "1,2,3,red,NA"}
    text = with_lines({number: f"{gap}\n{LINES[number]}" for number, gap in gaps.items()})
    found = held_out(text + "\n?,2,3,red,5", "--method", method, "--drop-missing")
    expected = refitted(fastcv.make_folds(len(Y), method))
    expected = np.insert(expected, [0, 49, 49, 49, 239, 240], np.nan)
    np.testing.assert_allclose(found["prediction"], expected, rtol=1e-10)
    assert found["row"].tolist() == list(range(246))


def test_each_repeat_has_a_column(held_out):
    found, splits = held_out(CLEAN, "--n-repeats", "2"), list(fastcv.make_folds(240, n_repeats=2))
    np.testing.assert_allclose(found["prediction"], refitted(splits[:10]), rtol=1e-10)
    np.testing.assert_allclose(found["prediction_2"], refitted(splits[10:]), rtol=1e-10)


def separated(labels):
    """A frame whose classes are too far apart to be mistaken."""
    kinds = ROWS % len(labels)
    return pd.DataFrame({"a": FRAME["a"] + 100 * kinds, "y": np.array(labels)[kinds]})


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["=1+1", "@a", "+", "-b"], ["'=1+1", "'@a", "'+", "'-b"]),
        (["007", 'a,"b"', "18_24", "é"], ["007", 'a,"b"', "18_24", "é"]),
        ([-1, 0, 1, 2**53 + 1], ["-1", "0", "1", str(2**53 + 1)]),
    ],
)
def test_labels_are_written_as_they_are_but_never_as_formulas(held_out, tmp_path, labels, written):
    held_out(separated(labels), "--model", "lda", "--method", "holdout")
    with open(tmp_path / "out.csv", encoding="utf-8", newline="") as file:
        found = np.array([row["prediction"] for row in csv.DictReader(file)])
    assert np.count_nonzero(found) == 60
    np.testing.assert_array_equal(found[found != ""], np.tile(written, 60)[found != ""])


def test_parquet_keeps_labels_exactly(read, tmp_path):
    frame = separated(["=1+1", "-"])
    read(frame, "--model", "lda", "--predictions", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["prediction"].tolist() == frame["y"].tolist()


@pytest.mark.parametrize("output", ["data.csv", "link.csv", "folder/../data.csv"])
def test_an_input_is_never_overwritten(refusal, save, tmp_path, output):
    (tmp_path / "link.csv").hardlink_to(save(CLEAN, "data.csv"))
    (tmp_path / "folder").mkdir()
    for option in ("--predictions", "--plot"):
        assert "is an input" in refusal(None, option, tmp_path / output)
    assert (tmp_path / "data.csv").read_text() == CLEAN


def test_outputs_that_would_be_lost_are_refused(refusal, save, tmp_path):
    part, out = save(FRAME, "data/1.parquet"), tmp_path / "out.svg"
    assert "lies in one" in refusal(None, "--predictions", part, name="data")
    assert "also the file of --plot" in refusal(CLEAN, "--predictions", out, "--plot", out)
    assert "folder that exists" in refusal(CLEAN, "--predictions", tmp_path / "none/out.csv")
