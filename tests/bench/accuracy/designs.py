"""The designs of the accuracy study. A third are held out from the method's development."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Draw = Callable[[np.random.Generator, int, int], Array]
Noise = Callable[[np.random.Generator, Array, Array], Array]

TEST_ROWS = 1000


def uniform(rng: np.random.Generator, rows: int, cols: int) -> Array:
    return rng.random((rows, cols))


def correlated(rng: np.random.Generator, rows: int, cols: int) -> Array:
    """Standard normal columns with correlation 0.6 ** |i - j|."""
    lags = np.abs(np.subtract.outer(np.arange(cols), np.arange(cols)))
    return np.asarray(rng.standard_normal((rows, cols)) @ np.linalg.cholesky(0.6**lags).T)


def five_levels(rng: np.random.Generator, rows: int, cols: int) -> Array:
    return rng.integers(0, 5, (rows, cols)) / 4.0


def normal(sd: float) -> Noise:
    return lambda rng, _x, mean: mean + sd * rng.standard_normal(len(mean))


def student(rng: np.random.Generator, _x: Array, mean: Array) -> Array:
    return mean + rng.standard_t(3, len(mean))


def lognormal(rng: np.random.Generator, _x: Array, mean: Array) -> Array:
    return np.asarray(mean + 0.5 * (rng.lognormal(size=len(mean)) - np.exp(0.5)))


def heteroscedastic(rng: np.random.Generator, x: Array, mean: Array) -> Array:
    return mean + (0.1 + 1.4 * x[:, 0] ** 2) * rng.standard_normal(len(mean))


def bernoulli(rng: np.random.Generator, _x: Array, mean: Array) -> Array:
    return (rng.random(len(mean)) < mean).astype(np.float64)


def poisson(rng: np.random.Generator, _x: Array, mean: Array) -> Array:
    return rng.poisson(mean).astype(np.float64)


def zero(x: Array) -> Array:
    return np.zeros(len(x))


def friedman1(x: Array) -> Array:
    wave = 10 * np.sin(np.pi * x[:, 0] * x[:, 1])
    return np.asarray(wave + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4])


def friedman3(x: Array) -> Array:
    frequency = 40 * np.pi + 520 * np.pi * x[:, 1]
    reactance = frequency * x[:, 2] - 1 / (frequency * (1 + 10 * x[:, 3]))
    return np.asarray(np.arctan2(reactance, 100 * x[:, 0]))


def sine(x: Array) -> Array:
    return np.asarray(np.sin(2 * np.pi * x[:, 0]))


def steps(x: Array) -> Array:
    return np.asarray(np.floor(4 * x[:, 0]) % 3 + 1.5 * (x[:, 1] > 0.3) * (x[:, 2] > 0.6))


def one_jump(x: Array) -> Array:
    return np.where(x[:, 0] > 0.5, 2.0, 0.0)


def edge_jump(x: Array) -> Array:
    return np.where(x[:, 0] > 0.97, 3.0, 0.0)


def checkerboard(x: Array) -> Array:
    return np.asarray(np.floor(4 * x[:, :2]).sum(axis=1) % 2)


def linear(x: Array) -> Array:
    return np.asarray(x[:, :6] @ np.array([1.0, -0.8, 0.6, 0.5, -0.4, 0.3]))


def exclusive_or(x: Array) -> Array:
    return np.asarray(2.0 * ((x[:, 0] > 0.5) ^ (x[:, 1] > 0.5)))


def weak_slope(x: Array) -> Array:
    return 0.5 * x[:, 0]


def three_active(x: Array) -> Array:
    return np.asarray(2 * x[:, 0] + 2 * np.abs(2 * x[:, 1] - 1) + (x[:, 2] > 0.5))


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(2.5 - 3 * x[:, 0] - 4 * x[:, 1] * x[:, 2])))


def products(x: Array) -> Array:
    return 4 * x[:, 0] * x[:, 1] - 3 * x[:, 2] * x[:, 3] + x[:, 4]


def bump(x: Array) -> Array:
    return np.asarray(3 * np.exp(-8 * ((x[:, :3] - 0.5) ** 2).sum(axis=1)))


def disc(x: Array) -> Array:
    return np.asarray(2.0 * (((x[:, :2] - 0.5) ** 2).sum(axis=1) < 0.12))


def rate(x: Array) -> Array:
    return np.asarray(np.exp(1.5 * x[:, 0] + np.sin(3 * x[:, 1]) - x[:, 2]))


def additive(x: Array) -> Array:
    return np.asarray(np.tanh(2 * x[:, 0]) + 0.5 * x[:, 2] ** 2 + np.maximum(x[:, 4], 0))


@dataclass(frozen=True)
class Design:
    """One row of the study. Designs without a `mean` are drawn or loaded by peers.R."""

    name: str
    suite: str
    rows: int = 0
    cols: int = 0
    mean: Callable[[Array], Array] | None = None
    noise: Noise = normal(1.0)  # noqa: RUF009
    draw: Draw = uniform
    held_out: bool = False

    @property
    def has_treatment(self) -> bool:
        return self.suite in ("effects", "faint-effects")


SIMULATED = [
    Design("friedman1", "simulated", 2000, 10, friedman1),
    Design("friedman1-small", "simulated", 300, 10, friedman1),
    Design("noise", "simulated", 1000, 10, zero),
    Design("steps", "simulated", 2000, 6, steps),
    Design("linear", "simulated", 1000, 10, linear, draw=correlated),
    Design("xor", "simulated", 2000, 5, exclusive_or),
    Design("weak-slope", "simulated", 1000, 5, weak_slope),
    Design("sine-t3", "simulated", 1000, 5, sine, student),
    Design("sine-fanning", "simulated", 2000, 2, sine, heteroscedastic),
    Design("sparse", "simulated", 500, 50, three_active),
    Design("logistic", "simulated", 2000, 5, logistic, bernoulli),
    Design("products-discrete", "simulated", 1500, 8, products, draw=five_levels),
    Design("bump", "simulated", 2000, 5, bump, normal(0.5)),
    Design("one-jump", "simulated", 500, 3, one_jump, normal(0.3)),
    Design("edge-jump", "simulated", 1500, 5, edge_jump),
    Design("checkerboard", "simulated", 2000, 2, checkerboard, normal(0.5)),
    Design("friedman1-large", "simulated", 20000, 6, friedman1, normal(3.0)),
    Design("friedman3", "simulated", 1000, 4, friedman3, normal(0.1), held_out=True),
    Design("disc", "simulated", 2000, 5, disc, held_out=True),
    Design("counts", "simulated", 1500, 8, rate, poisson, held_out=True),
    Design("additive", "simulated", 800, 20, additive, draw=correlated, held_out=True),
    Design("noise-lognormal", "simulated", 300, 5, zero, lognormal, held_out=True),
    Design("products-fanning", "simulated", 5000, 6, products, heteroscedastic, held_out=True),
    Design("steps-t3", "simulated", 600, 10, steps, student, held_out=True),
    Design("disc-discrete", "simulated", 800, 4, disc, draw=five_levels, held_out=True),
]

_REAL = (
    "boston diamonds cars quakes solder nlschools wage1 sacramento storms pima remifentanil oecd"
)
_CAUSAL = "simple aw1 aw3reverse aw2 aw3 ai2 ai1 kunzel nw3 nw1 nw2 nw4"
_HELD_OUT_CAUSAL = ("aw3reverse", "ai2", "nw3", "kunzel")

REAL = [Design(name, "real", held_out=i % 3 == 2) for i, name in enumerate(_REAL.split())]
CAUSAL = [
    Design(name, suite, rows, 10, held_out=name in _HELD_OUT_CAUSAL)
    for suite, rows in (("effects", 2000), ("faint-effects", 1000))
    for name in _CAUSAL.split()
    if (suite, name) != ("faint-effects", "aw1")  # It has no effect to scale.
]
DESIGNS = SIMULATED + CAUSAL + REAL
