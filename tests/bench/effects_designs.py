"""Simulated studies with a known truth, for the effects benchmark."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from harness import Array

HORIZON = 1.5
TIMES = np.array([0.25, 0.5, 1.0, HORIZON])
COLUMNS = 10


def logistic(value: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-value)))


def compute_weibull_parameters(
    design: str, x: Array, treated: Array | float
) -> tuple[Array, Array]:
    """Of the Weibull time to the event."""
    ones = np.ones(len(x))
    if design == "proportional":
        return np.exp(x[:, 0] - x[:, 1] + treated * (1.5 * x[:, 2] - 0.5)), ones
    if design == "crossing":
        return np.exp(0.8 * (x[:, 0] > 0.5) * (1 - treated) - 0.3 * x[:, 1]), 0.7 + 2 * x[:, 2]
    return np.exp(0.3 * x[:, 0] + 0.3 * treated * x[:, 1]), 1.5 * ones


SURVIVAL_DESIGNS = ("proportional", "crossing", "weak")


def compute_survival_curve(design: str, x: Array, treated: float, times: Array) -> Array:
    scale, shape = compute_weibull_parameters(design, x, treated)
    return np.exp(-((times / scale[:, None]) ** shape[:, None]))


def compute_restricted_mean_effect(design: str, x: Array) -> Array:
    middles = (np.arange(200) + 0.5) * HORIZON / 200
    gap = compute_survival_curve(design, x, 1, middles) - compute_survival_curve(
        design, x, 0, middles
    )
    return np.asarray(HORIZON * gap.mean(axis=1))


@dataclass
class Cohort:
    x: Array
    treatment: Array
    time: Array
    event: Array


def simulate_cohort(design: str, rows: int, seed: int, *, treat: bool) -> Cohort:
    """Treatment and censoring both depend on x0, as does survival. About 40% are censored."""
    random = np.random.default_rng(seed)
    x = random.random((rows, COLUMNS))
    treatment = (random.random(rows) < treat * (0.3 + 0.4 * x[:, 0])).astype(float)
    scale, shape = compute_weibull_parameters(design, x, treatment)
    time = scale * random.weibull(shape)
    censoring = random.exponential(3 - 1.5 * x[:, 0])
    return Cohort(x, treatment, np.minimum(time, censoring), (time <= censoring).astype(float))


def simulate_confounded(
    rows: int, seed: int, *, slope: float, cluster_size: int, selection: float = 1
) -> dict[str, Array]:
    """The average effect is 1. In clusters, x2, a shock and part of the effect are shared."""
    random = np.random.default_rng(seed)
    x = random.random((rows, 5))
    cluster = np.arange(rows) // cluster_size
    shock, response = random.normal(size=(2, rows))[:, cluster] * (cluster_size > 1)
    x[:, 2] = x[cluster * cluster_size, 2]
    propensity = logistic(selection * (2 * x[:, 0] + x[:, 2] - 1.5))
    treatment = (random.random(rows) < propensity).astype(float)
    effect = 1 + slope * (x[:, 1] - 0.5) + 0.5 * response
    base = 2 * x[:, 0] + np.sin(3 * x[:, 2]) + x[:, 0] * x[:, 3] + 0.5 * shock
    roles = {"x": x, "treatment": treatment}
    roles["outcome"] = base + treatment * effect + random.normal(size=rows)
    if cluster_size > 1:
        roles["cluster"] = cluster.astype(float)
    return roles
