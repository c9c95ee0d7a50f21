"""Distributes the trees of a fit, or the rows of a prediction, across Dask workers."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

import distributed
import numpy as np
from numpy.typing import NDArray

from ._data import Data
from ._model import Model, merge_models, restore
from ._native import (
    Array,
    Handle,
    Pointer,
    call_checked,
    copy_matrix,
    emit_warning,
    ffi,
    make_callback,
)
from ._options import make_options, read_options
from ._progress import report_progress, report_progress_to
from .errors import InvalidOptionError, RtreeError, RtreeWarning
from .table import call_table

Settings: TypeAlias = Mapping[str, Any]
NuisanceFunction: TypeAlias = Callable[[Array, dict[str, Any]], Array]

_MAX_ATTEMPTS = 4
_RANGE_KEYS = ("first_tree", "tree_count", "shard", "shards")


@make_callback("rtree_centring_fn")
def _on_centring(context: Pointer, target: Pointer, options: Pointer, out: Pointer) -> int:
    estimates = ffi.from_handle(context)(copy_matrix(target), read_options(options))
    packed = np.ascontiguousarray(estimates, dtype=np.float64).reshape(target.rows, target.cols)
    ffi.memmove(out, packed, packed.nbytes)
    return 0


def _make_centring_options(context: Pointer, settings: Settings) -> Handle:
    options = make_options(settings, mutable=True)
    call_checked("options_set_centring", options, _on_centring, context)
    return options


# ---- Worker side ----


def _import_package() -> None:
    """An empty task. A worker imports this package when it deserializes the task."""


def set_worker_threads(settings: Settings) -> dict[str, Any]:
    """Returns `settings` with this worker's thread count, unless they have their own."""
    threads = settings.get("threads") or distributed.get_worker().state.nthreads
    return {**settings, "threads": threads}


def _run_task(
    function: Callable[..., Any], shared: Any, task_input: Any, settings: Settings
) -> Any:
    """Runs `function` with the worker's thread count, and raises if the task is cancelled."""
    worker = distributed.get_worker()
    key = worker.get_current_task()

    def check_cancelled(*_: object) -> None:
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled":
            raise RtreeError("the task was cancelled")

    with report_progress_to(check_cancelled):
        return function(shared, task_input, set_worker_threads(settings))


def _fit_shard(
    data: Data, task_input: tuple[int, Settings, Mapping[int, Array]], settings: Settings
) -> NDArray[np.uint8] | None:
    shard, roles, nuisance_estimates = task_input
    context = ffi.new_handle(
        lambda _, nuisance_settings: nuisance_estimates[nuisance_settings["seed"]]
    )
    options = _make_centring_options(context, {**settings, "shard": shard})
    try:
        forest = Model(
            "forest", settings.get("score"), "forest_fit", data.with_roles(roles), options
        )
    except InvalidOptionError:
        if shard == 0:
            raise
        return None  # Shard 0 reports invalid options, so this shard is only empty.
    return forest.serialize()


def _predict_rows(model: Model, task_input: tuple[Any, ...], settings: Settings) -> Any:
    method, rows, *arguments = task_input
    return method(model, rows, settings, *arguments)


# ---- Client side ----


def get_worker_addresses(client: Any) -> list[str]:
    """Waits for at least one worker."""
    while not (thread_counts := client.nthreads()):
        # An adaptive cluster starts its first worker only when a task is pending. The task covers
        # the slow import, because a worker that imports during a scatter counts as idle and is
        # retired.
        client.submit(_import_package, pure=False).result()
    return list(thread_counts)


