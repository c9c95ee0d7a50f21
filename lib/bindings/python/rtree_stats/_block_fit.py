"""Runs rtree_forest_fit_block for all blocks, and carries its sums over Dask.

Each block's call runs in a thread of its worker, and is suspended in the sum callback. One step of
the fit is a message to each worker, which resumes its calls with the last totals and returns their
next terms. The totals so far are the history, from which any worker can repeat a block's call."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
import uuid
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import distributed
import numpy as np

from ._cluster import get_worker_addresses, set_worker_threads
from ._data import Data
from ._model import Model
from ._native import Array, Pointer, collect_warnings, ffi, make_callback
from ._options import make_options
from ._partitions import prefix_errors
from ._progress import report_progress, report_progress_to
from ._shuffle import Shuffle
from .errors import RtreeError

# A suspended call ends after this time, so that a client that vanished leaves nothing behind.
_IDLE_TIMEOUT_SECONDS = 3600
# How long a fit waits for the replacement of a lost worker, before others take its blocks.
_REPLACEMENT_TIMEOUT_SECONDS = 20


@dataclass
class History:
    """The inputs, besides its data, that determine a block's call up to the current step."""

    settings: Mapping[str, Any]
    block_count: int
    identifier: str = field(default_factory=lambda: uuid.uuid4().hex)
    totals: list[Array] = field(default_factory=list)


class Reply(NamedTuple):
    """The terms of a block's next sum, or None and the block's warnings if its call has ended."""

    terms: Array | None
    warnings: Sequence[str] = ()


# ---- Worker side ----

_calls: dict[tuple[str, int], _BlockCall] = {}


@make_callback("rtree_sum_fn")
def _on_sum(context: Pointer, values: Pointer, count: int) -> int:
    ffi.from_handle(context).replace_by_totals(np.frombuffer(ffi.buffer(values, 8 * count)))
    return 0


class _BlockCall:
    """One block's call, which has received `step` totals. It starts by replaying `history`."""

    def __init__(self, history: History, index: int, data: Data) -> None:
        self.key, self.step = (history.identifier, index), 0
        self.address = distributed.get_worker().address  # Several workers may share a process.
        self.model: Model | None = None
        self.reply: Reply | BaseException = Reply(None)
        self.is_cancelled = False
        self.replayed_totals = list(history.totals)
        self.totals: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        self.is_suspended = threading.Event()
        _calls[self.key] = self
        arguments = data, set_worker_threads(history.settings), history.block_count
        threading.Thread(target=self._run, args=arguments, daemon=True).start()

    def _run(self, data: Data, settings: Mapping[str, Any], block_count: int) -> None:
        index = self.key[1]
        try:
            with (
                report_progress_to(self._check_cancelled),
                collect_warnings() as messages,
                prefix_errors(f"block {index} of the shuffled rows"),
            ):
                arguments = (
                    make_options(settings),
                    index,
                    block_count,
                    _on_sum,
                    ffi.new_handle(self),
                )
                self.model = Model("forest", None, "forest_fit_block", data, *arguments)
            self.reply = Reply(None, messages)
        except BaseException as error:
            self.reply = error
            if _calls.get(self.key) is self:
                del _calls[self.key]
        self.is_suspended.set()

    def _check_cancelled(self, *_: object) -> None:
        if self.is_cancelled:
            raise RtreeError("the fit was cancelled")

    def replace_by_totals(self, values: Array) -> None:
        if self.step < len(self.replayed_totals):
            values[:] = self.replayed_totals[self.step]
            self.step += 1
            return
        self.replayed_totals, self.reply = [], Reply(values.copy())
        self.is_suspended.set()
        totals = self.totals.get(timeout=_IDLE_TIMEOUT_SECONDS)
        self._check_cancelled()
        values[:] = totals

    def resume(self, totals: Array) -> None:
        self.step += 1
        self.is_suspended.clear()
        self.totals.put(totals)

    def wait_for_reply(self) -> Reply:
        self.is_suspended.wait()
        if isinstance(self.reply, BaseException):
            raise self.reply
        return self.reply

    def cancel(self) -> None:
        self.is_cancelled = True
        self.totals.put(None)


def _cancel_calls(identifier: str, index: int | None = None) -> None:
    for key in list(_calls):
        if key[0] == identifier and index in (None, key[1]) and (call := _calls.pop(key, None)):
            call.cancel()


def _start_blocks(
    history: History, indices: Sequence[int], blocks: Sequence[Data]
) -> tuple[str, dict[int, Reply]]:
    replies = {}
    for index, data in zip(indices, blocks, strict=True):
        _cancel_calls(history.identifier, index)
        replies[index] = _BlockCall(history, index, data).wait_for_reply()
    return distributed.get_worker().address, replies


def _resume_blocks(
    address: str, identifier: str, step: int, totals: Array
) -> dict[int, Reply | BaseException]:
    """Passes totals number `step`, from 1, to this worker's calls, one after another."""
    replies = {}
    for (call_identifier, index), call in list(_calls.items()):
        if (call.address, call_identifier, call.step) == (address, identifier, step - 1):
            call.resume(totals)
            call.is_suspended.wait()
            replies[index] = call.reply
    return replies


