"""Fits on Dask arrays, on a local cluster: the speed-up, a table above the memory limit with a
killed worker, and a projection to 10^9 rows.

Usage: cluster.py [speed [ROWS] | memory [MEMORY_LIMIT_MEGABYTES]]
"""

from __future__ import annotations

import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import rtree_stats as rt
from distributed import Client, LocalCluster, wait
from numpy.typing import NDArray

PROJECTED_ROWS = 10**9
PROJECTED_WORKERS = 256
MAX_ROUNDS = 200
ASSUMED_BYTES_PER_SECOND = 1.25e8  # 1 Gbit/s on each machine


def compute_mean(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """Friedman's first function."""
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]


def simulate_table(row_count: int, feature_count: int, partition_rows: int) -> tuple[Any, Any]:
    random = da.random.default_rng(0)
    x = random.random((row_count, feature_count), chunks=(partition_rows, -1))
    noise = random.normal(0, 2, row_count, chunks=partition_rows)
    return x, x.map_blocks(compute_mean, drop_axis=1, dtype=float, meta=np.empty(0)) + noise


def compute_risk(forest: rt.RegressionForest) -> float:
    queries = np.random.default_rng(1).random((20_000, forest.n_features_in_))
    return float(np.mean((forest.predict(queries) - compute_mean(queries)) ** 2))


def get_peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1.024e-3


@contextmanager
def start_cluster(worker_count: int, memory_limit: int | None = None) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            preload=["rtree_stats._blocks"],
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def print_projection(forest: Any, worker_seconds: float, client_seconds: float) -> None:
    """Scales the measured parts of a fit on two workers, as if every part grew with the rounds."""
    growth = MAX_ROUNDS / min(1.25 * forest.n_stages_ + 5, MAX_ROUNDS)
    step_count, sum_bytes = forest._blocks.step_count, forest._blocks.sum_bytes
    compute = worker_seconds / forest.n_rows_ * growth * PROJECTED_ROWS / PROJECTED_WORKERS
    coordination = client_seconds / 2 * growth * PROJECTED_WORKERS
    shuffle_bytes = 8 * (forest.n_features_in_ + 1) * PROJECTED_ROWS
    step_bytes = 2 * sum_bytes * growth * PROJECTED_WORKERS
    transfer = (shuffle_bytes / PROJECTED_WORKERS + step_bytes) / ASSUMED_BYTES_PER_SECOND
    print(
        f"\nMeasured on two workers: {forest.n_stages_} rounds, {step_count} sums of "
        f"{sum_bytes / 1e6:.1f} MB in all, {worker_seconds / forest.n_rows_ * 1e6:.1f} us of "
        f"worker CPU for each row, and {client_seconds:.1f} s of client and scheduler CPU.\n"
        f"PROJECTION, not measured, to {PROJECTED_ROWS:.0e} rows, {MAX_ROUNDS} rounds and "
        f"{PROJECTED_WORKERS} one-thread workers at 1 Gbit/s: {compute:.0f} s of computation, "
        f"{coordination:.0f} s of coordination, and {transfer:.0f} s to transfer "
        f"{shuffle_bytes / 1e9:.0f} GB of rows and {step_bytes / 1e9:.0f} GB of sums."
    )


def benchmark_speed(row_count: int = 3_000_000, feature_count: int = 20) -> None:
    print(f"| Workers, on {row_count:,} x {feature_count} | Fit (s) | Speed-up | Risk |")
    print("|---|---|---|---|")
    seconds = []
    for worker_count in 1, 2:
        with start_cluster(worker_count) as client:
            x, y = client.persist(simulate_table(row_count, feature_count, row_count // 8))
            wait([x, y])
            start, client_start = time.perf_counter(), time.process_time()
            worker_start = sum(client.run(time.process_time).values())
            forest = rt.RegressionForest(progress=False).fit(x, y)
            seconds.append(time.perf_counter() - start)
            client_seconds = time.process_time() - client_start
            worker_seconds = sum(client.run(time.process_time).values()) - worker_start
            print(
                f"| {worker_count} | {seconds[-1]:.1f} ({worker_seconds:.1f} of worker CPU) | "
                f"{seconds[0] / seconds[-1]:.2f} | {compute_risk(forest):.5f} |",
                flush=True,
            )
    print_projection(forest, worker_seconds, client_seconds)


def benchmark_memory(limit_megabytes: int = 900, worker_count: int = 10) -> None:
    feature_count, killed_step = 200, 40
    row_count = 2 * limit_megabytes * 10**6 // (8 * feature_count)
    with start_cluster(worker_count, limit_megabytes * 10**6) as client:
        processes = set(client.run(os.getpid).values())

        def kill_worker(_: str, step: int, total: int) -> None:
            if step == killed_step:
                os.kill(min(processes), signal.SIGKILL)

        x, y = simulate_table(row_count, feature_count, 15_000)
        forest = rt.RegressionForest(progress=kill_worker).fit(x, y)
        truth = x.map_blocks(compute_mean, drop_axis=1, dtype=float, meta=np.empty(0))
        oob_risk = ((forest.predict_oob() - truth) ** 2).mean().compute()
        print(
            "| Table (MB) | Limit | Worker peak | Client peak | Workers lost | Risk | Out of bag |"
        )
        print("|---|---|---|---|---|---|---|")
        print(
            f"| {x.nbytes / 1e6:.0f} | {limit_megabytes} | "
            f"{max(client.run(get_peak_megabytes).values()):.0f} | {get_peak_megabytes():.0f} | "
            f"{len(processes - set(client.run(os.getpid).values()))} | "
            f"{compute_risk(forest):.5f} | {oob_risk:.5f} |\n"
        )


if __name__ == "__main__":
    # The client's peak memory is measured first.
    benchmarks = {"memory": benchmark_memory, "speed": benchmark_speed}
    for name in sys.argv[1:2] or benchmarks:
        benchmarks[name](*map(int, sys.argv[2:]))
