"""Progress reports. They also let Python run its signal handlers, so that Ctrl-C stops a call."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from ._native import Pointer, decode_string, make_callback
from ._validation import is_boolean
from .errors import ArgumentTypeError

Listener: TypeAlias = Callable[[str, int, int], object]

_BAR_DELAY_SECONDS = 2.0
_listeners: dict[int, Listener] = {}


def report_progress(phase: str, done: int, total: int) -> None:
    """Calls the listener of the current thread, if one is registered."""
    listener = _listeners.get(threading.get_ident())
    if listener is not None:
        listener(phase, done, total)


@make_callback("rtree_progress_fn")
def on_progress(_: Pointer, phase: Pointer, done: int, total: int) -> int:
    if _listeners:
        report_progress(decode_string(phase), done, total)
    return 0


class _ProgressBar:
    """One tqdm bar for all phases. Unless `forced`, it starts after a delay and needs a TTY."""

    def __init__(self, forced: bool) -> None:
        self.forced = forced
        self.start_time = time.monotonic() + (0 if forced else _BAR_DELAY_SECONDS)
        self.bar: Any = None
        self.phase = ""

    def __call__(self, phase: str, done: int, total: int) -> None:
        if self.bar is None:
            if time.monotonic() < self.start_time:
                return
            from tqdm.auto import tqdm

            disable = False if self.forced else None
            self.bar = tqdm(desc=phase, total=total, initial=done, leave=False, disable=disable)
        elif phase != self.phase or total != self.bar.total or done < self.bar.n:
            self.bar.set_description(phase, refresh=False)
            # tqdm computes the rate from n - initial, and reset() clears only n.
            self.bar.initial = 0
            self.bar.reset(total)
        self.phase = phase
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextmanager
def report_progress_to(progress: bool | Listener | None) -> Iterator[None]:
    """Registers a callable or a bar as the listener of this thread. False disables reports."""
    if not (progress is None or is_boolean(progress) or callable(progress)):
        raise ArgumentTypeError(f"progress must be None, a bool or a callable, got {progress!r}")
    thread_id = threading.get_ident()
    previous_listener = _listeners.pop(thread_id, None)
    bar = _ProgressBar(forced=bool(progress))
    try:
        if progress is None or progress:
            _listeners[thread_id] = progress if callable(progress) else bar
        yield
    finally:
        _listeners.pop(thread_id, None)
        if previous_listener is not None:
            _listeners[thread_id] = previous_listener
        bar.close()
