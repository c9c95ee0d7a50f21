"""Conversion of role columns, such as the outcome and the treatment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._columns import Column, convert_levels_to_numbers, drop_unused_levels, format_label
from ._frames import (
    describe_column,
    format_labels,
    is_scalar,
    read_labels,
    read_named_column,
    read_numbers,
    require_numbers,
    split_columns,
    wrap_frame,
)
from ._labels import make_label_array
from ._native import Array
from ._text import describe_level, find_non_numeric_level
from .errors import InvalidDataError

# The roles whose labels and column names a model stores.
NAMED_ROLES = ("outcome", "treatment", "instrument")


class Role(NamedTuple):
    """A matrix of values, the labels of its codes if it holds codes, and its column names."""

    values: Array
    labels: NDArray[Any] | None = None
    names: list[str] | None = None


def make_label_role(name: str, column: Column, names: list[str] | None = None) -> Role:
    """Returns the role for a `column` of levels, and raises if a label is missing."""
    missing_rows = np.flatnonzero(np.isnan(column.values))
    if missing_rows.size:
        description = describe_column(name, names, 0)
        raise InvalidDataError(f"{description} in row {missing_rows[0]} is missing (NaN)")
    return Role(column.values[:, None], make_label_array(column.levels or []), names)


def read_label_role(name: str, source: Any) -> Role:
    """Converts one column of class or arm labels of any type."""
    return make_label_role(name, read_labels(name, source), split_columns(name, source)[1])


def encode_known_labels(name: str, source: Any, labels: NDArray[Any]) -> Role:
    """Converts one column of labels to the codes that `labels` gave them in training."""
    role = read_label_role(name, source)
    codes = {label: code for code, label in enumerate(format_labels(labels))}
    try:
        translation = np.array([codes[label] for label in format_labels(role.labels)], np.float64)
    except KeyError as error:
        raise InvalidDataError(
            f"{name} has the label {error}, but those of the fit are {list(codes)[:64]}"
        ) from None
    return Role(translation[role.values.astype(np.intp)], labels, role.names)


def _check_two_levels(name: str, column: Column) -> None:
    levels = column.levels or []
    if len(levels) != 2:
        raise InvalidDataError(
            f"{name} must be numeric or have 2 levels, but has {len(levels)} levels, including "
            f"{describe_level(column, find_non_numeric_level(levels))}. "
            "MultiArmForest compares more than 2 arms"
        )


def read_named_role(name: str, source: Any, allow_many_levels: bool = False) -> Role:
    """Converts an outcome, treatment or instrument. Text becomes codes if `allow_many_levels`, and
    in a treatment or instrument with two levels."""
    sources, names = split_columns(name, source)
    if not sources:
        raise InvalidDataError(f"{name} has no columns")
    columns = []
    for index, column_source in enumerate(sources):
        description = describe_column(name, names, index)
        column = convert_levels_to_numbers(read_named_column(description, column_source))
        if column.levels is not None:
            column = drop_unused_levels(column)
            if allow_many_levels and len(sources) == 1:
                return make_label_role(name, column, names)
            if name == "outcome":
                require_numbers(description, column)
            _check_two_levels(description, column)
        columns.append(column)
    if len(columns) == 1 and columns[0].levels is not None:
        return make_label_role(name, columns[0], names)
    if any(column.levels for column in columns):
        names = names or [f"{name} {index}" for index in range(len(columns))]
        for index, column in enumerate(columns):
            if column.levels:
                reference, treated = format_labels(column.levels)
                names[index] += f" ({treated} - {reference})"
    return Role(np.column_stack([column.values for column in columns]), None, names)


def unpack_survival_outcome(roles: dict[str, Any]) -> None:
    """Splits scikit-survival's structured y, if given, into the roles outcome and event."""
    y = roles["outcome"]
    if not isinstance(y, np.ndarray) or y.dtype.names is None:
        return
    if len(y.dtype.names) != 2 or y.dtype[0].kind != "b":
        raise InvalidDataError(
            f"a structured y must have a boolean event field and then a time field, got {y.dtype}"
        )
    if roles.get("event") is not None:
        raise InvalidDataError("event was given twice: as an argument and in the structured y")
    roles["event"], roles["outcome"] = (y[field] for field in y.dtype.names)


def _match_arms(name: str, values: Array, column_names: list[str], arms: list[str]) -> Array:
    """Orders the propensity columns as `arms`, and derives the one column that may be absent."""
    if not set(column_names) <= set(arms) or len(column_names) < len(arms) - 1:
        raise InvalidDataError(
            f"the columns of {name} must be named for all of the arms {arms[:64]}, or all but "
            f"one; got {column_names}. An array is matched by position"
        )
    remainder = 1 - values.sum(axis=1)
    columns = dict(zip(column_names, values.T, strict=True))
    ordered = np.column_stack([columns.get(arm, remainder) for arm in arms])
    return ordered if len(column_names) == len(arms) > 2 else ordered[:, 1:]


def _read_nuisance_role(name: str, source: Any, target: Role | None) -> Array:
    """Converts estimates of the role `target`, and matches named columns to its arms or columns."""
    values = read_numbers(name, source)
    if target is None:
        return values
    frame = wrap_frame(name, source)
    keys: list[Any] = split_columns(name, source)[1] or [] if frame is None else frame.columns
    column_names = format_labels(keys)
    is_unnamed = keys == list(range(len(keys)))
    if target.values.shape[1] > 1:
        target_names = target.names or []
        if is_unnamed or set(column_names).isdisjoint(target_names):
            return values
        if sorted(column_names) != sorted(target_names):
            raise InvalidDataError(f"{name} must have the columns {target_names}, got {keys}")
        return values[:, [column_names.index(target_name) for target_name in target_names]]
    if name == "outcome_fit" or not keys or (target.labels is None and len(keys) == 1):
        return values
    labels = np.unique(target.values) if target.labels is None else target.labels
    arms = list(map(format_label, labels))
    if target.labels is None:
        column_names = [{"False": "0", "True": "1"}.get(key, key) for key in column_names]
    if is_unnamed and sorted(column_names) != sorted(arms):
        return values
    if len(keys) == 1 and len(arms) == 2 and column_names[0] not in arms:
        return values
    return _match_arms(name, values, column_names, arms)


def read_role(name: str, source: Any, row_count: int, roles: Mapping[str, Role]) -> Role:
    """Converts the role `name`. `roles` holds the roles that it may refer to."""
    if isinstance(source, Role):
        return source
    if name in NAMED_ROLES:
        return read_named_role(name, source)
    if name == "cluster":
        # Labels may be text, or integers too large for a double.
        return Role(read_labels(name, source).values[:, None])
    if (name.endswith("_fit") or name == "exposure") and is_scalar(source):
        source = np.full(row_count, read_numbers(name, [source])[0, 0])
    if name.endswith("_fit"):
        return Role(_read_nuisance_role(name, source, roles.get(name.removesuffix("_fit"))))
    values = read_numbers(name, source)
    if name == "weight" and not values.any():
        raise InvalidDataError("every weight is zero")  # scikit-learn's checks match this text.
    return Role(values)
