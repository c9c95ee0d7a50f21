"""Explanations against the peers that have them, on forests of the same size."""

from __future__ import annotations

from collections.abc import Iterator

import lightgbm
import numpy as np
from harness import Data, Handle, Matrix, Options, fit, format_ratio, run_r, time_call
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import partial_dependence

ROWS, COLUMNS, TREES, LEAVES, EXPLAINED = 4000, 10, 100, 128, 200

# ranger finds importance during its fit, so its cost is the difference between two fits.
RANGER = """
colnames(x) <- seq_len(ncol(x))
for (kind in c("none", "permutation")) timed(kind, ranger::ranger(x = x, y = y, num.trees = trees,
  mtry = ncol(x), replace = FALSE, sample.fraction = 0.5, importance = kind, num.threads = 1))
"""


def benchmark_explanations() -> Iterator[list[object]]:
    random = np.random.default_rng(1)
    x = random.random((ROWS, COLUMNS))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 10 * x[:, 2] + random.normal(size=ROWS)
    data, options = Data(x, outcome=y), Options(threads=1)
    forest = fit("forest", data, stages=1, honesty=0, trees=TREES, max_leaves=LEAVES)

    settings = {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1, "verbose": -1}
    settings |= {"num_leaves": LEAVES, "min_data_in_leaf": 1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), TREES)
    peer, _ = time_call(lambda: booster.predict(x[:EXPLAINED], pred_contrib=True, num_threads=1))
    values, points = np.empty((EXPLAINED, COLUMNS + 1)), Matrix(x[:EXPLAINED])
    own, _ = time_call(lambda: forest.call("shap", data, points, options, values, values.size))
    yield [f"TreeSHAP at {EXPLAINED} rows", "LightGBM", format_ratio(peer, own)]

    trees = RandomForestRegressor(TREES, max_leaf_nodes=LEAVES, max_samples=0.5).fit(x, y)
    peer, _ = time_call(
        lambda: partial_dependence(trees, x, [0], grid_resolution=20, method="brute")
    )
    first = Options(columns=[0], threads=1)

    def table(verb: str, *arguments: object) -> None:
        result = Handle("table")
        forest.call(verb, *arguments, result.out)

    own, _ = time_call(lambda: table("partial_dependence", data, None, first))
    yield ["Partial dependence at 20 points", "scikit-learn, exact", format_ratio(peer, own)]

    seconds = run_r(RANGER, x=x, y=y, trees=TREES).seconds
    forest = fit("forest", data, stages=1, honesty=0, trees=TREES)
    own, _ = time_call(lambda: table("permutation_importance", data, options))
    peer = seconds["permutation"] - seconds["none"]
    yield ["Permutation importance", "ranger", format_ratio(peer, own)]
