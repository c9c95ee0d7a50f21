"""Conversion between Python values and rtree_options, driven by the library's option table."""

from __future__ import annotations

import contextlib
import difflib
import functools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ._frames import is_scalar, read_vector
from ._native import (
    Array,
    Handle,
    Pointer,
    call_checked,
    call_scalar,
    call_unchecked,
    copy_list,
    create_handle,
    decode_string,
)
from ._progress import on_progress
from ._validation import is_boolean, is_integer, is_real
from .errors import ArgumentTypeError, InvalidDataError, InvalidOptionError
from .score import Score


class Key(NamedTuple):
    """A row of the option table."""

    name: str
    type: str
    default: str
    range: str
    scope: str
    help: str

    def has_scope(self, *scopes: str) -> bool:
        return any(scope in scopes for scope in self.scope.split(", "))

    def is_flag(self) -> bool:
        return self.type == "int" and self.range == "0 to 1"


_TYPE_NAMES = {
    "int": "an integer",
    "double": "a number",
    "doubles": "a number or a sequence of numbers",
    "string": "a string",
}
_keys_in_table = (
    Key(*(decode_string(call_unchecked("key_describe", index, field)) for field in Key._fields))
    for index in range(call_unchecked("key_count"))
)
OPTIONS: Mapping[str, Key] = {key.name: key for key in _keys_in_table}

# Option names of other libraries, which edit distance would not map to ours.
_FOREIGN_OPTION_NAMES = {
    "score": "estimand",
    "n_estimators": "trees",
    "num_trees": "trees",
    "random_state": "seed",
    "n_jobs": "threads",
    "min_samples_leaf": "min_leaf",
    "min_samples_split": "min_split",
    "max_features": "mtry",
    "max_samples": "sample_fraction",
    "target_sample": "population",
}


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Returns the "did you mean" suffix of the error message for an unknown `name`."""
    matches = difflib.get_close_matches(
        _FOREIGN_OPTION_NAMES.get(name, name), list(known_names), n=1
    )
    return f"; did you mean {matches[0]!r}?" if matches else ""


def _set_option(options: Handle, name: str, value: Any) -> None:
    if name not in OPTIONS:
        raise InvalidOptionError(f"unknown option {name!r}{format_suggestion(name, OPTIONS)}")
    key = OPTIONS[name]
    if isinstance(value, Score) and name == "score":
        value._register_callbacks(options)
    elif isinstance(value, str):
        call_checked("options_set_string", options, name, value)
    elif key.type == "int" and (is_integer(value) or (is_boolean(value) and key.is_flag())):
        call_checked("options_set_int", options, name, int(value))
    elif key.type == "int" and is_real(value) and isinstance(value, numbers.Integral):
        raise InvalidOptionError(f"{name} is {value}, which does not fit in 64 bits")
    elif is_real(value):
        call_checked("options_set_double", options, name, float(value))
    else:
        values = _convert_option_values(key, value)
        if key.type == "double":
            call_checked("options_set_double", options, name, values[0])
        else:
            call_checked("options_set_doubles", options, name, values, values.size)


def _convert_option_values(key: Key, value: Any) -> Array:
    """Converts a date, a duration or a sequence for `key`."""
    is_accepted = key.type == "doubles" or (key.type == "double" and is_scalar(value))
    if is_accepted and not is_boolean(value):
        with contextlib.suppress(InvalidDataError, ArgumentTypeError):
            return read_vector(key.name, value)
    raise InvalidOptionError(f"{key.name} must be {_TYPE_NAMES[key.type]}, got {value!r:.60}")


@functools.lru_cache(maxsize=32, typed=True)
def _get_base_options(threads: Any) -> Handle:
    """Returns cached options with `threads` and the progress callback. Do not modify them."""
    options = create_handle("options", "options_create")
    call_checked("options_set_progress", options, on_progress, None)
    _set_option(options, "threads", threads)
    return options


def make_options(settings: Mapping[str, Any], mutable: bool = False) -> Handle:
    """Returns an rtree_options, which is shared unless `mutable`. None leaves a key unset."""
    explicit = {name: value for name, value in settings.items() if value is not None}
    threads = explicit.pop("threads", 0)
    if not is_real(threads):
        raise InvalidOptionError(f"threads must be an integer, got {threads!r:.60}")
    # A Python score holds the GIL, and its exceptions propagate only on the calling thread.
    base_options = _get_base_options(1 if isinstance(explicit.get("score"), Score) else threads)
    if not explicit and not mutable:
        return base_options
    options = create_handle("options", "options_copy", base_options)
    for name, value in explicit.items():
        _set_option(options, name, value)
    return options


def _read_option(options: Pointer, key: Key) -> Any:
    if key.type == "doubles":
        return copy_list("options_get_doubles", options, key.name).tolist()
    if key.type == "string":
        return decode_string(call_scalar("const char *", "options_get_string", options, key.name))
    c_type = "int64_t" if key.type == "int" else "double"
    return call_scalar(c_type, f"options_get_{key.type}", options, key.name)


def read_options(options: Pointer) -> dict[str, Any]:
    """Returns the keys and values that are set in a borrowed rtree_options."""
    keys = (key for key in OPTIONS.values() if call_unchecked("options_is_set", options, key.name))
    return {key.name: _read_option(options, key) for key in keys}
