"""Each random forest (stages=1) beside grf's: error, time and memory, on one thread.

    scores.py [--replications N] [--rows N] [--trees N] [--only TEXT]
    scores.py --census census1980.csv.xz

The quantile, causal and instrumental designs follow Athey, Tibshirani and Wager (2019). The census
file is the 1980 sample of Angrist and Evans (1998): seven covariates, then the columns not_working,
third_child and same_sex.
"""

from __future__ import annotations

import argparse
import ctypes
import lzma
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
from harness import (
    Array,
    Data,
    Model,
    Option,
    compute_mse,
    fit,
    format_ratio,
    print_table,
    run_r,
    time_call,
)

Draw = tuple[dict[str, Array], Array]
Random = np.random.Generator
QUERIES = 2000
LEVELS = np.array([NormalDist().inv_cdf(level) for level in (0.1, 0.5, 0.9)])


def draw_mean_shift(x: Array, random: Random) -> Draw:
    mean = 0.8 * (x[:, 0] > 0.5)
    return {"outcome": random.normal(mean)}, mean[:, None] + LEVELS


def draw_scale_shift(x: Array, random: Random) -> Draw:
    scale = 1.0 + (x[:, 0] > 0.5)
    return {"outcome": random.normal(0, scale)}, scale[:, None] * LEVELS


def compute_smooth_step(x: Array) -> Array:
    return np.asarray(1 + 1 / (1 + np.exp(-20 * (x - 1 / 3))))


def draw_two_means(x: Array, random: Random) -> Draw:
    means = np.column_stack([compute_smooth_step(x[:, 0]) * x[:, 1], np.sin(3 * x[:, 0]) + x[:, 2]])
    return {"outcome": random.normal(means)}, means


def draw_linear_mean(x: Array, random: Random) -> Draw:
    mean = np.log1p(np.exp(12 * x[:, 0] - 6))
    return {"outcome": random.normal(mean)}, mean


def draw_classes(x: Array, random: Random) -> Draw:
    odds = np.exp(np.column_stack([np.zeros(len(x)), 4 * x[:, 0] - 2, 2 * (x[:, 1] > 0.5) - 1]))
    shares = odds / odds.sum(axis=1, keepdims=True)
    drawn = (random.random((len(x), 1)) > shares.cumsum(axis=1)).sum(axis=1)
    return {"outcome": drawn}, shares


def create_causal_design(heterogeneous: bool, confounded: bool) -> Callable[[Array, Random], Draw]:
    def draw(x: Array, random: Random) -> Draw:
        effect = heterogeneous * compute_smooth_step(x[:, 0]) * compute_smooth_step(x[:, 1])
        propensity = (1 + 20 * x[:, 2] * (1 - x[:, 2]) ** 3) / 4 if confounded else 0.5
        w = (random.random(len(x)) < propensity).astype(np.float64)
        y = random.normal(confounded * (2 * x[:, 2] - 1) + (w - 0.5) * effect)
        return {"outcome": y, "treatment": w}, effect

    return draw


def draw_doses(x: Array, random: Random) -> Draw:
    slopes = np.column_stack([compute_smooth_step(x[:, 0]), x[:, 1]])
    w = random.normal(x[:, 2:4])
    return {"outcome": random.normal(x[:, 2] + (w * slopes).sum(axis=1)), "treatment": w}, slopes


def draw_arms(x: Array, random: Random) -> Draw:
    effects = np.column_stack([compute_smooth_step(x[:, 0]), -2 * x[:, 1]])
    arm = 1.0 * random.integers(3, size=len(x))
    y = random.normal(x[:, 2] + (arm == 1) * effects[:, 0] + (arm == 2) * effects[:, 1])
    return {"outcome": y, "treatment": arm}, effects


def draw_encouragement(x: Array, random: Random) -> Draw:
    positive = np.maximum(0, 4 * x - 2)
    effect, noise = positive[:, :2].sum(axis=1), random.normal(size=len(x))
    z = 1.0 * (random.random(len(x)) < 1 / 3)
    w = z * (random.random(len(x)) < 1 / (1 + np.exp(-noise)))
    y = 3 * positive[:, 4:6].sum(axis=1) + (w - 0.5) * effect + noise
    return {"outcome": y, "treatment": w, "instrument": z}, effect


@dataclass
class Design:
    name: str
    draw: Callable[[Array, Random], Draw]
    score: str
    peer: str  # grf's call, up to its common arguments
    options: dict[str, Option] = field(default_factory=dict)
    peer_prediction: str = ""


