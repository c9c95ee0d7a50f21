"""A fitted tree, forest or kernel."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._data import Data
from ._labels import read_stored_labels
from ._native import (
    Array,
    Handle,
    Matrix,
    call_checked,
    call_scalar,
    call_unchecked,
    check_status,
    copy_array,
    copy_bytes,
    copy_matrix,
    create_handle,
    decode_string,
    ffi,
    functions,
    lib,
)
from ._options import make_options, read_options
from ._schema import Schema
from .score import Score

_FLOAT64 = lib.RTREE_FLOAT64


class Estimates(NamedTuple):
    """Arrays of rows x outputs, and one reason per row. A field is None unless requested."""

    values: Array
    std_errors: Array | None = None
    monte_carlo_errors: Array | None = None
    reasons: NDArray[np.int32] | None = None


class Model(Handle):
    """Owns the model that the C `function` creates, and a reference to its custom score."""

    def __init__(self, handle_type: str, score: object, function: str, *arguments: object) -> None:
        super().__init__(handle_type)
        self.score = score if isinstance(score, Score) else None
        call_checked(function, *arguments, self.out_pointer)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.handle_type, self.score, self.serialize())

    def serialize(self) -> NDArray[np.uint8]:
        """Returns the serialized model as an array, which pickle and Dask send without a copy."""
        serialized = create_handle("buffer", f"{self.handle_type}_save_buffer", self)
        return copy_array(
            call_unchecked("buffer_bytes", serialized),
            call_unchecked("buffer_size", serialized),
            dtype=np.uint8,
        )

    def call_unchecked(self, function_suffix: str, *arguments: object) -> Any:
        return call_unchecked(f"{self.handle_type}_{function_suffix}", self, *arguments)

    def call_checked(self, function_suffix: str, *arguments: object) -> None:
        call_checked(f"{self.handle_type}_{function_suffix}", self, *arguments)

    @functools.cached_property
    def schema(self) -> Schema:
        return Schema.read(self.call_unchecked("schema"))

    def get_labels(self, role: str) -> NDArray[Any] | None:
        return read_stored_labels(self.call_unchecked("schema"), role)

    def get_role_names(self, role: str, column_count: int) -> list[str]:
        """Returns the stored names of the first `column_count` columns of `role`; "" if unnamed."""
        schema = self.call_unchecked("schema")
        names = (
            call_unchecked("schema_get_role_name", schema, role, k) for k in range(column_count)
        )
        return list(map(decode_string, names))

    def get_nuisance(self, role: str) -> Array:
        """Returns a forest's estimates of `role`, such as "treatment_fit", as rows x columns."""
        view = ffi.new("rtree_matrix *")
        self.call_checked("centring", role, view)
        return copy_matrix(view)

    def get_settings(self) -> dict[str, Any]:
        return read_options(self.call_unchecked("options"))

    def make_options(self, settings: Mapping[str, Any]) -> Handle:
        return make_options({**settings, "score": self.score} if self.score else settings)

    def count_outputs(self, options: Handle) -> int:
        return int(call_scalar("int64_t", f"{self.handle_type}_outputs_for", self, options))

    def get_output_names(self, options: Handle) -> list[str]:
        function = f"{self.handle_type}_output_name"
        return [
            copy_bytes(function, self, options, k).decode()
            for k in range(self.count_outputs(options))
        ]

    @functools.cached_property
    def _row_predictor(self) -> tuple[Any, int]:
        return functions[f"{self.handle_type}_predict"], self.call_unchecked("outputs")

    def predict_row(self, row: Array) -> Array:
        """Fast path of `predict` for one contiguous float64 `row` and no options. The C call
        takes a few microseconds, so the generic argument conversion would dominate."""
        function, outputs = self._row_predictor
        values = np.empty(1 if outputs == 1 else (1, outputs))
        input_buffer, output_buffer = (
            ffi.from_buffer("double[]", row),
            ffi.from_buffer("double[]", values),
        )
        x = ffi.new("rtree_matrix *", (input_buffer, 1, len(input_buffer), 0, 1, _FLOAT64))
        error = ffi.new("rtree_error *")
        status = function(self.out_pointer[0], x, ffi.NULL, output_buffer, ffi.NULL, outputs, error)
        if status or error.message[0] != b"\0":
            check_status(status, error)
        return values

    def predict(
        self,
        query: Array | Data,
        settings: Mapping[str, Any],
        errors: bool = False,
        detailed: bool = False,
    ) -> Estimates:
        """Predicts the rows of `query`, or out of bag if `query` is the training data."""
        options = self.make_options(settings)
        function_suffix, rows = (
            ("predict_oob", len(query.x)) if isinstance(query, Data) else ("predict", len(query))
        )
        points = query if isinstance(query, Data) else Matrix(query)
        values = np.empty((rows, self.count_outputs(options)))
        std_errors = np.empty_like(values) if errors else None
        if not detailed:
            self.call_checked(function_suffix, points, options, values, std_errors, values.size)
            return Estimates(values, std_errors)
        monte_carlo_errors = (
            [np.empty_like(values) if errors else None] if self.handle_type == "forest" else []
        )
        reasons = np.zeros(rows, np.int32)
        self.call_checked(
            f"{function_suffix}_detailed",
            points,
            options,
            values,
            std_errors,
            *monte_carlo_errors,
            reasons,
            values.size,
        )
        return Estimates(
            values, std_errors, monte_carlo_errors[0] if monte_carlo_errors else None, reasons
        )

    def predict_interval(self, x: Array, settings: Mapping[str, Any]) -> tuple[Array, Array]:
        options = self.make_options(settings)
        lower, upper = np.empty((2, len(x), self.count_outputs(options)))
        self.call_checked("predict_interval", Matrix(x), options, lower, upper, lower.size)
        return lower, upper

    def compute_loss(self, data: Data, settings: Mapping[str, Any]) -> float:
        function = f"{self.handle_type}_compute_loss"
        return float(call_scalar("double", function, self, data, self.make_options(settings)))

    def compute_weights(self, *arguments: object) -> sparse.csr_array:
        weights = create_handle("weights", f"{self.handle_type}_weights", self, *arguments)
        rows, columns = (
            call_unchecked("weights_rows", weights),
            call_unchecked("weights_columns", weights),
        )
        offsets = copy_array(call_unchecked("weights_offsets", weights), rows + 1, dtype=np.int64)
        indices = copy_array(
            call_unchecked("weights_indices", weights), offsets[-1], dtype=np.int32
        )
        values = copy_array(call_unchecked("weights_values", weights), offsets[-1])
        return sparse.csr_array((values, indices, offsets), shape=(rows, columns))


def restore(handle_type: str, score: object, serialized: bytes | NDArray[np.uint8]) -> Model:
    """Deserializes a model. Pickles refer to this function by its module and name."""
    view = ffi.from_buffer(serialized)
    return Model(handle_type, score, f"{handle_type}_load_buffer", view, len(view))


def merge_models(forests: list[Model]) -> Model:
    pointers = [forest.out_pointer[0] for forest in forests]
    return Model("forest", forests[0].score, "forest_merge", pointers, len(pointers))
