"""Conversion of one column, from NumPy or any data frame library, to numbers or level codes."""

from __future__ import annotations

import datetime
import enum
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from . import _arrow, _temporal
from ._native import Array
from .errors import ArgumentTypeError, InvalidDataError


class ColumnKind(enum.IntEnum):
    """The values of rtree_column_kind. UNKNOWN is a numeric column of a release 1.0 model."""

    UNKNOWN = 0
    NUMERIC = 1
    CATEGORICAL = 2
    ORDERED = 3
    DATETIME = 4
    DURATION = 5


class Column(NamedTuple):
    """Numbers, seconds, or codes into `levels`. NaN is a missing value.

    `is_inferred` means that the levels come from text, not from a categorical dtype or argument."""

    values: Array
    kind: ColumnKind = ColumnKind.NUMERIC
    levels: list[Any] | None = None
    is_inferred: bool = False

    def map_levels(self, level_values: Sequence[float] | Array) -> Array:
        """Returns the entry of `level_values` for each row's code, or NaN for a missing value."""
        indices = np.fmax(self.values, -1).astype(np.intp)  # fmax replaces NaN by -1.
        return np.append(np.asarray(level_values, dtype=np.float64), np.nan)[indices]


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Checks the type of `value` without importing the optional dependency `module`."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], class_name))


def get_value_kind(value: object) -> ColumnKind:
    """Returns the kind of column that holds `value`."""
    if isinstance(value, str):
        return ColumnKind.CATEGORICAL
    # timedelta64 is a subclass of NumPy's integers, so it precedes the test for numbers.
    if isinstance(value, datetime.timedelta | datetime.time | np.timedelta64):
        return ColumnKind.DURATION
    if isinstance(value, datetime.date | np.datetime64) or is_instance(value, "pandas", "Period"):
        return ColumnKind.DATETIME
    if isinstance(value, complex | np.complexfloating):
        raise InvalidDataError("Complex data not supported")
    is_number = isinstance(value, numbers.Number | np.bool_)
    return ColumnKind.NUMERIC if is_number else ColumnKind.CATEGORICAL


def format_level(level: Any) -> str:
    """Returns the stored name of `level`. 2 and 2.0 have the same name, because a missing value
    converts an integer column to float."""
    if isinstance(level, float | np.floating):
        return str(int(level)) if level.is_integer() else repr(float(level))
    if isinstance(level, datetime.date | np.datetime64):
        return _temporal.format_datetime(_temporal.to_seconds(level))
    if isinstance(level, datetime.timedelta | np.timedelta64):
        return _temporal.format_duration(_temporal.to_seconds(level))
    return str(int(level)) if isinstance(level, bool | np.bool_) else str(level)


def format_label(label: Any) -> str:
    """Returns the display name of a class, arm or group."""
    return str(label) if isinstance(label, bool | np.bool_) else format_level(label)


def convert_levels_to_numbers(column: Column) -> Column:
    """Replaces codes by their levels if all are numbers, all dates or all durations."""
    if column.levels is None:
        return column
    kinds = set(map(get_value_kind, column.levels)) or {ColumnKind.NUMERIC}
    if len(kinds) > 1 or ColumnKind.CATEGORICAL in kinds:
        return column
    [kind] = kinds
    convert: Any = float if kind == ColumnKind.NUMERIC else _temporal.to_seconds
    return Column(column.map_levels(list(map(convert, column.levels))), kind)


def drop_unused_levels(column: Column) -> Column:
    assert column.levels is not None
    present_codes = column.values[~np.isnan(column.values)].astype(np.intp)
    return _select_levels(column, np.flatnonzero(np.bincount(present_codes)).tolist())


def sort_levels(column: Column) -> Column:
    """Sorts the levels by value, or by name if they are not comparable."""
    levels = column.levels or []
    try:
        order = sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        order = sorted(range(len(levels)), key=lambda code: format_level(levels[code]))
    return _select_levels(column, order)


def _select_levels(column: Column, codes: list[int]) -> Column:
    """Renumbers the levels in the order of `codes`. Rows with any other code become missing."""
    levels = column.levels or []
    new_codes = np.full(len(levels), np.nan)
    new_codes[codes] = np.arange(len(codes))
    return column._replace(values=column.map_levels(new_codes), levels=[levels[k] for k in codes])


def _is_missing(value: object) -> bool:
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is pandas_missing or bool(value != value)


def _read_distinct_values(column: Column, categorical: bool) -> Column:
    """Infers the kind of a column from its distinct values, which are `column.levels`."""
    levels = column.levels or []
    present_codes = [code for code, level in enumerate(levels) if not _is_missing(level)]
    if len(present_codes) < len(levels):
        column = _select_levels(column, present_codes)
    column = column._replace(is_inferred=not categorical)
    if not categorical:
        column = convert_levels_to_numbers(column)
    return column if column.levels is None else sort_levels(column)


