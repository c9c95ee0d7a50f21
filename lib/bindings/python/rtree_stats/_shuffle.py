"""Moves the rows of a table from its partitions to random blocks, and results back."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._data import Data, check_role_order
from ._frames import get_row_keys, read_labels, read_numbers
from ._partitions import Partitions, annotate, delayed, prefix_errors, stack_results
from ._roles import NAMED_ROLES, Role, encode_known_labels, read_named_role, read_role
from ._scan import Keys, Scan, ScanSettings, compute_row_keys, hash_levels
from ._schema import Schema

Assignment: TypeAlias = NDArray[np.uint16]  # The block of each row of a partition.
Columns: TypeAlias = dict[str, NDArray[Any]]

# A key is frequent if its rows would be more than this share of a block.
_MAX_KEY_SHARE = 1 / 200
# Up to this many rows with equal features stay together in a table of any size.
_MAX_COPY_COUNT = 32
_RANDOM_BLOCK = -1
_JOINED_PIECE_COUNT = 8


@dataclass
class BlockRule:
    """Assigns each row to the block that its key selects, which keeps clusters and duplicates
    whole. A frequent key would make the blocks unlike random samples: frequent clusters are
    balanced between the blocks, and frequent feature values are divided at random."""

    block_count: int
    settings: ScanSettings
    frequent_keys: Keys  # Ascending.
    frequent_blocks: NDArray[np.int64]

    @staticmethod
    def create(
        scan: Scan, settings: ScanSettings, block_count: int, has_clusters: bool
    ) -> BlockRule:
        limit = _MAX_KEY_SHARE * sum(scan.row_counts) / block_count
        is_frequent = scan.key_counts > (limit if has_clusters else max(limit, _MAX_COPY_COUNT))
        keys = scan.keys[is_frequent]
        blocks = np.full(len(keys), _RANDOM_BLOCK)
        sizes = [(0, block) for block in range(block_count)]
        for index, count in enumerate(scan.key_counts[is_frequent] if has_clusters else ()):
            size, blocks[index] = sizes[0]
            heapq.heapreplace(sizes, (size + count, sizes[0][1]))
        order = np.argsort(keys)
        return BlockRule(block_count, settings, keys[order], blocks[order])

    def assign_rows(self, partition_index: int, x: Any, roles: Mapping[str, Any]) -> Assignment:
        keys = compute_row_keys(x, roles, self.settings) if self.block_count > 1 else None
        blocks = np.random.default_rng(partition_index).integers(self.block_count, size=len(x))
        if keys is None:
            return blocks.astype(np.uint16)
        selected = (keys % np.uint64(self.block_count)).astype(np.int64)
        is_frequent = np.isin(keys, self.frequent_keys)
        indices = np.searchsorted(self.frequent_keys, keys[is_frequent])
        selected[is_frequent] = self.frequent_blocks[indices]
        return np.where(selected == _RANDOM_BLOCK, blocks, selected).astype(np.uint16)


class Encoding(NamedTuple):
    """The codes that all partitions share. `roles` has the labels and names of the named roles."""

    schema: Schema
    roles: dict[str, Role]

    def encode_role(self, name: str, source: Any, row_count: int) -> NDArray[Any]:
        if name in NAMED_ROLES:
            labels = self.roles[name].labels
            if labels is None:
                return read_named_role(name, source).values
            return encode_known_labels(name, source, labels).values
        if name == "cluster":
            return hash_levels(read_labels(name, source))[:, None]
        if name == "weight":  # Every weight of one partition may be 0.
            return read_numbers("sample_weight", source)
        return read_role(name, source, row_count, self.roles).values

    def wrap_roles(self, columns: Columns) -> dict[str, Role]:
        return {
            name: self.roles.get(name, Role(values))._replace(values=values)
            for name, values in columns.items()
        }


def _split_columns(columns: Columns, assignment: Assignment, block_count: int) -> list[Columns]:
    order = np.argsort(assignment, kind="stable")
    ends = np.cumsum(np.bincount(assignment, minlength=block_count))
    return [
        {name: values[rows] for name, values in columns.items()}
        for rows in np.split(order, ends[:-1])
    ]


def _split_partition(
    index: int, x: Any, roles: Mapping[str, Any], encoding: Encoding, rule: BlockRule
) -> list[Any]:
    """Returns the rows of each block, and then their assignment."""
    with prefix_errors(f"partition {index}"):
        check_role_order(roles, get_row_keys(x))
        columns = {name: encoding.encode_role(name, roles[name], len(x)) for name in roles}
        columns["X"] = encoding.schema.encode(x)
        assignment = rule.assign_rows(index, x, roles)
    return [*_split_columns(columns, assignment, rule.block_count), assignment]


def _split_roles(
    index: int,
    roles: Mapping[str, Any],
    assignment: Assignment,
    encoding: Encoding,
    block_count: int,
) -> list[Columns]:
    with prefix_errors(f"partition {index}"):
        columns = {name: encoding.encode_role(name, roles[name], len(assignment)) for name in roles}
    return _split_columns(columns, assignment, block_count)


def _join_pieces(pieces: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _create_block_data(index: int, pieces: Sequence[Columns], encoding: Encoding) -> Data:
    columns = _join_pieces(pieces)
    with prefix_errors(f"block {index} of the shuffled rows"):
        return Data(encoding.schema, columns.pop("X"), encoding.wrap_roles(columns))


def _create_block_roles(pieces: Sequence[Columns], encoding: Encoding) -> dict[str, Role]:
    return encoding.wrap_roles(_join_pieces(pieces))


def _count_block_rows(assignment: Assignment, block_count: int) -> NDArray[np.intp]:
    return np.bincount(assignment, minlength=block_count)


def _slice_results(results: Sequence[NDArray[Any]], start: int, stop: int) -> list[NDArray[Any]]:
    return [values[start:stop].copy() for values in results]


def _restore_order(assignment: Assignment, pieces: Sequence[Sequence[NDArray[Any]]]) -> list[Any]:
    ranks = np.empty(len(assignment), np.intp)
    ranks[np.argsort(assignment, kind="stable")] = np.arange(len(assignment))
    return [np.concatenate(parts)[ranks] for parts in zip(*pieces, strict=True)]


class Shuffle:
    """The blocks of a table, as the futures `blocks` of their Data. A block lists its rows in the
    order of the table. Dask recomputes a lost block from the partitions."""

    def __init__(
        self,
        client: Any,
        x: Partitions,
        roles: Sequence[Mapping[str, Any]],
        encoding: Encoding,
        rule: BlockRule,
        worker_addresses: Sequence[str],
    ) -> None:
        """Computes block b on worker_addresses[b] if possible. `x` must have its row counts."""
        assert x.row_counts is not None
        self.row_counts, self.block_count = x.row_counts, rule.block_count
        self.indices = [index for index, count in enumerate(x.row_counts) if count]
        self.encoding, shared_rule = (delayed(item, traverse=False) for item in (encoding, rule))
        self.client = client
        self.splits = [
            delayed(_split_partition)(i, x.parts[i], roles[i], self.encoding, shared_rule)
            for i in self.indices
        ]
        self.transform: Callable[[Data], Data] | None = None
        blocks = [self._define_block(*item) for item in enumerate(worker_addresses)]
        assignments = [delayed(operator.getitem)(split, -1) for split in self.splits]
        futures = client.compute([*blocks, *assignments], optimize_graph=False)
        self.blocks, self.assignments = futures[: len(blocks)], futures[len(blocks) :]
        counts = client.map(_count_block_rows, self.assignments, block_count=self.block_count)
        # The first row, in each block, of each nonempty partition; and then the block's row count.
        self.offsets = np.cumsum([np.zeros(self.block_count, np.intp), *client.gather(counts)], 0)

    def _define_block(self, index: int, address: str) -> Any:
        pieces = [split[index] for split in self.splits]
        with annotate(workers=[address], allow_other_workers=True):
            # Small joins move the pieces to the block's worker early, which frees their copies.
            pieces = [
                delayed(_join_pieces)(pieces[start : start + _JOINED_PIECE_COUNT])
                for start in range(0, len(pieces), _JOINED_PIECE_COUNT)
            ]
            block = delayed(_create_block_data)(index, pieces, self.encoding)
            return delayed(self.transform)(block) if self.transform else block

    def transform_blocks(self, transform: Callable[[Data], Data]) -> None:
        """Applies `transform` to each block, and to any that is computed again. Call it once."""
        self.transform = transform
        self.blocks = self.client.map(transform, self.blocks)

    def compute_blocks(self, addresses: Mapping[int, str]) -> None:
        """Computes the blocks that are the keys of `addresses` again, on those workers."""
        blocks = [self._define_block(*item) for item in addresses.items()]
        futures = self.client.compute(blocks, optimize_graph=False)
        for index, future in zip(addresses, futures, strict=True):
            self.blocks[index] = future

    def shuffle_roles(self, roles: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Returns the delayed roles of each block, given those of each partition."""
        splits = [
            delayed(_split_roles)(i, roles[i], assignment, self.encoding, self.block_count)
            for i, assignment in zip(self.indices, self.assignments, strict=True)
        ]
        return [
            delayed(_create_block_roles)([split[block] for split in splits], self.encoding)
            for block in range(self.block_count)
        ]

    def restore_results(
        self, results: Sequence[Any], templates: Sequence[NDArray[Any]]
    ) -> list[Any]:
        """Returns Dask arrays with the rows of the table, in its order. Each block's element of
        `results` is a sequence with one array for each of `templates`."""
        parts = []
        for position, assignment in enumerate(self.assignments):
            bounds = zip(results, *self.offsets[position : position + 2].tolist(), strict=True)
            pieces = [delayed(_slice_results)(*arguments) for arguments in bounds]
            parts.append(delayed(_restore_order)(assignment, pieces))
        return stack_results(Partitions(parts, list(filter(None, self.row_counts))), templates)