async def _run_worker_step(identifier: str, step: int, totals: Array, dask_worker: Any) -> Any:
    """Client.run calls this on a worker's event loop, which it must not block."""
    return await asyncio.to_thread(_resume_blocks, dask_worker.address, identifier, step, totals)


def _get_block_model(history: History, index: int, data: Data) -> Model:
    """Returns the result of a block's call, which is repeated if this worker does not have it."""
    call = _calls.get((history.identifier, index))
    if not (call and call.model):
        _cancel_calls(history.identifier, index)
        call = _BlockCall(history, index, data)
        call.wait_for_reply()
    _cancel_calls(history.identifier, index)
    if call.model is None:
        raise RtreeError(f"block {index} did not repeat its fit; check that the table is unchanged")
    return call.model


def _check_result(_: object) -> None:
    """Waiting for this task raises the error of its argument, without fetching the value."""


# ---- Client side ----


class _Literal:
    """A task that returns `value`. The scheduler keeps it, so it outlives any worker."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self) -> object:
        return self.value


class BlockFit:
    """One fit on the blocks of `shuffle`, of which block b starts on worker_addresses[b]."""

    def __init__(
        self,
        client: Any,
        shuffle: Shuffle,
        worker_addresses: Sequence[str],
        settings: Mapping[str, Any],
    ) -> None:
        self.client, self.shuffle, self.blocks = client, shuffle, shuffle.blocks
        self.history = History(settings, shuffle.block_count)
        self.addresses = list(worker_addresses)
        self.worker_count = len(get_worker_addresses(client))

    def _submit(self, function: Any, address: str, *arguments: object) -> Any:
        placement = {"workers": [address], "allow_other_workers": True, "pure": False}
        return self.client.submit(function, *arguments, **placement)

    def _submit_history(self) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_Literal(self.history), key=f"history-{uuid.uuid4().hex}")

    def _replace_lost_workers(self) -> None:
        """Moves the blocks of each lost worker to the workers that have the fewest."""
        live_addresses = list(self.client.nthreads())
        lost = [i for i, address in enumerate(self.addresses) if address not in live_addresses]
        if not lost:
            return
        # Dask would compute these blocks at once, on workers that have no memory to spare.
        for index in lost:
            self.blocks[index].release()
        with contextlib.suppress(TimeoutError):
            self.client.wait_for_workers(self.worker_count, timeout=_REPLACEMENT_TIMEOUT_SECONDS)
        live_addresses = get_worker_addresses(self.client)
        self.worker_count = len(live_addresses)
        for index in lost:
            self.addresses[index] = min(live_addresses, key=self.addresses.count)
        self.shuffle.compute_blocks({index: self.addresses[index] for index in lost})

    def _start_calls(self, indices: Sequence[int]) -> dict[int, Reply]:
        """Runs the calls of some blocks up to the current step. Dask retries these tasks."""
        self._replace_lost_workers()
        groups: dict[str, list[int]] = {}
        for index in indices:
            groups.setdefault(self.addresses[index], []).append(index)
        history = self._submit_history()
        replies: dict[int, Reply] = {}
        futures = [
            self._submit(_start_blocks, address, history, group, [self.blocks[i] for i in group])
            for address, group in groups.items()
        ]
        for address, found in self.client.gather(futures):
            replies |= found
            for index in found:
                self.addresses[index] = address
        return replies

    def _run_step(self) -> list[Reply]:
        """Returns the reply of each block to the last totals."""
        history = self.history
        replies: dict[int, Any] = {}
        if history.totals:
            # A message costs a third as much as a task. A worker that dies is left out.
            arguments = history.identifier, len(history.totals), history.totals[-1]
            results = self.client.run(_run_worker_step, *arguments, on_error="ignore")
            for found in results.values():
                replies |= found
        for reply in replies.values():
            if isinstance(reply, BaseException):
                raise reply
        if missing := [index for index in range(len(self.blocks)) if index not in replies]:
            replies |= self._start_calls(missing)
        return [replies[index] for index in range(len(self.blocks))]

    def _add_terms(self, replies: Sequence[Reply]) -> Array:
        """Adds in the order of the blocks, so that the totals do not depend on their workers."""
        terms = [reply.terms for reply in replies if reply.terms is not None]
        if len(terms) < len(replies) or len(set(map(len, terms))) > 1:
            raise RtreeError(
                "the blocks took different steps; check that all rtree versions are equal"
            )
        return np.asarray(sum(terms[1:], terms[0]))

    def run(self) -> tuple[list[Any], list[Sequence[str]]]:
        """Returns the future of each block's Model, and each block's warnings."""
        try:
            replies = self._run_step()
            while any(reply.terms is not None for reply in replies):
                self.history.totals.append(self._add_terms(replies))
                # Early stopping decides the step count, so the total is only the next power of 2.
                step = len(self.history.totals)
                report_progress("growing", step, 1 << max(step.bit_length(), 7))
                replies = self._run_step()
            history = self._submit_history()
            models = [
                self._submit(_get_block_model, address, history, index, self.blocks[index])
                for index, address in enumerate(self.addresses)
            ]
            self.client.gather(self.client.map(_check_result, models))
            return models, [reply.warnings for reply in replies]
        finally:
            self.client.run(_cancel_calls, self.history.identifier, on_error="ignore")
