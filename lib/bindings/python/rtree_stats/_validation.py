"""Run-time type checks of public arguments, derived from their annotations."""

from __future__ import annotations

import ast
import functools
import inspect
import numbers
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .errors import ArgumentTypeError

_Predicate: TypeAlias = Callable[[Any], bool]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_boolean(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def is_real(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64)


def is_integer(value: Any) -> bool:
    """Checks that `value` is an integer in the range of int64_t."""
    return is_real(value) and isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**63


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


_PREDICATES: dict[str, _Predicate] = {
    "None": lambda value: value is None,
    "bool": is_boolean,
    "int": is_integer,
    "float": is_real,
    "os.PathLike": lambda value: isinstance(value, os.PathLike),
    "Callable": callable,
    "ScoreFunction": callable,
    "Iterable": _is_collection,
    "Sequence": lambda value: _is_collection(value) and hasattr(value, "__len__"),
}
# Arguments with these annotations are data, which is validated when it is converted.
_DATA_TYPES = ("Any", "Array", "ArrayLike", "NDArray", "object")


def _make_predicate(annotation: ast.expr) -> _Predicate:
    if isinstance(annotation, ast.BinOp):
        left, right = _make_predicate(annotation.left), _make_predicate(annotation.right)
        return lambda value: left(value) or right(value)
    name = ast.unparse(annotation.value if isinstance(annotation, ast.Subscript) else annotation)
    if name == "Literal" and isinstance(annotation, ast.Subscript):
        literal = ast.literal_eval(annotation.slice)
        allowed = literal if isinstance(literal, tuple) else (literal,)
        return lambda value: isinstance(value, str) and value in allowed
    if name in _DATA_TYPES:
        return lambda _: True
    # Classes are matched by name, so that optional dependencies need not be imported.
    return _PREDICATES.get(name, lambda value: name in (c.__name__ for c in type(value).__mro__))


def check_types(function: _Function) -> _Function:
    """Wraps `function` to raise ArgumentTypeError if an argument does not match its annotation.

    The module of `function` must have `from __future__ import annotations`."""
    code, annotations = function.__code__, function.__annotations__
    parameter_names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    predicates = {
        name: _make_predicate(ast.parse(annotations[name], mode="eval").body)
        for name in parameter_names
        if annotations.get(name, "Any") not in _DATA_TYPES
    }
    if not predicates:
        return function
    positional_names = parameter_names[: code.co_argcount]
    first_checked = min(parameter_names.index(name) for name in predicates)

    @functools.wraps(function)
    def call_with_checks(*arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) > first_checked:
            for name, value in (*zip(positional_names, arguments, strict=False), *keywords.items()):
                if name in predicates and not predicates[name](value):
                    raise ArgumentTypeError(
                        f"{function.__name__}: {name} must be {annotations[name]}, "
                        f"got {value!r:.60} ({type(value).__name__})"
                    )
        return function(*arguments, **keywords)

    return call_with_checks  # type: ignore[return-value]


class TypeChecked:
    """Applies `check_types` to the public methods of each subclass in this package."""

    def __init_subclass__(cls, **arguments: Any) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            for name, member in list(vars(cls).items()):
                if name.startswith("_") and name != "__init__":
                    continue
                if isinstance(member, classmethod):
                    setattr(cls, name, classmethod(check_types(member.__func__)))
                elif inspect.isfunction(member):
                    setattr(cls, name, check_types(member))
        super().__init_subclass__(**arguments)
