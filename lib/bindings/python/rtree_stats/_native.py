"""The cffi interface to the C library. Every call releases the GIL."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import errors
from ._sparse import SparseFeatures

Array: TypeAlias = NDArray[np.float64]
Pointer: TypeAlias = Any

# The build generates _ffi from the public header, in the same directory as the library.
_declarations = importlib.import_module(f"{__package__}._ffi")
_library_suffix = {"darwin": ".dylib", "win32": ".dll"}.get(sys.platform, ".so")
ffi = _declarations.ffi
lib = ffi.dlopen(str(Path(str(_declarations.__file__)).with_name(f"librtree{_library_suffix}")))

_EXCEPTIONS = {
    lib.RTREE_INVALID_ARGUMENT: errors.InvalidArgumentError,
    lib.RTREE_INVALID_OPTION: errors.InvalidOptionError,
    lib.RTREE_INVALID_DATA: errors.InvalidDataError,
    lib.RTREE_OUT_OF_MEMORY: errors.OutOfMemoryError,
    lib.RTREE_IO_ERROR: errors.FileError,
    lib.RTREE_INVALID_MODEL: errors.InvalidModelError,
    lib.RTREE_UNSUPPORTED: errors.UnsupportedError,
    lib.RTREE_LIMIT_EXCEEDED: errors.LimitExceededError,
    lib.RTREE_CALLBACK_FAILED: errors.CallbackError,
}
_BUFFER_TYPES = {np.dtype(np.float64): "double[]", np.dtype(np.int32): "int32_t[]"}
_BUFFER_TYPES[np.dtype(np.uint8)] = "char[]"


class _Functions(dict[str, Any]):
    """A cache of C functions, keyed by name without the rtree_ prefix."""

    def __missing__(self, name: str) -> Any:
        self[name] = getattr(lib, f"rtree_{name}")
        return self[name]


functions = _Functions()

# Exceptions raised in callbacks, keyed by thread ID. They are re-raised when the C call returns.
pending_exceptions: dict[int, BaseException] = {}


def make_callback(c_type: str) -> Callable[[Callable[..., int]], Pointer]:
    """Returns a decorator for a C callback that returns 1 on any exception, even from a signal."""

    def store_exception(_: type, error: BaseException, traceback: TracebackType | None) -> None:
        pending_exceptions.setdefault(threading.get_ident(), error.with_traceback(traceback))

    return lambda function: ffi.callback(c_type, function, error=1, onerror=store_exception)


class Handle:
    """Owns a pointer that rtree_<type>_free releases. A C call sets it through `out_pointer`."""

    def __init__(self, handle_type: str) -> None:
        self.handle_type = handle_type
        self._free_function = functions[f"{handle_type}_free"]
        self.out_pointer = ffi.new(f"rtree_{handle_type} **")

    def __del__(self) -> None:
        if hasattr(self, "out_pointer"):
            self._free_function(self.out_pointer[0])


class Matrix:
    """An rtree_matrix; a vector is one column. Floats of any layout are not copied."""

    def __init__(self, array: NDArray[Any] | SparseFeatures) -> None:
        if isinstance(array, SparseFeatures):
            self._wrap_sparse(array.matrix)
            return
        is_float32 = array.dtype == np.float32
        if not (is_float32 or array.dtype == np.float64):
            array = array.astype(np.float64, casting="same_kind")
        if array.ndim == 1:
            array = array[:, None]
        item_size = array.itemsize
        if not array.flags.aligned or array.strides[0] % item_size or array.strides[1] % item_size:
            array = array.copy()
        self.array = array
        address = ffi.cast("void *", array.ctypes.data)
        strides = array.strides[0] // item_size, array.strides[1] // item_size
        kind = lib.RTREE_FLOAT32 if is_float32 else lib.RTREE_FLOAT64
        self.pointer = ffi.new("rtree_matrix *", (address, *array.shape, *strides, kind))

    def _wrap_sparse(self, matrix: Any) -> None:
        arrays = matrix.data, matrix.indices, matrix.indptr
        descriptor = ffi.new(
            "rtree_sparse *",
            (
                *(ffi.cast("void *", array.ctypes.data) for array in arrays),
                len(matrix.data),
                lib.RTREE_FLOAT32 if matrix.dtype == np.float32 else lib.RTREE_FLOAT64,
                lib.RTREE_INT32 if matrix.indices.dtype == np.int32 else lib.RTREE_INT64,
            ),
        )
        self._borrowed = descriptor, arrays
        kind = lib.RTREE_CSR if matrix.format == "csr" else lib.RTREE_CSC
        self.pointer = ffi.new("rtree_matrix *", (descriptor, *matrix.shape, 0, 0, kind))


def encode_string(value: str) -> bytes:
    if "\0" in value:
        raise errors.InvalidArgumentError(f"{value!r} contains a NUL character")
    return value.encode()


def encode_strings(values: Iterable[str]) -> list[Pointer]:
    """Returns an argument of type `const char *const *`."""
    return [ffi.new("char[]", encode_string(value)) for value in values]


def _convert_argument(value: object) -> object:
    if value is None:
        return ffi.NULL
    if isinstance(value, Handle):
        return value.out_pointer[0]
    if isinstance(value, Matrix):
        return value.pointer
    if isinstance(value, np.ndarray):
        return ffi.from_buffer(_BUFFER_TYPES[value.dtype], value)
    return encode_string(value) if isinstance(value, str) else value


def call_unchecked(name: str, *arguments: object) -> Any:
    """Calls rtree_NAME, converting None, handles, matrices, contiguous arrays and strings."""
    return functions[name](*map(_convert_argument, arguments))


def decode_string(pointer: Pointer) -> str:
    """Returns a copy of a C string, or "" for NULL."""
    return str(ffi.string(pointer).decode(errors="replace")) if pointer else ""


_collected_warnings: dict[int, list[str]] = {}


@contextlib.contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Lists this thread's warnings instead of emitting them. catch_warnings affects all threads."""
    try:
        yield _collected_warnings.setdefault(threading.get_ident(), [])
    finally:
        del _collected_warnings[threading.get_ident()]


