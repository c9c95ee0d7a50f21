"""How often the intervals of policy values and budget curves cover the truth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from harness import (
    Array,
    Data,
    Handle,
    Matrix,
    Model,
    Options,
    call,
    copy_table_columns,
    fit,
    print_table,
)

ROWS = 1000
FEATURE_COUNT = 3
POPULATION_ROWS = 40_000
BUDGETS = np.array([0.1, 0.3])


class Design(NamedTuple):
    """Arm k + 1 has the effect slope * (2 x_k - 1). `cluster_size` rows share half of their noise
    variance and their arm's random draw, and then have random weights."""

    slope: float
    arm_count: int = 2
    cluster_size: int = 1
    trees: int = 0  # 0 supplies the true nuisance functions and effects


DESIGNS = {
    "no effect": Design(0),
    "weak effect": Design(0.3),
    "strong effect": Design(1.5),
    "three arms": Design(1, arm_count=3),
    "clusters of 10, weights": Design(1, cluster_size=10),
    "fitted forest": Design(1, trees=100),
}


def compute_means(design: Design, x: Array) -> Array:
    """Returns the mean outcome of each row under each arm."""
    effects = design.slope * (2 * x[:, : design.arm_count - 1] - 1)
    means: Array = x[:, 2:] + np.column_stack([np.zeros(len(x)), effects])
    return means


def simulate(
    design: Design, row_count: int, random: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    x, cluster = random.random((row_count, FEATURE_COUNT)), np.arange(row_count)
    cluster //= design.cluster_size
    means, treated_count = compute_means(design, x), design.arm_count - 1
    propensities = np.tile((0.6 + 0.8 * x[:, 2:]) / design.arm_count, treated_count)
    draws = random.random(row_count)[cluster]
    arm = ((draws[:, None] > propensities.cumsum(axis=1)).sum(axis=1) + 1) % design.arm_count
    noise = (random.normal(size=row_count) + random.normal(size=row_count)[cluster]) / 2**0.5
    roles = {"outcome": means[np.arange(row_count), arm] + noise, "treatment": arm * 1.0}
    if design.cluster_size > 1:
        roles.update(cluster=cluster * 1.0, weight=0.5 + random.random(row_count))
    if not design.trees:
        effects = means[:, 1:] - means[:, :1]
        roles.update(effect_fit=effects, treatment_fit=propensities)
        roles.update(outcome_fit=means[:, 0] + (propensities * effects).sum(axis=1))
    return x, roles


def predict_actions(tree: Model, x: Array) -> Array:
    actions = np.empty(len(x), np.int32)
    tree.call("predict_actions", Matrix(x), Options(threads=1), actions, actions.size)
    return actions.astype(np.float64)


def compute_true_values(means: Array, actions: Array) -> Array:
    value = np.take_along_axis(means, actions.astype(int)[:, None], axis=1).mean()
    return np.array([value, *(value - means.mean(axis=0))])


def get_rule_inputs(design: Design, x: Array) -> tuple[Array, Array, Array]:
    """Returns a fixed policy's actions, the effects of two fixed rules, and their costs."""
    treated_count = design.arm_count - 1
    effects = np.hstack([x[:, :treated_count] - 0.2, np.ones((len(x), treated_count))])
    return np.floor(design.arm_count * x[:, 0]), effects, 0.5 + x[:, 1 : design.arm_count]


def compute_true_curves(design: Design, x: Array) -> Array:
    _, effects, costs = get_rule_inputs(design, x)
    means, curves = compute_means(design, x), np.empty((2, len(BUDGETS)))
    probabilities = np.empty_like(means)
    for rule, index in np.ndindex(curves.shape):
        rule_effects = Matrix(np.hsplit(effects, 2)[rule])
        arguments = (Data(x), rule_effects, Matrix(costs), float(BUDGETS[index]), None)
        call("forest_compute_allocation", None, *arguments, probabilities, probabilities.size)
        curves[rule, index] = ((probabilities * means).sum(axis=1) - means[:, 0]).mean()
    return np.concatenate([*curves, curves[0] - curves[1]])


def is_covered(table: Handle, truth: Array) -> Array:
    columns = copy_table_columns(table)
    covered = (columns["lower"] - 1e-9 <= truth) & (truth <= columns["upper"] + 1e-9)
    return covered.astype(np.float64)


def run_replication(
    design: Design, seed: int, population: Array, true_values: Array, true_curves: Array
) -> list[Array]:
    x, roles = simulate(design, ROWS, np.random.default_rng([1, seed]))
    data, score = Data(x, None, **roles), "causal" if design.arm_count == 2 else "multi_arm"
    options = Options(score=score, seed=seed, threads=1)
    forest = (
        fit("forest", data, score=score, trees=design.trees, threads=1) if design.trees else None
    )
    actions, effects, costs = get_rule_inputs(design, x)
    fixed, learned, curve, tree = Handle("table"), Handle("table"), Handle("table"), Model("tree")
    call("forest_estimate_policy_value", forest, data, Matrix(actions), None, options, fixed.out)
    call("forest_learn_policy", forest, data, None, options, learned.out, tree.out)
    rules = (Matrix(effects), Matrix(costs), BUDGETS, len(BUDGETS))
    call("forest_allocate_budget", forest, data, *rules, options, curve.out)
    means = compute_means(design, population)
    tree_values = compute_true_values(means, predict_actions(tree, population))
    in_sample, fitted_actions = Handle("table"), Matrix(predict_actions(tree, x))
    call("forest_estimate_policy_value", forest, data, fitted_actions, None, options, in_sample.out)
    return [
        is_covered(fixed, true_values),
        is_covered(learned, tree_values),
        is_covered(curve, true_curves),
        np.array([copy_table_columns(table)["estimate"][1] for table in (learned, in_sample)])
        - tree_values[1],
    ]


def compute_coverage_rows(replications: int) -> Iterator[list[object]]:
    # A Latin hypercube, so that the truth has little Monte Carlo error.
    grid = np.tile((np.arange(POPULATION_ROWS)[:, None] + 0.5) / POPULATION_ROWS, FEATURE_COUNT)
    population = np.random.default_rng(0).permuted(grid, axis=0)
    for name, design in DESIGNS.items():
        true_values = compute_true_values(
            compute_means(design, population), get_rule_inputs(design, population)[0]
        )
        true_curves = compute_true_curves(design, population)
        count = replications // 4 if design.trees else replications
        results = [
            run_replication(design, seed, population, true_values, true_curves)
            for seed in range(count)
        ]
        *rates, biases = (np.mean(part, axis=0) for part in zip(*results, strict=True))
        ranges = [f"{rate.min():.1%} to {rate.max():.1%}" for rate in rates]
        yield [name, count, *ranges, *(f"{bias:.3f}" for bias in biases)]


def print_coverage(replications: int) -> None:
    print_table(
        f"Coverage of 95% intervals, lowest to highest over a table's rows: {ROWS} rows",
        [
            *("Design", "Replications", "Fixed policy", "Learned policy", "Budget curves"),
            *("Bias, cross-fitted", "Bias, in sample"),
        ],
        compute_coverage_rows(replications),
    )
