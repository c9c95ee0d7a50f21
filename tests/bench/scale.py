"""How the time and memory of each public operation grow, and what the inner loops cost.

With RTREE_BENCH_LONG set, also a causal forest on a million rows, which takes minutes.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
from forest import HERE, parse_peak_megabytes, simulate_friedman
from harness import Array, Data, compute_mse, fit, format_ratio, print_table, run_r, time_call
from scale_operations import OPERATIONS, Inputs, Operation, Size, Work


def simulate_causal_data(rows: int, columns: int) -> tuple[Array, Array, Array, Array]:
    random = np.random.default_rng(6)
    x = random.random((rows, columns))
    treatment = (random.random(rows) < 0.3 + 0.4 * x[:, 0]).astype(float)
    effect = np.maximum(x[:, 1] - 0.3, 0) + x[:, 2]
    return x, x[:, 0] + treatment * effect + random.normal(size=rows), treatment, effect


def read_peak_megabytes() -> float:
    return parse_peak_megabytes(Path("/proc/self/status").read_text())


def measure_operation(work: Work) -> tuple[float, float]:
    """Returns the seconds, and the megabytes that the first run added to the process."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_peak_megabytes()
    seconds, result = time_call(work, repeats=1)
    megabytes = read_peak_megabytes() - before
    del result
    if seconds < 0.05:
        seconds = time_call(work, repeats=5, budget=0.05)[0]
    return seconds, megabytes


def run_in_subprocess(call: str) -> list[float]:
    command = [sys.executable, "-c", f"import scale; scale.{call}"]
    done = subprocess.run(command, cwd=HERE, check=True, capture_output=True, text=True)
    return [float(word) for word in done.stdout.split()]


def format_growth(usual: tuple[float, float], large: tuple[float, float]) -> str:
    """The ratio of the times, and the larger size's megabytes if there is at least one."""
    return f"{large[0] / usual[0]:.1f}x" + (f", {large[1]:.0f} MB" if large[1] >= 1 else "")


def benchmark_scaling(operations: list[Operation]) -> Iterator[list[object]]:
    usual = Size()
    inputs = {"": Inputs(usual)} | {
        name: Inputs(replace(usual, **{name: 10 * value})) for name, value in asdict(usual).items()
    }
    for operation in operations:
        results = {
            name: measure_operation(operation.prepare(inputs[name]))
            for name in inputs
            if name[:1] in operation.dimensions
        }
        seconds, megabytes = results[""]
        growth = (
            format_growth(results[""], results[name]) if name in results else None
            for name in asdict(usual)
        )
        yield [operation.name, 1e3 * seconds, f"{megabytes:.1f}", *growth]


def benchmark_inner_loops() -> Iterator[list[object]]:
    """Trees of depth 2 and 5 differ by three levels of large nodes, with little else between."""
    rows, columns, trees = 40000, 20, 100
    x, y = simulate_friedman(rows, columns)
    data, points = Data(x, outcome=y), simulate_friedman(20000, columns, seed=2)[0]

    def seconds(depth: int) -> float:
        settings = {"stages": 1, "trees": trees, "threads": 1, "mtry": 1e6, "max_depth": depth}
        return time_call(lambda: fit("forest", data, min_child_fraction=0.25, **settings))[0]

    levels = 3 * trees * rows / 4 * columns
    yield ["Splitting: one row, column and level", 1e9 * (seconds(5) - seconds(2)) / levels]
    for depth, path in ((10, "by walking"), (5, "by tiles")):
        model = fit("forest", data, stages=1, trees=500, max_depth=depth, min_child_fraction=0.45)
        each = time_call(partial(model.predict, points, threads=1))[0] / 500 / len(points)
        yield [f"Routing {path}: one row and level", 1e9 * each / depth]


def fit_million_rows() -> None:
    x, y, treatment, effect = simulate_causal_data(1000000, 30)
    data = Data(x, outcome=y, treatment=treatment)
    start = time.perf_counter()
    model = fit("forest", data, score="causal", stages=1, trees=2000)
    fitted = time.perf_counter()
    estimates = model.predict_with_errors(data)[0]
    peak = read_peak_megabytes()
    print(fitted - start, time.perf_counter() - fitted, peak / 1024, compute_mse(estimates, effect))


def compare_million_rows() -> str:
    """Both libraries are given the same centring, and leave out the out-of-bag estimates."""
    x, y, treatment, _ = simulate_causal_data(1000000, 30)
    chance = 0.3 + 0.4 * x[:, 0]
    script = """timed("fit", grf::causal_forest(
        x, y, w, x[, 1], chance, num.trees = 2, num.threads = 1,
        compute.oob.predictions = FALSE))"""
    grf = run_r(script, x=x, y=y, w=treatment, chance=chance).seconds["fit"] / 2
    data = Data(x, outcome=y, treatment=treatment, outcome_fit=x[:, 0], treatment_fit=chance)
    own = time_call(
        lambda: fit("forest", data, score="causal", stages=1, tree_count=50, threads=1)
    )[0]
    return format_ratio(grf, own / 50)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for operations' names")
    only = parser.parse_args().only
    operations = [operation for operation in OPERATIONS if re.search(only, operation.name)]
    header = ["Operation", "ms", "MB", *(f"10 x {name}" for name in asdict(Size()))]
    print_table(f"Ten times one dimension of {Size()}", header, benchmark_scaling(operations))
    if only:
        return
    print_table("The inner loops", ["Step", "ns"], benchmark_inner_loops())
    if os.environ.get("RTREE_BENCH_LONG"):
        header = ["Fit, s", "Out-of-bag errors, s", "Peak GB", "Risk", "Per tree against grf"]
        row = [*run_in_subprocess("fit_million_rows()"), compare_million_rows()]
        print_table("A plain causal forest of 2,000 trees on 1,000,000 x 30", header, [row])


if __name__ == "__main__":
    main()
