"""Reproduce published results: ``python -m tests.published FOLDER``.

The folder holds the data sets, ``published.csv`` and ``nist.json``. They are not part of this
project, since their licences vary.
"""

import json
import re
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcv
from tests.accuracy.exact import correct_digits
from tests.accuracy.judge import Truth
from tests.accuracy.kinds import Data


def raw_powers(column, degree):
    return column.to_numpy(float)[:, None] ** np.arange(1, degree + 1)


def read_formula(formula, frame):
    """X, y and the model, for the few forms in published.csv."""
    if found := re.match(r"PLS (\d+)", formula):
        return frame.iloc[:, 1:].to_numpy(), frame.iloc[:, 0], fastcv.PLS(int(found[1]))
    target, terms = formula.split(" ~ ")
    if found := re.match(r"poly\((\w+),(\d+)\)", terms):
        X = raw_powers(frame[found[1]], int(found[2]))
    elif found := re.match(r"(\d+) predictors", terms):
        X = frame.iloc[:, : int(found[1])].to_numpy()
    elif terms == "1":
        X = np.empty((len(frame), 0))
    else:
        products = [frame[term.strip().split(":")].prod(axis=1) for term in terms.split("+")]
        X = np.column_stack(products)
    return X, frame[target], fastcv.OLS()


def reproduce(row, folder):
    frame = pd.read_csv(folder / row.file)
    if row.rows != "all":
        frame = frame.head(int(row.rows.split()[-1]))
    if row.method == "loo":
        splits = {"method": "loo"}
    elif row.method.startswith("holdout"):
        splits = {"cv": fastcv.Folds.from_test_mask(~frame["train"].to_numpy())}
    else:
        labels = pd.read_csv(folder / "auto_folds.csv")[row.fold_column]
        splits = {"cv": fastcv.Folds.from_labels(labels)}
    metric, factor = ("mse", len(frame)) if row.metric == "press" else (row.metric, 1)
    result = fastcv.cross_validate(*read_formula(row.model, frame), metric=metric, **splits)
    return result.pooled_score * factor


def rounds_to(found, printed):
    return abs(found - float(printed)) <= 10.0 ** Decimal(printed).as_tuple().exponent / 2


def published_checks(folder):
    for row in pd.read_csv(folder / "published.csv", dtype=str).itertuples():
        found = reproduce(row, folder)
        is_right = rounds_to(found, row.value)
        yield is_right, f"{row.file} {row.model} {row.method}: {found:.7g}, published {row.value}"


def exact_digits(X, y):
    return min(Truth(Data(X, y, 0, None), [0.0, 1.0]).fastcv_digits().values())


def nist_checks(folder):
    for name, facts in json.loads((folder / "nist.json").read_text()).items():
        frame = pd.read_csv(folder / name, dtype=str).map(float)  # Correctly rounded.
        certified = np.array(facts["certified_coefficients"], float)
        X, y = frame.iloc[:, 1:].to_numpy(float), frame["y"].to_numpy(float)
        if "polynomial" in facts["model"]:
            X = raw_powers(frame["x"], len(certified) - 1)
        result = fastcv.cross_validate(X, y, method="loo")
        truth, needed = float(facts["loo_mse_from_90_digit_refit"]), 6 if "filip" in name else 7
        if truth == 0:
            yield 0 <= result.score < (1e-14 * y.max()) ** 2, f"{name}: MSE {result.score:.1e}"
        else:
            digits = min(correct_digits(result.score, truth), exact_digits(X, y))
            yield digits >= needed, f"{name}: {digits:.1f} digits in every fold's MSE"
        # Wampler5's residuals are so large that a stable float64 fit keeps 5 or 6 digits.
        digits = correct_digits([result.intercept, *result.coef], certified)
        yield (
            digits >= (5 if "wampler5" in name else needed),
            f"{name}: {digits:.1f} digits in coef",
        )


