"""The Python package: its cost over the C calls, its speed beside Python's forests, and Dask."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import harness
import numpy as np
from harness import ROOT, Array, compute_mse, format_ratio, print_table, time_call

TREES = 100
LEAF = 5
QUERIES = 100_000
# As many distinct rows as a bootstrap draws, every column at every node, and no honesty.
CLASSIC = {"honesty": 0, "sample_fraction": 0.632, "min_child_fraction": 0, "mtry": 1000}


@cache
def import_package() -> Any:
    """This checkout's package, on the library that the harness has built."""
    built = Path(harness.load_library()._name)
    directory, source = built.parent / "python", ROOT / "lib/bindings/python"
    shutil.rmtree(directory, ignore_errors=True)
    copy = shutil.copytree(source / "rtree_stats", directory / "rtree_stats")
    (copy / built.name).symlink_to(built)
    declare = [source / "declare.py", ROOT / "include/rtree/rtree.h", copy / "_ffi.py"]
    subprocess.run([sys.executable, *map(str, declare)], check=True, stdout=subprocess.DEVNULL)
    sys.path.insert(0, str(directory))
    return importlib.import_module("rtree_stats")


class Dataset(NamedTuple):
    """Friedman's first function, and beside it an experiment with a smooth effect."""

    x: Array
    mean: Array
    y: Array
    w: Array
    effect: Array
    treated_y: Array


def simulate_dataset(rows: int, seed: int = 0) -> Dataset:
    random = np.random.default_rng(seed)
    x, noise = random.uniform(size=(rows, 10)), random.normal(size=rows)
    mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    w, effect = random.integers(2, size=rows).astype(float), 4 * x[:, 0] * x[:, 1]
    return Dataset(x, mean, mean + noise, w, effect, x[:, 2] + (w - 0.5) * effect + noise)


def benchmark_overhead() -> Iterator[list[object]]:
    """The baseline calls the library directly, with no callback and no checks of its own."""
    for rows, trees in (500, 2000), (20_000, 100):
        study, test = simulate_dataset(rows), simulate_dataset(5000, 1).x
        options: dict[str, Any] = {"trees": trees, "stages": 1, "threads": 1}
        forest = import_package().RegressionForest(**options)
        data = harness.Data(study.x, outcome=study.y)
        fits = (
            partial(harness.fit, "forest", data, **options),
            partial(forest.fit, study.x, study.y),
        )
        predictions = partial(fits[0]().predict, test, threads=1), partial(fits[1]().predict, test)
        for work, pair in ("fit", fits), ("predict 5,000 rows", predictions):
            direct, wrapped = np.min(
                [[time_call(one, 1)[0] for one in pair] for _ in range(7)], axis=0
            )
            yield [f"{rows:,} rows, {trees:,} trees", work, f"{wrapped / direct - 1:+.1%}"]


Predictor = Callable[[Array], Any]
Fit = Callable[[Dataset], Predictor]


def create_estimator(kind: str, **options: Any) -> Any:
    return getattr(import_package(), kind)(
        trees=TREES, min_leaf=LEAF, stages=1, threads=1, **options
    )


def create_rtree_fits() -> dict[str, Fit]:
    def causal(s: Dataset, **fits: float) -> Any:
        return create_estimator("CausalForest").fit(s.x, s.treated_y, treatment=s.w, **fits).predict

    return {
        "mean": lambda s: create_estimator("RegressionForest", **CLASSIC).fit(s.x, s.y).predict,
        "median": lambda s: partial(
            create_estimator("QuantileForest", **CLASSIC).fit(s.x, s.y).predict, quantiles=0.5
        ),
        "honest mean": lambda s: (
            create_estimator("RegressionForest", mtry=1000).fit(s.x, s.y).predict
        ),
        "effect": partial(causal, outcome_fit=0, treatment_fit=0),
        "centred effect": causal,
    }


