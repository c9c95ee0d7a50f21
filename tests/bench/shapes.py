"""Fitting each score on each shape of data, beside grf: random forests, on one thread.

Both libraries get the same centring and make no out-of-bag estimates. Times are for the whole
fit over the number of trees; grf grows as many as take about a second, and at least 2.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from harness import Array, Data, fit, format_ratio, print_table, run_r, time_call

Random = np.random.Generator
Size = tuple[int, int]


@dataclass
class Shape:
    name: str
    size: Size
    draw: Callable[[Random, Size], Array] = lambda random, size: random.normal(size=size)
    levels: dict[int, int] = field(default_factory=dict)


def draw_tied(random: Random, size: Size) -> Array:
    return np.round(2 * random.normal(size=size))


def draw_sparse(random: Random, size: Size) -> Array:
    return 1.0 * (random.random(size) < 0.1)


def draw_categorical(random: Random, size: Size) -> Array:
    x = random.normal(size=size)
    x[:, 1:4] = random.integers(40, size=(size[0], 3))
    return x


def draw_missing(random: Random, size: Size) -> Array:
    return np.where(random.random(size) < 0.2, np.nan, random.normal(size=size))


def draw_column_major(random: Random, size: Size) -> Array:
    return np.asfortranarray(random.lognormal(size=size))


SHAPES = [
    Shape("200 x 8", (200, 8)),
    Shape("5,000 x 1", (5000, 1)),
    Shape("3,000 x 2,000", (3000, 2000)),
    Shape("10,000 x 30, tied", (10_000, 30), draw_tied),
    Shape("20,000 x 100, sparse 0/1", (20_000, 100), draw_sparse),
    Shape(
        "8,000 x 12, three of 40 levels", (8000, 12), draw_categorical, dict.fromkeys((1, 2, 3), 40)
    ),
    Shape("30,000 x 15, 20% missing", (30_000, 15), draw_missing),
    Shape("100,000 x 25, column-major", (100_000, 25), draw_column_major),
    Shape("1,000,000 x 10", (1_000_000, 10)),
]
PEERS = {
    "mean": "regression_forest(x, outcome",
    "probability": "probability_forest(x, factor(outcome)",
    "quantile": "quantile_forest(x, outcome",
    "causal": "causal_forest(x, outcome, treatment, outcome_fit, treatment_fit",
    "instrumental": "instrumental_forest(x, outcome, treatment, instrument, outcome_fit, "
    "treatment_fit, instrument_fit",
    "survival": "survival_forest(x, outcome, event, fast.logrank = TRUE",
}
SCRIPT = """
grow <- function(trees) grf::{call}, num.trees = trees, num.threads = 1,
                             compute.oob.predictions = FALSE)
invisible(loadNamespace("grf"))
timed("fit", grow(trees), repeats = 2, budget = 0.5)
"""


def draw_roles(score: str, x: Array, random: Random) -> dict[str, Array]:
    rows, columns = x.shape
    a, b, c = (np.nan_to_num(x[:, j % columns]) for j in range(3))
    mean, noise = np.tanh(a) + np.sin(b) * (c > 0), random.normal(size=rows)
    z, half = 1.0 * (random.random(rows) < 0.5), np.full(rows, 0.5)
    w = z if score == "causal" else np.where(random.random(rows) < 0.3, 1 - z, z)
    y = mean + (w - 0.5) * np.cos(a) + noise
    effect = {"outcome": y, "treatment": w, "outcome_fit": mean, "treatment_fit": half}
    return {
        "probability": {"outcome": 1.0 * np.digitize(y, [-0.5, 0.5])},
        "causal": effect,
        "instrumental": {**effect, "instrument": z, "instrument_fit": half},
        "survival": {"outcome": np.round(np.exp(y / 2), 2), "event": 1.0 * (noise < 0.5)},
    }.get(score, {"outcome": y})


def time_per_tree(shape: Shape, score: str) -> tuple[float, float]:
    """For grf, and for rtree."""
    random = np.random.default_rng(7)
    x = shape.draw(random, shape.size)
    roles = draw_roles(score, x, random)
    cells = shape.size[0] * min(shape.size[1] + 2, 50)
    theirs, ours = (2 * int(np.clip(budget / cells, 1, 1000)) for budget in (2e6, 5e7))
    ours = max(ours, 40)
    peer = run_r(SCRIPT.format(call=PEERS[score]), x=x, trees=theirs, **roles).seconds["fit"]
    # A range of trees, since a whole causal forest also makes its out-of-bag estimates.
    own, _ = time_call(
        lambda: fit(
            "forest",
            Data(x, shape.levels, **roles),
            score=score,
            stages=1,
            trees=ours + 2,
            tree_count=ours,
            threads=1,
        ),
        budget=0.5,
    )
    return peer / theirs, own / ours


def benchmark_shapes(shapes: list[Shape], scores: list[str]) -> Iterator[list[object]]:
    factors = []
    for shape in shapes:
        pairs = [time_per_tree(shape, score) for score in scores]
        factors.append([peer / own for peer, own in pairs])
        yield [shape.name, *(format_ratio(*pair) for pair in pairs)]
    logs = np.log(factors)
    overall = format_ratio(np.exp(logs.mean()), 1)
    yield [
        f"Geometric mean: {overall}",
        *(format_ratio(np.exp(mean), 1) for mean in logs.mean(axis=0)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of a shape's name")
    parser.add_argument("--scores", nargs="+", choices=PEERS, default=list(PEERS))
    given = parser.parse_args()
    shapes = [shape for shape in SHAPES if given.only in shape.name]
    rows = benchmark_shapes(shapes, given.scores)
    print_table("Times faster than grf, for each tree", ["Data", *given.scores], rows)


if __name__ == "__main__":
    main()
