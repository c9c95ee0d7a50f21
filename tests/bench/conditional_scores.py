"""Conditional effects of several arms beside a causal forest on two of them, and censored effects
beside grf."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np
from conditional_designs import FAMILIES, FEATURE_COUNT, simulate_study
from effects_designs import (
    COLUMNS,
    HORIZON,
    SURVIVAL_DESIGNS,
    compute_restricted_mean_effect,
    simulate_cohort,
)
from harness import Array, Data, compute_mse, fit, print_table, run_r

SURVIVAL_ROW_COUNT = 1500
GRF_SCRIPT = """
forest <- grf::causal_survival_forest(x, time, treatment, event, horizon = horizon,
  failure.times = seq(0, horizon, length.out = 50), num.threads = 1, seed = 1)
keep("effects", predict(forest, test, num.threads = 1)$predictions)
"""


def compare_arms(family: str, seed: int, *, held_out: bool) -> tuple[float, float]:
    """Adds a third arm of half as many rows, whose effect is 1 + x6. Returns the RMSE of the first
    contrast in a forest of all three arms, and in a causal forest of the original two."""
    study = simulate_study(family, seed, held_out=held_out)
    random = np.random.default_rng([seed, 3])
    x = random.normal(size=(len(study.x) // 2, FEATURE_COUNT))
    population = FAMILIES[family][1](x, random, held_out)
    three_arms = Data(
        np.vstack([study.x, x]),
        outcome=np.append(study.outcome, population.baseline + 1 + x[:, 6] + population.noise),
        treatment=np.append(study.treatment, np.full(len(x), 2)),
    )
    two_arms = Data(study.x, outcome=study.outcome, treatment=study.treatment)

    def compute_rmse(data: Data, score: str) -> float:
        effects = fit("forest", data, score=score, threads=1).predict(study.test_x)
        return float(compute_mse(effects.reshape(len(effects), -1)[:, 0], study.test_effect) ** 0.5)

    return compute_rmse(three_arms, "multi_arm"), compute_rmse(two_arms, "causal")


def tabulate_arms(seed_count: int, *, held_out: bool) -> Iterator[list[object]]:
    ratios = []
    for family in FAMILIES:
        results = [compare_arms(family, seed, held_out=held_out) for seed in range(seed_count)]
        three_arms, two_arms = np.mean(results, axis=0)
        ratios.append(three_arms / two_arms)
        yield [family, three_arms, two_arms, ratios[-1]]
    yield ["geometric mean", None, None, np.exp(np.log(ratios).mean())]


def compare_survival(design: str, seed: int, test: Array) -> tuple[float, float]:
    cohort = simulate_cohort(design, SURVIVAL_ROW_COUNT, seed, treat=True)
    data = Data(cohort.x, outcome=cohort.time, event=cohort.event, treatment=cohort.treatment)
    forest = fit("forest", data, score="causal_survival", horizon=HORIZON, threads=1)
    peer = run_r(GRF_SCRIPT, **vars(cohort), test=test, horizon=HORIZON)
    truth = compute_restricted_mean_effect(design, test)
    return compute_mse(forest.predict(test), truth), compute_mse(peer.values["effects"], truth)


def tabulate_survival(seed_count: int) -> Iterator[list[object]]:
    test = np.random.default_rng(0).random((1000, COLUMNS))
    for design in SURVIVAL_DESIGNS:
        results = [compare_survival(design, 1 + seed, test) for seed in range(seed_count)]
        mse, peer_mse = np.mean(results, axis=0)
        yield [design, mse, peer_mse, mse / peer_mse]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", nargs="+", choices=["multi_arm", "causal_survival"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    if not arguments.scores or "multi_arm" in arguments.scores:
        rows = tabulate_arms(arguments.seeds, held_out=not arguments.development)
        print_table("RMSE of one contrast", ["Family", "Three arms", "Two arms", "Ratio"], rows)
    if not arguments.scores or "causal_survival" in arguments.scores:
        header = ["Design", "rtree", "grf", "Ratio"]
        print_table("MSE of a censored effect", header, tabulate_survival(arguments.seeds))


if __name__ == "__main__":
    main()
