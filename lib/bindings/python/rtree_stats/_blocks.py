"""A forest whose training data is a Dask collection. docs/distributed.md describes the method."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import distributed
import numpy as np
from numpy.typing import NDArray

from ._block_fit import BlockFit
from ._cluster import get_worker_addresses, set_worker_threads
from ._data import Data
from ._estimator import LABEL_ROLES
from ._model import Estimates, Model
from ._native import Array, Matrix, collect_warnings, emit_warning
from ._options import make_options
from ._partitions import Partitions, align_roles, delayed, prefix_errors, read_partitions
from ._roles import Role
from ._scan import Scan, ScanSettings, scan_table
from ._shuffle import BlockRule, Encoding, Shuffle
from ._validation import is_integer
from .errors import InvalidArgumentError, InvalidDataError, InvalidOptionError
from .table import Table, call_table

if TYPE_CHECKING:
    from .forest import Forest

# A block of this size gives a tree as many splitting rows as one machine would.
_PREFERRED_BLOCK_ROWS = 200_000
_MIN_BLOCK_ROWS = 100
_MIN_BLOCK_CLUSTERS = 8
_MAX_BLOCK_BYTES = 1 << 31
_MAX_BLOCK_COUNT = 1 << 16
# The largest share of a worker's memory limit for the features of one block.
_MAX_MEMORY_SHARE = 0.25


def _choose_block_count(client: Any, scan: Scan, row_bytes: int, has_clusters: bool) -> int:
    worker_count, row_count = len(get_worker_addresses(client)), sum(scan.row_counts)
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit).values()
    max_bytes = min([_MAX_BLOCK_BYTES, *(_MAX_MEMORY_SHARE * limit for limit in limits if limit)])
    count = min(worker_count, max(2, row_count // _PREFERRED_BLOCK_ROWS))
    count = max(count, math.ceil(row_count * row_bytes / max_bytes))
    if count > worker_count:
        count = math.ceil(count / worker_count) * worker_count
    if has_clusters:
        count = min(count, len(scan.keys) // _MIN_BLOCK_CLUSTERS)
    return max(1, min(count, row_count // _MIN_BLOCK_ROWS, _MAX_BLOCK_COUNT))


def _emit_block_warnings(messages: Sequence[Sequence[str]]) -> None:
    """Emits the warnings of the first block that has any. Blocks differ only by chance."""
    indices = [index for index, block_messages in enumerate(messages) if block_messages]
    for message in messages[indices[0]] if indices else ():
        emit_warning(f"in block {indices[0]} of the {len(messages)} blocks of rows: {message}")


def _get_weights(data: Data) -> Array:
    return data.roles["weight"].values[:, 0] if "weight" in data.roles else np.ones(len(data.x))


def _get_classes(data: Data) -> NDArray[np.intp]:
    return data.roles["outcome"].values[:, 0].astype(np.intp)


def _sum_class_weights(data: Data, class_count: int) -> Array:
    return np.asarray(np.bincount(_get_classes(data), _get_weights(data), class_count))


def _apply_class_weights(data: Data, class_weights: Array) -> Data:
    return data.with_roles({"weight": _get_weights(data) * class_weights[_get_classes(data)]})


def _weight_classes(client: Any, forest: Any, shuffle: Shuffle, classes: list[Any]) -> None:
    totals = np.sum(
        client.gather(client.map(_sum_class_weights, shuffle.blocks, class_count=len(classes))), 0
    )
    weights = forest._compute_class_weights(classes, np.arange(len(classes)), totals)
    shuffle.transform_blocks(functools.partial(_apply_class_weights, class_weights=weights))


def _estimate_block_effects(
    index: int, model: Model, data: Data, roles: Mapping[str, Role], settings: Mapping[str, Any]
) -> tuple[Array | None, list[str]]:
    """The estimates are None if the block has no row in the subset."""
    if "subset" in roles and not (roles["subset"].values[:, 0] * _get_weights(data)).any():
        return None, []
    with collect_warnings() as messages, prefix_errors(f"block {index} of the shuffled rows"):
        arguments = model, data.with_roles(roles), make_options(set_worker_threads(settings))
        return call_table("forest_estimate_block_effects", *arguments).values, messages


def _predict_block(
    model: Model, data: Data, settings: Mapping[str, Any], errors: bool
) -> list[Array]:
    values, std_errors, *_ = model.predict(data, set_worker_threads(settings), errors)
    return [values] if std_errors is None else [values, std_errors]


def _get_block_nuisance(model: Model, _: Data, role: str) -> list[Array]:
    return [model.get_nuisance(role)]


class Blocks:
    """The futures of each block's data and model. They stay on the cluster while this lives."""

    def __init__(
        self, client: Any, shuffle: Shuffle, models: list[Any], totals: Sequence[Array]
    ) -> None:
        self.client, self.shuffle, self.models = client, shuffle, models
        # The number of sums in the fit, and the bytes that each block sent for them.
        self.step_count, self.sum_bytes = len(totals), sum(values.nbytes for values in totals)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has no access to the cluster, so it stores None."""
        return type(None), ()

    def map_rows(
        self,
        function: Callable[..., Sequence[Array]],
        templates: Sequence[Array],
        *arguments: object,
    ) -> list[Any]:
        """Returns a Dask array of the training rows for each result of `function`, which takes a
        block's model and data, and `arguments`. `templates` give the shapes of the results."""
        pairs = zip(self.models, self.shuffle.blocks, strict=True)
        results = [delayed(function)(model, data, *arguments) for model, data in pairs]
        return self.shuffle.restore_results(results, templates)

    def predict_oob(self, model: Model, settings: Mapping[str, Any], errors: bool) -> Estimates:
        """Returns the estimates, and with `errors` their standard errors, as rows x outputs."""
        template = model.predict(np.empty((0, model.schema.feature_count)), settings, errors).values
        return Estimates(
            *self.map_rows(_predict_block, [template] * (1 + errors), settings, errors)
        )

    def get_nuisance(self, role: str, template: Array) -> Any:
        """Returns the estimates of `role`, which have the columns of `template`."""
        return self.map_rows(_get_block_nuisance, [template[:0].copy()], role)[0]

    def estimate_average_effects(
        self, roles: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> list[Table]:
        """Returns a table of one row for each output. `roles` are those of the summary."""
        shuffle = self.shuffle
        block_roles: list[Any] = [{}] * shuffle.block_count
        if roles:
            partitions = Partitions([None] * len(shuffle.row_counts), shuffle.row_counts)
            block_roles = shuffle.shuffle_roles(align_roles(self.client, partitions, roles))
        tasks = [
            delayed(_estimate_block_effects)(index, *arguments, settings)
            for index, arguments in enumerate(
                zip(self.models, shuffle.blocks, block_roles, strict=True)
            )
        ]
        estimates, messages = zip(*self.client.gather(self.client.compute(tasks)), strict=True)
        present = [values for values in estimates if values is not None]
        if not present:
            raise InvalidDataError("subset has no row of positive weight")
        _emit_block_warnings(messages)
        options = make_options(settings)
        return [
            call_table("estimates_pool", Matrix(rows), options) for rows in np.stack(present, 1)
        ]


class BlockResult(NamedTuple):
    model: Model
    sample: Data  # Some rows, with all the labels.
    blocks: Blocks


def _get_client(client: Any) -> Any:
    try:
        return client or distributed.get_client()
    except ValueError:
        raise InvalidArgumentError(
            "a fit on a Dask collection requires a distributed.Client; create one, or pass client"
        ) from None


def _read_sample(forest: Forest, scan: Scan) -> Data:
    if not scan.sample:
        raise InvalidDataError("X has no rows")
    roles = dict(scan.sample)
    with prefix_errors("a sample of the rows"):
        return forest._read_training_data(roles.pop("X"), roles.pop("outcome", None), **roles)


def fit(
    forest: Forest, client: Any, X: Any, y: Any, sample_weight: Any, roles: dict[str, Any]
) -> BlockResult:
    """Takes the arguments of Forest.fit, where `X` is a collection."""
    client, block_count = _get_client(client), roles.pop("block_count", None)
    if "weight" in roles or "outcome" in roles:
        raise InvalidArgumentError("pass the role outcome as y, and weight as sample_weight")
    roles |= {"outcome": y, "weight": sample_weight}
    if block_count is not None and not (
        is_integer(block_count) and 1 <= block_count <= _MAX_BLOCK_COUNT
    ):
        raise InvalidArgumentError(
            f"block_count must be an integer from 1 to {_MAX_BLOCK_COUNT}, got {block_count!r}"
        )
    if getattr(forest, "block_length", None):
        raise InvalidOptionError(
            "block_length requires the order of the rows, which a fit on a Dask collection does "
            "not keep; pass the number of each run of rows as cluster"
        )
    roles = {name: source for name, source in roles.items() if source is not None}
    x = read_partitions("X", X)
    partition_roles = align_roles(client, x, roles)
    scan_settings = ScanSettings(
        forest.categorical,
        LABEL_ROLES.get(forest._get_score()),
        getattr(forest, "duplicates", None) != "independent",
    )
    scan = scan_table(client, x.parts, partition_roles, scan_settings)
    sample = _read_sample(forest, scan)
    settings = forest._get_fit_settings(sample.schema)

    has_clusters = "cluster" in roles
    block_count = block_count or _choose_block_count(client, scan, sample.x[0].nbytes, has_clusters)
    workers = get_worker_addresses(client)
    addresses = [workers[block % len(workers)] for block in range(block_count)]
    encoding = Encoding(
        sample.schema, {name: sample.roles[name] for name in scan.sample if name != "X"}
    )
    rule = BlockRule.create(scan, scan_settings, block_count, has_clusters)
    shuffle = Shuffle(
        client, x._replace(row_counts=scan.row_counts), partition_roles, encoding, rule, addresses
    )
    if getattr(forest, "class_weight", None) is not None:
        labels = sample.roles["outcome"].labels
        assert labels is not None
        _weight_classes(client, forest, shuffle, labels.tolist())

    block_fit = BlockFit(client, shuffle, addresses, settings)
    models, messages = block_fit.run()
    _emit_block_warnings(messages)
    blocks = Blocks(client, shuffle, models, block_fit.history.totals)
    return BlockResult(models[0].result(), sample, blocks)