class _WorkerPool:
    """The workers of a client, with one object that is broadcast to all of them."""

    def __init__(self, client: distributed.Client, shared: object) -> None:
        self.client: Any = client
        self.shared = shared
        self.shared_future: Any = None

    def _submit_tasks(
        self, function: Callable[..., Any], task_inputs: Mapping[int, Any], settings: Settings
    ) -> dict[Any, int]:
        worker_addresses, futures = get_worker_addresses(self.client), {}
        if self.shared_future is None or self.shared_future.status != "finished":
            [self.shared_future] = self.client.scatter([self.shared], broadcast=True, hash=False)
        for task_index, (index, task_input) in enumerate(task_inputs.items()):
            # A task uses all of a worker's threads, so each task prefers a different worker.
            target_workers = [worker_addresses[task_index % len(worker_addresses)]]
            [input_future] = self.client.scatter([task_input], workers=target_workers, hash=False)
            placement = {"workers": target_workers, "allow_other_workers": True, "pure": False}
            arguments = function, self.shared_future, input_future, settings
            futures[self.client.submit(_run_task, *arguments, **placement)] = index
        return futures

    def map(
        self,
        phase: str,
        function: Callable[..., Any],
        task_inputs: Sequence[Any],
        settings: Settings,
    ) -> Iterator[tuple[int, Any]]:
        """Yields the index and result of each task in order of completion.

        Dask cancels a task whose scattered inputs were lost with a worker; it is resubmitted."""
        pending = dict(enumerate(task_inputs))
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            try:
                futures = self._submit_tasks(function, pending, settings)
            except OSError:
                # A worker connection failed during the scatter.
                if attempt == _MAX_ATTEMPTS:
                    raise
                continue
            try:
                report_progress(phase, len(task_inputs) - len(pending), len(task_inputs))
                # Without `loop`, as_completed requires a default client.
                completed = distributed.as_completed(  # type: ignore[no-untyped-call, unused-ignore]
                    futures, loop=self.client.loop, raise_errors=False
                )
                for future in completed:
                    try:
                        result = future.result()
                    except CancelledError:
                        continue
                    del pending[futures[future]]
                    yield futures[future], result
                    report_progress(phase, len(task_inputs) - len(pending), len(task_inputs))
            finally:
                for future in futures:
                    future.release()
            if not pending:
                return
        raise RtreeError(f"workers lost their inputs {_MAX_ATTEMPTS} times in phase {phase!r}")

    def fit_shards(
        self,
        phase: str,
        roles: Settings,
        settings: Settings,
        nuisance_estimates: Mapping[int, Array],
    ) -> Model:
        shards = len(get_worker_addresses(self.client))
        task_inputs = [(shard, roles, nuisance_estimates) for shard in range(shards)]
        shard_results = self.map(phase, _fit_shard, task_inputs, {**settings, "shards": shards})
        score = settings.get("score")
        forest = merge_models(
            [
                restore("forest", score, serialized)
                for _, serialized in shard_results
                if serialized is not None
            ]
        )
        if any(key in forest.get_settings() for key in _RANGE_KEYS):
            raise RtreeError("a worker rejected its shard; check that all rtree versions are equal")
        return forest


def fit(client: distributed.Client, data: Data, settings: Settings) -> Model:
    """Fits each nuisance forest and then the main forest, with one shard per worker."""
    if any(settings.get(key) is not None for key in _RANGE_KEYS):
        raise InvalidOptionError(
            f"a fit with client sets {', '.join(_RANGE_KEYS)}; leave them unset"
        )
    workers = _WorkerPool(client, data)
    nuisance_estimates: dict[int, Array] = {}

    def fit_nuisance_model(target: Array, nuisance_settings: dict[str, Any]) -> Array:
        roles = {role: None for role in data.roles if role not in ("weight", "cluster")}
        roles_and_target = {**roles, "outcome": target}
        threads = {"threads": settings.get("threads")}
        forest = workers.fit_shards(
            "centring", roles_and_target, {**nuisance_settings, **threads}, {}
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RtreeWarning)  # NaN estimates are replaced below.
            estimates = forest.predict(data.with_roles(roles_and_target), threads).values
        is_missing = np.isnan(estimates[:, 0])
        estimates[is_missing] = forest.predict(data.x[is_missing], threads).values
        nuisance_estimates[nuisance_settings["seed"]] = estimates
        return estimates

    context = ffi.new_handle(fit_nuisance_model)
    table = call_table("forest_fit_centring", data, _make_centring_options(context, settings))
    roles = {"pseudo_outcome": table["pseudo_outcome"]} if "pseudo_outcome" in table else {}
    return workers.fit_shards("growing", roles, settings, nuisance_estimates)


def predict(
    client: distributed.Client,
    method: Callable[..., tuple[Any, ...]],
    model: Model,
    x: Array,
    settings: Settings,
    *arguments: object,
) -> list[Any]:
    """Calls the Model `method` on one chunk of `x` per worker, and concatenates each result."""
    workers = _WorkerPool(client, model)
    chunk_size = max(1, math.ceil(len(x) / len(get_worker_addresses(client))))
    task_inputs = [
        (method, x[start : start + chunk_size], *arguments)
        for start in range(0, max(len(x), 1), chunk_size)
    ]
    results = dict(workers.map("predicting", _predict_rows, task_inputs, settings))
    fields = zip(*(results[index] for index in range(len(task_inputs))), strict=True)
    concatenated: list[Any] = [
        None if parts[0] is None else np.concatenate(parts) for parts in fields
    ]
    undefined_count = int(np.isnan(concatenated[0]).any(axis=1).sum())
    if undefined_count:
        emit_warning(f"{undefined_count} of {len(x)} rows are NaN; see predict_detailed")
    return concatenated
