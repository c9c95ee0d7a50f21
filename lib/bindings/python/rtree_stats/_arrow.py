"""Conversion of Arrow text and dictionary columns by the C library."""

from __future__ import annotations

import ctypes
from typing import Any

from ._labels import parse_labels
from ._native import (
    Array,
    Handle,
    call_unchecked,
    copy_matrix,
    create_handle,
    decode_string,
    ffi,
    lib,
)

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def import_frame(source: Any) -> Handle:
    """Returns an rtree_frame with a copy of an object that exports an Arrow stream."""
    capsule = source.__arrow_c_stream__()
    address = _get_capsule_pointer(capsule, b"arrow_array_stream")
    stream = ffi.cast("struct ArrowArrayStream *", address)
    return create_handle("frame", "frame_import_arrow_stream", stream)


def read_levels(series: Any) -> tuple[Array, list[Any], bool]:
    """Returns the codes of a series, its levels, and whether they are ordered."""
    frame = import_frame(series)
    schema = call_unchecked("frame_get_schema", frame)
    codes = range(call_unchecked("schema_levels", schema, 0))
    names = [decode_string(call_unchecked("schema_level_name", schema, 0, code)) for code in codes]
    return (
        copy_matrix(call_unchecked("frame_get_matrix", frame))[:, 0],
        parse_labels(names, call_unchecked("frame_get_level_type", frame, 0)),
        call_unchecked("schema_get_column_kind", schema, 0) == lib.RTREE_COLUMN_ORDERED,
    )
