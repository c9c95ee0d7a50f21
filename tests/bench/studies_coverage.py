"""How often the intervals of target effects, sensitivity bounds, dose-response curves and panels
cover the truth. Usage: studies_coverage.py [REPLICATIONS [DESIGN...]]"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Array, print_table
from python import import_package

ROWS = 600
# An estimand's name, and its estimate, interval and true value.
Result = tuple[str, float, float, float, float]


def make_result(name: str, table: Any, row: int | str, truth: float) -> Result:
    return name, table[row, "estimate"], table[row, "lower"], table[row, "upper"], truth


def simulate_study(random: np.random.Generator, row_count: int) -> tuple[Array, Array, Array]:
    """x0 confounds the treatment, and the effect is 1 + x1."""
    x = random.normal(size=(row_count, 3))
    w = 1.0 * (random.random(row_count) < 0.5 + 0.25 * np.tanh(x[:, 0]))
    return x, w, x[:, 0] + w * (1 + x[:, 1]) + random.normal(size=row_count)


def simulate_doses(random: np.random.Generator, row_count: int) -> tuple[Array, Array, Array]:
    """The dose-response curve is 2 sin(dose)."""
    x = random.normal(size=(row_count, 3))
    dose = 0.5 * x[:, 0] + random.normal(size=row_count)
    return x, dose, 2 * np.sin(dose) + x[:, 0] + 0.3 * dose * x[:, 1] + random.normal(size=len(x))


def simulate_panel(
    random: np.random.Generator, unit_count: int, observed_share: float = 0.9
) -> dict[str, Array]:
    """Five periods, with adoption in period 2 or 3, and rows missing at random. x0 drives both
    adoption and the trend. The effect at event time e is 1 + e / 2 + x1 / 2."""
    x = random.normal(size=(unit_count, 2))
    is_adopter = random.random(unit_count) < 0.5 + 0.3 * np.tanh(x[:, 0])
    adoption = np.where(is_adopter, random.integers(2, 4, unit_count), np.inf)
    unit, period = np.divmod(np.flatnonzero(random.random(5 * unit_count) < observed_share), 5)
    treatment = period >= adoption[unit]
    effect = np.where(treatment, 1 + (period - adoption[unit]) / 2 + x[unit, 1] / 2, 0)
    noise = random.normal(size=(unit_count, 5)).cumsum(axis=1)[unit, period] / 2
    y = (2 * is_adopter + x[:, 1])[unit] + 0.5 * period * np.tanh(x[unit, 0]) + effect + noise
    y += random.normal(size=len(y)) / 2
    return {"X": x[unit], "y": y, "treatment": treatment, "unit": unit, "period": period}


def run_binary(rt: Any, random: np.random.Generator) -> Iterator[Result]:
    x, w, y = simulate_study(random, ROWS)
    forest = rt.CausalForest(threads=1).fit(x, y, treatment=w)
    target = random.normal(size=(ROWS, 3)) + np.array([0, 0.5, 0])
    yield make_result("target effect", forest.estimate_target_effect(target)[0], 0, 1.5)
    covariate = np.where(random.random(ROWS) < 0.2, np.nan, x[:, 1])
    projection = forest.linear_projection(covariates=covariate[:, None], population="treated")
    yield make_result("slope on the treated, 20% missing", projection, 1, 1)
    # The residual variance is 1, and E[1 / (e (1 - e))] is a one-dimensional integral.
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    moment = np.average(1 / (0.25 - (0.25 * np.tanh(nodes)) ** 2), weights=weights)
    bounds = forest.compute_sensitivity(0.1, 0.1)
    bias = np.sqrt(moment * 0.1 * 0.1 / 0.9)
    yield "lower sensitivity bound", bounds[0, "lower_bound"], bounds[0, "lower"], np.inf, 1 - bias
    yield "upper sensitivity bound", bounds[0, "upper_bound"], -np.inf, bounds[0, "upper"], 1 + bias


def run_doses(rt: Any, random: np.random.Generator) -> Iterator[Result]:
    x, dose, y = simulate_doses(random, ROWS)
    doses = [-1.5, 0, 1]
    curve = rt.CausalForest(threads=1).fit(x, y, treatment=dose).estimate_dose_response(doses)
    for row, value in enumerate(doses):
        yield make_result(f"mean outcome at dose {value}", curve, row, 2 * np.sin(value))


def run_panel(rt: Any, random: np.random.Generator) -> Iterator[Result]:
    forest = rt.PanelForest(threads=1).fit(**simulate_panel(random, ROWS))
    # The treated rows have the event times 0, 1, 2, 0 and 1.
    yield make_result("panel average", forest.average_effect(), 0, 1.4)
    effects, test = forest.estimate_event_study()
    for row, time in enumerate(effects["event_time"]):
        if time in (-2, 0, 2):
            yield make_result(f"event time {time:g}", effects, row, (time >= 0) * (1 + time / 2))
    yield "pre-trend test accepts", np.nan, 0, test[0, "p_value"], 0.05


DESIGNS = {"binary": run_binary, "doses": run_doses, "panel": run_panel}


def measure_coverage(design: str, replication_count: int) -> Iterator[list[object]]:
    results: dict[str, list[list[float]]] = {}
    for seed in range(replication_count):
        for name, *values in DESIGNS[design](import_package(), np.random.default_rng([18, seed])):
            results.setdefault(name, []).append(values)
    for name, rows in results.items():
        estimate, lower, upper, truth = np.transpose(rows)
        rate = np.mean((lower <= truth) & (truth <= upper))
        error = np.sqrt(rate * (1 - rate) / len(rows))
        yield [name, f"{rate:.1%}", f"{error:.1%}", np.mean(estimate - truth), np.std(estimate)]


def main() -> None:
    warnings.simplefilter("ignore", import_package().RtreeWarning)
    replication_count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    print_table(
        f"Coverage of 95% intervals in {replication_count} studies of {ROWS} rows or units",
        ["Estimand", "Coverage", "Monte Carlo error", "Bias", "Standard deviation"],
        (
            row
            for design in sys.argv[2:] or DESIGNS
            for row in measure_coverage(design, replication_count)
        ),
    )


if __name__ == "__main__":
    main()