def create_peer_fits() -> list[tuple[str, str, Fit]]:
    import lightgbm
    import ydf
    from econml import dml, grf
    from quantile_forest import RandomForestQuantileRegressor
    from sklearn.ensemble import RandomForestRegressor
    from sklearnex.ensemble import RandomForestRegressor as OneDal

    usual = {"n_estimators": TREES, "min_samples_leaf": LEAF, "n_jobs": 1, "random_state": 0}
    honest = {**usual, "max_samples": 0.5, "subforest_size": 2}
    # Two folds of these match one nuisance model: 50 trees, each split on a quarter of the rows.
    nuisance = RandomForestRegressor(25, max_samples=0.5, min_samples_split=6, random_state=0)

    def centred(s: Dataset) -> Any:
        model = dml.CausalForestDML(model_y=nuisance, model_t=nuisance, **honest)
        return model.fit(s.treated_y, s.w, X=s.x).effect

    def light(s: Dataset) -> Any:
        bags = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.632, "num_threads": 1}
        leaves = {"min_data_in_leaf": LEAF, "num_leaves": len(s.x) // LEAF, "verbose": -1}
        booster = lightgbm.train({**bags, **leaves}, lightgbm.Dataset(s.x, s.y), TREES)
        return partial(booster.predict, num_threads=1)

    def yggdrasil(s: Dataset) -> Any:
        shape = {
            "num_trees": TREES,
            "min_examples": LEAF,
            "max_depth": -1,
            "num_candidate_attributes": -1,
        }
        learner = ydf.RandomForestLearner(
            "y", task=ydf.Task.REGRESSION, num_threads=1, compute_oob_performances=False, **shape
        )
        model = learner.train({"x": s.x, "y": s.y}, verbose=0)
        return lambda x: model.predict({"x": x}, num_threads=1)

    return [
        ("scikit-learn", "mean", lambda s: RandomForestRegressor(**usual).fit(s.x, s.y).predict),
        ("oneDAL (binned)", "mean", lambda s: OneDal(**usual).fit(s.x, s.y).predict),
        ("LightGBM (rf, binned)", "mean", light),
        ("YDF", "mean", yggdrasil),
        (
            "quantile-forest",
            "median",
            lambda s: RandomForestQuantileRegressor(**usual).fit(s.x, s.y).predict,
        ),
        (
            "econml.grf",
            "honest mean",
            lambda s: grf.RegressionForest(**honest).fit(s.x, s.y).predict,
        ),
        (
            "econml.grf",
            "effect",
            lambda s: grf.CausalForest(**honest).fit(s.x, s.w, s.treated_y).predict,
        ),
        ("CausalForestDML", "centred effect", centred),
    ]


def time_predictions(predict: Predictor, x: Array) -> tuple[float, float, float, Any]:
    """Seconds for 1 and for 100 rows, as means over 20 different batches, and for all rows."""

    def batches(size: int) -> float:
        parts = [x[first : first + size] for first in range(0, 20 * size, size)]
        return time_call(lambda: [predict(part) for part in parts], 5, 0.2)[0] / 20

    return batches(1), batches(100), *time_call(lambda: predict(x), 3, 0.3)


def benchmark_peers(rows: int, order: Literal["C", "F"]) -> Iterator[list[object]]:
    study, test = (
        drawn._replace(x=np.asarray(drawn.x, order=order))
        for drawn in (simulate_dataset(rows), simulate_dataset(QUERIES, 1))
    )
    for name, work, fit in create_peer_fits():
        truth = test.effect if "effect" in work else test.mean
        times, errors = [], []
        for side in fit, create_rtree_fits()[work]:
            seconds, predict = time_call(partial(side, study), 3, 0.4)
            *speeds, estimates = time_predictions(predict, test.x)
            times.append([seconds, *speeds])
            errors.append(compute_mse(estimates, truth))
        yield [f"{rows:,}", name, work, *map(format_ratio, *times), errors[1], errors[0]]


def benchmark_compilers() -> Iterator[list[object]]:
    """These only predict, here with scikit-learn's trees. Compiling them limits the size."""
    import tl2cgen
    import treelite
    from sklearn.ensemble import RandomForestRegressor

    study, test = simulate_dataset(1000), simulate_dataset(QUERIES, 1)
    grown = RandomForestRegressor(TREES, min_samples_leaf=LEAF, random_state=0)
    model = treelite.sklearn.import_model(grown.fit(study.x, study.y))
    # TL2cgen logs to the standard output, where the tables go.
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(sys.stderr):
        path = f"{directory}/forest.so"
        tl2cgen.export_lib(model, "gcc", path, params={"parallel_comp": 8})
        compiled = tl2cgen.Predictor(path, nthread=1)
    *own, estimates = time_predictions(create_rtree_fits()["mean"](study), test.x)
    peers: dict[str, Predictor] = {
        "Treelite": lambda x: treelite.gtil.predict(model, x, nthread=1),
        "TL2cgen": lambda x: compiled.predict(tl2cgen.DMatrix(x)),
    }
    for name, predict in peers.items():
        *times, theirs = time_predictions(predict, test.x)
        errors = compute_mse(estimates, test.mean), compute_mse(theirs, test.mean)
        yield ["1,000", name, "mean", None, *map(format_ratio, times, own), *errors]


def benchmark_dask(rows: int = 100_000) -> Iterator[list[object]]:
    """Wall time from call to model, with one thread in each worker and in the client."""
    from distributed import Client, LocalCluster

    study = simulate_dataset(rows)
    forest = import_package().CausalForest(trees=1000, stages=1, threads=1)
    place = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=quiet, **place) as cluster,
        Client(cluster) as client,
    ):
        client.run(importlib.import_module, "rtree_stats._cluster")
        seconds = {}
        for workers in 2, 1:
            cluster.scale(workers)
            while len(client.nthreads()) != workers:
                time.sleep(0.05)
            start = time.perf_counter()
            forest.fit(study.x, study.treated_y, treatment=study.w, client=client)
            seconds[workers] = time.perf_counter() - start
    yield [
        f"{rows:,} rows, 1,000 plain causal trees",
        seconds[1],
        seconds[2],
        f"{seconds[1] / seconds[2]:.2f}x",
    ]


def main() -> None:
    warnings.simplefilter("ignore", FutureWarning)
    print_table(
        "Python: time beyond the C calls", ["Forest", "Work", "Extra"], benchmark_overhead()
    )
    print_table(
        f"Python: times faster than peers ({TREES} trees, 10 columns, leaves of {LEAF}, 1 thread)",
        ["Rows", "Peer", "Estimate", "Fit", "1 row", "100", "100,000", "Our MSE", "Peer's MSE"],
        itertools.chain(
            benchmark_peers(2000, "C"), benchmark_peers(20_000, "F"), benchmark_compilers()
        ),
    )
    print_table("Python: Dask", ["Fit", "One worker (s)", "Two (s)", "Speed-up"], benchmark_dask())


if __name__ == "__main__":
    main()
