"""Custom scores that are implemented in Python."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._native import (
    Array,
    Handle,
    Pointer,
    call_checked,
    call_unchecked,
    copy_array,
    decode_string,
    ffi,
    make_callback,
    pending_exceptions,
)
from ._validation import TypeChecked
from .errors import ArgumentTypeError, CallbackError

ScoreFunction: TypeAlias = Callable[[Array, Array], ArrayLike]

SCORES: tuple[str, ...] = tuple(
    decode_string(call_unchecked("score_name", i)) for i in range(call_unchecked("score_count"))
)


class Score(TypeChecked):
    """The estimating equation sum_i alpha_i(x) psi(observation_i, theta) = 0.

    Parameters
    ----------
    psi : callable
        `psi(observations, theta)` receives rows x columns (the outcome, then any treatment and
        instrument) and returns rows x parameters, or a vector for one parameter.
    jacobian : callable, optional
        Returns rows x parameters x parameters: the derivative of psi_j by theta_k at [i, j, k].
    """

    def __init__(self, psi: ScoreFunction, jacobian: ScoreFunction | None = None) -> None:
        self.psi = psi
        self.jacobian = jacobian
        self._context = ffi.new_handle(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Score, (self.psi, self.jacobian)

    def __repr__(self) -> str:
        return f"Score({self.psi!r}, {self.jacobian!r})"

    def _register_callbacks(self, options: Handle) -> None:
        jacobian = None if self.jacobian is None else _on_jacobian
        call_checked("options_set_score", options, _on_psi, jacobian, self._context)


def wrap_score(argument_name: str, score: object) -> Score | str | None:
    """Validates a score argument, and wraps a bare function in a Score."""
    if score is None or isinstance(score, str | Score):
        return score
    if callable(score):
        return Score(score)
    raise ArgumentTypeError(
        f"{argument_name} must be a name in SCORES, a Score or a callable, got {score!r:.60}"
    )


def _make_evaluator(name: str, rank: int) -> Pointer:
    @make_callback("rtree_score_fn")
    def evaluate(
        context: Pointer,
        values: Pointer,
        row_count: int,
        column_count: int,
        theta: Pointer,
        parameter_count: int,
        out: Pointer,
    ) -> int:
        # A prediction continues after a failed row; skip the callback once it has raised.
        if threading.get_ident() in pending_exceptions:
            return 1
        function = getattr(ffi.from_handle(context), name)
        output = function(
            copy_array(values, row_count, column_count), copy_array(theta, parameter_count)
        )
        output = np.ascontiguousarray(output, dtype=np.float64)
        shape = (row_count, *[parameter_count] * rank)
        if output.shape != shape and not (parameter_count == 1 and output.size == row_count):
            raise CallbackError(f"{name} must return shape {shape}, not {output.shape}")
        ffi.memmove(out, output, output.nbytes)
        return 0

    return evaluate


_on_psi = _make_evaluator("psi", 1)
_on_jacobian = _make_evaluator("jacobian", 2)
