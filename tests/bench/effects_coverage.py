"""How often the 95% intervals of the effect summaries cover, and their 5% tests accept, on the
designs of effects_studies.py with the default forest."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from effects_studies import EFFECT, STUDIES, Study
from harness import (
    Array,
    Data,
    Handle,
    Matrix,
    Model,
    Options,
    copy_table_columns,
    fit,
    print_table,
)

CHECKS = ("Average", "TMLE", "Overlap", "Groups", "Groups equal", "Slope", "AUTOC", "Calibration")
Columns = dict[str, Array]


def fit_study(study: Study, seed: int) -> tuple[Model, Data]:
    dose = study.treatment > 0 if study.arm_count > 2 else study.treatment
    levels = {feature: int(study.x[:, feature].max()) + 1 for feature in study.categorical}
    outcome = study.untreated_outcome + EFFECT * dose
    data = Data(study.x, levels, outcome=outcome, treatment=study.treatment, **study.roles)
    score = "instrumental" if "instrument" in study.roles else "causal"
    score = "multi_arm" if study.arm_count > 2 else score
    return fit("forest", data, score=score, seed=seed, threads=1, **study.options), data


def call_summary(forest: Model, name: str, *arguments: object, count: int = 1) -> list[Columns]:
    """Returns `count` tables, or none if the library refuses the summary."""
    tables = [Handle("table") for _ in range(count)]
    try:
        forest.call(name, *arguments, *(table.out for table in tables))
    except RuntimeError:
        return []
    return [copy_table_columns(table) for table in tables]


def compute_coverage(tables: Sequence[Columns], truth: float, rows: slice = slice(None)) -> float:
    if not tables or np.isnan(tables[0]["lower"][rows]).all():
        return np.nan
    lower, upper = tables[0]["lower"][rows], tables[0]["upper"][rows]
    return float(np.mean(((lower <= truth) & (truth <= upper))[~np.isnan(lower)]))


def compute_acceptance(tables: Sequence[Columns], row: int) -> float:
    p_value = tables[-1]["p_value"][row] if tables else np.nan
    return np.nan if np.isnan(p_value) else float(p_value >= 0.05)


def evaluate_study(study: Study, seed: int) -> list[float]:
    """Returns the average's error and standard error, then each of CHECKS; NaN if it is refused."""
    try:
        forest, data = fit_study(study, seed)
    except RuntimeError as error:
        if "min_first_stage" not in str(error):
            raise
        return [np.nan] * (2 + len(CHECKS))
    feature = np.ascontiguousarray(study.x[:, 0])
    terciles = Matrix(np.digitize(feature, np.quantile(feature, [1 / 3, 2 / 3])))
    averages = [
        call_summary(forest, "group_effects", data, None, options, count=2)
        for options in (None, Options(average_estimator="tmle"), Options(population="overlap"))
    ]
    groups = call_summary(forest, "group_effects", data, terciles, None, count=2)
    projection = call_summary(forest, "linear_projection", data, None, Options(columns=[0]))
    ranks = call_summary(forest, "rank_effect", data, Matrix(feature), None, count=2)
    return [
        averages[0][0]["estimate"][0] - EFFECT if averages[0] else np.nan,
        averages[0][0]["std_error"][0] if averages[0] else np.nan,
        *(compute_coverage(tables, EFFECT) for tables in (*averages, groups)),
        compute_acceptance(groups, 0),
        compute_coverage(projection, 0, slice(1, 2)),
        compute_coverage(ranks, 0, slice(0, 1)),
        compute_acceptance(call_summary(forest, "calibration", data, None), 1),
    ]


def format_rate(values: Array) -> str:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return ""
    return f"{100 * values.mean():.1f} ({100 * values.std() / np.sqrt(len(values)):.1f})"


def compute_coverage_rows(names: Sequence[str], seeds: range) -> Iterator[list[object]]:
    for name in names:
        results = np.array(
            [evaluate_study(STUDIES[name](np.random.default_rng(seed)), seed) for seed in seeds]
        )
        errors, std_errors = results[~np.isnan(results[:, 0]), :2].T
        moments = [f"{value:.3f}" for value in (errors.mean(), errors.std(), std_errors.mean())]
        yield [name, len(seeds) - len(errors), *moments, *map(format_rate, results[:, 2:].T)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=100_000)
    parser.add_argument("designs", nargs="*", help="parts of the names of the designs to run")
    arguments = parser.parse_args()
    names = [name for name in STUDIES if any(part in name for part in arguments.designs or [""])]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.replications)
    print_table(
        f"Coverage in percent, with its Monte Carlo error: {len(seeds)} replications",
        ["Design", "Refused", "Bias", "Deviation", "Mean std_error", *CHECKS],
        compute_coverage_rows(names, seeds),
    )


if __name__ == "__main__":
    main()
