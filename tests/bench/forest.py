"""The regression random forest beside grf, ranger, scikit-learn and oneDAL, on one thread.

Every library grows its trees on a quarter of the rows, down to nodes of 5. Times are for the whole
fit, sorting included, over the number of trees. Peers grow fewer trees on the large inputs.
RTREE_BENCH_CENSUS may name the 1980 census extract of Angrist and Evans (1998), as CSV.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from harness import (
    ROOT,
    Array,
    Data,
    Model,
    compute_mse,
    fit,
    format_ratio,
    print_table,
    run_r,
    time_call,
)

HERE = ROOT / "tests" / "bench"
GRF = """
    grow <- function(trees) grf::regression_forest(
        x, y, num.trees = trees, num.threads = 1, compute.oob.predictions = FALSE,
        sample.weights = get0("weight"), clusters = get0("cluster"))
"""
RANGER = """
    colnames(x) <- seq_len(ncol(x))
    timed("ranger", ranger::ranger(
        x = x, y = y, num.trees = trees, mtry = mtry, min.node.size = 5, replace = FALSE,
        sample.fraction = 0.25, num.threads = 1, oob.error = FALSE, verbose = FALSE))
"""


def compute_friedman_mean(x: Array) -> Array:
    bowl = 20 * (x[:, 2] - 0.5) ** 2
    return np.asarray(10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + bowl + 10 * x[:, 3] + 5 * x[:, 4])


def simulate_friedman(rows: int, columns: int, seed: int = 1) -> tuple[Array, Array]:
    random = np.random.default_rng(seed)
    x = random.random((rows, columns))
    return x, compute_friedman_mean(x) + random.normal(size=rows)


@dataclass
class Workload:
    name: str
    x: Array
    y: Array
    trees: int
    peer_trees: int
    all_peers: bool = False
    roles: dict[str, Array] = field(default_factory=dict)

    def grow(self, trees: int, threads: int = 1) -> Model:
        data = Data(self.x, None, outcome=self.y, **self.roles)
        return fit("forest", data, stages=1, trees=trees, threads=threads)

    def own_seconds(self, threads: int = 1) -> float:
        return time_call(lambda: self.grow(self.trees, threads), budget=1)[0] / self.trees

    @property
    def mtry(self) -> int:
        columns = int(self.x.shape[1])
        return min(columns, math.ceil(math.sqrt(columns) + 20))

    def r_seconds(self) -> dict[str, float]:
        script = GRF + 'timed("grf", grow(trees))' + (RANGER if self.all_peers else "")
        found = run_r(
            script, x=self.x, y=self.y, trees=self.peer_trees, mtry=self.mtry, **self.roles
        )
        return {name: seconds / self.peer_trees for name, seconds in found.seconds.items()}

    def python_forest(self, module: str, trees: int) -> Any:
        forest = __import__(f"{module}.ensemble").ensemble.RandomForestRegressor
        settings = {"max_features": self.mtry, "max_samples": 0.25, "min_samples_split": 6}
        return forest(trees, n_jobs=1, random_state=1, **settings).fit(self.x, self.y)

    def python_seconds(self, module: str, trees: int) -> float | None:
        if not self.all_peers:
            return None
        __import__(f"{module}.ensemble")
        return time_call(lambda: self.python_forest(module, trees), repeats=1)[0] / trees


def generate_workloads() -> Iterator[Workload]:
    yield Workload("2,000 x 10", *simulate_friedman(2000, 10), 2000, 400, all_peers=True)
    x, y = simulate_friedman(20000, 20)
    yield Workload("20,000 x 20", x, y, 500, 20, all_peers=True)
    yield Workload("200,000 x 20", *simulate_friedman(200000, 20), 100, 2, all_peers=True)
    random = np.random.default_rng(2)
    gapped = np.where(random.random(x.shape) < 0.1, np.nan, x)
    yield Workload("20,000 x 20, 10% missing", gapped, y, 300, 20)
    yield Workload(
        "20,000 x 20, weights", x, y, 300, 20, roles={"weight": random.random(20000) + 0.1}
    )
    cluster = np.arange(20000.0) // 10
    yield Workload("20,000 x 20, clusters", x, y, 300, 20, roles={"cluster": cluster})
    yield Workload("5,000 x 1,000", *simulate_friedman(5000, 1000), 500, 30)
    yield Workload("200 x 5", *simulate_friedman(200, 5), 2000, 2000)
    sparse = (random.random((10000, 200)) < 0.05).astype(float)
    signal = sparse[:, :20].sum(axis=1) + random.normal(size=10000)
    yield Workload("10,000 x 200, sparse 0/1", sparse, signal, 200, 30)
    if path := os.environ.get("RTREE_BENCH_CENSUS"):
        census = np.loadtxt(path, delimiter=",", skiprows=1)
        yield Workload("Census, 334,535 x 7", census[:, :7].copy(), census[:, 7].copy(), 100, 4)


def benchmark_fit(only: str) -> Iterator[list[object]]:
    for work in generate_workloads():
        if only not in work.name:
            continue
        own, peers = work.own_seconds(), work.r_seconds()
        others = [
            peers["grf"],
            peers.get("ranger"),
            work.python_seconds("sklearn", work.peer_trees),
            work.python_seconds("sklearnex", 6 * work.peer_trees),
        ]
        yield [work.name, 1e3 * own, *(other and format_ratio(other, own) for other in others)]


def benchmark_simd_and_threads() -> Iterator[list[object]]:
    work = Workload("", *simulate_friedman(20000, 20), 300, 20)
    grf, one = work.r_seconds()["grf"], work.own_seconds()
    for path in ("portable", "avx2"):
        os.environ["RTREE_SIMD"] = path
        yield [f"`RTREE_SIMD={path}`", f"{format_ratio(grf, work.own_seconds())} grf"]
        del os.environ["RTREE_SIMD"]
    yield ["Two threads", f"{one / work.own_seconds(threads=2):.2f}x one thread"]


def benchmark_prediction(rows: int, columns: int, trees: int) -> Iterator[list[object]]:
    work = Workload("", *simulate_friedman(rows, columns), trees, trees)
    test = simulate_friedman(10000, columns, seed=3)[0]
    script = """
        forest <- grow(trees)
        timed("batch", predict(forest, test, num.threads = 1))
        timed("errors", predict(forest, test, num.threads = 1, estimate.variance = TRUE))
        timed("one", predict(forest, test[1, , drop = FALSE], num.threads = 1))"""
    grf = run_r(GRF + script, x=work.x, y=work.y, trees=trees, test=test).seconds
    model, peer = work.grow(trees), work.python_forest("sklearn", trees)
    for name, key, points in (("10,000 rows", "batch", test), ("1 row", "one", test[:1])):
        own = time_call(lambda at=points: model.predict(at, threads=1), repeats=9)[0]
        other = time_call(lambda at=points: peer.predict(at))[0]
        each = 1e9 * own / trees / len(points)
        yield [
            f"{rows:,} x {columns}",
            name,
            each,
            format_ratio(grf[key], own),
            format_ratio(other, own),
        ]
    own = time_call(lambda: model.predict_with_errors(test, threads=1))[0]
    each = 1e9 * own / trees / len(test)
    yield [
        f"{rows:,} x {columns}",
        "with standard errors",
        each,
        format_ratio(grf["errors"], own),
        None,
    ]


def generate_accuracy_designs() -> Iterator[tuple[str, Array, Array]]:
    from sklearn.datasets import load_diabetes

    yield "Friedman-1", *simulate_friedman(3000, 10)
    random = np.random.default_rng(4)
    x = random.random((3000, 6))
    yield "Step", x, 2 * (x[:, 0] > 0.5) + random.normal(size=3000)
    yield "Noise", x, random.normal(size=3000)
    diabetes = load_diabetes()
    yield "Diabetes", diabetes.data, diabetes.target
    boston = run_r('keep("table", as.matrix(MASS::Boston))').values["table"]
    yield "Boston housing", boston[:, :-1], boston[:, -1]


def benchmark_accuracy() -> Iterator[list[object]]:
    for name, x, y in generate_accuracy_designs():
        tested = np.random.default_rng(5).random(len(y)) < 0.4
        work = Workload(name, x[~tested], y[~tested], 1000, 1000)
        script = GRF + 'keep("estimates", predict(grow(1000), test)$predictions)'
        grf = run_r(script, x=work.x, y=work.y, test=x[tested]).values["estimates"]
        own = compute_mse(work.grow(1000).predict(x[tested]), y[tested])
        yield [name, own, own / compute_mse(grf, y[tested])]


def parse_peak_megabytes(status: str) -> float:
    return next(int(line.split()[1]) for line in status.splitlines() if "VmHWM" in line) / 1024


def benchmark_memory(grf_trees: int) -> Iterator[list[object]]:
    """Each library in a process of its own, whose peak includes the interpreter and the data."""
    child = (
        "import forest; forest.Workload('', *forest.simulate_friedman(200000, 20), 0, 0)"
        ".grow(500, 0);"
        "print(open('/proc/self/status').read())"
    )
    done = subprocess.run(
        [sys.executable, "-c", child], cwd=HERE, check=True, capture_output=True, text=True
    )
    script = """
        grf::regression_forest(x, y, num.trees = trees, compute.oob.predictions = FALSE)
        status <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
        keep("peak", as.numeric(gsub("[^0-9]", "", status)) / 1024)"""
    x, y = simulate_friedman(200000, 20)
    grf = run_r(script, x=x, y=y, trees=grf_trees).values["peak"].item()
    own = parse_peak_megabytes(done.stdout)
    yield [own, grf, own / grf]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="times only the fits whose name has this text")
    only = parser.parse_args().only
    peers = ["grf", "ranger", "scikit-learn", "oneDAL"]
    print_table("Fitting a random forest", ["Work", "ms per tree", *peers], benchmark_fit(only))
    if only:
        return
    print_table("Other paths, 20,000 x 20", ["Path", "Speed"], benchmark_simd_and_threads())
    header = ["Training data", "Query", "ns per row and tree", "grf", "scikit-learn"]
    rows = [*benchmark_prediction(2000, 10, 500), *benchmark_prediction(20000, 20, 50)]
    print_table("Predicting from a random forest", header, rows)
    print_table(
        "Accuracy of a random forest", ["Data", "Test MSE", "Over grf's"], benchmark_accuracy()
    )
    if os.environ.get("RTREE_BENCH_LONG"):
        header = ["rtree, MB", "grf, MB", "Share"]
        print_table("Peak memory, 200,000 x 20, 500 trees", header, benchmark_memory(500))


if __name__ == "__main__":
    main()
