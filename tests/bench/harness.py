"""What every benchmark shares: the library, R peers, timing and tables.

    model = fit("forest", Data(x, outcome=y), trees=100, threads=1)
    seconds, estimates = timed(lambda: model.predict(test))
    peer = run_r('''
        fit <- timed("fit", grf::regression_forest(x, y, num.trees = 100, num.threads = 1))
        keep("estimates", predict(fit, test)$predictions)''', x=x, y=y, test=test)
    print_table("Fit", ["Work", "Against grf"], [["small", ratio(peer.seconds["fit"], seconds)]])

RTREE_BUILD names the build directory (default: build). RTREE_BENCH_CLOCK=cpu counts CPU time, for a
busy machine. RTREE_BENCH_CACHE names a directory that keeps R's results between runs.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROOT = Path(__file__).resolve().parents[2]
CPU_CLOCK = os.environ.get("RTREE_BENCH_CLOCK") == "cpu"
CSR_TYPE, INT32_TYPE = 16, 32  # RTREE_CSR and RTREE_INT32

Array = NDArray[np.float64]
Option = int | float | str | Sequence[float] | Array
T = TypeVar("T")


@functools.cache
def load_library() -> ctypes.CDLL:
    """The shared library, brought up to date first."""
    build = ROOT / os.environ.get("RTREE_BUILD", "build")
    subprocess.run(["cmake", "-S", ROOT, "-B", build], check=True, stdout=subprocess.DEVNULL)
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (build / "CMakeCache.txt").read_text():
        raise SystemExit(f"{build} is not a Release build; set RTREE_BUILD to another directory")
    command = ["cmake", "--build", str(build), "--target", "rtree", "-j", str(os.cpu_count())]
    built = subprocess.run(command, check=False, capture_output=True, text=True)
    if built.returncode != 0:
        raise SystemExit(built.stdout + built.stderr)
    return ctypes.CDLL(str(build / "librtree.so"))


class Sparse(ctypes.Structure):
    """An rtree_sparse that views a canonical SciPy matrix of doubles with 32-bit indices."""

    _fields_ = [(name, ctypes.c_void_p) for name in ("values", "indices", "offsets")] + [
        (name, ctypes.c_int64) for name in ("entry_count", "value_type", "index_type")
    ]

    def __init__(self, matrix: Any) -> None:
        self.arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        super().__init__(*(array.ctypes.data for array in self.arrays), matrix.nnz, 0, INT32_TYPE)


class Matrix(ctypes.Structure):
    """An rtree_matrix that views a vector, a matrix or a CSR matrix, and keeps it alive."""

    _fields_ = [("values", ctypes.c_void_p)] + [
        (name, ctypes.c_int64) for name in ("rows", "cols", "row_stride", "col_stride", "type")
    ]

    def __init__(self, values: ArrayLike) -> None:
        if getattr(values, "format", None) == "csr":
            self.sparse = Sparse(values)
            super().__init__(ctypes.addressof(self.sparse), *np.shape(values), 0, 0, CSR_TYPE)
            return
        array = np.asarray(values)
        single = array.dtype == np.float32
        array = array if single else array.astype(np.float64, copy=False)
        self.array = array[:, None] if array.ndim == 1 else array
        strides = (stride // array.itemsize for stride in self.array.strides)
        super().__init__(self.array.ctypes.data, *self.array.shape, *strides, single)


class Handle:
    """Owns a pointer that rtree_NOUN_free releases. Pass `out` to `call` to have it filled."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.pointer = ctypes.c_void_p()
        self.out = ctypes.byref(self.pointer)
        self.release = getattr(load_library(), f"rtree_{noun}_free")

    def __del__(self) -> None:
        self.release(self.pointer)


def _convert_argument(value: object) -> object:
    if isinstance(value, Handle):
        return value.pointer
    if isinstance(value, Matrix):
        return ctypes.byref(value)
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, int | np.integer):
        return ctypes.c_int64(int(value))
    if isinstance(value, float):
        return ctypes.c_double(value)
    return str(value).encode() if isinstance(value, str | Path) else value


def get(name: str, *arguments: object, returns: Any = ctypes.c_int64) -> Any:
    """Calls rtree_NAME. Handles, matrices, arrays, numbers and text are converted."""
    function = getattr(load_library(), f"rtree_{name}")
    function.restype = returns
    return function(*map(_convert_argument, arguments))


def call(name: str, *arguments: object) -> None:
    """The same for a function that can fail: adds the last argument and raises the message."""
    message = ctypes.create_string_buffer(256)
    if get(name, *arguments, message, returns=ctypes.c_int32) != 0:
        raise RuntimeError(f"rtree_{name}: {message.value.decode(errors='replace')}")


class Options(Handle):
    def __init__(self, **values: Option) -> None:
        super().__init__("options")
        call("options_create", self.out)
        for key, value in values.items():
            if isinstance(value, str):
                call("options_set_string", self, key, value)
            elif isinstance(value, int | np.integer):
                call("options_set_int", self, key, value)
            elif isinstance(value, float):
                call("options_set_double", self, key, value)
            else:
                numbers = np.ascontiguousarray(value, dtype=np.float64)
                call("options_set_doubles", self, key, numbers, numbers.size)


class Data(Handle):
    """Features, with roles by keyword. `levels` maps a categorical column to its level count."""

    def __init__(
        self, x: ArrayLike, levels: dict[int, int] | None = None, **roles: ArrayLike
    ) -> None:
        super().__init__("data")
        self.x = Matrix(x)
        call("data_create", self.x, self.out)
        for column, count in (levels or {}).items():
            call("data_set_levels", self, column, None, count)
        for role, values in roles.items():
            call("data_set", self, role, Matrix(values))