def emit_warning(message: str) -> None:
    """Warns at the first caller outside this package."""
    if threading.get_ident() in _collected_warnings:
        _collected_warnings[threading.get_ident()].append(message)
        return
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(message, errors.RtreeWarning, stacklevel=stack_level)


def check_status(status: int, error: Pointer) -> None:
    """Raises if `status` is nonzero; otherwise emits any message in `error` as a warning."""
    if status != 0:
        kind = decode_string(call_unchecked("status_string", status))
        raise _EXCEPTIONS.get(status, errors.RtreeError)(decode_string(error.message) or kind)
    if error.message[0] != b"\0":
        emit_warning(decode_string(error.message))


def call_checked(name: str, *arguments: object) -> None:
    """Calls a function that returns a status, and raises on failure."""
    error = ffi.new("rtree_error *")
    try:
        status = functions[name](*map(_convert_argument, arguments), error)
    finally:
        failure = (
            pending_exceptions.pop(threading.get_ident(), None) if pending_exceptions else None
        )
    if failure is not None:
        raise failure
    check_status(status, error)


def create_handle(handle_type: str, name: str, *arguments: object) -> Handle:
    """Calls a function whose last output parameter is a new handle, and returns the handle."""
    handle = Handle(handle_type)
    call_checked(name, *arguments, handle.out_pointer)
    return handle


def call_scalar(c_type: str, name: str, *arguments: object) -> Any:
    """Calls a function whose last output parameter is one `c_type`, and returns its value."""
    out = ffi.new(f"{c_type} *")
    call_checked(name, *arguments, out)
    return out[0]


def copy_array(pointer: Pointer, *shape: int, dtype: type = np.float64) -> NDArray[Any]:
    array: NDArray[Any] = np.empty(shape, dtype)
    if array.size:
        ffi.memmove(array, pointer, array.nbytes)
    return array


def copy_list(name: str, *arguments: object) -> Array:
    """Calls a function that outputs a borrowed array and its length, and returns a copy."""
    values = ffi.new("const double **")
    count = call_scalar("int64_t", name, *arguments, values)
    return copy_array(values[0], count)


def copy_matrix(matrix: Pointer) -> Array:
    """Copies an rtree_matrix from the library, which is always contiguous float64."""
    return copy_array(matrix.values, matrix.rows, matrix.cols)


def copy_bytes(name: str, *arguments: object) -> bytes:
    """Calls a function whose last output parameter is an rtree_buffer, and returns its bytes."""
    buffer = create_handle("buffer", name, *arguments)
    return bytes(
        ffi.buffer(call_unchecked("buffer_bytes", buffer), call_unchecked("buffer_size", buffer))
    )


def squeeze_outputs(values: Array) -> Array:
    """Drops axis 1 of `values` if there is only one output."""
    return values[:, 0] if values.shape[1] == 1 else values
