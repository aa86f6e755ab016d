"""Seeded frames with the blemishes that preprocessing is for."""

import numpy as np
import pandas as pd

NUMBERS, TEXT = ["a", "b", "c", "year", "count"], ["colour", "size", "flag"]


def messy_frame(seed, n_rows=90, has_gaps=True):
    """Five numeric columns in mixed units and three of text, with a rare level. Also y."""
    random = np.random.default_rng(seed)
    a, b, c = random.standard_normal((3, n_rows))
    X = pd.DataFrame(
        {
            "a": a,
            "b": 30 * (b + a),
            "c": np.exp(c),
            "year": 2000 + 8 * random.standard_normal(n_rows).round(1),
            "count": random.poisson(2, n_rows).astype(float),
            "colour": random.choice(["red", "green", "blue", "amber"], n_rows),
            "size": random.choice(["S", "M", "L"], n_rows, p=[0.4, 0.4, 0.2]),
            "flag": random.choice(["no", "yes"], n_rows),
        }
    )
    y = a + b * c / 3 + (X["year"] - 2000) / 8 + (X["colour"] == "red") + random.normal(size=n_rows)
    X.loc[random.integers(n_rows), "size"] = "A rarity"
    if has_gaps:
        for name, share in {"a": 0.2, "year": 0.1, "count": 0.6, "colour": 0.1}.items():
            X.loc[random.random(n_rows) < share, name] = np.nan
        X.loc[random.integers(n_rows), "c"] = np.nan
    return X, y.to_numpy()
