"""Splitter classes, taking every pair of 10 splits. Shuffles differ, so sizes are compared."""

from functools import partial

import numpy as np
from sklearn import model_selection

import fastcv
from benchmarks.case import Case, integers, size

SHUFFLED = {"shuffle": True, "random_state": 0}
# name: (settings, the speed-up wanted on many rows)
SPLITTERS = {
    "KFold": (SHUFFLED, 6),
    "StratifiedKFold": (SHUFFLED, 8),
    "GroupKFold": ({}, 8),
    "StratifiedShuffleSplit": ({"test_size": 0.25, "random_state": 0}, 8),
    "StratifiedGroupKFold": ({}, 50),
}


def every_pair(name, n_rows, n_classes=5, as_text=False):
    X, y = np.empty((n_rows, 0)), integers(n_classes, n_rows)
    y = np.char.add("class ", y.astype("U5")) if as_text else y
    groups = (
        np.random.default_rng(2).integers(n_rows // 100 + 90, size=n_rows)
        if "Group" in name
        else None
    )

    def sizes(module):
        splitter = getattr(module, name)(10, **SPLITTERS[name][0])
        return np.sort(
            [(len(train), len(test)) for train, test in splitter.split(X, y, groups)], axis=0
        )

    return [partial(sizes, fastcv), partial(sizes, model_selection)]


def labels_alone():
    return [
        lambda: fastcv.make_folds(10**7).labels.size,
        lambda: np.random.default_rng(0).permutation(10**7).size,
    ]


def _cases():
    def case(name, build, target, is_slow, quick=False):
        return Case(
            "Splitters",
            name,
            build,
            ("scikit-learn",),
            target,
            ("scikit-learn",) * is_slow,
            quick=quick,
        )

    for name, (_, target) in SPLITTERS.items():
        yield case(f"`{name}`, 1,000 rows", partial(every_pair, name, 1000), 2, False, quick=True)
        for n_rows in (10**6, 10**7)[: 1 if name == "StratifiedGroupKFold" else 2]:
            is_slow = n_rows > 10**6 or target == 50
            yield case(
                f"`{name}`, {size(n_rows)} rows", partial(every_pair, name, n_rows), target, is_slow
            )
    for name in ("StratifiedKFold", "StratifiedShuffleSplit"):
        yield case(
            f"`{name}`, 1M rows, text labels", partial(every_pair, name, 10**6, 5, True), 8, False
        )
        yield case(
            f"`{name}`, 1M rows, 10,000 classes", partial(every_pair, name, 10**6, 10_000), 8, True
        )
    yield Case(
        "Splitters", "`make_folds`, labels for 10M rows", labels_alone, ("one permutation",), 40
    )


CASES = list(_cases())
