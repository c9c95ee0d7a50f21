"""The types of score_accuracy.py, and its designs for means, classes and likelihoods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import rtree_stats as rt
from numpy.random import Generator
from scipy import optimize, stats
from scipy.special import expit, softmax

QUERY_COUNT = 400


@dataclass(frozen=True)
class Study:
    """One simulated data set. `options` are those of rt.Forest, and `roles` those of its fit."""

    x: np.ndarray
    y: np.ndarray
    query: np.ndarray
    truth: np.ndarray  # the true outputs at `query`
    options: dict[str, Any]
    roles: dict[str, Any] = field(default_factory=dict)

    def compute_risk(self, estimates: np.ndarray) -> float:
        """Return the mean squared error over the queries and outputs."""
        return float(np.mean((estimates - self.truth) ** 2))


@dataclass(frozen=True)
class Design:
    """A distribution of studies. Those with `is_tuning` chose the methods, and are not reported."""

    score: str  # the label of its row in the table
    name: str
    generate: Callable[[Generator], Study]
    is_smooth: bool = True
    is_tuning: bool = False


@dataclass(frozen=True)
class Signal:
    """Two functions of uniform features, with a spread of about 1: `main` and `secondary`."""

    name: str
    row_count: int
    feature_count: int
    main: Callable[[np.ndarray], np.ndarray]
    secondary: Callable[[np.ndarray], np.ndarray]
    is_smooth: bool = True
    is_tuning: bool = False


# fmt: off
SIGNALS = [
    Signal("additive", 2000, 8, lambda x: 2 * x[0] + np.sin(4 * x[1]) - 1.4,
           lambda x: 3 * x[2] - 1.5, is_tuning=True),
    Signal("product", 2000, 6, lambda x: 10 * (x[0] - 0.5) * (x[1] - 0.5) + 2 * x[2] - 1,
           lambda x: 0 * x[0], is_tuning=True),
    Signal("step", 1000, 6, lambda x: 2.0 * (x[0] > 0.5) * (x[1] > 0.3) - 0.7,
           lambda x: 2.0 * (x[2] > 0.6) - 0.8, is_smooth=False, is_tuning=True),
    Signal("linear", 1000, 10, lambda x: 1.6 * (x[0] + x[1] - x[2] - x[3]),
           lambda x: 2 * (x[0] - x[4])),
    Signal("waves", 3000, 8, lambda x: np.cos(6 * x[0]) + 6 * (x[1] - 0.5) ** 2 + 1.5 * x[2] - 1.2,
           lambda x: np.sin(5 * x[3])),
    Signal("friedman", 2000, 10,
           lambda x: 2 * np.sin(np.pi * x[0] * x[1])
           + 4 * x[2] * (x[2] - 1) + 2 * x[3] + x[4] - 1.9,
           lambda x: 2 * x[3] + x[5] - 1.5),
    Signal("boxes", 2000, 8, lambda x: 1.5 * (x[0] > 0.4) + 1.5 * (x[1] > 0.5) * (x[2] < 0.7) - 1.4,
           lambda x: 1.5 * (x[1] > 0.5) - 0.75, is_smooth=False),
    Signal("constant", 1000, 8, lambda x: 0 * x[0], lambda x: 0 * x[0], is_smooth=False),
]
# fmt: on


def compute_normal_expectile(level: float) -> float:
    """Return the expectile of the standard normal distribution."""

    def compute_mean_score(theta: float) -> float:
        upper_part = stats.norm.pdf(theta) - theta * stats.norm.sf(theta)
        return level * upper_part - (1 - level) * (upper_part + theta)

    return optimize.brentq(compute_mean_score, -5, 5)


def draw_outcome(score: str, rng: Generator, a: np.ndarray, b: np.ndarray) -> tuple[Any, ...]:
    """Return the outcome, the true outputs and the other roles for the signals `a` and `b`."""
    noise, spread = rng.normal(size=len(a)), np.exp(0.3 * b)
    match score:
        case "mean":
            return a + noise, a, {}
        case "mean, 20 outcomes":
            angles = np.linspace(0, np.pi / 2, 20)
            means = np.outer(a, np.cos(angles)) + np.outer(b, np.sin(angles))
            return means + rng.normal(size=means.shape), means, {}
        case "probability":
            probabilities = softmax(np.c_[a, b, -0.5 * a, 0 * a - 1], axis=1)
            return rng.multinomial(1, probabilities).argmax(1), probabilities, {}
        case "bernoulli":
            return 1.0 * (rng.random(len(a)) < expit(1.5 * a - 0.5)), expit(1.5 * a - 0.5), {}
        case "poisson":
            rate, exposure = np.exp(0.6 * a), rng.uniform(0.5, 3, len(a))
            return rng.poisson(rate * exposure), rate, {"exposure": exposure}
        case "exponential":
            return rng.exponential(np.exp(0.6 * a)), np.exp(0.6 * a), {}
        case "gamma":
            mean, shape = 3 * np.exp(0.5 * a), 3 * np.exp(0.4 * b)
            return rng.gamma(shape, mean / shape), np.c_[mean, shape], {}
        case "gaussian":
            return a + spread * noise, np.c_[a, spread], {}
        case "huber":
            return a + 0.7 * rng.standard_t(2, len(a)), a, {}
        case "expectile":
            offsets = [compute_normal_expectile(level) for level in (0.1, 0.5, 0.9)]
            return a + spread * noise, a[:, None] + np.outer(spread, offsets), {}
        case "custom, a quantile":
            return a + spread * noise, a + spread * stats.norm.ppf(0.75), {}
        case "custom, a regression":
            regressor = rng.normal(size=len(a)) + 0.5
            return np.c_[a + b * regressor + noise, regressor], np.c_[a, b], {}
    raise ValueError(score)


def compute_quantile_psi(rows: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The score of the quantile 0.75."""
    return 0.75 - (rows[:, :1] <= theta[0])


def compute_regression_psi(rows: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The score of the intercept and slope of column 0 on column 1."""
    residuals = rows[:, 0] - theta[0] - theta[1] * rows[:, 1]
    return np.array([residuals, residuals * rows[:, 1]]).T


OPTIONS: dict[str, dict[str, Any]] = {
    "mean": {"estimand": "mean"},
    "mean, 20 outcomes": {"estimand": "mean"},
    **{score: {"estimand": score} for score in ("probability", "bernoulli", "poisson")},
    **{score: {"estimand": score} for score in ("exponential", "gamma", "gaussian")},
    **{score: {"estimand": score} for score in ("huber", "expectile")},
    "custom, a quantile": {"estimand": rt.Score(compute_quantile_psi)},
    "custom, a regression": {"estimand": rt.Score(compute_regression_psi), "parameters": 2},
}


def generate_study(score: str, signal: Signal, rng: Generator) -> Study:
    """Draw the training rows and the queries from one distribution."""
    count = signal.row_count
    x = rng.random((count + QUERY_COUNT, signal.feature_count))
    y, truth, roles = draw_outcome(score, rng, signal.main(x.T), signal.secondary(x.T))
    roles = {role: values[:count] for role, values in roles.items()}
    return Study(x[:count], y[:count], x[count:], truth[count:], OPTIONS[score], roles)


DESIGNS = [
    Design(
        score,
        signal.name,
        partial(generate_study, score, signal),
        signal.is_smooth,
        signal.is_tuning,
    )
    for score in OPTIONS
    for signal in SIGNALS
]