QUANTILE = "quantile_forest(x, outcome"
CAUSAL = "causal_forest(x, outcome, treatment"
DESIGNS = [
    Design("two means", draw_two_means, "mean", "multi_regression_forest(x, outcome"),
    Design("three classes", draw_classes, "probability", "probability_forest(x, factor(outcome)"),
    Design("quantiles, mean shift", draw_mean_shift, "quantile", QUANTILE),
    Design("quantiles, scale shift", draw_scale_shift, "quantile", QUANTILE),
    Design("causal, heterogeneous", create_causal_design(True, False), "causal", CAUSAL),
    Design("causal, confounded", create_causal_design(False, True), "causal", CAUSAL),
    Design("causal, both", create_causal_design(True, True), "causal", CAUSAL),
    Design(
        "three arms",
        draw_arms,
        "multi_arm",
        "multi_arm_causal_forest(x, outcome, factor(treatment)",
    ),
    Design("conditionally linear", draw_doses, "causal", "lm_forest(x, outcome, treatment"),
    Design(
        "instrumental",
        draw_encouragement,
        "instrumental",
        "instrumental_forest(x, outcome, treatment, instrument",
    ),
    Design(
        "local linear mean",
        draw_linear_mean,
        "mean",
        "regression_forest(x, outcome",
        {"linear_columns": [0, 1]},
        ", linear.correction.variables = 1:2, ll.lambda = 0.01",
    ),
]


class HeapUse(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [("sizes", ctypes.c_size_t * 10)]


def get_heap_bytes() -> int:
    report = ctypes.CDLL(None).mallinfo2
    report.restype = HeapUse
    sizes = report().sizes
    return int(sizes[4] + sizes[7])  # mapped, and in use on the heap


def measure_design(design: Design, rows: int, trees: int, seed: int) -> Array:
    """Error, seconds to fit, seconds to predict and bytes: a row for rtree and one for grf."""
    random = np.random.default_rng(seed)
    x, test = random.random((rows, 20)), random.random((QUERIES, 20))
    roles, truth = design.draw(x, random)[0], design.draw(test, random)[1]
    peer = run_r(
        f"""forest <- timed("fit", grf::{design.peer}, num.trees = {trees}, num.threads = 1,
                            compute.oob.predictions = FALSE, seed = 1), repeats = 1)
        keep("bytes", as.double(object.size(forest)))
        keep("estimates", timed("predict", repeats = 1,
            predict(forest, test, num.threads = 1{design.peer_prediction}))$predictions)""",
        x=x,
        test=test,
        **roles,
    )
    data = Data(x, None, **roles)

    def grow() -> Model:
        options = {"score": design.score, "trees": trees, "stages": 1, **design.options}
        return fit("forest", data, threads=1, **options)

    before = get_heap_bytes()
    fit_seconds, model = time_call(grow)
    size = get_heap_bytes() - before
    predict_seconds, estimates = time_call(lambda: model.predict(test, threads=1))
    theirs = [peer.seconds["fit"], peer.seconds["predict"], peer.values["bytes"].item()]
    return np.array(
        [
            [compute_mse(estimates, truth), fit_seconds, predict_seconds, size],
            [compute_mse(peer.values["estimates"], truth), *theirs],
        ]
    )


def compare_design(design: Design, rows: int, trees: int, replications: int) -> list[object]:
    own, peer = np.mean(
        [measure_design(design, rows, trees, seed) for seed in range(replications)], axis=0
    )
    speeds = [format_ratio(peer[k], own[k]) for k in (1, 2)]
    return [design.name, own[0], peer[0], own[0] / peer[0], *speeds, own[3] / peer[3]]


def compare_census(path: str) -> list[object]:
    with lzma.open(path, "rt") as text:
        table = np.genfromtxt(text, delimiter=",", names=True)
    x = np.column_stack([table[name] for name in (table.dtype.names or ())[:7]])
    y, w, z = table["not_working"], table["third_child"], table["same_sex"]
    data = Data(x, outcome=y, treatment=w, instrument=z)
    model = fit(
        "forest",
        data,
        score="instrumental",
        trees=1000,
        sample_fraction=0.05,
        min_leaf=400,
        stages=1,
    )
    effects = model.predict(data)
    two_stages = np.cov(y, z)[0, 1] / np.cov(w, z)[0, 1]
    return [two_stages, np.nanmean(effects), np.nanmedian(effects), int(np.isnan(effects).sum())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--trees", type=int, default=300)
    parser.add_argument("--only", default="")
    parser.add_argument("--census")
    given = parser.parse_args()
    if given.census:
        header = ["Two-stage least squares", "Mean effect", "Median effect", "Undefined rows"]
        print_table(
            "Instrumental forest on the 1980 census", header, [compare_census(given.census)]
        )
        return
    print_table(
        f"Scores against grf: {given.rows:,} x 20, {given.trees} trees, {QUERIES:,} queries",
        ["Design", "MSE", "grf's MSE", "MSE ratio", "Fit", "Predict", "Memory ratio"],
        (
            compare_design(design, given.rows, given.trees, given.replications)
            for design in DESIGNS
            if given.only in design.name
        ),
    )


if __name__ == "__main__":
    main()
