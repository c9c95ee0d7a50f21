"""Coverage of kernels' 95% intervals, for the tables in docs/kernel.md. It needs no peer."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from harness import Array, Data, Matrix, Option, Options, call, fit, print_table

Row = list[object]
Z = NormalDist().inv_cdf(0.975)


def is_covered(results: list[Array], truth: Array) -> Array:
    return np.asarray(abs(results[0] - truth) <= Z * results[1], dtype=np.float64)


def format_coverage(hits: list[Array]) -> list[str]:
    """A cell for each point, with a share for each output."""
    return [" / ".join(f"{v:.3f}" for v in np.atleast_1d(at)) for at in np.mean(hits, axis=0)]


def simulate_given_bandwidth(runs: int) -> Iterator[Row]:
    points = np.array([0.2, 0.4, 0.58])
    levels = [0.5, 0.9]
    quantiles = points[:, None] + np.outer(1 + points, [NormalDist().inv_cdf(p) for p in levels])
    truth = np.column_stack([points, quantiles])
    random = np.random.default_rng(1)
    hits: dict[tuple[int, str], list[Array]] = {}
    for _ in range(runs):
        x = random.beta(2, 5, 20_000)
        data = Data(x, outcome=x + (1 + x) * random.standard_normal(x.size))
        for degree in (0, 1):
            models = [
                fit("kernel", data, bandwidth=0.008, degree=degree, score=score, quantiles=levels)
                for score in ("mean", "quantile")
            ]
            for kind in ("sandwich", "closed_form"):
                parts = [m.predict_with_errors(points, kernel_variance=kind) for m in models]
                results = [np.column_stack(pair) for pair in zip(*parts, strict=True)]
                hits.setdefault((degree, kind), []).append(is_covered(results, truth))
    for (degree, kind), found in hits.items():
        yield [degree, kind, *format_coverage(found)]


def simulate_chosen_bandwidth(runs: int) -> Iterator[Row]:
    points = np.array([0, 0.25, 0.5, 0.75])
    cases: list[tuple[str, dict[str, Option]]] = [
        ("mean, cv", {}),
        ("mean, plug_in", {"bandwidth_rule": "plug_in"}),
        ("mean, adaptive", {"bandwidth_rule": "adaptive"}),
        ("median, plug_in", {"bandwidth_rule": "plug_in", "score": "quantile", "quantiles": [0.5]}),
    ]
    for name, options in cases:
        random = np.random.default_rng(2)
        hits: list[list[Array]] = [[], []]
        for _ in range(runs):
            x = random.random(1000)
            y = np.sin(2 * np.pi * x) + 0.5 * random.standard_normal(x.size)
            model = fit("kernel", Data(x, outcome=y), **options)
            for corrected in (0, 1):
                results = model.predict_with_errors(points, bias_correction=corrected)
                hits[corrected].append(is_covered(results, np.sin(2 * np.pi * points)))
        for corrected in (0, 1):
            yield [name, corrected, *format_coverage(hits[corrected])]


def simulate_forest_closed_form(runs: int) -> Iterator[Row]:
    points = np.linspace(0.05, 0.95, 20)
    for subsample in (1000, 200):
        random = np.random.default_rng(3)
        estimates, errors, equivalent = np.empty((3, runs, points.size))
        for run in range(runs):
            x = (np.sqrt(0.16 + 2.4 * random.random(1000)) - 0.4) / 1.2
            data = Data(x, outcome=np.sin(2 * np.pi * x) + random.standard_normal(x.size))
            forest = fit("forest", data, stages=1, trees=1000, sample_fraction=subsample / x.size)
            estimates[run] = forest.predict(points)
            results = (equivalent[run], errors[run], points.size)
            call("forest_predict_as_kernel", forest, data, Matrix(points), Options(), *results)
        coverage = is_covered([estimates, errors], np.sin(2 * np.pi * points)).mean()
        yield [
            subsample,
            float(coverage),
            float((errors**2).mean() / estimates.var(0, ddof=1).mean()),
        ]


def main() -> None:
    header = ["Degree", "Variance", "x = 0.2", "x = 0.4", "x = 0.58"]
    print_table(
        "Given bandwidth: mean / median / 0.9-quantile", header, simulate_given_bandwidth(1000)
    )
    header = ["Estimate", "bias_correction", "x = 0", "x = 0.25", "x = 0.5", "x = 0.75"]
    print_table("Chosen bandwidth", header, simulate_chosen_bandwidth(1000))
    header = ["s", "Coverage", "Estimated / true variance"]
    print_table("A forest's closed form", header, simulate_forest_closed_form(100))


if __name__ == "__main__":
    main()
