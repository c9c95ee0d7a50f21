"""Generates constructor signatures and docstrings from the library's option table."""

from __future__ import annotations

import inspect
import textwrap
from typing import Any, ClassVar

import numpy as np
from joblib import cpu_count
from joblib.parallel import get_active_backend
from sklearn.base import BaseEstimator

from ._options import OPTIONS, format_suggestion
from ._validation import TypeChecked, is_integer
from .errors import InvalidOptionError

_PYTHON_PARAMETER_HELP = {
    "estimand": "What to estimate: a name in SCORES, a Score, or a Score's function psi.",
    "categorical": "Names or indices of the columns to treat as unordered categorical.",
    "class_weight": "A weight for each class label in a dict, or 'balanced' for weights that are "
    "inversely proportional to the class frequencies. They multiply sample_weight.",
    "n_jobs": "The option threads as scikit-learn defines it: -1 is all CPUs, and -2 all but one. "
    "None follows an enclosing joblib.parallel_config, and otherwise uses all CPUs.",
    "random_state": "The option seed as scikit-learn defines it: an integer, or a NumPy "
    "RandomState or Generator from which each fit draws a seed.",
    "progress": "True, False, or a function of (phase, done, total). By default, a long fit "
    "shows a bar in a terminal or notebook.",
}


def _format_parameter_help(name: str) -> str:
    key = OPTIONS.get(name)
    title = f"{name} : {key.type}, default {key.default}" if key else f"{name} : optional"
    lines = textwrap.wrap(key.help if key else _PYTHON_PARAMETER_HELP[name], 92)
    return "\n    ".join([title, *lines])


class Parameters(TypeChecked, BaseEstimator):  # type: ignore[misc, unused-ignore]
    """Gives each subclass a keyword for every option of its handle. None is the default."""

    _handle_type: ClassVar[str] = ""
    _fixed_score: ClassVar[str | None] = (
        None  # Fixed by the class, or else the parameter `estimand`.
    )
    _option_keys: ClassVar[tuple[str, ...]] = ()
    # If not empty, replaces the options that have the scope of the handle.
    _selected_option_keys: ClassVar[tuple[str, ...]] = ()
    _parameter_names: ClassVar[tuple[str, ...]] = ()

    estimand: Any
    categorical: Any
    progress: Any
    threads: Any
    seed: Any
    n_jobs: Any
    random_state: Any

    def __init__(self, **parameters: Any) -> None:
        for name in parameters:
            if name not in self._parameter_names:
                hint = format_suggestion(name, self._parameter_names)
                raise TypeError(f"{type(self).__name__} has no parameter {name!r}{hint}")
        for name in self._parameter_names:
            setattr(self, name, parameters.get(name))

    def _get_thread_count(self) -> Any:
        """Returns the option `threads`, from that parameter or from `n_jobs`."""
        if self.threads is not None:
            if self.n_jobs is not None:
                raise InvalidOptionError(
                    f"set only one of threads={self.threads!r} and n_jobs={self.n_jobs!r}"
                )
            return self.threads
        n_jobs = get_active_backend()[1] if self.n_jobs is None else self.n_jobs
        if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
            raise InvalidOptionError(f"n_jobs must be None or a nonzero integer, got {n_jobs!r}")
        if n_jobs is None or n_jobs == -1:
            return None
        return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)

    def _draw_seed(self) -> Any:
        """Returns the option `seed`, from that parameter or from `random_state`."""
        state = self.random_state
        if state is None:
            return self.seed
        if self.seed is not None:
            raise InvalidOptionError(
                f"set only one of seed={self.seed!r} and random_state={state!r}"
            )
        if isinstance(state, np.random.RandomState | np.random.Generator):
            return int.from_bytes(state.bytes(4), "little")
        if not is_integer(state):
            raise InvalidOptionError(
                f"random_state must be an integer, a RandomState or a Generator, got {state!r}"
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of an earlier release lacks the parameters that were added since.
        super().__setstate__({**dict.fromkeys(self._parameter_names), **state})

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if not cls._handle_type or not cls.__module__.startswith(f"{__package__}."):
            return
        # `score` is a method in scikit-learn, so the parameter for that option is `estimand`.
        keys = (key for key in OPTIONS.values() if key.has_scope("all", cls._handle_type))
        cls._option_keys = cls._selected_option_keys or tuple(
            key.name for key in keys if key.name != "score"
        )
        is_applicable = {
            "estimand": cls._fixed_score is None,
            "class_weight": cls._fixed_score == "probability",
        }
        python_names = (name for name in _PYTHON_PARAMETER_HELP if is_applicable.get(name, True))
        cls._parameter_names = (*python_names, *cls._option_keys)

        def initialize(self: Parameters, **parameters: Any) -> None:
            Parameters.__init__(self, **parameters)

        parameter_type = inspect.Parameter
        keywords = [
            parameter_type(name, parameter_type.KEYWORD_ONLY, default=None)
            for name in cls._parameter_names
        ]
        signature = inspect.Signature(
            [parameter_type("self", parameter_type.POSITIONAL_OR_KEYWORD), *keywords]
        )
        initialize.__dict__["__signature__"] = signature
        initialize.__name__, initialize.__qualname__ = "__init__", f"{cls.__name__}.__init__"
        cls.__init__ = initialize  # type: ignore[method-assign]
        parameter_help = "\n".join(map(_format_parameter_help, cls._parameter_names))
        cls.__doc__ = (
            f"{inspect.cleandoc(cls.__doc__ or '')}\n\nParameters\n----------\n{parameter_help}\n"
        )
