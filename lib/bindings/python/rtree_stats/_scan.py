"""The first pass over a partitioned table. It finds the levels, and the frequent row keys."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._columns import Column, format_level
from ._frames import read_labels, read_named_column, split_columns
from ._partitions import concatenate_rows, delayed, prefix_errors, take_rows
from ._roles import NAMED_ROLES
from ._schema import Schema
from .errors import InvalidDataError

Keys: TypeAlias = NDArray[np.uint64]

# Besides a row of each level, a sample has at most this many evenly spaced rows.
_SAMPLE_ROW_COUNT = 1000
# More than the library's limit on classes and arms, so that it reports the excess.
_MAX_LABEL_COUNT = 2048
_MAX_KEY_COUNT = 1 << 14
_MERGED_SCAN_COUNT = 16
_HASHED_CHUNK_SIZE = 1 << 13


class ScanSettings(NamedTuple):
    categorical: Any  # The estimator's parameter.
    label_role: str | None  # The role whose numbers are class or arm labels.
    merges_duplicates: bool


class Scan(NamedTuple):
    """A summary of some partitions. `sample` has "X" and the named roles, with every level."""

    row_counts: list[int]
    sample: dict[str, Any]
    keys: Keys  # The most frequent results of `compute_row_keys`.
    key_counts: NDArray[np.int64]


def _mix_bits(keys: Keys) -> Keys:
    keys = (keys ^ keys >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ keys >> np.uint64(29)


def hash_levels(column: Column) -> NDArray[np.float64]:
    """Replaces each code by a 48-bit hash of its level, which is equal in every partition."""
    if column.levels is None:
        return column.values
    names = (format_level(level).encode(errors="surrogatepass") for level in column.levels)
    digests = (hashlib.blake2b(name, digest_size=6).digest() for name in names)
    return column.map_levels(list(map(int.from_bytes, digests)))


def _read_columns(name: str, source: Any) -> Any:
    sources, names = split_columns(name, source)
    for index, column in enumerate(sources):
        yield read_named_column(f"{name} (column {names[index] if names else index!r})", column)


def _hash_matrix_rows(x: NDArray[Any]) -> Keys:
    """Hashes chunks of rows that fit in the cache, because the columns of `x` are strided."""
    multipliers = _mix_bits(np.arange(1, x.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    chunks = np.array_split(x, x.size // _HASHED_CHUNK_SIZE + 1)
    bits = (np.add(chunk, 0.0, dtype=np.float64).view(np.uint64) for chunk in chunks)
    return _mix_bits(np.concatenate([_mix_bits(chunk) @ multipliers for chunk in bits]))


def compute_row_keys(x: Any, roles: Mapping[str, Any], settings: ScanSettings) -> Keys | None:
    """Returns a hash that is equal in the rows of a cluster, or else in rows with equal features,
    which may be duplicates. Returns None if all rows are independent."""
    if "cluster" in roles:
        columns = [read_labels("cluster", roles["cluster"])]
    elif not settings.merges_duplicates:
        return None
    elif type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind == "f":
        return _hash_matrix_rows(x)
    else:
        columns = _read_columns("X", x)
    keys = np.zeros(len(x), np.uint64)
    for column in columns:
        values = hash_levels(column) + 0.0  # A contiguous copy, in which -0.0 is 0.0.
        values[np.isnan(values)] = np.inf
        keys = _mix_bits(keys ^ values.view(np.uint64))
    return _mix_bits(keys)


def _find_first_rows(column: Column) -> NDArray[np.intp]:
    return np.unique(column.values, return_index=True)[1]


def _select_sample(table: Mapping[str, Any], settings: ScanSettings) -> dict[str, Any]:
    row_count = len(table["X"])
    rows = [np.arange(0, row_count, row_count // _SAMPLE_ROW_COUNT + 2)]
    for name, source in table.items():
        sources, names = split_columns(name, source)
        listed = []
        if name == "X" and settings.categorical is not None:
            listed = Schema(len(sources), names).find_columns(settings.categorical, "categorical")
        for index, values in enumerate(sources):
            is_categorical = index in listed or name == settings.label_role
            if not is_categorical and getattr(values.dtype, "kind", "O") in "biuf":
                continue
            column = read_named_column(name, values, is_categorical)
            limit = None if name == "X" else _MAX_LABEL_COUNT
            # One present value shows the kind of a column of dates or durations.
            is_present = ~np.isnan(column.values)
            rows.append(
                _find_first_rows(column)[:limit]
                if column.levels
                else np.flatnonzero(is_present)[:1]
            )
    selected = np.unique(np.concatenate(rows))
    return {name: take_rows(source, selected) for name, source in table.items()}


def _select_frequent_keys(keys: Keys, counts: NDArray[np.int64]) -> tuple[Keys, NDArray[np.int64]]:
    order = np.argsort(-counts, kind="stable")[:_MAX_KEY_COUNT]
    return keys[order], counts[order]


def _scan_partition(index: int, x: Any, roles: Mapping[str, Any], settings: ScanSettings) -> Scan:
    with prefix_errors(f"partition {index}"):
        for name, source in roles.items():
            if getattr(source, "ndim", 0) and len(source) != len(x):
                raise InvalidDataError(
                    f"{name} has {len(source)} rows, but X has {len(x)}. Give them equal "
                    "partitions, for example as columns of one frame"
                )
        keys = compute_row_keys(x, roles, settings) if len(x) else None
        table = {"X": x, **{name: roles[name] for name in NAMED_ROLES if name in roles}}
        counted = np.unique(np.empty(0, np.uint64) if keys is None else keys, return_counts=True)
        sample = _select_sample(table, settings) if len(x) else {}
        return Scan([len(x)], sample, *_select_frequent_keys(*counted))


def _merge_scans(scans: Sequence[Scan], settings: ScanSettings) -> Scan:
    samples = [scan.sample for scan in scans if scan.sample]
    names = samples[0] if samples else ()
    sample = {name: concatenate_rows([sample[name] for sample in samples]) for name in names}
    if sample and len(sample["X"]) > 2 * _SAMPLE_ROW_COUNT:
        sample = _select_sample(sample, settings)
    keys, indices = np.unique(np.concatenate([scan.keys for scan in scans]), return_inverse=True)
    counts = np.bincount(indices, np.concatenate([scan.key_counts for scan in scans]))
    row_counts = [count for scan in scans for count in scan.row_counts]
    return Scan(row_counts, sample, *_select_frequent_keys(keys, counts.astype(np.int64)))


def scan_table(
    client: Any, parts: Sequence[Any], roles: Sequence[Mapping[str, Any]], settings: ScanSettings
) -> Scan:
    """Summarizes the partitions `parts` of X, each of which has an element of `roles`."""
    shared = delayed(settings, traverse=False)
    scans = [
        delayed(_scan_partition)(index, *table, shared)
        for index, table in enumerate(zip(parts, roles, strict=True))
    ]
    while len(scans) > 1:
        scans = [
            delayed(_merge_scans)(scans[start : start + _MERGED_SCAN_COUNT], shared)
            for start in range(0, len(scans), _MERGED_SCAN_COUNT)
        ]
    scan: Scan = client.compute(scans[0]).result()
    return scan
