"""The designs of score_accuracy.py for quantiles and survival curves: 2,000 rows, 8 features."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import stats
from score_designs import QUERY_COUNT, Design, Study

LEVELS = np.array([0.1, 0.5, 0.9])
TIMES = [0.25, 0.6, 1.2]
# Maps the features, by feature, and probabilities to the outcome's quantiles.
QuantileFunction = Callable[[ndarray, ndarray], ndarray]


def generate_study(
    invert: QuantileFunction, follow_up: float, rng: Generator, row_count: int = 2000
) -> Study:
    """Censoring times are uniform up to `follow_up`. If that is 0, the study is of quantiles."""
    x, query = rng.random((row_count, 8)), rng.random((QUERY_COUNT, 8))
    y = invert(x.T, rng.random(row_count))
    if not follow_up:
        truth = invert(query.T[:, :, None], np.tile(LEVELS, (QUERY_COUNT, 1)))
        return Study(x, y, query, truth, {"estimand": "quantile"})
    levels = np.full((QUERY_COUNT, len(TIMES)), 0.5)
    for step in 0.5 ** np.arange(2, 30):
        levels += np.where(invert(query.T[:, :, None], levels) <= TIMES, step, -step)
    ends = rng.uniform(0, follow_up, row_count)
    options = {"estimand": "survival", "times": TIMES}
    return Study(x, np.minimum(y, ends), query, 1 - levels, options, {"event": 1.0 * (y <= ends)})


def compute_wave(x: ndarray) -> ndarray:
    """The signal of the tuning designs."""
    return np.sin(2 * np.pi * x[0]) + 2 * x[1] - 1 + 4 * (x[2] - 0.5) ** 2


def compute_curve(x: ndarray) -> ndarray:
    """An additive signal."""
    return np.exp(1.5 * x[0]) - 2 * np.sqrt(x[1]) + np.cos(4 * x[2]) + x[3] - 1.3


def compute_friedman(x: ndarray) -> ndarray:
    """A signal with an interaction."""
    return 2 * np.sin(np.pi * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + x[4] - 2.9


def invert_weibull(u: ndarray, log_rate: ndarray, shape: ndarray | float = 1) -> ndarray:
    """Return the quantile `u` of the times with cumulative hazard exp(log_rate) t^shape."""
    return (-np.log1p(-u) / np.exp(log_rate)) ** (1 / shape)


def make_design(name: str, invert: QuantileFunction, follow_up: float = 0, **flags: bool) -> Design:
    """See generate_study."""
    score = "survival" if follow_up else "quantile"
    return Design(score, name, partial(generate_study, invert, follow_up), **flags)


invert_normal = stats.norm.ppf
make_tuning_design = partial(make_design, is_tuning=True)
DESIGNS = [
    make_tuning_design("shift", lambda x, u: compute_wave(x) + invert_normal(u)),
    make_tuning_design(
        "scale", lambda x, u: compute_wave(x) + np.exp(2 * x[3] - 1) * invert_normal(u)
    ),
    make_tuning_design(
        "scale step", lambda x, u: (1 + (x[0] > 0.5)) * invert_normal(u), is_smooth=False
    ),
    make_tuning_design(
        "skew step",
        lambda x, u: np.where(x[0] > 0.5, -np.log1p(-u) - 1, np.log(u) + 1),
        is_smooth=False,
    ),
    make_tuning_design("heavy tails", lambda x, u: compute_wave(x) + stats.t.ppf(u, 1.5)),
    make_tuning_design("zero mass", lambda x, u: np.maximum(compute_wave(x) + invert_normal(u), 0)),
    make_tuning_design(
        "counts",
        lambda x, u: stats.poisson.ppf(u, np.exp(0.7 * compute_wave(x) + 0.5)),
        is_smooth=False,
    ),
    make_tuning_design("constant", lambda x, u: invert_normal(u), is_smooth=False),
    make_design("curve", lambda x, u: compute_curve(x) + (0.5 + x[4]) * invert_normal(u)),
    make_design("friedman", lambda x, u: compute_friedman(x) + 0.7 * invert_normal(u)),
    make_design("lognormal", lambda x, u: np.exp(0.4 * compute_curve(x) + 0.6 * invert_normal(u))),
    make_design("student", lambda x, u: compute_curve(x) + stats.t.ppf(u, 3)),
    make_design(
        "boxes", lambda x, u: (x[0] > 0.4) * (1 + (x[1] > 0.6)) + invert_normal(u), is_smooth=False
    ),
    make_tuning_design("proportional", lambda x, u: invert_weibull(u, compute_wave(x) - 0.3), 4),
    make_tuning_design(
        "crossing",
        lambda x, u: invert_weibull(u, 0 * x[0], 0.6 + 1.4 * (x[0] > 0.5)),
        4,
        is_smooth=False,
    ),
    make_tuning_design("censored", lambda x, u: invert_weibull(u, compute_wave(x) - 2.9), 2),
    make_tuning_design(
        "discrete", lambda x, u: np.ceil(4 * invert_weibull(u, compute_wave(x) - 0.3)) / 4, 4
    ),
    make_tuning_design("constant", lambda x, u: invert_weibull(u, 0 * x[0]), 4, is_smooth=False),
    make_design("curve", lambda x, u: invert_weibull(u, 0.7 * compute_curve(x), 1.5), 3),
    make_design("friedman", lambda x, u: invert_weibull(u, compute_friedman(x)), 4),
    make_design(
        "log-logistic",
        lambda x, u: np.exp(0.6 * compute_friedman(x) - 0.4) * (u / (1 - u)) ** 0.6,
        4,
    ),
    make_tuning_design(
        "lognormal", lambda x, u: np.exp(0.5 * compute_curve(x) + invert_normal(u) - 0.5), 4
    ),
    make_design("crossing curves", lambda x, u: invert_weibull(u, x[1] - 0.5, 0.5 + 2 * x[0]), 4),
    make_design("90% censored", lambda x, u: invert_weibull(u, compute_curve(x) - 2.8), 2),
]
