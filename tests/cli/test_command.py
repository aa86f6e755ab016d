import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastcv
from fastcv.cli import main
from fastcv.cli.models import MODELS
from tests import reference
from tests.cli.cases import CLEAN, EXPECTED, FRAME
from tests.data.cases import COLUMNS, DUMMIES, Y


def test_the_report(run):
    report = run(CLEAN).stdout
    assert report.startswith(f"mse {EXPECTED.mean():.6g}")
    assert "colour=green" in report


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
        (FRAME, "--degree 1,2", {"model": fastcv.OLS(degree=[1, 2])}),
        (FRAME, "--model pcr --n-components 2", {"model": fastcv.PCR(2)}),
        (NUMBERED, "--weights n", {"sample_weight": "n"}),
        (FRAME, "--metric mae --n-repeats 2", {"metric": "mae", "n_repeats": 2}),
        (FRAME, "--method holdout --test-size 0.1", {"method": "holdout", "test_size": 0.1}),
        (
            FRAME,
            "--method timeseries --test-size 1 --gap 9",
            {"method": "timeseries", "test_size": 1, "gap": 9},
        ),
        (
            FRAME.assign(n=COLUMNS["day"]),
            "--times n --method timeseries --test-size 1w --gap 3d --max-train-size 1mo",
            {
                "times": "n",
                "method": "timeseries",
                "test_size": "7 days",
                "gap": "3 days",
                "max_train_size": "1 month",
            },
        ),
        (FRAME, "--method blocked --gap 9", {"method": "blocked", "gap": 9}),
        (FRAME, "--model stepwise --n-features 1,2", {"model": fastcv.Stepwise([1, 2])}),
        (FRAME, "--model pls --n-components 2", {"model": fastcv.PLS(2)}),
        (
            FRAME,
            "--model ridge --alpha 30 --standardize",
            {"model": fastcv.Ridge(30, standardize=True)},
        ),
        (FRAME, "--model ridge --alpha 1 --alpha 900", {"model": fastcv.Ridge([1, 900])}),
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
    frame = FRAME.assign(y=COLUMNS["kind"] if model.is_classifier else FRAME["y"].abs())
    expected = fastcv.cross_validate(frame, "y", model, n_splits=2).score
    assert read(frame, "--model", name, "--n-splits", "2")["score"] == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("options", ["", "--method loo", "--method loo --metric r2"])
def test_the_plot(run, tmp_path, options):
    assert run(CLEAN, *options.split(), "--plot", str(tmp_path / "folds.png")).exit_code == 0
    assert (tmp_path / "folds.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d%m%Y", "%d %b %Y %H:%M"])
def test_dates_in_a_format_are_ordered_as_dates(read, date_format):
    days = np.random.default_rng(0).permutation(240) * 5
    dates = pd.to_datetime(days, unit="D").strftime(date_format)
    options = ("--times", "n", "--method", "timeseries")
    found = read(FRAME.assign(n=dates), *options, "--date-format", date_format)
    assert found == read(FRAME.assign(n=days), *options)


@pytest.mark.parametrize("models", ["--model ols,ridge", "--model ols --model ridge"])
def test_models_are_compared_on_the_same_folds(read, models):
    found = read(CLEAN, *models.split(), "--alpha", "100,1000")
    ridge = fastcv.Ridge([100, 1000])
    nested = fastcv.cross_validate(DUMMIES, Y, ridge).fold_scores
    choice = fastcv.cross_validate(DUMMIES, Y, [fastcv.OLS(), ridge]).fold_scores
    np.testing.assert_allclose(found["models"]["ols"]["fold_scores"], EXPECTED, rtol=1e-10)
    np.testing.assert_allclose(found["models"]["ridge"]["fold_scores"], nested, rtol=1e-10)
    np.testing.assert_allclose(found["fold_scores"], choice, rtol=1e-10)
    assert found["chosen"] == "ols"


def test_the_comparison_shows_each_score_and_the_choice(run):
    report = run(CLEAN, "--model", "ridge,ols", "--alpha", "1000", "--method", "nested").stdout
    ridge, ols = (line.split() for line in report.split("\n\n")[-2].splitlines()[1:])
    expected = reference.fold_scores(DUMMIES, Y, fastcv.make_folds(len(Y)), alpha=1000).mean()
    assert (ridge[:2], len(ridge)) == (["ridge", f"{expected:.6g}"], 3)
    assert (ols[:2], ols[3]) == (["ols", f"{EXPECTED.mean():.6g}"], "chosen")


def test_several_metrics(read):
    found = read(CLEAN, "--metric", "mae,rmse", "--metric", "r2")
    assert found["metric"] == "mae"
    assert list(found["metrics"]) == ["mae", "rmse", "r2"]
    assert found["metrics"]["rmse"]["score"] == pytest.approx(EXPECTED.mean() ** 0.5, rel=1e-10)


@pytest.mark.parametrize("options", ["--target a", "--seed 1 --seed=2", "--groups a --groups b"])
def test_an_option_that_takes_one_value_refuses_a_second(run, options):
    outcome = run(CLEAN, *options.split())
    assert outcome.exit_code == 2
    assert f"{options.split()[0]} is given 2 times" in outcome.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--drop color", "Did you mean 'colour'"),
        ("--features a,y", "names the target"),
        ("--numeric a --categorical a", "both name 'a'"),
        ("--model forest", "Use one of: ols"),
        ("--model ols,lda", "mixes classifiers"),
        ("--alpha 1", "has no penalty"),
        ("--model ridge --alpha much", "must be numbers"),
        ("--n-components 1", "has no components"),
        ("--model pls --n-components 1.5", "must be whole numbers"),
        ("--method bootstrap", "is unknown"),
        ("--metric luck", "luck"),
        ("--gap 1", "cannot use gap"),
        ("--date-format %Y", "column of --times"),
        ("--times a --date-format %d/%d", "Give each code once"),
        ("--decimal ;", "must be '.' or ','"),
    ],
)
def test_an_option_that_cannot_be_used_is_an_error(refusal, options, message):
    assert message in refusal(CLEAN, *options.split())


def test_as_a_module_into_a_pipe_that_lacks_a_letter(save):
    path = save(CLEAN.replace("a", "Δa", 1), "data.csv")
    command = [sys.executable, "-m", "fastcv", path, "--target", "y"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.run(command, check=True, capture_output=True, env=environment).stdout
    assert printed.decode("cp1252").startswith(f"mse {EXPECTED.mean():.6g} ±")
    assert rb"\u0394a" in printed


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "typer", None)
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # So that main() leaves no trace.
    with pytest.raises(SystemExit, match=r'needs typer.*pip install "\.\[cli\]"'):
        main()
