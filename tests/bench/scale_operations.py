"""The table of public operations that the area `scale` times, and their inputs."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from harness import Array, Data, Handle, Matrix, Model, Option, Options, call, fit, get
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Size:
    rows: int = 2000
    features: int = 4
    levels: int = 20  # of one categorical feature
    classes: int = 3
    times: int = 50  # distinct event times
    queries: int = 200


RESULT_CAPACITY = 4_000_000
RESULTS = np.ones((2, RESULT_CAPACITY))  # written now, so that no operation pays for its pages
ONE_ARRAY = (RESULTS[0], RESULT_CAPACITY)
TWO_ARRAYS = (RESULTS[0], RESULTS[1], RESULT_CAPACITY)
RANDOM_FOREST: dict[str, Option] = {"stages": 1, "trees": 100}


class Inputs:
    """The data and models of one size. Each is made when an operation first asks for it."""

    def __init__(self, size: Size) -> None:
        self.size = size
        random = np.random.default_rng(1)
        x = random.random((size.rows + size.queries, size.features))
        x[:, -1] = np.floor(size.levels * x[:, -1])
        self.x, self.query = x[: size.rows], x[size.rows :]
        x = self.x
        self.effect = x[:, 1] + 0.3 * np.sin(x[:, -1])
        self.instrument = 1.0 * (random.random(size.rows) < 0.5)
        self.w = 1.0 * (random.random(size.rows) < 0.2 + 0.2 * x[:, 0] + 0.4 * self.instrument)
        self.y = 2 * x[:, 0] + self.w * self.effect + random.normal(size=size.rows)
        self.event = 1.0 * (random.random(size.rows) < 0.7)
        self.dose = x[:, 0] + random.normal(size=size.rows)
        self.options = Options(threads=1)
        self.points = Matrix(self.query)
        self.numeric_points = Matrix(self.query[:, : size.features // 2])
        self.cell_count = size.rows // 20
        self._models: dict[str, Model] = {}

    def discretise_outcome(self, value_count: int) -> Array:
        return np.floor(self.y.argsort().argsort() * value_count / self.size.rows)

    def create_data(self, **roles: ArrayLike) -> Data:
        return Data(self.x, {self.size.features - 1: self.size.levels}, **roles)

    @cached_property
    def data(self) -> dict[str, Data]:
        y, w = self.y, self.w
        times = 1 + self.discretise_outcome(self.size.times)
        arms = np.arange(self.size.rows) % self.size.classes
        return {
            "mean": self.create_data(outcome=y),
            "probability": self.create_data(outcome=self.discretise_outcome(self.size.classes)),
            "quantile": self.create_data(outcome=y),
            "survival": self.create_data(outcome=times, event=self.event),
            "causal": self.create_data(outcome=y, treatment=w),
            "dose": self.create_data(outcome=y + self.dose, treatment=self.dose),
            "multi_arm": self.create_data(outcome=y, treatment=arms),
            "instrumental": self.create_data(outcome=y, treatment=w, instrument=self.instrument),
            "rewards": Data(self.x, outcome=np.column_stack([0 * y, y - 1.3])),
            "numeric": Data(self.x[:, : self.size.features // 2], outcome=y),
            "line": Data(self.x[:, 0], outcome=y),
            "target": Data(self.query, {self.size.features - 1: self.size.levels}),
        }

    def fit_model(self, name: str) -> Model:
        noun, data, options = MODELS[name]
        self._models[name] = fit(noun, self.data[data], threads=1, **options)
        return self._models[name]

    def get_model(self, name: str) -> Model:
        return self._models.get(name) or self.fit_model(name)

    def get_training_data(self, name: str) -> Data:
        return self.data[MODELS[name][1]]

    def create_cell_moments(self) -> Matrix:
        count = self.cell_count
        return Matrix(np.column_stack([np.full(count, 1 / count), self.y[:count], np.ones(count)]))

    def create_partition(self) -> Matrix:
        """A balanced tree on the first feature, in which node i has children 2i + 1 and 2i + 2."""
        index = np.arange(2 * self.cell_count - 1)
        width = 2.0 ** np.floor(np.log2(index + 1))
        feature = np.where(index < self.cell_count - 1, 0, -1)
        threshold = (index + 1.5 - width) / width
        return Matrix(np.column_stack([feature, threshold, 2 * index + 1, 2 * index + 2]))


# The noun, the data and the options of each model.
MODELS: dict[str, tuple[str, str, dict[str, Option]]] = {
    **{
        f"{kind} {score}": ("forest", score, {"score": score, **options})
        for score in ("mean", "probability", "quantile", "survival", "causal")
        for kind, options in (("default", {}), ("random", RANDOM_FOREST))
    },
    "random multi-arm": ("forest", "multi_arm", {"score": "multi_arm", **RANDOM_FOREST}),
    "random instrumental": ("forest", "instrumental", {"score": "instrumental", **RANDOM_FOREST}),
    "random dose": ("forest", "dose", {"score": "causal", **RANDOM_FOREST}),
    "local linear": ("forest", "mean", {"linear_columns": [0, 1], **RANDOM_FOREST}),
    "random numeric": ("forest", "numeric", RANDOM_FOREST),
    "tree": ("tree", "mean", {}),
    "unpruned tree": ("tree", "mean", {"prune": "none"}),
    "probability tree": ("tree", "probability", {"score": "probability"}),
    "survival tree": ("tree", "survival", {"score": "survival"}),
    "kernel, one feature": ("kernel", "line", {}),
    "kernel, given bandwidth": ("kernel", "numeric", {"bandwidth": 0.3}),
}

Work = Callable[[], object]


@dataclass
class Operation:
    name: str
    dimensions: str  # the initials of the fields of Size that it depends on
    prepare: Callable[[Inputs], Work]


@dataclass
class Output:
    """Stands for an output handle in a list of arguments."""

    noun: str


TABLE, BUFFER, TREE, FOREST, WEIGHTS = map(Output, ("table", "buffer", "tree", "forest", "weights"))
Arguments = Callable[[Inputs], list[object]]


def bind_call(function: str, arguments: list[object]) -> Work:
    def run() -> object:
        handles = {i: Handle(a.noun) for i, a in enumerate(arguments) if isinstance(a, Output)}
        call(function, *(handles[i].out if i in handles else a for i, a in enumerate(arguments)))
        return handles

    return run


def define_fit(model: str, dimensions: str) -> Operation:
    def prepare(inputs: Inputs) -> Work:
        inputs.get_training_data(model)
        return lambda: inputs.fit_model(model)

    return Operation(f"`{MODELS[model][0]}_fit`: {model}", dimensions, prepare)


def define_call(function: str, dimensions: str, arguments: Arguments) -> Operation:
    return Operation(f"`{function}`", dimensions, lambda s: bind_call(function, arguments(s)))


def define_method(model: str, verb: str, dimensions: str, arguments: Arguments) -> Operation:
    """`arguments` are those after the model."""
    function = f"{MODELS[model][0]}_{verb}"

    def prepare(inputs: Inputs) -> Work:
        return bind_call(function, [inputs.get_model(model), *arguments(inputs)])

    return Operation(f"`{function}`: {model}", dimensions, prepare)


def define_summary(model: str, verb: str, dimensions: str, arguments: Arguments) -> Operation:
    """`arguments` are those after the model and its training data."""
    return define_method(
        model, verb, dimensions, lambda s: [s.get_training_data(model), *arguments(s)]
    )


def define_load(model: str, dimensions: str) -> Operation:
    noun = MODELS[model][0]

    def prepare(inputs: Inputs) -> Work:
        stored = Handle("buffer")
        inputs.get_model(model).call("save_buffer", stored.out)
        address = get("buffer_bytes", stored, returns=ctypes.c_void_p)
        content = ctypes.string_at(address, get("buffer_size", stored))
        return bind_call(f"{noun}_load_buffer", [content, len(content), Output(noun)])

    return Operation(f"`{noun}_load_buffer`: {model}", dimensions, prepare)


def define_export(text_format: str) -> Operation:
    export = define_method(LARGE_TREE, "export", "rfl", lambda s: [text_format, s.options, BUFFER])
    return Operation(f"{export.name}, {text_format}", export.dimensions, export.prepare)


def prepare_merge(inputs: Inputs) -> Work:
    data = inputs.data["mean"]
    parts = [fit("forest", data, first_tree=t, tree_count=50, **RANDOM_FOREST) for t in (0, 50)]
    pointers = (ctypes.c_void_p * 2)(*(part.pointer for part in parts))
    merge = bind_call("forest_merge", [pointers, 2, FOREST])
    return lambda: (parts, merge())


def prepare_panel(inputs: Inputs) -> Work:
    unit, period = np.divmod(np.arange(inputs.size.rows), 4)
    treatment = 1.0 * (period >= 2 + unit % 3)
    data = Data(inputs.x[4 * unit, :-1], outcome=inputs.y, treatment=treatment)
    options = Options(threads=1, **RANDOM_FOREST)
    return bind_call("panel_fit", [data, Matrix(unit), Matrix(period), options, FOREST, TABLE])


def evaluate_population(_: object, x: list[float], values: list[float]) -> int:
    values[0], values[1], values[2] = 1.0, x[0], 1.0
    return 0


DOUBLES = ctypes.POINTER(ctypes.c_double)
POPULATION = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, DOUBLES, DOUBLES)(
    evaluate_population
)


def select_features(*features: int) -> Options:
    return Options(threads=1, columns=features)


def list_cell_bounds(inputs: Inputs) -> list[object]:
    edges = np.linspace(0, 1, inputs.cell_count + 1)
    return [Matrix(edges[:-1]), Matrix(edges[1:])]


def list_query_arguments(inputs: Inputs) -> list[object]:
    return [inputs.points, inputs.options, *TWO_ARRAYS]


def list_kernel_arguments(inputs: Inputs) -> list[object]:
    return [inputs.numeric_points, inputs.options, *TWO_ARRAYS]


def list_table_arguments(inputs: Inputs) -> list[object]:
    return [inputs.options, TABLE]


def define_forest_operations(kind: str) -> list[Operation]:
    mean = f"{kind} mean"
    dimensions = {"mean": "rfl", "probability": "c", "quantile": "r", "survival": "rt"}
    return [
        *(define_fit(f"{kind} {score}", dimensions[score]) for score in dimensions),
        define_fit(f"{kind} causal", "rf"),
        *(
            define_method(
                f"{kind} {score}", "predict", dimensions[score] + "q", list_query_arguments
            )
            for score in dimensions
        ),
        define_method(mean, "predict_interval", "q", list_query_arguments),
        define_summary(mean, "predict_oob", "rfl", lambda s: [s.options, *TWO_ARRAYS]),
        define_summary(mean, "compute_loss", "r", lambda s: [s.options, RESULTS[0]]),
        define_summary(mean, "weights", "rfq", lambda s: [s.points, s.options, WEIGHTS]),
        define_summary(mean, "extend", "r", lambda s: [20, s.options, FOREST]),
        define_method(mean, "save_buffer", "rfl", lambda s: [BUFFER]),
        define_load(mean, "rfl"),
        define_method(mean, "split_frequencies", "rf", list_table_arguments),
        define_summary(mean, "permutation_importance", "rfl", list_table_arguments),
        define_summary(
            mean, "partial_dependence", "rfl", lambda s: [None, select_features(0), TABLE]
        ),
        define_summary(mean, "shap", "rflq", lambda s: [s.points, s.options, *ONE_ARRAY]),
    ]


CAUSAL, BRIDGE = "random causal", "random numeric"
LARGE_TREE, KERNEL = "unpruned tree", "kernel, given bandwidth"

OPERATIONS = [
    Operation("`data_create`, `data_set`", "rfl", lambda s: lambda: s.create_data(outcome=s.y)),
    define_call("data_count_duplicates", "rf", lambda s: [s.data["mean"], s.options, RESULTS[0]]),
    define_call("forest_fit_memory", "rf", lambda s: [s.data["mean"], s.options, RESULTS[0]]),
    define_call("series_lag", "r", lambda s: [Matrix(s.y), 4, 1, TABLE]),
    *define_forest_operations("default"),
    *define_forest_operations("random"),
    define_fit("random multi-arm", "c"),
    define_fit("random instrumental", "r"),
    define_method("local linear", "predict", "rq", list_query_arguments),
    define_summary(BRIDGE, "weights", "r", lambda s: [None, s.options, WEIGHTS]),  # out of bag
    define_summary("random mean", "tree", "r", lambda s: [0, s.options, TREE]),
    Operation("`forest_merge`", "r", prepare_merge),
    define_summary(
        BRIDGE,
        "match_kernels",
        "rfq",
        lambda s: [s.numeric_points, Options(threads=1, kernel="gaussian"), TABLE],
    ),
    define_summary(
        BRIDGE,
        "predict_as_kernel",
        "rfq",
        lambda s: [s.numeric_points, s.options, RESULTS[0], None, RESULT_CAPACITY],
    ),
    define_summary(CAUSAL, "effect_scores", "r", lambda s: [s.options, *ONE_ARRAY]),
    define_summary(CAUSAL, "average_effect", "r", lambda s: [s.options, *TWO_ARRAYS]),
    define_summary("random multi-arm", "average_effect", "c", lambda s: [s.options, *TWO_ARRAYS]),
    define_summary(
        CAUSAL, "group_effects", "rl", lambda s: [Matrix(s.x[:, -1]), s.options, TABLE, None]
    ),
    define_summary(
        CAUSAL, "linear_projection", "rfl", lambda s: [s.data["mean"], s.options, TABLE]
    ),
    define_summary(CAUSAL, "calibration", "r", list_table_arguments),
    define_summary(
        CAUSAL, "rank_effect", "r", lambda s: [Matrix(s.effect), s.options, TABLE, TABLE]
    ),
    define_summary(CAUSAL, "overlap", "r", list_table_arguments),
    define_summary(CAUSAL, "balance", "rfl", lambda s: [None, s.options, TABLE]),
    define_summary("random instrumental", "instrument_strength", "r", list_table_arguments),
    define_summary(
        CAUSAL,
        "estimate_target_effect",
        "rq",
        lambda s: [s.data["target"], s.options, TABLE, TABLE],
    ),
    define_summary(CAUSAL, "compute_sensitivity", "r", lambda s: [None, 0.0, s.options, TABLE]),
    define_summary(CAUSAL, "benchmark_confounding", "rf", lambda s: [select_features(0), TABLE]),
    define_summary(
        "random dose", "estimate_dose_response", "r", lambda s: [None, 0, s.options, TABLE]
    ),
    Operation("`panel_fit`", "r", prepare_panel),
    define_summary(CAUSAL, "compute_rewards", "r", lambda s: [None, s.options, TABLE]),
    define_summary(
        CAUSAL,
        "estimate_policy_value",
        "r",
        lambda s: [Matrix(s.instrument), None, s.options, TABLE],
    ),
    define_summary(
        CAUSAL, "learn_policy", "r", lambda s: [None, select_features(0, 1), TABLE, TREE]
    ),
    define_summary(
        CAUSAL,
        "allocate_budget",
        "r",
        lambda s: [Matrix(s.effect), Matrix([1.0]), None, 0, s.options, TABLE],
    ),
    define_summary(
        CAUSAL,
        "compute_allocation",
        "r",
        lambda s: [Matrix(s.effect), Matrix([1.0]), 0.3, s.options, *ONE_ARRAY],
    ),
    define_call("tree_fit_policy", "rf", lambda s: [s.data["rewards"], s.options, TREE]),
    define_fit("tree", "rfl"),
    define_fit("probability tree", "c"),
    define_fit("survival tree", "rt"),
    define_call("tree_pruning_path", "rf", lambda s: [s.data["mean"], s.options, TABLE]),
    define_call(
        "tree_fit_partition", "r", lambda s: [s.data["mean"], s.create_partition(), s.options, TREE]
    ),
    define_call(
        "tree_fit_grid",
        "r",
        lambda s: [
            s.data["mean"],
            Matrix([[0, k / s.cell_count] for k in range(1, s.cell_count)]),
            s.options,
            TREE,
        ],
    ),
    define_summary(LARGE_TREE, "refit", "r", lambda s: [s.options, TREE]),
    define_method(LARGE_TREE, "predict", "rq", list_query_arguments),
    define_method(LARGE_TREE, "predict_interval", "rq", list_query_arguments),
    define_method(LARGE_TREE, "apply", "rq", lambda s: [s.points, s.options, *ONE_ARRAY]),
    define_summary(LARGE_TREE, "compute_loss", "r", lambda s: [s.options, RESULTS[0]]),
    define_method(LARGE_TREE, "leaf_intervals", "r", lambda s: [0.95, *TWO_ARRAYS]),
    define_method(LARGE_TREE, "nodes", "r", lambda s: [TABLE]),
    define_method(LARGE_TREE, "boxes", "rf", lambda s: list(TWO_ARRAYS)),
    *map(define_export, ("rules", "dot", "json")),
    define_method(LARGE_TREE, "save_buffer", "r", lambda s: [BUFFER]),
    define_load(LARGE_TREE, "r"),
    define_fit("kernel, one feature", "r"),
    define_fit(KERNEL, "rf"),
    define_method(KERNEL, "predict", "rfq", list_kernel_arguments),
    define_method(KERNEL, "predict_interval", "rq", list_kernel_arguments),
    define_method(
        KERNEL,
        "derivatives",
        "rfq",
        lambda s: [s.numeric_points, 1, s.options, RESULTS[0], None, RESULT_CAPACITY],
    ),
    define_method(KERNEL, "density", "rfq", lambda s: [s.numeric_points, s.options, *ONE_ARRAY]),
    define_method(KERNEL, "weights", "rq", lambda s: [s.numeric_points, s.options, WEIGHTS]),
    define_summary("kernel, one feature", "compute_loss", "r", lambda s: [s.options, RESULTS[0]]),
    define_method(KERNEL, "save_buffer", "rf", lambda s: [BUFFER]),
    define_load(KERNEL, "rf"),
    define_call(
        "risk_sise",
        "rl",
        lambda s: [
            s.data["mean"],
            Matrix(np.arange(s.size.rows) % s.size.levels),
            s.options,
            RESULTS[0],
        ],
    ),
    define_call(
        "risk_test_ise", "r", lambda s: [s.data["mean"], Matrix(s.effect), s.options, TABLE]
    ),
    define_call(
        "risk_test_mse", "r", lambda s: [s.data["mean"], Matrix(s.x[:, :3]), s.options, TABLE]
    ),
    define_call(
        "risk_moments",
        "r",
        lambda s: [POPULATION, None, *list_cell_bounds(s), None, s.options, TABLE],
    ),
    define_call(
        "risk_ise",
        "r",
        lambda s: [s.create_cell_moments(), Matrix(s.effect[: s.cell_count]), TABLE],
    ),
    define_call(
        "risk_mse",
        "rq",
        lambda s: [
            s.create_cell_moments(),
            s.size.rows,
            Matrix([[k % s.cell_count, 0, 1] for k in range(s.size.queries)]),
            TABLE,
        ],
    ),
    define_call("risk_mise", "r", lambda s: [s.create_cell_moments(), s.size.rows, TABLE]),
]