class Model(Handle):
    """A forest, tree or kernel. Results with one output are vectors."""

    @staticmethod
    def load(noun: str, path: Path) -> Model:
        model = Model(noun)
        call(f"{noun}_load", path, model.out)
        return model

    def call(self, verb: str, *arguments: object) -> None:
        call(f"{self.noun}_{verb}", self, *arguments)

    def _estimate(self, at: ArrayLike | Data, errors: bool, options: Options) -> list[Array]:
        verb, points = ("predict_oob", at) if isinstance(at, Data) else ("predict", Matrix(at))
        rows = (points.x if isinstance(points, Data) else points).rows
        outputs = ctypes.c_int64()
        self.call("outputs_for", options, ctypes.byref(outputs))
        shape = (rows, outputs.value) if outputs.value > 1 else (rows,)
        results = [np.empty(shape) for _ in range(1 + errors)]
        std_errors = results[1] if errors else None
        self.call(verb, points, options, results[0], std_errors, results[0].size)
        return results

    def predict(self, at: ArrayLike | Data, /, **options: Option) -> Array:
        """Estimates at the rows of a matrix, or out of bag if given the training data."""
        return self._estimate(at, False, Options(**options))[0]

    def predict_with_errors(self, at: ArrayLike | Data, /, **options: Option) -> list[Array]:
        return self._estimate(at, True, Options(**options))

    def stored_size(self) -> int:
        stored = Handle("buffer")
        self.call("save_buffer", stored.out)
        return int(get("buffer_size", stored))


def fit(noun: str, data: Data, /, **options: Option) -> Model:
    model = Model(noun)
    call(f"{noun}_fit", data, Options(**options), model.out)
    return model


def copy_table_columns(table: Handle) -> dict[str, Array]:
    """Copies an rtree_table."""
    shape = (get("table_rows", table), get("table_columns", table))
    pointer = get("table_values", table, returns=ctypes.POINTER(ctypes.c_double))
    values = np.ctypeslib.as_array(pointer, shape)
    names = (get("table_column_name", table, j, returns=ctypes.c_char_p) for j in range(shape[1]))
    return {name.decode(): values[:, j].copy() for j, name in enumerate(names)}


def time_call(work: Callable[[], T], repeats: int = 3, budget: float = 2.0) -> tuple[float, T]:
    """The least time of up to `repeats` runs, stopping after `budget` seconds, and a result."""
    load_library()
    clock = time.process_time if CPU_CLOCK else time.perf_counter
    times: list[float] = []
    while True:
        start = clock()
        result = work()
        times.append(clock() - start)
        if len(times) >= repeats or sum(times) >= budget:
            return min(times), result
        del result


@dataclass
class PeerResult:
    seconds: dict[str, float]
    values: dict[str, Array]


def _run_r(script: str, directory: Path) -> dict[str, Array]:
    (directory / "script.R").write_text(script)
    command = ["Rscript", str(Path(__file__).with_name("harness.R")), str(int(CPU_CLOCK))]
    done = subprocess.run(command, cwd=directory, check=False, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"R failed:\n{done.stdout}{done.stderr}")
    results = {}
    for path in directory.glob("*.out"):
        raw = np.fromfile(path)
        rank = int(raw[0])
        results[path.stem] = raw[1 + rank :].reshape(raw[1 : 1 + rank].astype(int), order="F")
    return results


def run_r(script: str, /, **arrays: ArrayLike) -> PeerResult:
    """Runs R code with each keyword as a numeric variable; see harness.R for what it may call."""
    digest = hashlib.sha256(f"{CPU_CLOCK}{script}".encode())
    with tempfile.TemporaryDirectory() as directory:
        for name, values in arrays.items():
            array = np.atleast_1d(np.asarray(values, dtype=np.float64))
            raw = np.concatenate([[array.ndim], array.shape, array.ravel(order="F")])
            raw.tofile(Path(directory, f"{name}.in"))
            digest.update(name.encode() + raw.tobytes())
        cache = Path(os.environ.get("RTREE_BENCH_CACHE", directory), f"{digest.hexdigest()}.npz")
        if not cache.exists():
            cache.parent.mkdir(parents=True, exist_ok=True)
            np.savez(cache, allow_pickle=False, **_run_r(script, Path(directory)))
        with np.load(cache) as found:
            return PeerResult(
                {key[2:]: found[key].item() for key in found if key.startswith("t-")},
                {key[2:]: found[key] for key in found if key.startswith("v-")},
            )


def compute_mse(estimates: ArrayLike, truth: ArrayLike) -> float:
    return float(np.mean((np.squeeze(estimates) - np.squeeze(truth)) ** 2))


def format_ratio(peer_seconds: float, own_seconds: float) -> str:
    factor = peer_seconds / own_seconds
    return f"{factor:,.0f}x" if factor >= 10 else f"{factor:.1f}x"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as it arrives. Reals get three significant digits, and None is a dash."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return "-" if value is None else str(value)

    print(f"### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
    print()


def describe_machine() -> str:
    """What a table of timings should say about where it was measured."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    version = get("version_string", returns=ctypes.c_char_p).decode()
    path = get("simd_name", returns=ctypes.c_char_p).decode()
    processor = names[0] if names else platform.machine()
    return f"rtree {version} ({path}) on {processor}, {os.cpu_count()} cores"


if __name__ == "__main__":
    print(describe_machine())
