"""The default forest beside LightGBM with early stopping, on 100,000 x 10,000 at 0.1% density.

Each fit runs on one thread, in a process of its own, whose peak includes the interpreter and the
data. The error is the mean squared distance from the true mean, over the variance of that mean.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from forest import HERE, parse_peak_megabytes
from harness import Array, Data, compute_mse, fit, format_ratio, print_table, time_call
from scipy import sparse, special

ROW_COUNT, FEATURE_COUNT, ENTRIES_PER_ROW = 100_000, 10_000, 10
DESIGNS = ("100 linear", "2,000 linear", "300 nonlinear", "word counts, two classes")
Predictor = Callable[[Any], Array]


def simulate_features(random: np.random.Generator, row_count: int, is_text: bool) -> Any:
    """Uniform values in random positions, or counts of words with Zipf's frequencies."""
    entry_count = row_count * ENTRIES_PER_ROW
    frequencies = 1 / (np.arange(FEATURE_COUNT) + 5) if is_text else np.ones(FEATURE_COUNT)
    rows = random.integers(row_count, size=entry_count)
    columns = random.choice(FEATURE_COUNT, entry_count, p=frequencies / frequencies.sum())
    values = np.ones(entry_count) if is_text else random.random(entry_count)
    return sparse.csr_matrix((values, (rows, columns)), shape=(row_count, FEATURE_COUNT))


def compute_mean(design: str, x: Any, random: np.random.Generator) -> Array:
    coefficients = random.normal(size=FEATURE_COUNT)
    if design == "100 linear":
        return np.asarray(x[:, :100] @ (4 * coefficients[:100]))
    if design == "2,000 linear":
        return np.asarray(x[:, :2000] @ coefficients[:2000])
    if design == "300 nonlinear":
        waves = x[:, :300].copy()
        waves.data = np.sin(5 * waves.data)
        return np.asarray(waves @ (2 * coefficients[:300]))
    words = x[:, :20].toarray() > 0
    interactions = (words[:, :10] & words[:, 10:]) @ (2 * coefficients[-10:])
    is_relevant = random.random(FEATURE_COUNT) < 0.2
    return np.asarray(special.expit(x @ (coefficients * is_relevant) + interactions))


def simulate(design: str, seed: int) -> tuple[Any, Array, Any, Array]:
    """Returns the training features and outcomes, and the test features and true means."""
    random = np.random.default_rng(seed)
    is_text = design == DESIGNS[-1]
    x = simulate_features(random, 2 * ROW_COUNT, is_text)
    mean = compute_mean(design, x, random)
    y = random.binomial(1, mean) if is_text else random.normal(mean)
    return x[:ROW_COUNT], y[:ROW_COUNT].astype(float), x[ROW_COUNT:], mean[ROW_COUNT:]


def fit_rtree(x: Any, y: Array, is_binary: bool) -> Predictor:
    score = "probability" if is_binary else "mean"
    model = fit("forest", Data(x, outcome=y), score=score, threads=1)
    return lambda points: model.predict(points, threads=1).reshape(points.shape[0], -1)[:, -1]


def fit_lightgbm(x: Any, y: Array, is_binary: bool) -> Predictor:
    """The defaults, stopped after 50 rounds without a gain on a fifth of the rows."""
    import lightgbm

    split = 4 * len(y) // 5
    training = lightgbm.Dataset(x[:split], y[:split])
    model = lightgbm.train(
        {"objective": "binary" if is_binary else "l2", "num_threads": 1, "verbose": -1},
        training,
        num_boost_round=5000,
        valid_sets=[training.create_valid(x[split:], y[split:])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return lambda points: np.asarray(model.predict(points, num_threads=1))


def measure(library: str, design: str, seed: int = 1) -> None:
    """Prints the seconds to fit and to predict, the error, and the peak megabytes."""
    x, y, points, mean = simulate(design, seed)
    fit_model = fit_rtree if library == "rtree" else fit_lightgbm
    fit_seconds, predict = time_call(lambda: fit_model(x, y, design == DESIGNS[-1]), repeats=1)
    predict_seconds, estimates = time_call(lambda: predict(points), repeats=1)
    peak = parse_peak_megabytes(Path("/proc/self/status").read_text())
    print(fit_seconds, predict_seconds, compute_mse(estimates, mean) / mean.var(), peak)


def run_measurement(library: str, design: str) -> list[float]:
    command = [
        sys.executable,
        "-c",
        f"from sparse_features import measure; measure({library!r}, {design!r})",
    ]
    done = subprocess.run(command, cwd=HERE, check=True, capture_output=True, text=True)
    return [float(word) for word in done.stdout.split()]


def compare_designs() -> Iterator[list[object]]:
    for design in DESIGNS:
        own, peer = run_measurement("rtree", design), run_measurement("lightgbm", design)
        yield [
            design,
            f"{own[0]:.1f} / {peer[0]:.1f}",
            format_ratio(peer[0], own[0]),
            f"{own[1]:.2f} / {peer[1]:.2f}",
            f"{own[2]:.3f} / {peer[2]:.3f}",
            f"{own[3]:.0f} / {peer[3]:.0f}",
        ]


if __name__ == "__main__":
    print_table(
        "Sparse features, rtree / LightGBM",
        ["Relevant features", "Fit, s", "Speed-up", "Predict, s", "Error", "Peak, MB"],
        compare_designs(),
    )
