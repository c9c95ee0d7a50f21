"""Dask arrays and data frames as aligned lists of partitions, and lazy results for their rows."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from ._collections import is_dask_collection
from ._columns import is_instance
from ._frames import is_scalar
from .errors import ArgumentTypeError, InvalidDataError

# Dask's functions have no type annotations.
delayed: Any = dask.delayed  # type: ignore[attr-defined, unused-ignore]
annotate: Any = dask.annotate  # type: ignore[attr-defined, unused-ignore]
_dask_array: Any = dask.array


class Partitions(NamedTuple):
    """The delayed partitions of a collection, and their row counts if these are known."""

    parts: list[Any]
    row_counts: list[int] | None


def read_partitions(name: str, collection: Any) -> Partitions:
    """Returns partitions that have all the columns of `collection`."""
    if not is_instance(collection, "dask.array", "Array"):
        return Partitions(list(collection.to_delayed()), None)
    if collection.ndim not in (1, 2):
        raise InvalidDataError(f"{name} must have 1 or 2 dimensions, got shape {collection.shape}")
    if collection.ndim == 2:
        collection = collection.rechunk({1: -1}) if collection.numblocks[1] > 1 else collection
    chunks = collection.chunks[0]
    row_counts = None if any(map(math.isnan, chunks)) else list(chunks)
    return Partitions(list(collection.to_delayed().ravel()), row_counts)


@contextlib.contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefixes the messages of data errors, whose row numbers count within `location`."""
    try:
        yield
    except (InvalidDataError, ArgumentTypeError) as error:
        raise type(error)(f"in {location}: {error}") from None


def take_rows(source: Any, rows: slice | NDArray[np.intp]) -> Any:
    """Returns some rows of an array, a frame or a series, by position."""
    return getattr(source, "iloc", source)[rows]


def concatenate_rows(sources: Sequence[Any]) -> Any:
    """Concatenates arrays, frames or series. Categories that differ between them are sorted."""
    if not hasattr(sources[0], "iloc"):
        module: Any = np.ma if any(map(np.ma.isMaskedArray, sources)) else np
        return module.concatenate(sources)
    import pandas as pd

    first, joined = sources[0], pd.concat(sources, ignore_index=True)
    if first.ndim == 1:
        return joined.astype("category") if first.dtype == "category" else joined
    categorical = [name for name, dtype in first.dtypes.items() if dtype == "category"]
    return joined.astype(dict.fromkeys(categorical, "category"))


def _join_slices(sources: Sequence[Any], bounds: Sequence[tuple[int, int]]) -> Any:
    pairs = zip(sources, bounds, strict=True)
    return concatenate_rows([take_rows(source, slice(*bound)) for source, bound in pairs])


def _count_rows(client: Any, partitions: Partitions) -> list[int]:
    if partitions.row_counts is not None:
        return partitions.row_counts
    return list(client.gather(client.compute([delayed(len)(part) for part in partitions.parts])))


def _repartition(parts: list[Any], source_counts: list[int], row_counts: list[int]) -> list[Any]:
    """Divides the rows of `parts`, which have `source_counts`, into parts of `row_counts`."""
    offsets, result = np.cumsum([0, *source_counts]), []
    for start, stop in itertools.pairwise(np.cumsum([0, *row_counts]).tolist()):
        first = min(int(np.searchsorted(offsets, start, "right")), len(parts)) - 1
        indices = range(first, max(int(np.searchsorted(offsets, stop)), first + 1))
        bounds = [(max(start - int(offsets[i]), 0), stop - int(offsets[i])) for i in indices]
        result.append(delayed(_join_slices)([parts[i] for i in indices], bounds))
    return result


def align_roles(client: Any, x: Partitions, roles: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the values of `roles` for each partition of `x`. Rows are matched by position.

    Where a row count is unknown, equally many partitions are presumed to be aligned."""
    aligned: list[dict[str, Any]] = [{} for _ in x.parts]
    for name, source in roles.items():
        if is_dask_collection(source):
            role = read_partitions(name, source)
        elif is_scalar(source):
            role = Partitions([source] * len(x.parts), None)
        else:
            values = source if hasattr(source, "iloc") else np.asanyarray(source)
            role = Partitions([delayed(values, traverse=False)], [len(values)])
        parts, is_unknown = role.parts, role.row_counts is None or x.row_counts is None
        if len(parts) != len(x.parts) or not (is_unknown or role.row_counts == x.row_counts):
            row_counts, source_counts = _count_rows(client, x), _count_rows(client, role)
            if sum(source_counts) != sum(row_counts):
                raise InvalidDataError(
                    f"{name} has {sum(source_counts)} rows, but X has {sum(row_counts)}"
                )
            x, parts = (
                Partitions(x.parts, row_counts),
                _repartition(parts, source_counts, row_counts),
            )
        for partition_roles, part in zip(aligned, parts, strict=True):
            partition_roles[name] = part
    return aligned


def stack_results(results: Partitions, templates: Sequence[NDArray[Any]]) -> list[Any]:
    """Returns one Dask array for each of `templates`, which give its dtype and column count.

    Each part of `results` is a sequence with one array for each template."""
    unknown = [math.nan] * len(results.parts)
    row_counts: Sequence[float] = results.row_counts or unknown
    return [
        _dask_array.concatenate(
            [
                _dask_array.from_delayed(part[index], (count, *template.shape[1:]), template.dtype)
                for part, count in zip(results.parts, row_counts, strict=True)
            ]
        )
        for index, template in enumerate(templates)
    ]


def _evaluate_partition(function: Callable[[Any], Any], index: int, rows: Any) -> Any:
    with prefix_errors(f"partition {index}"):
        return function(rows)


def map_rows(function: Callable[[Any], Sequence[NDArray[Any]]], X: Any) -> list[Any]:
    """Returns a lazy array for each result of `function`, which maps rows of `X` to arrays."""
    x = read_partitions("X", X)
    # A call without rows validates the columns and the options now.
    is_array = is_instance(X, "dask.array", "Array")
    templates = function(np.empty((0, *X.shape[1:]), X.dtype) if is_array else X._meta)
    shared = delayed(function, traverse=False)
    parts = [delayed(_evaluate_partition)(shared, *item) for item in enumerate(x.parts)]
    return stack_results(Partitions(parts, x.row_counts), templates)
