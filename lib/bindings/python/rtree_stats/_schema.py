"""The names and levels of a model's features, and the encoding of inputs to match them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from . import _temporal
from ._columns import (
    Column,
    ColumnKind,
    convert_levels_to_numbers,
    format_level,
    get_value_kind,
    to_array,
)
from ._frames import get_column_names, get_columns, read_named_column, to_float_matrix, wrap_frame
from ._native import Array, Pointer, call_unchecked, decode_string, emit_warning
from ._sparse import SparseFeatures
from ._text import check_text_column, describe_level, find_non_numeric_level
from ._validation import is_real
from .errors import InvalidDataError, InvalidOptionError

# Any number that is not a code follows the larger child of a split.
_UNSEEN_LEVEL_CODE = -1.0

_KIND_DESCRIPTIONS = {
    ColumnKind.UNKNOWN: "numeric",
    ColumnKind.NUMERIC: "numeric",
    ColumnKind.DATETIME: "a date",
    ColumnKind.DURATION: "a duration",
}
_TEMPORAL_KINDS = (ColumnKind.DATETIME, ColumnKind.DURATION)


def _is_matrix(x: Any) -> TypeGuard[Array]:
    return type(x) is np.ndarray and x.ndim == 2 and x.dtype.char in "df" and x.shape[1] > 0


def _validate_array(x: Any, has_levels: bool) -> NDArray[Any]:
    """Returns `x` as a 2-D array. Numbers become floats, unless some columns are levels."""
    if _is_matrix(x):
        return x
    array = to_array(x, preserve_objects=has_levels)
    is_numeric = array.dtype.kind in "biuf" and not (has_levels or np.ma.isMaskedArray(array))
    if not is_numeric and array.ndim == 2 and array.shape[1] > 0:
        return array
    # scikit-learn's checks require its own messages for wrong shapes.
    dtype = [np.float64, np.float32] if is_numeric else None
    validated: NDArray[Any] = check_array(
        array, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0, input_name="X"
    )
    return validated


class _Features:
    """The argument X, as a float `matrix` if it needs no conversion by column."""

    def __init__(self, x: Any, has_levels: bool) -> None:
        self.sparse = SparseFeatures(x) if sparse.issparse(x) else None
        self.frame = wrap_frame("X", x) if self.sparse is None else None
        self.matrix: Array | None = None
        if self.sparse is not None:
            self.names, self.column_count = None, self.sparse.shape[1]
        elif self.frame is None:
            self.array = _validate_array(x, has_levels)
            self.names, self.column_count = None, self.array.shape[1]
            if not has_levels and _is_matrix(self.array):
                self.matrix = self.array
        else:
            self.names, self.column_count = get_column_names(self.frame), self.frame.shape[1]
            if not has_levels and self.column_count:
                self.matrix = to_float_matrix(self.frame)
        # An array has one dtype for all columns, so its text is numbers unless levels are expected.
        self.parses_text = self.frame is None and not has_levels

    def read_columns(self, schema: Schema, categorical: Iterable[int]) -> dict[int, Column]:
        """Returns the columns that need encoding, keyed by index."""
        categorical = set(categorical)
        sources: Iterable[tuple[int, Any]]
        if self.sparse is not None:
            sources = [(index, self.sparse[:, index]) for index in sorted(categorical)]
        else:
            sources = enumerate(self.array.T if self.frame is None else get_columns(self.frame))
        return {
            index: self._read_column(schema.get_name(index), source, index in categorical)
            for index, source in sources
        }

    def assemble_matrix(self, columns: dict[int, Array]) -> Array:
        """Returns the features, given the encoded results of `read_columns`."""
        if self.sparse is not None:
            return cast("Array", self.sparse.replace_columns(columns))
        return np.array(list(columns.values())).T

    def _read_column(self, name: str, source: Any, categorical: bool) -> Column:
        column = read_named_column(f"column {name!r}", source, categorical)
        if column.levels is None or not self.parses_text:
            return column
        try:
            return Column(column.map_levels(list(map(float, column.levels))))
        except (TypeError, ValueError):
            raise InvalidDataError(
                f"column {name!r} of an array must be numeric or listed in categorical, but has "
                f"{describe_level(column, find_non_numeric_level(column.levels))}"
            ) from None


@dataclass
class Schema:
    """`levels` and `kinds` are keyed by column index. Pickles refer to this class by name."""

    feature_count: int
    names: list[str] | None = None
    levels: dict[int, list[str]] = field(default_factory=dict)
    kinds: dict[int, ColumnKind] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "count" in state:  # A pickle of release 1.0.
            state.update(feature_count=state.pop("count"), kinds={})
        vars(self).update(state)

    @staticmethod
    def read(pointer: Pointer) -> Schema:
        """Copies a borrowed rtree_schema. The name of an unnamed level is its code."""
        columns = range(call_unchecked("schema_columns", pointer))
        names = [call_unchecked("schema_column_name", pointer, column) for column in columns]
        schema = Schema(len(columns), list(map(decode_string, names)) if all(names) else None)
        for column in columns:
            codes = range(call_unchecked("schema_levels", pointer, column))
            levels = [call_unchecked("schema_level_name", pointer, column, code) for code in codes]
            if levels:
                schema.levels[column] = [
                    decode_string(name) if name else str(code) for code, name in enumerate(levels)
                ]
            kind = call_unchecked("schema_get_column_kind", pointer, column)
            schema.kinds[column] = ColumnKind(kind)
        return schema

    @staticmethod
    def infer(x: Any, categorical: Any = None) -> tuple[Schema, Array]:
        """Returns the schema of the training features `x`, and their encoded matrix."""
        features = _Features(x, has_levels=categorical is not None)
        schema = Schema(features.column_count, features.names)
        if schema.feature_count == 0:
            raise InvalidDataError("X has no columns")
        if schema.names and len(set(schema.names)) < schema.feature_count:
            raise InvalidDataError("X has duplicate column names")
        if features.matrix is not None:
            return schema, features.matrix
        requested = [] if categorical is None else schema.find_columns(categorical, "categorical")
        columns = features.read_columns(schema, requested)
        for index, column in columns.items():
            schema._add_column(index, column)
        return schema, features.assemble_matrix({j: column.values for j, column in columns.items()})

    def _add_column(self, index: int, column: Column) -> None:
        if column.is_inferred:
            check_text_column(self.get_name(index), column)
        if column.levels:
            self.levels[index] = list(map(format_level, column.levels))
            if len(set(self.levels[index])) < len(column.levels):
                raise InvalidDataError(f"two levels of {self.get_name(index)} have equal names")
        if column.levels != []:
            self.kinds[index] = column.kind

    def get_kind(self, column: int) -> ColumnKind:
        default = ColumnKind.CATEGORICAL if column in self.levels else ColumnKind.NUMERIC
        return self.kinds.get(column, default)

    def get_name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def select(self, columns: Sequence[int]) -> Schema:
        levels = {k: self.levels[j] for k, j in enumerate(columns) if j in self.levels}
        kinds = dict(enumerate(map(self.get_kind, columns)))
        return Schema(len(columns), list(map(self.get_name, columns)), levels, kinds)

    def find_columns(self, columns: Any, argument_name: str = "columns") -> list[int]:
        """Returns the indices of one or more `columns`, each given by name or index."""
        is_collection = isinstance(columns, Iterable) and not isinstance(columns, str | bytes)
        indices = []
        for column in columns if is_collection else [columns]:
            if isinstance(column, str) and column in self._column_indices:
                indices.append(self._column_indices[column])
            elif (
                is_real(column) and float(column).is_integer() and 0 <= column < self.feature_count
            ):
                indices.append(int(column))
            else:
                raise InvalidOptionError(f"{argument_name}: X has no column {column!r}")
        return indices

    @functools.cached_property
    def _column_indices(self) -> dict[str, int]:
        return {self.get_name(column): column for column in range(self.feature_count)}

    def encode(self, x: Any, model: str = "the model") -> Array:
        """Validates the columns of `x` against this schema, and returns the encoded matrix."""
        if _is_matrix(x) and x.shape[1] == self.feature_count and not (self.names or self.levels):
            return x
        if isinstance(x, np.ndarray | list) and self._expects_ticks():
            array = to_array(x)
            x = array.astype(np.float64) if array.dtype.kind in "mM" else array
        features = _Features(x, has_levels=bool(self.levels))
        self._check_names(features.names)
        if features.column_count != self.feature_count:
            raise InvalidDataError(
                f"X has {features.column_count} features, but {model} is expecting "
                f"{self.feature_count} features as input"
            )
        if features.matrix is not None:
            return features.matrix
        columns = features.read_columns(self, self.levels)
        return features.assemble_matrix(
            {j: self._encode_column(j, column) for j, column in columns.items()}
        )

    def _expects_ticks(self) -> bool:
        """Checks for a model that release 1.0 fitted on an array without levels. That release read
        datetime64 and timedelta64 in such an array as ticks of their own unit."""
        return not (self.names or self.levels) and self.get_kind(0) == ColumnKind.UNKNOWN

    def encode_column(self, index: int, source: Any) -> Array:
        """Returns the encoded values of `source` as column `index`."""
        name = f"column {self.get_name(index)!r}"
        return self._encode_column(index, read_named_column(name, source, index in self.levels))

    def _encode_column(self, index: int, column: Column) -> Array:
        if index in self.levels:
            return column.map_levels(self._find_level_codes(index, column.levels or []))
        column, kind = convert_levels_to_numbers(column), self.get_kind(index)
        if column.levels is not None:
            actual = describe_level(column, find_non_numeric_level(column.levels))
        elif column.kind in _TEMPORAL_KINDS and kind not in (column.kind, ColumnKind.UNKNOWN):
            actual = _KIND_DESCRIPTIONS[column.kind]
        else:
            return column.values
        raise InvalidDataError(
            f"{self.get_name(index)} was {_KIND_DESCRIPTIONS[kind]} in training, but has {actual}"
        )

    @functools.cached_property
    def _codes(self) -> dict[int, dict[str, int]]:
        return {j: {name: k for k, name in enumerate(names)} for j, names in self.levels.items()}

    def _find_level_codes(self, index: int, levels: list[Any]) -> list[float]:
        codes_by_name = self._codes[index]
        codes = [codes_by_name.get(format_level(level)) for level in levels]
        unmatched = [k for k, code in enumerate(codes) if code is None]
        temporal = [k for k in unmatched if get_value_kind(levels[k]) in _TEMPORAL_KINDS]
        if temporal:
            # Release 1.0 named a temporal level by str(level) or by its seconds.
            parsed = {_temporal.parse_level_name(name): k for name, k in codes_by_name.items()}
            for k in temporal:
                code_by_seconds = parsed.get(_temporal.to_seconds(levels[k]))
                codes[k] = codes_by_name.get(str(levels[k]), code_by_seconds)
        unseen = [levels[k] for k in unmatched if codes[k] is None]
        if unseen:
            emit_warning(f"{self.get_name(index)} has levels not seen in training: {unseen[:5]}")
        # An undeclared level has no rank, so an ordered column treats it as missing.
        fallback = np.nan if self.get_kind(index) == ColumnKind.ORDERED else _UNSEEN_LEVEL_CODE
        return [fallback if code is None else code for code in codes]

    def decode_column(self, index: int, values: Array) -> NDArray[Any]:
        """Inverts `encode_column`: returns level names, datetime64, timedelta64 or numbers."""
        if index in self.levels:
            codes = np.where(np.isnan(values), -1, values).astype(np.intp)  # Unseen is also -1.
            return np.array([*self.levels[index], None], dtype=object)[codes]
        if self.get_kind(index) == ColumnKind.DATETIME:
            return _temporal.to_datetime64(values)
        is_duration = self.get_kind(index) == ColumnKind.DURATION
        return _temporal.to_timedelta64(values) if is_duration else values

    def format_column(self, index: int, values: Array) -> NDArray[Any]:
        """Returns `decode_column` with dates and durations as text, and NaN where missing."""
        decoded = self.decode_column(index, values)
        if decoded.dtype.kind == "f":
            return decoded
        cells = [np.nan if cell is None or cell != cell else format_level(cell) for cell in decoded]
        return np.array(cells, dtype=object)

    def _check_names(self, names: list[str] | None) -> None:
        if names == self.names:
            return
        if self.names is None or names is None:
            if names and sorted(names) == sorted(map(str, range(self.feature_count))):
                raise InvalidDataError("the integer column labels of X are out of order")
            has, had = ("has", "without") if names else ("does not have valid", "with")
            emit_warning(f"X {has} feature names, but the model was fitted {had} feature names")
            return
        message = "The feature names should match those that were passed during fit.\n"
        unseen, missing = set(names) - set(self.names), set(self.names) - set(names)
        for title, name_set in (
            ("unseen at fit time", unseen),
            ("seen at fit time, yet now missing", missing),
        ):
            if name_set:
                message += f"Feature names {title}:\n"
                message += "".join(f"- {name}\n" for name in sorted(name_set)[:5])
                message += "- ...\n" * (len(name_set) > 5)
        if not unseen and not missing:
            message += "Feature names must be in the same order as they were in fit.\n"
        raise InvalidDataError(message)