def auto_checks(folder):
    frame = pd.read_csv(folder / "auto.csv")
    for degree in (5, 10):
        digits = exact_digits(raw_powers(frame["horsepower"], degree), frame["mpg"].to_numpy())
        yield (
            digits >= 7,
            f"auto.csv raw powers to {degree}: {digits:.1f} digits in every fold's MSE",
        )


def preprocessing_checks(folder):
    rows = pd.read_csv(folder / "published.csv", dtype=str)
    printed = rows.query("file == 'auto.csv' and method == 'loo'")["value"]
    model = fastcv.OLS(columns=["horsepower"], degree=range(1, 11))
    scores = fastcv.select(pd.read_csv(folder / "auto.csv"), "mpg", model, method="loo").scores
    for degree, (found, value) in enumerate(zip(scores, printed, strict=True), 1):
        yield rounds_to(found, value), f"auto.csv degree={degree}: {found:.7g}, published {value}"

    X = pd.read_csv(folder / "ames.csv")
    y, text = X.pop("SalePrice"), X.select_dtypes(exclude="number").columns
    result = fastcv.cross_validate(X, y, fastcv.Ridge(100, impute="median", standardize=True))
    columns = pd.get_dummies(X.fillna(dict.fromkeys(text, "?")), dtype=float)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge(100))
    refits = cross_val_score(
        pipeline, columns, y, cv=list(result.folds), scoring="neg_mean_squared_error"
    )
    digits = correct_digits(result.fold_scores, -refits)
    yield digits >= 7, f"ames.csv imputed ridge: {digits:.1f} digits of scikit-learn's refits"


def prostate_checks(folder):
    frame = pd.read_csv(folder / "prostate.csv")
    models = [fastcv.OLS(columns=[0]), fastcv.OLS(columns=[0, 1, 4])]
    X, y = frame.iloc[:, :8].to_numpy(), frame["lpsa"]
    runs = [
        fastcv.select(X, y, models, method="repeated", random_state=seed) for seed in range(100)
    ]
    p_value = np.median([found.compare().p_values[0] for found in runs])
    yield 0.07 < p_value < 0.11, f"prostate.csv one predictor or three: median p {p_value:.3f}"


def glm_checks(folder):
    """Against R's ``glm``, converged to 1e-14, and refitted for each row that is left out."""
    weekly, default, warpbreaks = (
        pd.read_csv(folder / f"{name}.csv") for name in ("weekly", "default", "warpbreaks")
    )
    model = fastcv.Logistic(0, columns=["Lag1", "Lag2"])
    names = ["accuracy", "log_loss", "brier"]
    scores = fastcv.cross_validate(weekly, "Direction", model, method="loo", metric=names).metrics
    X = default[["balance", "income"]].assign(student=default["student"] == "Yes")
    fit = fastcv.cross_validate(X, default["default"], fastcv.Logistic(0))
    model = fastcv.Poisson(0, columns=["wool", "tension"])
    deviance = fastcv.cross_validate(warpbreaks, "breaks", model, method="loo").score
    for name, found, value in [
        ("weekly.csv loo accuracy", scores["accuracy"].score, "0.550045914"),
        ("weekly.csv loo log loss", scores["log_loss"].score, "0.686065328"),
        ("weekly.csv loo Brier", scores["brier"].score, "0.246453590"),
        ("default.csv intercept", fit.intercept, "-10.8690452"),
        ("default.csv balance", fit.coef[0], "5.73650527e-3"),
        ("default.csv income", fit.coef[1], "3.03345012e-6"),
        ("default.csv student", fit.coef[2], "-0.646775808"),
        ("warpbreaks.csv loo deviance", deviance, "4.57870605"),
    ]:
        yield rounds_to(found, value), f"{name}: {found:.10g}, glm {value}"


def main(folder):
    verdicts = []
    for checks in (
        published_checks,
        nist_checks,
        auto_checks,
        preprocessing_checks,
        prostate_checks,
        glm_checks,
    ):
        for is_right, line in checks(folder):
            print("ok  " if is_right else "FAIL", line)
            verdicts.append(bool(is_right))
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
