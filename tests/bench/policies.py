"""Policy trees, values and budgets: time beside plain baselines, and coverage with --coverage N."""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import (
    Array,
    Data,
    Handle,
    Matrix,
    Model,
    Options,
    call,
    copy_table_columns,
    format_ratio,
    print_table,
    time_call,
)
from numpy.typing import NDArray
from policies_coverage import Design, predict_actions, print_coverage, simulate

FEATURE_COUNT = 10
BASELINE_ROWS = 2000
REPLICATES = 200


def simulate_rewards(
    row_count: int, arm_count: int, signal: float, value_count: int | None
) -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    x = random.random((row_count, FEATURE_COUNT))
    means = (x[:, :arm_count] - 0.5) * (1 + x[:, 1 : arm_count + 1])
    rewards = signal * means + random.normal(size=means.shape)
    return (x if value_count is None else np.floor(value_count * x)), rewards


def fit_policy(x: Array, rewards: Array, **options: int) -> Model:
    tree = Model("tree")
    call("tree_fit_policy", Data(x, outcome=rewards), Options(threads=1, **options), tree.out)
    return tree


def time_usual_search() -> float:
    """Returns the baseline's time on BASELINE_ROWS rows, after checking that the optima agree."""
    x, rewards = simulate_rewards(BASELINE_ROWS, 2, 1, None)
    gains, orders = rewards[:, 1] - rewards[:, 0], np.argsort(x.T).copy()
    with tempfile.TemporaryDirectory() as directory:
        source, library = Path(__file__).with_name("policies_baseline.c"), f"{directory}/search.so"
        subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
        search = ctypes.CDLL(library).search_depth_2
    search.restype = ctypes.c_double
    sizes, workspace = list(map(ctypes.c_int64, x.shape)), np.empty((len(x), 2))
    seconds, optimum = time_call(
        lambda: search(gains.ctypes, orders.ctypes, *sizes, workspace.ctypes)
    )
    np.testing.assert_allclose(gains @ predict_actions(fit_policy(x, rewards), x), optimum)
    return seconds


def time_searches() -> Iterator[list[object]]:
    baseline_seconds = time_usual_search()
    for row_count, arm_count, signal, value_count, options in [
        (BASELINE_ROWS, 2, 1, None, {}),
        (10_000, 2, 1, None, {}),
        (100_000, 2, 1, None, {}),
        (10_000, 2, 1, None, {"min_leaf": 500}),
        (10_000, 4, 1, None, {}),
        (10_000, 2, 1, None, {"max_depth": 5}),
        (2000, 2, 1, 32, {"max_depth": 3}),
        (2000, 2, 0, 32, {"max_depth": 3}),
        (2000, 4, 1, 32, {"max_depth": 3}),
    ]:
        x, rewards = simulate_rewards(row_count, arm_count, signal, value_count)
        seconds, _ = time_call(partial(fit_policy, x, rewards, **options), budget=1)
        settings = [f"{key}={value}" for key, value in {"max_depth": 2, **options}.items()]
        description = ", ".join(settings if signal else [*settings, "pure noise"])
        comparison: list[object] = [None, None]
        if arm_count == 2 and not options:
            usual = baseline_seconds * (row_count / BASELINE_ROWS) ** 2
            label = "measured" if row_count == BASELINE_ROWS else "extrapolated"
            comparison = [f"{usual:.3g} ({label})", format_ratio(usual, seconds)]
        yield [row_count, arm_count, value_count or "all", description, seconds, *comparison]


def compute_numpy_rewards(roles: dict[str, Array]) -> Array:
    effect, propensity, treated = roles["effect_fit"], roles["treatment_fit"], roles["treatment"]
    control = roles["outcome_fit"][:, None] - propensity * effect
    means = np.hstack([control, control + effect])
    weights = np.column_stack([1 - treated, treated]) / np.hstack([1 - propensity, propensity])
    rewards: Array = means + weights * (roles["outcome"][:, None] - means)
    return rewards


def estimate_numpy_value(roles: dict[str, Array], actions: Array) -> Array:
    rewards = compute_numpy_rewards(roles)
    chosen = np.where(actions == 1, rewards[:, 1], rewards[:, 0])
    scores = [chosen, chosen - rewards[:, 0], chosen - rewards[:, 1]]
    return np.array([[score.mean(), score.std(ddof=1) / len(score) ** 0.5] for score in scores]).T


def estimate_numpy_curve(roles: dict[str, Array], costs: Array, budgets: Array) -> Array:
    """One sort, and then cumulative sums over each half-sample."""
    rewards, effect = compute_numpy_rewards(roles), roles["effect_fit"][:, 0]
    order = np.argsort(-effect / costs)[: np.count_nonzero(effect > 0)]
    gains, costs, random = np.diff(rewards)[order, 0], costs[order], np.random.default_rng(0)

    def evaluate(is_selected: NDArray[np.int64]) -> Array:
        rows, count = np.flatnonzero(is_selected[order]), np.count_nonzero(is_selected)
        totals = np.interp(budgets * count, costs[rows].cumsum(), gains[rows].cumsum())
        return np.asarray(totals / count)

    halves = [evaluate(random.permutation(len(effect)) % 2) for _ in range(REPLICATES)]
    return np.array([evaluate(np.ones(len(effect), np.int64)), np.std(halves, axis=0, ddof=1)])


def call_summary(name: str, data: Data, *arguments: object) -> Array:
    table = Handle("table")
    call(f"forest_{name}", None, data, *arguments, Options(threads=1), table.out)
    columns = copy_table_columns(table)
    return np.array([columns["estimate"], columns["std_error"]])


def time_summaries() -> Iterator[list[object]]:
    for row_count in 10_000, 100_000:
        x, roles = simulate(Design(slope=2), row_count, np.random.default_rng(0))
        data, actions, costs = Data(x, None, **roles), np.round(x[:, 0]), 0.5 + x[:, 2]
        effects, budgets = Matrix(roles["effect_fit"]), np.linspace(0.02, 0.4, 20)
        for name, arguments, baseline in [
            (
                "estimate_policy_value",
                (Matrix(actions), None),
                partial(estimate_numpy_value, roles, actions),
            ),
            (
                "allocate_budget",
                (effects, Matrix(costs), budgets, len(budgets)),
                partial(estimate_numpy_curve, roles, costs, budgets),
            ),
        ]:
            seconds, actual = time_call(partial(call_summary, name, data, *arguments), repeats=7)
            baseline_seconds, expected = time_call(baseline, repeats=7, budget=1)
            np.testing.assert_allclose(actual[0], expected[0], atol=1e-9)
            ratio = format_ratio(baseline_seconds, seconds)
            yield [name, row_count, 1e3 * seconds, 1e3 * baseline_seconds, ratio]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", type=int, metavar="N", help="replications of each design")
    if replications := parser.parse_args().coverage:
        print_coverage(replications)
    else:
        print_table(
            f"Policy trees: {FEATURE_COUNT} features, one thread",
            ["Rows", "Arms", "Values", "Options", "Seconds", "Usual search, seconds", "Ratio"],
            time_searches(),
        )
        print_table(
            "Values and budgets: two arms, one thread",
            ["Call", "Rows", "Milliseconds", "NumPy, milliseconds", "Ratio"],
            time_summaries(),
        )
