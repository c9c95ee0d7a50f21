"""Simulated studies with a known conditional effect.

Every family has a development design, on which the method's constants were chosen, and a held-out
design, which is only reported.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from effects_designs import logistic
from harness import Array

TEST_ROW_COUNT = 1000
FEATURE_COUNT = 10


@dataclass
class Population:
    """The outcome is baseline + treatment * effect + noise."""

    baseline: Array
    effect: Array
    propensity: Array | float
    noise: Array


@dataclass
class Study:
    x: Array
    treatment: Array
    outcome: Array
    test_x: Array
    test_effect: Array


Random = np.random.Generator


def define_constant(x: Array, random: Random, held_out: bool) -> Population:
    noise = random.normal(size=len(x))
    if held_out:
        baseline = np.abs(x[:, 0]) + x[:, 1] * (x[:, 2] > 0) + 0.5 * x[:, 3]
        return Population(baseline, np.full(len(x), 0.5), logistic(x[:, 1] - 0.5 * x[:, 3]), noise)
    baseline = 2 * np.logaddexp(0, x[:, 0] + x[:, 1] + x[:, 2])
    return Population(baseline, np.ones(len(x)), logistic(-x[:, 1] - x[:, 2]), noise)


def define_smooth(x: Array, random: Random, held_out: bool) -> Population:
    noise = random.normal(size=len(x))
    if held_out:
        effect = 0.5 * x[:, 1] + np.tanh(x[:, 0] + x[:, 4])
        return Population(x[:, 0] + np.cos(2 * x[:, 2]), effect, logistic(0.7 * x[:, 2]), noise)
    effect = (1 + logistic(4 * x[:, 0] + 2)) * (1 + logistic(4 * x[:, 1] + 2))
    return Population(x[:, 2] + 0.5 * x[:, 3] ** 2, effect, logistic(0.5 * x[:, 2]), noise)


def define_subgroups(x: Array, random: Random, held_out: bool) -> Population:
    noise = random.normal(size=len(x))
    if held_out:
        effect = 1.5 * ((x[:, 0] > -0.3) & (x[:, 3] < 0.5)) - 1.0 * (x[:, 5] > 1)
        return Population(x[:, 0] - (x[:, 1] > 0) * x[:, 2], effect, 0.4, noise)
    effect = 2.0 * (x[:, 0] > 0.5) + 1.0 * ((x[:, 1] > 0) & (x[:, 2] > 0))
    return Population(x[:, 3] + np.maximum(x[:, 1], 0), effect, logistic(0.5 * x[:, 3]), noise)


def define_weak(x: Array, random: Random, held_out: bool) -> Population:
    noise = random.normal(size=len(x))
    if held_out:
        effect = 0.3 + 0.3 * (x[:, 2] > 0) - 0.12 * x[:, 4]
        return Population(np.sin(x[:, 0]) + 0.5 * x[:, 2] + 0.3 * x[:, 5], effect, 0.5, noise)
    effect = 0.2 * x[:, 0] + 0.1 * x[:, 1]
    return Population(x[:, 0] + x[:, 2] * x[:, 3] / 2, effect, logistic(0.4 * x[:, 0]), noise)


def define_interaction(x: Array, random: Random, held_out: bool) -> Population:
    noise = random.normal(size=len(x))
    if held_out:
        effect = 1 + 1.5 * np.sign(x[:, 1]) * x[:, 4]
        return Population(x[:, 0] + np.abs(x[:, 2]), effect, logistic(0.6 * x[:, 0]), noise)
    baseline = 1 + 2 * x[:, 0] * (x[:, 2] > 0)
    return Population(baseline, 1 + 2 * x[:, 1] * np.tanh(2 * x[:, 3]), 0.5, noise)


def define_small_arm(x: Array, random: Random, held_out: bool) -> Population:
    noise = random.normal(size=len(x))
    if held_out:
        effect = 4 * np.maximum(x[:, 0] + x[:, 1], 0) + 3 * np.cos(2 * x[:, 2])
        return Population(x[:, 0] + x[:, 3] ** 2, effect, logistic(0.5 * x[:, 1] - 2), noise)
    effect = 6 * np.sin(1.5 * x[:, 0]) + 3 * x[:, 1] ** 2 + 2 * x[:, 0] * x[:, 2]
    return Population(x[:, 1] + x[:, 4], effect, logistic(0.6 * x[:, 0] - 2), noise)


def define_prognostic(x: Array, random: Random, held_out: bool) -> Population:
    """The effect depends on the baseline outcome."""
    noise = random.normal(size=len(x))
    if held_out:
        baseline = 3 * np.logaddexp(0, x[:, 0] + x[:, 1] - x[:, 2]) + 2 * np.abs(x[:, 3])
        effect = 2 + x[:, 4] - 0.7 * baseline
        return Population(baseline, effect, logistic(0.4 * x[:, 0] - 1.2), noise)
    index = x[:, :5] @ [0.4, 0.3, 0.3, 0.2, 0.1]
    baseline = 3 * np.exp(index)
    return Population(baseline, 6 + index - baseline, logistic(0.5 * x[:, 1] - 1.5), noise)


def define_targeted(x: Array, random: Random, held_out: bool) -> Population:
    """The propensity is a function of the baseline outcome."""
    noise = random.normal(size=len(x))
    if held_out:
        baseline = 2 * x[:, 0] * (x[:, 1] > 0) + 2 * np.abs(x[:, 2]) + x[:, 3] - 1.6
        effect = 1 + 0.7 * x[:, 4] + 0.5 * (x[:, 0] > 0)
    else:
        baseline = 4 * np.abs(x[:, 2] - 1) + 2 * np.sign(x[:, 3]) + x[:, 0] - 4.7
        effect = 1 + 2 * x[:, 1] * (x[:, 4] > 0)
    return Population(baseline, effect, 0.1 + 0.8 * logistic(0.8 * baseline), noise)


def define_heavy_tails(x: Array, random: Random, held_out: bool) -> Population:
    """Like savings: the baseline, the effect and the skewed noise all grow with income."""
    income = np.exp((0.5 if held_out else 0.6) * x[:, 0])
    shock = random.lognormal(size=len(x)) - np.exp(0.5)
    propensity = logistic(0.8 * x[:, 0] - 0.5)
    if held_out:
        noise = income**2 * (0.7 * shock + 0.5 * random.standard_t(3, len(x)))
        return Population(income * (2 + x[:, 2]), 1.2 * income + 0.2, propensity, noise)
    return Population(income**2 + income * x[:, 1], income, propensity, income**1.5 * shock)


# The row count and the definition of each family.
FAMILIES: dict[str, tuple[int, Callable[[Array, Random, bool], Population]]] = {
    "constant": (1000, define_constant),
    "smooth": (1000, define_smooth),
    "subgroups": (1000, define_subgroups),
    "weak": (1000, define_weak),
    "interaction": (500, define_interaction),
    "small arm": (1000, define_small_arm),
    "prognostic": (750, define_prognostic),
    "targeted": (500, define_targeted),
    "heavy tails": (2000, define_heavy_tails),
}


def simulate_study(family: str, seed: int, *, held_out: bool) -> Study:
    row_count, define = FAMILIES[family]
    random = np.random.default_rng([seed, list(FAMILIES).index(family), held_out])
    x = random.normal(size=(row_count + TEST_ROW_COUNT, FEATURE_COUNT))
    population = define(x, random, held_out)
    treatment = (random.random(len(x)) < population.propensity).astype(float)
    outcome = population.baseline + treatment * population.effect + population.noise
    train, test = slice(row_count), slice(row_count, None)
    return Study(x[train], treatment[train], outcome[train], x[test], population.effect[test])
