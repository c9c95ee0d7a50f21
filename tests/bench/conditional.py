"""Conditional effects beside BCF, per-arm CatBoost, grf and another release of rtree.

    python3 conditional.py [--methods rtree bcf catboost grf] [--seeds N] [--development]

The method rtree is the installed package, rtree_stats. With RTREE_BENCH_CACHE, the results of all
the other methods are kept between runs. To compare with another release, first run
`--methods baseline` with that release installed. Times are CPU times on one thread.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from conditional_designs import FAMILIES, Study, simulate_study
from harness import Array, print_table, run_r

# The fit time, the estimates, and the half-widths of the 95% intervals.
Fit = tuple[float, Array, Array | float]
Metrics = dict[str, float]


def fit_rtree(study: Study) -> Fit:
    from rtree_stats import CausalForest

    start = time.process_time()
    forest = CausalForest(threads=1).fit(study.x, study.outcome, treatment=study.treatment)
    seconds = time.process_time() - start
    lower, upper = forest.confidence_interval(study.test_x)
    return seconds, forest.predict(study.test_x), (upper - lower) / 2


def fit_bcf(study: Study) -> Fit:
    """stochtree's defaults, which include a BART propensity model, with 500 MCMC iterations."""
    from stochtree import BCFModel

    model = BCFModel()
    start = time.process_time()
    model.sample(
        X_train=study.x,
        Z_train=study.treatment,
        y_train=study.outcome,
        num_mcmc=500,
        general_params={"random_seed": 1, "num_threads": 1},
    )
    seconds = time.process_time() - start
    draws = model.predict(study.test_x, np.ones(len(study.test_x)), terms="cate")
    return seconds, draws.mean(axis=1), 1.96 * draws.std(axis=1)


def fit_catboost(study: Study) -> Fit:
    """The difference of one model for each arm, with CatBoost's defaults."""
    from catboost import CatBoostRegressor

    start = time.process_time()
    control, treated = (
        CatBoostRegressor(thread_count=1, verbose=False, allow_writing_files=False).fit(
            study.x[study.treatment == arm], study.outcome[study.treatment == arm]
        )
        for arm in (0, 1)
    )
    seconds = time.process_time() - start
    return seconds, treated.predict(study.test_x) - control.predict(study.test_x), np.nan


def fit_grf(study: Study) -> Fit:
    script = """
        loadNamespace("grf")
        start <- sum(proc.time()[1:2])
        fit <- grf::causal_forest(x, y, w, num.threads = 1, seed = 1)
        keep("seconds", sum(proc.time()[1:2]) - start)
        keep("fit", predict(fit, test, estimate.variance = TRUE, num.threads = 1))"""
    values = run_r(script, x=study.x, y=study.outcome, w=study.treatment, test=study.test_x).values
    return values["seconds"].item(), values["fit"][:, 0], 1.96 * np.sqrt(values["fit"][:, 1])


METHODS: dict[str, Callable[[Study], Fit]] = {
    "rtree": fit_rtree,
    "baseline": fit_rtree,
    "bcf": fit_bcf,
    "catboost": fit_catboost,
    "grf": fit_grf,
}


def measure_method(method: str, family: str, seed: int, *, held_out: bool) -> Metrics:
    directory = os.environ.get("RTREE_BENCH_CACHE") if method != "rtree" else None
    path = Path(directory or "", f"conditional-{method}-{family}-{seed}-{held_out}.json")
    if directory and path.exists():
        return dict(json.loads(path.read_text()))
    study = simulate_study(family, seed, held_out=held_out)
    seconds, estimates, half_widths = METHODS[method](study)
    errors = np.abs(estimates - study.test_effect)
    metrics = {
        "RMSE": float(np.sqrt(np.mean(errors**2))),
        "Coverage": float(np.mean(np.where(np.isnan(half_widths), np.nan, errors <= half_widths))),
        "Interval width": float(2 * np.mean(half_widths)),
        "Fit seconds": seconds,
    }
    if directory:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(metrics))
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_methods = ["rtree", "bcf", "catboost", "grf"]
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=default_methods)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    results = [
        [
            [
                measure_method(method, family, seed, held_out=not arguments.development)
                for method in arguments.methods
            ]
            for family in arguments.families
        ]
        for seed in range(arguments.seeds)
    ]
    for name in results[0][0][0]:
        means = np.mean([[[cell[name] for cell in row] for row in table] for table in results], 0)
        rows = [[family, *row] for family, row in zip(arguments.families, means, strict=True)]
        if name == "Coverage":
            rows.append(["mean", *means.mean(axis=0)])
        else:
            rows.append(["geometric mean", *np.exp(np.log(means).mean(axis=0))])
        print_table(name, ["Family", *arguments.methods], rows)


if __name__ == "__main__":
    main()
