"""Splitting of data frames and arrays into named columns."""

from __future__ import annotations

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray
from scipy import sparse

from ._columns import (
    Column,
    convert_levels_to_numbers,
    format_label,
    is_instance,
    read_column,
    to_array,
    wrap_series,
)
from ._native import Array
from ._text import describe_level, find_non_numeric_level
from .errors import ArgumentTypeError, InvalidDataError

RowKeys = NDArray[np.uint64]


def wrap_frame(name: str, source: Any) -> nw.DataFrame[Any] | None:
    """Returns `source` as a narwhals frame, or None if it is not a data frame."""
    if isinstance(source, np.ndarray | list):
        return None
    if is_instance(source, "pyarrow", "RecordBatch"):
        source = sys.modules["pyarrow"].Table.from_batches([source])
    if is_instance(source, "pyarrow", "Table"):
        # A table that was converted from pandas stores the index as columns.
        index_columns = (source.schema.pandas_metadata or {}).get("index_columns", [])
        source = source.drop_columns([key for key in source.column_names if key in index_columns])
    try:
        frame = nw.from_native(source, pass_through=True)
    except DuplicateError as error:
        raise InvalidDataError(f"{name} has duplicate column names: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise ArgumentTypeError(f"{name} is a lazy frame; collect it first")
    return frame if isinstance(frame, nw.DataFrame) else None


def get_column_names(frame: nw.DataFrame[Any]) -> list[str] | None:
    """Returns the column names, or None for the default integer labels of pandas."""
    keys: list[Any] = frame.columns
    return None if keys == list(range(len(keys))) else list(map(str, keys))


def get_columns(frame: nw.DataFrame[Any]) -> list[Any]:
    """Returns the series of `frame`. Those of pandas are unwrapped, for `read_column`."""
    if frame.implementation.is_pandas():
        return [series for _, series in frame.to_native().items()]
    return list(frame.iter_columns())


def to_float_matrix(frame: nw.DataFrame[Any]) -> Array | None:
    """Returns an all-float frame as a matrix, without a copy if possible; otherwise None."""
    if frame.implementation.is_pandas():
        # This takes a tenth of the time of frame.schema, which dominates a small prediction.
        native = frame.to_native()
        is_float = all(isinstance(t, np.dtype) and t.kind == "f" for t in native.dtypes)
        return np.asarray(native.to_numpy()) if is_float else None
    return frame.to_numpy() if all(dtype.is_float() for dtype in frame.schema.values()) else None


def read_named_column(name: str, source: Any, categorical: bool = False) -> Column:
    """Calls `read_column`, and prefixes its error messages with `name`."""
    try:
        return read_column(source, categorical)
    except (InvalidDataError, ArgumentTypeError) as error:
        raise type(error)(f"{name}: {error}") from None


def split_columns(
    name: str, source: Any, preserve_objects: bool = False
) -> tuple[list[Any], list[str] | None]:
    """Returns the columns of a frame, series, matrix or vector, and their names if it has any."""
    if sparse.issparse(source):
        raise InvalidDataError(f"{name} is sparse; pass a dense array")
    frame = wrap_frame(name, source)
    if frame is not None:
        return get_columns(frame), get_column_names(frame)
    series = wrap_series(source)
    if series is not None:
        return [source], [series.name] if series.name and isinstance(series.name, str) else None
    array = to_array(source, preserve_objects)
    if array.ndim == 0:
        raise ArgumentTypeError(f"{name} must be an array, a series or a frame, got {source!r:.60}")
    if array.ndim > 2:
        raise InvalidDataError(f"{name} must have 1 or 2 dimensions, got shape {array.shape}")
    if type(array) is np.matrix:
        array = np.asarray(array)
    return [array] if array.ndim == 1 else list(array.T), None


def require_numbers(name: str, column: Column) -> Array:
    """Returns the numbers or seconds in `column`, and raises if it has text."""
    column = convert_levels_to_numbers(column)
    if column.levels is not None:
        offending = describe_level(column, find_non_numeric_level(column.levels))
        raise InvalidDataError(f"{name} must be numeric, but has the value {offending}")
    return column.values


def describe_column(name: str, column_names: list[str] | None, index: int) -> str:
    return f"{name} (column {column_names[index]!r})" if column_names else name


def read_numbers(name: str, source: Any) -> Array:
    """Returns a float64 matrix with a copy of `source`. Missing values become NaN."""
    if type(source) is np.ndarray and source.dtype.kind in "biuf" and source.ndim in (1, 2):
        return np.array(source if source.ndim == 2 else source[:, None], dtype=np.float64)
    sources, names = split_columns(name, source)
    if not sources:
        raise InvalidDataError(f"{name} has no columns")
    descriptions = [describe_column(name, names, index) for index in range(len(sources))]
    return np.column_stack(
        list(map(require_numbers, descriptions, map(read_named_column, descriptions, sources)))
    )


def read_vector(name: str, source: Any) -> Array:
    """Returns a scalar or the elements of an array as a contiguous float64 vector."""
    return read_numbers(name, [source] if is_scalar(source) else source).ravel()


def is_scalar(value: Any) -> bool:
    return isinstance(value, str) or getattr(value, "ndim", int(hasattr(value, "__len__"))) == 0


def read_labels(name: str, source: Any) -> Column:
    """Returns the codes and the distinct values of one column of labels of any type."""
    sources, names = split_columns(name, source, preserve_objects=True)
    if len(sources) != 1:
        raise InvalidDataError(f"{name} must have 1 column, got {len(sources)}")
    return read_named_column(describe_column(name, names, 0), sources[0], categorical=True)


def format_labels(labels: Any) -> list[str]:
    return list(map(format_label, labels))


def get_row_keys(source: Any) -> RowKeys | None:
    """Returns a hash of each label of the pandas index of `source`, or None if it has no index."""
    if not (is_instance(source, "pandas", "Series") or is_instance(source, "pandas", "DataFrame")):
        return None
    return np.asarray(sys.modules["pandas"].util.hash_pandas_object(source.index))


def check_row_order(name: str, source: Any, reference: RowKeys | None) -> RowKeys | None:
    """Raises if the index of `source` is a permutation of `reference`.

    Returns `reference`, or the row keys of `source` if `reference` is None."""
    keys = get_row_keys(source)
    if keys is None or reference is None:
        return keys if reference is None else reference
    if not np.array_equal(keys, reference) and np.array_equal(np.sort(keys), np.sort(reference)):
        raise InvalidDataError(
            f"the pandas index of {name} has the same labels as that of the other data, but in "
            f"another order from row {np.argmax(keys != reference)}. Rows are matched by position: "
            "align it with .reindex(X.index), or pass .to_numpy() to keep its order"
        )
    return reference
