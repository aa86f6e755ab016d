"""Count the correct digits of any implementation's held-out errors."""

import numpy as np

import fastcv
from tests.accuracy.exact import correct_digits

N_FOLDS = 5


def fold_labels(n_rows):
    """Consecutive folds, so that odd rows share one."""
    return np.arange(n_rows) * N_FOLDS // n_rows


def weights_of(data):
    return np.ones(len(data.y)) if data.weights is None else data.weights


def judged_blocks(data):
    """Blocks of rows for leave-one-out: all rows if they are few, else the ends and the middle."""
    n_rows = len(data.y)
    blocks = np.array_split(np.arange(n_rows), N_FOLDS)
    if n_rows > 100:
        blocks = [first + np.arange(8) for first in (0, n_rows // 2, n_rows - 8)]
    return [rows[weights_of(data)[rows] > 0] for rows in blocks]


class Truth:
    """Exact k-fold and leave-one-out errors, with a line for each alpha."""

    def __init__(self, data, alphas, fit_intercept=True):
        exact, labels = data.exact(fit_intercept), fold_labels(len(data.y))
        self.data, self.alphas, self.fit_intercept = data, alphas, fit_intercept
        self.blocks = judged_blocks(data)
        self.folds = np.array([exact.mse(labels == k, alphas) for k in range(N_FOLDS)]).T
        self.by_row = np.zeros((len(alphas), len(data.y)))
        for row in np.concatenate(self.blocks):
            self.by_row[:, row] = exact.mse([row], alphas)

    def row_digits(self, squared_errors):
        """One row's error may be tiny by chance, so rows are judged in blocks."""
        weights = weights_of(self.data)
        found, truth = (
            [np.atleast_2d(errors)[:, rows] @ weights[rows] for rows in self.blocks]
            for errors in (squared_errors, self.by_row)
        )
        return correct_digits(found, np.array(truth))

    def fastcv_digits(self):
        """By each way that fastcv has of getting these errors."""
        data, labels = self.data, fold_labels(len(self.data.y))
        folds = fastcv.Folds.from_labels(labels)

        def run(verb, alpha, **splits):
            model = fastcv.Ridge(alpha, fit_intercept=self.fit_intercept)
            return verb(data.X, data.y, model, sample_weight=data.weights, **splits)

        def singly(**splits):
            return np.array(
                [run(fastcv.cross_validate, a, **splits).fold_scores for a in self.alphas]
            )

        holdout = fastcv.Folds.from_test_mask(labels == 0)
        digits = {
            "k-fold": correct_digits(singly(cv=folds), self.folds),
            "hold-out": correct_digits(singly(cv=holdout), self.folds[:, :1]),
            "k-fold path": correct_digits(
                run(fastcv.select, self.alphas, cv=folds).fold_scores, self.folds
            ),
            "loo": self.row_digits(singly(method="loo")),
        }
        if len(data.y) <= 100:
            truth = np.average(self.by_row, axis=1, weights=data.weights)
            digits["loo path"] = correct_digits(
                run(fastcv.select, self.alphas, method="loo").scores, truth
            )
        return digits
