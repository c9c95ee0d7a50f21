"""Survival forests, effect summaries and explanations against their peers, on one thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from effects_designs import (
    COLUMNS,
    HORIZON,
    SURVIVAL_DESIGNS,
    TIMES,
    compute_restricted_mean_effect,
    compute_survival_curve,
    simulate_cohort,
    simulate_confounded,
)
from effects_explaining import benchmark_explanations
from harness import (
    Data,
    Handle,
    Matrix,
    Model,
    Options,
    compute_mse,
    fit,
    format_ratio,
    print_table,
    run_r,
    time_call,
)

TEST = np.random.default_rng(0).random((1000, COLUMNS))

# grf's fastest settings: the approximate log-rank criterion, a coarse grid of times for the
# nuisance forests, and no out-of-bag predictions.
SURVIVAL = """
forest <- timed("fit", grf::survival_forest(x, time, event, num.trees = 1000, fast.logrank = TRUE,
  compute.oob.predictions = FALSE, num.threads = 1, seed = 1))
keep("curves", timed("predict", predict(forest, test, times, num.threads = 1))$predictions)
"""
CAUSAL_SURVIVAL = """
forest <- timed("fit", grf::causal_survival_forest(x, time, treatment, event, horizon = horizon,
  failure.times = seq(0, horizon, length.out = 50), fast.logrank = TRUE,
  compute.oob.predictions = FALSE, num.threads = 1, seed = 1))
keep("effects", predict(forest, test, num.threads = 1)$predictions)
"""
SUMMARIES = """
library(grf)
forest <- causal_forest(x, outcome, treatment, clusters = if (exists("cluster")) cluster,
  num.trees = 200, num.threads = 1, seed = 1)
often <- function(name, times, work) { work(); timed(name, for (i in seq_len(times)) work()) }
often("all", 20, function() average_treatment_effect(forest))
often("treated", 20, function() average_treatment_effect(forest, "treated"))
often("overlap", 5, function() average_treatment_effect(forest, "overlap"))
often("scores", 20, function() get_scores(forest))
often("projection", 1, function() best_linear_projection(forest, x))
often("calibration", 1, function() test_calibration(forest))
timed("rank", rank_average_treatment_effect(forest, x[, 2]))
often("frequencies", 1, function() variable_importance(forest))
"""
R_REPEATS = {"all": 20, "treated": 20, "overlap": 5, "scores": 20}


def benchmark_survival(rows: int) -> Iterator[list[object]]:
    for design in SURVIVAL_DESIGNS:
        group = simulate_cohort(design, rows, 1, treat=False)
        peer = run_r(
            SURVIVAL, x=group.x, time=group.time, event=group.event, test=TEST, times=TIMES
        )
        data = Data(group.x, outcome=group.time, event=group.event)
        fitting, forest = time_call(
            partial(fit, "forest", data, score="survival", stages=1, trees=1000, threads=1)
        )
        predicting, curves = time_call(partial(forest.predict, TEST, times=TIMES, threads=1))
        truth = compute_survival_curve(design, TEST, 0, TIMES)
        yield [
            design,
            format_ratio(peer.seconds["fit"], fitting),
            format_ratio(peer.seconds["predict"], predicting),
            compute_mse(curves, truth) / compute_mse(peer.values["curves"], truth),
        ]


def benchmark_causal_survival(rows: int) -> Iterator[list[object]]:
    for design in SURVIVAL_DESIGNS:
        group = simulate_cohort(design, rows, 1, treat=True)
        peer = run_r(CAUSAL_SURVIVAL, **vars(group), test=TEST, horizon=HORIZON)
        data = Data(group.x, outcome=group.time, event=group.event, treatment=group.treatment)
        truth = compute_restricted_mean_effect(design, TEST)
        row: list[object] = [design]
        for stages in (1, 0):
            options = {"horizon": HORIZON, "stages": stages, "threads": 1}
            seconds, forest = time_call(
                partial(fit, "forest", data, score="causal_survival", **options)
            )
            error = compute_mse(forest.predict(TEST), truth) / compute_mse(
                peer.values["effects"], truth
            )
            row += [format_ratio(peer.seconds["fit"], seconds), error]
        yield row


def create_summary_calls(forest: Model, data: Data) -> dict[str, Callable[[], None]]:
    options, numbers = Options(threads=1), np.empty(data.x.rows)

    def average(population: str) -> Callable[[], None]:
        chosen = Options(population=population, threads=1)
        return partial(forest.call, "average_effect", data, chosen, numbers, numbers[1:], 1)

    def table(verb: str, *arguments: object, tables: int = 1) -> None:
        results = [Handle("table") for _ in range(tables)]
        forest.call(verb, *arguments, options, *(result.out for result in results))

    return {
        "all": average("all"),
        "treated": average("treated"),
        "overlap": average("overlap"),
        "scores": partial(forest.call, "effect_scores", data, options, numbers, numbers.size),
        "projection": partial(table, "linear_projection", data, None),
        "calibration": partial(table, "calibration", data),
        "rank": partial(table, "rank_effect", data, Matrix(data.x.array[:, 1]), tables=2),
        "frequencies": partial(table, "split_frequencies"),
    }


def time_summaries(rows: int, cluster_size: int) -> dict[str, str]:
    roles = simulate_confounded(rows, 1, slope=3, cluster_size=cluster_size)
    peer = run_r(SUMMARIES, **roles)
    data = Data(roles.pop("x"), None, **roles)
    forest = fit("forest", data, score="causal", trees=200)
    return {
        name: format_ratio(
            peer.seconds[name] / R_REPEATS.get(name, 1), time_call(work, repeats=10)[0]
        )
        for name, work in create_summary_calls(forest, data).items()
    }


def main() -> None:
    print_table(
        "Survival forests against grf's fastest setting: 4,000 rows, 1,000 trees",
        ["Design", "Fit", "Predict", "MSE / grf's"],
        benchmark_survival(4000),
    )
    print_table(
        "Causal survival forests against grf's fastest setting: 3,000 rows, 2,000 trees",
        ["Design", "Fit, stages = 1", "MSE / grf's", "Fit, default", "MSE / grf's"],
        benchmark_causal_survival(3000),
    )
    plain, clustered = time_summaries(10_000, 1), time_summaries(10_000, 10)
    print_table(
        "Summaries of a causal forest against grf's: 10,000 rows",
        ["Summary", "Independent rows", "Clusters of 10"],
        ([name, plain[name], clustered[name]] for name in plain),
    )
    print_table(
        "Explaining a forest: 4,000 rows, 100 trees",
        ["Work", "Peer", "Speed"],
        benchmark_explanations(),
    )


if __name__ == "__main__":
    main()
