"""The main job: every method on real data, then a million rows, timed. ``make demo`` runs it."""

import time

import numpy as np
from sklearn.datasets import load_diabetes

import fastcv

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
print("Diabetes, 442 patients. The first run ever compiles the kernels, which takes a while.\n")
print(fastcv.cross_validate(X, y), end="\n\n")

for method in ("holdout", "kfold", "stratified", "repeated", "loo", "timeseries", "nested"):
    model = fastcv.Ridge(standardize=True) if method == "nested" else fastcv.OLS()
    result = fastcv.cross_validate(X, y, model, method=method)
    print(f"{method:>10}  mse {result.score:.0f} ± {result.std_error:.0f}")

models = {"bmi": fastcv.OLS(columns=["bmi"]), "all": fastcv.OLS(), "lasso": fastcv.Lasso(1.0)}
print("", fastcv.select(X, y, models, method="repeated").compare(), sep="\n")

print("\nA million rows of 20 columns, with noise of variance 1")
random = np.random.default_rng(0)
X = random.normal(size=(1_000_000, 20))
y = X @ random.normal(size=20) + random.normal(size=len(X))
for method in ("holdout", "kfold", "loo"):
    fastcv.cross_validate(X, y, method=method)  # Loads the kernels.
    start = time.perf_counter()
    score = fastcv.cross_validate(X, y, method=method).score
    print(f"{method:>10}  mse {score:.4f} in {1000 * (time.perf_counter() - start):.0f} ms")

print("\nLogistic regression on the same rows, for whether y is positive")
for method in ("kfold", "loo"):
    fastcv.cross_validate(X[:1000], y[:1000] > 0, fastcv.Logistic(), method=method)
    start = time.perf_counter()
    score = fastcv.cross_validate(X, y > 0, fastcv.Logistic(), method=method).score
    print(f"{method:>10}  log loss {score:.4f} in {1000 * (time.perf_counter() - start):.0f} ms")
