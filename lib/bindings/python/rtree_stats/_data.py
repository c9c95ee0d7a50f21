"""The feature matrix and its role columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._columns import ColumnKind
from ._frames import RowKeys, check_row_order, format_labels, read_numbers
from ._labels import are_codes, get_label_type
from ._native import Array, Handle, Matrix, call_checked, encode_strings
from ._roles import NAMED_ROLES, Role, read_role
from ._schema import Schema

# The Python argument for each role that has another name in the library.
_ARGUMENT_NAMES = {"outcome": "y", "weight": "sample_weight"}


def check_role_order(roles: Mapping[str, Any], row_keys: RowKeys | None) -> RowKeys | None:
    """Applies `check_row_order` to each of `roles`, and returns the reference row keys."""
    for name, source in roles.items():
        row_keys = check_row_order(_ARGUMENT_NAMES.get(name, name), source, row_keys)
    return row_keys


class Data(Handle):
    """Owns an rtree_data and its source arrays. `x` is borrowed, not copied.

    `row_keys` identifies the pandas index that further roles must not permute. Pickles refer to
    this class by its module and name, and those of release 1.0 omit `row_keys`."""

    def __init__(
        self, schema: Schema, x: Array, roles: Mapping[str, Any], row_keys: RowKeys | None = None
    ) -> None:
        super().__init__("data")
        self.schema, self.x = schema, x
        self.row_keys = check_role_order(roles, row_keys)
        self._view = Matrix(x)
        call_checked("data_create", self._view, self.out_pointer)
        self._set_schema()
        self.roles: dict[str, Role] = {}
        # A nuisance estimate is matched to the role that it estimates, so that role comes first.
        for name in sorted(roles, key=lambda name: name not in NAMED_ROLES):
            if roles[name] is not None:
                self._set_role(name, read_role(name, roles[name], len(x), self.roles))

    def _set_schema(self) -> None:
        for column, name in enumerate(self.schema.names or []):
            call_checked("data_set_column_name", self, column, name)
        for column, levels in self.schema.levels.items():
            call_checked("data_set_levels", self, column, encode_strings(levels), len(levels))
        for column, kind in self.schema.kinds.items():
            if kind not in (ColumnKind.NUMERIC, ColumnKind.CATEGORICAL):
                call_checked("data_set_column_kind", self, column, kind)

    def _set_role(self, name: str, role: Role) -> None:
        self.roles[name] = role
        call_checked("data_set", self, name, Matrix(role.values))
        if role.names:
            names = encode_strings(role.names)
            call_checked("data_set_role_names", self, name, names, len(names))
        if role.labels is not None and not are_codes(role.labels):
            labels, label_type = (
                encode_strings(format_labels(role.labels)),
                get_label_type(role.labels),
            )
            call_checked("data_set_role_labels", self, name, labels, len(labels), label_type)

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self.schema, self.x, self.roles, self.row_keys)

    def __sizeof__(self) -> int:
        return self.x.nbytes + 2 * sum(role.values.nbytes for role in self.roles.values())

    def read_aligned(self, name: str, source: Any) -> Matrix:
        """Converts a numeric argument that has one row for each row of this data."""
        check_row_order(name, source, self.row_keys)
        return Matrix(read_numbers(name, source))

    def with_roles(self, roles: Mapping[str, Any]) -> Data:
        """Returns data with the same features and updated `roles`. None removes a role."""
        return Data(self.schema, self.x, {**self.roles, **roles}, self.row_keys) if roles else self
