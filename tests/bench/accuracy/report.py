"""The study's Markdown tables. Every ratio is to grf's default on the same replications."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from cases import Case, Result
from designs import Design

Z_95 = 1.959964
Results = Mapping[Case, Result]


class Metrics(NamedTuple):
    risk: float
    coverage: float
    width: float
    speed: float


def compute_metrics(results: Results) -> Metrics:
    """Mean risk, coverage, standard error and fitting time over some replications."""
    rows = []
    for case, result in results.items():
        error = result.estimates - case.sample("test").truth
        known = case.design.suite != "real" and not np.isnan(result.std_errors).any()
        coverage = np.mean(np.abs(error) <= Z_95 * result.std_errors) if known else np.nan
        spread = result.std_errors.mean() if known else np.nan
        rows.append((np.mean(error**2), coverage, spread, result.fit_seconds))
    return Metrics(*np.array(rows).mean(axis=0))


def compute_ratios_to_grf(results: Results) -> Metrics:
    own, grf = (
        compute_metrics(results),
        compute_metrics({case: case.result("grf") for case in results}),
    )
    return Metrics(own.risk / grf.risk, own.coverage, own.width / grf.width, grf.speed / own.speed)


def group_by_design(results: Results) -> dict[Design, Metrics]:
    designs = dict.fromkeys(case.design for case in results)
    return {
        design: compute_ratios_to_grf(
            {c: result for c, result in results.items() if c.design == design}
        )
        for design in designs
    }


def compute_geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:.2f}"
        return str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines) + "\n"


def format_design_table(ours: Results) -> str:
    grf = group_by_design({case: case.result("grf") for case in ours})
    header = (
        "Suite",
        "Design",
        "Risk",
        "Coverage",
        "grf's coverage",
        "Width",
        "Times faster",
    )
    rows = (
        (
            d.suite,
            d.name + " (held out)" * d.held_out,
            *own[:2],
            grf[d].coverage,
            *own[2:],
        )
        for d, own in group_by_design(ours).items()
    )
    return format_table(header, rows)


def format_summary_table(ours: Results) -> str:
    figures = group_by_design(ours)
    rows = []
    for suite, held_out in dict.fromkeys((d.suite, d.held_out) for d in figures):
        part = [f for d, f in figures.items() if (d.suite, d.held_out) == (suite, held_out)]
        risk, coverage, width, speed = np.array(part).T
        name = (suite, "held out" if held_out else "development", len(part))
        intervals = (coverage.mean(), coverage.min(), width.mean())
        speeds = (compute_geometric_mean(speed), speed.min())
        rows.append((*name, compute_geometric_mean(risk), risk.max(), *intervals, *speeds))
    header = "Suite, Part, Designs, Risk, Worst, Coverage, Least, Width, Times faster, Least"
    return format_table(header.split(", "), rows)


def format_peer_table(methods: Mapping[str, Results]) -> str:
    """Each method's risk and mean coverage in each suite."""
    suites = list(dict.fromkeys(case.design.suite for case in methods["grf"]))
    rows = []
    for method, results in methods.items():
        figures = group_by_design(results)
        row = [method]
        for suite in suites:
            part = [f for design, f in figures.items() if design.suite == suite]
            cell = f"{compute_geometric_mean(f.risk for f in part):.2f}" if part else ""
            coverage = np.mean([f.coverage for f in part]) if part else np.nan
            row.append(cell if np.isnan(coverage) else f"{cell} ({coverage:.2f})")
        rows.append(row)
    return format_table(["Method", *suites], rows)
