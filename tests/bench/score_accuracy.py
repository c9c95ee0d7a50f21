"""Coverage and risk of the default forest of every score, on designs with a known truth.

    python tests/bench/score_accuracy.py [--scores poisson gamma] [--repeats 3] [--by-design]
    python tests/bench/score_accuracy.py --tables
    python tests/bench/score_accuracy.py --times 2000 100000

Every module score_designs*.py in this directory supplies a list DESIGNS. Coverage is that of the
true value by 95% intervals. Risk is relative to that of the random forest, stages=1.
"""

from __future__ import annotations

import argparse
import importlib
import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import rtree_stats as rt
from score_designs import Design
from score_tables import compare_fit_times, compare_log_losses


def load_designs() -> list[Design]:
    """Return the designs of all the modules."""
    paths = sorted(Path(__file__).parent.glob("score_designs*.py"))
    return [design for path in paths for design in importlib.import_module(path.stem).DESIGNS]


def measure_design(design: Design, repeat: int) -> dict[str, object]:
    """Fit the default and the random forest to one simulated data set."""
    rng = np.random.default_rng([zlib.crc32(f"{design.score} {design.name}".encode()), repeat])
    study = design.generate(rng)
    result = {"score": design.score, "design": design.name, "is_smooth": design.is_smooth}
    for name, settings in (("default", {}), ("forest", {"stages": 1, "trees": 200})):
        start = time.process_time()
        model = rt.Forest(threads=1, **study.options, **settings)
        model.fit(study.x, study.y, **study.roles)
        result[f"{name}_seconds"] = time.process_time() - start
        estimates = model.predict(study.query).reshape(study.truth.shape)
        result[f"{name}_risk"] = study.compute_risk(estimates)
        lower, upper = np.reshape(model.confidence_interval(study.query), (2, *study.truth.shape))
        result[f"{name}_coverage"] = np.mean((lower <= study.truth) & (study.truth <= upper))
    return result


def summarize_scores(by_design: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each score."""
    smooth_ratios = by_design.risk_ratio.where(by_design.is_smooth > 0)
    return (
        by_design.assign(smooth_ratio=smooth_ratios)
        .groupby("score", sort=False)
        .agg(
            coverage=("default_coverage", "mean"),
            min_coverage=("default_coverage", "min"),
            forest_coverage=("forest_coverage", "mean"),
            smooth_risk_ratio=("smooth_ratio", "mean"),
            max_risk_ratio=("risk_ratio", "max"),
            seconds=("default_seconds", "mean"),
        )
    )


def print_coverage_and_risk(arguments: argparse.Namespace) -> None:
    """Run the selected designs, and print their results."""
    results = pd.DataFrame(
        measure_design(design, repeat)
        for design in load_designs()
        if design.is_tuning == arguments.tuning
        and (not arguments.scores or design.score in arguments.scores)
        for repeat in range(arguments.repeats)
    )
    by_design = results.groupby(["score", "design"], sort=False).mean()
    by_design["risk_ratio"] = by_design.default_risk / by_design.forest_risk
    if arguments.by_design:
        columns = ["default_coverage", "forest_coverage", "risk_ratio", "default_seconds"]
        print(by_design[columns].round(3).to_string(), end="\n\n")
    print(summarize_scores(by_design).round(3).to_string())


def main() -> None:
    """Run the comparison that the arguments select."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", nargs="*", help="by default, all")
    parser.add_argument("--repeats", type=int, default=3, help="data sets for each design")
    parser.add_argument("--by-design", action="store_true", help="also print each design")
    parser.add_argument("--tuning", action="store_true", help="the designs that chose the methods")
    parser.add_argument("--tables", action="store_true", help="log loss beside CatBoost's")
    parser.add_argument(
        "--times", nargs="+", type=int, help="row counts, for speed beside CatBoost"
    )
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps CatBoost's results")
    arguments = parser.parse_args()
    if arguments.tables:
        print(compare_log_losses(arguments.tuning, arguments.cache).round(3))
    elif arguments.times:
        print(compare_fit_times(arguments.scores, arguments.times, arguments.cache).round(1))
    else:
        print_coverage_and_risk(arguments)


if __name__ == "__main__":
    main()
