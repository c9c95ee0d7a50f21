"""The single tree against rpart and scikit-learn: test error, and the time to grow and prune.

    tree.py [accuracy | speed]

With no argument it runs both. rpart grows to the same leaf size, with cp = 0 and no surrogate or
competing splits, and is pruned at the least error of its 10-fold cross-validation. That takes time
quadratic in the rows, so it is left out at a million.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import statsmodels.api as sm
from harness import Array, Data, compute_mse, fit, format_ratio, get, print_table, run_r, time_call
from sklearn import datasets
from sklearn.tree import DecisionTreeRegressor

RPART = """
grow <- function(x, y, folds) rpart::rpart(y ~ ., data.frame(x, y = y), method = "anova",
  control = rpart::rpart.control(minsplit = 10, minbucket = 5, cp = 0, xval = folds,
                                 maxcompete = 0, maxsurrogate = 0))
pruned <- function(x, y) {
  full <- grow(x, y, 10)
  rpart::prune(full, cp = full$cptable[which.min(full$cptable[, "xerror"]), "CP"] * (1 + 1e-9))
}
set.seed(1)
"""

Random = np.random.Generator
Design = Callable[[Array, Random], Array]


def compute_friedman_mean(x: Array) -> Array:
    mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return np.asarray(mean + 10 * x[:, 3] + 5 * x[:, 4])


def compute_wave(x: Array) -> Array:
    return np.sin(2 * np.pi * x[:, 0])


def draw_noise(x: Array, random: Random) -> Array:
    return random.normal(size=len(x))


# Columns, and the outcome given uniform covariates.
DESIGNS: dict[str, tuple[int, Design]] = {
    "noise": (10, draw_noise),
    "sine": (1, lambda x, r: compute_wave(x) + 0.5 * draw_noise(x, r)),
    "sine, 9 idle columns": (10, lambda x, r: compute_wave(x) + 0.5 * draw_noise(x, r)),
    "sine, growing variance": (
        1,
        lambda x, r: compute_wave(x) + (0.1 + 1.4 * x[:, 0] ** 2) * draw_noise(x, r),
    ),
    "sine, t3 noise": (3, lambda x, r: compute_wave(x) + 0.5 * r.standard_t(3, len(x))),
    "steps": (1, lambda x, r: np.floor(5 * x[:, 0]) % 3 + draw_noise(x, r)),
    "Friedman-1": (10, lambda x, r: compute_friedman_mean(x) + draw_noise(x, r)),
    "Friedman-1, sd 5": (10, lambda x, r: compute_friedman_mean(x) + 5 * draw_noise(x, r)),
    "XOR": (5, lambda x, r: 2.0 * ((x[:, 0] > 0.5) ^ (x[:, 1] > 0.5)) + draw_noise(x, r)),
    "product, sd 0.01": (2, lambda x, r: x[:, 0] * x[:, 1] + 0.01 * draw_noise(x, r)),
    "binary": (5, lambda x, r: (r.logistic(size=len(x)) < 4 * (x[:, 0] - x[:, 1])).astype(float)),
    "counts": (5, lambda x, r: r.poisson(np.exp(2 * x[:, 0] * x[:, 1])).astype(float)),
}

# Features, outcome, and a column of 1 for the training rows of each replication.
Case = tuple[Array, Array, Array]


def simulate_case(name: str, rows: int, replications: int) -> Case:
    columns, outcome = DESIGNS[name]
    random = np.random.default_rng(rows)
    total = rows * replications + 3000
    x = random.random((total, columns))
    return x, outcome(x, random), 1.0 * (np.arange(total)[:, None] // rows == range(replications))


def load_real_datasets() -> Iterator[tuple[str, Array, Array]]:
    for name in ("diabetes", "breast_cancer", "digits"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, x, y
    for name in ("anes96", "fair", "randhie"):
        table = getattr(sm.datasets, name).load_pandas()
        yield name, np.asarray(table.exog, dtype=float), np.asarray(table.endog, dtype=float)
    engel = sm.datasets.engel.load_pandas().data
    yield "engel", engel[["income"]].to_numpy(), engel["foodexp"].to_numpy()


def generate_cases() -> Iterator[tuple[str, Case]]:
    for name in DESIGNS:
        for rows, replications in ((200, 20), (2000, 5)):
            yield name, simulate_case(name, rows, replications)
    for name, x, y in load_real_datasets():
        random = np.random.default_rng(1)
        splits = 30 if len(y) < 1000 else 5
        training = [random.permutation(len(y)) < 0.8 * len(y) for _ in range(splits)]
        yield name, (x, y, np.transpose(training).astype(float))


def compute_test_errors(case: Case) -> Array:
    """The mean test error of the default and of shrinkage, over that of rpart."""
    x, y, training = case
    held_out = ~training.any(axis=1) if len(y) - training.sum() >= 3000 else None
    testing = 1 - training if held_out is None else np.outer(held_out, np.ones(len(training.T)))
    script = """keep("error", mean(sapply(seq_len(ncol(training)), function(r) {
      train <- training[, r] == 1; test <- testing[, r] == 1
      tree <- pruned(data.frame(x)[train, , drop = FALSE], y[train])
      mean((predict(tree, data.frame(x)[test, , drop = FALSE]) - y[test])^2) })))"""
    peer = run_r(RPART + script, x=x, y=y, training=training, testing=testing).values["error"]
    errors = [
        [
            compute_mse(
                fit("tree", Data(x[train], outcome=y[train]), shrink=on).predict(x[test]), y[test]
            )
            for on in (0, 1)
        ]
        for train, test in zip(training.T == 1, testing.T == 1, strict=True)
    ]
    return np.asarray(np.mean(errors, axis=0) / peer.item())


def benchmark_accuracy() -> Iterator[list[object]]:
    ratios = []
    for name, case in generate_cases():
        ratios.append(compute_test_errors(case))
        yield [name, f"{case[2][:, 0].sum():,.0f}", *(f"{value:.3f}" for value in ratios[-1])]
    yield ["**geometric mean**", None, *(f"{v:.3f}" for v in np.exp(np.log(ratios).mean(axis=0)))]
    yield ["**worst**", None, *(f"{value:.3f}" for value in np.max(ratios, axis=0))]


def benchmark_speed(rows: int, with_rpart: bool) -> list[object]:
    random = np.random.default_rng(rows)
    x, test = random.random((rows, 10)), random.random((5000, 10))
    y, truth = compute_friedman_mean(x) + draw_noise(x, random), compute_friedman_mean(test)
    data = Data(x, outcome=y)
    pruning, tree = time_call(partial(fit, "tree", data, threads=1), repeats=20)
    growing, full = time_call(partial(fit, "tree", data, threads=1, prune="none"), repeats=20)
    peer = DecisionTreeRegressor(min_samples_leaf=5, random_state=0)
    sklearn, _ = time_call(partial(peer.fit, x, y), repeats=10)
    row = [f"{rows:,}", growing * 1e3, format_ratio(sklearn, growing)]
    row += [f"{get('tree_leaves', full) / peer.get_n_leaves():.3f}", pruning * 1e3]
    if not with_rpart:
        return [*row, None, None]
    script = """tree <- timed("fit", pruned(x, y))
      keep("estimates", predict(tree, data.frame(test)))"""
    rpart = run_r(RPART + script, x=x, y=y, test=test)
    risk = compute_mse(tree.predict(test), truth) / compute_mse(rpart.values["estimates"], truth)
    return [*row, format_ratio(rpart.seconds["fit"], pruning), risk]


def print_speed(sizes: dict[int, bool]) -> None:
    header = ["Rows", "Growing, ms", "Against scikit-learn", "Leaves / its leaves"]
    header += ["Growing and pruning, ms", "Against rpart with CV", "Risk / its risk"]
    rows = (benchmark_speed(*size) for size in sizes.items())
    print_table("Single tree: Friedman-1, 10 columns, one thread", header, rows)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["accuracy", "speed"]
    if "accuracy" in parts:
        title = "Single tree: test error / that of rpart with 10-fold cross-validation"
        print_table(
            title, ["Data", "Training rows", "Default", "With shrink"], benchmark_accuracy()
        )
    if "speed" in parts:
        print_speed({2000: True, 20_000: True, 1_000_000: False})
