"""Write the manual's simulated figures: ``python -m benchmarks.simulations``.

Columns are independent standard normals and the noise has variance 1, so a fit's true error is
known: 1, plus the squared errors of its coefficients and intercept.
"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy import signal, stats

import fastcv
from benchmarks.pages import DOCS, fill, table

N_RUNS = 4000
METHODS = {
    "hold-out": {"method": "holdout"},
    "2-fold": {"n_splits": 2},
    "3-fold": {"n_splits": 3},
    "5-fold": {"n_splits": 5},
    "10-fold": {},
    "50-fold": {"n_splits": 50},
    "stratified 10-fold": {"method": "stratified"},
    "10 × 10-fold": {"method": "repeated"},
    "leave-one-out": {"method": "loo"},
}


def samples(n_rows, slopes, n_runs=N_RUNS):
    random = np.random.default_rng(0)
    for _ in range(n_runs):
        X = random.normal(size=(n_rows, len(slopes)))
        yield X, X @ slopes + random.normal(size=n_rows)


def true_error(result, slopes):
    return 1 + np.sum((result.coef - slopes) ** 2) + result.intercept**2


def coverage():
    def share(n_rows, options):
        slopes = np.ones(5)
        results = (fastcv.cross_validate(*data, **options) for data in samples(n_rows, slopes))
        ends = np.array([(*each.score_interval(), true_error(each, slopes)) for each in results])
        return f"{np.mean((ends[:, 0] <= ends[:, 2]) & (ends[:, 2] <= ends[:, 1])):.1%}"

    rows = [
        [name, *(share(n, options) for n in (50, 200, 2000))] for name, options in METHODS.items()
    ]
    return table(["method", "50 rows", "200 rows", "2,000 rows"], rows)


def prediction_coverage():
    """Skewed noise that grows with the first column, so that no normal formula would hold."""

    def share(n_rows, method):
        random, hits = np.random.default_rng(0), []
        for _ in range(N_RUNS // 4):
            X = random.normal(size=(n_rows + 200, 5))
            y = X.sum(axis=1) + (1 + abs(X[:, 0])) * random.exponential(size=len(X))
            result = fastcv.cross_validate(X[200:], y[200:], method=method, intervals=True)
            low, high = result.predict_interval(X[:200], 0.9)
            hits.append((low <= y[:200]) & (y[:200] <= high))
        return f"{np.mean(hits):.1%}"

    names = {"split conformal": "holdout", "CV+": "kfold", "jackknife+": "loo"}
    rows = [[name, *(share(n, method) for n in (50, 200, 2000))] for name, method in names.items()]
    return table(["method", "50 rows", "200 rows", "2,000 rows"], rows)


def false_positives():
    """Each candidate has one of several equally useful columns, so none is better."""

    def rates(n_candidates, options):
        model, alarms = fastcv.OLS(columns=[[i] for i in range(n_candidates)]), []
        for X, y in samples(200, np.full(n_candidates, 0.5)):
            found = fastcv.select(X, y, model, **options)
            alarms.append([found.compare().p_values.min() < 0.05, False])
            if n_candidates == 2 and found.fold_scores is not None:
                alarms[-1][1] = stats.ttest_rel(*found.fold_scores).pvalue < 0.05
        return [f"{rate:.1%}" for rate in np.mean(alarms, axis=0)]

    rows = []
    for name in ("10-fold", "10 × 10-fold", "leave-one-out"):
        (two, plain), (ten, _) = rates(2, METHODS[name]), rates(10, METHODS[name])
        rows.append([name, two, ten, "" if name == "leave-one-out" else plain])
    return table(["method", "2 candidates", "10 candidates", "2 candidates, plain t-test"], rows)


def false_positives_in_time():
    def rates(memory, options):
        model, alarms = fastcv.OLS(columns=[[0], [1]]), []
        for shocks in np.random.default_rng(0).normal(size=(N_RUNS, 500, 3)):
            series = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[100:]
            found = fastcv.select(series[:, :2], series @ [0.5, 0.5, 1], model, **options)
            alarms.append([found.compare().p_values.min(), stats.ttest_rel(*found.fold_scores)[1]])
        return [f"{rate:.1%}" for rate in np.mean(np.array(alarms) < 0.05, axis=0)]

    methods = {
        "5 forecasts": {"method": "timeseries"},
        "200 forecasts of one row": {"method": "timeseries", "n_splits": 200, "test_size": 1},
        "blocked 10-fold, `gap=10`": {"method": "blocked", "gap": 10},
    }
    rows = [
        [name, rates(0, options)[0], rates(0.5, options)[0], *rates(0.9, options)]
        for name, options in methods.items()
    ]
    return table(["method", "autocorrelation 0", "0.5", "0.9", "0.9, plain t-test"], rows)


def optimism():
    model, slopes = fastcv.OLS(columns=[[i] for i in range(50)]), np.zeros(50)
    results = [fastcv.cross_validate(X, y, model) for X, y in samples(40, slopes, 500)]
    errors = np.array([[r.selection.scores.min(), r.score, true_error(r, slopes)] for r in results])
    cells = means_with_errors(errors)
    return table(
        ["the winner's score in `select`", "nested `cross_validate`", "the true error"], [cells]
    )


def selection_leak():
    errors, slopes = [], np.zeros(200)
    for X, y in samples(50, slopes, 300):
        honest = fastcv.cross_validate(X, y, fastcv.Stepwise(5))
        leaky = fastcv.cross_validate(X[:, honest.coef != 0], y)
        errors.append([leaky.score, honest.score, true_error(honest, slopes)])
    header = ["selected on all rows, then cross-validated", "`Stepwise(5)`", "the true error"]
    return table(header, [means_with_errors(errors)])


def uniform_p_values():
    """y is unrelated to X, apart from what the rows of a group share."""
    groups, weights, levels = np.arange(60) // 6, np.logspace(-2, 2, 60), (0.01, 0.05, 0.25, 0.5)
    test = partial(fastcv.permutation_test, n_permutations=99, n_splits=5)
    tests = {
        "least squares": test,
        "`Stepwise()`, nested": partial(test, model=fastcv.Stepwise()),
        "groups that differ in X and y": lambda X, y: test(
            X + groups[:, None], y + groups, groups=groups
        ),
        "weights that are precisions": lambda X, y: test(
            X, y / weights**0.5, sample_weight=weights
        ),
        "`LDA()`, stratified, by log-loss": lambda X, y: test(
            X, y > y.mean(), fastcv.LDA(), metric="log_loss"
        ),
    }
    rows = []
    for name, own in tests.items():
        p_values = np.array([own(*data).p_value for data in samples(60, np.zeros(5), N_RUNS // 4)])
        rows.append([name, *(f"{np.mean(p_values <= level):.1%}" for level in levels)])
    return table(["test", *(f"{level:.0%}" for level in levels)], rows)


def means_with_errors(runs):
    return [f"{each.mean():.2f} ± {stats.sem(each):.2f}" for each in np.transpose(runs)]


def draw_bias_and_variance():
    n_rows, counts = 60, [2, 3, 4, 5, 6, 10, 15, 20, 30, 60]
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    bias, spread = figure.subplots(1, 2)
    for n_columns, colour in ((3, "#3b6ea5"), (15, "#d9731a")):
        slopes, errors = np.ones(n_columns), []
        for X, y in samples(n_rows, slopes):
            results = [fastcv.cross_validate(X, y, n_splits=k) for k in counts]
            errors.append([result.score / true_error(result, slopes) - 1 for result in results])
        style = {"marker": ".", "color": colour, "label": f"{n_columns} columns"}
        bias.plot(counts, np.mean(errors, axis=0), **style)
        spread.plot(counts, np.std(errors, axis=0), **style)
    for ax, title in ((bias, "Bias"), (spread, "Standard deviation")):
        ax.set(xscale="log", xlabel=f"folds, of {n_rows} rows", title=title, ylim=(0, None))
        ax.set_xticks([2, 3, 5, 10, 20, 60], ["2", "3", "5", "10", "20", "LOO"])
        ax.minorticks_off()
        ax.yaxis.set_major_formatter("{x:.0%}")
        ax.spines[["top", "right"]].set_visible(False)
    bias.set_ylabel("share of the true error")
    bias.legend(frameon=False)
    figure.savefig(DOCS / "bias-variance.png", dpi=130)


if __name__ == "__main__":
    fill(DOCS / "methods.md", "coverage", coverage())
    fill(DOCS / "predicting.md", "coverage", prediction_coverage())
    fill(DOCS / "choosing.md", "false positives", false_positives())
    fill(DOCS / "choosing.md", "false positives in time", false_positives_in_time())
    fill(DOCS / "choosing.md", "optimism", optimism())
    fill(DOCS / "questions.md", "leak", selection_leak())
    fill(DOCS / "questions.md", "uniform", uniform_p_values())
    draw_bias_and_variance()
