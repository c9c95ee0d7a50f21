"""Results with named rows and columns."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._columns import format_label
from ._native import Array, Handle, call_unchecked, copy_array, create_handle, decode_string
from ._validation import TypeChecked

_MAX_PRINTED_ROWS = 60


def _format_number(value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _format_label(label: Any) -> str:
    return "-" if label is None or label != label else format_label(label)


class Table(TypeChecked):
    """A numeric matrix with named columns and optionally named rows.

    `table["estimate"]` is a column, and `table["autoc", "estimate"]` or `table[0, "estimate"]` one
    value. `dict(table)` has all the columns, in the form that data frame constructors accept.
    A column of levels or dates gives those, while `values` holds their codes or seconds.
    """

    # The labels that replace the numbers of a column, by column index.
    _labels: Mapping[int, NDArray[Any]] = MappingProxyType({})

    def __init__(
        self, values: ArrayLike, columns: Iterable[str], rows: Iterable[str] | None = None
    ) -> None:
        self.values: Array = np.asarray(values, dtype=np.float64)
        self.columns = list(columns)
        self.rows = None if rows is None else list(rows)

    def _set_labels(self, column: int, labels: NDArray[Any]) -> None:
        if labels.dtype.kind != "f":
            self._labels = {**self._labels, column: labels}

    def _get_column(self, column: int) -> NDArray[Any]:
        return self._labels.get(column, self.values[:, column])

    def keys(self) -> list[str]:
        """Returns the column names."""
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, column: object) -> bool:
        return column in self.columns

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: tuple[str | int, str]) -> Any: ...
    def __getitem__(self, key: str | tuple[str | int, str]) -> Any:
        if not isinstance(key, tuple):
            return self._get_column(_find_index(key, self.columns))
        row, column = key
        value = self[column][_find_index(row, self.rows or []) if isinstance(row, str) else row]
        return float(value) if isinstance(value, np.floating) else value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def to_pandas(self) -> Any:
        """Returns the table as a pandas data frame."""
        import pandas

        columns = dict(enumerate(map(self._get_column, range(len(self.columns)))))
        return pandas.DataFrame(columns, index=self.rows).set_axis(self.columns, axis="columns")

    def _format_cells(self) -> list[list[str]]:
        def format_row(row: int) -> list[str]:
            cells = list(map(_format_number, self.values[row]))
            for column, labels in self._labels.items():
                cells[column] = _format_label(labels[row])
            return [self.rows[row] if self.rows else str(row), *cells]

        count, edge_count = len(self), _MAX_PRINTED_ROWS // 2
        if count <= _MAX_PRINTED_ROWS:
            return [["", *self.columns], *map(format_row, range(count))]
        ellipsis_row = ["..."] * (len(self.columns) + 1)
        return [
            ["", *self.columns],
            *map(format_row, range(edge_count)),
            ellipsis_row,
            *map(format_row, range(count - edge_count, count)),
        ]

    def __repr__(self) -> str:
        cells = self._format_cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join(
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
            for line in cells
        )

    def _repr_html_(self) -> str:
        def format_cell(value: str, is_header: bool) -> str:
            tag = "th" if is_header else "td"
            return f"<{tag}>{html.escape(value)}</{tag}>"

        lines = (
            "".join(format_cell(value, i == 0 or j == 0) for j, value in enumerate(line))
            for i, line in enumerate(self._format_cells())
        )
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


class Report(dict[str, Table]):
    """Tables by title."""

    def __repr__(self) -> str:
        return "\n\n".join(f"{title}\n{table}" for title, table in self.items())

    def _repr_html_(self) -> str:
        return "".join(
            f"<h4>{html.escape(title)}</h4>{table._repr_html_()}" for title, table in self.items()
        )


def _find_index(name: str, names: Sequence[str]) -> int:
    if names.count(name) != 1:
        raise KeyError(f"{name!r} does not name exactly one of {names[:_MAX_PRINTED_ROWS]}")
    return names.index(name)


def read_table(table: Handle) -> Table:
    rows, columns = call_unchecked("table_rows", table), call_unchecked("table_columns", table)
    has_row_names = rows > 0 and call_unchecked("table_row_name", table, 0)
    return Table(
        copy_array(call_unchecked("table_values", table), rows, columns),
        (decode_string(call_unchecked("table_column_name", table, j)) for j in range(columns)),
        (decode_string(call_unchecked("table_row_name", table, i)) for i in range(rows))
        if has_row_names
        else None,
    )


def call_table(name: str, *arguments: object) -> Table:
    """Calls a function whose last result is an rtree_table."""
    return read_table(create_handle("table", name, *arguments))


def call_tables(name: str, *arguments: object) -> tuple[Table, Table]:
    """Calls a function whose last two results are rtree_table handles."""
    first = Handle("table")
    second = call_table(name, *arguments, first.out_pointer)
    return read_table(first), second


def call_record(name: str, *arguments: object) -> dict[str, float]:
    """Calls a function that returns a one-row table, and returns that row by column name."""
    table = create_handle("table", name, *arguments)
    return {
        column: call_unchecked("table_value", table, 0, column)
        for column in read_table(table).columns
    }
