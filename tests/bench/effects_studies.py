"""Study designs on which an average effect is hard to estimate. Each has a constant effect, so
every group has that effect, and every slope and rank-weighted effect is 0."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from effects_designs import logistic
from harness import Array
from numpy.random import Generator

EFFECT = 0.5


@dataclass
class Study:
    """Feature 0 defines the groups, the projection and the priorities."""

    x: Array
    treatment: Array
    untreated_outcome: Array
    roles: dict[str, Array] = field(default_factory=dict)
    categorical: tuple[int, ...] = ()
    arm_count: int = 2
    options: dict[str, int] = field(default_factory=dict)


def draw_binary(random: Generator, propensity: Array) -> Array:
    return (random.random(len(propensity)) < propensity).astype(float)


def simulate_sites(
    random: Generator, *, site_count: int, size: int, is_binary: bool, is_cluster: bool = False
) -> Study:
    site = np.arange(site_count * size) % site_count
    level = random.normal(size=site_count)[site]
    x = random.random((len(site), 3))
    index = level + x[:, 0] - 0.5
    noise, dose_noise = random.normal(size=(2, len(site)))
    treatment = draw_binary(random, logistic(index)) if is_binary else index + dose_noise
    outcome = level + x[:, 0] + np.sin(3 * x[:, 1]) + noise
    roles = {"cluster": site.astype(float)} if is_cluster else {}
    return Study(np.column_stack([x, site]), treatment, outcome, roles, (3,))


def simulate_cluster_trial(random: Generator, *, sizes: list[int]) -> Study:
    """Half of the clusters are treated, and the cluster is also a feature."""
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    x = random.random((len(cluster), 4))
    treatment = (random.permutation(len(sizes)) % 2)[cluster].astype(float)
    outcome = x[:, 0] + random.normal(size=len(sizes))[cluster] + random.normal(size=len(cluster))
    roles = {"cluster": cluster.astype(float)}
    return Study(np.column_stack([x, cluster]), treatment, outcome, roles, (4,))


def simulate_targeted_selection(random: Generator) -> Study:
    """The propensity is a function of the nonlinear baseline outcome."""
    x = random.random((500, 5))
    baseline = 2 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 4 * (x[:, 2] - 0.5) ** 2 + x[:, 3]
    propensity = 0.05 + 0.9 * logistic(2 * (baseline - 1.9))
    return Study(x, draw_binary(random, propensity), baseline + random.normal(size=500))


def simulate_lognormal_confounder(random: Generator) -> Study:
    x = np.column_stack([random.lognormal(size=800), random.random((800, 4))])
    propensity = logistic(0.8 * np.log(x[:, 0]))
    return Study(x, draw_binary(random, propensity), x[:, 0] + random.normal(size=800))


def simulate_time_trend(random: Generator) -> Study:
    time = np.linspace(0, 1, 800)
    x = np.column_stack([time, random.random((800, 4))])
    propensity = logistic(4 * (time - 0.5))
    return Study(x, draw_binary(random, propensity), 5 * time + random.normal(size=800))


def simulate_many_features(random: Generator) -> Study:
    """Of 80 correlated features, 20 are confounders, and a quarter are binary."""
    x = 0.4 * random.normal(size=(800, 1)) + random.normal(size=(800, 80))
    x[:, 3::4] = x[:, 3::4] > 0.5
    signs = random.choice([-1, 1], 20) / np.sqrt(1 + np.arange(20))
    index = x[:, :20] @ signs
    outcome = index + np.abs(x[:, 1]) + 0.5 * x[:, 20] * x[:, 21] + random.normal(size=800)
    return Study(x, draw_binary(random, logistic(0.8 * index - 0.5)), outcome)


def simulate_weak_instrument(random: Generator) -> Study:
    """The first-stage F statistic is about 15, and a fit requires 10."""
    x = random.random((800, 4))
    instrument = draw_binary(random, np.full(800, 0.5))
    confounder, noise = random.normal(size=(2, 800))
    treatment = (confounder + 0.34 * (instrument - 0.5) > 0).astype(float)
    return Study(x, treatment, x[:, 0] + confounder + 0.5 * noise, {"instrument": instrument})


def simulate_many_arms(random: Generator) -> Study:
    """The forest is small, because the default takes seconds with 30 arms."""
    x = random.random((1000, 5))
    arm = (random.permutation(1000) % 30).astype(float)
    return Study(x, arm, x[:, 0] + random.normal(size=1000), arm_count=30, options={"trees": 64})


STUDIES: dict[str, Callable[[Generator], Study]] = {
    "80 sites of 10 rows, binary": partial(simulate_sites, site_count=80, size=10, is_binary=True),
    "50 sites of 20 rows, continuous": partial(
        simulate_sites, site_count=50, size=20, is_binary=False
    ),
    "sites are the clusters": partial(
        simulate_sites, site_count=60, size=12, is_binary=True, is_cluster=True
    ),
    "one cluster has 40% of the rows": partial(simulate_cluster_trial, sizes=[160] + [6] * 40),
    "12 clusters": partial(simulate_cluster_trial, sizes=[15, 30, 45] * 4),
    "nonlinear confounding": simulate_targeted_selection,
    "lognormal confounder": simulate_lognormal_confounder,
    "time trend": simulate_time_trend,
    "80 features": simulate_many_features,
    "weak instrument": simulate_weak_instrument,
    "30 randomized arms": simulate_many_arms,
}
