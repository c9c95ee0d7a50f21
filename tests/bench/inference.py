"""A default forest after its fit: prediction, SHAP, weights and size, beside its peers."""

from collections.abc import Iterator

import numpy as np
from harness import Array, Data, Handle, Matrix, Model, Options, fit, get, print_table, time_call

QUERY_ROW_COUNT, SINGLE_ROW_COUNT, SHAP_ROW_COUNT = 20_000, 500, 200
# The training row count, and the level count of each categorical feature.
CASES: dict[str, tuple[int, dict[int, int]]] = {
    "20,000 x 10": (20_000, {}),
    "100,000 x 10, 2 categorical": (100_000, {8: 12, 9: 100}),
}


def simulate_table(row_count: int, levels: dict[int, int]) -> tuple[Array, Array]:
    """Returns Friedman's first function, plus an interaction with each categorical feature."""
    random = np.random.default_rng(1)
    x = random.uniform(size=(row_count, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    y += 5 * x[:, 4] + random.normal(size=row_count)
    for feature, level_count in levels.items():
        codes = random.integers(level_count, size=row_count)
        x[:, feature] = codes
        y += 2 * random.normal(size=level_count)[codes] * x[:, 0]
    return x, y


def time_single_rows(model: Model, x: Array) -> float:
    """Returns the seconds of one rtree_forest_predict, less those of ctypes and an empty call."""
    estimate = np.empty(1)

    def time_calls(row_count: int) -> float:
        rows = [Matrix(x[i : i + row_count]) for i in range(SINGLE_ROW_COUNT)]
        name = "forest_predict" if row_count else "forest_outputs"
        return time_call(
            lambda: [get(name, model, row, None, estimate, None, 1, None) for row in rows], 5
        )[0]

    return (time_calls(1) - time_calls(0)) / SINGLE_ROW_COUNT


def time_shap(model: Model, data: Data, x: Array) -> float:
    values, options = np.empty((len(x), x.shape[1] + 1)), Options(threads=1)
    return time_call(lambda: model.call("shap", data, Matrix(x), options, values, values.size))[0]


def time_weights(model: Model, data: Data, x: Array) -> float:
    def compute_weights() -> None:
        weights = Handle("weights")
        model.call("weights", data, Matrix(x), Options(threads=1), weights.out)

    return time_call(compute_weights, budget=1)[0]


def measure_rtree(x: Array, y: Array, levels: dict[int, int], queries: Array) -> list[object]:
    data = Data(x, levels, outcome=y)
    model = fit("forest", data)
    return [
        1e6 * time_call(lambda: model.predict(queries, threads=1))[0] / len(queries),
        1e6 * time_call(lambda: model.predict_with_errors(queries, threads=1))[0] / len(queries),
        1e6 * time_call(lambda: model.predict(data, threads=1), 1)[0] / len(x),
        1e6 * time_single_rows(model, queries),
        1e3 * time_shap(model, data, queries[:SHAP_ROW_COUNT]) / SHAP_ROW_COUNT,
        1e3 * time_shap(model, data, queries[:1]),
        time_weights(model, data, queries[:1]),
        model.stored_size() / 1e6,
    ]


def measure_catboost(x: Array, y: Array, levels: dict[int, int], queries: Array) -> list[object]:
    import catboost
    import pandas as pd

    def make_pool(rows: Array, outcome: Array | None = None) -> catboost.Pool:
        frame = pd.DataFrame(rows).astype(dict.fromkeys(levels, int))
        return catboost.Pool(frame, outcome, cat_features=list(levels))

    model = catboost.CatBoostRegressor(verbose=False, allow_writing_files=False)
    model.fit(make_pool(x, y))
    pool, shap_pool = make_pool(queries), make_pool(queries[:SHAP_ROW_COUNT])
    batch_seconds = time_call(lambda: model.predict(pool, thread_count=1))[0]
    shap_seconds = time_call(
        lambda: model.get_feature_importance(shap_pool, "ShapValues", thread_count=1), 1
    )[0]
    size = len(model.__getstate__()["__model"])
    return format_peer_row(batch_seconds / len(queries), shap_seconds, size)


def measure_lightgbm(x: Array, y: Array, levels: dict[int, int], queries: Array) -> list[object]:
    import lightgbm

    cut = len(x) * 4 // 5
    training = lightgbm.Dataset(x[:cut], y[:cut], categorical_feature=list(levels))
    model = lightgbm.train(
        {"learning_rate": 0.05, "verbose": -1, "num_threads": 1},
        training,
        5000,
        [training.create_valid(x[cut:], y[cut:])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    batch_seconds = time_call(lambda: model.predict(queries), 1)[0]
    shap_seconds = time_call(lambda: model.predict(queries[:SHAP_ROW_COUNT], pred_contrib=True), 1)[
        0
    ]
    return format_peer_row(batch_seconds / len(queries), shap_seconds, len(model.model_to_string()))


def format_peer_row(row_seconds: float, shap_seconds: float, size: int) -> list[object]:
    shap_milliseconds = 1e3 * shap_seconds / SHAP_ROW_COUNT
    return [1e6 * row_seconds, None, None, None, shap_milliseconds, None, None, size / 1e6]


def benchmark_inference() -> Iterator[list[object]]:
    measures = {"rtree": measure_rtree, "CatBoost": measure_catboost, "LightGBM": measure_lightgbm}
    for case, (row_count, levels) in CASES.items():
        x, y = simulate_table(row_count + QUERY_ROW_COUNT, levels)
        for library, measure in measures.items():
            yield [case, library, *measure(x[:row_count], y[:row_count], levels, x[row_count:])]


if __name__ == "__main__":
    print_table(
        "Default models after the fit, on one thread",
        [
            "Training data",
            "Library",
            "Batch, us a row",
            "With standard errors",
            "Out of bag",
            "One row through C, us",
            f"SHAP of {SHAP_ROW_COUNT} rows, ms a row",
            "SHAP of one row, ms",
            "Weights of one row, s",
            "Stored MB",
        ],
        benchmark_inference(),
    )