def _read_array(values: NDArray[Any], categorical: bool) -> Column:
    if values.ndim != 1:
        raise InvalidDataError(f"expected one value per row, got shape {values.shape}")
    dtype_kind = values.dtype.kind
    if dtype_kind == "c":
        raise InvalidDataError("Complex data not supported")
    if dtype_kind in "biuf" and not categorical:
        return Column(values.astype(np.float64, copy=False))
    if dtype_kind in "mM" and not categorical:
        kind = ColumnKind.DATETIME if dtype_kind == "M" else ColumnKind.DURATION
        return Column(_temporal.array_to_seconds(values), kind)
    if dtype_kind in "biufmM":
        distinct, codes = np.unique(values, return_inverse=True)
        levels = list(distinct) if dtype_kind in "mM" else distinct.tolist()
    else:
        objects = values.tolist()
        try:
            level_codes = {level: code for code, level in enumerate(dict.fromkeys(objects))}
        except TypeError as error:
            raise ArgumentTypeError(
                f"each argument must be a string, a number, a date or a duration ({error})"
            ) from None
        levels = list(level_codes)
        codes = np.fromiter(map(level_codes.__getitem__, objects), np.intp, len(objects))
    return _read_distinct_values(_make_coded_column(codes, levels), categorical)


def _insert_missing(column: Column, is_missing: NDArray[np.bool_]) -> Column:
    values = np.full(len(is_missing), np.nan)
    values[~is_missing] = column.values
    return column._replace(values=values)


def _make_coded_column(codes: Any, levels: list[Any]) -> Column:
    """Returns the column for integer `codes`, in which -1 is a missing value."""
    return Column(np.where(codes < 0, np.nan, codes), ColumnKind.CATEGORICAL, levels)


def _read_declared_levels(column: Column, is_ordered: bool) -> Column:
    # An ordered column keeps its unused levels, so that a query with one of them has a rank.
    return column._replace(kind=ColumnKind.ORDERED) if is_ordered else drop_unused_levels(column)


def _read_series(series: nw.Series[Any], categorical: bool) -> Column:
    dtype = series.dtype
    if dtype.is_numeric() and not categorical:
        floats = series if dtype.is_float() else series.cast(nw.Float64)
        return Column(np.asarray(floats.to_numpy(), dtype=np.float64))
    if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
        codes, levels, is_ordered = _arrow.read_levels(series)
        column = Column(codes, ColumnKind.CATEGORICAL, levels)
        if is_ordered:
            return _read_declared_levels(column, is_ordered=not categorical)
        return _read_distinct_values(column, categorical or dtype != nw.String)
    if series.null_count():
        # Without nulls, integers keep their dtype, and so their precision, in NumPy.
        present = _read_series(series.drop_nulls(), categorical)
        return _insert_missing(present, series.is_null().to_numpy())
    is_wide = dtype == nw.Int128
    values = np.array(series.to_list(), dtype=object) if is_wide else series.to_numpy()
    return _read_array(values, categorical)


def wrap_series(source: Any) -> nw.Series[Any] | None:
    """Returns `source` as a narwhals series, or None if it is not from a data frame library."""
    if isinstance(source, nw.Series | np.ndarray | list):
        return source if isinstance(source, nw.Series) else None
    if is_instance(source, "pandas", "Index") or is_instance(
        source, "pandas.api.extensions", "ExtensionArray"
    ):
        source = sys.modules["pandas"].Series(source)
    elif is_instance(source, "pyarrow", "Array"):
        source = sys.modules["pyarrow"].chunked_array([source])
    series = nw.from_native(source, allow_series=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def to_array(source: Any, preserve_objects: bool = False) -> NDArray[Any]:
    """Converts a sequence without NumPy's coercion of mixed values to text or to timedelta64.

    `preserve_objects` also prevents the coercion of integers to float."""
    try:
        array: NDArray[Any] = np.asanyarray(source)
    except ValueError as error:
        raise InvalidDataError(f"the rows have unequal lengths ({error})") from None
    is_coerced = array.dtype.kind in ("fmSU" if preserve_objects else "mSU")
    if is_coerced and isinstance(source, list | tuple) and array.size:
        return array if isinstance(source[0], np.ndarray) else np.array(source, dtype=object)
    return array


def read_column(source: Any, categorical: bool = False) -> Column:
    """Converts one column. Dates and durations become seconds, and text becomes levels.

    With `categorical`, any values become unordered levels, each of which occurs."""
    dtype = getattr(source, "dtype", None)
    # narwhals exposes neither the codes of pandas nor the order of its unordered categories.
    if is_instance(dtype, "pandas", "CategoricalDtype"):
        values = getattr(source, "array", source)
        column = _make_coded_column(values.codes, values.categories.tolist())
        return _read_declared_levels(column, values.ordered and not categorical)
    if is_instance(dtype, "pandas", "StringDtype"):
        codes, levels = getattr(source, "array", source).factorize()
        return _read_distinct_values(_make_coded_column(codes, levels.tolist()), categorical)
    if isinstance(dtype, np.dtype):
        source = np.asanyarray(source)
    elif (series := wrap_series(source)) is not None:
        return _read_series(series, categorical)
    array = to_array(source, preserve_objects=categorical)
    if np.ma.isMaskedArray(array):
        is_missing = np.ma.getmaskarray(array)
        return _insert_missing(_read_array(np.asarray(array)[~is_missing], categorical), is_missing)
    return _read_array(array, categorical)
