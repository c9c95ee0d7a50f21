"""Kernel regression against KernSmooth, locfit and np. Every library runs on one thread, and
rtree's times include making the data handle, fitting and predicting."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np
from harness import (
    Array,
    Data,
    Option,
    compute_mse,
    describe_machine,
    fit,
    format_ratio,
    print_table,
    run_r,
    time_call,
)

Row = list[object]


def time_kernel_fit(x: Array, y: Array, at: Array, **options: Option) -> tuple[float, Array]:
    return time_call(
        lambda: fit("kernel", Data(x, outcome=y), threads=1, **options).predict(at, threads=1),
        repeats=7,
    )


def compute_reference_fit(x: Array, y: Array, grid: Array, bandwidth: float) -> Array:
    order = np.argsort(x)
    x, y = x[order], y[order]
    estimates = []
    for point in grid:
        near = slice(*np.searchsorted(x, [point - 9 * bandwidth, point + 9 * bandwidth]))
        u = (x[near] - point) / bandwidth
        w = np.exp(-u * u / 2)
        s0, s1, s2, t0, t1 = w.sum(), w @ u, w @ (u * u), w @ y[near], w @ (u * y[near])
        estimates.append((s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1))
    return np.array(estimates)


def benchmark_one_feature() -> Iterator[Row]:
    random = np.random.default_rng(1)
    x = random.random(1_000_000)
    y = np.sin(2 * np.pi * x) + 0.5 * random.standard_normal(x.size)
    grid = np.linspace(x.min(), x.max(), 401)
    truth = np.sin(2 * np.pi * grid)
    peer = run_r(
        """
        library(KernSmooth); library(locfit)
        keep("dpill", timed("dpill", locpoly(x, y, bandwidth = dpill(x, y)))$y)
        keep("locfit", timed("locfit", predict(locfit(y ~ lp(x)), grid)))
        keep("401", timed("401", locpoly(x, y, bandwidth = 0.01), 7)$y)
        fine <- timed("4001", locpoly(x, y, bandwidth = 0.01, gridsize = 4001), 7)
        keep("4001", fine$y[seq(1, 4001, 10)])""",
        x=x,
        y=y,
        grid=grid,
    )
    for rule in ("cv", "plug_in"):
        seconds, own = time_kernel_fit(x, y, grid, bandwidth_rule=rule)
        for key, name in (("dpill", "dpill + locpoly"), ("locfit", "locfit")):
            errors = [compute_mse(own, truth), compute_mse(peer.values[key], truth)]
            work = f"1,000,000 x 1, bandwidth by {rule}"
            yield [
                work,
                name,
                seconds * 1e3,
                format_ratio(peer.seconds[key], seconds),
                *errors,
                "risk",
            ]
    exact = compute_reference_fit(x, y, grid, 0.01)
    for bins, key in ((1000, "401"), (4000, "4001"), (0, "4001")):
        seconds, own = time_kernel_fit(x, y, grid, bandwidth=0.01, kernel_bins=bins)
        errors = [float(abs(got - exact).max() / y.std()) for got in (own, peer.values[key])]
        work = "1,000,000 x 1, given bandwidth, " + (f"{bins:,} bins" if bins else "exact")
        speed = format_ratio(peer.seconds[key], seconds)
        yield [work, f"locpoly, grid of {key}", seconds * 1e3, speed, *errors, "gap"]


def compute_surface(x: Array) -> Array:
    return np.asarray(np.sin(6 * x[:, 0]) + 2 * x[:, 1] ** 2)


def benchmark_three_features() -> Iterator[Row]:
    random = np.random.default_rng(2)
    x, test = random.random((10_000, 3)), random.random((10_000, 3))
    y = compute_surface(x) + 0.5 * random.standard_normal(len(x))
    bandwidth = [0.05, 0.1, 0.2]
    peer = run_r(
        """
        library(np); options(np.messages = FALSE); set.seed(1)
        for (type in c("lc", "ll")) keep(type, fitted(timed(type,
            npreg(bws = bandwidth, txdat = x, tydat = y, exdat = test, regtype = type), 1)))
        x <- x[1:2000, ]; y <- y[1:2000]
        chosen <- timed("cv", npregbw(xdat = x, ydat = y, regtype = "ll", nmulti = 1))
        keep("cv", fitted(npreg(bws = chosen, txdat = x, tydat = y, exdat = test)))""",
        x=x,
        y=y,
        test=test,
        bandwidth=bandwidth,
    )
    seconds, model = time_call(lambda: fit("kernel", Data(x[:2000], outcome=y[:2000]), threads=1))
    errors = [
        compute_mse(got, compute_surface(test)) for got in (model.predict(test), peer.values["cv"])
    ]
    speed = format_ratio(peer.seconds["cv"], seconds)
    name = "npregbw, one start (its default is three)"
    yield ["2,000 x 3, cross-validation", name, seconds * 1e3, speed, *errors, "risk"]
    for degree, key in enumerate(("lc", "ll")):
        seconds, own = time_kernel_fit(x, y, test, bandwidth=bandwidth, degree=degree)
        errors = [compute_mse(got, compute_surface(test)) for got in (own, peer.values[key])]
        work = f"10,000 x 3 at 10,000 points, degree {degree}"
        yield [
            work,
            "npreg",
            seconds * 1e3,
            format_ratio(peer.seconds[key], seconds),
            *errors,
            "risk",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, nargs="+", choices=(1, 3), default=(1, 3))
    benchmarks = {1: benchmark_one_feature, 3: benchmark_three_features}
    rows = (row for count in parser.parse_args().features for row in benchmarks[count]())
    print(describe_machine(), end="\n\n")
    header = ["Work", "Peer", "rtree, ms", "Speed-up", "rtree's error", "Peer's error", "Error is"]
    print_table("Kernel regression", header, rows)
    print("Risk is the mean squared error against the true function. Gap is the largest distance")
    print("from the direct sum, in standard deviations of the outcome.")


if __name__ == "__main__":
    main()
