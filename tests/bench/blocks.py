"""Fits on blocks of rows, beside fits on one machine: risk and coverage against a known truth.

Usage: blocks.py [ROWS [REPLICATES [BLOCK_COUNT...]]]
Each block is a thread that calls rtree_forest_fit_block, so no cluster is needed.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from rtree_stats._data import Data
from rtree_stats._model import Model
from rtree_stats._native import Array, Matrix, ffi
from rtree_stats._options import make_options
from rtree_stats._schema import Schema
from rtree_stats.table import call_table
from scipy.special import expit, ndtri

FEATURE_COUNT = 10
QUERY_COUNT = 3000
QUANTILES = [0.1, 0.5, 0.9]


class Simulation(NamedTuple):
    score: str
    roles: dict[str, Array]
    truth: Array


def simulate_friedman(x: Array, random: np.random.Generator) -> Simulation:
    mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return Simulation("mean", {"outcome": random.normal(mean, 2)}, mean)


def simulate_additive(x: Array, random: np.random.Generator) -> Simulation:
    mean = np.sin(6 * x[:, 0]) + x[:, 1] + 0.1 * x[:, 2]
    return Simulation("mean", {"outcome": random.normal(mean, 2)}, mean)


def simulate_interactions(x: Array, random: np.random.Generator) -> Simulation:
    mean = 0.5 * (x[:, 0] > 0.5) * (x[:, 1] > 0.3) + x[:, 2] * x[:, 3]
    return Simulation("mean", {"outcome": random.normal(mean, 2)}, mean)


def simulate_classes(x: Array, random: np.random.Generator) -> Simulation:
    probability = expit(3 * x[:, 0] * x[:, 1] + np.cos(5 * x[:, 2]) - 1)
    truth = np.column_stack([1 - probability, probability])
    return Simulation("probability", {"outcome": random.binomial(1, probability)}, truth)


def simulate_quantiles(x: Array, random: np.random.Generator) -> Simulation:
    location, scale = np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2], 0.5 + x[:, 3]
    truth = location[:, None] + scale[:, None] * ndtri(QUANTILES)
    return Simulation("quantile", {"outcome": random.normal(location, scale)}, truth)


def simulate_effects(x: Array, random: np.random.Generator) -> Simulation:
    """The average effect is 0.75."""
    treatment = random.binomial(1, expit(2 * x[:, 0] - 2 * x[:, 3]))
    effect = x[:, 1] + (x[:, 2] > 0.5) * x[:, 4]
    outcome = random.normal(2 * x[:, 0] + x[:, 3] * x[:, 5] + treatment * effect)
    return Simulation("causal", {"outcome": outcome, "treatment": treatment}, effect)


DESIGNS = [
    simulate_friedman,
    simulate_additive,
    simulate_interactions,
    simulate_classes,
    simulate_quantiles,
    simulate_effects,
]


def fit_blocks(blocks: list[Data], settings: dict[str, Any]) -> list[Model]:
    barrier, terms = threading.Barrier(len(blocks)), [np.empty(0)] * len(blocks)

    def fit_block(index: int) -> Model:
        def sum_blocks(_: object, pointer: Any, count: int) -> int:
            values = terms[index] = np.frombuffer(ffi.buffer(pointer, 8 * count))
            barrier.wait()
            totals = np.sum(terms, axis=0)
            barrier.wait()
            values[:] = totals
            return 0

        callback = ffi.callback("rtree_sum_fn", sum_blocks, error=1)
        arguments = make_options(settings), index, len(blocks), callback, None
        try:
            return Model("forest", None, "forest_fit_block", blocks[index], *arguments)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(blocks)) as pool:
        return list(pool.map(fit_block, range(len(blocks))))


def evaluate_fit(
    simulate: Callable[[Array, np.random.Generator], Simulation],
    row_count: int,
    block_count: int,
    seed: int,
) -> list[float]:
    """Returns the risk, the coverage of 95% intervals, and the z statistic of the average effect.

    A block_count of 1 selects rtree_forest_fit."""
    random = np.random.default_rng(seed)
    x, queries = (random.random((count, FEATURE_COUNT)) for count in (row_count, QUERY_COUNT))
    score, roles, _ = simulate(x, random)
    truth = simulate(queries, random).truth.reshape(QUERY_COUNT, -1)
    blocks = [
        Data(Schema(FEATURE_COUNT), x[rows], {name: roles[name][rows] for name in roles})
        for rows in np.array_split(np.arange(row_count), block_count)
    ]
    settings = {"score": score, "threads": 1, "seed": seed}
    settings |= {"quantiles": QUANTILES} if score == "quantile" else {}
    models = (
        fit_blocks(blocks, settings)
        if block_count > 1
        else [Model("forest", None, "forest_fit", blocks[0], make_options(settings))]
    )
    lower, upper = models[0].predict_interval(queries, {"threads": 1})
    risk = np.mean((models[0].predict(queries, {"threads": 1}).values - truth) ** 2)
    statistic = np.nan
    if score == "causal":
        pairs = zip(models, blocks, strict=True)
        rows = [call_table("forest_estimate_block_effects", *pair, None).values for pair in pairs]
        pooled = call_table("estimates_pool", Matrix(np.vstack(rows)), None)
        statistic = (pooled[0, "estimate"] - 0.75) / pooled[0, "std_error"]
    return [float(risk), float(np.mean((lower <= truth) & (truth <= upper))), statistic]


def main(row_count: int = 400_000, replicate_count: int = 3, *block_counts: int) -> None:
    print("| Design | Blocks | Risk over one machine's | Coverage | Average effect: RMS of z |")
    print("|---|---|---|---|---|")
    for simulate in DESIGNS:
        risks = []
        for count in 1, *(block_counts or [2]):
            results = np.array(
                [evaluate_fit(simulate, row_count, count, seed) for seed in range(replicate_count)]
            )
            risks.append(results[:, 0].mean())
            statistic = np.sqrt(np.mean(results[:, 2] ** 2))
            name = simulate.__name__.removeprefix("simulate_")
            print(
                f"| {name} | {count} | {risks[-1] / risks[0]:.2f} | {results[:, 1].mean():.3f} | "
                f"{'-' if np.isnan(statistic) else f'{statistic:.2f}'} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
