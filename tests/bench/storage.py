"""The size of stored forests, and the time to save and load them, beside grf's objects."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Data, Model, fit, format_ratio, print_table, run_r, time_call

ROWS, COLUMNS, TREES = 5000, 10, 2000

# Each score's call of grf, and the stages to try: 1 is grf's forest, 0 is the default.
CASES = {
    "mean": ("regression_forest(x, y", (1, 0)),
    "causal": ("causal_forest(x, y, w", (1, 0)),
    "quantile": ("quantile_forest(x, y", (1,)),
}
SCRIPT = """
forest <- grf::{call}, num.trees = trees)
path <- tempfile()
timed("save", saveRDS(forest, path, compress = FALSE))
timed("load", readRDS(path))
keep("bytes", file.size(path))
"""


def time_save_and_load(model: Model) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "forest.rtree")
        saving = time_call(lambda: model.call("save", path))[0]
        return saving, time_call(lambda: Model.load("forest", path))[0]


def benchmark_storage() -> Iterator[list[object]]:
    random = np.random.default_rng(1)
    x, w = random.uniform(size=(ROWS, COLUMNS)), random.integers(2, size=ROWS)
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 5 * x[:, 2] * w + random.normal(size=ROWS)
    data = Data(x, outcome=y, treatment=w)
    for score, (call, variants) in CASES.items():
        grf = run_r(SCRIPT.format(call=call), x=x, y=y, w=w, trees=TREES)
        grf_bytes = grf.values["bytes"].item()
        for stages in variants:
            plain = {"stages": 1, "trees": TREES} if stages == 1 else {}
            model = fit("forest", data, score=score, **plain)
            size, (saving, loading) = model.stored_size(), time_save_and_load(model)
            yield [
                f"{score}, {'plain' if plain else 'default'}",
                size / 1e6,
                grf_bytes / 1e6,
                size / grf_bytes,
                format_ratio(grf.seconds["save"], saving),
                format_ratio(grf.seconds["load"], loading),
            ]


if __name__ == "__main__":
    print_table(
        f"Stored forests, {ROWS:,} x {COLUMNS}, beside grf's {TREES:,} trees in uncompressed RDS",
        ["Forest", "MB", "grf's MB", "Share", "Save (with fsync)", "Load"],
        benchmark_storage(),
    )
