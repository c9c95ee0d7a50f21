"""Class and arm labels, and their storage in a model as typed text."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Pointer, call_unchecked, decode_string, lib
from ._validation import is_boolean, is_real


def make_label_array(levels: list[Any]) -> NDArray[Any]:
    """Returns `levels` as a vector, with dtype object where NumPy would change a value."""
    objects = np.fromiter(levels, dtype=object, count=len(levels))
    if len(set(map(type, levels))) != 1 or isinstance(levels[0], tuple):
        return objects
    labels = np.array(levels)
    return objects if labels.dtype.kind == "f" and isinstance(levels[0], int) else labels


def are_codes(labels: NDArray[Any]) -> bool:
    """Checks whether `labels` are the numbers 0, 1, ..., which a model need not store."""
    return labels.dtype.kind in "iuf" and np.array_equal(labels, np.arange(len(labels)))


def get_label_type(labels: NDArray[Any]) -> int:
    """Returns the rtree_label_type of `labels`. Labels of any other type are stored as text."""
    if all(map(is_boolean, labels)):
        return int(lib.RTREE_LABEL_BOOLEAN)
    return int(lib.RTREE_LABEL_NUMBER if all(map(is_real, labels)) else lib.RTREE_LABEL_TEXT)


def _parse_number(text: str) -> float:
    return int(text) if text.removeprefix("-").isdecimal() else float(text)


def parse_labels(texts: list[str], label_type: int) -> list[Any]:
    """Restores the type of labels that the library holds as text."""
    if label_type == lib.RTREE_LABEL_BOOLEAN:
        return [text.lower() in ("true", "1") for text in texts]
    return list(map(_parse_number, texts)) if label_type == lib.RTREE_LABEL_NUMBER else texts


def read_stored_labels(schema: Pointer, role: str) -> NDArray[Any] | None:
    """Returns the labels of `role` in a borrowed rtree_schema, or None if it has none."""
    codes = range(call_unchecked("schema_get_label_count", schema, role))
    texts = [decode_string(call_unchecked("schema_get_label", schema, role, k)) for k in codes]
    label_type = call_unchecked("schema_get_label_type", schema, role)
    return make_label_array(parse_labels(texts, label_type)) if texts else None
