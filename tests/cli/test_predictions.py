import csv

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.model_selection import cross_val_predict

import fastcv
from fastcv.cli import rows, text_file
from tests import reference
from tests.cli.cases import CLEAN, FRAME, LINES, with_lines
from tests.data.cases import DUMMIES, Y

ROWS = np.arange(240)
FITTED = reference.predict_ridge(DUMMIES, Y, ROWS, ROWS)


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


@pytest.fixture
def predicting(save, tmp_path):
    """The options that predict ``new`` into out.csv."""

    def predicting(new, name="new.csv"):
        return "--predict", save(new, name), "--output", tmp_path / "out.csv"

    return predicting


@pytest.fixture
def predict(read, predicting, tmp_path):
    def predict(content, new, *options, name="data.csv", new_name="new.csv"):
        read(content, *options, *predicting(new, new_name), name=name)
        return pd.read_csv(tmp_path / "out.csv")["prediction"]

    return predict


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("new_name", ["new.csv", "new.parquet"])
def test_new_rows_are_matched_by_name(predict, name, new_name):
    new = FRAME[["colour", "c", "b", "a"]].rename(columns={"a": "A"}).assign(note=None)
    new.loc[7, "b"] = np.nan
    found = predict(FRAME, new, "--drop-missing", name=name, new_name=new_name)
    np.testing.assert_allclose(found, np.where(ROWS == 7, np.nan, FITTED), rtol=1e-10)


@pytest.mark.parametrize("labels", [["1", "x"], ["7", "07"], ["1", "2"], ["1", "2.5"]])
def test_one_new_row_is_read_in_the_types_of_the_fit(predict, labels):
    frame = pd.DataFrame({"n": labels * 120, "y": Y + ROWS % 2})
    found = predict(frame, f"n\n{labels[0]}\n", "--categorical", "n")
    np.testing.assert_allclose(found, [Y[::2].mean()], rtol=1e-10)


def test_new_text_is_read_in_the_types_of_a_parquet_file(predict):
    frame = pd.DataFrame({"on": ROWS % 2 == 0, "n": pd.Categorical(["7"] * 240), "y": Y})
    found = predict(frame, "on,n\nTRUE,7\nFalse,7\n", name="data.parquet")
    np.testing.assert_allclose(found, [Y[::2].mean(), Y[1::2].mean()], rtol=1e-10)


def test_probabilities_stand_beside_the_classes(held_out, predict, tmp_path):
    frame = FRAME[["a", "b"]].assign(y=np.where(np.median(Y) < Y, "up", "down"))
    X, y, names = frame[["a", "b"]], frame["y"], ["probability=down", "probability=up"]
    found = held_out(frame, "--model", "lda", "--n-repeats", "2")
    splits = list(fastcv.make_folds(240, n_repeats=2, stratify=y))
    for name, repeat in (("probability=up", splits[:10]), ("probability_2=up", splits[10:])):
        expected = cross_val_predict(LDA(solver="lsqr"), X, y, cv=repeat, method="predict_proba")
        np.testing.assert_allclose(found[name], expected[:, 1], rtol=1e-8)
    fitted = LDA(solver="lsqr").fit(X, y)
    assert predict(frame, frame, "--model", "lda").tolist() == fitted.predict(X).tolist()
    new = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(new[names], fitted.predict_proba(X), rtol=1e-8)


def test_an_unseen_label_adds_nothing(predict):
    found = predict(FRAME, FRAME.assign(colour="mauve"), "--model", "ridge", "--alpha", "1")
    coef, intercept = reference.fit_ridge(DUMMIES, Y, alpha=1)
    np.testing.assert_allclose(found, DUMMIES[:, :3] @ coef[:3] + intercept, rtol=1e-10)


def test_new_rows_need_no_roles(predict):
    found = predict(FRAME.assign(n=ROWS % 12), FRAME.drop(columns="y"), "--groups", "n")
    np.testing.assert_allclose(found, FITTED, rtol=1e-10)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("a,colour\n1,red", "lacks 'b', 'c', which"),
        ("a,b,c,colour\n1,2,3,red\n1,,3,red", "'b' has no value in row 1"),
        ("a,b,c,colour\n1,x,3,red", "'b' has text where numbers are needed"),
        ("a,b,c,colour\n1,2,3,Red", "both 'red' and 'Red'"),
    ],
)
def test_errors_in_new_rows_name_their_file(refusal, predicting, tmp_path, new, message):
    line = refusal(CLEAN, *predicting(new))
    assert "new.csv" in line
    assert message in line
    assert not (tmp_path / "out.csv").exists()


def test_predict_needs_an_output_of_its_own(refusal, save):
    new = save(CLEAN, "new.csv")
    assert "go together" in refusal(CLEAN, "--predict", new)
    assert "is an input" in refusal(CLEAN, "--predict", new, "--output", new)


@pytest.mark.parametrize("spelling", [("True", "False"), ("TRUE", "FALSE"), (True, False)])
@pytest.mark.parametrize("options", [(), ("--categorical", "flag")])
def test_true_and_false_mean_the_same_in_text_and_in_parquet(predict, spelling, options):
    flag = FRAME["a"] > FRAME["a"].median()
    fitted = pd.DataFrame({"flag": np.where(flag, *spelling), "y": Y})
    name = "data.parquet" if spelling[0] is True else "data.csv"
    new = pd.DataFrame({"flag": [False, True]})
    found = predict(fitted, new, *options, name=name, new_name="new.parquet")
    np.testing.assert_allclose(found, [Y[~flag].mean(), Y[flag].mean()])


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("options", [(), ("--categorical", "colour")])
def test_features_are_imputed_and_only_a_missing_target_drops_a_row(
    predict, refusal, name, options
):
    frame = FRAME.copy()
    frame.loc[:60, "colour"] = frame.loc[100:140, "a"] = frame.loc[5, "y"] = None
    imputing = ("--impute", "median", *options)
    message = refusal(frame, *imputing, name=name)
    assert "'y' has no value in row 5" in message
    assert "colour" not in message
    model = fastcv.OLS(impute="median")
    expected = fastcv.cross_validate(frame.drop(index=5), "y", model).predict(frame)
    found = predict(frame, frame, *imputing, "--drop-missing", name=name, new_name=f"new-{name}")
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_gaps_among_booleans_are_filled_in_every_format(predict, name):
    flags = np.where((ROWS < 50) | (ROWS % 7 == 0), np.nan, np.median(Y) < Y)
    frame = FRAME.assign(flag=pd.array(flags, dtype="boolean"))
    columns = np.c_[DUMMIES, np.where(np.isnan(flags), np.nanmean(flags), flags)]
    found = predict(frame, frame, "--impute", "mean", name=name, new_name="new.csv")
    np.testing.assert_allclose(found, reference.predict_ridge(columns, Y, ROWS, ROWS), rtol=1e-9)
